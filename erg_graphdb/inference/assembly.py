"""Construction of a `Result` from label arrays."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..arrays import Floats, Ints, Mask
from ..errors import ConvergenceWarning, emit_warning
from ..result import Level, Result
from ..spatial.common_neighbors import DetectionInput
from . import summary
from .labeling import Labeling
from .pipeline import StageTimer
from .seeds import encode_seeds, format_seed_names


def build_result(
    data: DetectionInput,
    labeling: Labeling,
    seed_names: pd.Index | None,
    timer: StageTimer,
    **options: Any,
) -> Result:
    """Convert `labeling` to a `Result` in row order, with `options` as its configuration."""
    levels: list[Labeling] = [labeling, *labeling.finer_levels]
    seeds = encode_seeds(data.graph, options["seed_property"], options["communities"])[0]
    is_seeded = np.zeros(data.graph.node_count, bool) if seeds is None else seeds >= 0
    results = []
    for level in levels:
        confidence, region = level.get_confidence(data.graph), level.region[level.cell]
        good, reason = summary.classify_cells(level, confidence)
        results.append(
            assemble_result(
                data,
                labels=level.to_row_order(level.labels),
                confidence=level.to_row_order(confidence),
                region=level.to_row_order(region),
                cell=level.to_row_order(level.cell),
                good=good,
                reason=reason,
                seed_names=None if level.structure == "none" else seed_names,
                misplaced=labeling.misplaced,
                kernels=labeling.kernels,
                structure=level.structure,
                finding=summary.describe_level(
                    level, labeling, confidence, data, is_seeded, options
                ),
                did_converge=all(each.converged for each in levels),
                configuration={"method": "default", **options},
                fit=labeling.fit,
                timings=timer.timings,
            )
        )
    if not results[0].did_converge:
        emit_warning(summary.NOT_CONVERGED, ConvergenceWarning)
    hierarchy = tuple(
        Level(
            structure=level.structure,
            nodes=result.nodes,
            cells=result.cells,
            finding=result.finding,
            log_evidence=level.log_evidence,
            stability=level.stability,
            community_log_evidence=None
            if level.community_log_evidence is None
            else pd.Series(level.sort_by_size(level.community_log_evidence)),
        )
        for level, result in zip(levels, results, strict=True)
    )
    return replace(results[0], hierarchy=hierarchy)


def assemble_result(
    data: DetectionInput,
    *,
    labels: Ints,
    confidence: Floats,
    region: Ints,
    cell: Ints,
    good: Mask,
    reason: ArrayLike,
    seed_names: pd.Index | None = None,
    misplaced: pd.DataFrame | None = None,
    **fields: Any,
) -> Result:
    """Build the node and cell tables. Communities and regions are renumbered by decreasing size.

    Args:
        data: The graph.
        labels, confidence, region, cell: One value per located node, in the graph's row order.
        good, reason: One value per cell.
        seed_names: The names of the first `len(seed_names)` labels, which are not renumbered.
        misplaced: The corrected positions of position outliers, indexed by node id.
        **fields: The other fields of `Result`.
    """
    graph, full_graph = data.graph, data.full_graph
    region = _renumber_by_size(region)
    columns = {
        "community": _name_communities(labels, seed_names),
        "confidence": confidence.astype(float),
        "region": region,
        "cell": cell.astype(np.int64),
    }
    nodes = pd.DataFrame(columns, copy=False)
    if graph is not full_graph:
        nodes = nodes.set_axis(np.flatnonzero(full_graph.located)).convert_dtypes()
        nodes = nodes.astype({"confidence": float}).reindex(range(full_graph.node_count))
    nodes.insert(0, "id", full_graph.ids)

    positions = graph.positions
    if misplaced is not None:
        rows, positions = graph.ids.get_indexer(misplaced.index), positions.copy()
        positions[rows] = misplaced.to_numpy()
        fields["misplaced"] = misplaced.iloc[np.argsort(rows)].rename_axis("id").reset_index()

    region_of_cell = np.zeros(len(good), np.int64)
    region_of_cell[cell] = region
    cells = pd.DataFrame(
        {
            "cell": np.arange(len(good)),
            "size": np.bincount(cell, minlength=len(good)),
            "good": good,
            "reason": reason,
            "region": region_of_cell,
            **dict(zip(graph.space.axes, graph.space.centres(positions, cell).T, strict=True)),
        }
    )
    return Result(graph=full_graph, nodes=nodes, cells=cells, **fields)


def _renumber_by_size(labels: Ints) -> Ints:
    """Renumber `labels` by decreasing size; −1 stays."""
    sizes = np.bincount(labels + np.intp(1))[1:]
    return np.append(np.argsort(np.argsort(-sizes, kind="stable")), -1)[labels]


def _name_communities(labels: Ints, seed_names: pd.Index | None) -> ArrayLike:
    if seed_names is None:
        return _renumber_by_size(labels)
    seeded_count, is_unseeded = len(seed_names), labels >= len(seed_names)
    labels = labels.copy()
    labels[is_unseeded] = seeded_count + _renumber_by_size(labels[is_unseeded] - seeded_count)
    numbers = pd.RangeIndex(int(labels.max()) + seeded_count + 1)
    seed_names = format_seed_names(seed_names)
    numbers = numbers.astype(seed_names.dtype)
    return seed_names.append(numbers[~numbers.isin(seed_names)]).take(labels)
