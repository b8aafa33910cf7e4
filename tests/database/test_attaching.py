import datetime

import numpy as np
import pandas as pd
import pytest

import erg_graphdb as erg
from erg_graphdb.errors import DatabaseError, ErgWarning, InputError

CALLS = """
CREATE (north:Tower {name: 'N', at: point({latitude: 60, longitude: 10})}),
       (south:Tower {name: 'S', at: point({latitude: 50, longitude: 11})}),
       (a:Subscriber {msisdn: '01', plan: 'pre', community: 'theirs'})-[:HOME]->(north),
       (b:Subscriber {msisdn: '02', plan: 'pre'})-[:HOME]->(north),
       (c:Subscriber {msisdn: '03', plan: 'pre'})-[:HOME]->(south),
       (d:Subscriber {msisdn: '04', plan: 'post'})-[:HOME]->(south),
       (e:Subscriber {msisdn: '05', plan: 'pre'}),
       (shop:Shop), (a)-[:CALLED]->(shop), (b)-[:CALLED]->(shop)
WITH [[a, b, 10, 1], [a, b, 50, 2], [b, a, 5, 3], [b, c, 40, 4], [c, a, 0, 5], [a, c, 7, 6],
      [a, d, 90, 7], [d, b, 1, 8], [e, a, 2, 9], [a, a, 3, 10]] AS calls
UNWIND calls AS call
WITH call[0] AS caller, call[1] AS callee, call[2] AS seconds, call[3] AS day
WITH *, datetime({year: 2024, month: 1, day: day}) AS start
CREATE (caller)-[:CALLED {seconds: seconds, start: start}]->(callee)
"""


@pytest.fixture
def calls(db):
    db.query(CALLS)
    return db


def get_weights(graph):
    """The weights, by the last digits of the endpoints."""
    table = graph.to_frames()[1]
    endpoints = [
        "".join(sorted(a[-1] + b[-1]))
        for a, b in zip(table["source"], table["target"], strict=True)
    ]
    return dict(zip(endpoints, table.get("weight", [None] * len(table)), strict=True))


def test_unique_candidates_are_inferred(calls, listener):
    calls.attach("calls")
    graph = calls.graph("calls").read()
    nodes = graph.to_frames()[0].sort_values("id")
    assert graph.space == erg.Space.sphere()
    assert nodes["latitude"].fillna(0).tolist() == [60, 60, 50, 50, 0]
    assert get_weights(graph) == {"12": 3, "23": 1, "13": 2, "14": 1, "24": 1, "15": 1}
    messages = "\n".join(listener.messages)
    assert "Read 5 nodes and 6 edges; id: Subscriber.msisdn; location: HOME/Tower.at" in messages
    assert "1 nodes have no location" in messages
    assert "CREATE POINT INDEX IF NOT EXISTS FOR (n:`Tower`) ON (n.`at`)" in messages


def test_python_callers_get_messages_through_logging_and_warnings(calls, caplog):
    with caplog.at_level("INFO", "erg_graphdb"), pytest.warns(ErgWarning) as records:
        calls.attach(weight=True)
    assert [(str(each.message), each.filename) for each in records] == [
        ("1 nodes have no location, and can be labelled only by their links.", __file__)
    ]
    assert any(message.startswith("Read 5 nodes") for message in caplog.messages)


