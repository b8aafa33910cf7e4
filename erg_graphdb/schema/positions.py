"""Validation of node positions, whatever they were read from."""

from collections.abc import Callable, Sequence

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from ..space import Space

MAX_COORDINATE = 1e30
"""Larger values are no-data markers such as 3.4e38, or overflow in powers of a distance."""
_DEGREE_LIMITS = (90, 360)
_ROUNDNESS_SAMPLE_SIZE = 1000


def create_space(
    dimension: int, is_geographic: bool, period: float | Sequence[float] | None = None
) -> Space:
    """Return the sphere, a torus of `period`, or a box.

    Raises `InputError` if `period` is invalid, or is given for geographic coordinates.
    """
    if is_geographic and period is not None:
        raise InputError("period makes a torus, and cannot be used with latitude and longitude.")
    if is_geographic:
        return Space.sphere()
    return Space.box(dimension) if period is None else Space.torus(dimension, period)


def validate_positions(
    positions: Floats,
    columns: Sequence[str],
    space: Space,
    *,
    table_name: str,
    is_declared: bool,
    describe_node: Callable[[int], str] | None = None,
    advice: str = "",
) -> None:
    """Check `positions`, of shape (nodes, len(columns)), in which a row of NaN has no location.

    `describe_node` names the node at an index, for messages. Unless `is_declared`, which means
    that the user or the source stated what the columns are, their values must also fit their
    names; `advice` is appended to that error.

    Raises `InputError` for a coordinate that is out of range, for x and y that look like degrees,
    and for a latitude and longitude that look swapped.
    """
    low, high = (
        np.array([reduce(axis, initial=np.nan) for axis in positions.T])
        for reduce in (np.fmin.reduce, np.fmax.reduce)
    )
    if np.isnan(low).any():
        return
    magnitude = np.maximum(np.abs(low), np.abs(high))
    limits = _DEGREE_LIMITS if space.kind == "sphere" else np.nextafter(MAX_COORDINATE, 0)
    if (magnitude > limits).any():
        index, axis = np.argwhere(np.abs(positions) > limits)[0]
        node = describe_node(int(index)) if describe_node else table_name
        raise InputError(
            f"{node}: {columns[axis]} is {positions[index, axis]:g}, "
            + _explain_range_error(magnitude, axis, columns, space)
        )
    if 0 < (extent := (high - low).max()) < 1 / MAX_COORDINATE:
        raise InputError(
            f"{table_name}: the coordinates span only {extent:g}, so powers of a distance would "
            "underflow. Use a smaller unit."
        )
    if is_declared or space.dimension not in (2, 3):
        return
    first, second = columns[:2]
    ranges = (
        f"{table_name}: {first} runs from {low[0]:g} to {high[0]:g} and "
        f"{second} from {low[1]:g} to {high[1]:g}"
    )
    if space.kind == "sphere":
        if (high[0] < -60 or low[0] > 72) and magnitude[1] < 60:
            raise InputError(
                f"{ranges}, so every node is near a pole. If the two are swapped, give the "
                f"options latitude={second!r}, longitude={first!r}; if they are correct, "
                f"latitude={first!r}, longitude={second!r}. {advice}".rstrip()
            )
    elif _resemble_degrees(positions, magnitude[:2], high - low):
        longitude, latitude = (first, second) if magnitude[1] <= 90 else (second, first)
        raise InputError(
            f"{ranges}, which look like degrees. If they are, give the options "
            f"longitude={longitude!r}, latitude={latitude!r} (or the reverse); if they are "
            f"planar, coordinates={','.join(columns)!r}. {advice}".rstrip()
        )


def _explain_range_error(magnitude: Floats, axis: int, columns: Sequence[str], space: Space) -> str:
    if space.kind != "sphere":
        return (
            f"but a coordinate must be smaller in magnitude than {MAX_COORDINATE:g}. Remove the "
            "value if it marks missing data, or use a larger unit."
        )
    if axis == 0 and (magnitude[::-1] <= _DEGREE_LIMITS).all():
        return (
            "beyond ±90°. If latitude and longitude are swapped, give the options "
            f"latitude={columns[1]!r}, longitude={columns[0]!r}."
        )
    return "out of range for degrees. Planar coordinates belong in columns x and y."


def _resemble_degrees(positions: Floats, magnitude: Floats, extents: Floats) -> bool:
    """Planar data starts at its origin or surrounds it; a geographic region seldom does."""
    # Within 12° of the origin, degrees are almost planar, so the distinction does not matter.
    if not 12 <= magnitude.max() <= 180 or magnitude.min() > 90:
        return False
    located = positions[~np.isnan(positions[:, 0])]
    twentieths = located[:: -(-len(located) // _ROUNDNESS_SAMPLE_SIZE), :2] * 20
    if np.allclose(twentieths, np.rint(twentieths), rtol=0, atol=1e-6):
        return False
    if len(extents) == 3 and 0 < extents[2] < 10 * extents[:2].max():  # z has the unit of x and y.
        return False
    if extents[:2].max() > 240:
        return True
    # An axis avoids zero by more than this many uniform points would by chance.
    fraction = extents[:2] / np.maximum(magnitude, 1e-9)
    is_offset = (fraction > 0) & (fraction < 2 / 3)
    return bool((is_offset & (fraction.clip(max=1) ** (len(located) - 1) < 1e-3)).any())
