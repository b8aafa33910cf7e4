"""Adjacency and origin-destination matrices: labelled, bare or sparse."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
lazy from scipy import sparse

from ..arrays import Ints
from ..errors import InputError
from . import names
from . import summary as reasons
from .edges import DROP_ADVICE, EdgeBatch, drop_invalid_edges, validate_weights
from .ids import NodeIndex
from .summary import InputSummary
from .table import Options, Table, format_value
from .values import NUMBER_LIKE, NumberParser, sample_numbers, to_series, to_text

# `source target weight timestamp` is the widest table that is read as a list without a header.
_MAX_EDGE_LIST_WIDTH = 4
_MARGIN_LABELS = (*names.TOTALS, "all", "sum")
_MARGIN = -2
_ZERO = re.compile(r"0([.,]0*)?(e\+0+)?")


def is_bare_matrix(table: Table, node_count: int) -> bool:
    """Return whether `table` is a matrix of numbers without labels, one column for each node."""
    if table.row_unit == "index":
        is_unlabelled = table.columns == list(map(str, range(node_count)))
        sample_index = table.sample.index
        return is_unlabelled and sample_index.equals(pd.RangeIndex(len(sample_index)))
    if not (table.headerless and table.first_row):
        return False
    first_row = [value for value in table.first_row if value]
    if len(first_row) != node_count or not all(re.match(NUMBER_LIKE, v) for v in first_row):
        return False
    if node_count > _MAX_EDGE_LIST_WIDTH:
        # With distinct values and one more row, the first row holds numeric labels.
        return len(set(first_row)) < node_count or _count_rows(table.headerless) == node_count
    sample = table.headerless.sample
    diagonal = np.diagonal(sample[_list_nonblank_columns(table.headerless)].to_numpy())
    return len(sample) == node_count and all(_ZERO.fullmatch(value) for value in diagonal)


def is_labelled_matrix(table: Table, index: NodeIndex) -> bool:
    """Return whether most column names of `table` are node ids, and it is not an edge list."""
    labels = [column for column in _list_nonblank_columns(table) if column != table.index_column]
    if len(labels) < 2:
        return False
    is_node = match_labels(pd.Series(labels), index) >= 0
    is_narrow = len(labels) <= _MAX_EDGE_LIST_WIDTH
    if table.headerless is None or not (is_narrow or is_node[0]):
        return bool(np.mean(is_node[1:]) >= 0.5)
    # The header could be the first edge of a list, in which the first column holds node ids.
    first_values = table.sample[labels[0]]
    if is_node[0]:
        has_sources = (index.get_indices(first_values) >= 0).all()
        is_complete = np.count_nonzero(is_node) == len(index.ids) >= len(labels) - 1
        return is_complete and not (is_narrow and has_sources)
    has_caption = len(labels) > 2 and not re.match(NUMBER_LIKE, labels[0])
    return has_caption and bool(is_node[1:].all()) and first_values.isin(labels[1:]).mean() > 0.5


def reject_misshapen_matrix(table: Table, node_count: int) -> None:
    """Raise `InputError` if a headerless table is a square of numbers, and so no edge list."""
    width, sample = len(table.columns), table.sample
    if (
        width > _MAX_EDGE_LIST_WIDTH
        and all(re.match(NUMBER_LIKE, value) for value in sample.iloc[-1])
        and abs(_count_rows(table) - width) <= 1
    ):
        raise InputError(
            f"{table.name} is a matrix of {width:,} columns without node ids as labels, but the "
            f"node table has {node_count:,} rows. If it is an edge list, give the options source "
            "and target."
        )


def read_matrix(
    table: Table, index: NodeIndex, options: Options, summary: InputSummary, *, is_bare: bool
) -> EdgeBatch:
    """Return the edges of a dense matrix, aligned by its labels unless `is_bare`.

    Blank entries are zero. Raises `InputError` for a label that is repeated or, unless the option
    `invalid_edges` is "drop", is not a node; and for an invalid entry.
    """
    node_count = len(index.ids)
    table = (table.headerless or table) if is_bare else table
    columns, label_column = _list_nonblank_columns(table), None
    if not is_bare:
        columns, label_column = _split_label_column(table, columns, index)
    parser = NumberParser(table, "an entry", options.get("decimal"))
    row_labels, parts, row_count = [], [], 0
    for batch in table.read_batches(None):
        values = _flatten_columns(batch, columns)
        entries, is_blank = parser.parse_values(values)
        is_stored = ~is_blank & (entries != 0)
        validate_weights(
            parser, values[is_stored], entries[is_stored], is_blank[is_stored], options
        )
        column_numbers, row_numbers = np.divmod(np.flatnonzero(is_stored), max(len(batch), 1))
        parts.append((entries[is_stored], row_numbers + row_count, column_numbers))
        row_labels.append(batch[label_column] if label_column else batch.index.to_series())
        row_count += len(batch)
    entries, row_numbers, column_numbers = map(np.concatenate, zip(*parts, strict=True))
    column_indices = row_indices = np.arange(node_count)
    if not is_bare:
        column_indices = row_indices = _get_label_indices(columns, "column", table, index, options)
        labels = pd.concat(row_labels)
        has_own_index = table.row_unit == "index" and not isinstance(labels.index, pd.RangeIndex)
        if label_column or has_own_index or (table.row_unit == "index" and index.ids.dtype == int):
            row_indices = _get_label_indices(labels, "row", table, index, options)
    if row_count != len(row_indices):
        raise InputError(
            f"{table.name} is a matrix without row labels, so it must be square; it has "
            f"{row_count:,} rows and {len(columns):,} columns."
        )
    sources, targets = row_indices[row_numbers], column_indices[column_numbers]
    is_margin = (sources == _MARGIN) | (targets == _MARGIN)
    is_known = (sources >= 0) & (targets >= 0)
    for reason, mask in (("total", is_margin), (reasons.UNKNOWN_ENDPOINT, ~is_known & ~is_margin)):
        summary.dropped[reason] += int(mask.sum())
    summary.row_count = int((~is_known).sum())
    summary.notes.append(f"matrix aligned by {'row order' if is_bare else 'its labels'}")
    coordinates = (sources[is_known], targets[is_known])
    matrix = sparse.coo_array((entries[is_known], coordinates), shape=(node_count, node_count))
    return read_sparse_matrix(matrix, node_count, options, summary)


def read_sparse_matrix(
    matrix: Any, node_count: int, options: Options, summary: InputSummary
) -> EdgeBatch:
    """Return the edges of a SciPy or NumPy matrix whose rows and columns are the nodes in order.

    A symmetric matrix gives each edge once, and entries are weights unless all are 1.
    Raises `InputError` if the shape is wrong or an entry is invalid.
    """
    matrix = sparse.csr_array(matrix, dtype=float, copy=True)
    if matrix.shape != (node_count, node_count):
        raise InputError(
            f"The matrix has shape {matrix.shape}, but the node table has {node_count:,} rows."
        )
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    comparable = matrix.copy()
    comparable.data = np.nan_to_num(comparable.data, nan=-1)
    is_symmetric = (comparable != comparable.T).nnz == 0
    entries = (sparse.triu(matrix) if is_symmetric else matrix).tocoo()
    values = entries.data
    is_weighted = options.get("weight") is not False and bool(np.any(values != 1))
    failures = {reasons.MISSING_WEIGHT: np.isnan(values), reasons.NEGATIVE_WEIGHT: values < 0}
    is_invalid = np.isinf(values)
    if options.get("invalid_edges") != "drop":
        is_invalid |= np.isnan(values) | (is_weighted & (values < 0))
        failures = {}
    if is_invalid.any():
        index = is_invalid.argmax()
        raise InputError(
            f"The matrix holds {values[index]} at [{entries.row[index]}, {entries.col[index]}], "
            f"but a weight must be a finite number, zero or more. {DROP_ADVICE}"
        )
    summary.weighting = "matrix" if is_weighted else "none"
    batch = EdgeBatch(entries.row, entries.col, values if is_weighted else None)
    return drop_invalid_edges(batch, failures, summary)


def _count_rows(table: Table) -> int:
    return sum(map(len, table.read_batches(table.columns[:1])))


def _list_nonblank_columns(table: Table) -> list[str]:
    """Leave out the columns without a name or values that margins and trailing delimiters add."""
    first_row = table.first_row or [""] * len(table.columns)
    return [
        column
        for column, first_value in zip(table.columns, first_row, strict=True)
        if first_value
        or not column.startswith("column_")
        or not table.sample[column].isin([""]).all()
    ]


def _split_label_column(
    table: Table, columns: list[str], index: NodeIndex
) -> tuple[list[str], str | None]:
    """Return the columns of entries, and the column of row labels if there is one."""
    is_node = match_labels(pd.Series(columns), index) >= 0
    others = [column for column, is_match in zip(columns, is_node, strict=True) if not is_match]
    # A text column describes the rows, as a zone's name beside its id does.
    text_columns = [c for c in others if sample_numbers(table.sample[c]) is None]
    has_own_index = table.row_unit == "index" and not isinstance(table.sample.index, pd.RangeIndex)
    candidates = [c for c in columns if c in others and (c == columns[0] or c in text_columns)]
    label_column = table.index_column
    if candidates and not (label_column or has_own_index):
        label_column = max(
            candidates, key=lambda c: (index.get_indices(table.sample[c]) >= 0).sum()
        )
    return [c for c in columns if c != label_column and c not in text_columns], label_column


def match_labels(labels: pd.Series, index: NodeIndex) -> Ints:
    """Return each label's node index, or -1. As in any header, letter case may differ."""
    indices = np.array(index.get_indices(labels))
    if indices.min(initial=0) < 0 and index.ids.inferred_type == "string":
        folded = NodeIndex(index.ids.str.lower())
        if folded.has_unique_ids():
            return np.where(
                indices < 0, folded.get_indices(labels.astype(str).str.lower()), indices
            )
    return indices