def test_weights_and_filters_reach_the_read_the_count_and_the_size(calls):
    window = ["start >= 2024-01-02", ("start", "<", datetime.datetime(2024, 1, 7))]
    for options, expected in [
        ({"weight": "seconds"}, {"12": 65, "23": 40, "13": 7, "14": 90, "24": 1, "15": 2}),
        ({"reciprocated": True}, {"12": 3, "13": 2}),
        ({"reciprocated": True, "weight": "seconds"}, {"12": 65}),
        ({"relationship_filter": "seconds >= 40"}, dict.fromkeys(["12", "23", "14"])),
        ({"relationship_filter": window}, dict.fromkeys(["12", "23", "13"])),
        ({"relationship_filter": window, "weight": True}, {"12": 2, "23": 1, "13": 2}),
        (
            {"node_filter": ["plan != post"], "weighted": False},
            dict.fromkeys(["12", "23", "13", "15"]),
        ),
    ]:
        calls.attach("calls", replace=True, **options)
        stored = calls.graph("calls")
        graph = stored.read()
        assert get_weights(graph) == expected
        assert stored.size(exact=True) == (graph.node_count, len(expected))
        assert stored.size() == (5, 12)
        pairs = np.argwhere(np.ones((graph.node_count,) * 2))
        cells = np.zeros(len(pairs), dtype=int)
        adjacent = np.zeros((graph.node_count,) * 2, dtype=int)
        adjacent[*graph.edges.T] = adjacent[*graph.edges.T[::-1]] = 1
        assert stored.count_common_neighbors(graph, pairs, cells).tolist() == [
            *(adjacent @ adjacent).flat
        ]


def test_only_the_named_properties_and_our_records_differ(calls, build_result, take_snapshot):
    before = take_snapshot(calls)
    stored = calls.attach("calls")
    graph = stored.read()
    result = build_result(
        graph, community=pd.Series(1, range(5), dtype="Int64").where(graph.located)
    )
    with pytest.raises(InputError, match="already have the property 'community'"):
        stored.write(result)
    run = stored.write(result, {"community": "circle", "cell": "area"})

    after = take_snapshot(calls)
    ours = [after["nodes"].pop(at)[0] for at in after["nodes"].keys() - before["nodes"].keys()]
    assert sorted(ours) == [["ErgCells"], ["ErgChunk"], ["ErgGraph"], ["ErgRun"]]
    circles = {
        values.get("msisdn"): values.pop("circle", None) for _, values in after["nodes"].values()
    }
    assert circles == {"01": 1, "02": 1, "03": 1, "04": 1, "05": None, None: None}
    assert sum(values.pop("area", None) == 0 for _, values in after["nodes"].values()) == 5
    assert after == before

    stored.remove_run(run)
    calls.drop("calls")
    assert take_snapshot(calls) == before


def test_read_only_use_writes_nothing(calls, neo4j_environment, build_result, take_snapshot):
    before = take_snapshot(calls)
    with erg.connect(read_only=True) as db:
        stored = db.attach("calls")
        graph = db.graph("calls").read()
        pair = pd.DataFrame({"source": ["01"], "target": ["02"]})
        assert stored.common_neighbours(pair)["count"].tolist() == [2]
        for change in [
            lambda: stored.write(build_result(graph), ["cell"]),
            lambda: stored.indexes(create=True),
            lambda: db.store(graph, "copy"),
            lambda: db.drop("calls"),
        ]:
            with pytest.raises(InputError, match="read-only"):
                change()
        with pytest.raises(DatabaseError, match="read access mode"):
            db.query("CREATE (:Tower)")
    assert take_snapshot(calls) == before


def test_indexes_are_created_only_when_asked(calls):
    assert len(calls.attach().indexes()) == 2
    assert calls.attach(create_indexes=True).indexes() == []


def test_invalid_options_are_explained(calls, take_snapshot):
    calls.attach("taken")
    before = take_snapshot(calls)
    for options, message in [
        ({"label": "Person"}, "No node has the label 'Person'.*'Subscriber'"),
        ({"types": "HOME"}, "No 'HOME' relationship joins.*'CALLED'"),
        ({"key": "plan"}, "Several 'Subscriber' nodes have 'pre'"),
        ({"key": "community"}, "4 'Subscriber' nodes have no 'community'"),
        ({"location": "where"}, "Found no 'where'"),
        ({"weight": "minutes"}, "No edge of this graph has the property 'minutes'"),
        ({"weight": "start"}, "not a number"),
        ({"relationship_filter": "seconds > long"}, "cannot be compared"),
        ({"relationship_filter": "start > 31/01/2024"}, "is not one"),
        ({"node_filter": "plan"}, "is not a filter"),
        ({"node_filter": "plan = pre and plan = post"}, "more than one comparison"),
        ({"node_filter": "plan = 'x\" OR true //'"}, "No 'Subscriber' node passes"),
        ({"period": 10}, "period makes a torus"),
        ({"name": "Tower", "label": "Subscriber"}, "already a label of your own"),
        ({"name": "taken", "reciprocated": True}, "Another attachment"),
    ]:
        with pytest.raises(InputError, match=message):
            calls.attach(**options)
    assert take_snapshot(calls) == before


