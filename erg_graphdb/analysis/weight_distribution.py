"""The distribution of an edge's weight under the null model, given that the edge exists.

A gravity model gives each weight a normal score. Real noise is not exactly Poisson-lognormal, so
the median and the spread on each side of those scores are then estimated as functions of the
prediction, from the central 90% of the edges: an empirical null distribution.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtr, ndtri

from ..arrays import Floats, Ints
from ..model.block_model import BlockModel
from ..spatial.bands import BIN_COUNT, assign_bins
from .gravity_model import GravityModel
from .poisson_lognormal import compute_moments, compute_normal_scores

_STEPS_PER_NAT = 128
_KNOT_COUNT, _MIN_EDGES_PER_KNOT = 24, 500
_MAX_CALIBRATION_EDGE_COUNT = 100_000
_TAIL_FRACTION = 0.05
_MIN_SCALE = 0.1
_MAX_RATIO_QUANTILE = 0.997
"""Ratios of weight to prediction are capped here, so that one outlier changes no expectation."""
_DISCRETE_COUNT = 3
"""Larger counts are treated as continuous in the null distribution of tail probabilities."""
_CALIBRATION_THRESHOLD = 2.5
"""About two standard errors of a median or a scale, times the root of the sample size."""
_MIN_RELATIVE_RESOLUTION = 1e-15


class WeightTables(NamedTuple):
    """Tables whose row for a pair is the sum of the steps of its two nodes and its distance bin.

    Attributes:
        node_steps, bin_steps: By node and by distance bin.
        means: The mean weight of an edge.
        tails, masses: A column for each of the smallest weights: its upper tail probability and
            its probability. The last column is for all larger weights, whose tail probabilities
            are uniform below the one given.
    """

    node_steps: Ints
    bin_steps: Ints
    means: Floats
    tails: Floats
    masses: Floats

    @classmethod
    def from_constant(cls, node_count: int, weight: float) -> Self:
        """Create the tables of a graph whose edges all have `weight`."""
        steps = np.zeros(node_count, np.int32), np.zeros(BIN_COUNT, np.int32)
        return cls(*steps, np.array([float(weight)]), *np.array([[[1.0, 0]]] * 2))


@dataclass(frozen=True, eq=False)
class WeightDistribution:
    """A gravity model of the weights, in units of `resolution`, and its calibration.

    Attributes:
        resolution: The spacing of the possible weights: 1 for counts, about 0 for measurements.
        knots: Shape (knot_count,). The predicted log means at which the calibration is given.
        medians, lower_scales, upper_scales: By knot, those of the normal scores.
        smearing: By knot, the observed total weight over the model's (Duan's smearing estimate).
    """

    gravity: GravityModel
    resolution: float
    knots: Floats
    medians: Floats
    lower_scales: Floats
    upper_scales: Floats
    smearing: Floats

    @classmethod
    def fit(cls, null: BlockModel) -> Self:
        """Fit to the edges of `null`, whose weights must vary."""
        index, weights = null.pair_index, null.pair_index.weights
        assert weights is not None
        # Sums of equal decimal fractions differ in their last bits; that is not the resolution.
        values = np.unique(weights)
        gaps = np.diff(values, prepend=0)
        resolution = max(gaps[gaps > 1e-12 * values].min(), _MIN_RELATIVE_RESOLUTION * values[-1])
        bins, counts = assign_bins(index.squared_distances), (weights / resolution).clip(1)
        gravity = GravityModel.fit(index.edges, bins, counts, null.degree_factors)

        log_means, variances = gravity.predict_log_means(index.edges, bins, counts)
        groups = _assign_knots(log_means)
        sizes, means = np.bincount(groups), _compute_means(gravity, log_means)
        limits = pd.Series(counts / means).groupby(groups).quantile(_MAX_RATIO_QUANTILE).to_numpy()
        capped_counts = np.minimum(counts, limits[groups] * means)
        smearing = np.bincount(groups, capped_counts) / np.bincount(groups, means)
        # The sample is stratified, so that each group keeps enough edges.
        rng = np.random.default_rng(0)
        sample = rng.random(len(groups)) * sizes[groups] * len(sizes) < _MAX_CALIBRATION_EDGE_COUNT
        variances = variances[sample] + gravity.noise_variance
        bounds = compute_normal_scores(counts[sample], log_means[sample], variances)
        calibration = _calibrate_scores(
            ndtri(rng.uniform(*np.sort(ndtr(bounds), 0))), groups[sample]
        )
        knots = np.bincount(groups, log_means) / sizes
        return cls(gravity, resolution, knots, *calibration, smearing)

    def tabulate(self) -> WeightTables:
        """Return the distribution of any pair's weight as tables for Numba kernels."""
        nodes, bins = self.gravity.node_effects, self.gravity.bin_effects
        node_steps, bin_steps = (
            np.rint((effects - effects.min()) * _STEPS_PER_NAT).astype(np.int32)
            for effects in (nodes, bins)
        )
        grid = np.arange(2 * node_steps.max() + bin_steps.max() + 1) / _STEPS_PER_NAT
        grid += 2 * nodes.min() + bins.min()
        counts = np.tile(np.arange(1.0, _DISCRETE_COUNT + 1), len(grid))
        variances = np.full(len(counts), 2 * np.median(1 / self.gravity.node_precisions))
        scores = self._compute_scores(counts, grid.repeat(_DISCRETE_COUNT), variances)
        at_least, above = ndtr(-scores).reshape(2, len(grid), _DISCRETE_COUNT)
        tails = np.column_stack([(at_least + above) / 2, above[:, -1]])
        masses = np.column_stack([at_least - above, above[:, -1]])
        return WeightTables(node_steps, bin_steps, self.compute_means(grid), tails, masses)

    def predict_log_means(
        self, endpoints: Ints, bins: Ints, weights: Floats
    ) -> tuple[Floats, Floats]:
        """See `GravityModel.predict_log_means`. `weights` is 0 for a pair without an edge."""
        return self.gravity.predict_log_means(endpoints, bins, weights / self.resolution)

    def compute_means(self, log_means: Floats) -> Floats:
        """Return the mean weight of edges with these predicted `log_means`."""
        smearing = np.interp(log_means, self.knots, self.smearing)
        return self.resolution * smearing * _compute_means(self.gravity, log_means)

    def compute_log_tails(
        self, log_means: Floats, variances: Floats, weights: Floats, *, is_upper: bool
    ) -> Floats:
        """Return the log probability of a weight above, or below, each positive one of `weights`.

        Half the probability of the weight itself is included (the mid-p value of a count).
        """
        scores = self._compute_scores((weights / self.resolution).clip(1), log_means, variances)
        return np.logaddexp(*log_ndtr(-scores if is_upper else scores)) - np.log(2)

    def _compute_scores(self, counts: Floats, log_means: Floats, variances: Floats) -> Floats:
        """Return the calibrated `compute_normal_scores`."""
        scores = compute_normal_scores(counts, log_means, variances + self.gravity.noise_variance)
        medians, lower_scales, upper_scales = (
            np.interp(log_means, self.knots, values)
            for values in (self.medians, self.lower_scales, self.upper_scales)
        )
        scores -= medians
        return scores / np.where(scores > 0, upper_scales, lower_scales)


