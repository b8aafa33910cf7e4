import pytest

import erg_graphdb as erg


@pytest.fixture
def read_files(tmp_path):
    """Write each `name: content` of a dictionary to a file, and read the files as a graph."""

    def read_files(contents, **options):
        for name, content in contents.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return erg.read(*(tmp_path / name for name in contents), **options)

    return read_files


@pytest.fixture
def read_tables(read_files):
    """Read a graph from the contents of a node table and an edge table."""

    def read_tables(nodes="id,x\n1,0\n2,1\n3,2\n", edges="source,target\n", **options):
        return read_files({"e.csv": edges, "n.csv": nodes}, **options)

    return read_tables


@pytest.fixture(scope="session")
def get_edge_weights():
    """Return `{(lower id, higher id): weight}`; the weights of an unweighted graph are None."""

    def get_edge_weights(graph):
        edges = graph.to_frames()[1].to_dict("records")
        return {tuple(sorted((e["source"], e["target"]))): e.get("weight") for e in edges}

    return get_edge_weights
