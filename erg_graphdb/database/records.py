"""The records that erg stores in Neo4j, and their encoders.

Every stored name is spelled out here, so renaming a field cannot change the format. Encoders write
format `FORMAT_VERSION`; decoders also read format 1, which recorded no written values.
"""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain
from types import NoneType
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from ..errors import DatabaseError, InputError
from ..result import Level, Result
from ..space import Space
from .filters import Condition
from .fragments import EdgeNodes
from .graph_schema import GraphSchema, Location
from .values import from_neo4j

FORMAT_VERSION = 2

type State = Literal["ready", "loading", "publishing", "writing", "reverting", "dropping"]
type ElementKind = Literal["node", "relationship"]
type Objects = NDArray[Any]
"""An object array of property values in the driver's types, with None for an absent property."""
type Table = dict[str, NDArray[Any]]
"""Columns of equal length: numeric arrays, or `Objects`."""

COMMITTED_STATES = ("publishing", "writing", "reverting", "dropping")
"""The states in which a graph is inconsistent until some client completes the change."""

_SCALAR_TYPES = {bool, int, float, str}
_JSON_METADATA = {b"encoding": b"json"}


@dataclass(frozen=True, kw_only=True)
class Run:
    """One write-back: of labels to nodes, or of link scores to relationships."""

    id: str
    graph_name: str
    label: str
    element_kind: ElementKind
    properties: dict[str, str]
    """The property that each column was written to."""
    owned_properties: tuple[str, ...]
    """The properties in which some of its values remain."""
    version: str
    summary: dict[str, Any]
    kernels: dict[str, list[Any]] = field(default_factory=dict)
    written: pd.Timestamp | None = None
    """Set by the server when the run commits."""
    has_recorded_values: bool = True
    is_partly_revoked: bool = False
    """Whether an operation on another graph has replaced some of its values."""

    @property
    def owned_columns(self) -> dict[str, str]:
        """`properties`, restricted to `owned_properties`."""
        return {key: name for key, name in self.properties.items() if name in self.owned_properties}


@dataclass(frozen=True, kw_only=True)
class Change:
    """The catalog updates that accompany a write, once all its values are in place."""

    id: str
    element_kind: ElementKind
    properties: tuple[str, ...]
    """The properties that earlier runs on the graph cease to own."""
    added_run: Run | None = None
    removed_run_id: str | None = None


@dataclass(frozen=True)
class CatalogEntry:
    """The record of a stored graph."""

    name: str
    label: str
    state: State
    current: GraphSchema | None
    """None until the first import is complete."""
    incoming: GraphSchema | None = None
    """The import in progress."""
    pending: Change | None = None
    """The staged write in progress. Format 1 has none, even in the state `writing`."""


def encode_entry(entry: CatalogEntry) -> dict[str, Any]:
    """Return the properties of an `ErgGraph` node."""
    return {
        "format": FORMAT_VERSION,
        "name": entry.name,
        "label": entry.label,
        "state": entry.state,
        "description": entry.current and _dump_json(_encode_schema(entry.current)),
        "incoming": entry.incoming and _dump_json(_encode_schema(entry.incoming)),
        "pending": entry.pending and _dump_json(_encode_change(entry.pending)),
    }


def decode_entry(record: Mapping[str, Any]) -> CatalogEntry:
    """Decode an `ErgGraph` node. Raises `DatabaseError` for an unknown format."""
    _validate_format(record["format"], record["name"])
    current, incoming = (
        _decode_schema(json.loads(record[key])) if key in record else None
        for key in ("description", "incoming")
    )
    pending = _decode_change(json.loads(record["pending"])) if "pending" in record else None
    return CatalogEntry(
        record["name"], record["label"], record["state"], current, incoming, pending
    )


def encode_run(run: Run) -> dict[str, Any]:
    """Return the properties of an `ErgRun` node, except its number and time."""
    return {
        "format": FORMAT_VERSION,
        "run": run.id,
        "graph": run.graph_name,
        "label": run.label,
        "element": run.element_kind,
        "version": run.version,
        "properties": _dump_json(run.properties),
        "holds": list(run.owned_properties),
        "cell": run.properties.get("cell"),
        "summary": _dump_json(run.summary),
        "kernels": _dump_json(run.kernels),
        "has_values": run.has_recorded_values,
        "partly_revoked": run.is_partly_revoked,
    }


