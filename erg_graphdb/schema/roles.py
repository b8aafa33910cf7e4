"""The roles of columns or database properties, inferred from their names."""

from collections.abc import Collection, Iterator, Sequence
from itertools import count, takewhile
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from . import names

COORDINATE_ADVICE = (
    "Nodes need x[, y[, z]] or latitude and longitude; name other columns with the option "
    "coordinates, or with latitude and longitude."
)
# Unix times from 1990 to 2100, in seconds.
_UNIX_TIME_RANGE = (6.3e8, 4.1e9)
_AXIS_WORDS = frozenset(names.LATITUDE + names.LONGITUDE + names.X + names.Y + names.Z)


class CoordinateColumns(NamedTuple):
    columns: list[str]
    """In the order of `Space.axes`: latitude before longitude, or x before y."""
    is_geographic: bool


def rank_id_columns(columns: Collection[str]) -> list[list[str]]:
    """Return the columns whose names suggest a node id, in tiers from most to least likely.

    >>> rank_id_columns(["name", "stop_id", "zone_id", "x"])
    [['stop_id', 'zone_id'], ['name']]
    """
    tiers = [[c for c in columns if names.normalize_name(c) == key] for key in names.ID]
    tiers += [
        [c for c in columns if names.split_words(c)[-2:] == ("node", "id")],
        [c for c in columns if names.split_words(c)[-1:] == ("id",)],
        [c for c in columns if names.normalize_name(c) in names.ID_FALLBACKS],
    ]
    return [tier for tier in tiers if tier]


def find_conventional_endpoints(columns: Collection[str], table_name: str) -> list[str] | None:
    """Return the source and target columns with names such as `from, to` or `u, v`, or None."""
    keys = set(map(names.normalize_name, columns))
    for pair in names.ENDPOINTS:
        for suffix in names.ENDPOINT_SUFFIXES:
            if keys.issuperset(name + suffix for name in pair):
                return [names.find_column(columns, [n + suffix], table_name) or "" for n in pair]
    return None


def rank_endpoint_columns(columns: Collection[str], table_name: str) -> list[list[str]]:
    """Return every pair of columns that could be [source, target], the most likely first.

    >>> rank_endpoint_columns(["end_stop", "end_stop_id", "start_stop", "start_stop_id"], "trips")
    [['start_stop_id', 'end_stop_id'], ['start_stop', 'end_stop']]
    """
    conventional = find_conventional_endpoints(columns, table_name)
    pairs = [
        pair
        for pair in _pair_by_endpoint_word(columns)
        if pair != conventional
        and not set(names.split_words(pair[0])) & (names.TIME_WORDS | _AXIS_WORDS | {"column"})
    ]
    pairs.sort(key=lambda pair: not has_key_name(pair[0]))
    return [conventional, *pairs] if conventional else pairs


def has_key_name(column: str) -> bool:
    """Return whether a word of the name, such as `id` or `code`, marks an identifier."""
    return any(word in names.KEY_WORDS for word in names.split_words(column))


def could_be_quantity(column: str) -> bool:
    """Return whether a name is not that of an identifier, a label, a time or a coordinate."""
    words = set(names.split_words(column))
    is_excluded = has_key_name(column) or words & (names.TIME_WORDS | _AXIS_WORDS | {"community"})
    return not is_excluded or bool(find_weight_candidates([column]))


def find_weight_candidates(columns: Collection[str]) -> list[str]:
    """Return the columns named `weight` or, without one, those named like a flow quantity.

    >>> find_weight_candidates(["Count", "n_trips", "count_year", "trip", "distance"])
    ['Count', 'n_trips']
    """
    if exact := [column for column in columns if names.normalize_name(column) in names.WEIGHT]:
        return exact
    return [
        column
        for column in columns
        if (words := set(names.split_words(column)) - names.QUANTITY_QUALIFIERS)
        and words <= names.QUANTITY_WORDS
    ]


def infer_weight_column(numeric_columns: Collection[str], table_name: str) -> str | None:
    """Return the one of `numeric_columns` that holds edge weights, or None.

    Raises `InputError` if several could.
    """
    candidates = find_weight_candidates(numeric_columns)
    if exact := names.find_column(candidates, names.WEIGHT, table_name):
        return exact
    return select_weight_column(candidates, table_name)


def select_weight_column(candidates: Sequence[str], table_name: str) -> str | None:
    """Return the only candidate, or None. Raises `InputError` if there are several."""
    if len(candidates) > 1:
        raise InputError(
            f"{table_name}: any of {names.format_names(candidates)} could be the weight. Name one "
            "with the option weight, count the rows with weight=True (--count-rows), or use "
            "weight=False (--unweighted)."
        )
    return candidates[0] if candidates else None


