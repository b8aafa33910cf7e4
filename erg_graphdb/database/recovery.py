"""Exclusive access to graphs, which first completes or rolls back interrupted changes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import neo4j

from ..errors import DatabaseError, emit_warning
from . import catalog, importing, locking, writing
from .connection import Connection, run_query
from .locking import Lock, LockLostError
from .records import COMMITTED_STATES, CatalogEntry
from .templates import load_query

logger = logging.getLogger(__name__)


@contextmanager
def lock_graphs(connection: Connection, *labels: str) -> Iterator[Lock]:
    """Lock the graphs on `labels`, and those on other labels that share nodes with them.

    On exit, uncommitted changes are rolled back. Raises `InputError` on a read-only connection.
    """
    connection.require_writable()
    with locking.acquire_lock(connection, _add_overlapping_labels(connection, labels)) as lock:
        for entry in _abandon_imports(lock):
            if entry.state == "ready":
                continue
            logger.info(f"Finishing the interrupted {entry.state} of {entry.name!r}.")
            # One graph's failure must not block the others, nor prevent dropping that graph.
            with _warn_on_failure(entry.name, unless=LockLostError):
                _complete_change(lock, entry)
        try:
            yield lock
        finally:
            # If this fails, the lock's node remains, and the next client repeats it.
            with suppress(DatabaseError):
                entries = _abandon_imports(lock)
                _delete_unreferenced_records(lock, entries)
                lock.is_clean = all(entry.state == "ready" for entry in entries)


def recover_abandoned_changes(connection: Connection) -> None:
    """Complete or roll back every change whose client has ended. This waits for no live client."""
    if connection.config.read_only:
        return
    committed_labels = _list_committed_labels(connection)
    for label in sorted(locking.list_locked_labels(connection) | committed_labels):
        with _warn_on_failure(label):
            if label in committed_labels:
                # The server still lists a client that has only just ended.
                is_abandoned = locking.probe_lock(connection, label)
            else:
                is_abandoned = not locking.is_lock_held(connection, label)
            if is_abandoned:
                with lock_graphs(connection, label):
                    pass


def wait_for_committed_changes(connection: Connection, name: str | None = None) -> None:
    """Wait for, or complete, the changes that leave the graph `name`, or any, inconsistent."""
    if connection.config.read_only:
        return
    for label in sorted(_list_committed_labels(connection, name)):
        with _warn_on_failure(label), lock_graphs(connection, label):
            pass


@contextmanager
def _warn_on_failure(name: str, unless: type[Exception] | tuple[()] = ()) -> Iterator[None]:
    try:
        yield
    except DatabaseError as error:
        if isinstance(error, unless):
            raise
        emit_warning(f"An unfinished change to {name!r} could not be completed. {error}")


def _list_states(connection: Connection) -> list[neo4j.Record]:
    """List the graphs without decoding them, so that one in a newer format blocks no other."""
    return connection.run_read(load_query("catalog/list_states"))


def _list_committed_labels(connection: Connection, name: str | None = None) -> set[str]:
    return {
        record["label"]
        for record in _list_states(connection)
        if record["state"] in COMMITTED_STATES and name in (None, record["name"])
    }


def _add_overlapping_labels(connection: Connection, labels: tuple[str, ...]) -> list[str]:
    def share_nodes(label: str, other: str) -> bool:
        query = load_query("catalog/share_nodes", {"demo": label, "Other": other})
        return bool(connection.run_read(query))

    others = {record["label"] for record in _list_states(connection)}.difference(labels)
    return [*labels, *(each for each in others if any(share_nodes(x, each) for x in labels))]


def _complete_change(lock: Lock, entry: CatalogEntry) -> None:
    if entry.state == "publishing":
        importing.publish_import(lock, entry, is_recovery=True)
    elif entry.state == "dropping":
        importing.complete_drop(lock, entry)
    else:
        writing.complete_write(lock, entry)


def _abandon_imports(lock: Lock) -> list[CatalogEntry]:
    """Roll back the imports that are still loading, and return the remaining graphs."""
    entries = catalog.list_entries(lock.connection, labels=lock.labels)
    if loading := [entry for entry in entries if entry.state == "loading"]:
        for entry in loading:
            importing.abandon_import(lock, entry)
        entries = catalog.list_entries(lock.connection, labels=lock.labels)
    return entries


def _delete_unreferenced_records(lock: Lock, entries: list[CatalogEntry]) -> None:
    runs = catalog.list_runs(lock.connection, labels=lock.labels)
    pending_ids = [entry.pending.id for entry in entries if entry.pending]
    schemas = [each for entry in entries for each in (entry.current, entry.incoming) if each]
    query = load_query(
        "catalog/delete_unreferenced",
        labels=lock.labels,
        ready_graphs=[entry.name for entry in entries if entry.state == "ready"],
        chunk_owners=[
            *pending_ids,
            *(schema.identity for schema in schemas),
            *(run.id for run in runs if run.owned_properties),
        ],
        cell_runs=[run.id for run in runs if "cell" in run.owned_columns],
    )
    while lock.run_transaction(lambda transaction: run_query(transaction, query)[0]["count"]):
        pass
