"""`erg links`, `describe`, `assess` and `compare`."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer
lazy import pandas as pd

lazy import erg_graphdb as erg

from ..errors import InputError
from .graph_input import GraphInputOptions, open_stored_graph
from .options import Json, declare_flag, declare_option, split_csv_option
from .result_input import ResultOptions
from .terminal import print_json, print_line, print_table
lazy from ..analysis.link_scores import score_links
lazy from ..formats import read_table, validate_output

logger = logging.getLogger(__name__)

_DEFAULT_ROW_COUNT = 20


@dataclass(frozen=True)
class TableOutput:
    """Where a table goes, and how many of its rows."""

    out: Annotated[
        Path | None, declare_option("FILE", "Write the table to a .csv, .tsv or .parquet file.")
    ] = None
    limit: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help=f"The number of rows [{_DEFAULT_ROW_COUNT}; all with --out or --json].",
        ),
    ] = None
    as_json: Json = False

    @property
    def row_limit(self) -> int | None:
        return self.limit or (None if self.out or self.as_json else _DEFAULT_ROW_COUNT)

    def validate_path(self, inputs: list[Path]) -> None:
        if self.out:
            validate_output(self.out, "table", inputs=inputs)

    def emit_table(self, table: pd.DataFrame) -> None:
        table = table.iloc[: self.row_limit]
        if self.out:
            erg.write(table, self.out)
        if self.as_json or not self.out:
            print_table(table if self.as_json else _round_statistics(table), as_json=self.as_json)
        else:
            print_line(f"Wrote {len(table):,} rows to {self.out}.")
        if self.limit is None and len(table) == self.row_limit:
            logger.info(
                f"These are the first {len(table)} rows. Add --limit N or --out FILE for more."
            )


def list_links(
    *,
    pairs: Annotated[
        Path | None,
        declare_option("FILE", "Score these pairs, linked or not: a table with source and target."),
    ] = None,
    alternative: Annotated[
        Literal["greater", "less"],
        typer.Option(help="Test for more weight than expected, or for less."),
    ] = "greater",
    between_communities: Annotated[
        bool,
        declare_flag("--between-communities", "Score pairs of communities, lowest ratio first."),
    ] = False,
    write: Annotated[
        bool, declare_flag("--write", "With --graph: write the scores to the relationships.")
    ] = False,
    overwrite: Annotated[
        bool, declare_flag("--overwrite", "Write over properties that erg did not write.")
    ] = False,
    output: TableOutput,
    options: ResultOptions,
) -> None:
    """Compare links with what distance and degree predict.

    The most surprising links come first. Scores do not depend on communities, so no run is needed.
    """
    graph_input = options.graph_input
    if between_communities and (pairs or write or alternative != "greater"):
        raise InputError(
            "--between-communities cannot be used with --pairs, --alternative or --write."
        )
    if (write and graph_input.graph is None) or (overwrite and not write):
        raise InputError("--write needs --graph NAME, and --overwrite needs --write.")
    output.validate_path([*(graph_input.files or []), *filter(None, [pairs])])
    requested_pairs = read_table(pairs) if pairs else None
    # Requested pairs keep their order, and every score is written.
    limit = None if write or (pairs and not output.limit) else output.row_limit
    with graph_input.open() as graph:
        if between_communities:
            table = options.load_result(graph).community_links.sort_values("ratio", kind="stable")
        elif write or not options.is_default:
            result = options.load_result(graph)
            table = result.score_links(requested_pairs, limit=limit, alternative=alternative)
            if write and isinstance(graph, erg.StoredGraph):
                run = graph.write_link_scores(table, overwrite=overwrite)
                logger.info(f"Wrote the scores to {graph.name}, as run {run}.")
        elif isinstance(graph, erg.StoredGraph):
            table = score_links(graph.read(), graph.handle(), requested_pairs, limit, alternative)
        else:
            table = score_links(graph, None, requested_pairs, limit, alternative)
    output.emit_table(table)


def describe_communities(
    *,
    attribute_columns: Annotated[
        str | None,
        declare_option("A[,B...]", "The node columns to test; by default all.", "--columns"),
    ] = None,
    name_column: Annotated[
        str | None, declare_option("COLUMN", "The nodes' names; by default `name`, or the ids.")
    ] = None,
    output: TableOutput,
    options: ResultOptions,
) -> None:
    """List each community's leading members and typical values.

    Values are listed if they are over-represented, at a false discovery rate of 5%.
    """
    output.validate_path(options.graph_input.files or [])
    with options.graph_input.open() as graph:
        result = options.load_result(graph)
        columns = split_csv_option(attribute_columns)
        output.emit_table(result.describe_communities(columns, name_column=name_column))


def assess_attribute(
    *,
    attribute: Annotated[
        str, declare_option("COLUMN", "The node column to assess.", "--attribute", "--column")
    ],
    as_json: Json = False,
    graph_input: GraphInputOptions,
) -> None:
    """Test whether alike nodes link more, beyond distance and degree."""
    with graph_input.open() as graph:
        assessment = erg.assess_attribute(graph, attribute)
    if as_json:
        print_json(assessment.summary())
    else:
        print_line(assessment)


def compare_results(
    *,
    results: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FIRST [SECOND]]",
            help="Label files from `erg detect --out`, or with --graph, run ids.",
            show_default=False,
        ),
    ] = None,
    graph: Annotated[
        str | None,
        declare_option("NAME", "Its latest runs stand in for omitted results.", "--graph"),
    ] = None,
    level: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="The level of each stored run.")
    ] = None,
    out: Annotated[
        Path | None, declare_option("FILE", "Write the moved nodes to a table file.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List matches, splits, merges and moved nodes of two results."""
    names = results or []
    if len(names) > 2 or (graph is None and len(names) < 2):
        raise InputError("Give two label files, or --graph NAME and at most two runs or files.")
    if graph is None and level is not None:
        raise InputError(
            "--level needs --graph NAME: a label file holds the level that was written."
        )
    if out:
        validate_output(out, "table", inputs=[name for name in names if Path(name).is_file()])
    if graph is None:
        first, second = (read_table(Path(name)) for name in names)
    else:
        with open_stored_graph(graph) as stored:
            first, second = _read_stored_labels(stored, names, level)
    comparison = erg.compare_results(first, second)
    if out:
        erg.write(comparison.moved_nodes, out)

    tables = {
        name: getattr(comparison, name) for name in ("matches", "splits", "merges", "moved_nodes")
    }
    if as_json:
        records = {name: convert_to_records(table) for name, table in tables.items()}
        print_json(comparison.summary() | records)
        return
    print_line(comparison)
    for name, table in tables.items():
        if len(table):
            suffix = f", the first {_DEFAULT_ROW_COUNT}" * (len(table) > _DEFAULT_ROW_COUNT)
            print_line(f"\n{name.replace('_', ' ').capitalize()}{suffix}:")
            print_table(_round_statistics(table.head(_DEFAULT_ROW_COUNT)))


