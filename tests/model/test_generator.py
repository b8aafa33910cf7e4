import json
import math
import tracemalloc

import numpy as np
import pytest

from erg_graphdb import InputError, Kernels, generate
from erg_graphdb.model import generator
from erg_graphdb.model.generator import PlantedModel

STEP = Kernels.step(0.8, 0.2)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(generator, "_PAIRS_PER_CHUNK", 2_000)


def list_all_pairs(graph):
    """Return each pair's rows and distance, and whether it shares a community and an edge."""
    low, high = np.triu_indices(graph.node_count, 1)
    is_edge = np.zeros((graph.node_count,) * 2, bool)
    is_edge[tuple(graph.edges.T)] = True
    planted = graph.attributes["planted"].to_numpy()
    distances = graph.space.distance(graph.positions[low], graph.positions[high])
    return low, high, distances, planted[low] == planted[high], is_edge[low, high]


@pytest.mark.parametrize("torus", [False, True])
@pytest.mark.parametrize(("dimension", "cities"), [(1, 0), (2, 0), (2, 3), (4, 0)])
def test_chunks_miss_no_pair_and_repeat_none(small_chunks, dimension, cities, torus):
    kernels = Kernels.two_radius(1, 0.5)
    model = PlantedModel(800, kernels, 8, dimension=dimension, torus=torus, cities=cities)
    graph, chunks = model.graph(), list(model.chunks())
    _, _, distances, is_same, is_edge = list_all_pairs(graph)
    assert np.array_equal(is_edge, distances <= np.where(is_same, 1, 0.5))
    assert sum(len(chunk.edges) for chunk in chunks) == graph.edge_count
    assert len(chunks) > 1 or dimension == 4
    for chunk in chunks:
        assert np.isin(chunk.edges[:, 1], chunk.ids).all()


@pytest.mark.parametrize(
    ("kernels", "options"),
    [
        (STEP, {"communities": 3}),
        (STEP, {"null": True}),
        (Kernels.exponential(0.8, 0.2), {"torus": True}),
        (Kernels.power_law(0.8, 0.2, 2.5), {"hubs": True}),
        (Kernels.power_law(0.8, 0.2, 2), {"dimension": 1, "torus": True}),
        (Kernels(lambda r: 0.05 + 0.5 * (r > 2), lambda r: 0.02, range=3), {}),
    ],
)
def test_edges_follow_the_kernels_at_every_distance(small_chunks, kernels, options):
    graph = generate(1200, kernels, mean_degree=12, **options)
    low, high, distances, is_same, is_edge = list_all_pairs(graph)
    probability = np.where(is_same, kernels.f(distances), kernels.g(distances))
    if options.get("null"):
        probability = kernels.evaluate_mean(distances)
    if options.get("hubs"):
        factors = graph.attributes["degree_factor"].to_numpy()
        probability = np.minimum(probability * factors[low] * factors[high], 1)
    group = 2 * np.digitize(distances, 2.0 ** np.arange(-1, 8)) + is_same
    excess = np.bincount(group, is_edge - probability)
    assert np.all(
        np.abs(excess) <= 4 * np.sqrt(np.bincount(group, probability * (1 - probability))) + 1e-6
    )


@pytest.mark.parametrize(
    ("kernels", "options"),
    [
        (STEP, {"dimension": 3}),
        (STEP, {"communities": [0.8, 0.2]}),
        (STEP, {"hubs": True}),
        (STEP, {"cities": 5}),
        (Kernels.power_law(0.8, 0.2), {}),
    ],
)
def test_the_mean_degree_matches_the_option(kernels, options):
    graph = generate(6000, kernels, mean_degree=12, torus=True, **options)
    assert graph.degrees.mean() == pytest.approx(12, rel=0.05)


def test_proportions_hubs_and_cities_affect_the_graph():
    def compute_degree_std(**options):
        return generate(3000, Kernels.step(0.2, 0.04), mean_degree=8, **options).degrees.std()

    assert (
        min(compute_degree_std(hubs=True), compute_degree_std(cities=4))
        > 1.7 * compute_degree_std()
    )
    planted = generate(3000, STEP, mean_degree=5, communities=[4, 1]).attributes["planted"]
    assert planted.mean() == pytest.approx(0.2, abs=0.03)


def test_the_seed_determines_the_graph():
    first, repeated, other = (generate(300, STEP, intensity=5, random_seed=s) for s in (1, 1, 2))
    assert np.array_equal(first.edges, repeated.edges)
    assert not np.array_equal(first.positions, other.positions)
    assert json.loads(json.dumps(first.origin)) == first.origin


def test_the_logarithmic_regime_stretches_the_range_on_a_torus():
    graph = generate(2000, STEP, intensity=2, regime="logarithmic")
    assert graph.space.period == pytest.approx((math.sqrt(1000),) * 2)
    assert graph.edge_lengths.max() == pytest.approx(math.sqrt(math.log(1000)), rel=1e-3)


def test_streaming_memory_is_independent_of_the_node_count(small_chunks):
    def measure_peak_bytes(nodes):
        tracemalloc.start()
        for _ in PlantedModel(nodes, STEP, mean_degree=10, dimension=1).chunks():
            pass
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_bytes(20_000) < 1.5 * measure_peak_bytes(2_000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "mean degree or an intensity"),
        ({"mean_degree": 5, "intensity": 5}, "mean degree or an intensity"),
        ({"intensity": 50, "torus": True}, "wider than half the torus"),
        ({"mean_degree": 100}, "cannot have mean degree"),
        ({"mean_degree": 5, "dimension": 0}, "dimension"),
        ({"mean_degree": 5, "communities": 0}, "communities"),
        ({"mean_degree": 5, "communities": [1, -1]}, "communities"),
        ({"mean_degree": 5, "hubs": 1.5}, "exponent"),
        ({"mean_degree": 5, "regime": "logarithmic"}, "needs an intensity"),
    ],
)
def test_invalid_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        generate(100, STEP, **options)
