"""Servers unlike the suite's: a small one with TLS and a named database, and 5.26 LTS."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import psutil
import pytest
import trustme

import erg_graphdb as erg
from erg_graphdb.database import templates
from erg_graphdb.errors import DatabaseError
from erg_graphdb.server import LTS_VERSION, ManagedServer

NODE_COUNT = 8000


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """Both are started at once, to wait only once."""
    key_directory = tmp_path_factory.mktemp("keys")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(key_directory / "authority.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_pem.write_to_path(key_directory / "private.key")
    certificate.cert_chain_pems[0].write_to_path(key_directory / "public.crt")
    settings = {
        "initial.dbms.default_database": "phones",
        "dbms.memory.transaction.total.max": "16m",
        "server.bolt.tls_level": "OPTIONAL",
        "dbms.ssl.policy.bolt.enabled": "true",
        "dbms.ssl.policy.bolt.base_directory": key_directory.as_posix(),
        "dbms.ssl.policy.bolt.client_auth": "NONE",
    }
    small = ManagedServer(tmp_path_factory.mktemp("small"), heap_mb=256, settings=settings)
    lts = ManagedServer(tmp_path_factory.mktemp("lts"), version=LTS_VERSION, heap_mb=512)
    try:
        with ThreadPoolExecutor() as pool:
            list(pool.map(ManagedServer.start, [small, lts]))
        yield {"small": small, "lts": lts, "authority": key_directory / "authority.pem"}
    finally:
        small.stop()
        lts.stop()


def connect_to(server, scheme="bolt", **options):
    address = server.start()
    uri = address.uri.replace("bolt", scheme)
    return erg.connect(uri, user=address.user, password=address.password, **options)


def count_communities(db):
    table = db.query("MATCH (n:big) RETURN n.community AS community, count(n) AS nodes")
    return dict(table.values.tolist())


def test_tls_and_a_named_database(servers, generate_graph, build_result, monkeypatch):
    with pytest.raises(DatabaseError, match="certificate verify failed"):
        connect_to(servers["small"], "neo4j+s")
    monkeypatch.setenv("SSL_CERT_FILE", str(servers["authority"]))
    with connect_to(servers["small"], "neo4j+s", database="phones") as db:
        db.query("CREATE (:P {id: 1, x: 0})-[:R]->(:P {id: 2, x: 1})")
        stored = db.attach()
        stored.write(build_result(stored.read()))
        assert (db.name, stored.query("links").values.tolist()) == ("phones", [[0, 0, 1]])


def test_a_small_server_stages_labels_and_survives_a_crash(
    servers, generate_graph, build_result, listener
):
    server = servers["small"]

    def kill_server():
        listener.actions.clear()
        process = psutil.Process(server.get_status().pid)
        os.kill(process.pid, signal.SIGKILL)
        process.wait()

    with connect_to(server) as db:
        assert db._connection.nodes_per_transaction == 16 * 2**20 // 3000 < NODE_COUNT
        stored = db.store(generate_graph(NODE_COUNT, mean_degree=4), "big")
        graph = stored.read()
        stored.write(build_result(graph, community=1))
        assert "Staging labels" in listener.steps and "Writing labels" not in listener.steps

        # A client that expects too much is rolled back by the server, and stages after all.
        db._connection.nodes_per_transaction = NODE_COUNT
        listener.actions["Writing staged labels"] = kill_server
        ids = np.arange(NODE_COUNT)
        with pytest.raises(DatabaseError, match="Cannot reach"):
            stored.write(build_result(graph, community=2, confidence=0.5, region=ids, cell=ids + 1))
        assert "Writing labels" in listener.steps

    with connect_to(server) as db:
        assert "Finishing the interrupted writing of 'big'." in listener.messages
        assert count_communities(db) == {2: NODE_COUNT}
        assert len(db.graph("big").runs()) == 2


def test_the_lts_release_under_cypher_5(servers, generate_graph, build_result, assert_same_graph):
    with connect_to(servers["lts"]) as db:
        assert db.query("CALL dbms.components()")["versions"][0] == [LTS_VERSION]
        stored = db.store(graph := generate_graph(100), "demo")
        assert_same_graph(stored.read(), graph)
        stored.write(build_result(graph))
        for file in templates.QUERY_DIRECTORY.rglob("*.cypher"):
            db.query(file.read_text("utf-8"))
        name = "a`\\u0060"
        attached = db.attach(name, label="demo", node_filter="planted >= 0")
        attached.write(build_result(attached.read(), community=3), {"community": name})
        assert set(attached.export().attributes[name]) == {3}
        pair = pd.DataFrame({"source": [0], "target": [0]})
        assert attached.common_neighbours(pair)["count"].tolist() == [graph.degrees[0]]


def test_edge_nodes_and_filters_on_the_lts_release(servers):
    with connect_to(servers["lts"]) as db:
        db.query(
            """CREATE (a:Stop {id: 1, x: 0}), (b:Stop {id: 2, x: 1}),
            (a)<-[:FROM]-(:Trip {count: 2, day: date('2024-01-01'), hour: time('12Z')})-[:TO]->(b),
            (b)<-[:FROM]-(:Trip {count: '3', day: datetime('2024-01-01T09:00+09:00')})-[:TO]->(a)"""
        )
        filters = ["count IN [2, 3]", "day = 2024-01-01T00:00Z", "hour > 11:00Z OR hour IS NULL"]
        stored = db.attach(edge_label="Trip", reciprocated=True, relationship_filter=filters)
        assert stored.read().weights.tolist() == [5]
        assert stored.size(exact=True) == (2, 1)
