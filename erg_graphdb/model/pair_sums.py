"""The block model's passes over a pair list, as Numba kernels.

Entry (i, j) has the table index code + offsets[i] + offsets[j]; see `spatial.pair_codes`. An empty
`coassignment` means that all pairs share a community.
"""

import numpy as np

from ..arrays import Floats, Ints
from ..compiled import compile_kernel
from ..spatial.pair_codes import strip_levels
from ..spatial.pairs import PairList


@compile_kernel
def look_up_entries(
    start: int, stop: int, pairs: PairList, offsets: Ints, table: Floats, out: Floats
) -> None:
    """Write each entry's value in `table` to `out`."""
    indptr, indices, codes = pairs
    for i in range(start, stop):
        offset = offsets[i]
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            out[entry] = table[codes[entry] + offset + offsets[indices[entry]]]


@compile_kernel
def sum_probabilities(
    start: int,
    stop: int,
    pairs: PairList,
    offsets: Ints,
    table: Floats,
    multiplicities: Floats,
    out: Floats,
) -> None:
    """Write to `out` each node's sum of `table`, over all the pairs that its entries represent."""
    indptr, indices, codes = pairs
    for i in range(start, stop):
        total = 0.0
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            row = strip_levels(codes[entry]) + offsets[i] + offsets[indices[entry]]
            total += table[row] * multiplicities[codes[entry]]
        out[i] = total


@compile_kernel
def count_entries(
    pairs: PairList, offsets: Ints, nodes: Ints, coassignment: Floats, counts: Floats
) -> None:
    """Add the entries of `nodes` to `counts`, whose rows are within and between communities."""
    indptr, indices, codes = pairs
    for i in nodes:
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            row = codes[entry] + offsets[i] + offsets[indices[entry]]
            within = coassignment[entry] if len(coassignment) else 1.0
            counts[0, row] += within
            counts[1, row] += 1 - within


@compile_kernel
def sum_moments(
    start: int,
    stop: int,
    pairs: PairList,
    offsets: Ints,
    nodes: Ints,
    coassignment: Floats,
    tables: Floats,
    moments: Floats,
) -> None:
    """Sum the three `tables`, mixed by `coassignment`, over the entries of each of `nodes`."""
    indptr, indices, codes = pairs
    for index in range(start, stop):
        i, latent, expected, variance = nodes[index], 0.0, 0.0, 0.0
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            row = codes[entry] + offsets[i] + offsets[indices[entry]]
            within = coassignment[entry] if len(coassignment) else 1.0
            latent += within * tables[row, 0, 0] + (1 - within) * tables[row, 1, 0]
            expected += within * tables[row, 0, 1] + (1 - within) * tables[row, 1, 1]
            variance += within * tables[row, 0, 2] + (1 - within) * tables[row, 1, 2]
        moments[0, index], moments[1, index], moments[2, index] = latent, expected, variance
