import io
import json
import logging
import sys
import time

import pandas as pd

from erg_graphdb.cli import terminal
from erg_graphdb.errors import emit_warning

TABLE = pd.DataFrame(
    {
        "id": pd.array([9007199254740993, None], dtype="Int64"),
        "name": ["[red]" + "long " * 30 + "end", "\x1b[2J"],
        "share": [0.25, float("nan")],
    }
)


def test_a_table_shows_values_untruncated_and_escaped(capsys):
    terminal.print_table(TABLE)
    header, first, second = capsys.readouterr().out.splitlines()
    assert header.split() == ["id", "name", "share"]
    assert first.split() == ["9007199254740993", *TABLE["name"][0].split(), "0.25"]
    assert second.split() == ["\\x1b[2J"]


def test_json_keeps_long_integers_and_has_nulls(capsys):
    terminal.print_table(TABLE, as_json=True)
    first, second = json.loads(capsys.readouterr().out)
    assert (first["id"], first["share"]) == (9007199254740993, 0.25)
    assert second == {"id": None, "name": "\x1b[2J", "share": None}


def test_a_log_gets_a_line_for_long_steps_only(capsys, monkeypatch):
    with terminal.Listener().track_step("Quick", None):
        pass
    monkeypatch.setattr(terminal, "LONG_STEP_SECONDS", 0)
    with terminal.Listener().track_step("Slow", None):
        time.sleep(0.2)
    assert capsys.readouterr() == ("", "Slow...\n")


def test_a_terminal_gets_nested_bars_and_messages(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    stream = Terminal()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream)
    listener = terminal.Listener()
    with listener.track_step("Storing [/flights]", 4) as advance:
        advance(1)
        with listener.track_step("Indexing", None):
            terminal.print_message("Using [bold]calls")
    for expected in ("Storing [/flights]", "25%", "Indexing", "Using [bold]calls"):
        assert expected in stream.getvalue()
    assert sys.stderr is stream


def test_warnings_and_log_records_are_printed_once_each(capsys):
    with terminal.redirect_messages():
        for _ in range(2):
            logging.getLogger("erg_graphdb.database").info("Read 3 nodes.")
            emit_warning("1 edge was dropped.")
    assert capsys.readouterr() == ("", "Read 3 nodes.\n1 edge was dropped.\n")
