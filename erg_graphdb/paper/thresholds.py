"""The quantities in the paper's theorems.

Throughout, `intensity` is λ, in nodes per unit volume, and `dimension` is that of the space.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats, Ints, Mask
from ..graph import SpatialGraph
from ..model.generator import Regime, generate
from ..spatial.components import find_connected_components
from ..spatial.near_pairs import find_pairs_within, has_edges
from ..synthetic.kernels import Kernels, compute_ball_volume

_SIMULATION_COUNT = 3
_BISECTION_STEPS = 8
# At this mean degree of the information graph, θ is 1 to eight decimal places.
_MAX_SIMULATED_DEGREE = 20
_TIE_TOLERANCE = 1e-9


def compute_hellinger(f: ArrayLike, g: ArrayLike) -> Floats:
    """Return Hel(f, g) = 1 − √(fg) − √((1 − f)(1 − g)), elementwise."""
    f, g = np.asarray(f), np.asarray(g)
    # The sum of squares avoids cancellation, which the large volumes of a tail would amplify.
    return ((np.sqrt(f) - np.sqrt(g)) ** 2 + (np.sqrt(1 - f) - np.sqrt(1 - g)) ** 2) / 2


def compute_information_degree(kernels: Kernels, intensity: float, dimension: int) -> float:
    """Return λ ∫ (f − g). At 1 or less, weak recovery is impossible."""
    distances, volumes = kernels.get_quadrature(dimension)
    return intensity * float(volumes @ kernels.evaluate_difference(distances))


def compute_hellinger_information(kernels: Kernels, intensity: float, dimension: int) -> float:
    """Return H = λ ∫ Hel(f, g). A node is flip-bad with probability at most exp(−H)."""
    distances, volumes = kernels.get_quadrature(dimension)
    return intensity * float(
        volumes @ compute_hellinger(kernels.f(distances), kernels.g(distances))
    )


def simulate_theta(
    kernels: Kernels,
    intensity: float,
    dimension: int = 2,
    *,
    nodes: int = 20_000,
    random_seed: int = 0,
) -> float:
    """Estimate θ, the fraction of nodes in the infinite component of the information graph.

    On a torus with about `nodes` nodes, a component counts as infinite if it wraps around.
    """
    degree = min(compute_information_degree(kernels, intensity, dimension), _MAX_SIMULATED_DEGREE)
    if dimension == 1 or degree <= 1:
        return 0.0
    return float(np.mean(_simulate_percolation(kernels, degree, dimension, nodes, random_seed)))


def find_critical_degree(
    kernels: Kernels, dimension: int = 2, *, nodes: int = 10_000, random_seed: int = 0
) -> float:
    """Estimate the λ ∫ (f − g) at which θ becomes positive, by bisection on simulations."""
    if dimension == 1 or not compute_information_degree(kernels, 1, dimension):
        return math.inf
    low, high = 1.0, 8.0
    for step in range(_BISECTION_STEPS):
        middle, seed = math.sqrt(low * high), random_seed * _BISECTION_STEPS + step
        fractions = _simulate_percolation(kernels, middle, dimension, nodes, seed)
        low, high = (low, middle) if np.median(fractions) > 0 else (middle, high)
    return math.sqrt(low * high)


def compute_exact_recovery_quantity(
    kernels: Kernels, intensity: float, dimension: int, nodes: float, regime: Regime = "sparse"
) -> float:
    """Return λ ∫ Hel(f, g) / log n, or λ ν Hel(a, b) for step kernels. The threshold is 1.

    In the logarithmic regime n is the volume, as in the paper. Otherwise volume has no natural
    unit, and n is `nodes`, which is asymptotically equivalent.
    """
    size = nodes / intensity if regime == "logarithmic" else max(nodes, 2)
    return compute_hellinger_information(kernels, intensity, dimension) / math.log(size)


def find_flip_bad_nodes(graph: SpatialGraph, kernels: Kernels, labels: Ints) -> Mask:
    """Return the nodes whose label can be flipped, alone, without lowering the likelihood.

    `labels` has shape (node_count,), with values 0 and 1.
    """

    def sum_log_ratios(pairs: Ints, within: Floats, between: Floats) -> Floats:
        log_ratios = np.log(np.maximum(within, 1e-100) / np.maximum(between, 1e-100))
        signed = np.where(labels[pairs[:, 0]] == labels[pairs[:, 1]], log_ratios, -log_ratios)
        return np.bincount(pairs.ravel(), np.repeat(signed, 2), graph.node_count).astype(float)

    # Non-edges beyond this radius contribute negligibly.
    radius = kernels.get_effective_range(1e-3)
    near, distances = find_pairs_within(graph.positions, graph.space, radius)
    is_non_edge = ~has_edges(graph, near)
    lengths, distances = graph.edge_lengths, distances[is_non_edge]
    margins = sum_log_ratios(graph.edges, kernels.f(lengths), kernels.g(lengths))
    margins += sum_log_ratios(near[is_non_edge], 1 - kernels.f(distances), 1 - kernels.g(distances))
    return margins <= _TIE_TOLERANCE


def _simulate_percolation(
    kernels: Kernels, degree: float, dimension: int, nodes: int, random_seed: int
) -> list[float]:
    """Return the fraction of nodes in wrapping components of information graphs of `degree`."""
    intensity = degree / compute_information_degree(kernels, 1, dimension)
    radius = kernels.get_effective_range(0.1)
    pairs_per_node = intensity * compute_ball_volume(dimension) * radius**dimension
    min_side = max(3 * radius, 2.01 * kernels.range if math.isfinite(kernels.range) else 0)
    node_count = int(max(nodes * min(100 / pairs_per_node, 1), intensity * min_side**dimension + 1))
    graphs = (
        generate(
            node_count,
            kernels.to_information_kernels(),
            intensity=intensity,
            dimension=dimension,
            torus=True,
            random_seed=random_seed * _SIMULATION_COUNT + run,
        )
        for run in range(_SIMULATION_COUNT)
    )
    return [float(_find_wrapping_nodes(graph).mean()) for graph in graphs]


def _find_wrapping_nodes(graph: SpatialGraph) -> Mask:
    """Return the nodes whose component wraps around the first axis of the torus."""
    assert graph.space.period
    count, (sources, targets) = graph.node_count, graph.edges.T
    # In the double cover of the torus, a wrapping component is connected to its own copy.
    offsets = np.abs(graph.positions[sources, 0] - graph.positions[targets, 0])
    wraps = offsets > graph.space.period[0] / 2
    covering_targets = np.r_[targets + count * wraps, targets + count * ~wraps]
    edges = np.column_stack([np.r_[sources, sources + count], covering_targets])
    component = find_connected_components(2 * count, edges)
    return component[:count] == component[count:]
