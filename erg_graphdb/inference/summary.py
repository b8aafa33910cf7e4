"""The status of each cell, and the summary text of a level."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..arrays import Floats, Mask
from ..spatial.common_neighbors import DetectionInput
from .labeling import Labeling

CONFIDENCE_THRESHOLD = 0.9
NOT_CONVERGED = "Belief propagation did not converge, so the labels are less certain than stated."
_TERRITORIAL_HINT = (
    'For regions with or without evidence, use structure="territorial" (--structure territorial).'
)
_MIN_GOOD_CELL_CONFIDENCE = 0.8
_SIGNIFICANT_Z_SCORE = 4
_CELL_REASONS = ("evidence agrees", "evidence is weak or conflicts", "no sure seam to another cell")


def classify_cells(level: Labeling, confidence: Floats) -> tuple[Mask, np.ndarray]:
    """Return whether each cell is good, and the reason."""
    cell, region = level.cell, level.region
    if level.structure == "none":
        return np.ones(len(region), bool), np.full(len(region), "one community")
    agrees = np.bincount(cell, confidence) >= _MIN_GOOD_CELL_CONFIDENCE * np.bincount(cell)
    is_alone = (np.bincount(region)[region] == 1) & (len(region) > 1)
    return agrees & ~is_alone, np.array(_CELL_REASONS)[np.where(agrees, 2 * is_alone, 1)]


def describe_level(
    level: Labeling,
    first: Labeling,
    confidence: Floats,
    data: DetectionInput,
    is_seeded: Mask,
    options: Mapping[str, Any],
) -> str:
    """Return the finding of `level`, which is `first` or one of its finer levels.

    `confidence` is in the level's node order, and `is_seeded` in the order of `data.graph`.
    """
    if level.structure == "none":
        sentences = list(_describe_null_result(first, options))
    else:
        sentences = [
            *_describe_communities(level, confidence, is_seeded[level.rows]),
            *_describe_limits(level, data, options),
        ]
    if first.misplaced is not None:
        count = len(first.misplaced)
        nodes = "1 node lies" if count == 1 else f"{count:,} nodes lie"
        sentences.append(
            f"{nodes} far from the one place that the links lead to, which the fit used instead."
        )
    if level is first and first.finer_levels:
        others = (f"{_count_communities(each):,} {_get_noun(each)}" for each in first.finer_levels)
        sentences.append(f"Further levels hold {', '.join(others)}.")
    structures = {first.structure} | {each.structure for each in first.finer_levels}
    if level is first and structures == {"groups"} and options.get("structure") == "auto":
        sentences.append(_TERRITORIAL_HINT)
    return " ".join(sentences)


def describe_unlocated_nodes(confidence: Floats) -> str:
    """Describe the unlocated nodes that have no seed; `confidence` is NaN for an unlabelled one."""
    is_labelled, sentences = ~np.isnan(confidence), []
    if is_labelled.any():
        noun = "nodes that have no location and were labelled from their links"
        sentences.append(_describe_confidence(confidence[is_labelled], noun))
    if count := np.count_nonzero(~is_labelled):
        sentences.append(
            f"{count:,} nodes have no location and no path to a labelled node, and so no label."
        )
    return " ".join(sentences)


def describe_contradicted_seeds(contradicted_count: int, seed_count: int) -> str:
    """Return the finding's sentence on the supplied labels."""
    if not contradicted_count:
        return f"The links contradict none of the {seed_count:,} seeds."
    return (
        f"The links contradict {contradicted_count:,} of the {seed_count:,} seeds, which are kept "
        "and listed in contradicted_seeds."
    )


