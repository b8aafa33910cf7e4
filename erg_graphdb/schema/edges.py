"""An edge table as validated batches of node indices and weights."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints, Mask
from ..errors import InputError, emit_warning
from . import names, roles
from . import summary as reasons
from .ids import NodeIndex
from .summary import InputSummary
from .table import Options, Table, format_value
from .values import (
    NUMBER_LIKE,
    NumberParser,
    replace_missing_markers,
    sample_numbers,
    to_text,
)

DROP_ADVICE = "To drop and count such edges, give invalid_edges='drop' (--invalid-edges drop)."


class EdgeBatch(NamedTuple):
    sources: Ints
    targets: Ints
    weights: Floats | None


def list_endpoint_columns(table: Table, options: Options) -> list[list[str]]:
    """Return the pairs of columns that could be [source, target], the most likely first."""
    named = [options.get("source"), options.get("target")]
    columns = [name and table.find_named_column(name) for name in named]
    pairs = []
    if not all(named):
        pairs = roles.rank_endpoint_columns(table.columns, table.name)
    if not any(named):
        return pairs
    # An option that names one endpoint leaves the other to its conventional name.
    defaults = next((pair for pair in pairs if set(pair) & set(columns)), None) or (
        pairs[0] if pairs else [table.find_column([key]) or "" for key in ("source", "target")]
    )
    pair = [(c if name else d) or "" for name, c, d in zip(named, columns, defaults, strict=True)]
    return [pair] if all(pair) else []


def list_headerless_endpoints(table: Table, options: Options) -> list[str] | None:
    """Return [source, target] in `table.headerless`, or None if it has no such columns."""
    if table.headerless is None:
        return None
    named = (options.get("source") or "column_1", options.get("target") or "column_2")
    source, target = map(table.headerless.find_named_column, named)
    return [source, target] if source and target else None


def starts_with_edge(table: Table, options: Options, index: NodeIndex) -> bool:
    """Return whether the first row of `table` is an edge and not a header."""
    endpoints = list_headerless_endpoints(table, options)
    if not (endpoints and table.headerless and table.first_row):
        return False
    values = [table.first_row[table.headerless.columns.index(column)] for column in endpoints]
    is_node = index.get_indices(pd.Series(values)) >= 0
    if list_endpoint_columns(table, options):  # `a,b` can be column names or node ids.
        return bool(is_node.all()) and not options.get("source")
    is_numeric = all(re.match(NUMBER_LIKE, value) for value in values)
    return bool(is_node.any() or is_numeric or options.get("source"))


def create_endpoint_error(table: Table, options: Options) -> InputError:
    """Return the error for an edge table whose endpoint columns were not found."""
    expected = (options.get("source") or "source", options.get("target") or "target")
    missing = [repr(name) for name in expected if not table.find_named_column(name)]
    return table.create_missing_error(
        f"{' or '.join(missing)} column",
        "Name the columns of an edge's endpoints with the options source and target. "
        "A matrix needs one header row of node ids.",
    )


def infer_weight(table: Table, options: Options, endpoints: list[str]) -> str | bool:
    """Return the weight column, True if rows are counted, or False if weights are ignored.

    Raises `InputError` if the named column is absent or temporal, or if several could be meant.
    """
    named = options.get("weight")
    if isinstance(named, bool):
        return named
    if named:
        column = table.get_named_column(named, "weight")
        if table.sample[column].dtype.kind == "M":
            raise InputError(f"{table.name}: weight={named!r} names a column of timestamps.")
        return column
    if column_name := table.find_column(names.WEIGHT):
        return column_name
    # Paired columns, such as `origin_population` and `dest_population`, describe the endpoints.
    paired = {c for pair in roles.rank_endpoint_columns(table.columns, table.name) for c in pair}
    columns = [column for column in table.columns if column not in {*endpoints, *paired}]
    quantities = [
        column
        for column in columns
        if roles.could_be_quantity(column)
        and (numbers := sample_numbers(table.sample[column])) is not None
        and not roles.is_timestamp_like(numbers)
    ]
    if table.columns[:2] == ["column_1", "column_2"] == endpoints:
        # A headerless list is `source target [weight] [timestamp]`.
        return roles.select_weight_column(quantities, table.name) or True
    if column_name := roles.infer_weight_column(quantities, table.name):
        return column_name
    # A candidate is not among the quantities if its first values are text or timestamps.
    if unused := [*roles.find_weight_candidates(columns), *quantities]:
        emit_warning(
            f"{table.name}: no weight column was recognized, so each row counts once. To use one "
            f"of {names.format_names(unused)}, name it with the option weight; weight=True "
            "(--count-rows) confirms counting."
        )
    return True


def read_edge_batches(
    table: Table,
    endpoints: list[str],
    index: NodeIndex,
    options: Options,
    summary: InputSummary,
) -> Iterator[EdgeBatch]:
    """Yield the edges of `table`, and record its column roles and dropped rows in `summary`.

    Raises `InputError` for an invalid row, unless the option `invalid_edges` is "drop".
    """
    if endpoints[0] == endpoints[1]:
        raise InputError(f"The source and the target are both the column {endpoints[0]!r}.")
    weight = infer_weight(table, options, endpoints)
    summary.source, summary.target = endpoints
    summary.weighting = "count" if weight else "none"
    parser = None
    if isinstance(weight, str):
        summary.weight, summary.weighting = weight, "column"
        parser = NumberParser(table, weight, options.get("decimal"))
    drops_invalid = options.get("invalid_edges") == "drop"
    for batch in table.read_batches([*endpoints, *([parser.column] if parser else [])]):
        indices = index.get_endpoint_indices(*(batch[column] for column in endpoints))
        failures: dict[str, Mask] = {}
        for column, column_indices in zip(endpoints, indices, strict=True):
            if column_indices.min(initial=0) < 0:
                is_blank = _find_blank_values(batch[column], column_indices < 0)
                if not drops_invalid:
                    raise _create_node_error(table, batch[column], column_indices, is_blank, index)
                for reason, mask in (
                    (reasons.BLANK_ENDPOINT, is_blank),
                    (reasons.UNKNOWN_ENDPOINT, (column_indices < 0) & ~is_blank),
                ):
                    failures[reason] = failures.get(reason, False) | mask
        weights = None
        if parser:
            weights, is_missing = parser.parse_values(batch[parser.column])
            failures |= validate_weights(parser, batch[parser.column], weights, is_missing, options)
        yield drop_invalid_edges(EdgeBatch(indices[0], indices[1], weights), failures, summary)


def validate_weights(
    parser: NumberParser, values: pd.Series, weights: Floats, is_missing: Mask, options: Options
) -> dict[str, Mask]:
    """Return the masks of missing and negative weights, by reason, if such edges are dropped.

    Otherwise, and for any malformed or infinite weight, raises `InputError`.
    """
    is_invalid = ~(np.isfinite(weights) & (weights >= 0))
    if not is_invalid.any():
        return {}
    failures = {reasons.MISSING_WEIGHT: is_missing, reasons.NEGATIVE_WEIGHT: weights < 0}
    is_droppable = is_missing | (weights < 0)
    if options.get("invalid_edges") == "drop":
        is_invalid &= ~is_droppable
    if not is_invalid.any():
        return failures
    index = is_invalid.argmax()
    value = "missing" if is_missing[index] else format_value(values.iloc[index])
    raise parser.table.create_row_error(
        values.index[index],
        f"{parser.column} is {value}, but a weight must be a finite number, zero or more. "
        + (DROP_ADVICE if is_droppable[index] else "Correct it, or give weight=False."),
    )


def drop_invalid_edges(
    batch: EdgeBatch, failures: dict[str, Mask], summary: InputSummary
) -> EdgeBatch:
    """Return `batch` without the rows in `failures`, each counted under its first reason.

    Self-loops and zero weights are counted too, and are left for `simplify_edges` to remove.
    """
    summary.row_count = (summary.row_count or 0) + len(batch.sources)
    if failures:
        is_valid = np.ones(len(batch.sources), dtype=bool)
        for reason, mask in failures.items():
            summary.dropped[reason] += int(np.count_nonzero(mask & is_valid))
            is_valid &= ~mask
        weights = None if batch.weights is None else batch.weights[is_valid]
        batch = EdgeBatch(batch.sources[is_valid], batch.targets[is_valid], weights)
    is_loop = batch.sources == batch.targets
    summary.dropped[reasons.SELF_LOOP] += int(np.count_nonzero(is_loop))
    if batch.weights is not None:
        is_zero = (batch.weights == 0) & ~is_loop
        summary.dropped[reasons.ZERO_WEIGHT] += int(np.count_nonzero(is_zero))
    return batch


def _find_blank_values(values: pd.Series, is_unknown: Mask) -> Mask:
    """A marker such as `NA` is blank only where it is not a node's id."""
    is_blank = is_unknown.copy()
    text = replace_missing_markers(to_text(values[is_unknown]))
    is_blank[is_unknown] = text.is_null().to_numpy(zero_copy_only=False)
    return is_blank


def _create_node_error(
    table: Table, values: pd.Series, indices: Ints, is_blank: Mask, index: NodeIndex
) -> InputError:
    row = indices.argmin()
    problem = f"{values.name} is {format_value(values.iloc[row])}, which is not a node."
    if is_blank[row]:
        problem = f"the edge has no {values.name}."
    elif indices.max() < 0:
        problem += f" The nodes' ids are like {format_value(index.ids[0])}."
    return table.create_row_error(values.index[row], f"{problem} {DROP_ADVICE}")
