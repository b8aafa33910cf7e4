"""From a node table and an edge table of any supported shape to validated nodes and edges."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from . import edges, genomic, matrices, names, trips
from .edges import EdgeBatch
from .nodes import NodeRows, Nodes, create_nodes, infer_id_column, read_node_rows
from .summary import INVALID_REASONS, InputSummary
from .table import Options, Table, Unlocated, format_value, validate_options
from .values import replace_missing_markers, to_text


@dataclass(frozen=True)
class ParsedTables:
    nodes: Nodes
    edge_batches: Iterator[EdgeBatch]
    """One batch or more. They are validated, and counted in `summary`, as they are read."""
    summary: InputSummary
    recorded_origin: dict[str, Any] | None = None
    is_counting_requested: bool = False
    """Rows are counted even if none repeats in the same direction."""

    def create_origin(self, edge_count: int, is_weighted: bool) -> dict[str, Any]:
        """Complete and report the summary, and return the graph's `origin`.

        Raises `InputError` if `invalid_edges="drop"` removed every edge row.
        """
        summary, nodes = self.summary, self.nodes
        summary.edge_count = edge_count
        summary.weighting = summary.weighting if is_weighted else "none"
        if 0 < sum(summary.dropped[reason] for reason in INVALID_REASONS) == summary.row_count:
            first_id = format_value(nodes.index.ids[0])
            raise InputError(
                f"Every edge row is invalid; the nodes' ids are like {first_id}. "
                + summary.describe()
            )
        summary.report()
        location = {"crs": nodes.crs, "geometry_column": nodes.geometry_column}
        location = {key: value for key, value in location.items() if value}
        return (self.recorded_origin or {}) | location | {"input": summary.to_record()}


def parse_tables(
    node_table: Table | None, edge_table: Table, options: Options, unlocated: Unlocated
) -> ParsedTables:
    """Infer the roles of the columns, read the nodes, and prepare to read the edges.

    `edge_table` is an edge list, a matrix or a line layer. If `node_table` is None, it must
    locate its own endpoints.

    Raises `InputError` for invalid data or options, and `TypeError` for an unknown option.
    """
    validate_options(options)
    summary = InputSummary(row_count=0)
    if node_table is None and genomic.is_joined_pixel_table(edge_table):
        node_table, edge_table = genomic.split_joined_pixels(edge_table)
    if node_table is None:
        located = trips.find_endpoint_locations(edge_table, options)
        if located is None:
            raise InputError(
                f"{edge_table.name} has no coordinates: it holds only edges. Give a node table "
                "with it, with id and x[, y[, z]] or latitude and longitude; or, if it has "
                "coordinates for both endpoints, name them as latitude='SOURCE,TARGET' and "
                "longitude='SOURCE,TARGET'."
            )
        node_table, edge_table, options = trips.derive_node_table(located, options, summary)
    if bins := genomic.find_bin_table(node_table, options):
        node_table, edge_table, options = genomic.prepare_bins(bins, edge_table, options, summary)
    elif options.get("chromosome") is not None:
        raise node_table.create_missing_error(
            "chrom and start columns", "The option chromosome applies to genomic bins."
        )
    rows = read_node_rows(node_table, options, unlocated)
    nodes, batches = _parse_edges(rows, edge_table, options, summary)
    origin = node_table.metadata["origin"] if node_table.metadata else None
    batches = _reject_totals_row(batches, rows, nodes)
    return ParsedTables(nodes, batches, summary, origin, options.get("weight") is True)


def parse_matrix(
    matrix: Any, node_table: Table, options: Options, unlocated: Unlocated
) -> ParsedTables:
    """As `parse_tables`, for a SciPy, NumPy or pandas matrix. A DataFrame's labels are ids."""
    validate_options(options)
    summary = InputSummary(row_count=0)
    rows = read_node_rows(node_table, options, unlocated)
    is_labelled = isinstance(matrix, pd.DataFrame) and not all(
        axis.name is None and axis.equals(pd.RangeIndex(len(axis))) for axis in matrix.axes
    )
    samples = [matrix.columns.to_series()] if is_labelled else []
    nodes = create_nodes(rows, infer_id_column(rows, options, samples)[0], summary)
    if is_labelled:
        table = Table.from_user_frame(matrix, "The matrix")
        batch = matrices.read_matrix(table, nodes.index, options, summary, is_bare=False)
    else:
        batch = matrices.read_sparse_matrix(matrix, len(rows.frame), options, summary)
    return ParsedTables(nodes, iter([batch]), summary)


