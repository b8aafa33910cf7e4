"""A graph as GIS layers: nodes, links and territories."""

import json
import warnings
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
lazy import pyarrow.parquet as pq
lazy import pyogrio

from ..arrays import Floats
from ..errors import InputError, emit_warning
from ..graph import SpatialGraph
from ..graph.territories import compute_territories, split_at_antimeridian
from ..schema import names
from ..schema.crs import WGS84, parse_crs, transform_coordinates, transform_geometries
from ..schema.geometry import Geometries, parse_geometries
from ..schema.networks import iterate_records
from ..space import Space
from . import paths
from .table_writing import to_arrow_table, to_scalar_columns
lazy from .vector import open_vector_layers

# By GEOS type id: the name, and the id and constructor of the multipart type.
_GEOMETRY_TYPES = {
    0: ("Point", 4, shapely.multipoints),
    1: ("LineString", 5, shapely.multilinestrings),
    3: ("Polygon", 6, shapely.multipolygons),
}


class Layer(NamedTuple):
    name: str
    frame: pd.DataFrame
    geometries: Geometries


def write_gis_layers(graph: SpatialGraph, path: Path) -> list[Path]:
    """Write the layers in the format that `path` names, and return the files.

    A GeoPackage holds all the layers; the other formats take one file each. Territories are
    written if the nodes have a `community` attribute.

    Raises `InputError` if the format cannot hold the graph's coordinates or ids.
    """
    extension = paths.get_extension(path)
    if extension == ".geojson":
        graph = _reproject_to_wgs84(graph)
    crs = graph.crs or (WGS84 if graph.space.kind == "sphere" else None)
    metadata = {"space": graph.space.to_record(), "origin": graph.origin}
    files = []
    for layer in _build_layers(graph):
        is_main = layer.name == "nodes"
        file = path if is_main or extension == ".gpkg" else paths.get_layer_path(path, layer.name)
        if extension == ".geojson":
            _write_geojson(layer, file, metadata if is_main else None)
        elif extension == ".geoparquet":
            _write_geoparquet(layer, file, crs, metadata if is_main else None)
        elif extension == ".gpkg":
            _write_with_gdal(layer, file, crs, metadata)
        else:  # A shapefile has no metadata, so its geometry alone gives the positions.
            axes = list(graph.space.axes[:3]) if is_main else []
            _write_with_gdal(layer._replace(frame=layer.frame.drop(columns=axes)), file, crs, None)
        files.append(file)
    if extension == ".shp":
        _validate_shapefile_ids(graph, path)
    return list(dict.fromkeys(files))


def _build_layers(graph: SpatialGraph) -> list[Layer]:
    nodes, links = graph.to_frames()
    coordinates = _get_map_coordinates(graph)
    geometries = np.where(graph.located, shapely.points(coordinates), np.array(None))
    if graph.geometry_column:
        shapes = parse_geometries(nodes.pop(graph.geometry_column))
        geometries = np.where(shapely.is_missing(shapes), geometries, shapes)
    layers = [Layer("nodes", nodes, geometries), Layer("links", links, _build_lines(graph))]
    if "community" in graph.attributes:
        labels = graph.attributes["community"].convert_dtypes()
        source, target = (labels.take(indices).reset_index(drop=True) for indices in graph.edges.T)
        links["source_community"], links["target_community"] = source, target
        links["community"] = source.where((source == target).fillna(False) & ~source.isin([-1]))
        territories = compute_territories(graph, labels)
        if len(territories):
            polygons = territories.pop("geometry").to_numpy()
            layers.append(Layer("territories", territories, polygons))
    return layers


def _get_map_coordinates(graph: SpatialGraph) -> Floats:
    """Return (longitude, latitude) within ±180, or the first three axes; y is 0 on a line."""
    if graph.space.kind == "sphere":
        latitudes, longitudes = graph.positions.T
        wrapped = np.where(np.abs(longitudes) > 180, (longitudes + 180) % 360 - 180, longitudes)
        return np.column_stack([wrapped, latitudes])
    return np.pad(graph.positions[:, :3], ((0, 0), (0, int(graph.space.dimension == 1))))


def _build_lines(graph: SpatialGraph) -> Geometries:
    lines = np.full(graph.edge_count, None)
    is_located = graph.located[graph.edges].all(axis=1)
    segments = _get_map_coordinates(graph)[graph.edges[is_located]]
    if graph.space.kind == "sphere":
        longitudes = segments[:, :, 0]
        is_crossing = np.ptp(longitudes, axis=1) > 180
        longitudes[is_crossing[:, None] & (longitudes < 0)] += 360
    lines[is_located] = shapely.linestrings(segments)
    return split_at_antimeridian(lines) if graph.space.kind == "sphere" else lines


