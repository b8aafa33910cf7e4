"""The entry point for detection: validates the options, reads the graph and runs a method."""

from dataclasses import replace
from numbers import Integral
from time import perf_counter
from typing import Any, Literal, Protocol, get_args, runtime_checkable

import pandas as pd
lazy from distributed import Client

from .errors import InputError, emit_warning
from .graph import SpatialGraph
from .graph.source import GraphSource
from .inference import memory
from .inference.config import RequestedStructure
from .inference.link_classifier import Adjacency
from .inference.seeds import apply_seeds, get_seed_communities, list_contradicted_seeds
from .inference.unlocated import check_locations, label_unlocated_nodes
from .inference.untiled import detect_untiled
from .result import Result
from .spatial.common_neighbors import DetectionInput
lazy from .analysis import numbering
lazy from .analysis.previous import PreviousResult
lazy from .inference.tiling.driver import detect_tiled
lazy from .paper.gbg import detect_gbg
lazy from .paper.two_radius import detect_two_radius
lazy from .synthetic.kernels import Kernels

# The options that each method accepts, besides random_seed.
_METHOD_OPTIONS = frozendict(
    {
        "default": {
            "structure",
            "communities",
            "seed_property",
            "previous",
            "tile_nodes",
            "scheduler",
        },
        "gbg": {"kernels", "intensity", "epsilon"},
        "two-radius": {"kernels"},
    }
)


@runtime_checkable
class _RunStore(Protocol):
    """A graph that holds the results of earlier runs, as a `StoredGraph` does."""

    def result(self, run: str | None, *, attributes: bool, edges: bool) -> Result: ...


def detect(
    graph: SpatialGraph | GraphSource,
    *,
    structure: RequestedStructure = "auto",
    communities: int | None = None,
    method: str = "default",
    random_seed: int = 0,
    seed_property: str | None = None,
    previous: Result | pd.DataFrame | str | None = None,
    kernels: Kernels | Literal["fitted"] | None = None,
    intensity: float | None = None,
    epsilon: float | None = None,
    tile_nodes: int | None = None,
    scheduler: str | Client | None = None,
) -> Result:
    """Find the communities of a spatial graph that distance and degree do not explain.

    Args:
        graph: A graph in memory or in Neo4j.
        structure: "auto" reports each level that has evidence. "intermixed" and "groups" keep to
            that structure. "territorial" always gives contiguous regions, coarse to fine.
        communities: The number of communities, as one level. By default it is selected.
        method: "default" compares spatial degree-corrected stochastic block models by their
            evidence. "gbg" and "two-radius" are the paper's methods for two communities.
        random_seed: The same seed gives the same labels, for any row order and thread count.
        seed_property: A node attribute with known labels, empty where they are unknown.
        previous: An earlier result, a table with its `id` and `community` or `level_N` columns, or
            for a stored graph a run's id or "last". Communities keep its numbers. The search also
            starts from it, except in tiles, and from a table only if `structure` is given.
        kernels: For the paper's methods: the edge probabilities, or "fitted". By default they are
            those that the generator recorded, else fitted.
        intensity: For "gbg": nodes per unit volume. By default recorded or estimated.
        epsilon: For "gbg": the tolerated shortfall of a cell's node count, in (0, 0.5].
        tile_nodes: Read and solve a larger graph in tiles of about this many nodes. By default a
            graph is tiled only with `scheduler`, or if it is stored and would need over 8 GiB.
        scheduler: The address or client of a Dask cluster that solves the tiles.

    Returns:
        The labels, with their confidence and the fitted model.

    Raises:
        InputError: If an option is invalid for `method`, no node has a location, or `previous`
            does not exist or has no node id in common with the graph.
        TooLargeError: If the run would exceed the available memory.

    >>> import erg_graphdb as erg
    >>> graph = erg.generate(2000, erg.Kernels.step(0.8, 0.2), mean_degree=15)
    >>> result = erg.detect(graph)
    >>> result.community_count, bool(result.agreement("planted")["overlap"] > 0.95)
    (2, True)
    """
    random_seed = _validate_integer("random_seed", random_seed, 0)
    if communities is not None:
        communities = _validate_integer("communities", communities, 1)
    if tile_nodes is not None:
        tile_nodes = _validate_integer("tile_nodes", tile_nodes, memory.MIN_TILE_NODES)
    options = _validate_method_options(
        method,
        structure=_validate_structure(structure, seed_property),
        communities=None if method != "default" and communities == 2 else communities,
        seed_property=seed_property,
        previous=previous,
        kernels=kernels,
        intensity=intensity,
        epsilon=epsilon,
        tile_nodes=tile_nodes,
        scheduler=scheduler,
    )
    options = {
        name: options[name] for name in options.keys() - {"tile_nodes", "scheduler", "previous"}
    }
    previous = _load_previous(graph, previous)
    earlier = None if previous is None else PreviousResult.from_labels(previous)

    size = _get_size(graph, communities, tile_nodes, scheduler)
    peak_bytes = memory.estimate_peak_bytes(*size, communities)
    is_large_source = not isinstance(graph, SpatialGraph) and peak_bytes > memory.MAX_UNTILED_BYTES
    if method == "default" and tile_nodes is None and (scheduler is not None or is_large_source):
        tile_nodes = memory.choose_tile_nodes(*size, communities)
    if tile_nodes is not None and size[0] > tile_nodes:
        if earlier:
            # Reject an unrelated result before any time is spent on the tiles.
            earlier.match_nodes(
                (graph if isinstance(graph, SpatialGraph) else graph.read_nodes()).ids
            )
        result = detect_tiled(
            graph, size, scheduler, tile_nodes=tile_nodes, random_seed=random_seed, **options
        )
        return _complete_result(result, graph, earlier)
    memory.require_memory(
        peak_bytes,
        "Set tile_nodes (--tile-nodes) below the node count to run the default method in tiles.",
    )

    start_time = perf_counter()
    data = DetectionInput.from_graph(graph, [seed_property] if seed_property else [])
    read_seconds = perf_counter() - start_time
    check_locations(data)
    if method == "default":
        starts = earlier.list_starts(data.full_graph, structure) if earlier else ()
        result = detect_untiled(data, random_seed=random_seed, previous=starts, **options)
        result = _complete_result(result, graph, earlier)
    else:
        detect_with_kernels = detect_gbg if method == "gbg" else detect_two_radius
        result = detect_with_kernels(data, random_seed=random_seed, **options)
        _warn_of_unlocated_nodes(result)
    if data.source is None:
        return result
    result.timings["read"] = read_seconds
    return replace(result, source=data.source.handle())


