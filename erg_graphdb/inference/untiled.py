"""The default method on a graph that is in memory as a whole."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Ints
from ..result import Result, Structure
from ..spatial.common_neighbors import DetectionInput
from .assembly import build_result
from .config import RequestedStructure
from .pipeline import StageTimer, infer_labeling
from .seeds import encode_seeds


def detect_untiled(
    data: DetectionInput,
    *,
    structure: RequestedStructure = "auto",
    communities: int | None = None,
    seed_property: str | None = None,
    random_seed: int = 0,
    previous: Sequence[tuple[Structure, Ints]] = (),
) -> Result:
    """Run the default method on the whole graph.

    `previous` is as in `infer_labeling`, and the other options are those of `detect`.
    """
    timer, rng = StageTimer(), np.random.default_rng(random_seed)
    seeds, seed_names = encode_seeds(data.graph, seed_property, communities)
    return build_result(
        data,
        infer_labeling(
            data, communities, seeds, rng, timer, structure=structure, previous=previous
        ),
        seed_names,
        timer,
        structure=structure,
        communities=communities,
        seed_property=seed_property,
        random_seed=random_seed,
    )
