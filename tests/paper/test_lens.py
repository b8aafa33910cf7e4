import numpy as np
import pytest

from erg_graphdb import Kernels
from erg_graphdb.paper.lens import compute_interior_fractions, compute_lens_integrals

KERNELS = [Kernels.step(0.9, 0.1), Kernels.two_radius(1, 0.6), Kernels.exponential(0.9, 0.2, 0.5)]


def integrate_by_monte_carlo(kernels, x, y, period=None):
    """Return uniform points in a cube around x, and the terms of M_in and M_out at each."""
    half = period / 2 if period else 1
    points = x + np.random.default_rng(0).uniform(-half, half, (300_000, len(x)))
    offsets = np.abs([points - x, points - y])
    radii = np.linalg.norm(np.minimum(offsets, (period or np.inf) - offsets), axis=2)
    f, g = kernels.f(radii), kernels.g(radii)
    volume = (radii <= 1).all(axis=0) * (2 * half) ** len(x) / len(points)
    return points, volume * (f[0] * f[1] + g[0] * g[1]), volume * (f[0] * g[1] + g[0] * f[1])


@pytest.mark.parametrize("kernels", KERNELS, ids=repr)
@pytest.mark.parametrize(("dimension", "period"), [(1, None), (2, None), (4, None), (2, 2.0)])
def test_integrals_match_a_sum_over_random_points(kernels, dimension, period):
    offset = np.full(dimension, 0.6 / np.sqrt(dimension))
    _, within, between = integrate_by_monte_carlo(kernels, 0 * offset, offset, period)
    integrals = compute_lens_integrals(kernels, 1, offset[None], period and (period,) * dimension)
    assert np.ravel(integrals) == pytest.approx([within.sum(), between.sum()], rel=0.02)


@pytest.mark.parametrize("kernels", KERNELS, ids=repr)
@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_the_boundary_truncates_the_lens(kernels, dimension):
    first, second = np.random.default_rng(1).uniform(0, 0.45, (2, 3, dimension))
    low, high = np.zeros(dimension), np.full(dimension, 1.2)
    fractions = compute_interior_fractions(kernels, 1, first, second, low, high)
    assert fractions == pytest.approx(
        compute_interior_fractions(kernels, 1, second, first, low, high), abs=1e-5
    )
    for x, y, fraction in zip(first, second, fractions, strict=True):
        points, within, between = integrate_by_monte_carlo(kernels, x, y)
        is_inside = ((points >= low) & (points <= high)).all(axis=1)
        assert fraction == pytest.approx(np.average(is_inside, weights=within + between), abs=0.02)
