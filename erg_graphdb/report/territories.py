"""Territories as polygons in map coordinates, and the strongest borders between them."""

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from ..arrays import Floats
from ..graph import SpatialGraph
from ..graph.territories import compute_territories
from ..result import Result
from .palette import NodeGroups
from .projection import Projection

_PRIOR_EDGE_COUNT = 2
_SPACING_SAMPLE_SIZE = 3000
_ADJACENCY_TOLERANCE = 1e-5
"""Areas are adjacent if they are within this fraction of the map's width."""


def build_areas(graph: SpatialGraph, projection: Projection, groups: NodeGroups) -> np.ndarray:
    """Return one shapely geometry per group, in map coordinates."""
    territories = compute_territories(graph, groups.codes)
    areas = np.full(len(groups.names), shapely.Polygon())
    areas[territories["community"].to_numpy(int)] = territories["geometry"].to_numpy()
    if projection.is_globe and projection.points[:, 0].max() > 180:
        areas = shapely.union(
            areas, shapely.transform(areas, lambda points: points + np.array([360, 0]))
        )
        west, east = projection.bounds[:, 0]
        areas = shapely.clip_by_rect(areas, west, -90, east, 90)
    if graph.geometry_column is None:
        occupied = _compute_occupied_area(projection)
        is_clipped = ~shapely.contains(occupied, areas)
        areas[is_clipped] = shapely.intersection(shapely.make_valid(areas[is_clipped]), occupied)
    return areas


def _compute_occupied_area(projection: Projection) -> shapely.Geometry:
    """Return the surroundings of the nodes, so that territories do not cover empty land or sea."""
    scale = np.array([1, projection.aspect])
    points = projection.points * scale
    sites = np.unique(points[:: 1 + len(points) // _SPACING_SAMPLE_SIZE], axis=0)
    extent = np.max(np.ptp(projection.bounds, axis=0) * scale)
    spacing = np.quantile(KDTree(sites).query(sites, [2])[0].clip(0, extent), 0.9)
    radius = max(3 * spacing, extent / 60)
    centers = pd.DataFrame(np.rint(points * 2 / radius) * radius / 2).drop_duplicates().to_numpy()
    area = shapely.union_all(shapely.buffer(shapely.points(centers), radius, quad_segs=3))
    area = shapely.transform(area.simplify(radius / 8), lambda vertices: vertices / scale)
    shapely.prepare(area)
    return area


def get_rings(area: shapely.Geometry) -> list[Floats]:
    """Return the vertices of each ring of `area`. Holes wind opposite to shells."""
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(area)))
    return [shapely.get_coordinates(ring) for ring in rings]


def find_strongest_borders(
    result: Result, groups: NodeGroups, areas: np.ndarray | None, count: int
) -> pd.DataFrame:
    """Return the `count` rows of `community_links` that fall furthest short of their expectation.

    With `areas`, only adjacent territories qualify. The added column `lines` holds each border's
    polylines, or an empty list without `areas`.
    """
    links = result.community_links
    links = links[(links["community"] != links["other"]) & (links["ratio"] < 1)]
    weights = result.graph.weights
    # The prior keeps a border with almost nothing expected from ranking first by chance.
    prior = _PRIOR_EDGE_COUNT * (1 if weights is None else weights.mean())
    shrunken_ratios = (links["observed"] + prior) / (links["expected"] + prior)
    links = links.iloc[np.argsort(shrunken_ratios.to_numpy(), kind="stable")]
    if areas is None:
        return links.head(count).assign(lines=lambda table: [[]] * len(table))
    names = pd.Index(groups.names)
    first, second = (names.get_indexer(links[end].map(str)) for end in ("community", "other"))
    extents = shapely.total_bounds(areas)
    tolerance, rows, polylines = _ADJACENCY_TOLERANCE * (extents[2] - extents[0]), [], []
    for row, (area, other) in enumerate(zip(areas[first], areas[second], strict=True)):
        if not shapely.dwithin(area, other, tolerance):
            continue
        outline = shapely.multilinestrings(shapely.get_rings(shapely.get_parts(area)))
        border = shapely.intersection(outline, other.buffer(tolerance, quad_segs=1))
        # Areas that meet at a corner share only a line as short as the tolerance.
        if border.length > 10 * tolerance:
            merged = shapely.get_parts(shapely.line_merge(border))
            rows.append(row)
            polylines.append([shapely.get_coordinates(line) for line in merged])
            if len(rows) == count:
                break
    return links.iloc[rows].assign(lines=lambda table: pd.Series(polylines, table.index, object))
