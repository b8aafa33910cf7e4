"""Importance sampling of node pairs, to estimate pair counts and to represent far non-edges."""

# ruff: noqa: NPY002

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..compiled import compile_kernel
from ..parallel import map_chunks
from .bands import DistanceBands, assign_bin
from .ranks import Metric, compute_rank_distance
from .tree import SpatialTree, compute_squared_distances, measure_pair, query_branches

_DRAWS_PER_BRANCH = 6
# At this stride, any cluster of a thousand nodes contains a sampled leaf.
_MAX_LEAF_STRIDE = 64
_MIN_SAMPLED_LEAF_COUNT = 128
_SUBSAMPLE_SIZE = 20_000


class SamplingPlan(NamedTuple):
    """Pair (i, j) is drawn with probability up to `rates[band] * weights[i] * weights[j]`.

    Attributes:
        metric, band_of_bin: These define the band of a pair.
        rates: One per band. If empty, each leaf draws equally often from each branch.
        weights: Shape (node_count,).
        max_distance: Pairs beyond this squared distance are never drawn.
        inner, outer: Nor are those whose squared distance is in (inner, outer].
        edges: Nor are these; shape (edge_count, 2), sorted, lower node first.
    """

    metric: Metric
    band_of_bin: Ints
    rates: Floats
    weights: Floats
    max_distance: float
    inner: float
    outer: float
    edges: Ints


