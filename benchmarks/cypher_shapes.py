"""Time import and common-neighbour counting against baseline Cypher, as ratios in one run.

python benchmarks/cypher_shapes.py [--nodes 100000] [--repeats 3]

It starts a temporary Neo4j, and checks that both sides give the same graph and the same counts.
"""

import argparse
import itertools
import os
from typing import Any

import neo4j
import numpy as np
import pandas as pd
from harness import open_database, time_call
from scipy.spatial import KDTree

import erg_graphdb as erg

GRAPHS = {"sparse": (10, 0.8, 0.2), "weak": (30, 0.6, 0.35)}
BATCH_SIZE = 10_000
CELL_COUNT, CELL_SIZE = 1000, 12

CREATE_NODES = """UNWIND $rows AS row
CREATE (:baseline {id: row.id, location: point({x: row.x, y: row.y}), planted: row.planted})"""
CREATE_EDGES = """UNWIND $rows AS row
MATCH (a:baseline {id: row.source}), (b:baseline {id: row.target}) CREATE (a)-[:LINK]->(b)"""
COUNT_EACH_PAIR = """UNWIND $pairs AS pair
MATCH (a:ours {id: pair[0]}), (b:ours {id: pair[1]})
RETURN collect(COUNT { (a)--(c)--(b) }) AS counts"""


def import_baseline_graph(session: neo4j.Session, nodes: pd.DataFrame, edges: pd.DataFrame) -> None:
    """Import 10,000 maps per transaction, matching the endpoints of edges by indexed id."""
    session.run("CREATE CONSTRAINT baseline_id FOR (n:baseline) REQUIRE n.id IS UNIQUE").consume()
    session.run("CREATE POINT INDEX baseline_location FOR (n:baseline) ON (n.location)").consume()
    session.run("CALL db.awaitIndexes()").consume()
    for statement, table in [(CREATE_NODES, nodes), (CREATE_EDGES, edges)]:
        for start in range(0, len(table), BATCH_SIZE):
            rows = table.iloc[start : start + BATCH_SIZE].to_dict("records")
            session.run(statement, rows=rows).consume()


def drop_baseline_graph(session: neo4j.Session) -> None:
    session.run("DROP CONSTRAINT baseline_id").consume()
    session.run("DROP INDEX baseline_location").consume()
    session.run("MATCH (n:baseline) CALL (n) { DETACH DELETE n } IN TRANSACTIONS").consume()


def import_graph(db: erg.Database, graph: erg.SpatialGraph) -> erg.StoredGraph:
    stored = db.store(graph, "ours")
    db.query("CALL db.awaitIndexes()")
    return stored


def count_baseline(session: neo4j.Session, pairs: list[list[int]]) -> list[int]:
    return session.run(COUNT_EACH_PAIR, pairs=pairs).single(strict=True)["counts"]


def sample_cell_pairs(graph: erg.SpatialGraph) -> tuple[np.ndarray, np.ndarray]:
    """Return all pairs within a sample of disjoint spatial cells, and the cell of each pair."""
    order = KDTree(graph.positions).indices
    cells = order[: len(order) // CELL_SIZE * CELL_SIZE].reshape(-1, CELL_SIZE)
    cells = cells[np.sort(np.random.default_rng(0).permutation(len(cells))[:CELL_COUNT])]
    within = np.array(list(itertools.combinations(range(CELL_SIZE), 2)))
    return cells[:, within].reshape(-1, 2), np.repeat(np.arange(len(cells)), len(within))


def measure_steps(
    db: erg.Database, session: neo4j.Session, graph: erg.SpatialGraph
) -> dict[str, Any]:
    """Return the seconds of the baseline and of erg, by step."""
    nodes, edges = graph.to_frames()
    import_baseline, _ = time_call(
        import_baseline_graph, session, nodes, edges.sample(frac=1, random_state=0)
    )
    created = db.query("MATCH (:baseline)-[r]->() RETURN count(r) AS edges")["edges"][0]
    import_ours, stored = time_call(import_graph, db, graph)
    read = stored.read()
    assert created == read.edge_count == graph.edge_count

    pairs, cells = sample_cell_pairs(read)
    keys = read.ids.to_numpy()[pairs].tolist()
    baseline, ours = [], []
    for _ in range(3):
        seconds, expected = time_call(count_baseline, session, keys)
        baseline.append(seconds)
        seconds, counts = time_call(stored.count_common_neighbors, read, pairs, cells)
        ours.append(seconds)
        assert counts.tolist() == expected
    db.drop("ours")
    drop_baseline_graph(session)
    return {"import": (import_baseline, import_ours), "count": (min(baseline), min(ours))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3, help="the best is kept; one warms up")
    options = parser.parse_args()
    rows = []
    with open_database() as db:
        auth = (os.environ["NEO4J_USERNAME"], os.environ["NEO4J_PASSWORD"])
        uri = os.environ["NEO4J_URI"]
        with (
            neo4j.GraphDatabase.driver(uri, auth=auth, telemetry_disabled=True) as driver,
            driver.session() as session,
        ):
            for name, (degree, a, b) in GRAPHS.items():
                graph = erg.generate(options.nodes, erg.Kernels.step(a, b), mean_degree=degree)
                for _ in range(options.repeats):
                    steps = measure_steps(db, session, graph)
                    rows += [(name, step, *seconds) for step, seconds in steps.items()]
    table = pd.DataFrame(rows, columns=["graph", "step", "baseline_s", "ours_s"])
    table = table.groupby(["graph", "step"], sort=False).min()
    print(table.assign(ratio=table["baseline_s"] / table["ours_s"], target=5).round(2))


if __name__ == "__main__":
    main()
