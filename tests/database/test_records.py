"""The stored formats, including a dump of what release 0.1.0 stored in format 1."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import erg_graphdb as erg
from erg_graphdb.database import records
from erg_graphdb.database.templates import Query
from erg_graphdb.errors import DatabaseError, InputError

DATA_DIRECTORY = Path(__file__).parent / "data"
SUBSCRIBER_PROPERTIES = {"community": "circle", "confidence": "circle_confidence"}
scalars = st.one_of(st.booleans(), st.integers(-(2**63), 2**63 - 1), st.floats(), st.text())


@pytest.fixture
def format1_db(db):
    for statement in (DATA_DIRECTORY / "format1.cypher").read_text("utf-8").split(";\n"):
        db._connection.run_write(Query(statement))
    return db


def read_circles(db):
    text = "MATCH (n:Subscriber) WHERE n.circle IS NOT NULL RETURN n.msisdn, n.circle"
    return dict(db.query(text).values.tolist())


@given(st.lists(st.none() | scalars | st.lists(scalars, max_size=3), max_size=4))
def test_a_table_round_trips_with_its_types(values):
    table = {"value": records.to_objects(values), "id": np.arange(len(values)) * 2**60}
    actual = records.decode_table(records.encode_table(table))
    assert repr(actual["value"].tolist()) == repr(values)
    assert (actual["id"].dtype, actual["id"].tolist()) == (np.int64, table["id"].tolist())


def test_format_1_is_read_written_and_dropped(format1_db, build_result, listener):
    db = format1_db
    # These are the results that release 0.1.0 read from the same database.
    for name, expected in json.loads((DATA_DIRECTORY / "format1_results.json").read_text()).items():
        result = db.graph(name).result()
        nodes = result.nodes.sort_values("id").astype(object)
        assert nodes.where(nodes.notna(), None).to_dict("list") == expected["nodes"]
        assert result.cells.to_dict("list") == expected["cells"]
        assert result.kernels.to_dict("list") == expected["kernels"]
        assert expected["summary"].items() <= result.summary().items()
        assert result.graph.edge_count == expected["edge_count"]
    assert "Finishing the interrupted writing of 'calls'." in listener.messages

    town, calls = db.graph("town"), db.graph("calls")
    earlier = town.result()
    rerun = erg.detect(town, communities=2, previous="last")
    assert rerun.configuration["previous"] == earlier.run == town.runs()["run"].iloc[-1]
    town.write(rerun, ["community"])
    calls.write(build_result(calls.read(), community=5), SUBSCRIBER_PROPERTIES)
    assert town.runs()["state"].tolist() == ["partly overwritten", "current"]
    assert calls.runs()["state"].tolist() == ["overwritten", "overwritten", "current"]
    assert read_circles(db) == {f"0{index}": 5 if index >= 3 else 0 for index in range(40)}
    assert db.query("MATCH (g:ErgGraph) RETURN g.format AS format")["format"].tolist() == [2, 2]

    db.drop("town")
    db.drop("calls")
    assert db.query("MATCH (n:!Subscriber) RETURN n").empty


def test_a_format_1_run_owns_only_the_values_within_its_filter(format1_db):
    db = format1_db
    calls = db.attach("calls", label="Subscriber", key="msisdn", geographic=False, replace=True)
    with pytest.raises(InputError, match=r"'circle' \(3 nodes"):
        calls.check_write(SUBSCRIBER_PROPERTIES)
    calls.remove_run(calls.runs()["run"].iloc[-1])
    assert read_circles(db) == {"00": 0, "01": 0, "02": 0}

    db.query("MATCH (a:town)-[:LINK]->(b) WITH a, b LIMIT 1 CREATE (b)-[:LINK]->(a) SET a.note = 1")
    with pytest.raises(InputError, match=r"property 'note'.* 1 'LINK' relationships"):
        db.drop("town")


def test_a_format_1_write_that_cannot_be_completed_blocks_nothing_else(format1_db, listener):
    db = format1_db
    for statement in [
        "MATCH (n:Subscriber) WHERE n.msisdn IN ['038', '039'] SET n:Vip, n.circle = n.msisdn",
        "MATCH (n:Subscriber {msisdn: '037'}) SET n:Vip, n.circle = n.msisdn",
        "CREATE CONSTRAINT FOR (n:Vip) REQUIRE n.circle IS UNIQUE",
    ]:
        db._connection.run_write(Query(statement))
    with pytest.raises(DatabaseError, match="only partly written"):
        db.graph("calls").export()
    assert "could not be completed" in listener.messages[-1]
    assert db.graph("town").export().node_count == 40
    db.drop("calls")
    assert db.graphs()[["name", "state"]].values.tolist() == [["town", "ready"]]
    assert db.query("MATCH (n:ErgStaged|ErgLock) RETURN n").empty


def test_a_newer_format_is_refused_and_blocks_no_other_graph(db, generate_graph, build_result):
    db.store(generate_graph(20), "newer")
    db.query("MATCH (g:ErgGraph {format: 2}) SET g.format = 3")
    with pytest.raises(DatabaseError, match="format 3"):
        db.graph("newer")
    stored = db.store(graph := generate_graph(20), "demo")
    stored.write(build_result(graph))
    assert isinstance(stored.runs()["written"][0], pd.Timestamp)
