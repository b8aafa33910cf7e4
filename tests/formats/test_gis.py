import json
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pyogrio
import pytest
from shapely import LineString, MultiPolygon, Point, box

import erg_graphdb as erg

EXTENSIONS = [".gpkg", ".shp", ".geojson", ".geoparquet"]
FLOWS = pd.DataFrame({"origin": ["01", "02"], "dest": ["02", "03"], "count": [5, 7]})
FLOW_WEIGHTS = {("01", "02"): 5, ("02", "03"): 7}


def create_zones(crs=27700):
    polygons = [box(4e5 + 1000 * index, 3e5, 4.01e5 + 1000 * index, 3.01e5) for index in range(3)]
    polygons[2] = MultiPolygon([polygons[2]])
    columns = {"code": ["01", "02", "03"], "FID": [1, 1, 2], "community": [0, 0, 1]}
    return gpd.GeoDataFrame(columns, geometry=polygons, crs=27700).to_crs(crs)


def save_layer(frame, path, **options):
    if path.suffix == ".geoparquet":
        frame.to_parquet(path)
    else:
        frame.to_file(path, **options)
    return path


def load_layer(path, layer):
    if path.suffix == ".gpkg":
        return gpd.read_file(path, layer=layer)
    path = path if layer == "nodes" else path.with_suffix(f".{layer}{path.suffix}")
    return gpd.read_parquet(path) if path.suffix == ".geoparquet" else gpd.read_file(path)


@pytest.mark.parametrize("extension", [*EXTENSIONS, ".fgb"])
@pytest.mark.parametrize(("crs", "kind"), [(27700, "box"), (4269, "sphere")])
def test_polygons_are_read_in_any_crs(tmp_path, get_edge_weights, extension, crs, kind):
    zones = create_zones(crs).drop(columns="FID")
    FLOWS.to_csv(tmp_path / "flows.csv", index=False)
    graph = erg.read(save_layer(zones, tmp_path / f"z{extension}"), tmp_path / "flows.csv")
    assert (graph.space.kind, graph.crs) == (kind, f"EPSG:{crs}")
    assert get_edge_weights(graph) == FLOW_WEIGHTS
    centroids = np.array([polygon.centroid.coords[0] for polygon in zones.geometry])
    expected = centroids[:, ::-1] if kind == "sphere" else centroids
    np.testing.assert_allclose(graph.positions[graph.ids.argsort()], expected)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_layers_are_written_separately(tmp_path, get_edge_weights, extension):
    zones, path = create_zones(), tmp_path / f"out{extension}"
    files = erg.write(erg.SpatialGraph.from_frames(zones, FLOWS), path)
    assert len(files) == (1 if extension == ".gpkg" else 3)
    nodes, links, territories = (
        load_layer(path, layer).to_crs(27700) for layer in ("nodes", "links", "territories")
    )
    assert nodes["id"].tolist() == ["01", "02", "03"]
    assert nodes.symmetric_difference(zones).area.max() < 100
    assert links.length.tolist() == pytest.approx([1000, 1000], abs=0.1)
    assert links["community"].fillna(-1).tolist() == [0, -1]
    assert territories.area.tolist() == pytest.approx([2e6, 1e6], rel=1e-4)
    graph = erg.read(path)
    assert get_edge_weights(graph) == FLOW_WEIGHTS
    erg.write(graph, tmp_path / "again.gpkg")
    assert "Polygon" in pyogrio.read_info(tmp_path / "again.gpkg", layer="nodes")["geometry_type"]


def test_polygons_survive_a_csv_round_trip(tmp_path):
    zones = create_zones()
    erg.write(erg.SpatialGraph.from_frames(zones, FLOWS), tmp_path / "g.csv")
    erg.write(erg.read(tmp_path / "g.csv"), tmp_path / "g.gpkg")
    nodes = load_layer(tmp_path / "g.gpkg", "nodes")
    assert nodes.crs == zones.crs and nodes.geom_equals(zones).all()


def test_rewriting_removes_a_stale_territory_layer(tmp_path):
    graph = erg.SpatialGraph.from_frames(create_zones(), FLOWS)
    erg.write(graph, tmp_path / "g.geojson")
    erg.write(replace(graph, attributes=graph.attributes[["FID"]]), tmp_path / "g.geojson")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["g.geojson", "g.links.geojson"]


