"""The kernels and intensity that the paper assumes: given, recorded by the generator, or fitted."""

import math
from typing import Literal

import numpy as np
import pandas as pd

from ..errors import InputError
from ..graph import SpatialGraph
from ..inference.untiled import detect_untiled
from ..model.block_model import BlockModel
from ..model.triangles import TriangleStatistic
from ..spatial.common_neighbors import DetectionInput
from ..spatial.near_pairs import count_pairs_within
from ..spatial.pair_index import PairIndex
from ..synthetic.kernels import Kernels

type KernelSpec = Kernels | Literal["fitted"] | None

DEFAULT_METHOD_ADVICE = "Use the default method, by omitting method (--method)."

_TABLE_BAND_COUNT = 10
_MIN_TRIANGLE_Z_SCORE = 3


def get_known_kernels(graph: SpatialGraph, option: KernelSpec) -> tuple[Kernels | None, str]:
    """Return the kernels, or None if they must be fitted, and "given", "recorded" or "fitted".

    Raises:
        InputError: If `option` is invalid, or its range does not fit the graph's torus.
    """
    if isinstance(option, Kernels):
        option.validate_space(graph.space)
        return option, "given"
    if option not in (None, "fitted"):
        raise InputError(f"`kernels` takes an erg.Kernels or 'fitted'; got {option!r}.")
    if option is None and graph.origin and "kernels" in graph.origin:
        return Kernels.from_record(graph.origin["kernels"]), "recorded"
    return None, "fitted"


def resolve_kernels(
    data: DetectionInput, option: KernelSpec, random_seed: int
) -> tuple[Kernels, str]:
    """Return the result of `get_known_kernels`, with the kernels fitted if necessary."""
    kernels, source = get_known_kernels(data.graph, option)
    return kernels or _fit_kernels(data, random_seed), source


def _fit_kernels(data: DetectionInput, random_seed: int) -> Kernels:
    """Fit by the default method or, if that finds one community, by the triangle statistic."""
    if data.graph.edge_count == 0:
        raise InputError("The graph has no edges to fit kernels to.")
    result = detect_untiled(data, random_seed=random_seed)
    table, half_difference = result.kernels, 0
    if result.community_count == 1 and result.fit["triangle_z_score"] > _MIN_TRIANGLE_Z_SCORE:
        null_model = BlockModel.fit_null(PairIndex.from_graph(data.graph, random_seed))
        contrast = TriangleStatistic.from_sample(
            data, null_model, np.random.default_rng(random_seed)
        ).estimate_contrast(2)
        half_difference = np.minimum(table["f"], 1 - table["f"]) * min(contrast / 2, 1)
    if table["end"].max() == 0:
        raise InputError("All edges have length 0, so kernels cannot be fitted.")
    return Kernels.tabulated(
        [0, *table["end"]], table["f"] + half_difference, table["g"] - half_difference
    )


def resolve_intensity(graph: SpatialGraph, option: float | None) -> float:
    """Return nodes per unit volume: `option`, the recorded value, or that of the bounding box."""
    if option is not None:
        if not 0 < option < math.inf:
            raise InputError(f"intensity must be positive and finite; got {option}.")
        return float(option)
    if graph.origin and "intensity" in graph.origin:
        return graph.origin["intensity"]
    volume = math.prod(graph.space.period or np.ptp(graph.positions, axis=0))
    if volume == 0:
        raise InputError(
            "The nodes span no volume, because one coordinate is constant. Omit that coordinate."
        )
    return float(graph.node_count / volume)


def tabulate_kernels(graph: SpatialGraph, kernels: Kernels, radius: float) -> pd.DataFrame:
    """Return the table for `Result.kernels`, in ten equal bands up to `radius`."""
    bounds = np.linspace(0, radius, _TABLE_BAND_COUNT + 1)
    midpoints = (bounds[1:] + bounds[:-1]) / 2
    pairs = np.diff(count_pairs_within(graph.positions, graph.space, bounds[1:]), prepend=0)
    edges = np.bincount(np.searchsorted(bounds[1:], graph.edge_lengths), minlength=len(bounds))[:-1]
    return pd.DataFrame(
        {
            "start": bounds[:-1],
            "end": bounds[1:],
            "pairs": pairs,
            "edges": edges,
            "observed": edges / np.maximum(pairs, 1),
            "f": kernels.f(midpoints),
            "g": kernels.g(midpoints),
        }
    )
