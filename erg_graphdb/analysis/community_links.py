"""Observed and expected links within and between communities, in memory linear in the edges.

An expectation is a sum over all pairs of members. Two samples estimate it: the null model's pair
list, which is dense at short distances, and direct draws from the two communities, which are dense
if they are small. Each distance band uses the denser sample (the maximum heuristic of Veach and
Guibas, 1995). On small graphs the draws cover every pair, and the sum is exact.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from ..arrays import Floats, Ints
from ..compiled import compile_kernel
from ..graph import SpatialGraph
from ..parallel import map_chunks, map_parallel
from ..spatial.pair_codes import decode_edge_flags
from ..spatial.pairs import PairList
from .link_model import LinkModel, LinkTerms, get_link_model, get_weight_rows, predict_means

_DRAW_BUDGET = 1_000_000
_MIN_DRAWS_PER_PAIR, _MAX_DRAWS_PER_PAIR = 2, 100_000
_DRAWS_PER_BATCH = 100_000
_MAX_BALANCING_ITERATIONS = 50
TOTAL_COLUMNS = ["links", "weight", "expected_links", "expected_weight"]


@dataclass(frozen=True, eq=False)
class CommunityFlows:
    """Totals over the edges between located nodes. Both tables have `TOTAL_COLUMNS`."""

    pairs: pd.DataFrame
    """Also the codes `first <= second`. Has every pair with an edge, or at least one expected."""
    outside: pd.DataFrame
    """By community code: its links to all other nodes."""


def compute_community_flows(graph: SpatialGraph, labels: Ints, count: int) -> CommunityFlows:
    """`labels` holds a code below `count` for each node of `graph`, or -1 for no community."""
    outside = np.zeros((count, len(TOTAL_COLUMNS)))
    rows = np.empty((0, 2 + len(TOTAL_COLUMNS)))
    if count and (model := get_link_model(graph)):
        labels, index = labels[model.rows].astype(np.int32), model.pair_index
        members = np.argsort(labels, kind="stable")
        bounds = labels[members].searchsorted(np.arange(count + 1))
        # Draws for a pair of distinct communities, and for a community with itself.
        row_counts = np.array([min(count * (count - 1) // 2, graph.edge_count), count]).clip(1)
        max_draws = (_DRAW_BUDGET // row_counts).clip(_MIN_DRAWS_PER_PAIR, _MAX_DRAWS_PER_PAIR)
        rows = np.concatenate(
            map_chunks(
                _sum_pair_list,
                count,
                index.pairs.entry_count,
                *(index.pairs, model.terms, *model.spread_over_entries(index.weights)),
                *(labels, members, bounds, model.sampling_fractions, max_draws, outside),
            )
        )
        rows[:, -2:] += _sum_draws(model, rows[:, :2].astype(np.intp), members, bounds, max_draws)
        if index.weights is not None:
            _balance_weights(rows, outside, index.weights.mean())
    pairs = pd.DataFrame(rows, columns=["first", "second", *TOTAL_COLUMNS])
    pairs = pairs.astype(dict.fromkeys(["first", "second", "links"], np.int64))
    return CommunityFlows(pairs, pd.DataFrame(outside, columns=TOTAL_COLUMNS))


def _balance_weights(rows: Floats, outside: Floats, prior: float) -> None:
    """Scale expected weights in place, so that each community's total matches the observed one.

    This is the Furness method of a doubly constrained gravity model. The null model fits log
    weights, so without it a ratio would reflect a community's volume as well as its borders.
    """
    (first, second), count = rows[:, :2].astype(np.intp).T, len(outside)
    is_inside, expected = first == second, rows[:, -1]
    inside = np.zeros((2, count))
    inside[:, first[is_inside]] = 2 * rows[is_inside][:, [3, 5]].T
    between = sparse.csr_array((expected * ~is_inside, (first, second)), (count, count))
    between += between.T
    # Weight towards nodes in no community, and towards communities that have no row.
    remainder = np.maximum(outside[:, 3] - between.sum(axis=1), 0)
    targets, scales = inside[0] + outside[:, 1] + prior, np.ones(count)
    for _ in range(_MAX_BALANCING_ITERATIONS):
        ratios = targets / (
            scales * (scales * inside[1] + between @ scales + remainder) + prior * scales
        )
        scales *= np.sqrt(ratios)
        if np.abs(ratios - 1).max() < 1e-3:
            break
    expected *= scales[first] * scales[second]
    outside[:, 3] = scales * (between @ scales + remainder)


def _sum_draws(
    model: LinkModel, community_pairs: Ints, members: Ints, bounds: Ints, max_draws: Ints
) -> Floats:
    """Return each pair's expected links and weight in the bands that the pair list leaves."""
    sizes, factors = np.diff(bounds), model.terms.degree_factors
    is_inside = np.equal(*community_pairs.T)
    pair_counts = sizes[community_pairs].prod(axis=1)
    draw_counts = np.minimum(pair_counts, max_draws[is_inside.astype(int)])
    fractions = draw_counts / pair_counts
    masses = np.diff(np.r_[0, np.cumsum(factors[members])][bounds])[community_pairs].prod(axis=1)
    sums = np.zeros((len(community_pairs), 2))
    needed = np.flatnonzero(fractions > model.sampling_fractions.min())
    batch_ids = np.cumsum(draw_counts[needed]) // _DRAWS_PER_BATCH

    def sum_batch(batch: Ints) -> None:
        counts, rng = draw_counts[batch], np.random.default_rng(batch[:1])
        local = np.repeat(np.arange(len(batch)), counts)
        row, (first, second) = batch[local], community_pairs[batch].T.take(local, axis=1)
        # One draw from each of `counts` equal strata of the pairs: all pairs, if there are no more.
        strata = np.arange(len(local)) - (np.cumsum(counts) - counts)[local]
        flat = ((strata + 0.999 * rng.random(len(local))) / fractions[row]).astype(np.int64)
        offsets = np.divmod(flat, sizes[second])
        i, j = members[bounds[first] + offsets[0]], members[bounds[second] + offsets[1]]
        bins = model.compute_bins(np.column_stack([i, j]).astype(np.int32))
        means = predict_means(model.terms, i, j, bins)
        links = -np.expm1(-means) * ((i != j) & (model.sampling_fractions[bins] < fractions[row]))
        # A ratio estimator: the total product of degree factors is known.
        scales = (
            masses[batch] / np.bincount(local, factors[i] * factors[j]) / (1 + is_inside[batch])
        )
        mean_weights = model.terms.weights.means[get_weight_rows(model.terms.weights, i, j, bins)]
        for column, values in enumerate((links, links * mean_weights)):
            sums[batch, column] = scales * np.bincount(local, values)

    map_parallel(sum_batch, np.split(needed, np.flatnonzero(np.diff(batch_ids)) + 1))
    return sums


