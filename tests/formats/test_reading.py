import gzip
import json
import zipfile
from pathlib import Path

import networkx as nx
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import erg_graphdb as erg
from erg_graphdb.formats import workbook

SHARED = Path(__file__).parents[3] / "shared"
NODES = pd.DataFrame({"id": [1, 2, 3], "lat": [0.1, 0.2, None], "lon": [3.5, 4.5, None]})
EDGES = pd.DataFrame({"source": [1, 2], "target": [2, 3], "weight": [0.5, 2]})


def assert_expected_graph(graph):
    nodes, edges = graph.to_frames()
    pd.testing.assert_frame_equal(nodes.iloc[:, :3], NODES.set_axis(nodes.columns[:3], axis=1))
    pd.testing.assert_frame_equal(edges, EDGES)
    assert graph.space.kind == "sphere"


def test_directory_of_mixed_formats(tmp_path):
    NODES.set_index("id").to_parquet(tmp_path / "stops.parquet")
    (tmp_path / "links.TSV.gz").write_bytes(gzip.compress(EDGES.to_csv(sep="\t").encode()))
    (tmp_path / "labels.csv").write_text("id,community\n1,0\n")
    assert_expected_graph(erg.read(tmp_path))


def test_workbook(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Read me": ["Made in May"]}).to_excel(book, sheet_name="About", index=False)
        EDGES.to_excel(book, sheet_name="Links", index=False)
        NODES.to_excel(book, sheet_name="Stops", index=False, startrow=2, startcol=1)
    assert_expected_graph(erg.read(tmp_path / "book.xlsx"))


def test_geojson_points_with_an_edge_table(tmp_path):
    points = [{"type": "Point", "coordinates": at} for at in ([3.5, 0.1], [4.5, 0.2, 99])]
    features = [{"id": at, "geometry": point} for at, point in enumerate([*points, None], 1)]
    (tmp_path / "n.geojson").write_text(json.dumps({"features": features}))
    EDGES.to_json(tmp_path / "e.json", orient="records")
    assert_expected_graph(erg.read(tmp_path / "n.geojson", tmp_path / "e.json"))


@pytest.mark.parametrize("extension", ["graphml", "gexf", "gml"])
def test_graph_files(tmp_path, extension):
    network = erg.SpatialGraph.from_frames(NODES, EDGES, unlocated="keep").to_networkx()
    getattr(nx, f"write_{extension}")(network, tmp_path / f"g.{extension}")
    assert_expected_graph(
        erg.read(tmp_path / f"g.{extension}", id="label" if extension == "gml" else None)
    )


def test_layout_is_the_fallback_position(tmp_path):
    (tmp_path / "g.gml").write_text(
        "graph [ node [ id 1 graphics [ x 2 y 3 z 0 ] ] node [ id 2 graphics [ x 4 y 5 z 0 ] ]"
        + " edge [ source 1 target 2 ]" * 2
        + " ]"
    )
    graph = erg.read(tmp_path / "g.gml")
    assert (graph.positions.tolist(), graph.edge_count) == ([[2, 3], [4, 5]], 1)


def create_graphml(body):
    return (
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
        '<key id="x" for="node" attr.name="x" attr.type="double"/>'
        f'<graph><node id="a"><data key="x">1</data></node>{body}</graph></graphml>'
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.graphml", create_graphml('<node id="a"/>'), "node number 2: the id 'a' is repeated"),
        (
            "g.graphml",
            create_graphml('<edge source="a" target="b"/>'),
            "target is 'b', which is not a node",
        ),
        ("g.graphml", create_graphml('<node id="b"><data key="x">INF</data></node>'), "'b' is inf"),
        ("g.graphml", "<graphml", "could not be read"),
        ("g.gml", "graph [", "could not be read"),
        ("n.parquet", "id,x", "could not be read"),
        ("n.xlsx", "id,x", "could not be read"),
        ("n.csv.gz", "id,x", "could not be read"),
        ("n.json", "{}", "neither"),
        ("e.txt", "1 2\n", "has no coordinates"),
        ("n.npz", "PK", "a NumPy array file, which is not read.*GeoPackage"),
        ("n.cool", "HDF", "cooler dump"),
        ("n.gt", "gt", "graph-tool"),
        ("n.bin", "\x7fELF\0\0\1", "unknown binary format"),
        ("n.gpkg", "id,x", "could not be read"),
        ("absent.csv", None, "does not exist"),
    ],
)
def test_unusable_files(tmp_path, name, content, message):
    if content:
        (tmp_path / name).write_text(content)
    with pytest.raises(erg.InputError, match=f"{name}.*{message}"):
        erg.read(tmp_path / name)


