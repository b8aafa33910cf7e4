"""Colours and markers, shared by the plots and the report."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ..arrays import Ints
from ..graph import SpatialGraph
from ..result import encode_communities

# Okabe and Ito's palette for colour-blind readers, with its yellow darkened to show on white.
COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#222222", "#c9bd1f")
MARKERS = ("o", "^", "s", "D", "v")
GRAY, COASTLINE_COLOR, LINK_COLOR, BORDER_COLOR = "#b3b8bf", "#c3cad3", "#7a1fa2", "#b00020"
GOOD_COLOR, BAD_COLOR = COLORS[5], COLORS[4]
STYLE_COUNT = len(COLORS) * len(MARKERS)
MAX_LANE_COUNT = 20
"""In a 1-D space, communities after this many share one lane."""


@dataclass(frozen=True)
class NodeGroups:
    """A partition of the nodes for drawing: each group has a name, a colour and a marker."""

    codes: Ints
    """Each node's group, or -1 for none."""
    names: list[str]
    colors: list[str]
    markers: list[str]

    @classmethod
    def from_labels(cls, labels: pd.Series, *, max_count: int | None = None) -> Self:
        """Order the groups by decreasing size. Those after `max_count` become one grey group.

        >>> groups = NodeGroups.from_labels(pd.Series(["b", "a", None, "b", "c"]), max_count=1)
        >>> groups.codes.tolist(), groups.names
        ([0, 1, -1, 0, 1], ['b', '2 others'])
        """
        codes, values = encode_communities(labels)
        order = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")
        count = min(len(values), max_count or len(values))
        ranks = np.r_[np.minimum(np.argsort(order), count), -1]
        names = [str(value) for value in values[order[: count + 1]]]
        colors = [COLORS[index % len(COLORS)] for index in range(count)]
        markers = [MARKERS[index // len(COLORS) % len(MARKERS)] for index in range(count)]
        if len(values) > count:
            if len(values) > count + 1:
                names[count] = f"{len(values) - count:,} others"
            colors, markers = [*colors, GRAY], [*markers, "o"]
        return cls(ranks[codes], names, colors, markers)

    @classmethod
    def from_communities(cls, graph: SpatialGraph, labels: pd.Series) -> Self:
        """As `from_labels`, with the groups that share a colour placed far apart.

        The first `STYLE_COUNT` groups have distinct styles.
        """
        groups = cls.from_labels(labels)
        is_drawn = graph.located & (groups.codes >= 0)
        if len(groups.names) <= len(COLORS) or not is_drawn.any():
            return groups
        centers = graph.space.centres(graph.positions[is_drawn], groups.codes[is_drawn])
        colors, markers = list(groups.colors), list(groups.markers)
        for group in range(len(COLORS), min(STYLE_COUNT, len(centers))):
            distances = graph.space.distance(centers[:group], centers[[group]])
            usage = pd.Series(distances).groupby(np.array(colors[:group])).agg(["min", "size"])
            colors[group] = usage["min"][usage["size"] < len(MARKERS)].idxmax()
            markers[group] = MARKERS[usage["size"][colors[group]]]
        if len(centers) > STYLE_COUNT:
            points = graph.space.embed(centers)
            # Fewer neighbours than colours, so that one is always free.
            neighbors = KDTree(points).query(points, len(COLORS))[1].tolist()
            for group in range(STYLE_COUNT, len(centers)):
                used = {colors[other] for other in neighbors[group] if other < group}
                free = [color for color in COLORS if color not in used] or COLORS
                colors[group] = free[group % len(free)]
        return replace(groups, colors=colors, markers=markers)

    @classmethod
    def from_cells(cls, nodes: pd.DataFrame, cells: pd.DataFrame) -> Self:
        """Group the nodes by the status of their cell, and its reason."""
        statuses = cells.groupby(["good", "reason"], sort=True)
        keys = list(statuses.groups)[::-1]
        status_by_cell = pd.Series(len(keys) - 1 - statuses.ngroup().to_numpy(), cells["cell"])
        codes = status_by_cell.reindex(nodes["cell"]).fillna(-1).to_numpy(np.int64)
        bad_colors = iter([BAD_COLOR, COLORS[6], COLORS[3], COLORS[1]] * len(keys))
        return cls(
            codes,
            [format_cell_status(*key) for key in keys],
            [GOOD_COLOR if is_good else next(bad_colors) for is_good, _ in keys],
            ["o"] * len(keys),
        )

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.names))

    def assign_lanes(self, rows: Ints) -> tuple[Ints, list[str]]:
        """Return the lane of each of `rows` in a 1-D map, and the lanes' names."""
        codes, names = self.codes[rows], self.names[:MAX_LANE_COUNT]
        is_other = (codes < 0) | (codes >= MAX_LANE_COUNT)
        return np.where(is_other, len(names), codes), names + ["other"] * bool(is_other.any())


def format_cell_status(is_good: bool, reason: str) -> str:
    return f"{'good' if is_good else 'bad'}: {reason}"
