import datetime
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import erg_graphdb as erg
from erg_graphdb.database.connection import RefusedError
from erg_graphdb.errors import DatabaseError, ErgWarning, InputError

NO_EDGES = pd.DataFrame({"source": [], "target": []})


def build_extreme_graph(space, ids):
    """Positions and weights that a lossy round trip would change, and an unlocated node."""
    rng = np.random.default_rng(0)
    positions = rng.uniform(-90, 90, (len(ids), space.dimension))
    positions[:4] = np.array([-0.0, 1e-310, 90, np.nan])[:, None]
    positions[4:7, -1] = [180, -180, 359.9]
    endpoints = rng.integers(len(ids), size=(2, 20))
    return erg.SpatialGraph.from_arrays(
        pd.Index(ids), positions, space, *endpoints, rng.random(20), origin={"seed": [1, 0.1]}
    )


@pytest.mark.parametrize(
    ("space", "ids"),
    [
        (erg.Space.box(1), [2**63 - 1, -(2**63), 2**53 + 1, *range(6)]),
        (erg.Space.torus(2, [0.1, 400]), ["007", "7", "NA", "", "`", "\\u0060", "北京", "'", " "]),
        (erg.Space.box(3), [1, "1", *range(2, 9)]),
        (erg.Space.box(5), np.linspace(0, 1, 9)),
        (erg.Space.sphere(), list("abcdefghi")),
    ],
    ids=["line", "torus", "3-D", "5-D", "globe"],
)
def test_a_graph_round_trips_bit_for_bit(db, space, ids, assert_same_graph):
    db.store(graph := build_extreme_graph(space, ids), "g")
    assert_same_graph(db.graph("g").read(), graph)
    db.drop("g")


@pytest.mark.indexes
def test_many_chunks_give_the_same_graph_with_its_indexes(db, generate_graph, assert_same_graph):
    db._connection.nodes_per_transaction = 200
    stored = db.store(graph := generate_graph(600, mean_degree=40), "demo")
    assert_same_graph(stored.read(), graph)
    assert stored.size() == stored.size(exact=True) == (600, graph.edge_count)
    indexes = db.query(
        "SHOW INDEXES YIELD type, labelsOrTypes AS on, properties WHERE on = ['demo']"
    )
    assert sorted(zip(indexes["type"], indexes["properties"], strict=True)) == [
        ("POINT", ["location"]),
        ("RANGE", ["id"]),
    ]
    assert db.query("SHOW CONSTRAINTS YIELD properties")["properties"].tolist() == [["id"]]


def test_columns_are_stored_and_read_only_when_asked(db):
    columns = {
        "count": pd.array([2**60 + 1, None]),
        "location": ["Oslo", None],
        "a `b`": [True, False],
        "share": [np.nan, 0.1],
        "day": [datetime.date(2024, 1, 31), None],
        "seen": pd.to_datetime(["2024-01-31 10:00", None]).as_unit("us"),
        "tags": [["a", "b"], []],
    }
    positions = pd.DataFrame({"id": [1, 2], "x": [0.0, 1.0], "y": 0.0})
    nodes = positions.assign(**columns)
    attributes = pd.DataFrame(columns | {"mixed": [{"a": 1}, [1, "b"]]})
    graph = replace(erg.SpatialGraph.from_frames(positions, NO_EDGES), attributes=attributes)
    stored = db.store(graph, "g")
    assert list(stored.read().attributes) == []
    assert list(stored.read(("location",)).attributes["location"].dropna()) == ["Oslo"]
    exported = stored.export().to_frames()[0].sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(exported, nodes.assign(mixed=['{"a": 1}', '[1, "b"]']))
    with pytest.raises(InputError, match="property 'absent'"):
        stored.read(("absent",))


@pytest.mark.indexes
def test_graphs_coexist_and_drop_leaves_nothing(
    db, generate_graph, take_snapshot, assert_same_graph
):
    db.store(other_graph := generate_graph(50), "kept")
    before = take_snapshot(db)
    for name, nodes in [("empty", 0), ("one", 1)]:
        db.store(other_graph.subgraph(np.arange(50) < nodes), name)
        assert db.graph(name).read().node_count == nodes
    assert db.graphs()[["name", "nodes"]].values.tolist() == [
        ["empty", 0],
        ["kept", 50],
        ["one", 1],
    ]
    db.drop("empty")
    db.drop("one")
    assert take_snapshot(db) == before
    assert_same_graph(db.graph("kept").read(), other_graph)
    with pytest.raises(InputError, match=r"no graph named 'one'.*'kept'"):
        db.graph("one")


@pytest.mark.indexes
def test_a_graph_is_replaced_only_on_request(
    db, generate_graph, build_result, take_snapshot, assert_same_graph
):
    old = db.store(graph := generate_graph(60), "demo")
    old.write(build_result(graph))
    before = take_snapshot(db)
    with pytest.raises(InputError, match="already a graph named 'demo'"):
        db.store(generate_graph(40), "demo")
    assert take_snapshot(db) == before
    for new in [generate_graph(40), generate_graph(30, dimension=1)]:
        assert_same_graph(db.store(new, "demo", replace=True).read(), new)
    assert db.query("MATCH (n:!ErgChunk) RETURN count(n) AS nodes")["nodes"][0] == 30 + 1
    assert len(db.query("MATCH (n:ErgChunk) RETURN DISTINCT n.owner")) == 1
    with pytest.raises(InputError, match="dropped or replaced"):
        old.write(build_result(graph))


