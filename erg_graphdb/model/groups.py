"""The model of small groups: a background of distance and closure, plus a term for each group.

    rate(i, j) = √((1 − β_i)(1 − β_j)) · background(i, j) + 1(i, j ∈ c) · β_c θ_i θ_j / Θ_c

θ is the expected degree, Θ_c its sum over group c, and β_c the fraction of its members' edges that
the group explains; β is 0 for a node in no group. The expected degrees are then the same under any
partition, so non-edges drop out of the Poisson likelihood. Label −1 means no group.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaln

from ..arrays import Floats, Ints, Mask
from ..compiled import compile_kernel
from ..spatial.components import list_members
from ..spatial.ranks import Metric
from .block_model import BlockModel
from .closure import ClosureScores
from .group_fit import GroupFit, locate_groups

_COHESION_GRID = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 0.9, 0.97])
_WEIGHT_QUANTILES = (0.25, 0.5, 0.75, 0.9)
# The description length of one group's size, radius and β, in nats.
_PARAMETER_COST = 3.0


class EdgeTerms(NamedTuple):
    """The fixed terms of the likelihood, with one entry per edge.

    Attributes:
        endpoints: Shape (edge_count, 2).
        common_counts: The number of common neighbours of the two endpoints.
        strata: The distance band and the quantile class of the weight, as one number.
        null_rates: The edge probability under the null model.
        closure_scores: See `ClosureScores`.
    """

    endpoints: Ints
    common_counts: Ints
    strata: Ints
    null_rates: Floats
    closure_scores: Floats


@dataclass(frozen=True, eq=False)
class GroupModel:
    """The background of a set of edges: `null_rates · scales + closure_scores · closure_rate`.

    Attributes:
        expected_degrees: Shape (node_count,). θ.
        resolutions: Shape (node_count,). The number of other nodes at the node's position.
        class_frequencies: Shape (class_count, band_count). The frequency of each weight class in
            each distance band. Its flat index is the stratum.
        scales: By stratum.
        weight_ratios: By stratum: how much likelier its weight class is for an edge of a group.
        saturations: Shape (edge_count,). `_compute_saturation` of the background without groups.
        baseline: The log-likelihood without groups.
    """

    metric: Metric
    terms: EdgeTerms
    expected_degrees: Floats
    resolutions: Ints
    class_frequencies: Floats
    closure_total: float
    closure_rate: float
    scales: Floats
    weight_ratios: Floats
    saturations: Floats
    baseline: float = 0.0

    @classmethod
    def from_null_model(cls, null_model: BlockModel, common_counts: Ints) -> Self:
        """Fit the background to all edges, given each edge's number of common neighbours."""
        pair_index = null_model.pair_index.with_rank_table()
        closure = ClosureScores.from_pair_index(pair_index, common_counts > 0)
        rates = null_model.edge_probabilities * _compute_site_effects(null_model)
        strata, band_count = pair_index.edge_bands.astype(np.uint16), len(pair_index.bands)
        if (weights := pair_index.weights) is not None:
            classes = np.quantile(weights, _WEIGHT_QUANTILES).searchsorted(weights)
            strata += (classes * band_count).astype(np.uint16)
        counts = np.bincount(strata, minlength=(strata.max() // band_count + 1) * band_count) + 1e-9
        degrees, table = null_model.expected_degrees + 1e-9, counts.reshape(-1, band_count)
        return cls(
            metric=pair_index.metric,
            terms=EdgeTerms(
                pair_index.edges,
                common_counts,
                strata,
                rates.astype(np.float32),
                closure.scores.astype(np.float32),
            ),
            expected_degrees=degrees * (2 * len(rates) / degrees.sum()),
            resolutions=np.bincount(pair_index.sites)[pair_index.sites] - 1,
            class_frequencies=table / table.sum(axis=0),
            closure_total=closure.total,
            closure_rate=0.1,
            scales=np.ones(len(counts)),
            weight_ratios=np.ones(len(counts)),
            saturations=np.empty(0),
        )._fit_baseline()

    @property
    def edges(self) -> Ints:
        return self.terms.endpoints

    @property
    def node_count(self) -> int:
        return len(self.expected_degrees)

    @cached_property
    def background(self) -> Floats:
        """Shape (edge_count,). The rate of each edge without the groups' factors."""
        terms = self.terms
        distance_rates = terms.null_rates * self.scales.astype(np.float32).take(terms.strata)
        return distance_rates + terms.closure_scores * np.float32(self.closure_rate)

    @cached_property
    def affinities(self) -> Floats:
        """Shape (edge_count,). The group term for β = Θ = 1, divided by the background."""
        degrees = self.expected_degrees.astype(np.float32).take(self.edges)
        ratios = self.weight_ratios.astype(np.float32).take(self.terms.strata)
        return degrees[:, 0] * degrees[:, 1] * ratios / self.background

    def select_edges(self, mask: Mask) -> Self:
        """Return the background of the edges in `mask`, as if the others did not exist."""
        terms, count = EdgeTerms(*(each.compress(mask, 0) for each in self.terms)), len(self.scales)
        totals = np.bincount(self.terms.strata, minlength=count) + 1e-9
        fractions = np.bincount(terms.strata, minlength=count) / totals
        rates = terms.null_rates * fractions.astype(np.float32).take(terms.strata)
        return replace(
            self,
            terms=terms._replace(null_rates=rates),
            expected_degrees=self.expected_degrees * mask.mean(),
        )._fit_baseline()

    def compute_group_terms(self, fit: GroupFit | None) -> tuple[Floats, Floats]:
        """Return each edge's factor on the background, and its odds of arising from a group."""
        factors, odds = np.ones(len(self.edges), np.float32), np.zeros(len(self.edges), np.float32)
        if fit is not None:
            _fill_group_terms(self.edges, self.affinities, fit, factors, odds)
        return factors, odds

    def fit_background(self, fit: GroupFit | None, iteration_count: int) -> Self:
        """Run EM on each stratum's scale, the closure rate and the weights, given the groups."""
        factors, odds = self.compute_group_terms(fit)
        strata, scales, ratios = self.terms.strata, self.scales.copy(), self.weight_ratios
        arguments = (factors, odds * self.background, self.closure_total, iteration_count)
        closure_rate = _fit_scales(self.terms, *arguments, self.closure_rate, scales)
        if fit is not None and len(self.class_frequencies) > 1:
            counts = np.bincount(strata, odds / (1 + odds), len(scales))
            counts = counts.reshape(self.class_frequencies.shape).sum(axis=1, keepdims=True) + 1
            ratios = (counts / counts.sum() / self.class_frequencies).ravel()
        return replace(self, scales=scales, closure_rate=closure_rate, weight_ratios=ratios)

    def fit_groups(self, labels: Ints) -> GroupFit:
        """Fit the parameters of the groups 0, 1, ... in `labels`, each of two nodes or more."""
        indptr, members = list_members(labels)
        sizes, degrees, starts = np.diff(indptr), self.expected_degrees[members], indptr[:-1]
        masses = np.add.reduceat(degrees, starts)
        masses = masses - np.add.reduceat(degrees**2, starts) / masses + 1e-9
        gains, edge_counts, saturations = _sum_group_edges(
            self.edges, self.affinities, self.saturations, labels, masses
        )
        centers, radii, costs = locate_groups(self.metric, indptr, members)
        # The members are not ordered.
        costs += np.log(self.node_count) + _PARAMETER_COST - gammaln(sizes)
        # Members of adjacent sites may be close to each other, which alone would raise their rate.
        resolutions = np.add.reduceat(self.resolutions[members], starts) / sizes
        costs += edge_counts * np.log1p((2 * resolutions / radii) ** 2)
        # The Poisson likelihood wastes probability on repeated edges, most of all in a clique.
        densities = 2 * edge_counts / (sizes * (sizes - 1))
        costs -= np.maximum(edge_counts * _compute_saturation(densities) - saturations, 0)
        cohesions = _COHESION_GRID[gains.argmax(axis=1)]
        return GroupFit(labels, sizes, masses, cohesions, centers, radii, gains.max(axis=1), costs)

    def compute_evidence(self, fit: GroupFit) -> float:
        """Return the log Bayes factor of the groups, to which the background must be fitted."""
        cost = np.sum(fit.gains - fit.shares) + np.log(self.node_count)
        return float(self._compute_log_likelihood(fit) - self.baseline - cost)

    def compute_evidence_without_closure(self, fit: GroupFit) -> float:
        """Return the log Bayes factor of the groups if the background were distance alone."""
        terms = self.terms._replace(closure_scores=np.zeros(len(self.edges), np.float32))
        model = replace(self, terms=terms)._fit_baseline()
        return model.fit_background(fit, 3).compute_evidence(fit)

    def _fit_baseline(self) -> Self:
        model = self.fit_background(None, 6)
        saturations = _compute_saturation(model.background)
        return replace(model, saturations=saturations, baseline=model._compute_log_likelihood(None))

    def _compute_log_likelihood(self, fit: GroupFit | None) -> float:
        factors, odds = self.compute_group_terms(fit)
        return float(np.log(factors * self.background * (1 + odds)).sum(dtype=float))


def _compute_saturation(probabilities: Floats) -> Floats:
    """Return the excess of the Bernoulli over the Poisson log-likelihood, per edge."""
    probabilities = np.clip(probabilities, 1e-6, 1 - 1e-6)
    return 1 + (1 - probabilities) * np.log1p(-probabilities) / probabilities


def _compute_site_effects(null_model: BlockModel) -> Floats:
    """Return the factor by which a shared position, such as a tower, raises each edge's rate."""
    pair_index = null_model.pair_index
    source, target = pair_index.sites[pair_index.edges.T]
    effects, is_local = np.ones(len(source)), source == target
    if is_local.any():
        sites, factors = source[is_local], null_model.quantized_factors
        products = factors[pair_index.edges[is_local]].prod(axis=1)
        pair_masses = np.bincount(pair_index.sites, factors) ** 2 - np.bincount(
            pair_index.sites, factors**2
        )
        expected = null_model.edge_probabilities[is_local] / products * pair_masses[sites] / 2
        effects[is_local] = np.maximum(np.bincount(sites)[sites] / expected, 1)
    return effects


@compile_kernel
def _fill_group_terms(
    edges: Ints, affinities: Floats, fit: GroupFit, factors: Floats, odds: Floats
) -> None:
    # The last entry is for label −1.
    remainders, scales = np.ones(len(fit.sizes) + 1), np.zeros(len(fit.sizes) + 1)
    for group, cohesion in enumerate(fit.cohesions):
        remainders[group] = np.sqrt(1 - cohesion)
        scales[group] = cohesion / (1 - cohesion) / fit.masses[group]
    for edge in range(len(edges)):
        source, target = fit.labels[edges[edge, 0]], fit.labels[edges[edge, 1]]
        factors[edge] = remainders[source] * remainders[target]
        odds[edge] = scales[source] * affinities[edge] * (source == target)


@compile_kernel
def _fit_scales(
    terms: EdgeTerms,
    factors: Floats,
    group_rates: Floats,
    closure_total: float,
    iteration_count: int,
    closure_rate: float,
    scales: Floats,
) -> float:
    """Update `scales` in place, and return the closure rate."""
    for _ in range(iteration_count):
        # The pseudo-counts keep a background under groups that explain every edge.
        counts, exposures = np.ones(len(scales)), np.ones(len(scales))
        closure_count, factor_sum = 1.0, 0.0
        for edge, stratum in enumerate(terms.strata):
            distance_term = terms.null_rates[edge] * scales[stratum]
            closure_term = terms.closure_scores[edge] * closure_rate
            inverse = 1 / (distance_term + closure_term + group_rates[edge])
            counts[stratum] += distance_term * inverse
            exposures[stratum] += factors[edge]
            closure_count += closure_term * inverse
            factor_sum += factors[edge]
        for stratum in range(len(scales)):
            scales[stratum] = counts[stratum] / exposures[stratum]
        closure_rate = closure_count / (closure_total * factor_sum / max(len(factors), 1) + 1)
    return closure_rate


@compile_kernel
def _sum_group_edges(
    edges: Ints, affinities: Floats, saturations: Floats, labels: Ints, masses: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return each group's gain at each β of the grid, its edge count and its edges' saturation."""
    count, width = len(masses), len(_COHESION_GRID)
    gains, products = np.zeros((count, width)), np.ones((count, width))
    edge_counts, saturation_sums = np.zeros(count), np.zeros(count)
    degree_sums, odds = np.zeros(count + 1), _COHESION_GRID / (1 - _COHESION_GRID)
    for edge in range(len(edges)):
        group, other = labels[edges[edge, 0]], labels[edges[edge, 1]]
        degree_sums[group] += 1
        degree_sums[other] += 1
        if group != other or group < 0:
            continue
        edge_counts[group] += 1
        saturation_sums[group] += saturations[edge]
        ratio = affinities[edge] / masses[group]
        for index in range(width):
            products[group, index] *= 1 + ratio * odds[index]
        if products[group, width - 1] > 1e200:
            for index in range(width):
                gains[group, index] += np.log(products[group, index])
                products[group, index] = 1
    for index in range(width):
        log_remainder = np.log1p(-_COHESION_GRID[index]) / 2
        for group in range(count):
            gains[group, index] += (
                np.log(products[group, index]) + degree_sums[group] * log_remainder
            )
    return gains, edge_counts, saturation_sums
