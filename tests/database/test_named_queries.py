from dataclasses import replace

import pandas as pd
import pytest

import erg_graphdb as erg
from erg_graphdb.database import list_named_queries, templates
from erg_graphdb.errors import InputError

# Two triangles, 0 1 2 and 3 4 5; node 2 is also adjacent to 3 and 4, and node 6 has no location.
EDGES = [(0, 1), (0, 2), (1, 2), (3, 4), (3, 5), (4, 5), (2, 3), (2, 4), (5, 6)]


@pytest.fixture
def demo(db, build_result):
    nodes = pd.DataFrame(
        {"id": range(7), "x": [10, 11, 13, 14, 16, 20, None], "y": [10] * 6 + [None]}
    )
    edges = pd.DataFrame(EDGES, columns=["source", "target"])
    graph = erg.SpatialGraph.from_frames(nodes, edges, unlocated="keep")
    stored = db.store(graph, "demo")
    stored.write(
        build_result(graph, community=pd.array([0, 0, 1, 1, 1, 1, None])), {"community": "old"}
    )
    confidence = [0.9, 1.0, 0.5, 0.75, 0.625, 0.875, None]
    stored.write(
        build_result(graph, community=pd.array([0, 0, 0, 1, 1, 1, None]), confidence=confidence)
    )
    return stored


def to_rows(table):
    return table.round(3).values.tolist()


def test_each_query_gives_its_values(db, demo):
    assert to_rows(db.query("members", community=1)) == [[5, 0.875, 0], [3, 0.75, 0], [4, 0.625, 0]]
    assert to_rows(db.query("sizes")) == [[0, 3, 0.8], [1, 3, 0.75]]
    assert to_rows(db.query("links")) == [[0, 0, 3], [0, 1, 2], [1, 1, 3]]
    assert to_rows(db.query("bridges", limit=2)) == [[2, 0, 2, 4, 0.5], [3, 1, 1, 3, 0.333]]
    assert to_rows(db.query("least-certain", limit=2)) == [[2, 0, 0.5, 0], [4, 1, 0.625, 0]]
    assert to_rows(db.query("near", point=[13, 14], distance=5)) == [[0, 3, 4], [1, 2, 4.123]]
    assert to_rows(db.query("cells").fillna(-1)) == [
        [1, 2, False, "too few", -1],
        [0, 3, True, "agrees", 0],
    ]
    assert db.query("cells", good=True)["cell"].tolist() == [0]
    assert to_rows(db.query("compare_runs")) == [[1, 1, 3], [0, 0, 2], [1, 0, 1]]
    assert db.query("sizes", community_property="old")["size"].tolist() == [4, 2]
    assert db.query("why_alike", graph="demo", source=2, target=5).iloc[0].to_dict() == {
        "same_community": False,
        "same_region": True,
        "linked": False,
        "common_neighbours": 2,
        "shared": [3, 4],
        "source_confidence": 0.5,
        "target_confidence": 0.875,
        "source_neighbours": 4,
        "target_neighbours": 3,
        "source_support": 2,
        "target_support": 2,
    }


def test_no_community_is_not_a_community(db, demo, build_result):
    graph = demo.result().graph
    labels = pd.Series([0, 0, -1, -1, 1, 1, None], dtype="Int64")[graph.ids].array
    demo.write(build_result(graph, community=labels))
    assert to_rows(demo.query("sizes")) == [[0, 2, 0.75], [1, 2, 0.75]]
    assert to_rows(demo.query("links")) == [[0, 0, 1], [1, 1, 1]]
    assert demo.query("bridges").empty
    assert demo.query("near", distance=50)["community"].tolist() == [0, 1]
    assert not {2, 3} & set(demo.query("least_certain")["id"])
    assert to_rows(demo.query("compare_runs").fillna(9)) == [[0, 0, 2], [1, 1, 2], [1, 9, 2]]
    pair = demo.query("why_alike", source=2, target=3).iloc[0]
    assert (pair["same_community"], pair["source_support"]) == (False, 0)


