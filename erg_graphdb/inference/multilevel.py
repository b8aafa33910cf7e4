"""Multilevel partition search: local moves, refinement and aggregation.

This is the Leiden algorithm (Traag, Waltman and van Eck 2019) for any objective of the form

    Σ_c [ W_c − Q_c log Θ_c − resolution · Θ_c² / 2 + size_prior · n_c log n_c ]

where W_c and Q_c sum two weights over the edges inside community c, and Θ_c and n_c sum the
masses and sizes of its nodes. Modularity and the groups' EM bound are both special cases.
"""

from typing import NamedTuple, Self

import numpy as np

from ..arrays import Floats, Ints
from ..compiled import compile_inline, compile_kernel
from ..spatial.components import find_connected_components, list_members

# Columns of a node's or a community's totals.
_MASS, _SIZE, _INNER, _SCORE = range(4)
_MIN_GAIN = 1e-7
# Later moves gain little, and the next level or iteration makes those that matter.
_MAX_VISITS_PER_NODE, _MIN_VISIT_BUDGET = 2, 50_000
_RUN_LENGTH = 2048
_TABLE_SIZE = 1024
_SIZE_ENTROPIES = np.arange(_TABLE_SIZE) * np.log(np.arange(_TABLE_SIZE).clip(1))


class WeightedGraph(NamedTuple):
    """A symmetric CSR graph without self-loops."""

    indptr: Ints
    indices: Ints
    weights: Floats
    """One row per CSR entry: its contribution to W and, if the objective has one, to Q."""
    totals: Floats
    """One row per node: its mass, its size, and Q of the edges aggregated inside it."""

    @classmethod
    def from_edges(
        cls,
        edges: Ints,
        gains: Floats,
        masses: Floats,
        responsibilities: Floats | None = None,
        sizes: Ints | None = None,
    ) -> Self:
        """Build the graph from m × 2 `edges`, their W and Q weights, and the nodes' totals."""
        indptr, indices, weights = _fill_csr(
            np.ascontiguousarray(edges, np.int32),
            np.ascontiguousarray(gains, np.float32),
            np.ascontiguousarray([] if responsibilities is None else responsibilities, np.float32),
            len(masses),
        )
        totals = np.zeros((len(masses), 3))
        totals[:, _MASS], totals[:, _SIZE] = masses, 1 if sizes is None else sizes
        return cls(indptr, indices, weights, totals)


class Objective(NamedTuple):
    resolution: float = 0.0
    size_prior: float = 0.0


def optimize_partition(
    graph: WeightedGraph,
    objective: Objective,
    rng: np.random.Generator,
    labels: Ints | None = None,
) -> Ints:
    """Run one Leiden iteration from `labels` (default: singletons); return labels 0, 1, ...."""
    node_count = len(graph.totals)
    membership = np.arange(node_count, dtype=np.int32)
    labels = membership.copy() if labels is None else compact_labels(labels)
    objective = Objective(*map(float, objective))
    is_active = np.ones(node_count, bool)
    while True:
        order, refined = _shuffle_locally(len(labels), rng), np.arange(len(labels), dtype=np.int32)
        _move_nodes(graph, objective, order[is_active[order]], labels, labels[:0])
        # A node that chose to stay alone is visited again only if a neighbour moves.
        is_grouped = (np.bincount(labels) > 1)[labels]
        _move_nodes(graph, objective, order[is_grouped[order]], refined, labels)
        refined = compact_labels(refined)
        if refined.max() + 1 == len(labels):
            return compact_labels(labels)[membership]
        coarse_labels = np.empty(refined.max() + 1, np.int32)
        is_active = np.empty(len(coarse_labels), bool)
        coarse_labels[refined], is_active[refined] = labels, is_grouped
        graph = aggregate_graph(graph, refined)
        membership, labels = refined[membership], compact_labels(coarse_labels)


def move_nodes(
    graph: WeightedGraph, objective: Objective, rng: np.random.Generator, labels: Ints
) -> Ints:
    """Return `labels` after moves of single nodes only."""
    labels, objective = compact_labels(labels), Objective(*map(float, objective))
    _move_nodes(graph, objective, _shuffle_locally(len(labels), rng), labels, labels[:0])
    return compact_labels(labels)


