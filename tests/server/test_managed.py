"""The managed server's life cycle. Starts are slow, so these tests share one data directory."""

import ipaddress
import json
import os
import pickle
import stat
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest
import requests
from neo4j import GraphDatabase

from erg_graphdb.database import credentials
from erg_graphdb.errors import DatabaseError, InputError
from erg_graphdb.server import DEFAULT_VERSION, LTS_VERSION, ManagedServer


@contextmanager
def open_session(address):
    auth = (address.user, address.password)
    with GraphDatabase.driver(address.uri, auth=auth) as driver, driver.session() as session:
        yield session


def get_settings(address):
    with open_session(address) as session:
        return dict(session.run("SHOW SETTINGS YIELD name, value").values())


def list_listening_ports(server):
    """Also asserts that all of the server's sockets are on loopback."""
    sockets = psutil.Process(server.get_status().pid).net_connections("inet")
    assert all(
        ipaddress.ip_address(s.laddr.ip.removeprefix("::ffff:")).is_loopback for s in sockets
    )
    return {each.laddr.port for each in sockets if not each.raddr}


def start_command(home):
    return subprocess.Popen(
        [sys.executable, "-m", "erg_graphdb", "server", "start", "--neo4j-version", LTS_VERSION],
        env=os.environ | {"ERG_HOME": str(home)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("Zoë's data")
    yield home
    ManagedServer(home).stop()


@pytest.fixture
def server(home):
    return ManagedServer(home)


def test_a_killed_first_start_recovers_and_two_commands_get_one_server(home, server):
    with start_command(home) as first:
        while not (server.directory / "data/databases/system/neostore").exists():
            assert first.poll() is None, first.stderr.read()
            time.sleep(0.002)
        psutil.Process(server.get_status().pid).kill()
        assert "did not start" in first.communicate()[1]

    commands = [start_command(home), start_command(home)]
    outputs = [command.communicate()[0] for command in commands]
    assert [command.returncode for command in commands] == [0, 0]
    status = server.get_status()
    assert outputs[0] == outputs[1]
    assert f"as process {status.pid}" in outputs[0]
    assert status.uri in outputs[0]
    assert server.start().password not in outputs[0]


def test_server_is_private_and_sends_no_telemetry(server):
    address = server.start()
    assert list_listening_ports(server) == {int(address.uri.rpartition(":")[2])}
    settings = get_settings(address)
    assert settings["dbms.security.auth_enabled"] == "true"
    reporting = [name for name in settings if "telemetry" in name or "usage_report" in name]
    assert [settings[name] for name in reporting] == ["false"] * 3

    status = server.get_status()
    assert stat.S_IMODE(status.password_file.stat().st_mode) == 0o600
    assert stat.S_IMODE(status.directory.stat().st_mode) == 0o700
    files = [file for file in status.directory.rglob("*") if file.is_file()]
    files_with_password = [file for file in files if address.password.encode() in file.read_bytes()]
    assert files_with_password == [status.password_file]
    assert address.password not in f"{address} {status} {psutil.Process(status.pid).cmdline()}"


def test_a_killed_server_restarts_with_its_data_and_address_on_the_latest_patch(home, server):
    address = server.start()
    with open_session(address) as session:
        session.run("CREATE (:Kept {value: 7})").consume()
    status = server.get_status()
    process = psutil.Process(status.pid)
    process.kill()
    process.wait()
    # The record as version 0.1.0 wrote it, for an earlier patch release.
    record = {"pid": status.pid, "version": "5.26.3", "bolt_port": int(address.uri.split(":")[2])}
    record |= {"http_port": None, "heap_mb": None, "settings": {}, "plugins": []}
    (server.directory / "server.json").write_text(json.dumps(record))

    failing_upgrade = ManagedServer(home, version=DEFAULT_VERSION, settings={"no.such.key": "1"})
    with pytest.raises(DatabaseError, match=r"Unrecognized setting.*no\.such\.key"):
        failing_upgrade.start()

    assert server.start() == address
    assert server.get_status().version == LTS_VERSION
    with open_session(address) as session:
        assert session.run("MATCH (n:Kept) RETURN n.value").value() == [7]


def test_another_process_finds_the_password_of_the_managed_server(home, server, monkeypatch):
    monkeypatch.setenv("ERG_HOME", str(home))
    monkeypatch.delenv("NEO4J_URI")
    config = credentials.ConnectionConfig.from_environment()
    copy = pickle.loads(pickle.dumps(config))
    assert (copy.password, copy.resolve_password().password) == (None, server.start().password)


def test_new_options_do_not_interrupt_a_client(home, server):
    with open_session(server.start()) as session:
        session.run("RETURN 1").consume()
        with pytest.raises(DatabaseError, match="a client is connected"):
            ManagedServer(home, heap_mb=300).start()
        assert session.run("RETURN 2").value() == [2]


def test_a_changed_password_is_explained(server):
    password = server.start().password
    file = server.get_status().password_file
    file.write_text("not the password")
    try:
        with pytest.raises(DatabaseError, match="write the new one there"):
            server.start()
    finally:
        file.write_text(f"{password}\n")
    assert server.start().password == password


def test_an_upgrade_keeps_the_data_with_cypher_25_and_browser(home, server):
    with open_session(server.start()) as session:
        session.run("CREATE (:Upgraded)").consume()
    extra = {"db.transaction.timeout": "7m"}
    newest = ManagedServer(home, version=DEFAULT_VERSION, heap_mb=500, settings=extra, browser=True)
    address = newest.start()
    status = server.get_status()
    assert status.version == DEFAULT_VERSION
    assert len(list_listening_ports(server)) == 2
    assert "Neo4j Browser" in requests.get(status.browser_url, timeout=30).text
    settings = get_settings(address)
    assert settings["db.query.default_language"] == "CYPHER_25"
    assert settings["db.transaction.timeout"] == "7m"
    assert settings["dbms.memory.transaction.total.max"] == "350.00MiB"
    assert (
        settings["dbms.fleet_manager.enabled"]
        == settings["server.fleet_discovery.enabled"]
        == "false"
    )
    with open_session(address) as session:
        assert session.run("MATCH (n:Upgraded) RETURN count(n)").value() == [1]

    assert server.start() == address
    assert server.get_status().pid == status.pid
    with pytest.raises(InputError, match="cannot downgrade"):
        ManagedServer(home, version=LTS_VERSION).start()


def test_a_missing_password_file_is_reported_and_the_data_is_kept(home, server):
    server.start()
    assert server.stop()
    assert not server.get_status().running
    file = server.get_status().password_file
    backup = file.rename(home / "backup")
    with pytest.raises(DatabaseError, match=r"password file.* is missing"):
        server.start()
    backup.rename(file)
    assert (server.directory / "data/databases/neo4j/neostore").exists()
