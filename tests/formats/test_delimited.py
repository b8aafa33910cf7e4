import numpy as np
import pytest

import erg_graphdb as erg
from erg_graphdb.formats import delimited, read_table


@pytest.mark.parametrize(
    "nodes",
    [
        "\ufeffid,x,y\r\n1,0.5,2\r\n2,-1.25,3",
        "id,x,y\r1,0.5,2\r2,-1.25,3\r",
        "ID ;X ;Y \n1;0,5;2\n2;-1,25;3\n;;\n",
        "sep=;\nid;x;y\n1;5e-1;2\n2;-1.25;3\n",
        'Stations,,\n"Two\nlines"\n\nSource,me\nid,x,y\n1,0.5,2\n\n  \n2,-1.25,3\n',
        '"id", "x", "y"\n"1", "0.5", "2"\n"2", "-1.25", "3"\n',
        "y|x|id|\n2|0.5|1|\n3|-1.25|2|\n",
        "# id x y\n  1   0.5\t2\n# a remark\n  2 -1.25 3\n",
        "#id\tx\ty\n1\t0,5\t2\n2\t-1,25\t3\n",
        'id,x,y\n1,"0,5",2\n# 9,9,9\n2,"-1,25",3\n',
        "key:ID(Stop),x:float,y:int\n1,0.5,2\n2,-1.25,3\n",
    ],
)
def test_node_table_dialects(read_tables, nodes):
    graph = read_tables(nodes, "source,target\n1,2\n")
    assert graph.to_frames()[0].to_dict("list") == {"id": [1, 2], "x": [0.5, -1.25], "y": [2, 3]}
    assert graph.edge_count == 1


@pytest.mark.parametrize(
    ("edges", "weights"),
    [
        ("1,2\n2,3\n", None),
        ("# Edges from A to B\n# Nodes: 3\n1\t2\n#end of part one\n2\t3\n", None),
        ("% konect\n1  2 0.5\n\n2 3 4\n", [0.5, 4]),
        ("1;2;0,5\n2;3;4\n", [0.5, 4]),
        ("1 2 1700000000\n2 3 1700000060\n", None),
        ("1 2 20240131\n2 3 20240201\n", None),
        ("1 2 7 1700000000\n2 3 8 1700000060\n", [7, 8]),
        ('"from" "to" "note"\n1 2 "a  b"\n2 3 ""\n', None),
        ("from;to;count\n1;2;1 708\n2;3;2'500,5\n", [1708, 2500.5]),
        ("Flows in May\n\n1,2\n2,3\n", None),
        ("1 2 {}\n2 3 {}\n", None),
        ("u,v\n1.0,2.0\n2,3\n", None),
        (":START_ID(S),:END_ID(S),:TYPE,weight:int\n1,2,R,7\n2,3,R,8\n", [7, 8]),
        ("~id,~from,~to\n9,1,2\n8,2,3\n", None),
    ],
)
def test_edge_table_dialects(read_tables, edges, weights):
    graph = read_tables(edges=edges)
    assert graph.edges.tolist() == [[0, 1], [1, 2]]
    assert weights == (None if graph.weights is None else graph.weights.tolist())


def test_first_edge_that_resembles_a_header(read_tables):
    assert read_tables("id,x\na,0\nb,1\nc,2\n", "a b\nb c\n").edge_count == 2
    assert (
        read_tables("id,x\nsource,0\ntarget,1\nc,2\n", "source,target\nsource,c\n").edge_count == 1
    )
    assert read_tables("id,x\nstart,0\nend,1\nc,2\n", "start,c\nstart,end\n").edge_count == 2


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7"],
        ["NA", "null"],
        ["0x1F", "31"],
        ["1e3", "1000"],
        ["#python", "+1"],
        [2**63 - 1, 2**63 - 2],
        [str(2**63), "1"],
    ],
)
def test_ids_are_not_coerced(read_tables, ids):
    graph = read_tables("id,x\n{},0\n{},1\n".format(*ids), "source,target\n{},{}\n".format(*ids))
    assert (graph.ids.tolist(), graph.edge_count) == (ids, 1)


def test_ids_match_after_unicode_normalization(read_tables):
    graph = read_tables("id,x\nMalmo\u0308,0\nLe\xa0Mans,1\n", "source,target\nMalm\xf6,Le Mans\n")
    assert (graph.ids.tolist(), graph.edge_count) == (["Malmo\u0308", "Le\xa0Mans"], 1)


def test_node_table_determines_id_type(read_tables):
    assert read_tables("id,x\n1,0\n2,1\nb,2\n", "source,target\n1,2\n").ids.tolist() == [
        "1",
        "2",
        "b",
    ]


def test_attribute_types_are_inferred(read_tables):
    text = (
        "id,x,zip,n,share,ok,land,code:string\n1,0,01234,5,0.5,TRUE,NA,1\n2,1,99999,,1,false,,2\n"
    )
    first, second = read_tables(text).attributes.to_dict("records")
    assert first == {"zip": "01234", "n": 5, "share": 0.5, "ok": True, "land": "NA", "code": "1"}
    assert (type(first["n"]), second["n"]) == (int, None)


@pytest.mark.parametrize("marker", ["", "NA", "NaN", "#N/A", "NULL", r"\N"])
def test_missing_coordinates_are_kept_and_reported(read_tables, marker):
    with pytest.warns(erg.ErgWarning, match="no location for 1 of 2 nodes"):
        graph = read_tables(f"id,x,y,age\n1,0,0,5\n2,{marker},{marker},{marker}\n")
    assert graph.located.tolist() == [True, False]
    assert graph.attributes["age"].to_numpy(object, na_value=None).tolist() == [5, None]


