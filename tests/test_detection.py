from dataclasses import replace

import graphs
import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

import erg_graphdb as erg
from erg_graphdb.errors import TooLargeError
from erg_graphdb.inference import memory
from erg_graphdb.inference.tiling.in_memory_source import InMemorySource
from erg_graphdb.spatial import common_neighbors


@pytest.fixture(scope="module")
def graph():
    return graphs.planted("sparse", 6000, mean_degree=14)


@pytest.fixture(scope="module")
def result(graph):
    return erg.detect(graph)


def build_graph(nodes, pairs):
    edges = pd.DataFrame(np.reshape(pairs, (-1, 2)).astype(int), columns=["source", "target"])
    return erg.SpatialGraph.from_frames(pd.DataFrame(nodes).rename_axis("id").reset_index(), edges)


def sample_graph(positions, truth, pairs, rng, within=0.8, between=0.2):
    probability = np.where(np.equal(*truth[pairs.T]), within, between)
    return build_graph(positions, pairs[rng.random(len(pairs)) < probability])


def test_row_order_direction_and_true_labels_change_nothing(graph, result):
    nodes, edges = graph.to_frames()
    nodes = nodes.drop(columns="planted").sample(frac=1, random_state=0)
    edges = edges.sample(frac=1, random_state=0).set_axis(["target", "source"], axis=1)
    shuffled = erg.detect(erg.SpatialGraph.from_frames(nodes, edges))
    pd.testing.assert_frame_equal(
        shuffled.nodes.sort_values("id", ignore_index=True), result.nodes, check_exact=True
    )


@pytest.mark.parametrize("name", ["sparse", "power law", "3 communities"])
def test_the_thread_count_changes_nothing(name, monkeypatch):
    graph, tables = graphs.planted(name, 15_000), []
    for threads in (1, 3):
        monkeypatch.setenv("NUMBA_NUM_THREADS", str(threads))
        tables.append(erg.detect(graph, communities=len(graph.origin["shares"])).nodes)
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_the_unit_of_the_weights_changes_nothing(graph):
    weights = 1.0 + np.random.default_rng(0).poisson(3, graph.edge_count)
    first, second = (erg.detect(replace(graph, weights=weights * unit)) for unit in (1, 1e-6 / 3))
    pd.testing.assert_frame_equal(first.nodes, second.nodes)
    assert first.agreement("planted")["overlap"] > 0.98


def test_common_neighbor_counts_affect_the_result(graph, result, monkeypatch):
    monkeypatch.setattr(
        common_neighbors, "count_common_neighbors", lambda graph, pairs, ignored: 0 * pairs[:, 0]
    )
    without_counts = erg.detect(graph)
    assert without_counts.fit["triangle_z_score"] < result.fit["triangle_z_score"] / 2
    assert not without_counts.nodes.equals(result.nodes)


def test_result_tables_match_the_planted_model(graph, result):
    kernels, communities = result.kernels, result.communities
    assert kernels["edges"].sum() == graph.edge_count
    assert kernels["end"].iloc[-1] == pytest.approx(1, abs=0.01)
    means = np.average(kernels[["observed", "f", "g"]], axis=0, weights=kernels["pairs"])
    assert means == pytest.approx([0.5, 0.8, 0.2], abs=0.02)

    assert communities["size"].tolist() == result.nodes["community"].value_counts().tolist()
    assert communities["community"].tolist() == [0, 1]
    assert communities["inside_links"].sum() + communities["outside_links"][0] == graph.edge_count
    assert (communities["inside_links"] / communities["inside_expected"]).tolist() == pytest.approx(
        [1.6] * 2, abs=0.05
    )
    assert (
        communities["outside_links"] / communities["outside_expected"]
    ).tolist() == pytest.approx([0.4] * 2, abs=0.03)
    assert communities["extent"].tolist() == pytest.approx(
        [graph.origin["side"] / 6**0.5] * 2, rel=0.03
    )

    assert result.cells["size"].tolist() == np.bincount(result.nodes["cell"]).tolist()
    assert result.cells["good"].mean() > 0.95
    assert result.did_converge
    assert "Found 2 intermixed communities" in str(result)


@pytest.mark.parametrize("names", [["red", "blue"], [7, 3]])
@pytest.mark.parametrize("fraction", [0.003, 0.2])
def test_seeds_name_the_communities(graph, names, fraction):
    truth = pd.Series(np.array(names)[graph.attributes["planted"]])
    known = truth.where(np.random.default_rng(1).random(len(truth)) < fraction)
    result = erg.detect(replace(graph, attributes=known.to_frame("known")), seed_property="known")
    assert (result.nodes["community"] == truth)[known.notna()].all()
    assert (result.nodes["community"] == truth).mean() > 0.99


def test_communities_without_a_seed_take_unused_numbers():
    graph = graphs.planted("3 communities", 3000)
    truth = graph.attributes["planted"]
    known = pd.Series(1, truth.index).where((truth == 2) & (truth.index % 20 == 0))
    result = erg.detect(replace(graph, attributes=known.to_frame("known")), seed_property="known")
    assert set(result.nodes["community"]) == {0, 1, 2}
    assert ((result.nodes["community"] == 1) == (truth == 2)).mean() > 0.99


