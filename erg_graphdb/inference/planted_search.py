"""The multilevel search under the block model: it needs no count, and aligns no blocks."""

import numpy as np

from ..arrays import Floats, Ints
from ..model.block_model import BlockModel
from ..spatial.pair_index import PairIndex
from .config import SearchConfig
from .multilevel import Objective, WeightedGraph, optimize_partition, reduce_community_count

_INITIAL_RATIO = 4
# The log-likelihood ratio, in nats, that adjacency on the map adds to a pair.
MAP_COUPLING = 0.8


def create_initial_model(null_model: BlockModel, within_fraction: float) -> BlockModel:
    """Split `null_model` for communities that hold `within_fraction` of the pairs."""
    contrast = (_INITIAL_RATIO - 1) / (1 + (_INITIAL_RATIO - 1) * within_fraction)
    return null_model.with_contrast(contrast, within_fraction, 0.5)


def compute_coassignment(pair_index: PairIndex, labels: Ints) -> Floats:
    """Return 1 for each entry of the pair list whose nodes share a community, else 0."""
    pairs = pair_index.pairs
    source_labels = np.repeat(labels, np.diff(pairs.indptr))
    return ((source_labels == labels[pairs.indices]) & (source_labels >= 0)).astype(np.float32)


def fit_to_labels(model: BlockModel, labels: Ints) -> BlockModel:
    """Run one M-step for hard `labels`, with the same contrast at every distance."""
    coassignment = compute_coassignment(model.pair_index, labels)
    return model.fit_parameters(coassignment, np.arange(len(labels)), shared_contrast=True)


def search_planted_partition(
    model: BlockModel,
    config: SearchConfig,
    rng: np.random.Generator,
    *,
    map_coupling: float = 0.0,
    max_count: int | None = None,
    labels: Ints | None = None,
) -> tuple[BlockModel, Ints]:
    """Alternate the multilevel search on the pairs' log-likelihood ratios with M-steps.

    Args:
        model: The initial parameters.
        config, rng: The budgets, and the source of randomness.
        map_coupling: See `MAP_COUPLING`.
        max_count: The weakest communities are merged until at most this many remain.
        labels: The initial labels; by default singletons.
    """
    pair_index = model.pair_index
    indptr, indices, _ = pair_index.pairs
    sources = np.repeat(np.arange(pair_index.node_count, dtype=np.uint32), np.diff(indptr))
    entries = np.flatnonzero(sources < indices)
    map_edges = pair_index.map_edges if map_coupling else pair_index.edges[:0]
    pairs = np.concatenate([np.column_stack([sources[entries], indices[entries]]), map_edges])
    fitted_labels = np.empty(0, np.int32)
    for _ in range(config.planted_iteration_count):
        gains = np.r_[
            np.log(model.compute_likelihood_ratios()[entries]),
            np.full(len(map_edges), map_coupling),
        ]
        graph = WeightedGraph.from_edges(pairs, gains, np.ones(pair_index.node_count))
        labels = optimize_partition(graph, Objective(), rng, labels)
        if max_count is not None:
            labels = reduce_community_count(graph, Objective(), labels, max_count)
        if labels.max() == 0 or np.array_equal(labels, fitted_labels):
            break
        model, fitted_labels = fit_to_labels(model, labels), labels
    assert labels is not None
    return model, labels
