"""The short node pairs that the triangle test uses, with their null edge probabilities."""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints, Mask
from ..compiled import compile_inline, compile_kernel
from ..errors import TooLargeError
from ..model.block_model import BlockModel
from ..parallel import map_chunks
from ..spatial.pair_codes import decode_bands, decode_edge_flags, encode_edges
from ..spatial.pairs import PairList, build_near_pair_list
from ..spatial.sampling import estimate_pair_counts

_PAIR_BUDGET_PER_NODE, _MIN_PAIR_BUDGET = 50, 100_000
_MAX_PAIRS_PER_NODE = 2_000
_CALIBRATION_ITERATIONS = 8
_MIN_PROBABILITY, _MAX_PROBABILITY = 1e-9, 1 - 1e-4
# Pairs are grouped into levels of initial log odds, two per nat; this many cover the range above.
_LEVEL_COUNT = 64


class ShortPairs(NamedTuple):
    """All pairs up to some distance, as a symmetric CSR matrix with sorted rows.

    Attributes:
        indptr: Shape (node_count + 1,).
        upper_start: Shape (node_count,). The first entry of each row above the diagonal.
        indices, probabilities, is_edge: Shape (entry_count,).
    """

    indptr: Ints
    upper_start: Ints
    indices: Ints
    probabilities: Floats
    is_edge: Mask


class _OddsFactors(NamedTuple):
    """Multipliers of the odds of a pair: by its level, by its band, and by each of its nodes."""

    level: Floats
    band: Floats
    node: Floats


def list_short_pairs(null_model: BlockModel, is_tested: Mask) -> tuple[ShortPairs, Mask]:
    """List the short pairs, counting as edges only those in `is_tested`, shape (edge_count,).

    Also returns which edges of the pair index are both tested and short.

    Raises:
        TooLargeError: If the shortest band with an edge has over 2,000 pairs per node.
    """
    pair_index = null_model.pair_index
    edge_bands, distances = pair_index.edge_bands, pair_index.squared_distances
    outer = pair_index.bands.upper_bounds[_select_last_band(null_model, edge_bands)]
    is_short = is_tested & (distances <= outer)
    edges = pair_index.edges[is_short], encode_edges(edge_bands[is_short]), distances[is_short]
    pairs = build_near_pair_list(pair_index.tree, pair_index.bands, -1, outer, *edges)[0]
    pairs, upper_start = _sort_rows(pairs)
    bands, is_edge = decode_bands(pairs.codes).astype(np.uint8), decode_edge_flags(pairs.codes) == 1
    odds = np.empty(pairs.entry_count, np.float32)
    short_pairs = ShortPairs(pairs.indptr, upper_start, pairs.indices, odds, is_edge)
    _calibrate_probabilities(short_pairs, bands, null_model, float(is_tested.mean()))
    return short_pairs, is_short


def _select_last_band(null_model: BlockModel, edge_bands: Ints) -> int:
    """Return the last band in which edges are common and the pair count is within the budget."""
    pair_index, rates = null_model.pair_index, null_model.between_rates
    node_count = pair_index.node_count
    band_sizes = estimate_pair_counts(pair_index.tree, pair_index.bands)
    pair_counts = np.cumsum(band_sizes)
    is_affordable = pair_counts <= max(_PAIR_BUDGET_PER_NODE * node_count, _MIN_PAIR_BUDGET)
    is_common = rates >= np.median(rates[edge_bands]) / 4
    band = max(np.flatnonzero(is_affordable & is_common).max(initial=0), edge_bands.min())
    if (pairs_per_node := 2 * pair_counts[band] / node_count) > _MAX_PAIRS_PER_NODE:
        raise TooLargeError(
            f"Each node has about {pairs_per_node:,.0f} others within the length of the shortest "
            f"edges; the limit of the triangle test is {_MAX_PAIRS_PER_NODE:,}."
        )
    return int(band)


