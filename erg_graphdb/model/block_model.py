"""A spatial degree-corrected stochastic block model, and its maximum-likelihood fit.

Nodes with degree factors s and t have a latent Poisson count with mean s·t·rate, and an edge if it
is positive. The rate depends on their distance band and on whether they share a community. The
null model has one community. Degree correction follows Karrer and Newman, "Stochastic blockmodels
and community structure in networks" (2011); the spatial kernels follow Abbe, Baccelli and
Sankararaman, "Community detection on Euclidean random graphs" (2021).

`coassignment` always has shape (entry_count,): for each entry of the pair list, the probability
that its nodes share a community. None means that all pairs do.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..arrays import Floats, Ints, Mask
from ..parallel import map_chunks
from ..spatial.pair_codes import (
    LEVEL_STRIDE,
    LEVELS_PER_DOUBLING,
    decode_multiplicities,
    pack_code_table,
    unpack_code_table,
)
from ..spatial.pair_index import PairIndex
from .pair_sums import count_entries, look_up_entries, sum_moments, sum_probabilities
from .weights import WeightModel

# Degree factors are quantised to levels, so that the fit runs on small tables of pair counts.
_UNIT_LEVEL, _LEVEL_COUNT = 32, 88
# These bounds keep a single exceptional pair from having unbounded influence.
_MIN_RATE, _MAX_RATE = 1e-12, 7.0
MAX_LIKELIHOOD_RATIO = 1000.0
# Rates are fitted to a sample of the entries, which is larger where all have a coassignment.
_MAX_FITTED_ENTRY_COUNT, _MAX_RATE_ENTRY_COUNT = 100_000, 400_000
# Pseudo-counts that shrink the within/between ratio of each band towards the shared ratio.
_WEAK_SHRINKAGE, _FULL_SHRINKAGE = 2.0, 1e6
# A node is a low-degree outlier if its expected degree exceeds RATIO * observed + MARGIN.
_OUTLIER_RATIO, _OUTLIER_MARGIN = 2, 15


@dataclass(frozen=True, eq=False)
class BlockModel:
    """The parameters of the edge likelihood. Instances are immutable.

    Attributes:
        pair_index: The graph that the model is fitted to.
        within_rates, between_rates: Shape (band_count,). Poisson rates for unit degree factors.
        degree_factors: Shape (node_count,).
        base_factors: Shape (node_count,). The factors without degree correction: 1, except for
            low-degree outliers.
        weight_model: The likelihood of the edge weights; None for an unweighted graph.
        factor_cost: The description length of `degree_factors` in nats; 0 without correction.
    """

    pair_index: PairIndex
    within_rates: Floats
    between_rates: Floats
    degree_factors: Floats
    base_factors: Floats
    weight_model: WeightModel | None
    factor_cost: float = 0.0

    @classmethod
    def fit_null(cls, pair_index: PairIndex) -> Self:
        """Fit the model with one community, in which only distance and degree matter."""
        rates, ones = np.full(len(pair_index.bands), 0.1), np.ones(pair_index.node_count)
        weight_model = None if pair_index.weights is None else WeightModel.fit_null(pair_index)
        nodes = select_fit_nodes(pair_index)
        initial = cls(pair_index, rates, rates, ones, ones, weight_model)
        return initial._downweight_degree_outliers(nodes).fit_parameters(None, nodes)

    @cached_property
    def level_offsets(self) -> Ints:
        """Shape (node_count,). Entry (i, j) has table index code + offsets[i] + offsets[j]."""
        level = np.rint(LEVELS_PER_DOUBLING * np.log2(self.degree_factors)) + _UNIT_LEVEL
        return np.clip(level, 0, _LEVEL_COUNT - 1).astype(np.uint32) * np.uint32(LEVEL_STRIDE)

    @property
    def quantized_factors(self) -> Floats:
        """Shape (node_count,). The degree factors as the likelihood uses them."""
        return 2 ** ((self.level_offsets / LEVEL_STRIDE - _UNIT_LEVEL) / LEVELS_PER_DOUBLING)

    @cached_property
    def exposures(self) -> Floats:
        """Shape (level_count, 1). The product s·t·multiplicity at each level of a table."""
        max_level = (2 * int(self.level_offsets.max()) + self.pair_index.max_code) // LEVEL_STRIDE
        return 2 ** ((np.arange(max_level + 1)[:, None] - 2 * _UNIT_LEVEL) / LEVELS_PER_DOUBLING)

    @cached_property
    def expected_degrees(self) -> Floats:
        """Shape (node_count,). The sum of each node's between-community edge probabilities."""
        pairs, offsets = self.pair_index.pairs, self.level_offsets
        probabilities = -np.expm1(-self.exposures * self.between_rates)
        table, degrees = pack_code_table(probabilities, probabilities), np.empty(len(offsets))
        multiplicities = decode_multiplicities(np.arange(self.pair_index.max_code + 1))
        arguments = (pairs, offsets, table, multiplicities, degrees)
        map_chunks(sum_probabilities, len(offsets), pairs.entry_count, *arguments)
        return degrees

    @cached_property
    def edge_probabilities(self) -> Floats:
        """Shape (edge_count,). The between-community (or null) probability of each edge."""
        factors, edges = self.quantized_factors, self.pair_index.edges
        rates = self.between_rates[self.pair_index.edge_bands]
        return -np.expm1(-rates * factors[edges[:, 0]] * factors[edges[:, 1]])

    def mark_long_edges(self) -> Mask:
        """Return which edges are less likely than between two nodes anywhere on the map."""
        pair_index = self.pair_index
        density = 2 * len(pair_index.edges) / pair_index.node_count**2
        return (self.between_rates < density)[pair_index.edge_bands]

    def compute_likelihood_ratios(self) -> Floats:
        """Return P(observation | within) / P(observation | between) for each pair list entry."""
        within, between = self.exposures * self.within_rates, self.exposures * self.between_rates
        bound = np.log(MAX_LIKELIHOOD_RATIO)
        table = pack_code_table(
            np.exp(np.clip(between - within, -bound, bound)),
            np.minimum(np.expm1(-within) / np.expm1(-between), MAX_LIKELIHOOD_RATIO),
        )
        pairs, offsets = self.pair_index.pairs, self.level_offsets
        ratios = np.empty(pairs.entry_count, np.float32)
        map_chunks(look_up_entries, len(offsets), len(ratios), pairs, offsets, table, ratios)
        if self.weight_model is not None:
            forward, backward = self.pair_index.edge_entries.T.astype(np.intp)
            log_ratios = np.clip(self.weight_model.compute_log_ratios(), -2 * bound, 2 * bound)
            edge_ratios = ratios.take(forward) * np.exp(log_ratios, dtype=np.float32)
            edge_ratios = np.clip(edge_ratios, 1 / MAX_LIKELIHOOD_RATIO, MAX_LIKELIHOOD_RATIO)
            ratios[forward] = ratios[backward] = edge_ratios
        return ratios

    def compute_between_log_likelihood(self) -> float:
        """Return the log-likelihood if no pair shared a community, less `factor_cost`, in nats."""
        counts = self.count_pairs(None, np.arange(self.pair_index.node_count))[0]
        means = self.exposures * self.between_rates
        total = float(
            np.sum(counts[..., 1] * np.log(-np.expm1(-means)) - counts[..., 0] * means) / 2
        )
        if self.weight_model is not None:
            total += self.weight_model.compute_between_log_likelihood()
        return total - self.factor_cost

    def without_degree_correction(self) -> Self:
        """Return a copy that uses `base_factors`."""
        return replace(self, degree_factors=self.base_factors, factor_cost=0.0)

    def with_rates(self, within_rates: Floats, between_rates: Floats) -> Self:
        """Return a copy with these rates, clipped so that the model is assortative."""
        within_rates = np.clip(within_rates, _MIN_RATE, _MAX_RATE)
        between_rates = np.clip(between_rates, within_rates / MAX_LIKELIHOOD_RATIO, within_rates)
        return replace(self, within_rates=within_rates, between_rates=between_rates)

    def with_contrast(
        self, contrast: float, within_fraction: float, weight_effect: float = 0.0
    ) -> Self:
        """Split this null model's edge probability m into f (within) and g (between).

        Args:
            contrast: (f − g) / min(m, 1 − m).
            within_fraction: The fraction of pairs that share a community.
            weight_effect: The within-community shift of log weight, in standard deviations.
        """
        mean = -np.expm1(-self.between_rates)
        max_gap = 0.95 * np.minimum(mean / within_fraction, (1 - mean) / (1 - within_fraction))
        gap = np.minimum(contrast * np.minimum(mean, 1 - mean), max_gap)
        within, between = mean + gap * (1 - within_fraction), mean - gap * within_fraction
        weight_model = self.weight_model and self.weight_model.with_within_effect(
            weight_effect, within_fraction
        )
        model = replace(self, weight_model=weight_model)
        return model.with_rates(-np.log1p(-within), -np.log1p(-between))

    def compute_edge_probabilities(self, endpoints: Ints) -> Floats:
        """Return the between-community (or null) edge probability of any pairs of nodes.

        `endpoints` has shape (pair_count, 2). The probability is 0 beyond the longest edge.
        """
        bands = self.pair_index.bands
        distances = self.pair_index.measure_pairs(endpoints)
        rates = self.between_rates[bands.assign_bands(distances)]
        rates = np.where(distances <= bands.upper_bounds[-1], rates, 0)
        return -np.expm1(-rates * self.quantized_factors[endpoints].prod(axis=1))

    def compute_log_transition_probabilities(self, endpoints: Ints) -> Floats:
        """For each row (i, j), return the log fraction of i's expected edges that go to j."""
        nodes, inverse = np.unique(endpoints[:, 0], return_inverse=True)
        expected_degrees = self._compute_degree_moments(None, nodes)[1]
        probability = np.clip(self.compute_edge_probabilities(endpoints), _MIN_RATE, 1 - _MIN_RATE)
        return np.log(-np.log1p(-probability) / expected_degrees[inverse])

    def count_pairs(self, coassignment: Floats | None, nodes: Ints) -> Floats:
        """Count the entries of `nodes` by (within or between, level, band, is_edge)."""
        counts = np.zeros((2, len(self.exposures) * LEVEL_STRIDE))
        pairs = self.pair_index.pairs
        count_entries(pairs, self.level_offsets, nodes, _to_array(coassignment), counts)
        return unpack_code_table(counts, len(self.within_rates))

    def fit_parameters(
        self, coassignment: Floats | None, nodes: Ints, *, shared_contrast: bool = False
    ) -> Self:
        """Return the model after one M-step.

        Args:
            coassignment: Read only at the entries of `nodes`.
            nodes: The nodes whose pairs are used. Degree factors are fitted only if these are all
                nodes or `coassignment` is None.
            shared_contrast: Whether all bands have the same within/between ratio.
        """
        shrinkage = _FULL_SHRINKAGE if shared_contrast else _WEAK_SHRINKAGE
        has_all_pairs = coassignment is None or len(nodes) == len(self.degree_factors)
        nodes = nodes[:: 1 + self._estimate_entry_count(nodes) // _MAX_RATE_ENTRY_COUNT].copy()
        model = self.without_degree_correction()._fit_rates(coassignment, nodes, shrinkage)
        factor_variance = model._estimate_factor_variance(coassignment, nodes)
        if factor_variance > 0 and has_all_pairs:
            model = self if self.factor_cost else model
            for _ in range(1 if self.factor_cost else 6):
                model = model._fit_degree_factors(coassignment, factor_variance)
                model = model._fit_rates(coassignment, nodes, shrinkage)
        if self.weight_model is not None and coassignment is not None:
            edge_coassignment = coassignment[self.pair_index.edge_entries[:, 0]]
            model = replace(model, weight_model=self.weight_model.fit_parameters(edge_coassignment))
        return model

    def refit_rates(self, pair_index: PairIndex, coassignment: Floats | None) -> Self:
        """Fit only the rates, on `select_fit_nodes`, to the same pairs in other bands."""
        rates = np.ones(len(pair_index.bands))
        model = replace(self, pair_index=pair_index, within_rates=rates, between_rates=rates)
        return model._fit_rates(coassignment, select_fit_nodes(pair_index), _WEAK_SHRINKAGE)

    def compute_factor_corrections(self, coassignments: Iterable[Floats]) -> Floats:
        """Return the log-likelihood gained by integrating out each node's own degree factor.

        The fitted factor suits the node's current label, and so favours it if communities differ in
        size. `coassignments` has one array for each label that the entries' source could take. The
        result has shape (node_count, label_count).
        """
        nodes, shape = np.arange(len(self.degree_factors)), 1 / (self.degree_factors.var() + 1e-3)
        moments = np.stack([self._compute_degree_moments(each, nodes) for each in coassignments], 2)
        latent, expected = moments[0].mean(axis=1, keepdims=True), moments[1]
        exposures = expected / self.quantized_factors[:, None]
        return expected - (latent + shape) * np.log(exposures + shape / self.base_factors[:, None])

    def _estimate_entry_count(self, nodes: Ints) -> int:
        return self.pair_index.pairs.entry_count * len(nodes) // self.pair_index.node_count

    def _downweight_degree_outliers(self, nodes: Ints) -> Self:
        """Shrink the factors of nodes that lie next to a dense cluster without edges to it.

        A default location produces such a cluster. These nodes are too rare to appear in `nodes`,
        but their non-edges would force one label on the whole cluster.
        """
        pair_counts = np.diff(self.pair_index.pairs.indptr)
        dense_nodes = np.flatnonzero(pair_counts > pair_counts.mean() + _OUTLIER_MARGIN)
        if not len(dense_nodes):
            return self
        model = self._fit_rates(None, nodes, _WEAK_SHRINKAGE)
        latent, expected, _ = model._compute_degree_moments(None, dense_nodes)
        is_outlier = expected > _OUTLIER_RATIO * latent + _OUTLIER_MARGIN
        factors = self.degree_factors.copy()
        factors[dense_nodes[is_outlier]] = (latent[is_outlier] + 1) / expected[is_outlier]
        return replace(self, degree_factors=factors, base_factors=factors)

    def _fit_rates(self, coassignment: Floats | None, nodes: Ints, shrinkage: float) -> Self:
        counts, exposures = self.count_pairs(coassignment, nodes), self.exposures[:, 0]
        non_edge_exposure = np.einsum("glb,l->gb", counts[..., 0], exposures / 2) + 0.01
        shape, cells = non_edge_exposure.shape, np.nonzero(counts[..., 1])
        edges, exposures = counts[..., 1][cells] / 2, exposures[cells[1]]
        keys = cells[0] * shape[1] + cells[2]

        def sum_by_rate(values: Floats) -> Floats:
            return np.bincount(keys, values, non_edge_exposure.size).reshape(shape)

        total_exposure = non_edge_exposure + sum_by_rate(edges * exposures)
        rates = np.minimum(np.log1p((sum_by_rate(edges) + 0.01) / non_edge_exposure), _MAX_RATE)
        # EM on the zero-truncated Poisson count of each edge.
        for _ in range(6):
            means = exposures * rates.take(keys)
            latent = sum_by_rate(edges * means / -np.expm1(-means)) + 0.01
            rates = np.minimum(latent / total_exposure, _MAX_RATE)
        if coassignment is None:
            return self.with_rates(rates[0], rates[0])
        # Fit a rank-one model, group effect times band effect, and shrink each band towards it.
        group_effects = np.ones((2, 1))
        for _ in range(12):
            band_effects = latent.sum(axis=0) / np.sum(group_effects * total_exposure, axis=0)
            group_effects = (latent.sum(axis=1) / (total_exposure @ band_effects))[:, None]
        prior_exposure = shrinkage / (group_effects * band_effects)
        within, between = (latent + shrinkage) / (total_exposure + prior_exposure)
        pooled = latent.sum(axis=0) / total_exposure.sum(axis=0)
        return self.with_rates(*np.where(within > between, [within, between], pooled))

    def _compute_degree_moments(self, coassignment: Floats | None, nodes: Ints) -> Floats:
        """Return rows of latent degree, expected degree, and the variance of their difference."""
        tables = np.empty((len(self.exposures) * LEVEL_STRIDE, 2, 3), np.float32)
        for group, rates in enumerate((self.within_rates, self.between_rates)):
            means, zero = self.exposures * rates, np.zeros(1)
            latent = means / -np.expm1(-means)
            tables[:, group, 0] = pack_code_table(zero, latent)
            tables[:, group, 1] = pack_code_table(means, means)
            tables[:, group, 2] = pack_code_table(zero, latent * (latent - means))
        moments = np.zeros((3, len(nodes)))
        pairs, offsets = self.pair_index.pairs, self.level_offsets
        work = self._estimate_entry_count(nodes)
        arguments = (pairs, offsets, nodes, _to_array(coassignment), tables, moments)
        map_chunks(sum_moments, len(nodes), work, *arguments)
        return moments

    def _estimate_factor_variance(self, coassignment: Floats | None, nodes: Ints) -> float:
        """Return the variance of the degree factors, or 0 without significant overdispersion."""
        latent, expected, variance = self._compute_degree_moments(coassignment, nodes)
        excess = np.sum((latent - expected) ** 2 - variance)
        factor_variance = excess / max(np.sum((variance + variance.mean()) ** 2) / 4, 1e-9)
        is_significant = excess > 4 * np.sqrt(2 * np.sum(variance**2))
        return float(factor_variance) if is_significant and factor_variance > 0.02 else 0.0

    def _fit_degree_factors(self, coassignment: Floats | None, factor_variance: float) -> Self:
        """Move the factors towards their posterior means under a gamma prior."""
        nodes = np.arange(len(self.degree_factors))
        latent, expected, _ = self._compute_degree_moments(coassignment, nodes)
        shape = max(1 / factor_variance, 0.5)
        target = (latent + shape) / (expected / self.quantized_factors + shape / self.base_factors)
        # The update is damped, because all nodes move simultaneously.
        factors = self.degree_factors**0.25 * target**0.75
        factors /= factors.mean()
        relative = factors / self.base_factors
        cost = shape * (relative - 1 - np.log(relative)) + np.log1p(latent / shape) / 2
        return replace(self, degree_factors=factors, factor_cost=float(cost.sum()))


def select_fit_nodes(pair_index: PairIndex) -> Ints:
    """Return the nodes to fit rates on: all, or a regular sample of a large unweighted graph."""
    stride = 1 + pair_index.pairs.entry_count // _MAX_FITTED_ENTRY_COUNT
    return np.arange(0, pair_index.node_count, stride if pair_index.weights is None else 1)


def _to_array(coassignment: Floats | None) -> Floats:
    return np.empty(0, np.float32) if coassignment is None else coassignment
