"""The planted partition model on random points, generated in slabs along the first axis."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import pandas as pd

from .. import progress
from ..arrays import Floats, Ints
from ..errors import InputError, TooLargeError
from ..graph import SpatialGraph, simplify_edges
from ..graph.stream import Chunk, GraphStream
from ..space import Space
from ..synthetic.edges import EdgeSampler, NodeTable, compute_edge_probabilities
from ..synthetic.kernels import Kernels, compute_ball_volume
from ..synthetic.positions import PositionSampler

type Regime = Literal["sparse", "logarithmic"]

_PAIRS_PER_CHUNK = 1_000_000
_MAX_PAIRS_PER_SLAB = 100_000_000
_DEFAULT_HUB_EXPONENT = 2.5
_MAX_DEGREE_FACTOR_RATIO = 50


@dataclass(frozen=True)
class PlantedModel:
    """One seeded draw of the model, which can be streamed. The fields are those of `generate`."""

    nodes: int
    kernels: Kernels
    mean_degree: float | None = None
    intensity: float | None = None
    dimension: int = 2
    torus: bool = False
    communities: int | Sequence[float] = 2
    random_seed: int = 0
    null: bool = False
    hubs: bool | float = False
    cities: int = 0
    regime: Regime = "sparse"

    def __post_init__(self) -> None:
        for name, minimum in (("nodes", 1), ("dimension", 1), ("cities", 0), ("random_seed", 0)):
            value = getattr(self, name)
            if not isinstance(value, int | np.integer) or value < minimum:
                raise InputError(f"`{name}` must be an integer, {minimum} or more; got {value}.")
        density = [value for value in (self.mean_degree, self.intensity) if value is not None]
        if len(density) != 1 or not 0 < density[0] < math.inf:
            raise InputError("Give either a mean degree or an intensity, positive and finite.")
        if self.mean_degree and self.mean_degree >= self.nodes:
            raise InputError(f"{self.nodes} nodes cannot have mean degree {self.mean_degree:g}.")
        if not (isinstance(self.hubs, bool) or self.hubs > 2):
            raise InputError(f"The exponent `hubs` must be above 2; got {self.hubs}.")
        if self.regime not in ("sparse", "logarithmic"):
            raise InputError(f"`regime` must be 'sparse' or 'logarithmic'; got {self.regime!r}.")
        if self.regime == "logarithmic" and not (self.intensity and self.nodes > self.intensity):
            raise InputError("The logarithmic regime needs an intensity, below the node count.")
        if not (
            self.proportions.ndim == 1 and len(self.proportions) and np.all(self.proportions > 0)
        ):
            raise InputError(
                "`communities` is a count of 1 or more, or a list of positive proportions."
            )
        self.scaled_kernels.validate_space(self.space)

    @cached_property
    def proportions(self) -> Floats:
        """Shape (community_count,). The probability of each label."""
        value = self.communities
        sizes = np.ones(max(value, 0)) if isinstance(value, int | np.integer) else np.array(value)
        return sizes / max(np.abs(sizes).sum(), np.finfo(float).tiny)

    @cached_property
    def scaled_kernels(self) -> Kernels:
        """The kernels in the units of the positions."""
        if self.regime == "sparse":
            return self.kernels
        return self.kernels.scale_lengths(
            math.log(self.side**self.dimension) ** (1 / self.dimension)
        )

    @cached_property
    def side(self) -> float:
        """The side of the cube, in the unit of the kernels."""
        if self.mean_degree is None:
            assert self.intensity
            return (self.nodes / self.intensity) ** (1 / self.dimension)
        # With clusters or a truncated tail the degree depends on the side, so this iterates.
        median_length = self.kernels.get_range_quantile(self.dimension, 0.5)
        side = median_length * self.nodes ** (1 / self.dimension)
        for _ in range(20 if self.cities or math.isinf(self.kernels.range) else 1):
            volume = self.nodes * self._compute_degree_per_intensity(side) / self.mean_degree
            side = volume ** (1 / self.dimension)
        return side

    @cached_property
    def space(self) -> Space:
        if self.torus or self.regime == "logarithmic":
            return Space.torus(self.dimension, self.side)
        return Space.box(self.dimension)

    @property
    def origin(self) -> dict[str, Any]:
        """The parameters that the generated graph records, as JSON values."""
        return {
            "kernels": self.scaled_kernels.to_record(),
            "intensity": float(self.intensity or self.nodes / self.side**self.dimension),
            "side": float(self.side),
            "shares": self.proportions.tolist(),
            "regime": self.regime,
            "null": bool(self.null),
            "hubs": self._hub_exponent,
            "cities": int(self.cities),
            "random_seed": int(self.random_seed),
        }

    def graph(self) -> SpatialGraph:
        """Generate the whole graph in memory."""
        return self.stream().to_graph()

    def stream(self) -> GraphStream:
        """Return a stream for `write` or `Database.store`, which hold one slab at a time."""
        return GraphStream(
            ids=pd.RangeIndex(self.nodes),
            space=self.space,
            columns=["planted", *["degree_factor"] * bool(self.hubs)],
            weighted=False,
            origin=self.origin,
            read_chunks=self.chunks,
        )

    def chunks(self) -> Iterator[Chunk]:
        """Yield the graph in slabs, keeping only the nodes within the kernels' range of each."""
        rng = np.random.default_rng([self.random_seed, 1])
        slab_bounds = np.linspace(0, 1, self._choose_slab_count() + 1)
        position_sampler, edge_sampler, side = self._position_sampler, self._edge_sampler, self.side
        max_length, resident, start_id = edge_sampler.shell_radii[-1], None, 0
        slab_counts = position_sampler.sample_counts(self.nodes, slab_bounds, rng)
        with progress.track_step("Generating the graph", self.nodes) as advance:
            for counts, (start, stop) in zip(slab_counts, pairwise(slab_bounds), strict=True):
                if not counts.any():
                    continue
                positions = position_sampler.sample_positions(counts, start, stop, rng) * side
                new_nodes = self._sample_nodes(start_id, positions, rng)
                resident = resident.append_rows(new_nodes) if resident else new_nodes
                edges = np.concatenate(list(edge_sampler.sample_edges(resident, start_id, rng)))
                yield self._build_chunk(new_nodes, edges)
                advance(len(positions))
                start_id += len(positions)
                coordinates = resident.positions[:, 0]
                is_in_range = coordinates >= stop * side - max_length
                if self.space.period:
                    is_in_range |= coordinates <= max_length
                resident = resident.select_rows(is_in_range)

    @cached_property
    def _position_sampler(self) -> PositionSampler:
        rng = np.random.default_rng([self.random_seed, 0])
        return PositionSampler.from_random_centers(self.cities, self.dimension, rng)

    @property
    def _hub_exponent(self) -> float | None:
        return _DEFAULT_HUB_EXPONENT if self.hubs is True else float(self.hubs) or None

    @cached_property
    def _edge_sampler(self) -> EdgeSampler:
        return EdgeSampler(
            self.scaled_kernels, self.space, self.side, self.nodes, self._null_within_fraction
        )

    @property
    def _null_within_fraction(self) -> float | None:
        return float(self.proportions @ self.proportions) if self.null else None

    def _compute_degree_factors(self, quantiles: Floats) -> Floats:
        """Return `quantiles` of a truncated Pareto distribution with mean 1."""
        if not self._hub_exponent:
            return np.ones(len(quantiles))
        tail = self._hub_exponent - 1
        mass = 1 - _MAX_DEGREE_FACTOR_RATIO**-tail
        mean = tail / (tail - 1) * (1 - _MAX_DEGREE_FACTOR_RATIO ** (1 - tail)) / mass
        return (1 - mass * quantiles) ** (-1 / tail) / mean

    def _compute_degree_per_intensity(self, side: float) -> float:
        max_distance = side / 2 if math.isinf(self.kernels.range) else math.inf
        distances, volumes = self.kernels.get_quadrature(self.dimension, max_distance)
        factors = self._compute_degree_factors((np.arange(100) + 0.5) / 100)
        products = np.sort(np.outer(factors, factors), axis=None)[50::100, None]
        within_fraction = self.proportions @ self.proportions
        within, between = (
            compute_edge_probabilities(
                self.kernels, distances, is_same, products, self._null_within_fraction
            ).mean(axis=0)
            for is_same in (True, False)
        )
        edges = volumes * (within_fraction * within + (1 - within_fraction) * between)
        if not edges.any():
            raise InputError("These kernels give no edges, so no mean degree can be reached.")
        bandwidth = math.sqrt(np.average(distances**2, weights=edges) / self.dimension)
        return float(
            edges.sum() * self._position_sampler.compute_relative_density(bandwidth / side)
        )

    def _choose_slab_count(self) -> int:
        radius = min(self._edge_sampler.shell_radii[0] / self.side, 1)
        density = self._position_sampler.compute_relative_density(radius)
        near_fraction = compute_ball_volume(self.dimension) * radius**self.dimension * density
        pair_count = self.nodes**2 * min(near_fraction, 1) / 2
        # A slab thinner than the range would mostly enumerate the pairs of earlier slabs again.
        slab_count = int(
            min((pair_count + self.nodes) / _PAIRS_PER_CHUNK + 1, max(0.25 / radius, 1))
        )
        if pair_count / slab_count > _MAX_PAIRS_PER_SLAB:
            raise TooLargeError(
                f"This graph has about {pair_count:.2g} near pairs, too many to generate. "
                "Lower the intensity or the kernels' range."
            )
        return slab_count

    def _sample_nodes(
        self, start_id: int, positions: Floats, rng: np.random.Generator
    ) -> NodeTable:
        count = len(positions)
        labels = rng.choice(len(self.proportions), count, p=self.proportions) * (not self.null)
        ids = np.arange(start_id, start_id + count, dtype=np.int32)
        return NodeTable(ids, positions, labels, self._compute_degree_factors(rng.random(count)))

    def _build_chunk(self, nodes: NodeTable, edges: Ints) -> Chunk:
        attributes = pd.DataFrame({"planted": nodes.labels})
        if self.hubs:
            attributes["degree_factor"] = nodes.degree_factors
        ids = pd.RangeIndex(nodes.ids[0], nodes.ids[-1] + 1)
        return Chunk(ids, nodes.positions, attributes, *simplify_edges(*edges.T))


