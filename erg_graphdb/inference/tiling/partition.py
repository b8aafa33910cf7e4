"""Partition of a space into tiles of equal node count, and the boxes that cover their halos.

Tiles are boxes in raw coordinates, unlike the k-d order's parts, so that a database can select them
with a range query.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Self

import numpy as np

from ...arrays import Floats, Mask
from ...errors import InputError
from ...graph.source import Box
from ...space import EARTH_RADIUS_KM, Space

# A halo spans more longitude near a pole, so it is computed separately between these latitudes.
_LATITUDE_BOUNDS = np.array([-87.0, -80.0, -60.0, 60.0, 80.0, 87.0])
# Boxes are padded by this fraction of the coordinates' magnitude, to absorb rounding.
_RELATIVE_PADDING = 1e-9
_MAX_PERIOD_COUNT = 5
# A halo is halved until it has no more nodes than its tile, nor than this multiple of the nodes on
# one face of a cubic tile. The last limit is always allowed.
_MAX_HALO_FACES, _MIN_HALO_NODE_LIMIT = 100, 5000
_MAX_HALVINGS = 8


@dataclass(frozen=True)
class Tile:
    """The half-open box from `lower` to `upper` in wrapped coordinates, and its number of nodes."""

    lower: Floats
    upper: Floats
    node_count: int

    def contains_positions(self, positions: Floats, space: Space) -> Mask:
        """Return which of `positions`, shape (node_count, dimension), this tile owns."""
        box = (tuple(self.lower.tolist()), tuple(self.upper.tolist()))
        return is_in_boxes(_wrap_positions(positions, space), [box])


@dataclass(frozen=True)
class TilePartitioner:
    """The positions of all located nodes, with the bounds of their unwrapped coordinates."""

    positions: Floats
    space: Space
    lower: Floats
    upper: Floats

    @classmethod
    def from_positions(cls, positions: Floats, space: Space) -> Self:
        """Raise `InputError` if `positions`, shape (node_count, dimension), span over 5 periods."""
        lower, upper = _compute_bounds(positions)
        if space.kind == "sphere":
            # Neo4j wraps the longitude of a point.
            lower[1], upper[1] = min(lower[1], -180), max(upper[1], 180)
        if np.any(upper - lower > _MAX_PERIOD_COUNT * _get_periods(space)):
            raise InputError(
                f"Tiles need coordinates that span at most {_MAX_PERIOD_COUNT} periods. Take the "
                "coordinates modulo the period first."
            )
        return cls(positions, space, lower, upper)

    def build_tiles(self, tile_nodes: int) -> list[Tile]:
        """Split into tiles of at most `tile_nodes` nodes; coincident nodes are never separated."""
        points = _wrap_positions(self.positions, self.space)
        lower, upper = _compute_bounds(points)
        return list(self._split_box(points, lower, np.nextafter(upper, np.inf), tile_nodes))

    def get_halo_boxes(self, tile: Tile, halo_width: float) -> list[Box]:
        """Return boxes that cover `tile` and a halo of up to `halo_width`, in the space's unit."""
        face_node_count = tile.node_count ** (1 - 1 / self.space.dimension)
        halo_limit = min(tile.node_count, _MAX_HALO_FACES * face_node_count)
        max_node_count = tile.node_count + max(halo_limit, _MIN_HALO_NODE_LIMIT)
        for width in [*(halo_width / 2 ** np.arange(_MAX_HALVINGS)), 0.0]:
            expanded = self._expand_tile(tile, width)
            boxes = [image for box in expanded for image in self._list_periodic_images(*box)]
            if np.count_nonzero(is_in_boxes(self.positions, boxes)) <= max_node_count:
                break
        return boxes

    def _split_box(
        self, points: Floats, lower: Floats, upper: Floats, tile_nodes: int
    ) -> Iterator[Tile]:
        tile_count = -(-len(points) // tile_nodes)
        minimum, maximum = _compute_bounds(points)
        if tile_count == 1 or np.array_equal(minimum, maximum):
            yield Tile(lower, upper, len(points))
            return
        widths = maximum - minimum
        if self.space.kind == "sphere":
            widths[1] *= np.cos(np.radians(minimum[0] + maximum[0]) / 2)
        axis = int(widths.argmax())
        values, rank = points[:, axis], len(points) * (tile_count // 2) // tile_count
        cut = np.partition(values, rank)[rank]
        if cut == minimum[axis]:
            cut = values[values > cut].min()
        is_below, is_axis = values < cut, np.arange(len(lower)) == axis
        yield from self._split_box(
            points[is_below], lower, np.where(is_axis, cut, upper), tile_nodes
        )
        yield from self._split_box(
            points[~is_below], np.where(is_axis, cut, lower), upper, tile_nodes
        )

    def _expand_tile(self, tile: Tile, width: float) -> Iterator[tuple[Floats, Floats]]:
        if self.space.kind != "sphere":
            yield tile.lower - width, tile.upper + width
            return
        (south, west), (north, east) = tile.lower, tile.upper
        angle = np.degrees(width / EARTH_RADIUS_KM)
        latitudes = _LATITUDE_BOUNDS[(south < _LATITUDE_BOUNDS) & (north > _LATITUDE_BOUNDS)]
        for bottom, top in pairwise([south, *latitudes, north]):
            latitude = max(abs(bottom), abs(top))
            sine, cosine = np.sin(np.radians(angle)), np.cos(np.radians(latitude))
            margin = 180 if latitude + angle >= 90 else np.degrees(np.arcsin(min(sine / cosine, 1)))
            yield np.array([bottom - angle, west - margin]), np.array([top + angle, east + margin])

    def _list_periodic_images(self, lower: Floats, upper: Floats) -> Iterator[Box]:
        """Yield each translate of a box by whole periods, clipped to the coordinates' bounds."""
        magnitude = np.abs([self.lower, self.upper]).max(axis=0)
        padding = _RELATIVE_PADDING * np.maximum(magnitude, _RELATIVE_PADDING)
        intervals = []
        for start, stop, minimum, maximum, period in zip(
            lower - padding,
            upper + padding,
            self.lower - padding,
            self.upper + padding,
            _get_periods(self.space),
            strict=True,
        ):
            if stop - start >= period:
                intervals.append([(minimum, maximum)])
                continue
            shifts = np.zeros(1)
            if period < np.inf:
                shifts = period * np.arange(
                    (minimum - stop) // period + 1, (maximum - start) / period
                )
            intervals.append(
                [(max(start + shift, minimum), min(stop + shift, maximum)) for shift in shifts]
            )
        for box in product(*intervals):
            starts, stops = np.transpose(box).tolist()
            yield tuple(starts), tuple(stops)


def is_in_boxes(positions: Floats, boxes: Iterable[Box]) -> Mask:
    """Return which of `positions`, shape (node_count, dimension), lie in any half-open box."""
    mask = np.zeros(len(positions), bool)
    for lower, upper in boxes:
        rows = np.flatnonzero((lower[0] <= positions[:, 0]) & (positions[:, 0] < upper[0]))
        candidates = positions[rows]
        mask[rows[np.all((candidates >= lower) & (candidates < upper), axis=1)]] = True
    return mask


def _wrap_positions(positions: Floats, space: Space) -> Floats:
    if space.kind != "sphere":
        return space.embed(positions)
    latitude, longitude = positions.T
    return np.column_stack([latitude, longitude - 360 * np.floor(longitude / 360 + 0.5)])


def _get_periods(space: Space) -> Floats:
    if space.kind == "sphere":
        return np.array([np.inf, 360])
    return np.array(space.period or [np.inf] * space.dimension)


def _compute_bounds(points: Floats) -> tuple[Floats, Floats]:
    # Several times faster than `min(axis=0)` for short rows.
    return np.array([axis.min() for axis in points.T]), np.array([axis.max() for axis in points.T])
