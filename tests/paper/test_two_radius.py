import math
from dataclasses import replace

import pytest

import erg_graphdb as erg
from erg_graphdb.paper.thresholds import simulate_theta

DISCS = erg.Kernels.two_radius(1)


def compute_overlap(graph, **options):
    return erg.overlap(erg.detect(graph, **options).nodes["community"], graph.attributes["planted"])


@pytest.mark.parametrize("area", [3.5, 5, 6])
def test_the_overlap_follows_theta_and_no_method_beats_it(area):
    graph = erg.generate(15_000, DISCS, intensity=area / math.pi, torus=True)
    limit = simulate_theta(DISCS, area / math.pi)
    error = 0.03 if limit else 0.15
    assert compute_overlap(graph, method="two-radius") == pytest.approx(limit, abs=error)
    assert compute_overlap(graph, communities=2) < limit + error


@pytest.mark.parametrize("recorded", [True, False])
def test_labels_are_exact_within_each_region(recorded):
    graph = erg.generate(2000, erg.Kernels.two_radius(1, 0.6), intensity=1.5)
    result = erg.detect(graph if recorded else replace(graph, origin=None), method="two-radius")
    agrees = result.nodes["community"] == graph.attributes["planted"]
    assert 1 < result.region_count < 1000
    assert agrees.groupby(result.nodes["region"]).nunique().max() == 1
    assert result.fit["kernels"]["inner"] == pytest.approx(0.6, abs=0.01)


@pytest.mark.parametrize(
    ("kernels", "message"), [(None, "needs two-radius kernels"), ("fitted", "contradict")]
)
def test_a_graph_from_other_kernels_is_refused(kernels, message):
    graph = erg.generate(500, erg.Kernels.step(0.8, 0.2), mean_degree=8)
    with pytest.raises(erg.InputError, match=message):
        erg.detect(graph, method="two-radius", kernels=kernels)