def test_links_are_cut_at_the_antimeridian(tmp_path):
    nodes = pd.DataFrame({"id": ["01", "02", "03"], "lat": [0, 10, 5], "lon": [170, -170, 200]})
    erg.write(erg.SpatialGraph.from_frames(nodes, FLOWS), tmp_path / "g.geojson")
    crossing, other = load_layer(tmp_path / "g.geojson", "links").geometry
    parts = [list(part.coords) for part in crossing.geoms]
    assert parts == [[(170, 0), (180, 5)], [(-180, 5), (-170, 10)]]
    assert list(other.coords) == [(-170, 10), (-160, 5)]


@pytest.mark.parametrize("bad_id", [" padded ", "x" * 300])
def test_shapefile_refuses_ids_that_it_would_change(tmp_path, bad_id):
    nodes = pd.DataFrame({"id": [bad_id, "b"], "x": [0, 1], "y": [0, 1]})
    with pytest.raises(erg.InputError, match="cannot hold the id"):
        erg.write(erg.SpatialGraph.from_frames(nodes, pd.DataFrame()), tmp_path / "g.shp")
    assert not list(tmp_path.iterdir())


def create_lines():
    paths = [[(0, 0), (5, 9), (1, 1)], [(1, 1), (2, 0)]]
    return gpd.GeoDataFrame(FLOWS, geometry=list(map(LineString, paths)), crs=4326)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_line_layer_provides_its_nodes(tmp_path, get_edge_weights, extension):
    path = save_layer(create_lines(), tmp_path / f"lines{extension}")
    for graph in erg.read(path), erg.SpatialGraph.from_frames(create_lines()):
        assert graph.positions.tolist() == [[0, 0], [1, 1], [0, 2]]
        assert (graph.space.kind, get_edge_weights(graph)) == ("sphere", FLOW_WEIGHTS)


def test_lines_without_endpoint_columns(tmp_path, get_edge_weights):
    lines, path = create_lines().drop(columns=["origin", "dest"]), tmp_path / "roads.gpkg"
    save_layer(lines, path, layer="roads")
    assert get_edge_weights(erg.read(path)) == {("0 0", "1 1"): 5, ("1 1", "2 0"): 7}
    points = [Point(0, 0), Point(1, 1), Point(2, 0)]
    stops = gpd.GeoDataFrame({"name": ["01", "02", "03"]}, geometry=points, crs=4326)
    save_layer(stops.to_crs(3857), path, layer="stops")
    assert get_edge_weights(erg.read(path)) == FLOW_WEIGHTS
    save_layer(stops[:2], path, layer="depots")
    with pytest.raises(erg.InputError, match=r"Several could be the node table.*layers"):
        erg.read(path)
    with pytest.raises(erg.InputError, match=r"feature 2: .*POINT \(2.0, 0.0\).*not a node"):
        erg.read(path, layers="depots,roads")


def test_geoparquet_with_a_textual_crs(tmp_path):
    table = pq.read_table(save_layer(create_zones(4326), tmp_path / "z.geoparquet"))
    geo = json.loads(table.schema.metadata[b"geo"])
    geo["columns"]["geometry"]["crs"] = "EPSG:4326"
    pq.write_table(table.replace_schema_metadata({"geo": json.dumps(geo)}), tmp_path / "z.parquet")
    assert erg.read(tmp_path / "z.parquet").space.kind == "sphere"


def test_version_0_1_geojson_with_points_and_lines_in_one_layer(read_files, get_edge_weights):
    features = [
        {"geometry": {"type": "Point", "coordinates": [4, 50]}, "properties": {"id": "1"}},
        {"geometry": None, "properties": {"id": "2"}},
        {"geometry": None, "properties": {"source": "1", "target": "2", "weight": 3.0}},
    ]
    metadata = {"space": erg.Space.sphere().to_record(), "origin": {"seed": 1}, "types": {}}
    graph = read_files({"g.geojson": json.dumps({"erg": metadata, "features": features})})
    assert (get_edge_weights(graph), graph.origin["seed"]) == ({("1", "2"): 3}, 1)
