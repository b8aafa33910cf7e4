"""The named queries of cypher/cookbook."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import InputError
from ..space import Space
from . import importing, templates
from .records import Run
from .results import LEVELS_COLUMN, NODE_COLUMNS

_COLUMNS = (*NODE_COLUMNS, LEVELS_COLUMN)
_PROPERTY_PLACEHOLDERS = (*_COLUMNS, "first", "second")


@dataclass(frozen=True)
class NamedQuery:
    """A query of the cookbook."""

    name: str
    summary: str
    parameters: dict[str, Any]
    """Each parameter's default."""
    properties: tuple[str, ...]
    """The placeholders for properties; the argument `NAME_property` replaces one."""

    @property
    def file(self) -> str:
        """The query file's path within cypher/, without its extension."""
        return f"cookbook/{self.name}"

    def split_arguments(self, arguments: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
        """Return the query's parameters, with defaults, and the chosen property names.

        Raises `InputError` for an unknown argument.
        """
        placeholders = {f"{name}_property": name for name in self.properties}
        if unknown := sorted(arguments.keys() - self.parameters.keys() - placeholders.keys()):
            raise InputError(
                f"The query {self.name!r} has no parameter {unknown[0]!r}. It takes: "
                f"{', '.join([*self.parameters, *placeholders]) or 'none'}."
            )
        values = {key: arguments.get(key, default) for key, default in self.parameters.items()}
        names = {name: arguments[key] for key, name in placeholders.items() if key in arguments}
        return values, names

    def resolve_properties(self, runs: Sequence[Run], chosen: Mapping[str, str]) -> dict[str, str]:
        """Return each placeholder's property: as `chosen`, or else as the latest run wrote it.

        Raises `InputError` if the query compares two runs, and there are not two.
        """
        columns = [run.owned_columns for run in runs]
        labeled = [each for each in columns if each.keys() & {"community", LEVELS_COLUMN}]
        names = {}
        if labeled:
            # An older run's confidence does not apply, so an unwritten column reads as null.
            names = {column: labeled[-1].get(column, f"no {column}") for column in _COLUMNS}
        if "second" in self.properties:
            communities = [each["community"] for each in labeled if "community" in each]
            if len(communities) < 2 and not {"first", "second"} <= chosen.keys():
                raise InputError(
                    "Comparing needs two runs written to different properties, or both "
                    "first_property and second_property."
                )
            names |= dict(zip(["second", "first"], reversed(communities), strict=False))
        return names | dict(chosen)


def list_named_queries() -> dict[str, NamedQuery]:
    """Return the cookbook's queries by name."""
    queries = {}
    for path in sorted((templates.QUERY_DIRECTORY / "cookbook").glob("*.cypher")):
        file = f"cookbook/{path.stem}"
        text = templates.read_query_file(file)
        queries[path.stem] = NamedQuery(
            path.stem,
            text.partition("\n")[0].removeprefix("// "),
            templates.parse_sample_parameters(file),
            tuple(name for name in _PROPERTY_PLACEHOLDERS if f"`{name}`" in text),
        )
    return queries


def get_named_query(name: str) -> NamedQuery:
    """Return the query `name`, in which `-` may stand for `_`. Raises `InputError` if unknown."""
    queries = list_named_queries()
    if query := queries.get(name.replace("-", "_").removesuffix(".cypher")):
        return query
    raise InputError(f"The cookbook has no query {name!r}. It has: {', '.join(queries)}.")


def format_default_query(name: str, space: Space) -> str:
    """Return the text of the query `name` for a graph in `space` that is imported as `network`."""
    return importing.build_schema("network", space).render_inline(get_named_query(name).file, {})
