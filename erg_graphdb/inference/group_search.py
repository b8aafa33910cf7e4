"""The search for small groups: EM around the multilevel search, then mean-field refinement."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats, Ints, Mask
from ..model.group_fit import GroupFit, keep_groups
from ..model.groups import GroupModel
from ..parallel import map_parallel
from .config import SearchConfig
from .group_membership import MIN_GROUP_SIZE, drop_small_groups, refine_members
from .multilevel import (
    Objective,
    WeightedGraph,
    aggregate_graph,
    compact_labels,
    optimize_partition,
)
from .partition import Partition, compare_runs, find_reproduced_nodes, mark_internal_edges

_INITIAL_GROUP_SIZE, _INITIAL_COHESION, _INITIAL_CONFIDENCE = 20, 0.5, 0.9
_MERGE_FACTOR, _MERGE_SIZE_PRIOR = 4, 0.7
_REFINEMENT_TOLERANCE = 0.003
_WIDE_RADIUS_RATIO = 4
# The bound omits the cost of naming a distant member, which offsets the odds of one long edge.
# Those odds grow with the graph, and would pull distant nodes into local groups.
_MAX_LOCAL_ODDS = 60
# Different starts serve as replicates unless their differences cost this fraction of the evidence.
_MAX_DISCOUNT = 0.75
# The probability that a label which no run reproduces is an error of the search.
_UNREPRODUCED_RISK = 0.15


@dataclass(frozen=True)
class GroupLayer:
    """Disjoint groups, with the background fitted to them.

    Attributes:
        confidence: Shape (node_count,). The probability of each label, given the groups.
        runs: The labels of the independent runs that the layer was combined from.
    """

    model: GroupModel
    fit: GroupFit
    confidence: Floats
    log_evidence: float
    runs: tuple[Ints, ...] = ()

    def remove_edges(self, model: GroupModel) -> GroupModel:
        """Return `model` without the edges that more likely arise from these groups."""
        return model.select_edges(model.compute_group_terms(self.fit)[1] <= 1)

    def to_partition(self) -> Partition:
        """Discount the layer's gain by the agreement of its runs."""
        labels = self.fit.labels
        stability = compare_runs(self.model.edges, *self.runs[:2])
        votes = np.mean([find_reproduced_nodes(labels, run) for run in self.runs], axis=0)
        confidence = self.confidence * (1 - _UNREPRODUCED_RISK * (1 - votes))
        return Partition(
            structure="groups",
            labels=labels,
            measure_stability=lambda: stability,
            estimate_confidence=lambda: confidence,
            log_evidence=self.log_evidence - (1 - stability) * self.fit.gains.sum(),
            community_log_evidence=self.fit.log_evidence,
            closure_overlap=max(
                self.model.compute_evidence_without_closure(self.fit) - self.log_evidence, 0
            ),
        )


def search_groups(
    model: GroupModel, config: SearchConfig, rng: np.random.Generator, previous: Ints | None = None
) -> list[Partition]:
    """Return no, one or two partitions into groups; a second holds groups that overlap the first.

    Groups that span the map, such as fraud rings, compete with local groups for their members. They
    are therefore found first, on the long edges, and refined after the local groups. The labels
    `previous`, shape (node_count,), replace one start of the search for local groups.
    """
    layers = _search_layers(model, config, rng, previous)
    partitions = [layer.to_partition() for layer in layers if layer]
    return [each for each in partitions if each.log_evidence >= config.min_log_evidence]


def _search_layers(
    model: GroupModel, config: SearchConfig, rng: np.random.Generator, previous: Ints | None
) -> Sequence[GroupLayer | None]:
    distant = _search_long_edges(model, config, rng)
    local_model = model if distant is None else distant.remove_edges(model)
    local = _search_layer(local_model, config, rng, previous, _MAX_LOCAL_ODDS)
    if distant is None:
        return [local]
    if local is None:
        return [_combine_layers(model, [distant], config, rng)]
    residual = local.remove_edges(model)
    if (overlay := _combine_layers(residual, [distant], config, rng)) is not None:
        # Groups overlap only if their members have about as many edges in local groups as others.
        edges, labels = local.model.edges, local.fit.labels
        degrees = np.bincount(edges[mark_internal_edges(edges, labels)].ravel(), None, len(labels))
        if 2 * degrees[overlay.fit.labels >= 0].mean() > degrees[labels >= 0].mean():
            return _separate_layers(model, local, overlay, config, rng)
    return [_combine_layers(model, [local, distant], config, rng)]


