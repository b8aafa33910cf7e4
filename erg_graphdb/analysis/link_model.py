"""Predictions of the null model for any pair of nodes: edge probability and weight distribution.

This refines detection's null model for prediction. The edge rate gets a slope within each band,
and the weights get a gravity model. "Distance" is the metric that the null model selected, which
is a rank distance where density varies; see `model.null_model`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from numba.extending import register_jitable

from .. import progress
from ..arrays import Floats, Ints
from ..compiled import compile_kernel
from ..graph import SpatialGraph
from ..model.block_model import BlockModel
from ..model.null_model import fit_null_model
from ..parallel import map_chunks
from ..spatial.bands import BIN_COUNT, BIN_SHIFT, assign_bins
from ..spatial.pair_codes import decode_multiplicities
from ..spatial.pair_index import PairIndex
from ..spatial.pairs import PairList
from .weight_distribution import WeightDistribution, WeightTables

_MIN_RATE = 1e-12
# The Gaussian prior of the exponent of distance within a band.
_EXPONENT_PRIOR_STANDARD_DEVIATION, _MAX_EXPONENT = 4.0, 20.0

_models: WeakKeyDictionary[SpatialGraph, LinkModel] = WeakKeyDictionary()


class LinkTerms(NamedTuple):
    """The arrays that Numba kernels need. A bin is a fine interval of distance; see `bands`.

    Attributes:
        entry_bins: Shape (entry_count,). The distance bin of each entry of the pair list.
        multiplicities: By pair code, the number of pairs that an entry represents.
        degree_factors, rates: By node and by bin. Their product is a pair's Poisson mean.
    """

    entry_bins: Ints
    multiplicities: Floats
    degree_factors: Floats
    rates: Floats
    weights: WeightTables


class TailHistogram(NamedTuple):
    """By logarithmic bin of tail probability, the fraction of edges with at most that probability.

    It is `fractions` plus `slopes` times the probability. The second term is for the weights beyond
    the tabulated ones, whose tail probability is uniform from 0 up to some bin.
    """

    fractions: Floats
    slopes: Floats

    def compute_p_values(self, tail_probabilities: Floats) -> Floats:
        """Return the fraction of the null model's edges that have at most these tail probabilities.

        A pair's tail probability is that of a weight at least as large as the observed one. It is
        no p-value for a pair that was selected because it is linked: in a sparse graph, nearly
        every edge is improbable. The result is valid for both kinds of pair. NaN stays NaN.
        """
        bins = assign_bins(tail_probabilities)
        fractions, slopes = (values.take(bins, mode="clip") for values in self)
        return np.clip(fractions + slopes * tail_probabilities, tail_probabilities, 1)


@register_jitable(inline="always")
def predict_means(terms: LinkTerms, i: Any, j: Any, bins: Any) -> Floats:
    """Return the Poisson mean of nodes `i` and `j`, which are arrays or scalars."""
    return terms.degree_factors[i] * terms.degree_factors[j] * terms.rates[bins]


@register_jitable(inline="always")
def get_weight_rows(tables: WeightTables, i: Any, j: Any, bins: Any) -> Ints:
    """Return the row of `tables` for nodes `i` and `j`, which are arrays or scalars."""
    return tables.node_steps[i] + tables.node_steps[j] + tables.bin_steps[bins]


@dataclass(frozen=True, eq=False)
class LinkModel:
    """The null model of a graph's located nodes, which it numbers as `pair_index` does.

    Attributes:
        weights: None if all edges have the same weight.
        rows: The graph row of each node.
        node_of_row: The node of each graph row, or -1 if it has no location.
        sampling_fractions: By distance bin, the fraction of pairs that are in the pair list.
    """

    pair_index: PairIndex
    terms: LinkTerms
    weights: WeightDistribution | None
    rows: Ints
    node_of_row: Ints
    sampling_fractions: Floats

    @classmethod
    def fit(cls, graph: SpatialGraph) -> Self:
        """Fit to `graph`, which must have an edge between two located nodes."""
        located = graph.subgraph(graph.located)
        null = fit_null_model(located, 0)[0]
        index, pairs = null.pair_index, null.pair_index.pairs
        entry_bins = _compute_entry_bins(index)
        multiplicities = decode_multiplicities(np.arange(index.max_code + 1))
        factors = _denoise_degree_factors(null, entry_bins, multiplicities)
        arguments = (pairs, entry_bins, factors, multiplicities)
        totals = map_chunks(_sum_by_bin, index.node_count, pairs.entry_count, *arguments)
        entry_counts, pair_counts, exposures = np.sum(totals, axis=0) / 2

        bands = index.bands.band_of_bin
        fractions = (np.bincount(bands, entry_counts) + 1) / (np.bincount(bands, pair_counts) + 1)
        weights = None if index.weights is None else WeightDistribution.fit(null)
        if weights is None:
            weight = 1 if located.weights is None else located.weights[0]
            tables = WeightTables.from_constant(index.node_count, weight)
        else:
            tables = weights.tabulate()
        rates = _fit_rates(null, factors, exposures)
        terms = LinkTerms(entry_bins, multiplicities, factors, rates, tables)
        rows = np.flatnonzero(graph.located)[index.rows]
        node_of_row = np.full(graph.node_count, -1, np.int32)
        node_of_row[rows] = np.arange(len(rows))
        return cls(index, terms, weights, rows, node_of_row, fractions[bands])

    def compute_bins(self, endpoints: Ints) -> Ints:
        """Return the distance bin of each pair of nodes, shape (pair_count, 2)."""
        return assign_bins(self.pair_index.measure_pairs(endpoints))

    def spread_over_entries(self, edge_values: Floats | None) -> tuple[Ints, Floats]:
        """Return a value per edge in CSR form, each row in the order of the pair list's edges.

        If `edge_values` is None, the values are empty.
        """
        index = self.pair_index
        indptr = np.r_[0, np.cumsum(np.bincount(index.edges.ravel(), minlength=index.node_count))]
        if edge_values is None:
            return indptr, np.empty(0)
        values, shifts = np.empty(indptr[-1]), indptr - index.pairs.indptr
        values[index.edge_entries + shifts.take(index.edges)] = edge_values[:, None]
        return indptr, values

    @cached_property
    def tail_histogram(self) -> TailHistogram:
        """The distribution of the tail probabilities of the null model's edges."""
        pairs = self.pair_index.pairs
        node_count = self.pair_index.node_count
        totals = map_chunks(_bin_tails, node_count, pairs.entry_count, pairs, self.terms)
        counts, densities = np.sum(totals, axis=0)
        slopes = (densities.sum() - np.cumsum(densities)) * (self.weights is not None)
        return TailHistogram(np.cumsum(counts) / counts.sum(), slopes / counts.sum())


