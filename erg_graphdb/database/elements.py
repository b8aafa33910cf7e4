"""Property values of nodes or relationships, and how a recorded element is identified later."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import is_not_none
from typing import Any, Self

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints, Mask
from .connection import Connection, map_pages
from .graph_schema import GraphSchema
from .records import ElementKind, Objects, Table, to_objects
from .templates import Query, Slot, escape_name
from .values import get_raw_values

_VALUE_PREFIX = "value."
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class ValueTable:
    """One row per node or relationship: what identifies it, and some of its properties."""

    internal_ids: Ints
    """Neo4j's `id()`, which it reuses after a deletion; -1 if the element was not found."""
    keys: Objects
    checksums: Ints
    """Of a node's position; 0 if there is none, or if it was not read."""
    values: dict[str, Objects] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.internal_ids)

    @classmethod
    def from_lists(
        cls, internal_ids: Sequence[int], keys: list[Any], values: Mapping[str, list[Any]]
    ) -> Self:
        """Build a table without checksums."""
        columns = {name: to_objects(column) for name, column in values.items()}
        checksums = np.zeros(len(keys), np.uint32)
        return cls(np.array(internal_ids, np.int64), to_objects(keys), checksums, columns)

    @classmethod
    def from_record(cls, table: Table) -> Self:
        """Decode what `to_record` returned."""
        values = {
            name.removeprefix(_VALUE_PREFIX): column
            for name, column in table.items()
            if name.startswith(_VALUE_PREFIX)
        }
        return cls(table["internal_id"], table["key"], table["checksum"], values)

    def to_record(self) -> Table:
        """Return the columns under their stored names."""
        table = {"internal_id": self.internal_ids, "key": self.keys, "checksum": self.checksums}
        return table | {_VALUE_PREFIX + name: column for name, column in self.values.items()}

    def select_rows(self, rows: Ints | slice) -> Self:
        """Return the rows given by indices, a mask or a slice."""
        return self.from_record({name: each[rows] for name, each in self.to_record().items()})

    def append_tables(self, *others: ValueTable) -> Self:
        """Return these rows followed by those of `others`, which have the same properties."""
        tables = [self.to_record(), *(each.to_record() for each in others)]
        columns = {name: np.concatenate([each[name] for each in tables]) for name in tables[0]}
        return self.from_record(columns)


