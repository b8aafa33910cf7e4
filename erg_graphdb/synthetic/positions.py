"""Random positions in the unit cube, drawn one slab of the first axis at a time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from ..arrays import Floats, Ints

_CLUSTERED_FRACTION = 0.7
# The density that a cluster adds at its centre, relative to the mean density.
_PEAK_DENSITY = 10


@dataclass(frozen=True)
class PositionSampler:
    """A mixture of a uniform background and equal Gaussian clusters, truncated to the cube.

    Attributes:
        centers: Shape (cluster_count, dimension).
        sigma: The standard deviation of a cluster along each axis.
    """

    centers: Floats
    sigma: float

    @classmethod
    def from_random_centers(
        cls, cluster_count: int, dimension: int, rng: np.random.Generator
    ) -> Self:
        """Draw `cluster_count` centres; with 0 the positions are uniform."""
        cluster_volume = _CLUSTERED_FRACTION / max(cluster_count, 1) / _PEAK_DENSITY
        sigma = cluster_volume ** (1 / dimension) / np.sqrt(2 * np.pi)
        return cls(rng.uniform(2 * sigma, 1 - 2 * sigma, (cluster_count, dimension)), sigma)

    def compute_relative_density(self, bandwidth: float) -> float:
        """Return the mean density around a node, relative to that of the cube.

        `bandwidth` is the standard deviation, per axis, of the offsets at which it is evaluated.
        """
        if not len(self.centers):
            return 1
        variance = 2 * self.sigma**2 + bandwidth**2
        peak = (2 * np.pi * variance) ** (-self.centers.shape[1] / 2)
        overlaps = [
            np.exp(-np.square(self.centers - center).sum(axis=1) / (2 * variance)).mean()
            for center in self.centers
        ]
        return float(1 - _CLUSTERED_FRACTION**2 + _CLUSTERED_FRACTION**2 * peak * np.mean(overlaps))

    def sample_counts(self, node_count: int, slab_bounds: Floats, rng: np.random.Generator) -> Ints:
        """Draw the node counts, shape (slab_count, 1 + cluster_count); the background is first."""
        background = 1 - _CLUSTERED_FRACTION if len(self.centers) else 1
        masses = np.diff(ndtr((slab_bounds[:, None] - self.centers[:, 0]) / self.sigma), axis=0)
        masses *= (1 - background) / masses.sum(axis=0) / max(len(self.centers), 1)
        masses = np.column_stack([np.diff(slab_bounds) * background, masses])
        return rng.multinomial(node_count, masses.ravel() / masses.sum()).reshape(masses.shape)

    def sample_positions(
        self, counts: Ints, start: float, stop: float, rng: np.random.Generator
    ) -> Floats:
        """Draw one row of `sample_counts` in the slab [start, stop), sorted by the first axis."""
        dimension = self.centers.shape[1]
        lower, upper = np.zeros(dimension), np.ones(dimension)
        lower[0], upper[0] = start, stop
        background = rng.uniform(lower, upper, (counts[0], dimension))
        centers = np.repeat(self.centers, counts[1:], axis=0)
        quantiles = rng.uniform(*(ndtr((bound - centers) / self.sigma) for bound in (lower, upper)))
        clustered = centers + self.sigma * ndtri(quantiles)
        positions = np.concatenate([background, clustered]).clip(lower, np.nextafter(upper, 0))
        return positions[np.argsort(positions[:, 0], kind="stable")]
