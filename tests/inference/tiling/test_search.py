"""Groups, territories and levels in tiles."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from references import score_partition
from social_graphs import generate_cliques, generate_social

import erg_graphdb as erg
from erg_graphdb.inference.regions import split_disconnected
from erg_graphdb.inference.tiling import job, partition


@pytest.fixture(autouse=True)
def narrow_halos(monkeypatch):
    """By default the halo of a tile this small would cover the whole graph."""
    monkeypatch.setattr(partition, "_MIN_HALO_NODE_LIMIT", 0)


@pytest.fixture(scope="module")
def territories():
    """Three territories of unequal size, whose diagonal borders follow no tile."""
    graph = erg.generate(3000, erg.Kernels.step(0.8, 0.8), mean_degree=14)
    planted = np.digitize(graph.positions.sum(axis=1) / graph.positions.max(), [0.6, 1.4])
    mask = np.equal(*planted[graph.edges.T]) | (np.arange(graph.edge_count) % 50 == 0)
    return replace(graph, edges=graph.edges[mask], attributes=pd.DataFrame({"planted": planted}))


def get_labels(result, level=0):
    return result.level_labels[f"level_{level}"].to_numpy()


def assert_connected(result, level=0):
    labels = get_labels(result, level)
    components = split_disconnected(labels, result.graph.edges)[labels >= 0]
    assert len(np.unique(components)) == result.levels["community_count"][level]


def test_the_default_run_keeps_the_groups_beneath_an_intermixed_level():
    graph = generate_social("nested", 2000)
    result = erg.detect(graph, tile_nodes=1000)
    levels = result.levels
    assert result.tile_count == 2 and levels["structure"][:2].tolist() == ["intermixed", "groups"]
    assert (levels["log_evidence"][:2] > 100).all() and (levels["stability"][:2] > 0.9).all()
    assert result.agreement("language")["overlap"] > 0.9
    assert score_partition(get_labels(result, 1), graph.attributes["group"]) > 0.75
    assert_connected(result, 1)
    assert (result.select_level(1).communities["log_evidence"] > 0).all()


def test_groups_that_cross_a_border_are_whole_even_without_a_halo(monkeypatch):
    monkeypatch.setattr(job, "_HALO_MULTIPLE", 0.0)
    graph, rng = generate_cliques(200, 10), np.random.default_rng(0)
    planted = graph.attributes["planted"].to_numpy()
    positions = rng.uniform(0, 100, (200, 2))[planted] + rng.normal(0, 5, (2000, 2))
    result = erg.detect(replace(graph, positions=positions), structure="groups", tile_nodes=500)
    assert result.community_count == 200 and score_partition(get_labels(result), planted) > 0.99
    assert_connected(result)


def test_groups_that_span_the_map_are_found_and_can_be_counted():
    graph = generate_cliques(60, 6)
    background = erg.generate(3000, erg.Kernels.step(0.5, 0.5), mean_degree=6)
    members = np.random.default_rng(0).permutation(3000)[:360]
    edges = np.concatenate([background.edges, members[graph.edges]])
    graph = erg.SpatialGraph.from_arrays(
        background.ids, background.positions, background.space, *edges.T
    )
    labels = get_labels(erg.detect(graph, structure="groups", tile_nodes=400))
    assert score_partition(labels[members], np.arange(360) // 6) > 0.95
    assert np.count_nonzero(labels >= 0) < 400
    strongest = erg.detect(graph, structure="groups", communities=20, tile_nodes=1500)
    assert strongest.community_count == 20


@pytest.mark.parametrize("communities", [None, 3])
def test_territories_with_evidence_are_whole(territories, communities):
    result = erg.detect(territories, communities=communities, tile_nodes=1000)
    assert result.levels[["structure", "community_count"]].values.tolist() == [["territorial", 3]]
    assert result.levels["log_evidence"][0] > 100
    assert result.agreement("planted")["adjusted_rand_index"] > 0.98
    assert_connected(result)


def test_a_tile_without_a_border_joins_the_territory_around_it(monkeypatch):
    monkeypatch.setattr(job, "_HALO_MULTIPLE", 1.0)
    graph = erg.generate(2000, erg.Kernels.step(0.8, 0.8), mean_degree=14)
    positions = graph.positions / graph.positions.max()
    is_corner = positions.sum(axis=1) < 0.45
    mask = np.equal(*is_corner[graph.edges.T]) | (np.arange(graph.edge_count) % 50 == 0)
    result = erg.detect(replace(graph, edges=graph.edges[mask]), tile_nodes=1000)
    assert result.structure == "territorial" and result.community_count == 2
    assert result.agreement(is_corner)["adjusted_rand_index"] > 0.95


def test_seeds_name_territories(territories):
    names = territories.attributes["planted"].map({0: "south", 1: "middle", 2: "north"})
    graph = replace(territories, attributes=pd.DataFrame({"known": names[::100]}, names.index))
    result = erg.detect(graph, seed_property="known", tile_nodes=1500)
    assert (result.nodes["community"] == names).mean() > 0.99


def test_territorial_levels_match_those_without_tiles(territories):
    untiled = erg.detect(territories, structure="territorial")
    tiled = erg.detect(territories, structure="territorial", tile_nodes=750)
    counts = (each.levels["community_count"] for each in (tiled, untiled))
    np.testing.assert_allclose(*counts, rtol=0.25)
    assert tiled.levels["stability"].between(0.2, 1).all()
    assert (tiled.levels["log_evidence"] < 0).tolist() == (
        untiled.levels["log_evidence"] < 0
    ).tolist()
    for level in tiled.levels["level"]:
        assert_connected(tiled, level)
        # No territory crosses a planted border.
        table = pd.crosstab(get_labels(tiled, level), territories.attributes["planted"])
        assert table.max(axis=1).sum() > 0.98 * territories.node_count


def test_a_number_of_territories_is_met_in_any_row_order(territories):
    nodes, edges = territories.to_frames()
    shuffled = erg.SpatialGraph.from_frames(nodes.sample(frac=1, random_state=0), edges[::-1])
    options = {"structure": "territorial", "communities": 40, "tile_nodes": 750}
    first, second = (erg.detect(graph, **options) for graph in (territories, shuffled))
    assert first.community_count == 40
    assert_connected(first)
    pd.testing.assert_frame_equal(first.nodes, second.nodes.sort_values("id", ignore_index=True))


def test_more_than_twelve_intermixed_communities_are_aligned():
    graph = erg.generate(1500, erg.Kernels.step(0.8, 0.02), mean_degree=20, communities=14)
    result = erg.detect(graph, structure="intermixed", communities=14, tile_nodes=750)
    assert result.community_count == 14 and result.agreement("planted")["overlap"] > 0.95
