import json
import subprocess
import sys
from dataclasses import dataclass
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

import erg_graphdb as erg
from erg_graphdb.cli.commands import add_command, create_group
from erg_graphdb.errors import InputError


def invoke_command(function, *arguments):
    app = create_group("A test.")
    add_command(app, function)
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (InputError("No [bold]id[/x]\x1b[2J."), 1, "Error: No [bold]id[/x]\\x1b[2J.\n"),
        (OSError(28, "No space left", "a.csv"), 1, "Error: a.csv: No space left.\n"),
        (MemoryError(), 1, "Error: This machine ran out of memory.\n"),
        (KeyboardInterrupt(), 130, "Interrupted.\n"),
    ],
)
def test_a_failure_is_one_message(error, status, message):
    def raise_error():
        raise error

    result = invoke_command(raise_error)
    assert (result.exit_code, result.stdout, result.stderr) == (status, "", message)


def test_a_dataclass_expands_to_its_fields():
    @dataclass
    class Size:
        width: int = 1
        height: int = 2

    def print_size(size: Size, name: str = "box"):
        print(name, size.width, size.height)

    assert invoke_command(print_size, "--height", "5").stdout == "box 1 5\n"


def test_version(run):
    assert run("--version").out == f"erg-graphdb {version('erg-graphdb')}\n"


def test_help_imports_nothing_heavy():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "erg_graphdb", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "detect" in result.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "scipy", "numba", "neo4j", "rich", "requests"}


def test_assess_does_not_import_scipy_stats(tmp_path):
    erg.write(erg.generate(300, erg.Kernels.step(0.8, 0.2), mean_degree=10), tmp_path)
    arguments = ["-m", "erg_graphdb", "assess", tmp_path, "--attribute", "planted", "--json"]
    command = [sys.executable, "-X", "importtime", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(result.stdout)["ratio"] > 1
    assert "scipy.special" in result.stderr and "scipy.stats" not in result.stderr
