"""The grid of GBG: cubes small enough that any two nodes of a block are within the radius R."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..arrays import Floats, Ints
from ..graph import SpatialGraph


@dataclass(frozen=True)
class Grid:
    """The non-empty cells.

    Attributes:
        cell: Shape (node_count,). The cell of each node.
        volumes: Shape (cell_count,). Clipped to the nodes' bounding box.
        adjacent_cells: Shape (pair_count, 2). The pairs of cells that share at least a corner.
    """

    cell: Ints
    volumes: Floats
    adjacent_cells: Ints

    @classmethod
    def from_graph(cls, graph: SpatialGraph, radius: float) -> Self:
        """Cover a graph in a box or on a torus with cells of side `radius` / (4√d)."""
        space, points = graph.space, graph.space.embed(graph.positions)
        # The paper prints d^(1/d) for √d, which for d ≥ 4 makes a block wider than R.
        side, shape = np.full(space.dimension, radius / (4 * math.sqrt(space.dimension))), None
        if space.period:
            shape = np.ceil(space.period / side)
            side = space.period / shape
        coordinates = np.floor(points / side + 0.5)
        coordinates, cell = np.unique(
            coordinates if shape is None else coordinates % shape, axis=0, return_inverse=True
        )
        widths = np.broadcast_to(side, coordinates.shape)
        if not space.period:
            corners = [(coordinates - 0.5) * side, (coordinates + 0.5) * side]
            lower, upper = np.clip(corners, *get_bounding_box(graph))
            widths = upper - lower
        adjacent = KDTree(coordinates, boxsize=shape).query_pairs(
            1, p=np.inf, output_type="ndarray"
        )
        return cls(cell.ravel(), widths.prod(axis=1), adjacent[np.lexsort(adjacent.T)])

    @property
    def cell_sizes(self) -> Ints:
        return np.bincount(self.cell)

    def build_block_matrix(self) -> sparse.csr_array:
        """Return shape (cell_count, node_count): 1 if the node is in or next to the cell."""
        shape = cell_count, node_count = len(self.volumes), len(self.cell)
        ones = np.ones(node_count, np.int32)
        membership = sparse.csr_array((ones, (self.cell, np.arange(node_count))), shape=shape)
        values = np.ones(len(self.adjacent_cells), np.int32)
        return build_symmetric_matrix(cell_count, self.adjacent_cells, values) @ membership


def get_bounding_box(graph: SpatialGraph) -> tuple[Floats, Floats]:
    """Return the lower and upper corner of the nodes' positions."""
    return graph.positions.min(axis=0), graph.positions.max(axis=0)


def build_symmetric_matrix(size: int, pairs: Ints, values: Ints) -> sparse.csr_array:
    """Return the symmetric matrix with `values` at `pairs`, shape (count, 2), and unit diagonal."""
    upper = sparse.csr_array((values, tuple(pairs.T)), shape=(size, size))
    return upper + upper.T + sparse.eye_array(size, dtype=values.dtype, format="csr")
