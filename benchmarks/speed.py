"""Speed, with accuracy beside it: `python benchmarks/speed.py [PART ...]`.

Each part prints a table of docs/benchmarks.md. Peers run in the same process on the same graphs,
interleaved, and the median of the repeats is reported.
"""

import argparse
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path

import graphs
import numpy as np
import pandas as pd
import peers
import psutil
from harness import profile_call, profile_command, run_parts, time_call
from sklearn.metrics import adjusted_mutual_info_score
from social_graphs import SOCIAL_PRESETS, generate_social
from structures import list_levels, score_social_levels

import erg_graphdb as erg
from erg_graphdb.inference.memory import estimate_peak_bytes

# An allowance for sending a graph to another process.
_TRANSFER_SECONDS = 5


def compute_accuracy(graph, labels):
    """Return the overlap with planted labels, or the adjusted mutual information with real ones."""
    if "truth" in graph.attributes:
        return adjusted_mutual_info_score(graph.attributes["truth"], labels)
    return erg.overlap(labels, graph.attributes.get("planted", graph.attributes.get("language")))


def generate_graph(name, node_count):
    generate = generate_social if name in SOCIAL_PRESETS else graphs.planted
    return generate(name, node_count, 11)


def compare_methods(methods, repeats):
    """Return the median seconds and the last result of each method."""
    seconds, results = defaultdict(list), {}
    for _ in range(repeats):
        for name, function in methods.items():
            elapsed, results[name] = time_call(function)
            seconds[name].append(elapsed)
    return {name: float(np.median(times)) for name, times in seconds.items()}, results


def detect_from_frames(nodes, edges, **options):
    return erg.detect(erg.SpatialGraph.from_frames(nodes, edges), **options)


def prepare_detection(graph):
    """Return detection from DataFrames that hold no true labels, once its kernels are loaded."""
    load_kernels()
    return partial(detect_from_frames, *replace(graph, attributes=graph.attributes[[]]).to_frames())


@cache
def load_kernels():
    for name in ("sparse", "nested"):
        erg.detect(generate_graph(name, 6000))


def benchmark_planted(options):
    """Seconds on the paper's graphs: erg from DataFrames, and PLM's clustering alone."""
    rows = []
    for name, nodes in product(("sparse", "weak"), options.race_sizes):
        graph = generate_graph(name, nodes)
        run_erg = prepare_detection(graph)
        methods = {
            "erg": run_erg,
            "Leiden": partial(peers.leiden, graph),
            "erg, count given": partial(run_erg, communities=2),
            "PLM": peers.prepare_plm(graph),
        }
        seconds, results = compare_methods(methods, 1 if nodes > 200_000 else 5)
        rows.append(
            {"graph": name, "nodes": nodes, **seconds}
            | {
                "Leiden ÷ erg": seconds["Leiden"] / seconds["erg"],
                "PLM ÷ count given": seconds["PLM"] / seconds["erg, count given"],
                "overlap": compute_accuracy(graph, results["erg"].nodes["community"]),
            }
        )
    return pd.DataFrame(rows).set_index(["graph", "nodes"])


def benchmark_social(options):
    """Seconds on social graphs: the default beside one Infomap trial, a structure beside Leiden."""
    for nodes, name in product(options.race_sizes, options.presets):
        graph = generate_graph(name, nodes)
        run_erg = prepare_detection(graph)
        methods = {"erg": run_erg, "Leiden": partial(peers.leiden, graph)}
        methods |= {each: partial(run_erg, structure=each) for each in options.structures}
        seconds, results = compare_methods(methods, 1)
        timeout = options.max_peer_ratio * seconds["erg"]
        peer_seconds, prefix = _time_infomap(graph, timeout), ""
        if peer_seconds is None:
            peer_seconds, prefix = timeout, "over "
        scores = score_social_levels(name, graph, list_levels(results["erg"]))
        yield {"graph": name, "nodes": nodes, **seconds} | {
            "Infomap": f"{prefix}{peer_seconds:.1f}",
            "Infomap ÷ erg": f"{prefix}{peer_seconds / seconds['erg']:.1f}",
            "levels": ", ".join(results["erg"].levels["structure"]),
            "accuracy": ", ".join(f"{key} {score:.3f}" for key, score in scores.items()),
        }


