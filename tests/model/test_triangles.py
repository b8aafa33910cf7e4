import graphs
import numpy as np
import pytest

from erg_graphdb.model.block_model import BlockModel
from erg_graphdb.model.triangles import TriangleStatistic
from erg_graphdb.spatial.common_neighbors import DetectionInput
from erg_graphdb.spatial.pair_index import PairIndex


def compute_statistic(graph):
    null_model = BlockModel.fit_null(PairIndex.from_graph(graph, 0))
    cells = np.arange(null_model.pair_index.cell_count)
    return null_model, TriangleStatistic.from_cells(
        DetectionInput.from_graph(graph), null_model, cells, by_weight=False
    )


def test_residuals_are_the_square_of_the_residual_matrix():
    null_model, triangles = compute_statistic(graphs.planted("sparse", 300))
    residual = -null_model.compute_edge_probabilities(
        np.indices((300, 300)).reshape(2, -1).T
    ).reshape(300, 300)
    for endpoints in (null_model.pair_index.edges.T, null_model.pair_index.edges.T[::-1]):
        residual[*endpoints] += 1
    np.fill_diagonal(residual, 0)
    assert triangles.residuals == pytest.approx(
        (residual @ residual)[*triangles.endpoints.T], abs=1e-4
    )


@pytest.mark.parametrize(
    ("name", "k", "contrast"),
    [("sparse", 2, 0.6 / 0.5), ("weak", 2, 0.25 / 0.475), ("4 communities", 4, 0.7 / 0.275)],
)
def test_contrast_is_estimated_without_labels(name, k, contrast):
    assert compute_statistic(graphs.planted(name, 10_000))[1].estimate_contrast(k) == pytest.approx(
        contrast, rel=0.06
    )


def test_z_score_is_standard_normal_without_communities():
    scores = [compute_statistic(graphs.NULLS["step"](1000, seed))[1].z_score for seed in range(100)]
    assert (np.mean(scores), np.std(scores)) == pytest.approx((0, 1), abs=0.25)
