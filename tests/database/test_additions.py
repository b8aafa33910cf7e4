"""`drop` and `replace` delete nothing that the user has added to an imported graph."""

import numpy as np
import pandas as pd
import pytest

import erg_graphdb as erg
from erg_graphdb.errors import InputError

PAIR = "MATCH (a:demo {id: 0}), (b:demo {id: 3})"
FIRST_LINK = "MATCH (a:demo {id: 0})-[r:LINK]->(b:demo {id: 1})"


@pytest.fixture
def graph():
    """A path. Node 4 has neither a location nor an age."""
    nodes = pd.DataFrame({"id": range(5), "x": [0, 1, 2, 3, np.nan], "age": [1, 2, 3, 4, np.nan]})
    edges = pd.DataFrame({"source": range(4), "target": range(1, 5), "weight": 2.5})
    return erg.SpatialGraph.from_frames(nodes, edges, unlocated="keep")


def test_every_kind_of_addition_is_refused(db, graph, build_result, take_snapshot):
    db.store(graph, "demo").write(build_result(graph))
    db.query(f"""{PAIR}, (c:demo {{id: 1}})-[r]->(d:demo {{id: 2}}), (e:demo {{id: 4}})
        CREATE (a)-[:LINK]->(b), (c)-[:LINK]->(d), (:Customer)-[:VISITED]->(a)
        SET r.since = 2020, a:Vip, b:Vip, b.note = 'x', c.community = 'edited'
        SET e.age = 9, e.location = 1.0""")
    # The number of relationships alone would not reveal the added ones.
    db.query("MATCH (:demo {id: 3})-[r]-(n:demo WHERE n.id > 0) DELETE r")
    before = take_snapshot(db)
    for attempt in (lambda: db.drop("demo"), lambda: db.store(graph, "demo", replace=True)):
        with pytest.raises(InputError) as error:
            attempt()
        for expected in [
            "2 'LINK' relationships, such as (0, 3), (1, 2)",
            "1 'VISITED' relationships, such as one at node 0",
            "1 relationships with the property 'since'",
            "2 nodes with the label 'Vip'",
            "1 nodes with the property 'note', such as 3",
            "1 nodes with the property 'community', such as 1",
            "1 nodes with the property 'age', such as 4",
            "1 nodes with the property 'location', such as 4",
        ]:
            assert expected in str(error.value)
    assert take_snapshot(db) == before
    db.drop("demo", force=True)
    assert db.query("MATCH (n:!Customer) RETURN n").empty


def test_an_addition_during_a_replacement_is_refused(db, graph, listener, read_values):
    db.store(graph, "demo")
    listener.actions["Storing the graph"] = lambda: db.query(f"{PAIR} SET a.note = 1")
    with pytest.raises(InputError, match="'note'"):
        db.store(graph, "demo", replace=True)
    assert read_values("note") == {0: 1}
    with pytest.raises(InputError, match="'note'"):
        db.check_store("demo", replace=True)


def test_deletions_and_the_values_of_runs_are_not_additions(db, graph, build_result):
    db.store(graph, "demo").write(build_result(graph))
    for name in ("kept", "dropped"):
        db.attach(name, label="demo", coordinates=["location"]).write(
            build_result(graph), {"community": name}
        )
    db.drop("dropped")
    db.query(f"{FIRST_LINK} DELETE r SET a.age = null, b.id = 77")
    db.query("MATCH (n:demo {id: 4}) DETACH DELETE n CREATE (:demo {id: 'mine'})")
    db.drop("demo")
    db.drop("kept")
    assert db.query("MATCH (n) RETURN n.id AS id")["id"].tolist() == ["mine"]
