"""Reduction of a tile's groups and territories to pieces, the nodes of the aggregated graph.

A piece is a connected subgraph of the tile's own nodes that lies inside one community of the tile.
A union of pieces that edges connect is therefore connected too.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...arrays import Floats, Ints, Mask
from ...spatial.components import find_connected_components
from ...spatial.pair_index import PairIndex
from ..flow_map import FlowMap
from ..labeling import Labeling
from .tile_graph import TileGraph, index_pairs, sum_rows

# The columns of `GroupPieces.totals`. The first three are those of `WeightedGraph.totals`.
MASS, SIZE, INNER_EDGES, LOG_EVIDENCE = range(4)
# The columns of `TerritoryPieces.weights`.
FLOW, EDGE_COUNT, ADJACENCY, VOTE = range(4)
# A tile that found no border may have missed one, so its vote loses against a tile that found it.
_BORDERLESS_VOTE = 0.5


@dataclass(frozen=True, kw_only=True, eq=False)
class GroupPieces:
    """One level of groups in one tile. A node in no group is a piece of its own.

    Attributes:
        piece, confidence: Shape (owned_count,).
        totals: Shape (piece_count, 4). The degree, nodes, internal edges and share of its group's
            log evidence of each piece.
        is_internal: For each arc that leaves the tile, whether it is inside a group.
        member_count: The number of owned nodes that are in a group.
        log_evidence: The owned members' share of the level's evidence.
        is_territorial: Whether the groups are contiguous on the map.
    """

    piece: Ints
    confidence: Floats
    totals: Floats
    is_internal: Mask
    member_count: int = 0
    log_evidence: float = 0.0
    stability: float = 1.0
    is_territorial: bool = False

    @classmethod
    def from_labeling(cls, tile: TileGraph, level: Labeling) -> Self:
        """Reduce `level`, whose nodes are in the order of `tile`."""
        assert level.community_log_evidence is not None
        is_internal, labels = tile.find_internal_arcs(level.labels), level.labels
        piece, is_cut = _find_pieces(tile, is_internal), tile.arcs[:, 1] >= tile.owned_count
        shares = level.community_log_evidence / np.bincount(labels[labels >= 0])
        node_totals = [
            tile.count_degrees(),
            np.ones(tile.owned_count),
            np.bincount(tile.arcs[is_internal & ~is_cut, 0], minlength=tile.owned_count) / 2,
            np.append(shares, 0)[labels[: tile.owned_count]],
        ]
        member_count = int(np.count_nonzero(labels[: tile.owned_count] >= 0))
        return cls(
            piece=piece,
            confidence=level.marginals[: tile.owned_count, 0],
            totals=sum_rows(piece, np.transpose(node_totals), 0).astype(np.float32),
            is_internal=is_internal[is_cut],
            member_count=member_count,
            log_evidence=level.log_evidence * member_count / np.count_nonzero(labels >= 0),
            stability=level.stability,
            is_territorial=level.structure == "territorial",
        )

    @classmethod
    def create_singletons(cls, degrees: Ints, cut_arc_count: int) -> Self:
        """Create the level of a tile without groups, whose owned nodes have `degrees`."""
        totals = np.zeros((len(degrees), 4), np.float32)
        totals[:, MASS], totals[:, SIZE] = degrees, 1
        return cls(
            piece=np.arange(len(degrees), dtype=np.int32),
            confidence=np.ones(len(degrees), np.float32),
            totals=totals,
            is_internal=np.zeros(cut_arc_count, bool),
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class TerritoryPieces:
    """The territories of one tile. Without any, the pieces are its connected components.

    Attributes:
        piece: Shape (owned_count,).
        confidence: Shape (owned_count,), or None if the tile found no territories.
        arcs: Shape (arc_count, 2). One node of a piece, and one node of a piece (possibly the same)
            or a node outside the tile.
        weights: Shape (arc_count, 4). The sums, over the arcs that each represents, of the flow,
            the edges, the adjacency on the map, and the vote: positive within a territory, and
            negative across a border.
    """

    piece: Ints
    confidence: Floats | None
    arcs: Ints
    weights: Floats
    stability: float

    @classmethod
    def from_labeling(cls, tile: TileGraph, level: Labeling | None) -> Self:
        """Reduce `level`, whose nodes are in the order of `tile`."""
        labels = np.zeros(len(tile.rows), np.int32) if level is None else level.labels
        is_internal = tile.find_internal_arcs(labels)
        piece, arc_count = _find_pieces(tile, is_internal), len(tile.arcs)
        arcs, adjacency = tile.arcs, np.empty(0)
        if level is not None:
            map_arcs, adjacency = _list_map_arcs(tile)
            arcs = np.concatenate([arcs, map_arcs])
        weights = np.zeros((len(arcs), 4), order="F")
        weights[:arc_count, FLOW], weights[:arc_count, EDGE_COUNT] = tile.flows, 1
        weights[arc_count:, ADJACENCY] = adjacency
        weights[:arc_count, VOTE] = np.where(is_internal, 1 if level else _BORDERLESS_VOTE, -1)
        weights[arc_count - len(tile.long_arcs) : arc_count, VOTE] = 0

        representative = np.arange(len(tile.ids), dtype=np.int32)
        representative[: len(piece)] = np.unique(piece, return_index=True)[1][piece]
        pairs, inverse = index_pairs(*representative[arcs.T])
        # Counts fit in single precision, and weights in an arbitrary unit may not.
        dtype = np.float32 if tile.graph.weights is None else np.float64
        return cls(
            piece=piece,
            confidence=None if level is None else level.marginals[: len(piece), 0],
            arcs=pairs,
            weights=sum_rows(inverse, weights, len(pairs)).astype(dtype),
            stability=np.nan if level is None else level.stability,
        )


def _find_pieces(tile: TileGraph, is_internal: Mask) -> Ints:
    arcs = tile.arcs
    # Each edge between owned nodes has one descending arc, and no other arc descends.
    is_included = is_internal & (arcs[:, 1] < arcs[:, 0])
    return find_connected_components(tile.owned_count, arcs[is_included])


def _list_map_arcs(tile: TileGraph) -> tuple[Ints, Floats]:
    """Return the arcs between nodes that are adjacent on the map, weighted as in memory."""
    pair_index, graph = PairIndex.from_graph(tile.graph, 0), tile.graph
    # The flows of a map have mean 1, and those of the tiles must share a unit.
    unit = 1 if graph.weights is None else graph.weights.mean()
    weights = unit * FlowMap.from_pair_index(pair_index).adjacency
    edges = tile.node_of_row[pair_index.rows[pair_index.map_edges]]
    arcs = np.concatenate([edges, edges[:, ::-1]])
    is_owned = arcs[:, 0] < tile.owned_count
    return arcs[is_owned], np.tile(weights, 2)[is_owned]
