"""Spatial blocks of nodes, and the evidence on their boundaries that alignment uses.

`block` always has shape (node_count,), int32, and holds the block of each node.
"""

import numpy as np

from ..arrays import Floats, Ints, Mask
from ..compiled import compile_kernel
from ..parallel import map_chunks
from ..spatial.pair_index import PairIndex
from ..spatial.pairs import PairList
from ..spatial.tree import compute_spatial_order, partition_ranks

# The row width that selects the trace and the total of the evidence instead of its k × k entries.
_SUMMARY_WIDTH = 2
_EDGES_PER_BLOCK = 24
_MIN_RELATIVE_STRENGTH = 0.15
_MIN_INTERNAL_FRACTION, _MIN_TESTED_VOLUME = 0.1, 20


def draw_random_blocks(pair_index: PairIndex, block_count: int, rng: np.random.Generator) -> Ints:
    """Group the tree's leaves into about `block_count` compact blocks with random boundaries."""
    tree = pair_index.tree
    block_count = int(np.clip(round(block_count * rng.uniform(0.75, 1.25)), 1, tree.leaf_count))
    centers = (tree.lower + tree.upper)[tree.leaf_count :]
    leaf = pair_index.partition_nodes(tree.leaf_count)
    return _partition_rotated(centers, block_count, rng)[leaf]


