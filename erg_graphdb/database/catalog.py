"""Read and save the catalog: the records of graphs and runs, and the tables that they own."""

from collections.abc import Sequence

import numpy as np

from ..errors import DatabaseError, InputError
from . import records
from .connection import Connection
from .records import CatalogEntry, Run, Table
from .templates import Query, escape_name, load_query

RESERVED_PREFIXES = (
    "ErgGraph",
    "ErgRun",
    "ErgCells",
    "ErgChunk",
    "ErgStaged",
    "ErgLock",
    "ErgImport",
)
"""Labels with these prefixes are erg's own."""


def validate_name(name: str) -> None:
    """Raise `InputError` unless `name` can name a graph."""
    escape_name(name)
    if name.startswith(RESERVED_PREFIXES):
        raise InputError(f"The name {name!r} is reserved for erg's own records. Choose another.")


def require_ready(entry: CatalogEntry) -> None:
    """Raise `DatabaseError` if a committed change to the graph is incomplete."""
    if entry.state in records.COMMITTED_STATES:
        raise DatabaseError(
            f"The graph {entry.name!r} is only partly written (its state is {entry.state!r}). The "
            "next command that may write to the database completes or reverts the change."
        )


def list_entries(
    connection: Connection, *, name: str | None = None, labels: Sequence[str] | None = None
) -> list[CatalogEntry]:
    """Return the graphs' records in name order: all, or those with `name` or one of `labels`."""
    query = load_query("catalog/list_graphs", graph=name, labels=labels)
    return [records.decode_entry(record["graph"]) for record in connection.run_read(query)]


def find_entry(connection: Connection, name: str) -> CatalogEntry | None:
    """Return the record of the graph `name`, or None."""
    return next(iter(list_entries(connection, name=name)), None)


def list_runs(
    connection: Connection, *, name: str | None = None, labels: Sequence[str] | None = None
) -> list[Run]:
    """Return the runs of the graph `name`, or of all graphs on `labels`, oldest first."""
    query = load_query("catalog/list_runs", graph=name, labels=labels)
    return [records.decode_run(record["run"]) for record in connection.run_read(query)]


def load_table(connection: Connection, owner: str, name: str) -> Table:
    """Return the table `name` of a run's id or an import's identity; empty if there is none."""
    query = load_query("catalog/read_chunks", owner=owner, name=name)
    chunks = [records.decode_table(record["data"]) for record in connection.run_read(query)]
    columns = chunks[0] if chunks else ()
    return {column: np.concatenate([chunk[column] for chunk in chunks]) for column in columns}


def build_entry_query(entry: CatalogEntry) -> Query:
    """Return the query that creates or updates a graph's record."""
    return load_query("catalog/save_graph", record=records.encode_entry(entry))


def build_run_query(run: Run) -> Query:
    """Return the query that creates or updates a run's record."""
    return load_query("catalog/save_run", record=records.encode_run(run))


def build_chunk_query(label: str, owner: str, name: str, index: int, rows: Table) -> Query:
    """Return the query that creates or replaces one chunk of a table, under the lock of `label`."""
    data = records.encode_table(rows)
    return load_query(
        "catalog/save_chunk", label=label, owner=owner, name=name, index=index, data=data
    )


def build_table_queries(run: Run, name: str, table: Table, chunk_size: int) -> list[Query]:
    """Return the queries that save a run's table, in at least one chunk of `chunk_size` rows."""
    row_count = max(map(len, table.values()), default=0)
    chunks = (
        {column: values[start : start + chunk_size] for column, values in table.items()}
        for start in range(0, max(row_count, 1), chunk_size)
    )
    return [
        build_chunk_query(run.label, run.id, name, index, chunk)
        for index, chunk in enumerate(chunks)
    ]
