"""Phase diagrams of a sweep, with the theoretical curves."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..errors import InputError

# Each threshold is where its column equals 1.
_THRESHOLD_CURVES = {
    "information_degree": ("λ∫(f − g) = 1", ":"),
    "percolation_ratio": ("θ leaves 0", "--"),
    "exact_quantity": ("exact recovery threshold", "-"),
}


def phase_diagram(
    table: pd.DataFrame, x: str, y: str | None = None, *, value: str = "overlap"
) -> Figure:
    """Plot the mean of `value` in a sweep's table, with the theoretical thresholds.

    Args:
        table: The result of `sweep`.
        x: The column for the horizontal axis.
        y: If given, draw a heat map over `x` and `y` for each method; otherwise a line.
        value: The column to average over seeds.

    Raises:
        InputError: A column is missing, or an axis has fewer than two numeric values.
    """
    for column in (x, y, value, "method"):
        if column is not None and column not in table:
            raise InputError(f"The sweep has no column {column!r}; it has {list(table)}.")
    table = table.dropna(subset=value).astype({value: float})
    for axis in (x, y):
        if axis and not (pd.api.types.is_numeric_dtype(table[axis]) and table[axis].nunique() > 1):
            raise InputError(f"An axis needs two or more numeric values; {axis!r} has fewer.")
    panels = list(table.groupby("method", sort=False)) if y else [("", table)]
    figure = Figure(figsize=(1.5 + 4.5 * len(panels), 4.6), layout="constrained")
    row = figure.subplots(1, len(panels), squeeze=False, sharey=True)[0]
    for axes, (method, runs) in zip(row, panels, strict=True):
        if y:
            _draw_heat_map(axes, runs, x, y, value)
        else:
            _draw_lines(axes, runs, x, value)
        axes.set(title=str(method), xlabel=x.replace("_", " "))
    row[0].set_ylabel((y or value).replace("_", " "))
    if y:
        figure.colorbar(row[0].collections[0], ax=row, label=value.replace("_", " "))
    handles, labels = row[0].get_legend_handles_labels()
    if handles:
        figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _draw_heat_map(axes: Axes, runs: pd.DataFrame, x: str, y: str, value: str) -> None:
    def compute_means(column: str) -> pd.DataFrame:
        return runs.pivot_table(column, index=y, columns=x, dropna=False)

    grid = compute_means(value)
    low, high = min(grid.min(axis=None), 0), max(grid.max(axis=None), 1)
    axes.pcolormesh(grid.columns, grid.index, grid, cmap="Blues", vmin=low, vmax=high)
    for column, (label, style) in _THRESHOLD_CURVES.items():
        if column in runs and runs[column].min() < 1 < runs[column].max():
            axes.contour(
                grid.columns, grid.index, compute_means(column), [1], colors="C1", linestyles=style
            )
            axes.plot([], [], style, color="C1", label=label)


def _draw_lines(axes: Axes, runs: pd.DataFrame, x: str, value: str) -> None:
    for method, method_runs in runs.groupby("method", sort=False):
        statistics = method_runs.groupby(x)[value].agg(["mean", "min", "max"])
        (line,) = axes.plot(statistics["mean"], marker="o", label=method)
        axes.fill_between(
            statistics.index,
            statistics["min"],
            statistics["max"],
            color=line.get_color(),
            alpha=0.2,
        )
    if value == "overlap" and "theta" in runs:
        axes.plot(runs.groupby(x)["theta"].mean(), "-.", color="black", label="θ")
    for column, (label, style) in _THRESHOLD_CURVES.items():
        if column in runs:
            curve = runs.groupby(x)[column].mean().sort_values()
            if curve.iloc[0] < 1 < curve.iloc[-1]:
                crossing = float(np.interp(1, curve, curve.index))
                axes.axvline(crossing, linestyle=style, color="grey", label=label)
