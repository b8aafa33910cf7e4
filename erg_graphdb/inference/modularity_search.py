"""Territories by modularity on a `FlowMap` (Reichardt and Bornholdt 2006)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints
from ..parallel import map_parallel, map_runs
from .config import SearchConfig
from .flow_map import FlowMap, mark_largest_pieces, separate_unassigned
from .multilevel import Objective, WeightedGraph, aggregate_graph, move_nodes, optimize_partition
from .partition import Partition, compare_runs, compute_effective_count, find_reproduced_nodes

type _Search = Callable[[np.random.Generator], Ints]

_MAX_SCALE_RATIO = 1.35


@dataclass(frozen=True, eq=False)
class ModularitySearch:
    """Partitions have one label per unit of `flow_map`; −1 is a unit without edges.

    Attributes:
        atoms: The compact part of the map that each unit is in. If given, territories are first
            made of whole atoms.
        previous: The labels of the territorial levels of an earlier run.
    """

    flow_map: FlowMap
    config: SearchConfig
    rng: np.random.Generator
    atoms: Ints | None = None
    previous: Sequence[Ints] = ()
    _atom_graphs: dict[float, WeightedGraph] = field(default_factory=dict)

    def search_resolutions(self, resolutions: Sequence[float]) -> list[Partition]:
        """Return the partitions at the rising `resolutions`, without repeats and trivial ones."""
        self.flow_map.get_graph(self.config.map_couplings[0])
        runs = zip(resolutions, self.rng.spawn(len(resolutions)), strict=True)
        levels: list[Partition] = []
        for level in map_parallel(lambda run: self._search_resolution(*run), runs):
            if levels and 3 * level.community_count > self.flow_map.sizes.sum():
                break
            if levels and levels[-1].community_count == 1:
                levels.pop()
            if not levels or level.community_count != levels[-1].community_count:
                levels.append(level)
        return levels

    def search_count(self, count: int) -> Partition:
        """Return `count` territories, or as few or as many as the graph allows."""
        flow_map, resolution = self.flow_map, min(self.config.resolutions) / 3
        while True:
            level = self._search_resolution(resolution, self.rng)
            sizes = np.bincount(level.labels + 1, flow_map.sizes)[1:]
            large_count = np.count_nonzero(sizes >= sizes.sum() // (10 * count))
            if large_count >= count or resolution > 4 * flow_map.strengths.sum():
                break
            resolution *= 1.5

        def run_search(rng: np.random.Generator) -> Ints:
            assert level.run_replicate is not None
            return flow_map.reduce_count(level.run_replicate(rng), count, resolution)

        labels = flow_map.reduce_count(level.labels, count, resolution)
        return self.create_partition(labels, run_search, self.rng)

    def partition_atoms(self, coupling: float, resolution: float, rng: np.random.Generator) -> Ints:
        """Return each unit's label from one Leiden iteration on the atoms, or else the units."""
        if self.atoms is None:
            graph = self.flow_map.get_graph(coupling)
            return optimize_partition(graph, _create_objective(graph, resolution), rng)
        if coupling not in self._atom_graphs:
            graph = self.flow_map.get_graph(coupling, is_cached=False)
            self._atom_graphs[coupling] = aggregate_graph(graph, self.atoms)
        graph = self._atom_graphs[coupling]
        return optimize_partition(graph, _create_objective(graph, resolution), rng)[self.atoms]

    def create_partition(
        self,
        labels: Ints,
        run_search: _Search,
        rng: np.random.Generator,
        search_atoms: _Search | None = None,
    ) -> Partition:
        """Return `labels` with replicates from `run_search`, which run when they are needed.

        With `search_atoms`, runs are compared on whole atoms, which is where they differ.
        """
        flow_map, child_rngs = self.flow_map, rng.spawn(self.config.territory_replicate_count)
        reference = labels if search_atoms is None else self._round_to_atoms(labels)

        @cache
        def run_replicate(index: int) -> Ints:
            return (search_atoms or run_search)(child_rngs[index])

        @cache
        def measure_stability() -> float:
            return compare_runs(flow_map.edges, reference, run_replicate(0), flow_map.edge_counts)

        def estimate_confidence() -> Floats:
            """Average the replicates' votes and a vote from the unit's internal flow."""
            replicates = map_runs(run_replicate, range(len(child_rngs)), 2 * len(flow_map.edges))
            votes = sum(find_reproduced_nodes(reference, replicate) for replicate in replicates)
            return (votes + np.sqrt(flow_map.measure_support(labels))) / (len(replicates) + 1)

        return Partition(
            structure="territorial",
            labels=labels,
            measure_stability=measure_stability,
            estimate_confidence=estimate_confidence,
            run_replicate=run_search,
            outline=cache(partial(create_outline, flow_map, labels, measure_stability)),
        )

    def _search_resolution(self, resolution: float, rng: np.random.Generator) -> Partition:
        """Maximise modularity at `resolution`, with the least map coupling that is contiguous."""
        flow_map = self.flow_map
        for coupling in self.config.map_couplings:
            labels = self._maximize_modularity(coupling, resolution, rng)
            if flow_map.measure_contiguity(labels) >= self.config.min_contiguity:
                break
        if (previous := self._find_previous_level(labels)) is not None:
            labels = self._maximize_modularity(coupling, resolution, rng, previous)
        return self.create_partition(
            flow_map.connect_territories(labels),
            lambda rng: flow_map.connect_territories(
                self._maximize_modularity(coupling, resolution, rng)
            ),
            rng,
            None if self.atoms is None else partial(self.partition_atoms, coupling, resolution),
        )

    def _maximize_modularity(
        self,
        coupling: float,
        resolution: float,
        rng: np.random.Generator,
        labels: Ints | None = None,
    ) -> Ints:
        graph = self.flow_map.get_graph(coupling)
        # Atoms are merged already, so only the borders through them remain to be moved.
        search = move_nodes if labels is None and self.atoms is not None else optimize_partition
        labels = self.partition_atoms(coupling, resolution, rng) if labels is None else labels
        return search(graph, _create_objective(graph, resolution), rng, labels)

    def _find_previous_level(self, labels: Ints) -> Ints | None:
        """Return the earlier level of the same scale as `labels`, with new nodes as singletons."""
        count = compute_effective_count(labels)
        for previous in self.previous:
            if abs(np.log(compute_effective_count(previous) / count)) < np.log(_MAX_SCALE_RATIO):
                return separate_unassigned(previous)
        return None

    def _round_to_atoms(self, labels: Ints) -> Ints:
        """Give each unit the most frequent of the `labels` in its atom."""
        assert self.atoms is not None
        pieces = pd.factorize(self.atoms.astype(np.int64) << 32 | labels + 1)[0]
        is_majority = mark_largest_pieces(pieces, self.atoms, labels >= 0)[pieces]
        atom_labels = np.empty(self.atoms.max() + 1, labels.dtype)
        atom_labels[self.atoms[is_majority]] = labels[is_majority]
        return atom_labels[self.atoms]


def create_outline(
    flow_map: FlowMap, labels: Ints, measure_stability: Callable[[], float]
) -> Partition:
    """Return the `Partition.outline` of the territories `labels`."""
    areas = flow_map.draw_outline(labels)
    return Partition(structure="territorial", labels=areas, measure_stability=measure_stability)


def _create_objective(graph: WeightedGraph, resolution: float) -> Objective:
    return Objective(resolution / graph.totals[:, 0].sum())
