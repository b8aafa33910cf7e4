"""Set properties on all elements or on none, wherever the client or the server fails.

A write that fits one transaction commits with its run's record. A larger one is first staged in
full, together with the values that it replaces, so that any client can complete it or revert it.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import neo4j
import numpy as np
import pandas as pd

from .. import progress
from ..arrays import Ints, Mask
from ..errors import DatabaseError, InputError, emit_warning
from . import catalog, ownership, reading, records
from .connection import RefusedError, TransactionTooLargeError, map_queries, run_query
from .elements import ElementSet, ValueTable, find_present, mask_values, take_values
from .locking import Lock
from .ownership import VALUES_TABLE, Ownership
from .records import CatalogEntry, Change, Objects
from .templates import Query, escape_name, load_query


class _ConflictError(Exception):
    """Another client set a value during an optimistic write, which was rolled back."""


@dataclass(frozen=True)
class Update:
    """New values, where None removes a property, and the values that they may replace."""

    new: ValueTable
    previous: dict[str, Objects] | None
    """Any other value is left as it is. None replaces every value."""

    @property
    def replaces_nothing(self) -> bool:
        """Whether every previous value is absent."""
        return all(map(_is_absent, (self.previous or {}).values()))

    def select_rows(self, rows: Ints | slice) -> Self:
        """Return the rows given by indices or a slice."""
        previous = self.previous and {name: each[rows] for name, each in self.previous.items()}
        return replace(self, new=self.new.select_rows(rows), previous=previous)


def plan_update(new: ValueTable, state: Ownership, is_replaceable: dict[str, Mask]) -> Update:
    """Return the rows of `new`, followed by rows that remove all other replaceable values.

    `is_replaceable` has a mask over `state.current` for each property of `new`.
    """
    current = state.current
    rows = pd.Index(current.internal_ids).get_indexer(new.internal_ids)
    is_stale = np.any(list(is_replaceable.values()), axis=0)
    is_stale[rows[rows >= 0]] = False
    nulls = {name: np.full(is_stale.sum(), None) for name in new.values}
    removals = replace(current.select_rows(is_stale), values=nulls)
    rows = np.concatenate([rows, np.flatnonzero(is_stale)])
    previous = {
        name: take_values(mask_values(current.values[name], mask), rows)
        for name, mask in is_replaceable.items()
    }
    return Update(new.append_tables(removals), previous)


def write_update(
    lock: Lock, entry: CatalogEntry, change: Change, update: Update, tables: Sequence[Query] = ()
) -> None:
    """Apply `update` and record `change`, atomically. `tables` save the run's other data.

    Raises `DatabaseError` if the server rejects the write, which then has no effect.
    """
    row_count, size = len(update.new), lock.connection.batch_size
    batches = [update.select_rows(slice(i, i + size)) for i in range(0, max(row_count, 1), size)]
    if row_count <= lock.connection.nodes_per_transaction:
        # Other transactions share the server's memory, so the estimate can be too high.
        with suppress(TransactionTooLargeError):
            if update.replaces_nothing:
                with suppress(_ConflictError):
                    return _write_at_once(lock, entry, change, batches, tables, optimistic=True)
            return _write_at_once(lock, entry, change, batches, tables, optimistic=False)
    entry = replace(entry, state="writing", pending=change)
    _stage_batches(lock, entry, change, batches, tables)
    complete_write(lock, entry, batches)


def _write_at_once(
    lock: Lock,
    entry: CatalogEntry,
    change: Change,
    batches: Sequence[Update],
    tables: Sequence[Query],
    *,
    optimistic: bool,
) -> None:
    """Write in one transaction.

    Comparing each value makes setting it 70% slower. An `optimistic` write, which expects no
    values, sets them unconditionally instead. Once it holds all the locks, another connection
    checks that the elements have no committed values, and if they do it raises `_ConflictError`.
    """
    elements, row_count = _get_elements(lock, entry, change), sum(len(x.new) for x in batches)

    def find_conflicts(applied: list[Update]) -> bool:
        written_ids = np.concatenate([batch.new.internal_ids for batch in applied])
        return np.isin(elements.list_ids(change.properties), written_ids).any().item()

    def write_all(transaction: neo4j.Transaction) -> list[Update]:
        applied, chunks = [], []
        with progress.track_step("Writing labels", row_count) as advance:
            for index, batch in enumerate(batches):
                batch = replace(batch, previous=None) if optimistic else batch
                applied.append(batch := _apply_batch(transaction, elements, batch))
                if change.added_run:
                    chunks.append(pool.submit(_build_values_query, entry, change, index, batch))
                advance(len(batch.new))
        has_conflicts = pool.submit(lambda: optimistic and find_conflicts(applied))
        queries = [*(chunk.result() for chunk in chunks), *tables]
        for query in [*queries, *_build_commit_queries(lock, entry, change, lambda: applied)]:
            run_query(transaction, query)
        if has_conflicts.result():
            raise _ConflictError
        return applied

    with ThreadPoolExecutor(2) as pool:
        applied = lock.run_transaction(write_all)
    _warn_of_missing(elements, sum(map(_count_missing, applied)))


def _stage_batches(
    lock: Lock,
    entry: CatalogEntry,
    change: Change,
    batches: Sequence[Update],
    tables: Sequence[Query],
) -> None:
    """Store every batch, then commit the write by saving `entry`."""
    row_count = sum(len(batch.new) for batch in batches)

    def stage_batch(index: int) -> int:
        batch = batches[index]
        record = {"graph": entry.name, "run": change.id, "index": index, "size": len(batch.new)}
        previous = records.encode_table(batch.previous or {})
        lock.run_queries(
            _build_values_query(entry, change, index, batch),
            load_query("writing/stage_batch", record=record, previous=previous),
            is_concurrent=True,
        )
        return len(batch.new)

    def commit_staged(transaction: neo4j.Transaction) -> None:
        query = load_query("writing/count_staged", run=change.id, applied=False)
        if run_query(transaction, query)[0]["size"] != row_count:
            raise DatabaseError(
                f"Another client deleted staged values of {entry.name!r}, so nothing was changed. "
                "Try again."
            )
        run_query(transaction, catalog.build_entry_query(entry))

    with (
        progress.track_step("Staging labels", row_count) as advance,
        closing(map_queries(stage_batch, range(len(batches)))) as sizes,
    ):
        for size in sizes:
            advance(size)
    for query in tables:
        lock.run_queries(query)
    lock.run_transaction(commit_staged)


def complete_write(lock: Lock, entry: CatalogEntry, batches: Sequence[Update] = ()) -> None:
    """Complete the staged write of a graph in the state `writing` or `reverting`.

    The client that staged it passes its `batches`; in recovery they are read from the database.
    If the server rejects a batch, this restores the previous values and raises `DatabaseError`.
    """
    change = entry.pending
    if change is None:
        return _complete_format1_write(lock, entry)
    if entry.state == "reverting":
        return _revert_write(lock, entry, change)
    try:
        missing_count = _apply_staged(lock, entry, change, batches, reverse=False)
        lock.run_queries(
            *_build_commit_queries(lock, entry, change, lambda: _load_staged(lock, change))
        )
    except (RefusedError, TransactionTooLargeError, InputError) as error:
        if not batches and isinstance(error, RefusedError) and error.is_forbidden:
            # A client with the writer's privileges can still complete it.
            raise
        lock.run_queries(catalog.build_entry_query(replace(entry, state="reverting")))
        _revert_write(lock, entry, change)
        raise DatabaseError(
            f"The write to {entry.name!r} failed, and the previous values were restored. {error}"
        ) from None
    _warn_of_missing(_get_elements(lock, entry, change), missing_count)


def _revert_write(lock: Lock, entry: CatalogEntry, change: Change) -> None:
    _apply_staged(lock, entry, change, (), reverse=True)
    lock.run_queries(catalog.build_entry_query(replace(entry, state="ready", pending=None)))


def _apply_staged(
    lock: Lock, entry: CatalogEntry, change: Change, batches: Sequence[Update], *, reverse: bool
) -> int:
    """Apply or revert the remaining batches, and return the number of elements not found."""
    elements = _get_elements(lock, entry, change)

    def apply_next(transaction: neo4j.Transaction) -> Update | None:
        query = load_query("writing/take_batch", run=change.id, applied=reverse, read=not batches)
        for record in run_query(transaction, query):
            batch = batches[record["index"]] if batches else _decode_batch(record)
            if reverse:
                batch = Update(replace(batch.new, values=batch.previous or {}), batch.new.values)
            applied = _apply_batch(transaction, elements, batch)
            if applied is not batch and not reverse:
                run_query(transaction, _build_values_query(entry, change, record["index"], applied))
            return applied
        return None

    query = load_query("writing/count_staged", run=change.id, applied=reverse)
    description = "Restoring the previous labels" if reverse else "Writing staged labels"
    missing_count = 0
    with progress.track_step(description, lock.connection.run_read(query)[0]["size"]) as advance:
        while batch := lock.run_transaction(apply_next):
            missing_count += _count_missing(batch)
            advance(len(batch.new))
    return missing_count


def _complete_format1_write(lock: Lock, entry: CatalogEntry) -> None:
    """Format 1 recorded the run before applying its batches, and kept no previous values."""
    assert entry.current
    elements = ElementSet(lock.connection, entry.current)

    def apply_next(transaction: neo4j.Transaction) -> bool:
        batches = run_query(transaction, load_query("writing/take_format1_batch", graph=entry.name))
        for record in batches:
            table = ValueTable.from_lists(*records.decode_format1_batch(record["labels"]))
            _apply_batch(transaction, elements, Update(table, None))
        return bool(batches)

    with progress.track_step("Writing staged labels"):
        while lock.run_transaction(apply_next):
            pass
    lock.run_queries(catalog.build_entry_query(replace(entry, state="ready")))


def _apply_batch(transaction: neo4j.Transaction, elements: ElementSet, batch: Update) -> Update:
    """Set a batch's values. Returns `batch`, or a corrected copy if elements have changed."""
    if not len(batch.new) or _set_values(transaction, elements, batch) == len(batch.new):
        return batch

    table = batch.new
    current = elements.read_values(np.unique(table.internal_ids[table.internal_ids >= 0]))
    rows, is_exact = elements.match_rows(table, current)
    # A node whose key has changed is followed only if it has values that must be replaced.
    has_previous = np.any([find_present(each) for each in (batch.previous or {}).values()], axis=0)
    rows[~(is_exact | has_previous)] = -1
    internal_ids = np.append(current.internal_ids, -1)[rows]
    keys = np.where(rows >= 0, take_values(current.keys, rows), table.keys)
    if elements.kind == "node":
        lost = np.flatnonzero((rows < 0) & find_present(keys))
        codes, distinct_keys = pd.factorize(keys[lost])
        internal_ids[lost] = reading.find_internal_ids(
            transaction, elements.schema, list(distinct_keys)
        )[codes]
    batch = replace(batch, new=replace(table, internal_ids=internal_ids, keys=keys))
    _set_values(transaction, elements, batch.select_rows(np.flatnonzero(~is_exact)))
    return batch


