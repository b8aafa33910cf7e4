"""The message updates of `belief_propagation`, as Numba kernels."""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints, Mask
from ..compiled import compile_inline, compile_kernel
from ..spatial.pair_codes import POOL_SHIFT
from ..spatial.pairs import PairList
from .pools import approximate_log, find_pooled_entries, update_pool

type BeliefArrays = tuple[Floats, Ints, Floats]

# The lower bound on a marginal, which keeps products within the range of float32.
MIN_MARGINAL = 1e-9
# This many ratios can be multiplied in float64 without overflow.
_BATCH_SIZE = 64
# Rows are padded with neutral pairs to a multiple of the SIMD width, which avoids scalar loops.
_VECTOR_WIDTH = 8
# Active-set scheduling: a residual above the small threshold activates the uncertain neighbours,
# and one above the large threshold activates all neighbours.
_SMALL_RESIDUAL, _LARGE_RESIDUAL, _MIN_UNCERTAINTY = 0.02, 0.4, 0.003


class _Row(NamedTuple):
    """Scratch space for one node.

    Attributes:
        neighbors, excesses, outgoing, sums: Per pair: the row of the neighbour's belief, the ratio
            less 1, the node's cavity odds, and a normaliser.
        messages: Shape (2 × community_count, capacity). The incoming messages, and below them the
            neighbours' cavity marginals.
        log_field, posterior: Per label.
    """

    neighbors: Ints
    excesses: Floats
    outgoing: Floats
    sums: Floats
    messages: Floats
    log_field: Floats
    posterior: Floats


