"""Nodes with a wrong or a default location."""

import graphs
import numpy as np
import pandas as pd
import pytest

import erg_graphdb as erg
from erg_graphdb.inference.blocks import find_cohesive_blocks
from erg_graphdb.model.block_model import BlockModel
from erg_graphdb.spatial.pair_index import PairIndex


def compute_overlap(result, rows=slice(None)):
    return erg.overlap(result.nodes["community"][rows], result.graph.attributes["planted"][rows])


@pytest.mark.parametrize("name", ["sparse", "weak"])
@pytest.mark.parametrize("at", [None, (0, 0)], ids=["anywhere", "at one point"])
def test_outliers_barely_reduce_overlap(name, at):
    clean = graphs.planted(name, 8000, seed=3)
    graph = graphs.with_misplaced(clean, 400, at=at)
    moved = (graph.positions != clean.positions).any(axis=1)
    result = erg.detect(graph)
    assert result.community_count == 2
    assert compute_overlap(result) >= 0.98 * compute_overlap(erg.detect(clean))
    assert compute_overlap(result, moved) > 0.8


@pytest.mark.parametrize("tile_nodes", [None, 4000])
def test_outliers_are_listed_with_corrected_positions(tile_nodes):
    clean = graphs.planted("sparse", 8000, seed=4)
    graph = graphs.with_misplaced(clean, 100)
    original = graph.positions.copy()
    result = erg.detect(graph, communities=2, tile_nodes=tile_nodes)
    rows = graph.ids.get_indexer(result.misplaced["id"])
    assert len(set(rows)) == len(rows) > (30 if tile_nodes else 85)
    assert (original[rows] != clean.positions[rows]).all()
    errors = np.linalg.norm(result.misplaced[["x", "y"]] - clean.positions[rows], axis=1)
    assert np.quantile(errors, 0.9) < clean.edge_lengths.max()
    assert f"{len(rows)} nodes lie far" in result.finding
    assert np.array_equal(result.graph.positions, original)


def test_outliers_do_not_depend_on_row_order():
    graph = graphs.with_misplaced(graphs.planted("sparse", 6000, seed=5), 200)
    shuffled = erg.SpatialGraph.from_frames(
        *(table.sample(frac=1, random_state=0) for table in graph.to_frames())
    )
    first, second = (
        erg.detect(each, communities=2).nodes.sort_values("id", ignore_index=True)
        for each in (graph, shuffled)
    )
    pd.testing.assert_frame_equal(first, second)


def test_default_location_is_corrected_across_the_antimeridian():
    clean = graphs.planted("sparse", 6000, seed=6)
    nodes, edges = clean.to_frames()
    x, y = (clean.positions / clean.positions.max() * 10 - 5).T
    nodes = nodes.drop(columns=["x", "y"]).assign(latitude=y, longitude=x % 360 - 180)
    nodes.loc[nodes.index[::20], ["latitude", "longitude"]] = 0.0
    result = erg.detect(erg.SpatialGraph.from_frames(nodes, edges))
    assert len(result.misplaced) > 280
    assert result.misplaced["longitude"].abs().min() > 174
    assert compute_overlap(result) > 0.97


@pytest.mark.parametrize("name", ["exponential", "power law", "hubs", "cities", "line"])
def test_correct_positions_are_not_flagged(name):
    assert erg.detect(graphs.planted(name, 6000, seed=3), communities=1).misplaced is None


def test_remote_nodes_linked_to_a_cluster_are_not_flagged():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 40)
    remote_positions = rng.uniform(8, 30, (40, 1)) * np.column_stack(
        [np.cos(angles), np.sin(angles)]
    )
    positions = np.vstack([rng.normal(size=(960, 2)), remote_positions])
    affinity = 1 / (1 + np.sum((positions[:, None] - positions) ** 2, axis=2))
    targets = np.concatenate([rng.choice(1000, 8, p=row / row.sum()) for row in affinity])
    graph = erg.SpatialGraph.from_arrays(
        pd.RangeIndex(1000), positions, erg.Space.box(2), np.repeat(np.arange(1000), 8), targets
    )
    assert erg.detect(graph, communities=1).misplaced is None


@pytest.fixture(scope="module")
def coincident_cluster():
    """A pair index with 2,000 coincident nodes, and the distance from them in ranges."""
    clean = graphs.planted("sparse", 40_000, seed=3)
    centre = clean.positions.mean(axis=0)
    graph = graphs.with_misplaced(clean, 2000, at=centre)
    pair_index = PairIndex.from_graph(graph, 0)
    offsets = np.linalg.norm(graph.positions[pair_index.rows] - centre, axis=1)
    return pair_index, offsets / clean.edge_lengths.max()


def test_low_degree_outliers_are_downweighted(coincident_cluster):
    pair_index, ranges = coincident_cluster
    factors = BlockModel.fit_null(pair_index).degree_factors
    assert factors[(ranges > 0) & (ranges < 0.9)].max() < 0.05
    assert factors[ranges > 2].min() > 0.3


def test_blocks_with_only_external_edges_are_not_cohesive(coincident_cluster):
    pair_index, ranges = coincident_cluster
    block = pair_index.partition_nodes(pair_index.block_count)
    coincident_fraction = np.bincount(block, ranges == 0) / np.bincount(block)
    is_cohesive = find_cohesive_blocks(pair_index, block)
    assert is_cohesive[coincident_fraction == 0].all()
    assert np.count_nonzero(coincident_fraction == 1) > 10
    assert not is_cohesive[coincident_fraction == 1].any()
