"""Regions: the maximal sets of cells whose labels are reliably aligned with each other."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Floats, Ints, Mask
from ..spatial.components import find_connected_components
from ..spatial.pair_index import PairIndex
from .alignment import MIN_ALIGNMENT_MARGIN, align_blocks, align_labels
from .blocks import compute_boundary_agreement
from .solution import Solution

# A smaller connected component does not get a cell of its own.
_MIN_COMPONENT_SIZE = 4


def assign_cells(pair_index: PairIndex) -> Ints:
    """Return each node's cell: a branch of the tree, split by the graph's connected components."""
    cell = pair_index.partition_nodes(pair_index.cell_count)
    component = find_connected_components(pair_index.node_count, pair_index.edges)
    is_small = np.bincount(component)[component] < _MIN_COMPONENT_SIZE
    if is_small.all():
        return cell
    # Nodes of small components take the component of the preceding node in spatial order.
    predecessor = np.maximum.accumulate(np.where(is_small, is_small.argmin(), np.arange(len(cell))))
    component = component[predecessor]
    if component.min() == component.max():
        return cell
    keys = cell.astype(np.int64) << 32 | component
    return np.unique(keys, return_inverse=True)[1].astype(np.int32)


def find_regions(solution: Solution, cell: Ints, replicates: Sequence[Ints] = ()) -> Ints:
    """Return the region of each cell, shape (cell_count,).

    Cells share a region if strong boundaries connect them and all `replicates` align them alike.
    `cell` and each replicate have shape (node_count,).
    """
    field, marginals = solution.field, solution.beliefs.marginals
    cell_edges, traces, totals = compute_boundary_agreement(
        field.pairs, field.ratios, marginals, cell
    )
    margins = _compute_margins(traces, totals, solution)
    # Most boundaries are strong on their own, and are contracted before the agglomeration.
    is_strong = margins > MIN_ALIGNMENT_MARGIN
    group = find_connected_components(int(cell.max()) + 1, cell_edges[is_strong])
    is_external = np.not_equal(*group[cell_edges.T])
    evidence = margins[is_external, None, None] * (np.eye(2) / 2)
    group_edges = group[cell_edges[is_external]]
    region = align_blocks(int(group.max()) + 1, group_edges, evidence, MIN_ALIGNMENT_MARGIN)[0][
        group
    ]
    weights = marginals.max(axis=1) - 1 / solution.community_count if replicates else 1.0
    for replicate in replicates:
        is_flipped = find_flipped_cells(solution, replicate, cell, region[cell], weights)
        region = split_disconnected(2 * region + is_flipped, cell_edges)
    return region


def find_flipped_cells(
    solution: Solution, other_labels: Ints, cell: Ints, region: Ints, weights: Floats | float = 1.0
) -> Mask:
    """Return the cells in which a weighted majority of `other_labels` differ from the solution's.

    `other_labels` are first aligned within each `region`. The arrays have shape (node_count,).
    """
    labels = solution.labels
    differs = align_labels(labels, other_labels, region, solution.community_count) != labels
    return np.bincount(cell, weights * (differs - 0.5)) > 0


def split_disconnected(groups: Ints, edges: Ints) -> Ints:
    """Split `groups`, one value per vertex, into the components that their own `edges` connect."""
    return find_connected_components(
        len(groups), edges.compress(np.equal(*groups.take(edges).T), 0)
    )


def _compute_margins(traces: Floats, totals: Floats, solution: Solution) -> Floats:
    """Return each boundary's log odds for the current labels against a permutation of one side."""
    margins = traces - (totals - traces) / (solution.community_count - 1)
    if solution.prior.spatial_weight:
        # On the border of two territories, evidence that the labels differ also supports them.
        margins = np.maximum(margins, 2 * traces - totals)
    return margins
