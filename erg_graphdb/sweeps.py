"""Run methods on generated graphs, over a grid of parameters and seeds."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from functools import cache
from itertools import product
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from . import progress
from .analysis.overlap import overlap
from .detection import detect
from .errors import InputError
from .graph import SpatialGraph
from .model.generator import PlantedModel
from .paper import thresholds
from .paper.distinguish import distinguish
from .parallel import get_thread_count, map_buffered
from .synthetic.kernels import Kernels

type Method = str | Callable[[SpatialGraph], ArrayLike]

_METHODS = ("default", "gbg", "two-radius", "distinguish")
_MODEL_OPTIONS = {field.name for field in fields(PlantedModel)} - {"random_seed"}


def sweep(
    grid: Mapping[str, Iterable[Any]],
    *,
    method: Method | Sequence[Method] = "default",
    seeds: int | Iterable[int] = 3,
    theory: bool = True,
    jobs: int | None = None,
    **fixed: Any,
) -> pd.DataFrame:
    """Run methods on generated graphs, at each point of a parameter grid.

    Args:
        grid: The values of each varied parameter: an option of `generate`, or a parameter of its
            kernels such as `b`.
        method: One or more of: a method of `detect`, "distinguish", or a function from a graph to
            its labels.
        seeds: The random seeds at each point, or their number.
        theory: Whether to add the theoretical quantities.
        jobs: The number of concurrent runs; by default one per core.
        **fixed: The parameters that do not vary. `kernels` and `nodes` must be here or in `grid`.

    Returns:
        One row per point, seed and method, with the columns listed in docs/paper.md.

    Raises:
        InputError: If a method or parameter is unknown or invalid, or there is nothing to run.

    >>> options = {"kernels": Kernels.two_radius(1), "nodes": 500, "theory": False}
    >>> table = sweep({"intensity": [1, 3]}, method="two-radius", seeds=1, **options)
    >>> (table["overlap"] > 0.9).tolist()
    [False, True]
    """
    methods = [method] if isinstance(method, str) or callable(method) else list(method)
    if unknown := [name for name in methods if not callable(name) and name not in _METHODS]:
        raise InputError(f"Unknown method {unknown[0]!r}; choose from {', '.join(_METHODS)}.")
    if jobs is not None and jobs < 1:
        raise InputError(f"`jobs` must be 1 or more; got {jobs}.")
    if scalars := [name for name, values in grid.items() if np.isscalar(values)]:
        raise InputError(f"The grid's {scalars[0]!r} must be a list of values.")
    points = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    # All points are validated before the first run.
    models = [_build_model(fixed | point) for point in points]
    runs = list(product(range(len(points)), range(seeds) if isinstance(seeds, int) else seeds))
    if not (runs and methods):
        raise InputError("A sweep needs at least one point, one seed and one method.")

    find_critical_degree = cache(thresholds.find_critical_degree)
    canonical_kernels: dict[str, Kernels] = {}

    def compute_theory(model: PlantedModel) -> dict[str, float]:
        # The critical degree does not depend on the density, so equal kernels share one search.
        kernels = canonical_kernels.setdefault(str(model.kernels.to_record()), model.kernels)
        return _compute_theory(model, find_critical_degree(kernels, model.dimension))

    def evaluate_run(run: tuple[int, int]) -> list[dict[str, Any]]:
        return _evaluate_methods(replace(models[run[0]], random_seed=run[1]), methods)

    measured = _map_with_progress("Running the sweep", evaluate_run, runs, jobs)
    predicted = (
        _map_with_progress("Simulating the theory", compute_theory, models, jobs)
        if theory
        else None
    )
    return pd.DataFrame(
        points[point] | {"seed": seed} | row | (predicted[point] if predicted else {})
        for (point, seed), rows in zip(runs, measured, strict=True)
        for row in rows
    )


def _build_model(options: dict[str, Any]) -> PlantedModel:
    if not (isinstance(options.get("kernels"), Kernels) and "nodes" in options):
        raise InputError("A sweep needs `kernels` and `nodes`, in `grid` or as keywords.")
    if kernel_options := {name: options.pop(name) for name in set(options) - _MODEL_OPTIONS}:
        record = options["kernels"].to_record()
        known = (_MODEL_OPTIONS | set(record)) - {"family"}
        if unknown := sorted(set(kernel_options) - known):
            raise InputError(f"Cannot set {unknown[0]!r}; choose from {', '.join(sorted(known))}.")
        options["kernels"] = Kernels.from_record(record | kernel_options)
    return PlantedModel(**options)


def _evaluate_methods(model: PlantedModel, methods: list[Method]) -> list[dict[str, Any]]:
    graph = model.graph()
    planted = graph.attributes["planted"].to_numpy()
    graph_statistics: dict[str, Any] = {"observed_degree": graph.degrees.mean()}
    if len(model.proportions) == 2 and not (model.null or model.hubs):
        graph_statistics["flip_bad"] = thresholds.find_flip_bad_nodes(
            graph, model.scaled_kernels, planted
        ).sum()
    unlabeled = replace(graph, attributes=graph.attributes[[]])
    rows = []
    for method in methods:
        start_time = perf_counter()
        if method == "distinguish":
            test = distinguish(unlabeled, random_seed=model.random_seed)
            scores = {"z_score": test.z_score, "p_value": test.p_value}
        else:
            labels = _predict_labels(unlabeled, method, model.random_seed)
            score = overlap(labels, planted)
            scores = {"overlap": score, "exact": score == 1, "community_count": labels.nunique()}
        name = method if isinstance(method, str) else getattr(method, "__name__", repr(method))
        rows.append(
            {"method": name, **scores, "seconds": perf_counter() - start_time, **graph_statistics}
        )
    return rows


def _predict_labels(graph: SpatialGraph, method: Any, random_seed: int) -> pd.Series:
    if callable(method):
        return pd.Series(method(graph))
    return detect(graph, method=method, random_seed=random_seed).nodes["community"]


def _compute_theory(model: PlantedModel, critical_degree: float) -> dict[str, float]:
    parameters = (model.scaled_kernels, model.origin["intensity"], model.dimension)
    degree = thresholds.compute_information_degree(*parameters)
    return {
        "information_degree": degree,
        "percolation_ratio": degree / critical_degree,
        "theta": thresholds.simulate_theta(*parameters),
        "exact_quantity": thresholds.compute_exact_recovery_quantity(
            *parameters, model.nodes, model.regime
        ),
    }


def _map_with_progress(
    description: str, task: Callable[[Any], Any], items: list[Any], jobs: int | None
) -> list[Any]:
    # Threads suffice because the work releases the GIL, and a user's lambda cannot be pickled.
    results = []
    with progress.track_step(description, len(items)) as advance:
        for result in map_buffered(task, items, jobs or get_thread_count()):
            results.append(result)
            advance(1)
    return results
