"""Conversion between pandas columns and Neo4j's property values.

No value loses precision. One that the other side cannot represent becomes text, with a warning.
"""

import datetime
import decimal
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import neo4j
import numpy as np
import pandas as pd
from neo4j import graph, spatial, time

from ..errors import DatabaseError, emit_warning

_NATIVE_TYPES = (bool, str, float, bytes, datetime.date, datetime.time, datetime.timedelta)
_DRIVER_TYPES = (time.Date, time.Time, time.DateTime, time.Duration, spatial.Point)


def to_neo4j(column: pd.Series | pd.Index) -> list[Any]:
    """Return a column as a list of property values, with None for missing ones."""
    values = column.tolist()
    for index in np.flatnonzero(pd.isna(column)):
        values[index] = None
    if column.dtype.kind in "bif" or isinstance(column.dtype, pd.StringDtype):
        return values
    encoded = [_encode_value(value) for value in values]
    if any(
        type(new) is str and not isinstance(old, str)
        for old, new in zip(values, encoded, strict=True)
    ):
        emit_warning(
            f"The column {column.name!r} has values that no Neo4j property type holds exactly. "
            "They are stored as text."
        )
    return encoded


def from_neo4j(values: Sequence[Any]) -> pd.Series:
    """Return property values as a column of their own type. Integers stay integers beside nulls."""
    types = set(map(type, values))
    if types in ({int}, {float}):
        # Several times faster than pandas' inference. Neo4j's integers have 64 bits.
        dtype = np.int64 if types == {int} else float
        return pd.Series(np.fromiter(values, dtype, len(values)), copy=False)
    has_nulls = type(None) in types
    types.discard(type(None))
    if has_nulls and types in ({int}, {bool}):
        return pd.Series(values, dtype="Int64" if types == {int} else "boolean")
    if types - {int, float, bool, str}:
        stringified_kinds: set[str] = set()
        values = [_decode_value(value, stringified_kinds) for value in values]
        for kind in sorted(stringified_kinds):
            emit_warning(f"{kind} are returned as ISO 8601 text: Python has no type for them.")
    if types == {int, float} and all(abs(value) <= 2**53 for value in values if type(value) is int):
        return pd.Series(values, dtype=float)
    return pd.Series(values, dtype=None if len(types) == 1 else object)


def to_frame(records: neo4j.Result) -> pd.DataFrame:
    """Return a query's result. Nodes and relationships become dictionaries of their properties."""
    names, rows = records.keys(), [get_raw_values(record) for record in records]
    columns = {name: from_neo4j([row[index] for row in rows]) for index, name in enumerate(names)}
    return pd.DataFrame(columns)


def get_raw_values(record: neo4j.Record) -> list[Any]:
    """Return a record's values, including those that the driver could not decode."""
    return [_unwrap_value(value) for value in tuple.__iter__(record)]


def _unwrap_value(value: Any) -> Any:
    """The driver wraps every list and map that contains an undecodable value."""
    content = getattr(value, "raw_data", None)
    if isinstance(content, list):
        return [_unwrap_value(item) for item in content]
    if isinstance(content, dict):
        return {key: _unwrap_value(item) for key, item in content.items()}
    return value


def _encode_value(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = pd.Timestamp(value) if isinstance(value, np.datetime64) else pd.Timedelta(value)
    elif isinstance(value, np.generic | np.ndarray):
        # tolist() would turn nanosecond times into integers.
        value = list(value) if value.dtype.kind in "mM" else value.tolist()  # type: ignore[arg-type]
    if value is None or value is pd.NaT:
        return None
    if isinstance(value, pd.Timestamp):
        return _encode_timestamp(value)
    if isinstance(value, pd.Timedelta) and value.unit != "ns":
        # The driver would convert it to nanoseconds, which overflow after 292 years.
        return value.to_pytimedelta()
    if isinstance(value, _NATIVE_TYPES + _DRIVER_TYPES):
        return value
    if isinstance(value, int):
        return value if -(2**63) <= value < 2**63 else str(value)
    if isinstance(value, decimal.Decimal) and decimal.Decimal(repr(float(value))) == value:
        return float(value)
    if isinstance(value, list | tuple):
        items = [_encode_value(item) for item in value]
        types = {datetime.datetime if type(item) is pd.Timestamp else type(item) for item in items}
        has_new_text = str in types and not all(isinstance(item, str) for item in value)
        if len(types) <= 1 and not types & {type(None), list} and not has_new_text:
            return items
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, default=str, ensure_ascii=False)
    return str(value)


def _encode_timestamp(value: pd.Timestamp) -> datetime.datetime | str:
    """The driver converts a Timestamp to nanoseconds, which overflow outside 1677 to 2262."""
    if value.unit == "ns":
        return value
    with suppress(ValueError, OverflowError):
        native = value.to_pydatetime()
        if native.tzinfo:
            # The driver sends UTC, which must be within the years 1 to 9999 too.
            native.astimezone(datetime.UTC)
        return native
    return value.isoformat()


def _decode_value(value: Any, stringified_kinds: set[str]) -> Any:
    """Return a Python value. Adds to `stringified_kinds` each kind of value that became text."""
    if isinstance(value, time.Time | time.DateTime) and (nanoseconds := value.nanosecond % 1000):
        if isinstance(value, time.DateTime) and pd.Timestamp.min.year < value.year < 2262:
            return pd.Timestamp(value.to_native()) + pd.Timedelta(nanoseconds, "ns")
        stringified_kinds.add("Times with nanoseconds")
        return value.iso_format()
    if isinstance(value, time.Date | time.Time | time.DateTime):
        return value.to_native()
    if isinstance(value, time.Duration):
        if not value.months:
            with suppress(ValueError, OverflowError):
                return pd.Timedelta(
                    days=value.days, seconds=value.seconds, nanoseconds=value.nanoseconds
                )
        stringified_kinds.add("Durations in months, or of centuries,")
        return value.iso_format()
    if isinstance(value, list | spatial.Point):
        return [_decode_value(item, stringified_kinds) for item in value]
    if isinstance(value, dict | graph.Entity):
        return {key: _decode_value(item, stringified_kinds) for key, item in value.items()}
    if hasattr(value, "raw_data"):
        return _decode_structure(value, stringified_kinds)
    return value


def _decode_structure(value: Any, stringified_kinds: set[str]) -> Any:
    """Decode a Bolt structure that the driver rejected, such as a date after the year 9999."""
    if isinstance(value.raw_data, list | dict):
        return _decode_value(_unwrap_value(value), stringified_kinds)
    tag, fields = value.raw_data.tag, value.raw_data.fields
    if tag in (b"N", b"R"):
        return _decode_value(fields[2 if tag == b"N" else 4], stringified_kinds)
    if tag not in (b"D", b"d", b"I", b"i"):
        raise DatabaseError(f"The Neo4j driver cannot decode a value: {value.error}")
    stringified_kinds.add("Dates outside the years 1 to 9999, or in an unknown time zone,")
    text = str(np.datetime64(fields[0], "D" if tag == b"D" else "s"))
    year, month_and_day = text[0] + text[1:].partition("-")[0], text[1:].partition("-")[2]
    text = f"{int(year):{'04' if 0 <= int(year) <= 9999 else '+05'}}-{month_and_day}"
    if tag == b"D":
        return text
    fraction = f".{fields[1]:09}" if fields[1] else ""
    zone = "" if tag == b"d" else "Z"
    return f"{text}{fraction}{zone}"
