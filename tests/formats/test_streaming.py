import numpy as np
import pandas as pd
import pytest

import erg_graphdb as erg
from erg_graphdb.errors import InputError
from erg_graphdb.formats import stream, streaming


@pytest.fixture
def input_directory(tmp_path, monkeypatch):
    """Text ids, an unlocated node, and weighted edges that repeat in both directions."""
    monkeypatch.setattr(streaming, "CHUNK_NODE_COUNT", 16)
    rng = np.random.default_rng(0)
    ids = np.array([f"{number:03}" for number in range(100)])
    nodes = pd.DataFrame(rng.random((100, 2)) * 900, columns=["x", "y"]).assign(id=ids, age=7)
    nodes.loc[5, ["x", "y"]] = None
    edges = pd.DataFrame(rng.choice(ids, (3000, 2)), columns=["source", "target"])
    nodes.to_csv(tmp_path / "nodes.csv", index=False)
    edges.assign(weight=rng.random(3000)).to_csv(tmp_path / "edges.csv", index=False)
    return tmp_path


def get_sorted_tables(graph):
    nodes, edges = graph.to_frames()
    edges[["source", "target"]] = np.sort(edges[["source", "target"]].to_numpy(), axis=1)
    return [table.sort_values(list(table), ignore_index=True) for table in (nodes, edges)]


@pytest.mark.parametrize("name", ["g.csv.gz", "g.parquet", "g.graphml"])
def test_stream_equals_read(input_directory, name):
    with stream(input_directory) as graph_stream:
        for rows, chunk in graph_stream:
            assert len(chunk.positions) <= 16
            assert ((rows.start <= chunk.edges[:, 1]) & (chunk.edges[:, 1] < rows.stop)).all()
        erg.write(graph_stream, input_directory / "out" / name)
    expected = erg.read(input_directory)
    assert graph_stream.edge_count == expected.edge_count
    for pair in zip(
        get_sorted_tables(erg.read(input_directory / "out" / name)),
        get_sorted_tables(expected),
        strict=True,
    ):
        pd.testing.assert_frame_equal(*pair, check_exact=True)


def test_invalid_last_row_is_raised_before_the_first_chunk(input_directory):
    with (input_directory / "edges.csv").open("a") as file:
        file.write("001,nobody,1\n")
    with pytest.raises(InputError, match="row 3002: target is 'nobody'"), stream(input_directory):
        pytest.fail("The stream was opened.")


@pytest.mark.parametrize("shape", ["log", "uniform", "directed"])
def test_stream_counts_rows_as_read_does(input_directory, shape):
    edges = pd.read_csv(input_directory / "edges.csv", dtype=str).drop(columns="weight")
    if shape == "uniform":
        edges = pd.concat([edges[edges["source"] < edges["target"]].drop_duplicates()] * 2)
    elif shape == "directed":
        edges = edges.drop_duplicates()
    edges.to_csv(input_directory / "edges.csv", index=False)
    expected = erg.read(input_directory)
    with stream(input_directory) as graph_stream:
        actual = graph_stream.to_graph()
    assert (actual.weights is None, actual.origin) == (shape != "log", expected.origin)
    pd.testing.assert_frame_equal(get_sorted_tables(actual)[1], get_sorted_tables(expected)[1])