def _describe_null_result(level: Labeling, options: Mapping[str, Any]) -> Iterator[str]:
    if level.kernels.empty:
        yield "The graph has no edges, so no communities: every node is in community 0."
        return
    if options["communities"] == 1:
        yield "One community, as asked."
        return
    nouns = {"intermixed": "intermixed communities", "groups": "groups"}
    noun = nouns.get(options.get("structure", "auto"), "communities")
    z_score = level.fit["triangle_z_score"]
    if z_score < -_SIGNIFICANT_Z_SCORE:
        yield (
            f"The links avoid closing triangles (z = {z_score:.0f}), as in a grid, or in a "
            "disassortative graph, whose nodes link to the other kind. No assortative "
            f"{noun} were found: every node is in community 0."
        )
    else:
        yield f"No {noun} beyond what distance and degree explain: every node is in community 0."
    if z_score > _SIGNIFICANT_Z_SCORE:
        yield (
            f"There are more triangles than those explain (z = {z_score:.0f}), but no reproducible "
            "partition accounts for them, as happens with triadic closure or noisy coordinates."
        )
    yield _TERRITORIAL_HINT


def _describe_communities(level: Labeling, confidence: Floats, is_seeded: Mask) -> Iterator[str]:
    count, is_member = _count_communities(level), level.labels >= 0
    if level.structure == "groups":
        sizes = np.bincount(level.labels[is_member])
        size_range = " to ".join(f"{size:,}" for size in sorted({sizes.min(), sizes.max()}))
        yield (
            f"Found {count:,} {'group' if count == 1 else 'groups'} of {size_range} nodes, linked "
            "more than distance and triadic closure explain. "
            f"Members are {_format_percent(is_member.mean())} of the nodes."
        )
    elif count == 1:
        yield "Every node went to one community: the links support no more."
        return
    elif level.structure == "intermixed":
        yield f"Found {count:,} intermixed communities: they share the same ground."
    else:
        yield f"Found {count:,} territorial communities: each holds its own ground."
        verb = "are" if level.log_evidence > 0 else "are not"
        yield f"Their borders {verb} stronger than distance explains."
    noun = "nodes" if is_member.all() else "members"
    if len(inferred := confidence[is_member & ~is_seeded]):
        yield _describe_confidence(inferred, f"{noun} without a seed" if is_seeded.any() else noun)


def _describe_confidence(confidence: Floats, noun: str) -> str:
    return (
        f"{_format_percent(np.mean(confidence >= CONFIDENCE_THRESHOLD))} of the "
        f"{len(confidence):,} {noun} have confidence {CONFIDENCE_THRESHOLD} or more."
    )


def _describe_limits(
    level: Labeling, data: DetectionInput, options: Mapping[str, Any]
) -> Iterator[str]:
    graph = data.graph
    count, region_sizes = _count_communities(level), np.bincount(level.region[level.cell])
    if (largest := region_sizes.max() / len(level.cell)) < 0.99:
        yield (
            f"But labels can be compared only within a region: there are {len(region_sizes):,}, "
            f"and the largest holds {_format_percent(largest)} of the nodes. "
            "Between them, the match of labels is a guess."
        )
    if (requested := options["communities"]) not in (None, count):
        reason = "the links support no more"
        if count > requested:
            reason = "each must be connected, and the graph has that many components"
        yield f"The count is {count:,}, not the {requested:,} asked for, because {reason}."
    if level.structure == "intermixed" and level.log_evidence <= 0:
        yield "Distance and degree explain the links as well as these communities do."
    if graph.edge_count and count > 1:
        if not np.not_equal(*level.to_row_order(level.labels)[graph.edges.T]).any():
            yield "No link joins two communities: they are only the graph's connected components."
        if isolated_count := np.count_nonzero(graph.degrees == 0):
            outcome = "labels that are guesses" if level.structure == "intermixed" else "no label"
            links = "links" if graph is data.full_graph else "links to a located node"
            yield f"{isolated_count:,} of the nodes have no {links}, and so have {outcome}."
    if not level.converged:
        yield NOT_CONVERGED


def _count_communities(level: Labeling) -> int:
    return int(np.count_nonzero(np.bincount(level.labels + np.intp(1))[1:]))


def _get_noun(level: Labeling) -> str:
    return {"groups": "groups", "territorial": "territories"}.get(
        level.structure, "intermixed communities"
    )


def _format_percent(fraction: float) -> str:
    """Round down, so that 100% means all."""
    return f"{int(fraction * 100)}%"
