"""Symmetric lists of node pairs in compressed sparse row (CSR) form, and the near-pair search."""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..compiled import compile_kernel
from ..parallel import map_chunks
from .bands import BIN_SHIFT, DistanceBands
from .pair_codes import MIN_POOLED_CODE, encode_non_edges
from .tree import SpatialTree, measure_candidates, query_branches


class PairList(NamedTuple):
    """Node i is paired with `indices[indptr[i]:indptr[i + 1]]`. Each pair has two entries.

    In each row the pooled entries come last; see `pair_codes`.

    Attributes:
        indptr: Shape (node_count + 1,), uint32.
        indices: Shape (entry_count,), uint32.
        codes: Shape (entry_count,), uint16; see `pair_codes`.
    """

    indptr: Ints
    indices: Ints
    codes: Ints

    @property
    def entry_count(self) -> int:
        return len(self.indices)


def build_pair_list(node_count: int, endpoints: Ints) -> tuple[PairList, Ints]:
    """List the pairs `endpoints`, shape (pair_count, 2), with code 0.

    Returns the list and the two entries of each pair, shape (pair_count, 2).
    """
    indptr = np.zeros(node_count + 1, np.uint32)
    indptr[1:] = np.cumsum(np.bincount(endpoints.ravel(), minlength=node_count))
    return _allocate_and_insert(indptr, endpoints, np.zeros(len(endpoints), np.uint16))


def build_near_pair_list(
    tree: SpatialTree,
    bands: DistanceBands,
    inner: float,
    outer: float,
    endpoints: Ints,
    codes: Ints,
    squared_distances: Floats,
) -> tuple[PairList, Ints]:
    """List explicit pairs and, after them in each row, every other near pair as a non-edge.

    Args:
        tree: The nodes.
        bands: The bands by which near pairs are coded.
        inner, outer: A pair is near if its scaled squared distance is in (inner, outer].
        endpoints: Shape (pair_count, 2). The explicit pairs.
        codes, squared_distances: Shape (pair_count,). Those of the explicit pairs.

    Returns:
        The list, and the two entries of each explicit pair, shape (pair_count, 2).
    """
    node_count, limits = len(tree.points), (np.float32(inner), np.float32(outer))
    work = 4 * max(len(endpoints), node_count)
    explicit_counts, far_counts = np.zeros((2, node_count), np.uint32)
    _count_explicit_pairs(endpoints, codes, squared_distances, *limits, explicit_counts, far_counts)
    indptr = np.zeros(node_count + 1, np.uint32)
    query = (tree, *limits, bands.band_of_bin, explicit_counts)
    unallocated = PairList(indptr, np.empty(0, np.uint32), np.empty(0, np.uint16))
    map_chunks(_scan_near_pairs, tree.leaf_count, work, *query, unallocated)
    indptr[1:] = np.cumsum(indptr[1:] + far_counts)
    pairs, entries = _allocate_and_insert(indptr, endpoints, codes)
    map_chunks(_scan_near_pairs, tree.leaf_count, work, *query, pairs)
    return pairs, entries


def _allocate_and_insert(indptr: Ints, endpoints: Ints, codes: Ints) -> tuple[PairList, Ints]:
    pairs = PairList(indptr, np.empty(indptr[-1], np.uint32), np.empty(indptr[-1], np.uint16))
    entries = np.empty(endpoints.shape, np.uint32)
    _insert_pairs(endpoints, codes, np.column_stack([indptr[:-1], indptr[1:]]), pairs, entries)
    return pairs, entries


@compile_kernel
def _count_explicit_pairs(
    endpoints: Ints,
    codes: Ints,
    squared_distances: Floats,
    inner: float,
    outer: float,
    explicit_counts: Ints,
    far_counts: Ints,
) -> None:
    for pair in range(len(endpoints)):
        for side in range(2):
            node = np.uint32(endpoints[pair, side])
            explicit_counts[node] += codes[pair] < MIN_POOLED_CODE
            if not inner < squared_distances[pair] <= outer:
                far_counts[node] += 1


@compile_kernel
def _insert_pairs(
    endpoints: Ints, codes: Ints, cursors: Ints, pairs: PairList, entries: Ints
) -> None:
    for pair in range(len(endpoints)):
        for side in range(2):
            node = np.uint32(endpoints[pair, side])
            if codes[pair] < MIN_POOLED_CODE:
                entry = cursors[node, 0]
                cursors[node, 0] += 1
            else:
                cursors[node, 1] -= 1
                entry = cursors[node, 1]
            pairs.indices[entry], pairs.codes[entry] = endpoints[pair, 1 - side], codes[pair]
            entries[pair, side] = entry


@compile_kernel
def _scan_near_pairs(
    start: int,
    stop: int,
    tree: SpatialTree,
    inner: float,
    outer: float,
    band_of_bin: Ints,
    explicit_counts: Ints,
    pairs: PairList,
) -> None:
    """Write the near non-edges of leaves `start:stop`; if `pairs` is empty, only count them."""
    indptr, indices, codes = pairs
    points, period, scale = tree.points, tree.period, tree.scale
    leaf_count, (node_count, dimension) = len(tree.start) // 2, points.shape
    branches, bounds = np.empty(leaf_count, np.int64), np.empty((leaf_count, 2))
    # Sized for the worst case; only the pages that a leaf's candidates fill become resident.
    candidates, candidate_scales = np.empty(node_count, np.uint32), np.empty(node_count)
    candidate_points, squares = np.empty((dimension, node_count)), np.empty(node_count)
    distances = np.empty(node_count, np.float32)
    distance_bits = distances.view(np.uint32)
    selected, column = np.empty(node_count + 1, np.uint32), np.empty(node_count, np.uint32)
    for leaf in range(leaf_count + start, leaf_count + stop):
        count = 0
        for index in range(query_branches(tree, leaf, inner, outer, False, branches, bounds)):
            branch = branches[index]
            for j in range(np.uint64(tree.start[branch]), np.uint64(tree.stop[branch])):
                candidates[count], candidate_scales[count], column[j] = j, scale[j], count
                for axis in range(dimension):
                    candidate_points[axis, count] = points[j, axis]
                count += 1
        for i in range(tree.start[leaf], tree.stop[leaf]):
            measure_candidates(points, period, i, candidate_points, count, squares)
            node_scale = scale[i]
            for c in range(count):
                distances[c] = squares[c] / (node_scale * candidate_scales[c])
            if column[i] < count and candidates[column[i]] == i:
                distances[column[i]] = np.inf
            near_count = 0
            if len(indices) == 0:
                for c in range(count):
                    near_count += (inner < distances[c]) & (distances[c] <= outer)
                indptr[i + 1] = near_count
                continue
            explicit_stop = indptr[i] + explicit_counts[i]
            for entry in range(indptr[i], explicit_stop):
                c = column[indices[entry]]
                if c < count and candidates[c] == indices[entry]:
                    distances[c] = np.inf
            for c in range(count):
                selected[np.uint64(near_count)] = c
                near_count += (inner < distances[c]) & (distances[c] <= outer)
            for index in range(near_count):
                entry = np.uint64(explicit_stop + index)
                indices[entry] = candidates[selected[index]]
                band = band_of_bin[distance_bits[selected[index]] >> BIN_SHIFT]
                codes[entry] = encode_non_edges(band)
