"""Merging of territories: the multilevel search on the aggregated graph of the tiles' pieces."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ...arrays import Floats, Ints
from ..config import SearchConfig
from ..flow_map import FlowMap
from ..modularity_search import ModularitySearch
from ..multilevel import Objective, optimize_partition
from ..partition import Partition
from .pieces import ADJACENCY, EDGE_COUNT, FLOW, VOTE
from .solved_tiles import SolvedTiles
from .tile_graph import index_pairs, sum_rows


@dataclass(frozen=True, eq=False)
class TerritoryMerger:
    """Searches the map of the pieces, and returns partitions with one label per row.

    Attributes:
        piece: Shape (node_count,).
        votes: The sum of the tiles' votes on each of `flow_map.edges`.
    """

    tiles: SolvedTiles
    piece: Ints
    flow_map: FlowMap
    votes: Floats
    config: SearchConfig
    rng: np.random.Generator

    @classmethod
    def from_tiles(cls, tiles: SolvedTiles, config: SearchConfig, random_seed: int) -> Self:
        """Aggregate `tiles`, each of which has `territories`."""
        layers = [pieces for tile in tiles if (pieces := tile.result.territories)]
        piece = tiles.number_consecutively(each.piece for each in layers)
        edges, weights = [], []
        for tile, pieces in zip(tiles, layers, strict=True):
            arcs = tile.rows[pieces.arcs]
            is_located = arcs[:, 1] >= 0
            pairs, inverse = index_pairs(*np.sort(piece[arcs[is_located]]).T)
            edges.append(pairs)
            weights.append(sum_rows(inverse, pieces.weights[is_located], len(pairs)) / 2)
        pairs, inverse = index_pairs(*np.concatenate(edges).T)
        sums = sum_rows(inverse, np.concatenate(weights), len(pairs))
        is_edge, is_adjacent = sums[:, EDGE_COUNT] > 0, sums[:, ADJACENCY] > 0
        flows, edge_counts = sums[is_edge, FLOW], sums[is_edge, EDGE_COUNT]
        flow_map = FlowMap(
            sizes=np.bincount(piece),
            edges=pairs[is_edge],
            flows=flows * (edge_counts.sum() / (flows.sum() or 1)),
            map_edges=pairs[is_adjacent],
            adjacency=sums[is_adjacent, ADJACENCY],
            edge_counts=edge_counts,
        )
        rng = np.random.default_rng(random_seed)
        return cls(tiles, piece, flow_map, sums[is_edge, VOTE], config, rng)

    def search_resolutions(self) -> list[Partition]:
        """Return one partition per resolution of `config`, without repeats and trivial ones."""
        levels = self._search.search_resolutions(self.config.resolutions)
        return list(map(self._expand_partition, levels))

    def search_count(self, count: int) -> Partition:
        """Return `count` territories, or as few or as many as the pieces allow."""
        return self._expand_partition(self._search.search_count(count))

    def merge_local_borders(self, count: int | None = None) -> Partition:
        """Keep only the borders that the tiles found, and with `count` at most so many territories.

        Two pieces merge if the tiles' votes on the edges between them are positive in sum.
        """
        graph = self.flow_map.build_graph(self.flow_map.edges, self.votes)
        labels = optimize_partition(graph, Objective(), self.rng)
        labels = self.flow_map.connect_territories(labels, self.config.min_piece_size)
        if count is not None:
            labels = self.flow_map.reduce_count(labels, count, min(self.config.resolutions))
        layers = [pieces for tile in self.tiles if (pieces := tile.result.territories)]
        stability = float(np.nanmean([each.stability for each in layers]))
        return Partition(
            structure="territorial",
            labels=labels[self.piece],
            measure_stability=lambda: stability,
            estimate_confidence=lambda: self.tiles.gather_values(
                np.ones(len(each.piece), np.float32) if each.confidence is None else each.confidence
                for each in layers
            ),
        )

    @cached_property
    def _search(self) -> ModularitySearch:
        return ModularitySearch(self.flow_map, self.config, self.rng)

    def _expand_partition(self, level: Partition) -> Partition:
        """Give each node the label and the confidence of its piece."""
        estimate_confidence = level.estimate_confidence
        assert estimate_confidence is not None
        return Partition(
            structure="territorial",
            labels=level.labels[self.piece],
            measure_stability=level.measure_stability,
            estimate_confidence=lambda: estimate_confidence().astype(np.float32)[self.piece],
        )
