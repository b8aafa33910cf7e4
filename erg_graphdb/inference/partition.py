"""A candidate partition, and the one measure by which candidates are compared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from ..arrays import Floats, Ints, Mask
from ..model.evidence import PairSample, compute_code_length, is_unbalanced, list_earlier_members
from ..result import Structure
from ..spatial.pair_codes import MIN_POOLED_CODE
from ..spatial.sampling import take_subsample
from .belief_propagation import compute_posterior
from .solution import Solution

_MAX_UNRESOLVED_RATIO = 1.5
# The gain and the cost of a partition, by context.
type _Scores = dict[tuple[Partition, ...], tuple[float, float]]


@dataclass(eq=False, kw_only=True)
class Partition:
    """Labels of the nodes in spatial order; −1 is no community.

    Attributes:
        measure_stability: Runs the search again, and returns `compare_runs` of the two.
        solution: The posterior, for labels from belief propagation.
        estimate_confidence: For other labels: returns the probability that each one is right.
        run_replicate: Except for groups: returns the labels of an independent search.
        replicates: The labels of other runs that are as good.
        outline: For territories: returns their areas on the map, without the nodes that belong to
            another territory than their surroundings. Evidence for those areas counts too.
        rivals: Finer partitions that another run could report instead.
        log_evidence: The evidence for the partition, once it is known.
        community_log_evidence: For groups: the evidence for each.
        closure_overlap: For groups: the further evidence against a null model without closure.
    """

    structure: Structure
    labels: Ints
    measure_stability: Callable[[], float]
    solution: Solution | None = None
    estimate_confidence: Callable[[], Floats] | None = None
    run_replicate: Callable[[np.random.Generator], Ints] | None = None
    replicates: Sequence[Ints] = ()
    outline: Callable[[], Partition] | None = None
    rivals: Sequence[Partition] = ()
    log_evidence: float = np.nan
    community_log_evidence: Floats | None = field(default=None, repr=False)
    closure_overlap: float = 0.0

    @cached_property
    def stability(self) -> float:
        return self.measure_stability()

    @cached_property
    def community_count(self) -> int:
        return int(np.count_nonzero(np.bincount(self.labels + 1)[1:]))

    @cached_property
    def effective_count(self) -> float:
        return compute_effective_count(self.labels)

    @cached_property
    def earlier_members(self) -> Ints:
        return list_earlier_members(self.labels)


class EvidenceScorer:
    """Computes log evidence = stability × log-likelihood ratio − description length, in nats.

    A search can fit any departure from the null model, such as closure or noise in the positions,
    but fits it differently in each run. Only the fraction that a second run reproduces is counted.
    """

    def __init__(self, sample: PairSample) -> None:
        self.sample, self.pair_index = sample, sample.null_model.pair_index
        self._scores: WeakKeyDictionary[Partition, _Scores] = WeakKeyDictionary()
        self._long_edge_shares: WeakKeyDictionary[Partition, float] = WeakKeyDictionary()
        self._posteriors: WeakKeyDictionary[Partition, tuple[Floats, float]] = WeakKeyDictionary()

    def compute_evidence(
        self, partition: Partition, context: Sequence[Partition] = (), threshold: float = -np.inf
    ) -> float:
        """Return the evidence for `partition` given `context`.

        If it cannot exceed `threshold`, an upper bound is returned, which needs no second run.
        """
        gain, cost = self._get_scores(partition, context)
        evidence = gain - cost
        if gain > 0 and evidence > threshold:
            evidence = max(partition.stability, 0) * gain - cost
        if gain > 0 and partition.outline is not None:
            evidence = max(evidence, self.compute_evidence(partition.outline(), context, threshold))
        return evidence

    def compute_gain_ratio(self, partition: Partition, context: Sequence[Partition]) -> float:
        """Return the gain over the description length; chance keeps it well below 1."""
        gain, cost = self._get_scores(partition, context)
        return gain / cost

    def _get_scores(
        self, partition: Partition, context: Sequence[Partition]
    ) -> tuple[float, float]:
        """Return the gain and the cost of `partition` given `context`, which are cached."""
        scores, key = self._scores.setdefault(partition, {}), tuple(context)
        if key not in scores:
            scores[key] = (
                self.compute_gain(partition, context),
                self.compute_cost(partition, context),
            )
        return scores[key]

    def compute_gain(self, partition: Partition, context: Sequence[Partition] = ()) -> float:
        """Return the expected log-likelihood ratio of `partition` given `context`.

        Pairs inside groups are omitted: the groups explain them, and few of their non-edges are in
        the sample. For territories so are pairs at one position, which no border can separate.
        """
        sample, labels, coassignment = (
            self.sample,
            partition.labels,
            self._get_posterior(partition)[0],
        )
        strata = [other.labels for other in context if other.structure != "groups"]
        masks = [
            ~sample.compare_labels(each.labels) for each in context if each.structure == "groups"
        ]
        if partition.solution is None and self.pair_index.has_shared_positions:
            masks.append(sample.is_between_sites)
        if masks:
            mask = np.logical_and.reduce(masks)
            sample, coassignment = sample.select_pairs(mask), coassignment[mask]
        gain = sample.compute_log_likelihood_ratio(labels, coassignment, strata)
        if partition.solution is None or sample.resolved_pairs is None:
            return gain
        # Labels can stand for the unknown positions inside a site. Real communities also show
        # between distant sites, so the gain per edge there bounds the whole.
        resolved, mask = sample.resolved_pairs
        resolved_gain = resolved.compute_log_likelihood_ratio(labels, coassignment[mask], strata)
        edge_ratio = sample.is_edge.sum() / resolved.is_edge.sum()
        return min(gain, resolved_gain * (1 + _MAX_UNRESOLVED_RATIO * (edge_ratio - 1)))

    def measure_long_edge_share(self, partition: Partition) -> float:
        """Return the fraction of the gain in the bands of the longest quarter of the edges."""
        if partition not in self._long_edge_shares:
            sample, coassignment = self.sample, self._get_posterior(partition)[0]
            mask = sample.bands >= np.quantile(sample.bands[sample.is_edge], 0.75)
            gain = sample.select_pairs(mask).compute_log_likelihood_ratio(
                partition.labels, coassignment[mask]
            )
            self._long_edge_shares[partition] = gain / max(self._get_scores(partition, ())[0], 1e-9)
        return self._long_edge_shares[partition]

    def compute_cost(self, partition: Partition, context: Sequence[Partition] = ()) -> float:
        """Return the description length of `partition` given the map and `context`."""
        labels, nodes = partition.labels + 1, take_subsample(np.arange(len(partition.labels)))
        predictors = [other.earlier_members for other in context]
        solution = partition.solution
        if solution is None or solution.prior.spatial_weight:
            predictors[:0] = self._map_predictors
        compression, classes = 1.0, np.zeros(len(labels), np.intp)
        if predictors or is_unbalanced(partition.labels):
            entropy = compute_code_length(labels, nodes, classes)
            # The gain is conditional on degrees, so the code may use them too.
            classes = self._degree_classes if is_unbalanced(partition.labels) else classes
            compression = compute_code_length(labels, nodes, classes, predictors) / (
                entropy + 1e-12
            )
        # The proportion of each community is stated to the precision that its size supports.
        parameter_cost = np.log(len(labels)) + np.log1p(np.bincount(labels)[1:]).sum() / 2
        return float(self._get_posterior(partition)[1] * compression + parameter_cost)

    @cached_property
    def _degree_classes(self) -> Ints:
        degrees = np.bincount(self.pair_index.edges.ravel(), minlength=self.pair_index.node_count)
        return np.quantile(take_subsample(degrees), np.arange(1, 6) / 6).searchsorted(degrees)

    @cached_property
    def _map_predictors(self) -> tuple[Ints, Ints]:
        """The recent nodes in spatial order, and the earlier ones among the nearest neighbours."""
        neighbors = self.pair_index.nearest_neighbors
        nodes = np.arange(len(neighbors), dtype=np.int32)[:, None]
        recent = np.maximum(nodes - 2 ** np.arange(8, dtype=np.int32), -1)
        earlier = np.where(neighbors < nodes, neighbors, -1)
        fallback = np.where(earlier.max(axis=1) < 0, recent[:, 0], -1)
        return recent, np.column_stack([earlier, fallback])

    def _get_posterior(self, partition: Partition) -> tuple[Floats, float]:
        """Return each sampled pair's coassignment, and the divergence from independent labels."""
        if partition not in self._posteriors:
            if partition.solution is None:
                sizes = np.bincount(partition.labels + 1)
                divergence = float(-sizes @ np.log(np.maximum(sizes, 1) / len(partition.labels)))
                coassignment = self.sample.compare_labels(partition.labels).astype(np.float32)
            else:
                coassignment, divergence = self._summarize_solution(partition.solution)
            self._posteriors[partition] = coassignment, float(divergence)
        return self._posteriors[partition]

    def _summarize_solution(self, solution: Solution) -> tuple[Floats, float]:
        """Use the Bethe approximation: divergence = expected log-likelihood ratio − log Z."""
        sample, markov_field = self.sample, solution.field
        coassignment, log_partition = compute_posterior(
            markov_field, solution.beliefs, sample.nodes
        )
        indptr = markov_field.pairs.indptr
        is_sampled = np.zeros(len(indptr) - 1, bool)
        is_sampled[sample.nodes] = True
        entries = np.flatnonzero(np.repeat(is_sampled, np.diff(indptr)))
        entries = entries[markov_field.pairs.codes[entries] < MIN_POOLED_CODE]
        energy = (
            np.sum(coassignment[entries] * np.log(markov_field.ratios[entries]), dtype=float) / 2
        )
        marginals = solution.beliefs.marginals[sample.nodes].astype(float)
        prior = markov_field.prior[sample.nodes % len(markov_field.prior)]
        log_proportions = np.log(marginals.mean(axis=0))
        bethe = energy - log_partition + np.sum(marginals * (np.log(prior) - log_proportions))
        # Correlations only add to the divergence of the marginals.
        mean_field = np.sum(marginals * (np.log(marginals) - log_proportions))
        return coassignment[sample.entries], max(bethe, mean_field) * sample.scale


