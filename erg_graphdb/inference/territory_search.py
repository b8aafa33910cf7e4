"""The search for territories: connected subgraphs that are contiguous on the map.

Where the communities are geography, removing distance removes them too. Territories are therefore
found by modularity on the raw flows, and the null model only judges and refines their borders.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Ints
from ..model.block_model import BlockModel
from ..spatial.pair_index import PairIndex
from .config import SearchConfig
from .flow_map import FlowMap
from .modularity_search import ModularitySearch
from .partition import Partition
from .planted_search import MAP_COUPLING, create_initial_model, search_planted_partition

_MIN_ATOM_SIZE = 4


@dataclass(frozen=True)
class TerritorySearch:
    """`previous` holds the labels of the territorial levels of an earlier run; −1 is none."""

    null_model: BlockModel
    config: SearchConfig
    rng: np.random.Generator
    previous: Sequence[Ints] = ()

    @property
    def pair_index(self) -> PairIndex:
        return self.null_model.pair_index

    @cached_property
    def flow_map(self) -> FlowMap:
        return FlowMap.from_pair_index(self.pair_index)

    @cached_property
    def atoms(self) -> Ints | None:
        """Shape (node_count,). The compact part of each node; None on a small graph."""
        if self.pair_index.node_count <= _MIN_ATOM_SIZE * self.config.max_atom_count:
            return None
        return self.pair_index.partition_nodes(self.config.max_atom_count)

    @cached_property
    def modularity(self) -> ModularitySearch:
        return ModularitySearch(self.flow_map, self.config, self.rng, self.atoms, self.previous)

    @cached_property
    def sketches(self) -> list[Partition]:
        """Quick territories of whole `atoms`, if any, at one of every three resolutions."""
        coupling = self.config.map_couplings[1]
        return [
            Partition(
                structure="territorial",
                labels=self.modularity.partition_atoms(coupling, resolution, self.rng),
                measure_stability=lambda: 1.0,
            )
            for resolution in (self.config.resolutions[::3] if self.atoms is not None else ())
        ]

    def refine_borders(self, partition: Partition) -> Partition:
        """Move nodes and merge territories under the block model, which allows for distance."""

        def run_search(rng: np.random.Generator, labels: Ints) -> Ints:
            within_fraction = float(np.equal(*labels.take(self.pair_index.edges).T).mean())
            model = create_initial_model(self.null_model, min(within_fraction, 0.9))
            labels = search_planted_partition(
                model, self.config, rng, map_coupling=MAP_COUPLING, labels=labels + 1
            )[1]
            return self._split_into_territories(labels)

        def run_replicate(rng: np.random.Generator) -> Ints:
            assert partition.run_replicate is not None
            return run_search(rng, partition.run_replicate(rng))

        labels = run_search(self.rng, partition.labels)
        return self.modularity.create_partition(labels, run_replicate, self.rng)

    def convert_partition(self, partition: Partition) -> Partition:
        """Return the contiguous pieces of `partition` as territories, with its stability."""
        solution = partition.solution
        assert solution is not None
        return Partition(
            structure="territorial",
            labels=self._split_into_territories(partition.labels),
            measure_stability=lambda: partition.stability,
            estimate_confidence=lambda: np.minimum(
                solution.beliefs.marginals.max(axis=1), (1 + max(partition.stability, 0)) / 2
            ),
        )

    def is_contiguous(self, partition: Partition) -> bool:
        """Return whether `partition` looks like territories on the map."""
        patchiness = measure_patchiness(self.pair_index, partition.labels + 1)
        return patchiness >= self.config.min_patchiness

    def _split_into_territories(self, labels: Ints) -> Ints:
        pieces = self.flow_map.split_on_map(labels, self.config.min_piece_size)
        return self.flow_map.connect_territories(pieces)


def measure_patchiness(pair_index: PairIndex, labels: Ints) -> float:
    """Return how much more often than by chance map neighbours agree, from 0 to 1."""
    chance = np.sum((np.bincount(labels) / len(labels)) ** 2)
    agreement = np.equal(*labels.take(pair_index.map_edges).T).mean()
    return float((agreement - chance) / (1 - chance + 1e-9))