def _time_infomap(graph, timeout):
    """Return the seconds of one trial in a child process, or None if it exceeds `timeout`."""
    with ProcessPoolExecutor(1) as pool:
        # The child's imports do not count against the timeout.
        pool.submit(_run_infomap, generate_graph("sparse", 100)).result()
        try:
            return pool.submit(_run_infomap, graph).result(timeout + _TRANSFER_SECONDS)
        except TimeoutError:
            pool.terminate_workers()
            return None


def _run_infomap(graph):
    return time_call(partial(peers.run_infomap, graph, trial_count=1))[0]


def _measure_peak(name, node_count, options):
    graph = generate_graph(name, node_count)
    load_kernels()
    resident_mib = psutil.Process().memory_info().rss // 2**20
    seconds, peak_mib, _ = profile_call(partial(erg.detect, graph, **options))
    estimate = estimate_peak_bytes(node_count, graph.edge_count, options.get("communities"))
    return seconds, peak_mib, peak_mib - resident_mib, estimate / 2**20


def benchmark_memory(options):
    """MiB of a new process: its peak, the part that detection adds, and the estimate of that."""
    cases = [(name, {}) for name in ("sparse", "weak", "thin", "null", "nested")]
    cases += [("nested", {"structure": structure}) for structure in options.structures]
    cases = [(name, 100_000, each) for name, each in cases] + [
        ("sparse", 20_000, {"communities": 50})
    ]
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        rows = {str(case): pool.submit(_measure_peak, *case).result() for case in cases}
    table = pd.DataFrame(rows, index=["seconds", "peak", "added", "estimate"]).T
    return table.assign(ratio=table["estimate"] / table["added"])


def benchmark_limits(options):
    """Start-up, compilation, and degenerate graphs with quadratically many near pairs."""
    graph = graphs.planted("sparse", 200_000, 11)
    spokes = np.column_stack([np.zeros(100_000, int), np.arange(1, 200_000, 2)])
    endpoints = np.concatenate([graph.edges, spokes]).T
    clustered = graph.positions.copy()
    clustered[np.argsort(np.linalg.norm(clustered - clustered.mean(axis=0), axis=1))[:10_000]] = (
        clustered.mean(axis=0)
    )
    degenerate = {
        "200,000 nodes of sparse": graph,
        "with a hub of 100,000 neighbours": erg.SpatialGraph.from_arrays(
            graph.ids, graph.positions, graph.space, *endpoints, attributes=graph.attributes
        ),
        "with 10,000 random nodes moved to one point": graphs.with_misplaced(graph, 10_000, at=0),
        "with the central 10,000 moved to one point": replace(graph, positions=clustered),
    }
    erg.detect(graph, communities=2)
    rows = []
    for name, each in degenerate.items():
        seconds, peak, result = profile_call(partial(erg.detect, each, communities=2))
        rows.append((name, seconds, peak, compute_accuracy(each, result.nodes["community"])))
    with tempfile.TemporaryDirectory() as temporary:
        files, cache = Path(temporary, "graph"), str(Path(temporary, "cache"))
        erg.write(graphs.planted("sparse", 1000, 11), files)
        detect = ["detect", files, "--out", Path(temporary, "labels.csv")]
        rows.append(("erg --help", *min(profile_command("--help")[:2] for _ in range(3))))
        for name in ("first erg detect, 1,000 nodes: compiling", "second erg detect"):
            rows.append((name, *profile_command(*detect, NUMBA_CACHE_DIR=cache)[:2]))
    columns = ["case", "seconds", "peak MiB", "accuracy"]
    return pd.DataFrame(dict(zip(columns, row, strict=False)) for row in rows)


def benchmark_scaling(options):
    """Ten times the nodes, through the command from files: its seconds and its peak MiB."""
    rows = []
    for name, nodes in product(("sparse", "nested"), (100_000, 1_000_000)):
        with tempfile.TemporaryDirectory() as temporary:
            erg.write(generate_graph(name, nodes), files := Path(temporary, "graph"))
            seconds, peak, _ = profile_command("detect", files, "--out", Path(temporary, "out.csv"))
        rows.append((name, nodes, seconds, peak))
    return pd.DataFrame(rows, columns=["graph", "nodes", "seconds", "peak MiB"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--race-sizes", type=int, nargs="*", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--presets", nargs="+", default=["null", "languages", "nested"])
    parser.add_argument("--structures", nargs="*", default=["groups", "territorial"])
    parser.add_argument(
        "--max-peer-ratio", type=float, default=10, help="stop Infomap at this multiple of our time"
    )
    run_parts(parser, globals())


if __name__ == "__main__":
    main()
