import igraph
import numpy as np
import pytest
from social_graphs import generate_geometric

from erg_graphdb.inference.multilevel import (
    Objective,
    WeightedGraph,
    aggregate_graph,
    optimize_partition,
    reduce_community_count,
)


@pytest.fixture(scope="module")
def graph():
    return generate_geometric("delaunay", 1500)


@pytest.fixture(scope="module")
def weighted(graph):
    ones = np.ones(graph.edge_count)
    return WeightedGraph.from_edges(graph.edges, ones, graph.degrees, ones / 2)


@pytest.mark.parametrize("resolution", [1, 10])
def test_modularity_is_as_high_as_igraphs(graph, resolution):
    weighted = WeightedGraph.from_edges(graph.edges, np.ones(graph.edge_count), graph.degrees)
    objective, rng = Objective(resolution / graph.degrees.sum()), np.random.default_rng(0)
    labels = optimize_partition(
        weighted, objective, rng, optimize_partition(weighted, objective, rng)
    )
    peer = igraph.Graph(graph.node_count, graph.edges)
    expected = peer.community_leiden("modularity", resolution=resolution).membership
    scores = [peer.modularity(each, resolution=resolution) for each in (labels, expected)]
    assert scores[0] > scores[1] - 0.01


def test_aggregation_conserves_masses_and_weights(graph, weighted):
    labels = np.random.default_rng(0).integers(20, size=graph.node_count, dtype=np.int32)
    coarse = aggregate_graph(weighted, labels)
    internal_count = np.equal(*labels[graph.edges.T]).sum()
    assert coarse.totals.sum(axis=0).tolist() == [2 * graph.edge_count, 1500, internal_count / 2]
    assert coarse.weights[:, 0].sum() == 2 * (graph.edge_count - internal_count)


def test_the_count_is_reduced_exactly(graph, weighted):
    labels = reduce_community_count(weighted, Objective(1e-4), np.arange(graph.node_count), 17)
    assert sorted(set(labels)) == list(range(17))
