"""`erg query`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from ..errors import InputError
from .graph_input import open_stored_graph
from .options import Json, declare_flag, declare_option
from .terminal import print_json, print_line, print_table
lazy from ..database import connect, list_named_queries
lazy from ..formats import validate_output, write


def run_query(
    text: Annotated[
        str | None, typer.Argument(metavar="QUERY", help="A name from the cookbook, or Cypher.")
    ] = None,
    graph: Annotated[
        str | None, declare_option("NAME", "The graph that a cookbook query is about.", "--graph")
    ] = None,
    parameters: Annotated[
        list[str] | None,
        declare_option("NAME=VALUE", "A parameter: JSON, or else text.", "--param", "-p"),
    ] = None,
    out: Annotated[
        Path | None, declare_option("FILE", "Write the rows here, as CSV or Parquet.")
    ] = None,
    as_json: Json = False,
    show: Annotated[
        bool, declare_flag("--show", "Print a cookbook query's Cypher, to paste.")
    ] = False,
    list_: Annotated[bool, declare_flag("--list", "List the cookbook.")] = False,
) -> None:
    """Run a query from the cookbook, or Cypher of your own."""
    if list_ or text is None:
        _print_named_queries(as_json)
        return
    if show:
        if graph is None:
            raise InputError("--show needs --graph NAME.")
        with open_stored_graph(graph) as stored:
            print_line(stored.cypher(text))
        return
    values = dict(map(parse_parameter, parameters or []))
    if "graph" in values:
        raise InputError("The parameter name `graph` is reserved for --graph. Choose another.")
    if out:
        validate_output(out, "table")
    with connect() as db:
        rows = db.query(text, graph=graph, **values)
    if out:
        write(rows, out)
    if as_json or not out:
        print_table(rows, as_json=as_json)
    else:
        print_line(f"Wrote {len(rows):,} rows to {out}.")


def parse_parameter(text: str) -> tuple[str, Any]:
    """Parse NAME=VALUE. The value is JSON if it is valid JSON, and otherwise text.

    >>> [parse_parameter(text) for text in ("limit=5", "id=007", 'id="7"', "ids=[1, 2]")]
    [('limit', 5), ('id', '007'), ('id', '7'), ('ids', [1, 2])]
    """
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise InputError(f"--param takes NAME=VALUE; got {text!r}.")
    try:
        return name.strip(), json.loads(value, parse_constant=str)
    except ValueError:
        return name.strip(), value


def _print_named_queries(as_json: bool) -> None:
    queries = list_named_queries()
    if as_json:
        print_json([vars(named_query) for named_query in queries.values()])
        return
    width = max(map(len, queries))
    for name, named_query in queries.items():
        print_line(f"{name:{width}}  {named_query.summary}")
        if named_query.parameters:
            defaults = (
                f"-p {key}={json.dumps(value)}" for key, value in named_query.parameters.items()
            )
            print_line(f"{'':{width}}    {' '.join(defaults)}")
