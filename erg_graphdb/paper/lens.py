"""Integrals over the lens B(x, R) ∩ B(y, R), in which GBG counts common neighbours."""

from itertools import product

import numpy as np
from scipy.special import betainc, ndtri

from ..arrays import Floats
from ..synthetic.kernels import Kernels, compute_ball_volume

_BAND_COUNT = 40
_TABLE_WORK_BUDGET = 200_000
_SAMPLE_POINT_COUNT = 6000
_DISTANCE_BIN_COUNT = 64


def compute_lens_integrals(
    kernels: Kernels, radius: float, offsets: Floats, period: tuple[float, ...] | None = None
) -> tuple[Floats, Floats]:
    """Return the paper's M_in and M_out, each of shape (pair_count,), without boundary effects.

    `offsets` has shape (pair_count, dimension): the difference of each pair's positions.
    """
    distances, within, between = _tabulate_integrals(kernels, radius, offsets.shape[1])
    images = [offsets]
    if period and min(period) < 2 * radius + np.abs(offsets).max(initial=0):
        # On a small torus the periodic images of the balls intersect too.
        shifts = product((0, 1), repeat=len(period))
        images = [np.abs(offsets) - np.multiply(shift, period) for shift in shifts]
    image_distances = np.linalg.norm(images, axis=2)
    return (
        np.interp(image_distances, distances, within).sum(axis=0),
        np.interp(image_distances, distances, between).sum(axis=0),
    )


def compute_interior_fractions(
    kernels: Kernels, radius: float, sources: Floats, targets: Floats, lower: Floats, upper: Floats
) -> Floats:
    """Return the fraction of each pair's M_in + M_out inside the box from `lower` to `upper`.

    `sources` and `targets` are positions of shape (pair_count, dimension).
    """
    pair_count, dimension = sources.shape
    midpoints, offsets = (sources + targets) / 2, targets - sources
    distances = np.linalg.norm(offsets, axis=1)
    is_near_face = (midpoints < lower + radius) | (midpoints > upper - radius)
    points, basis = radius * _sample_unit_ball(dimension), np.eye(dimension)
    # Weights are computed for a pair on the first axis; a Householder reflection maps it to each.
    normals = offsets / np.maximum(distances, 1e-300)[:, None]
    normals[:, 0] += np.copysign(1, normals[:, 0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    bins, fractions = np.rint(distances / radius * _DISTANCE_BIN_COUNT), np.ones(pair_count)
    for distance_bin in np.unique(bins[is_near_face.any(axis=1)]):
        half_offset = basis[0] * distance_bin * radius / _DISTANCE_BIN_COUNT / 2
        radii = np.linalg.norm([points - half_offset, points + half_offset], axis=2)
        weights = (kernels.evaluate_mean(radii) * (radii <= radius)).prod(axis=0)
        if not weights.any():
            continue
        lens_points = points[weights > 0].T.astype(np.float32, order="C")
        weights = (weights[weights > 0] / weights.sum()).astype(np.float32)
        selected = np.flatnonzero((bins == distance_bin) & is_near_face.any(axis=1))
        for rows in np.array_split(selected, 1 + len(selected) // 256):
            # einsum is much faster than threaded BLAS on products this small.
            is_inside = np.ones((len(rows), len(weights)), dtype=bool)
            for axis in np.flatnonzero(is_near_face[rows].any(axis=0)):
                reflected = basis[axis] - 2 * normals[rows, axis, None] * normals[rows]
                coordinates = np.einsum("pi,ik->pk", reflected.astype(np.float32), lens_points)
                is_inside &= coordinates >= np.float32(lower[axis] - midpoints[rows, axis, None])
                is_inside &= coordinates <= np.float32(upper[axis] - midpoints[rows, axis, None])
            fractions[rows] = np.einsum("pk,k->p", is_inside, weights)
    return fractions


def _compute_intersection_volumes(
    radii: Floats, other_radii: Floats, distances: Floats, dimension: int
) -> Floats:
    """Return the volume shared by two balls whose centres are `distances` apart."""

    def compute_cap(radius: Floats, other: Floats) -> Floats:
        cosine = (distances**2 + radius**2 - other**2) / (
            2 * np.maximum(distances, 1e-100) * radius
        )
        minor = betainc((dimension + 1) / 2, 0.5, 1 - np.clip(cosine, -1, 1) ** 2) / 2
        return radius**dimension * np.where(cosine >= 0, minor, 1 - minor)

    caps = compute_cap(radii, other_radii) + compute_cap(other_radii, radii)
    return compute_ball_volume(dimension) * caps


def _tabulate_integrals(
    kernels: Kernels, radius: float, dimension: int
) -> tuple[Floats, Floats, Floats]:
    """Return distances, M_in and M_out, with each kernel expanded in indicators of balls."""
    knots = kernels.knots[kernels.knots < radius]
    bounds = np.union1d(np.linspace(0, radius, _BAND_COUNT + 1), knots if len(knots) < 80 else [])
    midpoints = (bounds[1:] + bounds[:-1]) / 2
    coefficients = -np.diff([kernels.f(midpoints), kernels.g(midpoints)], append=0)
    is_used = coefficients.any(axis=0)
    radii, (f, g) = bounds[1:][is_used], coefficients[:, is_used]
    count = np.clip(_TABLE_WORK_BUDGET // max(len(radii), 1) ** 2, 65, 8193)
    distances = np.linspace(0, 2 * radius, count)
    volumes = _compute_intersection_volumes(
        radii[:, None], radii, distances[:, None, None], dimension
    )
    return distances, volumes @ f @ f + volumes @ g @ g, 2 * volumes @ f @ g


def _sample_unit_ball(dimension: int) -> Floats:
    """Return low-discrepancy points in the unit ball, symmetric under a flip of the first axis."""
    # A Kronecker sequence on the powers of the generalised golden ratio.
    golden_ratio = max(np.roots([1, *[0] * dimension, -1, -1]).real)
    steps = golden_ratio ** -np.arange(1, dimension + 2)
    cube = (0.5 + np.outer(np.arange(1, _SAMPLE_POINT_COUNT // 4 + 1), steps)) % 1
    directions = ndtri(cube[:, 1:])
    lengths = cube[:, :1] ** (1 / dimension) / np.linalg.norm(directions, axis=1, keepdims=True)
    points = np.concatenate([directions * lengths, -directions * lengths])
    return np.concatenate([points, points * np.r_[-1, np.ones(dimension - 1)]])