def decode_run(record: Mapping[str, Any]) -> Run:
    """Decode an `ErgRun` node. Raises `DatabaseError` for an unknown format."""
    _validate_format(record.get("format", 1), record["graph"])
    return Run(
        id=record["run"],
        graph_name=record["graph"],
        label=record["label"],
        element_kind=record.get("element", "node"),
        properties=json.loads(record["properties"]),
        owned_properties=tuple(record["holds"]),
        version=record["version"],
        summary=json.loads(record["summary"]),
        kernels=json.loads(record["kernels"]),
        written=pd.Timestamp(record["written"].to_native()) if "written" in record else None,
        has_recorded_values=record.get("has_values", False),
        is_partly_revoked=record.get("partly_revoked", False),
    )


def encode_summary(result: Result) -> dict[str, Any]:
    """Return `Run.summary` for a result: everything but its tables."""
    return {
        "node_count": len(result.nodes),
        "community_count": result.community_count,
        "region_count": result.region_count,
        "tile_count": result.tile_count,
        "structure": result.structure,
        "finding": result.finding,
        "did_converge": result.did_converge,
        "configuration": result.configuration,
        "fit": result.fit,
        "timings": result.timings,
        "level": result.level,
        "levels": [
            {
                "structure": level.structure,
                "finding": level.finding,
                "log_evidence": level.log_evidence,
                "stability": level.stability,
                "next_number": level.next_number,
            }
            for level in result.hierarchy
        ],
    }


def decode_summary(summary: Mapping[str, Any], **tables: Any) -> Result:
    """Return the result with this summary. `tables` are its other fields."""
    return Result(
        tile_count=summary["tile_count"],
        structure=summary["structure"],
        finding=summary["finding"],
        did_converge=summary["did_converge"],
        configuration=summary["configuration"],
        fit=summary["fit"],
        timings=summary["timings"],
        level=summary.get("level", 0),
        **tables,
    )


def decode_level(record: Mapping[str, Any], **tables: Any) -> Level:
    """Return the level for an item of a summary's `levels`. `tables` are its other fields."""
    return Level(
        structure=record["structure"],
        finding=record["finding"],
        log_evidence=record["log_evidence"],
        stability=record["stability"],
        next_number=record.get("next_number", 0),
        **tables,
    )


def encode_cells(cells: pd.DataFrame, run: Run) -> dict[str, Any]:
    """Return the properties of an `ErgCells` node: parallel lists, which cannot hold nulls."""
    cells = cells.fillna({"reason": "", "region": -1})
    if "region" in cells:
        cells = cells.astype({"region": int})
    columns = {str(name): column.tolist() for name, column in cells.items()}
    return columns | {"graph": run.graph_name, "run": run.id, "columns": list(columns)}


def decode_cells(record: Mapping[str, Any]) -> pd.DataFrame:
    """Decode an `ErgCells` node."""
    cells = pd.DataFrame({name: from_neo4j(record[name]) for name in record["columns"]})
    if "region" in cells and (has_no_region := cells["region"] < 0).any():
        cells["region"] = cells["region"].astype("Int64").mask(has_no_region)
    return cells


def encode_table(table: Table) -> bytes:
    """Return a table as Parquet. Numeric arrays become required fields, `Objects` optional ones.

    Raises `InputError` for a value that is not a boolean, a number, a string or a list of those.
    """
    fields, arrays, encodings = [], [], {}
    for name, column in table.items():
        is_objects = column.dtype == object
        array, metadata = _encode_objects(column) if is_objects else (pa.array(column), None)
        fields.append(pa.field(name, array.type, nullable=is_objects, metadata=metadata))
        arrays.append(array)
        if column.dtype == np.int64:
            encodings[name] = "DELTA_BINARY_PACKED"
    buffer = io.BytesIO()
    parquet.write_table(
        pa.Table.from_arrays(arrays, schema=pa.schema(fields)),
        buffer,
        compression="zstd",
        use_dictionary=False,
        column_encoding=encodings,
        write_statistics=False,
    )
    return buffer.getvalue()


def decode_table(data: bytes) -> Table:
    """Decode what `encode_table` returned."""
    arrow_table = parquet.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
    table = {}
    for column_field, column in zip(arrow_table.schema, arrow_table.columns, strict=True):
        if not column_field.nullable:
            table[column_field.name] = column.to_numpy().copy()
        elif _JSON_METADATA.items() <= (column_field.metadata or {}).items():
            table[column_field.name] = to_objects(list(map(json.loads, column.to_pylist())))
        else:
            table[column_field.name] = to_objects(column.to_pylist())
    return table


