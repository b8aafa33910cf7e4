"""Fixed-radius queries on raw positions, in the unit of their space."""

import numpy as np
lazy from scipy.spatial import KDTree

from ..arrays import Floats, Ints, Mask
from ..graph import SpatialGraph
from ..space import Space
from .bands import DistanceBands
from .pairs import build_near_pair_list
from .sampling import pack_pair_keys
from .tree import SpatialTree, compute_spatial_order

# The tree compares float32 values, so it searches slightly further and `Space.distance` decides.
_SEARCH_LIMIT = 1 + 1e-5


def find_pairs_within(positions: Floats, space: Space, radius: float) -> tuple[Ints, Floats]:
    """Find the pairs of rows of `positions` that are at most `radius` apart.

    Returns the pairs, shape (pair_count, 2), sorted and with the lower row first, and their
    distances.
    """
    if len(positions) < 2:
        return np.empty((0, 2), np.intp), np.empty(0)
    points = np.asarray(space.embed(positions), float)
    order = compute_spatial_order(points)
    period = np.array(space.period or np.full(points.shape[1], np.inf), float)
    scale = np.full(len(points), max(float(space.to_chord(np.array(radius))), 1e-100))
    tree = SpatialTree.from_ordered_points(points[order], period, scale)
    bands = DistanceBands.from_upper_bound(_SEARCH_LIMIT)
    no_pairs = np.empty((0, 2), np.int32), np.empty(0, np.uint16), np.empty(0, np.float32)
    near = build_near_pair_list(tree, bands, -1, _SEARCH_LIMIT, *no_pairs)[0]
    rows, columns = np.repeat(order, np.diff(near.indptr)), order.take(near.indices)
    keys = np.sort((rows << 32 | columns)[rows < columns])
    pairs = np.column_stack([keys >> 32, keys & 0xFFFFFFFF])
    distances = space.distance(*positions[pairs.T])
    return pairs[distances <= radius], distances[distances <= radius]


def count_pairs_within(positions: Floats, space: Space, radii: Floats) -> Ints:
    """Count the pairs within each of `radii`, without enumerating them."""
    tree = KDTree(space.embed(positions), boxsize=space.period)
    return (tree.count_neighbors(tree, space.to_chord(radii)) - len(positions)) // 2


def has_edges(graph: SpatialGraph, pairs: Ints) -> Mask:
    """Return which of `pairs`, shape (pair_count, 2), distinct and lower row first, are edges."""
    return np.isin(pack_pair_keys(pairs), pack_pair_keys(graph.edges), assume_unique=True)
