"""The output check: which files a write produces, and whether it may replace them."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from ..errors import InputError
from . import paths
lazy from .reading import open_file
lazy from .vector import read_dataset_metadata

_LABEL_COLUMNS = ["id", "community", "confidence", "region", "cell"]

type Content = Literal["file", "table", "graph", "result"]
"""One file of any format, or what `write` produces for a DataFrame, a graph or a result."""

type ReplacePolicy = Literal["none", "named", "all"]
"""Which existing files may be replaced; "named" is only the path that the user gave."""


def validate_output(
    path: str | os.PathLike[str],
    content: Content = "file",
    *,
    inputs: Iterable[str | os.PathLike[str]] | None = None,
    replace: ReplacePolicy = "named",
    format: str | None = None,
) -> Path:
    """Check that `content` can be written to `path`, and return `path` with `~` expanded.

    `inputs` are the files and directories that the caller reads; none of their files is ever
    replaced. `format` is that of the tables in an output directory.

    Raises `InputError` if the format is unsupported, the directory is not writable, or a file
    would be replaced that is an input or that `replace` does not allow.
    """
    path = Path(path).expanduser()
    output_files = list_output_files(path, content, format)
    directory = next(parent for parent in output_files[0].absolute().parents if parent.exists())
    if not (directory.is_dir() and os.access(directory, os.W_OK)):
        raise InputError(f"{path} cannot be written: {directory} is not a writable directory.")
    existing_files = [file for file in output_files if file.exists()]
    input_paths = [Path(each).expanduser() for each in inputs or []]
    input_files = _list_input_files(input_paths) if existing_files else []
    for file in existing_files:
        if file.is_dir():
            raise InputError(f"{file} cannot be written: it is a directory.")
        if any(map(file.samefile, input_files)):
            raise InputError(f"Writing to {path} would replace {file}, which is being read.")
    # A shapefile's sidecars are part of the named file; a foreign GeoPackage's layers are not.
    named_files = paths.list_sidecar_files(path) if path.is_file() else []
    if named_files and paths.get_extension(path) == ".gpkg" and not read_dataset_metadata(path):
        named_files = []
    for file in existing_files:
        if file.name.endswith(".meta.json") and paths.list_metadata_records(file):
            continue  # It keeps the records of other formats.
        if replace == "none" or (replace == "named" and file not in named_files):
            raise InputError(
                f"{file} exists, and writing to {path} would replace it. "
                "Add --replace (replace=True) to allow that."
            )
    return path


def list_output_files(path: Path, content: Content, format: str | None = None) -> list[Path]:
    """Return every file that writing `content` to `path` can replace, the main file first.

    Raises `InputError` if `path` and `format` name no format that can hold `content`.
    """
    extension = paths.get_extension(path)
    if content == "file":
        return [path]
    if content == "table":
        if extension not in paths.TABLE_OUTPUTS:
            raise InputError(
                f"A table needs a {', '.join(paths.TABLE_OUTPUTS)} file name; got {path}."
            )
        return [_validate_extension(path)]
    is_known = extension in paths.TABLE_OUTPUTS + paths.GRAPH_OUTPUTS
    if not is_known and (path.is_dir() or not path.suffix or format is not None):
        if f".{format or 'csv'}" not in paths.TABLE_OUTPUTS:
            raise InputError(f"format must be 'csv', 'tsv' or 'parquet'; got {format!r}.")
        return list_output_files(path / f"nodes.{format or 'csv'}", "graph")
    _validate_extension(path)
    if extension in (".graphml", ".gpkg") or (
        content == "result" and extension in paths.TABLE_OUTPUTS
    ):
        return [path]
    layers = [path, paths.get_edge_path(path)]
    if extension in paths.GIS_OUTPUTS:
        layers.append(paths.get_layer_path(path, "territories"))
        return [file for layer in layers for file in paths.list_sidecar_files(layer)]
    return [*layers, paths.get_metadata_path(path)]


def _validate_extension(path: Path) -> Path:
    extensions = paths.TABLE_OUTPUTS + paths.GRAPH_OUTPUTS
    supported = (".csv", ".tsv") if paths.get_compression(path) else extensions
    if paths.get_extension(path) not in supported:
        raise InputError(
            f"{path} names no format that can be written: use {', '.join(extensions)}, .csv.gz, "
            "or a directory."
        )
    return path


def _list_input_files(input_paths: list[Path]) -> list[Path]:
    files: list[Path] = []
    for path in paths.expand_input_paths(input_paths):
        if path not in input_paths and _is_label_file(path):
            continue
        files += path.rglob("*") if path.is_dir() else paths.list_sidecar_files(path)
        if paths.read_metadata(path):
            files.append(paths.get_metadata_path(path))
    return [file for file in files if file.is_file()]


def _is_label_file(path: Path) -> bool:
    """An earlier run's labels in an input directory are not read, so a rerun may replace them."""
    if paths.get_extension(path) not in paths.TABLE_OUTPUTS:
        return False
    with suppress(InputError):
        columns = open_file(path)[0].columns
        return [name for name in columns if not name.startswith("level_")] == _LABEL_COLUMNS
    return False
