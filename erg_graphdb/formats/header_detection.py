"""Which of a table's first rows is its header, judged by conventional column names."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from ..errors import InputError
from ..schema import names, roles

MAX_HEAD_ROWS = 200
_MAX_ROWS_BEFORE_HEADER = 10

type Row = list[str]


class Header(NamedTuple):
    row_index: int
    labels: Row
    ambiguous_first_row: Row | None
    """The first complete row, which may be data, unless conventional names show otherwise."""
    score: tuple[int, ...]
    """Higher for a more plausible split of the same lines."""
    title_row_count: int
    """The rows to skip if the table has no header."""


def find_header(rows: list[Row], requested_columns: Collection[str]) -> Header | None:
    """Return the header among `rows`, below any titles and comments; None if all are blank.

    `requested_columns` has the normalized names of the columns that options name.
    """
    rows = [[value.strip() for value in row] for row in rows]
    nonblank = [(index, row) for index, row in enumerate(rows) if any(row)]
    body = [(index, row) for index, row in nonblank if not _is_comment(row[0])] or nonblank[-1:]
    if not body:
        return None
    widths = Counter(len(row) for _, row in body if len(row) > 1)
    width, row_count = max(widths.items(), key=lambda pair: pair[::-1], default=(1, 0))
    complete = [
        (i, row) for i, row in body if len(row) == width and sum(map(bool, row)) > 1
    ] or body
    first_index, first_row = complete[0]
    # An incomplete row is a title only above a blank row; otherwise it may be damaged data.
    title_ends = [i for i, row in enumerate(rows[:first_index]) if _ends_title(row)]
    title_count = title_ends[-1] + 1 if title_ends else 0
    headers = [Header(first_index, first_row, first_row, (0, row_count), title_count)]
    # R writes a matrix with no header cell above its row labels.
    above = rows[first_index - 1] if first_index else []
    if len(above) == width - 1 > 1 and {row[0] for _, row in complete[:2]} <= set(above):
        headers = [Header(first_index - 1, ["", *above], None, (0, row_count), 0)]
    known_names = {*names.CONVENTIONAL, *requested_columns}
    for index, row in enumerate(rows[: complete[:_MAX_ROWS_BEFORE_HEADER][-1][0] + 1]):
        labels = _strip_comment_marker(row, width)
        matches = {names.normalize_name(label) for label in labels if label} & known_names
        with suppress(InputError):  # Ambiguous columns are reported when the table is parsed.
            for side in roles.infer_endpoint_coordinates(labels, "") or ():
                matches.update(side.columns)
        has_width = len(labels) == width
        # Single letters alone, as in `a,b`, are as likely to be node ids.
        if len(matches) > 1 and max(map(len, matches)) > 1 and (has_width or labels == row):
            score = (1, has_width, len(matches), row_count)
            ambiguous_row = first_row if first_index < index else None
            headers.append(Header(index, labels, ambiguous_row, score, title_count))
    return max(headers, key=lambda header: header.score)


def _ends_title(row: Row) -> bool:
    """A blank row, or the line `sep=;` with which Excel is told the delimiter."""
    return not any(row) or row[0].startswith("sep=")


def _is_comment(first_value: str) -> bool:
    """`#python` may be an id, so a comment needs a space or a second marker."""
    return first_value[:2].rstrip() in ("#", "%", "##", "%%")


def _strip_comment_marker(row: Row, width: int) -> Row:
    """NumPy and SNAP write a header as `# source target`."""
    if row and row[0] in ("#", "%"):
        return row[1:] if len(row) != width else row
    return [row[0].lstrip("#% "), *row[1:]] if row else row
