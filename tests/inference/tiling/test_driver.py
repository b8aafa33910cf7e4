from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import erg_graphdb as erg
from erg_graphdb.errors import ErgWarning, InputError, TooLargeError
from erg_graphdb.inference import memory
from erg_graphdb.inference.tiling.partition import TilePartitioner
from erg_graphdb.space import Space

step = erg.Kernels.step
GRAPHS = {
    "sparse": {"kernels": step(0.8, 0.2), "mean_degree": 10},
    "weak": {"kernels": step(0.6, 0.35), "mean_degree": 30},
    "four": {"kernels": step(0.8, 0.1), "mean_degree": 16, "communities": 4},
    "power law": {"kernels": erg.Kernels.power_law(0.8, 0.2), "mean_degree": 12},
    "unequal, on a torus": {
        "kernels": step(0.8, 0.2),
        "mean_degree": 14,
        "communities": [3, 1],
        "torus": True,
    },
}


@pytest.fixture(scope="module")
def graph():
    return erg.generate(8000, step(0.8, 0.2), mean_degree=12)


def compute_overlap(result, rows=slice(None)):
    truth = result.graph.attributes["planted"]
    return erg.overlap(result.nodes["community"][rows], truth[rows])


@pytest.mark.parametrize("name", GRAPHS)
def test_tiles_are_as_accurate_as_one_tile_even_at_their_boundaries(name):
    graph = erg.generate(16_000, **GRAPHS[name])
    untiled, tiled = erg.detect(graph), erg.detect(graph, tile_nodes=4000)
    assert (untiled.tile_count, tiled.tile_count) == (1, 4)
    assert tiled.community_count == untiled.community_count
    assert compute_overlap(tiled) > compute_overlap(untiled) - 0.01
    tiles = TilePartitioner.from_positions(graph.positions, graph.space).build_tiles(4000)
    owner = np.argmax(
        [tile.contains_positions(graph.positions, graph.space) for tile in tiles], axis=0
    )
    boundary = np.unique(graph.edges[np.not_equal(*owner[graph.edges.T])])
    assert compute_overlap(tiled, boundary) > compute_overlap(untiled, boundary) - 0.015
    assert (tiled.nodes["region"] == 0).mean() > 0.99
    assert tiled.cells["size"].tolist() == np.bincount(tiled.nodes["cell"]).tolist()


def test_a_tile_as_large_as_the_graph_is_the_untiled_run(graph):
    pd.testing.assert_frame_equal(erg.detect(graph, tile_nodes=8000).nodes, erg.detect(graph).nodes)


def test_the_order_of_rows_changes_nothing():
    graph = erg.generate(6000, **GRAPHS["power law"])
    nodes, edges = graph.to_frames()
    shuffled = erg.SpatialGraph.from_frames(nodes.sample(frac=1, random_state=0), edges[::-1])
    first, second = (erg.detect(each, tile_nodes=700).nodes for each in (graph, shuffled))
    pd.testing.assert_frame_equal(first, second.sort_values("id", ignore_index=True))


def test_across_the_antimeridian_with_unlocated_nodes(graph):
    positions = graph.positions * 0.1 + [0, 178]
    positions[:, 1] = (positions[:, 1] + 180) % 360 - 180
    positions[::100] = np.nan
    graph = replace(graph, positions=positions, space=Space.sphere())
    with pytest.warns(ErgWarning, match="80 nodes have no location"):
        result = erg.detect(graph, tile_nodes=2000)
    located = result.graph.located
    assert (result.nodes["cell"].notna() == located).all()
    assert compute_overlap(result, ~located) > 0.85
    assert compute_overlap(result, located) > 0.98 and (result.nodes["region"] == 0).mean() > 0.99


