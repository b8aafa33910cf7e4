"""A balanced k-d tree. It defines the spatial order of the nodes; its subtrees are the cells."""

from typing import NamedTuple, Self

import numpy as np

from ..arrays import Floats, Ints
from ..compiled import compile_inline, compile_kernel
from ..parallel import map_chunks, map_parallel
from ..space import Space

_MAX_LEAF_SIZE = 16
_WIDTH_SAMPLE_SIZE = 16
# A loop of constant length is unrolled; one of unknown length costs more than a few axes do.
_UNROLLED_AXIS_COUNT = 3


class SpatialTree(NamedTuple):
    """An implicit k-d tree: branch 1 is the root, and branch b has children 2b and 2b + 1.

    The scaled squared distance of nodes i and j is |points[i] − points[j]|² / (scale[i] scale[j]).

    Attributes:
        points: Shape (node_count, dimension), in leaf order.
        period: Shape (dimension,). Infinite on an axis that does not wrap.
        scale: Shape (node_count,). The local length scale of each node.
        start, stop: Shape (2 * leaf_count,). The half-open node range of each branch.
        lower, upper: Shape (2 * leaf_count, dimension). The bounding box of each branch.
        min_scale, max_scale: Shape (2 * leaf_count,). The range of `scale` in each branch.
    """

    points: Floats
    period: Floats
    scale: Floats
    start: Ints
    stop: Ints
    lower: Floats
    upper: Floats
    min_scale: Floats
    max_scale: Floats

    @classmethod
    def from_ordered_points(cls, points: Floats, period: Floats, scale: Floats) -> Self:
        """Build the tree over `points`, which are sorted by `compute_spatial_order`."""
        leaf_count = get_leaf_count(len(points))
        bounds = np.arange(leaf_count + 1) * len(points) // leaf_count

        def reduce_upward(reduction: np.ufunc, leaf_values: np.ndarray) -> np.ndarray:
            levels = [leaf_values]
            while len(levels[-1]) > 1:
                levels.append(reduction(levels[-1][::2], levels[-1][1::2]))
            return np.concatenate([levels[-1], *reversed(levels)])

        return cls(
            points,
            period,
            scale,
            reduce_upward(np.minimum, bounds[:-1]),
            reduce_upward(np.maximum, bounds[1:]),
            *(
                reduce_upward(reduction, reduction.reduceat(values, bounds[:-1]))
                for values in (points, scale)
                for reduction in (np.minimum, np.maximum)
            ),
        )

    @property
    def leaf_count(self) -> int:
        return len(self.start) // 2


