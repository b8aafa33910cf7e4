"""Read a stored graph into memory, in pages of parallel lists.

Each page is a transaction of its own, so a server's timeout applies to a page, and a failed page
can be retried. Pages address nodes by Neo4j's internal id, `id(n)`.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import neo4j
import numpy as np
import pandas as pd

from .. import progress
from ..arrays import Floats, Ints, Mask
from ..errors import InputError, emit_warning
from ..graph import SpatialGraph, discard_uniform_counts
from ..schema.ids import NodeIndex
from ..schema.summary import MISSING_WEIGHT, NEGATIVE_WEIGHT, SELF_LOOP, ZERO_WEIGHT
from . import validation
from .connection import Connection, map_pages, run_query
from .graph_schema import GraphSchema
from .values import from_neo4j, get_raw_values

_ID_BLOCK_SIZE = 2**24
"""read_edges.cypher encodes its edges with this base, so a page's ids have the same quotient."""
_SKIPPED_REASONS = (MISSING_WEIGHT, NEGATIVE_WEIGHT, ZERO_WEIGHT)
"""The order of the counts in the `skipped` column of read_weighted_edges.cypher."""


@dataclass(frozen=True)
class Nodes:
    """A graph's n nodes, in the order of their internal ids."""

    ids: pd.Index
    internal_ids: Ints
    positions: Floats
    """Shape (n, dimension); NaN for a node without a location."""
    value_pages: Sequence[tuple[int, dict[str, list[Any]]]]
    """For each page, its node count and the values of each property that was read."""


@dataclass(frozen=True)
class EdgePage:
    """The edges that leave a page of nodes, merged by direction. Endpoints are node indices."""

    sources: Ints
    targets: Ints
    weights: Floats | None
    row_count: int
    """The number of relationships or edge nodes, including the dropped ones."""
    dropped: Counter[str]


def read_graph(
    connection: Connection,
    schema: GraphSchema,
    properties: Sequence[str] | None,
    *,
    with_edges: bool = True,
    is_location_declared: bool = True,
) -> tuple[SpatialGraph, Ints]:
    """Return the graph with the named node properties (None: all), and each node's internal id.

    Raises `InputError` if keys, positions or weights are invalid, or no node has a property.
    Unless `is_location_declared`, so do coordinates whose values contradict their names.
    """
    internal_ids = _list_internal_ids(connection, schema)
    bookmarks = connection.config.bookmarks
    nodes = _read_nodes(connection, schema, internal_ids, properties, is_location_declared)
    pages = list(_read_edge_pages(connection, schema, nodes)) if with_edges else []
    # A bookmark identifies the last committed transaction, so equal ones rule out any change.
    has_changed = with_edges and connection.config.bookmarks != bookmarks
    is_unchanged = _find_unchanged_nodes(connection, schema, nodes) if has_changed else None

    columns = _build_columns(schema, nodes, properties)
    attributes = pd.DataFrame(columns, index=pd.RangeIndex(len(nodes.ids)))
    edges = _merge_edge_pages(schema, pages, len(nodes.ids))
    graph = SpatialGraph.from_arrays(
        nodes.ids, nodes.positions, schema.space, *edges, attributes, schema.origin
    )
    internal_ids = nodes.internal_ids
    if is_unchanged is not None:
        graph, internal_ids = graph.subgraph(is_unchanged), internal_ids[is_unchanged]
    graph = _resolve_row_counts(schema, graph, *edges)
    dropped = sum((page.dropped for page in pages), Counter[str]())
    if schema.tile:
        validation.report_tile(schema, dropped)
    elif not schema.is_imported:
        incomplete = validation.validate_rows(connection, schema)
        row_count = sum(page.row_count for page in pages) + incomplete.total()
        record = validation.report_input(
            schema, graph, row_count if with_edges else None, dropped + incomplete
        )
        graph = replace(graph, origin={"input": record})
    return graph, internal_ids


def read_incident_edges(
    connection: Connection,
    schema: GraphSchema,
    graph: SpatialGraph,
    internal_ids: Ints,
    is_selected: Mask,
) -> SpatialGraph:
    """Return `graph` with the edges of the selected nodes. The others are discarded by page."""
    pages = []
    for page in _read_edge_pages(
        connection, schema, Nodes(graph.ids, internal_ids, graph.positions, [])
    ):
        mask = is_selected[page.sources] | is_selected[page.targets]
        weights = None if page.weights is None else page.weights[mask]
        pages.append(
            replace(page, sources=page.sources[mask], targets=page.targets[mask], weights=weights)
        )
    edges = _merge_edge_pages(schema, pages, graph.node_count)
    graph = SpatialGraph.from_arrays(graph.ids, graph.positions, graph.space, *edges)
    return _resolve_row_counts(schema, graph, *edges)


