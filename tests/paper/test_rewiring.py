from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from erg_graphdb.paper.rewiring import (
    build_stubs,
    count_triangles,
    rewire_edges,
    sum_signed_triangles,
)
from erg_graphdb.paper.short_pairs import ShortPairs

NODE_COUNT = 6
PAIRS = [
    pair for pair in combinations(range(NODE_COUNT), 2) if pair not in [(0, 5), (0, 4), (1, 3)]
]
EDGES = [(0, 1), (0, 2), (1, 2), (2, 3), (3, 4), (4, 5)]
PROBABILITIES = dict(
    zip(PAIRS, np.random.default_rng(0).uniform(0.2, 0.8, len(PAIRS)), strict=True)
)
ENTRIES = sorted(PAIRS + [pair[::-1] for pair in PAIRS])


def build_short_pairs():
    rows, indices = np.array(ENTRIES, dtype=np.uint32).T.copy()
    indptr = np.searchsorted(rows, np.arange(NODE_COUNT + 1)).astype(np.uint32)
    keys = [tuple(sorted(pair)) for pair in ENTRIES]
    return ShortPairs(
        indptr,
        indptr[:-1] + np.bincount(rows[indices < rows], minlength=NODE_COUNT).astype(np.uint32),
        indices,
        np.array([PROBABILITIES[key] for key in keys], dtype=np.float32),
        np.array([key in EDGES for key in keys]),
    )


def test_rewiring_draws_from_the_model_given_the_degrees():
    degrees = sorted(np.ravel(EDGES))
    odds = {
        edges: np.prod([PROBABILITIES[edge] / (1 - PROBABILITIES[edge]) for edge in edges])
        for edges in combinations(PAIRS, len(EDGES))
        if sorted(np.ravel(edges)) == degrees
    }
    pairs, counts = build_short_pairs(), Counter()
    stubs = build_stubs(pairs)
    rng = np.random.default_rng(0)
    for _ in range(30_000):
        rewire_edges(pairs, stubs, rng)
        counts[
            tuple(p for p, on in zip(ENTRIES, pairs.is_edge, strict=True) if on and p[0] < p[1])
        ] += 1
    assert set(counts) == set(odds)
    for edges, weight in odds.items():
        assert counts[edges] / 30_000 == pytest.approx(weight / sum(odds.values()), abs=0.02)


def test_signed_sums_cover_each_short_triple_once():
    triples = [list(combinations(nodes, 2)) for nodes in combinations(range(NODE_COUNT), 3)]
    signed = sum(
        np.prod([(side in EDGES) - PROBABILITIES[side] for side in sides])
        for sides in triples
        if set(sides) <= set(PAIRS)
    )
    sums = np.empty(NODE_COUNT)
    sum_signed_triangles(0, NODE_COUNT, build_short_pairs(), sums)
    assert sums.sum() == pytest.approx(signed, abs=1e-6)
    assert count_triangles(0, NODE_COUNT, build_short_pairs()) == 1
