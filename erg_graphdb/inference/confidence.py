"""Calibrated marginals by Gibbs sampling, for graphs near the detection threshold.

There, belief propagation is overconfident: short loops count evidence twice, and it stays in one
mode of the posterior.
"""

import numpy as np

from ..arrays import Floats, Ints
from ..compiled import compile_kernel
from ..parallel import map_parallel
from ..spatial.pair_codes import POOL_SHIFT
from ..spatial.pairs import PairList
from .alignment import align_labels
from .pools import find_pooled_entries
from .solution import Solution

_DRAWS_PER_CHAIN, _SWEEPS_PER_DRAW = 8, 3


def sample_marginals(solution: Solution, replicates: list[Ints], region: Ints, seed: int) -> Floats:
    """Estimate the marginals, shape (node_count, community_count), from short Gibbs chains.

    Args:
        solution: The model, and the labels to which each draw is aligned.
        replicates: Alternative labellings, each of shape (node_count,), at which chains start.
        region: Shape (node_count,). Draws are aligned separately in each region.
        seed: The seed of the chains.
    """
    field, labels, k = solution.field, solution.labels, solution.community_count
    nodes = np.arange(len(labels))
    log_ratios, log_prior = np.log(field.ratios), np.log(field.prior)
    # Replicates contain errors as well as other modes, so some chains start at the solution.
    initial_states = replicates + [labels] * (len(replicates) * 2 // 3)
    chain_count = len(initial_states)

    def run_chain(chain: int) -> Ints:
        state, counts = initial_states[chain].astype(np.int16), np.zeros((len(labels), k), np.uint8)
        draws = _draw_gibbs_samples(field.pairs, log_ratios, log_prior, state, seed + chain)
        for draw in draws[1:]:  # Draw 0 is burn-in.
            counts[nodes, align_labels(labels, draw, region, k)] += 1
        return counts

    counts = np.array(map_parallel(run_chain, range(chain_count)))
    # The solution's marginals count as one draw, which breaks ties.
    means = (counts.sum(axis=0) + solution.beliefs.marginals) / (chain_count * _DRAWS_PER_CHAIN + 1)
    # Shrink towards uniform by the Monte Carlo variance, which biases the maximum upwards.
    mode, uniform = means.argmax(axis=1), 1 / k
    chain_variance = counts[:, nodes, mode].var(axis=0, dtype=np.float32)
    # Replicates share half of their restarts, so their chains count half.
    variance = chain_variance / (_DRAWS_PER_CHAIN**2 * (chain_count - len(replicates) / 2))
    shrinkage = np.sqrt(
        np.maximum(1 - variance / ((means[nodes, mode] - uniform) ** 2 + 1e-9), 0.01)
    )
    return uniform + (means - uniform) * shrinkage[:, None]


@compile_kernel
def _draw_gibbs_samples(
    pairs: PairList, log_ratios: Floats, log_prior: Floats, labels: Ints, seed: int
) -> Ints:
    """Run a chain from `labels`, which is modified; return shape (draw_count + 1, node_count)."""
    np.random.seed(seed)  # noqa: NPY002
    (indptr, indices, codes), node_count, k = pairs, len(labels), log_prior.shape[1]
    # Few labels change in a sweep, so each change updates the fields of the neighbours.
    fields, row_stops = np.zeros((node_count, k), np.float32), np.empty(node_count, np.uint32)
    scores, shares = np.empty(k), np.empty(node_count)
    pools = np.zeros(((node_count >> POOL_SHIFT) + 1, k))
    draws = np.empty((_DRAWS_PER_CHAIN + 1, node_count), np.int16)

    def add_label(i: int, sign: float) -> None:
        label = np.uint16(labels[i])
        pools[i >> POOL_SHIFT, label] += sign * shares[i]
        for entry in range(np.uint64(indptr[i]), np.uint64(row_stops[i])):
            fields[indices[entry], label] += np.float32(sign) * log_ratios[entry]

    for i in range(node_count):
        # As in `average_pools`, a node's share of its pool is its share of the entries.
        start = i >> POOL_SHIFT << POOL_SHIFT
        total = indptr[min(start + (1 << POOL_SHIFT), node_count)] - indptr[start]
        shares[i] = (indptr[i + 1] - indptr[i]) / max(total, 1)
        row_stops[i] = find_pooled_entries(indptr, codes, i)
        add_label(i, 1.0)
    for sweep in range(len(draws) * _SWEEPS_PER_DRAW):
        for i in range(node_count):
            maximum, cumulative = -np.inf, 0.0
            for a in range(k):
                score = float(log_prior[i if len(log_prior) > 1 else 0, a] + fields[i, a])
                for entry in range(np.uint64(row_stops[i]), np.uint64(indptr[i + 1])):
                    score += log_ratios[entry] * pools[indices[entry] >> POOL_SHIFT, a]
                scores[a], maximum = score, max(maximum, score)
            for a in range(k):
                cumulative += np.exp(scores[a] - maximum) if scores[a] < maximum else 1.0
                scores[a] = cumulative
            target, label = np.random.random() * cumulative, 0  # noqa: NPY002
            while scores[label] < target:
                label += 1
            if label != labels[i]:
                add_label(i, -1.0)
                labels[i] = label
                add_label(i, 1.0)
            draws[sweep // _SWEEPS_PER_DRAW, i] = label
    return draws