def get_link_model(graph: SpatialGraph) -> LinkModel | None:
    """Return the model of `graph`, fitted once; None if no edge joins two located nodes."""
    if graph not in _models and np.logical_and(*graph.located.take(graph.edges.T)).any():
        with progress.track_step("Fitting distance and degree"):
            _models[graph] = LinkModel.fit(graph)
    return _models.get(graph)


def _denoise_degree_factors(null: BlockModel, entry_bins: Ints, multiplicities: Floats) -> Floats:
    """Return the degree factors without the noise of the pair list's sample of non-edges.

    A factor is a node's degree over its sampled exposure, so it overfits that sample, and predicts
    too many links for all other pairs. Each exposure is shrunk towards the mean of its leaf of the
    k-d tree, by the fraction of their variance that sampling explains (empirical Bayes).
    """
    index, factors = null.pair_index, null.degree_factors
    if not null.factor_cost:
        return factors
    rates, moments = null.between_rates[index.bands.band_of_bin], np.zeros((2, index.node_count))
    arguments = (index.pairs, entry_bins, factors, multiplicities, rates, moments)
    map_chunks(_sum_exposures, index.node_count, index.pairs.entry_count, *arguments)
    leaves = index.partition_nodes(index.tree.leaf_count)

    def average_by_leaf(values: Floats) -> Floats:
        return (np.bincount(leaves, values) / np.bincount(leaves).clip(1))[leaves]

    exposures, noise = moments[0], average_by_leaf(moments[1])
    deviations = exposures - average_by_leaf(exposures)
    errors = deviations * noise / np.maximum(average_by_leaf(deviations**2), noise + 1e-9)
    # The shape of the factors' gamma prior acts as a pseudo-count.
    exposures = exposures + 1 / max(factors.var(), 1e-9)
    return factors * exposures / (exposures - errors)


