"""A first write-back, beside another checkout's: `python benchmarks/write_back.py CHECKOUT`.

Both write the same four properties to the same nodes, in turn, on one server with a 1 GiB heap.
Before each write, the properties and all of erg's records are deleted. The table has the median
seconds of each, and their ratio.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd

import erg_graphdb as erg
from erg_graphdb.server import ManagedServer

CREATE_NODES = """
UNWIND range($start, $stop - 1) AS id
CALL (id) {
  CREATE (:timed {id: id, location: point({x: rand(), y: rand()}), planted: id % 2})
} IN TRANSACTIONS OF 20000 ROWS"""
CREATE_EDGE = "MATCH (n:timed) WITH n LIMIT 1 CREATE (n)-[:LINK]->(n)"
DELETE_LABELS = """
MATCH (n:timed)
CALL (n) { REMOVE n.community, n.confidence, n.region, n.cell } IN TRANSACTIONS OF 20000 ROWS"""
DELETE_RECORDS = "MATCH (n:!timed) CALL (n) { DELETE n } IN TRANSACTIONS OF 10 ROWS"
WARM_UP_COUNT = 2


def build_result(graph):
    """Return a result with the column types and cell size that `detect` gives."""
    rng, node_count = np.random.default_rng(0), graph.node_count
    cell_count = node_count // 12
    nodes = {
        "id": graph.ids,
        "community": rng.integers(2, size=node_count),
        "confidence": rng.uniform(0.5, 1, node_count).astype(np.float32).astype(float),
        "region": 0,
        "cell": rng.integers(cell_count, size=node_count),
    }
    cells = {"cell": range(cell_count), "size": 12, "good": True, "reason": "evidence agrees"}
    cells |= {"region": 0, "x": rng.random(cell_count), "y": rng.random(cell_count)}
    return erg.Result(
        graph=graph,
        nodes=pd.DataFrame(nodes),
        cells=pd.DataFrame(cells),
        kernels=pd.DataFrame({"start": [0.0], "end": [1.0]}),
        structure="intermixed",
        finding="",
        did_converge=True,
        configuration={},
    )


def serve_writes():
    """For each input line, time one write with whichever checkout is on `PYTHONPATH`."""
    with erg.connect() as db:
        for _ in sys.stdin:
            stored = db.attach("timed", key="id", location="location")
            result = build_result(stored.read_nodes())
            start = time.perf_counter()
            stored.write(result)
            seconds = time.perf_counter() - start
            written = db.query("MATCH (n:timed) RETURN count(n.community) AS count")["count"][0]
            if written != len(result.nodes):
                raise RuntimeError(f"Only {written:,} of {len(result.nodes):,} nodes were written.")
            db.query(DELETE_LABELS)
            db.query(DELETE_RECORDS)
            print(seconds, flush=True)


def start_worker(checkout):
    return subprocess.Popen(
        [sys.executable, __file__, "--worker"],
        env=os.environ | {"PYTHONPATH": str(checkout), "PYTHONDONTWRITEBYTECODE": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def time_write(worker):
    print(file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def compare_checkouts(baseline, sizes, repeats):
    """Return one row per size. `sizes` ascend, and the first also warms the server up."""
    rows, node_count = [], 0
    with ExitStack() as stack:
        server = ManagedServer(
            Path(stack.enter_context(tempfile.TemporaryDirectory())), heap_mb=1024
        )
        stack.callback(server.stop)
        address = server.start()
        os.environ.update(
            NEO4J_URI=address.uri,
            NEO4J_USERNAME=address.user,
            NEO4J_PASSWORD=address.password,
            NEO4J_DATABASE="neo4j",
        )
        db = stack.enter_context(erg.connect())
        checkouts = {"baseline": baseline.resolve(), "current": Path(__file__).resolve().parents[1]}
        workers = {
            name: stack.enter_context(start_worker(path)) for name, path in checkouts.items()
        }
        for size, repeat_count in zip(sizes, repeats, strict=True):
            db.query(CREATE_NODES, start=node_count, stop=size)
            db.query(CREATE_EDGE)
            skipped_count, node_count = 0 if node_count else WARM_UP_COUNT, size
            rounds = []
            for index in range(skipped_count + repeat_count):
                order = sorted(workers, reverse=index % 2 == 1)
                rounds.append({name: time_write(workers[name]) for name in order})
                print(size, rounds[-1], file=sys.stderr)
            medians = pd.DataFrame(rounds[skipped_count:]).median()
            rows.append(
                {"nodes": size, **medians, "ratio": medians["current"] / medians["baseline"]}
            )
    return pd.DataFrame(rows)


def main():
    if sys.argv[1:] == ["--worker"]:
        return serve_writes()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path, help="the checkout to compare with")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--repeats", type=int, nargs="+", default=[5, 2], help="for each size")
    options = parser.parse_args()
    table = compare_checkouts(options.baseline, options.sizes, options.repeats)
    print(table.round(2).to_string(index=False))


if __name__ == "__main__":
    main()
