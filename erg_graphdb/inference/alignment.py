"""Stitching: permute the labels of separately solved blocks so that they agree.

This is permutation synchronisation by greedy agglomeration. It uses only block-to-block evidence,
so the blocks can be cells, regions or tiles.
"""

import heapq

import numpy as np

from ..arrays import Floats, Ints
from ..compiled import compile_kernel
from .assignment import improve_assignment, solve_assignment, solve_assignments

# An alignment with a smaller margin, in log odds, is not considered reliable.
MIN_ALIGNMENT_MARGIN = 10.0
# The log odds that one seed label adds: enough to decide a weak boundary, but not a strong one.
SEED_EVIDENCE = 5.0
_MIN_Z_SCORE = 2
_NOT_QUEUED = 1


def align_blocks(
    block_count: int, block_edges: Ints, evidence: Floats, min_margin: float = 0.0
) -> tuple[Ints, Ints]:
    """Repeatedly merge the two groups of blocks with the clearest matching, summing their evidence.

    Args:
        block_count: The number of blocks.
        block_edges: Shape (edge_count, 2). Pairs of distinct blocks.
        evidence: Shape (edge_count, k, k). `evidence[e, a, b]` is the log-likelihood gained if
            label a of block `block_edges[e, 0]` is label b of block `block_edges[e, 1]`.
        min_margin: Groups merge only if every swap in their best matching loses more than this.

    Returns:
        The group of each block, shape (block_count,), and the permutation from its labels to the
        group's, shape (block_count, k).

    >>> opposed = [[[0.0, 3.0], [3.0, 0.0]]]
    >>> groups, permutations = align_blocks(3, np.array([[0, 1]]), np.array(opposed))
    >>> groups.tolist(), bool(permutations[0, 0] == permutations[1, 1])
    ([0, 0, 1], True)
    """
    roots = np.arange(block_count)
    permutations = np.tile(np.arange(evidence.shape[1]), (block_count, 1))
    endpoints = np.array(block_edges, dtype=np.int64, order="C")
    evidence = np.array(evidence, np.float64, order="C")
    _agglomerate_blocks(endpoints, evidence, float(min_margin), roots, permutations)
    return np.unique(roots, return_inverse=True)[1], permutations


def align_blocks_to_anchor(block_edges: Ints, evidence: Floats, anchor_evidence: Floats) -> Ints:
    """Align all blocks with each other and with a reference labelling, such as seed labels.

    `block_edges` and `evidence` are as in `align_blocks`. `anchor_evidence[i, a, b]` is the
    log-likelihood gained if label a of block i is reference label b. Returns the permutation from
    each block's labels to the reference labels, shape (block_count, k).
    """
    anchor = len(anchor_evidence)
    anchor_edges = np.column_stack([np.arange(anchor), np.full(anchor, anchor)])
    block_edges = np.concatenate([block_edges, anchor_edges])
    evidence = np.concatenate([evidence, anchor_evidence])
    permutations = align_blocks(anchor + 1, block_edges, evidence, -1.0)[1]
    return np.argsort(permutations[anchor])[permutations[:anchor]]


def align_labels(reference: Ints, labels: Ints, region: Ints, community_count: int) -> Ints:
    """Permute `labels` within each `region` to best match `reference`; shapes (node_count,)."""
    k = community_count
    keys = (region.astype(np.int64) * k + labels) * k + reference
    contingency = np.bincount(keys, minlength=(int(region.max()) + 1) * k * k)
    return solve_assignments(contingency.reshape(-1, k, k).astype(float))[region, labels]


def align_to_neighbors(labels: Ints, edges: Ints, block: Ints, community_count: int) -> Ints:
    """Return each block's permutation that best matches its nodes' neighbours along `edges`.

    `labels` and `block` have shape (node_count,), and the result (block_count, community_count).
    It is the identity unless the labels of both endpoints are significantly correlated otherwise.
    """
    k, nodes, neighbors = community_count, edges.ravel(), edges[:, ::-1].ravel()
    keys = (block[nodes].astype(np.int64) * k + labels[nodes]) * k + labels[neighbors]
    counts = np.bincount(keys, minlength=(int(block.max()) + 1) * k * k).reshape(-1, k, k)
    totals = np.maximum(counts.sum(axis=(1, 2), keepdims=True), 1)
    excess = counts - counts.sum(axis=1, keepdims=True) * counts.sum(axis=2, keepdims=True) / totals
    permutations = solve_assignments(excess)
    gains = np.take_along_axis(excess, permutations[..., None], 2).sum(axis=(1, 2))
    is_significant = gains - np.einsum("baa->b", excess) > _MIN_Z_SCORE * np.sqrt(totals.ravel())
    return np.where(is_significant[:, None], permutations, np.arange(k))


