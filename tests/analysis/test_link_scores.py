from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from analysis import FLOW_GENERATORS, build_graph, count_recovered_flows, measure_small_p_values
from scipy.spatial.distance import pdist
from social_graphs import generate_gravity_table

import erg_graphdb as erg
from erg_graphdb.analysis.link_scores import argsort_smallest


def collect_pairs(table):
    return set(zip(table["source"], table["target"], strict=True))


def test_columns_of_edges_non_edges_and_unlocated_pairs(create_result, tiny_graph):
    result = create_result(tiny_graph, [0, 0, -1, -1, 1])
    scores = result.score_links([("b", "a"), ("a", "d"), ("c", "d"), ("d", "e")])
    assert list(scores) == [
        *("source", "target", "distance", "observed", "expected", "ratio", "p_value"),
        *("common_neighbours", "same_community"),
    ]
    assert scores["source"].tolist() == ["b", "a", "c", "d"]
    assert scores["distance"][0] == 3
    assert scores["observed"].tolist() == [5, 0, 1, 7]
    assert scores["common_neighbours"].tolist() == [1, 1, 0, 0]
    assert scores["same_community"].tolist() == [True, False, False, False]
    assert scores.loc[1, ["ratio", "p_value"]].tolist() == [0, 1]
    assert scores["expected"].isna().tolist() == [False, False, False, True]


def test_default_is_every_edge_by_increasing_p_value(create_result, flow_table):
    result = create_result(flow_table)
    scores = result.score_links()
    assert collect_pairs(scores) == set(map(tuple, flow_table.edges))
    assert scores["p_value"].diff().min() > -1e-3
    pd.testing.assert_frame_equal(result.score_links(limit=5), scores.head(5))
    pd.testing.assert_frame_equal(result.score_links(scores), scores)


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("alternative", ["greater", "less"])
def test_p_values_are_calibrated_on_null_flows(create_result, noise, alternative):
    scores = create_result(generate_gravity_table(150, 2, noise=noise)).score_links(
        alternative=alternative
    )
    assert 0.003 < (scores["p_value"] < 0.01).mean() < 0.02
    assert scores["expected"].sum() == pytest.approx(scores["observed"].sum(), rel=0.03)


@pytest.mark.parametrize("name", ["half empty, no noise", "80% empty", "gamma noise 0.45"])
def test_p_values_are_calibrated_for_small_counts_and_skewed_noise(name):
    graph = FLOW_GENERATORS[name].generate_table(np.random.default_rng(5))[0]
    assert 0.4 < measure_small_p_values(graph) < 1.6


def test_noisy_inflated_flows_rank_as_under_the_true_parameters():
    generator, rng = FLOW_GENERATORS["noise 0.5"], np.random.default_rng(5)
    counts = count_recovered_flows(generator, *generator.generate_table(rng), rng)
    assert counts["in top 25"] >= counts["with true parameters"] - 1 > 10


def test_edges_of_a_sparse_null_graph_are_not_all_surprising(create_result, sparse_null):
    scores = create_result(sparse_null).score_links()
    assert (scores["expected"] < 0.01).mean() > 0.2
    assert (scores["p_value"] < 0.01).mean() < 0.02


def test_inflated_flows_rank_first(create_result, flow_table):
    planted = np.random.default_rng(0).choice(flow_table.edge_count, 20, replace=False)
    weights = flow_table.weights.copy()
    weights[planted] *= 8
    top = create_result(replace(flow_table, weights=weights)).score_links(limit=25)
    assert len(collect_pairs(top) & set(map(tuple, flow_table.edges[planted]))) >= 17


def test_an_extreme_flow_changes_no_other_expectation(create_result, flow_table):
    weights = np.r_[1e9, flow_table.weights[1:]]
    before, after = (
        create_result(graph).score_links(flow_table.edges)["expected"]
        for graph in (flow_table, replace(flow_table, weights=weights))
    )
    np.testing.assert_allclose(after, before, rtol=0.1)


