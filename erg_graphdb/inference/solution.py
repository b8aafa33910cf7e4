"""The state of expectation-maximisation (EM): the parameters, the beliefs, and their updates."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..arrays import Floats, Ints
from ..model.block_model import BlockModel, select_fit_nodes
from ..model.prior import PartitionPrior
from ..spatial.pair_codes import MIN_POOLED_CODE, POOL_SHIFT
from ..spatial.pair_index import PairIndex
from .alignment import SEED_EVIDENCE, align_blocks, align_blocks_to_anchor, align_labels
from .assignment import solve_assignments
from .belief_propagation import (
    Beliefs,
    MarkovField,
    compute_posterior,
    propagate_beliefs,
    sum_rows,
)
from .blocks import compute_boundary_evidence
from .pools import average_pools

# Propagation has converged when a sweep changes at most this fraction of the nodes. Under a
# pooled field, which is not symmetric, about 1% of them keep cycling.
_CONVERGENCE_TOLERANCE = 0.03
_MAX_SWEEPS = 20
_SURE, _MIN_UNALIGNED_FRACTION = 0.9, 0.9
# Closure makes a degree more informative than the model holds, so a full step loses accuracy.
_INTEGRATION_STEP = 0.85
_MIN_DENSE_DEGREE = 20
_SITE_SWEEP_COUNT, _SITE_MEMORY = 6, 0.1


@dataclass(eq=False)
class Solution:
    """A mutable state. `block` arguments have shape (node_count,), int32.

    Attributes:
        model: The edge likelihood.
        prior: The partition prior.
        beliefs: The approximate posterior.
        field: The potentials that `model` and `prior` define.
        converged: Whether the last propagation converged.
        unstable_fraction: The sum of the fractions relabelled and weakly aligned on random blocks.
        unreproduced_fraction: `measure_disagreement` with a restart; 0 until one has run.
    """

    model: BlockModel
    prior: PartitionPrior
    beliefs: Beliefs
    field: MarkovField
    converged: bool = False
    unstable_fraction: float = 0.0
    unreproduced_fraction: float = 0.0

    @classmethod
    def from_marginals(
        cls,
        model: BlockModel,
        prior: PartitionPrior,
        marginals: Floats,
        ratios: Floats | None = None,
    ) -> Self:
        """Start from `marginals`, shape (node_count, k). `ratios` defaults to the model's."""
        pairs = model.pair_index.pairs
        ratios = model.compute_likelihood_ratios() if ratios is None else ratios
        field = MarkovField(pairs, ratios, prior.compute_probabilities())
        return cls(model, prior, Beliefs.from_marginals(marginals, pairs), field)

    def with_marginals(self, marginals: Floats) -> Self:
        """Return a solution with the same parameters and new beliefs."""
        return replace(self, beliefs=Beliefs.from_marginals(marginals, self.field.pairs))

    @property
    def pair_index(self) -> PairIndex:
        return self.model.pair_index

    @property
    def community_count(self) -> int:
        return self.beliefs.marginals.shape[1]

    @property
    def labels(self) -> Ints:
        """Shape (node_count,). The most probable label of each node."""
        marginals = self.beliefs.marginals
        if self.community_count == 2:
            return (marginals[:, 1] > marginals[:, 0]).astype(np.intp)
        return marginals.argmax(axis=1)

    @property
    def is_unaligned(self) -> bool:
        """Whether no labelling extends beyond single blocks, as with too many communities."""
        return self.unstable_fraction > _MIN_UNALIGNED_FRACTION

    def measure_disagreement(self, other: Self) -> float:
        """Return the fraction of nodes that both solutions are sure of, with different labels."""
        labels, k = self.labels, max(self.community_count, other.community_count)
        differs = align_labels(labels, other.labels, np.zeros_like(labels), k) != labels
        confidences = (each.beliefs.marginals[differs].max(axis=1) for each in (self, other))
        return np.count_nonzero(np.minimum(*confidences) >= _SURE) / len(labels)

    def propagate_beliefs(self, max_sweeps: int, block: Ints | None = None) -> None:
        """Run the E-step, within each `block` if given."""
        changed_fraction = propagate_beliefs(self.field, self.beliefs, max_sweeps, block)
        self.converged = changed_fraction <= _CONVERGENCE_TOLERANCE

    def run_to_convergence(self) -> None:
        """Propagate until the beliefs converge or the sweep limit is reached."""
        self.propagate_beliefs(_MAX_SWEEPS)
        # On a dense, frustrated graph the cavity correction can cause oscillation. It matters
        # least there, so the remaining sweeps omit it.
        is_dense = len(self.pair_index.edges) > _MIN_DENSE_DEGREE / 2 * self.pair_index.node_count
        is_frustrated = is_dense and self.community_count > 2 and not self.converged
        for _ in range(_MAX_SWEEPS * is_frustrated):
            self.beliefs.cavity_odds[:] = 0
            self.propagate_beliefs(1)
            if self.converged:
                break

    def propagate_between_sites(self) -> None:
        """Relabel the nodes by their pairs with other positions only.

        The edges inside a site follow its lost geometry, and can freeze a split of it that is
        spatial. A trace of the old beliefs remains, for sites that the others say nothing about.
        """
        field, previous = self.field, self.beliefs.marginals
        ratios = np.where(self.pair_index.is_within_site, np.float32(1), field.ratios)
        beliefs = Beliefs.from_marginals(previous, field.pairs)
        propagate_beliefs(replace(field, ratios=ratios), beliefs, _SITE_SWEEP_COUNT)
        marginals = beliefs.marginals + _SITE_MEMORY * previous
        self.beliefs = Beliefs.from_marginals(marginals, field.pairs)

    def integrate_degree_factors(self) -> None:
        """Propagate again without the bias of the fitted factors; this must be the last step."""
        pairs, marginals = self.field.pairs, self.beliefs.marginals
        if not self.model.factor_cost or self.pair_index.max_code < MIN_POOLED_CODE:
            return
        columns = np.vstack([marginals, average_pools(pairs, marginals)]).T
        rows, is_pooled = pairs.indices.copy(), pairs.codes >= MIN_POOLED_CODE
        np.right_shift(rows, POOL_SHIFT, out=rows, where=is_pooled)
        np.add(rows, len(marginals), out=rows, where=is_pooled)
        gains = self.model.compute_factor_corrections(column[rows] for column in columns)
        gains = _INTEGRATION_STEP * (gains - gains.max(axis=1, keepdims=True))
        odds = np.exp(np.maximum(gains, -10), dtype=np.float32)
        self.field = replace(self.field, prior=self.field.prior * odds)
        self.run_to_convergence()

    def compute_boundary_evidence(self, block: Ints) -> tuple[Ints, Floats]:
        """Return the edges between blocks and their evidence; see `alignment.align_blocks`."""
        field, seeds = self.field, self.prior.seeds
        if seeds is not None:
            # Unclamp the seeds, so that their marginals are in their block's permutation.
            unseeded = replace(field, prior=replace(self.prior, seeds=None).compute_probabilities())
            propagate_beliefs(unseeded, self.beliefs, 1, block, seeds >= 0)
        return compute_boundary_evidence(field.pairs, field.ratios, self.beliefs.marginals, block)

    def align_blocks(self, block: Ints, boundaries: tuple[Ints, Floats] | None = None) -> Floats:
        """Permute each block's labels to agree with the rest; return the mass relabelled in each.

        `boundaries` is the result of `compute_boundary_evidence`, if it is already known.
        """
        block_edges, evidence = boundaries or self.compute_boundary_evidence(block)
        block_count, marginals, seeds = (
            int(block.max()) + 1,
            self.beliefs.marginals,
            self.prior.seeds,
        )
        masses = np.column_stack(
            [np.bincount(block, column, block_count) for column in marginals.T]
        )
        if seeds is not None or np.ptp(self.prior.proportions) > 0:
            # Seeds and unequal proportions break the symmetry between the labels.
            anchor_evidence = masses[:, :, None] * np.log(self.prior.proportions)
            if seeds is not None:
                seeded = np.flatnonzero(seeds >= 0)
                index = (block[seeded], seeds[seeded])
                np.add.at(anchor_evidence.swapaxes(1, 2), index, SEED_EVIDENCE * marginals[seeded])
            permutations = align_blocks_to_anchor(block_edges, evidence, anchor_evidence)
        else:
            groups, permutations = align_blocks(block_count, block_edges, evidence, -1.0)
            permutations = _minimize_relabeling(groups, permutations, masses)
        self.beliefs.permute_labels(block, permutations)
        return sum_rows(masses * (permutations != np.arange(self.community_count)))

    def fit_parameters(self) -> float:
        """Run the M-step; return the scaled maximum change of the proportions and the contrast."""
        model, prior, pair_index = self.model, self.prior, self.pair_index
        nodes = (
            np.arange(pair_index.node_count) if model.factor_cost else select_fit_nodes(pair_index)
        )
        self.model = model.fit_parameters(
            compute_posterior(self.field, self.beliefs, nodes)[0], nodes
        )
        self.prior = prior.fit_parameters(pair_index, self.beliefs.marginals)
        ratios = self.model.compute_likelihood_ratios()
        self.field = MarkovField(self.field.pairs, ratios, self.prior.compute_probabilities())
        contrasts = [np.mean(fit.between_rates / fit.within_rates) for fit in (model, self.model)]
        proportion_change = np.abs(self.prior.proportions - prior.proportions).max()
        return float(max(proportion_change * 4, np.ptp(contrasts) / 3))


def _minimize_relabeling(groups: Ints, permutations: Ints, masses: Floats) -> Ints:
    """Compose each group's `permutations` with the one that leaves the most mass unchanged."""
    k = permutations.shape[1]
    keys = (groups[:, None] * k + permutations) * k + np.arange(k)
    contingency = np.bincount(keys.ravel(), masses.ravel(), (groups.max() + 1) * k * k)
    return solve_assignments(contingency.reshape(-1, k, k))[groups[:, None], permutations]
