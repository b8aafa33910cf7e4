"""The life cycle of an imported graph: loaded under a marker label, published, and dropped."""

import uuid
from collections.abc import Iterator
from dataclasses import replace

from .. import progress
from ..errors import DatabaseError, InputError, emit_warning
from ..graph.stream import GraphStream
from ..space import Space
from . import additions, catalog, ownership
from .connection import Connection, RefusedError, run_query
from .graph_schema import GraphSchema, Location
from .loading import Loader
from .locking import Lock
from .records import CatalogEntry
from .templates import Query, load_query

_INDEX_KINDS = {"key": "constraint", "point": "index", "range": "index"}


def build_schema(name: str, space: Space) -> GraphSchema:
    """Return the schema of an unweighted import, without columns, under the graph name `name`."""
    if space.dimension in (2, 3):
        location = Location(point="location")
    elif space.dimension == 1:
        location = Location(coordinates=("location",))
    else:
        location = Location(vector="location")
    return GraphSchema(
        name=name,
        label=name,
        types=("LINK",),
        key="id",
        space=space,
        location=location,
        identity=uuid.uuid4().hex,
        marker=_get_markers(name)[0],
    )


def get_retired_name(label: str) -> str:
    """Return the graph name for the runs of dropped attachments on the import `label`.

    Their values stay on the nodes, and these records show that they are not the user's.
    """
    return f"ErgRun_{label}"


def validate_destination(
    connection: Connection, name: str, *, replace: bool
) -> CatalogEntry | None:
    """Return the record of the graph that an import would replace, if any.

    Raises `InputError` if `name` is taken, unless by an imported graph and `replace` is true.
    """
    connection.require_writable()
    catalog.validate_name(name)
    entry = catalog.find_entry(connection, name)
    if entry and entry.current:
        if not entry.current.is_imported:
            raise InputError(f"{name!r} names an attached graph. Choose another name, or drop it.")
        if not replace:
            raise InputError(
                f"There is already a graph named {name!r}. Choose another name, or replace it "
                "(--replace, or replace=True)."
            )
    require_unused_label(connection, name)
    return entry if entry and entry.current else None


def require_unused_label(connection: Connection, name: str) -> None:
    """Raise `InputError` if the user has nodes or a constraint with the label `name`."""
    markers = dict(zip(_get_markers("demo"), _get_markers(name), strict=True))
    if connection.run_read(load_query("importing/find_foreign_node", {"demo": name} | markers)):
        raise InputError(
            f"{name!r} is already a label of your own in this database. Choose another name, or "
            "attach those nodes in place."
        )
    query = load_query(
        "importing/list_foreign_constraints", label=name, own_name=_get_index_name(name, "key")
    )
    try:
        constraints = connection.run_read(query)
    except RefusedError as error:
        if not error.is_forbidden:
            raise
        # If a constraint rejects the nodes, `publish_import` rolls the import back.
        return
    if constraints:
        raise InputError(
            f"The label {name!r} has a constraint of your own, {constraints[0]['name']!r}. Choose "
            "another name, or drop the constraint."
        )


def import_stream(
    lock: Lock, stream: GraphStream, name: str, old_entry: CatalogEntry | None
) -> GraphSchema:
    """Load a graph under its marker label, then publish it in place of `old_entry`'s graph.

    Raises `InputError` if that would delete data that the user has added to the old graph.
    """
    old = old_entry.current if old_entry else None
    if old_entry:
        catalog.require_ready(old_entry)
    schema = replace(
        build_schema(name, stream.space),
        weighted=stream.weighted,
        weight="weight" if stream.weighted else None,
        marker=next(each for each in _get_markers(name) if not old or each != old.marker),
        columns=_assign_properties(list(stream.columns), stream.space),
        origin=stream.origin,
    )
    entry = CatalogEntry(name, name, "loading", old, schema)
    lock.run_queries(catalog.build_entry_query(entry))
    # A killed client's last transaction can commit after its import was rolled back.
    if _count_nodes(lock, schema):
        _delete_nodes(lock, schema)
    Loader(lock, schema).load_stream(stream)
    if _count_nodes(lock, schema) != stream.node_count:
        raise DatabaseError("Another client changed the nodes during the import. Try again.")
    # Checked last, because the user can add data while the load runs.
    queries = _prepare_deletion(lock, old_entry, force=False) if old_entry else []
    entry = replace(entry, state="publishing")
    lock.run_queries(*queries, catalog.build_entry_query(entry))
    publish_import(lock, entry)
    return schema


def publish_import(lock: Lock, entry: CatalogEntry, *, is_recovery: bool = False) -> None:
    """Move the graph's label to the new nodes, and delete the old ones. This is idempotent.

    If the server rejects the label, this restores the old graph and raises `RefusedError`.
    """
    new, old = entry.incoming, entry.current
    assert new
    old_marker = next(each for each in _get_markers(new.name) if each != new.marker)
    with progress.track_step("Indexing"):
        try:
            _move_label(lock, new, old_marker)
        except RefusedError as error:
            # In recovery, only this error proves that the old nodes are still complete.
            if not is_recovery or error.code.endswith("ConstraintValidationFailed"):
                _move_label(lock, replace(new, marker=old_marker), new.marker or "")
                lock.run_queries(catalog.build_entry_query(replace(entry, state="loading")))
                abandon_import(lock, entry)
            raise
        try:
            for query in _build_index_queries(new):
                lock.connection.run_write(query)
        except RefusedError as error:
            emit_warning(f"The graph is stored without its indexes. {error}")
    if old:
        _delete_nodes(lock, old)
    ready = CatalogEntry(entry.name, entry.label, "ready", new)
    lock.run_queries(*_build_run_deletions(entry), catalog.build_entry_query(ready))