def _reproject_to_wgs84(graph: SpatialGraph) -> SpatialGraph:
    if graph.space.kind == "sphere":
        return graph
    if graph.crs is None or graph.space.dimension < 2:
        raise InputError(
            "GeoJSON holds only latitude and longitude, and this graph is planar with no declared "
            "CRS. Write a .gpkg file, or read the graph with the option crs."
        )
    nodes = graph.to_frames()[0].drop(columns="id")
    nodes = nodes.rename(columns={c: names.get_unused_name(c, nodes) for c in Space.sphere().axes})
    if column := graph.geometry_column:
        nodes[column] = transform_geometries(parse_geometries(nodes[column]), graph.crs, WGS84)
    return replace(
        graph,
        positions=transform_coordinates(graph.positions, graph.crs, WGS84)[:, ::-1],
        space=Space.sphere(),
        attributes=nodes,
        origin=(graph.origin or {}) | {"crs": WGS84},
    )


def _write_geojson(layer: Layer, path: Path, metadata: dict[str, Any] | None) -> None:
    """GDAL's writer would round the floats."""
    frame = to_scalar_columns(layer.frame.replace([np.inf, -np.inf], np.nan))  # JSON has no inf.
    geometries = shapely.to_geojson(shapely.orient_polygons(layer.geometries))
    with path.open("w", encoding="utf-8") as file:
        members = f'"erg": {json.dumps(metadata)}, ' if metadata else ""
        file.write(f'{{"type": "FeatureCollection", {members}"features": [')
        for index, record in enumerate(iterate_records(frame)):
            geometry = geometries[index] or "null"
            properties = json.dumps(record, ensure_ascii=False)
            file.write(",\n" if index else "\n")
            file.write(f'{{"type": "Feature", "geometry": {geometry}, "properties": {properties}}}')
        file.write("\n]}\n")


def _write_geoparquet(
    layer: Layer, path: Path, crs: str | None, metadata: dict[str, Any] | None
) -> None:
    table, column, geometry_type = _append_geometry(to_arrow_table(layer.frame), layer.geometries)
    description = {
        "encoding": "WKB",
        "geometry_types": [] if geometry_type == "Unknown" else [geometry_type],
        "crs": crs and parse_crs(crs).to_json_dict(),
    }
    geo = {"version": "1.1.0", "primary_column": column, "columns": {column: description}}
    members = {"geo": json.dumps(geo), "erg": json.dumps(metadata)}
    pq.write_table(table.replace_schema_metadata(members), path)


def _write_with_gdal(
    layer: Layer, path: Path, crs: str | None, metadata: dict[str, Any] | None
) -> None:
    table = to_arrow_table(to_scalar_columns(layer.frame))
    columns: list[str] = []
    for column in table.column_names:
        columns.append(_get_unused_field_name(column, columns))
    table, column, geometry_type = _append_geometry(table.rename_columns(columns), layer.geometries)
    options = {"FID": _get_unused_field_name("fid", columns), "GEOMETRY_NAME": column}
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            pyogrio.write_arrow(
                table,
                path,
                layer=layer.name if metadata else None,
                geometry_name=column,
                geometry_type=geometry_type,
                crs=crs,
                dataset_metadata=metadata and {"erg": json.dumps(metadata)},
                layer_options=options if metadata else None,
                # GDAL before 3.7 warns about later versions of the standard.
                dataset_options={"VERSION": "1.3"} if metadata else None,
            )
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
            raise InputError(f"{path.name} could not be written ({error}).") from error
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        if "'crs' was not provided" not in message:
            emit_warning(f"{path.name}: {message}")


def _append_geometry(table: pa.Table, geometries: Geometries) -> tuple[pa.Table, str, str]:
    """Return `table` with a WKB column of one geometry type, the column's name and the type."""
    type_ids = shapely.get_type_id(geometries)
    present_ids, geometry_type = set(type_ids[type_ids >= 0].tolist()), "Unknown"
    for type_id, (name, multipart_id, collect) in _GEOMETRY_TYPES.items():
        if present_ids == {type_id}:
            geometry_type = name
        elif multipart_id in present_ids and present_ids <= {type_id, multipart_id}:
            geometry_type, geometries = f"Multi{name}", geometries.copy()
            is_single = type_ids == type_id
            geometries[is_single] = collect(geometries[is_single, None])
    if geometry_type != "Unknown" and shapely.has_z(geometries).any():
        geometry_type += " Z"
    column = _get_unused_field_name("geometry", table.column_names)
    wkb = pa.array(shapely.to_wkb(geometries, flavor="iso"), pa.binary())
    return table.append_column(column, wkb), column, geometry_type


def _get_unused_field_name(name: str, used_names: Collection[str]) -> str:
    """GDAL's formats compare field names without letter case."""
    folded = {used.lower() for used in used_names}
    return name + names.get_unused_name(name.lower(), folded).removeprefix(name.lower())


def _validate_shapefile_ids(graph: SpatialGraph, path: Path) -> None:
    """dBASE fields trim spaces, and hold at most 254 bytes or 18 digits."""
    stored = open_vector_layers(path, ())[0].read_frame()["id"].tolist()
    expected = to_scalar_columns(pd.DataFrame({"id": graph.ids}))["id"].tolist()
    for stored_id, expected_id in zip(stored, expected, strict=True):
        if stored_id is pd.NA or stored_id != expected_id:
            raise InputError(
                f"A shapefile cannot hold the id {expected_id!r} exactly. Write a .gpkg file."
            )