def test_disconnected_parts_are_separate_regions(graph):
    east = graph.positions[:, 0] > np.median(graph.positions[:, 0])
    separated = replace(
        graph,
        positions=graph.positions + np.outer(east, [500, 0]),
        edges=graph.edges[np.equal(*east[graph.edges.T])],
    )
    result = erg.detect(separated, tile_nodes=1000)
    assert not set(result.nodes["region"][east]) & set(result.nodes["region"][~east])
    assert min(compute_overlap(result, east), compute_overlap(result, ~east)) > 0.98

    # Long edges, most of them within communities, are all that can stitch the two.
    truth, rng = graph.attributes["planted"].to_numpy(), np.random.default_rng(0)
    endpoints = np.array([rng.choice(np.flatnonzero(side), 1000) for side in (east, ~east)])
    endpoints = endpoints[:, rng.random(1000) < np.where(np.equal(*truth[endpoints]), 0.8, 0.2)]
    linked = erg.SpatialGraph.from_arrays(
        graph.ids, separated.positions, graph.space, *np.hstack([separated.edges.T, endpoints])
    )
    nodes = erg.detect(linked, tile_nodes=1000).nodes
    assert erg.overlap(nodes["community"], truth) > 0.98 and (nodes["region"] == 0).mean() > 0.99


def test_confidence_holds_within_regions_near_the_threshold():
    graph = erg.generate(16_000, step(0.8, 0.2), mean_degree=6.5)
    nodes = erg.detect(graph, communities=2, tile_nodes=4000).nodes
    nodes["agrees"] = nodes["community"] == graph.attributes["planted"]
    regions = nodes.groupby("region")["agrees"]
    accuracy, large = regions.transform("mean"), regions.transform("size") > 50
    assert large.mean() > 0.5
    assert (
        np.maximum(accuracy, 1 - accuracy)[large].mean() > nodes["confidence"][large].mean() - 0.03
    )


def test_seeds_in_one_corner_name_the_communities_everywhere(graph):
    names = graph.attributes["planted"].map({0: "red", 1: "blue"})
    known = names.where((graph.positions < 8).all(axis=1))
    seeded = replace(graph, attributes=graph.attributes.assign(known=known))
    labels = erg.detect(seeded, seed_property="known", tile_nodes=1000).nodes["community"]
    assert (labels == names).mean() > 0.99 and (labels == names)[known.notna()].all()


def test_weights_are_transferred_from_the_sample_to_the_tiles():
    graph = erg.generate(6000, step(0.5, 0.5), mean_degree=20)
    is_same = np.equal(*graph.attributes["planted"].to_numpy()[graph.edges.T])
    weights = np.exp(np.random.default_rng(0).normal(1.5 * is_same))
    assert compute_overlap(erg.detect(replace(graph, weights=weights), tile_nodes=1500)) > 0.95


def test_no_communities_and_no_edges(graph):
    null = erg.generate(6000, step(0.8, 0.2), mean_degree=10, null=True)
    result = erg.detect(null, tile_nodes=2000)
    assert (result.community_count, result.tile_count, result.structure) == (1, 3, "none")
    assert "no edges" in erg.detect(replace(graph, edges=graph.edges[:0]), tile_nodes=500).finding
    assert erg.detect(graph, communities=1, tile_nodes=2000).finding == "One community, as asked."


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tile_nodes": 0}, "100 or more"),
        ({"tile_nodes": 1000.5}, "must be an integer"),
        ({"tile_nodes": 1000, "method": "gbg"}, "does not take tile_nodes"),
        ({"tile_nodes": 1000, "communities": 7000, "structure": "intermixed"}, "limit is 6250"),
        ({"tile_nodes": 1000, "scheduler": 8786}, "address or a distributed.Client"),
    ],
)
def test_invalid_options_are_refused(graph, options, message):
    with pytest.raises(InputError, match=message):
        erg.detect(graph, **options)


def test_insufficient_memory_raises_with_the_estimate_and_advice(graph, monkeypatch):
    monkeypatch.setattr(memory, "get_available_bytes", lambda: 1000)
    with pytest.raises(TooLargeError, match=r"GiB.*--tile-nodes"):
        erg.detect(graph)
    with pytest.raises(TooLargeError, match="For any tile_nodes"):
        erg.detect(graph, tile_nodes=1000)
