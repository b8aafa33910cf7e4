"""Bolt sessions and transactions: retries, interruption, and translation of the driver's errors."""

import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import neo4j
import numpy as np
from neo4j import exceptions

from ..arrays import Ints
from ..errors import DatabaseError, InputError
from ..parallel import map_buffered
from .credentials import ConnectionConfig
from .templates import Query, load_query

CONNECTION_COUNT = 2
READ_RETRY_SECONDS = 30.0
_MAX_WRITE_ATTEMPTS = 5
_RETRYABLE_WRITE_CODES = ("DeadlockDetected", "NotALeader", "ForbiddenOnReadOnlyDatabase")
"""These prove that the transaction did not commit, so a retry cannot apply it twice."""
_BYTES_PER_CHANGED_NODE = 3000
"""The transaction memory that four new properties on a node take, mostly at commit."""
_DEFAULT_MEMORY_LIMIT = 700 * 2**20
"""The limit of a 1 GiB heap, assumed for servers that hide their settings."""


class TransactionTooLargeError(DatabaseError):
    """The server rolled a transaction back for exceeding its memory limit or its timeout."""


class RefusedError(DatabaseError):
    """The server rejected a statement. `code` is Neo4j's status code."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code

    @property
    def is_forbidden(self) -> bool:
        """Whether the user lacks a privilege."""
        return self.code.endswith("Security.Forbidden")


class Connection:
    """A thread-safe pool of Bolt connections to one database.

    Raises `DatabaseError` if the server is unreachable, or rejects the user or the database.
    """

    def __init__(self, config: ConnectionConfig) -> None:
        self._config = config = config.resolve_password()
        self.database = config.database
        # In a cluster, bookmarks make each session see what earlier sessions have seen.
        self._bookmark_manager = neo4j.GraphDatabase.bookmark_manager(
            neo4j.Bookmarks.from_raw_values(config.bookmarks)
        )
        try:
            self._driver = neo4j.GraphDatabase.driver(
                config.uri,
                auth=None if config.password is None else (config.user, config.password),
                connection_timeout=10,
                max_transaction_retry_time=READ_RETRY_SECONDS,
                # Discards pooled connections that predate a server restart.
                liveness_check_timeout=1,
                notifications_min_severity="OFF",
                telemetry_disabled=True,
            )
        except exceptions.ConfigurationError, ValueError:
            raise InputError(
                f"The Neo4j URI {config.address} has an invalid port or routing context."
            ) from None
        try:
            with self.open_session(write=False) as session:
                self.database = session.run("RETURN 1").consume().database
        except BaseException:
            self.close()
            raise
        config.remember_password()

    @property
    def config(self) -> ConnectionConfig:
        """The settings for another connection that sees at least what this one has seen."""
        bookmarks = frozenset(self._bookmark_manager.get_bookmarks())
        return replace(self._config, database=self.database, bookmarks=bookmarks)

    def close(self) -> None:
        self._driver.close()

    def require_writable(self) -> None:
        """Raise `InputError` if the connection is read-only."""
        if self._config.read_only:
            raise InputError("This connection is read-only, so nothing was changed.")

    @contextmanager
    def open_session(self, *, write: bool) -> Iterator[neo4j.Session]:
        """Open a session in which the driver's errors are raised as `DatabaseError`."""
        if write:
            self.require_writable()
        try:
            with self._driver.session(
                database=self.database,
                default_access_mode=neo4j.WRITE_ACCESS if write else neo4j.READ_ACCESS,
                bookmark_manager=self._bookmark_manager,
            ) as session:
                try:
                    yield session
                except KeyboardInterrupt:
                    # Closing would wait for the pending reply. Only AsyncSession exposes this,
                    # as cancel().
                    session._handle_cancellation()
                    raise
        except (exceptions.Neo4jError, exceptions.DriverError) as error:
            raise self._translate_error(error) from None

    def run_read(self, query: Query, *, on_writer: bool = False) -> list[neo4j.Record]:
        """Run a read query, with retries for `READ_RETRY_SECONDS` after a transient failure.

        `on_writer` routes it to a cluster's leader, unless the connection is read-only.
        """

        def read_records(transaction: neo4j.ManagedTransaction) -> list[neo4j.Record]:
            try:
                return run_query(transaction, query)
            except exceptions.Neo4jError as error:
                # The driver classes memory errors as transient, and would retry them in vain.
                if _exceeds_limit(error):
                    raise self._translate_error(error) from None
                raise

        with self.open_session(write=False) as session:
            if on_writer and not self._config.read_only:
                return session.execute_write(read_records)
            return session.execute_read(read_records)

    def run_write(self, query: Query) -> list[neo4j.Record]:
        """Run one auto-commit query."""

        def attempt_write() -> list[neo4j.Record]:
            with self.open_session(write=True) as session:
                return run_query(session, query)

        return _retry_write(attempt_write)

    def run_transaction[T](self, work: Callable[[neo4j.Transaction], T]) -> T:
        """Commit all of `work` or none of it. `work` may be called more than once."""

        def attempt_write() -> T:
            with (
                self.open_session(write=True) as session,
                session.begin_transaction() as transaction,
            ):
                return work(transaction)

        return _retry_write(attempt_write)

    @cached_property
    def nodes_per_transaction(self) -> int:
        """The number of nodes that one transaction can change within the server's memory limits."""
        try:
            records = self.run_read(load_query("catalog/memory_caps"), on_writer=True)
        except RefusedError:
            records = []
        limits = [size for record in records if (size := _parse_byte_size(record["value"]))]
        return int(min(limits, default=_DEFAULT_MEMORY_LIMIT) / _BYTES_PER_CHANGED_NODE)

    @property
    def batch_size(self) -> int:
        """The number of nodes in one statement."""
        return max(1, min(10_000, self.nodes_per_transaction // 4))

    def _translate_error(
        self, error: exceptions.Neo4jError | exceptions.DriverError
    ) -> DatabaseError:
        server = f"Neo4j at {self._config.address}"
        if isinstance(error, exceptions.AuthError):
            method = "without a password" if self._config.password is None else "with this password"
            return DatabaseError(
                f"{server} refused the user {self._config.user!r} {method}. Check NEO4J_USERNAME "
                "and NEO4J_PASSWORD."
            )
        if isinstance(error, exceptions.DriverError):
            return DatabaseError(
                f"Cannot reach {server}: {_describe_root_cause(error)}. Check that it is running, "
                "and that the URI (NEO4J_URI) is correct."
            )
        code = error.code or ""
        if code.endswith("DatabaseNotFound"):
            return DatabaseError(f"{server} has no database {self.database!r} (NEO4J_DATABASE).")
        if _exceeds_limit(error):
            cause = "exceeded db.transaction.timeout" if "TimedOut" in code else "ran out of memory"
            return TransactionTooLargeError(f"A transaction on {server} {cause}: {error.message}")
        return RefusedError(f"Neo4j refused the query: {error.message}", code)


def run_query(
    runner: neo4j.Session | neo4j.Transaction | neo4j.ManagedTransaction, query: Query
) -> list[neo4j.Record]:
    """Run `query` and fetch its records. Ctrl-C ends it at once, even while it waits for a lock."""
    try:
        return list(runner.run(query.text, query.parameters))
    except KeyboardInterrupt:
        # A rollback would queue behind the query. The server rolls back when the socket closes.
        if not isinstance(runner, neo4j.Session):
            runner._connection.kill()
        raise


def map_queries[T, R](task: Callable[[T], R], items: Iterable[T]) -> Generator[R]:
    """Map on several connections: while the server runs one query, Python decodes another."""
    return map_buffered(task, items, CONNECTION_COUNT)


def map_pages[R](read_page: Callable[[Ints], R], pages: Iterable[Ints]) -> Iterator[tuple[Ints, R]]:
    """Yield each page with its result, in order. A page that exceeds a server limit is halved."""

    def read_or_split(page: Ints) -> list[tuple[Ints, R]]:
        try:
            return [(page, read_page(page))]
        except TransactionTooLargeError:
            if len(page) <= 1:
                raise
        return [result for half in np.array_split(page, 2) for result in read_or_split(half)]

    with closing(map_queries(read_or_split, pages)) as results:
        for parts in results:
            yield from parts


def _exceeds_limit(error: exceptions.Neo4jError) -> bool:
    return bool(re.search("OutOfMemoryError|MemoryLimit|TransactionTimedOut", error.code or ""))


def _retry_write[T](attempt_write: Callable[[], T]) -> T:
    for _ in range(_MAX_WRITE_ATTEMPTS - 1):
        try:
            return attempt_write()
        except RefusedError as error:
            if not error.code.endswith(_RETRYABLE_WRITE_CODES):
                raise
    return attempt_write()


def _describe_root_cause(error: BaseException) -> str:
    """The driver wraps the cause, such as a rejected certificate, in routing errors."""
    cause: Any = error
    while inner := (getattr(cause, "exceptions", None) or [cause.__cause__])[0]:
        cause = inner
    return str(getattr(cause, "strerror", None) or cause).partition("\n")[0].rstrip(".")


def _parse_byte_size(text: str | None) -> float:
    """Parse a size as SHOW SETTINGS formats it. Zero means no limit.

    >>> _parse_byte_size("1.50KiB"), _parse_byte_size("0B")
    (1536.0, 0.0)
    """
    size = re.fullmatch(r"([\d.,]+)(?:([KMGT])i)?B", text or "")
    return float(size[1].replace(",", ".")) * 1024 ** " KMGT".index(size[2] or " ") if size else 0