def _resolve_row_counts(
    schema: GraphSchema, graph: SpatialGraph, sources: Ints, targets: Ints, counts: Floats | None
) -> SpatialGraph:
    """Without a weight property, keep the row counts as weights only if they count events."""
    if graph.weights is None or schema.weight:
        return graph
    # Without a repeat in one direction, the data is a directed graph and not a log of events.
    has_repeats = counts is not None and (counts[sources != targets] > 1).any()
    is_counted = has_repeats or schema.is_counting_requested
    return replace(graph, weights=discard_uniform_counts(graph.weights) if is_counted else None)


def count_rows(connection: Connection, schema: GraphSchema) -> tuple[int, int]:
    """Return the numbers of nodes, and of relationships or edge nodes, before any filter."""
    records = [
        connection.run_read(schema.build_query("pipeline/size", names={"LINK": name}))[0]
        for name in (schema.types[:1] if schema.edge_nodes else schema.types)
    ]
    return records[0]["nodes"], sum(record["relationships"] for record in records)


def _list_internal_ids(connection: Connection, schema: GraphSchema) -> Ints:
    """Return the sorted internal ids of the graph's nodes."""
    (record,) = connection.run_read(schema.build_query("pipeline/list_nodes"))
    return np.sort(_to_array(record["nodes"]))


def _read_nodes(
    connection: Connection,
    schema: GraphSchema,
    internal_ids: Ints,
    properties: Sequence[str] | None,
    is_location_declared: bool,
) -> Nodes:
    """Read and validate the nodes with `internal_ids`, skipping those that no longer exist."""
    skipped = _list_consumed_properties(schema) if properties is None else []
    slots = {
        "values": lambda: None if properties is None else "",
        # Without an aggregate this would be a grouping key, and an empty page would have no record.
        "names": lambda: None if properties is None else "collect(null) + [$properties]",
    }
    stored_names = [schema.columns.get(name, name) for name in properties or ()]
    full_schema = replace(schema, tile=())

    def read_page(page: Ints) -> tuple[Ints, Any, Floats, dict[str, list[Any]]]:
        parameters = {"nodes": page.tolist(), "properties": stored_names, "skipped": skipped}
        (record,) = connection.run_read(
            full_schema.build_query("pipeline/read_nodes", parameters, slots=slots)
        )
        nodes, keys, axes, srids, names, values = get_raw_values(record)
        validation.validate_srids(schema, srids)
        try:
            positions = np.array(axes, dtype=float).T
        except TypeError, ValueError:
            axis_names = " and ".join(map(repr, schema.location.properties))
            raise InputError(
                f"Some nodes of {schema.name!r} have no number in {axis_names}."
            ) from None
        return (
            _to_array(nodes),
            _compact_keys(keys),
            positions,
            dict(zip(names, values, strict=True)),
        )

    results = []
    with progress.track_step("Reading the nodes", len(internal_ids)) as advance:
        for page, result in map_pages(read_page, _split_into_pages(connection, internal_ids)):
            results.append(result)
            advance(len(page))
    id_pages, key_pages, position_pages, value_pages = zip(*results, strict=True)
    internal_ids = np.concatenate(id_pages)
    ids = _build_index(schema, internal_ids, key_pages)
    positions = np.ascontiguousarray(np.concatenate(position_pages))
    # An export must return whatever an import stored.
    if not schema.is_imported or properties is not None:
        validation.clean_positions(schema, ids, positions, is_declared=is_location_declared)
    return Nodes(
        ids, internal_ids, positions, list(zip(map(len, id_pages), value_pages, strict=True))
    )


