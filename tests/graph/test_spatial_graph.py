from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from erg_graphdb import SpatialGraph
from erg_graphdb.graph import simplify_edges


@pytest.fixture
def frames():
    nodes = pd.DataFrame({"id": [*"abcd"], "x": [0.0, 3, 3, 9], "y": [0.0, 4, 0, 9], "k": range(4)})
    edges = pd.DataFrame({"source": [*"abcc"], "target": [*"babc"], "weight": [1.0, 2, 5, 7]})
    return nodes, edges


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(0, 3))))
def test_simplify_edges_matches_a_reference(rows):
    sources, targets, weights = np.array(rows, dtype=int).reshape(-1, 3).T
    sums = Counter()
    for source, target, weight in rows:
        if source != target:
            sums[min(source, target), max(source, target)] += weight
    assert list(map(tuple, simplify_edges(sources, targets)[0])) == sorted(sums)
    counts = Counter((min(row[:2]), max(row[:2])) for row in rows if row[0] != row[1])
    counted = simplify_edges(sources, targets, count_rows=True)[1]
    assert counted.tolist() == [counts[pair] for pair in sorted(counts)]
    edges, summed = simplify_edges(sources, targets, weights.astype(float))
    assert list(zip(map(tuple, edges), summed, strict=True)) == sorted((+sums).items())


def test_sums_do_not_depend_on_row_order():
    rng = np.random.default_rng(0)
    (sources, targets), weights = rng.integers(0, 12, (2, 300)), rng.random(300)
    order = rng.permutation(300)
    shuffled = simplify_edges(sources[order], targets[order], weights[order])
    assert np.array_equal(shuffled[1], simplify_edges(sources, targets, weights)[1])


def test_degrees_and_edge_lengths(frames):
    graph = SpatialGraph.from_frames(*frames)
    assert repr(graph) == "SpatialGraph(4 nodes, 2 weighted edges, 2-D box)"
    assert graph.degrees.tolist() == [1, 2, 1, 0]
    assert graph.edge_lengths.tolist() == [5, 4]


def test_to_frames(frames):
    nodes, edges = SpatialGraph.from_frames(*frames).to_frames()
    pd.testing.assert_frame_equal(nodes, frames[0])
    assert edges.to_numpy().tolist() == [["a", "b", 3], ["b", "c", 5]]


def test_subgraph_renumbers(frames):
    subgraph = SpatialGraph.from_frames(*frames).subgraph(np.array([False, True, True, True]))
    assert (subgraph.edges.tolist(), subgraph.weights.tolist()) == ([[0, 1]], [5])
    assert subgraph.attributes["k"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("ids", [[0, 1], ["a", "b"]])
def test_frames_are_neither_changed_nor_shared(ids):
    nodes = pd.DataFrame({"ID": ids, "x": [0.0, 1], "k": [5, 6]}).rename_axis("row")
    edges = pd.DataFrame({"source": ids[:1], "target": ids[1:], "weight": [2.0]})
    before = nodes.copy(), edges.copy()
    graph = SpatialGraph.from_frames(nodes, edges)
    pd.testing.assert_frame_equal(nodes, before[0])
    pd.testing.assert_frame_equal(edges, before[1])
    for graph_array, frame_column in [
        (graph.ids.to_numpy(), nodes["ID"]),
        (graph.positions, nodes["x"]),
        (graph.attributes["k"].to_numpy(), nodes["k"]),
        (graph.weights, edges["weight"]),
    ]:
        assert not np.shares_memory(graph_array, frame_column.to_numpy())
    nodes.iloc[0, 0] = ids[1]
    assert graph.ids.tolist() == ids
