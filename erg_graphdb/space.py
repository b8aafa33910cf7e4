"""The metric space of node positions: a box, a torus or the sphere."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from .arrays import Floats
from .errors import InputError

# Neo4j's radius, so that `point.distance` agrees with ours.
EARTH_RADIUS_KM = 6378.14


@dataclass(frozen=True)
class Space:
    """A metric space. On the sphere, positions are degrees and distances are kilometres.

    >>> ring = Space.torus(1, period=10)
    >>> ring.distance(np.array([[1.0]]), np.array([[9.0]]))
    array([2.])
    """

    kind: Literal["box", "torus", "sphere"]
    dimension: int
    period: tuple[float, ...] | None = None

    @classmethod
    def box(cls, dimension: int) -> Self:
        """Return Euclidean space with `dimension` axes."""
        return cls("box", dimension)

    @classmethod
    def torus(cls, dimension: int, period: float | Sequence[float]) -> Self:
        """Return a torus with one `period`, or one for each axis, in the positions' unit.

        Raises `InputError` unless each period is finite and positive.
        """
        periods = np.atleast_1d(np.asarray(period, dtype=float))
        if len(periods) not in (1, dimension) or not np.all(np.isfinite(periods) & (periods > 0)):
            raise InputError(
                f"The period must be one positive number, or one for each of the {dimension} "
                f"coordinates; got {period}."
            )
        return cls("torus", dimension, tuple(np.broadcast_to(periods, dimension).tolist()))

    @classmethod
    def sphere(cls) -> Self:
        """Return the Earth's surface, with positions as (latitude, longitude) in degrees."""
        return cls("sphere", 2)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        """Return the space that `to_record` encoded."""
        period = record["period"]
        return cls(record["kind"], record["dimension"], tuple(period) if period else None)

    def to_record(self) -> dict[str, Any]:
        """Return the JSON values under which files and the database store the space."""
        period = list(self.period) if self.period else None
        return {"kind": self.kind, "dimension": self.dimension, "period": period}

    @property
    def axes(self) -> tuple[str, ...]:
        """The names of the columns of a position."""
        if self.kind == "sphere":
            return ("latitude", "longitude")
        if self.dimension <= 3:
            return ("x", "y", "z")[: self.dimension]
        return tuple(f"x{axis + 1}" for axis in range(self.dimension))

    def embed(self, positions: Floats) -> Floats:
        """Map positions, of shape (n, dimension), to Cartesian points.

        Their Euclidean distance, wrapped by `period`, is monotonic in `distance`. On the sphere
        they have shape (n, 3), in kilometres.
        """
        if self.kind == "sphere":
            latitude, longitude = np.radians(positions).T
            cos_latitude = np.cos(latitude)
            return EARTH_RADIUS_KM * np.column_stack(
                [
                    cos_latitude * np.cos(longitude),
                    cos_latitude * np.sin(longitude),
                    np.sin(latitude),
                ]
            )
        if self.period:
            # Twice, because a tiny negative number wraps to the period itself.
            return positions % self.period % self.period
        return positions

    def from_chord(self, chord: Floats) -> Floats:
        """Return the distance between two positions whose embedded points are `chord` apart."""
        if self.kind != "sphere":
            return chord
        return 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(chord / (2 * EARTH_RADIUS_KM), 1))

    def to_chord(self, distance: Floats) -> Floats:
        """Return the inverse of `from_chord`."""
        if self.kind != "sphere":
            return distance
        return 2 * EARTH_RADIUS_KM * np.sin(np.minimum(distance / (2 * EARTH_RADIUS_KM), np.pi / 2))

    def distance(self, first: Floats, second: Floats) -> Floats:
        """Return the distance between corresponding rows of two arrays of shape (n, dimension)."""
        offset = np.abs(self.embed(first) - self.embed(second))
        if self.period:
            offset = np.minimum(offset, self.period - offset)
        return self.from_chord(np.sqrt(np.einsum("...i,...i->...", offset, offset)))

    def centres(self, positions: Floats, groups: np.ndarray) -> Floats:
        """Return the mean position of each group 0, 1, ...; a circular mean where axes wrap.

        `positions` has shape (n, dimension), and `groups` shape (n,).
        """

        def compute_means(values: Floats) -> Floats:
            sums = np.column_stack([np.bincount(groups, column) for column in values.T])
            return sums / np.maximum(np.bincount(groups), 1)[:, None]

        if self.kind == "sphere":
            x, y, z = compute_means(self.embed(positions)).T
            return np.degrees(np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]))
        if self.period:
            radians_per_unit = 2 * np.pi / np.array(self.period)
            angles = positions * radians_per_unit
            return self.embed(
                np.arctan2(compute_means(np.sin(angles)), compute_means(np.cos(angles)))
                / radians_per_unit
            )
        return compute_means(positions)
