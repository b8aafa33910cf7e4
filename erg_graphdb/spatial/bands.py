"""Distance bands: the intervals on which the edge rates are piecewise constant.

All distances here are squared, or are those of a `ranks.Metric`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Floats, Ints
from ..compiled import compile_inline

MAX_BAND_COUNT = 64
# The leading bits of a float32 are its bin on a logarithmic scale. A bin spans 0.5% of distance.
BIN_SHIFT = 17
BIN_COUNT = 1 << (31 - BIN_SHIFT)
_BINS_PER_DOUBLING = 128
_MAX_QUANTILE_COUNT = 20
_MIN_EDGES_PER_BAND = 40


@dataclass(frozen=True)
class DistanceBands:
    """A partition of distances. Band 0 holds coincident nodes; the last ends at the longest edge.

    Attributes:
        band_of_bin: The band of each logarithmic bin.
        upper_bounds: Shape (band_count,). The largest squared distance in each band.
    """

    band_of_bin: Ints
    upper_bounds: Floats

    @classmethod
    def from_sample(cls, squared_distances: Floats, max_squared_distance: float) -> Self:
        """Cut at quantiles of a sample of edges, and subdivide bands that span a wide ratio."""
        bins = np.sort(assign_bins(squared_distances))
        positive = bins[bins > 0]
        median_bin = positive[len(positive) // 2] if len(positive) else 0
        last_coincident_bin = max(median_bin - 10 * _BINS_PER_DOUBLING, 0)
        bins = bins[bins > last_coincident_bin]
        cuts = [last_coincident_bin]
        if len(bins):
            count = int(np.clip(len(bins) // (8 * _MIN_EDGES_PER_BAND), 4, _MAX_QUANTILE_COUNT))
            quantiles = np.r_[np.arange(1, count) / count, 1 - 0.25 ** np.arange(1, 4) / count]
            geometric_cuts = np.arange(bins[0], bins[-1], _BINS_PER_DOUBLING * 2 // 3)
            candidates = np.union1d(bins[(quantiles * len(bins)).astype(int)], geometric_cuts)
            previous_rank = 0
            for cut, rank in zip(candidates, bins.searchsorted(candidates, "right"), strict=True):
                if min(rank - previous_rank, len(bins) - rank) >= _MIN_EDGES_PER_BAND:
                    cuts.append(cut)
                    previous_rank = rank
        last_bins = np.array(cuts[: MAX_BAND_COUNT - 1], dtype=np.int32)
        bounds = (((last_bins + 1) << BIN_SHIFT) - 1).view(np.float32)
        band_of_bin = last_bins.searchsorted(np.arange(BIN_COUNT)).astype(np.uint16)
        upper_bounds = np.append(bounds, max(max_squared_distance, bounds[-1]))
        return cls(band_of_bin, upper_bounds.astype(np.float32))

    @classmethod
    def from_upper_bound(cls, max_squared_distance: float) -> Self:
        """Create a single band."""
        return cls(np.zeros(BIN_COUNT, np.uint16), np.array([max_squared_distance], np.float32))

    def __len__(self) -> int:
        return len(self.upper_bounds)

    def with_overflow_band(self) -> Self:
        """Return these bands with one more, for the pairs beyond the last upper bound."""
        if len(self) == MAX_BAND_COUNT:
            return self
        band_of_bin = self.band_of_bin.copy()
        band_of_bin[(self.upper_bounds[-1].view(np.int32) >> BIN_SHIFT) + 1 :] = len(self)
        return type(self)(band_of_bin, np.append(self.upper_bounds, np.float32(np.inf)))

    def assign_bands(self, squared_distances: Floats) -> Ints:
        """Return the band of each squared distance, as uint16."""
        return self.band_of_bin.take(assign_bins(squared_distances))


def assign_bins(squared_distances: Floats) -> Ints:
    return np.asarray(squared_distances, np.float32).view(np.int32) >> BIN_SHIFT


@compile_inline
def assign_bin(squared_distance: float) -> np.uint32:
    """Return `assign_bins` of one distance, in a kernel."""
    return np.uint32(np.float32(squared_distance).view(np.int32) >> BIN_SHIFT)