def _flatten_columns(batch: pd.DataFrame, columns: list[str]) -> pd.Series:
    """Return the entries in column-major order, each under its row's index label."""
    index = batch.index[np.tile(np.arange(len(batch)), len(columns))]
    block = batch[columns]
    if all(dtype.kind in "biuf" for dtype in block.dtypes):
        return pd.Series(block.to_numpy(float, na_value=np.nan).ravel("F"), index=index)
    return to_series(pa.concat_arrays([to_text(values) for _, values in block.items()]), index)


def _get_label_indices(
    labels: Sequence[str] | pd.Series, axis: str, table: Table, index: NodeIndex, options: Options
) -> Ints:
    """Return each label's node index: -1 if it is unknown, `_MARGIN` for a row of totals."""
    labels = pd.Series(labels).reset_index(drop=True)
    indices = match_labels(labels, index)
    for number in np.flatnonzero(indices < 0):
        label = labels[number]
        if str(label).lower() in _MARGIN_LABELS:
            indices[number] = _MARGIN
        elif options.get("invalid_edges") != "drop":
            raise InputError(
                f"{table.name}: the matrix has the {axis} label {format_value(label)}, which is "
                f"repeated or is not a node. The nodes' ids are like "
                f"{format_value(index.ids[0])}. {DROP_ADVICE}"
            )
    if (is_repeated := pd.Series(indices).duplicated() & (indices >= 0)).any():
        label = format_value(labels[is_repeated.argmax()])
        raise InputError(f"{table.name}: the matrix repeats the {axis} label {label}.")
    return indices
