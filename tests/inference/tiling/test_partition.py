import numpy as np
import pytest

from erg_graphdb.errors import InputError
from erg_graphdb.inference.tiling.partition import TilePartitioner, is_in_boxes
from erg_graphdb.space import Space

rng = np.random.default_rng(0)
UNIT_SQUARE = rng.random((1500, 2))
CASES = {
    "box": (Space.box(2), UNIT_SQUARE * 20, 1.0),
    "line": (Space.box(1), UNIT_SQUARE[:, :1] * 500, 1.0),
    "4-D": (Space.box(4), rng.random((1500, 4)) * 5, 1.0),
    "grid with repeats": (Space.box(2), np.floor(UNIT_SQUARE * 6), 1.0),
    "torus": (Space.torus(2, 20), UNIT_SQUARE * 20, 1.0),
    "torus with unwrapped coordinates": (Space.torus(2, 20), UNIT_SQUARE * 40 - 10, 1.0),
    "globe": (Space.sphere(), (UNIT_SQUARE - 0.5) * [180, 360], 900.0),
    "globe from 0 to 360": (Space.sphere(), (UNIT_SQUARE - [0.5, 0]) * [180, 360], 900.0),
    "pole": (Space.sphere(), np.minimum(UNIT_SQUARE * [11, 360] + [80, -180], [90, 180]), 100.0),
}


@pytest.mark.parametrize("name", CASES)
def test_each_node_has_one_owner_whose_halo_covers_its_surroundings(name):
    space, positions, halo = CASES[name]
    partitioner = TilePartitioner.from_positions(positions, space)
    tiles = partitioner.build_tiles(200)
    owned = np.array([tile.contains_positions(positions, space) for tile in tiles])
    assert (owned.sum(axis=0) == 1).all()
    assert owned.sum(axis=1).tolist() == [tile.node_count for tile in tiles]
    assert len(tiles) >= 8 and owned.sum(axis=1).max() <= 200
    near = np.array([space.distance(point[None], positions) for point in positions]) <= halo
    covered = np.array(
        [is_in_boxes(positions, partitioner.get_halo_boxes(tile, halo)) for tile in tiles]
    )
    for is_owned, is_covered in zip(owned, covered, strict=True):
        assert is_covered[near[is_owned].any(axis=0)].all()
    assert covered.mean() < 0.6


def test_tiles_do_not_depend_on_the_order_of_rows():
    first, second = (
        TilePartitioner.from_positions(rows, Space.box(2)).build_tiles(300)
        for rows in (UNIT_SQUARE, UNIT_SQUARE[::-1])
    )
    assert [(*tile.lower, *tile.upper) for tile in first] == [(*t.lower, *t.upper) for t in second]


def test_coincident_nodes_share_a_tile():
    positions = np.vstack([np.zeros((900, 2)), UNIT_SQUARE[:100]])
    assert (
        max(
            tile.node_count
            for tile in TilePartitioner.from_positions(positions, Space.box(2)).build_tiles(100)
        )
        == 900
    )


def test_halo_node_count_is_bounded():
    positions = rng.random((40_000, 2))
    partitioner = TilePartitioner.from_positions(positions, Space.box(2))
    assert (
        1000
        < is_in_boxes(
            positions, partitioner.get_halo_boxes(partitioner.build_tiles(1000)[0], 1.0)
        ).sum()
        <= 6000
    )


def test_coordinates_many_periods_apart_are_refused():
    with pytest.raises(InputError, match="modulo the period"):
        TilePartitioner.from_positions(UNIT_SQUARE * 100, Space.torus(2, 1))
