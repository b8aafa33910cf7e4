"""Time a run on a phone company's call graph, attached in a schema of its own.

python benchmarks/call_graph.py [--subscribers 1000000] [--towers 10000]

(:Tower {site})<-[:HOME]-(:Subscriber {msisdn})-[:CALLED {seconds}]->(:Subscriber), with no index.
One graph has a call for each pair; a smaller one has 50, in both directions.
It starts a temporary Neo4j, and reads the labels back by Cypher to score them.
"""

import argparse
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
from harness import open_database
from scipy.spatial import KDTree

import erg_graphdb as erg
from erg_graphdb.graph import simplify_edges

BATCH_SIZE = 10_000
MEAN_DEGREE = 10
MULTIGRAPH_SIZE_DIVISOR = 50

TOWERS = """UNWIND $sites AS site
CREATE (t:Tower {site: point({latitude: site[0], longitude: site[1]})})
RETURN collect(id(t)) AS ids"""
SUBSCRIBERS = """UNWIND range(0, size($numbers) - 1) AS i
MATCH (t) WHERE id(t) = $towers[i]
CREATE (s:Subscriber {msisdn: $numbers[i], planted: $communities[i]})-[:HOME]->(t)
RETURN collect(id(s)) AS ids"""
CALLS = """UNWIND $pairs AS pair
UNWIND range(1, $calls) AS call
MATCH (a) WHERE id(a) = pair[call % 2]
MATCH (b) WHERE id(b) = pair[1 - call % 2]
CREATE (a)-[:CALLED {seconds: 10 * call}]->(b)"""


def generate_calls(subscribers: int, towers: int) -> tuple[np.ndarray, ...]:
    """Return the tower sites, each subscriber's tower and community, and the calling pairs.

    The probability of a call decays by e per half of the tower spacing, and is four times as high
    within a community as between two.
    """
    rng = np.random.default_rng(0)
    points = rng.random((towers, 2)) * np.sqrt(towers)
    home = np.sort(rng.integers(towers, size=subscribers))
    communities = rng.integers(2, size=subscribers)
    sizes = np.bincount(home, minlength=towers)
    tree = KDTree(points)
    near = tree.sparse_distance_matrix(tree, 4, output_type="ndarray")
    weights = sizes[near["i"]] * sizes[near["j"]] * np.exp(-2 * near["v"])
    # Half of these attempts become calls.
    routes = rng.choice(near, MEAN_DEGREE * subscribers, p=weights / weights.sum())
    endpoints = np.column_stack([routes["i"], routes["j"]])
    pairs = (sizes.cumsum() - sizes)[endpoints] + rng.integers(sizes[endpoints])
    is_call = rng.random(len(pairs)) < np.where(np.equal(*communities[pairs.T]), 0.8, 0.2)
    sites = points * [0.04, 0.06] + [46, 8]
    return sites, home, communities, simplify_edges(*pairs[is_call].T)[0]


def store_calls(db: erg.Database, subscribers: int, towers: int, calls: int) -> None:
    sites, home, communities, pairs = generate_calls(subscribers, towers)
    tower_nodes = np.array(db.query(TOWERS, sites=sites.tolist())["ids"][0])
    nodes = np.empty(subscribers, dtype=np.int64)
    for rows in np.array_split(np.arange(subscribers), 1 + subscribers // BATCH_SIZE):
        nodes[rows] = db.query(
            SUBSCRIBERS,
            numbers=[f"0{row:09}" for row in rows],
            communities=communities[rows].tolist(),
            towers=tower_nodes[home[rows]].tolist(),
        )["ids"][0]
    for batch in np.array_split(nodes[pairs], 1 + len(pairs) * calls // (5 * BATCH_SIZE)):
        db.query(CALLS, pairs=batch.tolist(), calls=calls)


def measure_steps(db: erg.Database) -> dict[str, float]:
    metrics = {}

    @contextmanager
    def time_step(step: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        metrics[f"{step}_s"] = time.perf_counter() - start

    with time_step("attach"):
        stored = db.attach("calls", label="Subscriber", key="msisdn")
    with time_step("detect"):
        result = erg.detect(stored, communities=2)
    with time_step("write"):
        stored.write(result)
    labels = db.query(
        "MATCH (s:Subscriber) RETURN collect(s.community) AS a, collect(s.planted) AS b"
    )
    stages = {f"  of detect, {stage}_s": seconds for stage, seconds in result.timings.items()}
    overlap = erg.overlap(labels["a"][0], labels["b"][0])
    return stored.size()._asdict() | metrics | stages | {"overlap": overlap}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subscribers", type=int, default=1_000_000)
    parser.add_argument("--towers", type=int, default=10_000)
    options = parser.parse_args()
    # Excludes compilation from the timings.
    erg.detect(erg.generate(2000, erg.Kernels.step(0.8, 0.2), mean_degree=10), communities=2)
    columns = {}
    for name, divisor, calls in [
        ("1 call a pair", 1, 1),
        ("50 calls a pair", MULTIGRAPH_SIZE_DIVISOR, 50),
    ]:
        with open_database() as db:
            store_calls(db, options.subscribers // divisor, options.towers // divisor, calls)
            columns[name] = measure_steps(db)
    print(pd.DataFrame(columns).to_string(float_format="{:,.3f}".format))


if __name__ == "__main__":
    main()
