"""The likelihood of an edge's weight, given that the edge exists.

Log weight is a piecewise-linear function of log distance, plus an effect for each endpoint, plus a
within-community effect, plus Gaussian noise. It is invariant to the unit of the weights.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..arrays import Floats, Ints, sum_products
from ..spatial.pair_index import PairIndex

# Residuals are clipped at this many standard deviations, which bounds the influence of outliers.
_MAX_Z_SCORE = 3.0


@dataclass(frozen=True, eq=False)
class WeightModel:
    """An additive model of log weight. Edges are in the order of `PairIndex.edges`.

    Attributes:
        endpoints: Shape (2, edge_count).
        bands: Shape (edge_count,). The distance band of each edge.
        band_sizes: Shape (band_count,). The number of edges in each band, at least 1.
        distance_offsets: Shape (edge_count,). Log squared distance, standardised in each band.
        residuals: Shape (edge_count,). Log weight less the distance and node effects; it still
            includes `within_effect`.
        node_effects: Shape (node_count,).
        variances: Shape (edge_count,). The noise variance of each edge's band.
        within_effect: The shift of mean log weight within a community; not negative.
    """

    endpoints: Ints
    bands: Ints
    band_sizes: Ints
    distance_offsets: Floats
    residuals: Floats
    node_effects: Floats
    variances: Floats
    within_effect: float = 0.0

    @classmethod
    def fit_null(cls, pair_index: PairIndex) -> Self:
        """Fit the distance and node effects of a weighted graph, without communities."""
        assert pair_index.weights is not None
        bands = pair_index.edge_bands.astype(np.intp)
        distances = np.maximum(pair_index.squared_distances, pair_index.bands.upper_bounds[0])
        log_distances = np.log(distances, dtype=float)
        sizes = np.maximum(np.bincount(bands), 1)
        offsets = log_distances - (np.bincount(bands, log_distances) / sizes)[bands]
        offsets /= np.sqrt(np.bincount(bands, offsets**2) / sizes + 1e-9)[bands]
        # Rounding to float32 makes the result bit-identical under a change of unit.
        relative_weights = (pair_index.weights / pair_index.weights.max()).astype(np.float32)
        model = cls(
            np.ascontiguousarray(pair_index.edges.T, np.intp),
            bands,
            sizes,
            offsets,
            np.log(np.maximum(relative_weights, 1e-30), dtype=float),
            np.zeros(pair_index.node_count),
            np.ones(len(bands)),
        )
        for _ in range(4):
            model = model.fit_parameters(np.zeros(len(bands)))
        return model

    def with_within_effect(self, z_score: float, within_fraction: float) -> Self:
        """Return this null model with an initial effect of `z_score` standard deviations."""
        effect = z_score * float(np.sqrt(self.variances.mean()))
        residuals = self.residuals + effect * within_fraction
        return replace(self, within_effect=effect, residuals=residuals)

    def fit_parameters(self, coassignment: Floats) -> Self:
        """Run one backfitting iteration, given each edge's probability of being within."""
        offsets, precisions = self.distance_offsets, 1 / self.variances
        centered = coassignment - self._average_by_band(coassignment)
        # Without this term, soft labels would inflate the effect.
        bernoulli_variance = coassignment * (1 - coassignment)
        information = sum_products(precisions, centered**2 + bernoulli_variance) + 1e-9
        effect = max(sum_products(precisions * centered, self.residuals) / information, 0.0)

        noise = self.residuals - effect * coassignment
        noise -= self._average_by_band(noise)
        noise -= offsets * self._average_by_band(noise * offsets)
        node_count, weighted_noise = len(self.node_effects), precisions * noise
        gradient = sum(np.bincount(side, weighted_noise, node_count) for side in self.endpoints)
        curvature = sum(np.bincount(side, precisions, node_count) for side in self.endpoints)
        ridge = 2 * precisions.mean()
        step = 0.8 * (gradient - ridge * self.node_effects) / (curvature + ridge)
        noise -= step[self.endpoints[0]] + step[self.endpoints[1]]

        squares = noise**2 + effect**2 * bernoulli_variance
        return replace(
            self,
            residuals=noise + effect * coassignment,
            node_effects=self.node_effects + step,
            variances=self._average_by_band(squares) + 0.1 * squares.mean() + 1e-6,
            within_effect=effect,
        )

    def compute_log_ratios(self) -> Floats:
        """Return each weight's log-likelihood ratio, within to between, shape (edge_count,)."""
        effect, limit = self.within_effect, _MAX_Z_SCORE * np.sqrt(self.variances)
        return effect * np.clip(self.residuals - effect / 2, -limit, limit) / self.variances

    def compute_between_log_likelihood(self) -> float:
        """Return the log-likelihood if all edges were between communities, in nats.

        It is defined so that the likelier hypothesis of each edge is exact despite the clipping.
        """
        is_within = self.residuals > self.within_effect / 2
        squares = (self.residuals - self.within_effect * is_within) ** 2
        deviance = np.sum(squares / self.variances + np.log(self.variances))
        return float(-deviance / 2 - sum_products(self.compute_log_ratios(), is_within))

    def _average_by_band(self, values: Floats) -> Floats:
        """Return, for each edge, the mean of `values` in its band."""
        return (np.bincount(self.bands, values) / self.band_sizes).take(self.bands)
