import json
import socket
import subprocess
import sys

import pytest

from erg_graphdb.errors import InputError
from erg_graphdb.server import DEFAULT_VERSION, ManagedServer, process
from erg_graphdb.server.configuration import Configuration


def test_a_reused_process_id_is_not_signalled(tmp_path):
    server = ManagedServer(tmp_path)
    server.directory.mkdir()
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as unrelated:
        record = Configuration(DEFAULT_VERSION, bolt_port=1).to_record(unrelated.pid)
        (server.directory / "server.json").write_text(json.dumps(record))
        assert not server.get_status().running
        assert server.stop() is False
        unrelated.communicate(b"\n")
    assert unrelated.returncode == 0
    assert server.stop() is False


def test_a_port_is_kept_unless_it_is_taken(monkeypatch):
    monkeypatch.setattr(process, "PORT_TIMEOUT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        assert process.find_free_port(port) != port
    assert process.find_free_port(port) == port


def test_the_argument_file_uses_the_system_code_page_on_windows(monkeypatch):
    with monkeypatch.context() as windows:
        windows.setattr(process.sys, "platform", "win32")
        windows.setattr(process.locale, "getencoding", lambda: "cp1252")
        assert process.encode_arguments([r"C:\Zoë"]) == b'"C:\\\\Zo\xeb"\n'
        with pytest.raises(InputError, match=r"'東京'.*cp1252"):
            process.encode_arguments([r"C:\東京"])
