import numpy as np
import pandas as pd
import pytest

from erg_graphdb import ErgWarning, InputError, SpatialGraph

NODES = {"id": [1, 2, 3], "x": [0.0, 1, 2], "y": [0.0, 5, 1]}
EDGES = {"source": [1, 2], "target": [2, 3]}


def build_graph(nodes=NODES, edges=EDGES, **options):
    return SpatialGraph.from_frames(pd.DataFrame(nodes), pd.DataFrame(edges), **options)


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        ({"x": [0, 1, 2]}, EDGES, "node table has no 'id' column; its columns are 'x'"),
        (NODES, {"source": [1], "other": [2]}, "edge table has no 'target' column"),
        (NODES, EDGES | {"target": [2, 9]}, "index 1: target is 9, which is not a node"),
        (NODES, EDGES | {"target": [2, None]}, "index 1: the edge has no target"),
        (NODES | {"id": [1, 2, 1]}, EDGES, "index 2: the id 1 is repeated; it is also in index 0"),
        (NODES | {"id": [1, None, 3]}, EDGES, "index 1: the node has no id"),
        (NODES | {"y": [0, np.nan, 1]}, EDGES, "index 1: y of node 2 is nan"),
        (NODES | {"y": [0, np.inf, 1]}, EDGES, "y of node 2 is inf"),
        (NODES | {"y": [0, 1e160, 1]}, EDGES, r"index 1: y is 1e\+160, but a coordinate must"),
        (NODES | {"y": [0, -3.4e38, 1]}, EDGES, "marks missing data"),
        (NODES | {"x": [0, 1e-200, 0], "y": [0, 0, 0]}, EDGES, "span only 1e-200"),
        (NODES | {"y": [0, "far", 1]}, EDGES, "y of node 2 is 'far'"),
        (NODES, EDGES | {"weight": [1, -2]}, "index 1: weight is -2"),
        (NODES, EDGES | {"weight": [1, np.nan]}, "index 1: weight is missing"),
        ({"id": [], "x": []}, {}, "has no nodes"),
    ],
)
def test_errors_name_their_cause(nodes, edges, message):
    with pytest.raises(InputError, match=message):
        build_graph(nodes, edges)


def test_unlocated_option():
    blank = NODES | {"x": [0, np.nan, 2], "y": [0, np.nan, 1]}
    with pytest.raises(InputError, match="unlocated='keep'"):
        build_graph(blank)
    assert build_graph(blank, unlocated="keep").located.tolist() == [True, False, True]
    with pytest.raises(InputError, match="has other coordinates"):
        build_graph(blank | {"y": NODES["y"]}, unlocated="keep")


@pytest.mark.parametrize("edges", [{}, {"source": [], "target": []}])
@pytest.mark.parametrize("name", [7, "a"])
def test_one_node_and_no_edges(name, edges):
    graph = build_graph({"id": [name], "x": [0.3], "y": [45.678]}, edges)
    assert (graph.ids.tolist(), graph.edges.shape) == ([name], (0, 2))


def test_named_columns_and_reserved_attribute_names():
    nodes = {"id": [*"pqr"], "k": [1, 2, 3], "a": [0, 1, 2], "x": [7, 8, 9], "location": [*"stu"]}
    edges = {"caller": [1], "callee": [3], "Calls": [4], "weight": [9]}
    named = {"id": "k", "coordinates": ["a"], "source": "caller", "target": "callee"}
    graph = build_graph(nodes, edges, weight="calls", **named)
    assert (graph.edges.tolist(), graph.weights.tolist()) == ([[0, 2]], [4])
    assert graph.attributes.to_dict("list") == {
        f"{name}_original": nodes[name] for name in ("id", "x", "location")
    }
    assert build_graph(nodes, edges, weight=False, **named).weights is None


def test_invalid_options():
    with pytest.raises(InputError, match="no column 'calls'"):
        build_graph(weight="calls")
    with pytest.raises(InputError, match="invalid_edges must be 'error' or 'drop'"):
        build_graph(invalid_edges="skip")
    with pytest.raises(TypeError, match="wieght"):
        build_graph(wieght="calls")


