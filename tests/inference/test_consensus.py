import numpy as np

import erg_graphdb as erg
from erg_graphdb.inference.config import SearchConfig
from erg_graphdb.inference.consensus import repair_domain_walls
from erg_graphdb.inference.intermixed_search import IntermixedSearch
from erg_graphdb.model.block_model import BlockModel
from erg_graphdb.model.triangles import TriangleStatistic
from erg_graphdb.spatial.common_neighbors import DetectionInput
from erg_graphdb.spatial.pair_index import PairIndex


def test_frozen_domain_wall_is_repaired():
    graph = erg.generate(8000, erg.Kernels.step(0.8, 0.2), mean_degree=14)
    null_model, rng = BlockModel.fit_null(PairIndex.from_graph(graph, 0)), np.random.default_rng(0)
    search = IntermixedSearch(
        null_model,
        TriangleStatistic.from_sample(DetectionInput.from_graph(graph), null_model, rng),
        None,
        SearchConfig(),
        rng,
    )
    rows = null_model.pair_index.rows
    truth = graph.attributes["planted"].to_numpy()[rows]
    is_flipped = graph.positions[rows].sum(axis=1) < 0.7 * graph.positions.max()
    solution = search.search_count(2).solution.with_marginals(np.eye(2)[truth ^ is_flipped])
    solution.run_to_convergence()
    assert erg.overlap(solution.labels, truth) < 0.7
    assert erg.overlap(repair_domain_walls(solution, rng).labels, truth) > 0.99
