import pytest

import erg_graphdb as erg


@pytest.fixture
def graph_directory(tmp_path):
    erg.write(erg.generate(500, erg.Kernels.step(0.9, 0.1), mean_degree=15), tmp_path / "town")
    return tmp_path / "town"


def test_a_report_from_files(run, graph_directory, tmp_path):
    output = run("report", graph_directory, "--out", tmp_path / "new" / "town.html")
    assert output.status == 0, output.err
    assert "2 intermixed communities" in output.out
    page = (tmp_path / "new" / "town.html").read_text("utf-8")
    assert "<title>town: 2 intermixed communities</title>" in page
    assert str(tmp_path) not in page


def test_a_report_never_replaces_data(run, graph_directory):
    before = (graph_directory / "edges.csv").read_bytes()
    output = run("report", graph_directory, "--out", graph_directory / "edges.csv")
    assert output.status != 0
    assert ".html" in output.err
    assert (graph_directory / "edges.csv").read_bytes() == before


def test_options_for_detection_are_not_ignored_on_a_stored_run(run, tmp_path):
    output = run("report", "--graph", "town", "--communities", 3, "--out", tmp_path / "r.html")
    assert output.status != 0
    assert "last run" in output.err


def test_only_named_columns_are_in_the_report(run, graph_directory, tmp_path):
    files, out = sorted(graph_directory.glob("*.csv")), tmp_path / "report.html"
    assert run("report", *files, "--out", out).status == 0
    assert "<title>town: " in out.read_text("utf-8")
    assert "planted" not in out.read_text("utf-8")
    assert run("report", *files, "--out", out, "--columns", "planted").status == 0
    assert "It also holds these columns: planted." in out.read_text("utf-8")
    assert "no column 'age'" in run("report", *files, "--out", out, "--columns", "age").err
