import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import erg_graphdb as erg
from erg_graphdb.errors import DatabaseError, InputError
from erg_graphdb.spatial.common_neighbors import DetectionInput

NODE_COUNT = 7
node = st.integers(0, NODE_COUNT - 1)


@pytest.fixture
def queries(db, monkeypatch):
    """The read queries that reach the server."""
    recorded, read = [], db._connection.run_read

    def record_query(query, **options):
        recorded.append(query)
        return read(query, **options)

    monkeypatch.setattr(db._connection, "run_read", record_query)
    return recorded


def test_counts_equal_brute_force(db):
    nodes = pd.DataFrame({"id": range(NODE_COUNT), "x": range(NODE_COUNT)})
    edges = pd.DataFrame({"source": [0], "target": [1]})
    imported = db.store(erg.SpatialGraph.from_frames(nodes, edges), "g")
    mutual = db.attach("mutual", label="g", coordinates="location", reciprocated=True)
    every_pair = list(itertools.combinations(range(NODE_COUNT), 2))

    @settings(max_examples=25, suppress_health_check=list(HealthCheck))
    @given(
        links=st.lists(st.tuples(node, node), min_size=8, max_size=50),
        some_pairs=st.lists(st.tuples(node, node), max_size=8),
    )
    def check_counts(links, some_pairs):
        db.query(
            """CALL () { MATCH (:g)-[r]->() DELETE r }
            UNWIND $links AS link MATCH (a:g {id: link[0]}), (b:g {id: link[1]})
            CREATE (a)-[:LINK]->(b)""",
            links=links,
        )
        for stored, combine in [(imported, any), (mutual, all)]:
            neighbors = [
                {
                    c
                    for c in range(NODE_COUNT)
                    if c != a and combine([(a, c) in links, (c, a) in links])
                }
                for a in range(NODE_COUNT)
            ]
            for pairs in (every_pair, some_pairs):
                actual = stored.common_neighbours(pd.DataFrame(pairs, columns=["source", "target"]))
                assert actual.values.tolist() == [
                    [a, b, len(neighbors[a] & neighbors[b])] for a, b in pairs
                ]

    check_counts()


@pytest.mark.parametrize("shape", ["cells", "pairs"])
def test_cypher_and_memory_give_equal_integers(db, generate_graph, queries, shape):
    graph = generate_graph(240, mean_degree=25)
    rng = np.random.default_rng(0)
    graph.positions[rng.random(240) < 0.1] = np.nan
    stored = DetectionInput.from_graph(
        db.store(replace(graph, weights=rng.random(graph.edge_count)), "g")
    )
    memory = DetectionInput.from_graph(stored.full_graph)
    db._connection.nodes_per_transaction = 100
    if shape == "cells":
        members = np.arange(stored.graph.node_count // 12 * 12).reshape(-1, 12)
        pairs = members[:, list(itertools.combinations(range(12), 2))].reshape(-1, 2)
        cells = np.arange(len(pairs)) // 66 * 5
    else:
        pairs, cells = rng.integers(stored.graph.node_count, size=(400, 2)), np.arange(400) // 40
    for ignored in [None, rng.random(stored.graph.edge_count) < 0.4]:
        expected = memory.count_common_neighbors(pairs, cells, ignored)
        assert expected.sum() > 100
        assert stored.count_common_neighbors(pairs, cells, ignored).tolist() == expected.tolist()
    used_shapes = {
        "cells" if "starts" in each.parameters else "pairs"
        for each in queries
        if "unchanged" in each.text
    }
    assert used_shapes == {shape}


def test_a_hub_is_expanded_once_and_not_for_each_pair(db, queries):
    leaf_count = 1500
    db.query(
        """CREATE (a:g {id: -1, x: 0}), (b:g {id: -2, x: 0}) WITH a, b
        UNWIND range(0, $leaf_count - 1) AS id CREATE (a)-[:TO]->(:g {id: id, x: id})<-[:TO]-(b)""",
        leaf_count=leaf_count,
    )
    pairs = pd.DataFrame({"source": -1, "target": [-2, *range(leaf_count)]})
    assert db.attach().common_neighbours(pairs)["count"].tolist() == [leaf_count] + [0] * leaf_count

    def count_db_hits(plan):
        return plan["dbHits"] + sum(map(count_db_hits, plan.get("children", [])))

    with db._connection.open_session(write=False) as session:
        plans = [
            session.run(f"PROFILE {each.text}", each.parameters).consume().profile
            for each in queries
            if "unchanged" in each.text
        ]
    assert leaf_count < sum(map(count_db_hits, plans)) < 30 * leaf_count


def test_unknown_and_deleted_nodes_are_not_counted_as_zero(db, generate_graph):
    stored = db.store(generate_graph(30), "g")
    with pytest.raises(InputError, match="'nobody' is not a node"):
        stored.common_neighbours(pd.DataFrame({"source": [0], "target": ["nobody"]}))
    graph = stored.read()
    db.query("MATCH (n:g {id: $id}) DETACH DELETE n", id=graph.ids[0])
    for pair in [[0, 1], [0, 0]]:
        with pytest.raises(DatabaseError, match="deleted or changed"):
            stored.count_common_neighbors(graph, np.array([pair]), np.zeros(1, dtype=int))


def test_all_edges_are_counted_by_their_triangles(db, generate_graph, queries):
    graph = generate_graph(200, mean_degree=15)
    graph.positions[::10] = np.nan
    stored = db.store(graph, "g")
    # Repeated relationships, self-loops and a common neighbour outside the graph add no triangle.
    db.query(
        """CREATE (outsider:Other) WITH outsider MATCH (a:g)-[:LINK]->(b:g) WHERE a.id < 30
        CREATE (b)-[:LINK]->(a)-[:LINK]->(a), (a)-[:LINK]->(outsider)<-[:LINK]-(b)"""
    )
    data, rng = DetectionInput.from_graph(stored), np.random.default_rng(0)
    memory = DetectionInput.from_graph(data.full_graph)
    db._connection.nodes_per_transaction = 24
    for ignored in [None, rng.random(data.graph.edge_count) < 0.3]:
        edges = data.graph.edges if ignored is None else data.graph.edges[~ignored]
        edges, cells = rng.permuted(rng.permutation(edges), axis=1), np.zeros(len(edges), int)
        expected = memory.count_common_neighbors(edges, cells, ignored)
        assert expected.sum() > 100
        assert data.count_common_neighbors(edges, cells, ignored).tolist() == expected.tolist()
    assert {"AS triangles" in each.text for each in queries if "unchanged" in each.text} == {True}