def generate(
    nodes: int,
    kernels: Kernels,
    *,
    mean_degree: float | None = None,
    intensity: float | None = None,
    dimension: int = 2,
    torus: bool = False,
    communities: int | Sequence[float] = 2,
    random_seed: int = 0,
    null: bool = False,
    hubs: bool | float = False,
    cities: int = 0,
    regime: Regime = "sparse",
) -> SpatialGraph:
    """Draw a graph from the planted partition model. The attribute `planted` holds the labels.

    Args:
        nodes: The number of nodes, which lie in a cube.
        kernels: The edge probabilities by distance.
        mean_degree: The expected degree away from the boundary. Give this or `intensity`.
        intensity: Nodes per unit volume.
        dimension: The number of coordinates.
        torus: Whether every axis is periodic.
        communities: The number of equal communities, or their proportions.
        random_seed: The same seed and options give the same graph.
        null: Whether to use the mean kernel for all pairs, so that there are no communities.
        hubs: Whether to multiply each probability by two Pareto degree factors; a number above 2
            is their exponent, by default 2.5.
        cities: The number of Gaussian clusters, which hold 70% of the nodes.
        regime: "sparse", or "logarithmic" for a torus of volume n on which the kernels are
            stretched by (log n)^(1/d).

    Raises:
        InputError: If an option is invalid.
        TooLargeError: If one slab would have more than 100 million near pairs.

    >>> generate(1000, Kernels.step(0.8, 0.2), mean_degree=10).node_count
    1000
    """
    return PlantedModel(**locals()).graph()
