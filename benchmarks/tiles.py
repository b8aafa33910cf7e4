"""Measure tiled detection: its accuracy, on Dask, and its memory and time on Neo4j.

python benchmarks/tiles.py [accuracy] [dask] [levels] [client] [scale] [--nodes N] [--tiles N]

accuracy  The paper's graphs at 100,000 nodes, with and without tiles.
dask      The labels of one of them on a local cluster, also with a worker killed.
levels    Every level of `nested` at 200,000 nodes: untiled, tiled, and with a worker killed.
client    The client's memory for `nested` at 5,000,000 nodes, on a local cluster.
scale     The commands on a temporary Neo4j, each in a child process, for each of --sizes.

With no part named, all run. Memory is the resident size, sampled every 10 ms.
"""

import argparse
import json
import os
import signal
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from graphs import planted
from harness import open_database, profile_call, profile_command, time_call
from large_nested import MappedSource, write_nested
from references import score_partition
from social_graphs import generate_social

import erg_graphdb as erg
from erg_graphdb.inference.tiling.partition import TilePartitioner

SEED = 11
GRAPHS = ["sparse", "weak", "4 communities", "power law"]
AGREEMENT = """MATCH (n:big) WHERE n.community IS NOT NULL
RETURN count(n) AS labelled,
       abs(avg(CASE n.community WHEN n.planted THEN 1 ELSE -1 END)) AS overlap"""


def measure_accuracy(nodes, tile_nodes):
    rows = {}
    for name in GRAPHS:
        graph = planted(name, nodes)
        truth, is_boundary = graph.attributes["planted"], find_boundary_nodes(graph, tile_nodes)
        results = {"untiled": erg.detect(graph), "tiled": erg.detect(graph, tile_nodes=tile_nodes)}
        rows[name] = {"tiles": results["tiled"].tile_count}
        for suffix, mask in {"": truth >= 0, ", at boundaries": is_boundary}.items():
            for method, result in results.items():
                labels = result.nodes["community"]
                rows[name][method + suffix] = erg.overlap(labels[mask], truth[mask])
    return pd.DataFrame(rows).T


def find_boundary_nodes(graph, tile_nodes):
    """Return the nodes with a neighbour in another tile."""
    tiles = TilePartitioner.from_positions(graph.positions, graph.space).build_tiles(tile_nodes)
    owner = np.argmax(
        [tile.contains_positions(graph.positions, graph.space) for tile in tiles], axis=0
    )
    crossing = graph.edges[np.not_equal(*owner[graph.edges.T])]
    return np.isin(np.arange(graph.node_count), crossing)


