"""The mapping from labels, relationship types and properties to a graph. It renders every query."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ..graph.source import Box
from ..space import Space
from .filters import Condition
from .fragments import CypherFragments, EdgeNodes
from .templates import Query, Slot, render_query


@dataclass(frozen=True)
class Location:
    """The properties that hold a position: one point, one number per axis, or one list."""

    point: str | None = None
    coordinates: tuple[str, ...] = ()
    vector: str | None = None
    is_textual: bool = False
    """Whether the coordinates are numbers stored as strings."""
    has_height: bool = False
    """Whether geographic points have a height, which is ignored."""
    via: str | None = None
    """The relationship type that leads to the node with the position, if that is another node."""
    via_label: str | None = None
    """That node's label."""

    @property
    def properties(self) -> list[str]:
        """The names of the properties, in the order of the axes."""
        return [name for name in (self.point, *self.coordinates, self.vector) if name]


@dataclass(frozen=True)
class GraphSchema:
    """Where a graph is in a database. `records.py` defines its stored form."""

    name: str
    label: str
    types: tuple[str, ...]
    key: str
    space: Space
    location: Location
    identity: str
    """Unique to each import or attachment, even under the same name."""
    weighted: bool = False
    weight: str | None = None
    """The property that is summed. Without one, a weight is the number of relationships."""
    is_counting_requested: bool = False
    """Whether counts are weights even if no relationship repeats in the same direction."""
    reciprocated: bool = False
    node_filter: tuple[Condition, ...] = ()
    relationship_filter: tuple[Condition, ...] = ()
    edge_nodes: EdgeNodes | None = None
    """Set if the edges are stored as nodes."""
    invalid_edges: Literal["error", "drop"] = "error"
    marker: str | None = None
    """The second label of imported nodes. An attached graph has none."""
    columns: dict[str, str] = field(default_factory=dict)
    """An imported graph's attribute columns, in order, and the property of each."""
    origin: dict[str, Any] | None = None
    tile: tuple[Box, ...] = ()
    """If not empty, only the nodes in these boxes belong to the graph. It is never stored."""

    @property
    def is_imported(self) -> bool:
        """Whether erg created the nodes."""
        return self.marker is not None

    @property
    def structural_node_properties(self) -> set[str]:
        """The node properties that define the graph: its key, location and filters."""
        names = {self.key, *(name for each in self.node_filter for name in each.properties)}
        if self.is_imported and self.space.kind == "sphere":
            names.add("longitude")
        return names.union(() if self.location.via else self.location.properties)

    @property
    def structural_relationship_properties(self) -> set[str]:
        """The relationship properties that define the graph: its weight and filters."""
        names = {name for each in self.relationship_filter for name in each.properties}
        return names | {self.weight} if self.weight else names

    def build_query(
        self,
        file: str,
        parameters: Mapping[str, Any] | None = None,
        *,
        names: Mapping[str, str] | None = None,
        slots: Mapping[str, Slot] | None = None,
    ) -> Query:
        """Render a query file for this graph. `names` and `slots` override the graph's own."""
        values = dict(parameters or {})

        def bind_value(value: Any) -> str:
            name = f"erg{len(values)}"
            values[name] = value
            return f"${name}"

        fragments = CypherFragments(self, bind_value)
        all_names, all_slots = (
            fragments.names | dict(names or {}),
            fragments.slots | dict(slots or {}),
        )
        return Query(render_query(file, all_names, all_slots), values)

    def render_inline(self, file: str, names: Mapping[str, str]) -> str:
        """Render a query file without parameters: sample values stay, and filters are inlined."""
        fragments = CypherFragments(self, lambda value: json.dumps(value, ensure_ascii=False))
        return render_query(file, fragments.names | dict(names), fragments.slots, keep_samples=True)