def get_leaf_count(node_count: int) -> int:
    """Return the number of leaves, a power of two, of a tree over `node_count` nodes."""
    return 1 << (max(node_count - 1, 0) // _MAX_LEAF_SIZE).bit_length()


def partition_ranks(node_count: int, part_count: int) -> Ints:
    """Return the part of each rank, for `part_count` contiguous parts of equal size."""
    sizes = np.diff(np.arange(part_count + 1) * node_count // part_count)
    return np.repeat(np.arange(part_count, dtype=np.int32), sizes)


def compute_spatial_order(points: Floats, part_count: int | None = None) -> Ints:
    """Return the k-d order of `points`, shape (node_count, dimension). Ties are broken by row.

    Each part of `partition_ranks` is spatially compact in this order, and so is each aligned group
    of 2, 4, 8, … parts whose size divides `part_count`. By default the parts are the tree's leaves.
    """
    part_count = part_count or get_leaf_count(len(points))
    keys, points = np.arange(len(points)), np.ascontiguousarray(points)
    _split_parts(points, keys, part_count, 0, part_count, part_count)
    middle = _find_split(0, part_count, part_count)
    halves = [(0, middle), (middle, part_count)]
    map_parallel(lambda half: _split_parts(points, keys, part_count, half[0], half[1], 2), halves)
    return keys


def order_by_location(positions: Floats, space: Space) -> Ints:
    """Return the rows of `positions` in k-d order, followed by the unlocated (NaN) rows."""
    is_located = ~np.isnan(positions[:, 0])
    order = compute_spatial_order(space.embed(positions[is_located]))
    return np.concatenate([np.flatnonzero(is_located)[order], np.flatnonzero(~is_located)])


def compute_squared_distances(tree: SpatialTree, endpoints: Ints) -> Floats:
    """Return the scaled squared distance of each row of `endpoints`, shape (pair_count, 2)."""
    distances = np.empty(len(endpoints), np.float32)
    arguments = (tree.points, tree.period, tree.scale, endpoints, distances)
    map_chunks(_fill_squared_distances, len(endpoints), len(endpoints), *arguments)
    return distances


@compile_inline
def measure_pair(points: Floats, period: Floats, i: int, j: int) -> float:
    """Return the unscaled squared distance of nodes `i` and `j`."""

    def measure_axis(axis: int) -> float:
        offset = abs(points[np.uint32(i), axis] - points[np.uint32(j), axis])
        return min(offset, period[axis] - offset) ** 2

    total = 0.0
    for axis in range(_UNROLLED_AXIS_COUNT):
        if axis < len(period):
            total += measure_axis(axis)
    for axis in range(_UNROLLED_AXIS_COUNT, len(period)):
        total += measure_axis(axis)
    return total


@compile_inline
def measure_candidates(
    points: Floats, period: Floats, i: int, candidates: Floats, count: int, out: Floats
) -> None:
    """Vectorise `measure_pair` over the first `count` columns of the points `candidates`."""
    for c in range(count):
        out[c] = 0.0
    for axis in range(len(period)):
        coordinate, axis_period = points[i, axis], period[axis]
        for c in range(count):
            offset = abs(coordinate - candidates[axis, c])
            out[c] += min(offset, axis_period - offset) ** 2


@compile_inline
def query_branches(
    tree: SpatialTree,
    leaf: int,
    inner: float,
    outer: float,
    allow_coarse: bool,
    branches: Ints,
    bounds: Floats,
) -> int:
    """Find the branches with nodes at scaled squared distances in (inner, outer] from `leaf`.

    Writes them to `branches`, and the distance range of each to `bounds`; returns their number.
    They are leaves or, if `allow_coarse`, any branches that are no wider than their distance.
    """
    lower, upper, period, leaf_count = tree.lower, tree.upper, tree.period, len(tree.start) // 2
    min_scale, max_scale = tree.min_scale, tree.max_scale
    count, branch = 0, 1
    while branch > 0:
        squared_gap = squared_extent = squared_width = 0.0
        for axis in range(len(period)):
            forward = upper[branch, axis] - lower[leaf, axis]
            backward = upper[leaf, axis] - lower[branch, axis]
            extent = max(forward, backward)
            squared_gap += max(0.0, min(-min(forward, backward), period[axis] - extent)) ** 2
            squared_extent += extent**2
            squared_width += (upper[branch, axis] - lower[branch, axis]) ** 2
        min_distance = squared_gap / (max_scale[leaf] * max_scale[branch]) * (1 - 1e-6)
        max_distance = squared_extent / (min_scale[leaf] * min_scale[branch]) * (1 + 1e-6)
        if min_distance <= outer and max_distance > inner:
            if branch < leaf_count and not (allow_coarse and squared_width <= squared_gap):
                branch *= 2
                continue
            branches[count], bounds[count, 0], bounds[count, 1] = branch, min_distance, max_distance
            count += 1
        while branch & 1:
            branch >>= 1
        branch += branch > 0
    return count


@compile_kernel
def _fill_squared_distances(
    start: int,
    stop: int,
    points: Floats,
    period: Floats,
    scale: Floats,
    endpoints: Ints,
    out: Floats,
) -> None:
    for pair in range(start, stop):
        i, j = endpoints[pair, 0], endpoints[pair, 1]
        out[pair] = measure_pair(points, period, i, j) / (scale[i] * scale[j])


@compile_kernel
def _split_parts(
    points: Floats, keys: Ints, part_count: int, start: int, stop: int, min_part_count: int
) -> None:
    """Bisect parts `start:stop` along the widest axis, down to ranges of `min_part_count`."""
    stack = [(start, stop)]
    while stack:
        start, stop = stack.pop()
        if stop - start < max(min_part_count, 2):
            continue
        middle = _find_split(start, stop, part_count)
        rows = keys[start * len(keys) // part_count : stop * len(keys) // part_count]
        split_axis, origin, width, max_robust_width = 0, 0.0, 0.0, 0.0
        for axis in range(points.shape[1]):
            low, high = np.inf, -np.inf
            for index in range(len(rows)):
                value = points[np.uint32(rows[index]), axis]
                low, high = min(low, value), max(high, value)
            # A sample bounds the width, so that one outlier does not decide every split axis.
            sample_low, sample_high = np.inf, -np.inf
            for index in range(0, len(rows), 1 + len(rows) // _WIDTH_SAMPLE_SIZE):
                value = points[np.uint32(rows[index]), axis]
                sample_low, sample_high = min(sample_low, value), max(sample_high, value)
            robust_width = min(high - low, 8 * (sample_high - sample_low) + 1e-6 * (high - low))
            if robust_width > max_robust_width:
                split_axis, origin, width, max_robust_width = axis, low, high - low, robust_width
        # The quantised coordinate is packed above the row number, which makes the keys unique.
        resolution = 2.0**30 / width if width > 0 else 0.0
        for index in range(len(rows)):
            offset = points[np.uint32(rows[index]), split_axis] - origin
            rows[index] |= int(offset * resolution) << 32
        _select_smallest(rows, middle * len(keys) // part_count - start * len(keys) // part_count)
        for index in range(len(rows)):
            rows[index] &= 0xFFFFFFFF
        stack.append((start, middle))
        stack.append((middle, stop))


@compile_kernel
def _find_split(start: int, stop: int, part_count: int) -> int:
    alignment = part_count & -part_count
    if stop - start > alignment:
        return start + (stop - start) // (2 * alignment) * alignment
    return (start + stop) // 2


@compile_kernel
def _select_smallest(keys: Ints, rank: int) -> None:
    """Move the `rank` smallest keys to the front: quickselect with a branchless partition."""
    low, high, state = 0, len(keys), 1
    while low < rank < high:
        state = state * 48271 % 2147483647
        pivot_index = low + state % (high - low)
        pivot, keys[pivot_index] = keys[pivot_index], keys[high - 1]
        boundary = low
        for index in range(low, high - 1):
            key = keys[np.uint64(index)]
            keys[np.uint64(index)], keys[np.uint64(boundary)] = keys[np.uint64(boundary)], key
            boundary += key < pivot
        keys[high - 1], keys[boundary] = keys[boundary], pivot
        low, high = (boundary + 1, high) if boundary < rank else (low, boundary)
