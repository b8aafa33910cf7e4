import numpy as np
import pytest

from erg_graphdb import InputError, Space
from erg_graphdb.space import EARTH_RADIUS_KM

SPACES = [Space.box(1), Space.box(5), Space.torus(2, (3, 7)), Space.sphere()]


def test_box_distance_is_euclidean():
    assert Space.box(2).distance(np.array([[1.0, 1]]), np.array([[4.0, 5]])) == [5]


def test_torus_wraps_each_axis_by_its_own_period():
    torus = Space.torus(2, (10, 100))
    assert torus.distance(np.array([[1.0, 98]]), np.array([[28.0, 2]])) == pytest.approx([5])


def test_torus_points_stay_below_the_period():
    assert Space.torus(1, 10).embed(np.array([[-1e-20]])) < 10


def test_sphere_distance_is_the_haversine():
    rng = np.random.default_rng(0)
    first, second = rng.uniform((-90, -180), (90, 180), (2, 100, 2))
    (a, b), (c, d) = np.radians(first).T, np.radians(second).T
    haversine = np.sin((c - a) / 2) ** 2 + np.cos(a) * np.cos(c) * np.sin((d - b) / 2) ** 2
    expected = 2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(haversine))
    assert Space.sphere().distance(first, second) == pytest.approx(expected)


@pytest.mark.parametrize("space", SPACES)
def test_chords_records_and_axes(space):
    distances = np.array([0.0, 1.0, 15_000.0])
    assert space.from_chord(space.to_chord(distances)) == pytest.approx(distances)
    assert Space.from_record(space.to_record()) == space
    assert len(set(space.axes)) == space.dimension


def test_centres_wrap_at_the_period_and_the_antimeridian():
    group = np.zeros(2, dtype=int)
    assert Space.torus(1, 10).centres(np.array([[9.0], [2.0]]), group)[0] == pytest.approx([0.5])
    centre = Space.sphere().centres(np.array([[0.0, 178], [0.0, -176]]), group)
    assert centre[0] == pytest.approx([0, -179])


@pytest.mark.parametrize("period", [0, -1, np.inf, np.nan, (1, 2, 3)])
def test_invalid_period(period):
    with pytest.raises(InputError, match="period"):
        Space.torus(2, period)