@dataclass(frozen=True)
class ElementSet:
    """All nodes with a graph's label, or all relationships between them, regardless of filters."""

    connection: Connection
    schema: GraphSchema
    kind: ElementKind = "node"

    def build_query(
        self,
        file: str,
        parameters: Mapping[str, Any] | None = None,
        slots: Mapping[str, Slot] | None = None,
    ) -> Query:
        """Render a query file whose slots `element` and `key` describe the variable `n`."""
        label, edge_nodes = escape_name(self.schema.label), self.schema.edge_nodes
        if self.kind == "node":
            pattern, key = f"(n:{label})", f"n.{escape_name(self.schema.key)}"
        elif edge_nodes:
            pattern, key = f"(n:{escape_name(edge_nodes.label)})", "id(n)"
        else:
            # A relationship has no key, so a hash of its endpoints detects the reuse of its id.
            pattern = f"(:{label})-[n]->(:{label})"
            key = "id(startNode(n)) * 1000003 + id(endNode(n))"
        element_slots: dict[str, Slot] = {"element": lambda: pattern, "key": lambda: key}
        return self.schema.build_query(file, parameters, slots=element_slots | dict(slots or {}))

    def list_ids(self, properties: Sequence[str] | None, *, apply_filter: bool = False) -> Ints:
        """Return the sorted internal ids of the elements with any of `properties`, or of all.

        `apply_filter` restricts them to the nodes that pass the graph's node filter.
        """
        tests = [f"n.{escape_name(name)} IS NOT NULL" for name in properties or ()]
        slots: dict[str, Slot] = {
            "condition": lambda: " OR ".join(tests) or str(properties is None)
        }
        if not apply_filter:
            slots["and"] = lambda _: ""
        query = self.build_query("writing/list_elements", {}, slots)
        # In a cluster, only the leader is sure to have every other client's latest commit.
        (record,) = self.connection.run_read(query, on_writer=True)
        return np.sort(np.array(record["ids"], np.int64))

    def read_values(self, internal_ids: Ints, properties: Sequence[str] = ()) -> ValueTable:
        """Return the keys and `properties` of those of the elements that exist."""
        columns = ", ".join(f"[n IN elements | n.{escape_name(name)}]" for name in properties)

        def read_page(page: Ints) -> ValueTable:
            slots = {"columns": lambda: columns}
            query = self.build_query("writing/read_values", {"ids": page.tolist()}, slots)
            ids, keys, values = get_raw_values(self.connection.run_read(query)[0])
            return ValueTable.from_lists(ids, keys, dict(zip(properties, values, strict=True)))

        empty = ValueTable.from_lists([], [], {name: [] for name in properties})
        return empty.append_tables(*self.map_ids(read_page, internal_ids))

    def read_checksums(self, internal_ids: Ints) -> Ints:
        """Return the checksum of each node's position. `internal_ids` are distinct."""

        def read_page(page: Ints) -> tuple[list[int], Ints]:
            query = self.build_query("writing/read_positions", {"ids": page.tolist()})
            ((ids, axes),) = self.connection.run_read(query)
            # Nodes outside the filter can have coordinates of any type.
            numeric = [[each if type(each) in (int, float) else np.nan for each in x] for x in axes]
            return ids, compute_checksums(np.array(numeric, float).T)

        checksums, index = np.zeros(len(internal_ids), np.uint32), pd.Index(internal_ids)
        if self.kind == "node":
            for ids, page_checksums in self.map_ids(read_page, internal_ids):
                checksums[index.get_indexer(ids)] = page_checksums
        return checksums

    def map_ids[R](self, read_page: Callable[[Ints], R], items: Ints) -> list[R]:
        """Apply `read_page` to batches of `items`, on several connections."""
        size = self.connection.batch_size
        pages = (items[start : start + size] for start in range(0, len(items), size))
        return [result for _, result in map_pages(read_page, pages)]

    def match_rows(self, recorded: ValueTable, current: ValueTable) -> tuple[Ints, Mask]:
        """Return each recorded element's row in `current` (or -1), and whether the match is exact.

        An exact match has the same internal id and key. Otherwise, a node matches if it has the
        same position, and either the key (after a restore) or the internal id (after a key change).
        """
        rows = pd.Index(current.internal_ids).get_indexer(recorded.internal_ids)
        is_exact = rows >= 0
        is_exact[is_exact] = current.keys[rows[is_exact]] == recorded.keys[is_exact]
        rows[~is_exact] = -1
        is_free = np.ones(len(current), bool)
        is_free[rows[is_exact]] = False
        unmatched = np.flatnonzero(~is_exact & (recorded.internal_ids >= 0))
        if self.kind != "node" or not (len(unmatched) and is_free.any()):
            return rows, is_exact

        current = replace(current, checksums=np.zeros(len(current), np.uint32))
        current.checksums[is_free] = self.read_checksums(current.internal_ids[is_free])
        for recorded_names, current_names in [
            (recorded.keys, current.keys),
            (recorded.internal_ids, current.internal_ids),
        ]:
            free_rows = np.flatnonzero(is_free)
            identities = zip(current_names[free_rows], current.checksums[free_rows], strict=True)
            candidates = dict(zip(identities, free_rows, strict=True))
            for row in unmatched:
                rows[row] = candidates.pop((recorded_names[row], recorded.checksums[row]), -1)
            is_free[rows[rows >= 0]] = False
            # An internal id alone identifies nothing.
            unmatched = unmatched[(rows[unmatched] < 0) & (recorded.checksums[unmatched] > 0)]
        return rows, is_exact


def compute_checksums(positions: Floats) -> Ints:
    """Return a 32-bit hash of each row of `positions`, or 0 if it is not finite. It is stored.

    >>> compute_checksums(np.array([[1.0, 2.0], [2.0, 1.0], [np.nan, 1.0]])).tolist()
    [3309748230, 3227164574, 0]
    """
    hashes = np.ones(len(positions), np.uint64)
    for bits in np.ascontiguousarray(positions.T, np.float64).view(np.uint64):
        hashes = (hashes ^ bits ^ (bits >> np.uint64(32))) * _HASH_MULTIPLIER
    is_finite = np.isfinite(positions).all(axis=1)
    return np.where(is_finite, hashes >> np.uint64(32), 0).astype(np.uint32)


def find_present(values: Objects) -> Mask:
    """Return which values are not None. NaN is a value."""
    return np.fromiter(map(is_not_none, values.tolist()), bool, len(values))


def mask_values(values: Objects, is_kept: Mask) -> Objects:
    """Return `values`, with None where `is_kept` is false."""
    return np.where(is_kept, values, to_objects([None]))


def take_values(values: Objects, rows: Ints) -> Objects:
    """Return `values[rows]`, with None where a row is -1."""
    return np.append(values, to_objects([None]))[rows]
