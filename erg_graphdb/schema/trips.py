"""Edge tables that locate their own endpoints: trip logs and line layers."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
lazy from scipy.spatial import KDTree

from ..arrays import Floats, Ints
from ..errors import InputError, emit_warning
from . import names, roles
from .crs import WGS84, is_geographic, transform_coordinates
from .edges import create_endpoint_error, infer_weight, list_endpoint_columns
from .geometry import find_line_column, get_line_endpoints
from .ids import convert_ids, find_indices, normalize_unicode
from .locations import apply_crs_option
from .nodes import Nodes
from .roles import CoordinateColumns
from .summary import InputSummary
from .table import Options, Table, format_value, split_option
from .values import MISSING_MARKERS, NumberParser, replace_missing_markers, to_series, to_text

MAX_POSITION_SAMPLES = 15
"""A node is at the median of this many of its rows, which is robust to a few GPS errors."""
# Both are fractions of the extent of all positions.
_MAX_POSITION_DEVIATION = 0.01
_SNAP_TOLERANCE = 1e-6
_ID = ""  # No table has a column with a blank name.
_INTEGER = r"^(0|-?[1-9]\d{0,17})(\.0+)?$"


class LocatedEdges(NamedTuple):
    table: Table
    source: CoordinateColumns
    target: CoordinateColumns


def find_endpoint_locations(table: Table, options: Options) -> LocatedEdges | None:
    """Return the columns that locate both endpoints of each row, or None if there are none."""
    table = apply_crs_option(table, options)
    planar = split_option(options.get("coordinates"))
    degrees = [split_option(options.get("latitude")), split_option(options.get("longitude"))]
    is_degrees = list(map(len, degrees)) == [2, 2]
    named = [name for pair in zip(*degrees, strict=True) for name in pair] if is_degrees else planar
    if named and table.headerless and all(map(table.headerless.find_named_column, named)):
        table = apply_crs_option(table.headerless, options)
    # Four coordinates locate two endpoints only if other columns name those endpoints.
    pairs = [pair for pair in list_endpoint_columns(table, options) if not set(pair) & set(planar)]
    if is_degrees or (len(planar) in (4, 6) and pairs):
        option = "latitude or longitude" if is_degrees else "coordinates"
        columns = [table.get_named_column(name, option) for name in named]
        source, target = columns[: len(columns) // 2], columns[len(columns) // 2 :]
        return LocatedEdges(
            table, CoordinateColumns(source, is_degrees), CoordinateColumns(target, is_degrees)
        )
    if planar or any(degrees):
        return None
    if line_column := find_line_column(table):
        return _expand_line_column(table, line_column)
    coordinates = roles.infer_endpoint_coordinates(table.columns, table.name)
    return LocatedEdges(table, *coordinates) if coordinates else None


def derive_node_table(
    located: LocatedEdges, options: Options, summary: InputSummary
) -> tuple[Table, Table, Options]:
    """Return a node table of the distinct endpoints, the edge table, and the options for both.

    Without endpoint columns, each distinct position is a node. The edge table is read once, and
    its endpoints and weights are kept in memory.

    Raises `InputError` if several pairs of columns could be the endpoints.
    """
    table, *sides = located
    endpoints = _select_endpoint_columns(table, options)
    coordinate_columns = [column for side in sides for column in side.columns]
    weight = infer_weight(table, options, [*(endpoints or []), *coordinate_columns])
    weight_columns = [weight] if isinstance(weight, str) else []
    parsers = [[NumberParser(table, c, options.get("decimal")) for c in s.columns] for s in sides]
    collector = _NodeCollector(len(sides[0].columns))
    id_columns = endpoints or [names.get_unused_name(n, weight_columns) for n in ("from", "to")]
    batches = []
    for batch in table.read_batches([*(endpoints or []), *coordinate_columns, *weight_columns]):
        codes = {}
        for column, side_parsers in zip(id_columns, parsers, strict=True):
            ids = to_text(batch[column]) if endpoints else _format_positions(batch, side_parsers)
            codes[column] = collector.add_rows(ids, batch, side_parsers)
        batches.append(batch[weight_columns].assign(**codes))
    frame = collector.create_frame(table, sides[0].columns)
    # Node ids have the type of the endpoint column, which the collector turned into text.
    is_numeric = bool(endpoints) and table.sample[id_columns[0]].dtype.kind in "iuf"
    id_name = names.get_unused_name(id_columns[0], sides[0].columns)
    node_table = replace(table, is_untyped=table.is_untyped or is_numeric, types={})
    ids = convert_ids(frame.pop(_ID).rename(id_name), node_table)
    categories = collector.ids.to_pandas()
    order = ids.argsort()
    frame = frame.assign(**{id_name: ids}).iloc[order].set_axis(ids[order])

    def read_batches(_: Collection[str] | None) -> Iterator[pd.DataFrame]:
        dtype = pd.CategoricalDtype(categories)
        for batch in batches:
            yield batch.assign(
                **{c: pd.Categorical.from_codes(batch[c], dtype=dtype) for c in id_columns}
            )

    summary.notes.append(
        "nodes taken from the edge rows" if endpoints else "one node for each distinct position"
    )
    node_options: Options = {"id": id_name, "source": id_columns[0], "target": id_columns[1]}
    node_options |= {"coordinates": None, "latitude": None, "longitude": None}
    if weight_columns:
        node_options["weight"] = weight
    is_declared = options.get("coordinates") or options.get("latitude")
    axes = sides[0].columns
    if sides[0].is_geographic:
        node_options |= {"latitude": axes[0], "longitude": axes[1]}
    elif is_declared:
        node_options["coordinates"] = axes
    else:  # Under their conventional names, x and y are checked for degrees.
        frame = frame.rename(columns=dict(zip(axes, "xy", strict=True)))
    return (
        Table.from_frame(frame, table.name, row_unit="node", crs=table.crs),
        replace(table, columns=list(batches[0]), read_batches=read_batches, headerless=None),
        options | node_options,
    )


def snap_lines_to_nodes(table: Table, nodes: Nodes) -> tuple[Table, list[str]] | None:
    """Return a line layer with endpoint columns for the nodes at which its lines start and stop.

    Where there is no such node, the endpoint is text that describes the position. Returns None
    if `table` has no lines.
    """
    line_column = find_line_column(table)
    if line_column is None or nodes.space.dimension < 2:
        return None
    is_spherical = nodes.space.kind == "sphere"
    node_crs = WGS84 if is_spherical else nodes.crs
    located = np.flatnonzero(~np.isnan(nodes.positions[:, 0]))
    points = nodes.positions[located][:, [1, 0] if is_spherical else [0, 1]]
    tree, tolerance = KDTree(points), _SNAP_TOLERANCE * np.ptp(points, axis=0).max()
    endpoints = [f"{line_column}.start", f"{line_column}.end"]

    def find_node_ids(vertices: Floats) -> np.ndarray:
        if table.crs and node_crs and not (is_spherical and is_geographic(table.crs)):
            vertices = transform_coordinates(vertices, table.crs, node_crs)
        is_finite = np.isfinite(vertices).all(axis=1)
        distances, nearest = tree.query(np.where(is_finite[:, None], vertices, 0))
        ids = np.array(nodes.index.ids[located[nearest]], dtype=object)
        for index in np.flatnonzero((distances > tolerance) | ~is_finite):
            ids[index] = f"POINT {tuple(vertices[index].tolist())}" if is_finite[index] else None
        return ids

    def read_batches(_: Collection[str] | None) -> Iterator[pd.DataFrame]:
        for batch in table.read_batches(None):
            ids = map(find_node_ids, get_line_endpoints(batch[line_column]))
            yield batch.assign(**dict(zip(endpoints, ids, strict=True)))

    return replace(table, columns=table.columns + endpoints, read_batches=read_batches), endpoints


class _NodeCollector:
    """Assigns a code to each distinct id, and samples the positions of its first rows."""

    def __init__(self, dimension: int) -> None:
        self.ids = pa.array([], pa.large_string())
        self._sample_counts = np.zeros(0, dtype=np.int64)
        self._codes = [np.zeros(0, dtype=np.int32)]
        self._positions = [np.zeros((0, dimension))]

    def add_rows(self, ids: pa.Array, batch: pd.DataFrame, parsers: list[NumberParser]) -> Ints:
        """Return the code of each of `ids`, or -1 for a null."""
        codes = find_indices(ids, self.ids)
        if codes.min(initial=0) < 0:
            is_new = codes < 0
            encoded = ids.filter(is_new).dictionary_encode()
            new_codes = encoded.indices.fill_null(-1).to_numpy()
            codes = codes.copy()
            codes[is_new] = np.where(new_codes < 0, -1, new_codes + len(self.ids))
            self.ids = pa.concat_arrays([self.ids, encoded.dictionary])
            self._sample_counts = np.pad(self._sample_counts, (0, len(encoded.dictionary)))
        needs_samples = np.append(self._sample_counts < MAX_POSITION_SAMPLES, False)
        if len(rows := np.flatnonzero(needs_samples[codes])):
            self._add_samples(codes[rows], _parse_positions(batch.iloc[rows], parsers))
        return codes

    def create_frame(self, table: Table, axes: list[str]) -> pd.DataFrame:
        """Return each node's median position, and its id in the column `_ID`."""
        codes, positions = np.concatenate(self._codes), np.concatenate(self._positions)
        groups = pd.DataFrame(positions, columns=axes).groupby(codes)
        frame = groups.median().reindex(range(len(self.ids)))
        deviations = (groups.max() - groups.min()).max(axis=1).reindex(frame.index)
        ids = self.ids
        # pandas writes an integer column that has blanks as `72.0`.
        if pc.all(pc.match_substring_regex(replace_missing_markers(ids), _INTEGER)).as_py():
            ids = pc.replace_substring_regex(ids, r"\.0+$", "")
        frame[_ID] = to_series(ids)
        # `NA` is a node (Namibia) if its rows agree on a position; otherwise it is a blank.
        is_blank = frame[_ID].isin(MISSING_MARKERS) & ((deviations != 0) | (frame[_ID] == ""))
        # `NodeIndex` resolves another encoding of an id to the first.
        is_kept = ~is_blank & ~to_series(normalize_unicode(ids)).duplicated()
        frame, deviations = frame[is_kept], deviations[is_kept]
        if (is_coincident := frame.dropna().duplicated(axes, keep=False)).any():
            shared = frame.dropna()[is_coincident].sort_values(axes)[_ID].tolist()
            emit_warning(
                f"{table.name}: {len(shared):,} ids share a position with another, such as "
                f"{names.format_names(shared[:2])}. They are separate nodes."
            )
        extent = (frame[axes].max() - frame[axes].min()).max()
        if (is_scattered := deviations > _MAX_POSITION_DEVIATION * extent).any():
            emit_warning(
                f"{table.name}: the rows disagree on the position of {is_scattered.sum():,} nodes, "
                f"such as {format_value(frame[_ID][deviations.idxmax()])}. Each node is at the "
                f"median of its first {MAX_POSITION_SAMPLES} positions."
            )
        return frame

    def _add_samples(self, codes: Ints, positions: Floats) -> None:
        is_located = ~np.isnan(positions).any(axis=1)
        codes, positions = codes[is_located], positions[is_located]
        ranks = pd.Series(codes).groupby(codes).cumcount().to_numpy()
        is_kept = ranks + self._sample_counts[codes] < MAX_POSITION_SAMPLES
        self._codes.append(codes[is_kept])
        self._positions.append(positions[is_kept])
        self._sample_counts += np.bincount(codes[is_kept], minlength=len(self.ids))


