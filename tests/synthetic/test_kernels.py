import json
import math

import numpy as np
import pytest

from erg_graphdb import InputError, Kernels

DISTANCES = np.linspace(0, 4, 81)
FAMILIES = [
    Kernels.step(0.8, 0.2, 1.5),
    Kernels.two_radius(2, 0.5),
    Kernels.exponential(0.9, 0.3, 0.5),
    Kernels.power_law(0.9, 0.3, 4, radius=3),
    Kernels.tabulated([0, 1, 3], [0.9, 0.2], [0.5, 0.1]),
]


@pytest.mark.parametrize("kernels", FAMILIES, ids=repr)
def test_a_record_restores_the_kernels(kernels):
    restored = Kernels.from_record(json.loads(json.dumps(kernels.to_record(), allow_nan=False)))
    assert restored.range == kernels.range
    assert np.array_equal(restored.f(DISTANCES), kernels.f(DISTANCES))
    assert np.array_equal(restored.g(DISTANCES), kernels.g(DISTANCES))


@pytest.mark.parametrize("kernels", [*FAMILIES, Kernels(lambda r: 1 - r / 2, lambda r: 0, range=2)])
def test_scaling_stretches_every_length(kernels):
    assert kernels.scale_lengths(4).f(4 * DISTANCES) == pytest.approx(kernels.f(DISTANCES))
    assert kernels.scale_lengths(4).g(4 * DISTANCES) == pytest.approx(kernels.g(DISTANCES))


def test_a_function_of_one_distance_is_accepted_and_recorded_as_a_table():
    kernels = Kernels(lambda r: math.exp(-r), lambda r: 0.1 if r < 1 else 0, range=2)
    assert kernels.g([0.5, 1.5, 3]).tolist() == [0.1, 0, 0]
    recorded = Kernels.from_record(kernels.to_record())
    assert recorded.f(DISTANCES) == pytest.approx(kernels.f(DISTANCES), abs=0.006)


@pytest.mark.parametrize(
    ("kernels", "dimension", "integral"),
    [
        (Kernels.step(0.8, 0.2, 2), 3, 0.8 * 4 / 3 * math.pi * 8),
        (Kernels.exponential(0.5, 0, 2), 2, 0.5 * 2 * math.pi * 4),
        (Kernels.power_law(1, 0, 3), 2, 3 * math.pi),
    ],
)
def test_quadrature_gives_known_integrals(kernels, dimension, integral):
    distances, volumes = kernels.get_quadrature(dimension)
    assert volumes @ kernels.f(distances) == pytest.approx(integral)


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        (lambda: Kernels.step(0.2, 0.8), "f ≥ g"),
        (lambda: Kernels.step(1.2, 0.8), "above 1"),
        (lambda: Kernels.exponential(1.001, 0.8), "above 1"),
        (lambda: Kernels.step(math.nan, 0.1), "undefined"),
        (lambda: Kernels.step(0.2, -0.1), "negative"),
        (lambda: Kernels.step(0.8, 0.2, 0), "radius must be positive"),
        (lambda: Kernels.two_radius(1, 2), "inner radius"),
        (lambda: Kernels(lambda r: 1 - r, lambda r: 0.5, range=1), "At distance 0.5"),
        (lambda: Kernels.tabulated([0, 1], [0.5, 0.4], [0.1, 0.1]), "one more bound"),
        (lambda: Kernels.from_record({"family": "scaled"}), "Unknown kernels"),
    ],
)
def test_kernels_outside_the_model_are_refused(construct, message):
    with pytest.raises(InputError, match=message):
        construct()
