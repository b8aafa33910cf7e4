"""The evidence for a partition: its log-likelihood ratio to the null model, less its code length.

Both parts can be conditional on other partitions, the `context`. The null model then has separate
rates inside and outside their communities, and the code may copy labels within them. A partition
in a context is an array of labels, in which −1 is no community.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints, Mask, sum_products
from ..spatial.pair_codes import (
    LEVEL_STRIDE,
    decode_bands,
    decode_edge_flags,
    decode_multiplicities,
)
from ..spatial.sampling import pack_pair_keys
from .block_model import BlockModel
from .pair_cells import PairCells

_MAX_FACTOR_COUNT, _MAX_SIZE_RATIO = 12, 1.25
_MIN_RESOLVED_EDGE_COUNT = 200


@dataclass(frozen=True, eq=False)
class PairSample:
    """The pairs of a regular sample of the nodes, with their exposures under the null model.

    Attributes:
        nodes: The sampled nodes.
        entries: The sampled entries of the pair list; each pair appears at most once.
        sources, targets, bands, exposures, is_edge: One value per sampled entry.
        edge_levels: Likewise: 0 for a non-edge, and for an edge a number for its exposure.
        weight_scores: The standardised residual log weight of each sampled edge, or None.
    """

    null_model: BlockModel
    nodes: Ints
    entries: Ints
    sources: Ints
    targets: Ints
    bands: Ints
    exposures: Floats
    is_edge: Mask
    edge_levels: Ints
    weight_scores: Floats | None

    @classmethod
    def from_null_model(cls, null_model: BlockModel, max_entry_count: int) -> Self:
        """Sample nodes that have about `max_entry_count` entries, or all nodes if fewer."""
        pair_index = null_model.pair_index
        indptr, indices, codes = pair_index.pairs
        nodes = np.arange(0, pair_index.node_count, 1 + len(indices) // max_entry_count)
        starts = indptr[nodes].astype(np.int64)
        counts = indptr[nodes + 1] - starts
        entries = np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        sources = np.repeat(nodes, counts)
        is_forward = sources < indices[entries]
        entries, sources = entries[is_forward], sources[is_forward]
        targets, codes = indices[entries].astype(np.intp), codes[entries]
        factors = null_model.quantized_factors
        exposures = decode_multiplicities(codes) * factors[sources] * factors[targets]
        is_edge, scores = decode_edge_flags(codes) == 1, None
        if (weights := null_model.weight_model) is not None:
            # Edges are sorted by their lower node, so their forward entries increase.
            edges = pair_index.edge_entries[:, 0].searchsorted(entries[is_edge])
            scores = weights.residuals[edges] / np.sqrt(weights.variances[edges])
        bands = decode_bands(codes).astype(np.intp)
        offsets = null_model.level_offsets
        levels = ((offsets[sources] + offsets[targets]) // LEVEL_STRIDE + 1) * is_edge
        columns = (entries, sources, targets, bands, exposures, is_edge, levels)
        return cls(null_model, nodes, *columns, scores)

    @property
    def scale(self) -> float:
        """The number of nodes that each sampled node represents."""
        return self.null_model.pair_index.node_count / len(self.nodes)

    @cached_property
    def resolved_pairs(self) -> tuple[Self, Mask] | None:
        """The pairs whose sites are neither equal nor adjacent, and their mask.

        None if shared positions are rare, or if too few edges are left to judge by.
        """
        pair_index = self.null_model.pair_index
        if not pair_index.has_shared_positions:
            return None
        site_pairs = np.sort(pair_index.sites[np.column_stack([self.sources, self.targets])])
        adjacent = pack_pair_keys(np.sort(pair_index.sites[pair_index.map_edges]))
        mask = np.not_equal(*site_pairs.T) & ~np.isin(pack_pair_keys(site_pairs), adjacent)
        if np.count_nonzero(mask & self.is_edge) < _MIN_RESOLVED_EDGE_COUNT:
            return None
        return self.select_pairs(mask), mask

    @cached_property
    def is_between_sites(self) -> Mask:
        """Whether the nodes of each sampled pair have different positions."""
        sites = self.null_model.pair_index.sites
        return sites[self.sources] != sites[self.targets]

    def select_pairs(self, mask: Mask) -> Self:
        """Return the sample of the pairs in `mask`."""
        names = ("entries", "sources", "targets", "bands", "exposures", "is_edge", "edge_levels")
        scores = None if self.weight_scores is None else self.weight_scores[mask[self.is_edge]]
        rows = np.flatnonzero(mask)
        return replace(
            self, weight_scores=scores, **{name: getattr(self, name).take(rows) for name in names}
        )

    def compare_labels(self, labels: Ints) -> Mask:
        """Return whether the nodes of each sampled pair share a community."""
        source_labels = labels[self.sources]
        return (source_labels == labels[self.targets]) & (source_labels >= 0)

    def compute_log_likelihood_ratio(
        self, labels: Ints, coassignment: Floats, context: Sequence[Ints] = ()
    ) -> float:
        """Return the expected gain in nats, given each pair's probability of sharing a community.

        The gain of a stratum counts negatively where communities have fewer or lighter edges.
        """
        if not self.is_edge.any():
            return 0.0
        strata = self.bands
        for other_labels in context:
            strata = 2 * strata + self.compare_labels(other_labels)
        gain = self._aggregate_pairs(labels, coassignment, strata).compute_gain()
        if self.weight_scores is not None:
            gain += _score_weights(
                self.weight_scores, coassignment[self.is_edge], strata[self.is_edge]
            )
        return gain * self.scale

    def _aggregate_pairs(self, labels: Ints, coassignment: Floats, strata: Ints) -> PairCells:
        """Merge the pairs that have the same stratum, labels and, if edges, the same exposure."""
        width = int(labels.max()) + 2 if is_unbalanced(labels) else 1
        keys = strata * (self.edge_levels.max() + 1) + self.edge_levels
        if width > 1:
            source, target = labels.take(self.sources), labels.take(self.targets)
            keys = (keys * width + np.minimum(source, target) + 1) * width
            keys += np.maximum(source, target) + 1
        cells, keys = pd.factorize(keys)
        keys, label_pairs = divmod(keys, width**2)
        strata, levels = divmod(keys, self.edge_levels.max() + 1)
        # An edge counts once, and a non-edge by its exposure.
        exposures, is_edge = np.bincount(cells, self.exposures), levels > 0
        counts = np.bincount(cells)
        return PairCells(
            strata,
            np.array(divmod(label_pairs, width)) if width > 1 else None,
            np.where(is_edge, exposures / counts, exposures),
            counts * is_edge,
            np.bincount(cells, self.exposures * coassignment) / exposures,
        )


def is_unbalanced(labels: Ints) -> bool:
    """Return whether `labels` are a few communities whose sizes differ enough to affect degrees."""
    sizes = np.bincount(labels + 1)[1:]
    return len(sizes) <= _MAX_FACTOR_COUNT and bool(sizes.max() > _MAX_SIZE_RATIO * sizes.min())


def _score_weights(scores: Floats, coassignment: Floats, strata: Ints) -> float:
    """Return the signed Gaussian log-likelihood ratio of a shift in weight within communities."""
    counts = np.maximum(np.bincount(strata), 1)
    scores = scores - (np.bincount(strata, scores) / counts)[strata]
    centered = coassignment - (np.bincount(strata, coassignment) / counts)[strata]
    variance = sum_products(centered, centered) + sum_products(coassignment, 1 - coassignment)
    correlation = sum_products(centered, scores) / np.sqrt(
        variance * sum_products(scores, scores) + 1e-9
    )
    return float(-np.sign(correlation) * len(scores) / 2 * np.log1p(1e-9 - correlation**2))


def compute_code_length(
    labels: Ints, nodes: Ints, classes: Ints, predictors: Sequence[Ints] = ()
) -> float:
    """Return the mean code length of the `labels` of `nodes`, in nats.

    A label is drawn by its frequency among the nodes of the same value in `classes`, or copied from
    an earlier node, with fitted mixture weights.
    Each of `predictors` has a row for every node, with the nodes that it may copy, padded with −1.
    """
    keys = labels * np.intp(classes.max() + 1) + classes
    frequencies = np.bincount(keys)[keys[nodes]] / np.bincount(classes)[classes[nodes]]
    rows = [frequencies]
    for predictor in predictors:
        others = predictor[nodes]
        counts = np.count_nonzero(others >= 0, axis=1)
        matches = np.count_nonzero((others >= 0) & (labels[others] == labels[nodes, None]), axis=1)
        rows.append(np.where(counts, matches / np.maximum(counts, 1), rows[-1]))
    likelihoods, weights = np.array(rows), np.full(len(rows), 1 / len(rows))
    mixture = likelihoods.mean(axis=0)
    for _ in range(15):
        weights *= np.einsum("ij,j->i", likelihoods, 1 / mixture) / len(nodes)
        mixture = np.einsum("i,ij->j", weights, likelihoods)
    return float(min(-np.log(mixture).mean(), -np.log(frequencies).mean()))


def list_earlier_members(labels: Ints, count: int = 4) -> Ints:
    """Return the `count` previous members of each node's community, padded with −1."""
    order = np.argsort(labels, kind="stable")
    members = np.full((len(labels), count), -1, np.int32)
    for lag in range(1, count + 1):
        is_same = (labels[order[lag:]] == labels[order[:-lag]]) & (labels[order[lag:]] >= 0)
        members[order[lag:][is_same], lag - 1] = order[:-lag][is_same]
    return members
