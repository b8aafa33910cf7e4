"""The command on a real Neo4j."""

import json
import os
import shlex
import socket
import subprocess
import sys

import pandas as pd
import pytest
from sklearn.metrics import adjusted_mutual_info_score

import erg_graphdb as erg

pytestmark = pytest.mark.usefixtures("neo4j_environment")

NODES = "id,x,y\na,0,0\nb,1000,0\nc,0,2000\n"
EDGES = "source,target\na,b\nb,c\n"


def write_tables(directory, nodes=NODES, edges=EDGES):
    (directory / "nodes.csv").write_text(nodes)
    (directory / "edges.csv").write_text(edges)
    return directory / "nodes.csv", directory / "edges.csv"


@pytest.fixture
def run_ok(run):
    """Run a command line that must succeed, and return what it prints."""

    def run_successfully(line, *arguments):
        process = run(*shlex.split(line), *arguments)
        assert process.status == 0, process.err
        return json.loads(process.out) if "--json" in line else process.out

    return run_successfully


@pytest.fixture(scope="module")
def graph():
    return erg.generate(600, erg.Kernels.step(0.9, 0.1), mean_degree=20)


@pytest.mark.indexes
def test_demo_finds_the_planted_labels_and_keeps_the_users_graph(run_ok, db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_ok("import --graph demo", *write_tables(tmp_path))
    run_ok("demo --nodes 500")
    output = run_ok("demo --nodes 2000")
    sizes = {each["name"]: each["nodes"] for each in run_ok("graphs --json")}
    assert sizes == {"demo": 3, "demo2": 2000}

    labels = db.query("MATCH (n:demo2) RETURN n.community AS community, n.planted AS planted")
    overlap = erg.overlap(labels["community"], labels["planted"])
    assert overlap > 0.95
    assert f"{overlap:.3f}" in output
    # The second demo leaves the first one's report as it is.
    assert "erg-demo-2.html" in output.splitlines()[-1]
    assert "MATCH (n:`demo2`)" in (tmp_path / "erg-demo-2.html").read_text("utf-8")
    suggestions = [line.strip() for line in output.splitlines() if line.startswith("  erg query")]
    assert suggestions
    for suggestion in suggestions:
        assert "community" in run_ok(suggestion.removeprefix("erg "))


def test_the_parties_of_congress(run_ok, db, shared):
    directory = shared / "data" / "congress_twitter"
    run_ok("import --graph congress", directory / "nodes.csv", directory / "edges.csv")
    summary = run_ok("detect --graph congress --compare truth --json")
    labels = db.query("MATCH (n:congress) RETURN n.community AS community, n.truth AS party")
    score = adjusted_mutual_info_score(labels["party"], labels["community"])
    assert score >= 0.55
    assert summary["agreement"]["adjusted_mutual_information"] == pytest.approx(score)


def test_runs_write_what_is_asked_and_can_be_removed(run_ok, run, db, graph, take_snapshot):
    db.store(graph, "town")
    before = take_snapshot(db)
    detect = "detect --graph town --communities 2"
    assert "run" not in run_ok(f"{detect} --no-write --json")
    assert run(*detect.split(), "--property", "community=planted").status == 1
    assert take_snapshot(db) == before

    written = run_ok(f"{detect} --property community=segment --property confidence --json")["run"]
    names = db.query("MATCH (n:town) UNWIND keys(n) AS name RETURN DISTINCT name")["name"]
    assert set(names) == {"id", "location", "planted", "segment", "confidence"}
    assert [each["run"] for each in run_ok("runs --graph town --json")] == [written]
    assert written in run_ok("runs --graph town")
    run_ok("runs --graph town --remove", written)
    assert take_snapshot(db) == before

    run_ok(f"{detect} --property community=planted --overwrite")
    assert len(run_ok("runs --graph town --json")) == 1


def test_a_users_own_schema_read_only_and_attached(run_ok, db, graph, take_snapshot, tmp_path):
    nodes, edges = graph.to_frames()
    db.query(
        "UNWIND $nodes AS n CREATE (p:Person {number: n.id, east: n.x, north: n.y}) "
        "WITH collect(p) AS people UNWIND $edges AS e WITH people[e[0]] AS a, people[e[1]] AS b "
        "CREATE (a)-[:CALLED {seconds: 60}]->(b)",
        nodes=nodes.to_dict("records"),
        edges=edges.to_numpy().tolist(),
    )
    before = take_snapshot(db)
    schema = "--label Person --type CALLED --key number --coordinates east,north --unweighted"
    schema += " --relationship-filter 'seconds >= 30'"
    run_ok(f"detect {schema} --communities 2 --out", tmp_path / "labels.csv")
    assert take_snapshot(db) == before
    saved = pd.read_csv(tmp_path / "labels.csv").sort_values("id")["community"]
    assert erg.overlap(saved, nodes["planted"]) > 0.95

    run_ok(f"attach --graph calls {schema}")
    run_ok("detect --graph calls --communities 2")
    run_ok("drop --graph calls --yes")
    written = db.query("MATCH (p:Person) RETURN p.community AS community ORDER BY p.number")
    assert written["community"].tolist() == saved.tolist()


def test_import_query_export_and_drop(run_ok, run, tmp_path):
    files = write_tables(tmp_path)
    first = run("import", *files, "--graph", "tiny")
    assert first.out == "Stored tiny: 3 nodes and 2 edges.\n"
    assert os.environ["NEO4J_URI"] in first.err
    assert run("import", *files, "--graph", "tiny").status == 1

    east = "MATCH (n:tiny {id: $id}) RETURN n.location.x + $shift AS x"
    assert run_ok(f"query '{east}' -p id=b -p shift=5 --json") == [{"x": 1005}]
    assert "least_certain" in run_ok("query --list")
    assert "`tiny`" in run_ok("query sizes --graph tiny --show")

    assert "--replace" in run("export", "--graph", "tiny", "--out", tmp_path).err
    run_ok("export --graph tiny --out", tmp_path / "tiny.graphml")
    exported = erg.read(tmp_path / "tiny.graphml")
    assert (sorted(exported.ids), exported.edge_count) == (["a", "b", "c"], 2)

    assert "--yes" in run("drop", "--graph", "tiny").err
    assert len(run_ok("graphs --json")) == 1
    run_ok("query 'MATCH (n:tiny) SET n.note = 1'")
    assert "3 nodes with the property 'note'" in run("drop", "--graph", "tiny", "--yes").err
    run_ok("drop --graph tiny --yes --force")
    assert run_ok("graphs --json") == []


@pytest.mark.parametrize(
    ("files", "variables", "message"),
    [
        ({}, {"NEO4J_URI": "bolt://127.0.0.1:{closed_port}"}, "Cannot reach"),
        ({}, {"NEO4J_PASSWORD": "not-the-password"}, "refused the user"),
        ({"edges": "source,other\na,b\n"}, {}, "target"),
        ({"edges": EDGES + "a,unknown\n"}, {}, "unknown"),
        ({"nodes": NODES + "b,5000,5000\n"}, {}, "'b'"),
        ({"nodes": NODES + "lost,NaN,5000\n"}, {}, "lost"),
    ],
    ids=["unreachable", "password", "column", "unknown node", "repeated id", "NaN coordinate"],
)
def test_a_failure_is_one_message_and_changes_nothing(
    run_ok, db, take_snapshot, tmp_path, files, variables, message
):
    run_ok("import --graph tiny", *write_tables(tmp_path))
    before = take_snapshot(db)
    arguments = ["import", *write_tables(tmp_path, **files), "--graph", "tiny", "--replace"]
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        changed = {
            key: text.format(closed_port=closed_port.getsockname()[1])
            for key, text in variables.items()
        }
        process = subprocess.run(
            [sys.executable, "-m", "erg_graphdb", *arguments],
            env=os.environ | changed,
            capture_output=True,
            text=True,
        )
    assert (process.returncode, process.stdout) == (1, "")
    (error,) = [line for line in process.stderr.splitlines() if not line.startswith("Using Neo4j")]
    assert error.startswith("Error: ")
    assert message in error
    assert (os.environ | changed)["NEO4J_PASSWORD"] not in process.stderr
    assert take_snapshot(db) == before