def _calibrate_probabilities(
    pairs: ShortPairs, bands: Ints, null_model: BlockModel, tested_fraction: float
) -> None:
    """Fill `pairs.probabilities` so that each node and band expects its observed edge count.

    Residuals then sum to 0 at each node, so errors in the model affect the test only at second
    order. Until the last step, `pairs.probabilities` holds the uncalibrated odds.
    """
    node_count, levels = len(pairs.upper_start), np.empty(len(bands), np.uint8)
    rates, degree_factors = null_model.between_rates, null_model.quantized_factors
    factors = _OddsFactors(np.ones(_LEVEL_COUNT), np.ones(len(rates)), np.ones(node_count))
    chunking, arguments = (node_count, len(bands)), (pairs, bands, levels)
    map_chunks(_fill_odds, *chunking, *arguments, rates, degree_factors, tested_fraction)

    def compute_step(sums: Floats) -> Floats:
        return np.clip(sums[:, 0] / (sums[:, 1] + 0.1), -1, 1)

    def update_groups(groups: Ints, group_factors: Floats) -> None:
        sums = map_chunks(_sum_by_group, *chunking, *arguments, factors, groups, len(group_factors))
        group_factors *= np.exp(compute_step(2 * np.sum(sums, axis=0)))

    node_sums = np.empty((node_count, 2))
    for iteration in range(_CALIBRATION_ITERATIONS):
        if iteration == _CALIBRATION_ITERATIONS // 2 - 1:
            # This fits how the probability saturates between hubs. The levels derive from the
            # same edges, so more than one step would overfit.
            update_groups(levels, factors.level)
        update_groups(bands, factors.band)
        map_chunks(_sum_by_node, *chunking, *arguments, factors, node_sums)
        # The step is damped, because both nodes of a pair move simultaneously.
        factors.node[:] *= np.exp(0.7 * compute_step(node_sums))
    map_chunks(_convert_odds, *chunking, *arguments, factors)


@compile_kernel
def _sort_rows(pairs: PairList) -> tuple[PairList, Ints]:
    """Transpose the symmetric `pairs`, which sorts each row; also return `upper_start`."""
    indptr, indices, codes = pairs
    cursors, upper_start = indptr.copy(), np.empty(len(indptr) - 1, np.uint32)
    sorted_indices, sorted_codes = np.empty_like(indices), np.empty_like(codes)
    for i in range(len(upper_start)):
        upper_start[i] = cursors[i]
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            target = cursors[indices[entry]]
            cursors[indices[entry]] += 1
            sorted_indices[target], sorted_codes[target] = i, codes[entry]
    return PairList(indptr, sorted_indices, sorted_codes), upper_start


@compile_kernel
def _fill_odds(
    start: int,
    stop: int,
    pairs: ShortPairs,
    bands: Ints,
    levels: Ints,
    rates: Floats,
    degree_factors: Floats,
    tested_fraction: float,
) -> None:
    indptr, _, indices, odds, _ = pairs
    for i in range(start, stop):
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            mean = rates[bands[entry]] * (degree_factors[i] * degree_factors[indices[entry]])
            probability = _clip_probability(tested_fraction * (1 - np.exp(-mean)))
            odds[entry] = probability / (1 - probability)
            levels[entry] = 2 * np.log(odds[entry] * np.float32(1 / _MIN_PROBABILITY)) + 0.5


@compile_inline
def _clip_probability(probability: float) -> float:
    return min(max(probability, _MIN_PROBABILITY), _MAX_PROBABILITY)


@compile_kernel
def _sum_by_group(
    start: int,
    stop: int,
    pairs: ShortPairs,
    bands: Ints,
    levels: Ints,
    factors: _OddsFactors,
    groups: Ints,
    group_count: int,
) -> Floats:
    """Return each group's gradient and curvature in its log factor, counting each pair once."""
    (indptr, upper_start, indices, base_odds, is_edge), (level, band, node) = pairs, factors
    sums = np.zeros((group_count, 2))
    for i in range(start, stop):
        for entry in range(np.uint64(upper_start[i]), np.uint64(indptr[i + 1])):
            odds = base_odds[entry] * level[levels[entry]] * band[bands[entry]]
            complement = 1 / (1 + odds * node[i] * node[indices[entry]])
            sums[groups[entry], 0] += is_edge[entry] - 1 + complement
            sums[groups[entry], 1] += complement * (1 - complement)
    return sums


@compile_kernel
def _sum_by_node(
    start: int,
    stop: int,
    pairs: ShortPairs,
    bands: Ints,
    levels: Ints,
    factors: _OddsFactors,
    sums: Floats,
) -> None:
    (indptr, _, indices, base_odds, is_edge), (level, band, node) = pairs, factors
    for i in range(start, stop):
        gradient = curvature = 0.0
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            odds = base_odds[entry] * level[levels[entry]] * band[bands[entry]]
            complement = 1 / (1 + odds * node[i] * node[indices[entry]])
            gradient += is_edge[entry] - 1 + complement
            curvature += complement * (1 - complement)
        sums[i, 0], sums[i, 1] = gradient, curvature


@compile_kernel
def _convert_odds(
    start: int, stop: int, pairs: ShortPairs, bands: Ints, levels: Ints, factors: _OddsFactors
) -> None:
    (indptr, _, indices, values, _), (level, band, node) = pairs, factors
    for i in range(start, stop):
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            odds = values[entry] * level[levels[entry]] * band[bands[entry]]
            odds *= node[i] * node[indices[entry]]
            values[entry] = _clip_probability(odds / (1 + odds))
