"""Predict a node's community from the labels of its neighbours, without its position.

The model is a conditional logit over the communities, fitted to the located nodes of one level.
One fit predicts their labels. A second has their confidence as its target, so the predicted
confidence inherits its calibration.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
lazy from scipy import optimize, sparse

from ..arrays import Floats, Ints, Mask
from ..graph import SpatialGraph
from ..graph.source import GraphSource
from ..result import Level, Result, encode_communities

UNLABELLED = -1
_OTHER = -2
"""The candidate that stands for all classes that are not listed for a node."""
_TRAINING_NODES_PER_STRATUM = 3000
_DEFAULT_CANDIDATE_COUNT = 3
"""The largest classes are candidates even for a node that has no link to them."""
_BATCH_NODE_COUNT = 20_000
_MIN_VOTE = 0.01
_EPSILON = 1e-12


class Arcs(NamedTuple):
    """The links of a list of nodes, sorted by source. Each array has shape (arc_count,).

    `sources` are indices into that list, and `targets` are rows of the graph.
    """

    sources: Ints
    targets: Ints
    weights: Floats

    def select(self, mask: Mask) -> Arcs:
        return Arcs(self.sources[mask], self.targets[mask], self.weights[mask])


@dataclass(frozen=True)
class Adjacency:
    """The links of some nodes. Its order depends only on node ids, and so not on the row order.

    Attributes:
        order: Shape (node_count,). The rows, sorted by the hash of their ids.
        matrix: A CSR array of weights. Its rows are the graph's; column j is the row `order[j]`.
    """

    order: Ints
    matrix: sparse.csr_array

    @classmethod
    def from_result(cls, result: Result, is_queried: Mask, source: GraphSource | None) -> Self:
        """Index the links of the nodes in `is_queried` and of each level's training nodes.

        They are read from `source` if `result` has no edges.
        """
        graph, is_needed = result.graph, is_queried.copy()
        order = np.argsort(pd.util.hash_array(graph.ids.to_numpy(), categorize=False))
        for level in result.get_levels():
            is_needed[NodeClasses.from_level(level).sample_training_nodes(graph, order)[0]] = True
        if not result.has_edges:
            assert source is not None
            graph = source.read_incident_edges(graph, is_needed)
        edge_rows, sides = np.nonzero(is_needed[graph.edges])
        weights = np.ones(len(sides)) if graph.weights is None else graph.weights[edge_rows]
        indices = (
            graph.edges[edge_rows, sides],
            np.argsort(order)[graph.edges[edge_rows, 1 - sides]],
        )
        matrix = sparse.csr_array((weights, indices), shape=(graph.node_count,) * 2)
        matrix.sort_indices()
        return cls(order, matrix)

    def list_rows(self, mask: Mask) -> Ints:
        """Return the rows that are set in `mask`, in canonical order."""
        return self.order[mask[self.order]]

    def list_arcs(self, rows: Ints) -> Arcs:
        """Return the links of `rows`."""
        block = self.matrix[rows]
        sources = np.repeat(np.arange(len(rows)), np.diff(block.indptr))
        return Arcs(sources, self.order[block.indices], block.data)


@dataclass(frozen=True)
class NodeClasses:
    """One level's labels as classes: one per community, and a last one for "no community".

    Attributes:
        names: The communities, one per class except the last.
        labels: Shape (node_count,), mutable. The class, or `UNLABELLED`.
        confidence: Shape (node_count,), mutable.
        priors: Shape (class_count,). The fraction of the initially labelled nodes in each class.
    """

    names: pd.Index
    labels: Ints
    confidence: Floats
    priors: Floats

    @classmethod
    def from_level(cls, level: Level) -> Self:
        codes, names = encode_communities(level.nodes["community"])
        is_labelled = level.nodes["community"].notna().to_numpy()
        labels = np.where(is_labelled & (codes < 0), len(names), codes)
        sizes = np.bincount(labels[is_labelled], minlength=len(names) + 1)
        confidence = level.nodes["confidence"].to_numpy(float, copy=True)
        return cls(names, labels, confidence, sizes / sizes.sum())

    def sample_training_nodes(self, graph: SpatialGraph, order: Ints) -> tuple[Ints, Floats]:
        """Return located rows and their sampling weights.

        Members and non-members are sampled separately, because either can be rare.
        """
        rows = order[graph.located[order]]
        is_member = self.labels[rows] < len(self.names)
        strata = [each for each in (rows[is_member], rows[~is_member]) if len(each)]
        samples = [each[:_TRAINING_NODES_PER_STRATUM] for each in strata]
        sample_sizes = list(map(len, samples))
        weights = np.repeat(np.divide(list(map(len, strata)), sample_sizes), sample_sizes)
        return np.concatenate(samples), weights / weights.min()


class _Candidates(NamedTuple):
    """One row per node and candidate class, sorted by node.

    `starts` and `reliability` have one entry per node: its first row, and the probability that the
    label of at least one neighbour is informative. `features` are conditional on that event.
    """

    starts: Ints
    reliability: Floats
    nodes: Ints
    classes: Ints
    log_priors: Floats
    features: Floats

    def compute_probabilities(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Return the probability of each row, and that given an informative neighbour."""
        scores = self.log_priors + self.features @ coefficients
        odds = np.exp(scores - np.maximum.reduceat(scores, self.starts)[self.nodes])
        conditional = odds / np.add.reduceat(odds, self.starts)[self.nodes]
        reliability = self.reliability[self.nodes]
        return reliability * conditional + (1 - reliability) * np.exp(self.log_priors), conditional


