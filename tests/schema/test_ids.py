import pandas as pd
import pytest

from erg_graphdb import InputError, SpatialGraph
from erg_graphdb.schema.ids import NodeIndex
from erg_graphdb.schema.table import Table

MAX_INT64 = 2**63 - 1


@pytest.mark.parametrize(
    ("ids", "values", "expected"),
    [
        ([5, 6, 7], [7, 5], [2, 0]),
        ([5, 6, 7], [4, 8, 6, -MAX_INT64 - 1], [-1, -1, 1, -1]),
        ([7, -2, 3], [3, 4, -2], [2, -1, 1]),
        ([MAX_INT64, -MAX_INT64, MAX_INT64 - 1], [MAX_INT64 - 1, 0], [2, -1]),
        ([0, 1, 2**53], [1.0, 1.5, None, 2.0**53], [1, -1, -1, -1]),
        ([0, 7], ["7", "7.0", "007", "", "9" * 19], [1, 1, -1, -1, -1]),
        ([0, 7], pd.array([7, None]), [1, -1]),
        (["007", "7", "NA"], ["NA", "007", None], [2, 0, -1]),
        (["a", "7"], [7], [1]),
        (["a", "b"], pd.Categorical(["b", None, "z"]), [1, -1, -1]),
        ([(0, 1), "a", 3], [3, (0, 1), "b"], [2, 0, -1]),
    ],
)
def test_lookup(ids, values, expected):
    assert (
        NodeIndex(pd.Index(ids, tupleize_cols=False)).get_indices(pd.Series(values)).tolist()
        == expected
    )


@pytest.mark.parametrize("ids", [[5, MAX_INT64, -7], ["p", "q", "r"]])
def test_parallel_lookup(ids):
    index = NodeIndex(pd.Index(ids))
    sources, targets = index.get_endpoint_indices(
        pd.Series(ids * 20_000), pd.Series(ids[::-1] * 20_000)
    )
    assert (sources.tolist(), targets.tolist()) == ([0, 1, 2] * 20_000, [2, 1, 0] * 20_000)


@pytest.mark.parametrize(
    "ids", [[0, 2, 2], [0, MAX_INT64, MAX_INT64], ["a", "b", "b"], [0.5, 1.5, 1.5]]
)
def test_repeats(ids):
    table = Table.from_frame(pd.DataFrame(), "t")
    with pytest.raises(InputError, match=r"row 2: .* repeated; it is also in row 1"):
        NodeIndex(pd.Index(ids)).validate_unique(table, pd.RangeIndex(3), "id")


@pytest.mark.parametrize(
    "nodes",
    [
        pd.DataFrame({"Node ID": ["1", "2"], "name": ["p", "q"], "x": [0, 1]}),
        pd.DataFrame({"stop_id": ["1", "2"], "x": [0, 1]}),
        pd.DataFrame({"Name": pd.Categorical(["1", "2"]), "x": [0, 1]}),
        pd.DataFrame({"x": [0, 1]}, index=["1", "2"]),
        pd.DataFrame({"id": ["1", "2"], "x": [0, 1]}).set_index("id"),
    ],
)
def test_id_column_is_inferred_and_stays_text(nodes):
    graph = SpatialGraph.from_frames(nodes, pd.DataFrame({"From": ["1"], "TO": ["2"]}))
    assert (graph.ids.tolist(), graph.edge_count) == (["1", "2"], 1)


def test_differing_candidates_are_refused():
    nodes = pd.DataFrame({"stop_id": [1, 2], "zone_id": [2, 1], "x": [0, 1]})
    with pytest.raises(InputError, match="option id"):
        SpatialGraph.from_frames(nodes, pd.DataFrame())


@pytest.mark.parametrize("other", [{"name": ["Lakeside"] * 2}, {"id": [7, 8]}, {}])
def test_id_column_is_the_one_that_the_edges_match(other):
    nodes = pd.DataFrame(other | {"iata": ["BRU", "ZRH"], "x": [0, 1]})
    graph = SpatialGraph.from_frames(nodes, pd.DataFrame({"source": ["BRU"], "target": ["ZRH"]}))
    assert (graph.ids.tolist(), graph.origin["input"]["id"]) == (["BRU", "ZRH"], "iata")


def test_endpoint_columns_are_those_that_match_the_nodes():
    nodes = pd.DataFrame({"name": ["Pier", "Park"], "x": [0, 1]})
    edges = pd.DataFrame(
        [[7, 8, "Pier", "Park"]], columns=["from_stop_id", "to_stop_id", "from_stop", "to_stop"]
    )
    assert SpatialGraph.from_frames(nodes, edges).origin["input"]["source"] == "from_stop"
