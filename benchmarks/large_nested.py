"""The `nested` graph of social_graphs.py at millions of nodes, in files that workers map.

It has the same parameters. For speed, the nearest nodes and group centres are those of a small
branch of a k-d tree, and not of each node.
"""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import social_graphs
from scipy.spatial import KDTree

import erg_graphdb as erg
from erg_graphdb.graph import simplify_edges
from erg_graphdb.inference.tiling.in_memory_source import InMemorySource
from erg_graphdb.spatial.tree import compute_spatial_order, partition_ranks

SPACE = erg.Space.box(2)
_BRANCH_SIZE, _BRANCHES_PER_RANGE, _MEAN_GROUP_SIZE = 16, 8, 30


def write_nested(directory, node_count, seed=0):
    """Write positions.npy, edges.npy, group.npy and language.npy to `directory`."""
    preset, rng = social_graphs.SOCIAL_PRESETS["nested"], np.random.default_rng(seed)
    positions = social_graphs.sample_city_positions(node_count, rng)
    positions = positions[compute_spatial_order(positions, _count_branches(node_count, 4))]
    activity = rng.lognormal(0, 0.7, node_count)
    group = _sample_groups(positions, rng)
    is_minority = rng.random(node_count) < 0.25 + 0.2 * positions[:, 0] / positions[:, 0].max()
    language = is_minority[np.unique(group, return_index=True)[1][group]]

    mixed_fraction, ratio = 2 * language.var(), preset["language_ratio"]
    degree = preset["background_degree"] / (1 - mixed_fraction + mixed_fraction / ratio)
    edges = [
        edges[np.equal(*language[edges.T]) | (rng.random(len(edges)) * ratio < 1)]
        for edges in _sample_rank_edges(positions, activity, degree, rng)
    ]
    sources = _sample_sources(activity, preset["group_degree"], rng)
    order = np.argsort(group, kind="stable")
    bounds = np.r_[0, np.cumsum(np.bincount(group))]
    targets = order[_choose_in_ranges(activity[order], bounds, group[sources], rng)]
    edges = simplify_edges(*np.concatenate([*edges, np.column_stack([sources, targets])]).T)[0]
    arrays = {"positions": positions, "edges": edges, "group": group, "language": language}
    for name, array in arrays.items():
        np.save(Path(directory, name), array)


def _count_branches(node_count, branch_size):
    return 2 ** max(round(np.log2(node_count / branch_size)), 1)


def _locate_branches(positions, branch_count):
    """Return each node's branch, and each branch's centre."""
    branch = partition_ranks(len(positions), branch_count)
    return branch, SPACE.centres(positions, branch)


def _sample_sources(activity, mean_degree, rng):
    counts = rng.poisson(activity * (mean_degree / 2 / activity.mean()))
    return np.repeat(np.arange(len(activity)), counts)


def _choose_in_ranges(weights, bounds, ranges, rng):
    """For each r in `ranges`, draw an index in bounds[r]:bounds[r + 1] by its weight."""
    cumulative = np.r_[0, np.cumsum(weights)]
    draws = rng.uniform(cumulative[bounds[ranges]], cumulative[bounds[ranges + 1]])
    return (cumulative.searchsorted(draws, "right") - 1).clip(max=len(weights) - 1)


def _sample_groups(positions, rng):
    node_count = len(positions)
    centers = positions[np.sort(rng.choice(node_count, node_count // _MEAN_GROUP_SIZE, False))]
    popularity = 1 + rng.pareto(2.5, len(centers))
    branch, branch_centers = _locate_branches(positions, _count_branches(node_count, _BRANCH_SIZE))
    count = social_graphs._GROUP_RANK // _MEAN_GROUP_SIZE
    nearest = KDTree(centers).query(branch_centers, count, workers=-1)[1].ravel()
    bounds = np.arange(len(branch_centers) + 1) * count
    group = nearest[_choose_in_ranges(popularity[nearest], bounds, branch, rng)]
    return np.unique(group, return_inverse=True)[1]


def _sample_rank_edges(positions, activity, mean_degree, rng):
    """Yield the edges of each range r, whose targets are among about the r nearest nodes."""
    node_count, min_rank = len(positions), social_graphs._MIN_RANK
    radii = min_rank * 2.0 ** np.arange(int(np.log2(node_count / min_rank)) + 1) * 1.5
    probabilities = radii ** (1 - social_graphs._RANK_EXPONENT)
    for radius, fraction in zip(radii, probabilities / probabilities.sum(), strict=True):
        branch_count = _count_branches(node_count, radius / _BRANCHES_PER_RANGE)
        branch, centers = _locate_branches(positions, branch_count)
        count = min(round(radius * branch_count / node_count), branch_count)
        nearest = KDTree(centers).query(centers, count, workers=-1)[1]
        sources = _sample_sources(activity, mean_degree * fraction, rng)
        branches = nearest[branch[sources], rng.integers(count, size=len(sources))]
        bounds = np.arange(branch_count + 1) * node_count // branch_count
        yield np.column_stack([sources, _choose_in_ranges(activity, bounds, branches, rng)])


@dataclass(frozen=True)
class MappedSource:
    """The files of `write_nested` as a stored graph: only a worker reads edges, for one tile."""

    directory: Path
    boxes: tuple = ()

    def load_array(self, name):
        return np.asarray(np.load(Path(self.directory, f"{name}.npy"), mmap_mode="r"))

    def size(self, *, exact=False):
        return len(self.load_array("positions")), len(self.load_array("edges"))

    def read_nodes(self, properties=()):
        positions = np.array(self.load_array("positions"))
        ids = pd.Index(np.arange(len(positions)))
        return erg.SpatialGraph.from_arrays(ids, positions, SPACE, *np.empty((2, 0), int))

    def within(self, *boxes):
        return replace(self, boxes=boxes)

    def handle(self):
        return self

    def open(self):
        graph = replace(self.read_nodes(), edges=self.load_array("edges"))
        return nullcontext(InMemorySource(graph).within(*self.boxes))
