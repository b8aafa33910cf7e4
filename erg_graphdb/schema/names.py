"""The conventional names of columns, and the normalization under which they are compared."""

import re
from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import lru_cache

from ..errors import InputError

# Every name here is normalized. Earlier entries take precedence.
ID = ("id", "nodeid", "node", "vertexid", "vertex", "osmid")
ID_FALLBACKS = ("name", "code", "key", "label", "index")
ENDPOINTS = (
    ("source", "target"),
    ("from", "to"),
    ("src", "dst"),
    ("src", "dest"),
    ("src", "tgt"),
    ("src", "trg"),
    ("source", "destination"),
    ("source", "dest"),
    ("origin", "destination"),
    ("origin", "dest"),
    ("start", "end"),
    ("node1", "node2"),
    ("id1", "id2"),
    ("u", "v"),
    ("a", "b"),
    ("i", "j"),
    ("bin1", "bin2"),
    ("orig", "dest"),
    ("pickup", "dropoff"),
    ("departure", "arrival"),
    ("caller", "callee"),
)
ENDPOINT_SUFFIXES = ("", "id", "node", "nodeid")
ENDPOINT_NAMES = tuple(
    name + suffix for pair in ENDPOINTS for name in pair for suffix in ENDPOINT_SUFFIXES
)
# These mark an endpoint only as one word of a longer name: `h_geocode`, `PULocationID`, `lat1`.
ENDPOINT_WORDS = (("home", "work"), ("h", "w"), ("o", "d"), ("pu", "do"), ("1", "2"))
WEIGHT = ("weight", "weights")
QUANTITY_WORDS = {"count", "counts", "flow", "flows", "trips", "volume", "value", "weight"}
QUANTITY_WORDS |= {"n", "total", "freq", "frequency"}
QUANTITY_WORDS |= {"calls", "rides", "journeys", "passengers", "commuters"}
QUANTITY_QUALIFIERS = {"num", "number", "no", "of", "sum", "trip", "call", "ride", "edge", "link"}
TIME_WORDS = {"time", "timestamp", "date", "datetime", "epoch", "at", "ts", "t"}
TIME_WORDS |= {"year", "month", "week", "day", "hour", "minute"}
KEY_WORDS = ("id", "code", "geocode", "number", "no", "key")
LATITUDE = ("latitude", "lat")
LONGITUDE = ("longitude", "lon", "lng", "long")
X, Y, Z = ("x", "easting"), ("y", "northing"), ("z",)
GEOMETRY = (
    *("geometry", "location", "pos", "position", "point", "coordinates", "coords"),
    *("wkt", "geom", "thegeom"),
)
CHROMOSOME = ("chrom", "chr", "chromosome")
TOTALS = ("total", "totals", "grand total")
CONVENTIONAL = frozenset(ID + ENDPOINT_NAMES + WEIGHT + LATITUDE + LONGITUDE + X + Y + Z + GEOMETRY)

# neo4j-admin and Neptune headers: `lat:double`, `personId:ID(People)`, `:START_ID`, `~from`.
_TYPED_HEADER = re.compile(
    r"(?P<name>.*?):(?P<type>id|start_id|end_id|label|type|ignore|string|char|bool|boolean|byte"
    r"|short|int|long|float|double|point|duration|(local)?(date|time|datetime))"
    r"(\(.*\))?(\[\])?(\{.*\})?",
    re.I,
)
_DECLARED_ROLES = {"id": "id", "start_id": "source", "end_id": "target"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W_]+")
# Words that add nothing to an axis name: `x_coord`, `Pos X`, `x (mm)`.
_AXIS_QUALIFIERS = {"coord", "coordinate", "pos", "position", "m", "km", "mm", "um", "µm", "px"}
_MAX_FORMATTED_NAMES = 20


def strip_type_suffix(column: str) -> str:
    """Return a column name without the type or the `~` that a bulk loader's header adds."""
    if match := _TYPED_HEADER.fullmatch(column):
        return match["name"] or match["type"].lower()
    return column.removeprefix("~") or column


def get_declared_type(column: str) -> str | None:
    """Return the type that a bulk loader's header declares, in lower case, or None."""
    match = _TYPED_HEADER.fullmatch(column)
    return match["type"].lower() if match else None


@lru_cache(maxsize=1 << 14)
def split_words(column: str) -> tuple[str, ...]:
    """Return the lower-case words of a name.

    >>> split_words("PULocationID"), split_words("start_lat2:double")
    (('pu', 'location', 'id'), ('start', 'lat', '2'))
    """
    return tuple(word.lower() for word in _WORD.findall(strip_type_suffix(column)))


@lru_cache(maxsize=1 << 14)
def normalize_name(column: str) -> str:
    """Return a name without letter case, punctuation, declared type and axis qualifiers."""
    if role := _DECLARED_ROLES.get(get_declared_type(column) or ""):
        return role
    words = split_words(column)
    significant = [word for word in words if word not in _AXIS_QUALIFIERS]
    if len(significant) == 1 and significant[0] in X + Y + Z:
        return significant[0]
    return re.sub(r"^([xyz])(coord|pos)$", r"\1", "".join(words))


def find_column(columns: Collection[str], keys: Iterable[str], table_name: str) -> str | None:
    """Return the column whose normalized name is the first of `keys` that occurs, or None.

    A column with a declared role, or else one spelled exactly as the key, wins a tie.
    Raises `InputError` if a tie remains.
    """
    for key in keys:
        matches = [column for column in columns if normalize_name(column) == key]
        declared = [
            column
            for column in matches
            if column.startswith("~") or get_declared_type(column) in _DECLARED_ROLES
        ]
        matches = declared or ([key] if key in matches else matches)
        if len(matches) > 1:
            raise InputError(
                f"{table_name} has several {key} columns: {format_names(matches)}. "
                "Rename all but one, or name it exactly in an option."
            )
        if matches:
            return matches[0]
    return None


def get_unused_name(name: str, used_names: Collection[str]) -> str:
    """Return `name`, with `_original` appended until it is not in `used_names`."""
    while name in used_names:
        name += "_original"
    return name


def make_unique_names(labels: Iterable[Hashable], table_name: str) -> list[str]:
    """Return the labels as distinct text; a blank one becomes `column_N`.

    Raises `InputError` if a conventional name is repeated, since its role would be ambiguous.
    """
    columns: dict[str, None] = {}
    for number, label in enumerate(labels, 1):
        name = str(label) or f"column_{number}"
        if name in columns and normalize_name(name) in CONVENTIONAL:
            raise InputError(f"{table_name} has two columns named {name!r}. Rename or remove one.")
        while name in columns:
            name = f"{name}_{number}"
        columns[name] = None
    return list(columns)


def format_names(columns: Sequence[str]) -> str:
    """Return quoted names for a message, truncated in number and length."""
    omitted_count = len(columns) - _MAX_FORMATTED_NAMES
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(repr(column[:40]) for column in columns[:_MAX_FORMATTED_NAMES]) + suffix
