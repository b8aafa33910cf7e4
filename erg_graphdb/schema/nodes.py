"""A node table as validated ids, positions and attributes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy import shapely

from ..arrays import Floats
from ..errors import InputError, emit_warning
from ..space import Space
from . import names, roles
from .crs import WGS84, transform_coordinates, transform_geometries, uses_greenwich_degrees
from .geometry import parse_geometries
from .ids import NodeIndex, convert_ids
from .locations import Location, infer_location
from .positions import validate_positions
from .summary import InputSummary, describe_coordinate_system
from .table import Options, Table, Unlocated, format_value
from .values import NumberParser, convert_attribute, to_text

# An id column must match at least this fraction of the sampled endpoints.
_MIN_MATCH_FRACTION = 0.5


class NodeRows(NamedTuple):
    """A node table whose positions are parsed, and whose id column is still to be chosen."""

    location: Location
    positions: Floats
    frame: pd.DataFrame
    """The other columns, as the table has them."""
    decimal: str | None
    """The decimal mark of the coordinates, which also applies to the attributes."""


@dataclass(frozen=True)
class Nodes:
    index: NodeIndex
    positions: Floats
    space: Space
    attributes: pd.DataFrame
    crs: str | None
    geometry_column: str | None
    """The attribute with the nodes' geometries, if they are not points."""


def read_node_rows(table: Table, options: Options, unlocated: Unlocated) -> NodeRows:
    """Read a whole node table and validate its positions.

    Raises `InputError` if it has no rows, no location, or an invalid coordinate.
    """
    if unlocated not in ("refuse", "keep"):
        raise InputError(f"unlocated must be 'refuse' or 'keep'; got {unlocated!r}.")
    location = infer_location(table, options)
    table, columns = location.table, location.columns
    parsers = [NumberParser(table, column, options.get("decimal")) for column in columns]
    position_batches, frames = [], []
    for batch in table.read_batches(None):
        position_batches.append(_parse_positions(batch, parsers, options, unlocated))
        is_kept = [column not in columns or column == options.get("id") for column in batch]
        frames.append(batch.loc[:, is_kept])
    positions, frame = np.concatenate(position_batches), pd.concat(frames)
    if not len(frame):
        raise InputError(f"{table.name} has no nodes.")
    if np.isnan(positions[:, 0]).all():
        raise InputError(
            f"{table.name} has no coordinates: all of {names.format_names(columns)} is blank."
        )
    if (
        location.space.kind == "sphere"
        and location.crs
        and not uses_greenwich_degrees(location.crs)
    ):
        positions = transform_coordinates(positions[:, ::-1], location.crs, WGS84)[:, ::-1].copy()
        if (column := table.geometry_column) in frame:
            frame[column] = transform_geometries(frame[column].to_numpy(), location.crs, WGS84)
        location = replace(location, crs=WGS84)
    validate_positions(
        positions,
        columns,
        location.space,
        table_name=table.name,
        is_declared=location.is_declared,
        describe_node=lambda index: table.describe_row(frame.index[index]),
    )
    return NodeRows(location, positions, frame, parsers[0].decimal)


def infer_id_column(
    rows: NodeRows, options: Options, endpoint_samples: Sequence[pd.Series]
) -> tuple[str | None, int]:
    """Return the id column (None if there is none), and the index of the sample that matches it.

    Each of `endpoint_samples` holds values from one candidate pair of endpoint columns. The names
    decide, unless most endpoints are absent from that column and present in another.

    Raises `InputError` if several columns are equally likely and differ.
    """
    table, frame = rows.location.table, rows.frame
    named = options.get("id")
    if named is not None:
        tiers = [[table.get_named_column(named, "id")]]
    elif conventional := names.find_column(frame.columns, names.ID, table.name):
        tiers = [[conventional]]
    else:
        tiers = roles.rank_id_columns(frame.columns)[:1]
    preferred = tiers[0] if tiers else []
    if named is None:
        others = [c for c in frame if c not in preferred and c != table.geometry_column]
        tiers += [*roles.rank_id_columns(others), others]
    for tier in tiers if named is None or len(endpoint_samples) > 1 else []:
        for sample_index, sample in enumerate(endpoint_samples):
            fractions = {column: _compute_match_fraction(rows, column, sample) for column in tier}
            best = max(fractions.values(), default=0)
            if best >= _MIN_MATCH_FRACTION:
                matching = [column for column in tier if fractions[column] == best]
                return _select_equivalent_column(matching, rows), sample_index
    if not preferred and table.columns[0] == "column_1" and "column_1" in frame:
        preferred = ["column_1"]
    return (_select_equivalent_column(preferred, rows) if preferred else None), 0


