"""Convert a `Result` to a run's node properties and tables, and back."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ..arrays import Ints, Mask
from ..errors import InputError
from ..graph import SpatialGraph
from ..result import NO_COMMUNITY, Result
from . import catalog, ownership, reading, records, runs
from .elements import ElementSet, ValueTable, compute_checksums, take_values
from .graph_schema import GraphSchema
from .ownership import Ownership
from .records import Objects, Run, Table, to_objects
from .runs import Properties, WritePlan
from .templates import Query, load_query
from .values import from_neo4j, to_neo4j

NODE_COLUMNS = ("community", "confidence", "region", "cell")
LEVELS_COLUMN = "community_levels"
_NODE_LISTS = ("misplaced", "contradicted_seeds")
"""The optional tables of a `Result`. Each is stored under the name of its field."""


def resolve_label_properties(
    schema: GraphSchema, properties: Properties, level_count: int = 1
) -> dict[str, str]:
    """Return the property for each column to write. Raises `InputError` for an invalid choice."""
    if properties is None and level_count == 1:
        properties = NODE_COLUMNS
    protected = schema.structural_node_properties
    return runs.resolve_properties(properties, (*NODE_COLUMNS, LEVELS_COLUMN), protected)


def plan_labels(
    elements: ElementSet,
    earlier_runs: Sequence[Run],
    result: Result,
    internal_ids: Ints | None,
    properties: Properties,
    *,
    overwrite: bool,
) -> WritePlan:
    """Plan the write-back of `result`.

    `internal_ids` are those of `result.graph`'s nodes when it was read, if it was read from here.
    Raises `InputError` for foreign values, unless `overwrite`, and for an unknown node.
    """
    targets = resolve_label_properties(elements.schema, properties, len(result.get_levels()))
    values = {name: _get_column(result, column) for column, name in targets.items()}
    if properties is None:
        # A result with one level leaves no level list of the run that it replaces.
        for run in earlier_runs:
            if run.owned_columns.get(LEVELS_COLUMN) == LEVELS_COLUMN:
                values.setdefault(LEVELS_COLUMN, np.full(len(result.nodes), None))
    state = ownership.inspect_ownership(elements, earlier_runs, list(values))
    is_member = state.find_members()
    new = replace(_identify_nodes(result, internal_ids, state, is_member), values=values)

    run = runs.create_run(elements, targets, records.encode_summary(result))
    run = replace(run, kernels={str(name): each.tolist() for name, each in result.kernels.items()})
    plan = runs.plan_run(run, new, state, is_member, overwrite=overwrite)
    tables = _build_table_queries(run, result, elements.connection.batch_size)
    stale = ", ".join(_list_stale_properties(earlier_runs, list(values)))
    warnings = [f"These properties are still those of an earlier run: {stale}."] if stale else []
    return replace(plan, tables=tables, warnings=warnings)


def has_communities(run: Run) -> bool:
    """Return whether `load_result` can rebuild the run's communities."""
    has_levels = len(run.summary.get("levels", ())) > 1 and LEVELS_COLUMN in run.owned_columns
    return has_levels or "community" in run.owned_columns


def load_result(elements: ElementSet, run: Run, graph: SpatialGraph, internal_ids: Ints) -> Result:
    """Rebuild a run's result, row for row with `graph`, whose nodes have `internal_ids`."""
    recorded = ownership.load_recorded_values(elements, run)
    matches, _ = elements.match_rows(
        recorded, ValueTable.from_lists(internal_ids.tolist(), to_neo4j(graph.ids), {})
    )
    rows = np.full(graph.node_count, -1)
    rows[matches[matches >= 0]] = np.flatnonzero(matches >= 0)

    def load_table(name: str) -> Table:
        return catalog.load_table(elements.connection, run.id, name)

    def build_nodes(table: Table) -> pd.DataFrame:
        columns = {}
        for name in NODE_COLUMNS:
            values = table.get(name, to_objects([]))
            columns[name] = take_values(values, np.where(rows < len(values), rows, -1))
        return _decode_frame(columns).assign(id=graph.ids)[["id", *NODE_COLUMNS]]

    level_records = run.summary.get("levels", [])
    if len(level_records) > 1:
        frames = [
            (build_nodes(load_table(f"nodes.{index}")), _decode_frame(load_table(f"cells.{index}")))
            for index in range(len(level_records))
        ]
    else:
        columns = {column: recorded.values[name] for column, name in run.owned_columns.items()}
        frames = [(build_nodes(columns), _load_cells(elements, run))]
    hierarchy = tuple(
        records.decode_level(
            record,
            nodes=frames[index][0],
            cells=frames[index][1],
            community_log_evidence=_decode_evidence(load_table(f"communities.{index}")),
        )
        for index, record in enumerate(level_records)
    )
    nodes, cells = frames[run.summary.get("level", 0)]
    node_lists = {name: load_table(name) for name in _NODE_LISTS}
    return records.decode_summary(
        run.summary,
        graph=graph,
        nodes=nodes,
        cells=cells,
        kernels=pd.DataFrame(run.kernels),
        hierarchy=hierarchy,
        **{name: _decode_frame(table) for name, table in node_lists.items() if table},
    )


