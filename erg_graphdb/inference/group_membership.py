"""Mean-field updates of the members of groups, under the full model of `model.groups`."""

import numpy as np

from ..arrays import Floats, Ints
from ..compiled import compile_kernel
from ..model.group_fit import GroupFit, compute_member_probability, keep_groups
from ..model.groups import GroupModel
from ..spatial.components import find_connected_components
from ..spatial.ranks import Metric, compute_rank
from .multilevel import WeightedGraph
from .partition import mark_internal_edges

MIN_GROUP_SIZE = 3
# The number of members at which a group's own β counts as much as the mean β.
_COHESION_PRIOR_SIZE = 10
# The second sweep skips the nodes that are more confident than this.
_MAX_REVISITED_CONFIDENCE = 0.999


def refine_members(model: GroupModel, fit: GroupFit, confidence: Floats) -> tuple[Ints, Floats]:
    """Reassign single nodes, and split the groups into connected subgraphs.

    `confidence` has shape (node_count,). Returns the new labels and their probabilities.
    """
    labels, confidence = fit.labels.copy(), confidence.copy()
    cohesions = fit.cohesions * fit.sizes + _COHESION_PRIOR_SIZE * fit.mean_cohesion
    fit = fit._replace(cohesions=cohesions / (fit.sizes + _COHESION_PRIOR_SIZE))
    graph = WeightedGraph.from_edges(model.edges, model.affinities, model.expected_degrees)
    for max_confidence in (np.inf, _MAX_REVISITED_CONFIDENCE):
        _assign_nodes(graph, model.metric, fit, max_confidence, labels, confidence)
    internal = model.edges.compress(mark_internal_edges(model.edges, labels), 0)
    labels = find_connected_components(len(labels), internal)
    return drop_small_groups(labels), confidence


def drop_small_groups(labels: Ints) -> Ints:
    """Renumber `labels`, with −1 for the members of groups below `MIN_GROUP_SIZE`."""
    return keep_groups(labels, np.bincount(labels + 1)[1:] >= MIN_GROUP_SIZE)


@compile_kernel
def _assign_nodes(
    graph: WeightedGraph,
    metric: Metric,
    fit: GroupFit,
    max_confidence: float,
    labels: Ints,
    confidence: Floats,
) -> None:
    """Give each node its most probable group, or none, and store that probability."""
    (points, period, table, _), (indptr, indices, weights, totals) = metric, graph
    node_count, group_count = len(labels), len(fit.sizes)
    masses, sizes = np.full(group_count, 1e-6), np.zeros(group_count)
    for node in range(node_count):
        if labels[node] >= 0:
            masses[labels[node]] += totals[node, 0]
            sizes[labels[node]] += 1
    # An unsure node without a group may be a member that too few edges reveal.
    grouped_fraction = 1 - (np.sum(confidence * (labels < 0)) + 1) / (node_count + 2)
    mean_cohesion = np.sum(fit.cohesions * fit.sizes) / fit.sizes.sum()
    odds, log_remainders = fit.cohesions / (1 - fit.cohesions), np.log1p(-fit.cohesions) / 2
    # The likelihood ratio of a candidate is products × exp(scores).
    products, scores = np.zeros(group_count), np.zeros(group_count)
    candidates = np.empty(group_count + 1, np.uint32)
    for node in range(node_count):
        if confidence[node] > max_confidence:
            continue
        mass, degree, count = totals[node, 0], indptr[node + 1] - indptr[node], 0
        if labels[node] >= 0:
            masses[labels[node]] -= mass
            sizes[labels[node]] -= 1
        for entry in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
            neighbor = np.uint32(indices[entry])
            if labels[neighbor] >= 0:
                group = np.uint32(labels[neighbor])
                candidates[count] = group
                count += products[group] == 0
                ratio = confidence[neighbor] * odds[group] * weights[entry, 0] / masses[group]
                products[group] = max(products[group], 1) * (1 + ratio)
                if products[group] > 1e200:
                    scores[group], products[group] = scores[group] + np.log(products[group]), 1
        best, none_score = -1, np.log1p(-grouped_fraction)
        best_score = none_score
        for group in candidates[:count]:
            rank = compute_rank(points, period, table, fit.centers[group], node)
            prior = sizes[group] * compute_member_probability(rank, fit.radii[group], node_count)
            # A new member dilutes the rate of the pairs in the group: β Θ/2 · log(1 + θ/Θ).
            dilution = fit.cohesions[group] * masses[group] * mass / (2 * masses[group] + mass)
            scores[group] += np.log(products[group] * prior) + degree * log_remainders[group]
            scores[group] -= dilution
            if scores[group] > best_score:
                best, best_score = int(np.int64(group)), scores[group]
        # The groups that the node has no edge to share the rest of the prior.
        unlinked_score = (degree * np.log1p(-mean_cohesion) - mass * mean_cohesion) / 2
        total = np.exp(none_score - best_score)
        total += grouped_fraction * np.exp(unlinked_score - best_score)
        for group in candidates[:count]:
            if scores[group] > best_score - 10:
                total += np.exp(scores[group] - best_score)
            products[group] = scores[group] = 0
        labels[node], confidence[node] = best, 1 / total
        if best >= 0:
            masses[best] += mass
            sizes[best] += 1
