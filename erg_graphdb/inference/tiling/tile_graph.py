"""A tile's graph as a worker holds it, and sums over the pairs of an aggregated graph."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ...arrays import Floats, Ints, Mask
from ...graph import SpatialGraph, simplify_edges
from ...graph.source import GraphSource
from ..partition import mark_internal_edges

# Most graphs have no edge beyond the halo, so a sample of the nodes is queried first.
_PROBE_STRIDE = 16
# Long edges are subsampled to the larger of these two limits.
_MAX_LONG_EDGES_PER_NODE, _MIN_LONG_EDGE_LIMIT = 2, 50_000
# Long edges are read without weights. They get the mean weight of the edges above this quantile.
_LONG_EDGE_QUANTILE = 0.95


@dataclass(frozen=True, eq=False)
class TileGraph:
    """Nodes are numbered: owned nodes, then the halo, then the far endpoints of long edges.

    An arc is an edge as seen from an owned endpoint, so an edge between two owned nodes has two. A
    long edge leads from an owned node to a node beyond the halo.

    Attributes:
        graph: The tile and its halo, in the order in which they were read.
        rows: The row in `graph` of each owned and halo node.
        owned_count: The number of nodes that the tile owns.
        ids: The id of each node.
        long_arcs: Shape (long_edge_count, 2). A regular sample of the long edges.
        long_arc_stride: The number of long edges that each of `long_arcs` represents.
    """

    graph: SpatialGraph
    rows: Ints
    owned_count: int
    ids: pd.Index
    long_arcs: Ints
    long_arc_stride: int

    @classmethod
    def read_long_edges(
        cls, source: GraphSource, graph: SpatialGraph, rows: Ints, owned_count: int
    ) -> Self:
        """Add the long edges to `graph`, which `source.read` returned."""
        owned_rows = rows[:owned_count]
        probed_rows = owned_rows[::_PROBE_STRIDE] if graph.edge_count else owned_rows
        if not len(source.read_outgoing_edges(graph, probed_rows)[0]):
            return cls(graph, rows, owned_count, graph.ids[rows], np.empty((0, 2), np.int32), 1)
        source_rows, target_ids = source.read_outgoing_edges(graph, owned_rows)
        sources = np.argsort(rows)[source_rows]
        order = np.lexsort((pd.factorize(target_ids, sort=True)[0], sources))
        stride = _compute_stride(len(order), owned_count)
        targets, far_ids = pd.factorize(target_ids[order[::stride]])
        arcs = np.column_stack([sources[order[::stride]], len(rows) + targets]).astype(np.int32)
        return cls(graph, rows, owned_count, graph.ids[rows].append(far_ids), arcs, stride)

    @property
    def arcs(self) -> Ints:
        """Shape (arc_count, 2). The owned node, and the other endpoint. `long_arcs` come last."""
        return self._weighted_arcs[0]

    @property
    def flows(self) -> Floats:
        """Shape (arc_count,). The weight that each arc represents."""
        return self._weighted_arcs[1]

    @cached_property
    def node_of_row(self) -> Ints:
        """The inverse of `rows`."""
        return np.argsort(self.rows).astype(np.int32)

    def count_degrees(self) -> Ints:
        """Return the number of arcs of each owned node."""
        long_degrees = np.bincount(self.long_arcs[:, 0], minlength=self.owned_count)
        return (self.graph.degrees[self.rows[: self.owned_count]] + long_degrees).astype(np.int32)

    def list_cut_arcs(self) -> Ints:
        """Return the `arcs` that leave the tile, in the same order, without sorting the others."""
        is_owned = self.node_of_row < self.owned_count
        edges = self.graph.edges[np.not_equal(*is_owned.take(self.graph.edges).T)]
        return np.concatenate([simplify_edges(*self.node_of_row[edges].T)[0], self.long_arcs])

    def find_internal_arcs(self, labels: Ints) -> Mask:
        """Return which arcs are inside a community of `labels`, one per owned and halo node."""
        padded = np.r_[labels, np.full(len(self.ids) - len(labels), -1)]
        return mark_internal_edges(self.arcs, padded)

    def list_distant_arcs(self, min_length: float) -> Ints:
        """Return a regular sample of the arcs within the halo that are longer than `min_length`."""
        edges = self.node_of_row[self.graph.edges[self.graph.edge_lengths > min_length]]
        arcs = simplify_edges(*edges.T)[0]
        arcs = arcs[arcs[:, 0] < self.owned_count]
        return arcs[:: _compute_stride(len(arcs), self.owned_count)]

    @cached_property
    def _weighted_arcs(self) -> tuple[Ints, Floats]:
        graph = self.graph
        sources, targets = self.node_of_row[graph.edges.T]
        edges, weights = simplify_edges(sources, targets, graph.weights)
        long_weight = 1.0
        if weights is None or not len(edges):
            weights = np.ones(len(edges))
        else:
            lengths = graph.space.distance(*graph.positions[self.rows][edges.T])
            long_weight = weights[lengths >= np.quantile(lengths, _LONG_EDGE_QUANTILE)].mean()
        arcs = np.concatenate([edges, edges[:, ::-1]])
        is_owned = arcs[:, 0] < self.owned_count
        long_flows = np.full(len(self.long_arcs), long_weight * self.long_arc_stride)
        return (
            np.concatenate([arcs[is_owned], self.long_arcs]),
            np.r_[np.tile(weights, 2)[is_owned], long_flows],
        )


def _compute_stride(edge_count: int, owned_count: int) -> int:
    return 1 + edge_count // max(_MAX_LONG_EDGES_PER_NODE * owned_count, _MIN_LONG_EDGE_LIMIT)


def index_pairs(sources: Ints, targets: Ints) -> tuple[Ints, Ints]:
    """Return the distinct (source, target) pairs, sorted, and the index of each input among them.

    >>> pairs, inverse = index_pairs(np.array([2, 0, 2]), np.array([1, 5, 1]))
    >>> pairs.tolist(), inverse.tolist()
    ([[0, 5], [2, 1]], [1, 0, 1])
    """
    keys, inverse = np.unique(sources.astype(np.int64) << 32 | targets, return_inverse=True)
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF]).astype(np.int32), inverse


def sum_rows(index: Ints, values: Floats, count: int) -> Floats:
    """Sum the rows of `values` that have the same `index`; returns shape (count, column_count)."""
    return np.column_stack([np.bincount(index, column, count) for column in values.T])
