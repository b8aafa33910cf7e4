"""Rank distance: the number of nodes that are nearer to node i than node j is.

Links of people follow rank more closely than distance (Liben-Nowell et al., "Geographic routing in
social networks", 2005). A rank table holds, for each node, the cumulative node count in each
octave of squared distance; ranks are interpolated within an octave.
"""

from typing import NamedTuple, Self

import numpy as np

from ..arrays import Floats, Ints
from ..compiled import compile_inline, compile_kernel
from ..parallel import map_chunks
from .tree import SpatialTree, measure_candidates, measure_pair, query_branches

RANK_EXPONENTS = (0.5, 1.0)
# Octave 0 holds coincident nodes. The points lie in the unit cube.
_OCTAVE_COUNT, _MIN_EXPONENT = 48, -43
# Coincident pairs get bands of their own, because their true distance is unknown.
_COINCIDENT_SCALE = 2.0**-12
# The nodes of a leaf share one estimate of a branch whose distance exceeds the leaf's diagonal.
_SHARED_DRAW_COUNT = 3


class Metric(NamedTuple):
    """Squared distance (exponent 0), rank (1), or the geometric mean of the two (0.5).

    The rank is the harmonic mean of both directions, because either node can initiate a link.
    """

    points: Floats
    period: Floats
    table: Floats
    exponent: float

    @classmethod
    def from_tree(
        cls, tree: SpatialTree, table: Floats | None = None, exponent: float = 0.0
    ) -> Self:
        """Create the metric; a positive `exponent` needs the `table` of `build_rank_table`."""
        table = np.empty((0, _OCTAVE_COUNT), np.float32) if table is None else table
        return cls(tree.points, tree.period, table, float(exponent))

    def measure_pairs(self, sources: Ints, targets: Ints) -> Floats:
        """Return the distance of each pair, as float32."""
        distances = np.empty(len(sources), np.float32)
        endpoints = (np.ascontiguousarray(nodes, np.uint32) for nodes in (sources, targets))
        map_chunks(_fill_distances, len(sources), 4 * len(sources), self, *endpoints, distances)
        return distances


def build_rank_table(tree: SpatialTree) -> Floats:
    """Return the rank table, shape (node_count, 48). Distant branches are sampled."""
    table = np.zeros((len(tree.points), _OCTAVE_COUNT), np.float32)
    map_chunks(_count_by_octave, tree.leaf_count, 300 * len(table), tree, table)
    return table


@compile_inline
def compute_rank(points: Floats, period: Floats, table: Floats, i: int, j: int) -> float:
    """Return the rank of node `j` as seen from node `i`."""
    octave, fraction = _find_octave(measure_pair(points, period, i, j))
    return _interpolate_rank(table, i, octave, fraction)


@compile_inline
def compute_rank_distance(
    table: Floats, exponent: float, i: int, j: int, squared_distance: float
) -> float:
    """Return the `Metric` of nodes `i` and `j`, if they were `squared_distance` apart."""
    distance = float(squared_distance)
    if exponent > 0:
        octave, fraction = _find_octave(squared_distance)
        forward = _interpolate_rank(table, i, octave, fraction)
        backward = _interpolate_rank(table, j, octave, fraction)
        distance = 2 * forward * backward / (forward + backward)
        if octave == 0:
            distance *= _COINCIDENT_SCALE
        elif exponent < 1:
            distance = np.sqrt(distance * len(table) * squared_distance)
    return distance


@compile_inline
def _find_octave(squared_distance: float) -> tuple[int, float]:
    """Return the octave and the position in it, from the exponent and mantissa bits."""
    bits = int(np.float32(squared_distance).view(np.int32))
    octave = (bits >> 23) - 127 - _MIN_EXPONENT
    return min(max(octave, 0), _OCTAVE_COUNT - 1), (bits & 0x7FFFFF) / 2.0**23


@compile_inline
def _interpolate_rank(table: Floats, node: int, octave: int, fraction: float) -> float:
    row, column = np.uint32(node), np.uint32(octave)
    below = table[row, np.uint32(octave - 1)] if octave else 0.0
    return 0.5 + below + (fraction if octave else 0.5) * (table[row, column] - below)


@compile_kernel
def _count_by_octave(start: int, stop: int, tree: SpatialTree, table: Floats) -> None:
    leaf_count, points, period = len(tree.start) // 2, tree.points, tree.period
    branches, bounds = np.empty(leaf_count, np.int64), np.empty((leaf_count, 2))
    near_points, squares = np.empty((len(period), len(points))), np.empty(len(points))
    octaves, counts = np.empty(len(points), np.uint32), np.empty(_OCTAVE_COUNT, np.uint32)
    for leaf in range(leaf_count + start, leaf_count + stop):
        first, last, diagonal, near_count = tree.start[leaf], tree.stop[leaf], 0.0, 0
        shared = np.zeros(_OCTAVE_COUNT, np.float32)
        for axis in range(len(period)):
            diagonal += (tree.upper[leaf, axis] - tree.lower[leaf, axis]) ** 2
        for index in range(query_branches(tree, leaf, -1.0, np.inf, True, branches, bounds)):
            branch = branches[index]
            origin, size = tree.start[branch], tree.stop[branch] - tree.start[branch]
            # Pseudo-random nodes represent a distant branch.
            state = np.uint32((leaf * 40503 + branch) * 2654435761)
            if bounds[index, 0] > diagonal:
                for draw in range(_SHARED_DRAW_COUNT):
                    i = first + (2 * draw + 1) * (last - first) // (2 * _SHARED_DRAW_COUNT)
                    state = np.uint32(state * 1664525 + 1013904223)
                    j = origin + (np.int64(state) * size >> 32)
                    octave = _find_octave(measure_pair(points, period, i, j))[0]
                    shared[octave] += size / _SHARED_DRAW_COUNT
                continue
            if branch >= leaf_count:
                for j in range(origin, origin + size):
                    for axis in range(len(period)):
                        near_points[axis, near_count] = points[j, axis]
                    near_count += 1
                continue
            for i in range(first, last):
                state = np.uint32(state * 1664525 + 1013904223)
                j = origin + (np.int64(state) * size >> 32)
                table[i, _find_octave(measure_pair(points, period, i, j))[0]] += size
        for i in range(first, last):
            measure_candidates(points, period, i, near_points, near_count, squares)
            for c in range(near_count):
                octaves[c] = _find_octave(squares[c])[0]
            for octave in range(_OCTAVE_COUNT):
                counts[octave] = 0
            for c in range(near_count):
                counts[octaves[c]] += 1
            total = -1.0  # The node itself is among the near ones.
            for octave in range(_OCTAVE_COUNT):
                total += table[i, octave] + shared[octave] + counts[octave]
                table[i, octave] = total


@compile_kernel
def _fill_distances(
    start: int, stop: int, metric: Metric, sources: Ints, targets: Ints, out: Floats
) -> None:
    points, period, table, exponent = metric
    for pair in range(start, stop):
        i, j = sources[pair], targets[pair]
        out[pair] = compute_rank_distance(table, exponent, i, j, measure_pair(points, period, i, j))
