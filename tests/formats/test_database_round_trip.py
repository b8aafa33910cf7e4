"""Files through Neo4j and back."""

import datetime

import geopandas as gpd
import pandas as pd
from shapely import box

import erg_graphdb as erg


def test_polygons_counts_and_extreme_dates_survive_import_and_export(
    run, neo4j_environment, tmp_path, get_edge_weights
):
    polygons = [box(4e5 + 1000 * index, 3e5, 4.01e5 + 1000 * index, 3.01e5) for index in range(3)]
    dates = [datetime.date.max, datetime.date.min, None]
    zones = gpd.GeoDataFrame({"id": [*"abc"], "until": dates}, geometry=polygons, crs=27700)
    zones.to_parquet(tmp_path / "zones.parquet")
    pd.DataFrame({"from": [*"aabb"], "to": [*"bbac"]}).to_csv(tmp_path / "trips.csv", index=False)
    done = run("import", tmp_path / "zones.parquet", tmp_path / "trips.csv", "--graph", "zones")
    assert done.status == 0, done.err
    assert run("export", "--graph", "zones", "--out", tmp_path / "out.gpkg").status == 0

    nodes = gpd.read_file(tmp_path / "out.gpkg", layer="nodes").sort_values("id", ignore_index=True)
    assert nodes.crs == zones.crs and nodes.geom_equals(zones).all()
    assert nodes["until"][:2].tolist() == ["9999-12-31", "0001-01-01"]
    assert get_edge_weights(erg.read(tmp_path / "out.gpkg")) == {("a", "b"): 3, ("b", "c"): 1}
