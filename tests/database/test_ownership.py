"""Runs change only the values that they wrote, and that nobody has changed since."""

from dataclasses import replace

import pytest

from erg_graphdb.errors import ErgWarning, InputError


def test_added_and_edited_values_are_refused_with_counts_and_examples(
    db, create_people, build_result, take_snapshot, read_values
):
    create_people(10)
    stored = db.attach()
    stored.write(build_result(stored.read(), community=1))
    # The added nodes' values equal those that the run wrote to other nodes.
    db.query("UNWIND range(10, 29) AS i CREATE (:Person {id: i, region: 0, cell: 0})")
    db.query("MATCH (n:Person {id: 3}) SET n.community = true")
    before, result = take_snapshot(db), build_result(stored.read(), community=2)
    message = r"'community' \(1 nodes, such as True on 3\) and 'region' \(20 nodes.* and 'cell'"
    for attempt in (stored.check_write, lambda: stored.write(result)):
        with pytest.raises(InputError, match=message):
            attempt()
    assert take_snapshot(db) == before
    stored.write(result, ["confidence"])
    stored.write(result, overwrite=True)
    stored.check_write()
    assert read_values("community", "Person") == dict.fromkeys(range(30), 2)


def test_an_imported_column_is_not_owned(db, generate_graph, build_result, read_values):
    graph = generate_graph(30)
    stored = db.store(replace(graph, attributes=graph.attributes.assign(community=0)), "demo")
    with pytest.raises(InputError, match="already have the property 'community'"):
        stored.write(build_result(graph))
    stored.write(build_result(graph, community=1), {"community": "group"})
    assert (read_values("community")[0], read_values("group")[0]) == (0, 1)


def test_removing_a_run_deletes_only_its_own_values(
    db, generate_graph, build_result, take_snapshot, read_values
):
    stored = db.store(graph := generate_graph(30), "demo")
    before = take_snapshot(db)
    first = stored.write(build_result(graph, community=1))
    second = stored.write(build_result(graph, community=1), ["community"])
    stored.remove_run(first)
    assert (len(read_values("community")), read_values("cell")) == (30, {})
    stored.remove_run(second)
    assert take_snapshot(db) == before
    with pytest.raises(InputError, match="has no run"):
        stored.remove_run(second)


def test_ownership_does_not_follow_the_filter(db, create_people, build_result, read_values):
    create_people(10)
    db.query("MATCH (n:Person WHERE n.id < 3) SET n.active = false, n.region = 0")
    stored = db.attach(node_filter="active = true")
    run = stored.write(build_result(stored.read()))
    db.query("MATCH (n:Person) SET n.active = n.id < 8")
    db.query("MATCH (n:Person {id: 5}) SET n.region = 'mine'")
    stored = db.attach(node_filter="id >= 0", replace=True)
    with pytest.raises(InputError, match=r"property 'region' \(4 nodes"):
        stored.check_write()
    stored = db.attach(node_filter="active = true", replace=True)
    with pytest.warns(ErgWarning, match="1 values of run .* were kept"):
        stored.remove_run(run)
    assert read_values("region", "Person") == {0: 0, 1: 0, 2: 0, 5: "mine"}
    assert read_values("community", "Person") == {}


def test_values_stay_owned_when_internal_ids_change(db, create_people, build_result, read_values):
    create_people(10)
    stored = db.attach()
    run = stored.write(build_result(graph := stored.read(), community=graph.ids))
    # Copies, as a restore from a logical backup creates; node 9 is another node with its own value.
    db.query("""MATCH (n:Person) CREATE (copy:Person) SET copy = properties(n) DETACH DELETE n
        WITH copy WHERE copy.id = 9 SET copy.confidence = null""")
    nodes = stored.result().nodes
    assert nodes["community"].tolist() == nodes["id"].tolist()
    with pytest.warns(ErgWarning, match="were kept"):
        stored.remove_run(run)
    assert read_values("community", "Person") == {9: 9}


def test_replacing_an_import_ends_the_ownership_of_its_views(
    db, generate_graph, build_result, read_values
):
    db.store(graph := generate_graph(30), "demo")
    view = db.attach("view", label="demo")
    run = view.write(build_result(graph))
    db.store(replace(graph, attributes=graph.attributes.assign(region=0)), "demo", replace=True)
    assert view.runs()["state"].tolist() == ["overwritten"]
    with pytest.raises(InputError, match=r"'region' \(30 nodes"):
        view.write(build_result(graph))
    view.remove_run(run)
    assert len(read_values("region")) == 30


@pytest.mark.parametrize("limit", [1000, 4], ids=["single", "staged"])
def test_attachments_on_two_labels_of_the_same_nodes(
    db, create_people, build_result, read_values, limit
):
    create_people(10)
    db.query("MATCH (n:Person WHERE n.id < 6) SET n:Customer, n.account = 'a' + n.id")
    people, customers = db.attach("Person"), db.attach("Customer", key="account")
    run = people.write(build_result(people.read()))
    db._connection.nodes_per_transaction = limit
    with pytest.raises(InputError, match="already have"):
        customers.write(build_result(customers.read()))
    # The new values equal the old ones, and still change their owner.
    customers.write(build_result(customers.read()), overwrite=True)
    assert people.runs()["state"].tolist() == ["partly overwritten"]
    people.remove_run(run)
    assert read_values("community", "Person") == dict.fromkeys(range(6), 0)
    people.write(build_result(people.read()), overwrite=True)
    assert customers.runs()["state"].tolist() == ["overwritten"]


def test_attachments_with_disjoint_filters_are_independent(db, create_people, build_result):
    create_people(10)
    low, high = db.attach("low", node_filter="id < 5"), db.attach("high", node_filter="id >= 5")
    low.write(build_result(low.read(), community=1))
    db.query("MATCH (n:Person {id: 9}) SET n.community = 'mine'")
    high.write(build_result(high.read(), community=2), overwrite=True)
    assert low.runs()["state"].tolist() == high.runs()["state"].tolist() == ["current"]
    low.check_write()
    assert low.result().nodes["community"].tolist() == [1] * 5
