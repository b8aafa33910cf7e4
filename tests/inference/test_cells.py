from dataclasses import replace

import graphs
import numpy as np

from erg_graphdb.inference.cells import create_random_beliefs, initialize_cell_beliefs
from erg_graphdb.model.block_model import BlockModel
from erg_graphdb.model.triangles import TriangleStatistic
from erg_graphdb.spatial.common_neighbors import DetectionInput
from erg_graphdb.spatial.pair_index import PairIndex


def test_common_neighbor_counts_improve_cell_labels():
    graph, rng = graphs.planted("weak", 5000), np.random.default_rng(0)
    null_model = BlockModel.fit_null(PairIndex.from_graph(graph, 0))
    triangles = TriangleStatistic.from_sample(DetectionInput.from_graph(graph), null_model, rng)
    ratios = null_model.with_contrast(
        triangles.estimate_contrast(2), 0.5
    ).compute_likelihood_ratios()
    is_same = np.equal(
        *graph.attributes["planted"].to_numpy()[null_model.pair_index.rows][triangles.endpoints.T]
    )

    def compute_pair_accuracy(statistic):
        labels = initialize_cell_beliefs(
            statistic, ratios, create_random_beliefs(5000, 2, rng)
        ).argmax(axis=1)
        return np.mean(np.equal(*labels[triangles.endpoints.T]) == is_same)

    without_counts = replace(triangles, residuals=0 * triangles.residuals)
    assert compute_pair_accuracy(triangles) > compute_pair_accuracy(without_counts) + 0.05
