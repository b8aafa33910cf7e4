"""A graph in Neo4j, whether imported or attached."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ..arrays import Ints, Mask
from ..errors import DatabaseError, InputError, emit_warning
from ..graph import SpatialGraph
from ..graph.source import Box
from ..inference import memory
from ..result import Result
from . import catalog, counting, indexes, link_scores, ownership, reading, recovery, results, runs
from .connection import Connection
from .credentials import ConnectionConfig
from .elements import ElementSet
from .graph_schema import GraphSchema
from .locking import LockLostError
from .named_queries import get_named_query
from .records import CatalogEntry, Run
from .runs import Properties, WritePlan
from .templates import Query
from .values import to_frame, to_neo4j
from .writing import write_update

logger = logging.getLogger(__name__)


class Size(NamedTuple):
    """The numbers of nodes and relationships of a stored graph."""

    nodes: int
    relationships: int


@dataclass(frozen=True)
class Handle:
    """What another process needs to open a stored graph. Its pickle contains no password."""

    config: ConnectionConfig
    schema: GraphSchema

    @contextmanager
    def open(self) -> Iterator[StoredGraph]:
        """Connect, and yield the graph. Raises `InputError` if the process has no password."""
        with closing(Connection(self.config)) as connection:
            yield StoredGraph(connection, self.schema)


class StoredGraph:
    """A graph in Neo4j. Pass it to `detect` or `distinguish` in place of a `SpatialGraph`.

    Its methods raise `InputError` once the graph has been dropped or replaced, and `DatabaseError`
    if the server is unreachable or rejects a query.
    """

    def __init__(self, connection: Connection, schema: GraphSchema) -> None:
        self._connection = connection
        self.schema = schema
        self._nodes = ElementSet(connection, schema)
        self._internal_ids: WeakKeyDictionary[SpatialGraph, Ints] = WeakKeyDictionary()

    @property
    def name(self) -> str:
        """The name under which the graph was stored or attached."""
        return self.schema.name

    @property
    def origin(self) -> dict[str, Any] | None:
        """The `SpatialGraph.origin` that was imported."""
        return self.schema.origin

    def __repr__(self) -> str:
        kind = "imported" if self.schema.is_imported else "attached"
        return f"StoredGraph({self.name!r}, {kind})"

    def size(self, *, exact: bool = False) -> Size:
        """Return upper bounds from the count store. `exact` scans, to apply filters and repeats."""
        schema = self.schema
        if schema.tile or (exact and not schema.is_imported):
            return Size(*self._connection.run_read(schema.build_query("pipeline/size_exact"))[0])
        return Size(*reading.count_rows(self._connection, schema))

    def read(self, properties: tuple[str, ...] = ()) -> SpatialGraph:
        """Return the graph, with only the node `properties` as attributes."""
        return self._read_graph(properties)

    def read_nodes(self, properties: tuple[str, ...] = ()) -> SpatialGraph:
        """Return the graph without its edges, with only the node `properties` as attributes."""
        return self._read_graph(properties, with_edges=False)

    def read_attributes(self) -> SpatialGraph:
        """Return the graph without its edges, with every property that no run wrote."""
        label_runs = catalog.list_runs(self._connection, labels=[self.schema.label])
        written = [name for run in label_runs for name in _get_node_columns(run).values()]
        return self._drop_attributes(self._read_graph(None, with_edges=False), written)

    def export(self) -> SpatialGraph:
        """Return the graph with every node property, including written labels."""
        with self._read_labels():
            return self._read_graph(None)

    def read_incident_edges(self, graph: SpatialGraph, is_selected: Mask) -> SpatialGraph:
        """See `GraphSource.read_incident_edges`."""
        internal_ids = self._get_internal_ids(graph)
        return reading.read_incident_edges(
            self._connection, self.schema, graph, internal_ids, is_selected
        )

    def read_outgoing_edges(self, graph: SpatialGraph, rows: Ints) -> tuple[Ints, pd.Index]:
        """See `GraphSource.read_outgoing_edges`."""
        internal_ids = self._internal_ids[graph]
        return reading.read_outgoing_edges(self._connection, self.schema, internal_ids, rows)

    def count_common_neighbors(
        self, graph: SpatialGraph, pairs: Ints, cells: Ints, ignored: Mask | None = None
    ) -> Ints:
        """See `GraphSource.count_common_neighbors`."""
        ignored_edges = graph.edges[:0] if ignored is None else graph.edges[ignored]
        nodes = (graph.ids, self._get_internal_ids(graph), graph.degrees)
        counter = counting.CommonNeighborCounter(
            self._connection, self.schema, *nodes, ignored_edges
        )
        if len(pairs) + len(ignored_edges) == graph.edge_count and counting.is_edge_list(
            pairs, graph.edges if ignored is None else graph.edges[~ignored]
        ):
            return counter.count_edges(pairs, cells)
        return counter.count(pairs, cells)

    def common_neighbours(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Return `pairs`, whose `source` and `target` are node ids, with each pair's `count`.

        Raises `InputError` for a missing column or an unknown node.
        """
        rows, ids, internal_ids = self._index_pairs(pairs)
        query = self.schema.build_query("pipeline/degrees", {"nodes": internal_ids.tolist()})
        degrees = np.array(self._connection.run_read(query)[0]["degrees"], dtype=int)
        cells = counting.assign_cells(rows, len(ids))
        order = np.argsort(cells, kind="stable")
        counter = counting.CommonNeighborCounter(
            self._connection, self.schema, ids, internal_ids, degrees, rows[:0]
        )
        return pairs.assign(count=counter.count(rows[order], cells[order])[np.argsort(order)])

    def has_property(self, name: str) -> bool:
        """Return whether any node of the graph has a value for the column or property `name`."""
        names = {"community": self.schema.columns.get(name, name)}
        query = self.schema.build_query("pipeline/has_property", names=names)
        return bool(self._connection.run_read(query))

    def check_write(self, properties: Properties = None, *, overwrite: bool = False) -> None:
        """Raise the `InputError` that `write` would, before time is spent on detection."""
        self._connection.require_writable()
        names = list(results.resolve_label_properties(self.schema, properties).values())
        with self._read_labels(verify=False) as earlier_runs:
            if not overwrite:
                state = ownership.inspect_ownership(self._nodes, earlier_runs, names)
                state.reject_foreign(names, state.find_members())

    def write(
        self, result: Result, properties: Properties = None, *, overwrite: bool = False
    ) -> str:
        """Write a result's labels to the nodes, all or none, and return the run's id.

        `properties` lists some of `community`, `confidence`, `region`, `cell` and
        `community_levels`, or maps them to property names. The default is the first four, and the
        last if the result has several levels. Earlier runs' values in these properties are
        removed from all other nodes.

        Raises `InputError`, before any change, if a node of the graph has a value there that no
        run on this graph wrote or that has been edited since, unless `overwrite` is true.
        """
        internal_ids = self._internal_ids.get(result.graph)
        return self._execute_plan(
            lambda earlier_runs: results.plan_labels(
                self._nodes, earlier_runs, result, internal_ids, properties, overwrite=overwrite
            )
        )

    def write_link_scores(
        self, scores: pd.DataFrame, overwrite: bool = False, *, properties: Properties = None
    ) -> str:
        """Write each pair's scores to all its relationships, all or none, and return the run's id.

        `scores` has the node ids `source` and `target`, and `expected`, `ratio`, `p_value` and
        `same_community`, which `properties` may select or rename as in `write`. Earlier runs'
        scores are removed from all other relationships. A pair without a relationship is skipped
        with a warning.

        Raises `InputError`, before any change, for an unknown node, or if one of the relationships
        has a value that no run on this graph wrote, unless `overwrite` is true.
        """

        def plan_write(earlier_runs: list[Run]) -> WritePlan:
            rows, _, internal_ids = self._index_pairs(scores)
            elements, endpoints = replace(self._nodes, kind="relationship"), internal_ids[rows]
            return link_scores.plan_link_scores(
                elements, earlier_runs, scores, endpoints, properties, overwrite=overwrite
            )

        return self._execute_plan(plan_write)

    def runs(self) -> pd.DataFrame:
        """Return one row per recorded run, oldest first."""
        recovery.wait_for_committed_changes(self._connection, self.name)
        entry = catalog.find_entry(self._connection, self.name)
        return runs.build_run_table(
            self._list_runs(), is_being_written=bool(entry and entry.pending)
        )

    def result(
        self, run: str | None = None, *, attributes: bool = True, edges: bool = True
    ) -> Result:
        """Return the result that the latest run wrote, or the run with the id `run`.

        `attributes=False` leaves the nodes' other properties unread, and `edges=False` the edges,
        which is faster. Raises `InputError` if there is no such run, or its communities have been
        overwritten.
        """
        with self._read_labels() as all_runs:
            candidates = all_runs if run is None else [runs.get_run(all_runs, self.name, run)]
            candidates = list(filter(results.has_communities, candidates))
            if not candidates:
                cause = f"those of run {run} were overwritten" if run else "run detect on it first"
                raise InputError(f"The graph {self.name!r} has no communities to show: {cause}.")
            selected = candidates[-1]
            has_edges = edges and (
                selected.summary["tile_count"] == 1 or memory.fits_in_memory(*self.size())
            )
            # Another run's communities stay as attributes, to compare with.
            written = [
                name
                for each in all_runs
                for column, name in _get_node_columns(each).items()
                if column != "community" or each is selected
            ]
            graph = self._read_graph(None if attributes else (), with_edges=has_edges)
            graph = self._drop_attributes(graph, written)
            result = results.load_result(self._nodes, selected, graph, self._internal_ids[graph])
        return replace(result, has_edges=has_edges, source=self.handle(), run=selected.id)

    def remove_run(self, run: str) -> None:
        """Delete the record of the run with the id `run`, and its unchanged values, all or none.

        Edited values stay, with a warning. Raises `InputError` if there is no such run.
        """
        self._execute_plan(lambda all_runs: runs.plan_removal(self._nodes, all_runs, run))

    def query(self, name: str, /, **parameters: Any) -> pd.DataFrame:
        """Run the cookbook's query `name`. Raises `InputError` for an unknown name or parameter."""
        named_query = get_named_query(name)
        values, chosen = named_query.split_arguments(parameters)
        axes = self.schema.space.axes
        if "point" in values and np.shape(values["point"]) != (len(axes),):
            raise InputError(f"On this graph, point is a list: [{', '.join(axes)}].")
        with self._read_labels() as all_runs, self._connection.open_session(write=False) as session:
            names = named_query.resolve_properties(all_runs, chosen)
            query = self.schema.build_query(named_query.file, values, names=names)
            return to_frame(session.run(query.text, query.parameters))

    def cypher(self, name: str) -> str:
        """Return the text of the cookbook's query `name` for this graph, for Neo4j Browser."""
        named_query = get_named_query(name)
        names = named_query.resolve_properties(self._list_runs(), {})
        return self.schema.render_inline(named_query.file, names)

    def indexes(self, *, create: bool = False) -> list[str]:
        """Return the statements that create the missing indexes. `create` also runs them."""
        statements = indexes.list_missing_indexes(self._connection, self.schema)
        for statement in statements if create else ():
            logger.info(f"Running: {statement}")
            self._connection.run_write(Query(statement))
        return statements

    def within(self, *boxes: Box) -> Self:
        """Return the tile of nodes with `low <= position < high` for any box `(low, high)`."""
        tile = tuple((tuple(map(float, low)), tuple(map(float, high))) for low, high in boxes)
        axes = self.schema.space.axes
        if not tile or any(len(corner) != len(axes) for box in tile for corner in box):
            raise InputError(f"A tile is one or more boxes, with corners in {', '.join(axes)}.")
        return type(self)(self._connection, replace(self.schema, tile=tile))

    def handle(self) -> Handle:
        """Return a picklable reference to this graph."""
        return Handle(self._connection.config, self.schema)

    def _read_graph(
        self, properties: Sequence[str] | None, *, with_edges: bool = True
    ) -> SpatialGraph:
        self._require_entry()
        graph, internal_ids = reading.read_graph(
            self._connection, self.schema, properties, with_edges=with_edges
        )
        self._require_entry()
        self._internal_ids[graph] = internal_ids
        return graph

    def _drop_attributes(self, graph: SpatialGraph, names: Sequence[str]) -> SpatialGraph:
        reduced = replace(graph, attributes=graph.attributes.drop(columns=names, errors="ignore"))
        self._internal_ids[reduced] = self._internal_ids[graph]
        return reduced

    def _index_pairs(self, pairs: pd.DataFrame) -> tuple[Ints, pd.Index, Ints]:
        """Return the pairs as rows of their distinct nodes, and those nodes' keys and ids."""
        if not {"source", "target"} <= set(pairs):
            raise InputError(f"Pairs need the columns source and target; got {list(pairs)}.")
        endpoints = pairs[["source", "target"]].astype(object).to_numpy().ravel()
        rows, distinct_ids = pd.factorize(endpoints, use_na_sentinel=False)
        ids = pd.Index(distinct_ids)
        return rows.reshape(-1, 2), ids, self._find_internal_ids(ids)

    def _get_internal_ids(self, graph: SpatialGraph) -> Ints:
        if graph not in self._internal_ids:
            self._internal_ids[graph] = self._find_internal_ids(graph.ids)
        return self._internal_ids[graph]

    def _find_internal_ids(self, ids: pd.Index) -> Ints:
        with self._connection.open_session(write=False) as session:
            internal_ids = reading.find_internal_ids(session, self.schema, to_neo4j(ids))
        if (is_unknown := internal_ids < 0).any():
            raise InputError(f"{ids[is_unknown].tolist()[0]!r} is not a node of {self.name!r}.")
        return internal_ids

    def _list_runs(self) -> list[Run]:
        return catalog.list_runs(self._connection, name=self.name)

    def _execute_plan(self, plan_write: Callable[[list[Run]], WritePlan]) -> str:
        """Plan a write under the lock and carry it out. Returns the change's id."""
        if self.schema.tile:
            raise InputError("Labels are written to the whole graph, not to a tile of it.")
        plan = None
        try:
            with recovery.lock_graphs(self._connection, self.schema.label) as lock:
                entry = self._require_entry()
                assert entry
                catalog.require_ready(entry)
                plan = plan_write(self._list_runs())
                write_update(lock, entry, plan.change, plan.update, plan.tables)
        except LockLostError:
            # The client that took the lock completes a write that was already committed.
            with self._read_labels(verify=False) as all_runs:
                if plan is None or not runs.is_applied(plan.change, all_runs):
                    raise
        assert plan
        for message in plan.warnings:
            emit_warning(message)
        return plan.change.id

    def _require_entry(self) -> CatalogEntry | None:
        """Return the graph's record, or None for a read-only client's unsaved attachment."""
        entry = catalog.find_entry(self._connection, self.name)
        if self._connection.config.read_only and not self.schema.is_imported:
            return entry
        schema = entry and entry.state not in ("publishing", "dropping") and entry.current
        if not schema or schema.identity != self.schema.identity:
            raise InputError(f"The graph {self.name!r} was dropped or replaced. Open it again.")
        return entry

    @contextmanager
    def _read_labels(self, *, verify: bool = True) -> Iterator[list[Run]]:
        """Yield the runs once no write is half done. `verify` checks that none starts meanwhile."""

        def list_complete_runs() -> list[Run]:
            if entry := self._require_entry():
                catalog.require_ready(entry)
            return self._list_runs()

        recovery.wait_for_committed_changes(self._connection, self.name)
        yield (all_runs := list_complete_runs())
        if verify and [run.id for run in list_complete_runs()] != [run.id for run in all_runs]:
            raise DatabaseError(
                f"Another client wrote to {self.name!r} during the read. Try again."
            )


def _get_node_columns(run: Run) -> dict[str, str]:
    return run.owned_columns if run.element_kind == "node" else {}
