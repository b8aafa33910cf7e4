"""Sparse contingency tables of two labellings. Memory is linear in the number of nodes."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.special import gammaln

from ..arrays import Floats, Ints, Mask


def count_label_pairs(first: Ints, second: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the row, column and count of each non-zero cell of two labellings' contingency table.

    Labels are non-negative integers.
    """
    keys, counts = np.unique(first.astype(np.int64) << 32 | second, return_counts=True)
    return keys >> 32, keys & 0xFFFFFFFF, counts


def find_maximum_matching(rows: Ints, columns: Ints, counts: Ints) -> Mask:
    """Mark the cells, at most one per row and per column, that have the largest total count."""
    # The solver is quadratic in the rows, so first take the cells that any optimum can keep:
    # those that outweigh their largest competitors in the row and the column together.
    is_matched = counts > _find_largest_competitors(rows, counts) + _find_largest_competitors(
        columns, counts
    )
    is_open = (
        (counts > 0) & ~np.isin(rows, rows[is_matched]) & ~np.isin(columns, columns[is_matched])
    )
    if is_open.any():
        indices = [
            np.unique(side[is_open], return_inverse=True)[1].astype(np.int32)
            for side in (rows, columns)
        ]
        rows, columns = sorted(indices, key=np.max)
        table = sparse.csr_array((counts[is_open] + 1.0, (rows, columns)))
        # Each row gets a dummy column of its own, so that a full matching always exists.
        padded = sparse.hstack([table, sparse.eye_array(table.shape[0])], format="csr")
        is_matched[is_open] = (
            min_weight_full_bipartite_matching(padded, maximize=True)[1][rows] == columns
        )
    return is_matched


def compute_adjusted_rand_index(counts: Ints, row_sums: Ints, column_sums: Ints) -> float:
    """Return the index of Hubert and Arabie (1985), from a contingency table's non-zero cells."""
    both, first, second, total = (
        float(np.sum(sizes * (sizes - 1.0)))
        for sizes in (counts, row_sums, column_sums, counts.sum(keepdims=True))
    )
    if both == first == second:
        return 1.0
    expected = first * second / total
    return (both - expected) / ((first + second) / 2 - expected)


def compute_hypergeometric_log_pmf(
    count: Ints, total: Ints | int, first: Ints, second: Ints
) -> Floats:
    """Return the log probability that subsets of two sizes share `count` of `total` items."""

    def compute_log_binomial(n: Ints | int, k: Ints) -> Floats:
        return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)

    return (
        compute_log_binomial(first, count)
        + compute_log_binomial(total - first, second - count)
        - compute_log_binomial(total, second)
    )


def _find_largest_competitors(groups: Ints, counts: Ints) -> Ints:
    """Return, for each cell, the largest count among the other cells of its group."""
    order = np.lexsort((-counts, groups))
    groups, counts = groups[order], counts[order]
    leaders = groups.searchsorted(groups)
    next_counts = np.where(np.diff(groups, append=-1) == 0, np.roll(counts, -1), 0)
    competitors = np.empty_like(counts)
    competitors[order] = np.where(leaders == np.arange(len(order)), next_counts, counts[leaders])
    return competitors