def _fit_rates(null: BlockModel, factors: Floats, exposures: Floats) -> Floats:
    """Return the rate in each bin: a power law within each band, by penalised likelihood."""
    index, bands = null.pair_index, null.pair_index.bands.band_of_bin
    null_rates, edge_count = null.between_rates[bands], len(index.edges)

    def sum_latent_counts(start: int, stop: int) -> Floats:
        bins = assign_bins(index.squared_distances[start:stop])
        means = null_rates.take(bins) * np.multiply(*factors.take(index.edges[start:stop]).T)
        return np.bincount(bins, means / -np.expm1(-means), BIN_COUNT)

    latent = np.sum(map_chunks(sum_latent_counts, edge_count, 10 * edge_count), axis=0)
    is_in_range = np.arange(BIN_COUNT) <= assign_bins(index.squared_distances.max())
    squared_distances = (np.arange(BIN_COUNT, dtype=np.int32) << BIN_SHIFT).view(np.float32)
    # Band 0 holds coincident nodes, so it has no slope.
    offsets = np.log(np.where(is_in_range & (bands > 0), squared_distances, 1), dtype=float) / 2
    totals = np.bincount(bands, latent)
    offsets -= (np.bincount(bands, latent * offsets) / totals.clip(1e-9))[bands]
    offsets = np.where(is_in_range, offsets, 0).clip(-15, 15)

    # The score is monotonic in the exponent, so bisect all bands at once.
    exponents = np.zeros(len(totals))
    for step in _MAX_EXPONENT * 0.5 ** np.arange(1, 16):
        expected = exposures * np.exp(exponents[bands] * offsets)
        mean_offsets = np.bincount(bands, expected * offsets) / np.bincount(bands, expected).clip(
            1e-99
        )
        scores = -totals * mean_offsets - exponents / _EXPONENT_PRIOR_STANDARD_DEVIATION**2
        exponents += step * np.sign(scores)
    shapes = np.exp(exponents[bands] * offsets)
    scales = (totals + 0.01) / (np.bincount(bands, exposures * shapes) + 0.01)
    return np.maximum(is_in_range * shapes * scales[bands], _MIN_RATE)


def _compute_entry_bins(index: PairIndex) -> Ints:
    """Return the distance bin of each entry of the pair list, in the null model's metric."""
    indptr, indices, _ = index.pairs
    entry_bins = np.empty(len(indices), np.uint16)

    def fill_rows(start: int, stop: int) -> None:
        entries = slice(indptr[start], indptr[stop])
        sources = np.arange(start, stop, dtype=np.uint32).repeat(np.diff(indptr[start : stop + 1]))
        entry_bins[entries] = assign_bins(index.metric.measure_pairs(sources, indices[entries]))

    map_chunks(fill_rows, index.node_count, len(indices))
    return entry_bins


@compile_kernel
def _sum_exposures(
    start: int,
    stop: int,
    pairs: PairList,
    entry_bins: Ints,
    degree_factors: Floats,
    multiplicities: Floats,
    rates: Floats,
    moments: Floats,
) -> None:
    """Fill `moments` with each node's expected count at factor 1, and its sampling variance."""
    indptr, indices, codes = pairs
    for i in range(start, stop):
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            multiplicity = multiplicities[codes[entry]]
            mean = degree_factors[indices[entry]] * rates[entry_bins[entry]]
            moments[0, i] += multiplicity * mean
            moments[1, i] += multiplicity * (multiplicity - 1) * mean**2


@compile_kernel
def _sum_by_bin(
    start: int,
    stop: int,
    pairs: PairList,
    entry_bins: Ints,
    degree_factors: Floats,
    multiplicities: Floats,
) -> Floats:
    """Return the entries, pairs and exposure in each distance bin."""
    indptr, indices, codes = pairs
    totals = np.zeros((3, BIN_COUNT))
    for i in range(start, stop):
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            bin_index, multiplicity = entry_bins[entry], multiplicities[codes[entry]]
            totals[0, bin_index] += 1
            totals[1, bin_index] += multiplicity
            totals[2, bin_index] += (
                multiplicity * degree_factors[i] * degree_factors[indices[entry]]
            )
    return totals


@compile_kernel
def _bin_tails(start: int, stop: int, pairs: PairList, terms: LinkTerms) -> Floats:
    """Return by bin the null model's edges, and the density that is uniform up to that bin."""
    indptr, indices, codes = pairs
    tails, masses = terms.weights.tails, terms.weights.masses
    totals = np.zeros((2, BIN_COUNT))
    for i in range(start, stop):
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            j, distance_bin = indices[entry], terms.entry_bins[entry]
            if j < i:
                continue
            probability = -np.expm1(-predict_means(terms, i, j, distance_bin))
            row, bin_index = get_weight_rows(terms.weights, i, j, distance_bin), np.int32(0)
            multiplicity = terms.multiplicities[codes[entry]]
            for column in range(tails.shape[1]):
                bin_index = np.float32(probability * tails[row, column]).view(np.int32) >> BIN_SHIFT
                totals[0, bin_index] += multiplicity * probability * masses[row, column]
            totals[1, bin_index] += multiplicity
    return totals
