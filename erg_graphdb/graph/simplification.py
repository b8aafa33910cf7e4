"""The rule that turns directed and repeated edges into a simple undirected graph."""

import numpy as np

from ..arrays import Floats, Ints


def simplify_edges(
    sources: Ints, targets: Ints, weights: Floats | None = None, *, count_rows: bool = False
) -> tuple[Ints, Floats | None]:
    """Merge repeated edges in either direction, and drop self-loops and zero weights.

    `sources` and `targets` are node indices, and `weights` are non-negative, all of shape (rows,).
    Returns the sorted edges, of shape (edges, 2) with the lower index first, and their summed
    weights. Without `weights`, that is None or, with `count_rows`, the number of rows.
    """
    # Each edge is one 64-bit key whose halves are its endpoints, so one sort orders and groups.
    halves = np.empty((len(sources), 2), dtype="<i4")
    np.minimum(sources, targets, out=halves[:, 1], casting="unsafe")
    np.maximum(sources, targets, out=halves[:, 0], casting="unsafe")
    keys = halves.view("<i8").ravel()
    is_kept = sources != targets
    if weights is None:
        keys = keys if is_kept.all() else keys[is_kept]
        keys.sort()
    else:
        is_kept &= weights > 0
        keys, weights = keys[is_kept], weights[is_kept]
        order = keys.argsort()
        keys, weights = keys[order], weights[order]
    is_first = np.ones(len(keys), dtype=bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    if weights is None and count_rows:
        weights = np.diff(np.flatnonzero(is_first), append=len(keys)).astype(float)
    elif weights is not None and not is_first.all():
        if weights.sum() >= 2**53 or (weights != np.rint(weights)).any():
            # Sorting makes inexact sums independent of the row order, to the last bit.
            repeats = np.flatnonzero(~(is_first & np.roll(is_first, -1)))
            weights[repeats] = weights[repeats[np.lexsort((weights[repeats], keys[repeats]))]]
        weights = np.add.reduceat(weights, np.flatnonzero(is_first))
    keys = keys if is_first.all() else keys[is_first]
    edges = np.empty((len(keys), 2), dtype=np.int32)
    edges[:, 1], edges[:, 0] = keys.view("<i4").reshape(-1, 2).T
    return edges, weights


def discard_uniform_counts(counts: Floats | None) -> Floats | None:
    """Return the row counts of the edges, or None if all are equal and so carry no information."""
    return None if counts is None or (counts == counts[:1]).all() else counts


def has_repeated_rows(sources: Ints, targets: Ints, counts: Floats) -> bool:
    """Return whether an edge occurs twice in one direction; `counts` are from `simplify_edges`.

    A list in which each direction occurs at most once is a directed graph, and not a log of trips.
    """
    if (max_count := counts.max(initial=0)) != 2:
        return bool(max_count > 2)
    keys = np.sort(((sources.astype(np.int64) << 32) + targets)[sources != targets])
    return bool((keys[1:] == keys[:-1]).any())
