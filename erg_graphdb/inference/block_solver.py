"""The solver for a fixed number of intermixed communities: propagate in blocks, align, refit."""

from dataclasses import replace

import numpy as np

from ..arrays import Floats, Ints, Mask
from ..spatial.pair_codes import MIN_POOLED_CODE
from .alignment import MIN_ALIGNMENT_MARGIN, align_blocks, align_to_neighbors
from .belief_propagation import MarkovField
from .blocks import build_block_hierarchy, draw_random_blocks, find_cohesive_blocks
from .cells import create_random_beliefs
from .solution import Solution

MAX_ALIGNED_COMMUNITY_COUNT = 12
_MAX_ITERATIONS = 12
# Refinement stops when the parameters have converged and few nodes were relabelled. After this many
# further iterations, it stops once they have converged or if the blocks cannot be aligned.
_PARAMETER_TOLERANCE, _RELABELING_TOLERANCE, _MAX_STATIONARY_ITERATIONS = 0.02, 0.01, 2
_MAX_NOISELESS_PAIRS_PER_NODE, _MIN_NOISELESS_RATIO = 32, 14


def solve_multiscale(solution: Solution, rng: np.random.Generator | None = None) -> Solution:
    """Alternate propagation and alignment on blocks of doubling size; modifies `solution`.

    From random beliefs, a large block freezes into domains with different permutations; from its
    aligned halves it does not. With `rng` the blocks are random, else they are the tree's branches.
    """
    pair_index = solution.pair_index
    if solution.community_count == 2 and _is_nearly_noiseless(solution):
        # Even a leaf would freeze here, and aligning single nodes is exact without noise.
        solution.beliefs.marginals[:] = (1 - 1e-6, 1e-6)
        solution.align_blocks(np.arange(pair_index.node_count, dtype=np.int32))
        return solution
    long_edges = pair_index.edges[solution.model.mark_long_edges()]
    for level, block in enumerate(build_block_hierarchy(pair_index, rng)):
        solution.propagate_beliefs(3 if level else 4, block)
        solution.align_blocks(block)
        # Otherwise a dense city can freeze with other labels than its surroundings.
        permutations = align_to_neighbors(
            solution.labels, long_edges, block, solution.community_count
        )
        solution.beliefs.permute_labels(block, permutations)
    if pair_index.has_shared_positions:
        solution.propagate_between_sites()
    return solution


def refine_solution(solution: Solution, rng: np.random.Generator) -> Solution:
    """Run EM to convergence, aligning new random blocks in each iteration; modifies `solution`."""
    pair_index, parameter_change = solution.pair_index, 0.0
    for iteration in range(_MAX_ITERATIONS):
        block = draw_random_blocks(pair_index, pair_index.block_count, rng)
        solution.propagate_beliefs(2, block)
        boundaries = solution.compute_boundary_evidence(block)
        is_cohesive = find_cohesive_blocks(pair_index, block)
        relabeled = float(solution.align_blocks(block, boundaries) @ is_cohesive) / len(block)
        # With fixed parameters, later iterations agree merely because the domains have frozen.
        if iteration == 0 or parameter_change > _PARAMETER_TOLERANCE:
            unaligned = _compute_unaligned_fraction(block, is_cohesive, *boundaries)
            solution.unstable_fraction = relabeled + unaligned
        solution.propagate_beliefs(3)
        parameter_change = solution.fit_parameters()
        has_converged = parameter_change < _PARAMETER_TOLERANCE
        if (has_converged and relabeled < _RELABELING_TOLERANCE) or (
            iteration >= _MAX_STATIONARY_ITERATIONS and (has_converged or solution.is_unaligned)
        ):
            break
    solution.run_to_convergence()
    return solution


def run_restart(
    solution: Solution, rng: np.random.Generator, field: MarkovField | None = None
) -> Solution:
    """Solve again from random beliefs and random blocks, with the parameters of `solution`.

    The pairs and ratios of `field` replace those of `solution`.
    """
    marginals = create_random_beliefs(solution.pair_index.node_count, solution.community_count, rng)
    prior = replace(solution.prior, neighbor_beliefs=None)
    field = field or solution.field
    restart = Solution.from_marginals(solution.model, prior, marginals, field.ratios)
    restart.field = replace(restart.field, pairs=field.pairs)
    solve_multiscale(restart, rng).propagate_beliefs(6)
    return restart


def _is_nearly_noiseless(solution: Solution) -> bool:
    """Return whether nodes have few pairs and an edge almost implies a shared community."""
    model, pair_index = solution.model, solution.pair_index
    max_entry_count = _MAX_NOISELESS_PAIRS_PER_NODE * pair_index.node_count
    if pair_index.pairs.entry_count > max_entry_count or pair_index.max_code >= MIN_POOLED_CODE:
        return False
    edge_ratios = np.expm1(-model.within_rates) / np.expm1(-model.between_rates)
    return bool(np.median(edge_ratios) > _MIN_NOISELESS_RATIO)


def _compute_unaligned_fraction(
    block: Ints, is_cohesive: Mask, block_edges: Ints, evidence: Floats
) -> float:
    """Return the fraction of nodes in cohesive blocks outside the largest aligned group."""
    groups = align_blocks(len(is_cohesive), block_edges, evidence, MIN_ALIGNMENT_MARGIN)[0]
    sizes = np.bincount(groups, np.bincount(block) * is_cohesive)
    return float((sizes.sum() - sizes.max()) / len(block))
