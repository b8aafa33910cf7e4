"""The manual's examples, run page by page in a temporary directory, against the suite's Neo4j."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from erg_graphdb.cli import app

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND_PAGE = ROOT / "docs" / "command.md"


def find_code_blocks(page, language):
    """Yield each fenced block without `notest`, padded so that line numbers match the page."""
    text = page.read_text("utf-8")
    for block in re.finditer(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        yield "\n" * text.count("\n", 0, block.start(1)) + block[1]


@pytest.fixture
def working_directory(tmp_path, monkeypatch, neo4j_environment):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(find_code_blocks(page, "python"))],
    ids=lambda page: page.name,
)
def test_python_examples_run(page, working_directory):
    namespace = {"__name__": "__main__"}
    for block in find_code_blocks(page, "python"):
        exec(compile(block, page, "exec"), namespace)


@pytest.mark.indexes
def test_command_examples_run(run, working_directory):
    lines = "".join(find_code_blocks(COMMAND_PAGE, "sh")).replace("\\\n", " ").splitlines()
    commands = [words for line in lines if (words := shlex.split(line, comments=True))]
    assert commands
    for program, *arguments in commands:
        assert program == "erg"
        output = run(*arguments)
        assert output.status == 0, f"erg {shlex.join(arguments)}\n{output.err}"


def test_every_command_is_in_the_manual():
    text = COMMAND_PAGE.read_text("utf-8")
    names = [command.name or command.callback.__name__ for command in app.registered_commands]
    assert [name for name in names if f"`erg {name}" not in text] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_link_targets_exist(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_reference_is_current():
    script = runpy.run_path(ROOT / "docs" / "generate_api.py")
    is_current = script["render_reference"]() == script["OUTPUT_PATH"].read_text("utf-8")
    assert is_current, "Run: python docs/generate_api.py"
