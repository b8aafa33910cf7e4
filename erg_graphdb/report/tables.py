"""The report's tables, formatted as text."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..result import Result, encode_communities
from .palette import format_cell_status
from .prose import describe_value, format_distance_unit

MAX_TEXT_LENGTH = 200
_MAX_VALUES_PER_COMMUNITY = 3
_MAX_DIAGNOSTIC_ROWS = 10


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    text_columns: list[int]
    """The indices of the columns that hold prose, not numbers."""
    omitted_count: int = 0


def build_community_table(result: Result, descriptions: pd.DataFrame, max_rows: int) -> Table:
    """`descriptions` is the result of `describe_communities`, which has the same order."""
    table, space = result.communities, result.graph.space
    by_community = descriptions.groupby("community", sort=False)
    values = by_community.head(_MAX_VALUES_PER_COMMUNITY).dropna(subset="column")
    texts = pd.Series(map(describe_value, values.to_dict("records")), values["community"], object)
    columns = {
        "Community": table["community"].map(str),
        "Leading members": by_community["leading_members"].first().to_numpy(),
        "Over-represented": table["community"].map(texts.groupby(level=0).agg(" · ".join)),
        "Nodes": table["size"],
        "Confidence": table["confidence"].map("{:.2f}".format, na_action="ignore"),
        "Evidence": table.get("log_evidence"),
        f"Extent{format_distance_unit(space)}": table["extent"],
    }
    for side in ("inside", "outside"):
        if "inside_weight" in table:
            name, observed = "Weight", table[f"{side}_weight"]
            expected = table[f"{side}_weight_expected"]
        else:
            name, observed, expected = "Links", table[f"{side}_links"], table[f"{side}_expected"]
        columns[f"{name} {side}"] = observed
        ratios = (observed / expected).where(expected > 0)
        columns[f"{side.title()} ÷ expected"] = ratios.map(format_ratio, na_action="ignore")
    return _format_table(pd.DataFrame(columns), max_rows, list(columns)[:3])


def build_link_table(result: Result, scores: pd.DataFrame) -> Table:
    """`scores` holds rows of `score_links`, with names in `source` and `target`."""
    columns = {
        "Between": scores["source"],
        "And": scores["target"],
        f"Distance{format_distance_unit(result.graph.space)}": scores["distance"],
        **_select_ratio_columns(scores),
        "p-value": scores["p_value"].map("{:.1g}".format),
    }
    return _format_table(pd.DataFrame(columns), len(scores), ["Between", "And"])


def build_border_table(borders: pd.DataFrame, descriptions: pd.DataFrame) -> Table:
    leaders = descriptions.groupby("community")["leading_members"].first()

    def format_territory(community: object) -> str:
        return f"{community} (with {leaders[community].partition('; ')[0]})"

    columns = {
        "Between": borders["community"].map(format_territory),
        "And": borders["other"].map(format_territory),
        **_select_ratio_columns(borders),
    }
    return _format_table(pd.DataFrame(columns), len(borders), ["Between", "And"])


def build_least_certain_table(result: Result) -> Table:
    confidence = result.nodes["confidence"].astype(float)
    nodes = result.nodes.loc[confidence[confidence < 0.999].nsmallest(_MAX_DIAGNOSTIC_ROWS).index]
    codes, names = encode_communities(nodes["community"])
    columns = {
        "Node": nodes["id"].map(str),
        "Community": np.array([*map(str, names), "none"])[codes],
        "Confidence": nodes["confidence"].map("{:.3f}".format),
        "Links": result.graph.degrees[nodes.index] if result.has_edges else None,
    }
    return _format_table(pd.DataFrame(columns), _MAX_DIAGNOSTIC_ROWS, ["Node"])


def build_region_table(result: Result) -> Table:
    table = result.nodes.groupby("region").agg(
        Nodes=("id", "size"), Cells=("cell", "nunique"), Confidence=("confidence", "mean")
    )
    table["Cells"] = table["Cells"].where(table["Cells"] > 0)
    table["Confidence"] = table["Confidence"].map("{:.3f}".format, na_action="ignore")
    table.insert(0, "Region", [str(int(region)) for region in table.index])
    table = table.sort_values("Nodes", ascending=False, kind="stable")
    return _format_table(table, _MAX_DIAGNOSTIC_ROWS // 2, ["Region"])


def build_cell_table(result: Result) -> Table:
    table = result.cells.groupby(["good", "reason"])["size"].agg(Cells="size", Nodes="sum")[::-1]
    table.insert(0, "Status", [format_cell_status(*key) for key in table.index])
    return _format_table(table, _MAX_DIAGNOSTIC_ROWS, ["Status"])


def build_plain_table(frame: pd.DataFrame) -> Table:
    """Format every row of `frame`, under its own column names."""
    frame = frame.rename(columns=lambda name: name.replace("_", " "))
    return _format_table(frame, len(frame), [])


def format_settings(values: dict[str, Any]) -> list[tuple[str, str]]:
    return [
        (name.replace("_", " "), "chosen from the data" if value is None else format_value(value))
        for name, value in values.items()
        if value is not None or name == "communities"
    ]


def format_ratio(ratio: float) -> str:
    """
    >>> [format_ratio(ratio) for ratio in (1.234, 0.0012, 0, 1234.5)]
    ['1.23×', '0.0012×', '0×', '1,234×']
    """
    if ratio < 0.1:
        return f"{ratio:.2g}×"
    return f"{ratio:.2f}×" if ratio < 100 else f"{ratio:,.0f}×"


def format_value(value: Any) -> str:
    """
    >>> [format_value(value) for value in (12345, 12345.6, 0.012345, None, True, {"a": 1})]
    ['12,345', '12,346', '0.01235', '–', 'yes', '{"a": 1}']
    """
    if isinstance(value, dict | list | tuple):
        value = json.dumps(value, default=str)
    if pd.isna(value):
        return "–"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | float | np.number):
        return f"{value:,.0f}" if abs(float(value)) >= 1000 else f"{value:.4g}"
    value = str(value)
    return value if len(value) <= MAX_TEXT_LENGTH else f"{value[:MAX_TEXT_LENGTH]}…"


def _select_ratio_columns(table: pd.DataFrame) -> dict[str, pd.Series]:
    return {
        "Observed": table["observed"],
        "Expected": table["expected"],
        "Observed ÷ expected": table["ratio"].map(format_ratio),
    }


def _format_table(frame: pd.DataFrame, max_rows: int, text_columns: list[str]) -> Table:
    visible_rows = frame.dropna(axis=1, how="all").head(max_rows)
    rows = [list(map(format_value, row)) for row in visible_rows.itertuples(index=False)]
    indices = [index for index, name in enumerate(visible_rows) if name in text_columns]
    return Table(list(map(str, visible_rows)), rows, indices, len(frame) - len(visible_rows))
