"""Transfer of fitted parameters from a sample of the graph to another part of it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..model.prior import PartitionPrior
from ..space import Space
from ..spatial.pair_index import PairIndex
from .config import SearchConfig
from .consensus import repair_domain_walls
from .intermixed_search import IntermixedSearch, needs_consensus
from .solution import Solution

_MAX_EDGE_PROBABILITY = 0.999


@dataclass(frozen=True)
class FittedParameters:
    """The parameters that do not depend on the nodes they were fitted to.

    Attributes:
        kernels: The table from `build_kernel_table`.
        proportions: Shape (community_count,).
        weight_effect: The within-community shift of mean log weight.
        needs_consensus: Whether the sample was near the detection threshold. Another part can then
            contain a domain wall even if its own alignment is stable.
    """

    kernels: pd.DataFrame
    proportions: Floats
    weight_effect: float
    needs_consensus: bool

    @classmethod
    def from_solution(cls, solution: Solution, kernels: pd.DataFrame, config: SearchConfig) -> Self:
        """Extract the parameters of `solution`, whose kernel table is `kernels`."""
        weight_model = solution.model.weight_model
        weight_effect = weight_model.within_effect if weight_model else 0.0
        return cls(
            kernels, solution.prior.proportions, weight_effect, needs_consensus(solution, config)
        )

    def compute_long_edge_ratio(self, distance: float) -> float:
        """Return the geometric mean of f / g over the edges longer than `distance`."""
        bands = self.kernels[self.kernels["end"] >= min(distance, self.kernels["end"].max())]
        return float(
            np.exp(np.average(np.log(bands["f"] / bands["g"]), weights=bands["edges"] + 1))
        )

    def solve_graph(self, search: IntermixedSearch, space: Space) -> Solution:
        """Solve the search's graph from this f / g, with its own density and degrees."""
        model, kernels, proportions = search.null_model, self.kernels, self.proportions
        prior = PartitionPrior(proportions)
        if search.seeds is not None:
            # The seeds may order the labels differently from the sample.
            prior = PartitionPrior.create_uniform(len(proportions), search.seeds)
        within_fraction = float(proportions @ proportions)
        distances = _measure_bands(model.pair_index, space)
        ratios = np.exp(np.interp(distances, kernels["end"], np.log(kernels["f"] / kernels["g"])))
        between = -np.expm1(-model.between_rates) / (1 + within_fraction * (ratios - 1))
        rates = -np.log1p(-np.minimum([between * ratios, between], _MAX_EDGE_PROBABILITY))
        if (weight_model := model.weight_model) is not None:
            z_score = self.weight_effect / float(np.sqrt(weight_model.variances.mean()))
            weight_model = weight_model.with_within_effect(z_score, within_fraction)
            model = replace(model, weight_model=weight_model)
        solution = search.solve_from_model(model.with_rates(*rates), prior)
        if self.needs_consensus:
            return replace(solution, unstable_fraction=1.0)
        return repair_domain_walls(solution, search.rng)


def _measure_bands(pair_index: PairIndex, space: Space) -> Floats:
    """Return a typical distance for each band; bands of rank use the mean over their edges."""
    if (distance_index := pair_index.distance_index) is None:
        return pair_index.get_band_distances(space)
    bands, count = pair_index.edge_bands, len(pair_index.bands)
    distances = distance_index.get_band_distances(space)[distance_index.edge_bands]
    return np.bincount(bands, distances, count) / np.maximum(np.bincount(bands, minlength=count), 1)