def _separate_layers(
    model: GroupModel,
    local: GroupLayer,
    overlay: GroupLayer,
    config: SearchConfig,
    rng: np.random.Generator,
) -> Sequence[GroupLayer | None]:
    """Complete `overlay` on all edges outside narrow groups; `local` gives up its wide ones."""
    # On a small map, local groups can be about as wide as the overlay's.
    radii = local.fit.radii
    is_narrow = radii < max(np.median(overlay.fit.radii) / 2, _WIDE_RADIUS_RATIO * np.median(radii))
    narrow = replace(local, fit=local.fit.select_groups(is_narrow))
    residual = narrow.remove_edges(model)
    layers = [layer for layer in (_search_layer(residual, config, rng), overlay) if layer]
    if (wide := _combine_layers(residual, layers, config, rng)) is None:
        return [local]
    return [_combine_layers(wide.remove_edges(model), [narrow], config, rng), wide]


def _search_long_edges(
    model: GroupModel, config: SearchConfig, rng: np.random.Generator
) -> GroupLayer | None:
    """Search the edges that are no likelier than between two nodes anywhere on the map."""
    products = np.multiply(*model.expected_degrees.take(model.edges).T)
    is_long = model.terms.null_rates * model.expected_degrees.sum() < products
    if np.count_nonzero(is_long) < MIN_GROUP_SIZE or is_long.all():
        return None
    return _search_layer(model.select_edges(is_long), config, rng)


def _search_layer(
    model: GroupModel,
    config: SearchConfig,
    rng: np.random.Generator,
    previous: Ints | None = None,
    max_odds: float = np.inf,
) -> GroupLayer | None:
    """Run each start and combine them. If they disagree, the best is repeated for its stability."""

    def run_start(start: tuple[float, float] | None, rng: np.random.Generator) -> GroupLayer | None:
        if start is not None:
            state = _maximize_bound(model, *start, max_odds, config.group_iteration_count, rng)
            return state and _refine_layer(*state, 1, rng)
        assert previous is not None
        fit = model.fit_groups(drop_small_groups(previous))
        return _refine_layer(model.fit_background(fit, 4), fit, 1, rng) if len(fit.sizes) else None

    if not len(model.edges):
        return None
    starts = config.group_starts if previous is None else (None, *config.group_starts[1:])
    runs = map_parallel(
        lambda run: run_start(*run), zip(starts, rng.spawn(len(starts)), strict=True)
    )
    found = sorted(
        ((layer, start) for layer, start in zip(runs, starts, strict=True) if layer),
        key=lambda run: -run[0].log_evidence,
    )
    if not found or found[0][0].log_evidence <= 0:
        return None
    layers = [layer for layer, _ in found]
    best, labels = layers[0], [layer.fit.labels for layer in layers]
    max_instability = _MAX_DISCOUNT * best.log_evidence / best.fit.gains.sum()
    if len(labels) == 1 or 1 - compare_runs(model.edges, *labels[:2]) > max_instability:
        replicate = run_start(found[0][1] or config.group_starts[0], rng)
        labels.insert(1, replicate.fit.labels if replicate else np.full(model.node_count, -1))
    return _combine_layers(
        best.model, [replace(best, runs=tuple(labels)), *layers[1:]], config, rng
    )


def _combine_layers(
    model: GroupModel, layers: Sequence[GroupLayer], config: SearchConfig, rng: np.random.Generator
) -> GroupLayer | None:
    """Refine the first of `layers`, with each group of the others that beats what it displaces."""
    fit = layers[0].fit
    labels, values = fit.labels, np.append(fit.shares / fit.sizes, 0)[fit.labels]
    for other in (layer.fit for layer in layers[1:]):
        is_better = other.shares > np.bincount(other.labels + 1, values)[1:]
        is_moved = np.append(is_better, False)[other.labels]
        labels = np.where(is_moved, other.labels + labels.max() + 1, labels)
    fit = model.fit_groups(drop_small_groups(labels))
    layer = _refine_layer(model.fit_background(fit, 2), fit, config.group_refinement_count, rng)
    return layer and replace(layer, runs=layers[0].runs)


