"""Position outliers: nodes whose edges contradict their coordinates, as after failed geocoding.

Their edges are long and converge on one location. A territorial partition explains that and an
intermixed one does not, so a few percent of such nodes would change the selected structure.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints, Mask
from ..graph import SpatialGraph
from ..spatial.pair_index import PairIndex
from ..spatial.sampling import take_subsample
from .block_model import BlockModel

# Each pass finds the outliers that other outliers masked in the previous one.
_MAX_PASS_COUNT, _MIN_FRACTION_TO_MASK = 3, 0.002
# An edge is long above this multiple of the lower quartile of the edge lengths.
_LONG_EDGE_RATIO = 3
# It must also exceed this quantile of the edges of other nodes, so that long edges are no evidence
# in a graph that has many.
_LONG_EDGE_QUANTILE = 0.999
_MIN_LONG_EDGE_COUNT = 3
_TRIMMING_ITERATIONS = 3


class _OutlierThresholds(NamedTuple):
    max_short_edge_ratio: float
    """Short edges per long edge."""
    min_displacement_ratio: float
    """The node's distance from its neighbours' centre, over their median distance from it."""


# Correctly located nodes can have distant neighbours too, so the relaxed thresholds apply only
# after the strict ones have flagged this fraction of the nodes.
_STRICT, _RELAXED = _OutlierThresholds(0.1, 3), _OutlierThresholds(4, 1.25)
_MIN_FRACTION_TO_RELAX = 0.01


def build_corrected_index(graph: SpatialGraph, seed: int) -> tuple[PairIndex, pd.DataFrame | None]:
    """Index `graph` with each position outlier moved to the centre of its neighbours.

    `graph` must be fully located and have an edge; it is not modified. Returns the index and the
    corrected positions indexed by node id, or None if there are no outliers.
    """
    pair_index = PairIndex.from_graph(graph, seed)
    is_moved = np.zeros(graph.node_count, bool)
    for _ in range(_MAX_PASS_COUNT):
        thresholds = _RELAXED if is_moved.mean() > _MIN_FRACTION_TO_RELAX else _STRICT
        rows, positions = _find_outliers(graph, pair_index, thresholds)
        if not len(rows):
            break
        graph = replace(graph, positions=graph.positions.copy())
        graph.positions[rows], is_moved[rows] = positions, True
        pair_index = PairIndex.from_graph(graph, seed)
        if len(rows) < _MIN_FRACTION_TO_MASK * graph.node_count:
            break
    if not is_moved.any():
        return pair_index, None
    axes = list(graph.space.axes)
    return pair_index, pd.DataFrame(graph.positions[is_moved], graph.ids[is_moved], axes)


def _find_outliers(
    graph: SpatialGraph, pair_index: PairIndex, thresholds: _OutlierThresholds
) -> tuple[Ints, Floats]:
    """Return the graph rows of the outliers, and their corrected positions."""
    space = graph.space
    edges = _select_candidate_edges(pair_index, thresholds.max_short_edge_ratio)
    if not len(edges):
        return pair_index.rows[:0], graph.positions[:0]
    nodes, candidate = np.unique(edges[:, 0], return_inverse=True)
    neighbor_positions = graph.positions[pair_index.rows[edges[:, 1]]]
    is_inlier = np.ones(len(edges), bool)
    for _ in range(_TRIMMING_ITERATIONS):
        centers = space.centres(neighbor_positions[is_inlier], candidate[is_inlier])
        distances = pd.Series(space.distance(neighbor_positions, centers[candidate]))
        median_distances = distances.groupby(candidate).median().to_numpy()
        is_inlier = distances.to_numpy() <= 2 * median_distances[candidate]
    displacements = space.distance(graph.positions[pair_index.rows[nodes]], centers)
    is_displaced = displacements > thresholds.min_displacement_ratio * median_distances
    if not is_displaced.any():
        return pair_index.rows[:0], graph.positions[:0]

    # A remote node whose neighbours are in the nearest cluster is displaced too, but the null
    # model explains it. Compare its likelihood with that at its most central neighbour's position.
    proxies = edges[distances.groupby(candidate).idxmin().to_numpy(), 1][candidate]
    score_edges = BlockModel.fit_null(pair_index).compute_log_transition_probabilities
    log_ratios = score_edges(np.column_stack([proxies, edges[:, 1]])) - score_edges(edges)
    log_ratio_sums = np.bincount(candidate, log_ratios * (proxies != edges[:, 1]))
    is_outlier = is_displaced & (log_ratio_sums > np.log(pair_index.node_count))
    return pair_index.rows[nodes[is_outlier]], centers[is_outlier]


def _select_candidate_edges(pair_index: PairIndex, max_short_edge_ratio: float) -> Ints:
    """Return rows of (node, neighbour) for the nodes with several long edges and few short ones."""
    edges, distances = pair_index.edges, pair_index.squared_distances
    sample = take_subsample(distances)
    if not sample.any():
        return edges[:0]
    limit = _LONG_EDGE_RATIO**2 * np.quantile(sample[sample > 0], 0.25)
    if limit >= pair_index.bands.upper_bounds[-1]:
        return edges[:0]

    def count_edges(mask: Mask) -> Ints:
        return np.bincount(edges[mask].ravel(), minlength=pair_index.node_count)

    def find_candidates(long_counts: Ints) -> Mask:
        has_few_short = short_counts <= max_short_edge_ratio * long_counts
        return has_few_short & (long_counts >= _MIN_LONG_EDGE_COUNT)

    short_counts = count_edges((distances > 0) & (distances <= limit))
    is_typical = (short_counts > 0) & ~find_candidates(count_edges(distances > limit))
    typical = sample[is_typical[take_subsample(edges)].all(axis=1)]
    limit = np.quantile(typical, _LONG_EDGE_QUANTILE).clip(limit) if len(typical) else limit
    is_candidate = find_candidates(count_edges(distances > limit))
    forward, backward = is_candidate[edges.T]
    return np.concatenate([edges[forward], edges[backward, ::-1]])