def test_labels_of_separate_components_are_in_separate_regions():
    first, second = (graphs.planted("sparse", size, mean_degree=16) for size in (1500, 700))
    positions = np.concatenate([first.positions, second.positions + 1000])
    both = build_graph(
        dict(zip("xy", positions.T, strict=True)), np.r_[first.edges, second.edges + 1500]
    )
    result = erg.detect(both, communities=2)
    region = result.nodes["region"]
    assert not set(region[:1500]) & set(region[1500:])
    assert erg.overlap(result.nodes["community"][1500:], second.attributes["planted"]) > 0.97
    assert "match of labels is a guess" in result.finding


def test_the_whole_globe_is_one_region():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(5000, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    latitude, longitude = np.degrees(
        [np.arcsin(points[:, 2]), np.arctan2(points[:, 1], points[:, 0])]
    )
    truth, pairs = (
        rng.integers(2, size=5000),
        KDTree(points).query_pairs(0.16, output_type="ndarray"),
    )
    result = erg.detect(
        sample_graph({"latitude": latitude, "longitude": longitude}, truth, pairs, rng)
    )
    assert result.agreement(truth)["overlap"] > 0.99
    assert result.region_count == 1
    assert result.kernels["end"].iloc[-1] == pytest.approx(0.16 * 6378, rel=0.01)


def test_distances_are_scaled_by_density():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(6000, 2)) * rng.choice([0.05, 0.3, 2], (6000, 1))
    nearest = KDTree(points).query(points, 25)[1]
    pairs = np.unique(
        np.sort([np.repeat(np.arange(6000), 24), nearest[:, 1:].ravel()], axis=0).T, axis=0
    )
    truth = rng.integers(2, size=6000)
    result = erg.detect(sample_graph(dict(zip("xy", points.T, strict=True)), truth, pairs, rng))
    assert result.fit["scaled_by_density"]
    assert result.agreement(truth)["overlap"] > 0.97


def test_coincident_nodes_are_labeled():
    rng = np.random.default_rng(0)
    points = np.repeat(rng.random((150, 2)) * 8, 40, axis=0)
    truth, pairs = (
        rng.integers(2, size=6000),
        KDTree(points).query_pairs(1.2, output_type="ndarray"),
    )
    result = erg.detect(
        sample_graph(dict(zip("xy", points.T, strict=True)), truth, pairs, rng, 0.06, 0.008)
    )
    assert result.community_count == 2
    assert result.agreement(truth)["overlap"] > 0.9


@pytest.mark.parametrize("communities", [None, 2])
@pytest.mark.parametrize(
    ("x", "pairs"),
    [
        ([0], []),
        (range(5), []),
        ([0, 1], [0, 1]),
        ([0, 0, 0], [0, 1, 1, 2]),
        (range(30), np.column_stack(np.triu_indices(30, 1))),
        ([0] * 30, np.column_stack(np.triu_indices(30, 1))),
        (range(200), [[0, leaf] for leaf in range(1, 200)]),
    ],
    ids=[
        "one node",
        "edgeless",
        "one edge",
        "one position",
        "complete",
        "complete at one position",
        "star",
    ],
)
def test_degenerate_graphs_have_one_community(x, pairs, communities):
    result = erg.detect(build_graph({"x": np.array(x, float)}, pairs), communities=communities)
    assert result.nodes["confidence"].between(0, 1).all()
    assert result.communities["size"].sum() == len(x)
    assert communities or result.community_count == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"communities": 0}, "integer, 1 or more"),
        ({"communities": 2.5}, "integer, 1 or more"),
        ({"random_seed": -1}, "seed must be"),
        ({"structure": "rings"}, "structure must be one of auto, intermixed"),
        ({"structure": "groups", "seed_property": "planted"}, "does not go with"),
        ({"method": "louvain"}, "no method 'louvain'"),
        ({"method": "gbg", "communities": 3}, "does not take communities"),
        ({"epsilon": 0.1}, "does not take epsilon"),
        ({"seed_property": "party"}, "no column 'party'"),
        ({"seed_property": "planted", "communities": 1}, "names 2 communities"),
    ],
)
def test_invalid_options_are_named(graph, options, message):
    with pytest.raises(erg.InputError, match=message):
        erg.detect(graph, **options)


def test_an_empty_graph_is_refused():
    with pytest.raises(erg.InputError, match="no node"):
        erg.detect(build_graph({"x": np.array([], float)}, []))


def test_insufficient_memory_raises_with_the_estimate(graph, monkeypatch):
    monkeypatch.setattr(memory, "get_available_bytes", lambda: 1000)
    with pytest.raises(TooLargeError, match=r"needs about .* memory.*tile_nodes"):
        erg.detect(graph)


@pytest.mark.parametrize(("is_large", "tile_count"), [(False, 1), (True, 4)])
def test_tiling_does_not_depend_on_available_memory(graph, monkeypatch, is_large, tile_count):
    peak_bytes = memory.estimate_peak_bytes(graph.node_count, graph.edge_count)
    monkeypatch.setattr(memory, "MAX_UNTILED_BYTES", peak_bytes - is_large)
    monkeypatch.setattr(memory, "_MAX_TILE_BYTES", peak_bytes // 4 + 1)

    def detect_with_memory(available_bytes):
        monkeypatch.setattr(memory, "get_available_bytes", lambda: available_bytes)
        return erg.detect(InMemorySource(graph))

    ample, scarce = detect_with_memory(2**40), detect_with_memory(3 * peak_bytes)
    assert ample.tile_count == scarce.tile_count == tile_count
    pd.testing.assert_frame_equal(ample.nodes, scarce.nodes)
    with pytest.raises(TooLargeError, match="tile_nodes"):
        detect_with_memory(peak_bytes // 5)
