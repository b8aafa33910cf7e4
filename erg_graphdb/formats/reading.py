"""From paths to a graph: open each file by its format, and select the node and edge tables."""

import codecs
from collections.abc import Collection, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Unpack

import pandas as pd
import pyarrow as pa

from .. import progress
from ..errors import InputError, emit_warning
from ..graph import SpatialGraph
from ..schema import names
from ..schema.ids import convert_ids
from ..schema.locations import list_location_options
from ..schema.parsing import ParsedTables, parse_tables
from ..schema.table import Options, Table, split_option, validate_options
from ..schema.values import convert_attribute
from . import paths
from .delimited import open_delimited, open_stream
from .failures import translate_errors
from .table_selection import select_tables
lazy from .geojson import open_json
lazy from .networks import open_network
lazy from .pajek import is_pajek, open_pajek
lazy from .parquet import open_parquet
lazy from .vector import open_vector_layers
lazy from .workbook import open_workbook


def read(
    *files: str | PathLike[str],
    encoding: str | None = None,
    layers: str | Sequence[str] | None = None,
    **options: Unpack[Options],
) -> SpatialGraph:
    """Read a graph from files, and log what was understood; `origin["input"]` records it.

    `files` are a node table and an edge table or matrix, in either order; a directory, workbook or
    GeoPackage that holds them; a trip table or line layer; or one graph file. `encoding` (default
    UTF-8) and `decimal` apply to text, and `layers` selects layers or sheets by name. The other
    options are those of `SpatialGraph.from_frames`. Nodes without a location are kept.

    Raises `InputError` for a file that is missing, unsupported, invalid or ambiguous.
    """
    with progress.track_step("Reading the graph"):
        graph = SpatialGraph.from_parsed_tables(parse_files(files, encoding, layers, options))
        # Arrow would retain the memory of the parsed text, which NumPy cannot reuse.
        pa.default_memory_pool().release_unused()
        return graph


def read_table(path: str | PathLike[str]) -> pd.DataFrame:
    """Read one plain table with a header, in any table format, with its columns typed.

    Text that only resembles a number, such as `007`, stays text.
    Raises `InputError` if the file cannot be read, or does not hold exactly one table.
    """
    tables = open_file(Path(path).expanduser())
    if len(tables) != 1:
        raise InputError(f"{path} must hold one table; it holds {len(tables)}.")
    frame = tables[0].read_frame().reset_index(drop=True)
    for column, values in frame.items():
        if isinstance(values.dtype, pd.ArrowDtype):
            # In an id column, `NA` and `1e3` are names.
            is_id = names.normalize_name(str(column)) in names.ID + names.ENDPOINT_NAMES
            frame[column] = (
                convert_ids(values, tables[0])
                if is_id
                else convert_attribute(values, tables[0], None)
            )
    return frame


def parse_files(
    files: Sequence[str | PathLike[str]],
    encoding: str | None,
    layers: str | Sequence[str] | None,
    options: Options,
) -> ParsedTables:
    """Read the nodes and prepare to read the edges. The parameters and errors are `read`'s."""
    validate_options(options)
    try:
        encoding = codecs.lookup(encoding or "utf-8").name
    except LookupError:
        raise InputError(f"There is no encoding named {encoding!r}.") from None
    given_paths = [Path(file).expanduser() for file in files]
    input_paths = _list_input_paths(given_paths)
    if graph_paths := [path for path in input_paths if paths.get_extension(path) in paths.NETWORKS]:
        if len(input_paths) > 1:
            raise InputError(f"{graph_paths[0]} holds a whole graph: give it alone.")
        with translate_errors(path := graph_paths[0]):
            network_tables = open_network(path, _read_bytes(path), encoding, options)
        return parse_tables(*network_tables, "keep")
    layer_names = split_option(layers)
    is_verbatim = any(map(paths.read_metadata, input_paths))
    tables = [
        table
        for path in input_paths
        for table in open_file(path, encoding, options, layer_names, is_verbatim)
    ]
    if not tables:
        content = f"has no layer or sheet named {layers!r}" if layer_names else "is empty"
        raise InputError(f"{', '.join(map(str, files))} {content}.")
    node_table, edge_table = select_tables(tables, options)
    for table in tables:
        if table is not node_table and table is not edge_table:
            if Path(table.name) in given_paths and not table.find_column(names.ID):
                raise InputError(f"{table.name} is one table too many: give nodes and edges only.")
            emit_warning(f"{table.name} was not read: other tables hold the nodes and the edges.")
    parsed = parse_tables(node_table, edge_table or Table.from_records([], ""), options, "keep")
    if edge_table is None:
        emit_warning(f"{tables[0].name} holds only nodes, and no edge table was given.")
    return parsed


def open_file(
    path: Path,
    encoding: str = "utf-8",
    options: Options | None = None,
    layer_names: Collection[str] = (),
    is_verbatim: bool = False,
) -> list[Table]:
    """Return the tables in a file that is not GraphML, GEXF or GML.

    Raises `InputError` if the format is unsupported or the file is damaged.
    """
    extension, requested_columns = paths.get_extension(path), _list_requested_columns(options or {})
    if extension in paths.ARCHIVES:
        raise InputError(f"Unpack {path} first: only .gz, .bz2, .zst and .lz4 are read directly.")
    if extension in paths.UNSUPPORTED:
        raise paths.create_format_error(path, paths.UNSUPPORTED[extension])
    with translate_errors(path):
        if extension in paths.WORKBOOKS:
            return open_workbook(path, requested_columns, layer_names)
        if extension in paths.VECTOR:
            return open_vector_layers(path, layer_names if extension == ".gpkg" else ())
        if extension in paths.JSON + paths.PAJEK:
            text = _read_bytes(path).decode(encoding).removeprefix("\ufeff")
            if extension in paths.JSON:
                return open_json(path, text)
            if is_pajek(text):
                return list(open_pajek(path, text))
        if extension in paths.PARQUET or path.is_dir():
            table = open_parquet(path)
        else:
            table = open_delimited(path, encoding, requested_columns, is_verbatim)
    metadata = paths.read_metadata(path)
    if metadata and set(metadata["columns"]) <= set(table.columns):
        table = replace(table, metadata=metadata, types=metadata["types"], headerless=None)
    return [table]


def _list_input_paths(given_paths: list[Path]) -> list[Path]:
    if not given_paths:
        raise InputError("Name a node table and an edge table, a directory, or a graph file.")
    for path in given_paths:
        with translate_errors(path):
            if not path.exists():
                raise InputError(f"{path} does not exist.")
            if not paths.expand_input_paths([path]):
                raise InputError(f"The directory {path} holds no tables and no graph file.")
    return paths.expand_input_paths(given_paths)


def _list_requested_columns(options: Options) -> set[str]:
    named = [options.get(key) for key in ("id", "source", "target", "weight")]
    columns = [name for name in named if isinstance(name, str)] + list_location_options(options)
    return set(map(names.normalize_name, columns))


def _read_bytes(path: Path) -> bytes:
    with open_stream(path) as stream:
        return stream.read()