@dataclass(frozen=True)
class LinkClassifier:
    """Predicts from the current state of `classes`, which the caller may extend.

    `max_link_count` is the most links that a training node had.
    """

    adjacency: Adjacency
    classes: NodeClasses
    label_coefficients: Floats
    coefficients: Floats
    max_link_count: int

    @classmethod
    def fit_level(
        cls, graph: SpatialGraph, adjacency: Adjacency, classes: NodeClasses, link_counts: Ints
    ) -> Self:
        """Fit to the located nodes. `link_counts` are those of the nodes that will be predicted."""
        rows, weights = classes.sample_training_nodes(graph, adjacency.order)
        arcs = adjacency.list_arcs(rows)
        arcs = _thin_arcs(arcs.select(graph.located[arcs.targets]), len(rows), link_counts)
        degrees = np.bincount(arcs.sources, minlength=len(rows))
        candidates = _list_candidates(classes, arcs, len(rows))
        label_coefficients, coefficients = (
            _maximize_likelihood(candidates, classes.labels[rows], targets, weights)
            for targets in (np.ones(len(rows)), classes.confidence[rows])
        )
        return cls(adjacency, classes, label_coefficients, coefficients, int(degrees.max()))

    def predict_classes(self, rows: Ints) -> tuple[Ints, Floats]:
        """Return the most probable class of each of `rows`, and its probability."""
        labels, confidence = np.empty(len(rows), np.intp), np.empty(len(rows))
        for start in range(0, len(rows), _BATCH_NODE_COUNT):
            batch = slice(start, start + _BATCH_NODE_COUNT)
            arcs = self.adjacency.list_arcs(rows[batch])
            arcs = arcs.select(self.classes.labels[arcs.targets] != UNLABELLED)
            candidates = _list_candidates(self.classes, arcs, len(rows[batch]))
            probabilities = candidates.compute_probabilities(self.coefficients)[0]
            conditional = candidates.compute_probabilities(self.label_coefficients)[1]
            # A node follows even unsure neighbours, and is then unsure itself.
            conditional[candidates.classes == _OTHER] = -1
            best = np.lexsort((-conditional, candidates.nodes))[candidates.starts]
            labels[batch], confidence[batch] = candidates.classes[best], probabilities[best]
        return labels, confidence


