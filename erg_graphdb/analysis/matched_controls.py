"""The matched case-control estimate behind `assess_attribute`.

For each edge (i, j), the controls are the spatial neighbours k of j that are as far from i as j is.
The pairs (i, j) and (i, k) then have nearly the same geometry, so the estimate does not depend on
the null model having the right form; for an attribute that is constant over areas, this is a
regression discontinuity design at their borders. The comparisons follow a Bradley-Terry model:

    log odds that j rather than k is linked = log_ratio * (alike(i, j) - alike(i, k))
                                              + effect[value(j)] - effect[value(k)]

The variance is dyadic cluster-robust over blocks of the map (Aronow, Samii and Assenova, 2015).
"""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import cg
from scipy.spatial import KDTree
from scipy.special import expit, stdtrit

from ..arrays import Floats, Ints
from ..compiled import compile_kernel
from ..errors import emit_warning
from ..graph import simplify_edges
from ..parallel import map_chunks
from ..spatial.bands import BIN_COUNT, BIN_SHIFT, assign_bins
from ..spatial.pairs import PairList, build_pair_list
from ..spatial.ranks import Metric
from ..spatial.tree import measure_pair
from .link_model import LinkModel, LinkTerms, predict_means

_NEIGHBOR_COUNT = 6
_CALIPER = 0.15
"""The largest difference in log distance between a case and its control."""
_BLOCK_COUNT = 64
_CLUSTER_SIZES = (1, 4)
"""In blocks. The range of spatial correlation is unknown, so the wider interval is reported."""
_LATENT_COUNT_ERROR = 0.2
"""The relative error allowed for in the one step that trusts the null model's probabilities:
counting an edge between likely nodes as more than one link.
"""
_MAX_ITERATION_COUNT = 30
_TOLERANCE = 1e-3
_MAX_SCALING_EDGE_COUNT = 50_000
_PRIOR_COUNT = 0.5
"""Comparisons of each outcome that are added, so that the ratio is finite if one never occurs."""


class _Design(NamedTuple):
    """`controls` lists each node's spatial neighbours that have another value.

    Attributes:
        values, blocks: By node.
        value_pairs: By control entry; see `_BradleyTerry`.
        edge_indptr, relative_weights: Each edge's weight over its prediction; empty without
            weights. See `LinkModel.spread_over_entries`.
        band_of_bin: The null model's bands.
        multipliers, multiplier_slopes: Shape (band_count, 2), for unlike and alike nodes. Their
            rate over the null model's, and the derivative of its logarithm by the log ratio.
    """

    values: Ints
    controls: PairList
    value_pairs: Ints
    blocks: Ints
    edge_indptr: Ints
    relative_weights: Floats
    band_of_bin: Ints
    multipliers: Floats
    multiplier_slopes: Floats


class _Sums(NamedTuple):
    """Sums over the comparisons.

    Attributes:
        totals: Shape (value_pair_count, 3, 2). The weighted responses, and their slopes.
        block_scores: By pair of blocks, the responses' influence on the estimate.
        leverages: By block, the responses times their squared influence.
        edge_variance: The variance that independent edges would give.
    """

    totals: Floats
    block_scores: Floats
    leverages: Floats
    edge_variance: float


