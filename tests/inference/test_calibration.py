"""Confidence under coarse locations, closure, and a count that is in doubt."""

from dataclasses import replace

import graphs
import numpy as np
import pytest
import references
from social_graphs import generate_social

import erg_graphdb as erg
from erg_graphdb.inference.calibration import bound_confidence
from erg_graphdb.inference.partition import Partition


def test_few_sure_nodes_are_wrong_on_a_grid():
    graph = graphs.planted("sparse", 8000, seed=2, mean_degree=12)
    step = 0.9 * graph.edge_lengths.max()
    result = erg.detect(replace(graph, positions=np.round(graph.positions / step) * step))
    judged = references.score_nodes(result)
    is_sure = judged["confidence"] >= 0.99
    assert is_sure.mean() > 0.5
    assert np.mean(is_sure & ~judged["right"]) <= 0.02


def test_a_city_at_one_point_is_unsure_and_spares_the_rest():
    graph, is_moved = graphs.with_centroid(graphs.planted("sparse", 8000, mean_degree=12), 0.25)
    nodes, truth = erg.detect(graph, communities=2).nodes, graph.attributes["planted"]
    assert erg.overlap(nodes["community"][~is_moved], truth[~is_moved]) > 0.9
    assert np.mean(nodes["confidence"][is_moved] >= 0.9) < 0.05


def test_closure_does_not_inflate_confidence_or_misplace_nodes():
    result = erg.detect(generate_social("languages-closure", 20_000), communities=2)
    table = references.tabulate_calibration(references.score_nodes(result, "language"))
    assert np.abs(table["right"] - table["confidence"]).max() <= 0.05
    assert result.misplaced is None


def test_nodes_that_a_rival_or_a_replicate_moves_are_not_sure():
    def create_partition(labels):
        return Partition(structure="territorial", labels=np.array(labels), measure_stability=float)

    level = create_partition([0, 0, 0, 1, 1, 1])
    level.rivals = [create_partition([0, 0, 1, 2, 2, 2])]
    bounds = bound_confidence(level, None, [np.array([1, 1, 1, 0, 0, 1])], np.zeros(6, int))
    assert bounds == pytest.approx([1, 1, 0.5, 1, 1, 0.8])
