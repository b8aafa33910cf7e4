"""Reruns, unlocated nodes and contradicted seeds on a real Neo4j."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import erg_graphdb as erg

pytestmark = [
    pytest.mark.filterwarnings("ignore:.* nodes have no location"),
]


@pytest.fixture(scope="module")
def graph(generate_graph):
    return generate_graph(600, mean_degree=20)


def test_a_stored_run_gives_its_numbers(
    db, neo4j_environment, run, graph, build_result, read_values
):
    stored = db.store(graph, "demo")
    with pytest.raises(erg.InputError, match="run detect on it first"):
        erg.detect(stored, previous="last")
    expected = graph.attributes["planted"].map({0: 9, 1: 4})
    first = stored.write(build_result(graph, community=expected))
    db.query("MATCH (n:demo) WHERE n.id < 30 DETACH DELETE n")

    summary = json.loads(run("detect", "--graph", "demo", "--previous", "last", "--json").out)
    assert (pd.Series(read_values("community")).sort_index() == expected[30:]).mean() > 0.98
    assert stored.runs()["configuration"].iloc[-1]["previous"] == first
    assert stored.result().hierarchy[0].next_number == 10
    assert erg.detect(stored, previous=summary["run"]).configuration["previous"] == summary["run"]
    for name, message in [(first, "were overwritten"), ("nothing", "has no run 'nothing'")]:
        assert message in run("detect", "--graph", "demo", "--previous", name).err


@pytest.mark.parametrize("tile_nodes", [None, 500])
def test_unlocated_nodes_and_contradicted_seeds_are_stored(db, graph, read_values, tile_nodes):
    planted, is_located = graph.attributes["planted"], graph.ids % 20 != 1
    graph = replace(
        graph,
        positions=np.where(is_located[:, None], graph.positions, np.nan),
        weights=np.random.default_rng(0).lognormal(size=graph.edge_count),
        attributes=((planted + (graph.ids == 300)) % 2)
        .where(graph.ids % 10 == 0)
        .to_frame("known"),
    )
    db.store(graph, "demo")
    attached = db.attach("view", label="demo", coordinates="location", weight="weight")
    options = {"communities": 2, "seed_property": "known", "tile_nodes": tile_nodes}
    attached.write(erg.detect(attached, **options))
    expected, actual = erg.detect(graph, **options), attached.result()
    assert (actual.tile_count > 1) == bool(tile_nodes)
    nodes = actual.nodes.sort_values("id", ignore_index=True)
    assert_frame_equal(nodes, expected.nodes, check_dtype=False, check_exact=True)
    assert (pd.Series(read_values("community")).sort_index() == planted)[~is_located].mean() > 0.9
    assert attached.export().attributes["community"].notna().all()
    assert 300 in actual.contradicted_seeds["id"].tolist()
    assert_frame_equal(actual.contradicted_seeds, expected.contradicted_seeds, check_dtype=False)
