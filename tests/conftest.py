"""Fixtures for the whole suite: a real Neo4j of its own, and a guard around the user's."""

import os
import secrets
import socket
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import hypothesis
import pytest

import erg_graphdb as erg
from erg_graphdb.cli import main
from erg_graphdb.server import DEFAULT_VERSION, Address, ManagedServer
from erg_graphdb.server.configuration import get_telemetry_settings

NEO4J_VERSION = os.environ.get("ERG_TEST_NEO4J_VERSION") or DEFAULT_VERSION
HEAP_MB = 1024
# The suite's servers run for minutes, too briefly to amortise Java's optimising compiler.
SHORT_LIVED_JAVA_OPTIONS = (
    "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m "
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)
# The shared server plans thousands of queries, whose garbage a serial collector frees fastest.
SERIAL_COLLECTOR_OPTIONS = f"-XX:-UseG1GC -XX:+UseSerialGC -Xms{HEAP_MB}m -Xmn{HEAP_MB // 2}m"
# Tests empty the database, and the changed statistics would discard the plans.
SERVER_SETTINGS = {"dbms.cypher.min_replan_interval": "1h"}

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


def pytest_configure(config):
    """Hide the user's server and data directory from every test, doctest and child process.

    A test that connects without asking for a server is refused, by a port that we hold and do
    not listen on, and so does not start a managed server by accident.
    """
    cleanup = ExitStack()
    config.add_cleanup(cleanup.close)
    patch = cleanup.enter_context(pytest.MonkeyPatch.context())
    for name in [name for name in os.environ if name.startswith("NEO4J_")]:
        patch.delenv(name)
    unlistening_socket = cleanup.enter_context(socket.socket())
    unlistening_socket.bind(("127.0.0.1", 0))
    patch.setenv("NEO4J_URI", f"bolt://127.0.0.1:{unlistening_socket.getsockname()[1]}")
    patch.setenv("ERG_HOME", cleanup.enter_context(TemporaryDirectory(prefix="erg-tests-")))
    cleanup.callback(ManagedServer().stop)
    patch.setenv("JAVA_TOOL_OPTIONS", SHORT_LIVED_JAVA_OPTIONS)
    # The workers share the cores, so further threads would only contend.
    if worker_count := int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 0)):
        patch.setenv("NUMBA_NUM_THREADS", str(max(os.process_cpu_count() // worker_count, 1)))
    # One retry after a lost connection, so that tests which kill a server do not wait 30 s.
    patch.setattr("erg_graphdb.database.connection.READ_RETRY_SECONDS", 0.01)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker runs all that needs the suite's Neo4j; any other file stays on one worker."""
    for item in items:
        needs_neo4j = "neo4j_address" in getattr(item, "fixturenames", ())
        item.add_marker(pytest.mark.xdist_group("neo4j" if needs_neo4j else item.path.stem))


@pytest.fixture(scope="session")
def managed_server(tmp_path_factory):
    """A temporary managed server, not yet started. A test that kills it starts it again."""
    home = tmp_path_factory.mktemp("neo4j")
    server = ManagedServer(home, version=NEO4J_VERSION, heap_mb=HEAP_MB, settings=SERVER_SETTINGS)
    yield server
    server.stop()


@pytest.fixture(scope="session")
def neo4j_address(managed_server):
    """The suite's Neo4j: a container where a Docker engine responds, else the managed server."""
    if _is_docker_available():
        with _start_container() as address:
            yield address
    else:
        with pytest.MonkeyPatch.context() as patch:
            # Unlike JAVA_TOOL_OPTIONS, this overrides the command line.
            patch.setenv("_JAVA_OPTIONS", SERIAL_COLLECTOR_OPTIONS)
            address = managed_server.start()
        yield address


@pytest.fixture
def empty_neo4j(neo4j_address, request, monkeypatch):
    """The suite's Neo4j with no data, constraints or indexes but the built-in ones."""
    from neo4j import GraphDatabase

    # Each schema change makes the server plan every query again, which is most of its work here.
    if not request.node.get_closest_marker("indexes"):
        monkeypatch.setattr("erg_graphdb.database.importing._build_index_queries", lambda _: ())
    auth = (neo4j_address.user, neo4j_address.password)
    with GraphDatabase.driver(neo4j_address.uri, auth=auth) as driver, driver.session() as session:
        session.run("MATCH (n) CALL (n) { DETACH DELETE n } IN TRANSACTIONS OF 2000 ROWS").consume()
        for kind, listing in [
            ("CONSTRAINT", "SHOW CONSTRAINTS YIELD name"),
            ("INDEX", "SHOW INDEXES YIELD name, type WHERE type <> 'LOOKUP'"),
        ]:
            for name in session.run(listing).value("name"):
                session.run(f"DROP {kind} $name", name=name).consume()
    return neo4j_address


@pytest.fixture
def db(empty_neo4j):
    with erg.connect(empty_neo4j.uri, user=empty_neo4j.user, password=empty_neo4j.password) as db:
        yield db


@pytest.fixture
def neo4j_environment(empty_neo4j, monkeypatch):
    """Point `erg.connect()` and the command, here and in child processes, at the empty server."""
    monkeypatch.setenv("NEO4J_URI", empty_neo4j.uri)
    monkeypatch.setenv("NEO4J_USERNAME", empty_neo4j.user)
    monkeypatch.setenv("NEO4J_PASSWORD", empty_neo4j.password)
    return empty_neo4j


@pytest.fixture
def run(capsys):
    """Run `erg` in this process, and return its `status`, `out` and `err`."""

    def run_command(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=exit_info.value.code, out=out, err=err)

    return run_command


@pytest.fixture(scope="session")
def shared():
    """The directory of public data sets beside the checkout."""
    directory = Path(__file__).resolve().parents[2] / "shared"
    if not (directory / "data").is_dir():
        pytest.skip("The public data sets are not in ../shared.")
    return directory


def _is_docker_available():
    import docker
    import requests

    try:
        with closing(docker.from_env(timeout=5)) as client:
            return client.ping()
    except docker.errors.DockerException, requests.RequestException:
        return False


@contextmanager
def _start_container():
    from testcontainers.community.neo4j import Neo4jContainer

    password = secrets.token_hex(16)
    container = Neo4jContainer(f"neo4j:{NEO4J_VERSION}-community", password=password)
    container.with_env("NEO4J_server_memory_heap_max__size", f"{HEAP_MB}m")
    for key, value in get_telemetry_settings(NEO4J_VERSION).items():
        container.with_env(f"NEO4J_{key.replace('_', '__').replace('.', '_')}", value)
    with container:
        yield Address(container.get_connection_url(), "neo4j", password)
