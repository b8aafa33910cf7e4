"""Flows between units on a map: the nodes of a graph, or the pieces that tiles reduce them to."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints, Mask
from ..spatial.components import find_connected_components
from ..spatial.pair_index import PairIndex
from .multilevel import (
    Objective,
    WeightedGraph,
    compact_labels,
    move_nodes,
    reduce_community_count,
)
from .partition import mark_internal_edges
from .regions import split_disconnected

_OUTLINE_COUPLING = 1


@dataclass(frozen=True, eq=False)
class FlowMap:
    """Labels have one value per unit. A pair can join a piece with itself.

    Attributes:
        sizes: Shape (unit_count,). The number of nodes in each unit.
        edges: Shape (edge_count, 2). The linked pairs.
        flows: Shape (edge_count,). The mean flow between two linked nodes is 1.
        map_edges: Shape (pair_count, 2). The pairs that are adjacent on the map.
        adjacency: Shape (pair_count,). Their relative weights.
        edge_counts: The number of the graph's edges in each of `edges`; None if that is 1.
    """

    sizes: Ints
    edges: Ints
    flows: Floats
    map_edges: Ints
    adjacency: Floats
    edge_counts: Floats | None = None
    _graphs: dict[float, WeightedGraph] = field(default_factory=dict)

    @classmethod
    def from_pair_index(cls, pair_index: PairIndex) -> Self:
        """A map edge weighs in proportion to the harmonic mean of its endpoints' strengths."""
        edges, weights, map_edges = pair_index.edges, pair_index.weights, pair_index.map_edges
        flows = np.ones(len(edges))
        if weights is not None:
            # Rounding to float32 makes the result bit-identical under a change of unit.
            flows = (weights / weights.max()).astype(np.float32).astype(float)
            flows /= flows.mean()
        strengths = _sum_by_unit(edges, flows, pair_index.node_count)
        adjacency = 1 / np.add(*(1 / (strengths + 1e-3)).take(map_edges).T)
        return cls(np.ones(pair_index.node_count, np.int32), edges, flows, map_edges, adjacency)

    @cached_property
    def strengths(self) -> Floats:
        """Shape (unit_count,). The sum of each unit's flows."""
        return _sum_by_unit(self.edges, self.flows, len(self.sizes))

    def get_graph(self, coupling: float, *, is_cached: bool = True) -> WeightedGraph:
        """Return the flows with map edges added, whose total is `coupling` times theirs."""
        if (graph := self._graphs.get(coupling)) is None:
            scale = coupling * self.flows.sum() / (self.adjacency.sum() or 1)
            edges = np.concatenate([self.edges, self.map_edges])
            graph = self.build_graph(edges, np.r_[self.flows, scale * self.adjacency])
        if is_cached:
            self._graphs[coupling] = graph
        return graph

    def build_graph(self, edges: Ints, weights: Floats) -> WeightedGraph:
        """Return the graph of the units in which a mass is the sum of the absolute `weights`."""
        masses = _sum_by_unit(edges, np.abs(weights), len(self.sizes))
        if not (is_proper := np.not_equal(*edges.T)).all():
            edges, weights = edges[is_proper], weights[is_proper]
        return WeightedGraph.from_edges(edges, weights, masses, sizes=self.sizes)

    def measure_contiguity(self, labels: Ints) -> float:
        """Return the fraction of nodes in the largest piece of their community on their island."""
        pieces = split_disconnected(labels, self.map_edges)
        parents = pd.factorize(labels.astype(np.int64) << 32 | self._islands)[0]
        is_main = mark_largest_pieces(pieces, parents, self.sizes)[pieces]
        return float(np.average(is_main, weights=self.sizes))

    def measure_support(self, labels: Ints) -> Floats:
        """Return the fraction of each unit's flow that stays in its territory."""
        internal_flows = self.flows * mark_internal_edges(self.edges, labels)
        return _sum_by_unit(self.edges, internal_flows, len(labels)) / (self.strengths + 1e-12)

    def draw_outline(self, labels: Ints) -> Ints:
        """Return the areas on the map: units take the label of their surroundings."""
        graph = self.get_graph(_OUTLINE_COUPLING)
        return move_nodes(graph, Objective(), np.random.default_rng(0), labels + 1)

    def connect_territories(self, labels: Ints, min_size: int = 1) -> Ints:
        """Make each territory a connected subgraph of `min_size` nodes or more, where possible."""
        pieces = split_disconnected(labels, self.edges)
        is_kept = mark_largest_pieces(pieces, labels, self.sizes)
        is_kept &= np.bincount(pieces, self.sizes) >= min_size
        return self._exclude_isolated(attach_fragments(pieces, ~is_kept, self.edges, self.flows))

    def split_on_map(self, labels: Ints, min_size: int) -> Ints:
        """Split communities into contiguous pieces; one below `min_size` joins a linked one."""
        pieces = split_disconnected(labels, self.map_edges)
        for mask in (np.equal(*labels.take(self.edges).T), slice(None)):
            is_fragment = np.bincount(pieces, self.sizes) < min_size
            pieces = attach_fragments(pieces, is_fragment, self.edges[mask], self.flows[mask])
        return pieces

    def reduce_count(self, labels: Ints, count: int, resolution: float) -> Ints:
        """Merge linked territories by modularity, until `count` remain or none can be merged."""
        graph = self.build_graph(self.edges, self.flows)
        objective = Objective(resolution / self.strengths.sum())
        count += int(np.count_nonzero(self.strengths == 0))
        labels = reduce_community_count(graph, objective, separate_unassigned(labels), count)
        return self._exclude_isolated(labels)

    @cached_property
    def _islands(self) -> Ints:
        return find_connected_components(len(self.sizes), self.map_edges)

    def _exclude_isolated(self, labels: Ints) -> Ints:
        """Give units without edges the label −1, and number the other labels 0, 1, ...."""
        is_linked = self.strengths > 0
        result = np.full(len(labels), -1, np.int32)
        result[is_linked] = compact_labels(labels[is_linked])
        return result


