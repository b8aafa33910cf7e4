from itertools import combinations, permutations

import numba
import numpy as np
import pytest

from erg_graphdb.inference.assignment import improve_assignment, solve_assignments


@pytest.mark.parametrize("k", [1, 2, 3, 6])
def test_assignments_match_exhaustive_search(k):
    scores = np.random.default_rng(k).normal(size=(50, k, k))
    candidates = np.array(list(permutations(range(k))))
    best = scores[:, range(k), candidates].sum(axis=2).argmax(axis=1)
    assert solve_assignments(scores).tolist() == candidates[best].tolist()


@pytest.mark.parametrize("k", [2, 5])
def test_margin_is_the_smallest_loss_of_a_swap(k):
    scores, matchings = np.random.default_rng(k).normal(size=(1, k, k)), np.empty((1, k), np.int64)
    margin = numba.njit(lambda *arguments: improve_assignment(*arguments))(scores, 0, matchings)
    matched = scores[0][:, matchings[0]]
    losses = [
        matched[a, a] + matched[b, b] - matched[a, b] - matched[b, a]
        for a, b in combinations(range(k), 2)
    ]
    assert margin == pytest.approx(min(losses)) and margin > 0
