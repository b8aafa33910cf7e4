import base64
import gzip
import json
import re
from dataclasses import replace

import numpy as np
import pytest

import erg_graphdb as erg
from erg_graphdb.report import document
from erg_graphdb.result import Level


@pytest.fixture
def render(tmp_path):
    def render(result, **options):
        return erg.write_report(result, tmp_path / "report.html", **options).read_text("utf-8")

    return render


def get_headline(page):
    return re.search("<h1>(.*)</h1>", page)[1]


def get_data(page):
    return json.loads(re.search('id="report-data">(.*)</script>', page)[1])


def decompress_blobs(page):
    blobs = re.findall(r'"(H4sI[^"]+)"', page)
    assert blobs
    return b"".join(gzip.decompress(base64.b64decode(blob)) for blob in blobs)


def test_findings_come_before_diagnostics(detected_result, render):
    page = render(detected_result)
    assert get_headline(page) == "2 intermixed communities"
    parts = ["share the same area", "How far to trust", "<canvas", "<h2>Communities", "MATCH (n:"]
    indices = [page.index(part) for part in [*parts, "<h2>Diagnostics", "random seed"]]
    assert indices == sorted(indices)
    assert f">{detected_result.communities['inside_links'][0]:,}</td>" in page
    assert not re.search("https?://", page)


def test_a_null_graph_shows_no_confidence(render):
    graph = erg.generate(600, erg.Kernels.step(0.9, 0.1), mean_degree=15, null=True)
    page = render(erg.detect(graph))
    assert get_headline(page).startswith("No communities")
    assert "of nodes are sure" not in page
    assert get_headline(render(erg.detect(graph, communities=1))) == "One community, as asked"


@pytest.mark.parametrize(
    ("mean_degree", "expected"),
    [(80, "2 intermixed communities"), (6, "No labelling holds across this network")],
)
def test_gbg_is_reported_whether_or_not_it_succeeds(render, mean_degree, expected):
    graph = erg.generate(500, erg.Kernels.step(0.95, 0.05), mean_degree=mean_degree)
    assert get_headline(render(erg.detect(graph, method="gbg"))) == expected


def test_cautions_are_in_the_header(detected_result, render):
    nodes = detected_result.nodes.assign(region=np.arange(600) % 3)
    nodes["community"] = nodes["community"].mask(nodes.index < 7)
    page = render(replace(detected_result, nodes=nodes, did_converge=False, hierarchy=()))
    header = page.partition("</header>")[0]
    assert get_headline(page).endswith("comparable only locally")
    assert "before it converged" in header
    assert "7 of 600 nodes" in header


def test_one_node_and_no_edges(create_result, render):
    assert "has no edges" in render(erg.detect(create_result([[3, 4]], [0]).graph))


def test_only_named_columns_are_in_the_file(layered_result, render):
    for options, expected in [
        ({}, set()),
        ({"columns": "side"}, {"east"}),
        ({"columns": ["name"]}, {"Zone 12"}),
        ({"name_column": "secret"}, {"confidential"}),
    ]:
        page = render(layered_result, **options)
        content = re.sub(r'"(H4sI|data:)[^"]+"', "", page).encode() + decompress_blobs(page)
        values = {"east", "Zone 12", "confidential"}
        assert {
            value for value in values if re.search(rf"\b{value}\b".encode(), content)
        } == expected
        assert ("no other column" in page) == (not options)


def test_long_ids_make_the_map_a_sample(create_result, render, monkeypatch):
    monkeypatch.setattr(document, "MAX_REPORT_BYTES", 300_000)
    rng = np.random.default_rng(0)
    ids = [rng.bytes(16).hex() for _ in range(25_000)]
    page = render(create_result(rng.random((25_000, 2)), rng.integers(2, size=25_000), ids=ids))
    assert 270_000 < len(page.encode()) < 301_000
    assert get_data(page)["nodes"]["count"] < 10_000


def test_a_million_nodes_and_thirty_thousand_groups_fit_in_ten_megabytes(create_result, render):
    rng = np.random.default_rng(0)
    positions, labels = rng.random((10**6, 2)), rng.integers(2, size=10**6)
    result = create_result(positions, labels, confidence=rng.uniform(0.5, 1, 10**6))
    coarse = Level(structure="intermixed", nodes=result.nodes, cells=result.cells, finding="")
    groups = result.nodes.assign(community=rng.integers(30_000, size=10**6))
    page = render(
        replace(result, hierarchy=(coarse, replace(coarse, structure="groups", nodes=groups)))
    )
    assert len(page.encode()) < 10**7
    assert get_data(page)["nodes"]["count"] > 500_000


def test_a_failed_write_leaves_the_old_report(detected_result, tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "report.html").write_text("old")
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(erg.InputError, match="No space left"):
        erg.write_report(detected_result, path)
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]