def convert_to_records(table: pd.DataFrame) -> list[dict]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _read_stored_labels(
    stored: erg.StoredGraph, names: list[str], level: int | None
) -> list[pd.DataFrame]:
    """Read the runs or files in `names`, completed to two by the latest runs with labels."""
    runs = stored.runs()
    has_labels = (runs["state"] != "overwritten") & runs["properties"].map(
        lambda p: "community" in p
    )
    latest = [run for run in runs["run"][has_labels] if run not in names]
    names = names + latest[max(len(latest) - (2 - len(names)), 0) :]
    if len(names) < 2:
        raise InputError(
            f"{stored.name!r} has no second run whose labels are still there. Keep a run's labels "
            "with `erg detect --property community=NAME`, or give a label file."
        )

    def read_labels(name: str) -> pd.DataFrame:
        if Path(name).is_file():
            return read_table(Path(name))
        result = stored.result(name, attributes=False)
        return (result if level is None else result.select_level(level)).nodes

    return list(map(read_labels, names))


def _round_statistics(table: pd.DataFrame) -> pd.DataFrame:
    """Round estimates for reading. Ids and observed values stay exact."""
    columns = ["distance", "expected", "ratio", "p_value", "share", "overall_share", "jaccard"]
    return table.assign(
        **{
            name: table[name].map(lambda value: float(f"{value:.4g}"))
            for name in columns
            if name in table
        }
    )
