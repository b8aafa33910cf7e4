"""The report: one self-contained HTML file."""

import base64
import os
from collections.abc import Callable, Sequence
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .. import progress
from ..analysis.description import encode_attribute, find_name_column, format_node_names
from ..analysis.link_scores import find_surprising_links
from ..atomic import write_atomically
from ..database import StoredGraph, format_default_query, list_named_queries
from ..errors import InputError
from ..result import Result
from . import palette, plot, prose, tables
from .level_data import LevelData, serialize_groups
from .node_data import GRID_SIZE, compress_json, pack_nodes, quantize_points
from .palette import NodeGroups
from .projection import Projection

MAX_REPORT_BYTES = 9_900_000
CHART_INCHES = (4.8, 3.1)
"""Small enough to stay legible on a phone."""
_MAX_LEVEL_BYTES = 4_000_000
"""For the details of all levels together. The nodes get what remains."""
_SURPRISING_LINK_COUNT = 20
_DATA_PLACEHOLDER = "<!--report data-->"
"""Users' text cannot contain this in the page, where every < of theirs is escaped."""
# The named queries that the report offers, and the node column that each needs.
_QUERY_COLUMNS = {
    "sizes": "community",
    "members": "community",
    "links": "community",
    "bridges": "community",
    "least_certain": "confidence",
    "cells": "cell",
}


def write_report(
    result: Result,
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    stored: StoredGraph | None = None,
    columns: str | Sequence[str] = (),
    name_column: str | None = None,
) -> Path:
    """Write an HTML report of under 10 MB that works offline, and return its path.

    Args:
        result: The report holds every level, and opens at the selected one.
        path: A file name that ends in `.html`.
        title: The name of the network.
        stored: The graph to which the labels were written, for the names in the report's Cypher.
        columns: Node attributes by which to describe communities and colour the map. The report
            holds no others.
        name_column: The attribute that names nodes. By default `name`, if it is among `columns`.

    Raises:
        InputError: `path` is not a writable HTML file, a column is unknown, or no node has both a
            location and a label.
    """
    path = validate_report_path(path)
    if not (result.nodes["community"].notna().to_numpy() & result.graph.located).any():
        raise InputError("No node has both a location and a community, so there is no report.")
    columns = [columns] if isinstance(columns, str) else list(columns)
    name_column = name_column or find_name_column(pd.Index(columns))
    attributes = result.read_attributes([*columns, *filter(None, [name_column])])
    with progress.track_step("Writing the report"):
        title = title or (stored.name if stored else None)
        page = _render_page(result, title, stored, attributes, name_column)
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(page)
    return path


def validate_report_path(path: str | os.PathLike[str]) -> Path:
    """Raise `InputError` unless `path` names an HTML file, so that no data file is replaced."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report's file name must end in .html; got {path}.")
    return path


def _render_page(
    result: Result,
    title: str | None,
    stored: StoredGraph | None,
    attributes: pd.DataFrame,
    name_column: str | None,
) -> bytes:
    graph, column_names = result.graph, list(attributes)
    projection = Projection.from_graph(graph, result.nodes["community"])
    names = None if name_column is None else attributes.pop(name_column)
    levels = [
        LevelData(
            result if index == result.level else result.select_level(index),
            projection,
            attributes,
            names,
        )
        for index in range(len(result.get_levels()))
    ]
    endpoints, scores = find_surprising_links(graph, _SURPRISING_LINK_COUNT, projection.rows)
    scores["source"], scores["target"] = (format_node_names(graph, names, e) for e in endpoints.T)

    environment = Environment(
        loader=PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["format_value"] = tables.format_value
    environment.globals |= {"prose": prose, "tables": tables, "plot": plot, "zip": zip}
    environment.globals["render_chart"] = _render_chart
    page = environment.get_template("report.html").render(
        result=result,
        levels=levels,
        title=title,
        version=version("erg-graphdb"),
        projection=projection,
        column_names=column_names,
        link_table=tables.build_link_table(result, scores),
        has_weights=graph.weights is not None and (scores["distance"] > 0).any(),
        is_stored=stored is not None,
        queries=_format_queries(result, stored),
    )
    before, _, after = page.encode("utf-8", "replace").partition(_DATA_PLACEHOLDER.encode())

    layers = {str(name): _group_by_attribute(values) for name, values in attributes.items()}
    data: dict[str, Any] = {
        "gridSize": GRID_SIZE,
        "low": projection.bounds[0].tolist(),
        "high": projection.bounds[1].tolist(),
        "axes": projection.axes,
        "aspect": projection.aspect,
        "isGlobe": projection.is_globe,
        "coastlines": [ring.round(1).tolist() for ring in projection.load_coastlines()],
        "colors": {
            "none": palette.GRAY,
            "link": palette.LINK_COLOR,
            "border": palette.BORDER_COLOR,
        },
        "initialLevel": result.level,
        "links": [
            quantize_points(projection, p).tolist() for p in projection.build_segments(endpoints)
        ],
        "attributes": compress_json([[name, serialize_groups(g)] for name, g in layers.items()]),
        "levels": [],
    }
    # Coarse levels need little, which leaves more for the fine ones.
    level_bytes = _MAX_LEVEL_BYTES
    for index, level in enumerate(levels):
        data["levels"].append(level.compress(endpoints, level_bytes // (len(levels) - index)))
        level_bytes -= len(data["levels"][-1])
    rows = np.flatnonzero(result.nodes["community"].notna())
    columns = {
        f"attribute {index}": groups.codes[rows] + 1 for index, groups in enumerate(layers.values())
    }
    for level in levels:
        columns |= level.build_node_columns(rows)

    to_json = environment.from_string("{{ data | tojson }}").render
    node_bytes = MAX_REPORT_BYTES - len(before) - len(after) - len(to_json(data=data))
    data["nodes"] = pack_nodes(graph, projection, rows, columns, names, node_bytes)
    return before + to_json(data=data).encode() + after


def _group_by_attribute(values: pd.Series) -> NodeGroups:
    codes, categories = encode_attribute(values)
    texts = np.array([*map(str, categories), None])[codes]
    return NodeGroups.from_labels(pd.Series(texts), max_count=palette.STYLE_COUNT)


def _render_chart(draw: Callable[[Result, Axes], Axes], result: Result) -> str:
    """Return a chart as an SVG data URL."""
    figure, svg = Figure(figsize=CHART_INCHES, layout="constrained"), BytesIO()
    draw(result, figure.subplots()).spines[["top", "right"]].set_visible(False)
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _format_queries(result: Result, stored: StoredGraph | None) -> list[tuple[str, str]]:
    """Return each query's summary and text: for `stored`, or a graph imported as `network`."""
    queries, required_columns = list_named_queries(), dict(_QUERY_COLUMNS)
    if not result.nodes["community"].isin([0]).any():
        # The query's default parameter is community 0, which a seeded run or a rerun may lack.
        del required_columns["members"]
    available = {name for name, values in result.nodes.items() if values.notna().any()}
    if stored:
        written = [
            properties for properties in stored.runs()["properties"] if "community" in properties
        ]
        available = set(written[-1]) if written else available
    return [
        (
            queries[name].summary,
            stored.cypher(name) if stored else format_default_query(name, result.graph.space),
        )
        for name, column in required_columns.items()
        if column in available
    ]
