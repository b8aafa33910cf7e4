import json

import pandas as pd
import pytest

import erg_graphdb as erg


@pytest.fixture
def cypher_counts(monkeypatch):
    """The number of pairs in each call that went to the real counting query."""
    calls, count = [], erg.StoredGraph.count_common_neighbors

    def record_call(self, graph, pairs, *rest):
        calls.append(len(pairs))
        return count(self, graph, pairs, *rest)

    monkeypatch.setattr(erg.StoredGraph, "count_common_neighbors", record_call)
    return calls


def test_gbg_counts_its_lenses_in_cypher_and_its_cells_can_be_queried(db, cypher_counts):
    graph = erg.generate(200, erg.Kernels.exponential(1, 0.05, 0.5), mean_degree=15)
    stored = db.store(graph, "lenses")
    result, in_memory = erg.detect(stored, method="gbg"), erg.detect(graph, method="gbg")
    assert graph.edge_lengths.max() > result.fit["radius"]
    assert cypher_counts == [result.fit["pairs_counted"]]
    pd.testing.assert_frame_equal(
        result.nodes.sort_values("id", ignore_index=True), in_memory.nodes
    )
    stored.write(result)
    columns = ["cell", "size", "good", "reason"]
    cells = stored.query("cells").sort_values("cell")[columns]
    assert cells.to_numpy().tolist() == result.cells[columns].to_numpy().tolist()
    assert cells["reason"].nunique() > 1


def test_distinguish_counts_its_triangles_in_cypher(db, cypher_counts):
    graph = erg.generate(500, erg.Kernels.exponential(0.8, 0.2), mean_degree=8, hubs=True)
    assert erg.distinguish(db.store(graph, "triangles")) == erg.distinguish(graph)
    assert 0 < sum(cypher_counts) < graph.edge_count


def test_the_commands_work_on_a_stored_graph(neo4j_environment, run):
    graph = ("--graph", "discs")
    assert run("generate", *graph, "--nodes", 500, "--kernel", "two-radius").status == 0
    summary = json.loads(run("detect", *graph, "--method", "two-radius", "--json").out)
    assert summary["configuration"]["kernels"] == "recorded"
    assert json.loads(run("distinguish", *graph, "--json").out)["p_value"] < 0.001
    answer = json.loads(run("limits", *graph, "--labels", "planted", "--json").out)
    assert (answer["verdict"], answer["flip_bad"]) == ("exact", [])
    assert run("generate", *graph).status == 1
