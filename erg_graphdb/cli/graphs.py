"""`erg import`, `attach`, `export`, `graphs`, `runs` and `drop`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from ..errors import InputError
from .graph_input import FILES, open_stored_graph
from .options import (
    AttachOptions,
    FileOptions,
    GraphName,
    Json,
    Replace,
    RoleOptions,
    declare_flag,
    declare_option,
)
from .terminal import print_line, print_table
lazy from ..database import connect
lazy from ..formats import stream, write
lazy from ..formats.output import validate_output


def import_graph(
    *,
    files: Annotated[list[Path], FILES],
    graph: GraphName,
    replace: Replace = False,
    file_options: FileOptions,
) -> None:
    """Store a graph from files in Neo4j."""
    # Report a mistyped path before a server starts, and a name in use before a long read.
    for file in files:
        file.stat()
    with connect() as db:
        db.check_store(graph, replace=replace)
        with stream(*files, **file_options.to_kwargs()) as source:
            db.store(source, graph, replace=replace)
    print_line(f"Stored {graph}: {source.node_count:,} nodes and {source.edge_count:,} edges.")


def attach_graph(
    *,
    graph: Annotated[
        str | None, declare_option("NAME", "Save it as NAME; by default, the label.")
    ] = None,
    attach_options: AttachOptions,
    role_options: RoleOptions,
    create_indexes: Annotated[
        bool, declare_flag("--create-indexes", "Create the indexes that would help.")
    ] = False,
    replace: Replace = False,
) -> None:
    """Use data that is already in Neo4j, in place.

    An omitted option is inferred if there is one candidate. Nothing is copied.
    """
    keywords = attach_options.to_kwargs(role_options)
    with connect() as db:
        name = db.attach(graph, **keywords, create_indexes=create_indexes, replace=replace).name
    print_line(f"Attached {name}. Next: erg detect --graph {shlex.quote(name)}")


def export_graph(
    graph: GraphName,
    out: Annotated[
        Path, declare_option("PATH", "A directory, or a file such as .csv, .graphml or .geojson.")
    ],
    format: Annotated[
        Literal["csv", "tsv", "parquet"] | None, typer.Option(help="Of the tables in a directory.")
    ] = None,
    replace: Annotated[bool, declare_flag("--replace", "Overwrite existing files.")] = False,
) -> None:
    """Write a stored graph, with its labels, to files."""
    validate_output(out, "graph", replace="all" if replace else "none", format=format)
    with open_stored_graph(graph) as stored:
        exported = stored.export()
    print_line(
        f"Wrote {', '.join(map(str, write(exported, out, format=format, replace=replace)))}."
    )


def list_graphs(as_json: Json = False) -> None:
    """List the imported and attached graphs."""
    with connect() as db:
        print_table(db.graphs(), as_json=as_json)


def manage_runs(
    graph: GraphName,
    remove: Annotated[
        str | None, declare_option("RUN", "Remove this run's record, and the values that it wrote.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List a graph's runs, or remove one."""
    with open_stored_graph(graph) as stored:
        if remove is not None:
            stored.remove_run(remove)
            print_line(f"Removed run {remove}.")
            return
        table = stored.runs()
    if not as_json:
        table = table.drop(columns=["configuration", "fit", "timings"]).assign(
            written=[f"{timestamp:%Y-%m-%d %H:%M:%S %Z}" for timestamp in table["written"]],
            properties=[", ".join(names.values()) for names in table["properties"]],
        )
    print_table(table, as_json=as_json)


def drop_graph(
    graph: GraphName,
    yes: Annotated[bool, declare_flag("--yes", "Do not ask.")] = False,
    force: Annotated[
        bool,
        declare_flag("--force", "Also delete labels, properties and relationships that you added."),
    ] = False,
) -> None:
    """Delete an imported graph, or the records of an attached one.

    The nodes and relationships of an attached graph are your own, and stay.
    """
    if not (yes or sys.stdin.isatty()):
        raise InputError(f"Add --yes to drop {graph}.")
    with connect() as db:
        if not yes:
            typer.confirm(f"Drop {graph}?", abort=True, err=True)
        db.drop(graph, force=force)
    print_line(f"Dropped {graph}.")
