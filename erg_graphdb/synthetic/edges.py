"""Edge sampling: enumerate the near pairs, and draw the far ones by rejection sampling."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints, Mask
from ..space import Space
from ..spatial.near_pairs import find_pairs_within
from .kernels import Kernels

# Below this edge probability, sampling pairs is cheaper than enumerating them.
_MIN_ENUMERATED_PROBABILITY = 0.1


class NodeTable(NamedTuple):
    """Columns of nodes, sorted by id and by their first coordinate."""

    ids: Ints
    positions: Floats
    labels: Ints
    degree_factors: Floats

    def select_rows(self, mask: Mask) -> NodeTable:
        """Return the rows at which `mask` is true."""
        return NodeTable._make(column[mask] for column in self)

    def append_rows(self, other: NodeTable) -> NodeTable:
        """Return these rows followed by those of `other`."""
        return NodeTable._make(map(np.concatenate, zip(self, other, strict=True)))


def compute_edge_probabilities(
    kernels: Kernels,
    distances: Floats,
    is_same_community: Mask | bool,
    factor_products: Floats,
    null_within_fraction: float | None,
) -> Floats:
    """Return the edge probability of each pair; the array arguments broadcast.

    With `null_within_fraction`, uses the mean kernel and ignores `is_same_community`.
    """
    if null_within_fraction is None:
        probabilities = np.where(is_same_community, kernels.f(distances), kernels.g(distances))
    else:
        probabilities = kernels.evaluate_mean(distances, null_within_fraction)
    return np.minimum(probabilities * factor_products, 1)


@dataclass(frozen=True)
class EdgeSampler:
    """Draws edges among `node_count` nodes in a cube with the given `side`."""

    kernels: Kernels
    space: Space
    side: float
    node_count: int
    null_within_fraction: float | None

    @cached_property
    def shell_radii(self) -> list[float]:
        """Pairs within the first radius are enumerated; those in each later shell are sampled."""
        get_bound, knots = self._get_tail_probability, self.kernels.knots[1:]
        radii = [
            float(next(knot for knot in knots if get_bound(knot) <= _MIN_ENUMERATED_PROBABILITY))
        ]
        max_distance = min(self.side * math.sqrt(self.space.dimension), self.kernels.range)
        # Stop when the expected number of longer edges in the whole graph is negligible.
        while radii[-1] < max_distance and get_bound(radii[-1]) * self.node_count**2 > 1e-9:
            radii.append(min(2 * radii[-1], max_distance))
        return radii

    def sample_edges(
        self, resident: NodeTable, start_id: int, rng: np.random.Generator
    ) -> Iterator[Ints]:
        """Yield id pairs, shape (edge_count, 2), whose higher id is at least `start_id`."""
        coordinates = resident.positions[:, 0]
        lag_distances = coordinates[resident.ids >= start_id][0] - coordinates
        if self.space.period:
            lag_distances = np.minimum(lag_distances, coordinates + self.side - coordinates[-1])
        for inner, outer in pairwise([-1, *self.shell_radii]):
            nodes = resident.select_rows(lag_distances <= outer)
            ids, positions, labels, factors = nodes
            for pairs, proposal_probability in self._propose_pairs(
                nodes, start_id, inner, outer, rng
            ):
                low, high = pairs[(pairs[:, 0] < pairs[:, 1]) & (ids[pairs[:, 1]] >= start_id)].T
                distances = self.space.distance(positions[low], positions[high])
                probabilities = compute_edge_probabilities(
                    self.kernels,
                    distances,
                    labels[low] == labels[high],
                    factors[low] * factors[high],
                    self.null_within_fraction,
                )
                is_edge = rng.random(len(low)) * proposal_probability < probabilities
                is_edge &= (inner < distances) & (distances <= outer)
                yield ids[np.column_stack([low[is_edge], high[is_edge]])]

    def _propose_pairs(
        self, nodes: NodeTable, start_id: int, inner: float, outer: float, rng: np.random.Generator
    ) -> Iterator[tuple[Ints, float]]:
        """Yield candidate pairs of one shell, with the probability that each was proposed."""
        if inner < 0:
            yield find_pairs_within(nodes.positions, self.space, outer)[0], 1
            return
        new_rows = np.flatnonzero(nodes.ids >= start_id)
        factor_bounds = 2 ** np.ceil(np.log2(nodes.degree_factors[new_rows]))
        for bound in np.unique(factor_bounds):
            probability = min(
                self._get_tail_probability(inner) * bound * nodes.degree_factors.max(), 1
            )
            sources = new_rows[factor_bounds == bound]
            pairs = self._sample_grid_pairs(nodes.positions, sources, outer, probability, rng)
            yield pairs[:, ::-1], probability

    def _get_tail_probability(self, distance: float) -> float:
        """Return the maximum of f beyond `distance`."""
        probes = self.kernels.get_probe_distances()
        tail = np.append(probes[probes > distance], np.nextafter(distance, np.inf))
        return float(self.kernels.f(tail).max())

    def _sample_grid_pairs(
        self,
        positions: Floats,
        sources: Ints,
        radius: float,
        probability: float,
        rng: np.random.Generator,
    ) -> Ints:
        """Draw, each with `probability`, the pairs of `sources` with rows in adjacent grid cells.

        Cells are at least `radius` wide. The candidates are numbered consecutively and only their
        numbers are drawn, so the cost is proportional to the sample.
        """
        dimension = positions.shape[1]
        size = int(min(self.side // radius, len(positions) ** (1 / dimension)))
        size = size if size > 3 else 1
        shape = (size,) * dimension
        cells = np.minimum((positions * (size / self.side)).astype(np.intp), size - 1)
        keys = np.ravel_multi_index(tuple(cells.T), shape)
        members = np.argsort(keys, kind="stable")
        indptr = np.append(0, np.cumsum(np.bincount(keys, minlength=size**dimension)))
        pairs = []
        for shift in product((-1, 0, 1) if size > 1 else (0,), repeat=dimension):
            adjacent = cells[sources] + shift
            exists = bool(self.space.period) | ((adjacent >= 0) & (adjacent < size)).all(axis=1)
            key = np.ravel_multi_index(tuple(adjacent.T), shape, mode="wrap")
            stops = np.cumsum((indptr[key + 1] - indptr[key]) * exists)
            draws = rng.choice(stops[-1], rng.binomial(stops[-1], probability), replace=False)
            source = np.searchsorted(stops, draws, side="right")
            targets = members[indptr[key[source] + 1] - (stops[source] - draws)]
            pairs.append(np.column_stack([sources[source], targets]))
        return np.concatenate(pairs)
