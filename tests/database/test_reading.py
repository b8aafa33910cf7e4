"""Reads of a database that changes, drops connections or limits transactions."""

import neo4j
import numpy as np
import pytest

from erg_graphdb.database import connection, reading
from erg_graphdb.database.templates import Query
from erg_graphdb.errors import ErgWarning, InputError

LIST_OTHER_CONNECTIONS = """
SHOW TRANSACTIONS YIELD connectionId, currentQuery
WHERE NOT coalesce(currentQuery, '') CONTAINS 'SHOW TRANSACTIONS' RETURN connectionId"""


def test_a_read_survives_a_dropped_connection(db, generate_graph, assert_same_graph, monkeypatch):
    stored = db.store(graph := generate_graph(), "g")
    run_query, attempts = connection.run_query, []

    def drop_connection_once(transaction, query):
        if "AS edges" in query.text:
            attempts.append(query)
            if len(attempts) == 1:
                transaction.run("RETURN 1").consume()
                with db._connection.open_session(write=False) as session:
                    ids = session.run(LIST_OTHER_CONNECTIONS).value()
                    session.run("CALL dbms.killConnections($ids)", ids=ids).consume()
        return run_query(transaction, query)

    monkeypatch.setattr(connection, "run_query", drop_connection_once)
    assert_same_graph(stored.read(), graph)
    assert len(attempts) == 2


def test_a_page_that_exceeds_the_transaction_timeout_is_halved(
    db, generate_graph, assert_same_graph, monkeypatch
):
    stored = db.store(graph := generate_graph(100), "g")
    run_query, page_sizes = connection.run_query, []
    endless_query = neo4j.Query("UNWIND range(1, 2000000000) AS i RETURN sum(sin(i))", timeout=0.01)

    def time_out_on_large_pages(transaction, query):
        if "AS edges" in query.text:
            page_sizes.append(len(query.parameters["nodes"]))
            if page_sizes[-1] > 50:
                with db._connection._driver.session() as session:
                    session.run(endless_query).consume()
        return run_query(transaction, query)

    monkeypatch.setattr(connection, "run_query", time_out_on_large_pages)
    assert_same_graph(stored.read(), graph)
    assert page_sizes == [100, 50, 50]


def test_no_transaction_stays_open_between_pages(db, generate_graph, listener):
    stored = db.store(generate_graph(), "g")
    counts = []
    listener.actions["Reading the nodes"] = lambda: counts.append(
        len(db._connection.run_read(Query("SHOW TRANSACTIONS YIELD transactionId")))
    )
    stored.read()
    assert counts == [1]


def test_a_node_that_is_replaced_during_a_read_is_left_out(
    db, generate_graph, listener, monkeypatch
):
    stored = db.store(graph := generate_graph(), "g")
    with monkeypatch.context() as patch:
        # Without a concurrent write, the keys are not read again.
        patch.delattr(reading, "_find_unchanged_nodes")
        stored.read()
    # To a reader, a new key on an internal id is the same as that id's reuse.
    other = connection.Connection(db._connection.config)
    listener.actions["Reading the nodes"] = lambda: other.run_write(
        Query("MATCH (n:g {id: 7}) SET n.id = -1")
    )
    with pytest.warns(ErgWarning, match="1 nodes of 'g' were deleted or changed"):
        actual = stored.read()
    other.close()
    assert set(graph.ids) - set(actual.ids) == {7}
    assert actual.edge_count == graph.edge_count - graph.degrees[graph.ids.get_loc(7)]


@pytest.mark.parametrize(
    ("original", "added", "message"),
    [
        ("point({x: 1, y: 2})", "point({latitude: 1, longitude: 2})", "7203.*4326"),
        ("point({x: 1, y: 2})", "point({x: 1, y: 2, z: 3})", "7203.*9157"),
        ("point({x: 1, y: 2, z: 3})", "point({x: 1, y: 2})", "9157.*7203"),
        ("point({latitude: 1, longitude: 2})", "point({x: 1, y: 2})", "4326.*7203"),
        ("point({x: 1, y: 2})", "point({x: 1e160, y: 2})", r"node 3.*1e\+160"),
    ],
)
def test_invalid_points_added_after_attach_are_refused(db, original, added, message):
    db.query(f"CREATE (:P {{id: 1, at: {original}}})-[:R]->(:P {{id: 2, at: {original}}})")
    stored = db.attach()
    db.query(f"CREATE (:P {{id: 3, at: {added}}})")
    with pytest.raises(InputError, match=message):
        stored.read()


def test_an_incomplete_position_is_reported(db):
    db.query("CREATE (:P {id: 1, x: 0, y: 0})-[:R]->(:P {id: 2, x: 1, y: 1})")
    stored = db.attach()
    db.query("CREATE (:P {id: 3, x: 5})")
    with pytest.warns(ErgWarning, match="such as 3, have only some of their coordinates"):
        assert stored.read().located.sum() == 2


def test_no_page_spans_two_blocks_of_internal_ids(db):
    # A server of the tests never reaches these ids, at which the encoding of edges wraps.
    internal_ids = np.array([2**24, 5, 2**24 - 1, 2**40, 2**24 + 7])
    pages = reading._split_into_pages(db._connection, internal_ids)
    assert [page.tolist() for page in pages] == [[5, 2**24 - 1], [2**24, 2**24 + 7], [2**40]]
