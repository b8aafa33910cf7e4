import numpy as np
import pytest
from scipy.spatial import KDTree

from erg_graphdb.space import Space
from erg_graphdb.spatial.near_pairs import count_pairs_within, find_pairs_within
from erg_graphdb.spatial.tree import order_by_location

UNIT_SQUARE = np.random.default_rng(0).random((300, 2))


@pytest.mark.parametrize(
    ("space", "positions", "radius"),
    [
        (Space.box(2), UNIT_SQUARE * 1e-30, 1e-31),
        (Space.box(2), np.floor(UNIT_SQUARE * 8), 1.0),
        (Space.box(2), np.floor(UNIT_SQUARE * 8), 0.0),
        (Space.box(2), UNIT_SQUARE[:1], 1.0),
        (Space.torus(2, 1), UNIT_SQUARE * 3 - 1, 0.2),
        (Space.sphere(), (UNIT_SQUARE - 0.5) * [180, 360], 2000.0),
    ],
)
def test_near_pairs_match_brute_force(space, positions, radius):
    all_pairs = np.column_stack(np.triu_indices(len(positions), 1))
    distances = space.distance(*positions[all_pairs.T])
    expected = all_pairs[distances <= radius]
    pairs, pair_distances = find_pairs_within(positions, space, radius)
    assert pairs.tolist() == expected.tolist()
    assert pair_distances.tolist() == distances[distances <= radius].tolist()
    assert count_pairs_within(positions, space, np.array([radius])).tolist() == [len(expected)]


def test_order_by_location_is_local_and_puts_unlocated_rows_last():
    positions = UNIT_SQUARE.copy()
    positions[:10] = np.nan
    order = order_by_location(positions, Space.box(2))
    assert sorted(order) == list(range(300)) and order[-10:].tolist() == list(range(10))
    steps = np.linalg.norm(np.diff(positions[order[:-10]], axis=0), axis=1)
    assert steps.mean() < 5 * KDTree(positions[10:]).query(positions[10:], 2)[0][:, 1].mean()
    assert order_by_location(positions[:10], Space.box(2)).tolist() == list(range(10))
