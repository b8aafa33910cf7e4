"""Which columns of a node table hold the positions, and in what space."""

from dataclasses import dataclass, replace

from ..errors import InputError
from ..space import Space
from . import names, roles
from .crs import format_crs, is_geographic, parse_crs
from .geometry import expand_geometry_column
from .positions import create_space
from .table import Options, Table, split_option
from .values import sample_numbers


@dataclass(frozen=True)
class Location:
    table: Table
    """The node table, with any geometry column expanded."""
    columns: list[str]
    """In the order of `space.axes`."""
    space: Space
    crs: str | None
    is_declared: bool
    """The user or the source stated what the columns mean, so their values are not questioned."""


@dataclass(frozen=True)
class _Axes:
    table: Table
    columns: list[str]
    is_degrees: bool = False
    """The columns are latitude and longitude by name, and not x and y in the table's CRS."""


def infer_location(table: Table, options: Options) -> Location:
    """Return the location columns and the space of a node table.

    Raises `InputError` if there are none, or if the options contradict each other.
    """
    table = apply_crs_option(select_node_header(table, options), options)
    period = options.get("period")
    axes = _find_named_axes(table, options)
    is_declared = axes is not None or period is not None or table.metadata is not None
    if not axes and table.metadata:
        space = Space.from_record(table.metadata["space"])
        period = space.period if period is None else period
        if set(space.axes) <= set(table.columns):
            table = replace(table, crs=(table.metadata["origin"] or {}).get("crs"))
            axes = _Axes(table, list(space.axes), space.kind == "sphere")
    axes = axes or _find_conventional_axes(table)
    columns, crs = axes.columns, axes.table.crs
    if len(set(columns)) < len(columns):
        raise InputError(
            f"The coordinates must be different columns; got {names.format_names(columns)}."
        )
    is_spherical = axes.is_degrees or (len(columns) >= 2 and is_geographic(crs))
    if axes.is_degrees:
        crs = crs if is_geographic(crs) else None
    elif is_spherical:
        columns = [columns[1], columns[0]]
    space = create_space(len(columns), is_spherical, period)
    is_declared = is_declared or crs is not None or table.is_planar
    return Location(axes.table, columns, space, crs, is_declared)


def has_location(table: Table, options: Options) -> bool:
    """Return whether `infer_location` succeeds."""
    try:
        infer_location(table, options)
    except InputError:
        return False
    return True


def apply_crs_option(table: Table, options: Options) -> Table:
    """Return `table` with the option `crs` as its CRS. Raises `InputError` for an unknown one."""
    crs = options.get("crs")
    return table if crs is None else replace(table, crs=format_crs(parse_crs(crs)))


def list_location_options(options: Options) -> list[str]:
    """Return the columns that the options `coordinates`, `latitude` and `longitude` name."""
    degrees = [options.get("latitude"), options.get("longitude")]
    return split_option(options.get("coordinates")) + [name for name in degrees if name]


def select_node_header(table: Table, options: Options) -> Table:
    """Return the headerless form of a node table if its first row is a node, else `table`."""
    if table.headerless is None:
        return table
    named = [name for name in (options.get("id"), *list_location_options(options)) if name]
    if named and all(map(table.find_named_column, named)):
        return table
    if any(map(table.headerless.find_named_column, named)):
        return table.headerless
    sample = table.headerless.sample.head(1)
    number_count = sum(sample_numbers(values) is not None for _, values in sample.items())
    is_data = number_count >= 2 and not roles.find_coordinate_pair(table.columns, table.name)
    return table.headerless if is_data and not table.find_column(names.ID) else table


def _find_named_axes(table: Table, options: Options) -> _Axes | None:
    planar = split_option(options.get("coordinates"))
    degrees = [name for name in (options.get("latitude"), options.get("longitude")) if name]
    if len(degrees) == 1 or (degrees and planar):
        raise InputError("Give either the option coordinates, or both latitude and longitude.")
    if not (requested := degrees or planar):
        return None
    for column in table.columns:
        is_whole_point = requested == [column]
        is_point_axis = requested[0].startswith(f"{names.strip_type_suffix(column)}.")
        if (is_whole_point or is_point_axis) and (
            expanded := expand_geometry_column(table, column)
        ):
            if is_whole_point:
                return _Axes(*expanded)
            table = expanded[0]
    option = "latitude or longitude" if degrees else "coordinates"
    columns = [table.get_named_column(name, option) for name in requested]
    if degrees:
        return _Axes(table, columns, is_degrees=True)
    if options.get("crs") is None:  # The table's CRS need not describe the named columns.
        table = replace(table, crs=None)
    return _Axes(table, *roles.resolve_coordinate_columns(columns))


def _find_conventional_axes(table: Table) -> _Axes:
    if table.geometry_column and (expanded := expand_geometry_column(table, table.geometry_column)):
        return _Axes(*expanded)
    if coordinates := roles.find_coordinate_pair(table.columns, table.name):
        return _Axes(table, *coordinates)
    for column in table.columns:
        has_geometry_name = names.normalize_name(column) in names.GEOMETRY
        if (has_geometry_name or names.get_declared_type(column) == "point") and (
            expanded := expand_geometry_column(table, column)
        ):
            return _Axes(*expanded)
    if coordinates := roles.infer_coordinate_columns(table.columns, table.name):
        return _Axes(table, *coordinates)
    if table.columns[:3] == ["column_1", "column_2", "column_3"]:
        # Without a header, only `id x y` has one reading; a third number could be z or a label.
        is_numeric = [sample_numbers(values) is not None for _, values in table.sample.items()]
        if is_numeric[1:3] == [True, True] and not any(is_numeric[3:]):
            return _Axes(table, table.columns[1:3])
    raise table.create_missing_error("coordinates", roles.COORDINATE_ADVICE)
