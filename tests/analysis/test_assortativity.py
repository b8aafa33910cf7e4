from dataclasses import replace

import numpy as np
import pytest
from analysis import draw_patches
from social_graphs import generate_gravity_table, generate_social

import erg_graphdb as erg


def test_the_planted_ratio_of_languages_is_recovered():
    assessment = erg.assess_attribute(generate_social("languages", 4000, 1), "language")
    low, high = assessment.confidence_interval
    assert 4.4 < low < assessment.ratio < high < 5.6
    assert assessment.p_value < 1e-10
    assert f"same language link at {assessment.ratio:.3g} times" in repr(assessment)


@pytest.mark.parametrize("proportions", [[0.5, 0.5], [0.85, 0.15]])
def test_the_ratio_is_of_rates_for_any_group_sizes(proportions):
    graph = erg.generate(4000, erg.Kernels.step(0.6, 0.2), mean_degree=15, communities=proportions)
    expected = np.log1p(-0.6) / np.log1p(-0.2)
    assert erg.assess_attribute(graph, "planted").ratio == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("layout", ["intermixed", "quadrants"])
@pytest.mark.parametrize("contrast", [0.5, 3])
def test_the_ratio_of_flows_is_recovered(layout, contrast):
    graph = generate_gravity_table(150, 1, contrast=contrast, layout=layout)
    assessment = erg.assess_attribute(graph, "planted")
    assert assessment.ratio == pytest.approx(contrast, rel=0.15)
    assert assessment.p_value < 1e-6


def test_patches_of_the_map_are_rarely_significant(sparse_null):
    rng = np.random.default_rng(0)
    attributes = [draw_patches(sparse_null, 20, rng) for _ in range(30)]
    assert np.equal(*attributes[0][sparse_null.edges.T]).mean() > 0.25
    p_values = np.array(
        [erg.assess_attribute(sparse_null, values).p_value for values in attributes]
    )
    assert np.sum(p_values < 0.05) <= 4 < np.sum(p_values < 0.5)


def test_no_edge_between_values_gives_a_finite_ratio(sparse_null):
    values = np.random.default_rng(0).integers(2, size=sparse_null.node_count)
    graph = replace(sparse_null, edges=sparse_null.edges[np.equal(*values[sparse_null.edges.T])])
    low, high = erg.assess_attribute(graph, values).confidence_interval
    assert 50 < low < high < np.inf


def test_values_that_only_distance_separates_are_inconclusive(sparse_null):
    values = np.arange(2 * sparse_null.node_count) >= sparse_null.node_count
    positions = np.concatenate([sparse_null.positions, sparse_null.positions + 1e5])
    edges = np.concatenate([sparse_null.edges, sparse_null.edges + sparse_null.node_count])
    ids = sparse_null.ids.append(sparse_null.ids + sparse_null.node_count)
    graph = erg.SpatialGraph.from_arrays(ids, positions, sparse_null.space, *edges.T)
    with pytest.warns(erg.ErgWarning, match="cannot be separated"):
        assessment = erg.assess_attribute(graph, values)
    assert assessment.p_value == pytest.approx(1)


def test_nodes_without_a_value_are_left_out(flow_table):
    values = flow_table.attributes["planted"].mask(np.arange(150) < 10)
    with pytest.warns(erg.ErgWarning, match="10 nodes have no location or no"):
        assert erg.assess_attribute(flow_table, values).node_count == 140


@pytest.mark.parametrize(
    ("attribute", "message"),
    [
        ("age", "no column 'age'"),
        ([0, 1], "2 values for 150 nodes"),
        (["same"] * 150, "at least two distinct values"),
        (list(map(str, range(150))), "shared by two nodes"),
    ],
)
def test_unusable_attributes_are_rejected(flow_table, attribute, message):
    with pytest.raises(erg.InputError, match=message):
        erg.assess_attribute(flow_table, attribute)
