"""A graph in k-d order, with the node pairs that enter the likelihood.

These are all edges, all non-edges in the bands where edges are frequent, and a weighted sample of
the other non-edges. Their number is at most a fixed multiple of the edge count, for any kernel.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
lazy from scipy.spatial import KDTree

from ..arrays import Floats, Ints, Mask
from ..compiled import compile_kernel
from ..graph import SpatialGraph, simplify_edges
from ..parallel import get_thread_count, map_chunks
from ..space import Space
from .bands import DistanceBands, assign_bin
from .pair_codes import replace_bands
from .pair_selection import select_pairs
from .pairs import PairList
from .ranks import Metric, build_rank_table, compute_rank_distance
from .sampling import take_subsample
from .tree import (
    SpatialTree,
    compute_spatial_order,
    compute_squared_distances,
    measure_pair,
    partition_ranks,
)

_NEAREST_NEIGHBOR_COUNT = 6
_MIN_COINCIDENT_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class PairIndex:
    """Nodes are numbered in k-d order, which does not depend on the order of the graph's rows.

    Attributes:
        rows: Shape (node_count,). The graph row of each node.
        tree: The k-d tree over the nodes.
        unit: The length of one unit of `tree.points` in the graph's embedding.
        bands: The distance bands.
        pairs: The pairs in the likelihood. In each row the edges come first.
        edges: Shape (edge_count, 2), sorted, lower node first.
        weights: Shape (edge_count,); None if the weights are absent or constant.
        squared_distances: Shape (edge_count,). The squared length of each edge.
        edge_entries: Shape (edge_count, 2). The two entries of each edge in `pairs`.
        follows_rank: Whether rank clearly explains the edges better than the other metrics.
        rank_table: See `ranks`. With even density, None until `with_rank_table` is called.
        rank_exponent: If positive, `bands` and `squared_distances` are in the rank distance with
            this exponent.
        distance_index: With a rank exponent, the same pairs in bands of distance.
    """

    rows: Ints
    tree: SpatialTree
    unit: float
    bands: DistanceBands
    pairs: PairList
    edges: Ints
    weights: Floats | None
    squared_distances: Floats
    edge_entries: Ints
    follows_rank: bool
    rank_table: Floats | None = None
    rank_exponent: float = 0.0
    distance_index: Self | None = None

    @classmethod
    def from_graph(cls, graph: SpatialGraph, seed: int) -> Self:
        """Index a fully located `graph` with at least one edge. `seed` drives non-edge sampling."""
        points = graph.space.embed(graph.positions)
        origin = np.array([axis.min() for axis in points.T])
        unit = max(float(np.ptp(axis)) for axis in points.T) or 1.0
        period = np.array(graph.space.period or np.full(points.shape[1], np.inf)) / unit
        # Ids often correlate with communities, so they must not break ties between positions.
        rows = _argsort_ids(graph.ids)[np.random.default_rng(0).permutation(graph.node_count)]
        points = (points.take(rows, axis=0) - origin) / unit
        order = compute_spatial_order(points)
        rows, points = rows[order], points.take(order, axis=0)
        node_of_row = np.empty(len(rows), np.int32)
        node_of_row[rows] = np.arange(len(rows))
        endpoints = node_of_row.take(graph.edges)
        edges, weights = simplify_edges(endpoints[:, 0], endpoints[:, 1], graph.weights)
        if weights is not None and weights.min() == weights.max():
            weights = None
        tree = SpatialTree.from_ordered_points(points, period, np.ones(len(points)))
        rank_table = build_rank_table(tree) if _has_uneven_density(tree) else None
        return cls._from_tree(rows, tree, unit, edges, weights, rank_table, seed)

    def extract_window(self, start: int, stop: int, seed: int) -> Self | None:
        """Index the subgraph on the branch `start:stop`, with the same bands; None if edgeless."""
        outgoing = slice(*self.edges[:, 0].searchsorted([start, stop]))
        internal = outgoing.start + np.flatnonzero(self.edges[outgoing, 1] < stop)
        if not len(internal):
            return None
        points, scale = self.tree.points[start:stop], self.tree.scale[start:stop]
        tree = SpatialTree.from_ordered_points(points, self.tree.period, scale)
        weights = None if self.weights is None else self.weights[internal]
        edges = self.edges[internal] - np.int32(start)
        rows = self.rows[start:stop]
        bands = (self.distance_index or self).bands
        rank_table = None if self.rank_table is None else self.rank_table[start:stop]
        window = self._from_tree(rows, tree, self.unit, edges, weights, rank_table, seed, bands)
        return window.with_rank_bands(self.rank_exponent) if self.rank_exponent else window

    def with_rank_table(self) -> Self:
        """Return this index with its `rank_table`."""
        if self.rank_table is not None:
            return self
        return replace(self, rank_table=build_rank_table(self.tree))

    def with_rank_bands(self, exponent: float) -> Self:
        """Return the same pairs in bands of rank distance; see `Metric`."""
        index = replace(self.with_rank_table(), rank_exponent=exponent, distance_index=self)
        lengths = index.measure_pairs(self.edges)
        bands = DistanceBands.from_sample(take_subsample(lengths), lengths.max())
        bands, codes = bands.with_overflow_band(), np.empty_like(self.pairs.codes)
        arguments = (index.metric, bands.band_of_bin, self.pairs, codes)
        map_chunks(_recode_pairs, self.node_count, 4 * len(codes), *arguments)
        pairs = self.pairs._replace(codes=codes)
        return replace(index, bands=bands, pairs=pairs, squared_distances=lengths)

    def measure_pairs(self, endpoints: Ints) -> Floats:
        """Return the distance that `bands` partition, for `endpoints` of shape (pair_count, 2)."""
        return self.metric.measure_pairs(*endpoints.T)

    @classmethod
    def _from_tree(
        cls,
        rows: Ints,
        tree: SpatialTree,
        unit: float,
        edges: Ints,
        weights: Floats | None,
        rank_table: Floats | None,
        seed: int,
        bands: DistanceBands | None = None,
    ) -> Self:
        distances = compute_squared_distances(tree, edges)
        bands = bands or DistanceBands.from_sample(take_subsample(distances), distances.max())
        pairs, entries, follows_rank = select_pairs(tree, rank_table, bands, edges, distances, seed)
        return cls(
            rows,
            tree,
            unit,
            bands,
            pairs,
            edges,
            weights,
            distances,
            entries,
            follows_rank,
            rank_table,
        )

    @property
    def metric(self) -> Metric:
        return Metric.from_tree(self.tree, self.rank_table, self.rank_exponent)

    @property
    def node_count(self) -> int:
        return len(self.rows)

    @cached_property
    def has_uneven_density(self) -> bool:
        """Whether the nodes cluster or coincide, so that rank is not a function of distance."""
        return _has_uneven_density(self.tree)

    @property
    def has_shared_positions(self) -> bool:
        """Whether many nodes are at the position of another."""
        max_site_count = (1 - _MIN_COINCIDENT_FRACTION) * self.node_count
        return self.has_uneven_density and bool(self.sites.max() < max_site_count)

    @cached_property
    def edge_bands(self) -> Ints:
        """Shape (edge_count,). The distance band of each edge."""
        return self.bands.assign_bands(self.squared_distances)

    @cached_property
    def max_code(self) -> int:
        return int(self.pairs.codes.max())

    def get_band_distances(self, space: Space) -> Floats:
        """Return the upper bound of each band in the unit of `space`."""
        return space.from_chord(np.sqrt(self.bands.upper_bounds, dtype=float) * self.unit)

    def to_graph_edge_order(self, values: np.ndarray) -> np.ndarray:
        """Reorder `values`, shape (edge_count,), from the order of `edges` to the graph's."""
        sources, targets = self.rows[self.edges].T
        keys = np.minimum(sources, targets).astype(np.int64) << 32 | np.maximum(sources, targets)
        return values[np.argsort(keys)]

    def partition_nodes(self, part_count: int) -> Ints:
        """Return each node's branch at the depth with `part_count` branches, a power of two."""
        return partition_ranks(self.node_count, part_count)

    @cached_property
    def cell_count(self) -> int:
        """The number of cells: the smallest branches that hold 2 or half of each node's edges."""
        return self.count_branches(min(self.node_count / len(self.edges), 0.5))

    @cached_property
    def block_count(self) -> int:
        """The number of blocks: branches that hold 63% of the edges, about 2.5 ranges wide."""
        return self.count_branches(0.63, inverse_density_weighted=True)

    @cached_property
    def block_count_range(self) -> tuple[int, int]:
        """The block counts of the finest and the coarsest level of the multiscale solver."""
        finest = self.count_branches(0.3, inverse_density_weighted=True)
        return finest, min(self.count_branches(0.63), self.block_count)

    @cached_property
    def nearest_neighbors(self) -> Ints:
        """Shape (node_count, at most 6). The nearest other nodes in space."""
        points = self.tree.points
        # Jitter breaks ties among coincident nodes at random, and keeps the query fast there.
        jittered = points + np.random.default_rng(0).random(points.shape) * 1e-12
        count = min(_NEAREST_NEIGHBOR_COUNT + 1, len(points))
        tree = KDTree(jittered, balanced_tree=False)
        return tree.query(jittered, count, workers=get_thread_count())[1][:, 1:].astype(np.int32)

    @cached_property
    def sites(self) -> Ints:
        """Shape (node_count,). The number of each node's position among the distinct ones."""
        return _find_sites(self.tree.points)[0]

    @cached_property
    def is_within_site(self) -> Mask:
        """Shape (entry_count,). Whether the nodes of each entry of `pairs` share a position."""
        sites = self.sites.astype(np.int32)
        return np.repeat(sites, np.diff(self.pairs.indptr)) == sites[self.pairs.indices]

    @cached_property
    def map_edges(self) -> Ints:
        """Shape (pair_count, 2). The pairs of nodes that are adjacent on the map.

        Each node is paired with nodes at the nearest other sites, and with nodes at its own.
        """
        sites, positions = _find_sites(self.tree.points)
        if len(positions) == self.node_count:
            targets = self.nearest_neighbors
        else:
            count = min(_NEAREST_NEIGHBOR_COUNT + 1, len(positions))
            nearest = KDTree(positions).query(positions, np.arange(count) + 1)[1][sites]
            # A site with several nodes uses half of their pairs to connect them.
            sizes = np.bincount(sites)
            nearest[sizes[sites] > 1, count // 2 + 1 :] = sites[sizes[sites] > 1, None]
            offsets = np.random.default_rng(0).integers(sizes[nearest])
            targets = np.argsort(sites, kind="stable")[
                (np.cumsum(sizes) - sizes)[nearest] + offsets
            ]
        sources = np.repeat(np.arange(self.node_count), targets.shape[1])
        return simplify_edges(sources, targets.ravel())[0]

    def count_branches(self, fraction: float, *, inverse_density_weighted: bool = False) -> int:
        """Return the largest branch count at which `fraction` of the edges are internal."""
        internal = self._internal_edges_by_height[inverse_density_weighted]
        return self.tree.leaf_count >> int(internal.searchsorted(fraction * internal[-1]))

    @cached_property
    def _internal_edges_by_height(self) -> tuple[Floats, Floats]:
        """Edges inside the branches of each height: unweighted, and by inverse pair density."""
        endpoints = take_subsample(self.edges).T.astype(np.int64, order="C")
        leaves = ((endpoints + 1) * self.tree.leaf_count - 1) // self.node_count
        # The height of the lowest common ancestor is the highest bit in which two leaves differ.
        height = np.frexp(leaves[0] ^ leaves[1])[1]
        density = np.diff(self.pairs.indptr)[endpoints].prod(axis=0, dtype=float)
        return np.bincount(height).cumsum(), np.bincount(height, 1 / density).cumsum()


@compile_kernel
def _recode_pairs(
    start: int, stop: int, metric: Metric, band_of_bin: Ints, pairs: PairList, out: Ints
) -> None:
    (points, period, table, exponent), (indptr, indices, codes) = metric, pairs
    for i in range(start, stop):
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            j = indices[entry]
            distance = compute_rank_distance(
                table, exponent, i, j, measure_pair(points, period, i, j)
            )
            out[entry] = replace_bands(codes[entry], band_of_bin[assign_bin(distance)])


def _argsort_ids(ids: pd.Index) -> Ints:
    if ids.dtype == object:
        ids = ids.map(str)
    return np.arange(len(ids)) if ids.is_monotonic_increasing else ids.argsort()


def _find_sites(points: Floats) -> tuple[Ints, Floats]:
    """Return each point's index among the distinct points, and those points."""
    sites = pd.DataFrame(points).groupby([*range(points.shape[1])]).ngroup().to_numpy()
    positions = np.empty((sites.max() + 1, points.shape[1]))
    positions[sites] = points
    return sites, positions


def _has_uneven_density(tree: SpatialTree) -> bool:
    """Return whether the parents of two leaves vary widely in width, or many nodes coincide."""
    parents = slice(tree.leaf_count // 2, tree.leaf_count)
    widths = (tree.upper[parents] - tree.lower[parents]).max(axis=1)
    if tree.leaf_count < 8:
        return False
    points, successors = take_subsample(tree.points[:-1]), take_subsample(tree.points[1:])
    coincide = (points == successors).all(axis=1).mean() > _MIN_COINCIDENT_FRACTION
    return bool(coincide or not widths.all() or np.log(widths).std() >= 0.35)
