"""Which node properties hold the position. Points are handled here, and the rest by `schema`."""

from collections.abc import Mapping, Sequence

from ..errors import InputError
from ..schema.positions import create_space
from ..schema.roles import infer_coordinate_columns, resolve_coordinate_columns
from ..space import Space
from .graph_schema import Location

type PropertyTypes = Mapping[str, set[str]]
"""The Cypher types of each property."""

_GEOGRAPHIC_SYSTEMS = {"wgs-84", "wgs-84-3d"}
_CARTESIAN_DIMENSIONS = {"cartesian": 2, "cartesian-3d": 3}


def infer_location_properties(property_types: PropertyTypes, label: str) -> list[str]:
    """Return the one point property, or else the coordinate properties, or else an empty list.

    Raises `InputError` if there are several candidates.
    """
    points = sorted(name for name, types in property_types.items() if "POINT" in types)
    if len(points) > 1:
        raise InputError(
            f"The {label!r} nodes have several locations: {', '.join(map(repr, points))}. Choose "
            "with `location`."
        )
    if points:
        return points
    coordinates = infer_coordinate_columns(sorted(property_types), f"The label {label!r}")
    return list(coordinates.columns) if coordinates else []


def resolve_location(
    property_types: PropertyTypes, geographic: bool | None, period: float | Sequence[float] | None
) -> tuple[Location, Space]:
    """Return the location that the properties in `property_types` hold, and its space.

    A point's type is the name of its coordinate system. Raises `InputError` unless the values are
    numbers or points of one system, consistent with `geographic` and `period`.
    """
    names, types = list(property_types), set().union(*property_types.values())
    is_geographic = types <= _GEOGRAPHIC_SYSTEMS
    if len(names) == 1 and (
        is_geographic or (len(types) == 1 and types <= {*_CARTESIAN_DIMENSIONS})
    ):
        if geographic not in (None, is_geographic):
            raise InputError(
                f"geographic={geographic} contradicts the points in {names[0]!r}, which are "
                f"{min(types)}."
            )
        dimension = _CARTESIAN_DIMENSIONS.get(min(types), 2)
        location = Location(point=names[0], has_height="wgs-84-3d" in types)
        return location, create_space(dimension, is_geographic, period)
    if not types <= {"INTEGER", "FLOAT", "STRING"}:
        raise InputError(
            "A location is numbers, or points of one coordinate system; "
            f"{', '.join(map(repr, names))} holds {' and '.join(sorted(types)).lower()}."
        )
    coordinates = resolve_coordinate_columns(names)
    names = list(coordinates.columns)
    is_geographic = coordinates.is_geographic if geographic is None else geographic
    if is_geographic and len(names) != 2:
        raise InputError(f"Geographic coordinates are a latitude and a longitude; got {names}.")
    if is_geographic and [name.lower() for name in names] == ["x", "y"]:
        names.reverse()
    location = Location(coordinates=tuple(names), is_textual="STRING" in types)
    return location, create_space(len(names), is_geographic, period)