@contextmanager
def open_cluster():
    """Yield the client of two worker processes, each with one thread."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        patch.dict(os.environ, NUMBA_NUM_THREADS="1"),
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=0, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def detect_with_killed_worker(graph, tile_nodes, client):
    """Run on the cluster, and kill one of its workers as soon as both are busy."""
    killed = []

    def kill_busy_worker():
        pids = client.run(os.getpid)
        while len(busy := [worker for worker, tasks in client.processing().items() if tasks]) < 2:
            time.sleep(0.05)
        os.kill(pids[busy[0]], signal.SIGKILL)
        killed.append(busy[0])

    threading.Thread(target=kill_busy_worker, daemon=True).start()
    result = erg.detect(graph, tile_nodes=tile_nodes, scheduler=client)
    assert killed, "The run ended before a worker could be killed."
    return result


def measure_dask(nodes, tile_nodes):
    graph = planted("weak", nodes)
    serial = erg.detect(graph, tile_nodes=tile_nodes).nodes
    with open_cluster() as client:
        runs = {"on Dask": erg.detect(graph, tile_nodes=tile_nodes, scheduler=client)}
        runs["a worker killed"] = detect_with_killed_worker(graph, tile_nodes, client)
    changed = {name: (run.nodes != serial).any(axis=1).sum() for name, run in runs.items()}
    return pd.DataFrame({"nodes with any column changed": changed})


def score_levels(result, language, group):
    """Return `result.levels` with the overlap with `language`, or the Rand index with `group`."""
    scores = [
        erg.overlap(level.nodes["community"], language)
        if level.structure == "intermixed"
        else score_partition(level.nodes["community"].to_numpy(), group)
        for level in result.get_levels()
    ]
    return result.levels.assign(tiles=result.tile_count, accuracy=scores).set_index("level")


def measure_levels(nodes, tile_nodes):
    graph, results, tables = generate_social("nested", nodes, SEED), {}, {}

    def record_run(name, result):
        results[name] = result
        tables[name] = score_levels(result, graph.attributes["language"], graph.attributes["group"])
        print(f"{name}: accuracy {tables[name]['accuracy'].round(4).tolist()}", flush=True)

    record_run("untiled", erg.detect(graph))
    with open_cluster() as client:
        record_run("a worker killed", detect_with_killed_worker(graph, tile_nodes, client))
    record_run("tiled", erg.detect(graph, tile_nodes=tile_nodes))
    is_equal = results["tiled"].level_labels.equals(results["a worker killed"].level_labels)
    print(f"Every label is the same with a worker killed: {is_equal}")
    return pd.concat(tables)


def measure_client(nodes, tile_nodes):
    """The graph is generated in another process, and this one reads no edge from its files."""
    with tempfile.TemporaryDirectory() as directory:
        with ProcessPoolExecutor(1) as pool:
            seconds = time_call(pool.submit(write_nested, directory, nodes, SEED).result)[0]
        source = MappedSource(Path(directory))
        print(f"Generated {source.size()[1]:,} edges in {seconds:.0f} s.", flush=True)
        with open_cluster() as client:
            detect = partial(erg.detect, source, tile_nodes=tile_nodes, scheduler=client)
            seconds, peak_mib, result = profile_call(detect)
        print(f"Detected in {seconds:.0f} s; the client peaked at {peak_mib / 1024:.2f} GiB.")
        print("Seconds, summed over workers:", {k: round(v) for k, v in result.timings.items()})
        return score_levels(result, source.load_array("language"), source.load_array("group"))


def measure_scale(nodes, tile_nodes, heap_mb, with_import):
    metrics = {}

    def run_step(name, *arguments):
        seconds, peak_mib, output = profile_command(*arguments)
        metrics[f"{name}, s"], metrics[f"{name}, peak GiB"] = seconds, peak_mib / 1024
        metrics[f"{name}, µs a node"] = seconds / nodes * 1e6
        return output

    with open_database(heap_mb=heap_mb) as db, tempfile.TemporaryDirectory() as directory:
        if with_import:
            files = Path(directory, "files")
            run_step("generate to files", "generate", "--nodes", nodes, "--out", files)
            run_step("import", "import", files, "--graph", "big")
        else:
            run_step("generate", "generate", "--nodes", nodes, "--graph", "big")
        options = ["--graph", "big", "--tile-nodes", tile_nodes, "--json"]
        summary = json.loads(run_step("detect and write back", "detect", *options))
        metrics |= {
            f"  of it, {stage}, s": seconds for stage, seconds in summary["timings"].items()
        }
        metrics |= {key: summary[key] for key in ("tile_count", "community_count")}
        return metrics | db.query(AGREEMENT).iloc[0].to_dict()


# Each part's function, and its default numbers of nodes and tiles.
PARTS = {
    "accuracy": (measure_accuracy, 100_000, 8),
    "dask": (measure_dask, 100_000, 8),
    "levels": (measure_levels, 200_000, 8),
    "client": (measure_client, 5_000_000, 20),
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", choices=[*PARTS, "scale"])
    parser.add_argument("--nodes", type=int, help="except for scale")
    parser.add_argument("--tiles", type=int, help="except for scale")
    parser.add_argument("--sizes", type=int, nargs="+", default=[500_000, 5_000_000])
    parser.add_argument("--tile-nodes", type=int, default=250_000, help="for scale")
    parser.add_argument("--heap-mb", type=int, help="of the server; by default it is chosen")
    parser.add_argument(
        "--import", dest="with_import", action="store_true", help="import from CSV files"
    )
    options = parser.parse_args()

    def print_table(table):
        print(table.to_string(float_format="{:,.4f}".format), end="\n\n", flush=True)

    for part in options.parts or [*PARTS, "scale"]:
        if part != "scale":
            measure, node_count, tile_count = PARTS[part]
            node_count, tile_count = options.nodes or node_count, options.tiles or tile_count
            print_table(measure(node_count, -(-node_count // tile_count)))
            continue
        # Excludes compilation from the timings.
        erg.detect(planted("sparse", 12_000), tile_nodes=6000)
        settings = (options.tile_nodes, options.heap_mb, options.with_import)
        table = pd.DataFrame({size: measure_scale(size, *settings) for size in options.sizes})
        print_table(table.assign(**{"last ÷ first": table.iloc[:, -1] / table.iloc[:, 0]}))


if __name__ == "__main__":
    main()
