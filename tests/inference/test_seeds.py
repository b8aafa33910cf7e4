from dataclasses import replace

import graphs
import numpy as np
import pandas as pd
import pytest

import erg_graphdb as erg


@pytest.fixture(scope="module")
def graph():
    return graphs.planted("sparse", 2000, mean_degree=20)


def detect_with_seeds(graph, seeds):
    return erg.detect(replace(graph, attributes=seeds.to_frame("known")), seed_property="known")


@pytest.mark.parametrize("names", [["red", "blue"], [7, 3]])
def test_contradicted_seeds_are_listed_and_kept(graph, names):
    planted, ids = graph.attributes["planted"], graph.ids
    truth, is_wrong = pd.Series(np.array(names)[planted]), ids % 100 == 0
    seeds = pd.Series(np.array(names)[(planted + is_wrong) % 2]).where(ids % 5 == 0)
    result = detect_with_seeds(graph, seeds)
    table = result.contradicted_seeds.set_index("id")
    assert is_wrong[table.index].sum() >= 18 and len(table) <= 22
    assert (table["seed"] == seeds[table.index]).all()
    assert (table["community"] == truth[table.index]).mean() > 0.9
    assert (result.nodes["community"] == seeds)[seeds.notna()].all()
    assert (result.nodes["confidence"][table.index] <= 0.1).all()
    assert f"contradict {len(table)} of the 400 seeds" in result.finding
    assert "Seeds that the links contradict, the first 10:" in str(result)


def test_seeds_are_not_counted_as_sure_nodes():
    graph = graphs.planted("sparse", 2000, mean_degree=4)
    seeds = graph.attributes["planted"].where(graph.ids % 2 == 0)
    result = detect_with_seeds(graph, seeds)
    percent = int(100 * (result.nodes["confidence"][seeds.isna()] >= 0.9).mean())
    assert percent < 90
    assert f"{percent}% of the 1,000 nodes without a seed" in result.finding


def test_no_share_is_stated_if_every_node_has_a_seed(graph):
    assert "%" not in detect_with_seeds(graph, graph.attributes["planted"]).finding


@pytest.mark.filterwarnings("ignore:2 nodes have no location")
def test_an_unlocated_node_keeps_a_seed_that_names_a_community(graph):
    truth = graph.attributes["planted"].map({0: "red", 1: "blue"})
    seeds, positions = truth.where(graph.ids % 10 == 5), graph.positions.copy()
    rows = np.argsort(graph.degrees * seeds.isna())[-2:].tolist()
    positions[rows], seeds[rows] = np.nan, [truth[truth != truth[rows[0]]].iloc[0], "green"]
    with pytest.warns(erg.ErgWarning, match="such as 'green', are on no located node"):
        result = detect_with_seeds(replace(graph, positions=positions), seeds)
    assert result.nodes["community"][rows].tolist() == [seeds[rows[0]], truth[rows[1]]]
    assert rows[0] in result.contradicted_seeds["id"].tolist()


def test_a_large_graph_gains_the_communities_that_have_no_seed():
    graph = graphs.planted("3 communities", 8000, 1)
    truth = graph.attributes["planted"]
    result = detect_with_seeds(graph, truth.where((truth < 2) & (truth.index % 50 == 0)))
    assert result.community_count == 3 and np.mean(result.nodes["community"] == truth) > 0.99
