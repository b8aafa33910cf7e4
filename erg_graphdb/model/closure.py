"""Triadic closure: the rate at which two neighbours of one node become linked.

Edges are ordered by length, and closure may use only earlier edges. Each triangle thereby explains
one of its three edges, and the likelihood is a valid sequential code.
"""

from typing import NamedTuple, Self

import numpy as np

from ..arrays import Floats, Ints, Mask
from ..compiled import compile_kernel
from ..parallel import map_chunks
from ..spatial.pair_index import PairIndex
from ..spatial.pairs import PairList, build_pair_list

_SAMPLED_PATH_COUNT = 20_000


class ClosureScores(NamedTuple):
    """Under closure, the rate of a pair is proportional to its score.

    Attributes:
        scores: Shape (edge_count,). Σ 1 / degree(k), over the earlier paths i–k–j of edge (i, j).
        total: The sum of the scores of all pairs, linked or not.
    """

    scores: Floats
    total: float

    @classmethod
    def from_pair_index(cls, pair_index: PairIndex, has_triangle: Mask) -> Self:
        """Score the edges in `has_triangle`, shape (edge_count,); the others score 0."""
        edges, lengths = pair_index.edges, pair_index.squared_distances
        adjacency, entries = build_pair_list(pair_index.node_count, edges)
        degrees, rng = np.diff(adjacency.indptr).astype(np.int64), np.random.default_rng(0)
        # The low bits break ties in length at random.
        keys = lengths.view(np.int32).astype(np.int64) << 31 | rng.integers(2**31, size=len(edges))
        edge_of_entry = np.empty(2 * len(edges), np.int32)
        edge_of_entry[entries] = np.arange(len(edges))[:, None]
        scores, entry_keys = np.zeros(len(edges)), keys[edge_of_entry]
        arguments = (adjacency, degrees, entry_keys, edge_of_entry, has_triangle, scores)
        map_chunks(_sum_earlier_paths, len(degrees), 20 * len(edges), *arguments)

        # An entry (k, i) and a random neighbour j of k sample the paths with weight 1 / degree(k).
        legs = rng.integers(2 * len(edges), size=min(_SAMPLED_PATH_COUNT, 10 * len(edges)))
        middle = adjacency.indptr.searchsorted(legs, "right") - 1
        paths = np.column_stack([legs, adjacency.indptr[middle] + rng.integers(degrees[middle])])
        spans = pair_index.measure_pairs(adjacency.indices[paths].astype(np.int32))
        span_keys = spans.view(np.int32).astype(np.int64) << 31 | rng.integers(
            2**31, size=len(legs)
        )
        is_later = np.not_equal(*paths.T) & (span_keys > entry_keys[paths].max(axis=1))
        return cls(scores, float(is_later.mean()) * len(edges))


@compile_kernel
def _sum_earlier_paths(
    start: int,
    stop: int,
    adjacency: PairList,
    degrees: Ints,
    entry_keys: Ints,
    edge_of_entry: Ints,
    has_triangle: Mask,
    scores: Floats,
) -> None:
    indptr, indices, absent = adjacency.indptr, adjacency.indices, np.iinfo(np.int64).max
    key_to = np.full(len(degrees), absent)
    for i in range(start, stop):
        for entry in range(indptr[i], indptr[i + 1]):
            key_to[indices[entry]] = entry_keys[entry]
        for entry in range(indptr[i], indptr[i + 1]):
            j, edge = np.int64(indices[entry]), edge_of_entry[entry]
            # Scanning the endpoint of lower degree keeps hubs cheap.
            if has_triangle[edge] and (degrees[j], j) < (degrees[i], i):
                for other in range(indptr[j], indptr[j + 1]):
                    if max(entry_keys[other], key_to[indices[other]]) < entry_keys[entry]:
                        scores[edge] += 1 / degrees[indices[other]]
        for entry in range(indptr[i], indptr[i + 1]):
            key_to[indices[entry]] = absent