def test_ambiguous_tables_are_refused(tmp_path):
    for name, table in ("n.csv", NODES), ("a.csv", EDGES), ("b.csv", EDGES):
        table.to_csv(tmp_path / name, index=False)
    with pytest.raises(erg.InputError, match="Several could be the edge table"):
        erg.read(tmp_path)
    (tmp_path / "b.csv").write_text("1,3\n")
    with pytest.raises(erg.InputError, match="one table too many"):
        erg.read(*tmp_path.iterdir())


def test_gml_exponent_without_a_decimal_point(read_files):
    graph = read_files(
        {
            "g.gml": 'graph [ node [ id 1 x 1e+03 label " 2e5" ] node [ id 2 x 5 ] '
            "edge [ source 1 target 2 weight 3e-07 ] ]"
        }
    )
    assert (graph.positions[0, 0], graph.weights[0]) == (1000, 3e-07)
    assert graph.attributes["label"][0] == " 2e5"


def test_graphml_nested_graphs_defaults_and_mixed_direction(read_files, get_edge_weights):
    content = """<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
        <key id="x" for="all" attr.name="x" attr.type="double"><default>7</default></key>
        <key id="w" for="all" attr.name="weight" attr.type="double"><default>2</default></key>
        <graph edgedefault="undirected">
            <node id="a"><data key="x">1</data><graph><node id="b"/>
                <edge id="e" source="a" target="b" directed="true"/></graph></node>
            <edge id="e" source="a" target="b"><data key="w">3</data></edge>
        </graph>
        <graph><node id="c"/><edge source="c" target="b"/></graph></graphml>"""
    with pytest.warns(erg.ErgWarning, match="several graphs"):
        graph = read_files({"g.graphml": content})
    assert graph.positions[:, 0].tolist() == [1, 7, 7]
    assert get_edge_weights(graph) == {("a", "b"): 5, ("b", "c"): 2}


def test_graphml_edge_to_undeclared_node_can_be_dropped(read_files):
    edges = '<edge source="a" target="b"/><edge source="a" target="z"/>'
    content = create_graphml(f'<node id="b"><data key="x">2</data></node>{edges}')
    graph = read_files({"g.graphml": content}, invalid_edges="drop")
    assert (graph.ids.tolist(), graph.edge_count) == (["a", "b"], 1)
    assert graph.origin["input"]["dropped"] == {"unknown endpoint": 1}


def test_gexf_mutual_edges_and_misspelled_viz_namespace(read_files, get_edge_weights):
    nodes = "".join(f'<node id="{n}"><v:position x="{n}" y="5" z="0"/></node>' for n in range(3))
    content = f"""<gexf xmlns="http://www.gexf.net/1.1draft" version="1.1"
        xmlns:v="http:///www.gexf.net/1.1draft/viz"><graph><nodes>{nodes}</nodes><edges>
        <edge source="0" target="1" type="mutual" weight="3"/>
        <edge source="1" target="2" type="directed" weight="4"/>
        <edge source="0" target="2" type="undirected"/></edges></graph></gexf>"""
    graph = read_files({"g.gexf": content})
    assert graph.positions.tolist() == [[0, 5], [1, 5], [2, 5]]
    assert get_edge_weights(graph) == {(0, 1): 3, (1, 2): 4, (0, 2): 1}


@pytest.mark.parametrize(
    ("sections", "expected"),
    [
        ('*Arcs :1 "r"\n1 2 2.5 c Red\n*Edges\n% note\n2 3\n', {(1, 2): 2.5, (2, 3): 1}),
        ("*Edgeslist\n1 2 3\n", {(1, 2): None, (1, 3): None}),
        ("*Matrix\n0 4 0\n0 0 0\n6 0 0\n", {(1, 2): 4, (1, 3): 6}),
    ],
)
def test_pajek(read_files, get_edge_weights, sections, expected):
    vertices = '1 "Old Town" 0.1 0.2 0.5\n2 "Old Town" 0.3 0.4 0.5 box\n3 Pier\t0.5 0.6 0.5\n'
    graph = read_files({"g.net": f"*Network n\n*Vertices 3\n{vertices}{sections}"})
    assert graph.positions.tolist() == [[0.1, 0.2], [0.3, 0.4], [0.5, 0.6]]
    assert graph.attributes["label"].tolist() == ["Old Town", "Old Town", "Pier"]
    assert get_edge_weights(graph) == expected


@pytest.mark.parametrize("name", ["trips.parquet", "trips"])
def test_directory_of_parquet_parts(tmp_path, name):
    (tmp_path / name).mkdir()
    (tmp_path / name / "_SUCCESS").touch()
    for index in range(2):
        EDGES[index : index + 1].to_parquet(tmp_path / name / f"part-{index}.parquet", index=False)
    NODES.to_csv(tmp_path / "stops.csv", index=False)
    assert_expected_graph(erg.read(tmp_path / "stops.csv", tmp_path / name))


