"""Degree-preserving rewiring under the null model, by Metropolis–Hastings double edge swaps.

Degree factors are fitted to the edges under test, which biases the triangle statistic by many
standard errors on a large graph. Rewired graphs have the same degrees, and so the same bias.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..compiled import compile_kernel
from .short_pairs import ShortPairs


class Stubs(NamedTuple):
    """The half-edges of a graph. Node i has stubs `indptr[i]:indptr[i + 1]`.

    Attributes:
        indptr: Shape (node_count + 1,).
        nodes: Shape (2 * edge_count,). The node of each stub.
        mates: Shape (2 * edge_count,). The other stub of the same edge.
        entries: Shape (2 * edge_count,). The edge's entry in the row of the stub's node.
    """

    indptr: Ints
    nodes: Ints
    mates: Ints
    entries: Ints


@compile_kernel
def build_stubs(pairs: ShortPairs) -> Stubs:
    """Return the half-edges of the edges in `pairs`."""
    node_count, stub_count = len(pairs.upper_start), np.count_nonzero(pairs.is_edge)
    indptr, stub = np.zeros(node_count + 1, np.uint32), 0
    nodes, mates = np.empty(stub_count, np.uint32), np.empty(stub_count, np.uint32)
    entries = np.empty(stub_count, np.uint32)
    for i in range(node_count):
        for entry in range(pairs.indptr[i], pairs.indptr[i + 1]):
            if pairs.is_edge[entry]:
                nodes[stub], mates[stub], entries[stub] = i, pairs.indices[entry], entry
                stub += 1
        indptr[i + 1] = stub
    # Rows are sorted, so each node's stubs are reached from its neighbours in their own order.
    cursors = indptr.copy()
    for stub in range(stub_count):
        neighbor = mates[stub]
        mates[stub] = cursors[neighbor]
        cursors[neighbor] += 1
    return Stubs(indptr, nodes, mates, entries)


@compile_kernel
def rewire_edges(pairs: ShortPairs, stubs: Stubs, rng: np.random.Generator) -> int:
    """Propose at each stub to swap edges ab and cd for bc and ad; return the number accepted.

    Modifies `pairs.is_edge`, `stubs.mates` and `stubs.entries`.
    """
    indptr, _, indices, probabilities, is_edge = pairs
    stub_indptr, nodes, mates, entries = stubs
    swap_count = 0

    def find_entry(i: int, j: int) -> np.uint64:
        """Return the entry of pair (i, j) if it is listed, else another entry of row i."""
        low, count = np.uint64(indptr[i]), np.uint64(indptr[i + 1] - indptr[i])
        while count > 1:
            half = count >> np.uint64(1)
            low += half * np.uint64(indices[low + half] <= j)
            count -= half
        return low

    for stub_a in range(np.uint64(len(nodes))):
        stub_b = np.uint64(mates[stub_a])
        a, b = nodes[stub_a], nodes[stub_b]
        bc = indptr[b] + np.uint64(rng.random() * (indptr[b + 1] - indptr[b]))
        c = indices[bc]
        degree = stub_indptr[c + 1] - stub_indptr[c]
        if is_edge[bc] or degree == 0:
            continue
        stub_c = stub_indptr[c] + np.uint64(rng.random() * degree)
        stub_d = np.uint64(mates[stub_c])
        d = nodes[stub_d]
        ad = find_entry(a, d)
        if indices[ad] != d or is_edge[ad]:
            continue
        ab, cd = entries[stub_a], entries[stub_c]
        p_ab, p_cd, p_bc, p_ad = (
            probabilities[ab],
            probabilities[cd],
            probabilities[bc],
            probabilities[ad],
        )
        # The reverse swap draws c from the row of d, not of b.
        current = p_ab * p_cd * (1 - p_bc) * (1 - p_ad) * (indptr[d + 1] - indptr[d])
        proposed = p_bc * p_ad * (1 - p_ab) * (1 - p_cd) * (indptr[b + 1] - indptr[b])
        if rng.random() * current < proposed:
            cb, da = find_entry(c, b), find_entry(d, a)
            for stub, entry in ((stub_a, ad), (stub_b, bc), (stub_c, cb), (stub_d, da)):
                is_edge[entries[stub]], is_edge[entry] = False, True
                entries[stub] = entry
            mates[stub_a], mates[stub_d] = stub_d, stub_a
            mates[stub_b], mates[stub_c] = stub_c, stub_b
            swap_count += 1
    return swap_count


@compile_kernel
def sum_signed_triangles(start: int, stop: int, pairs: ShortPairs, sums: Floats) -> None:
    """For nodes `start:stop`, write Σ Π (is_edge − probability) to `sums`.

    The sum is over the short triples in which the node is the lowest.
    """
    indptr, upper_start, indices, probabilities, is_edge = pairs
    residuals = np.zeros(len(indptr), np.float32)
    for i in range(start, stop):
        row = range(np.uint64(upper_start[i]), np.uint64(indptr[i + 1]))
        for ij in row:
            residuals[indices[ij]] = is_edge[ij] - probabilities[ij]
        signed_sum = 0.0
        for ij in row:
            j, path_sum = indices[ij], np.float32(0)
            for jk in range(np.uint64(upper_start[j]), np.uint64(indptr[j + 1])):
                path_sum += residuals[indices[jk]] * (np.float32(is_edge[jk]) - probabilities[jk])
            signed_sum += residuals[j] * path_sum
        sums[i] = signed_sum
        for ij in row:
            residuals[indices[ij]] = 0


@compile_kernel
def count_triangles(start: int, stop: int, pairs: ShortPairs) -> int:
    """Count the triangles whose lowest node is in `start:stop`."""
    indptr, upper_start, indices, _, is_edge = pairs
    is_neighbor, triangle_count = np.zeros(len(indptr), np.bool_), 0
    for i in range(start, stop):
        row = range(np.uint64(upper_start[i]), np.uint64(indptr[i + 1]))
        for ij in row:
            is_neighbor[indices[ij]] = is_edge[ij]
        for ij in row:
            if is_edge[ij]:
                j = indices[ij]
                for jk in range(np.uint64(upper_start[j]), np.uint64(indptr[j + 1])):
                    triangle_count += is_neighbor[indices[jk]] & is_edge[jk]
        for ij in row:
            is_neighbor[indices[ij]] = False
    return triangle_count
