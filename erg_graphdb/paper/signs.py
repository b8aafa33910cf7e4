"""Two-colouring of a signed graph along a spanning forest."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree

from ..arrays import Ints, Mask
from ..inference.alignment import align_blocks


def propagate_signs(vertex_count: int, edges: Ints, is_same: Mask) -> tuple[Ints, Ints]:
    """Return each vertex's component and label; the lowest vertex of a component has label 0.

    `edges` has shape (edge_count, 2), and `is_same` says whether each joins equal labels.
    """
    # The weights only encode the sign; any spanning forest is valid.
    signs = sparse.coo_array((np.where(is_same, 1, 2), tuple(edges.T)), shape=(vertex_count,) * 2)
    forest = minimum_spanning_tree(signs.tocsr()).tocoo()
    evidence = np.where((forest.data == 1)[:, None, None], np.eye(2), 1 - np.eye(2))
    component, permutations = align_blocks(vertex_count, np.column_stack(forest.coords), evidence)
    roots = np.unique(component, return_index=True)[1]
    return component, permutations[:, 0] ^ permutations[roots, 0][component]