def _get_column(result: Result, column: str) -> Objects:
    if column != LEVELS_COLUMN:
        return to_objects(to_neo4j(result.nodes[column]))
    levels = [to_neo4j(level.nodes["community"]) for level in result.get_levels()]
    # A list property cannot hold nulls.
    return to_objects(
        [
            None
            if labels.count(None) == len(labels)
            else [NO_COMMUNITY if label is None else label for label in labels]
            for labels in zip(*levels, strict=True)
        ]
    )


def _identify_nodes(
    result: Result, internal_ids: Ints | None, state: Ownership, is_member: Mask
) -> ValueTable:
    """Return a row for each of the result's nodes; -1 is the id of one that has left the graph."""
    elements, keys = state.elements, pd.Index(result.nodes["id"])
    checksums = compute_checksums(result.graph.positions)
    if not keys.equals(result.graph.ids):
        if not keys.is_unique:
            raise InputError(
                f"The result repeats the node {keys[keys.duplicated()].tolist()[0]!r}."
            )
        checksums = np.append(checksums, np.uint32(0))[result.graph.ids.get_indexer(keys)]
        internal_ids = None
    key_objects = to_objects(to_neo4j(keys))

    if internal_ids is not None:
        # The write verifies each id against its key. Only nodes with values are checked here.
        rows = pd.Index(internal_ids).get_indexer(state.current.internal_ids)
        has_same_key = take_values(key_objects, rows) == state.current.keys
        if np.where(is_member, has_same_key, rows < 0).all():
            return ValueTable(internal_ids, key_objects, checksums)

    current_keys, current_ids = reading.read_all_keys(elements.connection, elements.schema)
    rows = current_keys.get_indexer(keys)
    if internal_ids is None and (rows < 0).any():
        raise InputError(
            f"{keys[rows < 0].tolist()[0]!r} is not a node of {elements.schema.name!r}."
        )
    return ValueTable(np.append(current_ids, -1)[rows], key_objects, checksums)


def _list_stale_properties(earlier_runs: Sequence[Run], written: Sequence[str]) -> list[str]:
    """Return the properties that describe communities which are no longer stored."""
    stale = []
    for run in earlier_runs:
        remaining = [name for name in run.owned_properties if name not in written]
        if "community" in run.properties and run.properties["community"] not in remaining:
            stale += remaining
    return stale


def _build_table_queries(run: Run, result: Result, chunk_size: int) -> list[Query]:
    frames = {name: getattr(result, name) for name in _NODE_LISTS}
    tables = {name: _encode_frame(frame) for name, frame in frames.items() if frame is not None}
    for index, level in enumerate(result.hierarchy):
        if (evidence := level.community_log_evidence) is not None:
            tables[f"communities.{index}"] = {
                "community": evidence.index.to_numpy(np.int64),
                "log_evidence": evidence.to_numpy(float),
            }
        if len(result.hierarchy) > 1:
            # Row for row with the first rows of the run's recorded values.
            tables[f"nodes.{index}"] = _encode_frame(level.nodes[list(NODE_COLUMNS)])
            tables[f"cells.{index}"] = _encode_frame(level.cells)
    queries = [
        query
        for name, table in tables.items()
        for query in catalog.build_table_queries(run, name, table, chunk_size)
    ]
    if "cell" in run.properties:
        queries.append(
            load_query("catalog/save_cells", cells=records.encode_cells(result.cells, run))
        )
    return queries


def _load_cells(elements: ElementSet, run: Run) -> pd.DataFrame:
    query = load_query("catalog/read_cells", run=run.id)
    for record in elements.connection.run_read(query):
        return records.decode_cells(record["cells"])
    axes = elements.schema.space.axes
    return pd.DataFrame(columns=["cell", "size", "good", "reason", "region", *axes])


def _decode_evidence(table: Table) -> pd.Series | None:
    """Without the column `community`, the rows are those of communities 0, 1, and so on."""
    return pd.Series(table["log_evidence"], table.get("community")) if table else None


def _encode_frame(frame: pd.DataFrame) -> Table:
    return {str(name): to_objects(to_neo4j(column)) for name, column in frame.items()}


def _decode_frame(table: Table) -> pd.DataFrame:
    columns = {name: from_neo4j(values.tolist()) for name, values in table.items()}
    for name in NODE_COLUMNS:
        if name in columns and columns[name].isna().all():
            dtype = float if name == "confidence" else "Int64"
            columns[name] = pd.Series(index=columns[name].index, dtype=dtype)
    return pd.DataFrame(columns)
