"""The paper's Good-Bad-Grid (GBG) algorithm, with the corrections listed in docs/paper.md."""

import numpy as np
from scipy import sparse
from scipy.special import expit

from ..arrays import Floats, Ints, Mask
from ..errors import InputError, TooLargeError
from ..graph import SpatialGraph
from ..inference.assembly import assemble_result
from ..inference.pipeline import StageTimer
from ..result import Result
from ..spatial.common_neighbors import DetectionInput
from ..synthetic.kernels import Kernels
from .grid import Grid, build_symmetric_matrix, get_bounding_box
from .lens import compute_interior_fractions, compute_lens_integrals
from .parameters import (
    DEFAULT_METHOD_ADVICE,
    KernelSpec,
    resolve_intensity,
    resolve_kernels,
    tabulate_kernels,
)
from .signs import propagate_signs

_MAX_BLOCK_PAIR_COUNT = 300_000_000


def detect_gbg(
    data: DetectionInput,
    *,
    kernels: KernelSpec = None,
    intensity: float | None = None,
    epsilon: float | None = None,
    random_seed: int = 0,
) -> Result:
    """Find two communities by GBG. The options are those of `detect`.

    Raises:
        InputError: If the graph is on the sphere, f equals g, or an option is out of range.
        TooLargeError: If the blocks contain more than 300 million pairs.
    """
    graph, timer = data.graph, StageTimer()
    epsilon = 0.5 if epsilon is None else epsilon
    if not 0 < epsilon <= 0.5:
        raise InputError(f"epsilon must be above 0 and at most 0.5; got {epsilon}.")
    if graph.space.kind == "sphere":
        raise InputError(
            f"GBG is defined in a box or on a torus, not on the globe. {DEFAULT_METHOD_ADVICE}"
        )
    with timer.time_stage("fit", "Choosing the kernels"):
        intensity = resolve_intensity(graph, intensity)
        kernels, source = resolve_kernels(data, kernels, random_seed)
        if not kernels.evaluate_difference(kernels.get_probe_distances()).any():
            raise InputError(
                f"GBG needs f above g at some distance, and the {source} kernels are equal: the "
                f"graph is too sparse, or has no communities. {DEFAULT_METHOD_ADVICE}"
            )
        radius = kernels.get_effective_range(0.1)
        if graph.space.period:
            radius = min(radius, min(graph.space.period) / 2)

    with timer.time_stage("count", "Counting common neighbours"):
        grid = Grid.from_graph(graph, radius)
        is_full = grid.cell_sizes >= np.maximum(1, (1 - epsilon) * intensity * grid.volumes)
        # A cell with too few nodes is bad in any case, so its block's pairs are not counted.
        blocks = (sparse.diags_array(is_full, dtype=np.int32) @ grid.build_block_matrix()).tocsr()
        pairs = _list_block_pairs(blocks, grid.cell)
        counts = data.count_common_neighbors(
            pairs, grid.cell[pairs[:, 0]], graph.edge_lengths > radius
        )

    with timer.time_stage("classify", "Classifying pairs and cells"):
        is_same, pair_confidence = _classify_pairs(graph, kernels, intensity, radius, pairs, counts)
        values = np.where(is_same, 1, -1).astype(np.int32)
        signs = build_symmetric_matrix(graph.node_count, pairs, values)
        anchors = _select_anchors(graph, grid.cell)
        # Every cycle has a positive sign if and only if the anchor's signs imply all the others.
        anchor_signs = signs[anchors] * blocks
        agreement = ((anchor_signs @ signs) * anchor_signs).sum(axis=1)
        is_good = is_full & (agreement == blocks.sum(axis=1) ** 2)

    with timer.time_stage("stitch", "Stitching the good cells"):
        cell_edges = grid.adjacent_cells[is_good[grid.adjacent_cells].all(axis=1)]
        is_same_anchor = _has_positive_sign(signs, *anchors[cell_edges.T])
        region, anchor_labels = propagate_signs(len(is_good), cell_edges, is_same_anchor)
        differs = ~_has_positive_sign(signs, anchors[grid.cell], np.arange(graph.node_count))

    in_good_cell = is_good[grid.cell]
    pair_counts = np.bincount(pairs.ravel(), minlength=graph.node_count)
    confidence_sums = np.bincount(pairs.ravel(), np.repeat(pair_confidence, 2), graph.node_count)
    confidence = confidence_sums / np.maximum(pair_counts, 1)
    largest_fraction = float(np.bincount(region[grid.cell], in_good_cell).max() / graph.node_count)
    return assemble_result(
        data,
        labels=(anchor_labels[grid.cell] ^ differs) * in_good_cell,
        confidence=np.where(in_good_cell & (pair_counts > 0), confidence, 0.5),
        region=region[grid.cell],
        cell=grid.cell,
        good=is_good,
        reason=np.select([is_good, is_full], ["consistent", "inconsistent cycle"], "too few nodes"),
        kernels=tabulate_kernels(graph, kernels, radius),
        structure="intermixed",
        finding=_describe_result(is_good, largest_fraction),
        did_converge=True,
        configuration={
            "method": "gbg",
            "communities": 2,
            "kernels": source,
            "epsilon": epsilon,
            "random_seed": random_seed,
        },
        fit={
            "kernels": kernels.to_record(),
            "intensity": intensity,
            "radius": radius,
            "pairs_counted": len(pairs),
            "largest_component_share": largest_fraction,
        },
        timings=timer.timings,
    )