@compile_kernel
def _sum_pair_list(
    start: int,
    stop: int,
    pairs: PairList,
    terms: LinkTerms,
    edge_indptr: Ints,
    edge_weights: Floats,
    labels: Ints,
    members: Ints,
    bounds: Ints,
    sampling_fractions: Floats,
    max_draws: Ints,
    outside: Floats,
) -> Floats:
    """Fill `outside`, and return rows of (first, second, *TOTAL_COLUMNS) for some communities."""
    indptr, indices, codes = pairs
    # By other community: TOTAL_COLUMNS, and the expected links over all bands.
    sums = np.zeros((len(outside), 5))
    touched, rows = [0], [0.0][:0]
    for first in range(start, stop):
        touched.clear()
        size = bounds[first + 1] - bounds[first]
        for i in members[bounds[first] : bounds[first + 1]]:
            for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                j, bin_index = indices[entry], terms.entry_bins[entry]
                second = labels[j]
                if second == first and j < i:
                    continue
                mean = predict_means(terms, i, j, bin_index)
                mean_weight = terms.weights.means[get_weight_rows(terms.weights, i, j, bin_index)]
                expected = -np.expm1(-mean) * terms.multiplicities[codes[entry]]
                is_edge = decode_edge_flags(codes[entry])
                weight = is_edge * mean_weight
                if is_edge and len(edge_weights):
                    weight = edge_weights[edge_indptr[i] + np.int64(entry) - np.int64(indptr[i])]
                if second != first:
                    outside[first, 0] += is_edge
                    outside[first, 1] += weight
                    outside[first, 2] += expected
                    outside[first, 3] += expected * mean_weight
                if second < first:
                    continue
                if sums[second, 4] == 0:
                    touched.append(second)
                sums[second, 0] += is_edge
                sums[second, 1] += weight
                sums[second, 4] += expected
                pair_count = size * (bounds[second + 1] - bounds[second])
                draw_fraction = min(pair_count, max_draws[int(second == first)]) / pair_count
                if sampling_fractions[bin_index] >= draw_fraction:
                    sums[second, 2] += expected
                    sums[second, 3] += expected * mean_weight
        if size > 1 and sums[first, 4] == 0:
            touched.append(first)
        touched.sort()
        for second in touched:
            if second == first or sums[second, 0] > 0 or sums[second, 4] >= 1:
                rows.extend([float(first), float(second)])
                rows.extend(sums[second, :4])
            sums[second] = 0
    return np.array(rows).reshape(-1, 6)
