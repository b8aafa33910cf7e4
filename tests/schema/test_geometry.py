import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from shapely import MultiPolygon, Point, box

import erg_graphdb as erg

EDGES = pd.DataFrame({"u": [1], "v": [2], "key": [0]}).set_index(["u", "v", "key"])


def create_point_frame(*points):
    ids = pd.Index(range(1, len(points) + 1), name="osmid")
    return gpd.GeoDataFrame({"x": 0.0, "y": 0.0}, index=ids, geometry=list(points), crs=4326)


def test_crs_determines_the_space(tmp_path):
    nodes = create_point_frame(Point(-74, 40.7), Point(-73.9, 40.8))
    for frame, kind, order in [
        (nodes, "sphere", ["y", "x"]),
        (nodes.set_crs(9518, allow_override=True), "sphere", ["y", "x"]),
        (nodes.to_crs(32618), "box", ["x", "y"]),
    ]:
        frame.to_parquet(tmp_path / "n.parquet")
        for graph in erg.SpatialGraph.from_frames(frame, EDGES), erg.read(tmp_path / "n.parquet"):
            assert (graph.space.kind, graph.ids.tolist()) == (kind, [1, 2])
            assert np.array_equal(graph.positions, frame.get_coordinates()[order])


def test_missing_and_malformed_geometries():
    nodes = create_point_frame(Point(1, 2), None, Point())
    graph = erg.SpatialGraph.from_frames(nodes, EDGES, unlocated="keep")
    assert graph.located.tolist() == [True, False, False]
    nodes = pd.DataFrame({"id": [1, 2, 3], "wkt": ["POINT (1 2)", "POINT EMPTY", "POINT (1"]})
    with pytest.raises(erg.InputError, match=r"index 2: wkt is 'POINT \(1', not a geometry"):
        erg.SpatialGraph.from_frames(nodes, EDGES, unlocated="keep")


def test_polygons_are_located_at_their_centroids_and_kept():
    islands = MultiPolygon([box(178, 0, 180, 2), box(-180, 0, -176, 2)])
    graph = erg.SpatialGraph.from_frames(create_point_frame(box(0, 0, 2, 4), islands), EDGES)
    assert graph.positions.tolist() == [[2, 1], [1, -179]]
    assert graph.attributes[graph.geometry_column].tolist() == [box(0, 0, 2, 4), islands]


def test_angular_unit_and_prime_meridian_are_converted():
    nodes = create_point_frame(Point(2.35, 48.85), Point(5, 45)).to_crs(4807)
    graph = erg.SpatialGraph.from_frames(nodes, EDGES)
    np.testing.assert_allclose(graph.positions, [[48.85, 2.35], [45, 5]], atol=1e-6)


@pytest.mark.parametrize(
    ("value", "kind", "position"),
    [
        ("POINT (1 2)", "box", [1, 2]),
        ("SRID=4326;POINT (1 2)", "sphere", [2, 1]),
        ("MULTIPOINT (0 0, 2 4)", "box", [1, 2]),
        (Point(1, 2).wkb_hex, "box", [1, 2]),
        (Point(1, 2, 3).wkb, "box", [1, 2, 3]),
        ('{"type": "Point", "coordinates": [1, 2]}', "box", [1, 2]),
        ("(1, 2)", "box", [1, 2]),
        ((1, 2, 3), "box", [1, 2, 3]),
        ("point({srid:4326, x:1, y:2})", "sphere", [2, 1]),
        ("{latitude:2, longitude:1, height: 100}", "sphere", [2, 1]),
    ],
)
def test_point_encodings(value, kind, position):
    graph = erg.SpatialGraph.from_frames(pd.DataFrame({"id": [1, 2], "pos": [value] * 2}), EDGES)
    assert (graph.space.kind, graph.positions[0].tolist()) == (kind, position)


def test_options_name_point_axes():
    nodes = pd.DataFrame({"id": [1, 2], "at": [(1, 2), (3, 4)]})
    globe = erg.SpatialGraph.from_frames(nodes, EDGES, latitude="at.y", longitude="at.x")
    assert globe.positions.tolist() == [[2, 1], [4, 3]]
    plane = erg.SpatialGraph.from_frames(nodes, EDGES, coordinates="at")
    assert plane.positions.tolist() == [[1, 2], [3, 4]]
