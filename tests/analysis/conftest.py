import numpy as np
import pandas as pd
import pytest
from social_graphs import generate_gravity_table, generate_social

import erg_graphdb as erg


@pytest.fixture(scope="session")
def create_result():
    """Build a result with chosen labels, without running a detection."""

    def create_result(graph, labels=0, **fields):
        columns = {"community": labels, "confidence": 1.0, "region": 0, "cell": 0}
        return erg.Result(
            graph,
            pd.DataFrame({"id": graph.ids, **columns}),
            cells=pd.DataFrame(),
            kernels=pd.DataFrame(),
            structure="groups",
            finding="Chosen labels.",
            did_converge=True,
            configuration={},
            **fields,
        )

    return create_result


@pytest.fixture(scope="session")
def flow_table():
    return generate_gravity_table(150, 1)


@pytest.fixture(scope="session")
def sparse_null():
    return generate_social("null", 3000, 1)


@pytest.fixture(scope="session")
def tiny_graph():
    """A weighted triangle a, b, c; d hangs from c; e has no location."""
    nodes = pd.DataFrame(
        {"id": list("abcde"), "x": [0, 3, 0, 9, np.nan], "y": [0, 0, 4, 9, np.nan]}
    )
    edges = pd.DataFrame(
        {"source": list("aabcd"), "target": list("bccde"), "weight": [5, 2, 3, 1, 7]}
    )
    with pytest.warns(erg.ErgWarning, match="no location"):
        return erg.SpatialGraph.from_frames(nodes, edges, unlocated="keep")