@pytest.mark.parametrize(
    ("table", "text", "message"),
    [
        (
            "nodes",
            "Title\n\nid,x,y\n \n1,0,0\n\n2,inf,inf\n",
            "n.csv, row 7: x of node '2' is 'inf'",
        ),
        ("nodes", "id,x,y\n1,0,\n", "n.csv, row 2: y of node '1' is blank"),
        ("nodes", "id,x,y\n1,0,n/a\n", "row 2: y of node '1' is 'n/a'"),
        (
            "nodes",
            "id,x\n1,0\n2,0\n1,5\n",
            "n.csv, row 4: the id 1 is repeated; it is also in row 2",
        ),
        ("nodes", "id,x\n1,0\n2,0,5\n", "row 3: expected 2 fields"),
        ("nodes", 'id,x,name\n1,0,"Open\n2,1,B\n3,2,C\n', "row 2: a quote is not closed"),
        ("nodes", "id,x\n1,0\nTotal,5\n", "row 3: 'Total' is a sum"),
        ("nodes", "id,x,x\n1,0,0\n", "two columns named 'x'"),
        ("nodes", "id,name\n1,a\n", "n.csv has no coordinates"),
        ("nodes", "id,x\n1,\n", "n.csv has no coordinates"),
        ("nodes", "id,x\n", "n.csv has no nodes"),
        ("nodes", "", "n.csv is empty"),
        ("nodes", "id,x\né,0\n".encode("cp1252"), "n.csv is not UTF-8"),
        ("nodes", "id,x\n1,0\n".encode("utf-16"), "n.csv is not UTF-8"),
        ("edges", "source,target\n1,2\n1,9\n", "e.csv, row 3: target is '9', which is not a node"),
        ("edges", "8 9\n1 2\n", "e.csv, row 1: column_1 is '8', which is not a node"),
        ("edges", "1 2 3 4\n2 3 5 6\n", "'column_3', 'column_4' could be the weight"),
        ("edges", 'source,note,target\n1,"a,2\n2,b,3\n1,"c",3\n', "row 2: a quote is not"),
        ("edges", "source,other\n1,2\n", "e.csv has no 'target' column"),
        ("edges", 'source,target,weight\n1,2,"1,200"\n', "row 2: .* decimals or thousands"),
        ("edges", "source;target;weight\n1;2;35\n2;3;1.200\n", "row 3: .* decimals or thousands"),
        ("edges", "source;target;weight\n1;2;1.25\n2;3;0,5\n", "row 3: .* decimal mark"),
    ],
)
def test_errors_name_file_row_and_value(read_tables, table, text, message):
    with pytest.raises(erg.InputError, match=message):
        read_tables(**{table: text})


def test_encoding_and_decimal_options(read_tables):
    for encoding in "cp1252", "utf-16":
        tables = ("id;x\né;1,200\n".encode(encoding), "source;target\n".encode(encoding))
        graph = read_tables(*tables, encoding=encoding, decimal=",")
        assert (graph.ids[0], graph.positions[0, 0]) == ("é", 1.2)


@pytest.mark.parametrize("large_file_size", [0, 1 << 30])
def test_table_of_many_batches(read_tables, monkeypatch, large_file_size):
    monkeypatch.setattr(delimited, "_LARGE_FILE_SIZE", large_file_size)
    monkeypatch.setattr(delimited, "BLOCK_SIZE", 4096)
    values = np.random.default_rng(0).normal(size=2000).tolist()
    text = "Title\nid,x\n" + "".join(f"{index},{value!r}\n" for index, value in enumerate(values))
    graph = read_tables(text + "007,0\n", "source,target\n7,007\n")
    assert (graph.ids[7], graph.edges.tolist()) == ("7", [[7, 2000]])
    assert graph.positions[:-1, 0].tolist() == values
    with pytest.raises(erg.InputError, match="row 2003: x of node 'last'"):
        read_tables(text + "last,?\n")
    with pytest.raises(erg.InputError, match="row 2004: expected 2 fields"):
        read_tables(text + "# remark\n1,2,3\n")
    with pytest.raises(erg.InputError, match="row longer than the limit"):
        read_tables(text + "x" * 10_000 + ",1\n")


@pytest.mark.parametrize("size", [200_000, 3_000_000])
def test_large_multiline_value(read_tables, size):
    note = "a\n" + "b" * size
    graph = read_tables(f'id,x,note\n1,0,"{note}"\n2,1,short\n')
    assert graph.attributes["note"].tolist() == [note, "short"]


@pytest.mark.parametrize("order", [("n.csv", "e.csv"), ("e.csv", "n.csv")])
def test_node_and_edge_tables_without_headers(read_files, get_edge_weights, order):
    contents = {"n.csv": "1,47.38,8.68\n2,47.31,8.41\n3,47.57,8.75\n", "e.csv": "1,2,5\n2,3,6\n"}
    contents = {name: contents[name] for name in order}
    graph = read_files(contents, id="column_1", latitude="column_2", longitude="column_3")
    assert graph.positions[0].tolist() == [47.38, 8.68]
    assert get_edge_weights(graph) == {(1, 2): 5, (2, 3): 6}
    with pytest.raises(erg.InputError, match=r"n\.csv: column_2 .* look like degrees"):
        read_files(contents)


def test_read_table_types_columns_and_keeps_ids(tmp_path):
    (tmp_path / "t.csv").write_text("id,community,note\nNA,1,'=A1\n007,,x\n")
    table = read_table(tmp_path / "t.csv").astype(object)
    rows = table.where(table.notna(), None).to_numpy().tolist()
    assert rows == [["NA", 1, "=A1"], ["007", None, "x"]]
