"""Numbers and other typed values from columns that may be text."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Floats, Mask
from ..errors import InputError, emit_warning
from .table import Table, format_value

# As R, pandas, spreadsheets and SQL dumps write a missing value.
MISSING_MARKERS = (
    *("", "NA", "NaN", "nan", "NAN", "N/A", "n/a", "#N/A", "<NA>"),
    *("NULL", "null", "None", r"\N"),
)
_SEPARATOR = "[ '’\xa0\u202f]"
NUMBER_LIKE = rf"^[-+]?[.,]?\d([\d.,]|{_SEPARATOR}\d{{3}})*([eE][-+]?\d+)?$"

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
THOUSANDS_GROUP = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
# Postcodes, phone numbers and long keys would not survive as floats.
_CODE = r"^(-?0\d|\+|-?\d{16,}$)"
_NULLABLE_DTYPES = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


class NumberParser:
    """Parses a column as floats, batch by batch, with one decimal mark throughout."""

    def __init__(self, table: Table, column: str, decimal: str | None) -> None:
        self.table, self.column, self.decimal = table, column, decimal

    def parse_values(self, values: pd.Series) -> tuple[Floats, Mask]:
        """Return the numbers, NaN where a value is missing or malformed, and which are missing.

        Raises `InputError` if the decimal mark is ambiguous or inconsistent.
        """
        if values.dtype.kind in "biuf":
            numbers = values.to_numpy(float, na_value=np.nan)
            return numbers, np.isnan(numbers)
        text = replace_missing_markers(pc.utf8_trim_whitespace(to_text(values)))
        is_missing = text.is_null().to_numpy(zero_copy_only=False)
        text = self._normalize_decimal_mark(text, values)
        try:
            parsed = text.cast(pa.float64())
        except pa.ArrowInvalid:
            text = _remove_group_separators(text)
            parsed = pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None).cast("float64")
        return parsed.to_numpy(zero_copy_only=False), is_missing

    def _normalize_decimal_mark(self, text: pa.Array, values: pd.Series) -> pa.Array:
        has_comma, has_point = (pc.match_substring(text, mark) for mark in ",.")
        for mark, has_mark in ((".", has_point), (",", has_comma)):
            if self.decimal is None and pc.any(has_mark).as_py():
                may_group = mark == "," or (
                    self.table.may_group_with_points and not pc.all(has_mark).as_py()
                )
                if may_group and _all_match(text.filter(has_mark), THOUSANDS_GROUP):
                    raise self._create_error(
                        values,
                        has_mark,
                        f"in which {mark!r} could mark decimals or thousands. For decimals give "
                        f"the option decimal={mark!r}; otherwise remove the thousands separators.",
                    )
                self.decimal = mark
        has_other_mark = has_point if self.decimal == "," else has_comma
        if pc.any(has_other_mark).as_py():
            raise self._create_error(
                values,
                has_other_mark,
                f"but the column's decimal mark is {self.decimal!r}. Save it with one decimal "
                "mark and without thousands separators.",
            )
        return pc.replace_substring(text, ",", ".") if self.decimal == "," else text

    def _create_error(self, values: pd.Series, is_invalid: pa.Array, reason: str) -> InputError:
        index = pc.index(is_invalid, True).as_py()
        return self.table.create_row_error(
            values.index[index], f"{self.column} is {format_value(values.iloc[index])}, {reason}"
        )


def to_text(values: pd.Series | pd.Index) -> pa.Array:
    """Return a column as Arrow text, without a copy if it is that already."""
    try:
        return combine_chunks(pa.array(values, from_pandas=True)).cast(pa.large_string())
    except pa.ArrowException, OverflowError, ValueError, TypeError:  # Mixed types, or objects.
        pairs = zip(values, values.isna(), strict=True)
        return pa.array([None if is_null else str(v) for v, is_null in pairs], pa.large_string())


def to_series(array: pa.Array, index: pd.Index | None = None) -> pd.Series:
    """Return an Arrow array as a Series, without a copy."""
    return pd.Series(pd.arrays.ArrowExtensionArray(array), index=index, copy=False)


def combine_chunks(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return `array` as one contiguous array."""
    if isinstance(array, pa.ChunkedArray):
        return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    return array


