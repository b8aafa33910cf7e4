import csv
import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import erg_graphdb as erg
from erg_graphdb.formats import read_table, table_writing
from erg_graphdb.result import Level

SPECIAL_IDS = [
    "=1+1",
    "'=1+1",
    "@bob",
    "-5",
    "+3247",
    "'+1",
    " =pad ",
    "# 1",
    'a,"b"\nc',
    "NA",
    "007",
    "名前",
]
OUTPUT_NAMES = ["directory", "g.csv", "g.tsv.gz", "g.parquet", "g.graphml"]


def create_graph(ids, axes=("latitude", "longitude"), **options):
    count = len(ids)
    positions = np.random.default_rng(0).uniform(73, 80, (count, len(axes)))
    positions[1:2] = np.nan
    nodes = pd.DataFrame(positions, columns=list(axes)).assign(
        id=ids, digits="12", whole=2.0, flag=True, z=1.5, **{"=sum": ids}
    )
    nodes["count"] = pd.array([None, *range(1, count)] if count > 1 else [1], dtype="Int64")
    edges = pd.DataFrame({"source": ids[1:], "target": ids[:-1], "weight": 1 / 3})
    return erg.SpatialGraph.from_frames(nodes, edges, unlocated="keep", coordinates=axes, **options)


def assert_graphs_equal(first, second):
    assert first.space == second.space
    ignored = {"input": None, "crs": None}
    assert first.origin | ignored == second.origin | ignored
    for actual, expected in zip(first.to_frames(), second.to_frames(), strict=True):
        pd.testing.assert_frame_equal(actual, expected, check_exact=True, check_like=True)


@pytest.mark.parametrize("target", [*OUTPUT_NAMES, "g.geojson", "g.gpkg", "g.geoparquet"])
@pytest.mark.parametrize(
    "ids", [SPECIAL_IDS, ["1", "2", "3"], [2**63 - 1, -4, 0], [0.5, 2.0, 1e-7]]
)
def test_round_trip(tmp_path, target, ids):
    graph = create_graph(ids)
    erg.write(graph, tmp_path / target)
    assert_graphs_equal(erg.read(tmp_path / target), graph)


@pytest.mark.parametrize("target", OUTPUT_NAMES)
@pytest.mark.parametrize("axes", ["ab", "abcd"])
def test_period_and_origin_survive(tmp_path, target, axes):
    graph = replace(create_graph([1, 2, 3], tuple(axes), period=90), origin={"seed": 3})
    written = erg.write(graph, tmp_path / target)
    assert_graphs_equal(erg.read(*(path for path in written if path.suffix != ".json")), graph)


@pytest.mark.parametrize("target", [*OUTPUT_NAMES, "g.geojson", "g.gpkg", "g.geoparquet"])
def test_one_node(tmp_path, target):
    erg.write(create_graph(["a"]), tmp_path / target)
    graph = erg.read(tmp_path / target)
    assert (graph.ids.tolist(), graph.edge_count) == (["a"], 0)


def test_formulas_are_escaped_and_numbers_are_not(tmp_path):
    texts = ["=A1", "+A1", "-A1", "@SUM(A1)", "\t=A1", " =A1"]
    frame = pd.DataFrame({"=name": texts, "kind": pd.Categorical(texts), "n": -1.5})
    (path,) = erg.write(frame, tmp_path / "table.csv")
    assert list(csv.reader(io.StringIO(path.read_text("utf-8-sig")))) == [
        ["'=name", "kind", "n"],
        *([f"'{text}", f"'{text}", "-1.5"] for text in texts),
    ]


def create_result(graph, *level_labels):
    levels = tuple(
        Level(
            structure="groups",
            nodes=pd.DataFrame({"id": graph.ids, "community": pd.array(labels)}),
            cells=pd.DataFrame(),
            finding="",
        )
        for labels in level_labels
    )
    fields = {name: getattr(levels[0], name) for name in ("structure", "nodes", "cells", "finding")}
    return erg.Result(
        graph,
        kernels=pd.DataFrame(),
        did_converge=True,
        configuration={},
        hierarchy=levels,
        **fields,
    )