@compile_kernel
def sweep_binary(
    pool_start: int,
    pool_stop: int,
    pairs: PairList,
    ratios: Floats,
    prior: Floats,
    block: Ints,
    beliefs: BeliefArrays,
    buffer: Floats,
    pools: Floats,
    active: Mask,
    is_uncertain: Mask,
    has_residual: Mask,
) -> int:
    """Specialise `sweep_general` to two communities, where a belief is the odds of label 1."""
    (indptr, indices, codes), (marginals, pivots, cavity_odds) = pairs, beliefs
    start, stop = pool_start << POOL_SHIFT, min(pool_stop << POOL_SHIFT, len(pivots))
    one, zero, pool_count = np.float32(1), np.float32(0), np.uint32(len(pools) // 2)
    node_count, origin, size = np.uint32(len(pivots)), np.uint32(start), np.uint32(stop - start)
    prior_stride, is_blocked = len(prior) > 1, len(block) > 1
    node_odds, neighbor_odds = buffer.reshape(-1), np.empty(_BATCH_SIZE, np.float32)
    changed_count = 0
    for i in range(start, stop):
        if i > start and i >> POOL_SHIFT != i - 1 >> POOL_SHIFT:
            update_pool(indptr, marginals, i - 1 >> POOL_SHIFT, pools)
        if not active[i]:
            continue
        row_start, row_stop = np.uint64(indptr[i]), find_pooled_entries(indptr, codes, i)
        block_id, pooled_field = block[i * is_blocked], zero
        if pivots[i] == 0:
            pivots[i] = 1
            for entry in range(row_start, row_stop):
                cavity_odds[entry] = one / cavity_odds[entry] if cavity_odds[entry] > 0 else zero
        odds, exponent = np.float64(prior[i * prior_stride, 1] / prior[i * prior_stride, 0]), 0
        for entry in range(row_stop, np.uint64(indptr[i + 1])):
            j = indices[entry]
            pool = np.uint32((j >> POOL_SHIFT) + pool_count * (np.uint32(j - origin) >= size))
            excess = (pools[pool, 1] - pools[pool, 0]) * np.float32(
                not is_blocked or block[j] == block_id
            )
            pooled_field += approximate_log(ratios[entry]) * excess
        if pooled_field:
            exponent = int(pooled_field / np.log(1e30))
            odds *= np.exp(pooled_field - exponent * np.log(1e30))
        for batch in range(row_start, row_stop, np.uint64(_BATCH_SIZE)):
            count = min(np.uint64(_BATCH_SIZE), row_stop - batch)
            # The separate gather and the per-batch product let the arithmetic vectorise.
            for c in range(count):
                j = indices[batch + c]
                row = j if np.uint32(j - origin) < size else np.uint32(j + node_count)
                neighbor_odds[c] = node_odds[row] * np.float32(
                    not is_blocked or block[j] == block_id
                )
            product = 1.0
            for c in range(count):
                ratio, outgoing = ratios[batch + c], cavity_odds[batch + c]
                outgoing = outgoing if outgoing > 0 else one
                mass_one, mass_zero = neighbor_odds[c] * (outgoing + ratio), ratio * outgoing + one
                message = (ratio * mass_one + mass_zero) / (mass_one + ratio * mass_zero)
                product *= message if neighbor_odds[c] > 0 else one
                cavity_odds[batch + c] = message if neighbor_odds[c] > 0 else np.float32(np.inf)
            odds *= product
            while odds > 1e20:
                odds, exponent = odds * 1e-30, exponent + 1
            while odds < 1e-20:
                odds, exponent = odds * 1e30, exponent - 1
        odds = odds if exponent == 0 else 1e20 * (exponent > 0)
        clipped = np.float32(min(max(odds, MIN_MARGINAL), 1 / MIN_MARGINAL))
        for entry in range(row_start, row_stop):
            cavity_odds[entry] = clipped / cavity_odds[entry]
        node_odds[i] = clipped
        marginal = one / (one + clipped)
        residual = abs(marginal - marginals[i, 0])
        marginals[i, 0], marginals[i, 1] = marginal, clipped * marginal
        is_uncertain[i] = _MIN_UNCERTAINTY < marginal < 1 - _MIN_UNCERTAINTY
        changed_count += _flag_neighbors(indices, row_start, row_stop, residual, has_residual)
    if stop > start:
        update_pool(indptr, marginals, pool_stop - 1, pools)
    return changed_count


@compile_kernel
def sweep_general(
    pool_start: int,
    pool_stop: int,
    pairs: PairList,
    ratios: Floats,
    prior: Floats,
    block: Ints,
    beliefs: BeliefArrays,
    buffer: Floats,
    pools: Floats,
    active: Mask,
    is_uncertain: Mask,
    has_residual: Mask,
) -> int:
    """Update the active nodes of a range of pools in order, and return how many changed."""
    (indptr, indices, codes), (marginals, pivots, cavity_odds) = pairs, beliefs
    node_count, k = marginals.shape
    start, stop = pool_start << POOL_SHIFT, min(pool_stop << POOL_SHIFT, node_count)
    origin, size, snapshot = np.uint32(start), np.uint32(stop - start), np.uint32(node_count)
    one, pool_count, is_blocked = np.float32(1), np.uint32(len(pools) // 2), len(block) > 1
    row, changed_count = _allocate_row(indptr, start, stop, k), 0
    neighbors, excesses, outgoing, sums, messages, _, posterior = row
    for i in range(start, stop):
        if i > start and i >> POOL_SHIFT != i - 1 >> POOL_SHIFT:
            update_pool(indptr, marginals, i - 1 >> POOL_SHIFT, pools)
        if not active[i]:
            continue
        row_start, row_stop = np.uint64(indptr[i]), find_pooled_entries(indptr, codes, i)
        block_id, count = block[i * is_blocked], np.uint64(indptr[i + 1]) - row_stop
        # A pair between blocks gets the neutral ratio 1.
        for c in range(count):
            j = indices[row_stop + c]
            neighbors[c] = (j >> POOL_SHIFT) + pool_count * np.uint32(np.uint32(j - origin) >= size)
            excesses[c] = ratios[row_stop + c]
        for c in range(count if is_blocked else np.uint64(0)):
            is_internal = np.float32(block[indices[row_stop + c]] == block_id)
            excesses[c] = one + (excesses[c] - one) * is_internal
        _sum_pooled_field(pools, row, count)
        count = row_stop - row_start
        for c in range(count):
            j = indices[row_start + c]
            neighbors[c] = j + snapshot * np.uint32(np.uint32(j - origin) >= size)
        for c in range(count):
            excesses[c], outgoing[c] = ratios[row_start + c] - one, cavity_odds[row_start + c]
        for c in range(count if is_blocked else np.uint64(0)):
            excesses[c] *= np.float32(block[indices[row_start + c]] == block_id)
        width = _compute_messages(marginals, i, pivots[i], buffer, prior, row, count)[0]
        residual, mode = 0.0, 0
        for a in range(k):
            residual = max(residual, abs(posterior[a] - marginals[i, a]))
            marginals[i, a] = buffer[i, a] = max(posterior[a], MIN_MARGINAL)
            mode = a if posterior[a] > posterior[mode] else mode
        pivots[i], is_uncertain[i] = mode, posterior[mode] < 1 - _MIN_UNCERTAINTY
        for c in range(width):
            sums[c] = 0
        for a in range(k):
            marginal = marginals[i, a]
            for c in range(width if a != mode else np.uint64(0)):
                sums[c] += marginal / messages[a, c]
        marginal, pivot = marginals[i, mode], np.uint64(mode)
        for c in range(count):
            odds = marginal / (messages[pivot, c] * sums[c])
            cavity_odds[row_start + c] = odds if excesses[c] != 0 else np.float32(0)
        changed_count += _flag_neighbors(indices, row_start, row_stop, residual, has_residual)
    if stop > start:
        update_pool(indptr, marginals, pool_stop - 1, pools)
    return changed_count


@compile_kernel
def fill_posterior(
    start: int,
    stop: int,
    nodes: Ints,
    pairs: PairList,
    ratios: Floats,
    prior: Floats,
    beliefs: BeliefArrays,
    pools: Floats,
    coassignment: Floats,
) -> float:
    """Fill the `coassignment` of `nodes[start:stop]`, and return their part of the Bethe log Z."""
    (indptr, indices, codes), (marginals, pivots, cavity_odds) = pairs, beliefs
    k, one, log_likelihood = marginals.shape[1], np.float32(1), 0.0
    row = _allocate_row(indptr, nodes[start], nodes[stop - 1] + 1, k)
    neighbors, excesses, outgoing, sums, messages, log_field, posterior = row
    pooled_field = np.empty(k)
    for index in range(start, stop):
        i = np.int64(nodes[index])
        row_start, row_stop = np.uint64(indptr[i]), find_pooled_entries(indptr, codes, i)
        count = np.uint64(indptr[i + 1]) - row_stop
        for c in range(count):
            neighbors[c], excesses[c] = indices[row_stop + c] >> POOL_SHIFT, ratios[row_stop + c]
            coassignment[row_stop + c] = 0
        _sum_pooled_field(pools, row, count)
        for a in range(k):
            marginal, pooled_field[a] = marginals[i, a], log_field[a]
            for entry in range(row_stop, row_stop + count):
                product = marginal * marginals[indices[entry], a]
                coassignment[entry] = min(coassignment[entry] + product, one)
        count = row_stop - row_start
        for c in range(count):
            neighbors[c] = indices[row_start + c]
            excesses[c], outgoing[c] = ratios[row_start + c] - one, cavity_odds[row_start + c]
        width, log_scale, normalizer = _compute_messages(
            marginals, i, pivots[i], marginals, prior, row, count
        )
        log_likelihood += log_scale + np.log(normalizer)
        # The weight of equal labels is Σ posterior × the neighbour's cavity marginal / message.
        for c in range(width):
            sums[c] = outgoing[c] = 0
        for a in range(k):
            marginal = np.float32(posterior[a])
            log_likelihood -= posterior[a] * pooled_field[a]
            for c in range(width):
                weight = marginal / messages[a, c]
                sums[c] += weight
                outgoing[c] += weight * messages[k + a, c]
        for c in range(count):
            coassignment[row_start + c] = min((one + excesses[c]) * outgoing[c], one)
        for batch in range(np.uint64(0), width, np.uint64(_BATCH_SIZE)):
            total = 1.0
            for c in range(batch, min(batch + np.uint64(_BATCH_SIZE), width)):
                total *= sums[c]
            log_likelihood += np.log(total) / 2
    return log_likelihood


@compile_inline
def _flag_neighbors(
    indices: Ints, row_start: int, row_stop: int, residual: float, has_residual: Mask
) -> bool:
    """Record a node's `residual` at its neighbours; return whether it counts as a change."""
    if residual <= _SMALL_RESIDUAL:
        return False
    size_class = np.uint32(residual > _LARGE_RESIDUAL)
    for entry in range(row_start, row_stop):
        has_residual[size_class, indices[entry]] = True
    return True


@compile_kernel
def _allocate_row(indptr: Ints, start: int, stop: int, k: int) -> _Row:
    capacity = 0
    for i in range(start, stop):
        capacity = max(capacity, np.int64(indptr[i + 1] - indptr[i]))
    capacity += _VECTOR_WIDTH
    return _Row(
        np.empty(capacity, np.uint32),
        np.empty(capacity, np.float32),
        np.empty(capacity, np.float32),
        np.zeros(capacity, np.float32),
        np.empty((2 * k, capacity), np.float32),
        np.empty(k),
        np.empty(k),
    )


@compile_inline
def _sum_pooled_field(pools: Floats, row: _Row, count: int) -> None:
    """Set the log field from `count` pooled pairs, whose ratios are in `row.excesses`."""
    neighbors, weights = row.neighbors, row.excesses
    for c in range(count):
        weights[c] = approximate_log(weights[c])
    for a in range(len(row.log_field)):
        total = np.float32(0)
        for c in range(count):
            total += weights[c] * pools[neighbors[c], a]
        row.log_field[a] = total


@compile_inline
def _compute_messages(
    marginals: Floats, i: int, pivot: int, buffer: Floats, prior: Floats, row: _Row, count: int
) -> tuple[int, float, float]:
    """Compute the messages to node `i` from its first `count` pairs in `row`, and its posterior.

    Returns the padded count, and Z as the logarithm of one factor and the other factor.
    """
    neighbors, excesses, outgoing, sums, messages, log_field, posterior = row
    one, zero, k = np.float32(1), np.float32(0), len(posterior)
    width = count + np.uint64(_VECTOR_WIDTH - 1) & ~np.uint64(_VECTOR_WIDTH - 1)
    for c in range(count, width):
        neighbors[c], excesses[c], outgoing[c] = i, zero, zero
    for c in range(width):
        sums[c] = 0
    other_mass = zero
    for a in range(k):
        other_mass += marginals[i, a] if a != pivot else zero
        for c in range(width):
            messages[k + a, c] = buffer[neighbors[c], a]
    for a in range(k):
        is_pivot, fraction = (one, zero) if a == pivot else (zero, marginals[i, a] / other_mass)
        for c in range(width):
            odds = outgoing[c]
            message = one + odds + excesses[c] * (is_pivot * odds + fraction)
            cavity = messages[k + a, c] * (one + odds) / (message if odds > 0 else one)
            messages[k + a, c] = cavity
            sums[c] += cavity
    for c in range(width):
        sums[c] = one / sums[c]
    log_scale, normalizer = -np.inf, 0.0
    for a in range(k):
        for c in range(width):
            messages[k + a, c] *= sums[c]
            messages[a, c] = one + excesses[c] * messages[k + a, c]
        product = np.float64(prior[i if len(prior) > 1 else 0, a])
        for batch in range(np.uint64(0), width, np.uint64(_BATCH_SIZE)):
            for c in range(batch, min(batch + np.uint64(_BATCH_SIZE), width)):
                product *= messages[a, c]
            if not 1e-100 < product < 1e100:
                log_field[a], product = log_field[a] + np.log(product), 1.0
        posterior[a], log_scale = product, max(log_scale, log_field[a])
    for a in range(k):
        if log_field[a] < log_scale:
            posterior[a] *= np.exp(log_field[a] - log_scale)
        normalizer += posterior[a]
    for a in range(k):
        posterior[a] /= normalizer
    return width, log_scale, normalizer
