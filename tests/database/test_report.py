"""The report and the analysis commands on stored runs."""

import html
import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import erg_graphdb as erg
from erg_graphdb.result import Level


@pytest.fixture(scope="module")
def graph():
    graph = erg.generate(400, erg.Kernels.step(0.9, 0.1), mean_degree=15)
    names = [f"Person {index}" for index in graph.ids]
    return replace(graph, attributes=graph.attributes[["planted"]].assign(name=names))


@pytest.fixture(scope="module")
def result(graph):
    """Two levels: the detected communities, and then groups of ten with some nodes in none."""
    result = erg.detect(graph, communities=2)
    groups = result.nodes.assign(community=np.where(graph.ids < 300, graph.ids // 10, -1))
    fine = Level(structure="groups", nodes=groups, cells=result.cells, finding="Thirty groups.")
    return replace(result, hierarchy=(result.get_levels()[0], fine))


def attach_copy(db):
    """Copy the graph `town` to the user's own labels and names, and attach that as `calls`."""
    db.query("CREATE INDEX FOR (p:`Phone user`) ON (p.number)")
    db.query("MATCH (n:town) CREATE (:`Phone user` {number: n.id, home: n.location})")
    db.query(
        "MATCH (a:town)-->(b), (p:`Phone user` {number: a.id}), (q:`Phone user` {number: b.id}) "
        "CREATE (p)-[:CALLED {seconds: 60}]->(q)"
    )
    return db.attach(
        "calls",
        label="Phone user",
        types="CALLED",
        key="number",
        relationship_filter="seconds > 5",
        weighted=False,
    )


@pytest.mark.parametrize(
    ("kind", "properties", "query_count"),
    [("imported", None, 6), ("imported", {"community": "a <b>"}, 4), ("attached", None, 6)],
)
def test_every_query_in_a_report_runs_as_copied(
    run, db, neo4j_environment, graph, result, tmp_path, kind, properties, query_count
):
    stored, out = db.store(graph, "town"), tmp_path / "report.html"
    if kind == "attached":
        stored = attach_copy(db)
    assert "run detect on it first" in run("report", "--graph", stored.name, "--out", out).err
    assert not out.exists()

    stored.write(result, properties)
    output = run("report", "--graph", stored.name, "--out", out)
    assert output.status == 0, output.err
    page = out.read_text("utf-8")
    assert result.finding in page
    assert "Thirty groups." in page
    assert neo4j_environment.password not in page
    assert neo4j_environment.uri not in page

    tables = [
        db.query(html.unescape(text)) for text in re.findall("<pre>(.*?)</pre>", page, re.DOTALL)
    ]
    assert len(tables) == query_count
    assert not any(table.empty for table in tables)
    assert tables[0]["size"].tolist() == result.communities["size"].tolist()


def test_the_queries_of_a_report_from_memory_run_after_an_import(db, graph, result, tmp_path):
    page = erg.write_report(result, tmp_path / "report.html").read_text("utf-8")
    db.store(graph, "network").write(result)
    queries = re.findall("<pre>(.*?)</pre>", page, re.DOTALL)
    assert [db.query(html.unescape(text)).empty for text in queries] == [False] * 6


def test_a_stored_run_gives_the_same_analyses_as_memory(db, graph, result):
    stored = db.store(graph, "town")
    stored.write(result)
    actual, expected = stored.result(attributes=False).select_level(1), result.select_level(1)
    pairs = [*graph.ids.to_numpy()[graph.edges[:50]], (0, 399)]
    for analyze in (
        lambda result: result.score_links(pairs),
        lambda result: result.community_links,
        lambda result: result.select_level(0).describe_communities(),
    ):
        pd.testing.assert_frame_equal(analyze(actual), analyze(expected), check_dtype=False)
    assert erg.assess_attribute(stored, "planted") == erg.assess_attribute(graph, "planted")
    with pytest.raises(erg.InputError, match="property 'age'"):
        actual.describe_communities("age")


def test_common_neighbours_are_counted_in_the_database(db, graph):
    result = erg.detect(db.store(graph, "town"), communities=1)
    assert result.score_links(limit=400)["common_neighbours"].any()
    db.query("MATCH (:town)-[r]->() DELETE r")
    assert not result.score_links(limit=400)["common_neighbours"].any()


def test_analysis_commands_use_the_stored_run(run, db, neo4j_environment, graph, result):
    def run_json(*arguments):
        output = run(*arguments, "--graph", "town", "--json")
        assert output.status == 0, output.err
        return json.loads(output.out)

    stored = db.store(graph, "town")
    assert len(run_json("links", "--limit", 3)) == 3
    assert run_json("assess", "--attribute", "planted")["ratio"] > 9
    stored.write(result)
    descriptions = run_json("describe", "--level", 1)
    assert len({row["community"] for row in descriptions}) == 30
    assert descriptions[0]["leading_members"].startswith("Person ")
    assert len(run_json("links", "--between-communities")) == 3

    run_json("links", "--write", "--limit", 1)
    written = db.query(
        "MATCH (a:town)-[r]->(b) WHERE r.p_value > 0 "
        "RETURN r.same_community = (a.community = b.community) AS is_consistent"
    )
    assert written["is_consistent"].tolist() == [True] * graph.edge_count

    assert "no second run" in run("compare", "--graph", "town").err
    moved = result.nodes["community"].where(graph.ids != 5, 1 - result.nodes["community"])
    stored.write(
        replace(result, nodes=result.nodes.assign(community=1 - moved), hierarchy=()),
        {"community": "later"},
    )
    assert [row["id"] for row in run_json("compare")["moved_nodes"]] == [5]