def _sum_by_unit(edges: Ints, weights: Floats, unit_count: int) -> Floats:
    return np.add(*(np.bincount(side, weights, unit_count) for side in edges.T), dtype=float)


def separate_unassigned(labels: Ints) -> Ints:
    """Give each node with label −1 a label of its own."""
    return np.where(labels < 0, labels.max() + 1 + np.arange(len(labels)), labels)


def mark_largest_pieces(pieces: Ints, parents: Ints, node_sizes: Ints | None = None) -> Mask:
    """Return, for each piece, whether it is the largest of its parent. Arguments are per node."""
    sizes = np.bincount(pieces, node_sizes)
    parent_of_piece, largest = np.empty(len(sizes), np.intp), np.full(parents.max() + 2, -1)
    parent_of_piece[pieces] = parents + 1
    order = np.argsort(sizes, kind="stable")
    largest[parent_of_piece[order]] = order
    return largest[parent_of_piece] == np.arange(len(sizes))


def attach_fragments(pieces: Ints, is_fragment: Mask, edges: Ints, flows: Floats) -> Ints:
    """Join each fragment to the piece that it has the most flow with, spreading outwards.

    Fragments that cannot reach another piece are joined with each other along `edges`.
    """
    is_fragment, targets = is_fragment.copy(), np.arange(len(is_fragment))
    rows = np.flatnonzero(np.logical_or(*is_fragment[pieces].take(edges).T))
    endpoints = pieces.take(edges.take(rows, 0))
    is_relevant = np.not_equal(*endpoints.T)
    arcs = np.concatenate([endpoints[is_relevant], endpoints[is_relevant, ::-1]])
    flows = np.tile(flows[rows[is_relevant]], 2)
    while (is_outward := is_fragment[arcs[:, 0]] & ~is_fragment[arcs[:, 1]]).any():
        sources, neighbors = arcs[is_outward].T.astype(np.int64)
        keys, inverse = np.unique(sources << 32 | targets[neighbors], return_inverse=True)
        keys = keys[np.argsort(np.bincount(inverse, flows[is_outward]), kind="stable")]
        targets[keys >> 32], is_fragment[sources] = keys & 0xFFFFFFFF, False
    joined = find_connected_components(len(targets), arcs[is_fragment[arcs[:, 0]]])
    return compact_labels(joined[targets][pieces])