def _maximize_bound(
    model: GroupModel,
    size_prior: float,
    count_exponent: float,
    max_odds: float,
    iteration_count: int,
    rng: np.random.Generator,
) -> tuple[GroupModel, GroupFit] | None:
    """Alternate the multilevel search on the EM bound with refits of β and the background.

    Weighting the odds by common neighbours steers the search towards dense groups. `max_odds`
    bounds those of an edge without any, in a group of the initial size. Returns None as soon as no
    group has evidence.
    """
    degrees, cohesion, labels = model.expected_degrees, _INITIAL_COHESION, None
    masses = np.full(model.node_count, _INITIAL_GROUP_SIZE * degrees.mean())
    emphasis = ((1 + model.terms.common_counts.astype(np.float32)) / 2) ** count_exponent
    limits = np.where(
        model.terms.common_counts, np.float32(np.inf), np.float32(max_odds * masses[0])
    )
    objective = Objective(size_prior=size_prior)
    for _ in range(iteration_count):
        odds = np.minimum(model.affinities * emphasis * (cohesion / (1 - cohesion)), limits)
        # Unnamed, the graph is freed as soon as it is aggregated.
        labels = optimize_partition(_build_bound(model, odds, masses), objective, rng, labels)
        masses = np.maximum(np.bincount(labels, degrees), MIN_GROUP_SIZE * degrees.mean())[labels]
        fit = model.fit_groups(drop_small_groups(labels))
        if not len(_drop_weak_groups(fit).sizes):
            return None
        cohesion, model = fit.mean_cohesion, model.fit_background(fit, 2)
    return model, fit


def _refine_layer(
    model: GroupModel, fit: GroupFit, iteration_count: int, rng: np.random.Generator
) -> GroupLayer | None:
    """Move members, merge groups and dissolve weak ones; return the best layer with evidence."""
    best, confidence = None, np.full(model.node_count, _INITIAL_CONFIDENCE)
    for _ in range(iteration_count):
        if not len(fit.sizes):
            break
        labels, confidence = refine_members(model, fit, confidence)
        fit = _drop_weak_groups(_merge_groups(model, model.fit_groups(labels), rng))
        if not len(fit.sizes):
            break
        # The likelihood omits the total rate, so the background must be fitted to these groups.
        model = model.fit_background(fit, 4)
        log_evidence, previous = model.compute_evidence(fit), best.log_evidence if best else -np.inf
        if log_evidence > previous:
            best = GroupLayer(model, fit, confidence, log_evidence)
        if log_evidence < previous + _REFINEMENT_TOLERANCE * abs(log_evidence):
            break
        # Dissolving the weakest groups frees their members for better ones.
        fit = fit.select_groups(fit.shares > 0)
    return best


def _drop_weak_groups(fit: GroupFit) -> GroupFit:
    while len(fit.sizes) and fit.log_evidence.min() <= 0:
        fit = fit.select_groups(fit.log_evidence > 0)
    return fit


def _merge_groups(model: GroupModel, fit: GroupFit, rng: np.random.Generator) -> GroupFit:
    """Propose unions of groups from a bound that is tight for larger ones; keep those that gain."""
    if (count := len(fit.sizes)) < 2:
        return fit
    masses = _MERGE_FACTOR * np.append(fit.masses, fit.masses.mean())[fit.labels]
    odds = model.affinities * (fit.mean_cohesion / (1 - fit.mean_cohesion))
    graph = _build_bound(model, odds, masses, fit.labels >= 0)
    graph = aggregate_graph(graph, np.where(fit.labels < 0, count, fit.labels).astype(np.int32))
    unions = optimize_partition(graph, Objective(size_prior=_MERGE_SIZE_PRIOR), rng)[:count]
    unions = keep_groups(unions, np.bincount(unions) > 1)
    merged = model.fit_groups(np.append(unions, np.int32(-1))[fit.labels])
    separate = np.bincount(unions + 1, fit.gains - fit.costs + fit.ordering_gain)[1:]
    is_merged = np.append(merged.gains - merged.costs + fit.ordering_gain > separate, False)[unions]
    if not is_merged.any():
        return fit
    targets = compact_labels(np.where(is_merged, unions, count + np.arange(count)))
    return model.fit_groups(np.append(targets, np.int32(-1))[fit.labels])


def _build_bound(
    model: GroupModel, odds: Floats, masses: Floats, is_included: Mask | None = None
) -> WeightedGraph:
    """Return the EM bound that is tight where each node's group has the given mass.

    With odds s and responsibility q, an edge inside group c adds q log(s / Θ_c) + H(q).
    """
    edges = model.edges
    if is_included is not None:
        mask = np.logical_and(*is_included.take(edges).T)
        edges, odds = edges.compress(mask, 0), odds[mask]
    scales = np.multiply(*np.sqrt(masses, dtype=np.float32).take(edges).T)
    responsibilities = odds / (odds + scales)
    gains = np.log(1 + odds / scales) + responsibilities * np.log(scales)
    return WeightedGraph.from_edges(edges, gains, model.expected_degrees, responsibilities)
