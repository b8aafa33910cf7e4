import stat
from pathlib import Path

import pytest

from erg_graphdb import InputError
from erg_graphdb.atomic import write_atomically
from erg_graphdb.formats import validate_output


@pytest.fixture(autouse=True)
def existing_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for directory in ("data", "loose", "directory.csv"):
        Path(directory).mkdir()
    for name in ("nodes.csv", "edges.csv", "labels.csv"):
        Path("data", name).touch()
    Path("loose/people.csv").write_text("id,x\n1,0\n2,1\n")
    Path("loose/calls.csv").write_text("source,target\n1,2\n")
    for name in ("g.csv", "g.edges.csv", "zones.shp", "zones.dbf", "map.links.geojson"):
        Path(name).touch()
    Path("g.meta.json").write_text('{"extension": ".csv"}')
    Path("loose/labels.csv").write_text("id,community,confidence,region,cell\n1,0,1,0,0\n")
    Path("project.gpkg").touch()
    Path("alias.csv").symlink_to("data/nodes.csv")


@pytest.mark.parametrize(
    ("output", "content", "input_path"),
    [
        ("data/../data/nodes.csv", "result", "data/nodes.csv"),
        ("data/nodes.csv", "result", "alias.csv"),
        ("data/edges.csv", "result", "data"),
        ("data", "result", "data/nodes.csv"),
        ("loose/people.csv", "result", "loose"),
        ("g.edges.csv", "result", "g.csv"),
        ("g.meta.json", "file", "g.csv"),
        ("zones.dbf", "file", "zones.shp"),
        ("map.geojson", "result", "map.links.geojson"),
    ],
)
def test_input_is_never_replaced(output, content, input_path):
    with pytest.raises(InputError, match="which is being read"):
        validate_output(output, content, inputs=[input_path], replace="all")


@pytest.mark.parametrize(
    ("output", "content"),
    [("data", "result"), ("g.csv", "graph"), ("map.geojson", "result"), ("project.gpkg", "result")],
)
def test_companion_files_need_replace(output, content):
    with pytest.raises(InputError, match="Add --replace"):
        validate_output(output, content)
    assert validate_output(output, content, replace="all") == Path(output)


@pytest.mark.parametrize("output", ["data/labels.csv", "loose/labels.csv", "zones.shp"])
def test_named_file_is_replaced_unless_policy_is_none(output):
    validate_output(output, "result", inputs=["data", "loose"])
    with pytest.raises(InputError, match="Add --replace"):
        validate_output(output, "result", replace="none")


@pytest.mark.parametrize(
    ("output", "content", "message"),
    [
        ("directory.csv", "table", "is a directory"),
        ("data/nodes.csv/labels.csv", "table", "not a writable directory"),
        ("rows.graphml", "table", "A table needs"),
        ("g.docx", "graph", "names no format"),
        ("g.parquet.gz", "graph", "names no format"),
    ],
)
def test_unwritable_output_is_refused(output, content, message):
    with pytest.raises(InputError, match=message):
        validate_output(output, content)


def test_failed_write_leaves_existing_files():
    before = {path: path.read_bytes() for path in Path("loose").iterdir()}
    with (
        pytest.raises(InputError, match="No space left"),
        write_atomically(Path("loose/people.csv")) as temporary_path,
    ):
        temporary_path.write_text("new")
        temporary_path.with_name("calls.csv").write_text("partial")
        raise OSError(28, "No space left on device")
    assert {path: path.read_bytes() for path in Path("loose").iterdir()} == before


@pytest.mark.parametrize(("private", "expected_mode"), [(False, 0o640), (True, 0o600)])
def test_atomic_write_sets_permissions(private, expected_mode):
    path = Path("g.csv")
    path.chmod(0o640)
    with write_atomically(path, private=private) as temporary_path:
        temporary_path.write_text("new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", expected_mode)
