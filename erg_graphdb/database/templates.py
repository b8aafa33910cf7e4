"""Render the query files, which run unmodified on the demo graph, for any graph.

These placeholders are replaced in one pass, so that a user's text is never parsed as one:

    `demo`                       a name in backticks, by the graph's own name, escaped
    /*$limit*/ 10                a sample value, by the parameter $limit
    /*and n*/                    a slot, by a Cypher fragment built from the graph's schema
    /*place n:*/ ... /*end*/     the same, with a default for when the slot returns None
    -[r:`LINK`]-                 the edge pattern, by a longer one if edges are stored as nodes
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from ..errors import InputError

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the queries inside the package; a checkout has them beside it.
QUERY_DIRECTORY = (
    _PACKAGE / "cypher" if (_PACKAGE / "cypher").is_dir() else _PACKAGE.parent / "cypher"
)

_PLACEHOLDER = re.compile(
    r"""(?P<comment>^[ ]*//[^\n]*\n)
    | -\[r:`LINK`\](?P<arrow>->?)
    | `(?P<name>\w+)`
    | /\*\$(?P<parameter>\w+)\*/[ ](?P<value>\[[^\]]*\]|\{\}|"[^"]*"|[-\w.]+)
    | /\*(?P<slot>\w+)(?P<variables>[ \w]*)(?:\*/|:\*/(?P<default>.*?)/\*end\*/)""",
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)

type Slot = Callable[..., str | None]


@dataclass(frozen=True)
class Query:
    text: str
    parameters: dict[str, Any] = field(default_factory=dict)


def escape_name(name: str) -> str:
    r"""Quote a label, type or property name. Raises `InputError` if Neo4j cannot hold it.

    Cypher decodes \u0060 to a backtick before it parses, so backslashes are escaped too.

    >>> print(escape_name(r"a`b\u0060"))
    `a``b\u005Cu0060`
    """
    if not isinstance(name, str) or not name or "\0" in name:
        raise InputError(f"{name!r} cannot be a name in Neo4j.")
    return "`" + name.replace("\\", r"\u005C").replace("`", "``") + "`"


@cache
def read_query_file(file: str) -> str:
    """Return the text of a query file, named by its path in cypher/ without the suffix."""
    return (QUERY_DIRECTORY / f"{file}.cypher").read_text("utf-8")


def parse_sample_parameters(file: str) -> dict[str, Any]:
    """Return the parameters of a query file, with their sample values."""
    matches = _PLACEHOLDER.finditer(read_query_file(file))
    return {each["parameter"]: json.loads(each["value"]) for each in matches if each["parameter"]}


def render_query(
    file: str,
    names: Mapping[str, str | Sequence[str]] | None = None,
    slots: Mapping[str, Slot] | None = None,
    *,
    keep_samples: bool = False,
) -> str:
    """Return the text of a query file with its placeholders replaced.

    A sequence in `names` gives alternatives, as in [:A|B]. `keep_samples` leaves the sample values
    in place of parameters. Raises `InputError` for a name that Neo4j cannot hold.
    """
    names, slots = names or {}, slots or {}

    def render_name(placeholder: str) -> str:
        name = names.get(placeholder, placeholder)
        return "|".join(map(escape_name, [name] if isinstance(name, str) else name))

    def render_placeholder(match: re.Match[str]) -> str:
        if match["comment"]:
            return ""
        if arrow := match["arrow"]:
            pattern = slots["pattern"](arrow == "->") if "pattern" in slots else None
            return pattern or f"-[r:{render_name('LINK')}]{arrow}"
        if match["name"]:
            return render_name(match["name"])
        if match["parameter"]:
            return match["value"] if keep_samples else f"${match['parameter']}"
        fragment = slots[match["slot"]](*match["variables"].split())
        if fragment is None:
            return _PLACEHOLDER.sub(render_placeholder, match["default"] or "").strip()
        return fragment

    return _PLACEHOLDER.sub(render_placeholder, read_query_file(file)).strip()


def load_query(
    file: str, names: Mapping[str, str | Sequence[str]] | None = None, /, **parameters: Any
) -> Query:
    """Render a query file that has no slots."""
    return Query(render_query(file, names), parameters)
