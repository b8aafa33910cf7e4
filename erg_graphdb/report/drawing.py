"""Matplotlib drawing of nodes (as markers, or as pixels when there are many), areas and legends."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from ..arrays import Floats, Ints
from ..errors import InputError
from .palette import COASTLINE_COLOR, GRAY, NodeGroups
from .projection import Projection

_MAX_MARKER_COUNT = 30_000
_MIN_INSET_NODE_COUNT = 10_000
_INSET_NODE_COUNT = 400
_MAX_LEGEND_ROWS = 12
_MAX_NAME_LENGTH = 40


def draw_map(
    ax: Axes,
    projection: Projection,
    groups: NodeGroups,
    *,
    lane_groups: NodeGroups | None = None,
    confidence: Floats | None = None,
    view: Sequence[str] | None = None,
    with_inset: bool = False,
    marker_scale: float = 1.0,
) -> None:
    """Draw the nodes in the styles of `groups`. `lane_groups` sets the lanes of a 1-D map."""
    axes = _select_axes(projection, view, 3 if ax.name == "3d" else 2)
    # A random order keeps any one group from hiding the others.
    order = np.random.default_rng(0).permutation(len(projection.rows))
    rows, points = projection.rows[order], projection.points[order][:, axes]
    bounds, codes = projection.bounds[:, axes], groups.codes[rows]
    emphasis = np.ones(len(rows))
    if confidence is not None:
        emphasis = np.clip(2 * np.nan_to_num(confidence[rows], nan=1) - 1, 0, 1)
    emphasis[codes < 0] = 0.3

    if projection.aspect is None:
        lanes, names = (lane_groups or groups).assign_lanes(rows)
        points[:, 1] -= lanes
        bounds[0, 1] -= len(names) - 1
        ax.set_yticks(-np.arange(len(names)), list(map(_truncate_name, names)), parse_math=False)
    for letter, axis, limits in zip("xyz", axes, bounds.T, strict=False):
        ax.set(**{f"{letter}label": projection.axes[axis], f"{letter}lim": limits})
    if ax.name == "3d":
        ax.set_aspect("equal")
        sample = slice(_MAX_MARKER_COUNT)
        _draw_markers(ax, points[sample], groups, codes[sample], emphasis[sample])
        return
    if projection.aspect is not None:
        ax.set_aspect(projection.aspect)
    if projection.is_globe:
        rings = projection.load_coastlines()
        coastlines = LineCollection(rings, colors=COASTLINE_COLOR, linewidths=0.6, zorder=-2)
        ax.add_collection(coastlines, autolim=False)
        for scale in (ax.xaxis, ax.yaxis):
            scale.set_major_formatter(lambda angle, _: f"{angle - 360 * (angle > 180):.7g}°")
    if len(rows) <= _MAX_MARKER_COUNT:
        _draw_markers(ax, points, groups, codes, emphasis, marker_scale)
    else:
        _draw_pixels(ax, points, bounds, _compute_colors(groups, codes, emphasis))
    if with_inset and projection.aspect and len(rows) > _MIN_INSET_NODE_COUNT:
        _draw_inset(ax, points, projection.aspect, groups, codes, emphasis)


def draw_areas(ax: Axes, rings_by_group: Sequence[list[Floats]], colors: Sequence[str]) -> None:
    """Fill each group's rings in a pale version of its colour, beneath the nodes."""
    patches = [
        PathPatch(Path.make_compound_path(*(Path(ring, closed=True) for ring in rings)))
        for rings in rings_by_group
    ]
    faces = to_rgba_array(colors, alpha=0.3)
    areas = PatchCollection(patches, facecolors=faces, edgecolors="white", lw=0.6, zorder=-1)
    ax.add_collection(areas, autolim=False)


def draw_legend(ax: Axes, groups: NodeGroups, title: str, *, notes: Sequence[str] = ()) -> None:
    """List the largest groups with their sizes, and then `notes` beside a small grey marker."""
    count, sizes = len(groups.names), groups.sizes
    shown_count = count if count <= _MAX_LEGEND_ROWS + 1 else _MAX_LEGEND_ROWS
    entries = [
        (f"{_truncate_name(name)} ({size:,})", color, marker, 7.0)
        for name, size, color, marker in zip(
            groups.names[:shown_count], sizes, groups.colors, groups.markers, strict=False
        )
    ]
    if count > shown_count:
        entries.append(
            (f"{count - shown_count:,} more ({sizes[shown_count:].sum():,})", GRAY, "", 0)
        )
    entries += [(note, GRAY, "o", 3.5) for note in notes]
    legend = ax.legend(
        [Line2D([], [], ls="", color=c, marker=m, markersize=s) for _, c, m, s in entries],
        ["entry"] * len(entries),
        title=title,
        loc="upper left",
        bbox_to_anchor=(1.15 if ax.name == "3d" else 1.01, 1),
        frameon=False,
        alignment="left",
        fontsize="small",
        borderaxespad=0,
        handletextpad=0.2,
    )
    # Set afterwards, because Matplotlib hides a label that starts with _, and parses $ as math.
    for text, (label, *_) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, parse_math=False)


