import numpy as np
import pytest
from social_graphs import generate_cliques

from erg_graphdb.model.closure import ClosureScores
from erg_graphdb.spatial.pair_index import PairIndex


def test_each_triangle_scores_only_its_longest_edge():
    pair_index = PairIndex.from_graph(generate_cliques(400, 3), 0)
    closure = ClosureScores.from_pair_index(pair_index, np.ones(1200, bool))
    triangles = np.argsort(pair_index.rows[pair_index.edges[:, 0]] // 3).reshape(-1, 3)
    by_length = np.take_along_axis(triangles, pair_index.squared_distances[triangles].argsort(), 1)
    assert (closure.scores[by_length] == [0, 0, 0.5]).all()
    # In disjoint triangles, no unlinked pair has a score.
    assert closure.total == pytest.approx(closure.scores.sum(), rel=0.15)