def _set_values(transaction: neo4j.Transaction, elements: ElementSet, batch: Update) -> int:
    """Compare and set each value, and return the number of elements found."""
    table, assignments = batch.new, []
    previous_lists: list[list[object]] = []
    for index, name in enumerate(table.values):
        target, value = f"n.{escape_name(name)}", f"$values[{index}][i]"
        if batch.previous is None:
            assignments.append(f"{target} = {value}")
            continue
        if _is_absent(batch.previous[name]):
            assignments.append(f"{target} = coalesce({target}, {value})")
            continue
        previous = f"$previous[{len(previous_lists)}][i]"
        previous_lists.append(batch.previous[name].tolist())
        # NaN is the one value that differs from itself.
        assignments.append(
            f"{target} = CASE WHEN {target} = {previous} THEN {value} "
            f"WHEN {previous} <> {previous} AND {target} <> {target} THEN {value} "
            f"ELSE coalesce({target}, {value}) END"
        )
    parameters = {
        "ids": table.internal_ids.tolist(),
        "keys": table.keys.tolist(),
        "values": [column.tolist() for column in table.values.values()],
        "previous": previous_lists,
    }
    slots = {"assignments": lambda: ", ".join(assignments)}
    query = elements.build_query("writing/set_values", parameters, slots)
    return run_query(transaction, query)[0]["count"]


