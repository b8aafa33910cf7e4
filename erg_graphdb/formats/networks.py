"""GraphML, GEXF and GML, through NetworkX."""

import io
import json
import re
import warnings
from copy import deepcopy
from itertools import compress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import networkx as nx
import pandas as pd

from ..errors import InputError, emit_warning
from ..schema.crs import format_crs
from ..schema.locations import has_location
from ..schema.networks import create_network, extract_records
from ..schema.table import Options, Table
from . import paths

_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# NetworkX reads `1e-05` as the integer 1 followed by the key `e`.
_GML_EXPONENT = re.compile(r'("[^"]*")|(?<=\s)([-+]?\d+)([eE][-+]?\d+)\b')


def open_network(
    path: Path, content: bytes, encoding: str, options: Options
) -> tuple[Table, Table, Options]:
    """Return the node table, the edge table and the remaining options of a graph file.

    Raises `InputError` for a repeated node id.
    """
    network, undeclared_ids = _parse_network(path, content, encoding)
    layouts = [_pop_layout_position(data) for _, data in network.nodes(data=True)]
    nodes, edges, options = extract_records(network, options)
    # NetworkX creates the nodes that only an edge names; they are unknown endpoints.
    is_declared = [node not in undeclared_ids for node in network]
    nodes, layouts = (list(compress(each, is_declared)) for each in (nodes, layouts))
    metadata = json.loads(network.graph.get("erg", "null"))
    # Ids are text in XML, and OSMnx writes numbers as text too.
    fields: dict[str, Any] = {"row_unit": "node number", "is_untyped": True, "metadata": metadata}
    if metadata:
        fields["types"] = metadata["types"]
    elif "crs" not in network.graph:
        fields["types"] = {key: "text" for node in nodes for key in node if key != "id"}
    table = Table.from_records(nodes, str(path), crs=format_crs(network.graph.get("crs")), **fields)
    if any(layouts) and not has_location(table, options):
        if not any(layout.get("z") for layout in layouts):
            layouts = [{k: v for k, v in layout.items() if k != "z"} for layout in layouts]
        nodes = [node | layout for node, layout in zip(nodes, layouts, strict=True)]
        table = Table.from_records(nodes, str(path), is_planar=True, **fields)
    return table, Table.from_records(edges, str(path), row_unit="edge number"), options


def write_graphml(
    nodes: pd.DataFrame, edges: pd.DataFrame, metadata: dict[str, Any], path: Path
) -> None:
    """Write tables of scalars. Raises `InputError` for a character that XML cannot hold."""
    for column, values in nodes.items():
        if values.dtype.kind not in "biuf":
            for text in filter(_INVALID_XML_CHARACTER.search, [str(column), *values.dropna()]):
                raise InputError(
                    f"GraphML cannot hold the control character in {text!r} (column {column!r}). "
                    "Write CSV or Parquet instead."
                )
    network = create_network(nodes, edges)
    network.graph["erg"] = json.dumps(metadata)
    nx.write_graphml(network, path)


def _parse_network(path: Path, content: bytes, encoding: str) -> tuple[Any, set[str]]:
    """Return the NetworkX graph, and the ids of its nodes that the file does not declare."""
    if paths.get_extension(path) == ".gml":
        text = content.decode(encoding).removeprefix("\ufeff")
        text = _GML_EXPONENT.sub(lambda match: match[1] or f"{match[2]}.0{match[3]}", text)
        # Files repeat edges without declaring it, and NetworkX would refuse them.
        text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1)
        return nx.parse_gml(text, "id"), set()
    root = ElementTree.fromstring(content)
    declared_ids = _collect_node_ids(path, root)
    is_gexf = root.tag.endswith("gexf")
    # Direction is dropped later. Until then each record is one arc, with its own multigraph key.
    for number, edge in enumerate(root.iterfind(".//{*}edge")):
        edge.attrib.pop("type" if is_gexf else "directed", None)
        edge.set("id", str(number))
    for graph in root.iterfind("{*}graph"):
        graph.set("defaultedgetype" if is_gexf else "edgedefault", "directed")
    if is_gexf:
        _normalize_gexf(root)
    else:
        _normalize_graphml(path, root)
    with warnings.catch_warnings(action="ignore"):
        read = nx.read_gexf if is_gexf else nx.read_graphml
        network = read(io.BytesIO(ElementTree.tostring(root)))
    return network, set(network) - declared_ids


def _normalize_gexf(root: Element) -> None:
    """Put positions in the `viz` namespace that NetworkX expects, however the file spells it."""
    namespace = root.tag.removesuffix("}gexf")
    for position in root.iterfind(".//{*}node/{*}position"):
        position.tag = f"{namespace}/viz}}position"
        position.attrib.setdefault("z", "0")


def _normalize_graphml(path: Path, root: Element) -> None:
    """Flatten all graphs into the first, and split each `for="all"` key by element type."""
    if not root.tag.startswith("{"):
        for element in root.iter():
            element.tag = "{http://graphml.graphdrawing.org/xmlns}" + element.tag.rpartition("}")[2]
    main_graph, *other_graphs = root.findall(".//{*}graph")
    if len(root.findall("{*}graph")) > 1:
        emit_warning(f"{path} holds several graphs, which are read as one.")
    for parent in root.findall(".//{*}graph/.."):
        parent[:] = [child for child in parent if child not in other_graphs]
    for graph in other_graphs:
        main_graph.extend([*graph.findall("{*}node"), *graph.findall("{*}edge")])
    for node in main_graph.iterfind("{*}node"):
        node.attrib.pop("yfiles.foldertype", None)
    for key in root.findall("{*}key"):
        if key.get("for", "all") == "all":
            key.set("for", "node")
            edge_key = deepcopy(key)
            edge_key.attrib |= {"for": "edge", "id": f"{key.get('id')} (edge default)"}
            root.insert(0, edge_key)


def _collect_node_ids(path: Path, root: Element) -> set[str | None]:
    """Return the declared ids. NetworkX would merge nodes with the same id."""
    ids = set()
    for number, node in enumerate(root.iterfind(".//{*}node"), 1):
        if (node_id := node.get("id")) in ids:
            raise InputError(f"{path}, node number {number}: the id {node_id!r} is repeated.")
        ids.add(node_id)
    return ids


def _pop_layout_position(data: dict[str, Any]) -> dict[str, Any]:
    """Remove a node's drawing attributes, and return the position among them."""
    key = next((key for key in ("viz", "graphics") if isinstance(data.get(key), dict)), None)
    drawing = data.pop(key) if key else {}
    position = drawing.get("position", drawing)
    return {axis: position[axis] for axis in "xyz" if axis in position}