def _load_previous(
    graph: SpatialGraph | GraphSource, previous: Result | pd.DataFrame | str | None
) -> Result | pd.DataFrame | None:
    """Replace a run's id, or "last", by that run's result."""
    if not isinstance(previous, str):
        return previous
    if not isinstance(graph, _RunStore):
        raise InputError(
            f"previous={previous!r} names a run, and only a stored graph has runs. Give the "
            "earlier Result, or a table of its labels."
        )
    return graph.result(None if previous == "last" else previous, attributes=False, edges=False)


def _complete_result(
    result: Result, graph: SpatialGraph | GraphSource, previous: PreviousResult | None
) -> Result:
    """Label the unlocated nodes, number the communities, and check the seeds against the links."""
    # A tiled run adds to the finding of the selected level only.
    first, *others = result.get_levels()
    result = result.replace_levels([replace(first, finding=result.finding), *others])
    seeds, is_queried = None, ~result.graph.located
    if (name := result.configuration["seed_property"]) and result.structure != "none":
        seeds = get_seed_communities(result.graph, name)
        result = apply_seeds(result, seeds)
        is_queried |= seeds.notna().to_numpy()
    if is_queried.any():
        source = None if isinstance(graph, SpatialGraph) else graph
        adjacency = Adjacency.from_result(result, is_queried, source)
    if not result.graph.located.all():
        result = label_unlocated_nodes(result, adjacency)
        result = numbering.number_by_size(result) if seeds is None else result
        _warn_of_unlocated_nodes(result)
    if previous:
        result = numbering.continue_numbering(result, previous.match_nodes(result.graph.ids), seeds)
        result = replace(result, configuration=result.configuration | {"previous": previous.name})
    return result if seeds is None else list_contradicted_seeds(result, adjacency, seeds)


def _warn_of_unlocated_nodes(result: Result) -> None:
    if len(labels := result.nodes["community"][~result.graph.located]):
        emit_warning(
            f"{len(labels):,} nodes have no location: {labels.count():,} are labelled from their "
            f"links, and {labels.isna().sum():,} are left unlabelled."
        )


def _validate_integer(name: str, value: object, minimum: int) -> int:
    if isinstance(value, Integral) and int(value) >= minimum:
        return int(value)
    raise InputError(f"{name} must be an integer, {minimum} or more; got {value!r}.")


def _validate_structure(structure: str, seed_property: str | None) -> str | None:
    """Return `structure`, or None for the default."""
    if structure not in (choices := get_args(RequestedStructure.__value__)):
        raise InputError(f"structure must be one of {', '.join(choices)}; got {structure!r}.")
    if seed_property is not None and structure in ("groups", "territorial"):
        raise InputError(f"seed_property does not go with structure={structure!r}.")
    return None if structure == "auto" else structure


def _validate_method_options(method: str, **options: object) -> dict[str, Any]:
    """Return the `options` that are not None; raise `InputError` if `method` rejects one."""
    if method not in _METHOD_OPTIONS:
        raise InputError(
            f"There is no method {method!r}; choose from {', '.join(_METHOD_OPTIONS)}."
        )
    options = {name: value for name, value in options.items() if value is not None}
    if unsupported := sorted(options.keys() - _METHOD_OPTIONS[method]):
        raise InputError(f"The method {method!r} does not take {', '.join(unsupported)}.")
    return options


def _get_size(
    graph: SpatialGraph | GraphSource,
    communities: int | None,
    tile_nodes: int | None,
    scheduler: str | Client | None,
) -> tuple[int, int]:
    """Return the node and edge counts, or upper bounds if those show that the run is untiled."""
    if isinstance(graph, SpatialGraph):
        return graph.node_count, graph.edge_count
    bounds = graph.size()
    max_bytes = min(memory.MAX_UNTILED_BYTES, memory.get_available_bytes())
    is_untiled = scheduler is None and (tile_nodes is None or bounds[0] <= tile_nodes)
    if is_untiled and memory.estimate_peak_bytes(*bounds, communities) <= max_bytes:
        return bounds
    return graph.size(exact=True)
