"""The triangle test: whether a graph has more triangles than distance and degree explain."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy.special import stdtr

from .. import progress
from ..arrays import Floats, Mask
from ..graph import SpatialGraph
from ..graph.source import GraphSource
from ..model.block_model import BlockModel
from ..parallel import map_chunks, map_parallel
from ..spatial.common_neighbors import DetectionInput
from ..spatial.pair_index import PairIndex
from .rewiring import build_stubs, count_triangles, rewire_edges, sum_signed_triangles
from .short_pairs import ShortPairs, list_short_pairs

_NODES_PER_BLOCK = 400
_CHAIN_COUNT = 2
# Each chain yields at least this many block statistics, for the variance estimate.
_MIN_BLOCK_SAMPLES = 24
# Up to 4 samples per chain reduce the error of the null mean, within this many block statistics.
_PREFERRED_SAMPLE_COUNT, _BLOCK_SAMPLE_BUDGET = 4, 1000
_MAX_SWEEPS_PER_SAMPLE = 10


@dataclass(frozen=True)
class TriangleTest:
    """The result of `distinguish`.

    Attributes:
        z_score: The standardised excess of triangles.
        p_value: One-sided, under the null model of distance and degree.
        triangles: The number of triangles with three short sides.
        expected_triangles: The count at which `z_score` would be 0, given the two-edge paths.
        by_weight: Whether the values refer to the edges that are heavier than expected.
    """

    z_score: float
    p_value: float
    triangles: int
    expected_triangles: float
    by_weight: bool = False

    @property
    def finding(self) -> str:
        """The conclusion at the 5% level, as text."""
        scope = " among its heavier edges" if self.by_weight else ""
        p_value = f"p = {self.p_value:.2g}" if self.p_value > 1e-15 else "p < 1e-15"
        statistics = f"(z = {self.z_score:.1f}, {p_value})"
        if self.p_value < 0.05:
            return (
                f"This graph has more triangles{scope} than distance and degree explain "
                f"{statistics}. Communities, triadic closure and position errors all cause this."
            )
        return (
            f"No evidence of triangles beyond distance and degree {statistics}. "
            "This does not show that there are no communities."
        )

    def summary(self) -> dict[str, Any]:
        """Return the fields and `finding` as JSON values."""
        return asdict(self) | {"finding": self.finding}

    def __str__(self) -> str:
        return self.finding


def distinguish(graph: SpatialGraph | GraphSource, *, random_seed: int = 0) -> TriangleTest:
    """Test whether a graph has more triangles than distance and degree explain.

    The statistic is the sum, over triples with short sides, of Π (edge − null edge probability).
    Its null mean and variance are estimated by degree-preserving rewiring.

    Args:
        graph: A graph in memory or in Neo4j, where its triangles are counted in Cypher.
        random_seed: The seed of pair sampling and rewiring.

    Raises:
        TooLargeError: If a node has over 2,000 others within the length of the shortest edges.
    """
    data = DetectionInput.from_graph(graph)
    if data.graph.edge_count < 3:
        return TriangleTest(0.0, 1.0, 0, 0.0)
    with progress.track_step("Fitting distance and degree"):
        null_model = BlockModel.fit_null(PairIndex.from_graph(data.graph, random_seed))
    rng = np.random.default_rng(random_seed)
    unweighted = _test_edges(data, null_model, np.ones(data.graph.edge_count, bool), rng)
    if null_model.weight_model is None:
        return unweighted
    weighted = _test_edges(data, null_model, null_model.weight_model.residuals > 0, rng)
    best = min(unweighted, replace(weighted, by_weight=True), key=lambda test: test.p_value)
    # The Bonferroni correction for two tests.
    return replace(best, p_value=min(2 * best.p_value, 1.0))


def _test_edges(
    data: DetectionInput, null_model: BlockModel, is_tested: Mask, rng: np.random.Generator
) -> TriangleTest:
    pairs, is_short = list_short_pairs(null_model, is_tested)
    signed_sum = _compute_node_sums(pairs).sum()
    chunking = len(pairs.upper_start), 5 * len(pairs.indices)
    triangles = product_sum = sum(map_chunks(count_triangles, *chunking, pairs))
    if data.source is not None:
        triangles = _count_stored_triangles(data, null_model.pair_index, is_short)

    with progress.track_step("Rewiring under the null model"):
        chains = map_parallel(lambda child: _sample_chain(pairs, child), rng.spawn(_CHAIN_COUNT))
    samples = np.concatenate(chains)
    variances = samples.var(axis=0, ddof=1)
    if variances.sum() < 1e-12:
        return TriangleTest(0.0, 1.0, triangles, float(triangles))
    # The statistic is the triangle count less terms in the paths and probabilities.
    expected = float(product_sum - signed_sum + samples.mean(axis=0).sum())
    z_score = (triangles - expected) / math.sqrt(variances.sum() * (1 + 1 / len(samples)))
    # The Welch–Satterthwaite approximation.
    degrees_of_freedom = (len(samples) - 1) * variances.sum() ** 2 / np.square(variances).sum()
    return TriangleTest(z_score, float(stdtr(degrees_of_freedom, -z_score)), triangles, expected)


def _count_stored_triangles(data: DetectionInput, pair_index: PairIndex, is_counted: Mask) -> int:
    endpoints = pair_index.edges[is_counted]
    ignored = None if is_counted.all() else pair_index.to_graph_edge_order(~is_counted)
    cells = pair_index.partition_nodes(pair_index.cell_count)[endpoints[:, 0]]
    return int(data.count_common_neighbors(pair_index.rows[endpoints], cells, ignored).sum()) // 3


def _sample_chain(pairs: ShortPairs, rng: np.random.Generator) -> Floats:
    """Return the statistic of rewired copies of `pairs`, shape (sample_count, block_count).

    Spatial blocks are nearly independent, so a large graph needs few samples for its variance.
    """
    pairs = pairs._replace(is_edge=pairs.is_edge.copy())
    stubs, node_count = build_stubs(pairs), len(pairs.upper_start)
    block_count = max(node_count // _NODES_PER_BLOCK, 1)
    block_starts = np.arange(block_count) * node_count // block_count
    affordable_count = min(_BLOCK_SAMPLE_BUDGET // block_count, _PREFERRED_SAMPLE_COUNT)
    samples = np.empty((max(_MIN_BLOCK_SAMPLES // block_count, affordable_count, 1), block_count))

    # Between two samples each edge moves about once. There is no burn-in, because under the null
    # hypothesis the chain starts in equilibrium.
    swap_count = max(rewire_edges(pairs, stubs, rng), 1)
    interval = min(math.ceil(len(stubs.nodes) / 4 / swap_count), _MAX_SWEEPS_PER_SAMPLE)
    for index, sample in enumerate(samples):
        for _ in range(interval if index else interval - 1):
            rewire_edges(pairs, stubs, rng)
        sample[:] = np.add.reduceat(_compute_node_sums(pairs), block_starts)
    return samples


def _compute_node_sums(pairs: ShortPairs) -> Floats:
    sums = np.empty(len(pairs.upper_start))
    map_chunks(sum_signed_triangles, len(sums), 10 * len(pairs.indices), pairs, sums)
    return sums
