"""A gravity model of positive counts: log mean = two node effects + a smooth function of distance.

The counts are zero-truncated Poisson-lognormal. The fit is robust quasi-likelihood on log counts,
by backfitting. Node effects have a Gaussian prior whose mean is linear in the log degree factor,
which carries the information of the pairs without an edge.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from ..arrays import Floats, Ints
from ..spatial.bands import BIN_COUNT
from .poisson_lognormal import compute_moments

_MIN_LOG_MEAN, _GRID_POINTS_PER_NAT = -10.0, 8
_MIN_VARIANCE = 1e-4
_MAX_Z_SCORE = 3.0
_DAMPING, _MAX_STEP = 0.8, 2.0
_MIN_ITERATION_COUNT, _MAX_ITERATION_COUNT, _MAX_EDGE_ITERATIONS = 6, 25, 3_000_000
_BINS_PER_KNOT = 32
_SLOPE_CHANGE_VARIANCE = 1.5e-3
"""The prior variance of the change in the distance curve's slope per knot, at one knot."""


@dataclass(frozen=True, eq=False)
class GravityModel:
    """The fitted parameters. Effects are in nats.

    Attributes:
        node_effects, node_precisions: Shape (node_count,). Posterior means and precisions.
        bin_effects: Shape (BIN_COUNT,). The effect of each distance bin.
        noise_variance: The variance of the lognormal noise.
        prior_variance: The prior variance of a node effect.
    """

    node_effects: Floats
    node_precisions: Floats
    bin_effects: Floats
    noise_variance: float
    prior_variance: float

    @classmethod
    def fit(cls, edges: Ints, bins: Ints, counts: Floats, degree_factors: Floats) -> Self:
        """Fit to `edges`, shape (edge_count, 2), with these distance `bins` and `counts` >= 1."""
        log_counts, log_factors = np.log(counts), np.log(degree_factors)
        endpoints, bins = np.ascontiguousarray(edges.T, np.intp), bins.astype(np.intp)
        spline = _PenalizedSpline.from_bins(bins)
        model = cls(
            np.zeros(len(log_factors)),
            np.ones(len(log_factors)),
            np.full(BIN_COUNT, log_counts.mean()),
            float(log_counts.var()) + _MIN_VARIANCE,
            1.0,
        )
        iteration_count = _MAX_EDGE_ITERATIONS // len(counts)
        for _ in range(np.clip(iteration_count, _MIN_ITERATION_COUNT, _MAX_ITERATION_COUNT)):
            model = model._run_iteration(endpoints, bins, log_counts, log_factors, spline)
        return model

    def predict_log_means(
        self, endpoints: Ints, bins: Ints, counts: Floats
    ) -> tuple[Floats, Floats]:
        """Return the log mean of pairs, shape (pair_count, 2), and the variance of its estimate.

        An edge (`counts` > 0) is predicted without itself, by one Newton step.
        """
        log_means = self._sum_effects(endpoints.T, bins)
        scores, precisions = self._compute_scores(log_means, np.log(counts.clip(1))) * (counts > 0)
        variances = self._compute_variances(endpoints.T, precisions)
        return log_means - (variances * scores).clip(-_MAX_STEP, _MAX_STEP), variances

    def _sum_effects(self, endpoints: Ints, bins: Ints) -> Floats:
        return self.node_effects.take(endpoints).sum(axis=0) + self.bin_effects.take(bins)

    def _compute_variances(self, endpoints: Ints, precisions: Floats) -> Floats:
        """Return the variance of each pair's two node effects, without its own `precisions`."""
        remaining = self.node_precisions.take(endpoints) - precisions
        return np.sum(1 / remaining.clip(1 / self.prior_variance), axis=0)

    def _compute_scores(self, log_means: Floats, log_counts: Floats) -> Floats:
        """Return rows of each count's Huber quasi-score by log mean, and its information."""
        offsets = (log_means - _MIN_LOG_MEAN).clip(0) * _GRID_POINTS_PER_NAT
        indices = offsets.astype(np.intp)
        grid = _MIN_LOG_MEAN + np.arange(indices.max(initial=0) + 2) / _GRID_POINTS_PER_NAT
        means, centers, variances = compute_moments(grid, self.noise_variance)
        increments = np.diff(centers)
        slopes, variances = increments * _GRID_POINTS_PER_NAT, variances[:-1]
        residuals = log_counts - centers[indices] - (offsets - indices) * increments[indices]
        # The second term admits the next count, which is many deviations from a mean near 1.
        limits = (_MAX_Z_SCORE * np.sqrt(variances) + 1 / means[:-1])[indices]
        weights = (slopes / variances)[indices] * limits / np.maximum(np.abs(residuals), limits)
        return np.array([weights * residuals, weights * slopes[indices]])

    def _run_iteration(
        self,
        endpoints: Ints,
        bins: Ints,
        log_counts: Floats,
        log_factors: Floats,
        spline: _PenalizedSpline,
    ) -> Self:
        scores, precisions = self._compute_scores(self._sum_effects(endpoints, bins), log_counts)
        bin_steps = spline.compute_step(
            self.bin_effects, *(np.bincount(bins, x, BIN_COUNT) for x in (scores, precisions))
        )
        scores -= precisions * bin_steps[bins]

        gradients, information = (
            np.sum([np.bincount(side, values, len(log_factors)) for side in endpoints], axis=0)
            for values in (scores, precisions)
        )
        information = information + 1e-9
        prior_means, prior_variance = _fit_prior(
            self.node_effects + gradients / information,
            1 / information,
            log_factors,
            self.prior_variance,
        )
        node_precisions = information + 1 / prior_variance
        gradients = gradients - (self.node_effects - prior_means) / prior_variance
        node_steps = (_DAMPING * gradients / node_precisions).clip(-_MAX_STEP, _MAX_STEP)
        scores -= precisions * node_steps.take(endpoints).sum(axis=0)
        model = replace(
            self,
            node_effects=self.node_effects + node_steps,
            node_precisions=node_precisions,
            bin_effects=self.bin_effects + bin_steps,
            prior_variance=prior_variance,
        )

        # One scoring step on the noise variance. Fitting the nodes deflates the scores' variance.
        precisions /= 1 + precisions * model._compute_variances(endpoints, precisions)
        step = np.sum(scores**2 - precisions) / (precisions @ precisions + 1e-9)
        variance = np.clip(self.noise_variance + step, *self.noise_variance * np.array([0.1, 2]))
        return replace(model, noise_variance=max(float(variance), _MIN_VARIANCE))