def _parse_edges(
    rows: NodeRows, table: Table, options: Options, summary: InputSummary
) -> tuple[Nodes, Iterator[EdgeBatch]]:
    """Choose the id column and the shape of the edge table together, as each tests the other."""
    pairs = edges.list_endpoint_columns(table, options)
    may_be_matrix = not (options.get("source") or options.get("target"))
    if may_be_matrix and not pairs and matrices.is_bare_matrix(table, len(rows.frame)):
        nodes = create_nodes(rows, infer_id_column(rows, options, [])[0], summary)
        return nodes, iter(
            [matrices.read_matrix(table, nodes.index, options, summary, is_bare=True)]
        )
    samples = [_sample_endpoints(table, pair) for pair in pairs]
    if not pairs and table.columns:
        endpoints = edges.list_headerless_endpoints(table, options)
        if table.headerless and endpoints:
            numbers = map(table.headerless.columns.index, endpoints)
            samples.append(_sample_endpoints(table, [table.columns[number] for number in numbers]))
        samples.append(pd.Series(table.columns[1:], dtype=str))
    id_column, pair_index = infer_id_column(rows, options, samples)
    if id_column is None:
        raise rows.location.table.create_missing_error(
            "'id' column", "Name the column of node ids with the option id (--id)."
        )
    nodes = create_nodes(rows, id_column, summary)
    index = nodes.index
    if not table.columns:
        return nodes, iter([EdgeBatch(np.empty(0, np.int32), np.empty(0, np.int32), None)])
    # Labels such as `a, b` or `zone_1, zone_2` also resemble endpoint columns.
    is_matrix_header = not pairs or (
        (len(table.columns) > 3 or table.headerless)
        and (matrices.match_labels(pd.Series(pairs[0]), index) >= 0).all()
    )
    if may_be_matrix and is_matrix_header and matrices.is_labelled_matrix(table, index):
        return nodes, iter([matrices.read_matrix(table, index, options, summary, is_bare=False)])
    endpoints = pairs[pair_index] if pairs else None
    if table.headerless and edges.starts_with_edge(table, options, index):
        if may_be_matrix:
            matrices.reject_misshapen_matrix(table.headerless, len(index.ids))
        table, endpoints = table.headerless, edges.list_headerless_endpoints(table, options)
        summary.notes.append("the edge table has no header")
    elif not endpoints and may_be_matrix and (snapped := trips.snap_lines_to_nodes(table, nodes)):
        table, endpoints = snapped
    if not endpoints:
        raise edges.create_endpoint_error(table, options)
    return nodes, edges.read_edge_batches(table, endpoints, index, options, summary)


def _sample_endpoints(table: Table, columns: list[str]) -> pd.Series:
    values = pd.concat([table.sample[column] for column in columns])
    return values[replace_missing_markers(to_text(values)).is_valid().to_numpy(False)]


def _reject_totals_row(
    batches: Iterator[EdgeBatch], rows: NodeRows, nodes: Nodes
) -> Iterator[EdgeBatch]:
    """Pass the batches on; a last node named `Total` that has no edges is a spreadsheet's sum."""
    table, last_index = rows.location.table, len(rows.frame) - 1
    last_id = nodes.index.ids[last_index]
    is_total = str(last_id).lower() in names.TOTALS and table.is_untyped and not table.metadata
    for batch in batches:
        is_total = is_total and last_index not in batch.sources and last_index not in batch.targets
        yield batch
    if is_total:
        raise table.create_row_error(
            rows.frame.index[-1], f"{last_id!r} is a sum, not a node. Remove it."
        )