def test_ambiguous_data_is_refused(calls):
    first, second = "(a:Subscriber {msisdn: '01'})", "(b:Subscriber {msisdn: '03'})"
    calls.query(f"MATCH {first}, {second} CREATE (a)-[:TEXTED]->(b)")
    with pytest.raises(InputError, match=r"several relationship types.*'CALLED', 'TEXTED'"):
        calls.attach()
    assert get_weights(calls.attach("both", types=["CALLED", "TEXTED"]).read())["13"] == 3
    with pytest.raises(InputError, match="from '01' to '03' has no 'seconds'"):
        calls.attach("timed", types=["CALLED", "TEXTED"], weight="seconds").read()
    calls.query(f"MATCH {first}, (t:Tower {{name: 'S'}}) CREATE (a)-[:HOME]->(t)")
    with pytest.raises(InputError, match="'01' has more than one location"):
        calls.attach(types="CALLED")


@pytest.mark.parametrize(
    ("properties", "options", "space", "position"),
    [
        ("LON: 20 + i, Lat: 10", {}, "sphere", [10, 20]),
        ("lat: '10', lng: toString(20 + i)", {}, "sphere", [10, 20]),
        ("lat: 10, lon: 20 + i", {"coordinates": ["lon", "lat"]}, "sphere", [10, 20]),
        ("p: point({latitude: 10, longitude: 20 + i, height: 5})", {}, "sphere", [10, 20]),
        ("p: point({x: 1 + i, y: 2, z: 3})", {"period": 9}, "torus", [1, 2, 3]),
        ("x: -122.27 + i, y: 37.81", {"geographic": True}, "sphere", [37.81, -122.27]),
        ("east: 1 + i, north: 2", {"coordinates": ["east", "north"]}, "box", [1, 2]),
    ],
)
def test_locations_in_common_representations(db, properties, options, space, position):
    db.query(f"""UNWIND [0, 1] AS i CREATE (n:`A b` {{`k``y`: i, {properties}}})
        WITH collect(n) AS both WITH both[0] AS a, both[1] AS b CREATE (a)-[:`to ``b`]->(b)""")
    graph = db.attach(**options).read()
    assert (graph.space.kind, graph.edge_count) == (space, 1)
    assert graph.positions[graph.ids.get_loc(0)].tolist() == position


def test_invalid_locations_are_explained(db):
    for first, second, message in [
        ("lat: 120, lon: 10", "lat: 1, lon: 1", "swapped"),
        (
            "p: point({x: 1, y: 1})",
            "p: point({latitude: 1, longitude: 1})",
            "one coordinate system",
        ),
        ("p: point({x: 1, y: 1})", "q: point({x: 1, y: 1})", "several locations: 'p', 'q'"),
        ("lat: '59,9', lon: '10,7'", "lat: '1,5', lon: '1,5'", "No 'A' node has a location"),
        ("x: -122.2713, y: 37.8044", "x: -122.2688, y: 37.8101", "look like degrees"),
        ("name: 'a'", "name: 'b'", "Found no point"),
    ]:
        db.query("MATCH (n) DETACH DELETE n")
        db.query(f"CREATE (:A {{id: 1, {first}}})-[:R]->(:A {{id: 2, {second}}})")
        with pytest.raises(InputError, match=message):
            db.attach()


def test_a_tile_uses_the_locations_of_related_nodes(calls):
    north = calls.attach().within(((55, -180), (90, 180)))
    assert get_weights(north.read()) == {"12": None}
    pair = pd.DataFrame({"source": ["01"], "target": ["02"]})
    assert north.common_neighbours(pair)["count"].tolist() == [0]
