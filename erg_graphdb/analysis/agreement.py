"""Agreement between two partitions of the same nodes."""

import numpy as np
import pandas as pd
from scipy.special import entr

from ..arrays import Ints
from ..errors import InputError
from .contingency import (
    compute_adjusted_rand_index,
    compute_hypergeometric_log_pmf,
    count_label_pairs,
)
from .overlap import overlap


def compute_agreement(communities: pd.Series, labels: pd.Series) -> pd.Series:
    """Return the overlap, adjusted mutual information and adjusted Rand index of two labellings.

    Nodes with a null in either are ignored. Memory is linear in the number of nodes.
    """
    if len(labels) != len(communities):
        raise InputError(f"Cannot compare {len(communities):,} nodes with {len(labels):,} labels.")
    is_labeled = communities.notna().to_numpy() & labels.notna().to_numpy()
    if not is_labeled.any():
        raise InputError("No node has both a community and a label to compare it with.")
    first, second = (pd.factorize(series[is_labeled])[0] for series in (communities, labels))
    counts = count_label_pairs(first, second)[2]
    margins = np.bincount(first), np.bincount(second)
    return pd.Series(
        {
            "overlap": overlap(first, second),
            "adjusted_mutual_information": _compute_adjusted_mutual_information(counts, *margins),
            "adjusted_rand_index": compute_adjusted_rand_index(counts, *margins),
        }
    )


def _compute_adjusted_mutual_information(counts: Ints, row_sums: Ints, column_sums: Ints) -> float:
    """Vinh, Epps and Bailey (2010), normalised by the arithmetic mean of the entropies."""
    if len(counts) == len(row_sums) == len(column_sums):
        return 1.0
    total = int(counts.sum())
    mean_entropy = (entr(row_sums / total).sum() + entr(column_sums / total).sum()) / 2
    information = 2 * mean_entropy - entr(counts / total).sum()
    # scikit-learn sums the expectation over all pairs of clusters. Clusters of equal size
    # contribute equally, and there are at most sqrt(2 * total) distinct sizes.
    expected = 0.0
    sizes, size_counts = np.unique(column_sums, return_counts=True)
    for size, size_count in zip(*np.unique(row_sums, return_counts=True), strict=True):
        starts = np.maximum(size + sizes - total, 1)
        lengths = np.minimum(size, sizes) + 1 - starts
        column = np.repeat(np.arange(len(sizes)), lengths)
        shared = np.arange(len(column)) + (starts + lengths - np.cumsum(lengths))[column]
        probabilities = np.exp(compute_hypergeometric_log_pmf(shared, total, size, sizes[column]))
        terms = shared / total * np.log(total * shared / (size * sizes[column]))
        expected += size_count * np.sum(size_counts[column] * probabilities * terms)
    return float((information - expected) / (mean_entropy - expected))
