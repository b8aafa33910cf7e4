"""Pajek networks. NetworkX's reader merges vertices by label, and misreads adjacency lists."""

import csv
import re
from pathlib import Path

from ..errors import InputError
from ..schema.table import Record, Table
from ..schema.values import NUMBER_LIKE

_VERTEX_SECTION = re.compile(r"^\s*\*vertices\b", re.I | re.M)


def is_pajek(text: str) -> bool:
    """Return whether `text` has a `*Vertices` section."""
    return _VERTEX_SECTION.search(text) is not None


def open_pajek(path: Path, text: str) -> tuple[Table, Table]:
    """Return the node table, whose ids are the vertex numbers, and the edge table.

    Raises `InputError` if the file holds several networks, or an edge lacks a vertex.
    """
    if len(_VERTEX_SECTION.findall(re.split(r"(?im)^\s*\*(?:partition|vector)", text)[0])) > 1:
        raise InputError(f"{path} holds several Pajek networks. Save each in its own file.")
    nodes: dict[int, Record] = {}
    edges: list[tuple[int, Record]] = []
    section, matrix_row, first_mode_size = "", 0, 0
    for number, line in enumerate(text.splitlines(), 1):
        line = line.replace("\t", " ").strip()
        if not line or line.startswith("%"):
            continue
        first, *fields = next(csv.reader([line], delimiter=" ", skipinitialspace=True))
        if first.startswith("*"):
            section, matrix_row = first.lower(), 0
            if section in ("*partition", "*vector"):
                break
            if section == "*vertices" and len(fields) > 1:
                first_mode_size = int(fields[1])
        elif section == "*vertices":
            nodes[number] = {"id": first} | _parse_vertex(fields)
        elif section in ("*edges", "*arcs"):
            record = {"source": first, "target": fields[0] if fields else None}
            has_weight = len(fields) > 1 and re.match(NUMBER_LIKE, fields[1])
            edges.append((number, record | ({"weight": fields[1]} if has_weight else {})))
        elif section in ("*edgeslist", "*arcslist"):
            edges += [(number, {"source": first, "target": target}) for target in fields]
        elif section == "*matrix":
            matrix_row += 1
            edges += [
                (number, {"source": str(matrix_row), "target": str(column), "weight": value})
                for column, value in enumerate([first, *fields], 1 + first_mode_size)
                if float(value)
            ]
    if len({node.get("z") for node in nodes.values()}) == 1:  # A flat drawing has z = 0.5.
        nodes = {n: {k: v for k, v in node.items() if k != "z"} for n, node in nodes.items()}
    default = {"weight": "1"} if any("weight" in edge for _, edge in edges) else {}
    edge_frame = Table.from_records([default | edge for _, edge in edges], str(path)).read_frame()
    edge_frame.index = [number for number, _ in edges]
    return (
        Table.from_records(
            nodes,
            str(path),
            row_unit="line",
            is_untyped=True,
            is_planar=True,
            types={"label": "text"},
        ),
        Table.from_frame(edge_frame, str(path), row_unit="line", is_untyped=True),
    )


def _parse_vertex(fields: list[str]) -> Record:
    vertex: Record = {"label": fields[0]} if fields else {}
    for axis, value in zip("xyz", fields[1:], strict=False):
        if not re.match(NUMBER_LIKE, value):
            break
        vertex[axis] = value
    return vertex
