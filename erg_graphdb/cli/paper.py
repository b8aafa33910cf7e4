"""`erg generate`, `distinguish`, `limits` and `sweep`."""

from pathlib import Path
from typing import Annotated, Any

lazy import erg_graphdb as erg

from ..atomic import write_atomically
from ..errors import InputError
from .graph_input import FILES, GraphInputOptions
from .model_options import KernelOptions, ModelOptions, SettingOptions, parse_numbers
from .options import FileOptions, Json, Replace, Seed, declare_option, split_csv_option
from .terminal import print_json, print_line, print_table
lazy from ..formats import validate_output


def generate_graph(
    model: ModelOptions,
    graph: Annotated[
        str | None, declare_option("NAME", "Store it under this name.", "--graph")
    ] = None,
    out: Annotated[
        Path | None, declare_option("DIR", "Write it to this directory or graph file.")
    ] = None,
    replace: Replace = False,
    seed: Seed = 0,
) -> None:
    """Draw a graph with hidden communities.

    By default it has 10,000 nodes of mean degree 10. The true labels are kept as `planted`.
    """

    if (graph is None) == (out is None):
        raise InputError("Give either --graph NAME or --out DIR.")
    graph_stream = erg.PlantedModel(**model.to_kwargs(), random_seed=seed).stream()
    if out is not None:
        validate_output(out, "graph", replace="all" if replace else "none")
        message = f"Wrote {', '.join(map(str, erg.write(graph_stream, out, replace=replace)))}"
    else:
        assert graph is not None
        with erg.connect() as db:
            db.store(graph_stream, graph, replace=replace)
        message = f"Stored {graph}"
    print_line(
        f"{message}: {graph_stream.node_count:,} nodes and {graph_stream.edge_count:,} edges."
    )


def run_triangle_test(
    graph_input: GraphInputOptions, seed: Seed = 0, as_json: Json = False
) -> None:
    """Test for triangles beyond distance and degree."""

    with graph_input.open() as graph:
        _print_summary(erg.distinguish(graph, random_seed=seed), as_json)


def print_limits(
    *,
    files: Annotated[list[Path] | None, FILES] = None,
    graph: Annotated[
        str | None, declare_option("NAME", "A graph in the database.", "--graph")
    ] = None,
    labels: Annotated[
        str | None, declare_option("COLUMN", "Count the flip-bad nodes under these true labels.")
    ] = None,
    kernel_options: KernelOptions,
    setting: SettingOptions,
    file_options: FileOptions,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Is recovery impossible, weak or exact?

    Ask it of a graph, or of kernels with a mean degree or an intensity.
    """

    options: dict[str, Any] = setting.to_kwargs() | {"labels": labels, "random_seed": seed}
    if not files and graph is None:
        _print_summary(erg.limits(kernel_options.build_kernels(), **options), as_json)
        return
    with GraphInputOptions(
        files=files, graph=graph, file_options=file_options
    ).open() as input_graph:
        _print_summary(
            erg.limits(input_graph, kernels=kernel_options.get_kernels(), **options), as_json
        )


def run_sweep(
    *,
    vary: Annotated[
        list[str],
        declare_option("NAME=V,V...", "A parameter and its values. Repeat it for a grid."),
    ],
    method: Annotated[
        str, declare_option("M[,M]", "default, gbg, two-radius or distinguish.")
    ] = "default",
    seeds: Annotated[int, declare_option("N", "Graphs per grid point.", "--seeds")] = 3,
    model: ModelOptions,
    out: Annotated[
        Path | None, declare_option("FILE", "Write the table here, as CSV or Parquet.")
    ] = None,
    plot: Annotated[
        Path | None, declare_option("FILE", "Draw a phase diagram: PNG, SVG or PDF.")
    ] = None,
    jobs: Annotated[int | None, declare_option("N", "Concurrent runs [one per core].")] = None,
    as_json: Json = False,
) -> None:
    """Run methods on generated graphs over a grid of parameters.

    For example: erg sweep --vary mean-degree=4,8,12 --vary b=0.1,0.3 --plot phases.png
    """

    grid = {}
    for name, _, values in (text.partition("=") for text in vary):
        grid[name.strip().replace("-", "_")] = parse_numbers(f"--vary {name}=", values)
    if out:
        validate_output(out, "table")
    if plot:
        if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise InputError(f"--plot takes a .png, .svg or .pdf file; got {plot}.")
        if len(grid) > 2 or any(len(set(values)) < 2 for values in grid.values()):
            raise InputError("--plot needs one or two --vary options, of two or more values each.")
        plot = validate_output(plot)
    options = model.to_kwargs(varied=tuple(grid))
    table = erg.sweep(
        grid, method=split_csv_option(method) or [], seeds=seeds, jobs=jobs, **options
    )
    if out:
        erg.write(table, out)
    if as_json or not out:
        print_table(table, as_json=as_json)
    if plot:
        value = "overlap" if "overlap" in table else "z_score"
        with write_atomically(plot) as temporary_path:
            erg.phase_diagram(table, *grid, value=value).savefig(temporary_path, dpi=150)


def _print_summary(result: Any, as_json: bool) -> None:
    if as_json:
        print_json(result.summary())
    else:
        print_line(result)