def test_queries_over_levels(db, demo, build_result):
    graph = demo.result().graph
    levels = []
    for labels in ([0, 0, 0, 1, 1, 1, None], [0, 0, 1, 1, -1, 2, None]):
        flat = build_result(graph, community=pd.Series(labels, dtype="Int64")[graph.ids].array)
        levels += flat.get_levels()
    demo.write(replace(flat, hierarchy=tuple(levels), level=1))
    sizes = [[0, 0, 3], [0, 1, 3], [1, 0, 2], [1, 1, 2], [1, 2, 1]]
    assert to_rows(demo.query("level_sizes")) == sizes
    assert to_rows(demo.query("level_members", level=1, community=1)) == [[2, [0, 1]], [3, [1, 1]]]
    overlap = [[0, 0, 2], [0, 1, 1], [1, 1, 1], [1, 2, 1], [1, 9, 1]]
    assert to_rows(demo.query("level_overlap").fillna(9)) == overlap
    assert to_rows(demo.query("memberships", id=5)) == [[0, 1], [1, 2]]
    assert to_rows(demo.query("memberships", id=4)) == [[0, 1]]


@pytest.mark.indexes
def test_every_file_runs_unmodified_and_changes_nothing(db, demo, take_snapshot):
    db.query("MATCH (n:demo) SET n.first = n.old, n.second = n.community")
    db.query("CREATE RANGE INDEX erg_demo_range FOR (n:demo) ON (n.location)")
    before = take_snapshot(db)
    files = sorted(templates.QUERY_DIRECTORY.rglob("*.cypher"))
    assert len(files) > 40
    for file in files:
        text = file.read_text("utf-8")
        assert text.startswith("// ")
        table = db.query(text)
        if file.parent.name == "cookbook":
            assert not table.empty
            pd.testing.assert_frame_equal(table, db.query(file.stem))
            pd.testing.assert_frame_equal(table, db.query(demo.cypher(file.stem)))
    assert take_snapshot(db) == before


def test_the_cookbook_follows_an_attachments_names_and_filters(db, build_result):
    db.query("""
        CREATE (west:Tower {lat: 0, lon: 179.5}), (east:Tower {lat: 0, lon: -179.5}),
               (a:User {name: 'a'})-[:AT]->(west), (b:User {name: 'b'})-[:AT]->(east),
               (c:User {name: 'c'})-[:AT]->(east), (a)-[:RANG {s: 9}]->(b), (a)-[:RANG {s: 9}]->(b),
               (b)-[:RANG {s: 9}]->(a), (b)-[:RANG {s: 1}]->(c)""")
    stored = db.attach("phones", relationship_filter="s > 5")
    graph = stored.read()
    stored.write(build_result(graph, community=graph.ids), {"community": "circle"})
    assert (
        to_rows(db.query("links")) == to_rows(db.query(stored.cypher("links"))) == [["a", "b", 1]]
    )
    assert to_rows(db.query("near", point=[0, 179.5], distance=120)) == [
        ["a", 1, 0],
        ["b", 1, 111.32],
        ["c", 1, 111.32],
    ]
    assert db.query("why_alike", source="a", target="b")["linked"].tolist() == [True]
    assert db.query("cells").empty


def test_distance_wraps_on_a_torus(db, build_result):
    nodes = pd.DataFrame({"id": [0, 1], "x": [9.5, 5]})
    graph = erg.SpatialGraph.from_frames(
        nodes, pd.DataFrame({"source": [0], "target": [1]}), period=10
    )
    db.store(graph, "ring").write(build_result(graph))
    assert to_rows(db.query("near", point=[0.5], distance=2)) == [[0, 1, 1]]


def test_invalid_arguments_are_explained(db, demo):
    assert list_named_queries()["bridges"].parameters == {"limit": 20}
    for name, parameters, message in [
        ("size", {}, r"no query 'size'.*sizes"),
        ("bridges", {"limt": 3}, r"no parameter 'limt'.*limit"),
        ("near", {"point": [1, 2, 3]}, "x, y"),
    ]:
        with pytest.raises(InputError, match=message):
            db.query(name, **parameters)
    demo.remove_run(demo.runs()["run"][0])
    with pytest.raises(InputError, match="two runs"):
        db.query("compare_runs")
    db.attach("again", label="demo")
    with pytest.raises(InputError, match="Name the graph"):
        db.query("sizes")
