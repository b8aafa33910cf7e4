"""What a file name determines: its format, its compression and its companion files."""

import json
import re
from pathlib import Path
from typing import Any

from ..errors import InputError
from .failures import translate_errors

DELIMITED = (".csv", ".tsv", ".tab", ".txt", ".edges", ".edgelist")
PARQUET = (".parquet", ".pq", ".geoparquet")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON = (".geojson", ".json")
VECTOR = (".gpkg", ".shp", ".fgb")
NETWORKS = (".graphml", ".gexf", ".gml", ".xml")
PAJEK = (".net", ".paj")
READABLE = DELIMITED + PARQUET + WORKBOOKS + JSON + VECTOR + NETWORKS + PAJEK
ARCHIVES = (".zip", ".xz", ".7z", ".tar", ".tgz", ".rar")
UNSUPPORTED = {
    extension: name
    for name, extensions in {
        "a NumPy array file": ".npy .npz",
        "a cooler file (export its bins and pixels with `cooler dump -H`)": ".cool .mcool",
        "a Juicer Hi-C file": ".hic",
        "an HDF5 file": ".h5 .hdf5 .h5ad .omx",
        "a graph-tool file": ".gt",
        "a Graphviz file": ".dot .gv",
        "a GUESS graph file": ".gdf",
        "a Gephi project": ".gephi",
        "a Python pickle": ".pkl .pickle .gpickle",
        "an R data file": ".rds .rda .rdata",
        "a MATLAB file": ".mat",
        "a Stata, SPSS or SAS file": ".dta .sav .sas7bdat",
        "an Arrow IPC file": ".arrow .feather",
        "a database file": ".db .sqlite .duckdb .mdb .accdb",
        "a KML or GPX file": ".kml .kmz .gpx",
        "an OpenStreetMap extract": ".osm .pbf",
        "a TopoJSON file": ".topojson",
        "a JSON Lines file": ".jsonl .ndjson .geojsonl",
        "a part of a shapefile (give the .shp file)": ".dbf .shx .prj .cpg",
        "a document": ".pdf .doc .docx .html",
    }.items()
    for extension in extensions.split()
}

TABLE_OUTPUTS = (".csv", ".tsv", ".parquet")
GIS_OUTPUTS = (".gpkg", ".geojson", ".shp", ".geoparquet")
GRAPH_OUTPUTS = (".graphml", *GIS_OUTPUTS)

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
# As Spark, Dask, DuckDB and Arrow name the parts and partitions of a data set.
_PARQUET_PART = re.compile(r"^(part|data)[-._]\d|^[0-9a-f]{32}-\d|=")
_SHAPEFILE_SIDECARS = (".shx", ".dbf", ".prj", ".cpg", ".qix", ".sbn", ".sbx")


def get_extension(path: Path) -> str:
    """Return the format's extension in lower case: `.csv` for `Nodes.CSV.gz`."""
    return _strip_compression(path).suffix.lower()


def get_compression(path: Path) -> str | None:
    """Return Arrow's name for the file's compression codec, or None."""
    return _CODECS.get(path.suffix.lower())


def create_format_error(path: Path, format_name: str) -> InputError:
    """Return the error for a file whose format is not read."""
    return InputError(
        f"{path} is {format_name}, which is not read. The formats read are CSV, Parquet, "
        "workbooks, GeoPackage, shapefile, GeoJSON, GraphML, GEXF, GML and Pajek."
    )


def get_stem(path: Path) -> str:
    """Return the file name without its format and compression extensions."""
    return _strip_compression(path).stem


def get_metadata_path(node_path: Path) -> Path:
    """Return the path of the JSON file that holds a written graph's space, origin and types."""
    return node_path.with_name(f"{get_stem(node_path)}.meta.json")


def get_layer_path(node_path: Path, layer: str) -> Path:
    """Return the path of `layer` beside a node file: `g.edges.csv` for `g.csv` and "edges"."""
    stem = get_stem(node_path)
    prefix = "" if stem == "nodes" else f"{stem}."
    return node_path.with_name(prefix + layer + node_path.name.removeprefix(stem))


def get_edge_path(node_path: Path) -> Path:
    """Return the path of the edge file that is written beside `node_path`."""
    return get_layer_path(
        node_path, "links" if get_extension(node_path) in GIS_OUTPUTS else "edges"
    )


def list_sidecar_files(path: Path) -> list[Path]:
    """Return `path` and, for a shapefile, the other files that can belong to it."""
    sidecars = _SHAPEFILE_SIDECARS if get_extension(path) == ".shp" else ()
    return [path, *map(path.with_suffix, sidecars)]


def list_metadata_records(metadata_path: Path) -> list[dict[str, Any]]:
    """Return the records in a metadata file that `write` produced; none for any other file.

    `g.csv` and `g.parquet` share `g.meta.json`, which then has a record for each extension.
    Raises `InputError` if the file is not valid JSON.
    """
    with translate_errors(metadata_path):
        record = json.loads(metadata_path.read_bytes()) if metadata_path.is_file() else None
    if isinstance(record, dict) and "extension" in record:
        return [record, *record.pop("other_formats", [])]
    return []


def read_metadata(node_path: Path) -> dict[str, Any] | None:
    """Return the metadata that `write` stored beside the table `node_path`, or None."""
    records = list_metadata_records(get_metadata_path(node_path))
    return next((r for r in records if r["extension"] == get_extension(node_path)), None)


def is_parquet_dataset(path: Path) -> bool:
    """Return whether `path` is a directory of Parquet parts that form one table."""
    if not path.is_dir():
        return False
    names = [entry.name for entry in path.iterdir() if not entry.name.startswith((".", "_"))]
    has_part_names = all(map(_PARQUET_PART.search, names)) and any(path.rglob("*.parquet"))
    return path.suffix.lower() in PARQUET or has_part_names


def expand_input_paths(paths: list[Path]) -> list[Path]:
    """Return the candidate tables for `paths`, without duplicates.

    A directory stands for its files named `nodes` and `edges` (or `links`) if it has both, and
    otherwise for all its readable files. A single node file from `write` brings its edge file.
    """
    files = []
    for path in paths:
        files += _list_directory(path) if path.is_dir() and not is_parquet_dataset(path) else [path]
    is_written = len(files) == 1 and (
        get_extension(files[0]) in GIS_OUTPUTS or read_metadata(files[0])
    )
    if is_written and get_edge_path(files[0]).exists():
        files.append(get_edge_path(files[0]))
    return list(dict.fromkeys(files))


def _list_directory(directory: Path) -> list[Path]:
    files = [
        path
        for path in sorted(directory.iterdir())
        if (get_extension(path) in READABLE or is_parquet_dataset(path))
        and not path.name.startswith((".", "~$"))
        and not path.name.endswith(".meta.json")
    ]
    for stems in ({"nodes", "edges"}, {"nodes", "links"}):
        named = [path for path in files if get_stem(path).lower() in stems]
        if {get_stem(path).lower() for path in named} == stems:
            return named
    # A written territory layer would compete with its node layer.
    territory_paths = {get_layer_path(path, "territories") for path in files}
    return [path for path in files if path not in territory_paths]


def _strip_compression(path: Path) -> Path:
    return path.with_suffix("") if get_compression(path) else path
