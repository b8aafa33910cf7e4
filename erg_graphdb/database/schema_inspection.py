"""Infer the schema of a graph that is already in the user's database. Nothing is written."""

import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import neo4j
import numpy as np
import pandas as pd

from ..errors import InputError, emit_warning
from ..schema import edges
from ..schema.roles import (
    rank_endpoint_columns,
    rank_id_columns,
)
from ..schema.table import Table
from ..space import Space
from . import catalog, reading
from .connection import Connection, RefusedError
from .filters import Comparison, Condition, Filter, convert_operands, parse_filters
from .fragments import EdgeNodes
from .graph_schema import GraphSchema, Location
from .location_inference import PropertyTypes, infer_location_properties, resolve_location
from .templates import Query, load_query, render_query

_SAMPLE_SIZE = 10_000
_MAX_VALIDATED_ROWS = 20_000_000
"""A larger graph may fit in memory only by tiles, so its edges are validated tile by tile."""
_KEY_TYPES = {"INTEGER", "STRING"}
_WEIGHT_TYPES = {"INTEGER", "FLOAT", "STRING"}


def inspect_schema(
    connection: Connection,
    name: str | None,
    *,
    label: str | None,
    types: str | Sequence[str] | None,
    edge_label: str | None,
    source: str | None,
    target: str | None,
    key: str | None,
    location: str | None,
    coordinates: Sequence[str] | None,
    geographic: bool | None,
    period: float | Sequence[float] | None,
    via: str | None,
    weight: str | bool | None,
    weighted: bool,
    reciprocated: bool,
    node_filter: Filter | Iterable[Filter],
    relationship_filter: Filter | Iterable[Filter],
    invalid_edges: Literal["error", "drop"],
) -> GraphSchema:
    """Complete the options of `Database.attach` from the data, and validate the whole graph.

    Raises `InputError` if an omitted option has no candidate or several, or the data is invalid.
    """
    if invalid_edges not in ("error", "drop"):
        raise InputError(f'invalid_edges must be "error" or "drop"; got {invalid_edges!r}.')
    if weight and not weighted:
        raise InputError(f"weighted=False contradicts weight={weight!r}.")
    if location and coordinates:
        raise InputError("Give `location` or `coordinates`, not both.")
    if types and (edge_label or source or target):
        raise InputError("Give `types` for relationships or `edge_label` for nodes, not both.")
    types = [types] if isinstance(types, str) else list(types or ())
    coordinates = [coordinates] if isinstance(coordinates, str) else list(coordinates or ())
    location_names = [location] if location else coordinates

    inspector = SchemaInspector(connection)
    if label is None and name in inspector.labels and name != edge_label:
        label = name
    label, types, edge_nodes = inspector.infer_topology(label, types, edge_label, source, target)
    name = label if name is None else name
    catalog.validate_name(name)
    node_location, space = inspector.infer_location(
        label, edge_nodes, location_names, via, geographic, period
    )
    schema = GraphSchema(
        name=name,
        label=label,
        types=tuple(types),
        key=key or inspector.infer_key(label, node_location),
        space=space,
        location=node_location,
        identity=uuid.uuid4().hex,
        weighted=weighted and weight is not False,
        is_counting_requested=weight is True,
        reciprocated=reciprocated,
        edge_nodes=edge_nodes,
        invalid_edges=invalid_edges,
    )
    schema = replace(
        schema,
        weight=inspector.infer_weight(schema, weight),
        node_filter=inspector.build_conditions(schema, "node", node_filter),
        relationship_filter=inspector.build_conditions(schema, "edge", relationship_filter),
    )
    is_declared = bool(location_names or node_location.point or period or geographic is not None)
    return replace(schema, origin=_validate_graph(connection, schema, is_declared))


