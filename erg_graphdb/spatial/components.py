"""Connected components of an edge list, and the members of each label."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..arrays import Ints


def find_connected_components(node_count: int, edges: Ints) -> Ints:
    """Label the components of `edges`, shape (edge_count, 2), in the order of their lowest nodes.

    Returns shape (node_count,), int32.
    """
    adjacency = sparse.coo_array((np.ones(len(edges)), tuple(edges.T)), (node_count, node_count))
    return connected_components(adjacency, directed=False)[1]


def list_members(labels: Ints) -> tuple[Ints, Ints]:
    """Return CSR `indptr` and `indices` of the nodes with each label 0, 1, ...; −1 is omitted."""
    nodes = np.flatnonzero(labels >= 0)
    shape = (int(labels.max(initial=-1)) + 1, len(labels))
    matrix = sparse.csr_array((np.ones(len(nodes), bool), (labels[nodes], nodes)), shape)
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
