"""Conversion between NetworkX graphs and node and edge records."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import pandas as pd
lazy import networkx as nx

from ..errors import InputError
from . import names, roles
from .table import Options, Record


def extract_records(network: Any, options: Options) -> tuple[list[Record], list[Record], Options]:
    """Return a record for each node and edge of a NetworkX graph, and the remaining options.

    An edge that lacks the weight attribute has the graph's default for it, or else 1.
    Raises `InputError` if the option `id` or `weight` names an attribute that does not occur.
    """
    node_defaults = network.graph.get("node_default", {})
    nodes = {node: node_defaults | data for node, data in network.nodes(data=True)}
    ids: Mapping[Hashable, Any] = {node: node for node in nodes}
    if id_name := options.get("id"):
        if not any(id_name in data for data in nodes.values()):
            raise InputError(f"No node has the attribute {id_name!r}. Check the option id.")
        ids = {node: data.pop(id_name, None) for node, data in nodes.items()}
    for data in nodes.values():
        if "id" in data:
            data[names.get_unused_name("id_original", data)] = data.pop("id")
    defaults = _get_weight_defaults(network, options.get("weight"))
    edges = [
        {key: data.get(key, default) for key, default in defaults.items()}
        | {"source": ids[source], "target": ids[target]}
        for source, target, data in network.edges(data=True)
    ]
    remaining: Options = options | {"id": "id", "source": None, "target": None}
    return [{"id": ids[node]} | data for node, data in nodes.items()], edges, remaining


def create_network(nodes: pd.DataFrame, edges: pd.DataFrame) -> Any:
    """Return the `networkx.Graph` of the two tables that `SpatialGraph.to_frames` returns."""
    network = nx.Graph()
    network.add_nodes_from((node.pop("id"), node) for node in iterate_records(nodes))
    network.add_edges_from((e.pop("source"), e.pop("target"), e) for e in iterate_records(edges))
    return network


def iterate_records(frame: pd.DataFrame) -> Iterator[Record]:
    """Yield each row as Python values, without its nulls."""
    for row in frame.to_dict("records"):
        yield {str(key): value for key, value in row.items() if pd.isna(value) is not True}


def _get_weight_defaults(network: Any, weight: str | bool | None) -> Record:
    """Return the edge attributes that could be the weight, each with its default value."""
    if isinstance(weight, bool):
        return {}
    defaults = network.graph.get("edge_default", {})
    keys = sorted({str(key) for *_, data in network.edges(data=True) for key in data} | {*defaults})
    candidates = roles.find_weight_candidates(keys)
    if weight:
        key = names.normalize_name(weight)
        candidates = [name for name in keys if names.normalize_name(name) == key]
        if not candidates and network.number_of_edges():
            raise InputError(f"No edge has the attribute {weight!r}. Check the option weight.")
    return {name: defaults.get(name, 1) for name in candidates}