def test_the_huge_flow_of_a_very_close_pair_is_expected(create_result):
    rng = np.random.default_rng(0)
    positions = np.vstack([[50, 50], [50, 50.2], rng.uniform(0, 100, (98, 2))])
    graph = build_graph(positions, rng.poisson(1e5 / pdist(positions) ** 2).astype(float))
    scores = create_result(graph).score_links([(0, 1)])
    assert scores["ratio"][0] == pytest.approx(1, abs=0.1)


def test_the_lower_tail_finds_reduced_and_missing_flows(create_result, flow_table):
    missing, reduced = flow_table.weights.argsort()[[-100, -200]]
    weights = flow_table.weights.copy()
    weights[missing], weights[reduced] = 0, weights[reduced] // 20
    graph = replace(flow_table, edges=flow_table.edges[weights > 0], weights=weights[weights > 0])
    scores = create_result(graph).score_links(flow_table.edges, alternative="less")
    assert scores["p_value"].idxmin() == reduced
    assert scores["p_value"][missing] < 0.05
    assert scores["expected"][missing] > flow_table.weights[missing] / 3


def test_long_edges_in_a_short_range_graph_rank_first(create_result):
    graph = erg.generate(2000, erg.Kernels.step(0.8, 0.2), mean_degree=10, null=True)
    order = graph.positions[:, 0].argsort()
    planted = np.sort(np.column_stack([order[:5], order[-5:]]))
    edges = np.concatenate([graph.edges, planted])
    graph = erg.SpatialGraph.from_arrays(graph.ids, graph.positions, graph.space, *edges.T)
    top = create_result(graph).score_links(limit=5)
    assert collect_pairs(top) == set(map(tuple, planted))
    assert top["p_value"].max() < 0.001


def test_the_unit_of_weight_changes_no_p_value(create_result, flow_table):
    scores = create_result(flow_table).score_links(flow_table.edges)
    rescaled = create_result(replace(flow_table, weights=flow_table.weights / 1024))
    rescaled_scores = rescaled.score_links(flow_table.edges)
    np.testing.assert_allclose(rescaled_scores["p_value"], scores["p_value"], rtol=0.02)
    np.testing.assert_allclose(rescaled_scores["ratio"], scores["ratio"], rtol=0.02)


def test_a_graph_without_edges_has_no_scores(create_result, tiny_graph):
    result = create_result(replace(tiny_graph, edges=tiny_graph.edges[:0], weights=None))
    assert result.score_links().empty
    assert result.score_links([("a", "b")])["observed"].tolist() == [0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pairs": [("a", "z")]}, "'z', which is not a node"),
        ({"pairs": [("a", "a")]}, "'a' to itself"),
        ({"pairs": ["a", "b", "c"]}, "source and target"),
        ({"limit": 0}, "limit must be a positive integer"),
        ({"alternative": "two-sided"}, "'greater' or 'less'"),
    ],
)
def test_invalid_arguments_are_rejected(create_result, tiny_graph, options, message):
    with pytest.raises(erg.InputError, match=message):
        create_result(tiny_graph).score_links(**options)


def test_a_result_without_edges_is_rejected(create_result, tiny_graph):
    with pytest.raises(erg.ErgError, match="needs the edges in memory"):
        create_result(tiny_graph, has_edges=False).score_links()


@pytest.mark.parametrize("limit", [None, 1, 700, 4990, 9999])
def test_argsort_smallest_equals_a_stable_sort(limit):
    rng = np.random.default_rng(0)
    # Ties, values that differ only in their last bits, both zeros, infinities and NaN.
    values = rng.integers(-20, 20, 5000) * (1 + 1e-15 * rng.integers(0, 9, 5000))
    values[:100] = rng.choice([np.nan, np.inf, -np.inf, -0.0], 100)
    expected = np.argsort(values, kind="stable")[:limit]
    assert np.array_equal(argsort_smallest(values, limit), expected)