def replace_missing_markers(text: pa.Array, markers: tuple[str, ...] = MISSING_MARKERS) -> pa.Array:
    """Return `text` with null in place of each of `markers`."""
    is_marker = pc.is_in(text, pa.array(markers, text.type))
    return pc.if_else(is_marker, None, text) if pc.any(is_marker).as_py() else text


def parse_exact_integers(text: pa.Array) -> pa.Array | None:
    """Return the integers, if all fit 64 bits and format back to the same text (unlike `007`)."""
    with suppress(pa.ArrowInvalid):
        text[:1].cast(pa.int64())  # A cast that fails on a whole column is slow.
        integers = text.cast(pa.int64())
        if integers.cast(text.type).equals(text):
            return integers
    return None


def sample_numbers(values: pd.Series) -> Floats | None:
    """Return the numbers among `values`, or None if most of those present are not numbers."""
    if values.dtype.kind in "iuf":
        return values.to_numpy(float, na_value=np.nan)
    if values.dtype.kind in "bmM":
        return None
    text = replace_missing_markers(to_text(values)).drop_null()
    if not len(text) or pc.mean(pc.match_substring_regex(text, NUMBER_LIKE)).as_py() < 0.5:
        return None
    text = _remove_group_separators(pc.replace_substring(text, ",", "."))
    return text.filter(pc.match_substring_regex(text, _NUMBER)).cast(pa.float64()).to_numpy()


def convert_attribute(values: pd.Series, table: Table, decimal: str | None) -> pd.Series:
    """Return an Arrow column of a file as a pandas column of its natural type."""
    array = combine_chunks(pa.array(values))
    if table.is_untyped and array.type in (pa.string(), pa.large_string()):
        text = replace_missing_markers(array, ("",))
        array = _infer_type(text, table.types.get(str(values.name)), decimal)
    if pa.types.is_temporal(array.type) and not _fits_python_types(array):
        emit_warning(
            f"{table.name}: {values.name} has dates or times that Python cannot represent, such as "
            "years outside 1 to 9999. The column is kept as ISO 8601 text."
        )
        array = array.cast(pa.string())
    if pa.types.is_nested(array.type):  # NumPy would turn nested datetimes into integers.
        return pd.Series(array.to_pylist(), dtype=object)
    return array.to_pandas(types_mapper=_NULLABLE_DTYPES.get if array.null_count else None).copy()


def _fits_python_types(array: pa.Array) -> bool:
    if pa.types.is_time64(array.type):
        return not pc.any(pc.not_equal(pc.nanosecond(array), 0)).as_py()
    if pa.types.is_duration(array.type) or pa.types.is_interval(array.type):
        return True
    try:
        pc.min_max(array).as_py()
    except OverflowError, ValueError, NotImplementedError:
        return False
    return True


def _remove_group_separators(text: pa.Array) -> pa.Array:
    """Spaces and apostrophes, unlike points and commas, can only separate thousands."""
    is_grouped = pc.match_substring_regex(text, rf"^[-+]?\d{{1,3}}({_SEPARATOR}\d{{3}})+(\.\d+)?$")
    return pc.if_else(is_grouped, pc.replace_substring_regex(text, _SEPARATOR, ""), text)


def _all_match(text: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(text, pattern)).as_py())


def _infer_type(text: pa.Array, declared_type: str | None, decimal: str | None) -> pa.Array:
    # A marker such as `NA` is missing among numbers, and a name (Namibia) among text.
    present = replace_missing_markers(text)
    if declared_type == "text" or (present.null_count == len(text) and not declared_type):
        return text
    if not declared_type and (integers := parse_exact_integers(present)) is not None:
        return integers
    with suppress(pa.ArrowInvalid):
        numbers = pc.replace_substring(present, ",", ".") if decimal == "," else present
        numbers[:1].cast(pa.float64())
        if declared_type or not pc.any(pc.match_substring_regex(present, _CODE)).as_py():
            return numbers.cast(pa.float64())
    if set(pc.utf8_lower(present.drop_null().unique()[:7]).to_pylist()) <= {"true", "false"}:
        return present.cast(pa.bool_())
    return text
