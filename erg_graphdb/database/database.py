"""A connection to Neo4j, and the graphs in it."""

import logging
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Literal, Self

import pandas as pd

from ..errors import InputError
from ..graph import SpatialGraph
from ..graph.stream import GraphStream
from . import additions, attaching, catalog, importing, loading, recovery
from .connection import Connection, RefusedError
from .credentials import ConnectionConfig
from .filters import Filter
from .graph_schema import GraphSchema
from .named_queries import get_named_query
from .schema_inspection import inspect_schema
from .stored_graph import StoredGraph
from .values import to_frame

logger = logging.getLogger(__name__)


def connect(
    uri: str | None = None,
    *,
    user: str | None = None,
    password: str | None = None,
    database: str | None = None,
    read_only: bool = False,
) -> Database:
    """Connect to `uri`, or else to `NEO4J_URI`, or else to the managed local server.

    `NEO4J_USERNAME`, `NEO4J_PASSWORD` and `NEO4J_DATABASE` supply the other defaults, unless
    `NEO4J_URI` names a different server. With `read_only`, nothing is written; otherwise changes
    that other clients left unfinished are completed or rolled back.

    Raises `InputError` for an invalid URI, and `DatabaseError` if the connection fails.
    """
    config = ConnectionConfig.from_environment(
        uri, user=user, password=password, database=database, read_only=read_only
    )
    db = Database(connection := Connection(config))
    server = "the managed Neo4j" if config.is_managed else "Neo4j"
    mode = ", read-only" if read_only else ""
    logger.info(f"Using {server} at {config.address}, database {db.name}{mode}.")
    recovery.recover_abandoned_changes(connection)
    return db


