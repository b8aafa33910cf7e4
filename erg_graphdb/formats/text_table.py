"""A `Table` over batches of text columns, as delimited files and workbooks provide them."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from ..schema import names
from ..schema.table import Table
from .escaping import unescape_formulas
from .failures import translate_errors
from .header_detection import Header

MAX_COLUMN_COUNT = 5_001
"""A matrix of 5,000 nodes and its labels."""
_COMMENT = r"^\s*([#%]{2}|[#%](\s|$))"

type TextBatches = Iterator[tuple[pa.RecordBatch, pd.Index]]
"""Batches of text columns, each with its row numbers."""


def create_text_table(
    name: str,
    header: Header,
    read_text: Callable[[int], TextBatches],
    *,
    is_verbatim: bool = False,
    may_group_with_points: bool = False,
) -> Table:
    """Return the table under `header`; `read_text(n)` yields the rows after the first n.

    Unless `is_verbatim`, values are trimmed, and blank rows and comments are skipped.
    """

    def create_table(labels: list[str], skipped_count: int) -> Table:
        unescaped = unescape_formulas(pa.array(labels, pa.string())).to_pylist()
        columns = names.make_unique_names(unescaped, name)

        def read_batches(requested: Collection[str] | None) -> Iterator[pd.DataFrame]:
            with translate_errors(name):
                for batch, row_numbers in read_text(skipped_count):
                    batch = batch.rename_columns(columns)
                    yield _convert_batch(batch, row_numbers, requested or columns, is_verbatim)

        types = {c: "text" for c in columns if names.get_declared_type(c) == "string"}
        return Table(
            name,
            columns,
            read_batches,
            is_untyped=True,
            types=types,
            may_group_with_points=may_group_with_points,
        )

    table = create_table(header.labels, header.row_index + 1)
    if not header.ambiguous_first_row:
        return table
    headerless = create_table([""] * len(header.labels), header.title_row_count)
    return replace(table, first_row=header.ambiguous_first_row, headerless=headerless)


def validate_column_count(name: str, column_count: int) -> None:
    """Raise `InputError` if a table is wider than `MAX_COLUMN_COUNT`."""
    if column_count > MAX_COLUMN_COUNT:
        raise InputError(
            f"{name} has {column_count:,} columns; the limit is {MAX_COLUMN_COUNT:,}, a matrix of "
            f"{MAX_COLUMN_COUNT - 1:,} nodes. Give a larger matrix as a list of source, target "
            "and weight, or to SpatialGraph.from_sparse."
        )


def get_text_bytes(text: pa.Array) -> np.ndarray:
    """Return the buffer that holds the UTF-8 bytes of `text`, without a copy."""
    return np.frombuffer(text.buffers()[2] or b"", dtype=np.uint8)


def _convert_batch(
    batch: pa.RecordBatch, row_numbers: pd.Index, columns: Collection[str], is_verbatim: bool
) -> pd.DataFrame:
    # Only a row whose first value sorts before every letter and digit can be blank or a comment.
    if not is_verbatim and pc.any(pc.less(batch.column(0), "&")).as_py():
        joined = pc.binary_join_element_wise(*batch.columns, pa.scalar("", pa.large_string()))
        is_blank = pc.equal(pc.utf8_trim_whitespace(joined), "")
        is_kept = pc.invert(pc.or_(is_blank, pc.match_substring_regex(batch.column(0), _COMMENT)))
        batch, row_numbers = batch.filter(is_kept), row_numbers[is_kept.to_numpy(False)]
    arrays = {}
    for column in columns:
        text = batch.column(column)
        # As signed bytes, whitespace, the apostrophe and non-ASCII are all at most `'`.
        if get_text_bytes(text).view(np.int8).min(initial=127) <= ord("'"):
            text = unescape_formulas(text if is_verbatim else pc.utf8_trim_whitespace(text))
        arrays[column] = pd.arrays.ArrowExtensionArray(text)
    return pd.DataFrame(arrays, index=row_numbers, copy=False)