def _compute_means(gravity: GravityModel, log_means: Floats) -> Floats:
    # The knots are multiples of 0.1, so that no mean depends on the other `log_means`.
    grid = 0.1 * np.arange(log_means.min(initial=0) // 0.1, 10 * log_means.max(initial=0) + 2)
    means = compute_moments(grid, gravity.noise_variance).means
    return np.exp(np.interp(log_means, grid, np.log(means)))


def _calibrate_scores(scores: Floats, groups: Ints) -> tuple[Floats, Floats, Floats]:
    """Return the median and the two scales of `scores` in each of `groups`.

    Each is shrunk towards that of all scores, and that towards the standard normal distribution's.
    """
    fractions, series = [0.5, _TAIL_FRACTION, 1 - _TAIL_FRACTION], pd.Series(scores.clip(-8, 8))
    parameters = np.array([0.0, 1, 1])
    for grouped in (series.groupby(np.zeros_like(groups)), series.groupby(groups)):
        estimates = grouped.quantile(fractions).to_numpy(copy=True).reshape(-1, 3)
        estimates[:, 1:] = (estimates[:, 1:] - estimates[:, :1]) / ndtri(fractions[1:])
        departures = estimates - parameters
        thresholds = _CALIBRATION_THRESHOLD**2 / grouped.size().to_numpy()[:, None]
        parameters = estimates - departures * thresholds / np.maximum(departures**2, thresholds)
    medians, lower_scales, upper_scales = parameters.T
    return medians, lower_scales.clip(_MIN_SCALE), upper_scales.clip(_MIN_SCALE)


def _assign_knots(predictions: Floats) -> Ints:
    """Cut `predictions` into intervals of equal width, merged until each holds enough edges."""
    counts, bounds = np.histogram(predictions, _KNOT_COUNT)
    cuts, previous_rank = [], 0
    for rank, bound in zip(np.cumsum(counts).tolist(), bounds[1:], strict=True):
        if min(rank - previous_rank, len(predictions) - rank) >= _MIN_EDGES_PER_KNOT:
            cuts.append(bound)
            previous_rank = rank
    return np.searchsorted(cuts, predictions, "right")
