"""The overlap of a labelling with the planted one."""

import pandas as pd
from numpy.typing import ArrayLike

from ..errors import InputError
from .contingency import count_label_pairs, find_maximum_matching


def overlap(labels: ArrayLike, planted: ArrayLike) -> float:
    """Return the accuracy under the best matching of labels, rescaled so that 1/k maps to 0.

    k is the number of planted communities. For k = 2 this is the paper's |Σ τ Z| / N. Memory is
    linear in the number of nodes.

    Args:
        labels, planted: Shape (node_count,), of any hashable type. A missing label is an error
            at that node.

    Returns:
        A value from 0, for a guess among equal communities, to 1.

    Raises:
        InputError: If the inputs are empty or differ in length.

    >>> overlap([1, 1, 0, 0], ["a", "a", "b", "a"])
    0.5
    """
    (rows, _), (columns, column_names) = (
        pd.factorize(pd.Series(values)) for values in (labels, planted)
    )
    if len(rows) != len(columns) or not len(rows):
        raise InputError(f"Cannot compare {len(rows)} labels with {len(columns)} planted labels.")
    is_labeled = (rows >= 0) & (columns >= 0)
    if not is_labeled.any():
        return 0.0
    cell_rows, cell_columns, counts = count_label_pairs(rows[is_labeled], columns[is_labeled])
    accuracy = float(
        counts[find_maximum_matching(cell_rows, cell_columns, counts)].sum() / len(rows)
    )
    baseline = 1 / max(len(column_names), 2)
    return max((accuracy - baseline) / (1 - baseline), 0.0)
