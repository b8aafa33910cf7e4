"""Accuracy beside the ceiling and the peers: `python benchmarks/accuracy.py [PART ...]`.

Each part prints a table of docs/benchmarks.md. `detect` is given no options but its seed.
"""

import argparse
from itertools import product

import graphs
import numpy as np
import pandas as pd
import peers
import references
from harness import open_database, run_parts

import erg_graphdb as erg

FULL_SIZE = ["sparse", "weak", "thin", "exponential", "two-radius", "3-D"]
READ_BACK = "RETURN collect(n.community) AS found, collect(n.planted) AS planted"
FRONTIER = ["frontier-sparse", "frontier-weak"]
UNEVEN = [*(f"{k} communities" for k in (3, 4, 5, 6)), "hubs", "80/20", "cities", "power law"]


def _score_planted(names, nodes, options):
    for name in names:
        for seed in options.seeds:
            graph = graphs.planted(name, nodes, seed)
            truth, k = graph.attributes["planted"], len(graph.origin["shares"])
            result, ceiling = (
                erg.detect(graph, random_seed=seed),
                references.compute_oracle_overlap(graph),
            )
            found = {"erg": result.nodes["community"]}
            if seed in options.seeds[: options.peer_seeds]:
                found["Leiden"] = peers.leiden(graph, seed)
                found["spatial modularity"] = peers.spatial_modularity(graph, k, seed)
                if k == 2:
                    found["spectral stitching"] = peers.spectral_stitching(graph)
            scores = {method: erg.overlap(labels, truth) for method, labels in found.items()}
            ratios = {
                "worst share": scores["erg"] / ceiling,
                "count right": (result.community_count, len(result.levels)) == (k, 1),
            }
            yield {"graph": name, "ceiling": ceiling, **scores, **ratios}


def _summarize_planted(names, nodes, options):
    table = pd.DataFrame(_score_planted(names, nodes, options))
    summaries = dict.fromkeys(table.columns[1:], "mean") | {"worst share": "min"}
    return table.groupby("graph", sort=False).agg(summaries)


def benchmark_plain(options):
    """Overlap on the paper's model, at 100,000 nodes."""
    return _summarize_planted(FULL_SIZE, 100_000, options)


def benchmark_frontier(options):
    """Overlap near the threshold, at 100,000 nodes."""
    return _summarize_planted(FRONTIER, 100_000, options)


def benchmark_uneven(options):
    """Overlap beyond the paper's model, at 20,000 nodes."""
    return _summarize_planted(UNEVEN, 20_000, options)


def benchmark_stored(options):
    """Overlap over the ceiling's on Neo4j, with the labels read back by Cypher."""
    shares = {name: [] for name in FULL_SIZE}
    with open_database() as db:
        for number, name in enumerate(FULL_SIZE):
            for seed in options.seeds:
                graph = graphs.planted(name, 100_000, seed)
                kept = db.store(graph, f"graph{number}_{seed}")
                kept.write(erg.detect(kept, random_seed=seed))
                read = db.query(f"MATCH (n:{kept.name}) {READ_BACK}").iloc[0]
                shares[name].append(erg.overlap(*read) / references.compute_oracle_overlap(graph))
    return pd.DataFrame(shares).agg(["mean", "min"])


def benchmark_misplaced(options):
    """Overlap at 20,000 nodes, when a share of them is moved after the edges were drawn."""
    rows = []
    for name, seed, share in product(("sparse", "weak"), options.seeds, (0, 0.005, 0.05, 0.2)):
        clean = graphs.planted(name, 20_000, seed)
        for where, at in (("anywhere", None), ("to one point", clean.positions.mean(axis=0))):
            graph = graphs.with_misplaced(clean, int(share * 20_000), seed, at)
            overlap = erg.detect(graph).agreement("planted")["overlap"]
            rows.append((f"{name}, moved {where}", share, overlap))
    return pd.DataFrame(rows, columns=["graph", "share", "overlap"]).pivot_table(
        "overlap", "graph", "share"
    )


def benchmark_nulls(options):
    """The share of graphs without communities that get one community, at 500 to 8,000 nodes."""
    sizes = np.geomspace(500, 8000, 20).astype(int).tolist()
    counts = {
        name: [
            erg.detect(draw(nodes, 100 + seed)).community_count for seed, nodes in enumerate(sizes)
        ]
        for name, draw in graphs.NULLS.items()
    }
    return (pd.DataFrame(counts) == 1).agg(["size", "mean"]).T


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13])
    parser.add_argument("--peer-seeds", type=int, default=3, help="run the peers on this many")
    run_parts(parser, globals())


if __name__ == "__main__":
    main()