def _build_commit_queries(
    lock: Lock, entry: CatalogEntry, change: Change, get_batches: Callable[[], Iterable[Update]]
) -> list[Query]:
    """Return the queries that transfer the written values from earlier runs to the new one."""
    get_replaced_ids = cache(lambda: _list_replaced_ids(change, get_batches()))
    queries = []
    for elements, run in ownership.iterate_owners(lock.connection, lock.labels):
        remaining = tuple(name for name in run.owned_properties if name not in change.properties)
        if run.element_kind != change.element_kind or remaining == run.owned_properties:
            continue
        if run.graph_name == entry.name:
            queries.append(catalog.build_run_query(replace(run, owned_properties=remaining)))
        elif change.added_run:
            queries += ownership.revoke_values(elements, run, get_replaced_ids())
    if change.added_run:
        queries.append(catalog.build_run_query(change.added_run))
    if change.removed_run_id:
        queries.append(
            load_query("catalog/delete_runs", graph=entry.name, run=change.removed_run_id)
        )
    return [*queries, catalog.build_entry_query(replace(entry, state="ready", pending=None))]


def _list_replaced_ids(change: Change, batches: Iterable[Update]) -> dict[str, Ints]:
    parts: dict[str, list[Ints]] = {name: [] for name in change.properties}
    for batch in batches:
        for name, values in batch.new.values.items():
            is_replaced = find_present(values)
            if batch.previous:
                is_replaced |= find_present(batch.previous[name])
            parts[name].append(batch.new.internal_ids[is_replaced & (batch.new.internal_ids >= 0)])
    return {name: np.concatenate(arrays) for name, arrays in parts.items()}


def _load_staged(lock: Lock, change: Change) -> Iterable[Update]:
    query = load_query("writing/read_batches", run=change.id)
    return map(_decode_batch, lock.connection.run_read(query))


def _decode_batch(record: neo4j.Record) -> Update:
    new = ValueTable.from_record(records.decode_table(record["data"]))
    return Update(new, records.decode_table(record["previous"]))


def _build_values_query(entry: CatalogEntry, change: Change, index: int, batch: Update) -> Query:
    rows = batch.new.to_record()
    return catalog.build_chunk_query(entry.label, change.id, VALUES_TABLE, index, rows)


def _get_elements(lock: Lock, entry: CatalogEntry, change: Change) -> ElementSet:
    assert entry.current
    return ElementSet(lock.connection, entry.current, change.element_kind)


def _is_absent(values: Objects) -> bool:
    return values.tolist().count(None) == len(values)


def _count_missing(batch: Update) -> int:
    return int((batch.new.internal_ids < 0).sum())


def _warn_of_missing(elements: ElementSet, count: int) -> None:
    if count:
        emit_warning(
            f"{count:,} {elements.kind}s were not written to: since they were read, they have "
            f"been deleted, changed their key, or left {elements.schema.name!r}."
        )
