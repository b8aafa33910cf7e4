"""Options that several commands share."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ..errors import InputError
lazy from ..formats import read
lazy from ..graph import SpatialGraph


def declare_option(metavar: str, description: str, *names: str) -> Any:
    """Declare an option with a value, named after its parameter unless `names` are given."""
    return typer.Option(*names, metavar=metavar, help=description)


def declare_flag(name: str, description: str) -> Any:
    """Declare a Boolean option that defaults to false, and has no `--no-` form."""
    return typer.Option(name, help=description)


GraphName = Annotated[str, declare_option("NAME", "The graph's name in the database.", "--graph")]
Seed = Annotated[int, typer.Option("--seed", metavar="N", min=0, help="The random seed.")]
Json = Annotated[bool, declare_flag("--json", "Print JSON, for scripts.")]
Replace = Annotated[bool, declare_flag("--replace", "Replace a graph of that name.")]


def split_csv_option(text: str | None) -> list[str] | None:
    """Return the comma-separated items of an option's value.

    >>> split_csv_option("x, y")
    ['x', 'y']
    """
    return None if text is None else [item.strip() for item in text.split(",")]


@dataclass(frozen=True)
class RoleOptions:
    """The roles of a file's columns, or of a database's properties."""

    source: Annotated[
        str | None,
        declare_option("NAME", "The source column; with --edge-label, its relationship type."),
    ] = None
    target: Annotated[
        str | None,
        declare_option("NAME", "The target column; with --edge-label, its relationship type."),
    ] = None
    weight: Annotated[str | None, declare_option("NAME", "Sum this for a pair's weight.")] = None
    count_rows: Annotated[
        bool, declare_flag("--count-rows", "Use a pair's number of rows as its weight.")
    ] = False
    unweighted: Annotated[
        bool, declare_flag("--unweighted", "Give every pair the same weight.")
    ] = False
    invalid_edges: Annotated[
        Literal["error", "drop"] | None,
        typer.Option(
            help="What to do with an edge that has a blank or unknown endpoint, or a missing or "
            "negative weight. The default is error."
        ),
    ] = None
    coordinates: Annotated[str | None, declare_option("X[,Y...]", "Planar coordinates.")] = None
    latitude: Annotated[str | None, declare_option("NAME", "Latitude, in degrees.")] = None
    longitude: Annotated[str | None, declare_option("NAME", "Longitude, in degrees.")] = None
    period: Annotated[
        str | None, declare_option("P[,P]", "The space is a torus that wraps at P.")
    ] = None

    def __post_init__(self) -> None:
        flags = {"--weight": self.weight, "--count-rows": self.count_rows}
        set_flags = [
            name for name, value in (flags | {"--unweighted": self.unweighted}).items() if value
        ]
        if len(set_flags) > 1:
            raise InputError(f"Give {set_flags[0]} or {set_flags[1]}, not both.")

    def parse_period(self) -> list[float] | None:
        """Return the numbers of `--period`. Raises `InputError` if it holds anything else."""
        try:
            return [float(item) for item in split_csv_option(self.period) or []] or None
        except ValueError:
            raise InputError(f"--period takes numbers, such as 10; got {self.period!r}.") from None


@dataclass(frozen=True)
class FileOptions(RoleOptions):
    """The options for reading files."""

    id: Annotated[str | None, declare_option("COLUMN", "Files: the nodes' ids.")] = None
    crs: Annotated[
        str | None,
        declare_option("CRS", "Files: the coordinate system, such as EPSG:27700.", "--crs"),
    ] = None
    layers: Annotated[
        str | None, declare_option("NAME[,NAME]", "Files: the layers or sheets to read.")
    ] = None
    chromosome: Annotated[
        str | None, declare_option("NAME", "Files: read only this chromosome's bins.")
    ] = None
    encoding: Annotated[
        str | None, declare_option("NAME", "Files: the encoding, if not UTF-8.")
    ] = None
    decimal: Annotated[str | None, declare_option("MARK", "Files: the decimal mark, . or ,")] = None

    def read_graph(self, files: list[Path]) -> SpatialGraph:
        """Read `files` with these options."""
        return read(*files, **self.to_kwargs())

    def to_kwargs(self) -> dict[str, Any]:
        """Return the keyword arguments of `formats.read`."""
        options: dict[str, Any] = asdict(self) | {"period": self.parse_period()}
        count_rows, unweighted = options.pop("count_rows"), options.pop("unweighted")
        return options | {"weight": count_rows} if count_rows or unweighted else options


@dataclass(frozen=True)
class AttachOptions:
    """Which of a user's own nodes and relationships form a graph."""

    label: Annotated[str | None, declare_option("NAME", "Your own nodes' label.", "--label")] = None
    type: Annotated[
        list[str] | None, declare_option("NAME", "Their relationships' type. Repeat it for more.")
    ] = None
    edge_label: Annotated[
        str | None, declare_option("LABEL", "The label of nodes that are edges, such as trips.")
    ] = None
    key: Annotated[str | None, declare_option("PROPERTY", "The nodes' unique key.")] = None
    location: Annotated[str | None, declare_option("PROPERTY", "Their point property.")] = None
    via: Annotated[
        str | None, declare_option("TYPE", "The relationship to the node that holds the location.")
    ] = None
    reciprocated: Annotated[
        bool, declare_flag("--reciprocated", "Keep only pairs that are linked both ways.")
    ] = False
    node_filter: Annotated[
        list[str] | None,
        declare_option("FILTER", "Keep matching nodes, such as 'age >= 18' or 'kind IN [a, b]'."),
    ] = None
    relationship_filter: Annotated[
        list[str] | None,
        declare_option(
            "FILTER", "Keep matching relationships, such as 'end IS NULL OR end > 2024-01-01'."
        ),
    ] = None

    def to_kwargs(self, role_options: RoleOptions) -> dict[str, Any]:
        """Return the keyword arguments of `Database.attach`."""
        degrees = [
            name for name in (role_options.latitude, role_options.longitude) if name is not None
        ]
        if len(degrees) == 1 or (degrees and role_options.coordinates):
            raise InputError("Give both --latitude and --longitude, or else --coordinates.")
        shared = {
            name: getattr(role_options, name) for name in ("source", "target", "invalid_edges")
        }
        keywords = {name: value for name, value in (asdict(self) | shared).items() if value}
        return {
            "types": keywords.pop("type", None),
            "coordinates": degrees or split_csv_option(role_options.coordinates),
            "geographic": True if degrees else None,
            "period": role_options.parse_period(),
            "weight": role_options.count_rows or role_options.weight,
            "weighted": not role_options.unweighted,
            **keywords,
        }
