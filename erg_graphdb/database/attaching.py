"""Save and drop the record of an attachment. Neither changes the user's nodes."""

from dataclasses import replace

from ..errors import InputError
from . import catalog, importing, ownership
from .elements import ElementSet
from .graph_schema import GraphSchema
from .locking import Lock
from .records import CatalogEntry
from .templates import Query, load_query


def save_attachment(lock: Lock, schema: GraphSchema, *, overwrite: bool) -> GraphSchema:
    """Save an attachment, and return its stored schema. On the same label, it keeps its runs.

    Raises `InputError` if the name is taken, unless by an attachment and `overwrite` is true.
    """
    connection, queries = lock.connection, []
    entry = catalog.find_entry(connection, schema.name)
    if entry is None:
        if schema.name != schema.label:
            importing.require_unused_label(connection, schema.name)
    elif not entry.current or entry.current.is_imported:
        raise InputError(f"{schema.name!r} names an imported graph. Choose another name.")
    elif entry.current == replace(
        schema,
        identity=entry.current.identity,
        origin=entry.current.origin,
        is_counting_requested=entry.current.is_counting_requested,
    ):
        # The origin holds counts, which change with the data. Format 1 always counted rows.
        schema = replace(schema, identity=entry.current.identity)
        if schema != entry.current:
            lock.run_queries(catalog.build_entry_query(replace(entry, current=schema)))
        return schema
    elif not overwrite:
        raise InputError(
            f"Another attachment is named {schema.name!r}. Choose another name, or replace it "
            "(--replace, or replace=True)."
        )
    else:
        catalog.require_ready(entry)
        if entry.label != schema.label:
            queries = _release_runs(lock, entry)
        else:
            queries = _record_format1_values(lock, entry)
    saved = CatalogEntry(schema.name, schema.label, "ready", schema)
    lock.run_queries(*queries, catalog.build_entry_query(saved))
    return schema


def drop_attachment(lock: Lock, entry: CatalogEntry) -> None:
    """Delete an attachment's record and runs."""
    deletion = load_query("catalog/delete_graph", graph=entry.name)
    lock.run_queries(*_release_runs(lock, entry), deletion)


def _release_runs(lock: Lock, entry: CatalogEntry) -> list[Query]:
    """Return the queries that delete the runs, or retire them if the nodes are an import's."""
    queries = []
    base = catalog.find_entry(lock.connection, entry.label)
    if base and base.current and base.current.is_imported:
        retired_name = importing.get_retired_name(entry.label)
        queries = _record_format1_values(lock, entry)
        queries.append(load_query("catalog/retire_runs", graph=entry.name, name=retired_name))
    return [*queries, load_query("catalog/delete_runs", graph=entry.name, run=None)]


def _record_format1_values(lock: Lock, entry: CatalogEntry) -> list[Query]:
    """A format 1 run owns the values within the current filter, so record those first."""
    assert entry.current
    elements, queries = ElementSet(lock.connection, entry.current), []
    for run in catalog.list_runs(lock.connection, name=entry.name):
        if run.owned_properties and not run.has_recorded_values:
            values = ownership.load_recorded_values(elements, run)
            queries += ownership.build_value_queries(lock.connection, run, values)
    return queries
