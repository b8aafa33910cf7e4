import numpy as np
import pandas as pd
import pytest
import shapely

from erg_graphdb import Space, SpatialGraph
from erg_graphdb.graph.territories import compute_territories


def create_graph(positions, space=None):
    positions, no_edges = np.array(positions, dtype=float), np.empty(0, dtype=int)
    space = space or Space.box(positions.shape[1])
    return SpatialGraph.from_arrays(
        pd.RangeIndex(len(positions)), positions, space, *[no_edges] * 2
    )


@pytest.mark.parametrize(("max_sites", "min_fraction"), [(1000, 1), (150, 0.9)])
def test_territories_contain_their_nodes_and_do_not_overlap(max_sites, min_fraction):
    points = np.random.default_rng(0).uniform(5e5, 6e5, (400, 2))
    labels = (points > 5.5e5) @ [1, 2]
    table = compute_territories(create_graph(points), labels, max_sites=max_sites)
    polygons = table["geometry"].to_numpy()
    assert table["node_count"].tolist() == np.bincount(labels).tolist()
    assert shapely.is_valid(polygons).all()
    assert shapely.contains_xy(polygons[labels], points).mean() >= min_fraction
    assert shapely.union_all(polygons).area == pytest.approx(shapely.area(polygons).sum())


def test_null_and_negative_labels_have_no_territory():
    graph = create_graph([[0, 0], [1, 0], [0, 1], [np.nan, np.nan]])
    table = compute_territories(graph, pd.array([7, -1, None, 8]))
    assert table["community"].tolist() == [7]
    assert not table["geometry"][0].contains(shapely.Point(1, 0))


@pytest.mark.parametrize(
    ("points", "labels", "expected"),
    [
        ([[3, 3]], ["a"], ["a"]),
        ([[3, 3]] * 3, ["a", "b", "b"], ["b"]),
        ([[0, 0], [1, 1], [2, 2]], [0, 1, 0], [0, 1]),
        ([[0], [1]], [0, 1], []),
        ([[0, 0], [1, 1]], [-1, -1], []),
    ],
)
def test_degenerate_positions(points, labels, expected):
    assert compute_territories(create_graph(points), labels)["community"].tolist() == expected


def test_territory_is_cut_at_the_antimeridian():
    graph = create_graph([[0, 178], [2, -179], [1, -170], [3, -171]], Space.sphere())
    crossing, eastern = compute_territories(graph, [0, 0, 1, 1])["geometry"]
    assert (len(crossing.geoms), len(eastern.geoms)) == (2, 1)
    assert shapely.contains_xy(crossing, [178, -179], [0, 2]).all()
    assert crossing.area < 100