@dataclass(frozen=True)
class _PenalizedSpline:
    """A piecewise-linear function of the distance bin, with a penalty on changes of slope."""

    knots: Ints
    basis: sparse.csr_array
    penalty: Floats

    @classmethod
    def from_bins(cls, bins: Ints) -> Self:
        intervals = np.flatnonzero(np.bincount(bins // _BINS_PER_KNOT))
        knots = np.union1d(intervals, intervals + 1)
        offsets = np.interp(np.arange(BIN_COUNT) / _BINS_PER_KNOT, knots, np.arange(len(knots)))
        lower = offsets.astype(np.intp).clip(max=len(knots) - 2)
        identity, fractions = sparse.eye_array(len(knots), format="csr"), (offsets - lower)[:, None]
        basis = identity[lower] * (1 - fractions) + identity[lower + 1] * fractions
        widths = np.diff(knots)[:, None]
        changes = np.diff(np.diff(np.eye(len(knots)), axis=0) / widths, axis=0)
        variances = _SLOPE_CHANGE_VARIANCE * (widths[1:] + widths[:-1]) / 2
        return cls(knots * _BINS_PER_KNOT, basis.tocsr(), changes.T @ (changes / variances))

    def compute_step(self, values: Floats, gradients: Floats, information: Floats) -> Floats:
        """Return the Newton step of `values`. All arrays have shape (BIN_COUNT,)."""
        hessian = (self.basis.T @ (self.basis * information[:, None])).toarray() + self.penalty
        gradient = self.basis.T @ gradients - self.penalty @ values[self.knots]
        # The ridge damps the knots that no count determines.
        return self.basis @ np.linalg.solve(hessian + 0.1 * np.eye(len(hessian)), gradient)


def _fit_prior(
    estimates: Floats, variances: Floats, covariates: Floats, prior_variance: float
) -> tuple[Floats, float]:
    """Regress noisy `estimates` on `covariates`; return the fit and its residual variance."""
    weights = 1 / (variances + prior_variance)
    covariates = covariates - np.average(covariates, weights=weights)
    slope = (weights * covariates) @ estimates / (weights @ covariates**2 + 1)
    means = np.average(estimates, weights=weights) + slope * covariates
    excess = np.average((estimates - means) ** 2 - variances, weights=weights**2)
    return means, max(float(excess), prior_variance / 4, _MIN_VARIANCE)
