"""A stored run gives back the result that was written."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from erg_graphdb.errors import InputError

both_modes = pytest.mark.parametrize("limit", [1000, 20], ids=["single", "staged"])


@pytest.fixture
def graph(generate_graph):
    graph = generate_graph(50)
    graph.positions[0] = np.nan
    return graph


@pytest.fixture
def multilevel(graph, build_result):
    """Three levels, of which the middle one is selected. Node 0 has no location."""
    numbers, levels = pd.array([None, *range(49)]), []
    for index, labels in enumerate([numbers % 2, numbers // 10, numbers // 3 - 1]):
        confidence = np.r_[np.nan, np.linspace(0.1 * index, 1, 49)]
        flat = build_result(
            graph, community=labels, confidence=confidence, region=numbers * 0, cell=numbers + index
        )
        levels.append(
            replace(
                flat.get_levels()[0],
                structure="groups" if index else "intermixed",
                finding=f"Level {index}.",
                cells=flat.cells.assign(size=[index, 7]),
                log_evidence=100.5 * index,
                stability=[np.nan, 0.5, 0.25][index],
                community_log_evidence=pd.Series([2.5, 9.0], [0, 4]) if index else None,
            )
        )
    return replace(flat, hierarchy=tuple(levels)).select_level(1)


def sort_nodes(nodes):
    return nodes.sort_values("id", ignore_index=True)


@both_modes
def test_a_result_round_trips(db, graph, build_result, listener, limit):
    stored = db.store(graph, "demo")
    db._connection.nodes_per_transaction = limit
    numbers = pd.array([None, *range(49)])
    result = build_result(
        graph,
        community=[None, *(["left", "`right`"] * 25)[1:]],
        confidence=np.r_[np.nan, np.linspace(0.5, 1, 49)],
        region=numbers // 20,
        cell=numbers // 5,
    )
    misplaced = pd.DataFrame({"id": [3, 9], "x": [0.5, 1.5], "y": [2.0, 0.1]})
    run = stored.write(result := replace(result, misplaced=misplaced))
    assert ("Staging labels" in listener.steps) == (limit < 50)

    actual = db.graph("demo").result()
    assert_frame_equal(sort_nodes(actual.nodes), result.nodes)
    assert_frame_equal(actual.cells, result.cells)
    assert_frame_equal(actual.kernels, result.kernels)
    assert_frame_equal(actual.misplaced, misplaced)
    assert actual.summary() == result.summary()
    assert list(actual.graph.attributes) == list(stored.read_attributes().attributes) == ["planted"]
    assert stored.result(attributes=False).agreement("planted").equals(actual.agreement("planted"))
    (record,) = stored.runs().to_dict("records")
    assert (record["run"], record["state"], record["community_count"]) == (run, "current", 2)
    assert record["configuration"]["random_seed"] == 7
    assert record["version"] and record["fit"] and record["timings"]
    assert db.query("MATCH (n:ErgStaged|ErgLock|ErgLockToken) RETURN n").empty


@both_modes
def test_every_level_round_trips(db, graph, multilevel, read_values, limit):
    stored = db.store(graph, "demo")
    db._connection.nodes_per_transaction = limit
    stored.write(multilevel)
    expected = {key + 1: [key % 2, key // 10, key // 3 - 1] for key in range(49)}
    assert read_values("community_levels") == expected
    assert read_values("community") == {key: labels[1] for key, labels in expected.items()}

    actual = stored.result()
    assert (actual.level, actual.finding, actual.misplaced) == (1, "Level 1.", None)
    assert_frame_equal(sort_nodes(actual.nodes), multilevel.nodes)
    assert_frame_equal(actual.levels, multilevel.levels)
    for actual_level, level in zip(actual.hierarchy, multilevel.hierarchy, strict=True):
        assert_frame_equal(sort_nodes(actual_level.nodes), level.nodes)
        assert_frame_equal(actual_level.cells, level.cells)
        assert actual_level.finding == level.finding
    evidence = [level.community_log_evidence for level in actual.hierarchy]
    assert evidence[0] is None and evidence[2].to_dict() == {0: 2.5, 4: 9.0}


def test_the_level_list_is_owned_by_value(db, graph, multilevel, build_result, read_values):
    stored = db.store(graph, "demo")
    stored.write(multilevel, {"community_levels": "path"})
    assert (len(read_values("path")), read_values("community")) == (49, {})
    assert len(stored.result().levels) == 3

    stored.write(multilevel)
    db.query("MATCH (n:demo {id: 4}) SET n.community_levels = n.community_levels + 5")
    with pytest.raises(InputError, match=r"'community_levels' \(1 nodes"):
        stored.write(multilevel)
    stored.write(build_result(graph))
    assert read_values("community_levels") == {4: [1, 0, 0, 5]}
    assert stored.runs()["state"].tolist() == ["current", "overwritten", "current"]


def test_a_partly_overwritten_run(db, graph, build_result, listener, read_values):
    stored = db.store(graph, "demo")
    with pytest.raises(InputError, match="run detect on it first"):
        stored.result()
    first = stored.write(build_result(graph, community=1))
    db.graph("demo").write(build_result(graph, community=2))
    db.graph("demo").write(build_result(graph, community=3), properties=["community"])
    assert set(read_values("community").values()) == {3}
    assert stored.runs()["state"].tolist() == ["overwritten", "partly overwritten", "current"]
    assert "earlier run: confidence, region, cell" in listener.messages[-1]
    assert len(db.query("MATCH (n:ErgCells) RETURN n")) == 1
    assert db.query("MATCH (n:ErgChunk {owner: $run}) RETURN n", run=first).empty
    latest = stored.result()
    assert latest.cells.empty and latest.nodes["confidence"].isna().all()
    with pytest.raises(InputError, match="were overwritten"):
        stored.result(first)
