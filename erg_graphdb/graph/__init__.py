"""The in-memory graph, graph streams, and the protocol of graphs stored elsewhere."""

from .simplification import discard_uniform_counts, has_repeated_rows, simplify_edges
from .spatial_graph import SpatialGraph

__all__ = ["SpatialGraph", "discard_uniform_counts", "has_repeated_rows", "simplify_edges"]
