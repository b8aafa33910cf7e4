"""`erg report`."""

from pathlib import Path
from typing import Annotated

lazy import erg_graphdb as erg

from .options import declare_option, split_csv_option
from .result_input import ResultOptions
from .terminal import print_line
lazy from ..formats import validate_output
lazy from ..report.document import validate_report_path


def write_report(
    *,
    out: Annotated[Path, declare_option("FILE", "The HTML file to write.")],
    title: Annotated[str | None, declare_option("TEXT", "The name of the network.")] = None,
    attribute_columns: Annotated[
        str | None,
        declare_option(
            "A[,B...]", "Node columns to include; the report has no others.", "--columns"
        ),
    ] = None,
    name_column: Annotated[
        str | None, declare_option("COLUMN", "Include this column as the nodes' names.")
    ] = None,
    options: ResultOptions,
) -> None:
    """Write an HTML report that works offline.

    For --graph it shows the last run. For files or --label it finds the communities first.
    """
    graph_input = options.graph_input
    out = validate_output(validate_report_path(out), inputs=graph_input.files)
    with graph_input.open() as graph:
        result = options.load_result(graph)
        is_stored = graph_input.graph is not None
        erg.write_report(
            result,
            out,
            title=title
            or graph_input.attach_options.label
            or derive_title(graph_input.files or []),
            stored=graph if is_stored and isinstance(graph, erg.StoredGraph) else None,
            columns=split_csv_option(attribute_columns) or (),
            name_column=name_column,
        )
    print_line(f"{result.finding}\n\nWrote {out}.")


def derive_title(files: list[Path]) -> str | None:
    """Name a network after its files, or after their directory if their names are generic.

    >>> derive_title([Path("/data/bus_routes/nodes.csv"), Path("/data/bus_routes/edges.csv")])
    'bus routes'
    >>> derive_title([Path("/data/nodes.csv"), Path("/data/trips.csv.gz")])
    'trips'
    """
    stems = [path.resolve().name.partition(".")[0] for path in files]
    names = [stem for stem in stems if stem.lower() not in ("nodes", "edges")]
    names = names or [path.resolve().parent.name for path in files[:1]]
    return ", ".join(names).replace("_", " ") or None
