"""Projection of node positions onto the flat axes of a map."""

import json
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from typing import Self

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints
from ..graph import SpatialGraph

# Nodes that leave no wider gap in longitude are drawn on the standard world map.
_MIN_LONGITUDE_GAP_DEGREES = 90
_MIN_COASTLINE_SPAN_DEGREES = 5


@dataclass(frozen=True)
class Projection:
    """Map coordinates of the nodes that are drawn. Any two axes make a view."""

    rows: Ints
    """The graph's row for each point."""
    points: Floats
    """Shape (len(rows), len(axes)). In a 1-D space, the second axis is a jitter within a lane."""
    axes: tuple[str, ...]
    aspect: float | None
    """The height of a unit divided by its width; None in a 1-D space."""
    is_globe: bool = False

    @classmethod
    def from_graph(cls, graph: SpatialGraph, labels: pd.Series) -> Self:
        """Project the nodes that have a location and a non-null label."""
        rows = np.flatnonzero(graph.located & labels.notna().to_numpy())
        space, points = graph.space, graph.positions[rows]
        if space.kind == "sphere":
            latitude, longitude = points.T
            middle = np.radians((latitude.min() + latitude.max()) / 2)
            points = np.column_stack([_unwrap_longitudes(longitude), latitude])
            return cls(rows, points, ("longitude", "latitude"), 1 / max(np.cos(middle), 0.2), True)
        points = space.embed(points)
        if space.dimension > 1:
            return cls(rows, points, space.axes, 1.0)
        jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(rows))
        return cls(rows, np.column_stack([points, jitter]), (*space.axes, "community"), None)

    @property
    def is_planar(self) -> bool:
        """Whether the map has exactly two spatial axes, so that areas can be drawn."""
        return self.aspect is not None and len(self.axes) == 2

    def get_points(self, rows: Ints) -> Floats:
        """Return the coordinates of graph `rows`, all of which must be drawn."""
        return self.points[self.rows.searchsorted(rows)]

    @cached_property
    def bounds(self) -> Floats:
        """The lowest and highest value to show on each axis, shape (2, len(axes))."""
        low, high = self.points.min(axis=0), self.points.max(axis=0)
        span = high - low
        if self.aspect is None:
            low[1], high[1] = -0.5, 0.5
        else:
            span = np.maximum(span, span.max() / 5)
        margin = (1.05 * np.where(span > 0, span, 1) - (high - low)).clip(0) / 2
        return np.array([low - margin, high + margin])

    def load_coastlines(self) -> list[Floats]:
        """Return rings of (longitude, latitude), unless the map is too small for them."""
        low, high = self.bounds
        if not self.is_globe or (high - low).max() < _MIN_COASTLINE_SPAN_DEGREES:
            return []
        text = files(__package__).joinpath("coasts.json").read_text("utf-8")
        rings = [np.array(ring) for ring in json.loads(text)["rings"]]
        offsets = (0, 360) if self.points[:, 0].max() > 180 else (0,)
        return [ring + np.array([offset, 0]) for offset in offsets for ring in rings]

    def build_segments(self, endpoints: Ints) -> list[Floats]:
        """Return a straight path for each pair of graph rows, taking the short way on the globe.

        Each has shape (segment_count, 2, len(axes)). A path across the map's edge has two segments.
        """
        paths = []
        for segment in self.get_points(endpoints):
            shift = np.zeros_like(segment)
            if self.is_globe:
                shift[1, 0] = 360 * np.round((segment[0, 0] - segment[1, 0]) / 360)
            parts = [segment + shift, segment - shift[::-1]] if shift.any() else [segment]
            paths.append(np.array(parts))
        return paths


def _unwrap_longitudes(longitudes: Floats) -> Floats:
    """Continue longitudes past 180 where the antimeridian would divide the nodes.

    >>> _unwrap_longitudes(np.array([178.0, -179.0]))
    array([178., 181.])
    """
    longitudes = (longitudes + 180) % 360 - 180
    ordered = np.sort(longitudes)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    widest = gaps.argmax()
    if gaps[widest] < _MIN_LONGITUDE_GAP_DEGREES or widest == len(gaps) - 1:
        return longitudes
    return np.where(longitudes <= ordered[widest], longitudes + 360, longitudes)
