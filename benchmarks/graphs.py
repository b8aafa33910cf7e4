"""The graphs that the benchmarks and the tests are run on."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

import erg_graphdb as erg

step = erg.Kernels.step
REAL_SETS = [
    "congress_twitter",
    "brain_hcp",
    "hic_chr20",
    "openflights",
    "state_legislators",
    "ncaa_basketball",
    "us_commuting_zones",
    "brazil_bus",
    "europe_grid",
    "brightkite",
]
DATA = Path(__file__).parents[2] / "shared" / "data"

PLANTED = {
    "sparse": {"kernels": step(0.8, 0.2), "mean_degree": 10},
    "weak": {"kernels": step(0.6, 0.35), "mean_degree": 30},
    "thin": {"kernels": step(0.2, 0.04), "mean_degree": 8},
    "exponential": {"kernels": erg.Kernels.exponential(0.8, 0.2), "mean_degree": 12},
    "two-radius": {"kernels": erg.Kernels.two_radius(1, 0.6), "mean_degree": 10},
    "3-D": {"kernels": step(0.8, 0.2), "mean_degree": 10, "dimension": 3},
    "frontier-sparse": {"kernels": step(0.8, 0.2), "mean_degree": 7},
    "frontier-weak": {"kernels": step(0.6, 0.35), "mean_degree": 22},
    **{
        f"{k} communities": {"kernels": step(0.8, 0.1), "mean_degree": 4 * k, "communities": k}
        for k in (3, 4, 5, 6)
    },
    "hubs": {"kernels": step(0.4, 0.1), "mean_degree": 12, "hubs": True},
    "80/20": {"kernels": step(0.8, 0.2), "mean_degree": 12, "communities": [0.8, 0.2]},
    "cities": {"kernels": step(0.8, 0.2), "mean_degree": 80, "cities": 10},
    "power law": {"kernels": erg.Kernels.power_law(0.8, 0.2), "mean_degree": 12},
    "degree 4": {"kernels": step(0.85, 0.15), "mean_degree": 4},
    "line": {"kernels": step(0.8, 0.2), "mean_degree": 10, "dimension": 1},
}


def planted(name, nodes, seed=0, **changes):
    return erg.generate(nodes, random_seed=seed, **PLANTED[name] | changes)


def real(name, folder=DATA):
    return erg.read(folder / name / "nodes.csv", folder / name / "edges.csv")


def with_closure(graph, share, seed=0):
    """Add `share` as many edges again, each closing a random path of two."""
    rng = np.random.default_rng(seed)
    both = np.concatenate([graph.edges, graph.edges[:, ::-1]])
    links = sparse.csr_array((np.ones(len(both)), both.T), shape=(graph.node_count,) * 2)
    wanted = int(share * graph.edge_count)
    first, middle = both[rng.integers(len(both), size=4 * wanted)].T
    last = links.indices[links.indptr[middle] + rng.integers(graph.degrees[middle])]
    added = np.column_stack([first, last])[(first != last) & (links[first, last] == 0)][:wanted]
    ends = np.concatenate([graph.edges, added]).T
    return erg.SpatialGraph.from_arrays(graph.ids, graph.positions, graph.space, *ends)


def with_noise(graph, deviation, seed=0):
    """Move each node by normal noise, after its edges were drawn."""
    noise = np.random.default_rng(seed).normal(0, deviation, graph.positions.shape)
    return replace(graph, positions=graph.positions + noise)


def with_misplaced(graph, count, seed=0, at=None):
    """Move `count` random nodes, after their edges were drawn: `at` one point, or each anywhere."""
    rng, positions = np.random.default_rng(seed), graph.positions.copy()
    anywhere = rng.uniform(positions.min(axis=0), positions.max(axis=0), positions[:count].shape)
    positions[rng.choice(len(positions), count, replace=False)] = anywhere if at is None else at
    return replace(graph, positions=positions)


def with_centroid(graph, fraction):
    """Move the central `fraction` of the nodes to one point; return the graph and their mask."""
    center = graph.positions.mean(axis=0)
    distances = np.linalg.norm(graph.positions - center, axis=1)
    is_moved = distances < np.quantile(distances, fraction)
    positions = np.where(is_moved[:, None], center, graph.positions)
    return replace(graph, positions=positions), is_moved


NULLS = {
    "step": lambda nodes, seed: planted("sparse", nodes, seed, null=True),
    "exponential": lambda nodes, seed: planted("exponential", nodes, seed, null=True),
    "hubs": lambda nodes, seed: planted("hubs", nodes, seed, null=True),
    "cities": lambda nodes, seed: planted("cities", nodes, seed, null=True, mean_degree=15),
    "10% closure": lambda nodes, seed: with_closure(NULLS["step"](nodes, seed), 0.1, seed),
    "noisy positions": lambda nodes, seed: with_noise(NULLS["step"](nodes, seed), 0.3, seed),
    "5% misplaced": lambda nodes, seed: with_misplaced(
        NULLS["step"](nodes, seed), nodes // 20, seed
    ),
}
