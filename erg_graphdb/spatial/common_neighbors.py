"""Common-neighbour counts, computed by the graph's source if it has one, else in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Ints, Mask
from ..compiled import compile_kernel
from ..graph import SpatialGraph
from ..graph.source import GraphSource
from ..parallel import map_chunks
from .components import list_members
from .pair_index import PairIndex
from .pairs import PairList, build_pair_list


@dataclass(frozen=True)
class DetectionInput:
    """A graph and its source.

    Attributes:
        full_graph: The full graph, including unlocated nodes.
        graph: The subgraph on the located nodes. Rows and edge masks refer to this graph.
        source: The store that the graph was read from, or None for a graph in memory.
    """

    full_graph: SpatialGraph
    graph: SpatialGraph
    source: GraphSource | None

    @classmethod
    def from_graph(cls, graph: SpatialGraph | GraphSource, properties: Sequence[str] = ()) -> Self:
        """Wrap a graph, or read a source with the node attributes named in `properties`."""
        if isinstance(graph, SpatialGraph):
            return cls(graph, graph.subgraph(graph.located), None)
        full_graph = graph.read(tuple(properties))
        return cls(full_graph, full_graph.subgraph(full_graph.located), graph)

    def count_common_neighbors(self, pairs: Ints, cells: Ints, ignored: Mask | None = None) -> Ints:
        """Count the common neighbours of each pair; see `GraphSource.count_common_neighbors`."""
        if self.source is None:
            return count_common_neighbors(self.graph, pairs, ignored)
        if self.graph is not self.full_graph:
            is_counted = np.logical_and(*self.full_graph.located[self.full_graph.edges.T])
            if ignored is not None:
                is_counted[is_counted] = ~ignored
            pairs, ignored = np.flatnonzero(self.full_graph.located)[pairs], ~is_counted
        return self.source.count_common_neighbors(self.full_graph, pairs, cells, ignored)

    def count_edge_triangles(self, pair_index: PairIndex) -> Ints:
        """Count the common neighbours of each edge of `pair_index`, which indexes `graph`."""
        if self.source is None:
            return count_edge_triangles(pair_index)
        leaves = pair_index.partition_nodes(pair_index.tree.leaf_count)
        return self.count_common_neighbors(
            pair_index.rows[pair_index.edges], leaves[pair_index.edges[:, 0]]
        )


def count_edge_triangles(pair_index: PairIndex, is_included: Mask | None = None) -> Ints:
    """Count the common neighbours of each edge in memory, among the edges in `is_included`."""
    edges = pair_index.edges if is_included is None else pair_index.edges[is_included]
    return count_shared_neighbors(build_pair_list(pair_index.node_count, edges)[0], edges)


def count_common_neighbors(graph: SpatialGraph, pairs: Ints, ignored: Mask | None = None) -> Ints:
    """Count the common neighbours of `pairs`, shape (pair_count, 2), without `ignored` edges."""
    edges = graph.edges if ignored is None else graph.edges[~ignored]
    is_queried = np.zeros(graph.node_count, dtype=bool)
    is_queried[pairs] = True
    incident = np.flatnonzero(is_queried.take(edges[:, 0]) | is_queried.take(edges[:, 1]))
    return count_shared_neighbors(
        build_pair_list(graph.node_count, edges.take(incident, axis=0))[0], pairs
    )


def count_shared_neighbors(adjacency: PairList, pairs: Ints) -> Ints:
    """Count the common neighbours in `adjacency` of `pairs`, shape (pair_count, 2)."""
    # Marking the endpoint of higher degree once, and scanning the other, keeps hubs cheap.
    degrees = np.diff(adjacency.indptr).take(pairs).T
    is_reversed = degrees[0] < degrees[1]
    marked, scanned = (np.where(is_reversed, *each) for each in (pairs.T[::-1], pairs.T))
    order, counts = list_members(marked)[1], np.empty(len(pairs), np.int32)
    pairs = np.column_stack([marked.take(order), scanned.take(order)]).astype(np.int32)
    work = int(np.minimum(*degrees).sum())
    map_chunks(_count_intersections, len(pairs), work, adjacency, pairs, counts)
    counts[order] = counts.copy()
    return counts


@compile_kernel
def _count_intersections(
    start: int, stop: int, adjacency: PairList, pairs: Ints, counts: Ints
) -> None:
    indptr, indices = adjacency.indptr, adjacency.indices
    # Consecutive pairs with the same first node reuse its marks.
    marked_by = np.full(len(indptr), -1, np.int32)
    for pair in range(start, stop):
        i, j, count = pairs[pair, 0], pairs[pair, 1], 0
        if pair == start or pairs[pair - 1, 0] != i:
            for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                marked_by[indices[entry]] = i
        for entry in range(np.uint64(indptr[j]), np.uint64(indptr[j + 1])):
            count += marked_by[indices[entry]] == i
        counts[pair] = count
