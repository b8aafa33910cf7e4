"""Synthetic networks with the features of real ones: cities, hubs, long links, groups and flows.

Each generator returns a `SpatialGraph` whose attributes hold the planted labels.
"""

import numpy as np
import pandas as pd
from scipy.spatial import Delaunay, KDTree

import erg_graphdb as erg

SOCIAL_PRESETS = {
    "null": {},
    "null-closure": {"background_degree": 9, "closure": 0.3},
    "null-towers": {"tower_size": 200},
    "languages": {"language_ratio": 5},
    "languages-closure": {"background_degree": 9, "language_ratio": 5, "closure": 0.3},
    "languages-towers": {"language_ratio": 5, "tower_size": 200},
    "groups": {"background_degree": 6, "group_degree": 6},
    "groups-weak": {"background_degree": 10, "group_degree": 5},
    "nested": {"background_degree": 6, "group_degree": 6, "language_ratio": 5},
    "rings": {"ring_count": 20},
    "mixed": {
        "background_degree": 6,
        "group_degree": 5,
        "group_sizes": (4, 12),
        "language_ratio": 5,
        "closure": 0.25,
        "ring_count": 20,
        "tower_size": 200,
    },
}
_MIN_RANK, _RANK_EXPONENT, _GROUP_RANK = 30, 1.2, 2000


def generate_social(name, node_count, seed=0, **changes):
    """Generate a graph of `SOCIAL_PRESETS`, with the attributes group, language and ring."""
    parameters = SOCIAL_PRESETS[name] | changes
    return _generate_social(node_count, np.random.default_rng(seed), **parameters)


