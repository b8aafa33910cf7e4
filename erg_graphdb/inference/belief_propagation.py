"""Loopy belief propagation on a Potts model with one likelihood ratio per node pair.

See Decelle, Krzakala, Moore and Zdeborová, "Asymptotic analysis of the stochastic block model for
modular networks and its algorithmic applications" (2011), for the updates and the Bethe estimate.

Messages are not stored. For each of its pairs a node stores one number, the cavity odds of its
`pivots` label (0 before the first update). From these it reconstructs its outgoing message and
divides it out of the neighbour's marginal. That is exact for two communities, and for any node with
only two plausible labels, and the memory per pair does not depend on the number of communities.

Pooled non-edges send no messages. They act as a mean field, from the mean belief of each pool.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..arrays import Floats, Ints, Mask
from ..compiled import compile_kernel
from ..parallel import map_chunks
from ..spatial.pair_codes import POOL_SHIFT
from ..spatial.pairs import PairList
from .messages import MIN_MARGINAL, fill_posterior, sweep_binary, sweep_general
from .pools import average_pools

_MAX_CHANGED_FRACTION = 0.001
# Beliefs oscillate if this many sweeps do not reduce the changed nodes to this fraction.
_STALL_SWEEP_COUNT, _STALL_RATIO = 4, 0.9
# Concurrent chunks that share many pairs oscillate, so a chunk has this many rows' worth of nodes.
_MIN_CHUNK_SIZE_RATIO = 32


class Beliefs(NamedTuple):
    """The mutable state of belief propagation.

    Attributes:
        marginals: Shape (node_count, community_count), float32.
        pivots: Shape (node_count,). The label that each node's `cavity_odds` refer to.
        cavity_odds: Shape (entry_count,). The odds of the pivot without each pair.
    """

    marginals: Floats
    pivots: Ints
    cavity_odds: Floats

    @classmethod
    def from_marginals(cls, marginals: Floats, pairs: PairList) -> Self:
        """Start from a normalised copy of `marginals`, with no messages sent."""
        marginals = np.maximum(marginals, MIN_MARGINAL, dtype=np.float32, order="C")
        marginals /= sum_rows(marginals)[:, None]
        pivots = np.zeros(len(marginals), np.int16)
        return cls(marginals, pivots, np.zeros(pairs.entry_count, np.float32))

    def permute_labels(self, block: Ints, permutations: Ints) -> None:
        """Replace label a of node i by `permutations[block[i], a]`, in place."""
        _permute_labels(self, block, np.ascontiguousarray(permutations))


@dataclass(frozen=True)
class MarkovField:
    """The potentials of the Potts model.

    Attributes:
        pairs: The pairs that interact.
        ratios: Shape (entry_count,), float32. The likelihood ratio of equal to unequal labels.
        prior: Shape (node_count, community_count), or one row shared by all nodes; float32.
    """

    pairs: PairList
    ratios: Floats
    prior: Floats


def sum_rows(values: Floats) -> Floats:
    """Return `values.sum(axis=1)`, several times faster for short rows."""
    return np.einsum("ij->i", values)


def propagate_beliefs(
    field: MarkovField,
    beliefs: Beliefs,
    max_sweeps: int,
    block: Ints | None = None,
    active: Mask | None = None,
) -> float:
    """Update `beliefs` in place, and return the fraction of nodes that the last sweep changed.

    Args:
        field: The potentials.
        beliefs: The state to update.
        max_sweeps: The maximum number of sweeps; at least 1.
        block: Shape (node_count,), int32. If given, pairs between blocks are ignored.
        active: Shape (node_count,). The nodes to update in the first sweep; by default all.
    """
    marginals, entry_count = beliefs.marginals, len(field.ratios)
    node_count, k = marginals.shape
    block = np.zeros(1, np.int32) if block is None else block
    active = np.ones(node_count, np.bool_) if active is None else active.copy()
    is_uncertain = np.ones(node_count, np.bool_)
    # Whether a neighbour has had a small residual, and a large one.
    has_residual = np.zeros((2, node_count), np.bool_)
    # A chunk reads its own nodes from the first half, and the others from a snapshot in the second.
    buffer = np.empty((2 * node_count, 1 if k == 2 else k), np.float32)
    buffer[:node_count] = marginals[:, 1:] / marginals[:, :1] if k == 2 else marginals
    pool_count = ((node_count - 1) >> POOL_SHIFT) + 1
    pools = np.tile(average_pools(field.pairs, marginals), (2, 1))
    kernel = sweep_binary if k == 2 else sweep_general
    flags = (active, is_uncertain, has_residual)
    arguments = (field.pairs, field.ratios, field.prior, block, beliefs, buffer, pools, *flags)
    work = entry_count * (k - 1)
    limit = node_count**2 // (_MIN_CHUNK_SIZE_RATIO * entry_count + 1)
    history: list[int] = []
    for _ in range(max_sweeps):
        buffer[node_count:], pools[pool_count:] = buffer[:node_count], pools[:pool_count]
        changed_count = sum(map_chunks(kernel, pool_count, work, *arguments, max_chunk_count=limit))
        np.bitwise_or(has_residual[1], has_residual[0] & is_uncertain, out=active)
        history.append(changed_count)
        has_stalled = len(history) > _STALL_SWEEP_COUNT and (
            changed_count > _STALL_RATIO * history[-1 - _STALL_SWEEP_COUNT]
        )
        if changed_count <= _MAX_CHANGED_FRACTION * node_count or has_stalled:
            break
        has_residual[:] = False
    return changed_count / node_count


def compute_posterior(field: MarkovField, beliefs: Beliefs, nodes: Ints) -> tuple[Floats, float]:
    """Compute the pair marginals and the Bethe log partition function over sorted `nodes`.

    Returns the probability that each pair shares a community, shape (entry_count,) and defined
    only at the entries of `nodes`; and those nodes' part of the log-likelihood in nats, relative
    to no pair sharing a community, without the expected log-likelihood of the pooled pairs.
    """
    coassignment = np.empty(len(field.ratios), np.float32)
    node_count, k = beliefs.marginals.shape
    work = len(field.ratios) * len(nodes) // node_count * k
    pools = average_pools(field.pairs, beliefs.marginals)
    arguments = (nodes, field.pairs, field.ratios, field.prior, beliefs, pools, coassignment)
    return coassignment, sum(map_chunks(fill_posterior, len(nodes), work, *arguments))


@compile_kernel
def _permute_labels(beliefs: Beliefs, block: Ints, permutations: Ints) -> None:
    marginals, pivots = beliefs.marginals, beliefs.pivots
    previous = np.empty(permutations.shape[1], np.float32)
    for i in range(len(block)):
        for a in range(len(previous)):
            previous[a] = marginals[i, a]
        for a in range(len(previous)):
            marginals[i, permutations[block[i], a]] = previous[a]
        pivots[i] = permutations[block[i], pivots[i]]