def _select_endpoint_columns(table: Table, options: Options) -> list[str] | None:
    pairs = list_endpoint_columns(table, options)
    if not pairs and (options.get("source") or options.get("target")):
        raise create_endpoint_error(table, options)
    # Without a node table to match, names decide: `start_station_id` before `start_station_name`.
    if pairs and pairs[0] == roles.find_conventional_endpoints(table.columns, table.name):
        if not _holds_timestamps(table.sample[pairs[0][0]]):
            return pairs[0]
        pairs = pairs[1:]
    pairs = [pair for pair in pairs if roles.has_key_name(pair[0])] or pairs
    if len(pairs) > 1:
        raise InputError(
            f"{table.name}: any of {'; '.join(map(names.format_names, pairs))} could be the "
            "endpoints. Name them with the options source and target."
        )
    return pairs[0] if pairs else None


def _holds_timestamps(values: pd.Series) -> bool:
    return bool(pc.any(pc.match_substring_regex(to_text(values), r"\d\d:\d\d")).as_py())


def _expand_line_column(table: Table, column: str) -> LocatedEdges:
    columns = [f"{side}.{axis}" for side in ("start", "end") for axis in "xy"]

    def read_batches(_: Collection[str] | None) -> Iterator[pd.DataFrame]:
        for batch in table.read_batches(None):
            vertices = np.hstack(get_line_endpoints(batch[column]))
            yield batch.assign(**dict(zip(columns, vertices.T, strict=True)))

    return LocatedEdges(
        replace(table, columns=table.columns + columns, read_batches=read_batches),
        CoordinateColumns(columns[:2], False),
        CoordinateColumns(columns[2:], False),
    )


def _parse_positions(batch: pd.DataFrame, parsers: list[NumberParser]) -> Floats:
    axes = []
    for parser in parsers:
        values = batch[parser.column]
        numbers, is_missing = parser.parse_values(values)
        if (is_invalid := ~np.isfinite(numbers) & ~is_missing).any():
            index = is_invalid.argmax()
            raise parser.table.create_row_error(
                values.index[index],
                f"{parser.column} is {format_value(values.iloc[index])}, not a finite number.",
            )
        axes.append(numbers)
    return np.column_stack(axes)


def _format_positions(batch: pd.DataFrame, parsers: list[NumberParser]) -> pa.Array:
    """Return each position as the id `"x y"`; null if a coordinate is missing."""
    axes = (_parse_positions(batch, parsers) + 0.0).T  # Adding zero turns -0.0 into 0.0.
    texts = [pa.array(axis, from_pandas=True).cast(pa.large_string()) for axis in axes]
    return pc.binary_join_element_wise(*texts, pa.scalar(" ", pa.large_string()))
