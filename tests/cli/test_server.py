import json
from pathlib import Path


def test_status_of_a_server_that_never_ran(run, monkeypatch, tmp_path):
    monkeypatch.setenv("ERG_HOME", str(tmp_path))
    result = run("server", "status", "--json")
    status = json.loads(result.out)
    assert (result.status, status["running"], status["uri"]) == (3, False, None)
    assert Path(status["folder"]).parent == tmp_path.resolve()


def test_status_reports_that_another_server_is_in_use(run):
    assert "NEO4J_URI is set" in run("server", "status").err


def test_stopping_a_stopped_server_is_no_error(run, monkeypatch, tmp_path):
    monkeypatch.setenv("ERG_HOME", str(tmp_path))
    result = run("server", "stop")
    assert (result.status, result.out) == (0, "The managed Neo4j is not running.\n")


def test_a_setting_needs_a_value(run):
    result = run("server", "start", "--setting", "fast")
    assert result.status == 1
    assert "KEY=VALUE" in result.err
