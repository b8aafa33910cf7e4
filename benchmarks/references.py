"""Reference measures that share no code with the solver: oracle accuracy and calibration."""

import numba
import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score

import erg_graphdb as erg

# Beyond this many pairs per node, non-edges carry negligible information.
_MAX_PAIRS_PER_NODE = 150


def compute_true_ratios(graph):
    """Return every edge and near non-edge, with its likelihood ratio under the generating model."""
    kernels, dimension = erg.Kernels.from_record(graph.origin["kernels"]), graph.space.dimension
    tree = KDTree(graph.positions, boxsize=graph.space.period)
    radius = kernels.range
    if np.isinf(radius):
        max_radius = np.median(tree.query(graph.positions[::100], [_MAX_PAIRS_PER_NODE])[0])
        radius = min(kernels.get_range_quantile(dimension), max_radius)
    count = np.int64(graph.node_count)
    edge_keys = graph.edges @ [count, 1]
    near_keys = tree.query_pairs(radius, output_type="ndarray") @ [count, 1]
    keys = np.concatenate(
        [edge_keys, near_keys[~np.isin(near_keys, edge_keys, assume_unique=True)]]
    )
    pairs = np.column_stack(divmod(keys, count))
    distance = graph.space.distance(*graph.positions[pairs.T])
    factor = np.asarray(graph.attributes.get("degree_factor", np.ones(count)))[pairs].prod(axis=1)
    f, g = (
        np.clip(factor * kernel(distance), 1e-12, 1 - 1e-6) for kernel in (kernels.f, kernels.g)
    )
    ratio = np.where(np.arange(len(keys)) < len(edge_keys), f / g, (1 - f) / (1 - g))
    return pairs, np.clip(ratio, 1e-6, 1e6)


def compute_oracle_overlap(graph, sweeps=15):
    """Return the overlap of belief propagation with the true model, started at the true labels."""
    truth, proportions = graph.attributes["planted"].to_numpy(), np.array(graph.origin["shares"])
    pairs, ratio = compute_true_ratios(graph)
    # Message 2p + s goes to endpoint s of pair p.
    receivers = pairs.ravel()
    sent = np.eye(len(proportions))[truth[pairs[:, ::-1].ravel()]]
    messages = 1 + (np.repeat(ratio, 2)[:, None] - 1) * sent
    indptr = np.concatenate([[0], np.cumsum(np.bincount(receivers, minlength=len(truth)))])
    labels = _propagate_beliefs(indptr, np.argsort(receivers), ratio, messages, proportions, sweeps)
    return erg.overlap(labels, truth)


@numba.njit(cache=True)
def _propagate_beliefs(indptr, incoming, ratio, messages, proportions, sweeps):
    k, labels = len(proportions), np.zeros(len(indptr) - 1, np.int64)
    belief = np.empty(k)
    for _ in range(sweeps):
        for node in range(len(labels)):
            belief[:] = proportions
            for message in incoming[indptr[node] : indptr[node + 1]]:
                total = 0.0
                for a in range(k):
                    belief[a] *= messages[message, a]
                    total += belief[a]
                for a in range(k):
                    belief[a] = max(belief[a] / total, 1e-200)
            labels[node] = belief.argmax()
            for message in incoming[indptr[node] : indptr[node + 1]]:
                total = 0.0
                for a in range(k):
                    total += belief[a] / messages[message, a]
                for a in range(k):
                    cavity = belief[a] / messages[message, a] / total
                    messages[message ^ 1, a] = 1 + (ratio[message // 2] - 1) * cavity
    return labels


def score_nodes(result, column="planted"):
    """Return each node's confidence, its region's size, and whether it is correct in it."""
    nodes = result.nodes.assign(planted=result.graph.attributes[column])
    region, labels, true = nodes[["region", "community", "planted"]].to_numpy().T
    k = max(labels.max(), true.max()) + 1
    contingency = np.zeros((region.max() + 1, k, k))
    np.add.at(contingency, (region, labels, true), 1)
    permutations = np.array(
        [linear_sum_assignment(matrix, maximize=True)[1] for matrix in contingency]
    )
    right, size = permutations[region, labels] == true, np.bincount(region)[region]
    return pd.DataFrame({"confidence": nodes["confidence"], "right": right, "region_size": size})


def score_members(result, column):
    """Return each node's confidence, and whether most of its community shares its true group.

    A node in no community is right if no community stands for its true group.
    """
    nodes = result.nodes.assign(truth=result.graph.attributes[column])
    members = nodes.query("community >= 0")
    matches = members.value_counts(["community", "truth"]).groupby("community").idxmax().str[1]
    is_found = nodes["truth"].isin(matches) & (nodes["truth"] >= 0)
    is_right = (nodes["community"].map(matches) == nodes["truth"]) & is_found
    return nodes.assign(right=is_right.where(nodes["community"] >= 0, ~is_found))


def tabulate_calibration(judged):
    """Return the node count, mean confidence and accuracy in each tenth of confidence."""
    tenth = np.clip(np.floor(judged["confidence"] * 10), 0, 9) / 10
    means = {"confidence": ("confidence", "mean"), "right": ("right", "mean")}
    return judged.groupby(tenth.rename("from")).agg(nodes=("right", "size"), **means)


def compute_confident_fraction(judged):
    return float(np.mean((judged["confidence"] >= 0.9) & (judged["region_size"] >= 20)))


def score_partition(labels, truth):
    """Return the adjusted Rand index, with each node labelled −1 in a community of its own."""
    return adjusted_rand_score(truth, separate_unassigned(labels))


def separate_unassigned(labels):
    """Give each node labelled −1 a label of its own."""
    labels = np.asarray(labels, dtype=int)
    return np.where(labels < 0, labels.max() + 1 + np.arange(len(labels)), labels)


def score_best_matches(labels, truth):
    """Return the mean, over the groups of `truth`, of the F1 score of the best-matching label."""
    labels, truth = separate_unassigned(labels), np.asarray(truth)
    sizes = np.bincount(labels)
    overlaps = (
        np.bincount(labels[truth == group], minlength=len(sizes))
        for group in range(truth.max() + 1)
    )
    return float(np.mean([np.max(2 * counts / (counts.sum() + sizes)) for counts in overlaps]))
