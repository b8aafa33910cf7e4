"""Find what the user has added to an imported graph, which deleting its nodes would destroy."""

import reprlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from .. import progress
from ..arrays import Ints
from ..errors import InputError
from . import catalog, ownership
from .connection import Connection
from .elements import ElementSet, ValueTable
from .graph_schema import GraphSchema
from .loading import EDGES_TABLE, NODES_TABLE
from .records import CatalogEntry, ElementKind

_EXAMPLE_COUNT = 3


def reject_additions(connection: Connection, entry: CatalogEntry, labels: Sequence[str]) -> None:
    """Raise `InputError` if an imported graph has a label, property or relationship of the user's.

    Values that runs on `labels` own are not additions.
    """
    assert entry.current
    with progress.track_step(f"Checking {entry.name!r} for your own data"):
        additions = list(_Inspector(connection, entry, entry.current, labels).describe_additions())
    if additions:
        raise InputError(
            f"The graph {entry.name!r} was not changed, because it has data that erg neither "
            f"imported nor wrote: {'; '.join(additions)}. Remove that first, or delete it with the "
            "graph (erg drop --force, or db.drop(name, force=True))."
        )


def get_imported_elements(
    connection: Connection, schema: GraphSchema, kind: ElementKind
) -> ElementSet:
    """Return the nodes with an import's marker label, or the relationships between them."""
    return ElementSet(connection, replace(schema, label=schema.marker or schema.label), kind)


@dataclass
class _Inspector:
    connection: Connection
    entry: CatalogEntry
    schema: GraphSchema
    labels: Sequence[str]

    def describe_additions(self) -> Iterator[str]:
        structural = {"node": {"id"}, "relationship": {self.schema.weight or ""}}
        if self.schema.space.kind == "sphere":
            structural["node"].add("longitude")
        if pending := self.entry.pending:
            # A write that could not be completed is part of what is being deleted.
            structural[pending.element_kind].update(pending.properties)
        parameters = {"labels": [self.schema.label, self.schema.marker]}
        query = self.schema.build_query("importing/list_contents", parameters)
        for kind, name, count, example in self.connection.run_read(query):
            if kind == "label":
                yield _format_count(count, f"nodes with the label {name!r}", [example])
            elif kind == "type":
                yield _format_count(count, f"{name!r} relationships", [example], "one at node ")
            elif name not in structural[kind]:
                yield from self._describe_added_values(kind, name)
        yield from self._describe_added_links()

    @cached_property
    def _nodes(self) -> ElementSet:
        return get_imported_elements(self.connection, self.schema, "node")

    @cached_property
    def _current(self) -> ValueTable:
        return self._nodes.read_values(self._nodes.list_ids(None))

    @cached_property
    def _imported(self) -> ValueTable | None:
        """The nodes as imported, with which properties each had. Format 1 recorded none."""
        table = catalog.load_table(self.connection, self.schema.identity, NODES_TABLE)
        return ValueTable.from_record(table) if table else None

    @cached_property
    def _current_ids(self) -> Ints:
        """The current internal id of each row of `_imported`, or -1."""
        assert self._imported is not None
        rows, _ = self._nodes.match_rows(self._imported, self._current)
        return np.append(self._current.internal_ids, -1)[rows]

    @cached_property
    def _owned_ids(self) -> dict[tuple[ElementKind, str], list[Ints]]:
        owned_ids = defaultdict(list)
        for elements, run in ownership.iterate_owners(self.connection, self.labels):
            state = ownership.inspect_ownership(elements, [run], run.owned_properties)
            for name, is_owned in state.is_owned.items():
                owned_ids[elements.kind, name].append(state.current.internal_ids[is_owned])
        return owned_ids

    def _describe_added_values(self, kind: ElementKind, name: str) -> Iterator[str]:
        allowed_ids = self._owned_ids[kind, name]
        if kind == "node" and name in ("location", *self.schema.columns.values()):
            if self._imported is None or self._imported.values[name].all():
                return
            allowed_ids = [*allowed_ids, self._current_ids[self._imported.values[name]]]
        elements = get_imported_elements(self.connection, self.schema, kind)
        added_ids = np.setdiff1d(elements.list_ids([name]), np.concatenate([[-1], *allowed_ids]))
        if len(added_ids):
            examples = added_ids[:_EXAMPLE_COUNT]
            if kind == "node":
                examples = elements.read_values(examples).keys
            yield _format_count(
                len(added_ids), f"{kind}s with the property {name!r}", examples.tolist()
            )

    def _describe_added_links(self) -> Iterator[str]:
        def read_page(page: Ints) -> Ints:
            query = self.schema.build_query("importing/read_links", {"ids": page.tolist()})
            return np.array(self.connection.run_read(query)[0].values(), np.int64)

        node_ids, keys = self._current.internal_ids, self._current.keys
        pages = [np.empty((2, 0), np.int64), *self._nodes.map_ids(read_page, node_ids)]
        index = pd.Index(node_ids)
        links = np.array(
            [index.get_indexer(endpoint_ids) for endpoint_ids in np.concatenate(pages, axis=1)]
        )
        if self._imported is None:
            # Without a record, only what no import creates is known to be the user's.
            is_added, codes = (
                links[0] == links[1],
                _encode_pairs(np.sort(links, axis=0), len(index)),
            )
        else:
            table = catalog.load_table(self.connection, self.schema.identity, EDGES_TABLE)
            imported_index = pd.Index(self._imported.internal_ids)
            rows = index.get_indexer(self._current_ids)
            imported = np.array(
                [rows[imported_index.get_indexer(table[end])] for end in ("source", "target")]
            )
            codes = _encode_pairs(links, len(index))
            imported_codes = _encode_pairs(imported[:, imported.min(axis=0) >= 0], len(index))
            is_added = ~pd.Index(codes).isin(imported_codes)
        if len(added := np.flatnonzero(is_added | pd.Index(codes).duplicated())):
            examples = [tuple(keys[links[:, row]]) for row in added[:_EXAMPLE_COUNT]]
            yield _format_count(len(added), "'LINK' relationships", examples)


def _encode_pairs(endpoints: Ints, node_count: int) -> Ints:
    return endpoints[0].astype(np.int64) * node_count + endpoints[1]


def _format_count(
    count: int, description: str, examples: Sequence[object], prefix: str = ""
) -> str:
    return f"{count:,} {description}, such as {prefix}{', '.join(map(reprlib.repr, examples))}"
