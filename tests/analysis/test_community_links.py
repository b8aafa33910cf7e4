from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from analysis import draw_patches, generate_city_null
from social_graphs import generate_gravity_table

from erg_graphdb.analysis import community_links


def sum_pair_scores(result, labels):
    """The reference: `score_links` of every pair of nodes, summed by pair of communities."""
    pairs = np.column_stack(np.triu_indices(len(labels), 1))
    community, other = np.sort(labels[pairs]).T
    scores = result.score_links(pairs).assign(community=community, other=other)
    return scores.groupby(["community", "other"])[["observed", "expected"]].sum()


def test_totals_by_pair_of_communities(create_result, tiny_graph):
    result = create_result(tiny_graph, ["x", "x", "y", "y", "y"])
    links = result.community_links
    assert list(links) == ["community", "other", "observed", "expected", "ratio"]
    assert links[["community", "other", "observed"]].to_numpy().tolist() == [
        ["x", "x", 5],
        ["x", "y", 5],
        ["y", "y", 1],
    ]
    table = result.communities.set_index("community")
    assert table.loc["y", ["size", "inside_links", "outside_links", "outside_weight"]].tolist() == [
        3,
        1,
        2,
        5,
    ]
    assert table.loc["x", ["x", "y", "extent"]].tolist() == [1.5, 0, 1.5]


def test_borders_that_cut_flows_have_low_ratios(create_result):
    for contrast, low, high in [(1, 0.8, 1.2), (8, 0, 0.7)]:
        graph = generate_gravity_table(150, 1, contrast=contrast, layout="quadrants")
        links = create_result(graph, graph.attributes["planted"]).community_links
        adjacent = links[(links["community"] ^ links["other"]).isin([1, 2])]
        assert len(adjacent) == 4
        assert links["expected"].sum() == pytest.approx(graph.weights.sum(), rel=0.01)
        assert adjacent["ratio"].between(low, high).all()


@pytest.mark.parametrize(
    ("group_size", "draw_budget", "tolerance"), [(10, 1_000_000, 1e-6), (400, 2_000, 0.03)]
)
def test_expectations_match_the_sum_over_all_pairs(
    create_result, sparse_null, monkeypatch, group_size, draw_budget, tolerance
):
    monkeypatch.setattr(community_links, "_DRAW_BUDGET", draw_budget)
    graph = sparse_null.subgraph(np.arange(sparse_null.node_count) < 1200)
    labels = np.random.default_rng(0).permutation(1200) // group_size
    result = create_result(graph, labels)
    links = result.community_links.set_index(["community", "other"])
    reference = sum_pair_scores(result, labels).reindex(links.index)
    assert links["observed"].sum() == graph.edge_count
    assert links["observed"].tolist() == reference["observed"].tolist()
    np.testing.assert_allclose(links["expected"], reference["expected"], rtol=tolerance)


@pytest.mark.parametrize("metric", ["rank", "distance"])
def test_regions_of_a_null_graph_with_cities_have_no_borders(create_result, metric):
    graph = generate_city_null(1500, 1, metric)
    patches = draw_patches(graph, 8, np.random.default_rng(0))
    links = create_result(graph, patches).community_links.query("expected > 5")
    z_scores = (links["observed"] - links["expected"]) / np.sqrt(links["expected"])
    assert len(links) > 10
    assert np.sqrt(np.mean(z_scores**2)) < 1.6


def test_unlocated_members_count_in_sizes_but_not_in_links(create_result, tiny_graph):
    result = create_result(tiny_graph, [9, 9, 9, 4, 20])
    table = result.communities
    assert table[["community", "size", "inside_links", "outside_links"]].to_numpy().tolist() == [
        [9, 3, 3, 1],
        [4, 1, 0, 1],
        [20, 1, 0, 0],
    ]
    assert table["x"].isna().tolist() == [False, False, True]
    assert result.community_links[["community", "other"]].to_numpy().tolist() == [[4, 9], [9, 9]]
    assert result.describe_communities()["leading_members"].tolist()[1:] == ["d", "e"]


def test_nodes_in_no_community_count_only_as_outside(create_result, sparse_null):
    labels = np.where(np.arange(sparse_null.node_count) < 20, 0, -1)
    result = create_result(sparse_null, labels)
    assert result.community_links[["community", "other"]].to_numpy().tolist() == [[0, 0]]
    (row,) = result.communities.to_dict("records")
    assert 2 * row["inside_links"] + row["outside_links"] == sparse_null.degrees[:20].sum()
    assert create_result(sparse_null, -1).communities.empty


def test_the_table_is_linear_in_the_edges(create_result, sparse_null):
    links = create_result(sparse_null, np.arange(sparse_null.node_count) // 2).community_links
    assert len(links) < 1.2 * sparse_null.edge_count


def test_without_edges_in_memory_link_columns_are_null(create_result, tiny_graph):
    graph = replace(tiny_graph, edges=tiny_graph.edges[:0], weights=None)
    table = create_result(graph, pd.array([0, 0, 1, 1, None]), has_edges=False).communities
    assert table["size"].tolist() == [2, 2]
    assert table.filter(like="side_").isna().all(axis=None)
