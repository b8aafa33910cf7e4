"""Passes over the tiles: each creates one job per tile, and collects the results in order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from ... import progress
from ...arrays import Floats, Ints
from ...graph import SpatialGraph
from ...graph.source import Box, GraphSource
from ..partition import Partition
from ..pipeline import StageTimer
from .job import TileJob, TileQuery, solve_tile
from .partition import Tile, is_in_boxes
from .scoring import score_tile
from .solved_tiles import SolvedTile, SolvedTiles
from .workers import Solver


@dataclass(frozen=True, kw_only=True)
class TileRunner:
    """Runs jobs on the tiles of one graph.

    Attributes:
        source: The whole graph.
        nodes: Its located nodes, without edges. They define the rows.
        tiles, halo_boxes: Each tile, and the boxes that cover it and its halo.
        distant_length: As in `TileJob`.
        seeds: Shape (node_count,). The known label of each node, or −1.
    """

    source: GraphSource
    nodes: SpatialGraph
    tiles: Sequence[Tile]
    halo_boxes: Sequence[Sequence[Box]]
    distant_length: float
    solve_jobs: Solver
    timer: StageTimer
    seeds: Ints | None
    random_seed: int

    def solve_tiles(
        self,
        description: str,
        query: TileQuery,
        earlier: SolvedTiles | None = None,
        is_solved: Callable[[SolvedTile], bool] = lambda _: False,
    ) -> SolvedTiles:
        """Run `query` on each tile, except those of `earlier` for which `is_solved` is true."""
        solved = {index: tile for index, tile in enumerate(earlier or ()) if is_solved(tile)}
        indices = [index for index in range(len(self.tiles)) if index not in solved]
        is_seeded = self.seeds is not None and query.structure == "intermixed" and query.communities
        labels = [self.seeds] if is_seeded and self.seeds is not None else []
        results = self._run_jobs(description, partial(solve_tile, query=query), indices, labels)
        for index, result in zip(indices, results, strict=True):
            for stage, seconds in result.timings.items():
                self.timer.add_seconds(stage, seconds)
            solved[index] = SolvedTile.from_result(result, self.nodes.ids)
        return SolvedTiles([solved[index] for index in sorted(solved)], self.nodes.node_count)

    def score_partitions(
        self,
        candidates: Sequence[Partition],
        context: Sequence[Ints] = (),
        *,
        pairwise: bool = False,
    ) -> Floats:
        """Sum `score_tile` over the tiles, and set the `log_evidence` of `candidates`."""
        stabilities = [candidate.stability for candidate in candidates]
        task = partial(score_tile, stabilities=stabilities, pairwise=pairwise)
        labels = [*(candidate.labels for candidate in candidates), *context]
        results = self._run_jobs("Scoring the borders", task, range(len(self.tiles)), labels)
        evidence = np.sum(list(results), axis=0)
        for candidate, log_evidence in zip(candidates, evidence.diagonal(), strict=True):
            candidate.log_evidence = float(log_evidence)
        return evidence

    def _run_jobs[T](
        self,
        description: str,
        task: Callable[[TileJob], T],
        indices: Sequence[int],
        labels: Sequence[Ints],
    ) -> Iterator[T]:
        jobs = (partial(task, self._create_job(index, labels)) for index in indices)
        with progress.track_step(description, len(indices)) as advance:
            for result in self.solve_jobs(jobs):
                advance(1)
                yield result

    def _create_job(self, index: int, labels: Sequence[Ints]) -> TileJob:
        boxes, table = self.halo_boxes[index], None
        if labels:
            rows = np.flatnonzero(is_in_boxes(self.nodes.positions, boxes))
            values = np.column_stack([column[rows] for column in labels])
            table = pd.DataFrame(values, self.nodes.ids[rows])[values.max(axis=1) >= 0]
        return TileJob(
            source=self.source.within(*boxes).handle(),
            tile=self.tiles[index],
            random_seed=(self.random_seed, index),
            distant_length=self.distant_length,
            labels=table,
        )
