"""Attaching edges that are stored as nodes, and agreement with the same data in files."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import erg_graphdb as erg
from erg_graphdb.errors import ErgWarning, InputError

STATIONS = pd.DataFrame({"id": list("abcdef"), "x": np.arange(6.0), "y": np.arange(6.0) % 2})
CREATE_STATIONS = "UNWIND $rows AS row CREATE (n:Station) SET n = row"
MATCH_ENDPOINTS = """UNWIND $rows AS row
    MATCH (a:Station {id: row.source}), (b:Station {id: row.target})"""
PATTERNS = {
    "relationships": "(a)-[r:RIDE]->(b)",
    "nodes": "(a)<-[:FROM]-(r:Trip)-[:TO]->(b)",
    "chain": "(a)-[:STARTED]->(r:Trip)-[:ENDED_AT]->(b)",
}


@pytest.fixture
def trips():
    rng = np.random.default_rng(0)
    source, target = rng.choice(STATIONS["id"], (2, 48))
    value = 1_700_000_000 + rng.integers(10**6, size=48)
    return pd.DataFrame({"source": source, "target": target, "value": value, "hour": range(48)})


def create_graph(db, trips, pattern="nodes"):
    db.query(CREATE_STATIONS, rows=STATIONS.to_dict("records"))
    db.query(
        f"{MATCH_ENDPOINTS} CREATE {PATTERNS[pattern]} SET r = row REMOVE r.source, r.target",
        rows=trips.to_dict("records"),
    )


def get_weights(graph):
    endpoints = (frozenset(graph.ids[edge]) for edge in graph.edges)
    weights = [None] * graph.edge_count if graph.weights is None else graph.weights
    return dict(zip(endpoints, weights, strict=True))


@pytest.mark.parametrize(("pattern", "weight"), [("relationships", "count"), ("nodes", None)])
def test_file_import_and_attach_give_the_same_graph(db, trips, tmp_path, caplog, pattern, weight):
    if weight:
        trips[weight] = np.arange(48) % 5
    STATIONS.to_csv(tmp_path / "nodes.csv", index=False)
    trips.to_csv(tmp_path / "edges.csv", index=False)
    expected = erg.read(tmp_path)
    create_graph(db, trips, pattern)
    caplog.set_level("INFO", "erg_graphdb")
    caplog.clear()
    attached = db.attach()
    assert sum(f"{expected.edge_count} edges" in message for message in caplog.messages) == 1

    graph = db.graph("Station").read()
    assert expected.weights is not None
    assert get_weights(graph) == get_weights(expected)
    assert get_weights(db.store(expected, "copy").read()) == get_weights(expected)
    assert attached.origin == graph.origin
    for field in ("node_count", "edge_count", "row_count", "weight", "weighting", "dropped"):
        assert graph.origin["input"][field] == expected.origin["input"][field], field


@pytest.mark.parametrize(("nodes_pattern", "reciprocated"), [("nodes", False), ("chain", True)])
def test_every_query_treats_edge_nodes_like_relationships(
    db, trips, build_result, nodes_pattern, reciprocated
):
    outputs = []
    for pattern in ("relationships", nodes_pattern):
        db.query("MATCH (n) DETACH DELETE n")
        create_graph(db, trips, pattern)
        stored = db.attach(
            reciprocated=reciprocated,
            relationship_filter="hour < 36 OR hour IN [40, 44]",
            node_filter="id != f",
        )
        graph = stored.read()
        stored.write(build_result(graph, community=(graph.ids > "b").astype(int)))
        pairs = pd.merge(
            STATIONS["id"][:5].rename("source"), STATIONS["id"][:5].rename("target"), "cross"
        )
        tile = stored.within(((0, 0), (2, 2)))
        tile_graph = tile.read()
        outputs.append(
            [
                get_weights(graph),
                stored.size(),
                stored.size(exact=True),
                stored.common_neighbours(pairs)["count"].tolist(),
                stored.common_neighbours(pairs.query("source < target"))["count"].tolist(),
                sorted(tile.read_outgoing_edges(tile_graph, np.arange(2))[1]),
                stored.query("links").values.tolist(),
                stored.query("bridges").values.tolist(),
            ]
        )
    assert all(outputs[0]) and outputs[0] == outputs[1]


def test_invalid_edges_are_refused_or_dropped_and_counted(db, trips):
    trips = trips.query("source != target").assign(flow=lambda table: table["hour"] + 1.0)
    expected = erg.SpatialGraph.from_frames(STATIONS, trips[3:])
    trips["flow"] = [None, -1.0, "many", *trips["flow"][3:]]
    create_graph(db, trips)
    with pytest.raises(InputError, match=r"has no 'flow'.*invalid_edges"):
        db.attach()
    db.query("MATCH (a:Station {id: 'a'}) CREATE (a)<-[:FROM]-(:Trip {flow: 1})")
    with pytest.raises(InputError, match=r"1 'Trip' nodes.*lack a 'FROM' or 'TO'.*invalid_edges"):
        db.attach(weight=True)
    with pytest.warns(ErgWarning, match="removed 4 rows"):
        db.attach(invalid_edges="drop")
        graph = db.graph("Station").read()
    assert get_weights(graph) == get_weights(expected)
    assert graph.origin["input"]["dropped"] == {
        "missing weight": 2,
        "negative weight": 1,
        "unknown endpoint": 1,
    }
    assert db.graph("Station").size(exact=True).relationships == expected.edge_count


def test_ambiguous_weights_and_endpoints_are_asked_about(db, trips):
    create_graph(db, trips.assign(flow=2, volume="3"))
    with pytest.raises(InputError, match=r"'flow', 'volume'"):
        db.attach()
    counted = db.attach("counted", weight=True).read()
    textual = db.attach("textual", weight="volume").read()
    assert get_weights(textual) == get_weights(replace(counted, weights=3 * counted.weights))

    db.query("MATCH (r:Trip), (a:Station {id: 'a'}) CREATE (r)-[:BOOKED_AT]->(a)")
    with pytest.raises(InputError, match=r"'BOOKED_AT', 'FROM', 'TO'.*`source` and `target`"):
        db.attach(weight=True)
    with pytest.raises(InputError, match="different relationship type"):
        db.attach(edge_label="Trip", source="FROM", target="ABSENT")
    chosen = db.attach(edge_label="Trip", source="FROM", target="TO", weight=True)
    assert get_weights(chosen.read()) == get_weights(counted)


def test_an_unrecognised_quantity_is_pointed_out(db, trips):
    create_graph(db, trips.assign(seconds=30))
    with pytest.warns(ErgWarning, match="each row counts once.*'seconds'"):
        assert db.attach().origin["input"]["weighting"] == "count"


def test_the_command_attaches_edge_nodes(db, neo4j_environment, trips, run):
    create_graph(db, trips)
    options = ["--edge-label", "Trip", "--source", "FROM", "--target", "TO"]
    result = run("attach", *options, "--invalid-edges", "drop", "--relationship-filter", "hour < 9")
    assert result.status == 0 and "6 nodes" in result.err
    expected = erg.SpatialGraph.from_frames(STATIONS, trips[:9])
    assert get_weights(db.graph("Station").read()) == get_weights(expected)
