"""The prior on the partition: community proportions, spatial autocorrelation and seed labels."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..arrays import Floats, Ints
from ..spatial.pair_index import PairIndex

_SPATIAL_WEIGHT_GRID = np.array([0, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98])
# The spatial term is fitted only if consecutive nodes agree this much more often than by chance.
_MIN_EXCESS_AGREEMENT = 0.04
_EXCLUDED_PROBABILITY = 1e-20


@dataclass(frozen=True, eq=False)
class PartitionPrior:
    """A mixture: a node copies the label of a nearest neighbour, or draws it from `proportions`.

    Attributes:
        proportions: Shape (community_count,); sums to 1.
        seeds: Shape (node_count,). The known label of each node, or −1.
        spatial_weight: The probability of copying.
        neighbor_beliefs: Shape (node_count, community_count). The mean belief of each node's
            nearest neighbours; None without the spatial term.
    """

    proportions: Floats
    seeds: Ints | None = None
    spatial_weight: float = 0.0
    neighbor_beliefs: Floats | None = None

    @classmethod
    def create_uniform(cls, community_count: int, seeds: Ints | None = None) -> Self:
        """Create a prior with equal proportions and no spatial term."""
        return cls(np.full(community_count, 1 / community_count), seeds)

    def compute_probabilities(self) -> Floats:
        """Return shape (node_count, community_count), or one row if all nodes share the prior."""
        values = self.proportions[None].astype(np.float32)
        if self.neighbor_beliefs is not None:
            values = (
                np.float32(1 - self.spatial_weight) * values
                + np.float32(self.spatial_weight) * self.neighbor_beliefs
            )
        if self.seeds is not None:
            shape = (len(self.seeds), len(self.proportions))
            values = np.array(np.broadcast_to(values, shape), order="C")
            seeded = np.flatnonzero(self.seeds >= 0)
            values[seeded] = _EXCLUDED_PROBABILITY
            values[seeded, self.seeds[seeded]] = 1
        return values

    def fit_parameters(self, pair_index: PairIndex, beliefs: Floats) -> Self:
        """Return the prior after one M-step on `beliefs`, shape (node_count, community_count)."""
        node_count, k = beliefs.shape
        sizes = np.einsum("ij->j", beliefs, dtype=float) + 1
        proportions = sizes / sizes.sum()
        # Proportions stay equal unless a chi-squared test rejects that, so noise favours no label.
        if np.sum((sizes - sizes.mean()) ** 2) / sizes.mean() < k + 5 * np.sqrt(2 * k):
            proportions = np.full(k, 1 / k)
        agreement = np.einsum("ij,ij->", beliefs[1:], beliefs[:-1], dtype=float) / node_count
        if agreement - proportions @ proportions < _MIN_EXCESS_AGREEMENT:
            return replace(self, proportions=proportions, spatial_weight=0.0, neighbor_beliefs=None)
        nearest = pair_index.nearest_neighbors
        neighbor_beliefs = (
            sum(beliefs.take(neighbors, 0) for neighbors in nearest.T) / nearest.shape[1]
        )
        neighbor_agreement = np.einsum("ij,ij->i", beliefs, neighbor_beliefs)
        chance_agreement = np.einsum("ij,j->i", beliefs, proportions)
        return replace(
            self,
            proportions=proportions,
            spatial_weight=_fit_mixture_weight(chance_agreement, neighbor_agreement)[0],
            neighbor_beliefs=neighbor_beliefs,
        )


def _fit_mixture_weight(independent: Floats, spatial: Floats) -> tuple[float, float]:
    """Return the best weight of the `spatial` likelihoods, and its log-likelihood."""
    log_likelihoods = [
        np.log(independent + weight * (spatial - independent)).sum()
        for weight in _SPATIAL_WEIGHT_GRID
    ]
    best = int(np.argmax(log_likelihoods))
    return float(_SPATIAL_WEIGHT_GRID[best]), float(log_likelihoods[best])
