import numpy as np
import pandas as pd
import pytest

from erg_graphdb.errors import ErgWarning, InputError


def build_scores(pairs, **columns):
    constants = {"expected": 0.5, "ratio": 2.0, "p_value": 0.125, "same_community": True}
    return pd.DataFrame(pairs, columns=["source", "target"]).assign(**constants | columns)


def read_ratios(db):
    text = "MATCH (a)-[r]->(b) WHERE r.ratio IS NOT NULL RETURN a.id, b.id, r.ratio"
    return sorted(map(tuple, db.query(text).to_numpy(dtype=object).tolist()))


@pytest.mark.parametrize("limit", [1000, 2], ids=["single", "staged"])
def test_scores_reach_the_graphs_relationships_and_are_removable(
    db, create_people, take_snapshot, limit
):
    create_people(6)
    db.query("""MATCH (a:Person {id: 0}), (b:Person {id: 1}) CREATE (b)-[:KNOWS]->(a),
        (a)-[:KNOWS {hidden: true}]->(b), (a)-[:OWES]->(b)""")
    stored = db.attach(types="KNOWS", relationship_filter="hidden IS NULL")
    before = take_snapshot(db)
    db._connection.nodes_per_transaction = limit
    scores = build_scores([(1, 0), (1, 2), (2, 3), (0, 5)], ratio=[2, 3, np.nan, 4])
    with pytest.warns(ErgWarning, match="1 pairs have no relationship"):
        stored.write_link_scores(scores)
    assert read_ratios(db) == [(0, 1, 2), (1, 0, 2), (1, 2, 3)]
    properties = db.query("MATCH ({id: 1})-[r]->({id: 2}) RETURN r")["r"][0]
    assert properties == {"expected": 0.5, "ratio": 3, "p_value": 0.125, "same_community": True}

    stored.write_link_scores(build_scores([(3, 4)]))
    assert read_ratios(db) == [(3, 4, 2)]
    runs = stored.runs()
    assert runs[["state", "method"]].values.tolist() == [
        ["overwritten", "link_scores"],
        ["current", "link_scores"],
    ]
    for run in runs["run"]:
        stored.remove_run(run)
    assert take_snapshot(db) == before


def test_scores_are_owned_by_value(db, create_people, take_snapshot):
    create_people(6)
    db.query("MATCH ({id: 4})-[r]->() SET r.ratio = 2.0")
    stored, scores = db.attach(), build_scores([(0, 1), (1, 2)])
    stored.write_link_scores(scores)
    db.query("MATCH ({id: 0})-[r]->() SET r.ratio = 9.0")
    before = take_snapshot(db)
    for invalid, message in [
        (scores, r"'ratio' \(1 relationships, such as 9.0"),
        (scores.drop(columns="p_value"), "no column 'p_value'"),
        (build_scores([(0, 77)]), "77 is not a node"),
        (build_scores([(2, 3), (3, 2)], ratio=[1, 2]), "different values for the pair 3, 2"),
    ]:
        with pytest.raises(InputError, match=message):
            stored.write_link_scores(invalid)
    assert take_snapshot(db) == before
    stored.remove_run(stored.write_link_scores(scores, overwrite=True))
    assert read_ratios(db) == [(4, 5, 2)]
    with pytest.raises(InputError, match="defines the graph"):
        db.attach("filtered", relationship_filter="ratio > 0").write_link_scores(scores, True)


def test_scores_do_not_affect_labels_or_prevent_a_drop(db, generate_graph, build_result):
    stored = db.store(graph := generate_graph(30), "demo")
    stored.write(build_result(graph, community=1))
    stored.write_link_scores(build_scores(graph.edges), properties={"ratio": "community"})
    assert stored.runs()["state"].tolist() == ["current", "current"]
    assert set(stored.result().nodes["community"]) == {1}
    assert stored.query("sizes")["size"].tolist() == [30]
    db.drop("demo")
    assert db.query("MATCH (n) RETURN n").empty


def test_scores_reach_edges_that_are_stored_as_nodes(db, create_people):
    create_people(3)
    db.query("MATCH (a)-[r]->(b) CREATE (a)<-[:FROM]-(:Trip {start: a.id})-[:TO]->(b) DELETE r")
    stored = db.attach(label="Person", edge_label="Trip", source="FROM", target="TO")
    run = stored.write_link_scores(build_scores([(2, 1)]))
    scored_trips = "MATCH (n:Trip) WHERE n.ratio = 2 RETURN n.start AS start"
    assert db.query(scored_trips)["start"].tolist() == [1]
    stored.remove_run(run)
    assert db.query(scored_trips).empty
