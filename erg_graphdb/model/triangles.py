"""The signed triangle statistic, which estimates the community contrast without labels.

Let r be the adjacency matrix less the null model's edge probabilities. The sum of r_ij r_jk r_ki
over triples has mean 0 under the null model (Bubeck, Ding, Eldan and Rácz, "Testing for
high-dimensional geometry in random graphs", 2016). With communities its mean determines f − g, and
(r²)_ij indicates whether nodes i and j share a community.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Floats, Ints, Mask, sum_products
from ..compiled import compile_kernel
from ..parallel import map_chunks
from ..spatial.common_neighbors import DetectionInput
from ..spatial.pair_codes import (
    clear_edge_flags,
    decode_edge_flags,
    decode_multiplicities,
    pack_code_table,
    strip_levels,
)
from ..spatial.pairs import PairList
from .block_model import BlockModel

_MAX_INITIAL_CELL_COUNT = 160
_MAX_INITIAL_LOOKUP_COUNT = 2_000_000
# The sample of cells grows once, by this factor, unless its z-score is already conclusive.
_SAMPLE_GROWTH = 8
_CONCLUSIVE_Z_SCORE = 7.0
# Nodes with more pairs than this are skipped, which bounds the work.
_MAX_PAIRS_PER_NODE = 5_000


@dataclass(frozen=True)
class TriangleStatistic:
    """The statistic over a sample of cells, and its terms for each pair inside those cells.

    Attributes:
        endpoints: Shape (pair_count, 2). Nodes of the pair index.
        entries: Shape (pair_count,). The entry of each pair in the pair list.
        residuals: Shape (pair_count,). Observed less expected common neighbours, (r²)_ij.
        residual_variances: Shape (pair_count,). Their variances under the null model.
        residual_scales: Shape (pair_count,). Their means within one of two communities, if
            (f − g) / 2 = min(m, 1 − m), where m is the null edge probability.
        total, variance, scale: The same three quantities for the whole statistic.
        by_weight: Whether only edges heavier than expected were counted.
    """

    endpoints: Ints
    entries: Ints
    residuals: Floats
    residual_variances: Floats
    residual_scales: Floats
    total: float
    variance: float
    scale: float
    by_weight: bool

    @classmethod
    def from_sample(
        cls, data: DetectionInput, null_model: BlockModel, rng: np.random.Generator
    ) -> Self:
        """Compute the statistic on random cells, with or without weights, whichever is larger."""
        pair_index = null_model.pair_index
        node_count, cell_count = pair_index.node_count, pair_index.cell_count
        cells, entry_count = rng.permutation(cell_count), pair_index.pairs.entry_count
        pairs_per_node = min(node_count / cell_count, entry_count / node_count) / 2
        lookups_per_cell = entry_count / cell_count * pairs_per_node
        size = int(
            np.clip(_MAX_INITIAL_LOOKUP_COUNT // lookups_per_cell, 4, _MAX_INITIAL_CELL_COUNT)
        )
        variants = [False] if null_model.weight_model is None else [False, True]
        for sample in (cells[:size], cells[: size * _SAMPLE_GROWTH]):
            statistics = (
                cls.from_cells(data, null_model, np.sort(sample), by_weight=by_weight)
                for by_weight in variants
            )
            best = max(statistics, key=lambda statistic: statistic.z_score)
            if best.z_score > _CONCLUSIVE_Z_SCORE or len(sample) == cell_count:
                break
        return best

    @classmethod
    def from_cells(
        cls, data: DetectionInput, null_model: BlockModel, cells: Ints, *, by_weight: bool
    ) -> Self:
        """Compute the statistic on the listed pairs inside each of `cells`."""
        pair_index, pairs = null_model.pair_index, null_model.pair_index.pairs
        cell = pair_index.partition_nodes(pair_index.cell_count)
        is_selected = np.zeros(pair_index.cell_count, bool)
        is_selected[cells] = True
        is_eligible = is_selected[cell] & (np.diff(pairs.indptr) <= _MAX_PAIRS_PER_NODE)
        endpoints, entries = _list_cell_pairs(pairs, cell, is_eligible)

        band_count = len(pair_index.bands)
        ignored, counted_fractions = None, np.ones(band_count)
        if by_weight:
            assert null_model.weight_model is not None
            is_light, bands = null_model.weight_model.residuals <= 0, null_model.weight_model.bands
            edge_counts = np.maximum(np.bincount(bands, minlength=band_count), 1)
            counted_fractions = np.bincount(bands, ~is_light, band_count) / edge_counts
            pairs, light = (
                pairs._replace(codes=pairs.codes.copy()),
                pair_index.edge_entries[is_light],
            )
            pairs.codes[light] = clear_edge_flags(pairs.codes[light])
            ignored = pair_index.to_graph_edge_order(is_light)
        observed = data.count_common_neighbors(
            pair_index.rows[endpoints], cell[endpoints[:, 0]], ignored
        )

        terms = np.empty((len(endpoints), 6))
        table = _build_probability_table(null_model, counted_fractions)
        arguments = (pairs, null_model.level_offsets, table, cell, is_eligible, endpoints, entries)
        map_chunks(_compute_null_moments, len(endpoints), len(endpoints) * 30, *arguments, terms)
        expected, variances, scales, edge_residuals, variance_terms, max_shifts = terms.T
        residuals = observed - expected
        return cls(
            endpoints,
            entries,
            residuals,
            variances,
            scales,
            total=sum_products(edge_residuals, residuals),
            variance=float(variance_terms.sum()),
            scale=sum_products(max_shifts, scales),
            by_weight=by_weight,
        )

    @property
    def z_score(self) -> float:
        return self.total / self.variance**0.5 if self.variance > 0 else 0.0

    def estimate_contrast(self, community_count: int, standard_errors: float = 0.0) -> float:
        """Estimate (f − g) / min(m, 1 − m) for equal communities, plus `standard_errors`."""
        moment = (self.total + standard_errors * self.variance**0.5) / max(self.scale, 1e-12)
        return community_count * float(np.cbrt(max(moment, 0) / (community_count - 1)))


def _build_probability_table(null_model: BlockModel, counted_fractions: Floats) -> Floats:
    """Return, by pair code, the null edge probability p and its maximum shift min(p, 1 − p)."""
    probability = -np.expm1(-null_model.exposures * null_model.between_rates) * counted_fractions
    max_shift = np.minimum(probability, 1 - probability)
    return np.column_stack([pack_code_table(values, values) for values in (probability, max_shift)])


@compile_kernel
def _list_cell_pairs(pairs: PairList, cell: Ints, is_eligible: Mask) -> tuple[Ints, Ints]:
    indptr, indices = pairs.indptr, pairs.indices
    capacity = 0
    for i in range(len(cell)):
        capacity += np.int64(indptr[i + 1] - indptr[i]) * is_eligible[i]
    endpoints, entries, count = np.empty((capacity, 2), np.int32), np.empty(capacity, np.uint32), 0
    for i in range(len(cell)):
        for entry in range(indptr[i], indptr[i + 1] if is_eligible[i] else 0):
            j = indices[entry]
            if j > i and cell[j] == cell[i] and is_eligible[j]:
                endpoints[count, 0], endpoints[count, 1], entries[count] = i, j, entry
                count += 1
    return endpoints[:count], entries[:count]


@compile_kernel
def _compute_null_moments(
    start: int,
    stop: int,
    pairs: PairList,
    offsets: Ints,
    table: Floats,
    cell: Ints,
    is_eligible: Mask,
    endpoints: Ints,
    entries: Ints,
    terms: Floats,
) -> None:
    indptr, indices, codes = pairs
    # The dense row of node i; its columns are those that `get_moments` returns.
    row = np.zeros((len(cell), 4), np.float32)

    def get_moments(i: int, entry: int) -> tuple[float, float, float, float]:
        """Return the entry's edge flag, mean, variance and maximum shift."""
        code = codes[entry]
        index = strip_levels(code) + offsets[i] + offsets[indices[entry]]
        mean, max_shift = table[index, 0], table[index, 1]
        weight = decode_multiplicities(code) if strip_levels(code) != code else 1.0
        variance = mean * weight * (1 - mean + mean * (weight - 1))
        return float(decode_edge_flags(code)), mean * weight, variance, max_shift * weight

    for pair in range(start, stop):
        i, j = endpoints[pair, 0], endpoints[pair, 1]
        if pair == start or endpoints[pair - 1, 0] != i:
            for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                k = indices[entry]
                row[k, 0], row[k, 1], row[k, 2], row[k, 3] = get_moments(i, entry)
        expected = path_variance = internal_variance = scale = 0.0
        for entry in range(np.uint64(indptr[j]), np.uint64(indptr[j + 1])):
            k = indices[entry]
            is_edge, mean, variance, max_shift = get_moments(j, entry)
            expected += row[k, 0] * mean + row[k, 1] * (is_edge - mean)
            path_variance += row[k, 2] * variance
            # A triangle inside one cell is counted from each of its three sides.
            internal_variance += row[k, 2] * variance * ((cell[k] == cell[i]) & is_eligible[k])
            scale += row[k, 3] * max_shift
        is_edge, mean, variance, max_shift = get_moments(i, entries[pair])
        terms[pair, 0], terms[pair, 1], terms[pair, 2] = expected, path_variance, scale
        terms[pair, 3] = is_edge - mean
        terms[pair, 4] = variance * (path_variance + 2 * internal_variance)
        terms[pair, 5] = max_shift
        if pair + 1 == stop or endpoints[pair + 1, 0] != i:
            for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                for column in range(4):
                    row[indices[entry], column] = 0