def decode_format1_batch(text: str) -> tuple[list[int], list[Any], dict[str, list[Any]]]:
    """Decode format 1's `ErgStaged.labels` into internal ids, keys, and values by property."""
    record = json.loads(text)
    values = dict(zip(record["properties"], record["values"], strict=True))
    return record["nodes"], record["keys"], values


def to_objects(values: list[Any]) -> Objects:
    """Return a one-dimensional object array, even if the values are lists."""
    return np.fromiter(values, dtype=object, count=len(values))


def _encode_objects(column: Objects) -> tuple[pa.Array, dict[bytes, bytes] | None]:
    values = column.tolist()
    types = set(map(type, values)) - {NoneType}
    lists = [value for value in values if type(value) is list] if list in types else []
    item_types = set(map(type, chain.from_iterable(lists)))
    if unsupported := (types - {list} | item_types) - _SCALAR_TYPES:
        raise InputError(
            f"Values of type {unsupported.pop().__name__} can be neither written nor backed up "
            "for a staged write, so nothing was changed. Write numbers or strings, to a property "
            "that holds no other type."
        )
    if len(types) <= 1 and len(item_types) <= 1:
        return pa.array(values), None
    return pa.array(list(map(json.dumps, values))), _JSON_METADATA


def _encode_change(change: Change) -> dict[str, Any]:
    return {
        "id": change.id,
        "element": change.element_kind,
        "properties": list(change.properties),
        "added_run": change.added_run and encode_run(change.added_run),
        "removed_run": change.removed_run_id,
    }


def _decode_change(record: Mapping[str, Any]) -> Change:
    return Change(
        id=record["id"],
        element_kind=record["element"],
        properties=tuple(record["properties"]),
        added_run=record["added_run"] and decode_run(record["added_run"]),
        removed_run_id=record["removed_run"],
    )


def _encode_schema(schema: GraphSchema) -> dict[str, Any]:
    location = schema.location
    return {
        "name": schema.name,
        "label": schema.label,
        "types": list(schema.types),
        "key": schema.key,
        "space": schema.space.to_record(),
        "location": {
            "point": location.point,
            "coordinates": list(location.coordinates),
            "vector": location.vector,
            "textual": location.is_textual,
            "height": location.has_height,
            "via": location.via,
            "holder": location.via_label,
        },
        "identity": schema.identity,
        "weighted": schema.weighted,
        "weight": schema.weight,
        "count_rows": schema.is_counting_requested,
        "reciprocated": schema.reciprocated,
        "node_filter": [condition.to_record() for condition in schema.node_filter],
        "relationship_filter": [condition.to_record() for condition in schema.relationship_filter],
        "edge_nodes": schema.edge_nodes and schema.edge_nodes.to_record(),
        "invalid_edges": schema.invalid_edges,
        "marker": schema.marker,
        "columns": schema.columns,
        "origin": schema.origin,
    }


def _decode_schema(record: Mapping[str, Any]) -> GraphSchema:
    location, edge_nodes = record["location"], record.get("edge_nodes")
    return GraphSchema(
        name=record["name"],
        label=record["label"],
        types=tuple(record["types"]),
        key=record["key"],
        space=Space.from_record(record["space"]),
        location=Location(
            point=location["point"],
            coordinates=tuple(location["coordinates"]),
            vector=location["vector"],
            is_textual=location["textual"],
            has_height=location["height"],
            via=location["via"],
            via_label=location["holder"],
        ),
        identity=record["identity"],
        weighted=record["weighted"],
        weight=record["weight"],
        is_counting_requested=record.get("count_rows", record["marker"] is None),
        reciprocated=record["reciprocated"],
        node_filter=tuple(map(Condition.from_record, record["node_filter"])),
        relationship_filter=tuple(map(Condition.from_record, record["relationship_filter"])),
        edge_nodes=edge_nodes and EdgeNodes.from_record(edge_nodes),
        invalid_edges=record.get("invalid_edges", "error"),
        marker=record["marker"],
        columns=record["columns"],
        origin=record["origin"],
    )


def _validate_format(format_version: int, graph_name: str) -> None:
    if format_version not in range(1, FORMAT_VERSION + 1):
        raise DatabaseError(
            f"The graph {graph_name!r} is stored in format {format_version}, and this version of "
            f"erg reads formats 1 to {FORMAT_VERSION}. Upgrade erg-graphdb."
        )


def _dump_json(value: Any) -> str:
    return json.dumps(
        value, default=lambda item: item.tolist() if hasattr(item, "tolist") else str(item)
    )
