"""Whether confidence can be trusted: `python benchmarks/confidence.py [PART ...]`.

Each part prints a table of docs/benchmarks.md.
"""

import argparse
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path

import graphs
import numpy as np
import pandas as pd
import references
from harness import run_parts
from social_graphs import SOCIAL_PRESETS, generate_social

import erg_graphdb as erg

CALIBRATED = ["sparse", "weak", "frontier-sparse", "frontier-weak", "degree 4", "line"]


def benchmark_rounded(options):
    """The highest fraction of nodes that have confidence 0.99 and are wrong in their region."""
    rows = []
    for spacing, seed in product((0.3, 0.5, 0.7, 0.9, 1.0), options.seeds):
        graph = graphs.planted("sparse", 20_000, seed, mean_degree=12)
        step = spacing * graph.edge_lengths.max()
        graph = replace(graph, positions=np.round(graph.positions / step) * step)
        result = erg.detect(graph, random_seed=seed)
        judged = references.score_nodes(result)
        is_sure = (judged["confidence"] >= 0.99) & (result.structure != "none")
        overlap = result.agreement("planted")["overlap"]
        rows.append((spacing, np.mean(is_sure & ~judged["right"]), is_sure.mean(), overlap))
    table = pd.DataFrame(rows, columns=["grid in ranges", "sure and wrong", "sure", "overlap"])
    summaries = {"sure and wrong": "max", "sure": "mean", "overlap": "mean"}
    return table.groupby("grid in ranges").agg(summaries)


def benchmark_centroid(options):
    """With the central quarter of the nodes at one point."""
    rows = []
    for node_count, seed in product((4000, 20_000), options.seeds):
        graph, is_moved = graphs.with_centroid(
            graphs.planted("sparse", node_count, seed, mean_degree=12), 0.25
        )
        nodes, truth = erg.detect(graph, random_seed=seed).nodes, graph.attributes["planted"]
        overlaps = (erg.overlap(nodes["community"][x], truth[x]) for x in (~is_moved, is_moved))
        rows.append((node_count, *overlaps, np.mean(nodes["confidence"][is_moved] >= 0.9)))
    columns = ["nodes", "overlap of the others", "overlap at the point", "sure at the point"]
    return pd.DataFrame(rows, columns=columns).groupby("nodes").agg(["min", "max"])


def benchmark_seeds(options):
    """On the real sets, at level 0: the ARI between two seeds on the nodes that both call sure."""
    rows = {}
    for name in options.sets:
        graph = graphs.real(name, options.data)
        results = [erg.detect(graph, random_seed=seed) for seed in options.seeds]
        # Without communities, no node counts as sure.
        sure = [(each.nodes["confidence"] >= 0.9) & (each.structure != "none") for each in results]
        scores = [
            references.score_partition(
                *(results[run].nodes["community"][sure[a] & sure[b]] for run in (a, b))
            )
            for a, b in combinations(range(len(results)), 2)
            if (sure[a] & sure[b]).any()
        ]
        scores = pd.Series(scores, dtype=float)
        rows[name] = {"lowest ARI": scores.min(), "mean ARI": scores.mean(), "sure": np.mean(sure)}
    table = pd.DataFrame(rows).T
    return pd.concat([table, table.mean().to_frame("mean").T])


def _tabulate_errors(judged):
    table = references.tabulate_calibration(pd.concat(judged, ignore_index=True))
    table = table.query("nodes >= 200")
    return dict(table["right"] - table["confidence"])


def benchmark_planted(options):
    """The fraction right within its region, less the confidence, on the paper's model."""
    rows = {}
    for name in CALIBRATED:
        results = (
            erg.detect(graphs.planted(name, options.nodes, seed), communities=2, random_seed=seed)
            for seed in options.seeds
        )
        rows[name] = _tabulate_errors(map(references.score_nodes, results))
    return pd.DataFrame(rows).T


def benchmark_social(options):
    """The fraction right, less the confidence, at each level of the social graphs."""
    judged = {}
    for name, seed in product(options.presets, options.seeds):
        result = erg.detect(generate_social(name, options.nodes, seed), random_seed=seed)
        for index in result.levels.query("structure in ('intermixed', 'groups')")["level"]:
            level = result.select_level(index)
            if level.structure == "intermixed":
                column, scores = "language", references.score_nodes(level, "language")
            else:
                column = "group" if np.mean(level.nodes["community"] >= 0) > 0.25 else "ring"
                scores = references.score_members(level, column)
            judged.setdefault(f"{name}: {column}", []).append(scores)
    table = pd.DataFrame({name: _tabulate_errors(each) for name, each in judged.items()})
    return table.sort_index().T


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13, 14, 15])
    parser.add_argument("--nodes", type=int, default=30_000)
    presets = [name for name in SOCIAL_PRESETS if not name.startswith("null")]
    parser.add_argument("--presets", nargs="+", default=presets)
    parser.add_argument("--sets", nargs="+", default=graphs.REAL_SETS)
    parser.add_argument("--data", type=Path, default=graphs.DATA, help="the directory of real sets")
    run_parts(parser, globals())


if __name__ == "__main__":
    main()
