"""DataFrames as CSV, TSV and Parquet."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
lazy import pyarrow.parquet as pq

from ..errors import emit_warning
from ..schema.values import combine_chunks
from . import paths
from .escaping import escape_formulas


@contextmanager
def open_table_writer(path: Path) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Yield a function that appends rows to a new table, in the format that `path` names."""
    extension, writer = paths.get_extension(path), None

    def append_rows(frame: pd.DataFrame) -> None:
        nonlocal writer
        table = to_arrow_table(frame)
        is_first = writer is None
        if extension == ".parquet":
            writer = writer or stack.enter_context(pq.ParquetWriter(path, table.schema))
            writer.write_table(table)
        else:
            if is_first:
                writer = stack.enter_context(pa.output_stream(path, paths.get_compression(path)))
            _write_delimited(table, writer, "\t" if extension == ".tsv" else ",", is_first)

    with ExitStack() as stack:
        yield append_rows


def to_arrow_table(frame: pd.DataFrame) -> pa.Table:
    """Return `frame` as Arrow; a column that no Arrow type holds exactly becomes text."""
    columns = [_to_arrow_array(values) for _, values in frame.items()]
    return pa.table(columns, names=list(map(str, frame.columns)))


def to_scalar_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with every column that is not numeric or Boolean as text."""
    frame = frame.reset_index(drop=True)
    for column, values in frame.items():
        if values.dtype.kind not in "biuf":
            frame[column] = pd.arrays.ArrowExtensionArray(_format_array(_to_arrow_array(values)))
    return frame


def _to_arrow_array(values: pd.Series) -> pa.Array:
    try:
        array = combine_chunks(pa.array(values, from_pandas=True))
    except pa.ArrowException, OverflowError, ValueError, TypeError:  # Mixed types, or objects.
        return _format_objects(values)
    # From Python objects, Arrow drops nanoseconds and applies the first value's time zone to all.
    if values.dtype == object and "time" in str(array.type):
        try:
            is_exact = array.to_pylist() == values.where(values.notna(), None).tolist()
        except OverflowError, ValueError:
            is_exact = False
        return array if is_exact else _format_objects(values)
    return array


def _format_objects(values: pd.Series) -> pa.Array:
    texts = [None if pd.isna(value) is True else _format_object(value) for value in values]
    return pa.array(texts, pa.large_string())


def _format_object(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, default=str, ensure_ascii=False)
    return str(value)


def _format_array(array: pa.Array) -> pa.Array:
    try:
        return array.cast(pa.large_string())
    except pa.ArrowException:  # Lists, structs and binary values.
        return _format_objects(pd.Series(array.to_pylist(), dtype=object))


def _write_delimited(
    table: pa.Table, stream: pa.NativeFile, delimiter: str, has_header: bool
) -> None:
    if has_header:
        line = io.StringIO()
        labels = escape_formulas(pa.array(table.column_names, pa.string())).to_pylist()
        csv.writer(line, delimiter=delimiter, lineterminator="\n").writerow(labels)
        stream.write(line.getvalue().encode())
    for index, name in enumerate(table.column_names):
        if not pa.types.is_primitive(table.field(index).type):
            text = _format_array(combine_chunks(table.column(index)))
            escaped = (
                text if pa.types.is_decimal(table.field(index).type) else escape_formulas(text)
            )
            if name == "id" and escaped is not text:
                _report_escaped_ids(text.filter(pc.not_equal(text, escaped)))
            table = table.set_column(index, name, escaped)
    if table.num_columns:
        options = pa.csv.WriteOptions(include_header=False, delimiter=delimiter)
        pa.csv.write_csv(table, stream, options)


def _report_escaped_ids(ids: pa.Array) -> None:
    emit_warning(
        f"{len(ids):,} ids, such as {ids[0].as_py()!r}, would be formulas in a spreadsheet, and "
        "are written after an apostrophe. erg.read removes it; to join on them in another "
        "program, write Parquet."
    )
