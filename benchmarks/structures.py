"""Groups, territories and levels beside the peers: `python benchmarks/structures.py [PART ...]`.

Each part prints a table of docs/benchmarks.md. A score is that of the best level, unless it is
for the language, which is read at level 0.
"""

import argparse
import time
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

import graphs
import numpy as np
import pandas as pd
import peers
from harness import run_parts, time_call
from references import score_best_matches, score_partition, separate_unassigned
from sklearn.metrics import adjusted_mutual_info_score
from social_graphs import (
    SOCIAL_PRESETS,
    generate_geometric,
    generate_gravity_table,
    generate_social,
)

import erg_graphdb as erg
from erg_graphdb.spatial.common_neighbors import DetectionInput


def list_levels(result):
    return [labels.to_numpy() for _, labels in result.level_labels.drop(columns="id").items()]


def score_social_levels(name, graph, levels):
    preset, truth, scores = SOCIAL_PRESETS[name], graph.attributes, {}
    if "group_degree" in preset:
        scores["groups"] = max(score_partition(labels, truth["group"]) for labels in levels)
    if "ring_count" in preset:
        scores["rings"] = max(score_best_matches(labels, truth["ring"]) for labels in levels)
    if "language_ratio" in preset:
        scores["language"] = erg.overlap(levels[0], truth["language"])
    return scores


def benchmark_social(options):
    """Adjusted Rand index for groups, best-match F1 for rings, and overlap for the language."""
    rows = []
    names = [name for name in SOCIAL_PRESETS if not name.startswith("null")]
    for name, seed in product(names, options.seeds):
        graph = generate_social(name, options.nodes, seed)
        methods = {
            "erg": lambda graph, seed: list_levels(erg.detect(graph, random_seed=seed)),
            "Leiden": lambda graph, seed: [peers.leiden(graph, seed)],
            "Infomap": lambda graph, seed: [peers.run_infomap(graph, seed, trial_count=1)],
        }
        for method, run in methods.items():
            start_time = time.process_time()
            levels = run(graph, seed)
            scores = {"CPU seconds": time.process_time() - start_time} | score_social_levels(
                name, graph, levels
            )
            rows += [(name, target, method, score) for target, score in scores.items()]
    table = pd.DataFrame(rows, columns=["graph", "target", "method", "score"])
    means = table.pivot_table("score", ["graph", "target"], "method", sort=False)
    return means.assign(
        worst=table.query("method == 'erg'").groupby(["graph", "target"])["score"].min()
    )


def benchmark_counts(options):
    """Adjusted Rand index of groups, with the common-neighbour counts and with zeros instead."""
    no_counts = patch.object(
        DetectionInput, "count_edge_triangles", lambda _, index: np.zeros(len(index.edges), int)
    )
    rows = []
    for name, seed in product(("mixed", "null-closure"), options.seeds):
        graph = generate_social(name, options.nodes // 3, seed)
        results = {"with": erg.detect(graph, structure="groups", random_seed=seed)}
        with no_counts:
            results["without"] = erg.detect(graph, structure="groups", random_seed=seed)
        for variant, result in results.items():
            score = max(
                score_partition(labels, graph.attributes["group"]) for labels in list_levels(result)
            )
            rows.append((name, variant, score, compute_unexplained_fraction(result)))
    return (
        pd.DataFrame(rows, columns=["graph", "counts", "ARI", "in communities"])
        .groupby(["graph", "counts"])
        .mean()
    )


def compute_unexplained_fraction(result):
    """Return the largest fraction, over the levels, outside the commonest label."""
    return max(
        1 - pd.Series(labels).value_counts(normalize=True).max() for labels in list_levels(result)
    )


def benchmark_nulls(options):
    """The fraction of graphs with 99% of the nodes in one community, or none, at every level."""
    rows = []
    for name, seed in product(("null", "null-closure", "null-towers"), options.seeds):
        rows.append(
            (name, erg.detect(generate_social(name, options.nodes, seed), random_seed=seed))
        )
    sizes = np.geomspace(500, 8000, 20).astype(int).tolist()
    for name, (seed, size) in product(("delaunay", "nearest", "roads"), enumerate(sizes)):
        rows.append((name, erg.detect(generate_geometric(name, size, seed), random_seed=seed)))
    table = pd.DataFrame(
        (name, compute_unexplained_fraction(result) <= 0.01) for name, result in rows
    )
    return table.groupby(0, sort=False)[1].agg(["size", "mean"])


def benchmark_gravity(options):
    """The lowest adjusted Rand index at level 0 on complete flow tables, by zones and contrast."""
    rows = []
    for zone_count, contrast, seed in product((50, 100, 200), (2, 5, 20), options.seeds):
        graph = generate_gravity_table(zone_count, seed, contrast=contrast)
        agreement = erg.detect(graph, random_seed=seed).agreement("planted")
        rows.append((zone_count, contrast, agreement["adjusted_rand_index"]))
    return pd.DataFrame(rows, columns=["zones", "contrast", "ARI"]).pivot_table(
        "ARI", "zones", "contrast", "min"
    )


def benchmark_real(options):
    """Adjusted mutual information with the published labels, and the seconds of default runs."""
    rows = []
    erg.detect(generate_social("nested", 6000))  # Loads the compiled kernels.
    for name, seed in product(options.sets, options.seeds):
        graph = graphs.real(name, options.data)

        def score_labels(labels, truth=graph.attributes["truth"]):
            # Without this bound, chance correction for thousands of singletons takes minutes.
            is_sparse = np.count_nonzero(np.asarray(labels) < 0) < 5000
            return adjusted_mutual_info_score(
                truth, separate_unassigned(labels) if is_sparse else labels
            )

        seconds, default = time_call(partial(erg.detect, graph, random_seed=seed))
        peer_seconds, peer_labels = time_call(peers.run_infomap, graph, seed)
        default_scores = [score_labels(labels) for labels in list_levels(default)]
        territorial = erg.detect(graph, structure="territorial", random_seed=seed)
        rows.append(
            {
                "set": name,
                "level 0": default_scores[0],
                "best default": max(default_scores),
                "best": max(*default_scores, *map(score_labels, list_levels(territorial))),
                "Leiden": score_labels(peers.leiden(graph, seed)),
                "Infomap": score_labels(peer_labels),
                "seconds": seconds,
                "Infomap's seconds": peer_seconds,
            }
        )
    table = pd.DataFrame(rows).groupby("set", sort=False).mean()
    return pd.concat([table, table.mean().to_frame("mean").T])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13])
    parser.add_argument("--nodes", type=int, default=30_000)
    parser.add_argument("--sets", nargs="+", default=graphs.REAL_SETS)
    parser.add_argument("--data", type=Path, default=graphs.DATA, help="the directory of real sets")
    run_parts(parser, globals())


if __name__ == "__main__":
    main()
