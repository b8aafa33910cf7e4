import math

import numpy as np
import pytest

from erg_graphdb import Kernels, generate
from erg_graphdb.paper import thresholds


def test_step_kernels_give_the_closed_forms():
    kernels, hel = Kernels.step(0.9, 0.1), 1 - 2 * math.sqrt(0.09)
    assert thresholds.compute_information_degree(kernels, 3, 2) == pytest.approx(3 * math.pi * 0.8)
    stretched = kernels.scale_lengths(math.sqrt(math.log(500)))
    quantity = thresholds.compute_exact_recovery_quantity(stretched, 3, 2, 1500, "logarithmic")
    assert quantity == pytest.approx(3 * math.pi * hel)


def test_discs_percolate_near_4_51():
    discs = Kernels.two_radius(1)
    assert thresholds.find_critical_degree(discs) == pytest.approx(4.51, abs=0.15)
    assert thresholds.simulate_theta(discs, 4.1 / math.pi) == 0
    assert 0.9 < thresholds.simulate_theta(discs, 5 / math.pi) < 0.98
    assert thresholds.simulate_theta(discs, 50, dimension=1) == 0


def test_a_weak_long_range_kernel_percolates_like_a_random_graph():
    # With mean degree 2, θ = 1 − exp(−2θ) gives 0.797.
    assert thresholds.simulate_theta(Kernels.step(0.52, 0.5), 100 / math.pi) == pytest.approx(
        0.797, abs=0.03
    )


@pytest.mark.parametrize("kernels", [Kernels.step(0.9, 0.1), Kernels.exponential(0.9, 0.1, 1, 2)])
def test_flip_bad_nodes_are_those_whose_flip_keeps_the_likelihood(kernels):
    graph = generate(120, kernels, mean_degree=2)
    planted = graph.attributes["planted"].to_numpy()
    distances = graph.space.distance(graph.positions[:, None], graph.positions)
    is_edge = np.zeros(distances.shape, bool)
    is_edge[tuple(graph.edges.T)] = True

    def compute_log_likelihood(labels):
        probability = np.where(
            labels[:, None] == labels, kernels.f(distances), kernels.g(distances)
        )
        return np.triu(np.log(np.where(is_edge, probability, 1 - probability)), 1).sum()

    flips = planted ^ np.eye(120, dtype=int)
    expected = [
        compute_log_likelihood(flip) >= compute_log_likelihood(planted) - 1e-9 for flip in flips
    ]
    assert 0 < sum(expected) < 120
    assert thresholds.find_flip_bad_nodes(graph, kernels, planted).tolist() == expected
