"""The zero-truncated Poisson-lognormal distribution.

A count is Poisson with mean exp(log_mean + noise), where the noise is Gaussian, and is observed
only if it is positive. Large counts are lognormal, so the distribution also fits measurements.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import log_ndtr, ndtri_exp

from ..arrays import Floats

_QUADRATURE_POINTS, _QUADRATURE_WEIGHTS = hermegauss(21)
_NEWTON_ITERATION_COUNT = 5


class Moments(NamedTuple):
    """The mean of the count, and the mean and variance of its logarithm."""

    means: Floats
    log_count_means: Floats
    log_count_variances: Floats


def compute_moments(log_means: Floats, noise_variance: float) -> Moments:
    """Return the moments at each of `log_means`, by quadrature and the delta method."""
    rates = np.exp(log_means[:, None] + np.sqrt(noise_variance) * _QUADRATURE_POINTS)
    probabilities = -np.expm1(-rates)
    means = rates / probabilities
    # The squared coefficient of variation of a zero-truncated Poisson count.
    variances = (1 - means * np.exp(-rates)).clip(0) / means
    log_counts = np.log(means) - variances / 2
    weights = probabilities * _QUADRATURE_WEIGHTS
    centers = np.average(log_counts, 1, weights)
    variances += (log_counts - centers[:, None]) ** 2
    return Moments(np.average(means, 1, weights), centers, np.average(variances, 1, weights))


def compute_normal_scores(counts: Floats, log_means: Floats, noise_variances: Floats) -> Floats:
    """Return the normal quantiles of P(X < count) and P(X <= count), shape (2, len(counts))."""
    log_positive = log_ndtr(-_approximate_scores(np.ones(len(counts)), log_means, noise_variances))
    scores = np.array([_approximate_scores(counts + k, log_means, noise_variances) for k in (0, 1)])
    is_truncated = log_positive < -1e-100
    log_tails = log_ndtr(-scores[:, is_truncated]) - log_positive[is_truncated]
    scores[:, is_truncated] = -ndtri_exp(np.minimum(log_tails, -1e-300))
    return scores


def _approximate_scores(counts: Floats, log_means: Floats, noise_variances: Floats) -> Floats:
    """Return the normal quantile of P(X < count) without truncation.

    X >= count if a log-gamma variable with shape `count`, less the noise, is below `log_mean`.
    This is the saddlepoint approximation r* for that sum, which does not underflow in the tails.
    """
    gaps, ratios = log_means - np.log(counts), noise_variances * counts
    # r* has a removable singularity where the gap is 0.
    gaps = np.copysign(np.maximum(np.abs(gaps), 1e-3 * np.sqrt((1 + ratios) / counts)), gaps)
    # Solve u + ratio * expm1(u) = gap. The function is convex, so start above its root.
    roots = np.minimum(gaps / (1 + ratios), np.log1p(gaps.clip(0) / ratios))
    for _ in range(_NEWTON_ITERATION_COUNT):
        excess = np.expm1(roots)
        roots -= (roots + ratios * excess - gaps) / (1 + ratios * (excess + 1))
    excess = np.expm1(roots)
    deviance_roots = np.sign(gaps) * np.sqrt(counts * (2 * (excess - roots) + ratios * excess**2))
    wald_statistics = excess * np.sqrt(counts * (1 + ratios * (excess + 1)))
    return -deviance_roots - np.log(wald_statistics / deviance_roots) / deviance_roots
