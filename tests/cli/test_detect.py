import json
import re
from dataclasses import replace

import pandas as pd
import pytest

import erg_graphdb as erg


@pytest.fixture(scope="module")
def graph_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("graph")
    erg.write(erg.generate(800, erg.Kernels.step(0.9, 0.1), mean_degree=20), directory)
    return directory


def test_files_in_and_labels_out_with_no_database(run, graph_directory, tmp_path):
    out = tmp_path / "labels.csv"
    completed = run(
        "detect",
        graph_directory,
        "--out",
        out,
        "--communities",
        2,
        "--compare",
        "planted",
        "--json",
    )
    summary = json.loads(completed.out)
    assert (summary["community_count"], summary["tile_count"]) == (2, 1)
    assert summary["files"] == [str(out)]
    labels = pd.read_csv(out)
    assert list(labels) == ["id", "community", "confidence", "region", "cell"]
    overlap = erg.overlap(
        labels["community"], pd.read_csv(graph_directory / "nodes.csv")["planted"]
    )
    assert overlap > 0.95
    assert summary["agreement"]["overlap"] == pytest.approx(overlap)


def test_columns_with_other_names(run, graph_directory, tmp_path):
    nodes, edges = tmp_path / "a.csv", tmp_path / "b.csv"
    renamed = {"id": "who", "x": "u", "y": "v", "source": "p", "target": "q"}
    pd.read_csv(graph_directory / "nodes.csv").rename(columns=renamed).to_csv(nodes, index=False)
    pd.read_csv(graph_directory / "edges.csv").rename(columns=renamed).to_csv(edges, index=False)
    options = "--id who --coordinates u,v --source p --target q --communities 2 --compare planted"
    completed = run("detect", nodes, edges, *options.split())
    assert float(completed.out.partition("adjusted Rand index")[2].split()[0]) > 0.9
    assert "not saved" in completed.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--graph town", "one of the three"),
        ("--out labels.docx", "names no format"),
        ("--compare party", "'party'"),
        ("--property community=segment", "back to a --graph"),
        ("--via NEAR", "--via does not go with files"),
        ("--weight w --unweighted", "not both"),
        ("--period wide", "--period takes numbers"),
    ],
)
def test_invalid_options_are_refused_before_detection(
    run, graph_directory, monkeypatch, options, message
):
    monkeypatch.setattr(erg, "detect", lambda *_, **__: pytest.fail("Detection was started."))
    completed = run("detect", graph_directory, *options.split())
    assert (completed.status, completed.out) == (1, "")
    assert message in completed.err


def test_input_is_never_replaced(run, graph_directory):
    before = (graph_directory / "nodes.csv").read_bytes()
    assert (
        "being read" in run("detect", graph_directory, "--out", graph_directory / "nodes.csv").err
    )
    assert (graph_directory / "nodes.csv").read_bytes() == before


def test_known_labels_name_the_communities(run, graph_directory, tmp_path):
    nodes = pd.read_csv(graph_directory / "nodes.csv")
    names = nodes["planted"].map({0: "red", 1: "blue"})
    nodes.assign(known=names.iloc[::20]).to_csv(tmp_path / "nodes.csv", index=False)
    files, out = (tmp_path / "nodes.csv", graph_directory / "edges.csv"), tmp_path / "labels.csv"
    assert run("detect", *files, "--seed-property", "known", "--out", out).status == 0
    assert (pd.read_csv(out)["community"] == names).mean() > 0.95


def test_directory_output_needs_replace_for_existing_tables(run, graph_directory, tmp_path):
    (tmp_path / "edges.csv").write_text("unrelated")
    assert "--replace" in run("detect", graph_directory, "--out", tmp_path).err
    assert (tmp_path / "edges.csv").read_text() == "unrelated"
    assert (
        run("detect", graph_directory, "--out", tmp_path, "--communities", 2, "--replace").status
        == 0
    )
    assert erg.read(tmp_path).attributes["community"].nunique() == 2


def test_trip_log_to_geopackage(run, graph_directory, tmp_path):
    nodes, edges = erg.read(graph_directory).to_frames()
    located = nodes.set_index("id")[["x", "y"]]
    trips = edges.join(located.add_prefix("source_"), on="source")
    trips = trips.join(located.add_prefix("target_"), on="target")
    pd.concat([trips, trips[:1].assign(target=None)]).to_csv(tmp_path / "trips.csv", index=False)
    arguments = ["detect", tmp_path / "trips.csv", "--out", tmp_path / "map.gpkg", "--crs", 27700]
    assert "--invalid-edges drop" in run(*arguments).err
    completed = run(*arguments, "--communities", 2, "--invalid-edges", "drop")
    assert f"Read 800 nodes and {len(edges):,} edges" in completed.err
    assert "blank endpoint: 1" in completed.err
    written = erg.read(tmp_path / "map.gpkg")
    assert written.crs == "EPSG:27700"
    assert erg.overlap(written.attributes["community"], nodes["planted"]) > 0.95


def test_structure_and_level_options(run, graph_directory, tmp_path, monkeypatch):
    result = erg.detect(erg.read(graph_directory), communities=2)
    coarse = result.get_levels()[0]
    fine = replace(coarse, structure="groups", nodes=coarse.nodes.assign(community=range(800)))
    calls = []

    def detect_two_levels(graph, **options):
        calls.append(options)
        return replace(result, hierarchy=(coarse, fine))

    monkeypatch.setattr(erg, "detect", detect_two_levels)
    out = tmp_path / "labels.csv"
    completed = run(
        "detect",
        graph_directory,
        "--structure",
        "groups",
        "--level",
        1,
        "--out",
        out,
        "--compare",
        "planted",
    )
    assert calls[0]["structure"] == "groups"
    assert re.search(r"level +structure +community_count.*\n.*\n +1 +groups +800", completed.out)
    assert completed.out.partition("Agreement at each level")[2].count("groups") == 1
    labels = pd.read_csv(out)
    assert labels["community"].equals(labels["level_1"]) and labels["level_0"].nunique() == 2
    assert "from 0 to 1; got 2" in run("detect", graph_directory, "--level", 2).err


def test_previous_keeps_the_numbers_of_a_label_file(run, graph_directory, tmp_path):
    nodes, labels = pd.read_csv(graph_directory / "nodes.csv"), tmp_path / "labels.csv"
    expected = nodes["planted"].map({0: 12, 1: 5})
    nodes[["id"]].assign(community=expected).to_csv(labels, index=False)
    command = ["detect", graph_directory, "--previous", labels, "--out", labels, "--json"]
    assert "which is being read" in run(*command).err
    assert json.loads(run(*command, "--replace").out)["configuration"]["previous"] == "labels.csv"
    assert (pd.read_csv(labels)["community"] == expected).mean() > 0.98
    assert "only a --graph has runs" in run("detect", graph_directory, "--previous", "last").err


def test_contradicted_seeds_are_printed(run, graph_directory, tmp_path):
    nodes = pd.read_csv(graph_directory / "nodes.csv")
    known = ((nodes["planted"] + (nodes["id"] == 400)) % 2).where(nodes["id"] % 100 == 0)
    nodes.assign(known=known).to_csv(tmp_path / "nodes.csv", index=False)
    files = tmp_path / "nodes.csv", graph_directory / "edges.csv"
    command = ["detect", *files, "--seed-property", "known"]
    assert run(*command).out.partition("Seeds that the links contradict:")[2].split()[4] == "400"
    (record,) = json.loads(run(*command, "--json").out)["contradicted_seeds"]
    assert (record["id"], record["community"]) == (400, nodes["planted"][400])
