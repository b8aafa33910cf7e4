"""GeoPackage, shapefile and FlatGeobuf layers, read through pyogrio."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pyogrio

from ..schema import names
from ..schema.crs import format_crs
from ..schema.table import Table
from .parquet import convert_arrow_batch


def open_vector_layers(path: Path, layer_names: Collection[str]) -> list[Table]:
    """Return a table for each layer in `layer_names`, or for all if that is empty."""
    layers = [name for name, _ in pyogrio.list_layers(path)]
    metadata = read_dataset_metadata(path)
    selected = layer_names or (("nodes", "links") if metadata else layers)
    tables = []
    for layer in (name for name in layers if name in selected):
        # A GeoPackage's primary key can be the node id, and is not among its fields.
        has_key = path.suffix.lower() == ".gpkg" and not metadata
        info, arrow_table = pyogrio.read_arrow(path, layer=layer, return_fids=has_key)
        frame = convert_arrow_batch(arrow_table)
        frame.index += 1
        geometry_column = None
        if info["geometry_type"]:
            stored_name = info["geometry_name"] or "wkb_geometry"
            geometry_column = names.get_unused_name("geometry", set(frame) - {stored_name})
            frame = frame.rename(columns={stored_name: geometry_column})
        crs = info["crs"] if "Undefined" not in (info["crs"] or "")[:40] else None
        tables.append(
            Table.from_frame(
                frame,
                f"{path} [{layer}]" if len(layers) > 1 else str(path),
                row_unit="feature",
                geometry_column=geometry_column,
                crs=format_crs(crs),
                metadata=metadata if layer == "nodes" else None,
            )
        )
    return tables


def read_dataset_metadata(path: Path) -> dict[str, Any] | None:
    """Return the metadata that `write` stored in a GeoPackage, or None for any other file."""
    try:
        metadata = pyogrio.read_info(path, layer=0)["dataset_metadata"] or {}
    except pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError:
        return None
    return json.loads(metadata.get("erg", "null"))
