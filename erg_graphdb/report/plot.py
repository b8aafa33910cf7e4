"""Plots of a result. Each function draws on `ax`, or on a new figure, and returns the axes.

Plots show the selected level; use `Result.select_level` for another. A map of three or more
coordinates shows the first two, or the two named in `view`; on 3-D axes it shows three.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import (
    FuncFormatter,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    PercentFormatter,
)
from numpy.typing import ArrayLike
lazy import matplotlib.pyplot as plt

from ..errors import InputError
from ..graph import SpatialGraph
from ..result import Result, encode_communities, get_column
from .drawing import draw_areas, draw_legend, draw_map
from .palette import BORDER_COLOR, COLORS, LINK_COLOR, NodeGroups
from .projection import Projection
from .prose import CONFIDENCE_THRESHOLD, format_community_count, format_distance_unit
lazy from ..analysis.link_scores import find_surprising_links
lazy from .territories import build_areas, find_strongest_borders, get_rings

type View = Sequence[str] | None

_DISTANCE_BIN_COUNT = 24
_MIN_BIN_EDGE_COUNT = 5
_MAX_PLOTTED_EDGE_COUNT = 500_000


def communities(
    result: Result, ax: Axes | None = None, *, view: View = None, legend: bool = True
) -> Axes:
    """Map the communities, and territories as areas. Uncertain nodes are small and pale."""
    ax = ax or _create_axes()
    _draw_communities(result, ax, view, legend)
    return ax


def levels(result: Result, *, view: View = None) -> Figure:
    """Map every level, side by side, on a new figure, and return the figure."""
    count = len(result.get_levels())
    column_count = min(count, 2)
    row_count = -(-count // column_count)
    figure = plt.figure(figsize=(6 * column_count, 4.4 * row_count), layout="compressed")
    for index in range(count):
        level, ax = (
            result.select_level(index),
            figure.add_subplot(row_count, column_count, index + 1),
        )
        communities(level, ax, view=view, legend=False)
        ax.set_title(f"Level {index}: {format_community_count(level)}")
    return figure


def surprising_links(result: Result, ax: Axes | None = None, *, count: int = 20) -> Axes:
    """Map the communities and the `count` links with the smallest p-values.

    Raises:
        InputError: The graph does not have exactly two coordinates.
    """
    ax = ax or _create_axes()
    projection = _draw_communities(result, ax, None, False, require_planar=True)[0]
    endpoints = find_surprising_links(result.graph, count, projection.rows)[0]
    segments = [segment for path in projection.build_segments(endpoints) for segment in path]
    ax.add_collection(LineCollection(segments, colors=LINK_COLOR, lw=1.3, zorder=3), autolim=False)
    return ax


def borders(result: Result, ax: Axes | None = None, *, count: int = 20) -> Axes:
    """Map the territories and the `count` borders that links cross least, against expectation.

    Raises:
        InputError: The level is not territorial, or the graph does not have two coordinates.
    """
    if result.structure != "territorial":
        raise InputError(
            f"Borders need a territorial level; this one is {result.structure!r}. Use "
            "select_level, or detect with structure='territorial'."
        )
    ax = ax or _create_axes()
    _, groups, areas = _draw_communities(result, ax, None, False, require_planar=True)
    table = find_strongest_borders(result, groups, areas, count)
    lines = [line for border in table["lines"] for line in border]
    ax.add_collection(LineCollection(lines, colors=BORDER_COLOR, lw=2.2, zorder=3), autolim=False)
    return ax


def labels(
    graph: SpatialGraph,
    values: str | ArrayLike,
    ax: Axes | None = None,
    *,
    view: View = None,
    legend: bool = True,
) -> Axes:
    """Map other labels: `values` is the name of a node attribute, or one label per node.

    Raises:
        InputError: The lengths differ, or no node has both a location and a label.
    """
    series = get_column(graph, values) if isinstance(values, str) else pd.Series(values)
    if len(series) != graph.node_count:
        raise InputError(f"Cannot draw {graph.node_count:,} nodes with {len(series):,} labels.")
    if not series[graph.located].notna().any():
        raise InputError("No node has both a location and a label.")
    ax, groups = ax or _create_axes(), NodeGroups.from_communities(graph, series)
    draw_map(ax, Projection.from_graph(graph, series), groups, view=view, with_inset=True)
    if legend:
        draw_legend(ax, groups, "Label (nodes)")
    return ax


def cells(result: Result, ax: Axes | None = None, *, view: View = None) -> Axes:
    """Map the good and bad cells, by reason. Raises `InputError` if the run did not write them."""
    _require_column(result, "cell")
    groups = NodeGroups.from_cells(result.nodes, result.cells)
    return _draw_diagnostic_map(result, groups, "Cells (nodes)", ax, view)


def regions(result: Result, ax: Axes | None = None, *, view: View = None) -> Axes:
    """Map the regions. Raises `InputError` if the run did not write them."""
    groups = NodeGroups.from_labels(_require_column(result, "region"), max_count=len(COLORS))
    return _draw_diagnostic_map(result, groups, "Region (nodes)", ax, view)


def kernels(result: Result, ax: Axes | None = None) -> Axes:
    """Plot the fitted edge probabilities, and the fraction of pairs linked, against distance.

    Raises:
        InputError: The graph has no edges.
    """
    table = result.kernels
    if table.empty:
        raise InputError("The graph has no edges, so there are no kernels to draw.")
    ax, table = ax or _create_axes(), table[np.isfinite(table["end"]) & (table["pairs"] > 0)]
    start, end = table["start"].to_numpy(float), table["end"].to_numpy(float)
    # Bands hold similar numbers of edges, so a long tail shows as bands of unequal width.
    if len(table) > 1 and end[-1] > 8 * np.median(end):
        start = np.where(end > 0, np.maximum(start, end[end > 0][0] / 2), end[end > 0][0] / 4)
        end = np.maximum(end, end[end > 0][0] / 2)
        ax.set_xscale("log")
    else:
        ax.set_xlim(0, 1.02 * end.max(initial=0) or 1)

    curves = {"f": "within communities", "g": "between"}
    if table["f"].equals(table["g"]):
        curves = {"f": "fitted, for any pair"}
    steps = np.column_stack([start, end]).ravel()
    for (name, label), color, style in zip(curves.items(), COLORS, ("-", "--"), strict=False):
        ax.plot(steps, table[name].to_numpy().repeat(2), style, color=color, lw=2, label=label)
    # A fraction of fewer than ten pairs is mostly noise.
    observed = table["observed"].where(table["pairs"] >= min(10, table["pairs"].median()))
    ax.plot((start + end) / 2, observed, "o", color="#222222", ms=4, label="observed")
    positive = observed[observed > 0]
    if ax.get_xscale() == "log" and positive.max() > 30 * positive.min():
        ax.set_yscale("log", nonpositive="mask")
        ax.set_ylim(positive.min() / 30, 1.5)
    else:
        ax.set_ylim(0, 1.08 * max(table["f"].max(), observed.max()) if len(positive) else 1)
    _label_distance_chart(ax, result, "probability of a link")
    return ax


def weights(result: Result, ax: Axes | None = None) -> Axes:
    """Plot the edges' geometric mean weight against distance, within and between communities.

    Raises:
        InputError: The graph has no weighted edge between located nodes.
    """
    graph = result.graph
    sample = slice(None, None, 1 + graph.edge_count // _MAX_PLOTTED_EDGE_COUNT)
    endpoints = graph.edges[sample]
    lengths = graph.space.distance(*graph.positions[endpoints.T])
    if graph.weights is None or not (lengths > 0).any():
        raise InputError("The graph has no weighted edge between two distinct locations.")
    first, second = encode_communities(result.nodes["community"])[0][endpoints.T]
    edges = pd.DataFrame({"length": lengths, "weight": graph.weights[sample]})
    is_inside = ((first == second) & (first >= 0))[lengths > 0]
    logs = np.log(edges[lengths > 0])
    bins = pd.cut(logs["length"], _DISTANCE_BIN_COUNT, labels=False)
    curves = {"within communities": is_inside, "between": ~is_inside}
    if is_inside.all() or not is_inside.any():
        curves = {"all links": np.ones(len(logs), bool)}
    ax = ax or _create_axes()
    for (label, mask), color, style in zip(curves.items(), COLORS, ("o-", "^--"), strict=False):
        grouped = logs[mask].groupby(bins[mask])
        counts = grouped.size()
        means = np.exp(grouped.mean()[counts >= min(_MIN_BIN_EDGE_COUNT, counts.median())])
        ax.plot(means["length"], means["weight"], style, color=color, ms=3.5, label=label)
    ax.set(xscale="log", yscale="log")
    _label_distance_chart(ax, result, "typical weight of a link")
    return ax


def confidence(result: Result, ax: Axes | None = None) -> Axes:
    """Plot a histogram of confidence. Raises `InputError` if the run did not write it."""
    values = _require_column(result, "confidence").dropna().to_numpy(float).clip(0, 1)
    ax = ax or _create_axes()
    bounds = np.linspace(0.5 if values.min() >= 0.5 else 0, 1, 11)
    fractions = np.histogram(values, bounds)[0] / len(values)
    width = bounds[1] - bounds[0]
    bars = ax.bar(bounds[:-1] + width / 2, fractions, 0.92 * width, color=COLORS[0])
    texts = [f"{value:.0%}" if value >= 0.01 else "<1%" if value else "" for value in fractions]
    ax.bar_label(bars, texts, fontsize="x-small", padding=2)
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set(xlabel="confidence", ylabel="share of nodes", ylim=(0, 1.1 * fractions.max()))
    return ax


def _draw_communities(
    result: Result, ax: Axes, view: View, legend: bool, *, require_planar: bool = False
) -> tuple[Projection, NodeGroups, np.ndarray | None]:
    values, areas = result.nodes["community"], None
    projection = Projection.from_graph(result.graph, values)
    if require_planar and not projection.is_planar:
        raise InputError("This plot needs a graph with exactly two coordinates.")
    groups = NodeGroups.from_communities(result.graph, values)
    if result.structure == "territorial" and projection.is_planar:
        areas = build_areas(result.graph, projection, groups)
        draw_areas(ax, list(map(get_rings, areas)), groups.colors)
    confidences = result.nodes["confidence"].to_numpy(float, na_value=np.nan)
    draw_map(
        ax,
        projection,
        groups,
        confidence=confidences,
        view=view,
        with_inset=result.structure == "intermixed",
        marker_scale=1 if areas is None else 0.25,
    )
    if legend:
        notes = ["uncertain: small, pale"] * bool((confidences < CONFIDENCE_THRESHOLD).any())
        if ungrouped_count := np.count_nonzero(groups.codes[projection.rows] < 0):
            notes.insert(0, f"no community ({ungrouped_count:,})")
        draw_legend(ax, groups, "Community (nodes)", notes=notes)
    return projection, groups, areas


def _draw_diagnostic_map(
    result: Result, groups: NodeGroups, title: str, ax: Axes | None, view: View
) -> Axes:
    ax, values = ax or _create_axes(), result.nodes["community"]
    projection = Projection.from_graph(result.graph, values)
    draw_map(ax, projection, groups, lane_groups=NodeGroups.from_labels(values), view=view)
    draw_legend(ax, groups, title)
    return ax


def _label_distance_chart(ax: Axes, result: Result, ylabel: str) -> None:
    """Add the labels, the legend, and few enough ticks that their labels cannot overlap."""
    for axis in (ax.xaxis, ax.yaxis):
        low, high = axis.get_view_interval()
        if axis.get_scale() == "log" and high > 100 * low:
            axis.set_major_locator(LogLocator(numticks=6))
        elif axis.get_scale() == "log" and high > 10 * low:
            axis.set_major_locator(LogLocator(subs=(1, 3)))
        else:
            axis.set_major_locator(MaxNLocator(4))
        axis.set_major_formatter(FuncFormatter(lambda value, _: _format_tick(value)))
        axis.set_minor_formatter(NullFormatter())
    ax.set(xlabel=f"distance{format_distance_unit(result.graph.space)}", ylabel=ylabel)
    ax.legend(
        loc="lower center",
        bbox_to_anchor=(0.45, 1),
        ncols=3,
        frameon=False,
        fontsize="small",
        columnspacing=1,
        handlelength=1.6,
    )


def _format_tick(value: float) -> str:
    """
    >>> [_format_tick(value) for value in (0.001, 1000, 250_000, 3e7)]
    ['0.001', '1,000', '250k', '30M']
    """
    for scale, suffix in ((1e6, "M"), (1e3, "k")):
        if 1e4 <= value < 1e10 and value >= scale:
            return f"{value / scale:,g}{suffix}"
    return f"{value:,g}"


def _require_column(result: Result, name: str) -> pd.Series:
    if result.nodes[name].isna().all():
        raise InputError(f"This run did not write {name!r}, so it cannot be drawn.")
    return result.nodes[name]


def _create_axes() -> Axes:
    return plt.subplots(figsize=(8, 5), layout="compressed")[1]
