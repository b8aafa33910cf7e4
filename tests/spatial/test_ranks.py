import numpy as np
from social_graphs import generate_social

from erg_graphdb.spatial.pair_index import PairIndex
from erg_graphdb.spatial.ranks import Metric, build_rank_table


def test_ranks_are_close_to_exact_counts():
    tree = PairIndex.from_graph(generate_social("null", 2000), 0).tree
    sources, targets = np.random.default_rng(0).permutation(2000).reshape(2, -1)
    distances = np.linalg.norm(tree.points[:, None] - tree.points, axis=2)
    lengths = distances[sources, targets, None]
    forward, backward = ((distances[nodes] < lengths).sum(axis=1) for nodes in (sources, targets))
    ranks = Metric.from_tree(tree, build_rank_table(tree), 1).measure_pairs(sources, targets)
    errors = np.abs(np.log(ranks * (forward + backward) / (2 * forward * backward)))
    assert np.median(errors) < 0.15
    assert np.quantile(errors, 0.95) < 0.6
