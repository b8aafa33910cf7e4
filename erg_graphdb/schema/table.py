"""A table from any source, read in batches, and the options that assign roles to its columns."""

import json
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Self, TypedDict

import numpy as np
import pandas as pd
import pyarrow as pa

from ..errors import InputError
from . import names
from .crs import format_crs

type Record = dict[str, Any]
type BatchReader = Callable[[Collection[str] | None], Iterator[pd.DataFrame]]
type Unlocated = Literal["refuse", "keep"]

SAMPLE_ROW_COUNT = 1000


class Options(TypedDict, total=False):
    """Column roles that the names do not determine. None is the same as not given."""

    id: str | None
    source: str | None
    target: str | None
    weight: str | bool | None
    """A column; True to count the rows of each pair; False for an unweighted graph."""
    coordinates: str | Sequence[str] | None
    latitude: str | None
    longitude: str | None
    crs: Any
    period: float | Sequence[float] | None
    chromosome: str | None
    decimal: Literal[".", ","] | None
    invalid_edges: Literal["error", "drop"] | None


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    read_batches: BatchReader
    """Yields one batch or more with at least the given columns (None: all), indexed by row."""
    row_unit: str = "row"
    """What messages call a row. With "index", the batches have the user's own index."""
    is_untyped: bool = False
    """The format has no types, so text that spells numbers means numbers."""
    types: Mapping[str, str] = field(default_factory=dict)
    """The columns of an untyped table that are declared to be "text" or "float"."""
    may_group_with_points: bool = False
    """`1.200` among integers could be twelve hundred, as in files delimited by semicolons."""
    crs: str | None = None
    """The declared coordinate reference system of the geometries, or of x and y."""
    is_planar: bool = False
    """The source states that x and y are not degrees, as a drawing does."""
    geometry_column: str | None = None
    """The column that the source declares to be the geometry."""
    index_column: str | None = None
    """The column that holds the index of a DataFrame."""
    metadata: Mapping[str, Any] | None = None
    """The `space` and `origin` of a graph that this package wrote."""
    first_row: list[str] | None = None
    """The first complete row, if it could be data and not a header."""
    headerless: Table | None = None
    """The table in that case, with the columns `column_1`, `column_2`, ..."""

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, name: str, **fields: Any) -> Self:
        """Wrap `frame` as one batch. Raises `InputError` if a conventional name is repeated."""
        columns = names.make_unique_names(frame.columns, name)
        if columns != frame.columns.tolist():
            frame = frame.set_axis(columns, axis=1)
        return cls(name, columns, lambda _: iter([frame]), **fields)

    @classmethod
    def from_user_frame(cls, frame: pd.DataFrame, name: str) -> Self:
        """Wrap a DataFrame or GeoDataFrame; a named or textual index becomes a column.

        Raises `InputError` if `frame` is not a DataFrame.
        """
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"{name} must be a DataFrame, not a {type(frame).__name__}.")
        fields: dict[str, Any] = {"row_unit": "index"}
        if getattr(frame, "active_geometry_name", None) in frame.columns:
            fields |= {"geometry_column": frame.geometry.name, "crs": format_crs(frame.crs)}
        index, frame = frame.index, pd.DataFrame(frame).copy(deep=False)
        for level, label in enumerate(index.names):
            if label is None and index.inferred_type == "string":
                label = "index"
            if label is not None and label not in frame.columns:
                frame = frame.set_axis(frame.columns.astype(object), axis=1)
                frame[label] = index.get_level_values(level)
                fields["index_column"] = str(label)
        return cls.from_frame(frame, name, **fields)

    @classmethod
    def from_records(
        cls, records: list[Record] | dict[int, Record], name: str, **fields: Any
    ) -> Self:
        """Wrap parsed records, in a list or by row number. Nested values become JSON text."""
        rows = records if isinstance(records, dict) else dict(enumerate(records, 1))
        keys = dict.fromkeys(key for record in rows.values() for key in record)
        frame = pd.DataFrame(
            {key: _create_column([record.get(key) for record in rows.values()]) for key in keys},
            index=list(rows),
        )
        return cls.from_frame(frame, name, **fields)

    @cached_property
    def sample(self) -> pd.DataFrame:
        """The first rows, from which column roles are inferred."""
        return next(self.read_batches(None)).head(SAMPLE_ROW_COUNT)

    def read_frame(self) -> pd.DataFrame:
        """Return every row."""
        return pd.concat(list(self.read_batches(None)))

    def describe_row(self, row: Hashable) -> str:
        """Return the location of the row with the index label `row`, for a message."""
        return f"{self.name}, {self.row_unit} {format_value(row)}"

    def create_row_error(self, row: Hashable, problem: str) -> InputError:
        """Return the error for a `problem` in the row with the index label `row`."""
        return InputError(f"{self.describe_row(row)}: {problem}")

    def create_missing_error(self, missing: str, advice: str) -> InputError:
        """Return the error for something `missing`, with the columns that do exist."""
        columns = names.format_names(self.columns)
        content = f"its columns are {columns}" if columns else "it is empty"
        return InputError(f"{self.name} has no {missing}; {content}. {advice}")

    def find_column(self, keys: Iterable[str]) -> str | None:
        """Return the column with the first of these normalized names, or None."""
        return names.find_column(self.columns, keys, self.name)

    def find_named_column(self, name: str) -> str | None:
        """Return the column called `name`, in any letter case and punctuation, or None."""
        name = str(name)
        return name if name in self.columns else self.find_column([names.normalize_name(name)])

    def get_named_column(self, name: str, option: str) -> str:
        """Return the column that `option` names. Raises `InputError` if there is none."""
        if column := self.find_named_column(name):
            return column
        raise self.create_missing_error(f"column {name!r}", f"Check the option {option}.")


def validate_options(options: Options) -> None:
    """Raise `TypeError` for an unknown option, and `InputError` for an invalid value."""
    if unknown := set(options) - set(Options.__annotations__):
        raise TypeError(f"Unknown option {min(unknown)!r}.")
    for option, allowed in {"decimal": (".", ","), "invalid_edges": ("error", "drop")}.items():
        if (value := options.get(option)) not in (None, *allowed):
            raise InputError(f"{option} must be {allowed[0]!r} or {allowed[1]!r}; got {value!r}.")


def split_option(value: str | Sequence[str] | None) -> list[str]:
    """Return the names in an option that is a sequence or comma-separated text."""
    if isinstance(value, str):
        return [name.strip() for name in value.split(",")]
    return [] if value is None else [str(name) for name in value]


def format_value(value: Any) -> str:
    """Return the truncated `repr` of a value, for a message."""
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def _create_column(values: list[Any]) -> Any:
    if {type(value) for value in values} & {list, tuple, dict}:
        values = [json.dumps(v) if isinstance(v, list | tuple | dict) else v for v in values]
    try:
        return pd.arrays.ArrowExtensionArray(pa.array(values))
    except pa.ArrowException, OverflowError:  # Mixed types, or integers past 64 bits.
        return _create_column([value if value is None else str(value) for value in values])
