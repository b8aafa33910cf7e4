"""A write changes all nodes or none, in one transaction or staged."""

from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import erg_graphdb as erg
from erg_graphdb.errors import DatabaseError, ErgWarning, InputError

both_modes = pytest.mark.parametrize(
    ("limit", "step"),
    [(40, "Writing labels"), (20, "Writing staged labels")],
    ids=["single", "staged"],
)


def test_invalid_properties_and_unknown_nodes_are_refused(
    db, generate_graph, build_result, take_snapshot
):
    stored = db.store(graph := generate_graph(30), "demo")
    before = take_snapshot(db)
    for properties, message in [
        ({"community": "id"}, "defines the graph"),
        ({"community": "location"}, "defines the graph"),
        ({"community": "a", "cell": "a"}, "same property"),
        (["group"], "columns to write"),
        ([], "columns to write"),
    ]:
        with pytest.raises(InputError, match=message):
            stored.write(build_result(graph), properties, overwrite=True)
    with pytest.raises(InputError, match="30 is not a node"):
        stored.write(build_result(generate_graph(31)))
    assert take_snapshot(db) == before


def test_nodes_outside_a_result_keep_no_older_label(db, generate_graph, build_result, read_values):
    stored = db.store(graph := generate_graph(30), "demo")
    stored.write(build_result(graph, community=1))
    stored.write(build_result(graph.subgraph(graph.ids < 10), community=2))
    assert read_values("community") == dict.fromkeys(range(10), 2)


@pytest.mark.parametrize("has_earlier_run", [False, True])
def test_labels_follow_keys_when_nodes_change_after_the_read(
    db, generate_graph, build_result, read_values, has_earlier_run
):
    stored = db.store(generate_graph(30), "demo")
    graph = stored.read()
    if has_earlier_run:
        stored.write(build_result(graph, community=77))
    db.query("MATCH (n:demo {id: 5}) DETACH DELETE n")
    db.query("MATCH (n:demo {id: 0}) SET n.id = 99 CREATE (:demo {id: 0})")
    with pytest.warns(ErgWarning, match="1 nodes were not written to"):
        run = stored.write(build_result(graph, community=graph.ids))
    assert read_values("community") == {key: key for key in range(30) if key != 5}
    stored.remove_run(run)
    assert read_values("community") == {}


def test_nodes_that_rejoin_or_leave_the_filter_after_the_read_keep_no_older_label(
    db, create_people, build_result, read_values
):
    create_people(10)
    stored = db.attach(node_filter="active = true")
    stored.write(build_result(stored.read(), community=1))
    db.query("MATCH (n:Person) SET n.active = n.id >= 2")
    graph = stored.read()
    db.query("MATCH (n:Person) SET n.active = n.id < 9")
    with pytest.warns(ErgWarning, match="1 nodes were not written to"):
        stored.write(build_result(graph, community=2))
    assert read_values("community", "Person") == dict.fromkeys(range(2, 9), 2)


@both_modes
def test_edits_and_key_changes_during_a_write(
    db, generate_graph, build_result, read_values, listener, limit, step
):
    stored = db.store(graph := generate_graph(30), "demo")
    stored.write(build_result(graph, community=1))
    db._connection.nodes_per_transaction = limit

    def edit_last_batch():
        listener.actions.clear()
        with db._connection.open_session(write=True) as session:
            session.run("MATCH (n:demo {id: 28}) SET n.id = 99").consume()
            session.run("MATCH (n:demo {id: 29}) SET n.community = 'mine'").consume()

    listener.actions[step] = edit_last_batch
    run = stored.write(build_result(graph, community=2))
    assert read_values("community") == dict.fromkeys([*range(28), 99], 2) | {29: "mine"}
    stored.remove_run(run)
    assert (read_values("community"), read_values("cell")) == ({29: "mine"}, {})


