"""Geometry columns, expanded into one numeric column for each axis."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy import shapely

from ..arrays import Floats
from ..space import Space
from . import names
from .crs import WGS84, format_crs, is_geographic
from .table import Table, format_value
from .values import MISSING_MARKERS

type Geometries = NDArray[np.object_]

_COORDINATE_LIST = re.compile(r"(?:POINT\s*Z?\s*)?[(\[]([^()\[\]:]+)[)\]]", re.I)
_NEO4J_FIELD = re.compile(r"(\w+)[\"']?\s*:\s*[\"']?([^,}\"'\s]+)")
_NEO4J_DEGREES = re.compile(r"latitude|wgs-84|srid\W+(4326|4979)\b", re.I)
_EWKT_PREFIX = re.compile(r"SRID=(\d+);", re.I)
_NONE = np.array(None)
_LINE_TYPE_IDS = (1, 5)


def parse_geometries(values: pd.Series) -> Geometries:
    """Return Shapely geometries for Shapely, WKB, hex WKB, (E)WKT or GeoJSON values, else None."""
    cells = np.array(values.to_numpy(object, na_value=None))
    first = _find_first_value(cells)
    if isinstance(first, str):
        cells = np.array([_EWKT_PREFIX.sub("", c) if isinstance(c, str) else None for c in cells])
        cells = cells.astype(object)
        if re.fullmatch("[0-9a-fA-F]+", first):
            return shapely.from_wkb(cells, on_invalid="ignore")
        parse = shapely.from_geojson if first.startswith("{") else shapely.from_wkt
        return parse(cells, on_invalid="ignore")
    if isinstance(first, bytes):
        return shapely.from_wkb(cells, on_invalid="ignore")
    return np.where(shapely.is_geometry(cells), cells, _NONE)


def expand_geometry_column(table: Table, column: str) -> tuple[Table, list[str]] | None:
    """Return `table` with the columns `column.x`, `column.y`, ... and their names.

    A geometry other than a point is located at its centroid, and `column` then holds Shapely
    geometries; otherwise it is all null. Returns None if `column` holds no geometries.
    Reading the table raises `InputError` for a malformed value.
    """
    sample = table.sample[column]
    first = _find_first_value(sample.to_numpy(object, na_value=None))
    (first_geometry,) = parse_geometries(pd.Series([first], dtype=object))
    is_shapely = first is None or first_geometry is not None
    if first_geometry is not None:
        dimension = 3 if first_geometry.geom_type == "Point" and first_geometry.has_z else 2
    else:
        dimension = len(_parse_coordinate_list(first))
    if not dimension and column != table.geometry_column:
        return None
    crs = table.crs or _infer_crs(column, first, first_geometry)
    is_spherical = is_geographic(crs)
    dimension = 2 if is_spherical else dimension or 2
    axes = [f"{names.strip_type_suffix(column)}.{axis}" for axis in Space.box(dimension).axes]

    def read_batches(_: Collection[str] | None) -> Iterator[pd.DataFrame]:
        for batch in table.read_batches(None):
            values, kept_geometries = batch[column], None
            if is_shapely:
                geometries = parse_geometries(values)
                coordinates = _compute_centroids(geometries, dimension, is_spherical)
                is_empty = shapely.is_empty(geometries)
                kept_geometries = np.where(shapely.get_type_id(geometries) > 0, geometries, _NONE)
            else:
                coordinates = _parse_coordinate_lists(values, dimension, is_spherical)
                is_empty = np.zeros(len(values), dtype=bool)
            for index in np.flatnonzero(~np.isfinite(coordinates).all(axis=1) & ~is_empty):
                if not _is_missing(values.iloc[index]):
                    raise table.create_row_error(
                        values.index[index],
                        f"{column} is {format_value(values.iloc[index])}, not a geometry or a "
                        f"point with {dimension} finite coordinates.",
                    )
            shapes = pd.Series(kept_geometries, index=batch.index, dtype=object)
            yield batch.assign(**{column: shapes}, **dict(zip(axes, coordinates.T, strict=True)))

    expanded = replace(
        table,
        columns=table.columns + axes,
        read_batches=read_batches,
        crs=crs,
        geometry_column=column,
    )
    return expanded, axes


def find_line_column(table: Table) -> str | None:
    """Return the geometry column of `table` if its first geometry is a line, or None."""
    column = table.geometry_column or table.find_column(names.GEOMETRY)
    if column is None:
        return None
    type_ids = shapely.get_type_id(parse_geometries(table.sample[column].dropna().head(10)))
    type_ids = type_ids[type_ids >= 0]
    return column if len(type_ids) and type_ids[0] in _LINE_TYPE_IDS else None


def get_line_endpoints(values: pd.Series) -> tuple[Floats, Floats]:
    """Return the first and the last vertex of each line, as (x, y); NaN if it has none."""
    geometries = parse_geometries(values)
    vertices = np.vstack([shapely.get_coordinates(geometries), [np.nan, np.nan]])
    counts = shapely.get_num_coordinates(geometries)
    stops = np.cumsum(counts)
    return vertices[np.where(counts, stops - counts, -1)], vertices[np.where(counts, stops - 1, -1)]


def _compute_centroids(geometries: Geometries, dimension: int, is_spherical: bool) -> Floats:
    points = geometries.copy()
    is_extended = shapely.get_type_id(geometries) > 0
    points[is_extended] = shapely.centroid(geometries[is_extended])
    if is_spherical:
        west, _, east, _ = shapely.bounds(geometries).T
        for index in np.flatnonzero(east - west > 180):
            # A geometry that is cut at the antimeridian is contiguous in longitudes 0 to 360.
            shifted = shapely.transform(
                geometries[index], lambda xy: xy + (xy[:, :1] < 0) * (360, 0)
            )
            if shifted.bounds[2] - shifted.bounds[0] < 180:
                centroid = shifted.centroid
                points[index] = shapely.Point((centroid.x + 180) % 360 - 180, centroid.y)
    coordinates = np.full((len(points), dimension), np.nan)
    values, indices = shapely.get_coordinates(points, include_z=dimension == 3, return_index=True)
    coordinates[indices] = values
    return coordinates


def _parse_coordinate_lists(values: pd.Series, dimension: int, is_spherical: bool) -> Floats:
    coordinates = np.full((len(values), dimension), np.nan)
    for index, value in enumerate(values.tolist()):
        point = _parse_coordinate_list(value)[: 2 if is_spherical else None]  # Height is ignored.
        if len(point) == dimension:
            coordinates[index] = point
    return coordinates


def _parse_coordinate_list(value: Any) -> list[float]:
    """Return the coordinates of a sequence or a Neo4j point, also as text; else an empty list."""
    try:
        if isinstance(value, str):
            match = _COORDINATE_LIST.fullmatch(value)
            value = (
                match[1].replace(",", " ").split() if match else dict(_NEO4J_FIELD.findall(value))
            )
        if isinstance(value, dict):
            axes = ("longitude", "latitude") if "latitude" in value else "xyz"[: 2 + ("z" in value)]
            value = [value[axis] for axis in axes]
        return [] if isinstance(value, bytes) else [float(each) for each in value]
    except KeyError, TypeError, ValueError:
        return []


def _infer_crs(column: str, value: Any, geometry: Any) -> str | None:
    """Return the CRS that a Neo4j point, its column header, EWKT or EWKB declares."""
    text = value if isinstance(value, str) else str(value) if isinstance(value, dict) else ""
    if _NEO4J_DEGREES.search(f"{column} {text} srid={getattr(value, 'srid', '')}"):
        return WGS84
    match = _EWKT_PREFIX.match(text)
    srid = int(match[1]) if match else int(shapely.get_srid(geometry))
    return format_crs(srid) if srid > 0 else None


def _find_first_value(values: NDArray[np.object_]) -> Any:
    return next((value for value in values if not _is_missing(value)), None)


def _is_missing(value: Any) -> bool:
    return value in MISSING_MARKERS if isinstance(value, str) else pd.isna(value) is True