def _thin_arcs(arcs: Arcs, node_count: int, link_counts: Ints) -> Arcs:
    """Drop random arcs, until no quantile of the degrees exceeds that of `link_counts`."""
    rng, degrees = np.random.default_rng(0), np.bincount(arcs.sources, minlength=node_count)
    ranks = np.argsort(np.argsort(degrees, kind="stable"))
    limits = np.sort(link_counts)[ranks * len(link_counts) // node_count]
    shuffled = np.lexsort((rng.random(len(arcs.sources)), arcs.sources))
    offsets = shuffled - (np.cumsum(degrees) - degrees)[arcs.sources]
    return arcs.select(offsets < limits[arcs.sources])


def _list_candidates(classes: NodeClasses, arcs: Arcs, node_count: int) -> _Candidates:
    """List the classes of each node's neighbours, the largest classes, and `_OTHER`."""
    priors, labels = classes.priors, classes.labels[arcs.targets]
    defaults = np.argsort(-priors, kind="stable")[:_DEFAULT_CANDIDATE_COUNT]
    defaults = np.append(defaults, [len(classes.names), _OTHER])
    stride = len(priors) - _OTHER
    default_keys = (np.arange(node_count)[:, None] * stride + defaults).ravel()
    keys, inverse = np.unique(
        np.append(arcs.sources * stride + labels, default_keys) - _OTHER, return_inverse=True
    )
    nodes, candidate_classes = keys // stride, keys % stride + _OTHER
    is_other, is_outside = candidate_classes == _OTHER, candidate_classes == len(classes.names)
    starts = np.flatnonzero(is_other)

    def sum_by_candidate(values: Floats) -> Floats:
        return np.bincount(inverse[: len(labels)], values, len(keys))

    def sum_by_node(values: Floats | None) -> Floats:
        return np.bincount(arcs.sources, values, node_count)

    # A neighbour whose confidence is no more than its class's prior carries little information.
    votes = classes.confidence[arcs.targets] - priors[labels]
    votes = np.clip(votes / (1 - priors[labels] + _EPSILON), _MIN_VOTE, 1)
    reliability = -np.expm1(sum_by_node(np.log(1 - votes + _EPSILON))).clip(max=0)
    votes /= reliability[arcs.sources] + 1e-9
    degrees = np.maximum(sum_by_node(None), 1)
    weight_shares = arcs.weights / sum_by_node(arcs.weights)[arcs.sources]
    log_weights = np.log(weight_shares + _EPSILON)
    log_weights -= (sum_by_node(log_weights) / degrees)[arcs.sources]

    own_priors = np.where(is_other, 0, priors[np.maximum(candidate_classes, 0)])
    totals, log_degrees = sum_by_candidate(votes), np.log(degrees)[nodes]
    features = [
        np.log1p(totals / (own_priors + _EPSILON)),  # Votes as draws from a Pólya urn.
        sum_by_candidate(np.log1p(votes / priors[labels])),  # Votes as independent evidence.
        totals,
        totals / degrees[nodes],
        own_priors * sum_by_node(votes)[nodes],
        sum_by_candidate(votes * weight_shares),
        sum_by_candidate(votes * log_weights),
        is_other,
        is_other * log_degrees,
        is_outside,
        is_outside * log_degrees,
        is_outside * totals,
    ]
    own_priors[starts] = 1 - np.add.reduceat(own_priors, starts)
    log_priors = np.log(np.maximum(own_priors, _EPSILON))
    log_priors[own_priors < _EPSILON] = -np.inf
    return _Candidates(
        starts, reliability, nodes, candidate_classes, log_priors, np.column_stack(features)
    )


def _maximize_likelihood(
    candidates: _Candidates, labels: Ints, confidence: Floats, weights: Floats
) -> Floats:
    """Minimise the cross-entropy between each node's `confidence` and its label's probability."""
    nodes, features = candidates.nodes, candidates.features
    own_rows, is_own = candidates.starts.copy(), candidates.classes == labels[nodes]
    own_rows[nodes[is_own]] = np.flatnonzero(is_own)
    # A unit normal prior, centred on the Pólya urn, decides where there are few training nodes.
    prior_mean = np.eye(features.shape[1])[0]
    scales = np.sqrt(1 + weights[nodes] @ features**2)

    def compute_loss(scaled: Floats) -> tuple[float, Floats]:
        deviation = scaled / scales
        probabilities, conditional = candidates.compute_probabilities(prior_mean + deviation)
        own = np.clip(probabilities[own_rows], _EPSILON, 1 - _EPSILON)
        loss = -weights @ (confidence * np.log(own) + (1 - confidence) * np.log1p(-own))
        slopes = weights * (own - confidence) / (own * (1 - own))
        slopes *= candidates.reliability * conditional[own_rows]
        score_gradient = -slopes[nodes] * conditional
        score_gradient[own_rows] += slopes
        return loss + deviation @ deviation / 2, (score_gradient @ features + deviation) / scales

    solution = optimize.minimize(
        compute_loss, 0 * prior_mean, jac=True, method="L-BFGS-B", options={"ftol": 1e-6}
    )
    return prior_mean + solution.x / scales
