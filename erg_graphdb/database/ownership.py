"""Which values belong to a run: those that it wrote, and that nobody has changed since."""

import reprlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Ints, Mask
from ..errors import InputError
from . import catalog
from .connection import Connection
from .elements import ElementSet, ValueTable, find_present, mask_values, take_values
from .records import ElementKind, Objects, Run
from .templates import Query, load_query

VALUES_TABLE = "values"
_EXAMPLE_COUNT = 3


@dataclass(frozen=True)
class Claim:
    """A run's recorded values, compared with the current ones. Arrays follow `recorded`."""

    recorded: ValueTable
    rows: Ints
    """Each element's row in the current table, or -1."""
    is_owned: dict[str, Mask]
    """For each of the run's owned properties, whether the value is unchanged."""


@dataclass(frozen=True)
class Ownership:
    """The current values of some properties, and which of them a graph's runs own."""

    elements: ElementSet
    current: ValueTable
    """The elements that have any of the properties."""
    is_owned: dict[str, Mask]
    changed_count: int
    """The number of the runs' values that have been replaced by others."""

    def find_members(self) -> Mask:
        """Return which rows of `current` are nodes that pass the graph's filter."""
        if not (len(self.current) and self.elements.schema.node_filter):
            return np.ones(len(self.current), bool)
        member_ids = self.elements.list_ids(list(self.current.values), apply_filter=True)
        return np.isin(self.current.internal_ids, member_ids)

    def find_foreign(self, name: str) -> Mask:
        """Return which rows of `current` have a value of `name` that the runs do not own."""
        return find_present(self.current.values[name]) & ~self.is_owned[name]

    def reject_foreign(self, properties: Sequence[str], is_affected: Mask) -> None:
        """Raise `InputError` if an affected row has a foreign value in one of `properties`."""
        kind, conflicts = self.elements.kind, []
        names = self.current.keys if kind == "node" else self.current.internal_ids.astype(object)
        for name in properties:
            if len(rows := np.flatnonzero(self.find_foreign(name) & is_affected)):
                examples = ", ".join(
                    f"{reprlib.repr(self.current.values[name][row])} on {reprlib.repr(names[row])}"
                    for row in rows[:_EXAMPLE_COUNT]
                )
                conflicts.append(f"{name!r} ({len(rows):,} {kind}s, such as {examples})")
        if conflicts:
            raise InputError(
                f"{kind.capitalize()}s of {self.elements.schema.name!r} already have the property "
                f"{' and '.join(conflicts)}. No run on this graph wrote these values, or they have "
                "been edited since, so nothing was changed. Write to another name, or overwrite "
                "them (--overwrite, or overwrite=True)."
            )


def inspect_ownership(
    elements: ElementSet, runs: Sequence[Run], properties: Sequence[str]
) -> Ownership:
    """Read the current values of `properties`, and compare them with those that `runs` wrote."""
    runs = _select_runs(runs, elements.kind, properties)
    # A node whose key has changed is recognised by all the values that its run wrote.
    names = [*properties, *(name for run in runs for name in run.owned_properties)]
    current = _read_current(elements, list(dict.fromkeys(names)))
    is_owned = {name: np.zeros(len(current), bool) for name in current.values}
    changed_count = 0
    for run in runs:
        claim = _compare_values(elements, run, current)
        is_found = claim.rows >= 0
        current.checksums[claim.rows[is_found]] = claim.recorded.checksums[is_found]
        for name, is_unchanged in claim.is_owned.items():
            is_owned[name][claim.rows[is_unchanged]] = True
            rows = claim.rows[~is_unchanged & find_present(claim.recorded.values[name])]
            changed_count += int(find_present(take_values(current.values[name], rows)).sum())
    return Ownership(elements, current, is_owned, changed_count)


def load_recorded_values(elements: ElementSet, run: Run) -> ValueTable:
    """Return the values that a run wrote.

    Format 1 recorded none, so its runs own whatever the graph's nodes have in their properties.
    """
    if run.has_recorded_values:
        return ValueTable.from_record(catalog.load_table(elements.connection, run.id, VALUES_TABLE))
    internal_ids = elements.list_ids(run.owned_properties, apply_filter=True)
    table = elements.read_values(internal_ids, run.owned_properties)
    return replace(table, checksums=elements.read_checksums(table.internal_ids))


