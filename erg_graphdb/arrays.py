"""Type aliases for NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# These document intent only: NumPy's stubs infer the wrong dtype for `bincount` and others.
type Floats = NDArray[Any]
type Ints = NDArray[Any]
type Mask = NDArray[np.bool_]


def sum_products(first: np.ndarray, second: np.ndarray) -> float:
    """Return the dot product of two vectors. BLAS's threads would spin on the solver's cores."""
    return float(np.einsum("i,i->", first, second))