def build_block_hierarchy(pair_index: PairIndex, rng: np.random.Generator | None) -> list[Ints]:
    """Return nested partitions from fine to coarse: the tree's branches, or random with `rng`."""
    max_count, min_count = pair_index.block_count_range
    depth = (max_count // min_count).bit_length() - 1
    if rng is None:
        finest = pair_index.partition_nodes(max_count)
    else:
        count = max(round(min_count * rng.uniform(0.7, 1.3)), 1)
        count, depth = (count, depth) if depth else (max(count // 2, 1), 1)
        finest = _partition_rotated(pair_index.tree.points, count << depth, rng)
    return [finest >> level for level in range(depth + 1)]


def find_cohesive_blocks(pair_index: PairIndex, block: Ints) -> Mask:
    """Return which blocks have enough internal edges to sustain a permutation of their own.

    A block of nodes at a default location does not: nearly all of its edges are external.
    """
    internal_volumes, volumes = np.zeros((2, int(block.max()) + 1), np.int64)
    _count_volumes(pair_index.edges, block, internal_volumes, volumes)
    return (internal_volumes >= _MIN_INTERNAL_FRACTION * volumes) | (volumes < _MIN_TESTED_VOLUME)


def compute_boundary_evidence(
    pairs: PairList, ratios: Floats, marginals: Floats, block: Ints
) -> tuple[Ints, Floats]:
    """Return the `block_edges` and `evidence` that `alignment.align_blocks` takes."""
    k, block_count = marginals.shape[1], block.max() + 1
    block_edges, sums = _sum_boundaries(pairs, ratios, marginals, block, k * k)
    if len(block_edges) > _EDGES_PER_BLOCK * block_count:
        # Long-range pairs give each block hundreds of weak edges, which only slow alignment.
        strengths = np.ptp(np.ascontiguousarray(sums.T), axis=0)
        max_strengths = np.zeros(block_count)
        np.maximum.at(max_strengths, block_edges.ravel(), np.repeat(strengths, 2).astype(float))
        is_strong = strengths >= _MIN_RELATIVE_STRENGTH * np.minimum(*max_strengths[block_edges.T])
        block_edges, sums = block_edges[is_strong], sums[is_strong]
    return block_edges, sums.reshape(-1, k, k)


def compute_boundary_agreement(
    pairs: PairList, ratios: Floats, marginals: Floats, block: Ints
) -> tuple[Ints, Floats, Floats]:
    """Return all edges between blocks, with the trace and the total of each evidence matrix."""
    block_edges, sums = _sum_boundaries(pairs, ratios, marginals, block, _SUMMARY_WIDTH)
    return block_edges, sums[:, 0], sums[:, 1]


def _partition_rotated(points: Floats, part_count: int, rng: np.random.Generator) -> Ints:
    rotation = np.linalg.qr(rng.normal(size=(points.shape[1],) * 2))[0]
    order, part = (
        compute_spatial_order(np.einsum("ij,jk->ik", points, rotation), part_count),
        np.empty(len(points), np.int32),
    )
    part[order] = partition_ranks(len(points), part_count)
    return part


def _sum_boundaries(
    pairs: PairList, ratios: Floats, marginals: Floats, block: Ints, width: int
) -> tuple[Ints, Floats]:
    members = np.argsort(block, kind="stable")
    member_indptr = np.concatenate([[0], np.cumsum(np.bincount(block))])
    arguments = (pairs, ratios, marginals, block, members, member_indptr)

    def sum_chunk(start: int, stop: int, capacity: int = _EDGES_PER_BLOCK) -> tuple[Ints, Floats]:
        block_edges = np.empty((capacity * (stop - start), 2), np.int64)
        sums = np.empty((len(block_edges), width), np.float32)
        count = _sum_evidence(start, stop, *arguments, block_edges, sums)
        if count < 0:
            return sum_chunk(start, stop, 8 * capacity)
        return block_edges[:count], sums[:count]

    chunks = map_chunks(sum_chunk, len(member_indptr) - 1, len(ratios))
    block_edges, sums = (np.concatenate(arrays) for arrays in zip(*chunks, strict=True))
    return block_edges, sums


@compile_kernel
def _count_volumes(edges: Ints, block: Ints, internal_volumes: Ints, volumes: Ints) -> None:
    for edge in range(len(edges)):
        source, target = block[edges[edge, 0]], block[edges[edge, 1]]
        volumes[source] += 1
        volumes[target] += 1
        internal_volumes[source] += 2 * (source == target)


@compile_kernel
def _sum_evidence(
    start: int,
    stop: int,
    pairs: PairList,
    ratios: Floats,
    marginals: Floats,
    block: Ints,
    members: Ints,
    member_indptr: Ints,
    block_edges: Ints,
    sums: Floats,
) -> int:
    """Write the edges from blocks `start:stop` to higher ones; return their count, −1 if full."""
    indptr, indices, k, width = pairs.indptr, pairs.indices, marginals.shape[1], sums.shape[1]
    edge_of_target = np.full(len(member_indptr), -1)
    crossing, count = np.empty(len(block), np.uint32), 0
    for source in range(start, stop):
        first_edge = count
        for member in range(member_indptr[source], member_indptr[source + 1]):
            i, crossing_count = np.uint64(members[member]), np.uint64(0)
            for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + np.uint64(1)])):
                crossing[crossing_count] = entry
                crossing_count += np.uint64(block[indices[entry]] > source)
            for index in range(crossing_count):
                j, log_ratio = indices[crossing[index]], np.log(ratios[crossing[index]])
                target = np.uint32(block[j])
                if edge_of_target[target] < first_edge:
                    if count == len(block_edges):
                        return -1
                    edge_of_target[target] = count
                    block_edges[count, 0], block_edges[count, 1] = source, target
                    for column in range(width):
                        sums[count, column] = 0
                    count += 1
                edge = np.uint64(edge_of_target[target])
                if width == _SUMMARY_WIDTH:
                    for a in range(k):
                        sums[edge, 0] += log_ratio * marginals[i, a] * marginals[j, a]
                    sums[edge, 1] += log_ratio
                elif k == 2:  # Loops of constant length are unrolled.
                    for a in range(2):
                        for b in range(2):
                            sums[edge, 2 * a + b] += log_ratio * marginals[i, a] * marginals[j, b]
                else:
                    for a in range(k):
                        if marginals[i, a] > 1e-3:
                            for b in range(k):
                                term = log_ratio * marginals[i, a] * marginals[j, b]
                                sums[edge, np.uint64(a * k + b)] += term
    return count