class SchemaInspector:
    """Queries on the labels, types and properties of a database."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        labels = [record["label"] for record in self._run_query("labels")]
        self.labels = [label for label in labels if not label.startswith(catalog.RESERVED_PREFIXES)]

    def infer_topology(
        self,
        label: str | None,
        types: list[str],
        edge_label: str | None,
        source: str | None,
        target: str | None,
    ) -> tuple[str, list[str], EdgeNodes | None]:
        """Return the node label, the relationship types, and the edge nodes if edges are nodes."""
        for each in (label, edge_label):
            if each is not None and each not in self.labels:
                raise InputError(
                    f"No node has the label {each!r}. The labels: {_format_names(self.labels)}."
                )
        labels = [label] if label else self._list_own_labels()
        if not (edge_label or source or target):
            linked = [each for each in labels if self._list_types(each, limit=1)]
            if linked or types:
                description = "labels whose nodes are joined to each other"
                label = label or _get_only(linked, "label", description)
                return label, self._choose_types(label, types), None
        label, edge_nodes = self._infer_edge_nodes(labels, edge_label, source, target)
        return label, [edge_nodes.source_type, edge_nodes.target_type], edge_nodes

    def infer_location(
        self,
        label: str,
        edge_nodes: EdgeNodes | None,
        names: Sequence[str],
        via: str | None,
        geographic: bool | None,
        period: float | Sequence[float] | None,
    ) -> tuple[Location, Space]:
        """Find the location on the nodes themselves, or else on related nodes."""

        def find_properties(candidate_label: str) -> PropertyTypes:
            properties = names or infer_location_properties(
                self._sample_property_types(candidate_label), candidate_label
            )
            types = {name: self._list_location_types(candidate_label, name) for name in properties}
            return types if all(types.values()) else {}

        location_label, property_types = None, {} if via else find_properties(label)
        if not property_types:
            paths = {
                (link_type, other): types
                for link_type, other, _ in self._sample_related_labels(label)
                if via in (None, link_type)
                and not (edge_nodes and other == edge_nodes.label)
                and (types := find_properties(other))
            }
            if not paths:
                expected = _format_names(names) if names else "point, latitude and longitude, or x"
                scope = f"nodes that {via!r} joins to" if via else "or next to"
                raise InputError(
                    f"Found no {expected} on {scope} {label!r} nodes, whose properties are "
                    f"{_format_names(self._sample_property_types(label))}. Give `location` or "
                    "`coordinates`."
                )
            via = _get_only({path[0] for path in paths}, "via", "paths to a node with a location")
            # A node with several labels is found once for each. The commonest label is used.
            location_label = max(
                sorted(other for _, other in paths),
                key=lambda other: self._run_query(
                    "count_related", {"demo": label, "NEAR": via or "", "Tower": other}
                )[0][0],
            )
            property_types = paths[via, location_label]
        location, space = resolve_location(property_types, geographic, period)
        return replace(location, via=via, via_label=location_label), space

    def infer_key(self, label: str, location: Location) -> str:
        """Return a unique property: by its name, or else by a constraint, or else the only one."""
        candidates = [
            name
            for name, types in self._sample_property_types(label).items()
            if types <= _KEY_TYPES and (location.via or name not in location.properties)
        ]
        constrained = set()
        with suppress(RefusedError):  # SHOW INDEX is a privilege.
            constrained = {record["key"] for record in self._run_query("unique", label=label)}
        named_id = [name for name in candidates if name.lower() == "id"]
        tiers = [named_id, constrained & {*candidates}, *rank_id_columns(candidates), candidates]
        keys: list[str] = []
        for tier in tiers:
            keys = keys or [
                name
                for name in tier
                if self._run_query("is_key", {"demo": label, "id": name})[0][0]
            ]
        return _get_only(keys, "key", f"properties that are unique among the {label!r} nodes")

    def infer_weight(self, schema: GraphSchema, weight: str | bool | None) -> str | None:
        """Return the weight property, or None if edges are counted or unweighted."""
        if isinstance(weight, str) and weight:
            types = self._list_property_types(schema, "edge", weight)
            if types.isdisjoint(_WEIGHT_TYPES):
                raise InputError(
                    f"The weight {weight!r} is of type {' or '.join(sorted(types)).lower()}, not a "
                    "number."
                )
            return weight
        if weight is True or not schema.weighted:
            return None
        columns = defaultdict[str, list[str]](list)
        for link_type in schema.types[:1] if schema.edge_nodes else schema.types:
            query = schema.build_query(
                "attaching/edge_sample", {"sample": _SAMPLE_SIZE}, names={"LINK": link_type}
            )
            for name, values in self._connection.run_read(query):
                columns[name] += values
        if not columns:
            return None
        sample = pd.DataFrame({name: pd.Series(each, dtype=str) for name, each in columns.items()})
        table_name = _format_names([schema.edge_nodes.label] if schema.edge_nodes else schema.types)
        column = edges.infer_weight(Table.from_frame(sample, table_name), {}, [])
        return column if isinstance(column, str) else None

    def build_conditions(
        self,
        schema: GraphSchema,
        owner: Literal["node", "edge"],
        filters: Filter | Iterable[Filter],
    ) -> tuple[Condition, ...]:
        """Parse `filters`, and convert their values to the types of the stored properties."""
        return tuple(
            Condition(tuple(self._convert_operands(schema, owner, each) for each in comparisons))
            for comparisons in parse_filters(filters)
        )

    def _convert_operands(
        self, schema: GraphSchema, owner: str, comparison: Comparison
    ) -> Comparison:
        types = self._list_property_types(schema, owner, comparison.property)
        converted = convert_operands(comparison, types)
        if converted.constructor:
            parameters: dict[str, Any] = {}

            def bind(value: Any) -> str:
                parameters[name := f"value{len(parameters)}"] = value
                return f"${name}"

            slots = {"operand": lambda: converted.build_operand(bind)}
            try:
                self._connection.run_read(
                    Query(render_query("attaching/evaluate", {}, slots), parameters)
                )
            except RefusedError:
                raise InputError(
                    f"The property {comparison.property!r} is {converted.get_operand_type()}, and "
                    f"{comparison.value!r} is not one. Write it as in 2024-01-31, "
                    "2024-01-31T18:00+01:00 or 18:00."
                ) from None
        return converted

    def _list_own_labels(self) -> list[str]:
        entries = catalog.list_entries(self._connection)
        imported_labels = {
            entry.label for entry in entries if entry.current and entry.current.is_imported
        }
        return [label for label in self.labels if label not in imported_labels]

    def _choose_types(self, label: str, types: list[str]) -> list[str]:
        if not types:
            description = f"relationship types that join {label!r} nodes to each other"
            return [_get_only(self._list_types(label), "types", description)]
        for name in types:
            if not self._run_query("has_type", {"demo": label, "LINK": name}):
                raise InputError(
                    f"No {name!r} relationship joins two {label!r} nodes. The types that do: "
                    f"{_format_names(self._list_types(label))}."
                )
        return list(dict.fromkeys(types))

    def _infer_edge_nodes(
        self, labels: list[str], edge_label: str | None, source: str | None, target: str | None
    ) -> tuple[str, EdgeNodes]:
        """Edge nodes have one relationship of each of two types to the nodes of one label."""
        named_types = {source, target} - {None}
        link_types = defaultdict(set)
        for candidate in [edge_label] if edge_label else self.labels:
            for link_type, label, max_degree in self._sample_related_labels(candidate):
                if label in labels and (max_degree == 1 or edge_label):
                    link_types[candidate, label].add(link_type)
        pairs = [
            pair for pair, types in link_types.items() if len(types) > 1 and named_types <= types
        ]
        if not pairs or (source and source == target):
            noun = f"{edge_label!r} nodes" if edge_label else "nodes, such as trips,"
            raise InputError(
                f"Found no {'' if edge_label or named_types else 'relationships and no '}{noun} "
                f"that join two nodes with one of the labels {_format_names(labels)}. A node that "
                "is an edge needs a different relationship type to each endpoint"
                f"{f'; got {source!r} and {target!r}' if named_types else ''}."
            )
        edge_label = _get_only({pair[0] for pair in pairs}, "edge_label", "labels of edge nodes")
        description = f"labels that {edge_label!r} nodes join"
        label = _get_only({pair[1] for pair in pairs}, "label", description)
        remaining = sorted(link_types[edge_label, label] - named_types)
        if len(remaining) > 2 - len(named_types) and len(named_types) < 2:
            raise InputError(
                f"{edge_label!r} nodes are joined to {label!r} nodes by several types: "
                f"{_format_names(link_types[edge_label, label])}. Choose two with `source` and "
                "`target`."
            )
        # The graph is undirected, so which type is the source affects only messages.
        remaining = next(iter(rank_endpoint_columns(remaining, edge_label)), remaining)
        return label, EdgeNodes(edge_label, source or remaining[0], target or remaining[-1])

    def _list_types(self, label: str, limit: int = 1000) -> list[str]:
        return [record["type"] for record in self._run_query("types", {"demo": label}, limit=limit)]

    def _list_property_types(self, schema: GraphSchema, owner: str, name: str) -> set[str]:
        query = schema.build_query(f"attaching/{owner}_property_types", names={"property": name})
        types = _strip_nullability(record["type"] for record in self._connection.run_read(query))
        if not types:
            raise InputError(f"No {owner} of this graph has the property {name!r}.")
        return types

    def _list_location_types(self, label: str, name: str) -> set[str]:
        records = self._run_query("location_types", {"demo": label, "location": name})
        return _strip_nullability(record["type"] for record in records)

    def _sample_property_types(self, label: str) -> PropertyTypes:
        records = self._run_query("properties", {"demo": label}, sample=_SAMPLE_SIZE)
        return {record["name"]: _strip_nullability(record["types"]) for record in records}

    def _sample_related_labels(self, label: str) -> list[neo4j.Record]:
        return self._run_query("related", {"demo": label}, sample=_SAMPLE_SIZE)

    def _run_query(
        self, file: str, names: dict[str, str] | None = None, **parameters: Any
    ) -> list[neo4j.Record]:
        return self._connection.run_read(load_query(f"attaching/{file}", names, **parameters))


def _validate_graph(
    connection: Connection, schema: GraphSchema, is_location_declared: bool
) -> dict[str, Any] | None:
    """Read the graph, which validates and summarises it, and return its `origin`."""
    row_count = reading.count_rows(connection, schema)[1]
    graph, _ = reading.read_graph(
        connection,
        schema,
        (),
        with_edges=row_count <= _MAX_VALIDATED_ROWS,
        is_location_declared=is_location_declared,
    )
    if not graph.node_count:
        raise InputError(f"No {schema.label!r} node passes the filter.")
    if not graph.located.any():
        names = _format_names(schema.location.properties)
        raise InputError(f"No {schema.label!r} node has a location: {names} hold no numbers.")
    if unlocated_count := np.count_nonzero(~graph.located):
        emit_warning(
            f"{unlocated_count:,} nodes have no location, and can be labelled only by their links."
        )
    return graph.origin


def _get_only(candidates: Collection[str], option: str, description: str) -> str:
    if len(candidates) == 1:
        return next(iter(candidates))
    if not candidates:
        raise InputError(f"There are no {description}.")
    raise InputError(
        f"There are several {description}: {_format_names(candidates)}. Choose with `{option}`."
    )


def _strip_nullability(types: Iterable[str]) -> set[str]:
    return {name.removesuffix(" NOT NULL") for name in types}


def _format_names(names: Iterable[str]) -> str:
    return ", ".join(map(repr, sorted(names))) or "none"