@pytest.mark.parametrize("has_earlier_run", [False, True])
def test_an_edit_that_commits_while_the_write_waits_for_it_is_kept(
    db, generate_graph, build_result, read_values, wait_until_blocked, has_earlier_run
):
    stored = db.store(graph := generate_graph(30), "demo")
    if has_earlier_run:
        stored.write(build_result(graph, community=1))
    with ThreadPoolExecutor() as pool, db._connection.open_session(write=True) as session:
        transaction = session.begin_transaction()
        transaction.run("MATCH (n:demo {id: 7}) SET n.community = 'a', n.cell = 'b'").consume()
        future = pool.submit(stored.write, build_result(graph, community=2))
        wait_until_blocked(future)
        transaction.commit()
        future.result()
    assert read_values("community") == dict.fromkeys(range(30), 2) | {7: "a"}
    assert read_values("cell")[7] == "b"


@both_modes
def test_a_write_that_violates_a_constraint_changes_nothing(
    db, generate_graph, build_result, take_snapshot, limit, step
):
    stored = db.store(graph := generate_graph(30), "demo")
    stored.write(build_result(graph, community=1, cell=graph.ids))
    db.query("MATCH (n:demo WHERE n.id < 4) SET n.region = [1.5, 'a', [true], 7][n.id]")
    db.query("CREATE CONSTRAINT FOR (n:demo) REQUIRE n.cell IS UNIQUE")
    before = take_snapshot(db)
    db._connection.nodes_per_transaction = limit
    with pytest.raises(DatabaseError, match="already exists"):
        stored.write(build_result(graph, community=2, cell=100 + graph.ids % 29), overwrite=True)
    assert take_snapshot(db) == before


def test_a_staged_write_overwrites_only_values_that_it_can_restore(
    db, generate_graph, build_result, take_snapshot, read_values
):
    stored = db.store(graph := generate_graph(30), "demo")
    db.query("MATCH (n:demo {id: 28}) SET n.region = NaN")
    db.query("MATCH (n:demo {id: 29}) SET n.region = n.location")
    before = take_snapshot(db)
    db._connection.nodes_per_transaction = 20
    with pytest.raises(InputError, match="CartesianPoint"):
        stored.write(build_result(graph), overwrite=True)
    assert repr(take_snapshot(db)) == repr(before)
    db._connection.nodes_per_transaction = 40
    stored.write(build_result(graph), overwrite=True)
    assert read_values("region") == dict.fromkeys(range(30), 0)


def test_a_write_that_is_retried_after_a_deadlock_is_recorded_once(
    db, generate_graph, build_result, listener, read_values
):
    stored = db.store(generate_graph(200), "demo")
    graph = stored.read()
    db._connection.nodes_per_transaction = 200
    lock_nodes = "MATCH (n:demo) WHERE n.id IN $ids SET n.seen = true"

    def create_deadlock():
        listener.actions.clear()
        pool.submit(lambda: (other.run(lock_nodes, ids=graph.ids[:1].tolist()), other.commit()))

    # Neo4j rolls back the transaction with fewer locks: the write, after one batch of 50.
    listener.actions["Writing labels"] = create_deadlock
    with db._connection.open_session(write=True) as session, ThreadPoolExecutor() as pool:
        other = session.begin_transaction()
        other.run(lock_nodes, ids=graph.ids[50:].tolist()).consume()
        stored.write(build_result(graph, community=1))
    assert listener.steps.count("Writing labels") > 1
    assert (len(stored.runs()), read_values("community")) == (1, dict.fromkeys(range(200), 1))


def test_an_export_that_overlaps_a_write_is_refused(db, generate_graph, build_result, listener):
    stored = db.store(graph := generate_graph(30), "demo")
    listener.actions["Reading the edges"] = lambda: stored.write(build_result(graph))
    with pytest.raises(DatabaseError, match="during the read"):
        stored.export()


def test_memory_and_neo4j_give_the_same_labels(db, generate_graph):
    graph = generate_graph(1500, mean_degree=12)
    graph.positions[::100] = float("nan")
    stored = db.store(graph, "demo")
    stored.write(erg.detect(stored, communities=2))
    expected = erg.detect(graph, communities=2).nodes
    actual = stored.result().nodes.sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, check_exact=True)
    located = graph.located
    assert erg.overlap(actual["community"][located], graph.attributes["planted"][located]) > 0.9
