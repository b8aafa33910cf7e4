"""The in-memory graph: nodes with positions, and undirected edges."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd
lazy from scipy import sparse

from ..arrays import Floats, Ints, Mask
from ..schema import networks
from ..schema.crs import format_crs
from ..schema.table import Options, Table, Unlocated
from ..space import Space
from .simplification import discard_uniform_counts, has_repeated_rows, simplify_edges
lazy from ..schema.parsing import ParsedTables, parse_matrix, parse_tables


@dataclass(frozen=True, eq=False, repr=False)
class SpatialGraph:
    """A simple undirected graph whose nodes have positions.

    Direction is dropped, repeated edges become one whose weight is their sum, and self-loops and
    edges of weight zero are dropped. Isolated nodes are kept.

    >>> nodes = pd.DataFrame({"id": ["a", "b", "c"], "x": [0, 1, 5], "y": [0, 0, 2]})
    >>> edges = pd.DataFrame({"source": ["a", "a", "c"], "target": ["b", "b", "a"]})
    >>> graph = SpatialGraph.from_frames(nodes, edges)
    >>> graph, graph.weights
    (SpatialGraph(3 nodes, 2 weighted edges, 2-D box), array([2., 1.]))
    """

    ids: pd.Index
    positions: Floats
    """Shape (nodes, dimension), in the order of `space.axes`; NaN for a node without a location."""
    space: Space
    edges: Ints
    """Shape (edges, 2): node indices, the lower first. Sorted, without duplicates."""
    weights: Floats | None = None
    """Shape (edges,), all positive; None for an unweighted graph."""
    attributes: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The nodes' other columns, in node order. Detection reads only `seed_property`."""
    origin: dict[str, Any] | None = None
    """JSON values: the model of a generated graph, and under "input" what a read understood."""

    @classmethod
    def from_arrays(
        cls,
        ids: pd.Index,
        positions: Floats,
        space: Space,
        sources: Ints,
        targets: Ints,
        weights: Floats | None = None,
        attributes: pd.DataFrame | None = None,
        origin: dict[str, Any] | None = None,
    ) -> Self:
        """Build a graph from arrays, without validating them.

        `sources`, `targets` and `weights` have shape (rows,); the first two are node indices.
        The other parameters are the fields of the same names.
        """
        edges, weights = simplify_edges(sources, targets, weights)
        if attributes is None:
            attributes = pd.DataFrame(index=pd.RangeIndex(len(ids)))
        return cls(ids, positions, space, edges, weights, attributes, origin)

    @classmethod
    def from_frames(
        cls,
        nodes: pd.DataFrame | None,
        edges: pd.DataFrame | None = None,
        *,
        unlocated: Unlocated = "refuse",
        **options: Unpack[Options],
    ) -> Self:
        """Build a graph from a node table and an edge table, as DataFrames or GeoDataFrames.

        `nodes` has `id` and `x[, y[, z]]`, `latitude, longitude` or geometries. `edges` has
        `source`, `target` and optionally a weight, or is a matrix labelled with node ids. A single
        table holds edges with coordinates for both endpoints, or lines.

        Conventional column names are recognized; the options `id`, `coordinates`, `latitude`,
        `longitude`, `source`, `target` and `weight` name others. The rows of each pair are counted
        if rows repeat and there is no weight column, or with `weight=True`; `weight=False` gives
        an unweighted graph.
        `crs` declares the coordinate system, `period` makes the space a torus, and `chromosome`
        selects genomic bins. `invalid_edges="drop"` drops and counts edges with a blank or unknown
        endpoint or a missing or negative weight. `unlocated="keep"` keeps nodes without a location.

        Raises `InputError` for invalid or ambiguous input.
        """
        if edges is None:
            nodes, edges = None, nodes
        node_table = None if nodes is None else Table.from_user_frame(nodes, "The node table")
        edge_table = Table.from_user_frame(edges, "The edge table")
        return cls.from_parsed_tables(parse_tables(node_table, edge_table, options, unlocated))

    @classmethod
    def from_networkx(
        cls, network: Any, *, unlocated: Unlocated = "refuse", **options: Unpack[Options]
    ) -> Self:
        """Build a graph from any NetworkX graph, including those of OSMnx.

        Attributes serve as the columns of `from_frames`, whose options and errors apply; `pos`
        may hold whole points.
        """
        nodes, edges, options = networks.extract_records(network, options)
        crs = format_crs(network.graph.get("crs"))
        tables = (
            Table.from_frame(pd.DataFrame(nodes), "The graph", row_unit="node number", crs=crs),
            Table.from_frame(pd.DataFrame(edges), "The graph", row_unit="edge number"),
        )
        return cls.from_parsed_tables(parse_tables(*tables, options, unlocated))

    @classmethod
    def from_sparse(
        cls,
        matrix: Any,
        nodes: pd.DataFrame | Floats,
        *,
        unlocated: Unlocated = "refuse",
        **options: Unpack[Options],
    ) -> Self:
        """Build a graph from an adjacency matrix of shape (nodes, nodes), and its nodes.

        `nodes` is a node table, or an array of positions whose ids are then 0, 1, .... A SciPy or
        NumPy matrix is in the order of `nodes`; a DataFrame is aligned by its labels. Entries are
        weights unless all are 1, and a symmetric matrix gives each edge once. The options and
        errors of `from_frames` apply.
        """
        if not isinstance(nodes, pd.DataFrame):
            positions = np.column_stack([nodes])
            nodes = pd.DataFrame(positions, columns=Space.box(positions.shape[1]).axes)
            if isinstance(matrix, pd.DataFrame):  # There are no ids, so the rows set the order.
                has_same_labels = set(matrix.index) == set(matrix.columns)
                matrix = (matrix[matrix.index] if has_same_labels else matrix).to_numpy()
        table = Table.from_user_frame(nodes, "The node table")
        return cls.from_parsed_tables(parse_matrix(matrix, table, options, unlocated))

    @classmethod
    def from_parsed_tables(cls, parsed: ParsedTables) -> Self:
        """Read the edges of `parsed`, and build its graph. Raises `InputError` for a bad row."""
        sources, targets, weights = (
            arrays[0] if len(arrays) == 1 or arrays[0] is None else np.concatenate(arrays)
            for arrays in zip(*parsed.edge_batches, strict=True)
        )
        count_rows = parsed.summary.weighting == "count"
        edges, weights = simplify_edges(sources, targets, weights, count_rows=count_rows)
        if count_rows and weights is not None:
            is_log = parsed.is_counting_requested or has_repeated_rows(sources, targets, weights)
            weights = discard_uniform_counts(weights) if is_log else None
        origin, nodes = parsed.create_origin(len(edges), weights is not None), parsed.nodes
        return cls(
            nodes.index.ids, nodes.positions, nodes.space, edges, weights, nodes.attributes, origin
        )

    def to_frames(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the nodes (`id`, axes, attributes) and the edges (`source, target[, weight]`)."""
        axes = pd.DataFrame(self.positions, columns=list(self.space.axes))
        nodes = pd.concat([pd.DataFrame({"id": self.ids}), axes, self.attributes], axis=1)
        edges = pd.DataFrame(
            {"source": self.ids[self.edges[:, 0]], "target": self.ids[self.edges[:, 1]]}
        )
        if self.weights is not None:
            edges["weight"] = self.weights
        return nodes, edges

    def to_networkx(self) -> Any:
        """Return a `networkx.Graph` whose nodes have the coordinates and other attributes."""
        return networks.create_network(*self.to_frames())

    def to_sparse(self) -> Any:
        """Return the symmetric adjacency matrix: a SciPy CSR array in the order of `ids`."""
        weights = np.ones(self.edge_count) if self.weights is None else self.weights
        upper = sparse.csr_array((weights, tuple(self.edges.T)), shape=(self.node_count,) * 2)
        return upper + upper.T

    @property
    def node_count(self) -> int:
        return len(self.ids)

    @property
    def edge_count(self) -> int:
        return len(self.edges)

    @property
    def crs(self) -> str | None:
        """The declared coordinate reference system, as an authority code or WKT."""
        return (self.origin or {}).get("crs")

    @property
    def geometry_column(self) -> str | None:
        """The attribute with the nodes' polygons or lines, if they were read from such."""
        column = (self.origin or {}).get("geometry_column")
        return column if column in self.attributes else None

    @cached_property
    def located(self) -> Mask:
        """Shape (nodes,): whether each node has a position."""
        return ~np.isnan(self.positions[:, 0])

    @cached_property
    def degrees(self) -> Ints:
        """Shape (nodes,): the number of neighbours of each node."""
        return np.bincount(self.edges.ravel(), minlength=self.node_count)

    @cached_property
    def edge_lengths(self) -> Floats:
        """Shape (edges,): in kilometres on the sphere, otherwise in the positions' unit."""
        return self.space.distance(*self.positions[self.edges.T])

    def subgraph(self, keep: Mask) -> Self:
        """Return the subgraph induced by the mask `keep`, of shape (nodes,), in the same order."""
        if keep.all():
            return self
        is_induced = keep[self.edges[:, 0]] & keep[self.edges[:, 1]]
        return replace(
            self,
            ids=self.ids[keep],
            positions=self.positions[keep],
            edges=(np.cumsum(keep, dtype=np.int32) - 1)[self.edges[is_induced]],
            weights=None if self.weights is None else self.weights[is_induced],
            attributes=self.attributes[keep].reset_index(drop=True),
        )

    def __repr__(self) -> str:
        weighted = "" if self.weights is None else " weighted"
        return (
            f"SpatialGraph({self.node_count:,} nodes, {self.edge_count:,}{weighted} edges, "
            f"{self.space.dimension}-D {self.space.kind})"
        )
