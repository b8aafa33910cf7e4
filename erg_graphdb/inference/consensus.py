"""Repair of domain walls, across which the labels are permuted, by independent restarts.

Each restart leaves its domain walls in different locations. Near the detection threshold, the
frequency with which restarts co-assign a pair is better evidence than the pair itself; this is
consensus clustering (Lancichinetti and Fortunato, "Consensus clustering in complex networks",
2012). Far from it walls are rare, and one restart is enough to locate them.
"""

from dataclasses import replace

import numpy as np

from ..arrays import Floats, Ints
from ..compiled import compile_kernel
from ..parallel import map_chunks, map_runs
from ..spatial.pair_codes import strip_levels
from ..spatial.pairs import PairList
from .block_solver import run_restart
from .regions import find_flipped_cells, split_disconnected
from .solution import Solution

_RESTART_COUNT, _REPLICATE_COUNT = 16, 12
# The weight of a pair's own log-likelihood ratio, relative to the co-assignment frequency.
_LIKELIHOOD_WEIGHT = 0.3
# Noise on the log ratios makes replicates differ wherever few pairs determine an alignment.
_REPLICATE_NOISE = 2.0


def compute_consensus(solution: Solution, rng: np.random.Generator) -> tuple[Solution, list[Ints]]:
    """Return the consensus of several replicates, and the labels of each, shape (node_count,).

    A replicate is the perturbed consensus of a random half of the restarts.
    """
    work = len(solution.field.ratios)
    restarts = map_runs(
        lambda child_rng: run_restart(solution, child_rng).beliefs.marginals,
        rng.spawn(_RESTART_COUNT),
        work,
    )

    def draw_replicate(child_rng: np.random.Generator) -> Floats:
        half = child_rng.choice(_RESTART_COUNT, _RESTART_COUNT // 2, replace=False)
        return _combine_runs(solution, [restarts[run] for run in half], _REPLICATE_NOISE, child_rng)

    replicates = map_runs(draw_replicate, rng.spawn(_REPLICATE_COUNT), work)
    consensus = solution.with_marginals(_combine_runs(solution, replicates, 0.0, rng))
    consensus.run_to_convergence()
    return consensus, [marginals.argmax(axis=1) for marginals in replicates]


def repair_domain_walls(solution: Solution, rng: np.random.Generator) -> Solution:
    """Realign the areas in which one restart disagrees with `solution`, which is modified."""
    pair_index = solution.pair_index
    leaf, restart = (
        pair_index.partition_nodes(pair_index.tree.leaf_count),
        run_restart(solution, rng),
    )
    is_flipped = find_flipped_cells(solution, restart.labels, leaf, np.zeros_like(leaf))
    if is_flipped.any():
        domain = split_disconnected(is_flipped, leaf[pair_index.edges])[leaf]
        solution.propagate_beliefs(6, domain)
        solution.align_blocks(domain)
        solution.run_to_convergence()
    return solution


def _combine_runs(
    solution: Solution, runs: list[Floats], noise: float, rng: np.random.Generator
) -> Floats:
    """Solve with the mean co-assignment of the marginals `runs` added to the log ratios."""
    field, stacked = solution.field, np.hstack(runs) * np.float32((2 / len(runs)) ** 0.5)
    log_ratios = _LIKELIHOOD_WEIGHT * np.log(field.ratios) - np.float32(
        2 / solution.community_count
    )
    arguments = (field.pairs, stacked, noise, int(rng.integers(2**30)), log_ratios)
    map_chunks(_add_coassignment, len(stacked), len(log_ratios), *arguments)
    # A co-assignment is about one target, so no pair is pooled.
    pairs = field.pairs._replace(codes=strip_levels(field.pairs.codes))
    restart = run_restart(solution, rng, replace(field, pairs=pairs, ratios=np.exp(log_ratios)))
    combined = solution.with_marginals(restart.beliefs.marginals)
    combined.propagate_beliefs(6)
    return combined.beliefs.marginals


@compile_kernel
def _add_coassignment(
    start: int,
    stop: int,
    pairs: PairList,
    stacked: Floats,
    noise: float,
    seed: int,
    log_ratios: Floats,
) -> None:
    indptr, indices = pairs.indptr, pairs.indices
    for i in range(start, stop):
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            j, coassignment = indices[entry], np.float32(0)
            for column in range(stacked.shape[1]):
                coassignment += stacked[i, column] * stacked[j, column]
            # A symmetric hash gives both entries of a pair the same noise.
            hashed = (i + seed) * (j + seed) * 0x2545F4914F6CDD1D
            hashed = (hashed ^ hashed >> 31) * 0x2545F4914F6CDD1D
            log_ratios[entry] += coassignment + noise * hashed / 2.0**63