class Database:
    """What `connect` returns. Close it, or use it in a `with` statement.

    Its methods raise `DatabaseError` if the server is unreachable or rejects a query.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._unsaved_schemas: dict[str, GraphSchema] = {}
        self.uri = connection.config.uri
        self.name = connection.database
        self.read_only = connection.config.read_only

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Database({self.uri!r}, {self.name!r})"

    def close(self) -> None:
        """Close all connections to the server."""
        self._connection.close()

    def check_store(self, name: str, *, replace: bool = False) -> None:
        """Raise the `InputError` that `store` would, before time is spent on building the graph."""
        if entry := importing.validate_destination(self._connection, name, replace=replace):
            with recovery.lock_graphs(self._connection, name) as lock:
                additions.reject_additions(self._connection, entry, lock.labels)

    def store(
        self, graph: SpatialGraph | GraphStream, name: str, replace: bool = False
    ) -> StoredGraph:
        """Import `graph` as nodes with the label `name`. If this fails, nothing has changed.

        Raises `InputError` if `name` is in use, unless it is an imported graph and `replace` is
        true, or if you have added labels, properties or relationships to that graph.
        """
        catalog.validate_name(name)
        stream = GraphStream.from_graph(graph)
        loading.validate_ids(stream.ids)
        with recovery.lock_graphs(self._connection, name) as lock:
            old_entry = importing.validate_destination(self._connection, name, replace=replace)
            schema = importing.import_stream(lock, stream, name, old_entry)
        return StoredGraph(self._connection, schema)

    def attach(
        self,
        name: str | None = None,
        *,
        label: str | None = None,
        types: str | Sequence[str] | None = None,
        edge_label: str | None = None,
        source: str | None = None,
        target: str | None = None,
        key: str | None = None,
        location: str | None = None,
        coordinates: Sequence[str] | None = None,
        geographic: bool | None = None,
        period: float | Sequence[float] | None = None,
        via: str | None = None,
        weight: str | bool | None = None,
        weighted: bool = True,
        reciprocated: bool = False,
        node_filter: Filter | Iterable[Filter] = (),
        relationship_filter: Filter | Iterable[Filter] = (),
        invalid_edges: Literal["error", "drop"] = "error",
        create_indexes: bool = False,
        replace: bool = False,
    ) -> StoredGraph:
        """Use nodes and relationships that are already in the database, in place.

        An omitted option is inferred if there is one candidate. `location` names a point property
        and `coordinates` name number properties, on the node itself or on the node that a `via`
        relationship leads to. Edges are relationships of `types`, or nodes with `edge_label` that
        have a `source` and a `target` relationship. An edge's weight is the sum of the property
        `weight`; `weight=True` counts the relationships instead. A filter has the form
        `"duration >= 30"`. `invalid_edges="drop"` drops edges with an invalid weight or endpoint.

        Raises `InputError` if an option is ambiguous or does not match the data, or if `name` is
        in use and `replace` is false.
        """
        if create_indexes:
            self._connection.require_writable()
        schema = inspect_schema(
            self._connection,
            name,
            label=label,
            types=types,
            edge_label=edge_label,
            source=source,
            target=target,
            key=key,
            location=location,
            coordinates=coordinates,
            geographic=geographic,
            period=period,
            via=via,
            weight=weight,
            weighted=weighted,
            reciprocated=reciprocated,
            node_filter=node_filter,
            relationship_filter=relationship_filter,
            invalid_edges=invalid_edges,
        )
        stored = StoredGraph(self._connection, self._save_attachment(schema, replace=replace))
        if create_indexes:
            stored.indexes(create=True)
        else:
            # This is only advice, and not every user may list indexes.
            with suppress(RefusedError):
                for statement in stored.indexes():
                    logger.info(f"This index would help, and was not created: {statement}")
        return stored

    def graph(self, name: str) -> StoredGraph:
        """Open the graph `name`. Raises `InputError` if there is none."""
        recovery.wait_for_committed_changes(self._connection, name)
        return StoredGraph(self._connection, self._get_schema(name))

    def graphs(self) -> pd.DataFrame:
        """Return one row per graph. An attached graph's counts are those before its filters."""
        recovery.recover_abandoned_changes(self._connection)
        rows = []
        for schema, state in self._list_schemas():
            kind = "imported" if schema.is_imported else "attached"
            space = f"{schema.space.dimension}-D {schema.space.kind}"
            run_count = len(catalog.list_runs(self._connection, name=schema.name))
            size = StoredGraph(self._connection, schema).size()
            rows.append([schema.name, kind, schema.label, *size, space, run_count, state])
        columns = ["name", "kind", "label", "nodes", "relationships", "space", "runs", "state"]
        return pd.DataFrame(rows, columns=columns)

    def drop(self, name: str, *, force: bool = False) -> None:
        """Delete an imported graph, or only the records of an attached one, whose nodes stay.

        Raises `InputError` if there is no such graph, or if you have added labels, properties or
        relationships to an imported one. `force` deletes those too.
        """
        self._connection.require_writable()
        label = self.graph(name).schema.label
        with recovery.lock_graphs(self._connection, label) as lock:
            entry = catalog.find_entry(self._connection, name)
            if not (entry and entry.current and entry.label == label):
                raise InputError(f"Another client has dropped or replaced the graph {name!r}.")
            if entry.current.is_imported:
                importing.drop_import(lock, entry, force=force)
            else:
                attaching.drop_attachment(lock, entry)

    def query(self, cypher: str, /, graph: str | None = None, **parameters: Any) -> pd.DataFrame:
        """Run `cypher` with `parameters`, or the cookbook's query of that name on `graph`.

        `graph` may be omitted if the database has one. Raises `InputError` for an unknown name.
        """
        if re.fullmatch(r"[\w.-]+", cypher):
            name = get_named_query(cypher).name
            return self.graph(graph or self._get_only_name()).query(name, **parameters)
        recovery.wait_for_committed_changes(self._connection)
        parameters |= {} if graph is None else {"graph": graph}
        with self._connection.open_session(write=not self.read_only) as session:
            return to_frame(session.run(cypher, parameters))

    def _save_attachment(self, schema: GraphSchema, *, replace: bool) -> GraphSchema:
        if self.read_only:
            self._unsaved_schemas[schema.name] = schema
            return schema
        old_entry = catalog.find_entry(self._connection, schema.name)
        labels = (schema.label, old_entry.label) if old_entry else (schema.label,)
        with recovery.lock_graphs(self._connection, *labels) as lock:
            return attaching.save_attachment(lock, schema, overwrite=replace)

    def _list_schemas(self) -> list[tuple[GraphSchema, str]]:
        entries = catalog.list_entries(self._connection)
        unsaved = [(schema, "not saved") for schema in self._unsaved_schemas.values()]
        return unsaved + [(entry.current, entry.state) for entry in entries if entry.current]

    def _get_schema(self, name: str) -> GraphSchema:
        if name in self._unsaved_schemas:
            return self._unsaved_schemas[name]
        entry = catalog.find_entry(self._connection, name)
        if entry and entry.current:
            return entry.current
        raise InputError(f"There is no graph named {name!r}. {self._describe_graphs()}")

    def _get_only_name(self) -> str:
        schemas = self._list_schemas()
        if len(schemas) != 1:
            raise InputError(f"Name the graph to query. {self._describe_graphs()}")
        return schemas[0][0].name

    def _describe_graphs(self) -> str:
        names = ", ".join(repr(schema.name) for schema, _ in self._list_schemas())
        return f"This database has: {names}." if names else "This database has none yet."
