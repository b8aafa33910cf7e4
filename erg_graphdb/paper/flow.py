"""Information flow from infinity: how well distant labels and the graph predict a node's label."""

import numpy as np

from ..arrays import Floats
from ..graph import SpatialGraph
from ..inference.belief_propagation import Beliefs, MarkovField, propagate_beliefs
from ..model.block_model import MAX_LIKELIHOOD_RATIO
from ..model.generator import generate
from ..spatial.near_pairs import find_pairs_within, has_edges
from ..spatial.pairs import build_pair_list
from ..synthetic.kernels import Kernels, compute_ball_volume

_MAX_DISTANCE_IN_RANGES = 5
_PAIR_BUDGET, _MAX_BOX_COUNT = 1_500_000, 40
_MAX_SWEEPS = 200
_FRONT_STEP_IN_RANGES = 0.2
_EPSILON = 1e-9


def simulate_information_flow(
    kernels: Kernels,
    intensity: float,
    dimension: int = 2,
    *,
    distance: float | None = None,
    random_seed: int = 0,
) -> tuple[float, float]:
    """Estimate the accuracy of predicting a label from the labels at least `distance` away.

    Random boxes have the labels along their boundary revealed, and belief propagation predicts the
    interior. The result is a lower bound on the optimal accuracy.

    Args:
        kernels: The edge probabilities.
        intensity: Nodes per unit volume.
        dimension: The dimension of the space.
        distance: In the unit of the kernels. By default five ranges, or less on a dense graph.
        random_seed: The seed of the boxes.

    Returns:
        The accuracy, and the distance used.
    """
    radius = kernels.get_effective_range(0.1)
    ball_volume = compute_ball_volume(dimension) * kernels.get_effective_range(0.01) ** dimension
    node_budget = _PAIR_BUDGET / (1 + intensity * ball_volume / 2)
    if distance is None:
        max_side = (node_budget / intensity) ** (1 / dimension)
        max_distance = _MAX_DISTANCE_IN_RANGES * radius
        distance = float(np.clip((max_side - 2 * radius) / 3, radius, max_distance))
    node_count = max(round(intensity * (3 * distance + 2 * radius) ** dimension), 1)
    side = (node_count / intensity) ** (1 / dimension)
    scores = []
    for box in range(int(np.clip(node_budget / node_count, 1, _MAX_BOX_COUNT))):
        seed = random_seed * _MAX_BOX_COUNT + box
        graph = generate(
            node_count, kernels, intensity=intensity, dimension=dimension, random_seed=seed
        )
        depths = np.minimum(graph.positions, side - graph.positions).min(axis=1) - radius
        marginals = _compute_true_label_marginals(graph, kernels, depths / radius)[
            depths >= distance
        ]
        # A node that no message reached scores as a random guess.
        scores.append(np.where(np.abs(marginals - 0.5) < 1e-4, 0.5, marginals > 0.5))
    all_scores = np.concatenate(scores)
    return (float(all_scores.mean()) if len(all_scores) else 0.5), distance


def _compute_true_label_marginals(graph: SpatialGraph, kernels: Kernels, depths: Floats) -> Floats:
    """Return each node's marginal of its planted label. Labels at `depths` < 0 are revealed."""
    planted, rows = graph.attributes["planted"].to_numpy(), np.arange(graph.node_count)
    near, distances = find_pairs_within(
        graph.positions, graph.space, kernels.get_effective_range(0.01)
    )
    is_non_edge = ~has_edges(graph, near)
    within, between = (
        np.r_[kernel(graph.edge_lengths), 1 - kernel(distances[is_non_edge])] + _EPSILON
        for kernel in (kernels.f, kernels.g)
    )
    endpoints = np.concatenate([graph.edges, near[is_non_edge]]).astype(np.int32)
    pairs, entries = build_pair_list(graph.node_count, endpoints)
    ratios = np.empty(pairs.entry_count, np.float32)
    ratios[entries] = np.clip(within / between, 1 / MAX_LIKELIHOOD_RATIO, MAX_LIKELIHOOD_RATIO)[
        :, None
    ]
    prior = np.ones((graph.node_count, 2), np.float32)
    prior[depths < 0, 1 - planted[depths < 0]] = _EPSILON**3
    field, beliefs = MarkovField(pairs, ratios, prior), Beliefs.from_marginals(prior, pairs)
    # The front advances in small steps, because a weak message ahead of it can seed a wrong domain.
    step = _FRONT_STEP_IN_RANGES
    for front in np.arange(step, depths.max() + step, step):
        block = np.where(depths <= front, -1, rows).astype(np.int32)
        active = (depths <= front) & (depths > front - 3)
        propagate_beliefs(field, beliefs, _MAX_SWEEPS // 20, block, active)
    propagate_beliefs(field, beliefs, _MAX_SWEEPS)
    return beliefs.marginals[rows, planted]
