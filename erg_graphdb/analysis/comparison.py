"""Comparison of two detection results: matches, splits, merges and moved nodes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Ints, Mask
from ..errors import InputError
from ..result import Result, encode_communities
from .contingency import compute_adjusted_rand_index, count_label_pairs, find_maximum_matching

_MIN_PART_FRACTION = 0.1
"""A part smaller than this fraction of a community counts as moved nodes, not a split or merge."""


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The differences between two results. Counts cover the nodes that are in both.

    `matches`, `splits` and `merges` have the columns `first, second` (a community of each
    result), `shared_count, first_size, second_size, jaccard`.
    """

    matches: pd.DataFrame
    """The one-to-one pairing of communities that keeps the most nodes together."""
    splits: pd.DataFrame
    """One row per part of each `first` community that became two or more `second` communities."""
    merges: pd.DataFrame
    """One row per part of each `second` community that two or more `first` communities formed."""
    moved_nodes: pd.DataFrame
    """`id, first, second`: nodes whose change of community is not a match, split or merge."""
    added_nodes: pd.Index
    """Ids that are only in the second result."""
    removed_nodes: pd.Index
    """Ids that are only in the first result."""
    shared_node_count: int
    """The number of ids that are in both."""
    adjusted_rand_index: float
    """1 for identical partitions of the shared nodes, and about 0 for unrelated ones."""

    def summary(self) -> dict[str, Any]:
        """Return the counts and the adjusted Rand index as JSON values."""
        return {
            "shared_node_count": self.shared_node_count,
            "added_node_count": len(self.added_nodes),
            "removed_node_count": len(self.removed_nodes),
            "moved_node_count": len(self.moved_nodes),
            "match_count": len(self.matches),
            "split_count": self.splits["first"].nunique(),
            "merge_count": self.merges["second"].nunique(),
            "adjusted_rand_index": self.adjusted_rand_index,
        }

    def __repr__(self) -> str:
        return (
            "Nodes: {shared_node_count:,} in both results, of which {moved_node_count:,} moved; "
            "{added_node_count:,} added; {removed_node_count:,} removed.\n"
            "Communities: {match_count:,} matched, {split_count:,} split, {merge_count:,} formed "
            "by merging. Adjusted Rand index: {adjusted_rand_index:.3f}."
        ).format(**self.summary())


def compare_results(first: Result | pd.DataFrame, second: Result | pd.DataFrame) -> Comparison:
    """Compare two results by node id. Community numbers need not correspond.

    A community splits if two or more later communities each take a tenth of its nodes, and have
    most of their own nodes from it. A merge is the reverse.

    Args:
        first: The earlier result, at its selected level, or a table with `id` and `community`.
        second: The later one. Nodes may have been added or removed.

    Raises:
        InputError: A table lacks a column or repeats an id, or no id is in both.

    >>> before = pd.DataFrame({"id": range(6), "community": [0, 0, 0, 1, 1, 1]})
    >>> after = pd.DataFrame({"id": range(1, 7), "community": [7, 7, 7, 5, 5, 5]})
    >>> compare_results(before, after).moved_nodes
       id  first  second
    0   3      1       7
    """
    before, after = get_labels(first, "first"), get_labels(second, "second")
    before.index, after.index = unify_id_types(before.index, after.index)
    is_shared = before.index.isin(after.index)
    if not is_shared.any():
        raise InputError("The two results have no node id in common.")
    added, removed = after.index[~after.index.isin(before.index)], before.index[~is_shared]
    before, after = before[is_shared], after.loc[before.index[is_shared]]

    (old_codes, old_names), (new_codes, new_names) = map(encode_communities, (before, after))
    # From here on, code 0 is "in no community".
    old_codes, new_codes = old_codes + 1, new_codes + 1
    old, new, counts = count_label_pairs(old_codes, new_codes)
    old_sizes, new_sizes = np.bincount(old_codes), np.bincount(new_codes)
    is_grouped = (old > 0) & (new > 0)
    is_match = find_maximum_matching(old, new, counts * is_grouped)
    is_split = _find_parts(old, counts * is_grouped, old_sizes[old], new_sizes[new])
    is_merge = _find_parts(new, counts * is_grouped, new_sizes[new], old_sizes[old])
    is_explained = is_match | is_split | is_merge | (old + new == 0)
    cells = (old << 32 | new).searchsorted(old_codes << 32 | new_codes)
    labels = pd.DataFrame({"id": before.index, "first": before.array, "second": after.array})

    def build_table(mask: Mask, sort_column: str) -> pd.DataFrame:
        shared, first_size, second_size = counts[mask], old_sizes[old[mask]], new_sizes[new[mask]]
        columns = {
            "first": old_names[old[mask] - 1],
            "second": new_names[new[mask] - 1],
            "shared_count": shared,
            "first_size": first_size,
            "second_size": second_size,
            "jaccard": shared / (first_size + second_size - shared),
        }
        return pd.DataFrame(columns).sort_values(sort_column, kind="stable", ignore_index=True)

    return Comparison(
        matches=build_table(is_match, "first"),
        splits=build_table(is_split, "first"),
        merges=build_table(is_merge, "second"),
        moved_nodes=labels[~is_explained[cells]].reset_index(drop=True),
        added_nodes=added,
        removed_nodes=removed,
        shared_node_count=len(before),
        adjusted_rand_index=compute_adjusted_rand_index(counts, old_sizes, new_sizes),
    )


def get_labels(result: Result | pd.DataFrame, parameter: str) -> pd.Series:
    """Return the communities by node id. Raises `InputError`, naming `parameter`, if invalid."""
    nodes = result.nodes if isinstance(result, Result) else result
    if not isinstance(nodes, pd.DataFrame) or not {"id", "community"} <= set(nodes):
        raise InputError(f"{parameter} must be a Result, or a table with id and community columns.")
    if len(repeated := nodes["id"][nodes["id"].duplicated()]):
        raise InputError(f"{parameter} has the id {repeated.tolist()[0]!r} more than once.")
    return nodes.set_index("id")["community"].convert_dtypes()


def unify_id_types(first: pd.Index, second: pd.Index) -> tuple[pd.Index, pd.Index]:
    """Return both as text if their types differ: a file can hold integer ids as text."""
    if first.dtype == second.dtype:
        return first, second
    return first.map(str), second.map(str)


def _find_parts(owners: Ints, counts: Ints, owner_sizes: Ints, part_sizes: Ints) -> Mask:
    """Mark the cells in which an owner community divides into two or more communities."""
    is_part = (counts >= _MIN_PART_FRACTION * owner_sizes) & (2 * counts > part_sizes)
    return is_part & (np.bincount(owners, is_part)[owners] > 1)