def build_value_queries(connection: Connection, run: Run, values: ValueTable) -> list[Query]:
    """Return the queries that save `run` with `values` as its recorded values."""
    return [
        load_query("catalog/delete_chunks", owner=run.id, name=VALUES_TABLE),
        *catalog.build_table_queries(run, VALUES_TABLE, values.to_record(), connection.batch_size),
        catalog.build_run_query(replace(run, has_recorded_values=True)),
    ]


def iterate_owners(
    connection: Connection, labels: Sequence[str]
) -> Iterator[tuple[ElementSet, Run]]:
    """Yield each run on `labels` that owns a property, with the elements that it wrote to."""
    entries = catalog.list_entries(connection, labels=labels)
    schemas = {entry.name: entry.current for entry in entries}
    for run in catalog.list_runs(connection, labels=labels):
        # A retired run has no graph of its own, and belongs to the import that its label names.
        schema = schemas.get(run.graph_name) or schemas.get(run.label)
        if schema and run.owned_properties:
            yield ElementSet(connection, schema, run.element_kind), run


def revoke_values(elements: ElementSet, run: Run, replaced_ids: Mapping[str, Ints]) -> list[Query]:
    """Return the queries that end a run's ownership of values that another operation replaces.

    `replaced_ids` has the internal ids of the affected elements, for each property. Without this,
    the run would own every new value that happens to equal its own.
    """
    current = _read_current(elements, run.owned_properties)
    claim = _compare_values(elements, run, current)
    recorded = claim.recorded
    matched_ids = np.append(current.internal_ids, -1)[claim.rows]
    internal_ids = np.where(claim.rows >= 0, matched_ids, recorded.internal_ids)
    values, owned_properties, is_partly_revoked = dict(recorded.values), [], run.is_partly_revoked
    is_affected = False
    for name in run.owned_properties:
        is_replaced = np.isin(internal_ids, replaced_ids.get(name, ())) & find_present(values[name])
        if is_replaced.any():
            is_affected = True
            is_kept = claim.is_owned[name] & ~is_replaced
            values[name] = mask_values(values[name], is_kept)
            if not is_kept.any():
                continue
            is_partly_revoked = True
        owned_properties.append(name)
    if not is_affected:
        return []
    run = replace(
        run, owned_properties=tuple(owned_properties), is_partly_revoked=is_partly_revoked
    )
    if not owned_properties:
        return [catalog.build_run_query(run)]
    return build_value_queries(elements.connection, run, replace(recorded, values=values))


def _select_runs(runs: Sequence[Run], kind: ElementKind, properties: Sequence[str]) -> list[Run]:
    return [
        run
        for run in runs
        if run.element_kind == kind and not set(properties).isdisjoint(run.owned_properties)
    ]


def _read_current(elements: ElementSet, properties: Sequence[str]) -> ValueTable:
    return elements.read_values(elements.list_ids(properties), properties)


def _compare_values(elements: ElementSet, run: Run, current: ValueTable) -> Claim:
    recorded = load_recorded_values(elements, run)
    rows, is_exact = elements.match_rows(recorded, current)
    is_owned, is_intact = {}, np.ones(len(recorded), bool)
    for name in run.owned_properties:
        is_written = find_present(recorded.values[name])
        is_equal = _find_equal(recorded.values[name], take_values(current.values[name], rows))
        is_owned[name] = is_written & is_equal
        is_intact &= is_equal | ~is_written
    # An inexact match may be another node, so it counts only if every value agrees.
    is_trusted = is_exact | is_intact
    return Claim(recorded, rows, {name: mask & is_trusted for name, mask in is_owned.items()})


def _find_equal(recorded: Objects, current: Objects) -> Mask:
    """Compare as Cypher does: `1 = 1.0`, but `1 <> true`."""
    pairs = zip(recorded.tolist(), current.tolist(), strict=True)
    is_equal = (a == b and (type(a) is bool) == (type(b) is bool) for a, b in pairs)
    return np.fromiter(is_equal, bool, len(recorded))
