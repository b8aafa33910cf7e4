"""Proposition 2: between the two radii, edges join exactly the same-community pairs."""

from time import perf_counter

import numpy as np

from ..errors import InputError
from ..graph import SpatialGraph
from ..inference.assembly import assemble_result
from ..result import Result
from ..spatial.common_neighbors import DetectionInput
from ..spatial.near_pairs import count_pairs_within, find_pairs_within, has_edges
from ..synthetic.kernels import Kernels
from .parameters import DEFAULT_METHOD_ADVICE, KernelSpec, get_known_kernels, tabulate_kernels
from .signs import propagate_signs

_MAX_PAIRS_PER_EDGE = 10


def detect_two_radius(
    data: DetectionInput, *, kernels: KernelSpec = None, random_seed: int = 0
) -> Result:
    """Find two communities, exactly within each component. The options are those of `detect`.

    Raises:
        InputError: If the kernels are of another family, or the graph contradicts them.
    """
    graph, start_time = data.graph, perf_counter()
    kernels, source = get_known_kernels(graph, kernels)
    record = (kernels or _fit_radii(graph)).to_record()
    if record["family"] != "two_radius":
        raise InputError(
            f"This method needs two-radius kernels, not {kernels}. {DEFAULT_METHOD_ADVICE}"
        )
    kernels = Kernels.from_record(record)

    pairs, distances = find_pairs_within(graph.positions, graph.space, record["outer"])
    pairs = pairs[kernels.evaluate_difference(distances) > 0]
    is_same = has_edges(graph, pairs)
    # Ranking by position makes the arbitrary sign of each component independent of row order.
    rank = np.argsort(np.lexsort(graph.positions.T))
    component, labels = (
        values[rank] for values in propagate_signs(len(rank), rank[pairs], is_same)
    )
    if (conflict_count := np.count_nonzero(np.equal(*labels[pairs.T]) != is_same)) > 0:
        raise InputError(
            f"This graph does not follow the {source} kernels, {kernels}: {conflict_count:,} pairs "
            f"contradict the others. {DEFAULT_METHOD_ADVICE}"
        )

    sizes = np.bincount(component)
    return assemble_result(
        data,
        labels=labels,
        confidence=np.where(sizes[component] > 1, 1.0, 0.5),
        region=component,
        cell=component,
        good=sizes > 1,
        reason=np.where(sizes > 1, "consistent", "no pair between the radii"),
        kernels=tabulate_kernels(graph, kernels, record["outer"]),
        structure="intermixed",
        finding=(
            f"Labels are exact within each of {len(sizes):,} regions, and not comparable between "
            f"them. The largest holds {sizes.max() / graph.node_count:.0%} of the nodes."
        ),
        did_converge=True,
        configuration={
            "method": "two-radius",
            "communities": 2,
            "kernels": source,
            "random_seed": random_seed,
        },
        fit={"kernels": record, "largest_component_share": float(sizes.max() / graph.node_count)},
        timings={"stitch": perf_counter() - start_time},
    )


def _fit_radii(graph: SpatialGraph) -> Kernels:
    """Estimate the outer radius by the longest edge, and the inner by the shortest non-edge."""
    outer = float(graph.edge_lengths.max(initial=0))
    pair_count = count_pairs_within(graph.positions, graph.space, np.array([outer]))[0]
    # In the model, at least half of these pairs are edges.
    if outer == 0 or pair_count > _MAX_PAIRS_PER_EDGE * graph.edge_count:
        raise InputError(
            f"This graph has too few edges to follow two-radius kernels. {DEFAULT_METHOD_ADVICE}"
        )
    pairs, distances = find_pairs_within(graph.positions, graph.space, outer)
    inner = distances[~has_edges(graph, pairs)].min(initial=outer)
    return Kernels.two_radius(outer, float(np.nextafter(inner, 0)))
