"""Doubts about a level that the marginals of one run do not hold."""

from collections.abc import Sequence

import numpy as np
lazy from scipy.optimize import minimize_scalar

from ..arrays import Floats, Ints
from ..spatial.common_neighbors import count_shared_neighbors
from ..spatial.pair_codes import MIN_POOLED_CODE
from ..spatial.pair_index import PairIndex
from ..spatial.pairs import build_pair_list
from ..spatial.sampling import take_subsample
from .alignment import align_labels
from .partition import Partition, find_reproduced_nodes, mark_internal_edges
from .solution import Solution

_MAX_VALIDATION_EDGE_COUNT, _MIN_UNSURE_CASE_COUNT = 150_000, 300
_SURE, _UNREPRODUCED_CONFIDENCE = 0.99, 0.8
_MIN_SITE_EDGE_COUNT = 30
# The rate at which a site's own edges cross communities, relative to other edges, if its split is
# spatial and if it is real.
_CROSSING_RATIOS = (1 / 3, 2 / 3)


def bound_confidence(
    level: Partition, pair_index: PairIndex, replicates: Sequence[Ints], region: Ints
) -> Floats:
    """Return an upper bound on each node's confidence, shape (node_count,).

    A node is not sure if one of `replicates` gives it another label within its `region`, and at
    most 1/2 if the choice of count would move it. The bound falls to chance where the labels inside
    a site stand for its lost geometry.
    """
    bounds, labels = np.ones(len(level.labels)), level.labels
    for replicate in replicates:
        aligned = align_labels(labels, replicate, region, max(labels.max(), replicate.max()) + 1)
        bounds[aligned != labels] = _UNREPRODUCED_CONFIDENCE
    for rival in level.rivals:
        bounds = np.minimum(bounds, (1 + find_reproduced_nodes(labels, rival.labels)) / 2)
    if level.solution is not None and pair_index.has_uneven_density:
        chance = 1 / level.solution.community_count
        support = _measure_external_support(level.labels, pair_index)
        bounds = np.minimum(bounds, chance + (1 - chance) * support)
    return bounds


def _measure_external_support(labels: Ints, pair_index: PairIndex) -> Floats:
    """Return the fraction of a node's edges that leave its site or support a credible split."""
    edges, sites, label_count = pair_index.edges, pair_index.sites, labels.max() + 1
    source, target = sites.take(edges).T
    is_local, is_crossing = source == target, ~mark_internal_edges(edges, labels)
    if is_local.all() or not is_local.any():
        return np.ones(len(labels))
    cells, counts = np.unique(sites * label_count + labels, return_counts=True)
    sizes = np.bincount(sites)
    chance = 1 - np.bincount(cells // label_count, counts**2) / sizes**2
    overall_chance = 1 - np.sum((np.bincount(labels) / len(labels)) ** 2)
    local_counts = np.bincount(source, is_local, len(sizes))
    expected = local_counts * chance * is_crossing[~is_local].mean() / (overall_chance + 1e-9)
    observed = np.bincount(source, is_local & is_crossing, len(sizes))
    trust = np.interp(observed / (expected + 1e-9), _CROSSING_RATIOS, (0, 1))
    trust = np.where(expected > _MIN_SITE_EDGE_COUNT, trust, 1)[sites]
    degrees, external = (
        np.bincount(each.ravel(), minlength=len(labels)) for each in (edges, edges[~is_local])
    )
    return trust + (1 - trust) * external / np.maximum(degrees, 1)


def estimate_tempering(solution: Solution) -> float:
    """Return the power of the marginals, at most 1, that best predicts held-out edges.

    Closure and shared positions make edges dependent, so propagation counts evidence twice. Long
    edges in no triangle are independent of a node's other edges. Each is held out in turn, and its
    sure endpoint is a noisy observation of the other's label. Short-range graphs have none.
    """
    marginals, pair_index = solution.beliefs.marginals, solution.pair_index
    if pair_index.max_code < MIN_POOLED_CODE:
        return 1.0
    bands = pair_index.edge_bands
    selected = np.flatnonzero(bands > np.median(take_subsample(bands)))
    selected = selected[:: 1 + len(selected) // _MAX_VALIDATION_EDGE_COUNT]
    adjacency = build_pair_list(pair_index.node_count, pair_index.edges)[0]
    selected = selected[count_shared_neighbors(adjacency, pair_index.edges[selected]) == 0]
    excess = np.tile(solution.field.ratios[pair_index.edge_entries[selected, 0]] - 1, 2)[:, None]
    beliefs = cavities = marginals[pair_index.edges[selected].T.ravel()].astype(float)
    for _ in range(3):
        cavities = beliefs / (1 + excess * np.roll(cavities, len(selected), axis=0))
        cavities /= cavities.sum(axis=1, keepdims=True)
    others = np.roll(cavities, len(selected), axis=0)
    is_observed = others.max(axis=1) >= _SURE
    cavities, observed = cavities[is_observed], others.argmax(axis=1)[is_observed]
    is_sure, k = cavities.max(axis=1) >= _SURE, marginals.shape[1]
    if min(np.count_nonzero(is_sure), np.count_nonzero(~is_sure)) < _MIN_UNSURE_CASE_COUNT:
        return 1.0
    keys = cavities[is_sure].argmax(axis=1) * k + observed[is_sure]
    mixing = np.bincount(keys, minlength=k * k).reshape(k, k) + 1.0
    likelihoods = (mixing / mixing.sum(axis=1, keepdims=True)).T[observed[~is_sure]]
    unsure = cavities[~is_sure]
    exponent = minimize_scalar(
        lambda each: -np.log(np.sum(temper_rows(unsure, each) * likelihoods, axis=1)).sum(),
        bounds=(0.5, 1),
        options={"xatol": 0.01},
    ).x
    return float(exponent)


def temper_rows(probabilities: Floats, exponent: float) -> Floats:
    """Raise `probabilities`, shape (row_count, k), to `exponent`, and normalise each row."""
    powers = probabilities**exponent
    return powers / np.einsum("ij->i", powers)[:, None]
