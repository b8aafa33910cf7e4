"""The area of each community, as a polygon."""

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike

from ..arrays import Floats, Ints
from ..schema.geometry import Geometries, parse_geometries
from .spatial_graph import SpatialGraph

_POLYGON_TYPE_IDS = (3, 6)
# Sites closer than this fraction of the extent are one site, as GEOS cannot separate them.
_SITE_RESOLUTION = 1e-7


def compute_territories(
    graph: SpatialGraph, labels: ArrayLike, *, max_sites: int = 20_000
) -> pd.DataFrame:
    """Return `community, node_count, geometry`, with a MultiPolygon for each label that has area.

    `labels` has one value for each node; null and -1 mean no community. If the nodes have
    polygons, a territory is their union. Otherwise it is the union of Voronoi cells, of a sample
    of `max_sites` nodes and one more for each community. Coordinates are x, y or longitude,
    latitude, cut at the antimeridian. The table is empty unless the positions are a map: 2-D, or
    with a declared CRS.
    """
    series = pd.Series(labels).reset_index(drop=True)
    codes, communities = pd.factorize(series.mask(series.isin([-1])), sort=True)
    communities = pd.Index(communities).astype(series.dtype)
    node_counts = np.bincount(codes[codes >= 0], minlength=len(communities))
    polygons = np.full(len(communities), shapely.MultiPolygon())
    shapes = graph.geometry_column and parse_geometries(graph.attributes[graph.geometry_column])
    if (
        isinstance(shapes, np.ndarray)
        and np.isin(shapely.get_type_id(shapes), _POLYGON_TYPE_IDS).any()
    ):
        polygons = _dissolve_polygons(shapely.make_valid(shapes), codes, len(communities))
    elif graph.located.any() and (
        graph.space.dimension == 2 or (graph.crs and graph.space.dimension == 3)
    ):
        indices = np.flatnonzero(graph.located)
        if len(indices) > max_sites:
            indices = np.random.default_rng(0).permutation(indices)
            representatives = indices[np.unique(codes[indices], return_index=True)[1]]
            indices = np.union1d(indices[:max_sites], representatives)
        is_spherical = graph.space.kind == "sphere"
        points = (
            graph.positions[indices]
            if is_spherical
            else graph.space.embed(graph.positions[indices])
        )
        build = _build_geographic_polygons if is_spherical else build_territory_polygons
        built = build(points[:, :2], codes[indices])
        polygons[: len(built)] = built
    table = pd.DataFrame(
        {
            "community": communities,
            "node_count": node_counts,
            "geometry": _to_multipolygons(polygons),
        }
    )
    return table[~shapely.is_empty(table["geometry"].to_numpy())].reset_index(drop=True)


def build_territory_polygons(points: Floats, labels: Ints) -> Geometries:
    """Return the union of the Voronoi cells of each label 0, 1, ..., max(labels).

    `points` has shape (n, 2) and `labels` shape (n,), with -1 for no community. Coincident points
    take their most frequent label, so a polygon can be empty. The polygons form a coverage, which
    is clipped to the convex hull of the points, buffered by their typical spacing.
    """
    label_count = int(labels.max(initial=-1)) + 1
    if not label_count:
        return np.empty(0, dtype=object)
    origin, extent = points.min(axis=0), np.ptp(points, axis=0).max() or 1.0
    grid = np.rint((points - origin) / extent / _SITE_RESOLUTION)
    votes = pd.DataFrame({"x": grid[:, 0], "y": grid[:, 1], "label": labels}).value_counts()
    sites = votes.reset_index().drop_duplicates(["x", "y"])
    multipoint = shapely.multipoints(sites[["x", "y"]].to_numpy())
    margin = 0.5 / _SITE_RESOLUTION / np.sqrt(len(sites))
    boundary = shapely.convex_hull(multipoint).buffer(margin, quad_segs=4)
    cells = np.array([boundary])
    if len(sites) > 1:
        cells = shapely.get_parts(
            shapely.voronoi_polygons(multipoint, extend_to=boundary, ordered=True)
        )
    polygons = _dissolve_polygons(shapely.make_valid(cells), sites["label"].to_numpy(), label_count)
    shapely.prepare(boundary)
    is_crossing = ~shapely.contains(boundary, polygons)
    polygons[is_crossing] = shapely.intersection(polygons[is_crossing], boundary)
    polygons = shapely.transform(polygons, lambda xy: xy * _SITE_RESOLUTION * extent + origin)
    return _to_multipolygons(shapely.make_valid(polygons))


def split_at_antimeridian(geometries: Geometries) -> Geometries:
    """Return geometries whose longitudes run from -180 to 540 as parts within ±180."""
    result = geometries.copy()
    for index in np.flatnonzero(shapely.bounds(geometries)[:, 2] > 180):
        west = geometries[index].intersection(shapely.box(-180, -90, 180, 90))
        east = geometries[index].intersection(shapely.box(180, -90, 540, 90))
        parts = shapely.get_parts([west, shapely.transform(east, lambda xy: xy - (360, 0))])
        dimension = shapely.get_dimensions(geometries[index])
        parts = parts[(shapely.get_dimensions(parts) == dimension) & ~shapely.is_empty(parts)]
        result[index] = (
            shapely.union_all(parts) if dimension == 2 else shapely.multilinestrings(parts)
        )
    return result


def _build_geographic_polygons(positions: Floats, labels: Ints) -> Geometries:
    """Build the polygons in an equirectangular projection that is cut in the widest gap."""
    latitudes, longitudes = positions[:, 0], (positions[:, 1] + 180) % 360 - 180
    ordered = np.sort(longitudes)
    gaps = np.diff(ordered, prepend=ordered[-1] - 360)
    cut_longitude = ordered[gaps.argmax()] - gaps.max() / 2
    cut_longitude = (cut_longitude + 180) % 360 - 180
    scale = np.array([max(np.cos(np.radians(np.abs(latitudes).mean())), 0.05), 1])
    points = (
        np.column_stack([(longitudes - cut_longitude) % 360 + cut_longitude, latitudes]) * scale
    )
    polygons = shapely.transform(build_territory_polygons(points, labels), lambda xy: xy / scale)
    world = shapely.box(cut_longitude, -90, cut_longitude + 360, 90)
    polygons = _to_multipolygons(shapely.intersection(shapely.make_valid(polygons), world))
    return shapely.make_valid(split_at_antimeridian(polygons))


def _dissolve_polygons(polygons: Geometries, labels: Ints, label_count: int) -> Geometries:
    order = np.argsort(labels, kind="stable")
    bounds = np.searchsorted(labels[order], np.arange(label_count + 1))
    unions = np.empty(label_count, dtype=object)
    for label in range(label_count):
        unions[label] = shapely.union_all(polygons[order[bounds[label] : bounds[label + 1]]])
    return unions


def _to_multipolygons(geometries: Geometries) -> Geometries:
    """Keep the polygons of each geometry, without the lines and points that clipping leaves."""
    result = np.full(len(geometries), shapely.MultiPolygon())
    members, owners = shapely.get_parts(geometries, return_index=True)
    parts, member_indices = shapely.get_parts(members, return_index=True)
    is_polygon = (shapely.get_type_id(parts) == 3) & ~shapely.is_empty(parts)
    if is_polygon.any():
        shapely.multipolygons(
            parts[is_polygon], indices=owners[member_indices][is_polygon], out=result
        )
    return result
