import numpy as np
import pandas as pd
import pytest

from erg_graphdb import InputError, Space, SpatialGraph


def build_graph(columns, low, high, count=200, seed=0, **options):
    values = np.random.default_rng(seed).uniform(low, high, (count, len(columns)))
    nodes = pd.DataFrame(values, columns=list(columns)).assign(id=range(count))
    return nodes, SpatialGraph.from_frames(nodes, pd.DataFrame(), **options)


@pytest.mark.parametrize(
    ("columns", "options", "expected_columns", "space"),
    [
        (["Y", "X"], {}, ["X", "Y"], Space.box(2)),
        (["x (mm)", "y_coord", "PosZ"], {}, ["x (mm)", "y_coord", "PosZ"], Space.box(3)),
        (["x1", "x2", "x3", "x4"], {}, ["x1", "x2", "x3", "x4"], Space.box(4)),
        (["x", "y", "LNG", "Lat"], {}, ["Lat", "LNG"], Space.sphere()),
        (["long_name", "stop_lon", "stop_lat"], {}, ["stop_lat", "stop_lon"], Space.sphere()),
        (["INTPTLON", "INTPTLAT"], {}, ["INTPTLAT", "INTPTLON"], Space.sphere()),
        (["x", "y"], {"crs": "EPSG:4326"}, ["y", "x"], Space.sphere()),
        (["lon", "lat"], {"coordinates": ["lon", "lat"]}, ["lat", "lon"], Space.sphere()),
        (["p", "q"], {"coordinates": "q, p", "period": 2}, ["q", "p"], Space.torus(2, 2)),
    ],
)
def test_columns(columns, options, expected_columns, space):
    nodes, graph = build_graph(columns, 0, 1, **options)
    assert graph.space == space
    assert np.array_equal(graph.positions, nodes[expected_columns])
    assert list(graph.attributes) == [
        column for column in columns if column not in expected_columns
    ]


@pytest.mark.parametrize(
    ("columns", "missing"),
    [(["lat"], "'longitude'"), (["y"], "'x'"), (["x", "z"], "'y'"), (["age"], "coordinates")],
)
def test_missing_columns(columns, missing):
    with pytest.raises(InputError, match=f"has no {missing}"):
        build_graph(columns, 0, 1)


@pytest.mark.parametrize(
    ("axes", "low", "high"),
    [
        ("xy", 0, 1),
        ("xy", 0, 30),
        ("xy", 0, 100),
        ("xy", -50, 50),
        ("xy", -400, 400),
        ("xy", (-70, -105), (70, 70)),
        ("xyz", (30, -60, 10), (60, -30, 50)),
        ("xy", (586e3, 4515e3), (587e3, 4516e3)),
    ],
)
@pytest.mark.parametrize("count", [5, 200])
def test_planar_data_is_accepted(axes, low, high, count):
    for seed in range(3):
        assert build_graph(axes, low, high, count, seed)[1].space.kind == "box"


@pytest.mark.parametrize(
    ("low", "high"),
    [
        ((-74.1, 40.6), (-73.9, 40.9)),
        ((-125, 25), (-67, 49)),
        ((-10, 36), (30, 70)),
        ((-180, -55), (180, 80)),
    ],
)
def test_degrees_in_x_and_y_need_an_option(low, high):
    with pytest.raises(InputError, match=r"look like degrees.*longitude='x', latitude='y'"):
        build_graph("xy", low, high)
    with pytest.raises(InputError, match="look like degrees"):
        build_graph("xyz", (*low[::-1], 0), (*high[::-1], 4000))
    nodes, graph = build_graph("xy", low, high, longitude="x", latitude="y")
    assert graph.space == Space.sphere()
    assert np.array_equal(graph.positions, nodes[["y", "x"]])
    assert build_graph("xy", low, high, coordinates="x,y")[1].space == Space.box(2)


@pytest.mark.parametrize(("low", "high"), [((-125, 25), (-67, 49)), ((-74.1, 40), (-73.9, 41))])
def test_swapped_latitude_and_longitude(low, high):
    with pytest.raises(InputError, match=r"swapped.*latitude='lon', longitude='lat'"):
        build_graph(["lat", "lon"], low, high)
    nodes, graph = build_graph(["lat", "lon"], low, high, latitude="lon", longitude="lat")
    assert np.array_equal(graph.positions, nodes[["lon", "lat"]])


def test_metres_are_not_degrees():
    with pytest.raises(InputError, match="out of range"):
        build_graph(["lat", "lon"], 1e5, 2e5)


@pytest.mark.parametrize(
    "options", [{"period": 5}, {"latitude": "lat"}, {"latitude": "lat", "longitude": "lat"}]
)
def test_contradictory_options(options):
    with pytest.raises(InputError):
        build_graph(["lat", "lon"], 0, 1, **options)