def take_subsample(values: np.ndarray) -> np.ndarray:
    """Return a view of at most 20,000 evenly spaced rows of `values`."""
    return values[:: 1 + len(values) // _SUBSAMPLE_SIZE]


def draw_pilot_pairs(
    tree: SpatialTree, max_distance: float, weights: Floats
) -> tuple[Ints, Floats]:
    """Draw pairs at every scale up to `max_distance`; return them and how many each represents."""
    stride = int(np.clip(tree.leaf_count // _MIN_SAMPLED_LEAF_COUNT, 1, _MAX_LEAF_STRIDE))
    plan = SamplingPlan(
        Metric.from_tree(tree),
        np.empty(0, np.uint16),
        np.empty(0),
        weights,
        float(max_distance),
        -1.0,
        -1.0,
        np.empty((0, 2), np.int32),
    )
    endpoints, probabilities = sample_pairs(tree, plan, 0, stride)
    return endpoints, stride / probabilities


def estimate_pair_counts(tree: SpatialTree, bands: DistanceBands) -> Floats:
    """Estimate the number of node pairs in each band, shape (band_count,)."""
    endpoints, counts = draw_pilot_pairs(tree, bands.upper_bounds[-1], np.ones(len(tree.points)))
    band = bands.assign_bands(compute_squared_distances(tree, endpoints))
    return np.bincount(band, counts, len(bands))


def sample_pairs(
    tree: SpatialTree, plan: SamplingPlan, seed: int, stride: int = 1
) -> tuple[Ints, Floats]:
    """Return distinct pairs, shape (pair_count, 2), and their inclusion probabilities.

    Only pairs whose lower node is in one of every `stride` leaves are drawn.
    """
    cumulative_weights = np.r_[0, np.cumsum(plan.weights)]
    edge_indptr = np.r_[0, np.cumsum(np.bincount(plan.edges[:, 0], minlength=len(plan.weights)))]
    # The node at each whole cumulative weight; weights are near 1, so the search from it is short.
    guide = np.repeat(
        np.arange(len(plan.weights), dtype=np.int32),
        np.diff(np.ceil(cumulative_weights).astype(np.intp)),
    )
    count, arguments = (
        tree.leaf_count // stride,
        (cumulative_weights, guide, edge_indptr, stride, seed),
    )
    chunks = map_chunks(_draw_from_leaves, count, count * 2000, tree, plan, *arguments)
    nodes, probabilities = (np.concatenate(arrays) for arrays in zip(*chunks, strict=True))
    return nodes.reshape(-1, 2), probabilities


def pack_pair_keys(endpoints: Ints) -> Ints:
    """Pack each row of `endpoints`, shape (pair_count, 2), into an int64 with the same order."""
    return endpoints[:, 0].astype(np.int64) << 32 | endpoints[:, 1]


@compile_kernel
def _draw_from_leaves(
    start: int,
    stop: int,
    tree: SpatialTree,
    plan: SamplingPlan,
    cumulative_weights: Floats,
    guide: Ints,
    edge_indptr: Ints,
    stride: int,
    seed: int,
) -> tuple[Ints, Floats]:
    """Sample systematically at each branch's highest rate, and thin to the rate of each pair.

    Systematic sampling never repeats a pair, and gives each node an even share of the sample.
    """
    np.random.seed(seed + start)  # Numba has one generator per thread.
    points, period, table, exponent = plan.metric
    band_of_bin, rates, weights, edges = plan.band_of_bin, plan.rates, plan.weights, plan.edges
    starts, stops, leaf_count = tree.start, tree.stop, len(tree.start) // 2
    branches, bounds = np.empty(leaf_count, np.int64), np.empty((leaf_count, 2))
    branch_rates, offsets = np.empty(leaf_count), np.zeros(leaf_count + 1)
    excluded_by = np.full(len(weights), -1, np.int32)
    nodes, probabilities = [np.int32(0)], [0.0]

    def get_band(i: int, j: int, squared_distance: float) -> int:
        distance = compute_rank_distance(table, exponent, i, j, squared_distance)
        return band_of_bin[assign_bin(distance)]

    for leaf in range(
        leaf_count + start * stride + stride // 2, leaf_count + stop * stride, stride
    ):
        leaf_weight = cumulative_weights[stops[leaf]] - cumulative_weights[starts[leaf]]
        count = 0
        for index in range(
            query_branches(tree, leaf, -1.0, plan.max_distance, True, branches, bounds)
        ):
            branch, low, high = branches[index], bounds[index, 0], bounds[index, 1]
            if stops[branch] <= starts[leaf] or (plan.inner < low and high <= plan.outer):
                continue
            branch_weight = cumulative_weights[stops[branch]] - cumulative_weights[starts[branch]]
            rate = 0.0 if len(rates) else _DRAWS_PER_BRANCH / (leaf_weight * branch_weight)
            if len(rates):
                i, j = (starts[leaf] + stops[leaf]) // 2, (starts[branch] + stops[branch]) // 2
                low = max(low, plan.outer) if plan.inner < low else low
                # Few pairs are as near as the boxes, and rates by rank fall off smoothly.
                low += (high - low) * 0.1 * (exponent > 0)
                for band in range(get_band(i, j, low), get_band(i, j, high) + 1):
                    rate = max(rate, rates[band])
            branches[count], branch_rates[count] = branch, rate
            offsets[count + 1] = offsets[count] + rate * branch_weight
            count += 1
        for i in range(starts[leaf], stops[leaf]):
            for edge in range(edge_indptr[i], edge_indptr[i + 1]):
                excluded_by[edges[edge, 1]] = i
            index, position = 0, (np.random.random() - 1) / weights[i]
            while (position := position + 1 / weights[i]) < offsets[count]:
                while offsets[index + 1] <= position:
                    index += 1
                j, end = starts[branches[index]], stops[branches[index]]
                target = cumulative_weights[j] + (position - offsets[index]) / branch_rates[index]
                j = max(j, guide[np.uint32(min(target, len(guide) - 1))])
                while j < end and cumulative_weights[np.uint32(j + 1)] <= target:
                    j += 1
                j = min(j, end - 1)
                if j <= i or excluded_by[j] == i:
                    continue
                excluded_by[j], distance = i, np.float32(measure_pair(points, period, i, j))
                if distance > plan.max_distance or plan.inner < distance <= plan.outer:
                    continue
                probability = min(branch_rates[index] * weights[i] * weights[j], 1.0)
                if len(rates):
                    required = rates[get_band(i, j, distance)] * weights[i] * weights[j]
                    if np.random.random() * probability >= required:
                        continue
                    probability = min(probability, required)
                nodes.append(np.int32(i))
                nodes.append(np.int32(j))
                probabilities.append(probability)
    return np.array(nodes)[1:], np.array(probabilities)[1:]
