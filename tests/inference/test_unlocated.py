from dataclasses import replace

import graphs
import numpy as np
import pandas as pd
import pytest
import social_graphs
from scipy.spatial import KDTree

import erg_graphdb as erg

pytestmark = pytest.mark.filterwarnings("ignore:.* nodes have no location")


def remove_locations(graph, fraction):
    is_removed = np.random.default_rng(0).random(graph.node_count) < fraction
    return replace(graph, positions=np.where(is_removed[:, None], np.nan, graph.positions))


def append_unlocated_nodes(graph, count, pairs, weights=None):
    return erg.SpatialGraph.from_arrays(
        pd.RangeIndex(graph.node_count + count),
        np.r_[graph.positions, np.full((count, 2), np.nan)],
        graph.space,
        *np.r_[graph.edges, pairs].T,
        None if weights is None else np.r_[graph.weights, weights],
    )


def mark_correct_nodes(result, column):
    """A community stands for the most frequent true label of its located members."""
    truth, community = result.graph.attributes[column], result.nodes["community"]
    modes = truth[result.graph.located].groupby(community).agg(lambda labels: labels.mode()[0])
    return community.map(modes) == truth


@pytest.fixture(scope="module")
def graph():
    return graphs.planted("sparse", 3000, mean_degree=14)


def test_confidence_is_calibrated_and_independent_of_the_row_order(graph):
    graph = remove_locations(graph, 0.3)
    with pytest.warns(erg.ErgWarning, match=r"no location: \d+ are labelled from their links"):
        result = erg.detect(graph)
    nodes, is_correct = result.nodes[~graph.located], mark_correct_nodes(result, "planted")
    assert is_correct[~graph.located].mean() > 0.95
    for _, confidence in nodes["confidence"].groupby(nodes["confidence"] > 0.95):
        assert is_correct[confidence.index].mean() == pytest.approx(confidence.mean(), abs=0.06)
    assert nodes["cell"].isna().all() and (nodes["region"] == 0).mean() > 0.99
    assert result.nodes["community"].value_counts().index.tolist() == [0, 1]
    assert f"{len(nodes):,} nodes that have no location" in result.finding

    frames = (frame.sample(frac=1, random_state=0) for frame in graph.to_frames())
    with pytest.warns(erg.ErgWarning, match="no location"):
        shuffled = erg.detect(erg.SpatialGraph.from_frames(*frames, unlocated="keep"))
    pd.testing.assert_frame_equal(
        shuffled.nodes.sort_values("id", ignore_index=True), result.nodes, check_exact=True
    )


def test_confidence_decays_along_a_chain_and_unreachable_nodes_have_no_label(graph):
    hub, first = graph.degrees.argmax(), graph.node_count
    chain = [[hub, first], *([node, node + 1] for node in range(first, first + 9))]
    result = erg.detect(append_unlocated_nodes(graph, 13, [*chain, [first + 10, first + 11]]))
    nodes = result.nodes[first:]
    assert (nodes["community"][:3] == result.nodes["community"][hub]).all()
    assert nodes["confidence"].iloc[[0, 1, 9]].tolist() == pytest.approx([0.8, 0.68, 0.5], abs=0.04)
    assert nodes.drop(columns="id")[10:].isna().all(axis=None)
    assert "3 nodes have no location and no path" in result.finding


def test_the_heavier_links_decide(graph):
    truth, first = graph.attributes["planted"].to_numpy(), graph.node_count
    noise = np.random.default_rng(0).lognormal(0, 0.5, graph.edge_count)
    graph = replace(graph, weights=noise * np.where(np.equal(*truth[graph.edges.T]), 5, 1))
    anchors = [np.argmax(graph.degrees * (truth == label)) for label in (0, 1)]
    pairs = [[node, anchor] for node in (first, first + 1) for anchor in anchors]
    nodes = erg.detect(append_unlocated_nodes(graph, 2, pairs, [5, 1, 1, 5])).nodes
    assert nodes["community"][first:].tolist() == nodes["community"][anchors].tolist()
    assert (nodes["confidence"][first:] > 0.8).all()


def test_every_level_is_labelled():
    graph = remove_locations(social_graphs.generate_social("nested", 1200), 0.1)
    result = erg.detect(graph)
    assert result.levels["structure"].tolist()[:2] == ["intermixed", "groups"]
    for index, column in enumerate(["language", "group"]):
        level = result.select_level(index)
        accuracy = mark_correct_nodes(level, column).groupby(graph.located).mean()
        assert accuracy[False] > 0.9 * accuracy[True] > 0.7
        assert level.communities["community"].is_monotonic_increasing


def test_a_node_with_a_stray_link_to_a_group_is_in_no_group():
    graph = remove_locations(social_graphs.generate_social("rings", 3000), 0.1)
    community = erg.detect(graph, structure="groups").nodes["community"][~graph.located]
    is_member = graph.attributes["ring"][~graph.located] >= 0
    assert (community[~is_member] == -1).mean() > 0.97
    assert (community[is_member] >= 0).mean() > 0.6


def test_territories_extend_to_unlocated_nodes():
    graph = graphs.planted("sparse", 3000, null=True)
    partial = remove_locations(graph, 0.05)
    nodes = erg.detect(partial, structure="territorial", communities=4).nodes
    located_rows, positions = np.flatnonzero(partial.located), graph.positions
    labels, tree = nodes["community"].to_numpy(), KDTree(positions[located_rows])
    nearest = tree.query(positions, 2)[1][np.arange(3000), partial.located.astype(int)]
    agrees = labels == labels[located_rows[nearest]]
    # Borders are ragged, so located nodes differ from their nearest neighbour at times too.
    assert agrees[partial.located].mean() > 0.85
    assert agrees[~partial.located].mean() > agrees[partial.located].mean() - 0.08


def test_a_graph_without_communities_puts_linked_nodes_in_community_0():
    graph = remove_locations(graphs.planted("sparse", 500, null=True), 0.1)
    result = erg.detect(graph, communities=1)
    assert (result.nodes[["community", "confidence"]][graph.degrees > 0] == [0, 1]).all(axis=None)


def test_the_papers_methods_leave_them_unlabelled():
    graph = erg.generate(500, erg.Kernels.two_radius(1, 0.6), mean_degree=10)
    graph = remove_locations(graph, 0.1)
    with pytest.warns(erg.ErgWarning, match="0 are labelled from their links"):
        result = erg.detect(graph, method="two-radius")
    assert result.nodes["community"][~graph.located].isna().all()
