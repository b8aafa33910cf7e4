"""Calibration and power of link scores, community tables and attribute assessment.

python benchmarks/analysis.py links borders attributes coverage
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, pdist
from social_graphs import (
    generate_gravity_table,
    generate_social,
    sample_city_positions,
)

import erg_graphdb as erg


def create_result(graph, labels=0):
    """Build a result with chosen labels, without running a detection."""
    columns = {"id": graph.ids, "community": labels, "confidence": 1.0, "region": 0, "cell": 0}
    empty = pd.DataFrame()
    return erg.Result(graph, pd.DataFrame(columns), empty, empty, "groups", "", True, {})


def build_graph(positions, weights):
    """`weights` has a value for each pair of nodes, in the order of `pdist`; 0 is no edge."""
    ids, pairs = pd.RangeIndex(len(positions)), np.triu_indices(len(positions), 1)
    return erg.SpatialGraph.from_arrays(ids, positions, erg.Space.box(2), *pairs, weights)


@dataclass(frozen=True)
class FlowGenerator:
    """Poisson flows whose mean is a gravity law times noise with the log deviation `noise`."""

    zone_count: int = 150
    median: float = 20
    noise: float = 0.3
    noise_family: str = "lognormal"
    decay: str = "power"
    layout: str = "uniform"

    def get_noise_quantiles(self, fractions):
        if self.noise_family == "gamma":
            return stats.gamma.ppf(fractions, self.noise**-2, scale=self.noise**2)
        return np.exp(self.noise * stats.norm.ppf(fractions))

    def generate_table(self, rng):
        """Return the graph, and the true mean of each pair of zones before noise."""
        positions = rng.uniform(0, 100, (self.zone_count, 2))
        if self.layout == "cities":
            positions = sample_city_positions(self.zone_count, rng) * 50 / self.zone_count**0.5
        distances, sizes = pdist(positions), rng.lognormal(0, 0.8, self.zone_count)
        means = (distances + 1) ** -1.7 if self.decay == "power" else np.exp(-distances / 15)
        means *= np.outer(sizes, sizes)[np.triu_indices(self.zone_count, 1)]
        means *= self.median / np.median(means)
        flows = rng.poisson(means * self.get_noise_quantiles(rng.random(len(means))))
        return build_graph(positions, flows.astype(float)), means[flows > 0]

    def compute_true_tails(self, flows, means):
        """Return the mid-p value of each flow under the true parameters."""
        z_scores = np.linspace(-5, 5, 81)
        rates = means[:, None] * self.get_noise_quantiles(stats.norm.cdf(z_scores))
        tails = sum(stats.poisson.sf(flows[:, None] - k, rates) for k in (0, 1)) / 2
        return np.average(tails, 1, stats.norm.pdf(z_scores))


FLOW_GENERATORS = {
    "no noise": FlowGenerator(noise=0),
    "noise 0.3": FlowGenerator(),
    "noise 0.5": FlowGenerator(noise=0.5),
    "gamma noise 0.45": FlowGenerator(noise=0.45, noise_family="gamma"),
    "exponential decay": FlowGenerator(decay="exponential"),
    "cities": FlowGenerator(layout="cities"),
    "median 5": FlowGenerator(median=5),
    "half empty": FlowGenerator(median=0.6),
    "half empty, no noise": FlowGenerator(median=0.6, noise=0),
    "80% empty": FlowGenerator(median=0.1),
    "50 zones": FlowGenerator(zone_count=50),
    "50 zones, no noise": FlowGenerator(zone_count=50, noise=0),
}


def generate_step_null(node_count, seed):
    kernels = erg.Kernels.step(0.8, 0.2)
    return erg.generate(node_count, kernels, mean_degree=10, null=True, random_seed=seed)


SPARSE_GENERATORS = {
    "null": lambda seed: generate_social("null", 4000, seed),
    "null-closure": lambda seed: generate_social("null-closure", 4000, seed),
    "null-towers": lambda seed: generate_social("null-towers", 4000, seed),
    "step kernel": lambda seed: generate_step_null(4000, seed),
}


def generate_city_null(node_count, seed, metric):
    """Link the nodes of cities independently, by a power law of "rank" or of "distance"."""
    rng = np.random.default_rng(seed)
    positions, activity = sample_city_positions(node_count, rng), rng.lognormal(0, 0.7, node_count)
    distances = cdist(positions, positions)
    if metric == "rank":
        rates = (distances.argsort().argsort() + 30.0) ** -1.2
    else:
        rates = (distances + 0.5) ** -2
    rates = ((rates + rates.T) * np.outer(activity, activity))[np.triu_indices(node_count, 1)]
    counts = rng.poisson(rates * 6 * node_count / rates.sum())
    return replace(build_graph(positions, counts), weights=None)


def draw_patches(graph, patch_count, rng):
    """Label the nodes by the nearest of `patch_count` random nodes."""
    centers = graph.positions[rng.choice(graph.node_count, patch_count, replace=False)]
    return KDTree(centers).query(graph.positions)[1]


def measure_small_p_values(graph):
    """Return the percentage of the edges with p < 0.01."""
    return 100 * (create_result(graph).score_links()["p_value"] < 0.01).mean()


def count_recovered_flows(generator, graph, means, rng):
    """Multiply 20 random flows by 8, and count those in the top 25, also with true parameters."""
    planted, flows = rng.choice(graph.edge_count, 20, replace=False), graph.weights.copy()
    flows[planted] *= 8
    top = create_result(replace(graph, weights=flows)).score_links(limit=25)
    found = set(zip(top["source"], top["target"], strict=True))
    candidates = np.argsort((means - flows) / np.sqrt(means + (generator.noise * means) ** 2))[:500]
    true_tails = generator.compute_true_tails(flows[candidates], means[candidates])
    return {
        "in top 25": len(found & set(map(tuple, graph.edges[planted]))),
        "with true parameters": np.isin(candidates[true_tails.argsort()[:25]], planted).sum(),
    }


def print_summary(rows):
    print(pd.DataFrame(rows).groupby("graph", sort=False).agg(["min", "mean", "max"]).round(2))


def measure_links(options):
    rows = []
    for name, generator in FLOW_GENERATORS.items():
        for rng in map(np.random.default_rng, range(options.seeds)):
            graph, means = generator.generate_table(rng)
            row = {"graph": name, "% with p < 0.01": measure_small_p_values(graph)}
            if generator.zone_count == 150:
                row |= count_recovered_flows(generator, graph, means, rng)
            rows.append(row)
    print_summary(rows)
    print_summary(
        {"graph": name, "% with p < 0.01": measure_small_p_values(generate(seed))}
        for name, generate in SPARSE_GENERATORS.items()
        for seed in range(options.seeds)
    )


def measure_borders(options):
    """Compare observed and expected links between patches of null graphs with cities."""
    generators = {
        "rank": lambda seed: generate_city_null(2000, seed, "rank"),
        "distance": lambda seed: generate_city_null(2000, seed, "distance"),
        "flows": lambda seed: FLOW_GENERATORS["cities"].generate_table(np.random.default_rng(seed))[
            0
        ],
    }
    rows = []
    for name, generate in (generators | SPARSE_GENERATORS).items():
        for seed in range(options.seeds):
            graph = generate(seed)
            labels = draw_patches(graph, 8, np.random.default_rng([1, seed]))
            links = create_result(graph, labels).community_links.query("community != other")
            ratios = links.loc[links["expected"] >= 100, "ratio"]
            rows.append(
                {
                    "graph": name,
                    "all borders": links["observed"].sum() / links["expected"].sum(),
                    "median error": np.median(np.abs(ratios - 1)),
                    "lowest": ratios.min(),
                }
            )
    print("Observed over expected links between 8 patches")
    print_summary(rows)


def measure_attributes(options):
    generators = SPARSE_GENERATORS | {"gravity": lambda seed: generate_gravity_table(150, seed)}
    rows = []
    for name in options.nulls:
        for seed in range(options.graphs):
            graph, rng = generators[name](seed), np.random.default_rng([1, seed])
            attributes = {
                "4 patches": draw_patches(graph, 4, rng),
                "40 patches": draw_patches(graph, 40, rng),
                "2 values in 40 patches": draw_patches(graph, 40, rng) % 2,
            }
            for layout, values in attributes.items():
                p_value = erg.assess_attribute(graph, values).p_value
                rows.append(
                    {"graph": name, "attribute": layout, "rejected": 100.0 * (p_value < 0.05)}
                )
    print(f"Percent of {options.graphs} null graphs rejected at 0.05")
    print(pd.DataFrame(rows).pivot_table("rejected", "graph", "attribute", sort=False))


def measure_coverage(options):
    graphs = (generate_social("languages", 4000, seed) for seed in range(options.graphs))
    assessments = [erg.assess_attribute(graph, "language") for graph in graphs]
    ratios = np.array([assessment.ratio for assessment in assessments])
    low, high = np.array([assessment.confidence_interval for assessment in assessments]).T
    print(
        f"languages, true ratio 5: mean {ratios.mean():.2f}, from {ratios.min():.2f} to "
        f"{ratios.max():.2f}; the interval covers 5 in {np.mean((low <= 5) & (high >= 5)):.1%}"
    )


BENCHMARKS = {
    "links": measure_links,
    "borders": measure_borders,
    "attributes": measure_attributes,
    "coverage": measure_coverage,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("benchmarks", nargs="+", choices=BENCHMARKS)
    parser.add_argument("--seeds", type=int, default=10, help="links, borders: graphs of each kind")
    parser.add_argument(
        "--graphs", type=int, default=200, help="attributes, coverage: graphs of each kind"
    )
    parser.add_argument(
        "--nulls",
        nargs="+",
        default=["null", "null-towers", "step kernel", "gravity"],
        help="attributes: graphs",
    )
    arguments = parser.parse_args()
    pd.set_option("display.width", 160, "display.max_columns", None)
    for benchmark in arguments.benchmarks:
        BENCHMARKS[benchmark](arguments)
