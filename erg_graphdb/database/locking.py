"""The lock that lets one client at a time change the graphs on a label.

An open transaction holds it, so it ends with its client's connection. That connection can also be
lost while the client lives on. Each holder therefore stores a fencing token, and every transaction
checks the token before it commits: once another client has taken over, none succeeds.
"""

import logging
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import neo4j

from ..errors import DatabaseError
from .connection import Connection, RefusedError, run_query
from .templates import Query, load_query

logger = logging.getLogger(__name__)

_PROBE_TIMEOUT_SECONDS = 1
_CONTENTION_CODES = ("EntityNotFound", "DeadlockDetected")
_TIMEOUT_CODES = ("TransactionTimedOut", "LockClientStopped", "LockAcquisitionTimeout")


class LockLostError(DatabaseError):
    """The lock's connection ended, and another client has taken the lock since."""


@dataclass
class Lock:
    """An acquired lock, through which all changes are made."""

    connection: Connection
    labels: list[str]
    token: str
    is_clean: bool = False
    """Whether no unfinished work remains. If some does, the lock's nodes stay to signal it."""

    def run_transaction[T](
        self, work: Callable[[neo4j.Transaction], T], *, is_concurrent: bool = False
    ) -> T:
        """Commit `work` if the lock is still held, and else raise `LockLostError`.

        A takeover waits for the commit, unless `is_concurrent`, which lets commits overlap.
        """

        def run_fenced(transaction: neo4j.Transaction) -> T:
            result = work(transaction)
            query = load_query(
                "catalog/verify_lock", labels=self.labels, token=self.token, wait=not is_concurrent
            )
            if len(_run_contended(transaction, query, ("EntityNotFound",))) < len(self.labels):
                raise LockLostError(
                    f"The connection that held the lock on {', '.join(map(repr, self.labels))} was "
                    "closed, and another client rolled this change back. Try again."
                )
            return result

        return self.connection.run_transaction(run_fenced)

    def run_queries(self, *queries: Query, is_concurrent: bool = False) -> None:
        """Commit `queries` in one transaction, as `run_transaction` does."""
        self.run_transaction(
            lambda transaction: [run_query(transaction, each) for each in queries],
            is_concurrent=is_concurrent,
        )

    def run_batched(self, query: Query) -> None:
        """Verify the lock, then run an auto-commit query that commits in batches."""
        self.run_queries()
        self.connection.run_write(query)


@contextmanager
def acquire_lock(connection: Connection, labels: Sequence[str]) -> Iterator[Lock]:
    """Lock `labels`, waiting for as long as another client holds one of them."""
    # A fixed order prevents deadlock between clients that need several labels.
    lock = Lock(connection, sorted(set(labels)), uuid.uuid4().hex)
    parameters = {"labels": lock.labels, "token": lock.token}
    locked_labels = list_locked_labels(connection)
    holders = ExitStack()
    try:
        for label in lock.labels:
            if label in locked_labels and is_lock_held(connection, label):
                logger.info(f"Waiting for another client to finish its change to {label!r}.")
            holders.enter_context(_hold_label(lock, label))
        connection.run_write(load_query("catalog/save_lock_token", **parameters))
        yield lock
    finally:
        # If a connection is gone, so is the lock, and the next client removes its nodes.
        with suppress(DatabaseError), holders:
            if lock.is_clean:
                connection.run_write(load_query("catalog/delete_lock_token", **parameters))


def list_locked_labels(connection: Connection) -> set[str]:
    """Return the labels on which a change is in progress, or was when its client ended."""
    return {record["label"] for record in connection.run_read(load_query("catalog/list_locks"))}


def is_lock_held(connection: Connection, label: str) -> bool:
    """Return whether a live client holds the lock. This takes seconds if the holder is hidden."""
    with suppress(RefusedError):
        query = load_query("catalog/list_lock_holders")
        if any(record["label"] == label for record in connection.run_read(query, on_writer=True)):
            return True
    return not probe_lock(connection, label)


def probe_lock(connection: Connection, label: str) -> bool:
    """Return whether the lock can be taken within a short timeout, without keeping it."""
    # The timeout includes planning, which a server that has just started does slowly.
    connection.run_write(load_query("catalog/take_lock", label=""))
    with connection.open_session(write=True) as session:
        transaction = session.begin_transaction(timeout=_PROBE_TIMEOUT_SECONDS)
        try:
            _run_contended(transaction, load_query("catalog/take_lock", label=label))
        except neo4j.exceptions.Neo4jError as error:
            if not _has_code(error, _TIMEOUT_CODES):
                raise
            return False
    return True


@contextmanager
def _hold_label(lock: Lock, label: str) -> Iterator[None]:
    query = load_query("catalog/take_lock", label=label)
    while True:
        lock.connection.run_write(load_query("catalog/create_lock", label=label))
        with lock.connection.open_session(write=True) as session:
            transaction = session.begin_transaction(metadata={"erg_lock": label}, timeout=0)
            if _run_contended(transaction, query, (*_CONTENTION_CODES, "LockAcquisitionTimeout")):
                yield
                if lock.is_clean:
                    transaction.commit()
                return


def _run_contended(
    transaction: neo4j.Transaction, query: Query, codes: Sequence[str] = _CONTENTION_CODES
) -> list[neo4j.Record]:
    """Run a query on a node that its previous holder may delete. `codes` yield no records."""
    try:
        return run_query(transaction, query)
    except neo4j.exceptions.Neo4jError as error:
        if not _has_code(error, codes):
            raise
        return []


def _has_code(error: neo4j.exceptions.Neo4jError, codes: Sequence[str]) -> bool:
    return any(code in (error.code or "") for code in codes)