@dataclass(frozen=True)
class _BradleyTerry:
    """Rows are (value of j, value of k, difference in being alike), and then the two priors."""

    matrix: sparse.csr_array
    value_pairs: Ints
    """By control entry. With the difference d in -1, 0, 1, its row is 3 * value_pair + d + 1."""

    @classmethod
    def from_controls(cls, controls: PairList, values: Ints) -> Self:
        cases = np.repeat(values, np.diff(controls.indptr)).astype(np.int64)
        inverse, keys = pd.factorize(cases << 32 | values[controls.indices])
        identity = sparse.eye_array(int(values.max()) + 1, format="csr")
        keys = np.r_[keys.repeat(3), 0, 0]
        signs = np.r_[np.tile([-1.0, 0, 1], len(keys) // 3), -1, 1]
        columns = [
            sparse.csr_array(signs[:, None]),
            identity[keys >> 32] - identity[keys & 0xFFFFFFFF],
        ]
        return cls(sparse.hstack(columns, format="csr"), inverse.astype(np.uint32))

    @property
    def value_pair_count(self) -> int:
        return self.matrix.shape[0] // 3

    def fit(self, totals: Floats) -> tuple[float, Floats, float]:
        """Return the log ratio, its derivative by each of `totals`, and the prior's variance.

        `totals` has shape (value_pair_count, 3).
        """
        counts = np.r_[totals.ravel(), _PRIOR_COUNT, _PRIOR_COUNT]
        parameters = np.zeros(self.matrix.shape[1])
        # A unit ridge penalty identifies the value effects, and shrinks those of rare values.
        ridge = np.r_[0, np.ones(len(parameters) - 1)]
        for _ in range(_MAX_ITERATION_COUNT):
            losses = expit(-(self.matrix @ parameters))
            curvatures = sparse.diags_array(counts * losses * (1 - losses))
            hessian = self.matrix.T @ curvatures @ self.matrix + sparse.diags_array(ridge)
            preconditioner = sparse.diags_array(1 / hessian.diagonal())
            gradient = self.matrix.T @ (counts * losses) - ridge * parameters
            step = cg(hessian, gradient, M=preconditioner)[0]
            parameters += step
            if np.abs(step).max() < _TOLERANCE:
                break
        influences = losses * (self.matrix @ cg(hessian, 1 - ridge, M=preconditioner)[0])
        return (
            parameters[0],
            influences[:-2].reshape(-1, 3),
            _PRIOR_COUNT * np.sum(influences[-2:] ** 2),
        )


def estimate_log_ratio(model: LinkModel, values: Ints) -> tuple[float, float, float]:
    """Return the log ratio, its standard error, and the error's degrees of freedom.

    `values` holds a non-negative code for each node of `model`.
    """
    index = model.pair_index
    points = index.tree.points
    sites = pd.DataFrame(points).groupby([*range(points.shape[1])], sort=False).ngroup().to_numpy()
    controls = _find_controls(points, sites, values)
    regression = _BradleyTerry.from_controls(controls, values)
    relative_weights = None
    if model.weights is not None and index.weights is not None:
        bins = assign_bins(index.squared_distances)
        log_means = model.weights.predict_log_means(index.edges, bins, index.weights)[0]
        relative_weights = index.weights / model.weights.compute_means(log_means)
    edge_terms = (*model.spread_over_entries(relative_weights), index.bands.band_of_bin)
    blocks, node_information = np.zeros(index.node_count, np.uint8), np.empty(index.node_count)
    influences = np.zeros((regression.value_pair_count, 3))
    # Each chunk has its own totals, so their number is limited for an attribute with many values.
    max_chunk_count = max(controls.entry_count // max(len(influences), 1), 2)

    def sum_comparisons(log_ratio: float) -> _Sums:
        multipliers = _compute_multipliers(model, values, log_ratio)
        slopes = np.log(_compute_multipliers(model, values, log_ratio + 0.01) / multipliers) / 0.01
        design = _Design(
            values, controls, regression.value_pairs, blocks, *edge_terms, multipliers, slopes
        )
        chunks = map_chunks(
            _sum_comparisons,
            len(values),
            index.pairs.entry_count,
            *(index.metric, index.pairs, model.terms, design, influences, node_information),
            max_chunk_count=max_chunk_count,
        )
        return _Sums._make(reduce(np.add, parts) for parts in zip(*chunks, strict=True))

    # The responses depend on the ratio, so solve for the fixed point by Newton's method.
    log_ratio = 0.0
    for iteration in range(_MAX_ITERATION_COUNT):
        sums = sum_comparisons(log_ratio)
        estimate, influences, prior_variance = regression.fit(sums.totals[..., 0])
        amplification = 1 / max(1 - np.vdot(influences, sums.totals[..., 1]), 0.05)
        step = np.clip((estimate - log_ratio) * amplification, -3, 3)
        log_ratio += step
        model_error = abs(_LATENT_COUNT_ERROR * log_ratio * (amplification - 1))
        if iteration and abs(step) < max(10 * _TOLERANCE, model_error / 2):
            break
        # Blocks hold equal shares of the information, and never divide a site.
        information = np.bincount(sites, node_information)
        fractions = (np.cumsum(information) - information) / (information.sum() + 1e-6)
        blocks = (fractions * _BLOCK_COUNT).astype(np.uint8)[sites]
    else:
        emit_warning(f"The ratio did not converge in {_MAX_ITERATION_COUNT} iterations.")
    if not information.any():
        emit_warning(
            "The attribute's effect cannot be separated from that of distance: no node has alike "
            "and unlike nodes side by side, at a distance at which it links."
        )

    errors = []
    for size in _CLUSTER_SIZES:
        variance, degrees_of_freedom = _estimate_variance(sums.block_scores, sums.leverages, size)
        variance = max(variance, sums.edge_variance) + prior_variance
        errors.append((np.sqrt(amplification**2 * variance + model_error**2), degrees_of_freedom))
    return log_ratio, *max(errors, key=lambda error: error[0] * stdtrit(error[1], 0.975))


def _estimate_variance(block_scores: Floats, leverages: Floats, size: int) -> tuple[float, float]:
    """Return the variance and its degrees of freedom, for clusters of `size` consecutive blocks."""
    scores = block_scores.reshape(-1, size, _BLOCK_COUNT // size, size).sum(axis=(1, 3))
    scores = scores + scores.T - np.diag(np.diag(scores))
    # Scores of two pairs of clusters are correlated if the pairs share a cluster.
    dyadic_variance = np.sum(scores.sum(axis=1) ** 2) - np.sum(np.triu(scores, 1) ** 2)
    variance = max(dyadic_variance, np.sum(np.triu(scores) ** 2))
    # Satterthwaite's approximation: the number of clusters that effectively carry the estimate.
    leverages = leverages.reshape(-1, size).sum(axis=1)
    degrees_of_freedom = max(leverages.sum() ** 2 / (np.sum(leverages**2) or 1) - 1, 1)
    return variance * (1 + 1 / degrees_of_freedom), degrees_of_freedom


def _compute_multipliers(model: LinkModel, values: Ints, log_ratio: float) -> Floats:
    """Return `_Design.multipliers` at `log_ratio`, estimated from a sample of the edges."""
    index, ratios = model.pair_index, np.exp([0, log_ratio])
    sample = slice(None, None, 1 + len(index.edges) // _MAX_SCALING_EDGE_COUNT)
    (i, j), bins = index.edges[sample].T, assign_bins(index.squared_distances[sample])
    bands, edge_ratios = index.bands.band_of_bin[bins], ratios.take(values[i] == values[j])
    unscaled_means, counts = predict_means(model.terms, i, j, bins) * edge_ratios, np.ones(len(i))
    for _ in range(3):
        # The null rate of a band is the average over its alike and unlike pairs.
        scales = np.divide(
            *(
                np.bincount(bands, x, len(index.bands)) + 1e-6
                for x in (counts / edge_ratios, counts)
            )
        )
        means = unscaled_means * scales[bands]
        counts = means / -np.expm1(-means)
    return scales[:, None] * ratios


def _find_controls(points: Floats, sites: Ints, values: Ints) -> PairList:
    """Pair each node with nodes of another value at its own site (location) and the nearest."""
    members, sizes = np.argsort(sites, kind="stable"), np.bincount(sites)
    starts, ranks = np.cumsum(sizes) - sizes, np.empty(len(sites), np.int64)
    ranks[members] = np.arange(len(sites)) - starts[sites[members]]
    site_points = points[members[starts]]
    query_ranks = range(1, min(_NEIGHBOR_COUNT + 1, len(sizes)) + 1)
    near_sites = KDTree(site_points, balanced_tree=False).query(
        site_points, list(query_ranks), workers=-1
    )[1][sites]
    # The first is the node's own site, where the offset of 1 selects the next member.
    others = members[starts[near_sites] + (ranks[:, None] + 1) % sizes[near_sites]]
    nodes, columns = np.nonzero(values[others] != values[:, None])
    return build_pair_list(len(points), simplify_edges(nodes, others[nodes, columns])[0])[0]


@compile_kernel
def _sum_comparisons(
    start: int,
    stop: int,
    metric: Metric,
    pairs: PairList,
    terms: LinkTerms,
    design: _Design,
    influences: Floats,
    node_information: Floats,
) -> _Sums:
    """Also fill `node_information` with the weighted responses that have a difference."""
    values, controls, value_pairs, blocks, edge_indptr, relative_weights = design[:6]
    is_weighted = len(relative_weights) > 0
    points, period = metric.points, metric.period
    totals, edge_variance = np.zeros((len(influences), 3, 2)), 0.0
    block_scores, leverages = np.zeros((_BLOCK_COUNT, _BLOCK_COUNT)), np.zeros(_BLOCK_COUNT)
    # Sized for the worst case; only the pages that one node's controls fill become resident.
    matches, distances = np.empty(len(values), np.uint32), np.empty(len(values))
    node_information[start:stop] = 0
    for j in range(start, stop):
        if controls.indptr[j] == controls.indptr[j + 1]:
            continue
        for edge in range(edge_indptr[j], edge_indptr[j + 1]):
            entry = np.uint64(pairs.indptr[j] + edge - edge_indptr[j])
            i, match_count = pairs.indices[entry], np.uint64(0)
            case_distance = measure_pair(points, period, i, j)
            # Branch-free, because whether a control is within the caliper is unpredictable.
            for control in range(np.uint64(controls.indptr[j]), np.uint64(controls.indptr[j + 1])):
                k = controls.indices[control]
                distance = measure_pair(points, period, i, k)
                matches[match_count], distances[match_count] = control, distance
                limit = _CALIPER * (distance + case_distance + 1e-300)
                match_count += np.uint64((k != i) & (abs(distance - case_distance) < limit))
            if not match_count:
                continue
            case_bin, is_alike = np.int64(terms.entry_bins[entry]), int(values[i] == values[j])
            case_mean = predict_means(terms, i, j, case_bin)
            if is_weighted:
                response, slope = relative_weights[edge], 0.0
            else:
                # The latent Poisson count, given that it is positive.
                band = design.band_of_bin[case_bin]
                mean = case_mean * design.multipliers[band, is_alike]
                response = mean / -np.expm1(-mean)
                slope = response * (1 + mean - response) * design.multiplier_slopes[band, is_alike]
            edge_influence = 0.0
            for match in range(match_count):
                control, distance = matches[match], distances[match]
                k, value_pair = controls.indices[control], value_pairs[control]
                # The hyperbolic tangent of the difference in log distance.
                mismatch = (distance - case_distance) / (distance + case_distance + 1e-300)
                # Within the caliper, any metric is nearly proportional to squared distance.
                shift = np.float32(distance).view(np.int32) >> BIN_SHIFT
                shift -= np.float32(case_distance).view(np.int32) >> BIN_SHIFT
                mean = predict_means(terms, i, k, min(max(case_bin + shift, 0), BIN_COUNT - 1))
                odds = np.expm1(-case_mean) / np.expm1(-mean) if is_weighted else case_mean / mean
                # Symmetric in j and k once multiplied by the expected response.
                weight = (1 - (mismatch / _CALIPER) ** 2) / (1 + odds)
                column = np.uint64(1 + is_alike - (values[i] == values[k]))
                totals[value_pair, column, 0] += weight * response
                totals[value_pair, column, 1] += weight * slope
                node_information[j] += weight * response * (column != 1)
                # Both entries of a pair of neighbours count towards the block of the lower one.
                block, derivative = min(blocks[j], blocks[k]), influences[value_pair, column]
                influence = weight * response * derivative
                block_scores[blocks[i], block] += influence
                leverages[block] += influence * derivative
                edge_influence += influence
            if edge_influence:
                # The variance of the edge's presence, and that of its weight.
                if is_weighted:
                    relative_variance = (np.exp(-case_mean) + (response - 1) ** 2) / response**2
                else:
                    relative_variance = np.exp(-case_mean)
                edge_variance += edge_influence**2 * relative_variance
    return _Sums(totals, block_scores, leverages, edge_variance)
