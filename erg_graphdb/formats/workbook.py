"""The sheets of a workbook, read as the text that a CSV file of each would hold."""

import re
import zipfile
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineWorkbook, CellError

from ..errors import InputError
from ..schema.table import Table
from ..schema.values import THOUSANDS_GROUP
from .header_detection import MAX_HEAD_ROWS, Row, find_header
from .text_table import TextBatches, create_text_table, validate_column_count

MAX_SHEET_CELLS = 20_000_000
"""In the rectangle from A1 to the last value, which the reader allocates in full."""
MAX_UNCOMPRESSED_BYTES = 256 << 20
_CELL_REFERENCE = re.compile(rb'c (?:[^<>]*? )?r="([A-Z]{1,3})(\d+)"[^<>/]*>(?!</)')
_SCAN_BLOCK_SIZE = 1 << 20
_ADVICE = "Delete stray cells, or save the table as CSV."


def open_workbook(
    path: Path, requested_columns: Collection[str], sheet_names: Collection[str]
) -> list[Table]:
    """Return a table for each non-empty sheet in `sheet_names`, or for all if that is empty.

    Raises `InputError` if the workbook is past `MAX_UNCOMPRESSED_BYTES` or `MAX_SHEET_CELLS`.
    """
    if zipfile.is_zipfile(path):
        _validate_archive(path)
    tables = []
    with CalamineWorkbook.from_path(str(path)) as workbook:
        for sheet_name in workbook.sheet_names:
            if sheet_names and sheet_name not in sheet_names:
                continue
            name = f"{path} [{sheet_name}]"
            sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
            last_row, last_column = sheet.end or (0, 0)
            _validate_range(name, last_row + 1, last_column + 1)
            values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            rows = [[_format_cell(value) for value in row] for row in values]
            if header := find_header(rows[:MAX_HEAD_ROWS], requested_columns):
                # A number stored as text has the separators of the locale that typed it.
                texts = (value for row in values for value in row if isinstance(value, str))
                is_grouped = any(map(re.compile(THOUSANDS_GROUP).match, texts))
                read_text = partial(_read_text, rows)
                tables.append(
                    create_text_table(name, header, read_text, may_group_with_points=is_grouped)
                )
    return tables


def _validate_archive(path: Path) -> None:
    """Check the limits on the XML, since loading a sheet already allocates its whole range."""
    with zipfile.ZipFile(path) as archive:
        if (size := sum(entry.file_size for entry in archive.infolist())) > MAX_UNCOMPRESSED_BYTES:
            raise InputError(
                f"{path} holds {size >> 20:,} MiB uncompressed; the limit for a workbook is "
                f"{MAX_UNCOMPRESSED_BYTES >> 20} MiB. {_ADVICE}"
            )
        for name in archive.namelist():
            if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                continue
            row_count = column_count = 0
            with archive.open(name) as stream:
                block = b""
                while data := stream.read(_SCAN_BLOCK_SIZE):
                    block = block[-256:] + data
                    if references := _CELL_REFERENCE.findall(block):
                        letters = {column for column, _ in references}
                        column_count = max(column_count, *map(_parse_column_letters, letters))
                        row_count = max(row_count, int(references[-1][1]))
                        _validate_range(str(path), row_count, column_count)


def _validate_range(name: str, row_count: int, column_count: int) -> None:
    if row_count * column_count > MAX_SHEET_CELLS:
        raise InputError(
            f"{name} has values as far as row {row_count:,} and column {column_count:,}; the "
            f"limit for a sheet is {MAX_SHEET_CELLS:,} cells. {_ADVICE}"
        )
    validate_column_count(name, column_count)


def _parse_column_letters(letters: bytes) -> int:
    return sum((code - ord("A") + 1) * 26**power for power, code in enumerate(letters[::-1]))


def _read_text(rows: list[Row], skipped_count: int) -> TextBatches:
    columns = [
        pa.array([row[index] for row in rows[skipped_count:]], pa.large_string())
        for index in range(len(rows[0]))
    ]
    batch = pa.record_batch(columns, names=list(map(str, range(len(columns)))))
    yield batch, pd.RangeIndex(skipped_count + 1, len(rows) + 1)


def _format_cell(value: Any) -> str:
    if isinstance(value, CellError):
        return value.value
    # A workbook stores every number as a float.
    is_integer = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    return str(int(value) if is_integer else value)
