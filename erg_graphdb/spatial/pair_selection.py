"""The choice of the non-edges that enter the likelihood, and of the metric to sample them by."""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from .bands import DistanceBands
from .pair_codes import encode_edges, encode_sampled_non_edges
from .pairs import PairList, build_near_pair_list
from .ranks import RANK_EXPONENTS, Metric
from .sampling import SamplingPlan, draw_pilot_pairs, sample_pairs, take_subsample
from .tree import SpatialTree, compute_squared_distances

_NON_EDGES_PER_EDGE = 1.5
_MIN_NON_EDGE_BUDGET = 100_000
# A band is enumerated if it has at most this many pairs per edge, or per sampled non-edge.
_MAX_PAIRS_PER_EDGE, _MAX_PAIRS_PER_SAMPLE = 12, 2.5
_MAX_SAMPLING_RATE = 4.0
# Nats per edge. Degree correction, which the scores here omit, makes up less than this.
_CLEAR_MARGIN = 0.12


class _BandCounts(NamedTuple):
    """The estimated edges, pairs and summed products of node weights, in each band of a metric."""

    metric: Metric
    bands: DistanceBands
    edges: Floats
    pairs: Floats
    exposures: Floats

    def compute_log_likelihood(self) -> float:
        """Return the log-likelihood of one edge probability per band."""
        pairs = np.maximum(self.pairs, self.edges + 1)
        probabilities = (self.edges + 0.5) / (pairs + 1)
        return float(
            self.edges @ np.log(probabilities) + (pairs - self.edges) @ np.log1p(-probabilities)
        )


def select_pairs(
    tree: SpatialTree,
    rank_table: Floats | None,
    bands: DistanceBands,
    edges: Ints,
    squared_distances: Floats,
    seed: int,
) -> tuple[PairList, Ints, bool]:
    """List the edges, the non-edges of the dense `bands`, and a sample of the other non-edges.

    With a `rank_table`, the sample follows rank if that fits better than distance. Returns
    the list, the two entries of each edge, and whether rank alone fits best by a clear margin.
    """
    degrees = np.bincount(edges.ravel(), minlength=len(tree.points))
    weights, max_distance = (1 + degrees / degrees.mean()) / 2, float(bands.upper_bounds[-1])
    pilot, multiplicities = draw_pilot_pairs(tree, max_distance, weights)
    products = multiplicities * weights[pilot[:, 0]] * weights[pilot[:, 1]]

    def count_by_band(exponent: float) -> _BandCounts:
        metric, metric_bands = Metric.from_tree(tree, rank_table, exponent), bands
        lengths = metric.measure_pairs(*take_subsample(edges).T) if exponent else squared_distances
        if exponent:
            metric_bands = DistanceBands.from_sample(lengths, lengths.max()).with_overflow_band()
        band, count = metric_bands.assign_bands(metric.measure_pairs(*pilot.T)), len(metric_bands)
        edge_counts = np.bincount(metric_bands.assign_bands(lengths), minlength=count)
        totals = (np.bincount(band, values, count) for values in (multiplicities, products))
        return _BandCounts(metric, metric_bands, edge_counts * (len(edges) / len(lengths)), *totals)

    candidates = [count_by_band(each) for each in (0, *RANK_EXPONENTS * (rank_table is not None))]
    scores = [counts.compute_log_likelihood() / len(edges) for counts in candidates]
    by_distance, best = candidates[0], candidates[int(np.argmax(scores))]
    follows_rank = scores[-1] > max(scores[:-1], default=np.inf) + _CLEAR_MARGIN
    samples_per_edge = max(_NON_EDGES_PER_EDGE, _MIN_NON_EDGE_BUDGET / len(edges))

    # Enumerate the contiguous run of dense bands that has the most edges; sample the others.
    max_pairs_per_edge = max(_MAX_PAIRS_PER_EDGE, _MAX_PAIRS_PER_SAMPLE * samples_per_edge)
    is_dense = by_distance.pairs <= max_pairs_per_edge * by_distance.edges
    run = np.cumsum(~is_dense)
    is_enumerated = is_dense & (run == np.bincount(run, by_distance.edges * is_dense).argmax())
    inner = outer = -1.0
    if is_enumerated.any():
        limits = np.concatenate([[-1], bands.upper_bounds])
        inner, outer = float(limits[:-1][is_enumerated][0]), float(limits[1:][is_enumerated][-1])

    endpoints, codes = edges, encode_edges(bands.assign_bands(squared_distances))
    if by_distance.edges[~is_enumerated].any():
        # The pilot can miss the last bands, which hold no fewer pairs than the shorter ones.
        exposures = np.maximum(best.exposures, 1)
        exposures[-2:] = np.maximum.accumulate(exposures[-3:])[-2:]
        rates = samples_per_edge * (best.edges + 1) / exposures
        plan = SamplingPlan(
            best.metric,
            best.bands.band_of_bin,
            np.minimum(rates, _MAX_SAMPLING_RATE),
            weights,
            max_distance,
            inner,
            outer,
            edges,
        )
        sampled, probabilities = sample_pairs(tree, plan, seed)
        distances = compute_squared_distances(tree, sampled)
        sampled_codes = encode_sampled_non_edges(bands.assign_bands(distances), probabilities)
        endpoints, codes = np.concatenate([edges, sampled]), np.r_[codes, sampled_codes]
        squared_distances = np.r_[squared_distances, distances]
    pairs, entries = build_near_pair_list(
        tree, bands, inner, outer, endpoints, codes, squared_distances
    )
    return pairs, entries[: len(edges)].copy(), follows_rank
