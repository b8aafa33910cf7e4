"""Clients that are killed, that lose their lock, or that run concurrently."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import erg_graphdb as erg
from erg_graphdb import progress
from erg_graphdb.database import recovery
from erg_graphdb.database.templates import Query, load_query
from erg_graphdb.errors import DatabaseError, InputError

IMPORT = """
graph = erg.generate(400, erg.Kernels.step(0.8, 0.2), mean_degree=8)
db.store(graph, "demo", replace=True)
"""
WRITE = """
stored = db.graph("demo")
result = stored.result()
result.nodes["community"] = 2
result.nodes["cell"] = 2
stored.write(result)
"""


@pytest.fixture
def read_labels(read_values):
    def read_distinct():
        cells = read_values("cell")
        return {(community, cells[key]) for key, community in read_values("community").items()}

    return read_distinct


def count_nodes(db):
    return db.query("MATCH (n:!ErgGraph&!ErgChunk) RETURN count(n) AS count")["count"][0]


def wait_for_lock(db):
    """The server notices a killed client after a delay, and taking the lock waits for that."""
    with recovery.lock_graphs(db._connection, "demo"):
        pass


def close_lock_connection(db):
    query = Query("SHOW TRANSACTIONS YIELD connectionId, metaData WHERE metaData.erg_lock = 'demo'")
    ((connection_id, _),) = db._connection.run_read(query)
    db._connection.run_write(Query("CALL dbms.killConnection($id)", {"id": connection_id}))


def test_a_killed_import_leaves_nothing_under_the_name(
    db, generate_graph, run_and_kill, take_snapshot
):
    run_and_kill("Storing the graph", IMPORT, limit=200)
    labels = [names for names, _ in take_snapshot(db)["nodes"].values()]
    assert ["ErgImport1_demo"] in labels and not any("demo" in names for names in labels)
    assert db.graphs().empty
    db.store(generate_graph(30), "demo")
    assert count_nodes(db) == 30


def test_a_killed_replacement_leaves_the_old_graph(db, generate_graph, run_and_kill, take_snapshot):
    db.store(generate_graph(30), "demo")
    before = take_snapshot(db)
    run_and_kill("Storing the graph", IMPORT, limit=200)
    assert db.graph("demo").read().node_count == 30
    wait_for_lock(db)
    assert take_snapshot(db) == before


def test_a_fully_loaded_import_is_published_by_the_next_command(
    db, generate_graph, run_and_kill, assert_same_graph
):
    db.store(generate_graph(30), "demo")
    run_and_kill("Indexing", IMPORT, limit=200)
    assert_same_graph(db.graph("demo").read(), generate_graph(400))
    assert count_nodes(db) == 400


@pytest.mark.parametrize(("step", "limit"), [("Writing labels", 200), ("Staging labels", 100)])
def test_a_killed_write_leaves_the_old_labels(
    db, generate_graph, build_result, run_and_kill, take_snapshot, read_labels, step, limit
):
    db.store(graph := generate_graph(200), "demo").write(build_result(graph, community=1, cell=1))
    before = take_snapshot(db)
    run_and_kill(step, WRITE, limit=limit)
    assert read_labels() == {(1, 1)}
    wait_for_lock(db)
    assert take_snapshot(db) == before


def test_a_killed_staged_write_is_completed_by_the_next_command_around_later_edits(
    db, generate_graph, build_result, run_and_kill, read_labels, listener
):
    db.store(graph := generate_graph(200), "demo").write(build_result(graph, community=1, cell=1))
    run_and_kill("Writing staged labels", WRITE, limit=100)
    with erg.connect(read_only=True) as reader:
        assert read_labels() == {(1, 1), (2, 2)}
        assert reader.graphs()["state"].tolist() == ["writing"]
        assert reader.graph("demo").runs()["state"].tolist() == ["partly overwritten"]
        with pytest.raises(DatabaseError, match="only partly written"):
            reader.graph("demo").result()
    db._connection.run_write(Query("MATCH (n:demo {cell: 1}) WITH n LIMIT 1 SET n.cell = 'mine'"))
    with erg.connect() as writer:
        assert read_labels() == {(2, 2), (2, "mine")}
        assert writer.graphs()[["state", "runs"]].values.tolist() == [["ready", 2]]
    assert "Finishing the interrupted writing of 'demo'." in listener.messages


def test_an_interrupted_revert_is_completed(
    db, generate_graph, build_result, take_snapshot, listener
):
    stored = db.store(graph := generate_graph(30), "demo")
    db.query("CREATE CONSTRAINT FOR (n:demo) REQUIRE n.cell IS UNIQUE")
    before = take_snapshot(db)
    db._connection.nodes_per_transaction = 20
    listener.actions["Restoring the previous labels"] = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        stored.write(build_result(graph, cell=graph.ids % 29))
    listener.actions.clear()
    assert stored.runs().empty
    assert "Finishing the interrupted reverting of 'demo'." in listener.messages
    assert take_snapshot(db) == before


def test_an_interrupted_drop_is_completed(db, generate_graph, monkeypatch):
    db.store(generate_graph(30), "demo")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("erg_graphdb.database.importing._delete_nodes", lambda *_: 1 / 0)
        db.drop("demo")
    assert db.graphs().empty and db.query("MATCH (n) RETURN n").empty


@pytest.mark.parametrize(
    ("step", "is_taken_over", "expected"),
    [
        ("Staging labels", False, 2),
        ("Staging labels", True, 1),
        ("Writing staged labels", True, 2),
    ],
)
def test_a_write_that_loses_its_lock_is_all_or_nothing(
    db, generate_graph, build_result, listener, read_labels, step, is_taken_over, expected
):
    stored = db.store(graph := generate_graph(30), "demo")
    stored.write(build_result(graph, community=1, cell=1))
    db._connection.nodes_per_transaction = 20

    def lose_lock():
        listener.actions.clear()
        close_lock_connection(db)
        if is_taken_over:
            with progress.use_listener(None):
                wait_for_lock(db)

    listener.actions[step] = lose_lock
    if expected == 1:
        with pytest.raises(DatabaseError, match="another client rolled this change back"):
            stored.write(build_result(graph, community=2, cell=2))
    else:
        stored.write(build_result(graph, community=2, cell=2))
    assert read_labels() == {(expected, expected)}
    assert db.graphs()[["state", "runs"]].values.tolist() == [["ready", expected]]


def test_a_write_whose_staged_batches_were_deleted_changes_nothing(
    db, generate_graph, build_result, listener, take_snapshot
):
    stored = db.store(graph := generate_graph(30), "demo")
    before = take_snapshot(db)
    db._connection.nodes_per_transaction = 20
    listener.actions["Staging labels"] = lambda: db.query("MATCH (n:ErgStaged {index: 0}) DELETE n")
    with pytest.raises(DatabaseError, match="deleted staged values"):
        stored.write(build_result(graph))
    assert take_snapshot(db) == before


def test_an_import_that_loses_its_lock_does_not_harm_its_successor(
    db, generate_graph, listener, assert_same_graph
):
    def import_other_graph():
        listener.actions.clear()
        close_lock_connection(db)
        db.store(generate_graph(30), "demo")

    db._connection.nodes_per_transaction = 40
    listener.actions["Storing the graph"] = import_other_graph
    with pytest.raises(DatabaseError, match="another client"):
        db.store(generate_graph(200), "demo")
    assert_same_graph(db.graph("demo").read(), generate_graph(30))
    assert count_nodes(db) == 30


def test_a_hidden_lock_holder_blocks_no_reader_and_a_writer_says_that_it_waits(
    db, generate_graph, build_result, listener
):
    stored = db.store(graph := generate_graph(30), "demo")
    db._connection.run_write(load_query("catalog/create_lock", label="demo"))
    # Without its metadata, this holder is as invisible as another user's.
    with ThreadPoolExecutor() as pool, db._connection.open_session(write=True) as session:
        holder = session.begin_transaction()
        holder.run("MATCH (lock:ErgLock) DELETE lock").consume()
        future = pool.submit(stored.write, build_result(graph))
        assert db.graphs()["runs"].tolist() == [0]
        assert db.graph("demo").export().node_count == 30
        while not any(
            message.startswith("Waiting for another client") for message in listener.messages
        ):
            assert not future.done()
            time.sleep(0.01)
        holder.commit()
        assert [future.result()] == stored.runs()["run"].tolist()


@pytest.mark.parametrize("label", ["demo", "Other"])
def test_a_second_write_to_the_same_nodes_waits_for_the_first(
    db, generate_graph, build_result, listener, read_labels, wait_until_blocked, label
):
    stored = db.store(graph := generate_graph(30), "demo")
    db.query("MATCH (n:demo) SET n:Other")
    view, futures = db.attach("view", label=label), []
    db._connection.nodes_per_transaction = 20

    def start_second_write():
        listener.actions.clear()
        result = build_result(graph, community=2, cell=2)
        futures.append(pool.submit(view.write, result, overwrite=True))
        wait_until_blocked(futures[0])

    listener.actions["Staging labels"] = start_second_write
    with ThreadPoolExecutor() as pool:
        stored.write(build_result(graph, community=1, cell=1))
    assert view.runs()["run"].tolist() == [futures[0].result()]
    assert (stored.runs()["state"].tolist(), read_labels()) == (["overwritten"], {(2, 2)})


def test_exactly_one_of_several_concurrent_imports_succeeds(db, generate_graph):
    barrier = threading.Barrier(4)

    def try_import(node_count):
        graph = generate_graph(node_count)
        barrier.wait()
        try:
            return db.store(graph, "demo").size().nodes
        except InputError:
            return 0

    with ThreadPoolExecutor(4) as pool:
        (node_count,) = filter(None, pool.map(try_import, [30, 40, 50, 60]))
    assert count_nodes(db) == node_count
