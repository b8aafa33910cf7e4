import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from erg_graphdb.errors import DatabaseError, InputError
from erg_graphdb.server.jars import fetch_jars

APP = ["org.example:app:1.0"]
LIBRARY_JAR = "/org/example/library/1.0/library-1.0.jar"


def build_artifact_files(name, *dependencies):
    def format_ids(artifact):
        return (
            f"<groupId>org.example</groupId><artifactId>{artifact}</artifactId>"
            "<version>1.0</version>"
        )

    tags = "".join(
        f"<dependency>{format_ids(dependency)}</dependency>" for dependency in dependencies
    )
    stem = f"/org/example/{name}/1.0/{name}-1.0"
    files = {
        f"{stem}.pom": f"<project>{format_ids(name)}<dependencies>{tags}</dependencies></project>",
        f"{stem}.jar": name * 1000,
    }
    checksums = {
        f"{path}.sha1": hashlib.sha1(text.encode()).hexdigest() for path, text in files.items()
    }
    return {path: text.encode() for path, text in (files | checksums).items()}


@pytest.fixture
def repository(monkeypatch):
    """A Maven repository on loopback, which truncates the files named in `truncated`."""
    state = SimpleNamespace(
        files=build_artifact_files("app", "library") | build_artifact_files("library"),
        truncated=set(),
        requested=[],
    )

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requested.append(self.path)
            content = state.files.get(self.path, b"")
            self.send_response(200 if content else 404)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[:100] if self.path in state.truncated else content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("ERG_MAVEN_URL", f"http://me:hunter2@127.0.0.1:{server.server_port}/")
        yield state
        server.shutdown()


def test_dependencies_are_fetched_once(repository, tmp_path):
    jars = fetch_jars(APP, cache=tmp_path)
    assert [jar.read_text() for jar in jars] == ["app" * 1000, "library" * 1000]
    repository.requested.clear()
    assert fetch_jars(APP, cache=tmp_path) == jars
    assert repository.requested == []


def test_an_interrupted_download_resumes(repository, tmp_path):
    repository.truncated.add(LIBRARY_JAR)
    with pytest.raises(DatabaseError, match=r"Could not download library-1\.0\.jar") as failure:
        fetch_jars(APP, cache=tmp_path)
    assert "hunter2" not in str(failure.value)
    repository.truncated.clear()
    repository.requested.clear()
    assert fetch_jars(APP, cache=tmp_path)[1].read_text() == "library" * 1000
    assert repository.requested == [LIBRARY_JAR, f"{LIBRARY_JAR}.sha1"]


def test_a_corrupt_jar_is_not_cached(repository, tmp_path):
    repository.files[LIBRARY_JAR] = b"<html>Please log in to the hotel's network</html>"
    with pytest.raises(DatabaseError, match="wrong checksum"):
        fetch_jars(APP, cache=tmp_path)
    assert not list(tmp_path.rglob("library-1.0.jar"))


def test_a_jar_deleted_from_the_cache_is_fetched_again(repository, tmp_path):
    fetch_jars(APP, cache=tmp_path)[1].unlink()
    assert fetch_jars(APP, cache=tmp_path)[1].read_text() == "library" * 1000


def test_unknown_and_malformed_artifacts_are_named(repository, tmp_path):
    with pytest.raises(DatabaseError, match=r"app-2\.0\.pom \(HTTP 404\)"):
        fetch_jars(["org.example:app:2.0"], cache=tmp_path)
    with pytest.raises(InputError, match="group:artifact:version"):
        fetch_jars(["gds"], cache=tmp_path)


def test_a_complete_cache_is_not_written_to(repository, tmp_path):
    jars = fetch_jars(APP, cache=tmp_path)
    (tmp_path / "lock").unlink(missing_ok=True)
    (tmp_path / "lock").mkdir()
    assert fetch_jars(APP, cache=tmp_path) == jars
