"""The protocol through which detection reads a graph that is stored elsewhere."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Protocol

import pandas as pd

from ..arrays import Ints, Mask
from .spatial_graph import SpatialGraph

type Box = tuple[Sequence[float], Sequence[float]]
"""The lower and upper corner, in the space's axes. The upper bounds are exclusive."""


class GraphSource(Protocol):
    def size(self, *, exact: bool = False) -> tuple[int, int]:
        """Return the node and edge counts; unless `exact`, upper bounds that need no scan."""

    def read(self, properties: tuple[str, ...] = ()) -> SpatialGraph:
        """Return the graph, in any node order, with the node `properties` as attributes."""

    def count_common_neighbors(
        self, graph: SpatialGraph, pairs: Ints, cells: Ints, ignored: Mask | None = None
    ) -> Ints:
        """Return the number of distinct common neighbours of each pair, shape (pairs,).

        `graph` is the result of `read`, and `pairs`, of shape (pairs, 2), holds its node indices.
        Pairs with the same value in `cells` are consecutive and share nodes, so they are best
        counted together. Edges of `graph` that are set in the mask `ignored` count as absent.
        """

    def read_nodes(self, properties: tuple[str, ...] = ()) -> SpatialGraph:
        """As `read`, without the edges."""

    def read_attributes(self) -> SpatialGraph:
        """As `read_nodes`, with every property that no run wrote."""

    def read_incident_edges(self, graph: SpatialGraph, is_selected: Mask) -> SpatialGraph:
        """Return `graph`, from `read_nodes`, with at least the edges of the selected nodes."""

    def within(self, *boxes: Box) -> GraphSource:
        """Return the tile of the nodes that lie in any of `boxes`."""

    def read_outgoing_edges(self, graph: SpatialGraph, rows: Ints) -> tuple[Ints, pd.Index]:
        """Return the edges from the nodes `rows` of a tile to nodes outside it.

        Each is given by the index of its inner endpoint and the id of its outer endpoint.
        """

    def handle(self) -> SourceHandle:
        """Return a picklable reference to the source, for another process."""


class SourceHandle(Protocol):
    def open(self) -> AbstractContextManager[GraphSource]:
        """Connect to the source for the duration of a `with` block."""