def create_nodes(rows: NodeRows, id_column: str | None, summary: InputSummary) -> Nodes:
    """Return the nodes, with row numbers from 0 as ids if `id_column` is None.

    Raises `InputError` for a blank or repeated id.
    """
    location, positions, frame, _ = rows
    table, space = location.table, location.space
    index = NodeIndex(pd.Index(np.arange(len(frame))))
    if id_column is not None:
        values = frame[id_column]
        is_blank = values.isna()
        if values.dtype.kind not in "biuf":
            is_blank |= values.isin(["", "#N/A"] if not table.metadata else [""])
        if is_blank.any():
            raise table.create_row_error(
                frame.index[is_blank.argmax()], f"the node has no {id_column}."
            )
        index = NodeIndex(convert_ids(values, table))
        index.validate_unique(table, frame.index, id_column)
    summary.id = id_column or "row number"
    summary.node_count, summary.coordinates = len(frame), location.columns
    summary.coordinate_system = describe_coordinate_system(space, location.crs)
    summary.unlocated_count = int(np.isnan(positions[:, 0]).sum())
    if summary.unlocated_count:
        emit_warning(
            f"{table.name}: no location for {summary.unlocated_count:,} of {len(frame):,} nodes. "
            "They are kept, and can be labelled only by their links."
        )
    attributes, geometry_column = _create_attributes(rows, id_column)
    if geometry_column and not table.metadata:
        summary.notes.append("each node is at the centroid of its geometry")
    return Nodes(index, positions, space, attributes, location.crs, geometry_column)


def _parse_positions(
    batch: pd.DataFrame, parsers: list[NumberParser], options: Options, unlocated: Unlocated
) -> Floats:
    numbers, is_missing = zip(*(p.parse_values(batch[p.column]) for p in parsers), strict=True)
    positions = np.column_stack(numbers)
    is_valid = np.isfinite(positions)
    if is_valid.all():
        return positions
    is_unlocated = np.logical_and.reduce(is_missing)
    if unlocated == "keep":
        is_valid[is_unlocated] = True
    if is_valid.all():
        return positions
    index, axis = np.argwhere(~is_valid)[0]
    table, column = parsers[axis].table, parsers[axis].column
    value = batch[column].iloc[index]
    reason = "not a finite number."
    if is_unlocated[index]:
        reason += " To keep nodes with no location, give unlocated='keep'."
    elif is_missing[axis][index]:
        reason = "though it has other coordinates. Give all of them, or none."
    tiers = roles.rank_id_columns(table.columns)
    id_column = table.find_named_column(options.get("id") or "") or (tiers and tiers[0][0])
    node = f" of node {format_value(batch[id_column].iloc[index])}" if id_column else ""
    is_blank = value is None or value is pd.NA or value == ""
    raise table.create_row_error(
        batch.index[index],
        f"{column}{node} is {'blank' if is_blank else format_value(value)}, {reason}",
    )


def _compute_match_fraction(rows: NodeRows, column: str, endpoints: pd.Series) -> float:
    """Return the fraction of `endpoints` that occur in `column`."""
    with suppress(TypeError):  # Lists are not hashable, and cannot be ids.
        index = NodeIndex(convert_ids(rows.frame[column].dropna(), rows.location.table))
        if index.ids.dtype != np.int64 and index.ids.inferred_type != "string":
            index = NodeIndex(index.ids.unique())
        if len(index.ids) and len(endpoints):
            return float(np.mean(index.get_indices(endpoints) >= 0))
    return 0.0


def _select_equivalent_column(candidates: list[str], rows: NodeRows) -> str:
    """Return the first candidate that could be a key, if all of those hold the same values."""
    if len(candidates) > 1:
        candidates = [c for c in candidates if rows.frame[c].is_unique] or candidates
        first, *others = (to_text(rows.frame[column]) for column in candidates)
        if not all(map(first.equals, others)):
            raise InputError(
                f"{rows.location.table.name}: any of {names.format_names(candidates)} could hold "
                "the node ids. Name one with the option id (--id)."
            )
    return candidates[0]


def _create_attributes(rows: NodeRows, id_column: str | None) -> tuple[pd.DataFrame, str | None]:
    """Return the other columns, typed and renamed to avoid reserved names, and the geometry's."""
    location, frame = rows.location, rows.frame
    table = location.table
    reserved_names = {"id", "location", *location.space.axes}
    attributes: dict[str, pd.Series] = {}
    geometry_column = None
    columns = [str(column) for column in frame if column != id_column]
    for column in columns:
        values, name = frame[column], column
        if column == table.geometry_column:
            geometries = parse_geometries(values)
            if not (shapely.get_type_id(geometries) > 0).any():
                continue
            values, name = pd.Series(geometries), column if table.metadata else "geometry"
        elif isinstance(values.dtype, pd.ArrowDtype):
            values = convert_attribute(values, table, rows.decimal)
        if table.is_untyped and not table.metadata:
            if name.startswith("column_") and values.isna().all():
                continue
            name = names.strip_type_suffix(name)
        used_names = reserved_names | set(attributes) | (set(columns) - {column})
        name = names.get_unused_name(name, used_names)
        attributes[name] = values.reset_index(drop=True)
        geometry_column = name if column == table.geometry_column else geometry_column
    return pd.DataFrame(attributes, index=pd.RangeIndex(len(frame)), copy=True), geometry_column
