"""Create an import's nodes and relationships in chunks, with a record of what was created."""

from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import neo4j
import numpy as np
import pandas as pd

from .. import progress
from ..arrays import Floats, Ints
from ..errors import DatabaseError, InputError
from ..graph import SpatialGraph
from ..graph.stream import GraphStream
from . import catalog
from .connection import map_queries, run_query
from .elements import ValueTable, compute_checksums, find_present
from .graph_schema import GraphSchema
from .locking import Lock
from .records import Table, to_objects
from .templates import escape_name
from .values import to_neo4j
lazy from ..spatial.tree import order_by_location

NODES_TABLE, EDGES_TABLE = "nodes", "edges"
"""What an import created, by which `additions.py` recognises the user's own data."""

_MAX_CHUNK_SIZE = 4096
_MAX_CHUNK_EDGES_PER_BATCH_ROW = 6
_MAX_ID_LENGTH = 2000


@dataclass(frozen=True)
class Loader:
    """Creates a graph's nodes and relationships under its marker label."""

    lock: Lock
    schema: GraphSchema
    _chunk_indices: count[int] = field(default_factory=count)

    def load_stream(self, stream: GraphStream) -> None:
        """Create everything in `stream`, holding one of its chunks in memory at a time."""
        internal_ids = np.empty(stream.node_count, dtype=np.int64)
        with progress.track_step("Storing the graph", stream.node_count) as advance:
            for rows, (_, positions, attributes, edges, weights) in stream:
                is_inner = edges[:, 0] >= rows.start
                graph = SpatialGraph(
                    stream.ids[rows],
                    positions,
                    stream.space,
                    edges[is_inner] - rows.start if rows.start else edges,
                    _select_weights(weights, is_inner),
                    attributes,
                )
                internal_ids[rows] = self._create_graph(graph, advance)
                self._create_edges(
                    internal_ids[edges[~is_inner]], _select_weights(weights, ~is_inner)
                )

    def _create_graph(self, graph: SpatialGraph, advance: progress.Advance) -> Ints:
        """Create nodes with the edges among them, and return the nodes' internal ids."""
        order, batch_size = order_by_location(graph.positions, graph.space), self._batch_size
        # The number of chunks is a power of two, so that each is a subtree of the k-d tree.
        depth = (max(len(order) - 1, 0) // min(_MAX_CHUNK_SIZE, batch_size)).bit_length()
        chunk_rows = np.array_split(order, chunk_count := 1 << depth)
        chunk_index, local_index = np.empty((2, graph.node_count), dtype=np.int32)
        for index, rows in enumerate(chunk_rows):
            chunk_index[rows], local_index[rows] = index, np.arange(len(rows))
        source_chunk, target_chunk = chunk_index[graph.edges.T]
        groups = np.where(source_chunk == target_chunk, source_chunk, chunk_count)
        edge_order = np.lexsort((local_index[graph.edges[:, 0]], groups))
        *inner_edges, cut_edges = np.split(
            edge_order, np.bincount(groups, minlength=chunk_count).cumsum()[:chunk_count]
        )
        max_edges = _MAX_CHUNK_EDGES_PER_BATCH_ROW * batch_size
        cut_edges = np.concatenate([cut_edges, *(edges[max_edges:] for edges in inner_edges)])

        chunks = (
            SpatialGraph(
                graph.ids[rows],
                graph.positions[rows],
                graph.space,
                local_index[graph.edges[edges[:max_edges]]],
                _select_weights(graph.weights, edges[:max_edges]),
                graph.attributes.iloc[rows] if len(graph.attributes.columns) else pd.DataFrame(),
            )
            for rows, edges in zip(chunk_rows, inner_edges, strict=True)
        )
        internal_ids = np.empty(graph.node_count, dtype=np.int64)
        # Chunks share no node, so they cannot deadlock. The map is closed, so that no chunk is
        # still in flight when a failed import is rolled back.
        with closing(map_queries(self._create_chunk, chunks)) as results:
            for chunk_ids, rows in zip(results, chunk_rows, strict=True):
                internal_ids[rows] = chunk_ids
                advance(len(rows))
        self._create_edges(
            internal_ids[graph.edges[cut_edges]], _select_weights(graph.weights, cut_edges)
        )
        return internal_ids

    def _create_chunk(self, chunk: SpatialGraph) -> Ints:
        keys = to_neo4j(chunk.ids)
        axes = [to_neo4j(pd.Series(axis)) for axis in chunk.positions.T]
        columns = [to_neo4j(column) for _, column in chunk.attributes.items()]
        query = self.schema.build_query(
            "importing/create_chunk",
            {"ids": keys, "axes": axes, "columns": columns}
            | _build_edge_parameters(chunk.edges, chunk.weights),
            slots={"properties": self._build_property_map},
        )
        is_present = {"location": ~np.isnan(chunk.positions[:, 0])} | {
            name: find_present(to_objects(column))
            for name, column in zip(self.schema.columns.values(), columns, strict=True)
        }
        table = ValueTable(
            np.empty(0), to_objects(keys), compute_checksums(chunk.positions), is_present
        )

        def create_and_record(transaction: neo4j.Transaction) -> Ints:
            internal_ids = np.array(run_query(transaction, query)[0]["nodes"], dtype=np.int64)
            nodes = replace(table, internal_ids=internal_ids).to_record()
            self._save_chunk(transaction, NODES_TABLE, nodes)
            self._save_edges(transaction, internal_ids[chunk.edges])
            return internal_ids

        return self.lock.run_transaction(create_and_record, is_concurrent=True)

    def _create_edges(self, endpoints: Ints, weights: Floats | None) -> None:
        """Create relationships between existing nodes, given by their internal ids."""

        def create_and_record(transaction: neo4j.Transaction) -> None:
            parameters = _build_edge_parameters(endpoints[rows], _select_weights(weights, rows))
            query = self.schema.build_query("importing/create_edges", parameters)
            if run_query(transaction, query)[0]["created"] != len(endpoints[rows]):
                raise DatabaseError("Another client deleted nodes during the import. Try again.")
            self._save_edges(transaction, endpoints[rows])

        for start in range(0, len(endpoints), self._batch_size):
            rows = slice(start, start + self._batch_size)
            self.lock.run_transaction(create_and_record, is_concurrent=True)

    @property
    def _batch_size(self) -> int:
        return self.lock.connection.batch_size

    def _save_edges(self, transaction: neo4j.Transaction, endpoints: Ints) -> None:
        table = {"source": endpoints[:, 0], "target": endpoints[:, 1]}
        self._save_chunk(transaction, EDGES_TABLE, table)

    def _save_chunk(self, transaction: neo4j.Transaction, name: str, rows: Table) -> None:
        schema, index = self.schema, next(self._chunk_indices)
        query = catalog.build_chunk_query(schema.label, schema.identity, name, index, rows)
        run_query(transaction, query)

    def _build_property_map(self) -> str:
        space = self.schema.space
        axes = [f"$axes[{index}][i]" for index in range(space.dimension)]
        if self.schema.location.point:
            point = f"point({{{', '.join(map(': '.join, zip(space.axes, axes, strict=True)))}}})"
            properties = [f"location: {point}"]
        elif self.schema.location.vector:
            properties = [f"location: CASE WHEN {axes[0]} IS NOT NULL THEN [{', '.join(axes)}] END"]
        else:
            properties = [f"location: {axes[0]}"]
        if space.kind == "sphere":
            # A point wraps a longitude beyond ±180, and newer servers drop the sign of a zero.
            is_altered = f"{point}.longitude <> {axes[1]} OR {axes[1]} = 0"
            properties.append(f"longitude: CASE WHEN {is_altered} THEN {axes[1]} END")
        for index, name in enumerate(self.schema.columns.values()):
            properties.append(f"{escape_name(name)}: $columns[{index}][i]")
        return ", ".join(properties)


def validate_ids(ids: pd.Index) -> None:
    """Raise `InputError` for a node id that Neo4j would alter or could not index."""
    if ids.dtype.kind in "if":
        return
    for value in ids.tolist():
        if isinstance(value, str):
            if len(value) > _MAX_ID_LENGTH:
                raise InputError(
                    f"The node id {value[:20]!r}… is longer than {_MAX_ID_LENGTH:,} characters, "
                    "which is too long for Neo4j's index."
                )
        elif not isinstance(value, int | np.integer | float) or not -(2**63) <= value < 2**63:
            raise InputError(
                f"Neo4j would alter the node id {value!r}. Use strings or 64-bit numbers."
            )


def _select_weights(weights: Floats | None, rows: Ints | slice) -> Floats | None:
    return None if weights is None else weights[rows]


def _build_edge_parameters(endpoints: Ints, weights: Floats | None) -> dict[str, Any]:
    sources, targets = endpoints.T.tolist()
    weight_list = [] if weights is None else weights.tolist()
    return {"sources": sources, "targets": targets, "weights": weight_list}