def compute_effective_count(labels: Ints) -> float:
    """Return one over the probability that two random nodes share a community."""
    sizes = np.bincount(labels + 1)[1:].astype(float)
    return float(len(labels) ** 2 / max(sizes @ sizes, 1))


def mark_internal_edges(edges: Ints, labels: Ints) -> Mask:
    """Return which of `edges` are inside a community."""
    source, target = labels.take(edges).T
    return (source == target) & (source >= 0)


def compare_runs(
    edges: Ints, labels: Ints, other_labels: Ints, edge_counts: Floats | None = None
) -> float:
    """Return Cohen's kappa between two runs, on which of `edges` are inside a community.

    `edge_counts` has the number of edges that each row of `edges` stands for; by default 1.
    """
    is_internal, is_reproduced = (
        mark_internal_edges(edges, each) for each in (labels, other_labels)
    )
    first, second, disagreement = (
        np.average(each, weights=edge_counts)
        for each in (is_internal, is_reproduced, is_internal != is_reproduced)
    )
    total = len(edges) if edge_counts is None else edge_counts.sum()
    return float(1 - disagreement / (first + second - 2 * first * second + 1 / total))


def find_reproduced_nodes(labels: Ints, other_labels: Ints) -> Floats:
    """Return 1 for a node whose communities in two runs are each other's best match, else 0."""
    width = int(other_labels.max()) + 2
    keys = (labels.astype(np.int64) + 1) * width + other_labels + 1
    cells, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    is_best = np.ones(len(cells), bool)
    for side in divmod(cells, width):
        maxima = np.zeros(side.max() + 1, counts.dtype)
        np.maximum.at(maxima, side, counts)
        is_best &= counts == maxima[side]
    return is_best[inverse].astype(float)
