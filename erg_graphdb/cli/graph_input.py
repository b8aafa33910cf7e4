"""The graph that a command analyses: from files, or from the database."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated

import typer

from ..errors import InputError
from .options import AttachOptions, FileOptions, RoleOptions, declare_option
lazy from ..database import StoredGraph, connect
lazy from ..graph import SpatialGraph

FILES = typer.Argument(
    metavar="FILE",
    help="Node and edge tables, a directory that holds them, a trip table, or a graph file.",
    show_default=False,
)


@dataclass(frozen=True, kw_only=True)
class GraphInputOptions:
    """`FILE...`, `--graph NAME`, or `--label NAME` for a user's own data, which is only read."""

    files: Annotated[list[Path] | None, FILES] = None
    graph: Annotated[str | None, declare_option("NAME", "A graph in the database, not files.")] = (
        None
    )
    file_options: FileOptions
    attach_options: AttachOptions = field(default_factory=AttachOptions)

    def __post_init__(self) -> None:
        if (
            bool(self.files) + (self.graph is not None) + (self.attach_options.label is not None)
            != 1
        ):
            raise InputError("Give files, --graph NAME or --label NAME: one of the three.")
        if self.files:
            source, allowed = "files", fields(FileOptions)
        elif self.graph is None:
            source, allowed = "--label", fields(AttachOptions) + fields(RoleOptions)
        else:
            source, allowed = "--graph", ()
        for name, value in (vars(self.file_options) | vars(self.attach_options)).items():
            if value and name not in (each.name for each in allowed):
                raise InputError(f"--{name.replace('_', '-')} does not go with {source}.")

    @contextmanager
    def open(self, *, read_only: bool = False) -> Iterator[SpatialGraph | StoredGraph]:
        """Yield the graph; a database connection stays open until the block ends."""
        if self.files:
            yield self.file_options.read_graph(self.files)
        elif self.graph is not None:
            with open_stored_graph(self.graph, read_only=read_only) as stored:
                yield stored
        else:
            keywords = self.attach_options.to_kwargs(self.file_options)
            with connect(read_only=True) as db:
                yield db.attach(**keywords)


@contextmanager
def open_stored_graph(name: str, *, read_only: bool = False) -> Iterator[StoredGraph]:
    """Yield the graph `name`. Without `read_only`, connecting also recovers interrupted writes."""
    with connect(read_only=read_only) as db:
        yield db.graph(name)