def _read_edge_pages(
    connection: Connection, schema: GraphSchema, nodes: Nodes
) -> Iterator[EdgePage]:
    """Yield the edges among `nodes`. Raises `InputError` for an invalid weight, unless dropped."""
    index = NodeIndex(pd.Index(nodes.internal_ids))

    def get_indices(internal_ids: Ints) -> Ints:
        return index.get_indices(pd.Series(internal_ids, copy=False)).astype(np.int32)

    def read_simple_page(page: Ints) -> EdgePage:
        query = schema.build_query("pipeline/read_edges", {"nodes": page.tolist()})
        codes = _to_array(connection.run_read(query)[0]["edges"])
        target_ids, offsets = np.divmod(codes, _ID_BLOCK_SIZE)
        targets = get_indices(target_ids)
        is_inside = targets >= 0
        sources = get_indices(offsets[is_inside] + page[:1] // _ID_BLOCK_SIZE * _ID_BLOCK_SIZE)
        return EdgePage(sources, targets[is_inside], None, len(sources), Counter())

    def read_weighted_page(page: Ints) -> EdgePage:
        slots = dict.fromkeys(("aggregates", "totals"), lambda: None if schema.weight else "")
        parameters = {"nodes": page.tolist()}
        query = schema.build_query("pipeline/read_weighted_edges", parameters, slots=slots)
        (record,) = connection.run_read(query)
        sources, targets = (get_indices(_to_array(record[name])) for name in ("sources", "targets"))
        row_counts = _to_array(record["counts"])
        weights = np.array(record.get("weights", row_counts), dtype=float)
        is_inside = targets >= 0
        skipped = np.array(record.get("skipped", []), dtype=np.int64).reshape(-1, 5)
        endpoints = get_indices(skipped[:, :2].ravel()).reshape(-1, 2)
        counts = skipped[:, 2:] * (endpoints[:, 1:] >= 0)
        is_invalid = counts[:, :2].any(axis=1) & (endpoints[:, 0] != endpoints[:, 1])
        if schema.invalid_edges == "error" and is_invalid.any():
            raise validation.create_weight_error(
                schema, *nodes.ids[endpoints[is_invalid][0]].tolist()
            )
        totals = counts[endpoints[:, 0] != endpoints[:, 1]].sum(axis=0).tolist()
        dropped = Counter(dict(zip(_SKIPPED_REASONS, totals, strict=True)))
        dropped[SELF_LOOP] = int(row_counts[sources == targets].sum())
        is_valid = is_inside & (weights > 0)
        row_count = int(row_counts[is_inside].sum())
        return EdgePage(sources[is_valid], targets[is_valid], weights[is_valid], row_count, dropped)

    read_page = (
        read_simple_page if schema.is_imported and not schema.weighted else read_weighted_page
    )
    with progress.track_step("Reading the edges", len(nodes.ids)) as advance:
        for page, edges in map_pages(read_page, _split_into_pages(connection, nodes.internal_ids)):
            yield edges
            advance(len(page))


def read_all_keys(connection: Connection, schema: GraphSchema) -> tuple[pd.Index, Ints]:
    """Return the key and the internal id of every node."""
    return _read_keys(connection, schema, _list_internal_ids(connection, schema))


def read_outgoing_edges(
    connection: Connection, tile: GraphSchema, internal_ids: Ints, indices: Ints
) -> tuple[Ints, pd.Index]:
    """See `GraphSource.read_outgoing_edges`. `internal_ids` are those of all the tile's nodes."""
    full_schema, tile_index = replace(tile, tile=()), pd.Index(internal_ids)

    def read_page(page: Ints) -> Ints:
        query = full_schema.build_query("pipeline/read_neighbours", {"nodes": page.tolist()})
        (record,) = connection.run_read(query)
        endpoints = np.array([_to_array(record["sources"]), _to_array(record["targets"])])
        return endpoints[:, tile_index.get_indexer(endpoints[1]) < 0]

    pages = _split_into_pages(connection, internal_ids[indices])
    sources, targets = np.concatenate([edges for _, edges in map_pages(read_page, pages)], axis=1)
    ids, outside_ids = _read_keys(connection, tile, np.unique(targets))
    # A neighbour with another label is not a node of the graph.
    targets = pd.Index(outside_ids).get_indexer(targets)
    return tile_index.get_indexer(sources[targets >= 0]), ids[targets[targets >= 0]]


def find_internal_ids(
    runner: neo4j.Session | neo4j.Transaction, schema: GraphSchema, keys: list[Any]
) -> Ints:
    """Return the internal id of the node with each of the distinct `keys`, or -1."""
    (record,) = run_query(runner, schema.build_query("pipeline/locate", {"keys": keys}))
    internal_ids = _to_array(record["nodes"])
    ids = _build_index(schema, internal_ids, [record["keys"]])
    return np.append(internal_ids, -1)[ids.get_indexer(pd.Index(from_neo4j(keys)))]


def _read_keys(
    connection: Connection, schema: GraphSchema, internal_ids: Ints
) -> tuple[pd.Index, Ints]:
    full_schema = replace(schema, tile=())

    def read_page(page: Ints) -> tuple[Ints, Any]:
        query = full_schema.build_query("pipeline/read_keys", {"nodes": page.tolist()})
        (record,) = connection.run_read(query)
        return _to_array(record["nodes"]), _compact_keys(record["keys"])

    pages = [
        result for _, result in map_pages(read_page, _split_into_pages(connection, internal_ids))
    ]
    internal_ids = np.concatenate([page_ids for page_ids, _ in pages])
    return _build_index(schema, internal_ids, [page_keys for _, page_keys in pages]), internal_ids


def _find_unchanged_nodes(connection: Connection, schema: GraphSchema, nodes: Nodes) -> Mask:
    """Neo4j reuses the internal id of a deleted node, so its edges may be another node's."""
    ids, internal_ids = _read_keys(connection, schema, nodes.internal_ids)
    is_unchanged = np.append(internal_ids, -1)[ids.get_indexer(nodes.ids)] == nodes.internal_ids
    if changed_count := np.count_nonzero(~is_unchanged):
        emit_warning(
            f"{changed_count:,} nodes of {schema.name!r} were deleted or changed during the read, "
            "and are left out."
        )
    return is_unchanged


def _split_into_pages(connection: Connection, internal_ids: Ints) -> list[Ints]:
    internal_ids, size = np.sort(internal_ids), connection.batch_size
    blocks = np.split(internal_ids, 1 + np.flatnonzero(np.diff(internal_ids // _ID_BLOCK_SIZE)))
    return [page for block in blocks for page in np.array_split(block, 1 + len(block) // size)]


def _to_array(values: list[int]) -> Ints:
    return np.fromiter(values, dtype=np.int64, count=len(values))


def _compact_keys(keys: list[Any]) -> list[Any] | pd.Series:
    """Millions of keys take several times as much memory as Python objects."""
    return from_neo4j(keys) if set(map(type, keys)) in ({int}, {str}) else keys


def _build_index(schema: GraphSchema, internal_ids: Ints, key_pages: Sequence[Any]) -> pd.Index:
    """Concatenate pages of keys. Raises `InputError` unless each node has its own."""
    dtypes = {str(getattr(page, "dtype", None)) for page in key_pages}
    if len(dtypes) == 1 and dtypes != {"None"}:
        values = pd.concat(key_pages, ignore_index=True)
    else:
        values = from_neo4j(list(chain.from_iterable(key_pages)))
    if missing_count := len(internal_ids) - len(values):
        raise InputError(
            f"{missing_count:,} {schema.label!r} nodes have no {schema.key!r}, which is the "
            "graph's key."
        )
    is_scalar = values.dtype.kind in "if" or isinstance(values.dtype, pd.StringDtype)
    if not is_scalar and not set(map(type, values.tolist())) <= {int, float, str}:
        raise InputError(f"The key {schema.key!r} must be text or a number on every node.")
    ids = pd.Index(values, name="id")
    if not ids.is_unique:
        duplicate = ids[ids.duplicated()].tolist()[0]
        if len(set(internal_ids[ids == duplicate])) == 1:
            raise InputError(
                f"The node {duplicate!r} has more than one location: it has "
                f"{schema.location.via!r} relationships to several nodes."
            )
        raise InputError(
            f"Several {schema.label!r} nodes have {duplicate!r} as their {schema.key!r}, so that "
            "cannot be the graph's key."
        )
    return ids


def _build_columns(
    schema: GraphSchema, nodes: Nodes, properties: Sequence[str] | None
) -> dict[str, pd.Series]:
    def build_column(name: str) -> pd.Series:
        pages = (page.get(name, [None] * size) for size, page in nodes.value_pages)
        return from_neo4j(list(chain.from_iterable(pages)))

    if properties is not None:
        columns = {name: build_column(schema.columns.get(name, name)) for name in properties}
        for name, column in columns.items():
            if (
                len(column)
                and name not in schema.columns
                and not schema.tile
                and column.isna().all()
            ):
                raise InputError(f"No node of {schema.name!r} has the property {name!r}.")
        return columns
    property_names = dict(schema.columns)
    other_names = {name for _, page in nodes.value_pages for name in page} - {
        *schema.columns.values()
    }
    for name in sorted(other_names):
        # The node table has columns for the id and the axes already.
        column_name = name
        while column_name in {"id", *schema.space.axes, *property_names, *other_names - {name}}:
            column_name += "_"
        property_names[column_name] = name
    return {column_name: build_column(name) for column_name, name in property_names.items()}


def _list_consumed_properties(schema: GraphSchema) -> list[str]:
    """Return the properties that are read as the id and the position, and are no attribute."""
    names = {schema.key, *([] if schema.location.via else schema.location.properties)}
    if schema.is_imported and schema.space.kind == "sphere":
        names.add("longitude")
    return sorted(names - {*schema.columns.values()})


def _merge_edge_pages(
    schema: GraphSchema, pages: list[EdgePage], node_count: int
) -> tuple[Ints, Ints, Floats | None]:
    if not pages:
        return (
            np.empty(0, np.int32),
            np.empty(0, np.int32),
            np.empty(0) if schema.weighted else None,
        )
    sources = np.concatenate([page.sources for page in pages])
    targets = np.concatenate([page.targets for page in pages])
    weight_pages = [page.weights for page in pages if page.weights is not None]
    weights = np.concatenate(weight_pages) if schema.weighted else None
    if not schema.reciprocated:
        return sources, targets, weights
    forward = sources.astype(np.int64) * node_count + targets
    backward = targets.astype(np.int64) * node_count + sources
    mask = np.isin(forward, backward, assume_unique=True)
    return sources[mask], targets[mask], None if weights is None else weights[mask]