def abandon_import(lock: Lock, entry: CatalogEntry) -> None:
    """Roll back an import in the state `loading`."""
    assert entry.incoming
    _delete_nodes(lock, entry.incoming)
    if entry.current:
        lock.run_queries(catalog.build_entry_query(replace(entry, state="ready", incoming=None)))
    else:
        lock.run_queries(load_query("catalog/delete_graph", graph=entry.name))


def drop_import(lock: Lock, entry: CatalogEntry, *, force: bool) -> None:
    """Delete an imported graph. Raises `InputError` if it has the user's data, unless `force`."""
    if entry.state == "publishing":
        raise DatabaseError(f"The import of {entry.name!r} must be completed before it is dropped.")
    if entry.state != "dropping":
        queries = _prepare_deletion(lock, entry, force=force)
        entry = replace(entry, state="dropping", pending=None)
        lock.run_queries(*queries, catalog.build_entry_query(entry))
    complete_drop(lock, entry)


def complete_drop(lock: Lock, entry: CatalogEntry) -> None:
    """Delete a graph in the state `dropping`. This is idempotent."""
    assert entry.current
    if entry.current.is_imported:
        _drop_indexes(lock, entry.name)
        _delete_nodes(lock, entry.current)
    deletion = load_query("catalog/delete_graph", graph=entry.name)
    lock.run_queries(*_build_run_deletions(entry), deletion)


def _prepare_deletion(lock: Lock, entry: CatalogEntry, *, force: bool) -> list[Query]:
    """Check that an import may be deleted. Returns the queries that update other graphs' runs."""
    connection, schema = lock.connection, entry.current
    assert schema
    if not force:
        additions.reject_additions(connection, entry, lock.labels)

    # A missing privilege must be found before the deletion is committed.
    with connection.open_session(write=True) as session:
        transaction = session.begin_transaction()
        run_query(transaction, schema.build_query("importing/delete_sample", {"limit": 1}))
        transaction.rollback()

    queries = []
    for elements, run in ownership.iterate_owners(connection, lock.labels):
        if run.graph_name not in (entry.name, get_retired_name(entry.label)):
            deleted = additions.get_imported_elements(connection, schema, elements.kind)
            deleted_ids = dict.fromkeys(run.owned_properties, deleted.list_ids(None))
            queries += ownership.revoke_values(elements, run, deleted_ids)
    return queries


def _build_run_deletions(entry: CatalogEntry) -> list[Query]:
    names = (entry.name, get_retired_name(entry.name))
    return [load_query("catalog/delete_runs", graph=name, run=None) for name in names]


def _move_label(lock: Lock, schema: GraphSchema, from_marker: str) -> None:
    parameters = {"rows": lock.connection.nodes_per_transaction, "confirmed": True}
    names = {"ErgImport2_demo": from_marker}
    lock.run_batched(schema.build_query("importing/move_label", parameters, names=names))


def _count_nodes(lock: Lock, schema: GraphSchema) -> int:
    query = schema.build_query("pipeline/size", names={"demo": schema.marker or ""})
    return lock.connection.run_read(query)[0]["nodes"]


def _delete_nodes(lock: Lock, schema: GraphSchema) -> None:
    parameters = {"rows": lock.connection.batch_size, "confirmed": True}
    with progress.track_step(f"Deleting the nodes of {schema.name!r}"):
        lock.run_batched(schema.build_query("importing/delete_nodes", parameters))


def _build_index_queries(schema: GraphSchema) -> Iterator[Query]:
    location = schema.location
    parts = ["point"] if location.point else ["range"] if location.coordinates else []
    # The constraint is last, because it waits for its index while the other one is populated.
    for part in [*parts, "key"]:
        names = {_get_index_name("demo", part): _get_index_name(schema.name, part)}
        yield schema.build_query(f"importing/create_{part}_index", names=names)


def _drop_indexes(lock: Lock, graph_name: str) -> None:
    remaining_names = []
    for part, kind in _INDEX_KINDS.items():
        name = _get_index_name(graph_name, part)
        try:
            lock.connection.run_write(load_query(f"importing/drop_{kind}", {"erg_name": name}))
        except RefusedError as error:
            if not error.is_forbidden:
                raise
            remaining_names.append(repr(name))
    if remaining_names:
        emit_warning(
            f"This user may not drop indexes or constraints, so {', '.join(remaining_names)} "
            "remain if they exist. They are empty, and a later import under this name uses them."
        )


def _assign_properties(columns: list[str], space: Space) -> dict[str, str]:
    """Return each column's property: its own name, unless the graph's structure uses that."""
    reserved = {"", "id", "location", *(["longitude"] if space.kind == "sphere" else [])}
    if len(set(columns)) < len(columns):
        repeated = next(column for column in columns if columns.count(column) > 1)
        raise InputError(f"The node table has two columns named {repeated!r}.")
    properties = dict(zip(columns, columns, strict=True))
    for column in reserved.intersection(columns):
        while properties[column] in columns:
            properties[column] += "_"
        emit_warning(f"The column {column!r} is stored as {properties[column]!r}.")
    return properties


def _get_markers(graph_name: str) -> tuple[str, str]:
    """There are two, because a graph and its replacement are in the database together."""
    return f"ErgImport1_{graph_name}", f"ErgImport2_{graph_name}"


def _get_index_name(graph_name: str, part: str) -> str:
    return f"erg_{graph_name}_{part}"
