"""Checks on the data of an attached graph, and the summary of what a read understood.

They run at `attach` and again at each read, because the data can change in between.
"""

from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..errors import InputError, emit_warning
from ..graph import SpatialGraph
from ..schema.positions import validate_positions
from ..schema.summary import (
    INVALID_REASONS,
    UNKNOWN_ENDPOINT,
    InputSummary,
    describe_coordinate_system,
)
from .connection import Connection, TransactionTooLargeError
from .filters import Comparison
from .fragments import CARTESIAN_3D_SRID, CARTESIAN_SRID, WGS84_3D_SRID, WGS84_SRID
from .graph_schema import GraphSchema
from .values import get_raw_values

_DROP_ADVICE = 'invalid_edges="drop" (--invalid-edges drop) drops and counts such edges.'


def validate_srids(schema: GraphSchema, srids: Collection[int]) -> None:
    """Raise `InputError` if points are in another coordinate system than the schema's."""
    if schema.space.kind == "sphere":
        expected = {WGS84_SRID, WGS84_3D_SRID} if schema.location.has_height else {WGS84_SRID}
    else:
        expected = {CARTESIAN_SRID if schema.space.dimension == 2 else CARTESIAN_3D_SRID}
    if unexpected := set(srids) - expected:
        raise InputError(
            f"The points in {schema.location.point!r} must be in one coordinate system. "
            f"{schema.name!r} has SRID {min(expected)}, but some now have SRID {min(unexpected)}."
        )


def clean_positions(
    schema: GraphSchema, ids: pd.Index, positions: Floats, *, is_declared: bool
) -> None:
    """Set incomplete `positions` to NaN in place, with a warning, and validate the others."""
    is_missing = np.isnan(positions)
    is_incomplete = is_missing.any(axis=1) & ~is_missing.all(axis=1)
    positions[is_incomplete] = np.nan
    if is_incomplete.any() and not schema.tile:
        emit_warning(
            f"{is_incomplete.sum():,} nodes, such as {ids[is_incomplete].tolist()[0]!r}, have only "
            "some of their coordinates, and are treated as having no location."
        )
    validate_positions(
        positions,
        schema.location.coordinates or schema.space.axes,
        schema.space,
        table_name=f"The {schema.label!r} nodes",
        is_declared=is_declared,
        describe_node=lambda index: f"The node {ids[[index]].tolist()[0]!r}",
        advice="In Python's attach, give geographic=True or geographic=False.",
    )


def create_weight_error(schema: GraphSchema, source: Any, target: Any) -> InputError:
    """Return the error for an edge between two keys whose weight is invalid."""
    edge = f"{schema.edge_nodes.label!r} node" if schema.edge_nodes else "relationship"
    return InputError(
        f"A {edge} from {source!r} to {target!r} has no {schema.weight!r}, or one that is negative "
        f"or not a finite number. {'' if schema.is_imported else _DROP_ADVICE}".rstrip()
    )


def validate_rows(connection: Connection, schema: GraphSchema) -> Counter[str]:
    """Check the nodes and edges that no page returns, and count the edges that are dropped.

    Warns of values that a filter cannot compare. Raises `InputError` for an edge node without both
    endpoints, unless the schema drops invalid edges.
    """
    try:
        for owner, conditions in (
            ("nodes", schema.node_filter),
            ("edges", schema.relationship_filter),
        ):
            comparisons = {
                (comparison.property, comparison.get_operand_type()): comparison
                for condition in conditions
                for comparison in condition.comparisons
                if comparison.get_operands()
            }
            for comparison in comparisons.values():
                _warn_of_unconvertible_values(connection, schema, owner, comparison)
        return _count_incomplete_edge_nodes(connection, schema)
    except TransactionTooLargeError as error:
        emit_warning(f"The rows that {schema.name!r} leaves out could not be checked. {error}")
        return Counter()


def report_tile(schema: GraphSchema, dropped: Counter[str]) -> None:
    """Warn of dropped edges without a count, because tiles overlap."""
    if any(dropped[reason] for reason in INVALID_REASONS):
        emit_warning(f"Edges whose {schema.weight!r} is missing or negative are dropped.")


def report_input(
    schema: GraphSchema, graph: SpatialGraph, row_count: int | None, dropped: Counter[str]
) -> dict[str, Any]:
    """Log what was understood in one line, and return it as the record for `origin["input"]`.

    `row_count` is the number of relationships or edge nodes, or None if they were not read.
    """
    is_weighted = schema.weighted if row_count is None else graph.weights is not None
    location, edge_nodes = schema.location, schema.edge_nodes
    prefix = f"{location.via}/{location.via_label}." if location.via else ""
    if edge_nodes:
        source = f"{edge_nodes.label}/{edge_nodes.source_type}"
        target = f"{edge_nodes.label}/{edge_nodes.target_type}"
    else:
        source, target = (f"{end}({'|'.join(schema.types)})" for end in ("startNode", "endNode"))
    summary = InputSummary(
        node_count=graph.node_count,
        edge_count=None if row_count is None else graph.edge_count,
        row_count=row_count,
        id=f"{schema.label}.{schema.key}",
        coordinates=[prefix + name for name in location.properties],
        source=source,
        target=target,
        weight=schema.weight,
        weighting="column" if schema.weight else "count" if is_weighted else "none",
        coordinate_system=describe_coordinate_system(schema.space),
        unlocated_count=int((~graph.located).sum()),
        dropped=dropped,
    )
    summary.report()
    return summary.to_record()


def _warn_of_unconvertible_values(
    connection: Connection, schema: GraphSchema, owner: str, comparison: Comparison
) -> None:
    query = schema.build_query(
        f"attaching/unconvertible_{owner}",
        names={"property": comparison.property},
        slots={"converted": comparison.build_converted_property},
    )
    count, example = get_raw_values(connection.run_read(query)[0])
    if count:
        emit_warning(
            f"{count:,} {owner} have a {comparison.property!r} that is not "
            f"{comparison.get_operand_type()}, such as {example!r}, and fail the comparison."
        )


def _count_incomplete_edge_nodes(connection: Connection, schema: GraphSchema) -> Counter[str]:
    if not (edge_nodes := schema.edge_nodes):
        return Counter()
    ((count, example),) = connection.run_read(schema.build_query("attaching/incomplete_edge_nodes"))
    if count and schema.invalid_edges == "error":
        raise InputError(
            f"{count:,} {edge_nodes.label!r} nodes, such as the one with element id {example}, "
            f"lack a {edge_nodes.source_type!r} or {edge_nodes.target_type!r} relationship to a "
            f"{schema.label!r} node. {_DROP_ADVICE}"
        )
    return +Counter({UNKNOWN_ENDPOINT: count})
