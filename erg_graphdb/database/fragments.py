"""The Cypher fragments that a graph's schema supplies for the slots of the query files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from .filters import Bind, Condition
from .templates import Slot, escape_name
lazy from .graph_schema import Box, GraphSchema

EDGE_VARIABLE = "r"
"""In the query files, this is a relationship or an edge node. All other variables are nodes."""
CARTESIAN_SRID, CARTESIAN_3D_SRID, WGS84_SRID, WGS84_3D_SRID = 7203, 9157, 4326, 4979


@dataclass(frozen=True)
class EdgeNodes:
    """Edges that are stored as nodes: `(a)-[:source_type]-(:label)-[:target_type]-(b)`."""

    label: str
    source_type: str
    target_type: str

    def to_record(self) -> dict[str, str]:
        return {"label": self.label, "source": self.source_type, "target": self.target_type}

    @classmethod
    def from_record(cls, record: Mapping[str, str]) -> Self:
        return cls(record["label"], record["source"], record["target"])


class CypherFragments:
    """The `names` and `slots` for `render_query`. Every value passes through `bind`."""

    def __init__(self, schema: GraphSchema, bind: Bind) -> None:
        self._schema, self._location, self._bind = schema, schema.location, bind
        self.names: dict[str, str | Sequence[str]] = {
            "demo": schema.label,
            "LINK": schema.types,
            "id": schema.key,
        }
        if schema.marker:
            self.names["ErgImport1_demo"] = schema.marker
        if edge_nodes := schema.edge_nodes:
            self.names["Trip"] = edge_nodes.label
            self.names["FROM"], self.names["TO"] = edge_nodes.source_type, edge_nodes.target_type
        self.slots: dict[str, Slot] = {
            "graph": lambda: bind(schema.name),
            "and": self._build_conditions,
            "edge": self._build_edge_conditions,
            "pattern": self._build_edge_pattern,
            "edges": self._build_all_edges_pattern,
            "once": self._build_reciprocity_clause,
            "place": self._build_location_match,
            "tile": self._build_tile_match,
            "position": self._build_position_lists,
            "srids": self._build_srid_list,
            "weight": self._build_weight,
            "distance": self._build_distance,
        }

    def _build_conditions(self, *variables: str) -> str:
        """The predicates under which each node or edge belongs to the graph, each after AND."""
        terms = []
        for variable in variables:
            if variable == EDGE_VARIABLE:
                terms += self._build_filter(variable, self._schema.relationship_filter)
                continue
            terms += self._build_filter(variable, self._schema.node_filter)
            if self._schema.tile:
                term = self._build_tile_predicate(variable)
                if self._location.via:
                    term = f"EXISTS {{ {self._build_location_path(variable)} WHERE {term} }}"
                terms.append(term)
        return "".join(f" AND {term}" for term in terms)

    def _build_filter(self, variable: str, conditions: Sequence[Condition]) -> list[str]:
        return [condition.build_predicate(variable, self._bind) for condition in conditions]

    def _build_edge_conditions(self, node: str, neighbor: str) -> str:
        """The predicates under which an edge from a node of the graph belongs to the graph."""
        has_weight = f" AND 0 < {self._build_weight()} < Inf" if self._schema.weight else ""
        conditions = self._build_conditions(EDGE_VARIABLE, neighbor)
        return f" AND {neighbor} <> {node}{has_weight}{conditions}"

    def _build_edge_pattern(self, is_directed: bool) -> str | None:
        """The path through an edge node. Its two relationships may point either way."""
        if not (edge_nodes := self._schema.edge_nodes):
            return None
        edge = f"({EDGE_VARIABLE}:{escape_name(edge_nodes.label)})"
        source, target = escape_name(edge_nodes.source_type), escape_name(edge_nodes.target_type)
        if is_directed:
            return f"-[:{source}]-{edge}-[:{target}]-"
        types = f"{source}|{target}"
        far_end = f"far_end:{types} WHERE type(far_end) <> type(near_end)"
        return f"-[near_end:{types}]-{edge}-[{far_end}]-"

    def _build_all_edges_pattern(self) -> str | None:
        edge_nodes = self._schema.edge_nodes
        return f"({EDGE_VARIABLE}:{escape_name(edge_nodes.label)})" if edge_nodes else None

    def _build_reciprocity_clause(self, *variables: str) -> str | None:
        """Group the edges between two nodes, and keep the pairs with one in each direction."""
        if not self._schema.reciprocated:
            return None
        direction = "type(near_end)" if self._schema.edge_nodes else f"startNode({EDGE_VARIABLE})"
        count = f"count(DISTINCT {direction}) AS direction_count"
        return f"WITH {', '.join(variables)}, {count} WHERE direction_count = 2"

    def _build_weight(self) -> str:
        """The edge's weight as a float, or null if it is missing or not a number."""
        weight = self._schema.weight
        return f"toFloatOrNull({EDGE_VARIABLE}.{escape_name(weight)})" if weight else "1.0"

    def _build_location_match(self, node: str) -> str:
        """Bind the related node that has the location."""
        if not self._location.via:
            return ""
        path, variable = self._build_location_path(node), self._get_location_variable(node)
        return f"CALL ({node}) {{ OPTIONAL MATCH {path} RETURN DISTINCT {variable} }}"

    def _build_tile_match(self, node: str) -> str:
        """Start from the nodes that have the locations, so that their index finds the tile."""
        if not (self._schema.tile and self._location.via):
            return ""
        path, predicate = self._build_location_path(node), self._build_tile_predicate(node)
        return f"MATCH {path} WHERE {predicate} WITH DISTINCT {node}"

    def _build_position_lists(self, node: str) -> str:
        """One list for each axis. `collect` drops nulls, so NaN replaces them."""
        axes = self._build_axes(node)
        if self._schema.is_imported and self._schema.space.kind == "sphere":
            axes[1] = f"{node}.longitude, {axes[1]}"
        return ", ".join(f"collect(coalesce({axis}, NaN))" for axis in axes)

    def _build_srid_list(self, node: str) -> str:
        """The distinct coordinate systems of the points."""
        if not self._location.point:
            return "collect(null)"
        return f"collect(DISTINCT {self._build_location_values(node)[0]}.srid)"

    def _build_distance(self, node: str, centre: str) -> str:
        """The distance from a node to the position in a list; in kilometres on the sphere."""
        space, axes = self._schema.space, self._build_axes(node)
        if space.kind == "sphere":
            start = f"point({{latitude: {axes[0]}, longitude: {axes[1]}}})"
            end = f"point({{latitude: {centre}[0], longitude: {centre}[1]}})"
            return f"point.distance({start}, {end}) / 1000"
        offsets = [f"({axis} - {centre}[{index}])" for index, axis in enumerate(axes)]
        if space.period:
            periods = map(self._bind, space.period)
            offsets = [
                f"({offset} - {period} * round({offset} / {period}))"
                for offset, period in zip(offsets, periods, strict=True)
            ]
        return f"sqrt({' + '.join(f'{offset} ^ 2' for offset in offsets)})"

    def _get_location_variable(self, node: str) -> str:
        return f"{node}_location" if self._location.via else node

    def _build_location_path(self, node: str) -> str:
        via, label = (
            escape_name(self._location.via or ""),
            escape_name(self._location.via_label or ""),
        )
        return f"({node})-[:{via}]-({self._get_location_variable(node)}:{label})"

    def _build_location_values(self, node: str) -> list[str]:
        variable = self._get_location_variable(node)
        return [f"{variable}.{escape_name(name)}" for name in self._location.properties]

    def _build_axes(self, node: str) -> list[str]:
        space, values = self._schema.space, self._build_location_values(node)
        if self._location.point:
            # Every point has x and y, so one in the wrong system reaches the check of the SRIDs.
            x, y, z = (f"{values[0]}.{axis}" for axis in "xyz")
            z = f"CASE WHEN {values[0]}.srid = {CARTESIAN_3D_SRID} THEN {z} END"
            return [y, x] if space.kind == "sphere" else [x, y, z][: space.dimension]
        if self._location.vector:
            return [f"{values[0]}[{axis}]" for axis in range(space.dimension)]
        if self._location.is_textual:
            return [f"toFloatOrNull({value})" for value in values]
        return values

    def _build_tile_predicate(self, node: str) -> str:
        return f"({' OR '.join(self._build_box_predicate(node, box) for box in self._schema.tile)})"

    def _build_box_predicate(self, node: str, box: Box) -> str:
        terms = [
            f"{self._bind(low)} <= {axis} < {self._bind(high)}"
            for axis, low, high in zip(self._build_axes(node), *box, strict=True)
        ]
        if self._location.point and not self._location.has_height:
            # Redundant, but the only form that a point index serves.
            low, high = map(self._build_corner, box)
            terms.append(f"point.withinBBox({self._build_location_values(node)[0]}, {low}, {high})")
        return " AND ".join(terms)

    def _build_corner(self, corner: Sequence[float]) -> str:
        space = self._schema.space
        limits = (90.0, 180.0) if space.kind == "sphere" else (1e300,) * space.dimension
        axes = [
            f"{axis}: {self._bind(max(-limit, min(value, limit)))}"
            for axis, value, limit in zip(space.axes, corner, limits, strict=True)
        ]
        return f"point({{{', '.join(axes)}}})"
