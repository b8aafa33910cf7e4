"""CSV, TSV and whitespace-separated edge lists, read by Arrow's CSV reader."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from ..errors import InputError
from ..schema.table import Table, format_value
from . import paths
from .header_detection import MAX_HEAD_ROWS, Row, find_header
from .text_table import TextBatches, create_text_table, get_text_bytes, validate_column_count

BLOCK_SIZE = 16 << 20
"""The bytes in a batch, and the limit on the size of a row."""
# Arrow reads up to 32 blocks ahead, so each batch of a large file is parsed as several blocks.
_LARGE_FILE_SIZE = 128 << 20
_LARGE_FILE_BLOCKS_PER_BATCH = 8
# In a tie the earlier wins: `1;2,5` is two fields with a decimal comma.
_DELIMITERS = "\t;,| "
_HEAD_SIZE = 1 << 19


def open_delimited(
    path: Path, encoding: str, requested_columns: Collection[str], is_verbatim: bool
) -> Table:
    """Return the table in a text file. `is_verbatim` is for a file that this package wrote.

    The delimiter is the one that best splits a row into conventional or `requested_columns` names.
    Raises `InputError` if the file is empty, binary or too wide.
    """
    with open_stream(path) as stream:
        head = stream.read(1024)
    if encoding == "utf-8" and (b"\0" in head.partition(b"\n")[0] or head.count(0) > 8):
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or head[1:6:2] == b"\0\0\0":
            raise UnicodeError
        raise paths.create_format_error(path, "an unknown binary format")
    with _open_text(path, encoding) as text:
        lines = text.readlines(_HEAD_SIZE)[:MAX_HEAD_ROWS]
    candidates = []
    for delimiter in _DELIMITERS:
        with suppress(csv.Error), _split_rows(lines, delimiter) as rows:
            candidates.append((list(rows), delimiter))
    headers = [(h, d) for rows, d in candidates if (h := find_header(rows, requested_columns))]
    if not headers:
        raise InputError(f"{path} is empty.")
    header, delimiter = max(headers, key=lambda pair: pair[0].score)
    validate_column_count(str(path), len(header.labels))
    is_padded = delimiter == " " or (not is_verbatim and f'{delimiter} "' in "".join(lines))
    file = _DelimitedFile(path, encoding, delimiter, len(header.labels), is_padded)
    return create_text_table(
        str(path),
        header,
        file.read_text,
        is_verbatim=is_verbatim,
        may_group_with_points=delimiter == ";",
    )


def open_stream(path: Path) -> pa.NativeFile:
    """Open a file for reading, decompressed according to its extension."""
    return pa.input_stream(path, compression=paths.get_compression(path), buffer_size=1 << 16)


@dataclass(frozen=True)
class _DelimitedFile:
    path: Path
    encoding: str
    delimiter: str
    width: int
    is_padded: bool
    """Fields are preceded by spaces, which Arrow would take for content or for empty fields."""

    def read_text(self, skipped_count: int) -> TextBatches:
        """Yield the rows after the first `skipped_count`, with row numbers from 1."""
        ignored_rows: list[int] = []
        malformed_rows: list[pa.csv.InvalidRow] = []

        def handle_invalid_row(row: pa.csv.InvalidRow) -> str:
            is_blank_or_comment = row.text.replace(self.delimiter, " ").strip()[:1] in "#%"
            if row.number <= skipped_count or is_blank_or_comment:
                ignored_rows.append(row.number)
                return "skip"
            malformed_rows.append(row)
            return "error"

        row_count, are_quotes_valid = 0, False
        try:
            for batch in self._parse_batches(handle_invalid_row):
                # A stray quote absorbs the rows below it, and shows only as a multi-line value.
                if not are_quotes_valid and any(map(_has_line_break, batch.columns)):
                    self._validate_quotes()
                    are_quotes_valid = True
                numbers = pd.RangeIndex(row_count + 1, row_count + len(batch) + 1)
                row_count += len(batch)
                if ignored := ignored_rows.copy():
                    offsets = np.array(ignored) - np.arange(len(ignored))
                    numbers = numbers + np.searchsorted(offsets, numbers, side="right")
                start = int(np.count_nonzero(numbers[:skipped_count] <= skipped_count))
                yield batch[start:], numbers[start:]
        except pa.ArrowInvalid as error:
            if not malformed_rows or '"' in malformed_rows[0].text:
                self._validate_quotes()
            if malformed_rows:
                raise self._create_width_error(malformed_rows[0]) from None
            if "straddl" in str(error):
                raise InputError(
                    f"{self.path} has a row longer than the limit of {self._block_size >> 20} MiB."
                ) from None
            raise

    @property
    def _block_size(self) -> int:
        is_large = self.path.stat().st_size > _LARGE_FILE_SIZE
        return BLOCK_SIZE // _LARGE_FILE_BLOCKS_PER_BATCH if is_large else BLOCK_SIZE

    def _parse_batches(self, handle_invalid_row: Any) -> Iterator[pa.RecordBatch]:
        """Yield one batch or more; the next is parsed while the caller processes the current."""
        columns = list(map(str, range(self.width)))
        with (
            self._open_unpadded() if self.is_padded else open_stream(self.path) as stream,
            pa.csv.open_csv(
                stream,
                pa.csv.ReadOptions(
                    column_names=columns,
                    encoding="utf-8" if self.is_padded else self.encoding,
                    block_size=self._block_size,
                    use_threads=False,  # Otherwise invalid rows have no numbers.
                ),
                pa.csv.ParseOptions(
                    delimiter=self.delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=handle_invalid_row,
                ),
                pa.csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.large_string())),
            ) as reader,
            ThreadPoolExecutor(1) as pool,
        ):
            yield next(reader, pa.RecordBatch.from_pylist([], reader.schema))
            groups = batched(reader, BLOCK_SIZE // self._block_size, strict=False)
            batches = map(pa.concat_batches, groups)
            pending = pool.submit(next, batches, None)
            while (batch := pending.result()) is not None:
                pending = pool.submit(next, batches, None)
                yield batch

    @contextmanager
    def _open_unpadded(self) -> Iterator[pa.NativeFile]:
        """Open a UTF-8 copy of the file without the spaces that pad its fields."""
        padding = re.compile(rf'("[^"\n]*")|(?:^|(?<={re.escape(self.delimiter)})) +| +$', re.M)
        with TemporaryDirectory(prefix="erg-") as directory:
            copy = Path(directory, "table")
            with _open_text(self.path, self.encoding, None) as text, copy.open("wb") as output:
                while block := "".join(text.readlines(1 << 20)):
                    block = block.replace("\t", " ") if self.delimiter == " " else block
                    if self.delimiter != " " or "  " in f" {block.rstrip('\n')} ".replace(
                        "\n", " "
                    ):
                        block = padding.sub(r"\1", block)
                    output.write(block.encode())
            with pa.input_stream(copy) as stream:
                yield stream

    def _validate_quotes(self) -> None:
        row_number = 1
        with (
            _open_text(self.path, self.encoding) as text,
            _split_rows(text, self.delimiter, strict=True) as rows,
        ):
            try:
                for _ in rows:
                    row_number += 1
            except csv.Error as error:
                raise InputError(
                    f"{self.path}, row {row_number}: a quote is not closed properly ({error})."
                ) from None

    def _create_width_error(self, row: pa.csv.InvalidRow) -> InputError:
        return InputError(
            f"{self.path}, row {row.number}: expected {self.width} fields separated by "
            f"{self.delimiter!r}, but found {row.actual_columns} in {format_value(row.text)}."
        )


@contextmanager
def _split_rows(
    lines: Iterable[str], delimiter: str, *, strict: bool = False
) -> Iterator[Iterator[Row]]:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    previous_limit = csv.field_size_limit(4 * BLOCK_SIZE)
    try:
        yield csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    finally:
        csv.field_size_limit(previous_limit)


def _open_text(path: Path, encoding: str, newline: str | None = "") -> io.TextIOWrapper:
    encoding = "utf-8-sig" if encoding == "utf-8" else encoding
    return io.TextIOWrapper(open_stream(path), encoding, newline=newline)


def _has_line_break(text: pa.Array) -> bool:
    data = get_text_bytes(text)
    return data.min(initial=255) <= ord("\r") and bool(np.isin(data, (10, 13)).any())