def reduce_community_count(
    graph: WeightedGraph, objective: Objective, labels: Ints, max_count: int
) -> Ints:
    """Merge the smallest communities into their best neighbours until `max_count` remain.

    More remain only if `graph` has more connected components. The objective has no Q term.
    """
    labels = compact_labels(labels)
    while (excess := int(labels.max()) + 1 - max_count) > 0:
        indptr, indices, weights, totals = aggregate_graph(graph, labels)
        sources = np.repeat(np.arange(len(totals)), np.diff(indptr))
        if not len(sources):
            break
        gains = (
            weights[:, 0] - objective.resolution * totals[sources, _MASS] * totals[indices, _MASS]
        )
        order, targets = np.argsort(gains, kind="stable"), np.full(len(totals), -1)
        targets[sources[order]] = indices[order]
        linked = np.flatnonzero(targets >= 0)
        smallest = linked[np.argsort(totals[linked, _SIZE], kind="stable")[: (excess + 1) // 2]]
        merges = np.column_stack([smallest, targets[smallest]])
        labels = find_connected_components(len(totals), merges)[labels].astype(np.int32)
    return labels


def aggregate_graph(graph: WeightedGraph, labels: Ints) -> WeightedGraph:
    """Return the graph with one node for each of `labels`, which are 0, 1, ...."""
    return WeightedGraph(*_aggregate_nodes(graph, labels, *list_members(labels)))


def compact_labels(labels: Ints) -> Ints:
    """Renumber non-negative `labels` as 0, 1, ..., in their order."""
    return (np.cumsum(np.bincount(labels) > 0, dtype=np.int32) - np.int32(1))[labels]


def _shuffle_locally(node_count: int, rng: np.random.Generator) -> Ints:
    """Return a random order that visits one run of consecutive nodes at a time, for the cache."""
    runs = rng.permutation((node_count - 1) // _RUN_LENGTH + 1).astype(np.int32)
    offsets = rng.permutation(min(node_count, _RUN_LENGTH)).astype(np.int32)
    order = (runs[:, None] * np.int32(_RUN_LENGTH) + offsets).ravel()
    return order[order < node_count]


@compile_inline
def _score_community(objective: Objective, mass: float, size: float, inner: float) -> float:
    score = -objective.resolution * mass * mass / 2
    if inner > _MIN_GAIN and size > 0.5:
        score -= inner * np.log(mass)
    if objective.size_prior > 0 and size > 1:
        entropy = _SIZE_ENTROPIES[np.uint32(size)] if size < _TABLE_SIZE else size * np.log(size)
        score += objective.size_prior * entropy
    return score


@compile_kernel
def _move_nodes(
    graph: WeightedGraph, objective: Objective, order: Ints, labels: Ints, parents: Ints
) -> None:
    """Move the nodes in `order`, and then their neighbours, to the best community until none gains.

    With `parents`, refine instead: one pass merges singletons that have the same parent, which
    yields connected subcommunities.
    """
    indptr, indices, weights, node_totals = graph
    node_count, is_refining = len(labels), len(parents) > 0
    has_inner = weights.shape[1] > 1
    totals = np.zeros((node_count + 1, 4))
    for member in range(node_count):
        for column in range(3):
            totals[labels[member], column] += node_totals[member, column]
    if has_inner and np.any(totals[:node_count, _SIZE] == 0):
        for member in range(node_count):
            inner, own = 0.0, labels[member]
            if totals[own, _SIZE] == node_totals[member, _SIZE]:
                continue
            for entry in range(np.uint64(indptr[member]), np.uint64(indptr[member + 1])):
                inner += weights[entry, 1] * (labels[np.uint32(indices[entry])] == own)
            totals[own, _INNER] += inner / 2
    unused, unused_count = np.empty(node_count + 1, np.uint32), 0
    for row in range(node_count + 1):
        mass, size, inner = totals[row, _MASS], totals[row, _SIZE], totals[row, _INNER]
        totals[row, _SCORE] = _score_community(objective, mass, size, inner)
        unused[unused_count] = row
        unused_count += size == 0

    # The candidates of a node, its W and Q to each, and each label's slot among them, or 0.
    capacity = np.max(indptr[1:] - indptr[:-1]) + 4
    candidates, link_sums = np.empty(capacity, np.uint32), np.zeros((capacity, 2))
    slots = np.zeros(node_count + 1, np.uint32)
    queue, is_queued = np.empty(node_count, np.int32), np.zeros(node_count, np.bool_)
    for index in range(len(order)):
        queue[index], is_queued[order[index]] = order[index], True
    head, tail, pending = 0, len(order) % node_count, len(order)
    for _ in range(max(_MAX_VISITS_PER_NODE * node_count, _MIN_VISIT_BUDGET)):
        if not pending:
            break
        node = np.uint32(queue[head])
        head, pending, is_queued[node] = (head + 1) * (head + 1 < node_count), pending - 1, False
        current, count = np.uint32(labels[node]), np.uint32(2)
        mass, size = node_totals[node, _MASS], node_totals[node, _SIZE]
        if is_refining and totals[current, _SIZE] > size:
            continue
        row_start, row_stop = np.uint64(indptr[node]), np.uint64(indptr[node + 1])
        candidates[1], slots[current] = current, 1
        for entry in range(row_start, row_stop):
            neighbor = np.uint32(indices[entry])
            if is_refining and parents[neighbor] != parents[node]:
                continue
            label = np.uint32(labels[neighbor])
            slot = slots[label] if slots[label] else count
            candidates[count], slots[label] = label, slot
            count = np.uint32(count + (slot == count))
            link_sums[slot, 0] += weights[entry, 0]
            if has_inner:
                link_sums[slot, 1] += weights[entry, 1]
        score = totals[current, _SCORE]
        totals[current, _MASS] -= mass
        totals[current, _SIZE] -= size
        totals[current, _INNER] -= node_totals[node, _INNER] + link_sums[1, 1]
        totals[current, _SCORE] = _score_community(
            objective, totals[current, _MASS], totals[current, _SIZE], totals[current, _INNER]
        )
        if totals[current, _SIZE] > 0.5:
            candidates[count] = unused[unused_count - 1]
            count = np.uint32(count + 1)
        best, best_gain, best_inner, best_score = current, -np.inf, 0.0, 0.0
        for slot in range(np.uint32(1), count):
            label = candidates[slot]
            inner = totals[label, _INNER] + node_totals[node, _INNER] + link_sums[slot, 1]
            if slot > 1:
                score = _score_community(
                    objective, totals[label, _MASS] + mass, totals[label, _SIZE] + size, inner
                )
            gain = link_sums[slot, 0] + score - totals[label, _SCORE]
            if gain > best_gain + _MIN_GAIN:
                best, best_gain, best_inner, best_score = label, gain, inner, score
            link_sums[slot, 0] = link_sums[slot, 1] = slots[label] = 0
        totals[best, _MASS] += mass
        totals[best, _SIZE] += size
        totals[best, _INNER], totals[best, _SCORE], labels[node] = best_inner, best_score, best
        if best == current or is_refining:
            continue
        unused_count -= best == unused[unused_count - 1]
        if totals[current, _SIZE] < 0.5:
            unused[unused_count] = current
            unused_count += 1
        for entry in range(row_start, row_stop):
            neighbor = np.uint32(indices[entry])
            if not is_queued[neighbor] and labels[neighbor] != best:
                queue[tail], is_queued[neighbor] = neighbor, True
                tail, pending = (tail + 1) * (tail + 1 < node_count), pending + 1


@compile_kernel
def _aggregate_nodes(
    graph: WeightedGraph, labels: Ints, member_indptr: Ints, members: Ints
) -> tuple[Ints, Ints, Floats, Floats]:
    label_count = len(member_indptr) - 1
    indptr, totals = np.zeros(label_count + 1, np.int64), np.zeros((label_count, 3))
    indices = np.empty(len(graph.indices) + 1, np.int32)
    weights = np.empty((len(indices), graph.weights.shape[1]), np.float32)
    slots, count, has_inner = np.full(label_count, -1), 0, weights.shape[1] > 1
    for label in range(label_count):
        first, inner = count, 0.0
        for node in members[member_indptr[label] : member_indptr[label + 1]]:
            for column in range(3):
                totals[label, column] += graph.totals[node, column]
            for entry in range(np.uint64(graph.indptr[node]), np.uint64(graph.indptr[node + 1])):
                other = np.uint32(labels[np.uint32(graph.indices[entry])])
                if other == label:
                    inner += graph.weights[entry, 1] if has_inner else 0
                    continue
                # Without a branch: the next free slot is always initialised.
                slot = np.uint64(slots[other] if slots[other] >= first else count)
                indices[np.uint64(count)], slots[other] = other, slot
                weights[np.uint64(count), 0] = weights[np.uint64(count), np.uint64(has_inner)] = 0
                count += slot == count
                weights[slot, 0] += graph.weights[entry, 0]
                if has_inner:
                    weights[slot, 1] += graph.weights[entry, 1]
        indptr[label + 1] = count
        totals[label, _INNER] += inner / 2
    return indptr, indices[:count], weights[:count], totals


@compile_kernel
def _fill_csr(
    edges: Ints, gains: Floats, responsibilities: Floats, node_count: int
) -> tuple[Ints, Ints, Floats]:
    # Each row's cursor is kept one entry ahead, where it ends up as the next row's start.
    indptr = np.zeros(node_count + 2, np.int64)
    for node in edges.ravel():
        indptr[np.uint32(node + 2)] += 1
    indptr = np.cumsum(indptr)
    indices, has_inner = np.empty(indptr[-1], np.int32), len(responsibilities) > 0
    weights = np.empty((len(indices), 1 + has_inner), np.float32)
    for edge in range(len(edges)):
        for side in range(2):
            cursor = np.uint32(edges[edge, side] + 1)
            entry = np.uint64(indptr[cursor])
            indptr[cursor] += 1
            indices[entry] = edges[edge, 1 - side]
            weights[entry, 0] = gains[edge]
            if has_inner:
                weights[entry, 1] = responsibilities[edge]
    return indptr[:-1], indices, weights