def _generate_social(
    node_count,
    rng,
    *,
    background_degree=12,
    group_degree=0,
    group_sizes=None,
    language_ratio=1,
    closure=0,
    ring_count=0,
    tower_size=0,
):
    positions = sample_city_positions(node_count, rng)
    activity = rng.lognormal(0, 0.7, node_count)
    group = _sample_groups(positions, group_sizes, rng)
    # The minority's proportion rises from west to east. The members of a group share a language.
    is_minority = rng.random(node_count) < 0.25 + 0.2 * positions[:, 0] / positions[:, 0].max()
    language = is_minority[np.unique(group, return_index=True)[1][group]]
    language = language if group_degree else is_minority

    edge_count = node_count * background_degree // 2
    candidates = _sample_rank_edges(positions, activity, 3 * edge_count, rng)
    is_accepted = np.equal(*language[candidates.T]) | (
        rng.random(len(candidates)) * language_ratio < 1
    )
    ring, ring_edges = _sample_rings(node_count, ring_count, rng)
    edges = np.concatenate(
        [
            candidates[is_accepted][:edge_count],
            _sample_dense_group_edges(group, group_degree, rng)
            if group_sizes
            else _sample_group_edges(group, activity, node_count * group_degree // 2, rng),
            ring_edges,
        ]
    )
    edges = np.concatenate([edges, sample_closure_edges(edges, int(closure * len(edges)), rng)])
    if tower_size:
        towers = rng.permutation(positions)[: node_count // tower_size]
        positions = towers[KDTree(towers).query(positions)[1]]
    return _build_graph(positions, edges, group=group, language=language.astype(int), ring=ring)


def sample_city_positions(node_count, rng):
    """Sample Gaussian cities with Zipf sizes, and 15% of the nodes uniformly."""
    side, city_count = 2 * np.sqrt(node_count), max(node_count // 1000, 4)
    proportions = 1 / np.arange(1, city_count + 1)
    urban_count = int(0.85 * node_count)
    sizes = rng.multinomial(urban_count, proportions / proportions.sum())
    cities = [
        rng.normal(rng.uniform(0.1 * side, 0.9 * side, 2), 0.065 * np.sqrt(size), (size, 2))
        for size in sizes
    ]
    return rng.permutation(
        np.vstack([*cities, rng.uniform(0, side, (node_count - urban_count, 2))])
    )


def sample_closure_edges(edges, edge_count, rng):
    """Join the two ends of `edge_count` random paths of length two."""
    arcs = np.concatenate([edges, edges[:, ::-1]])
    arcs = arcs[np.argsort(arcs[:, 0], kind="stable")]
    middle, source = arcs[rng.integers(len(arcs), size=edge_count)].T
    bounds = (np.searchsorted(arcs[:, 0], middle, side) for side in ("left", "right"))
    return np.column_stack([source, arcs[rng.integers(*bounds), 1]])


def _sample_groups(positions, size_range, rng):
    node_count = len(positions)
    if size_range is not None:
        # Nodes of one district of _GROUP_RANK nodes are dealt into groups at random.
        centers = rng.permutation(positions)[: max(node_count // _GROUP_RANK, 1)]
        order = np.argsort(KDTree(centers).query(positions)[1], kind="stable")
        sizes = rng.integers(size_range[0], size_range[1] + 1, node_count)
        group = np.empty(node_count, int)
        group[order] = np.repeat(np.arange(node_count), sizes)[:node_count]
        return group
    centers = rng.permutation(positions)[: node_count // 30]
    popularity = 1 + rng.pareto(2.5, len(centers))
    nearest = KDTree(centers).query(positions, min(_GROUP_RANK // 30, len(centers)))[1]
    return np.unique(_choose_by_weight(nearest, popularity, rng), return_inverse=True)[1]


def _choose_by_weight(candidates, weights, rng):
    scores = np.log(weights)[candidates] + rng.gumbel(size=candidates.shape)
    return np.take_along_axis(candidates, scores.argmax(axis=1)[:, None], axis=1)[:, 0]


def _sample_rank_edges(positions, activity, edge_count, rng):
    """Link each source to one of its r nearest nodes, where r follows a power law."""
    node_count = len(positions)
    sources = rng.choice(node_count, edge_count, p=activity / activity.sum())
    radii = _MIN_RANK * 2.0 ** np.arange(int(np.log2(node_count / _MIN_RANK)) + 1) * 1.5
    probabilities = radii ** (1 - _RANK_EXPONENT)
    scale = rng.choice(len(radii), edge_count, p=probabilities / probabilities.sum())
    targets = np.empty(edge_count, int)
    for index, radius in enumerate(radii):
        # The 32 nearest nodes of a thinned sample stand for the `radius` nearest of all.
        for batch in np.array_split(np.flatnonzero(scale == index), 8 * (index + 1)):
            sample = rng.permutation(node_count)[: max(int(node_count * 32 / radius), 32)]
            nearest = sample[KDTree(positions[sample]).query(positions[sources[batch]], 32)[1]]
            targets[batch] = _choose_by_weight(nearest, activity, rng)
    return np.column_stack([sources, targets])


def _sample_group_edges(group, activity, edge_count, rng):
    order = np.argsort(group, kind="stable")
    group_mass = np.bincount(group, activity)
    sources = rng.choice(len(group), edge_count, p=activity / activity.sum())
    draws = (
        np.cumsum(group_mass)[group[sources]] - rng.random(edge_count) * group_mass[group[sources]]
    )
    ranks = np.searchsorted(np.cumsum(activity[order]), draws).clip(max=len(group) - 1)
    return np.column_stack([sources, order[ranks]])


def _sample_dense_group_edges(group, mean_degree, rng):
    """Link each pair in a group with the one probability that gives `mean_degree`."""
    members = pd.DataFrame({"group": group, "node": np.arange(len(group))})
    pairs = members.merge(members, on="group").query("node_x < node_y")[["node_x", "node_y"]]
    return rng.permutation(pairs.to_numpy())[: len(group) * mean_degree // 2]


def _sample_rings(node_count, ring_count, rng):
    """Sample sets of 10 to 30 nodes from anywhere, each member with about five links inside."""
    ring, edges = np.full(node_count, -1), [np.empty((0, 2), int)]
    bounds = np.cumsum(rng.integers(10, 31, ring_count))
    for index, members in enumerate(np.split(rng.permutation(node_count), bounds)[:-1]):
        ring[members] = index
        adjacency = np.triu(rng.random((len(members),) * 2) < 5 / len(members), 1)
        edges.append(members[np.argwhere(adjacency)])
    return ring, np.concatenate(edges)


def generate_gravity_table(zone_count, seed=0, *, contrast=1.0, layout="intermixed", noise=0.3):
    """Generate nearly complete flows that fall with distance, with the attribute `planted`.

    Flows within a community are multiplied by `contrast`. `layout` is "intermixed" for two random
    communities or "quadrants" for four territories. `noise` is the deviation of the log flow.
    """
    rng = np.random.default_rng(seed)
    positions = rng.uniform(0, 100, (zone_count, 2))
    population = rng.lognormal(0, 0.8, zone_count)
    planted = (
        rng.integers(2, size=zone_count) if layout == "intermixed" else (positions > 50) @ [1, 2]
    )
    edges = np.column_stack(np.triu_indices(zone_count, 1))
    distances = np.hypot(*np.subtract(*positions[edges.T]).T)
    expected = 2e4 * population[edges].prod(axis=1) * (distances + 3) ** -1.7
    expected *= np.where(np.equal(*planted[edges.T]), contrast, 1)
    flows = rng.poisson(expected * rng.lognormal(0, noise, len(edges))).astype(float)
    return _build_graph(positions, edges, flows, planted=planted)


def generate_geometric(name, node_count, seed=0):
    """Generate a "delaunay", "nearest" or "roads" graph, which the positions alone determine.

    Roads are the Gabriel graph with a fifth of its edges removed at random.
    """
    rng = np.random.default_rng(seed)
    positions = rng.uniform(0, 100, (node_count, 2))
    tree = KDTree(positions)
    if name == "nearest":
        targets = tree.query(positions, 9)[1][:, 1:].ravel()
        return _build_graph(positions, np.column_stack([np.arange(node_count).repeat(8), targets]))
    edges = np.unique(
        np.sort(Delaunay(positions).simplices[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0
    )
    if name == "roads":
        nearest = np.sort(tree.query(positions[edges].mean(axis=1), 2)[1])
        edges = edges[(nearest == edges).all(axis=1) & (rng.random(len(edges)) < 0.8)]
    return _build_graph(positions, edges)


def generate_cliques(clique_count, clique_size, seed=0):
    """Generate disjoint cliques at random positions, with the attribute `planted`."""
    members = np.arange(clique_count * clique_size).reshape(clique_count, clique_size)
    edges = members[:, np.column_stack(np.triu_indices(clique_size, 1))].reshape(-1, 2)
    positions = np.random.default_rng(seed).uniform(0, 100, (members.size, 2))
    return _build_graph(positions, edges, planted=members.ravel() // clique_size)


def _build_graph(positions, edges, weights=None, **attributes):
    index = pd.RangeIndex(len(positions))
    return erg.SpatialGraph.from_arrays(
        index, positions, erg.Space.box(2), *edges.T, weights, pd.DataFrame(attributes, index)
    )
