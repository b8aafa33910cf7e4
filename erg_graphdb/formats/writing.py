"""Graphs, results and tables to files, which are replaced atomically."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from ..atomic import write_atomically
from ..errors import InputError
from ..graph import SpatialGraph
from ..graph.stream import GraphStream
from ..result import Result
from ..schema import names
from ..schema.values import to_text
from . import paths
from .output import Content, list_output_files, validate_output
from .table_writing import open_table_writer, to_scalar_columns
lazy from .gis_writing import write_gis_layers
lazy from .networks import write_graphml
lazy from .reading import open_file


def write(
    data: SpatialGraph | GraphStream | Result | pd.DataFrame,
    path: str | os.PathLike[str],
    *,
    format: Literal["csv", "tsv", "parquet"] | None = None,
    replace: bool = False,
) -> list[Path]:
    """Write a graph, a result or a table in the format that `path` names, and return the files.

    A path without an extension is a directory, for a node and an edge table in `format` (default
    CSV). As one table, a result is its labels; in any other form it is its graph with the labels.
    `path` itself is replaced, and so are the companion files of an earlier graph written there.
    Replacing any other file, or a GeoPackage from another program, needs `replace`.

    Raises `InputError` if the format cannot hold `data`, or a file may not or cannot be written.
    """
    content: Content = "result"
    if isinstance(data, SpatialGraph | GraphStream | pd.DataFrame):
        content = "table" if isinstance(data, pd.DataFrame) else "graph"
    path = Path(path).expanduser()
    main_path, *companion_paths = list_output_files(path, content, format)
    replaces_all = replace or (bool(companion_paths) and _holds_written_graph(main_path))
    validate_output(path, content, replace="all" if replaces_all else "named", format=format)
    extension = paths.get_extension(main_path)
    if not isinstance(data, SpatialGraph | GraphStream | pd.DataFrame):
        is_label_file = extension in paths.TABLE_OUTPUTS and not companion_paths
        data = _get_label_table(data) if is_label_file else _get_labelled_graph(data)
    if not isinstance(data, pd.DataFrame):
        _validate_text_ids(data.ids)
    with write_atomically(main_path, obsolete_paths=companion_paths) as temporary_path:
        if isinstance(data, pd.DataFrame):
            with open_table_writer(temporary_path) as append_rows:
                append_rows(data)
            files = [temporary_path]
        elif extension in paths.TABLE_OUTPUTS:
            previous_records = paths.list_metadata_records(paths.get_metadata_path(main_path))
            files = _write_graph_tables(
                GraphStream.from_graph(data), temporary_path, previous_records
            )
        else:
            graph = data if isinstance(data, SpatialGraph) else data.to_graph()
            files = _write_graph_file(graph, temporary_path)
    return [main_path.with_name(file.name) for file in files]


def _holds_written_graph(path: Path) -> bool:
    if paths.get_extension(path) in paths.TABLE_OUTPUTS:
        return paths.read_metadata(path) is not None
    try:
        return path.is_file() and any(table.metadata for table in open_file(path))
    except InputError:
        return False


def _get_label_table(result: Result) -> pd.DataFrame:
    """Return `result.nodes`, with a column `level_N` for each level if there are several."""
    levels = result.level_labels.drop(columns="id")
    return pd.concat([result.nodes, levels], axis=1) if len(levels.columns) > 1 else result.nodes


def _get_labelled_graph(result: Result) -> SpatialGraph:
    if not result.has_edges:
        raise InputError(
            "This result was computed in tiles, and holds no edges. Write its labels to a .csv or "
            ".parquet file, or write them back to the stored graph and export that."
        )
    labels = _get_label_table(result).drop(columns="id").reset_index(drop=True)
    attributes = result.graph.attributes
    used_names = {*labels.columns, *attributes.columns}
    renamed = attributes.rename(columns={c: names.get_unused_name(c, used_names) for c in labels})
    return dataclasses.replace(result.graph, attributes=pd.concat([renamed, labels], axis=1))


def _validate_text_ids(ids: pd.Index) -> None:
    """Ids of mixed types are written as text, in which 1 and "1" would become one node."""
    if ids.dtype == object and (is_repeated := pd.Index(to_text(ids)).duplicated()).any():
        raise InputError(
            f"The id {ids[is_repeated.argmax()]!r} has the same text as another id, so a file "
            "cannot distinguish them. Give the ids one type."
        )


def _create_metadata(graph: SpatialGraph | GraphStream, nodes: pd.DataFrame) -> dict[str, Any]:
    types = {
        column: "float" if values.dtype.kind == "f" else "text"
        for column, values in nodes.items()
        if values.dtype.kind not in "biu"
    }
    return {"space": graph.space.to_record(), "origin": graph.origin, "types": types}


def _write_graph_file(graph: SpatialGraph, path: Path) -> list[Path]:
    if paths.get_extension(path) in paths.GIS_OUTPUTS:
        return write_gis_layers(graph, path)
    nodes, edges = graph.to_frames()
    metadata = _create_metadata(graph, nodes)
    write_graphml(to_scalar_columns(nodes), to_scalar_columns(edges), metadata, path)
    return [path]


def _write_graph_tables(
    graph: GraphStream, node_path: Path, previous_records: list[dict[str, Any]]
) -> list[Path]:
    edge_path, metadata_path = paths.get_edge_path(node_path), paths.get_metadata_path(node_path)
    with open_table_writer(node_path) as append_nodes, open_table_writer(edge_path) as append_edges:
        for _, chunk in graph:
            nodes, _ = SpatialGraph(
                chunk.ids, chunk.positions, graph.space, chunk.edges[:0], None, chunk.attributes
            ).to_frames()
            edges = {"source": graph.ids[chunk.edges[:, 0]], "target": graph.ids[chunk.edges[:, 1]]}
            append_nodes(nodes)
            append_edges(
                pd.DataFrame(edges | ({"weight": chunk.weights} if graph.weighted else {}))
            )
    extension = paths.get_extension(node_path)
    metadata = _create_metadata(graph, nodes) | {"extension": extension, "columns": list(nodes)}
    if other_records := [record for record in previous_records if record["extension"] != extension]:
        metadata["other_formats"] = other_records
    metadata_path.write_text(json.dumps(metadata, indent=2) + "\n")
    return [metadata_path, node_path, edge_path]
