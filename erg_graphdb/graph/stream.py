"""A graph as a sequence of chunks, so that it can be generated, stored or written out of core."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints
from ..space import Space
from .spatial_graph import SpatialGraph


class Chunk(NamedTuple):
    """Consecutive nodes, and their edges to each other and to earlier nodes."""

    ids: pd.Index
    positions: Floats
    attributes: pd.DataFrame
    edges: Ints
    """Shape (edges, 2): indices in the whole stream, the lower first, without duplicates."""
    weights: Floats | None = None


@dataclass(kw_only=True, eq=False)
class GraphStream:
    ids: pd.Index
    space: Space
    columns: list[str]
    """The names of the attributes."""
    weighted: bool
    origin: dict[str, Any] | None
    read_chunks: Callable[[], Iterator[Chunk]]
    edge_count: int = 0
    """The number of edges in the chunks iterated so far."""

    @classmethod
    def from_graph(cls, graph: SpatialGraph | Self) -> Self:
        """Return a stream of one chunk, or `graph` itself if it is a stream."""
        if not isinstance(graph, SpatialGraph):
            return graph
        chunk = Chunk(graph.ids, graph.positions, graph.attributes, graph.edges, graph.weights)
        return cls(
            ids=graph.ids,
            space=graph.space,
            columns=list(map(str, graph.attributes.columns)),
            weighted=graph.weights is not None,
            origin=graph.origin,
            read_chunks=lambda: iter([chunk]),
        )

    @property
    def node_count(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[tuple[slice, Chunk]]:
        """Yield each chunk, after the slice of `ids` that it covers."""
        start = self.edge_count = 0
        for chunk in self.read_chunks():
            self.edge_count += len(chunk.edges)
            yield slice(start, start + len(chunk.ids)), chunk
            start += len(chunk.ids)

    def to_graph(self) -> SpatialGraph:
        """Return the whole graph, in memory."""
        _, positions, attributes, edges, weights = zip(*(chunk for _, chunk in self), strict=True)
        sources, targets = np.concatenate(edges).T
        return SpatialGraph.from_arrays(
            self.ids,
            np.concatenate(positions),
            self.space,
            sources,
            targets,
            np.concatenate(weights) if self.weighted else None,
            pd.concat(attributes, ignore_index=True),
            self.origin,
        )
