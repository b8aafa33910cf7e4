"""The choice among structures, on small graphs. Full sizes: benchmarks/structures.py."""

from dataclasses import replace

import graphs
import numpy as np
import pandas as pd
import pytest
from references import score_best_matches, score_partition
from social_graphs import (
    generate_cliques,
    generate_geometric,
    generate_gravity_table,
    generate_social,
)

import erg_graphdb as erg
from erg_graphdb.inference.regions import split_disconnected


def assert_connected(graph, labels):
    labels = np.asarray(labels)
    pieces = split_disconnected(labels, graph.edges)[labels >= 0]
    assert len(set(pieces)) == len(set(labels[labels >= 0]))


@pytest.fixture(scope="module")
def nested():
    return erg.detect(generate_social("nested", 4000))


def test_languages_and_groups_are_separate_levels(nested):
    assert nested.levels["structure"].tolist() == ["intermixed", "groups"]
    assert (nested.levels["log_evidence"] > 0).all()
    assert nested.agreement("language")["overlap"] > 0.93
    groups = nested.level_labels["level_1"]
    assert score_partition(groups, nested.graph.attributes["group"]) > 0.75
    assert_connected(nested.graph, groups)
    assert "Further levels hold" in nested.finding


def test_each_group_has_its_own_evidence(nested):
    groups = nested.select_level(1)
    assert "groups of" in groups.finding
    assert len(groups.communities) == groups.community_count
    assert (groups.communities["log_evidence"] > 0).all()


def test_levels_do_not_depend_on_row_order_or_thread_count(nested, monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    nodes, edges = (table.sample(frac=1, random_state=0) for table in nested.graph.to_frames())
    shuffled = erg.detect(erg.SpatialGraph.from_frames(nodes[["id", "x", "y"]], edges))
    labels = shuffled.level_labels.sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(labels, nested.level_labels)


def test_rings_are_found_and_other_nodes_are_in_no_group():
    graph = generate_social("rings", 6000)
    result = erg.detect(graph, structure="groups")
    labels, ring = result.nodes["community"], graph.attributes["ring"]
    assert score_best_matches(labels, ring) > 0.85
    assert (labels[ring < 0] == -1).mean() > 0.99


@pytest.mark.parametrize(("clique_count", "clique_size"), [(30, 5), (100, 8), (600, 5)])
def test_every_clique_is_a_group(clique_count, clique_size):
    result = erg.detect(generate_cliques(clique_count, clique_size))
    assert (result.structure, result.community_count) == ("groups", clique_count)
    assert "connected components" in result.finding


@pytest.mark.parametrize("name", ["null", "null-closure", "null-towers"])
def test_social_null_graphs_have_no_communities(name):
    result = erg.detect(generate_social(name, 4000))
    assert result.levels["structure"].tolist() == ["none"]
    assert 'structure="territorial"' in result.finding


@pytest.mark.parametrize("name", ["delaunay", "nearest", "roads"])
def test_geometric_graphs_have_no_communities(name):
    assert erg.detect(generate_geometric(name, 1500)).structure == "none"


def test_dead_ends_are_no_community():
    rng, side = np.random.default_rng(0), 22
    grid = np.arange(side**2).reshape(side, side)
    junctions = np.column_stack(np.divmod(grid.ravel(), side)) + rng.normal(0, 0.1, (side**2, 2))
    parents = np.flatnonzero(rng.random(side**2) < 0.7)
    positions = np.r_[junctions, junctions[parents] + rng.normal(0, 0.2, (len(parents), 2))]
    sources = np.r_[grid[1:].ravel(), grid[:, 1:].ravel(), parents]
    targets = np.r_[grid[:-1].ravel(), grid[:, :-1].ravel(), side**2 + np.arange(len(parents))]
    ids = pd.RangeIndex(len(positions))
    graph = erg.SpatialGraph.from_arrays(ids, positions, erg.Space.box(2), sources, targets)
    assert erg.detect(graph).structure == "none"


@pytest.mark.parametrize(("zone_count", "contrast"), [(50, 2), (60, 10), (150, 20)])
def test_complete_flow_tables_give_their_communities(zone_count, contrast):
    result = erg.detect(generate_gravity_table(zone_count, contrast=contrast))
    assert result.levels["structure"].tolist() == ["intermixed"]
    assert result.agreement("planted")["adjusted_rand_index"] > 0.95


def test_quadrants_of_a_flow_table_are_territories():
    result = erg.detect(generate_gravity_table(80, contrast=3, layout="quadrants"))
    assert (result.structure, result.community_count) == ("territorial", 4)
    assert result.agreement("planted")["adjusted_rand_index"] > 0.95
    assert "borders are stronger" in result.finding


def test_territorial_always_gives_connected_regions_and_judges_their_borders():
    graph = generate_geometric("roads", 2000)
    result = erg.detect(graph, structure="territorial")
    assert set(result.levels["structure"]) == {"territorial"}
    assert 3 <= len(result.levels) <= 6
    assert result.levels["community_count"].is_monotonic_increasing
    assert "borders are not stronger" in result.finding
    for level in result.levels["level"]:
        labels = result.level_labels[f"level_{level}"]
        assert_connected(graph, labels)
        assert ((labels == -1) == (graph.degrees == 0)).all()


@pytest.mark.parametrize("count", [2, 7, 40, 300])
def test_a_given_count_of_territories_is_met(count):
    graph = generate_geometric("delaunay", 1000)
    result = erg.detect(graph, structure="territorial", communities=count)
    assert result.levels["community_count"].tolist() == [count]
    assert_connected(graph, result.nodes["community"])


def test_a_count_that_cannot_be_met_is_explained():
    result = erg.detect(generate_cliques(30, 5), structure="territorial", communities=10)
    assert "The count is 30, not the 10 asked for" in result.finding


def test_nodes_without_links_form_no_community_and_are_never_sure():
    graph = graphs.planted("sparse", 1000, mean_degree=20)
    graph = replace(graph, edges=graph.edges[graph.edges[:, 0] >= 5])
    result = erg.detect(graph)
    assert result.community_count == 2
    assert (result.nodes["confidence"][:5] < 0.55).all()
    assert "5 of the nodes have no links" in result.finding


def test_a_disassortative_graph_is_named():
    graph = graphs.planted("sparse", 2000, null=True, mean_degree=25)
    rng = np.random.default_rng(0)
    is_within = np.equal(*rng.integers(2, size=2000)[graph.edges.T])
    is_kept = rng.random(graph.edge_count) < np.where(is_within, 0.1, 0.9)
    assert "disassortative" in erg.detect(replace(graph, edges=graph.edges[is_kept])).finding


def test_local_groups_stay_in_one_level_on_a_small_map():
    graph = generate_social("mixed", 5000, 1)
    result = erg.detect(graph, structure="groups", random_seed=1)
    assert score_partition(result.nodes["community"], graph.attributes["group"]) > 0.8


def test_towers_are_split_by_language_and_not_by_their_lost_geometry():
    graph = generate_social("languages-towers", 30_000, 2)
    result = erg.detect(graph, random_seed=2)
    assert result.structure == "intermixed" and result.agreement("language")["overlap"] > 0.85
