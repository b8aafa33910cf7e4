"""The default method: fit the null model, count triangles, solve, and estimate uncertainty."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from .. import progress
from ..arrays import Floats, Ints
from ..model.block_model import BlockModel, select_fit_nodes
from ..model.null_model import fit_null_model
from ..model.tables import KERNEL_COLUMNS, build_kernel_table
from ..model.triangles import TriangleStatistic
from ..parallel import map_parallel
from ..result import Structure
from ..space import Space
from ..spatial.common_neighbors import DetectionInput
from .belief_propagation import compute_posterior
from .calibration import bound_confidence, estimate_tempering, temper_rows
from .confidence import sample_marginals
from .config import RequestedStructure, SearchConfig
from .consensus import compute_consensus
from .intermixed_search import IntermixedSearch, needs_consensus
from .labeling import Labeling
from .partition import Partition
from .planted_search import compute_coassignment, fit_to_labels
from .regions import assign_cells, find_regions
from .search import StructureSearch
from .solution import Solution
from .territory_search import measure_patchiness
from .transfer import FittedParameters


@dataclass
class StageTimer:
    """Accumulates wall-clock seconds per stage in `timings`."""

    timings: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def time_stage(self, name: str, description: str) -> Iterator[None]:
        """Add the enclosed work to `timings[name]`, and report it as the step `description`."""
        start_time = perf_counter()
        with progress.track_step(description):
            yield
        self.add_seconds(name, perf_counter() - start_time)

    def add_seconds(self, name: str, seconds: float) -> None:
        """Add `seconds` to `timings[name]`."""
        self.timings[name] = self.timings.get(name, 0) + seconds


def infer_labeling(
    data: DetectionInput,
    communities: int | None,
    seeds: Ints | None,
    rng: np.random.Generator,
    timer: StageTimer,
    parameters: FittedParameters | None = None,
    *,
    structure: RequestedStructure = "auto",
    previous: Sequence[tuple[Structure, Ints]] = (),
    config: SearchConfig = SearchConfig(),  # noqa: B008
) -> Labeling:
    """Label one graph or tile.

    Args:
        data: The graph.
        communities: The number of communities, or None to select it.
        seeds: Shape (node_count,), in row order. The known label of each node, or −1.
        rng: The source of all randomness.
        timer: Receives the time of each stage.
        parameters: Parameters fitted to a sample, which replace model selection.
        structure: As in `detect`.
        previous: For each level of an earlier result, its structure and one code per node in row
            order: 0, 1, ... for a community, −1 for none, and −2 if unknown, as for a new node.
        config: The budgets and tolerances of the search.
    """
    graph = data.graph
    if graph.edge_count == 0:
        rows, kernels = (
            np.arange(graph.node_count),
            pd.DataFrame(columns=KERNEL_COLUMNS, dtype=float),
        )
        return Labeling.create_trivial(rows, np.zeros_like(rows), kernels)

    with timer.time_stage("fit", "Fitting distance and degree"):
        null_model, misplaced = fit_null_model(graph, int(rng.integers(2**30)))
        rows, cell = null_model.pair_index.rows, assign_cells(null_model.pair_index)
    with timer.time_stage("count", "Counting common neighbours"):
        triangles = TriangleStatistic.from_sample(data, null_model, rng)
    with timer.time_stage("solve", "Searching for communities"):
        earlier = [(each, np.maximum(labels[rows], -1)) for each, labels in previous]
        search = IntermixedSearch(
            null_model,
            triangles,
            None if seeds is None else seeds[rows],
            config,
            rng,
            next(
                (labels for each, labels in earlier if each == "intermixed" and seeds is None), None
            ),
        )
        if parameters is None:
            structures = StructureSearch(search, data.count_edge_triangles, earlier)
            levels = structures.find_levels(structure, communities)
        else:
            solution = parameters.solve_graph(search, graph.space)
            levels = [
                Partition(
                    structure="intermixed",
                    labels=solution.labels,
                    solution=solution,
                    measure_stability=lambda: np.nan,
                )
            ]
    with timer.time_stage("regions", "Finding regions and confidence"):
        labelings = [
            _complete_level(level, cell, search, graph.space, is_first=level is levels[0])
            for level in levels
        ]
    if not labelings:
        kernels = build_kernel_table(null_model, graph.space)
        labelings = [Labeling.create_trivial(rows, cell, kernels)]
    fit = _summarize_fit(triangles, null_model) | labelings[0].fit
    return replace(labelings[0], fit=fit, misplaced=misplaced, finer_levels=tuple(labelings[1:]))


def _complete_level(
    level: Partition, cell: Ints, search: IntermixedSearch, space: Space, *, is_first: bool
) -> Labeling:
    """Add confidence and regions to `level`, and to the first level the kernels too."""
    model, pair_index = search.null_model, search.pair_index
    labeling = replace(
        Labeling.create_trivial(pair_index.rows, cell, pd.DataFrame()),
        structure=level.structure,
        log_evidence=level.log_evidence,
        stability=level.stability,
        community_log_evidence=level.community_log_evidence,
    )
    if level.solution is None:
        assert level.estimate_confidence is not None
        labeling = replace(
            labeling,
            labels=level.labels,
            marginals=level.estimate_confidence()[:, None],
            max_confidence=bound_confidence(level, pair_index, (), cell),
        )
        if not is_first:
            return labeling
        model = fit_to_labels(model, level.labels)
        coassignment = compute_coassignment(pair_index, level.labels)
        kernels = build_kernel_table(model, space, coassignment)
        spatial_weight = measure_patchiness(pair_index, level.labels + 1)
        return replace(
            labeling, kernels=kernels, fit=_summarize_model(model, max(spatial_weight, 0.0))
        )

    solution, marginals, region = estimate_uncertainty(level, cell, search)
    is_small = pair_index.node_count <= search.config.window_node_count
    # On a large graph, the samples of a consensus already hold what single runs would add.
    replicates = list(level.replicates) if is_small or solution is level.solution else []
    # Fitted degree factors hold a run in its own optimum where a node has few, dense neighbours.
    if level.run_replicate and is_small:
        rngs = search.rng.spawn(search.config.restart_counts[0] * (solution.model.factor_cost > 0))
        replicates += map_parallel(level.run_replicate, rngs)
    level = replace(level, labels=marginals.argmax(axis=1))
    nodes = select_fit_nodes(pair_index)
    coassignment = compute_posterior(solution.field, solution.beliefs, nodes)[0]
    kernels = build_kernel_table(solution.model, space, coassignment)
    return replace(
        labeling,
        labels=level.labels,
        marginals=marginals,
        max_confidence=bound_confidence(level, pair_index, replicates, region[cell]),
        region=region,
        kernels=kernels,
        converged=solution.converged,
        fit=_summarize_model(solution.model, solution.prior.spatial_weight),
        parameters=FittedParameters.from_solution(solution, kernels, search.config),
    )


def estimate_uncertainty(
    level: Partition, cell: Ints, search: IntermixedSearch
) -> tuple[Solution, Floats, Ints]:
    """Return the final solution, its calibrated marginals, and the region of each cell."""
    solution, pair_index, config, rng = level.solution, search.pair_index, search.config, search.rng
    assert solution is not None
    replicates: list[Ints] = []
    # The best of runs that were compared between sites is better than their consensus inside them.
    is_chosen = (
        len(level.replicates) > 1
        and pair_index.has_shared_positions
        and pair_index.node_count <= config.window_node_count
    )
    if needs_consensus(solution, config) and not is_chosen:
        consensus, runs = compute_consensus(solution, rng)
        combined = replace(level, labels=consensus.labels, solution=consensus)
        compute_bound = partial(search.scorer.compute_evidence, threshold=np.inf)
        # Across cities, a consensus can swap labels that a stable solution has right.
        if solution.unstable_fraction > config.max_unstable_fraction or (
            compute_bound(combined) > (1 - config.evidence_tolerance) * compute_bound(level)
        ):
            solution, replicates = consensus, runs
    solution.integrate_degree_factors()
    marginals, region = solution.beliefs.marginals, find_regions(solution, cell, replicates)
    if replicates:
        marginals = sample_marginals(solution, replicates, region[cell], int(rng.integers(2**30)))
    return solution, temper_rows(marginals, estimate_tempering(solution)), region


def _summarize_fit(triangles: TriangleStatistic, null_model: BlockModel) -> dict[str, Any]:
    pair_index = null_model.pair_index
    return {
        "triangle_z_score": triangles.z_score,
        "counted_pairs": len(triangles.endpoints),
        "scaled_by_density": pair_index.rank_exponent > 0,
        **_summarize_model(null_model, 0.0),
    }


def _summarize_model(model: BlockModel, spatial_weight: float) -> dict[str, Any]:
    weight_model = model.weight_model
    return {
        "degree_spread": float(model.degree_factors.std()),
        "weight_ratio": None if weight_model is None else float(np.exp(weight_model.within_effect)),
        "territory": spatial_weight,
    }