@pytest.mark.parametrize("name", ["count", "Flow", "trips", "VOLUME", "value", "n_trips", "Freq"])
def test_conventional_weight_names(name):
    graph = build_graph(edges=EDGES | {name: [4, 9], "year": [2020, 2021], "distance": [1.5, 2]})
    assert (graph.weights.tolist(), graph.origin["input"]["weight"]) == ([4, 9], name)


def test_several_weight_candidates_are_refused_until_an_option_chooses():
    edges = {"source": [1, 2, 3], "target": [2, 1, 2], "count": [1, 2, 3], "volume": [4, 5, 6]}
    with pytest.raises(InputError, match="any of 'count', 'volume' could be the weight"):
        build_graph(edges=edges)
    assert build_graph(edges=edges, weight="volume").weights.tolist() == [9, 6]
    assert build_graph(edges=edges, weight=True).weights.tolist() == [2, 1]
    assert build_graph(edges=edges | {"weight": [7, 7, 7]}).weights.tolist() == [14, 7]


@pytest.mark.parametrize(
    "column",
    [
        {"S000": [5, 6]},
        {"value": [1_700_000_000, 1_700_000_900]},
        {"value": pd.to_datetime(["2024-01-01", "2024-01-02"])},
    ],
)
def test_unused_quantities_and_timestamps_are_reported(column):
    with pytest.warns(ErgWarning, match=f"each row counts once.*{next(iter(column))}"):
        assert build_graph(edges=EDGES | column).weights is None


def test_repeated_rows_are_counted_unless_all_counts_are_equal():
    repeated = {"source": [1, 2, 1, 2], "target": [2, 1, 2, 3]}
    assert build_graph(edges=repeated).weights.tolist() == [3, 1]
    assert build_graph(edges=repeated, weight=False).weights is None
    assert build_graph(edges={"source": [1, 2, 2, 3], "target": [2, 1, 3, 2]}).weights is None


def test_reciprocal_edges_are_not_repeats():
    directed = {"source": [1, 2, 2, 3, 3], "target": [2, 1, 3, 3, 3]}
    assert build_graph(edges=directed).weights is None
    assert build_graph(edges=directed, weight=True).weights.tolist() == [2, 1]
    assert build_graph(edges={"source": [1, 1, 2], "target": [2, 2, 3]}).weights.tolist() == [2, 1]


def test_invalid_edges_are_dropped_counted_and_reported(caplog):
    rows = [(1, 2, 5), (2, 1, 1), (2, 3, 2), (1, 1, 1), (1, 3, 0)]
    rows += [(None, 9, -1), (1, 9, 1), (8, 9, 1), (1, 3, None), (1, 3, -2)]
    edges = pd.DataFrame(rows, columns=["origin", "dest", "count"])
    with pytest.raises(InputError, match="invalid_edges='drop'"):
        build_graph(edges=edges)
    caplog.set_level("INFO", logger="erg_graphdb")
    with pytest.warns(ErgWarning, match="removed 5 rows"):
        graph = build_graph(edges=edges, invalid_edges="drop")
    assert graph.weights.tolist() == [6, 2]
    assert caplog.messages == [
        "Read 3 nodes and 2 edges; id: id; location: x, y (planar, 2-D); endpoints: origin, dest; "
        "weight: count; merged 1 of 10 rows; dropped 7 rows (blank endpoint: 1, missing weight: 1, "
        "negative weight: 1, self-loop: 1, unknown endpoint: 2, zero weight: 1)."
    ]
    summary = graph.origin["input"]
    assert (summary["source"], summary["merged_count"]) == ("origin", 1)
    assert sum(summary["dropped"].values()) == 7


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        (EDGES | {"weight": ["1", "heavy"]}, "weight is 'heavy'"),
        ({"source": [7, 8], "target": [8, 9]}, "Every edge row is invalid"),
    ],
)
def test_drop_does_not_hide_a_misread_table(edges, message):
    with pytest.raises(InputError, match=message):
        build_graph(edges=edges, invalid_edges="drop")