def test_result_is_written_as_labels_or_as_labelled_graph(tmp_path):
    nodes = pd.DataFrame({"id": [1, 2], "x": [0, 1], "community": ["old", "own"]})
    result = create_result(erg.SpatialGraph.from_frames(nodes, pd.DataFrame()), [0, None])
    erg.write(result, tmp_path / "labels.csv")
    assert (tmp_path / "labels.csv").read_text() == "id,community\n1,0\n2,\n"
    erg.write(result, tmp_path / "g.graphml")
    first = erg.read(tmp_path / "g.graphml").attributes.iloc[0].to_dict()
    assert first == {"community_original": "old", "community": 0}


def test_several_levels_add_a_column_each(tmp_path):
    result = create_result(create_graph([1, 2, 3]), [0, 0, 1], [2, -1, 0]).select_level(1)
    erg.write(result, tmp_path / "labels.csv")
    expected = "id,community,level_0,level_1\n1,2,0,2\n2,-1,0,-1\n3,0,1,0\n"
    assert (tmp_path / "labels.csv").read_text() == expected
    erg.write(result, tmp_path / "g.gpkg")
    assert erg.read(tmp_path / "g.gpkg").attributes["level_0"].tolist() == [0, 0, 1]


def test_inert_ids_join_in_pandas_and_escaped_ids_are_reported(tmp_path):
    ids = ["+3247", "@bob", "-5", "+32 47 12", "# 1", "=1+1", "-2+3"]
    with pytest.warns(erg.ErgWarning, match=r"2 ids, such as '=1\+1'"):
        erg.write(create_result(create_graph(ids), range(7)), tmp_path / "labels.csv")
    assert pd.read_csv(tmp_path / "labels.csv")["id"].tolist() == [*ids[:5], "'=1+1", "'-2+3"]


def test_ids_with_equal_text_are_refused(tmp_path):
    with pytest.raises(erg.InputError, match="same text"):
        erg.write(create_graph([1, "1", "b"]), tmp_path / "g.csv")


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_datetime_objects_keep_nanoseconds_and_zones(tmp_path, name):
    times = [pd.Timestamp("2024-01-01 00:00:00.000000001"), pd.Timestamp("2024-01-01 09:00+09:00")]
    erg.write(pd.DataFrame({"at": pd.Series(times, dtype=object)}), tmp_path / name)
    assert list(map(pd.Timestamp, read_table(tmp_path / name)["at"])) == times


def test_only_own_companion_files_are_replaced_by_default(tmp_path):
    (tmp_path / "edges.csv").write_text("mine")
    with pytest.raises(erg.InputError, match=r"edges\.csv exists"):
        erg.write(create_graph([1, 2, 3]), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    erg.write(create_graph([1, 2, 3]), tmp_path, replace=True)
    erg.write(create_graph([4, 5, 6]), tmp_path)
    assert erg.read(tmp_path).ids.tolist() == [4, 5, 6]


def test_formats_that_share_a_stem_keep_their_metadata(tmp_path):
    graphs = {
        name: create_graph(["1", "2", "3"], ("a", "b"), period=period)
        for name, period in (("g.csv", 90), ("g.parquet", 100), ("g.tsv", 110))
    }
    for name, graph in graphs.items():
        erg.write(graph, tmp_path / name)
    for name, graph in graphs.items():
        assert_graphs_equal(erg.read(tmp_path / name), graph)


def test_failed_write_leaves_the_old_files(tmp_path, monkeypatch):
    erg.write(create_graph([1, 2, 3]), tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def fail_on_edges(table, stream, *_):
        stream.write(b"partial")
        if "source" in table.column_names:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(table_writing, "_write_delimited", fail_on_edges)
    with pytest.raises(erg.InputError, match="No space left"):
        erg.write(create_graph(["a", "b"]), tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("target", "message"),
    [("g.geojson", "planar"), ("g.docx", "no format"), ("g.graphml", "control character")],
)
def test_refused_write_creates_no_file(tmp_path, target, message):
    with pytest.raises(erg.InputError, match=message):
        erg.write(create_graph(["a\x01", "b"], ("a", "b")), tmp_path / target)
    assert not list(tmp_path.iterdir())
