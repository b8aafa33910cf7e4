"""The results of all tiles, as the client holds them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ...arrays import Ints
from ..labeling import Labeling
from .job import GraphChangedError, TileResult


@dataclass(frozen=True, eq=False)
class SolvedTile:
    """A tile's result, and the row in the whole graph of each of its nodes.

    The far endpoint of a long edge has row −1 if it has no location.
    """

    result: TileResult
    rows: Ints

    @classmethod
    def from_result(cls, result: TileResult, ids: pd.Index) -> Self:
        """Raise `GraphChangedError` if the tile or its halo has a node that is not in `ids`."""
        rows = ids.get_indexer(result.ids).astype(np.int32)
        if rows[: len(result.cell)].min() < 0:
            raise GraphChangedError
        return cls(replace(result, ids=pd.Index([])), rows)

    @property
    def owned_rows(self) -> Ints:
        return self.rows[: self.result.owned_count]

    @property
    def owned_fraction(self) -> float:
        """The fraction of the labelled nodes that are not in the halo."""
        return self.result.owned_count / len(self.result.cell)


@dataclass(frozen=True, eq=False)
class SolvedTiles:
    """Tiles that own each of `node_count` nodes once.

    Cells and pieces are numbered in the order of the tiles, which is independent of the rows.
    """

    tiles: Sequence[SolvedTile]
    node_count: int

    def __iter__(self) -> Iterator[SolvedTile]:
        return iter(self.tiles)

    def __len__(self) -> int:
        return len(self.tiles)

    @cached_property
    def cell(self) -> Ints:
        """Shape (node_count,). Raises `GraphChangedError` if a node is in no tile."""
        return self.number_consecutively(
            np.unique(tile.result.cell[: len(tile.owned_rows)], return_inverse=True)[1]
            for tile in self
        )

    @cached_property
    def long_arcs(self) -> Ints:
        """Shape (arc_count, 2). The rows of the edges that lead beyond a halo."""
        arcs = np.concatenate([tile.rows[tile.result.long_arcs] for tile in self])
        return arcs[arcs[:, 1] >= 0]

    def gather_values(self, values: Iterable[np.ndarray]) -> np.ndarray:
        """Combine one array per tile, which starts with its owned nodes, in row order."""
        gathered = None
        for tile, tile_values in zip(self, values, strict=True):
            if gathered is None:
                shape = (self.node_count, *tile_values.shape[1:])
                gathered = np.full(shape, -1, tile_values.dtype)
            gathered[tile.owned_rows] = tile_values[: len(tile.owned_rows)]
        assert gathered is not None
        return gathered

    def number_consecutively(self, labels: Iterable[Ints]) -> Ints:
        """Gather labels that are 0, 1, ... in each tile, so that no two tiles share a label."""

        def shift_labels() -> Iterator[Ints]:
            offset = 0
            for tile_labels in labels:
                yield tile_labels.astype(np.int32) + offset
                offset += int(tile_labels.max()) + 1

        gathered = self.gather_values(shift_labels())
        if gathered.min() < 0:
            raise GraphChangedError
        return gathered

    def create_labeling(self, summary: Labeling) -> Labeling:
        """Return the trivial labeling of all nodes, with the kernels and the fit of `summary`."""
        rows = np.arange(self.node_count, dtype=np.int32)
        labeling = Labeling.create_trivial(rows, self.cell, summary.kernels)
        return replace(labeling, fit=summary.fit)

    def select_summary(self, structure: str) -> Labeling:
        """Return the summary of a tile whose first level has `structure`, or else has edges."""
        summaries = (tile.result.summary for tile in self)
        return min(summaries, key=lambda each: (each.kernels.empty, each.structure != structure))

    def list_misplaced(self, ids: pd.Index) -> pd.DataFrame | None:
        """Return the corrected positions of the position outliers, each from its own tile."""
        tables = [
            table[table.index.isin(ids[tile.owned_rows])]
            for tile in self
            if (table := tile.result.summary.misplaced) is not None
        ]
        return pd.concat(tables) if any(map(len, tables)) else None
