"""Coordinate reference systems, through pyproj."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
lazy import pyproj
lazy import shapely

from ..arrays import Floats
from ..errors import InputError

WGS84 = "EPSG:4326"


def parse_crs(value: Any) -> pyproj.CRS:
    """Return the CRS for an authority code, WKT, PROJ text or PROJJSON.

    Raises `InputError` if PROJ does not recognize `value`.
    """
    try:
        return pyproj.CRS.from_user_input(value)
    except pyproj.exceptions.CRSError:
        raise InputError(
            f"{str(value)[:80]!r} is not a known coordinate reference system. Give one with the "
            "option crs, such as 'EPSG:4326'."
        ) from None


def format_crs(value: Any) -> str | None:
    """Return a CRS as an authority code or else as WKT; None if it is absent or unrecognized."""
    if value is not None:
        with suppress(InputError):
            crs = parse_crs(value)
            authority = crs.to_authority(min_confidence=100)
            return ":".join(authority) if authority else crs.to_wkt()
    return None


def is_geographic(crs: str | None) -> bool:
    """Return whether the horizontal axes of `crs` are longitude and latitude."""
    return crs is not None and parse_crs(crs).is_geographic


def uses_greenwich_degrees(crs: str) -> bool:
    """Return whether a geographic `crs` is in degrees from Greenwich, unlike EPSG:4807."""
    parsed = parse_crs(crs).geodetic_crs
    assert parsed is not None and parsed.prime_meridian is not None
    return parsed.prime_meridian.longitude == 0 and math.isclose(
        parsed.axis_info[0].unit_conversion_factor, math.pi / 180
    )


def transform_coordinates(coordinates: Floats, source_crs: str, target_crs: str) -> Floats:
    """Reproject rows of (x, y) or (longitude, latitude). Rows of NaN stay NaN."""
    transformer = pyproj.Transformer.from_crs(source_crs, target_crs, always_xy=True)
    transformed = np.column_stack(transformer.transform(*coordinates[:, :2].T.tolist()))
    return np.where(np.isnan(coordinates[:, :1]), np.nan, transformed)


def transform_geometries(geometries: Any, source_crs: str, target_crs: str) -> Any:
    """Reproject an array of Shapely geometries."""
    return shapely.transform(
        geometries, lambda coordinates: transform_coordinates(coordinates, source_crs, target_crs)
    )
