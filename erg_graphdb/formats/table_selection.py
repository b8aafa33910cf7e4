"""Which of the tables that were opened holds the nodes, and which the edges."""

from collections.abc import Sequence

import pandas as pd

from ..errors import InputError
from ..schema import genomic, names, roles, trips
from ..schema.edges import list_endpoint_columns
from ..schema.geometry import find_line_column
from ..schema.locations import has_location, infer_location
from ..schema.table import Options, Table
from ..schema.values import sample_numbers


def select_tables(tables: list[Table], options: Options) -> tuple[Table | None, Table | None]:
    """Return the node table and the edge table; one is None if there is a single table.

    An invalid table is selected too, so that reading it reports the cause.
    Raises `InputError` if no table has locations, or if several fit one role equally well.
    """
    if len(tables) == 1:
        return (tables[0], None) if _is_node_table(tables[0], options) else (None, tables[0])
    located = [table for table in tables if _has_node_location(table, options)]
    edge_scores = {id(table): _score_edge_table(table, options) for table in tables}

    def score_node_table(table: Table) -> tuple[float, ...]:
        if len(tables) > 2 and located:
            return (-edge_scores[id(table)],)
        has_id = table.find_column(names.ID) is not None
        coverage = _compute_coverage(table, tables[table is tables[0]])
        return -edge_scores[id(table)], has_id, table.headerless is None, coverage

    if not located:
        trip_tables = [table for table in tables if _locates_endpoints(table, options)]
        if trip_tables and len(tables) > 2:
            return None, _select_best(trip_tables, [0] * len(trip_tables), "edge")
        # This raises the error that says what the most likely node table lacks.
        infer_location(max(tables, key=score_node_table), options)
    node_table = _select_best(located, list(map(score_node_table, located)), "node")
    others = [table for table in tables if table is not node_table]
    scores = [(score := edge_scores[id(t)], not score and _resembles_matrix(t)) for t in others]
    return node_table, _select_best(others, scores, "edge")


def _is_node_table(table: Table, options: Options) -> bool:
    """Decide for a table that was given alone."""
    if table.metadata or genomic.find_bin_table(table, options):
        return True
    if genomic.is_joined_pixel_table(table) or _locates_endpoints(table, options):
        return False
    if table.headerless and has_location(table, options):
        # Without options, `1 2 0.5` is an edge.
        is_headerless = infer_location(table, options).table is table.headerless
        return not is_headerless or bool(options.get("coordinates") or options.get("latitude"))
    score = _score_edge_table(table, options)
    return not (score >= 2 or ((score or table.headerless) and not has_location(table, options)))


def _has_node_location(table: Table, options: Options) -> bool:
    return bool(genomic.find_bin_table(table, options)) or has_location(table, options)


def _locates_endpoints(table: Table, options: Options) -> bool:
    return trips.find_endpoint_locations(table, options) is not None


def _score_edge_table(table: Table, options: Options) -> int:
    """Return 2 for conventional or named endpoint columns, 1 for other signs of edges, or less."""
    if genomic.find_bin_table(table, options):
        return -1
    if list_endpoint_columns(table, options):
        is_named = options.get("source") or options.get("target")
        return 2 if is_named or roles.find_conventional_endpoints(table.columns, table.name) else 1
    return int(find_line_column(table) is not None or not table.columns)


def _compute_coverage(table: Table, other: Table) -> float:
    """Without headers, return how many of `other`'s first two columns are in `table`'s first."""
    if table.headerless is None or other.headerless is None:
        return 0
    ids = pd.Series([*(table.first_row or [])[:1], *table.sample.iloc[:, 0]])
    return ids.is_unique + other.sample.iloc[:, :2].stack().isin(ids).sum() / (
        2 * len(other.sample) + 1
    )


def _resembles_matrix(table: Table) -> bool:
    number_count = sum(
        sample_numbers(values) is not None for _, values in table.sample.iloc[:, :20].items()
    )
    return number_count > 1 and table.find_column(names.ID) is None


def _select_best(tables: list[Table], scores: Sequence, role: str) -> Table:
    best = [table for table, score in zip(tables, scores, strict=True) if score == max(scores)]
    if len(best) > 1:
        raise InputError(
            f"Several could be the {role} table: {', '.join(table.name for table in best)}. Give "
            "one node table and one edge table; the option layers selects layers or sheets."
        )
    return best[0]
