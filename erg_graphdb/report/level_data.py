"""Everything that the report shows about one level."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import shapely

from ..analysis.description import describe_communities
from ..arrays import Floats, Ints
from ..result import Result
from . import tables
from .node_data import compress_json, quantize_points
from .palette import COLORS, NodeGroups
from .projection import Projection
from .prose import has_communities
from .territories import build_areas, find_strongest_borders, get_rings

BORDER_COUNT = 15
_LEADING_MEMBER_COUNT = 3
_INITIAL_ROW_COUNT = 100
_MAX_ROW_COUNT = 50_000
_MAX_LINKS_PER_COMMUNITY = 6
_MAX_VERTEX_COUNT = 60_000
_CONFIDENCE_PERCENT_BOUNDS = [60, 75, 90, 99]
_CONFIDENCE_NAMES = ["under 0.6", "0.6 to 0.75", "0.75 to 0.9", "0.9 to 0.99", "0.99 or more"]
_CONFIDENCE_COLORS = ["#3b0f70", "#b73779", "#f7705c", "#fec488", "#cfdbe6"]


@dataclass(frozen=True, eq=False)
class LevelData:
    """`attributes` and `names` are the node columns that the user allowed in the report."""

    result: Result
    projection: Projection
    attributes: pd.DataFrame
    names: pd.Series | None

    @cached_property
    def groups(self) -> NodeGroups:
        return NodeGroups.from_communities(self.result.graph, self.result.nodes["community"])

    @cached_property
    def layers(self) -> dict[str, NodeGroups]:
        """The colourings of the map for which this level has columns."""
        nodes, layers = self.result.nodes, {"Community": self.groups}
        if self.result.structure == "none":
            return layers
        if self._percents.any():
            bins = np.digitize(self._percents - 1, [0, *_CONFIDENCE_PERCENT_BOUNDS]) - 1
            layers["Confidence"] = NodeGroups(
                bins, _CONFIDENCE_NAMES, _CONFIDENCE_COLORS, ["o"] * 5
            )
        if nodes["region"].notna().any():
            layers["Region"] = NodeGroups.from_labels(nodes["region"], max_count=len(COLORS))
        if nodes["cell"].notna().any() and len(self.result.cells):
            layers["Cells"] = NodeGroups.from_cells(nodes, self.result.cells)
        return layers

    @cached_property
    def community_table(self) -> tables.Table:
        return tables.build_community_table(self.result, self._descriptions, _MAX_ROW_COUNT)

    @property
    def initial_community_table(self) -> tables.Table:
        """The rows that are in the HTML. The script appends the others on request."""
        return replace(
            self.community_table,
            rows=self.community_table.rows[:_INITIAL_ROW_COUNT],
            omitted_count=0,
        )

    @property
    def border_table(self) -> tables.Table | None:
        if self._borders is None or self._borders.empty:
            return None
        return tables.build_border_table(self._borders, self._descriptions)

    def build_node_columns(self, rows: Ints) -> dict[str, Ints]:
        """Return this level's integer columns for the nodes in `rows`. 0 means no value."""
        columns = {name: groups.codes + 1 for name, groups in self.layers.items()}
        if columns.pop("Confidence", None) is not None:
            columns["percent"] = self._percents
        return {f"{name} {self.result.level}": values[rows] for name, values in columns.items()}

    def compress(self, link_endpoints: Ints, max_bytes: int) -> str:
        """Serialise the level, omitting details of the smallest communities to fit `max_bytes`."""
        lanes, lane_names = self.groups.assign_lanes(self.projection.rows)
        common = {
            "structure": self.result.structure,
            "layers": {name: serialize_groups(groups) for name, groups in self.layers.items()},
            "percentBounds": _CONFIDENCE_PERCENT_BOUNDS,
            "lanes": lane_names,
            "linkLanes": lanes[self.projection.rows.searchsorted(link_endpoints)].tolist(),
            "header": self.community_table.header,
            "textColumns": self.community_table.text_columns,
            "borders": [
                [self._encode_path(line) for line in lines]
                for lines in (() if self._borders is None else self._borders["lines"])
            ],
        }
        areas = () if self._areas is None else self._areas[:_MAX_ROW_COUNT]
        details: dict[str, list[Any]] = {
            "rows": self.community_table.rows,
            "links": self._list_links(),
            "areas": [[self._encode_path(ring) for ring in get_rings(area)] for area in areas],
        }
        count = len(details["rows"])
        while True:
            blob = compress_json(common | {key: items[:count] for key, items in details.items()})
            if len(blob) <= max_bytes or count == 0:
                return blob
            count = int(0.9 * count * max_bytes / len(blob))

    @cached_property
    def _percents(self) -> Ints:
        """Confidence in percent, rounded down, plus 1; 0 where it is null."""
        confidence = self.result.nodes["confidence"].to_numpy(float, na_value=np.nan)
        return np.nan_to_num(np.floor(confidence * 100 + 1e-4) + 1).astype(np.int64)

    @cached_property
    def _descriptions(self) -> pd.DataFrame:
        result = self.result
        return describe_communities(
            result.graph, result.nodes, self.attributes, self.names, _LEADING_MEMBER_COUNT
        )

    @cached_property
    def _areas(self) -> np.ndarray | None:
        if self.result.structure != "territorial" or not self.projection.is_planar:
            return None
        areas = build_areas(self.result.graph, self.projection, self.groups)
        if shapely.get_num_coordinates(areas).sum() <= _MAX_VERTEX_COUNT:
            return areas
        return shapely.coverage_simplify(areas, np.ptp(self.projection.bounds, axis=0).max() / 500)

    @cached_property
    def _borders(self) -> pd.DataFrame | None:
        result = self.result
        if result.structure != "territorial" or not (result.has_edges and has_communities(result)):
            return None
        return find_strongest_borders(result, self.groups, self._areas, BORDER_COUNT)

    def _list_links(self) -> list[list[list[float]]]:
        """For each community, [other's code, observed, ratio] for its heaviest links to others."""
        lists: list[list[list[float]]] = [[] for _ in self.groups.names]
        if not self.result.has_edges:
            return lists
        links = self.result.community_links
        links = links[(links["community"] != links["other"]) & (links["observed"] > 0)]
        ranks = pd.Index(self.result.communities["community"])
        first, second = (ranks.get_indexer(links[end]) for end in ("community", "other"))
        both = pd.concat([links.assign(a=first, b=second), links.assign(a=second, b=first)])
        both = both.sort_values("observed", ascending=False, kind="stable")
        heaviest = both.groupby("a").head(_MAX_LINKS_PER_COMMUNITY)[["a", "b", "observed", "ratio"]]
        for code, other, observed, ratio in heaviest.itertuples(index=False):
            lists[code].append([other, float(f"{observed:.7g}"), float(f"{ratio:.3g}")])
        return lists

    def _encode_path(self, points: Floats) -> list[int]:
        """Grid steps as x, y, dx, dy, ...: differences compress better than coordinates."""
        return np.diff(quantize_points(self.projection, points), axis=0, prepend=0).ravel().tolist()


def serialize_groups(groups: NodeGroups) -> dict[str, Any]:
    return {
        "names": [name[: tables.MAX_TEXT_LENGTH] for name in groups.names],
        "colors": groups.colors,
        "markers": groups.markers,
        "sizes": groups.sizes.tolist(),
    }