def _classify_pairs(
    graph: SpatialGraph,
    kernels: Kernels,
    intensity: float,
    radius: float,
    pairs: Ints,
    counts: Ints,
) -> tuple[Mask, Floats]:
    """Run the paper's Pairwise-Classify; also return each decision's posterior probability."""
    sources, targets = graph.space.embed(graph.positions)[pairs.T]
    offsets, period = np.abs(sources - targets), graph.space.period
    fractions: Floats
    if period:
        offsets, fractions = np.minimum(offsets, period - offsets), np.ones(len(pairs))
    else:
        box = get_bounding_box(graph)
        fractions = compute_interior_fractions(kernels, radius, sources, targets, *box)
    within, between = (
        np.maximum(intensity / 2 * fractions * integral, 1e-100)
        for integral in compute_lens_integrals(kernels, radius, offsets, period)
    )
    # The threshold is the midpoint of the two Poisson means. The paper prints their sum.
    is_same = counts > (within + between) / 2
    log_odds = counts * np.log(within / between) - (within - between)
    return is_same, expit(np.where(is_same, log_odds, -log_odds))


def _list_block_pairs(blocks: sparse.csr_array, cell: Ints) -> Ints:
    """Return the pairs that share a block, grouped by the cell of their first node."""
    if (pair_count := np.square(blocks.sum(axis=1), dtype=float).sum()) > _MAX_BLOCK_PAIR_COUNT:
        raise TooLargeError(
            f"GBG's blocks contain {pair_count:.2g} pairs; the limit is "
            f"{_MAX_BLOCK_PAIR_COUNT:.0e}. The default method has no such limit."
        )
    order = np.argsort(cell, kind="stable").astype(np.int32)
    ordered = blocks[:, order]
    cooccurrence = sparse.triu(ordered.T @ ordered, k=1, format="csr").tocoo()
    return order[np.column_stack(cooccurrence.coords)]


def _select_anchors(graph: SpatialGraph, cell: Ints) -> Ints:
    """Return one node of each cell, independently of the row order."""
    order = np.lexsort((graph.ids.astype(str).to_numpy(str), *graph.positions.T, cell))
    return order[np.unique(cell[order], return_index=True)[1]]


def _has_positive_sign(signs: sparse.csr_array, rows: Ints, columns: Ints) -> Mask:
    return signs[rows, columns] > 0 if len(rows) else np.zeros(0, dtype=bool)


def _describe_result(is_good: Mask, largest_fraction: float) -> str:
    counts = (
        f"{is_good.sum():,} of {len(is_good):,} cells are good, and their largest component holds "
        f"{largest_fraction:.0%} of the nodes."
    )
    if largest_fraction >= 0.5:
        return f"GBG found two communities: {counts}"
    return (
        f"This graph is too sparse for GBG, or its contrast too weak: {counts} Labels in different "
        f"components are not comparable. {DEFAULT_METHOD_ADVICE}"
    )