@pytest.mark.indexes
def test_a_failed_import_changes_nothing(db, generate_graph, take_snapshot):
    db.store(generate_graph(50), "demo")
    before = take_snapshot(db)
    db._connection.nodes_per_transaction = 100
    graph = replace(generate_graph(200), space=erg.Space.sphere())
    graph.positions[-1] = [91, 0]
    for name in ["demo", "other"]:
        with pytest.raises(DatabaseError, match=r"WGS84|wgs"):
            db.store(graph, name, replace=True)
        assert db.graphs()["name"].tolist() == ["demo"]
        assert take_snapshot(db) == before


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("CREATE (:Person)", "already a label of your own"),
        ("CREATE CONSTRAINT mine FOR (n:Person) REQUIRE n.planted IS UNIQUE", "'mine'"),
    ],
)
def test_a_label_in_use_is_refused(db, generate_graph, take_snapshot, statement, message):
    db.query(statement)
    before = take_snapshot(db)
    with pytest.raises(InputError, match=message):
        db.store(generate_graph(20), "Person", replace=True)
    with pytest.raises(InputError, match="no graph named"):
        db.drop("Person")
    assert take_snapshot(db) == before


@pytest.mark.parametrize("invalid_id", [(1, 2), 2**64, "a" * 3000], ids=["tuple", "huge", "long"])
def test_an_id_that_would_not_round_trip_is_refused(db, generate_graph, invalid_id):
    graph = generate_graph(20)
    with pytest.raises(InputError, match="node id"):
        db.store(
            replace(graph, ids=pd.Index([invalid_id, *graph.ids[1:]], tupleize_cols=False)), "g"
        )


@pytest.mark.indexes
def test_names_stay_text(db, generate_graph, build_result, assert_same_graph):
    name = "a` b\\u0060) \\\\u0060 '\"/*$x*/ `demo` // $id\n北京\\"
    graph = generate_graph(30)
    stored = db.store(replace(graph, attributes=graph.attributes.set_axis([name], axis=1)), name)
    assert_same_graph(stored.read(), graph)
    stored.write(build_result(graph), {"community": name + "2"})
    node = db.query("MATCH (n) WHERE $name IN labels(n) RETURN keys(n) AS keys", name=name)
    assert set(node["keys"][0]) == {"id", "location", name, name + "2"}
    assert db.query("sizes", graph=name)["size"].tolist() == [30]
    assert db.query(stored.cypher("sizes"))["size"].tolist() == [30]
    db.drop(name)
    assert db.query("MATCH (n) RETURN n").empty
    for invalid_name in ["", "ErgRun"]:
        with pytest.raises(InputError, match="name"):
            db.store(graph, invalid_name)


def reject_queries(db, monkeypatch, prefixes):
    """Simulate a role without some privileges, since Community Edition has no roles."""

    def run_restricted(original, query, **options):
        if query.text.startswith(prefixes):
            raise RefusedError("Not allowed.", "Neo.ClientError.Security.Forbidden")
        return original(query, **options)

    for method in ("run_read", "run_write"):
        restricted = partial(run_restricted, getattr(db._connection, method))
        monkeypatch.setattr(db._connection, method, restricted)


@pytest.mark.indexes
def test_a_role_without_schema_privileges_imports_and_drops(db, generate_graph, monkeypatch):
    db.store(generate_graph(20), "indexed")
    reject_queries(db, monkeypatch, ("DROP", "SHOW", "CREATE CONSTRAINT", "CREATE POINT"))
    with pytest.warns(ErgWarning, match="without its indexes"):
        db.store(generate_graph(20), "demo")
    for name in ("demo", "indexed"):
        with pytest.warns(ErgWarning, match=f"may not drop indexes.*erg_{name}_key"):
            db.drop(name)
    assert db.query("MATCH (n) RETURN n").empty


@pytest.mark.indexes
def test_a_hidden_constraint_rolls_a_replacement_back(
    db, generate_graph, take_snapshot, monkeypatch
):
    old, new = generate_graph(20), generate_graph(60)
    db.store(replace(old, attributes=pd.DataFrame({"code": range(20)})), "demo")
    db.query("CREATE CONSTRAINT mine FOR (n:demo) REQUIRE n.code IS UNIQUE")
    before = take_snapshot(db)
    reject_queries(db, monkeypatch, "SHOW CONSTRAINTS")
    db._connection.nodes_per_transaction = 25
    new = replace(new, attributes=pd.DataFrame({"code": np.arange(60) % 59}))
    with pytest.raises(DatabaseError, match="already exists"):
        db.store(new, "demo", replace=True)
    assert take_snapshot(db) == before
