from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import erg_graphdb as erg
from erg_graphdb.paper import distinguish

STEP, EXPONENTIAL = erg.Kernels.step(0.8, 0.2), erg.Kernels.exponential(0.8, 0.2)


def test_null_graphs_are_rejected_at_about_the_stated_level():
    tests = pd.DataFrame(
        erg.distinguish(
            erg.generate(200, kernels, mean_degree=8, hubs=hubs, null=True, random_seed=seed)
        ).summary()
        for kernels in (STEP, EXPONENTIAL)
        for hubs in (False, True)
        for seed in range(50)
    )
    assert 0.02 <= (tests["p_value"] < 0.05).mean() <= 0.09
    assert tests["z_score"].mean() == pytest.approx(0, abs=0.25)
    assert tests["z_score"].std() == pytest.approx(1, abs=0.15)


def test_hubs_do_not_shift_the_score_on_a_large_graph():
    graph = erg.generate(30_000, STEP, mean_degree=4, hubs=True, null=True)
    assert abs(erg.distinguish(graph).z_score) < 2.5


def test_planted_graphs_are_rejected_where_recovery_is_impossible():
    assert erg.limits(STEP, mean_degree=2.5).verdict == "impossible"
    for seed in range(5):
        test = erg.distinguish(erg.generate(5000, STEP, mean_degree=2.5, random_seed=seed))
        assert test.p_value < 0.05
    assert "more triangles than distance and degree explain" in test.finding


def test_on_a_line_the_overlap_decays_and_the_test_still_rejects():
    options = {"kernels": STEP, "mean_degree": 6, "dimension": 1, "theory": False}
    table = erg.sweep({"nodes": [200, 10_000]}, method=["default", "distinguish"], **options)
    short, long = table.groupby("nodes")["overlap"].mean()
    assert long < min(0.2, short)
    assert table.query("nodes == 10_000")["p_value"].max() < 1e-6


def test_the_count_is_the_number_of_triangles_in_any_row_order():
    graph = erg.generate(300, STEP, mean_degree=8)
    test = erg.distinguish(graph)
    assert test.triangles == sum(nx.triangles(nx.Graph(graph.edges.tolist())).values()) // 3
    nodes, edges = graph.to_frames()
    assert erg.distinguish(erg.SpatialGraph.from_frames(nodes[::-1], edges[::-1])) == test


@pytest.mark.parametrize(("weight_ratio", "rejected"), [(1, False), (4, True)])
def test_communities_in_the_weights_alone_are_detected(weight_ratio, rejected):
    graph = erg.generate(600, erg.Kernels.step(1, 1), mean_degree=20)
    is_same = np.equal(*graph.attributes["planted"].to_numpy()[graph.edges.T])
    weights = np.random.default_rng(0).gamma(3, np.where(is_same, weight_ratio, 1))
    assert (erg.distinguish(replace(graph, weights=weights)).p_value < 0.01) == rejected


@pytest.mark.parametrize(("probability", "intensity"), [(0, 1), (1, 1000)])
def test_an_empty_or_complete_graph_is_no_evidence(probability, intensity):
    graph = erg.generate(20, erg.Kernels.step(probability, probability), intensity=intensity)
    assert erg.distinguish(graph).p_value == 1


def test_one_sample_per_chain_is_calibrated(monkeypatch):
    # This is the schedule of graphs with more than 200,000 nodes.
    monkeypatch.setattr(distinguish, "_BLOCK_SAMPLE_BUDGET", 0)
    monkeypatch.setattr(distinguish, "_NODES_PER_BLOCK", 60)
    graphs = (
        erg.generate(1500, STEP, mean_degree=6, hubs=True, null=True, random_seed=seed)
        for seed in range(60)
    )
    z_scores = [erg.distinguish(graph).z_score for graph in graphs]
    assert np.mean(z_scores) == pytest.approx(0, abs=0.35)
    assert np.std(z_scores) == pytest.approx(1, abs=0.25)
