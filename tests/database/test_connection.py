import os
import pickle
import select
import signal
import subprocess
import sys
import time

import pytest

import erg_graphdb as erg
from erg_graphdb.database import credentials
from erg_graphdb.database.connection import RefusedError
from erg_graphdb.errors import DatabaseError, InputError


def test_connects_by_the_environment_and_logs_the_server(neo4j_environment, listener):
    with erg.connect() as db:
        assert db.query("RETURN $a + 1 AS b", a=1).to_dict("list") == {"b": [2]}
    assert listener.messages == [f"Using Neo4j at {neo4j_environment.uri}, database neo4j."]


def test_an_unreachable_server_is_named():
    with pytest.raises(DatabaseError, match=f"Cannot reach Neo4j at {os.environ['NEO4J_URI']}"):
        erg.connect()


def test_a_wrong_password_is_named_and_not_shown(neo4j_environment):
    with pytest.raises(DatabaseError, match=r"refused the user 'neo4j'.*NEO4J_PASSWORD") as error:
        erg.connect(password="not-the-password")
    assert "not-the-password" not in str(error.value)


def test_a_missing_database_is_named(neo4j_environment):
    with pytest.raises(DatabaseError, match="no database 'absent'"):
        erg.connect(database="absent")


def test_one_servers_password_is_not_sent_to_another(neo4j_address, monkeypatch):
    monkeypatch.setenv("NEO4J_PASSWORD", neo4j_address.password)
    with pytest.raises(DatabaseError, match="without a password"):
        erg.connect(neo4j_address.uri)


@pytest.mark.parametrize(
    "template",
    [
        "http://{}",
        "{}",
        "bolt://neo4j:hunter2@{}",
        "bolt://{}?password=hunter2",
        "neo4j://{}?policy=eu&pwd=hunter2",
        "jdbc:neo4j://{};Password=hunter2",
        "bolt://{}/hunter2",
        "bolt://{}?key=hunter2",
    ],
)
def test_an_invalid_uri_is_refused_and_not_repeated(template):
    with pytest.raises(InputError, match="URI") as error:
        erg.connect(template.format(os.environ["NEO4J_URI"].removeprefix("bolt://")))
    assert "hunter2" not in str(error.value)


def test_a_bad_query_gives_the_servers_reason(db):
    with pytest.raises(DatabaseError, match="Invalid input"):
        db.query("MATCH (n RETURN n")


def test_a_query_returns_python_values(db):
    row = db.query(
        "CREATE (n {a: 1}) RETURN n, date('2024-01-31') AS day, point({x: 1, y: 2}) AS point"
    ).iloc[0]
    assert (row["n"], str(row["day"]), row["point"]) == ({"a": 1}, "2024-01-31", [1, 2])
    exact = db.query("UNWIND [9007199254740993, null] AS id RETURN id")["id"]
    assert exact[0] == 9007199254740993


def test_a_pickled_handle_takes_the_password_from_its_environment(
    db, neo4j_address, generate_graph, assert_same_graph, monkeypatch
):
    handle = db.store(graph := generate_graph(), "demo").handle()
    payload = pickle.dumps(handle)
    assert neo4j_address.password not in f"{handle!r} {payload!r}"
    with pickle.loads(payload).open() as stored:
        assert_same_graph(stored.read(), graph)

    # As in another process. The variable belongs to another server while NEO4J_URI differs.
    monkeypatch.setattr(credentials, "_passwords", {})
    monkeypatch.setenv("NEO4J_PASSWORD", neo4j_address.password)
    with pytest.raises(InputError, match="Set NEO4J_PASSWORD"), pickle.loads(payload).open():
        pass
    monkeypatch.delenv("NEO4J_URI")
    with pickle.loads(payload).open() as stored:
        assert stored.size().nodes == graph.node_count


def test_a_handle_waits_for_the_transactions_that_its_origin_has_seen(db, generate_graph, caplog):
    payload = pickle.dumps(db.store(generate_graph(), "demo").handle())
    bookmarks = db._connection.config.bookmarks
    with caplog.at_level("DEBUG", "neo4j"), pickle.loads(payload).open():
        first_query = next(message for message in caplog.messages if "C: RUN" in message)
    assert bookmarks and all(bookmark in first_query for bookmark in bookmarks)


def test_attach_does_not_need_to_list_indexes(db, monkeypatch):
    """Community Edition has no roles, so the refusal of SHOW commands is simulated."""
    run_read = db._connection.run_read

    def refuse_show(query, **options):
        if query.text.startswith("SHOW"):
            raise RefusedError("Not allowed.", "Neo.ClientError.Security.Forbidden")
        return run_read(query, **options)

    db.query("CREATE (:P {name: 'a', x: 0})-[:R]->(:P {name: 'b', x: 1})")
    monkeypatch.setattr(db._connection, "run_read", refuse_show)
    assert sorted(db.attach().read().ids) == ["a", "b"]


BLOCKED_WRITES = """
import signal
import erg_graphdb as erg

signal.signal(signal.SIGINT, signal.default_int_handler)
with erg.connect() as db:
    stored = db.graph("g")
    result = stored.result()
    result.nodes["community"] = 2
    for write in (lambda: db.query("MATCH (n:g) SET n.mark = 1"), lambda: stored.write(result)):
        try:
            write()
        except KeyboardInterrupt:
            print("interrupted", flush=True)
"""


def test_the_first_interrupt_ends_a_write_that_waits_for_a_lock(
    db, neo4j_environment, generate_graph, build_result
):
    stored = db.store(generate_graph(30), "g")
    stored.write(build_result(stored.read(), community=1))

    def is_blocked(query_text):
        with db._connection.open_session(write=False) as session:
            rows = session.run("SHOW TRANSACTIONS YIELD status, currentQuery").values()
        return any(status.startswith("Blocked") and query_text in text for status, text in rows)

    def wait_until(predicate):
        deadline = time.monotonic() + 60
        while not predicate():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    with (
        db._connection.open_session(write=True) as session,
        session.begin_transaction() as blocker,
    ):
        blocker.run("MATCH (n:g {id: 7}) SET n.note = 1").consume()
        child = subprocess.Popen([sys.executable, "-c", BLOCKED_WRITES], stdout=subprocess.PIPE)
        try:
            for query_text in ("n.mark", "community"):
                wait_until(lambda text=query_text: is_blocked(text))
                child.send_signal(signal.SIGINT)
                wait_until(lambda: select.select([child.stdout], [], [], 0)[0])
                assert child.stdout.readline() == b"interrupted\n"
            assert child.wait(60) == 0
        finally:
            child.kill()
    labels = db.query(
        "MATCH (n:g) RETURN DISTINCT n.community AS community, count(n.mark) AS marks"
    )
    assert labels.values.tolist() == [[1, 0]]