def test_dates_at_the_limits_of_their_range(tmp_path):
    columns = {
        "last": pa.array([2_932_896, 0], pa.date32()),
        "beyond": pa.array([2_932_897, -800_000], pa.date32()),
        "zoned": pa.array([253_402_300_799_000, 0], pa.timestamp("ms", "Asia/Tokyo")),
        "exact": pa.array([1, 2], pa.timestamp("ns")),
        "series": pa.array([[1], []], pa.list_(pa.timestamp("ns"))),
    }
    pq.write_table(pa.table({"id": [1, 2], "x": [0, 1]} | columns), tmp_path / "n.parquet")
    with pytest.warns(erg.ErgWarning) as caught:
        graph = erg.read(tmp_path / "n.parquet")
    assert sum("ISO 8601" in str(warning.message) for warning in caught) == 2
    first = graph.attributes.iloc[0]
    assert (str(first["last"]), first["beyond"][:11]) == ("9999-12-31", "10000-01-01")
    assert first["zoned"].startswith("10000-01-01 08:59:59")
    assert first["series"] == [first["exact"]] == [pd.Timestamp(1)]
    erg.write(graph, tmp_path / "g.csv")
    assert (tmp_path / "g.csv").read_text().count("00:00:00.000000001") == 2


def save_workbook(path, rows, stray_cell=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    if stray_cell:
        book.active[stray_cell] = "stray"
    book.save(path)
    return path


def test_oversized_workbook_is_refused_before_loading(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "CalamineWorkbook", None)
    path = save_workbook(tmp_path / "b.xlsx", [["id", "x"], [1, 0]], "CV1000000")
    with pytest.raises(erg.InputError, match=r"row 1,000,000 and column 100; the limit"):
        erg.read(path)
    monkeypatch.setattr(workbook, "MAX_UNCOMPRESSED_BYTES", 1 << 20)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("xl/worksheets/sheet2.xml", " " * (1 << 20))
    with pytest.raises(erg.InputError, match="the limit for a workbook is 1 MiB"):
        erg.read(path)


def test_workbook_row_of_errors_is_not_skipped(tmp_path):
    path = save_workbook(tmp_path / "b.xlsx", [["id", "x"], [1, 0], ["#N/A", "#N/A"]])
    with pytest.raises(erg.InputError, match="row 3: the node has no id"):
        erg.read(path)


def find_shared_files(pattern):
    return sorted(SHARED.glob(pattern)) or pytest.skip(f"No ../shared/{pattern}")


@pytest.mark.parametrize(
    ("pattern", "nodes", "located", "edges", "expected_kind"),
    [
        ("formats/osmnx_nyc.graphml", 46, 46, 73, "sphere"),
        ("formats/gephi_miserables.graphml", 77, 77, 254, "box"),
        ("formats/tinkerpop_air_routes.graphml", 47, 46, 695, "sphere"),
        ("formats/gephi_us_airports.gexf", 235, 235, 1297, "sphere"),
        ("formats/zoo_Geant2012.gml", 40, 37, 61, "sphere"),
        ("formats/zoo_Geant2012.graphml", 40, 37, 61, "sphere"),
        ("formats/neptune_*", 3749, 3504, 32496, "sphere"),
        ("formats/cambridge_*", 39, 39, 49, "sphere"),
        ("formats/neo4j_cities_point.csv", 3, 3, 0, "sphere"),
        ("data/brain_hcp", 400, 400, 7980, "box"),
        ("data/congress_twitter", 440, 440, 9021, "sphere"),
        ("data/hic_chr20", 597, 597, 177540, "box"),
        ("data/openflights", 3214, 3214, 18858, "sphere"),
    ],
)
def test_public_files(pattern, nodes, located, edges, expected_kind):
    graph = erg.read(*find_shared_files(pattern))
    assert (graph.node_count, graph.located.sum(), graph.edge_count) == (nodes, located, edges)
    assert graph.space.kind == expected_kind


@pytest.mark.parametrize("name", ["igraph_village.graphml", "snap_as20graph.txt"])
def test_public_files_without_coordinates(name):
    with pytest.raises(erg.InputError, match="has no coordinates"):
        erg.read(*find_shared_files(f"formats/{name}"))


def test_public_edge_list_with_node_table(read_tables):
    (path,) = find_shared_files("formats/snap_as20graph.txt")
    ids = pd.read_csv(path, sep="\t", comment="#", header=None).stack().unique()
    graph = read_tables(pd.DataFrame({"id": ids, "x": 0}).to_csv(index=False), path.read_bytes())
    assert (graph.node_count, graph.edge_count) == (6474, 12572)
