"""Exact linear assignment on small matrices, callable from Numba kernels."""

import numba
import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from ..arrays import Floats, Ints
from ..compiled import compile_inline, compile_kernel

_MIN_SWAP_GAIN = 1e-6


@compile_kernel
def solve_assignments(scores: Floats) -> Ints:
    """For each matrix of `scores`, shape (count, k, k), return the best column of each row."""
    matchings = np.empty(scores.shape[:2], np.int64)
    for index in range(len(scores)):
        solve_assignment(scores, index, matchings)
    return matchings


@compile_kernel
def solve_assignment(scores: Floats, index: int, matchings: Ints) -> None:
    """Write the maximum-score permutation of `scores[index]` to `matchings[index]`."""
    k, has_conflict = matchings.shape[1], False
    if k == 2:
        improve_assignment(scores, index, matchings)
        return
    # If the row maxima are in distinct columns they are optimal, and the GIL is not needed.
    for a in range(k):
        best = a
        for b in range(k):
            best = b if scores[index, a, b] > scores[index, a, best] else best
        matchings[index, a] = best
        for b in range(a):
            has_conflict |= matchings[index, b] == best
    if has_conflict:
        _solve_in_object_mode(scores[index], matchings[index])


@compile_inline
def improve_assignment(scores: Floats, index: int, matchings: Ints) -> float:
    """Write a permutation that no swap of two columns improves; return the smallest swap's loss."""
    k, margin = matchings.shape[1], -1.0
    for a in range(k):
        matchings[index, a] = a
    while margin < 0:
        margin = np.inf
        for a in range(k):
            for b in range(a):
                column_a, column_b = matchings[index, a], matchings[index, b]
                loss = scores[index, a, column_a] + scores[index, b, column_b]
                loss -= scores[index, a, column_b] + scores[index, b, column_a]
                if loss <= -_MIN_SWAP_GAIN:
                    matchings[index, a], matchings[index, b], margin = column_b, column_a, -1.0
                margin = min(margin, abs(loss))
    return margin


@numba.njit
def _solve_in_object_mode(scores: Floats, matching: Ints) -> None:
    with numba.objmode():
        _solve_with_scipy(scores, matching)


def _solve_with_scipy(scores: Floats, matching: Ints) -> None:
    matching[:] = linear_sum_assignment(scores, maximize=True)[1]
