"""The report's sentences. They are for readers who do not know the method."""

import math
from typing import Any

import numpy as np

from ..result import NO_COMMUNITY, Result
from ..space import Space

CONFIDENCE_THRESHOLD = 0.9
# Kass and Raftery (1995) call a Bayes factor above 150 very strong.
_STRONG_LOG_EVIDENCE = 5.0
_NOUNS = {
    "intermixed": ("intermixed community", "intermixed communities"),
    "groups": ("group", "groups"),
    "territorial": ("territory", "territories"),
}
_EXPLANATIONS = {
    "intermixed": "These communities share the same area. Their members link to each other more "
    "than to outsiders who are just as close.",
    "groups": "The members of a group link to each other far more than their distances and their "
    "numbers of links predict.",
    "territorial": "Each territory is an area whose nodes link mostly to each other.",
}


def format_community_count(result: Result) -> str:
    """Return the count and kind of communities, such as "12 territories"."""
    if result.structure == "none":
        return "no communities"
    count = result.community_count
    return f"{count:,} {_NOUNS[result.structure][count != 1]}"


def format_headline(result: Result) -> str:
    if result.configuration.get("communities") == 1:
        return "One community, as asked"
    if result.fit.get("largest_component_share", 1) < 0.5:
        return "No labelling holds across this network"
    if not has_communities(result):
        return "No communities found"
    headline = format_community_count(result)
    if _compute_largest_region_fraction(result) < 0.5:
        return f"{headline}, comparable only locally"
    return headline


def has_communities(result: Result) -> bool:
    """Whether the level divides the nodes: one group among ungrouped nodes counts."""
    part_count = result.nodes["community"].nunique()
    return result.structure != "none" and part_count > 1


def explain_structure(result: Result) -> str:
    """Return what the level's communities are, or detection's finding if there are none."""
    if not has_communities(result):
        return result.finding
    explanation = _EXPLANATIONS[result.structure]
    if count := int(result.nodes["community"].isin([NO_COMMUNITY]).sum()):
        explanation += f" {count:,} of the {len(result.nodes):,} nodes are in none."
    return explanation


def list_trust_indicators(result: Result) -> list[tuple[str, str, str]]:
    """Return the value, name and explanation of each figure that says how reliable a level is."""
    if not has_communities(result):
        return []
    level, confidence = result.get_levels()[result.level], result.nodes["confidence"].dropna()
    indicators = []
    if len(confidence):
        explanation = (
            f"They have at least a {CONFIDENCE_THRESHOLD:.0%} chance of being placed correctly."
        )
        fraction = (confidence >= CONFIDENCE_THRESHOLD).mean()
        indicators.append((format_percent(fraction), "of nodes are sure", explanation))
    if math.isfinite(level.stability):
        explanation = "Agreement between independent runs: 1 is identical, 0 is unrelated."
        indicators.append((f"{level.stability:.2f}", "repeatability", explanation))
    if math.isfinite(level.log_evidence):
        indicators.append(_describe_evidence(level.log_evidence))
    if (fraction := _compute_largest_region_fraction(result)) < 0.99:
        explanation = "Elsewhere on the map, the same number may mean another community."
        indicators.append((format_percent(fraction), "of nodes are comparable", explanation))
    return indicators


def list_cautions(result: Result) -> list[str]:
    nodes, cautions = result.nodes, []
    if not result.did_converge:
        cautions.append("The search stopped before it converged, so another run may differ.")
    is_labelled = nodes["community"].notna().to_numpy()
    if count := np.count_nonzero(~is_labelled):
        cautions.append(
            f"{count:,} of {len(nodes):,} nodes have no label: they have no location and no links "
            "to place them by, or were added after the run."
        )
    if count := np.count_nonzero(is_labelled & ~result.graph.located):
        cautions.append(
            f"{count:,} of {len(nodes):,} nodes have no location, so their links alone gave them a "
            "label. The search finds them, but they are not on the map or in the totals of links."
        )
    if result.misplaced is not None:
        cautions.append(
            f"{len(result.misplaced):,} of {len(nodes):,} nodes may have wrong coordinates: their "
            "links all lead to one distant place, so the analysis assumed that they are there."
        )
    if nodes["confidence"].isna().all():
        cautions.append("This run did not save its confidence, so the report cannot show it.")
    return cautions


def describe_value(row: dict[str, Any]) -> str:
    """Describe an over-represented value: a row of `Result.describe_communities`."""
    shares = f"{format_percent(row['share'])}; {format_percent(row['overall_share'])} overall"
    return f"{row['column']}: {row['value']} ({shares})"


def describe_space(space: Space) -> str:
    if space.kind == "sphere":
        return "on the globe"
    if space.kind == "torus":
        return f"on a {space.dimension}-D torus"
    return {1: "on a line", 2: "in the plane"}.get(space.dimension, f"in {space.dimension}-D")


def format_distance_unit(space: Space) -> str:
    return " (km)" if space.kind == "sphere" else ""


def format_percent(fraction: float) -> str:
    """Format a fraction, reserving 0% and 100% for exactly 0 and 1.

    >>> [format_percent(fraction) for fraction in (0.5, 0.9999, 1, 0.002)]
    ['50%', '99.9%', '100%', 'under 1%']
    """
    if 0 < fraction < 0.01:
        return "under 1%"
    return f"{min(fraction, 0.999):.1%}" if 0.99 < fraction < 1 else f"{fraction:.0%}"


def _describe_evidence(log_evidence: float) -> tuple[str, str, str]:
    if log_evidence <= 0:
        return "No", "evidence", "Distance and numbers of links explain the network as well."
    return (
        "Strong" if log_evidence >= _STRONG_LOG_EVIDENCE else "Weak",
        "evidence",
        "These communities explain the links better than distance and numbers of links alone.",
    )


def _compute_largest_region_fraction(result: Result) -> float:
    """1 if the run has no regions. Only intermixed labels depend on their region."""
    fractions = result.nodes["region"].value_counts(normalize=True)
    return float(fractions.iloc[0]) if len(fractions) and result.structure == "intermixed" else 1.0
