"""A graph in memory as a source of tiles."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from ...arrays import Ints, Mask
from ...graph import SpatialGraph
from ...graph.source import Box
from ...spatial.common_neighbors import count_common_neighbors
from .partition import is_in_boxes


@dataclass(frozen=True)
class InMemorySource:
    """A `GraphSource`. A tile holds only its own subgraph, which is all that a worker receives.

    Attributes:
        graph: The graph, or the subgraph of a tile.
        external_sources, external_target_ids: The edges from rows of `graph` to nodes outside it.
    """

    graph: SpatialGraph
    external_sources: Ints = field(default_factory=lambda: np.empty(0, np.int64), repr=False)
    external_target_ids: pd.Index = field(default_factory=lambda: pd.Index([]), repr=False)

    def size(self, *, exact: bool = False) -> tuple[int, int]:
        return self.graph.node_count, self.graph.edge_count

    def read(self, properties: tuple[str, ...] = ()) -> SpatialGraph:
        return self.graph

    def read_nodes(self, properties: tuple[str, ...] = ()) -> SpatialGraph:
        return replace(self.graph, edges=self.graph.edges[:0], weights=None)

    def read_attributes(self) -> SpatialGraph:
        return self.read_nodes()

    def read_incident_edges(self, graph: SpatialGraph, is_selected: Mask) -> SpatialGraph:
        return self.graph

    def count_common_neighbors(
        self, graph: SpatialGraph, pairs: Ints, cells: Ints, ignored: Mask | None = None
    ) -> Ints:
        return count_common_neighbors(graph, pairs, ignored)

    def within(self, *boxes: Box) -> InMemorySource:
        graph = self.graph
        is_inside = is_in_boxes(graph.positions, boxes)
        low, high = graph.edges[is_inside[graph.edges[:, 0]] != is_inside[graph.edges[:, 1]]].T
        sources, targets = np.where(is_inside[low], low, high), np.where(is_inside[low], high, low)
        return InMemorySource(
            graph.subgraph(is_inside), (np.cumsum(is_inside) - 1)[sources], graph.ids[targets]
        )

    def read_outgoing_edges(self, graph: SpatialGraph, rows: Ints) -> tuple[Ints, pd.Index]:
        is_selected = np.isin(self.external_sources, rows)
        return self.external_sources[is_selected], self.external_target_ids[is_selected]

    def handle(self) -> Self:
        return self

    def open(self) -> AbstractContextManager[Self]:
        return nullcontext(self)
