"""The null model: a block model with one community, on the metric that explains the edges best."""

from dataclasses import replace

import pandas as pd

from ..graph import SpatialGraph
from ..parallel import map_runs
from ..spatial.pair_index import PairIndex
from ..spatial.ranks import RANK_EXPONENTS
from .block_model import BlockModel
from .position_outliers import build_corrected_index

# The fits differ by sampling noise, so rank must beat distance by this many nats per edge.
_MIN_RANK_GAIN = 0.01


def fit_null_model(graph: SpatialGraph, seed: int) -> tuple[BlockModel, pd.DataFrame | None]:
    """Fit distance, density, degree and weights to a fully located `graph` with an edge.

    Returns:
        The model, and the corrected positions of any position outliers, indexed by node id.
    """
    pair_index, misplaced = build_corrected_index(graph, seed)
    if pair_index.has_uneven_density:
        return _fit_best_metric(pair_index, None), misplaced
    return BlockModel.fit_null(pair_index), misplaced


def select_metric(null_model: BlockModel) -> BlockModel:
    """Return the likeliest of the null models on distance, on rank and on their geometric mean."""
    if null_model.pair_index.rank_table is not None:
        return null_model
    pair_index = null_model.pair_index.with_rank_table()
    return _fit_best_metric(pair_index, replace(null_model, pair_index=pair_index))


def _fit_best_metric(pair_index: PairIndex, distance_model: BlockModel | None) -> BlockModel:
    def fit_rank_model(exponent: float) -> tuple[BlockModel, float]:
        model = BlockModel.fit_null(pair_index.with_rank_bands(exponent))
        return model, model.compute_between_log_likelihood()

    if pair_index.follows_rank:
        return BlockModel.fit_null(pair_index.with_rank_bands(RANK_EXPONENTS[-1]))
    fits = map_runs(fit_rank_model, RANK_EXPONENTS, pair_index.pairs.entry_count)
    model, score = max(fits, key=lambda fit: fit[1])
    margin = _MIN_RANK_GAIN * len(pair_index.edges)
    # The likelihood is unimodal in the exponent.
    if score > fits[0][1] + margin:
        return model
    distance_model = distance_model or BlockModel.fit_null(pair_index)
    is_better = score > distance_model.compute_between_log_likelihood() + margin
    return model if is_better else distance_model
