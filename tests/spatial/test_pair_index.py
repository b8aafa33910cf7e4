from dataclasses import replace

import graphs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from social_graphs import generate_social

import erg_graphdb as erg
from erg_graphdb.model.block_model import BlockModel
from erg_graphdb.model.tables import build_kernel_table
from erg_graphdb.spatial import tree
from erg_graphdb.spatial.pair_codes import MIN_POOLED_CODE, decode_multiplicities
from erg_graphdb.spatial.pair_index import PairIndex


def list_entries(pair_index):
    """Return every entry as (row, row, is_edge)."""
    indptr, indices, codes = pair_index.pairs
    rows = np.repeat(pair_index.rows, np.diff(indptr))
    return sorted(zip(rows, pair_index.rows[indices], codes % 2 == 1, strict=True))


@settings(deadline=None, max_examples=20)
@given(st.integers(150, 400), st.integers(1, 4), st.booleans(), st.integers(0, 99))
def test_pair_list_contains_exactly_the_pairs_in_range(nodes, dimension, torus, seed):
    graph = graphs.planted("sparse", nodes, seed, dimension=dimension, torus=torus, mean_degree=5)
    distance = graph.space.distance(graph.positions[:, None], graph.positions[None])
    is_edge = np.zeros(distance.shape, bool)
    is_edge[*graph.edges.T] = True
    near = np.argwhere((distance <= graph.edge_lengths.max() + 1e-12) & ~np.eye(nodes, dtype=bool))
    expected = [(i, j, is_edge[min(i, j), max(i, j)]) for i, j in near]
    assert list_entries(PairIndex.from_graph(graph, 0)) == expected


def test_sampled_non_edges_estimate_the_pair_count():
    graph = erg.generate(12_000, erg.Kernels.step(0.01, 0.01), mean_degree=8, torus=True)
    pair_index = PairIndex.from_graph(graph, 0)
    assert pair_index.pairs.entry_count < 2 * 10 * graph.edge_count
    entries = list_entries(pair_index)
    assert entries == sorted((j, i, edge) for i, j, edge in set(entries))
    kernels = build_kernel_table(BlockModel.fit_null(pair_index), graph.space)
    assert kernels["pairs"].sum() == pytest.approx(graph.edge_count / 0.01, rel=0.05)


def test_entry_count_is_linear_with_a_hub_or_coincident_nodes():
    graph = graphs.planted("sparse", 30_000)
    clustered = graph.positions.copy()
    clustered[:10_000] = clustered[0]
    spokes = np.column_stack([np.zeros(29_999, int), np.arange(1, 30_000)])
    endpoints = np.concatenate([graph.edges, spokes]).T
    hub = erg.SpatialGraph.from_arrays(
        pd.RangeIndex(30_000), graph.positions, graph.space, *endpoints
    )
    for degenerate in (hub, replace(graph, positions=clustered)):
        assert (
            PairIndex.from_graph(degenerate, 0).pairs.entry_count < 2 * 16 * degenerate.edge_count
        )


@settings(deadline=None)
@given(st.lists(st.integers(0, 30), min_size=1, max_size=200), st.integers(1, 24))
def test_parts_of_a_line_do_not_overlap(values, part_count):
    order = tree.compute_spatial_order(np.array(values, float)[:, None], part_count)
    assert sorted(order) == list(range(len(values)))
    groups = pd.Series(np.array(values)[order]).groupby(
        tree.partition_ranks(len(values), part_count)
    )
    assert (groups.max().to_numpy()[:-1] <= groups.min().to_numpy()[1:]).all()


def test_non_edges_sampled_by_rank_estimate_the_pair_count():
    pair_index = PairIndex.from_graph(generate_social("null", 12_000), 0)
    indptr, _, codes = pair_index.pairs
    counts = np.add.reduceat(decode_multiplicities(codes), indptr[:-1].astype(int))
    assert pair_index.follows_rank
    assert counts.mean() == pytest.approx(12_000, rel=0.1)
    # Every pooled entry follows every other entry of its row.
    is_pooled = codes >= MIN_POOLED_CODE
    assert np.isin(np.flatnonzero(is_pooled[:-1] & ~is_pooled[1:]) + 1, indptr).all()
