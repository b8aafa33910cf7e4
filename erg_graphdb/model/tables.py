"""The kernel table of a fitted block model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..space import Space
from .block_model import BlockModel, select_fit_nodes

KERNEL_COLUMNS = ["start", "end", "pairs", "edges", "observed", "f", "g"]


def build_kernel_table(
    model: BlockModel, space: Space, coassignment: Floats | None = None
) -> pd.DataFrame:
    """Tabulate the observed and fitted edge probabilities, with one row per distance band.

    `start` and `end` are in the unit of `space`. `f` (within) and `g` (between) are for nodes with
    degree factor 1. A model on rank is refitted on distance, for which it needs the `coassignment`
    at the entries of `select_fit_nodes`; see `BlockModel`.
    """
    if (distance_index := model.pair_index.distance_index) is not None:
        model = model.refit_rates(distance_index, coassignment)
    pair_index = model.pair_index
    nodes, upper_bounds = select_fit_nodes(pair_index), pair_index.get_band_distances(space)
    uncorrected = replace(model, degree_factors=np.ones(pair_index.node_count))
    non_edge_entries = uncorrected.count_pairs(None, nodes)[0, ..., 0]
    non_edges = np.sum(non_edge_entries * uncorrected.exposures, axis=0) / 2
    edges = np.bincount(pair_index.edge_bands, minlength=len(upper_bounds))
    pairs = np.rint(edges + non_edges * pair_index.node_count / len(nodes)).astype(np.int64)
    f, g = -np.expm1(-model.within_rates), -np.expm1(-model.between_rates)
    lower_bounds = np.r_[0, upper_bounds[:-1]]
    columns = [lower_bounds, upper_bounds, pairs, edges, edges / np.maximum(pairs, 1), f, g]
    if edges[0] == 0:
        # Omit the band of coincident nodes.
        lower_bounds[1] = 0
        columns = [column[1:] for column in columns]
    return pd.DataFrame(dict(zip(KERNEL_COLUMNS, columns, strict=True)))
