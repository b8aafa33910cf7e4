"""What people use instead. Each peer takes a graph and returns a label for each node."""

import random

import igraph
import numpy as np
from references import compute_true_ratios
from scipy import sparse
from scipy.sparse.linalg import eigsh
from scipy.spatial import KDTree
from sklearn.cluster import KMeans

_BINS = 50


def as_igraph(node_count, sources, targets):
    # Pairs of Python integers are the quickest way in, several times quicker than an array.
    return igraph.Graph(node_count, zip(sources.tolist(), targets.tolist(), strict=True))


def leiden(graph, seed=0):
    """igraph's Leiden: modularity, two iterations, with any weights."""
    random.seed(seed)
    network = as_igraph(graph.node_count, *graph.edges.T)
    return network.community_leiden("modularity", graph.weights, n_iterations=2).membership


def run_infomap(graph, seed=0, trial_count=10):
    """igraph's Infomap, with any weights. Ten trials are its default."""
    random.seed(seed)
    network = as_igraph(graph.node_count, *graph.edges.T)
    return network.community_infomap(graph.weights, trials=trial_count).membership


def prepare_plm(graph, seed=0):
    """Build NetworKit's graph, and return a function that runs its parallel Louvain."""
    import networkit

    networkit.setSeed(seed, False)
    weights = np.ones(graph.edge_count) if graph.weights is None else graph.weights
    ends = tuple(np.ascontiguousarray(graph.edges.T, np.uint64))
    network = networkit.GraphFromCoo(
        (weights, ends), graph.node_count, weighted=graph.weights is not None
    )
    return lambda: networkit.community.PLM(network).run().getPartition().getVector()


def spatial_residuals(graph):
    """Edges less their expectation from strength and binned distance (Expert et al., 2011)."""
    count, points = graph.node_count, graph.space.embed(graph.positions)
    lengths = graph.edge_lengths
    reach = np.quantile(lengths, 1 if count < 5000 else 0.95)
    pairs = KDTree(points).query_pairs(graph.space.to_chord(reach), output_type="ndarray")
    bounds = np.quantile(lengths[lengths <= reach], np.linspace(0, 1, _BINS + 1)[1:-1])
    weights = np.ones(len(lengths)) if graph.weights is None else graph.weights
    strength = np.bincount(graph.edges.ravel(), np.repeat(weights, 2), count)
    band = bounds.searchsorted(graph.space.distance(*graph.positions[pairs.T]))
    mass = strength[pairs].prod(axis=1)
    seen = np.bincount(bounds.searchsorted(lengths), weights * (lengths <= reach), _BINS)
    expected = mass * (seen / np.maximum(np.bincount(band, mass, _BINS), 1e-12))[band]
    return _symmetric(count, np.concatenate([graph.edges, pairs]), np.r_[weights, -expected])


def spatial_modularity(graph, k, seed=0):
    """The leading eigenvectors of the spatial modularity matrix, cut into k by k-means."""
    start = np.random.default_rng(seed).normal(size=graph.node_count)
    vectors = eigsh(spatial_residuals(graph), k - 1, which="LA", v0=start, tol=1e-3)[1]
    if k == 2:
        return vectors[:, 0] > 0
    directions = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)
    return KMeans(k, n_init=3, random_state=seed).fit_predict(directions)


def spectral_stitching(graph, window_nodes=150):
    """Chen, Kamath, Suh and Tse (2016), for two communities; given the kernels if they are known.

    The top eigenvector in overlapping windows, signs aligned on the overlaps, then local votes.
    """
    if "kernels" in (graph.origin or {}):
        pairs, ratio = compute_true_ratios(graph)
        evidence = _symmetric(graph.node_count, pairs, np.log(ratio))
    else:
        evidence, window_nodes = spatial_residuals(graph), graph.node_count
    votes, rng = np.zeros(graph.node_count), np.random.default_rng(0)
    for members in _windows(graph.space.embed(graph.positions), window_nodes):
        local = evidence[members][:, members]
        if local.nnz:
            vector = eigsh(local, 1, which="LA", v0=rng.normal(size=len(members)), tol=1e-2)[1][
                :, 0
            ]
            votes[members] += vector if vector @ votes[members] >= 0 else -vector
    labels = np.sign(votes)
    for _ in range(10):
        labels = np.sign(evidence @ labels + 1e-9 * labels)
    return labels > 0


def _windows(points, size):
    """Windows in an order in which each overlaps those before it."""
    if size >= len(points):
        return [np.arange(len(points))]
    tree, covered, windows = KDTree(points), np.zeros(len(points), bool), []
    for centre in np.argsort(np.linalg.norm(points - points.mean(axis=0), axis=1)):
        if not covered[centre]:
            windows.append(tree.query(points[centre], size)[1])
            covered[windows[-1][: size // 2]] = True
    return windows


def _symmetric(count, pairs, values):
    upper = sparse.csr_array((values, pairs.T), shape=(count, count))
    return upper + upper.T
