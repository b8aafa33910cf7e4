"""The mean field of the pooled non-edges; see `spatial.pair_codes`."""

import numpy as np

from ..arrays import Floats, Ints
from ..compiled import compile_inline, compile_kernel
from ..spatial.pair_codes import MIN_POOLED_CODE, POOL_SHIFT
from ..spatial.pairs import PairList


@compile_kernel
def average_pools(pairs: PairList, marginals: Floats) -> Floats:
    """Return the mean of the `marginals` in each pool, shape (pool_count, community_count)."""
    pools = np.empty((((len(marginals) - 1) >> POOL_SHIFT) + 1, marginals.shape[1]), np.float32)
    for pool in range(len(pools)):
        update_pool(pairs.indptr, marginals, pool, pools)
    return pools


@compile_inline
def update_pool(indptr: Ints, marginals: Floats, pool: int, pools: Floats) -> None:
    """Weight each node by its number of entries, as the sample of non-edges does."""
    start, stop = pool << POOL_SHIFT, min(pool + 1 << POOL_SHIFT, len(marginals))
    for a in range(marginals.shape[1]):
        total = np.float32(0)
        for i in range(np.uint64(start), np.uint64(stop)):
            total += marginals[i, a] * np.float32(indptr[i + np.uint64(1)] - indptr[i])
        pools[pool, a] = total / (indptr[stop] - indptr[start] + 1e-9)


@compile_inline
def approximate_log(ratio: float) -> np.float32:
    """Return a Padé approximant of the logarithm, within 3% from 0.2 to 5."""
    one, square = np.float32(1), np.float32(ratio) * np.float32(ratio)
    return np.float32(3) * (square - one) / (square + np.float32(4) * np.float32(ratio) + one)


@compile_inline
def find_pooled_entries(indptr: Ints, codes: Ints, i: int) -> np.uint64:
    """Return the first pooled entry of node `i`, or the end of its row."""
    entry, start = np.uint64(indptr[i + 1]), np.uint64(indptr[i])
    while entry > start and codes[entry - np.uint64(1)] >= MIN_POOLED_CODE:
        entry -= np.uint64(1)
    return entry
