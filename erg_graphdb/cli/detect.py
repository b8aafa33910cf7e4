"""`erg detect`."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
lazy import pandas as pd

import erg_graphdb as erg

from ..errors import InputError
from .graph_input import GraphInputOptions
from .model_options import KernelOptions
from .options import Json, Seed, declare_flag, declare_option
from .terminal import print_json, print_line, print_table
lazy from ..database import StoredGraph
lazy from ..formats.output import validate_output
lazy from ..formats.reading import read_table
lazy from ..graph import SpatialGraph
lazy from ..result import Result

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class WriteBackOptions:
    """Which label columns are written to the database, and under what property names."""

    properties: Annotated[
        list[str] | None,
        declare_option(
            "COLUMN[=NAME]",
            "Write only this of community, confidence, region, cell and community_levels, as the "
            "property NAME. Repeat it for more.",
            "--property",
        ),
    ] = None
    overwrite: Annotated[
        bool,
        declare_flag(
            "--overwrite", "Overwrite values that erg did not write, or that were edited."
        ),
    ] = False
    no_write: Annotated[bool, declare_flag("--no-write", "Do not change the database.")] = False

    def parse_properties(self) -> dict[str, str] | None:
        """Return the property name of each selected column, or None for the defaults.

        >>> WriteBackOptions(["community=segment", "confidence"]).parse_properties()
        {'community': 'segment', 'confidence': 'confidence'}
        """
        parts = (text.partition("=") for text in self.properties or [])
        return {column: name if separator else column for column, separator, name in parts} or None


def detect(
    *,
    out: Annotated[
        Path | None,
        declare_option(
            "PATH",
            "Write the labels to a .csv, .tsv or .parquet file, or the labelled graph to a "
            "directory or a .gpkg, .geojson, .shp, .geoparquet or .graphml file.",
        ),
    ] = None,
    replace: Annotated[
        bool, declare_flag("--replace", "Let --out replace its companion files, or --previous.")
    ] = False,
    structure: Annotated[
        Literal["auto", "intermixed", "groups", "territorial"] | None,
        typer.Option(help="The kind of community to fit; by default it is inferred."),
    ] = None,
    level: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="The level to print and write; 0 is the coarsest."),
    ] = None,
    communities: Annotated[
        int | None, declare_option("K", "The number of communities; by default it is inferred.")
    ] = None,
    method: Annotated[str, declare_option("NAME", "default, gbg or two-radius.")] = "default",
    seed: Seed = 0,
    seed_property: Annotated[
        str | None, declare_option("COLUMN", "Labels that are known for some of the nodes.")
    ] = None,
    previous: Annotated[
        str | None,
        declare_option(
            "RUN|last|FILE",
            "Keep the community numbers of a run of --graph, or of a label file from --out.",
        ),
    ] = None,
    compare: Annotated[
        str | None, declare_option("COLUMN", "Afterwards, score the result against these labels.")
    ] = None,
    tile_nodes: Annotated[
        int | None,
        declare_option("N", "Work in tiles of N nodes; by default, only for very large graphs."),
    ] = None,
    scheduler: Annotated[
        str | None, declare_option("ADDRESS", "Solve the tiles on this Dask cluster.")
    ] = None,
    as_json: Json = False,
    write_back: WriteBackOptions,
    graph_input: GraphInputOptions,
    kernel_options: KernelOptions,
    intensity: Annotated[float | None, declare_option("L", "gbg: nodes per unit volume.")] = None,
    epsilon: Annotated[
        float | None, declare_option("E", "gbg: the occupancy tolerance of a good cell.")
    ] = None,
) -> None:
    """Find communities, in files or in a stored graph.

    A stored graph gets the labels written back to its nodes.
    """
    writes_back = graph_input.graph is not None and not write_back.no_write
    if not writes_back and (write_back.properties or write_back.overwrite):
        raise InputError("--property and --overwrite are for writing labels back to a --graph.")
    earlier = _read_previous(previous, graph_input.graph)
    previous_file = Path(previous) if previous and isinstance(earlier, pd.DataFrame) else None
    if out:
        inputs = [
            *(graph_input.files or []),
            *([previous_file] if previous_file and not replace else []),
        ]
        validate_output(out, "result", inputs=inputs, replace="all" if replace else "named")
    kernels = kernel_options.get_kernels()
    properties = write_back.parse_properties()
    structure_option: dict[str, Any] = {"structure": structure} if structure else {}

    with graph_input.open(read_only=write_back.no_write) as graph:
        stored = graph if writes_back and not isinstance(graph, SpatialGraph) else None
        if stored:
            stored.check_write(properties, overwrite=write_back.overwrite)
        if compare is not None:
            _validate_label_column(graph, compare)
        result = erg.detect(
            graph,
            communities=communities,
            method=method,
            random_seed=seed,
            seed_property=seed_property,
            previous=earlier,
            kernels=kernels,
            intensity=intensity,
            epsilon=epsilon,
            tile_nodes=tile_nodes,
            scheduler=scheduler,
            **structure_option,
        )
        if previous_file:
            result.configuration["previous"] = previous_file.name
        if level is not None:
            result = result.select_level(level)
        details: dict[str, Any] = {}
        if result.contradicted_seeds is not None:
            details["contradicted_seeds"] = result.contradicted_seeds.to_dict("records")
        if compare is not None:
            details["agreement"] = result.agreement(compare).to_dict()
            if len(result.levels) > 1:
                details["level_agreement"] = result.level_agreement(compare).to_dict("records")
        # A tiled result has no edges, which some formats need: save it in the database first.
        writes_files_first = result.has_edges or not stored
        if out and writes_files_first:
            details["files"] = erg.write(result, out, replace=replace)
        if stored:
            details["run"] = stored.write(result, properties, overwrite=write_back.overwrite)
        if out and not writes_files_first:
            details["files"] = erg.write(result, out, replace=replace)

    if as_json:
        print_json(result.summary() | details)
    else:
        _print_result(result, details, compare, graph_input.graph)


def _read_previous(previous: str | None, graph_name: str | None) -> pd.DataFrame | str | None:
    """Return the table in the file `previous`, or `previous` itself if it names a stored run."""
    if previous is None:
        return None
    if Path(previous).expanduser().is_file():
        return read_table(previous)
    if graph_name is None:
        raise InputError(
            f"--previous {previous} is not a file, and only a --graph has runs. Give the label "
            "file that an earlier --out wrote."
        )
    return previous


def _validate_label_column(graph: SpatialGraph | StoredGraph, column: str) -> None:
    if isinstance(graph, SpatialGraph):
        has_values = column in graph.attributes and graph.attributes[column].notna().any()
    else:
        has_values = graph.has_property(column)
    if not has_values:
        raise InputError(f"--compare names {column!r}, but no node has a value for it.")


def _print_result(
    result: Result, details: dict[str, Any], compare: str | None, graph_name: str | None
) -> None:
    print_line(result)  # With several levels, this includes the table `result.levels`.
    if scores := details.get("agreement"):
        print_line(f"\nAgreement with {compare}:")
        for score, value in scores.items():
            print_line(f"  {score.replace('_', ' ').replace('rand', 'Rand'):28} {value:.3f}")
    if level_scores := details.get("level_agreement"):
        print_line("\nAgreement at each level:")
        print_table(pd.DataFrame(level_scores).round(3))
    if "files" in details:
        print_line(f"\nWrote {', '.join(map(str, details['files']))}.")
    if "run" in details:
        print_line(f"\nWrote the labels to {graph_name}, as run {details['run']}.")
    elif "files" not in details:
        logger.info("The labels were not saved. Add --out labels.csv to keep them.")
