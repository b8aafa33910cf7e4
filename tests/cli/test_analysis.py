import json

import pandas as pd
import pytest

import erg_graphdb as erg


@pytest.fixture(scope="module")
def graph():
    return erg.generate(500, erg.Kernels.step(0.9, 0.1), mean_degree=15)


@pytest.fixture
def directory(graph, tmp_path):
    erg.write(graph, tmp_path / "town")
    return tmp_path / "town"


def test_links_prints_the_first_rows_and_writes_all(run, graph, directory, tmp_path):
    output = run("links", directory)
    assert (output.status, len(output.out.splitlines())) == (0, 21)
    assert "first 20 rows" in output.err
    assert run("links", directory, "--out", tmp_path / "links.csv").status == 0
    scores = pd.read_csv(tmp_path / "links.csv")
    assert len(scores) == graph.edge_count
    assert scores["p_value"].is_monotonic_increasing


def test_links_scores_given_pairs_in_order(run, graph, directory, tmp_path):
    source, target = graph.ids[graph.edges[0]]
    (tmp_path / "pairs.csv").write_text(f"source,target\n0,499\n{target},{source}\n")
    rows = json.loads(run("links", directory, "--pairs", tmp_path / "pairs.csv", "--json").out)
    assert [(row["source"], row["observed"]) for row in rows] == [(0, 0), (target, 1)]


def test_links_between_communities_start_with_the_lowest_ratio(run, directory):
    rows = json.loads(run("links", directory, "--between-communities", "--json").out)
    assert [row["community"] == row["other"] for row in rows] == [False, True, True]
    assert rows[0]["ratio"] < 0.4 < 1.5 < rows[1]["ratio"]


def test_describe_finds_the_planted_value_of_each_community(run, directory):
    rows = json.loads(run("describe", directory, "--columns", "planted", "--json").out)
    assert sorted(row["value"] for row in rows) == [0, 1]
    assert min(row["share"] for row in rows) > 0.95


def test_assess_prints_a_sentence_or_json(run, directory):
    assert "same planted link at" in run("assess", directory, "--attribute", "planted").out
    summary = json.loads(run("assess", directory, "--attribute", "planted", "--json").out)
    assert 9 < summary["confidence_interval"][0] < summary["ratio"]


def test_compare_reads_label_files(run, tmp_path):
    first, second, out = (tmp_path / name for name in ("first.csv", "second.csv", "moved.csv"))
    first.write_text("id,community\na,0\nb,0\nc,0\nd,1\ne,1\n")
    second.write_text("id,community\nf,3\ne,3\nd,3\nc,3\nb,4\na,4\n")
    assert "1 moved; 1 added" in run("compare", first, second, "--out", out).out
    assert pd.read_csv(out).to_numpy().tolist() == [["c", 0, 3]]
    summary = json.loads(run("compare", first, second, "--json").out)
    assert summary["moved_nodes"] == [{"id": "c", "first": 0, "second": 3}]
    assert "being read" in run("compare", first, second, "--out", first).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["links", "--write"], "--write needs --graph"),
        (["links", "--between-communities", "--alternative", "less"], "cannot be used with"),
        (["links", "--run", "abc"], "--run needs --graph"),
        (["describe", "--level", "5"], "level must be an integer from 0"),
        (["assess", "--attribute", "age"], "no column 'age'"),
        (["compare"], "two label files"),
    ],
)
def test_invalid_options_are_rejected(run, directory, arguments, message):
    output = run(*arguments, directory)
    assert output.status == 1
    assert message in output.err


def test_no_table_replaces_an_input(run, directory):
    before = (directory / "edges.csv").read_bytes()
    assert "being read" in run("links", directory, "--out", directory / "edges.csv").err
    assert (directory / "edges.csv").read_bytes() == before