def is_timestamp_like(values: Floats) -> bool:
    """Return whether all `values` but NaN are Unix times (s, ms, µs or ns), or yyyymmdd dates."""
    values = values[np.isfinite(values)]
    if not len(values):
        return False
    low, high = values.min(), values.max()
    start, stop = _UNIX_TIME_RANGE
    if any(start * scale <= low and high <= stop * scale for scale in (1, 1e3, 1e6, 1e9)):
        return True
    for scale in (1, 1e4, 1e6):  # The date may be followed by hhmm or hhmmss.
        dates = values // scale
        month, day = dates // 100 % 100, dates % 100
        is_date = (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
        if 1900e4 * scale <= low and high < 2100e4 * scale and is_date.all():
            return True
    return False


def infer_coordinate_columns(columns: Collection[str], table_name: str) -> CoordinateColumns | None:
    """Return the columns that hold a node's position, or None if no name suggests one.

    Raises `InputError` if there are several candidates, or if an axis is missing.
    """
    if coordinates := find_coordinate_pair(columns, table_name):
        return coordinates
    latitude, longitude, x, y, z = _find_axes(columns, table_name)
    # Half a pair is a missing column, never a graph on a line.
    halves = [(latitude, "longitude"), (longitude, "latitude"), (y, "x"), (x and z, "y")]
    for present, absent in halves:
        if present:
            raise InputError(
                f"{table_name} has no {absent!r} column to go with {present!r}; its columns are "
                f"{names.format_names(list(columns))}. {COORDINATE_ADVICE}"
            )
    if x:
        return CoordinateColumns([x], False)
    axes = (names.find_column(columns, [f"x{axis}"], table_name) or "" for axis in count(1))
    if len(numbered := list(takewhile(bool, axes))) >= 2:
        return CoordinateColumns(numbered, False)
    if len(pairs := _pair_axis_columns(columns, names.LATITUDE, names.LONGITUDE)) > 1:
        raise InputError(
            f"{table_name} has several locations: {'; '.join(map(names.format_names, pairs))}. "
            "Choose one with the options latitude and longitude."
        )
    return None


def find_coordinate_pair(columns: Collection[str], table_name: str) -> CoordinateColumns | None:
    """Return latitude and longitude, or x, y[, z], if the names give a complete set."""
    latitude, longitude, x, y, z = _find_axes(columns, table_name)
    if latitude and longitude:
        return CoordinateColumns([latitude, longitude], True)
    if x and y:
        return CoordinateColumns([x, y, z] if z else [x, y], False)
    pair = _find_compound_degrees(columns)
    return CoordinateColumns(pair, True) if pair else None


def resolve_coordinate_columns(columns: Sequence[str]) -> CoordinateColumns:
    """Interpret columns that the user named: planar, unless they are a latitude and a longitude."""
    pair = _find_compound_degrees(columns) if len(columns) == 2 else None
    return CoordinateColumns(pair or list(columns), pair is not None)


def infer_endpoint_coordinates(
    columns: Collection[str], table_name: str
) -> tuple[CoordinateColumns, CoordinateColumns] | None:
    """Return the coordinate columns of an edge's source and of its target, or None.

    Raises `InputError` if there are several candidates.

    >>> [end.columns for end in infer_endpoint_coordinates(["x1", "y1", "x2", "y2"], "trips")]
    [['x1', 'y1'], ['x2', 'y2']]
    """
    for axes in ((names.LATITUDE, names.LONGITUDE), (names.X, names.Y)):
        positions = {pair[0]: pair for pair in _pair_axis_columns(columns, *axes)}
        pairs = list(_pair_by_endpoint_word(positions))
        if len(pairs) > 1:
            raise InputError(
                f"{table_name} has several locations for each endpoint: "
                f"{'; '.join(map(names.format_names, pairs))}. Choose with the options latitude "
                "and longitude, each as 'SOURCE_COLUMN,TARGET_COLUMN'."
            )
        if pairs:
            source, target = (positions[column] for column in pairs[0])
            is_geographic = axes[0] is names.LATITUDE
            return CoordinateColumns(source, is_geographic), CoordinateColumns(
                target, is_geographic
            )
    return None


def _find_axes(columns: Collection[str], table_name: str) -> list[str | None]:
    axes = (names.LATITUDE, names.LONGITUDE, names.X, names.Y, names.Z)
    return [names.find_column(columns, keys, table_name) for keys in axes]


def _find_compound_degrees(columns: Collection[str]) -> list[str] | None:
    """Return the only pair with names such as `stop_lat`, `Longitude (deg)` or `INTPTLAT`."""
    latitudes, longitudes = (
        [column for column in columns if set(names.split_words(column)) & set(keys)]
        for keys in (names.LATITUDE, names.LONGITUDE)
    )
    if len(longitudes) > 1:  # As with `long_name` beside `stop_lon`.
        longitudes = [column for column in longitudes if "long" not in names.split_words(column)]
    if len(latitudes) == len(longitudes) == 1:
        return latitudes + longitudes
    pairs = _pair_axis_columns(columns, names.LATITUDE, names.LONGITUDE)
    return pairs[0] if len(pairs) == 1 else None


def _pair_axis_columns(
    columns: Collection[str], first_keys: Sequence[str], second_keys: Sequence[str]
) -> list[list[str]]:
    """Return the pairs whose names differ only in the axis, as `home_lat` and `home_lng` do."""
    by_key = {"".join(names.split_words(column)): column for column in columns}
    pairs = {
        column: [column, by_key[other]]
        for key, column in by_key.items()
        for first in first_keys
        if first in (key if len(first) > 1 else names.split_words(column))
        for second in second_keys
        if (other := second.join(key.rsplit(first, 1))) in by_key
    }
    return list(pairs.values())


def _pair_by_endpoint_word(columns: Collection[str]) -> Iterator[list[str]]:
    """Yield the pairs whose names differ only in a word such as `start` and `end`."""
    by_words = {names.split_words(column): column for column in columns}
    for source_word, target_word in names.ENDPOINTS + names.ENDPOINT_WORDS:
        for words, column in by_words.items():
            if len(words) > 1 and source_word in words:
                other = tuple(target_word if word == source_word else word for word in words)
                if other in by_words:
                    yield [column, by_words[other]]
