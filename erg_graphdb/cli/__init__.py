"""The `erg` command. Its modules import numerical libraries lazily, so that help is quick."""

import atexit
import gc
from collections.abc import Sequence
from typing import Annotated
lazy from importlib.metadata import version

import typer

from . import analysis, demo, detect, graphs, paper, query, report, server
from .commands import add_command, create_group

app = create_group("Find the communities that distance hides in spatial networks.")

add_command(app, demo.run_demo, "demo")
add_command(app, graphs.import_graph, "import")
add_command(app, graphs.attach_graph, "attach")
add_command(app, detect.detect)
add_command(app, report.write_report, "report")
add_command(app, analysis.list_links, "links")
add_command(app, analysis.describe_communities, "describe")
add_command(app, analysis.assess_attribute, "assess")
add_command(app, analysis.compare_results, "compare")
add_command(app, query.run_query, "query")
add_command(app, graphs.export_graph, "export")
add_command(app, graphs.list_graphs, "graphs")
add_command(app, graphs.manage_runs, "runs")
add_command(app, graphs.drop_graph, "drop")
add_command(app, paper.generate_graph, "generate")
add_command(app, paper.run_triangle_test, "distinguish")
add_command(app, paper.print_limits, "limits")
add_command(app, paper.run_sweep, "sweep")
app.add_typer(server.app, name="server")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"erg-graphdb {version('erg-graphdb')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    show_version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command with `arguments`, by default those of the process, and exit."""
    # Otherwise Python collects the objects of every imported module, which takes about 0.4 s.
    atexit.register(gc.freeze)
    app(arguments, prog_name="erg")
