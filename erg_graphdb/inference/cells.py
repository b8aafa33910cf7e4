"""Initial beliefs: random, or from the common-neighbour counts within each cell."""

import numpy as np

from ..arrays import Floats
from ..model.triangles import TriangleStatistic
from ..spatial.pairs import build_pair_list
from .belief_propagation import Beliefs, MarkovField, propagate_beliefs

# The pairs of a cell share common neighbours, so their evidence is correlated and is tempered.
_TEMPERING = 0.5


def create_random_beliefs(
    node_count: int, community_count: int, rng: np.random.Generator
) -> Floats:
    """Return near-uniform marginals, shape (node_count, community_count), to break symmetry."""
    return (1 + rng.random((node_count, community_count), np.float32)) / (1.5 * community_count)


def initialize_cell_beliefs(
    triangles: TriangleStatistic, ratios: Floats, marginals: Floats
) -> Floats:
    """Update `marginals` within each sampled cell from its edges and common-neighbour counts.

    `ratios` has shape (entry_count,); `marginals` and the result, (node_count, community_count).
    """
    node_count, k = marginals.shape
    # The Gaussian log-likelihood ratio of each residual, whose two means differ by `shifts`.
    shifts = triangles.estimate_contrast(k) ** 2 / k * triangles.residual_scales
    centered = triangles.residuals - shifts * (k - 2) / (2 * k)
    log_ratios = shifts * centered / (triangles.residual_variances + 1e-9)
    evidence = np.clip(_TEMPERING * log_ratios + np.log(ratios[triangles.entries]), -4, 4)
    pairs, entries = build_pair_list(node_count, triangles.endpoints)
    cell_ratios = np.empty(pairs.entry_count, np.float32)
    cell_ratios[entries] = np.exp(evidence)[:, None]
    beliefs = Beliefs.from_marginals(marginals, pairs)
    field = MarkovField(pairs, cell_ratios, np.ones((1, k), np.float32))
    propagate_beliefs(field, beliefs, 5, active=np.diff(pairs.indptr) > 0)
    return _TEMPERING * beliefs.marginals + (1 - _TEMPERING) * marginals
