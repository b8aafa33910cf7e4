import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from erg_graphdb import InputError, SpatialGraph


def test_positions_in_pos():
    network = nx.random_geometric_graph(30, 0.3, seed=0)
    graph = SpatialGraph.from_networkx(network)
    assert graph.positions.tolist() == [network.nodes[node]["pos"] for node in network]
    assert nx.utils.edges_equal(graph.to_networkx().edges, network.edges)


def test_osmnx_keeps_degrees_in_x_and_y():
    network = nx.MultiDiGraph(crs="epsg:4326")
    network.add_node(42, x=-73.97, y=40.78, id="kerb")
    network.add_node(43, x=-73.98, y=40.79)
    network.add_edges_from([(42, 43, {"length": 5}), (43, 42, {"length": 6})])
    graph = SpatialGraph.from_networkx(network)
    assert (graph.space.kind, graph.positions[0].tolist()) == ("sphere", [40.78, -73.97])
    assert (graph.ids.tolist(), graph.attributes["id_original"][0]) == ([42, 43], "kerb")
    assert graph.weights is None
    assert SpatialGraph.from_networkx(network, weight="length").weights.tolist() == [11]
    assert "id" in network.nodes[42]


def test_tuple_ids_and_default_weights():
    network = nx.grid_2d_graph(2, 2)
    nx.set_node_attributes(network, {node: node for node in network}, "pos")
    network.edges[(0, 0), (0, 1)]["weight"] = 3
    graph = SpatialGraph.from_networkx(network)
    assert (graph.ids.tolist(), graph.weights.tolist()) == (list(network), [3, 1, 1, 1])


@pytest.mark.parametrize("network", [nx.path_graph(3), nx.Graph()])
def test_no_coordinates(network):
    with pytest.raises(InputError, match="no coordinates"):
        SpatialGraph.from_networkx(network)


def test_symmetric_matrix_gives_each_edge_once():
    matrix = sparse.csr_array([[0, 2, 0], [2, 0, 5], [0, 5, 0]])
    nodes = pd.DataFrame({"id": [*"cba"], "x": [0, 1, 2]})
    for variant in matrix, sparse.tril(matrix):
        assert (SpatialGraph.from_sparse(variant, nodes).to_sparse() != matrix).nnz == 0
    unweighted = SpatialGraph.from_sparse(matrix > 0, np.eye(3))
    assert (unweighted.weights, unweighted.ids.tolist(), unweighted.space.dimension) == (
        None,
        [0, 1, 2],
        3,
    )
    with pytest.raises(InputError, match="shape"):
        SpatialGraph.from_sparse(matrix, nodes[:2])
    with pytest.raises(InputError, match=r"-2.0 at \[0, 1\]"):
        SpatialGraph.from_sparse(-matrix, nodes)