def _select_axes(projection: Projection, view: Sequence[str] | None, count: int) -> list[int]:
    names = projection.axes
    if len(names) < count:
        raise InputError("3-D axes need a graph with three or more coordinates.")
    if view is None:
        return list(range(count))
    if len(names) == 2:
        raise InputError("`view` is for graphs with three or more coordinates.")
    if len(view) != count or len(set(view) & set(names)) != count:
        raise InputError(f"`view` takes {count} of {', '.join(names)}; got {view!r}.")
    return [names.index(name) for name in view]


def _compute_colors(groups: NodeGroups, codes: Ints, emphasis: Floats) -> Floats:
    colors = to_rgba_array([*groups.colors, GRAY])[codes]
    colors[:, :3] += (1 - colors[:, :3]) * 0.6 * (1 - emphasis[:, None])
    return colors


def _draw_markers(
    ax: Axes, points: Floats, groups: NodeGroups, codes: Ints, emphasis: Floats, scale: float = 1.0
) -> None:
    ax.apply_aspect()
    area = ax.bbox.width * ax.bbox.height * (72 / ax.figure.dpi) ** 2
    sizes = scale * np.clip(0.5 * area / len(points), 1.5, 30) * (0.4 + 0.6 * emphasis)
    colors = _compute_colors(groups, codes, emphasis)
    markers = np.array([*groups.markers, "o"])[codes]
    # Nodes in no group come first, so that they lie beneath the others.
    for mask in (
        codes < 0,
        *((markers == m) & (codes >= 0) for m in dict.fromkeys(groups.markers)),
    ):
        if mask.any():
            x, y, *z = points[mask].T
            # Depth shading would look like low confidence.
            options: dict[str, Any] = {"zs": z[0], "depthshade": False} if z else {}
            options |= {"marker": str(markers[mask][0]), "rasterized": len(points) > 5000}
            ax.scatter(x, y, s=sizes[mask], c=colors[mask], lw=0, **options)


def _draw_pixels(ax: Axes, points: Floats, bounds: Floats, colors: Floats) -> None:
    """Each pixel shows one of its nodes, because a blend would be the colour of no group."""
    ax.apply_aspect()
    size = np.array([ax.bbox.width, ax.bbox.height]).clip(1)
    shape = np.ceil(size * min(1, np.sqrt(len(points) / 2 / size.prod()))).astype(int)
    column, row = np.minimum((points - bounds[0]) / np.ptp(bounds, axis=0) * shape, shape - 1).T
    image = np.zeros((*shape[::-1], 4), np.float32)
    image[row.astype(int), column.astype(int)] = colors
    (left, bottom), (right, top) = bounds
    extent = (left, right, bottom, top)
    ax.imshow(image, extent=extent, origin="lower", interpolation="nearest", aspect=ax.get_aspect())


def _draw_inset(
    ax: Axes, points: Floats, aspect: float, groups: NodeGroups, codes: Ints, emphasis: Floats
) -> None:
    """Magnify the surroundings of the most central node, so that single nodes are visible."""
    scale = np.array([1, aspect])
    center = points[np.abs(points - np.median(points, axis=0)).sum(axis=1).argmin()]
    offsets = np.abs((points - center) * scale).max(axis=1)
    nearest = np.argpartition(offsets, _INSET_NODE_COUNT)[:_INSET_NODE_COUNT]
    if not (half_size := offsets[nearest].max() / scale).all():
        return
    x, y = np.array([center - half_size, center + half_size]).T
    inset = ax.inset_axes((0.58, 0.58, 0.4, 0.4), xlim=x, ylim=y, xticks=[], yticks=[])
    inset.set(aspect=aspect, anchor="NE")
    _draw_markers(inset, points[nearest], groups, codes[nearest], emphasis[nearest])
    ax.indicate_inset_zoom(inset, edgecolor="black", alpha=1)


def _truncate_name(name: str) -> str:
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[: _MAX_NAME_LENGTH - 1]}…"
