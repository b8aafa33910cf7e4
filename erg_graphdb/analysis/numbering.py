"""The numbers of communities: by decreasing size, or continued from an earlier result."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from ..arrays import Floats, Ints, Mask
from ..errors import emit_warning
from ..result import NO_COMMUNITY, Level, Result, encode_communities
from .contingency import compute_adjusted_rand_index, count_label_pairs, find_maximum_matching
from .previous import UNKNOWN, PreviousLevel, parse_numbers

_MIN_JACCARD = 0.1
"""Communities that overlap less than this, on the nodes of both results, are not the same."""
_MIN_CROSS_STRUCTURE_AGREEMENT = 0.5
"""The adjusted Rand index from which levels of different structures are the same level."""


def number_by_size(result: Result) -> Result:
    """Renumber the communities of each level by decreasing size."""

    def renumber_level(level: Level) -> Level:
        codes, names = encode_communities(level.nodes["community"])
        order = np.argsort(-np.bincount(codes[codes >= 0], minlength=len(names)), kind="stable")
        return _rename_communities(level, codes, names, pd.Index(np.argsort(order)), 0)

    return result.replace_levels(map(renumber_level, result.get_levels()))


def continue_numbering(
    result: Result, previous: Sequence[PreviousLevel], seeds: pd.Series | None
) -> Result:
    """Give each community the number of its counterpart in `previous`, or an unused one.

    `seeds` has the community that each node's seed names, or a null. Those keep their names.
    """
    levels = list(result.get_levels())
    matches = _match_levels(levels, previous)
    for index, level in enumerate(levels):
        sentence = "The earlier result has no such level, so these numbers are new."
        if index in matches:
            earlier = previous[matches[index]]
            level = _continue_level(level, earlier, seeds)
            kept_count, shared_count = _count_kept_nodes(level, earlier)
            sentence = (
                f"{kept_count:,} of the {shared_count:,} nodes that the earlier result labelled "
                f"have the same community as in its level {matches[index]}."
            )
        levels[index] = replace(level, finding=f"{level.finding} {sentence}")
    return result.replace_levels(levels)


def _match_levels(levels: Sequence[Level], previous: Sequence[PreviousLevel]) -> dict[int, int]:
    """Pair levels one to one, by structure and then by the adjusted Rand index."""
    scores = np.zeros((len(levels), len(previous)))
    for row, level in enumerate(levels):
        codes = encode_communities(level.nodes["community"])[0]
        is_labelled = level.nodes["community"].notna().to_numpy()
        for column, earlier in enumerate(previous):
            is_shared = is_labelled & (earlier.codes != UNKNOWN)
            if not is_shared.any():
                continue
            new, old = codes[is_shared] + 1, earlier.codes[is_shared] + 1
            counts = count_label_pairs(new, old)[2]
            agreement = compute_adjusted_rand_index(counts, np.bincount(new), np.bincount(old))
            if earlier.structure in (level.structure, None):
                # Squaring prefers one close pair to two loose ones.
                scores[row, column] = 0.01 + max(agreement, 0) ** 2
            elif agreement >= _MIN_CROSS_STRUCTURE_AGREEMENT:
                scores[row, column] = agreement**2
    pairs = zip(*linear_sum_assignment(scores, maximize=True), strict=True)
    return {int(row): int(column) for row, column in pairs if scores[row, column] > 0}


def _continue_level(level: Level, earlier: PreviousLevel, seeds: pd.Series | None) -> Level:
    codes, names = encode_communities(level.nodes["community"])
    seed_names = [] if seeds is None else seeds.dropna().unique()
    is_seeded = names.isin(seed_names)
    if level.structure == "intermixed" and level.nodes["region"].nunique() > 1:
        region = level.nodes["region"].to_numpy(np.int64, na_value=-1)
        # Seeds fix the labels of their regions.
        is_fixed = np.isin(region, [] if seeds is None else region[seeds.notna()])
        codes = _align_regions(codes, earlier.codes, np.where(is_fixed, -1, region))

    # A seed's name is reserved, so the earlier community of that name cannot pass it on.
    is_reserved = earlier.names.astype(str).isin(names[is_seeded].astype(str))
    earlier_numbers = np.where(is_reserved, -1, parse_numbers(earlier.names))
    if (is_text := (earlier_numbers < 0) & ~is_reserved).any():
        emit_warning(
            f"{is_text.sum():,} communities of previous, such as "
            f"{earlier.names[is_text].tolist()[0]!r}, are not numbered 0 or more, so their names "
            "are not kept. Use seed_property to name communities."
        )
    numbers = np.append(earlier_numbers, -1)[_match_communities(codes, earlier.codes, len(names))]
    by_size = np.argsort(-np.bincount(codes[codes >= 0], minlength=len(names)), kind="stable")
    unmatched = by_size[((numbers < 0) & ~is_seeded)[by_size]]
    first_number = max(earlier.next_number, parse_numbers(names[is_seeded]).max(initial=-1) + 1)
    numbers[unmatched] = first_number + np.arange(len(unmatched))
    new_names = pd.Index(numbers).astype(names.dtype).where(~is_seeded, names)
    return _rename_communities(level, codes, names, new_names, earlier.next_number)


def _match_communities(codes: Ints, earlier_codes: Ints, community_count: int) -> Ints:
    """Return the earlier code of each community, or −1, by maximum total overlap."""
    is_shared = earlier_codes != UNKNOWN
    # From here on, code 0 is "in no community".
    new, old, counts = count_label_pairs(codes[is_shared] + 1, earlier_codes[is_shared] + 1)
    unions = np.bincount(new, counts)[new] + np.bincount(old, counts)[old] - counts
    is_eligible = (new > 0) & (old > 0) & (counts >= _MIN_JACCARD * unions)
    is_match = find_maximum_matching(new, old, counts * is_eligible)
    matches = np.full(community_count, -1)
    matches[new[is_match] - 1] = old[is_match] - 1
    return matches


def _align_regions(codes: Ints, earlier_codes: Ints, region: Ints) -> Ints:
    """Permute the labels in each region to agree with the earlier ones; region −1 is fixed."""
    count = int(codes.max()) + 1
    is_shared = (codes >= 0) & (earlier_codes >= 0)
    is_anchor = is_shared & (region < 0) if (is_shared & (region < 0)).any() else is_shared
    shape = (count, int(earlier_codes.max(initial=0)) + 1)

    def count_overlaps(rows: Ints | Mask) -> Floats:
        keys = np.ravel_multi_index((codes[rows], earlier_codes[rows]), shape)
        return np.bincount(keys, minlength=shape[0] * shape[1]).reshape(shape).astype(float)

    # First decide which label continues each earlier community, then permute towards that.
    matched, earlier_matched = linear_sum_assignment(count_overlaps(is_anchor), maximize=True)
    aligned = codes.copy()
    for number, rows in pd.Series(region).groupby(region).indices.items():
        if number != -1:
            scores = np.eye(count) / (2 * count)  # A tie leaves the labels unchanged.
            scores[:, matched] += count_overlaps(rows[is_shared[rows]])[:, earlier_matched]
            permutation = linear_sum_assignment(scores, maximize=True)[1]
            aligned[rows] = np.append(permutation, NO_COMMUNITY)[codes[rows]]
    return aligned


def _rename_communities(
    level: Level, codes: Ints, names: pd.Index, new_names: pd.Index, next_number: int
) -> Level:
    """Put each node whose code is c ≥ 0 in `new_names[c]`, the new name of `names[c]`."""
    community, evidence = level.nodes["community"].copy(), level.community_log_evidence
    community[codes >= 0] = new_names.astype(community.dtype).array.take(codes[codes >= 0])
    if evidence is not None:
        evidence = evidence.reindex(names).set_axis(new_names.to_numpy()).sort_index()
    return replace(
        level,
        nodes=level.nodes.assign(community=community),
        community_log_evidence=evidence,
        next_number=max(next_number, int(parse_numbers(new_names).max(initial=-1)) + 1),
    )


def _count_kept_nodes(level: Level, earlier: PreviousLevel) -> tuple[int, int]:
    """Return how many nodes have an unchanged label, and how many have a label in both."""
    codes, names = encode_communities(level.nodes["community"])
    is_shared = level.nodes["community"].notna().to_numpy() & (earlier.codes != UNKNOWN)
    translation = earlier.names.astype(str).get_indexer(names.astype(str))
    translated = np.append(np.where(translation < 0, UNKNOWN, translation), NO_COMMUNITY)[codes]
    return int(np.sum((translated == earlier.codes) & is_shared)), int(is_shared.sum())
