"""GeoJSON feature collections, and JSON lists of records."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
lazy from shapely.geometry import shape

from ..errors import InputError
from ..schema import names, roles
from ..schema.crs import WGS84, format_crs
from ..schema.table import Record, Table


def open_json(path: Path, text: str) -> list[Table]:
    """Return the tables in a JSON document. Lines are a separate table from other features.

    Raises `InputError` if it is neither a FeatureCollection nor a list of records.
    """
    content = json.loads(text)
    if isinstance(content, list) and all(isinstance(record, dict) for record in content):
        return [Table.from_records(content, str(path), row_unit="record")]
    if isinstance(content, dict) and content.get("type") == "Topology":
        raise InputError(f"{path} is TopoJSON, which is not read. Convert it to GeoJSON.")
    if not isinstance(content, dict) or "features" not in content:
        raise InputError(f"{path} is neither a GeoJSON FeatureCollection nor a list of records.")
    nodes: dict[int, Record] = {}
    edges: dict[int, Record] = {}
    for number, feature in enumerate(content["features"], 1):
        geometry, properties = feature.get("geometry"), feature.get("properties") or {}
        is_edge = "LineString" in geometry["type"] if geometry else _describes_edge(properties)
        (edges if is_edge else nodes)[number] = feature
    # RFC 7946 allows only WGS 84, but GDAL still writes other systems, and names them.
    crs_properties = (content.get("crs") or {}).get("properties") or {"name": WGS84}
    crs = format_crs(crs_properties.get("name") or crs_properties.get("code"))
    metadata = content.get("erg")
    tables = [_create_table(str(path), layer, crs) for layer in (nodes, edges) if layer]
    return [replace(table, metadata=metadata) for table in tables[:1]] + tables[1:]


def _create_table(name: str, features: dict[int, Any], crs: str | None) -> Table:
    records, geometries = {}, []
    for number, feature in features.items():
        properties, geometry = feature.get("properties") or {}, feature.get("geometry")
        if "id" in feature and not any(names.normalize_name(key) in names.ID for key in properties):
            properties["id"] = feature["id"]
        if "geometry" in properties:
            properties[names.get_unused_name("geometry", properties)] = properties.pop("geometry")
        records[number] = properties
        geometries.append(shape(geometry) if geometry else None)
    frame = Table.from_records(records, name).read_frame()
    frame["geometry"] = pd.Series(geometries, index=frame.index, dtype=object)
    return Table.from_frame(frame, name, row_unit="feature", geometry_column="geometry", crs=crs)


def _describes_edge(properties: Record) -> bool:
    """Whether a feature without a geometry is an edge, and not a node without a location."""
    has_endpoints = roles.find_conventional_endpoints(properties, "A feature") is not None
    return has_endpoints and "id" not in properties
