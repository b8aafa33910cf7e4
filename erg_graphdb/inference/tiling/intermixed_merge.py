"""Merging of intermixed levels. The blocks that are aligned are the regions of the tiles."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import softmax

from ...arrays import Floats, Ints
from ..alignment import MIN_ALIGNMENT_MARGIN, SEED_EVIDENCE, align_blocks, align_blocks_to_anchor
from ..assignment import solve_assignments
from ..labeling import Labeling
from .solved_tiles import SolvedTiles
from .tile_graph import index_pairs

# The log odds contributed by a halo node of which both tiles are certain.
_SHARED_NODE_EVIDENCE = 2.0
# Below this correlation of their marginals, one of two overlapping blocks contains a domain wall.
_MIN_HALO_CORRELATION = 0.6


def merge_intermixed(
    tiles: SolvedTiles,
    community_count: int,
    reference: Labeling,
    halo_width: float,
    seeds: Ints | None,
) -> Labeling:
    """Align the tiles' levels of `community_count` communities. Its evidence is left at 0.

    Args:
        tiles: Each has such a level, unless it has no edges.
        community_count: The number of communities.
        reference: A level of the sample or of a tile, which gives the kernels and the fit.
        halo_width: The length above which an edge may lead beyond a halo.
        seeds: Shape (node_count,). The known label of each node, or −1.
    """
    assert reference.parameters is not None
    merger = _BlockMerger(tiles, community_count)
    region = merger.align_tiles(reference.parameters.compute_long_edge_ratio(halo_width), seeds)
    levels = [tile.result.intermixed.get(community_count) for tile in tiles]
    bounds, max_confidence = [level.max_confidence if level else None for level in levels], None
    if any(bound is not None for bound in bounds):
        max_confidence = tiles.gather_values(
            np.ones(tile.result.owned_count, np.float32) if bound is None else bound
            for tile, bound in zip(tiles, bounds, strict=True)
        )
    return replace(
        tiles.create_labeling(reference),
        structure="intermixed",
        labels=merger.marginals.argmax(axis=1).astype(np.int32),
        marginals=merger.marginals,
        max_confidence=max_confidence,
        region=region.astype(np.int32),
        converged=all(level.converged for level in levels if level),
    )


class _BlockMerger:
    """Blocks are numbered consecutively across tiles.

    Attributes:
        marginals: Shape (node_count, community_count). Those of the tile that owns each node.
        block: Shape (node_count,).
        halos: Per tile, the rows of its halo nodes, with their blocks and marginals in that tile.
    """

    def __init__(self, tiles: SolvedTiles, community_count: int) -> None:
        self.tiles, self.community_count, self.block_count = tiles, community_count, 0
        self.halos: list[tuple[Ints, Ints, Floats]] = []
        blocks, marginals = [], []
        for tile in tiles:
            cell = tile.result.cell
            region = np.zeros(cell.max() + 1, np.int32)
            uniform = np.float32(1 / community_count)
            marginals.append(np.broadcast_to(uniform, (len(cell), community_count)))
            if level := tile.result.intermixed.get(community_count):
                region, marginals[-1] = level.region.astype(np.int32), level.marginals
            blocks.append(self.block_count + region[cell])
            halo = slice(tile.result.owned_count, len(cell))
            self.halos.append((tile.rows[halo], blocks[-1][halo], marginals[-1][halo]))
            self.block_count += int(region.max()) + 1
        self.block, self.marginals = tiles.gather_values(blocks), tiles.gather_values(marginals)

    def align_tiles(self, long_edge_ratio: float, seeds: Ints | None) -> Ints:
        """Permute `marginals` to agree across tiles, and return the region of each cell.

        `long_edge_ratio` is f / g for the edges that lead beyond a halo.
        """
        cell, block = self.tiles.cell, self.block
        block_of_cell = np.empty(cell.max() + 1, np.int32)
        block_of_cell[cell] = block
        sources, targets = self.tiles.long_arcs.T

        halo_edges, halo_evidence, correlations = self._compute_halo_evidence(block)
        # Halved, because most long edges are reported from both endpoints.
        weighted = self.marginals[sources] * np.log(long_edge_ratio) / 2
        long_edges, long_evidence = _sum_outer_products(
            block[sources], block[targets], weighted, self.marginals[targets]
        )
        edges = np.vstack([halo_edges, long_edges])
        evidence = np.vstack([halo_evidence, long_evidence])
        is_reliable = np.r_[correlations >= _MIN_HALO_CORRELATION, np.ones(len(long_edges), bool)]
        region_of_block, permutations = align_blocks(
            self.block_count, edges[is_reliable], evidence[is_reliable], MIN_ALIGNMENT_MARGIN
        )
        self._permute_labels(block, permutations)

        # The remaining evidence gives the most probable alignment between regions.
        inverses = np.argsort(permutations)[edges]
        edge_index = np.arange(len(edges))[:, None, None]
        evidence = evidence[edge_index, inverses[:, 0, :, None], inverses[:, 1, None]]
        region, region_edges = region_of_block.astype(np.int32)[block], region_of_block[edges]
        anchor_evidence = self._compute_anchor_evidence(
            region, int(region_of_block.max()) + 1, seeds
        )
        is_external = np.not_equal(*region_edges.T)
        permutations = align_blocks_to_anchor(
            region_edges[is_external], evidence[is_external], anchor_evidence
        )
        self._permute_labels(region, permutations)

        is_internal = region[sources] == region[targets]
        self._propagate_long_edges(sources[is_internal], targets[is_internal], long_edge_ratio)
        if seeds is not None:
            self.marginals[seeds >= 0] = np.eye(self.community_count)[seeds[seeds >= 0]]
        return np.unique(region_of_block[block_of_cell], return_inverse=True)[1]

    def _compute_halo_evidence(self, block: Ints) -> tuple[Ints, Floats, Floats]:
        """Return the pairs of overlapping blocks, their evidence, and their correlations."""
        rows, halo_block, in_halo = map(np.concatenate, zip(*self.halos, strict=True))
        uniform = 1 / self.community_count
        centered = in_halo - uniform, self.marginals[rows] - uniform
        edges, evidence = _sum_outer_products(halo_block, block[rows], *centered)
        norms = [np.linalg.norm(values, axis=1)[:, None] for values in centered]
        max_scores = _sum_outer_products(halo_block, block[rows], *norms)[1][:, 0, 0]
        scores = np.take_along_axis(evidence, solve_assignments(evidence)[..., None], 2).sum((1, 2))
        return edges, _SHARED_NODE_EVIDENCE * evidence, scores / (max_scores + 1e-9)

    def _compute_anchor_evidence(
        self, region: Ints, region_count: int, seeds: Ints | None
    ) -> Floats:
        """Score each region's labels against the seeds, or else the largest region's sizes."""
        labels, k = self.marginals.argmax(axis=1), self.community_count
        if seeds is None:
            keys = region * np.int64(k) + labels
            sizes = np.bincount(keys, minlength=region_count * k).reshape(-1, k)
            return sizes[:, :, None] * np.log(sizes[sizes.sum(axis=1).argmax()] + 1.0)
        seeded, evidence = np.flatnonzero(seeds >= 0), np.zeros((region_count, k, k))
        np.add.at(evidence, (region[seeded], labels[seeded], seeds[seeded]), SEED_EVIDENCE)
        return evidence

    def _permute_labels(self, block: Ints, permutations: Ints) -> None:
        inverses = np.argsort(permutations).astype(np.int16)[block]
        self.marginals = np.take_along_axis(self.marginals, inverses, axis=1)

    def _propagate_long_edges(self, sources: Ints, targets: Ints, ratio: float) -> None:
        """Run one step of belief propagation on the edges that no tile contained."""
        if not len(sources):
            return
        sizes = np.bincount(self.marginals.argmax(axis=1), minlength=self.community_count)
        rows, inverse = np.unique(sources, return_inverse=True)
        log_marginals = np.log(np.maximum(self.marginals[rows], 1e-30), dtype=float)
        for label, proportion in enumerate(sizes / len(self.marginals)):
            messages = 1 + (ratio - 1) * self.marginals[targets, label]
            log_messages = np.log(messages / (1 + (ratio - 1) * proportion))
            log_marginals[:, label] += np.bincount(inverse, log_messages)
        self.marginals[rows] = softmax(log_marginals, axis=1)


def _sum_outer_products(
    sources: Ints, targets: Ints, left: Floats, right: Floats
) -> tuple[Ints, Floats]:
    """Return the distinct (source, target) pairs, and the sum of left ⊗ right over each."""
    pairs, inverse = index_pairs(sources, targets)
    indptr, shape = np.arange(len(inverse) + 1), (len(pairs), len(inverse))
    right = right.astype(float)
    sums = [sparse.csc_array((column, inverse, indptr), shape) @ right for column in left.T]
    return pairs, np.stack(sums, axis=1)
