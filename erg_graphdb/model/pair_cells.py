"""The likelihood ratio of a partition, from a contingency table of node pairs."""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints, Mask

_FACTOR_ITERATION_COUNT = 3
_MIN_Z_SCORE = 3


class PairCells(NamedTuple):
    """Each cell holds edges of equal exposure, or non-edges. Arrays have one value per cell.

    Attributes:
        strata: Each stratum has its own rates.
        labels: Shape (2, cell_count). The labels of both nodes, plus 1. Communities of unequal size
            differ in degree, so each gets a free degree factor; degree alone is then no evidence.
            None without such factors.
        exposures: That of one edge, or the sum over the non-edges.
        edge_counts: 0 for non-edges.
        coassignment: The mean probability that a pair shares a community.
    """

    strata: Ints
    labels: Ints | None
    exposures: Floats
    edge_counts: Ints
    coassignment: Floats

    def compute_gain(self) -> float:
        """Return the nats that separate rates within and between communities gain."""
        strata, coassignment, pooled = (
            self.strata,
            self.coassignment,
            np.ones((1, len(self.strata))),
        )
        _, null_likelihoods, means = self._fit_strata(pooled, strata)
        if self.labels is not None and (is_false := self._find_false_communities(means)).any():
            # Their pairs get strata of their own without a contrast, and so gain nothing.
            is_excluded = is_false[self.labels].any(axis=0)
            strata, coassignment = 2 * strata + is_excluded, coassignment * ~is_excluded
            null_likelihoods = self._fit_strata(pooled, strata)[1]
        classes = np.clip([coassignment, 1 - coassignment], 0, 1)
        rates, likelihoods, _ = self._fit_strata(classes, strata)
        gains = likelihoods - null_likelihoods
        # Half a nat is the expected gain of a stratum's extra parameter under the null.
        return float(np.sum(np.where(rates[0] > rates[1], gains - 0.5, -np.abs(gains))))

    def _count_events(self, means: Floats) -> Floats:
        """Return rows of the expected latent count of each cell, given its edges and a priori."""
        latent = self.edge_counts * means / -np.expm1(-means)
        return np.array([latent, means * np.maximum(self.edge_counts, 1)])

    def _find_false_communities(self, means: Floats) -> Mask:
        """Return, by label + 1, which lack internal edges or have no fewer outgoing ones.

        Such a label marks a kind of node, for example a dead end, and not a community.
        """
        assert self.labels is not None
        is_internal = np.equal(*self.labels) & (self.labels[0] > 0)
        keys, size = (2 * self.labels + is_internal).ravel(), 2 * (self.labels.max() + 1)
        observed, expected = (
            np.bincount(keys, np.tile(values, 2), size).reshape(-1, 2)
            for values in self._count_events(means)
        )
        external_scores, internal_scores = (
            (observed - expected) / np.sqrt(expected * [1, 2] + 1e-9)
        ).T
        is_testable = expected[:, 0] > 4 * _MIN_Z_SCORE**2
        return (internal_scores < -1) | (is_testable & (external_scores > -_MIN_Z_SCORE))

    def _fit_strata(self, classes: Floats, strata: Ints) -> tuple[Floats, Floats, Floats]:
        """Return the rates by class and stratum, the log-likelihoods by stratum, and cell means.

        `classes` has a row of probabilities for each class of pairs.
        """
        strata = (np.cumsum(np.bincount(strata) > 0) - 1)[strata]
        keys = strata + (strata.max() + 1) * np.arange(len(classes))[:, None]
        edges, non_edges = np.flatnonzero(self.edge_counts), np.flatnonzero(self.edge_counts == 0)
        edge_keys, counts = keys[:, edges], classes[:, edges] * self.edge_counts[edges]
        exposures, means, rates, size = self.exposures, self.exposures, None, keys.max() + 1
        for iteration in range(1 + _FACTOR_ITERATION_COUNT * (self.labels is not None)):
            if iteration:
                assert self.labels is not None
                observed, expected = (
                    np.bincount(self.labels.ravel(), np.tile(values, 2)) + 1
                    for values in self._count_events(means)
                )
                exposures = exposures * ((observed / expected) ** 0.7)[self.labels].prod(axis=0)
            weights = classes[:, non_edges] * exposures[non_edges]
            totals = np.bincount(keys[:, non_edges].ravel(), weights.ravel(), size) + 1e-3
            rates = _maximize_likelihood(edge_keys, counts, exposures[edges], totals, rates)
            means = exposures * np.einsum("ij,ij->j", classes, rates[keys]) + 1e-12
        assert rates is not None
        edge_terms = counts * np.log(-np.expm1(-rates[edge_keys] * exposures[edges]))
        likelihoods = np.bincount(edge_keys.ravel(), edge_terms.ravel(), size) - rates * totals
        shape = (len(classes), -1)
        return rates.reshape(shape), likelihoods.reshape(shape).sum(axis=0), means


def _maximize_likelihood(
    keys: Ints, counts: Floats, exposures: Floats, totals: Floats, rates: Floats | None
) -> Floats:
    """Maximise Σ counts · log(1 − exp(−rate · exposures)) − rate · totals by Newton's method.

    `keys` has the index of each count's rate. `rates` is the initial value, if one is known.
    """

    def sum_by_key(values: Floats | float) -> Floats:
        return np.bincount(keys.ravel(), (counts * values).ravel(), len(totals))

    if rates is None:
        rates = (sum_by_key(1) + 1e-9) / (totals + sum_by_key(exposures))
    for _ in range(20):
        means = np.minimum(rates[keys] * exposures, 50)
        slopes = means / np.expm1(means)
        gradient = sum_by_key(slopes) + 1e-9 - rates * totals
        curvature = sum_by_key(slopes * (slopes + means - 1)) + rates * totals
        steps = np.clip(gradient / curvature, -1, 1)
        rates = rates * np.exp(steps)
        if np.abs(steps).max() < 0.01:
            break
    return rates
