"""Choosing levels among candidate partitions, by their evidence given each other."""

from collections.abc import Sequence

import numpy as np

from .config import SearchConfig
from .partition import EvidenceScorer, Partition


def select_levels(
    scorer: EvidenceScorer,
    candidates: Sequence[Partition],
    groups: Sequence[Partition],
    config: SearchConfig,
) -> list[Partition]:
    """Return the partitions that add evidence, in the order of `sort_levels`.

    Args:
        scorer: Computes the evidence for `candidates`, which is stored in those that are returned.
        candidates: Intermixed and territorial partitions.
        groups: Partitions into groups, whose evidence over the null model is known.
        config: The limits on the levels.
    """
    # By the chain rule, groups and another partition together have E(groups) + E(other | groups).
    context: list[Partition] = []
    best, evidence = find_best_partition(scorer, candidates, context)
    for layer in groups:
        other, conditional_evidence = find_best_partition(scorer, candidates, [*context, layer])
        # The estimates are noisy, so the groups must keep half of their evidence.
        if (layer.log_evidence + layer.closure_overlap) / 2 + conditional_evidence > evidence:
            context.append(layer)
            best, evidence = other, conditional_evidence
    if best is None or evidence < config.min_log_evidence:
        return sort_levels(context)

    def compute_marginal_evidence(partition: Partition, threshold: float = -np.inf) -> float:
        others = [other for other in selected if other is not partition]
        evidence = scorer.compute_evidence(partition, context + others, threshold)
        # A union of finer territories has their borders. It counts if it picks the stronger ones.
        is_union = partition.structure == "territorial" and any(
            other.structure == "territorial" and other.effective_count > partition.effective_count
            for other in others
        )
        if is_union and scorer.compute_gain_ratio(partition, context + others) > config.union_ratio:
            return max(evidence, scorer.compute_evidence(partition, context, threshold))
        return evidence

    selected = [best]
    for candidate in sort_levels(candidates):
        is_distinct = all(are_distinct(candidate, other, config) for other in selected)
        if is_distinct and compute_marginal_evidence(candidate, 0) > 0:
            selected.append(candidate)

    while len(selected) > 1:
        marginal_evidence = [compute_marginal_evidence(partition) for partition in selected]
        if (
            min(marginal_evidence) >= config.min_log_evidence
            and len(context + selected) <= config.max_level_count
        ):
            break
        del selected[marginal_evidence.index(min(marginal_evidence))]
    for partition in selected:
        partition.log_evidence = scorer.compute_evidence(partition, context)
        partition.rivals = [
            other
            for other in (*candidates, *partition.rivals)
            if _is_rival(scorer, partition, other, context, config)
        ]
    return sort_levels(context + selected)


def _is_rival(
    scorer: EvidenceScorer,
    level: Partition,
    other: Partition,
    context: Sequence[Partition],
    config: SearchConfig,
) -> bool:
    """Return whether `other` is finer than `level`, and a close call to be reported instead."""
    if other.structure != level.structure or other.effective_count <= level.effective_count:
        return False
    if level.structure == "intermixed":
        # Propagation gains about its cost even by chance, so the totals are compared.
        threshold = (1 - config.evidence_tolerance) * level.log_evidence
        # A clearly better fit that one restart missed may be found again by another.
        bounds = [scorer.compute_evidence(each, context, np.inf) for each in (level, other)]
        is_close = (
            bounds[1] > bounds[0] / config.close_gain_ratio
            or scorer.compute_evidence(other, context, threshold) > threshold
        )
    else:
        is_close = scorer.compute_gain_ratio(other, [*context, level]) > config.close_gain_ratio
    return is_close and (
        scorer.compute_gain_ratio(level, [*context, other]) < config.close_gain_ratio
        or scorer.compute_gain_ratio(level, context) < 1 / config.close_gain_ratio
    )


def find_best_partition(
    scorer: EvidenceScorer, candidates: Sequence[Partition], context: Sequence[Partition]
) -> tuple[Partition | None, float]:
    """Return the candidate with the most evidence and that evidence, or else None and 0."""
    best, max_evidence = None, 0.0
    for candidate in candidates:
        if (evidence := scorer.compute_evidence(candidate, context, max_evidence)) > max_evidence:
            best, max_evidence = candidate, evidence
    return best, max_evidence


def sort_levels(partitions: Sequence[Partition]) -> list[Partition]:
    """Sort intermixed partitions first, and otherwise coarsest first."""
    return sorted(
        partitions, key=lambda each: (each.structure != "intermixed", each.effective_count)
    )


def are_distinct(first: Partition, second: Partition, config: SearchConfig) -> bool:
    low, high = sorted((first.effective_count, second.effective_count))
    return first.structure != second.structure or high >= config.min_count_ratio * low