@compile_kernel
def _agglomerate_blocks(
    endpoints: Ints, evidence: Floats, min_margin: float, parents: Ints, permutations: Ints
) -> None:
    (block_count, k), edge_count = permutations.shape, len(endpoints)
    # Each group has a linked list of half-edges; half-edge 2e + side belongs to edge e.
    # A removed edge has −1 as its first endpoint.
    first_half_edge, next_half_edge = np.full(block_count, -1), np.full(2 * edge_count, -1)
    list_lengths = np.zeros(block_count, np.int64)
    # A chained hash table of the edges, keyed by their two groups.
    buckets, next_in_bucket = np.full(2 * edge_count + 1, -1), np.full(edge_count, -1)
    # A heap key packs the negated bits of the priority above the edge number; 0 is a sentinel.
    heap, heap_keys = [0], np.full(edge_count, _NOT_QUEUED, np.int64)
    margins, sizes = np.empty(edge_count), np.ones(block_count)
    float_buffer = np.empty(1, np.float32)
    float_bits = float_buffer.view(np.int32)
    matchings, scratch = np.empty((edge_count, k), np.int64), np.empty((k, k))
    merge_order, merge_count = np.empty(block_count, np.int64), 0

    def get_heap_key(edge: int) -> int:
        # Large groups need more evidence, so that one wrong block cannot flip a whole group.
        size = min(sizes[endpoints[edge, 0]], sizes[endpoints[edge, 1]])
        float_buffer[0] = margins[edge] / np.sqrt(size)
        return (-1 - int(float_bits[0]) << 32) + edge

    def get_bucket(edge: int) -> int:
        hashed = np.uint32((endpoints[edge, 0] + 1) * (endpoints[edge, 1] + 1) * 2654435761 >> 7)
        return int(hashed) * len(buckets) >> 32

    def remove_edge(edge: int) -> None:
        previous, heap_keys[edge] = buckets[get_bucket(edge)], _NOT_QUEUED
        if previous == edge:
            buckets[get_bucket(edge)] = next_in_bucket[edge]
        else:
            while next_in_bucket[previous] != edge:
                previous = next_in_bucket[previous]
            next_in_bucket[previous] = next_in_bucket[edge]

    def insert_edge(edge: int) -> None:
        """Insert `edge`, or add its evidence to the existing edge between the same groups."""
        source, target, bucket = endpoints[edge, 0], endpoints[edge, 1], get_bucket(edge)
        existing = buckets[bucket]
        while existing >= 0 and not (
            endpoints[existing, 0] + endpoints[existing, 1] == source + target
            and endpoints[existing, 0] in (source, target)
        ):
            existing = next_in_bucket[existing]
        if existing < 0:
            existing, next_in_bucket[edge], buckets[bucket] = edge, buckets[bucket], edge
        else:
            is_reversed, endpoints[edge, 0] = endpoints[existing, 0] != source, -1
            for a in range(k):
                for b in range(k):
                    added = evidence[edge, b, a] if is_reversed else evidence[edge, a, b]
                    evidence[existing, a, b] += added
        margins[existing] = improve_assignment(evidence, existing, matchings)
        # A key whose priority has fallen is updated lazily, when it is popped.
        if margins[existing] > min_margin and get_heap_key(existing) < heap_keys[existing]:
            heap_keys[existing] = get_heap_key(existing)
            heapq.heappush(heap, heap_keys[existing])

    def append_half_edge(half_edge: int, group: int) -> None:
        next_half_edge[half_edge], first_half_edge[group] = first_half_edge[group], half_edge
        list_lengths[group] += 1

    for edge in range(edge_count):
        append_half_edge(2 * edge, endpoints[edge, 0])
        append_half_edge(2 * edge + 1, endpoints[edge, 1])
        insert_edge(edge)

    while heap[0] < 0 and merge_count < block_count - 1:
        key = heapq.heappop(heap)
        edge = key & 0xFFFFFFFF
        if key != heap_keys[edge]:
            continue
        if margins[edge] <= min_margin:
            heap_keys[edge] = _NOT_QUEUED
            continue
        if get_heap_key(edge) > key:
            heap_keys[edge] = get_heap_key(edge)
            heapq.heappush(heap, heap_keys[edge])
            continue
        # Swaps suffice to rank the edges, but a merge takes the exact optimum.
        solve_assignment(evidence, edge, matchings)
        side = 0 if list_lengths[endpoints[edge, 0]] < list_lengths[endpoints[edge, 1]] else 1
        child, parent = endpoints[edge, side], endpoints[edge, 1 - side]
        for a in range(k):
            if side == 0:
                permutations[child, a] = matchings[edge, a]
            else:
                permutations[child, matchings[edge, a]] = a
        parents[child], merge_order[merge_count] = parent, child
        merge_count += 1
        sizes[parent] += sizes[child]
        remove_edge(edge)
        endpoints[edge, 0] = -1
        half_edge = first_half_edge[child]
        while half_edge >= 0:
            edge, side, successor = half_edge // 2, half_edge % 2, next_half_edge[half_edge]
            if endpoints[edge, 0] >= 0:
                remove_edge(edge)
                for a in range(k):
                    for b in range(k):
                        scratch[a, b] = evidence[edge, a, b]
                for a in range(k):
                    for b in range(k):
                        if side == 0:
                            evidence[edge, permutations[child, a], b] = scratch[a, b]
                        else:
                            evidence[edge, a, permutations[child, b]] = scratch[a, b]
                endpoints[edge, side] = parent
                insert_edge(edge)
                if endpoints[edge, 0] >= 0:
                    append_half_edge(half_edge, parent)
            half_edge = successor

    for step in range(merge_count - 1, -1, -1):
        block = merge_order[step]
        for a in range(k):
            permutations[block, a] = permutations[parents[block], permutations[block, a]]
        parents[block] = parents[parents[block]]
