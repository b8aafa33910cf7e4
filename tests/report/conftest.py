from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from social_graphs import generate_gravity_table

import erg_graphdb as erg
from erg_graphdb.result import Level


@pytest.fixture(scope="session")
def detected_result():
    return erg.detect(erg.generate(600, erg.Kernels.step(0.9, 0.1), mean_degree=15), communities=2)


@pytest.fixture(scope="session")
def create_result(detected_result):
    """Build a result with chosen positions and labels, by default on a graph with no edges."""

    def create_result(positions, community, *, space=None, ids=None, confidence=1.0, **fields):
        positions = np.asarray(positions, float)
        count, dimension = positions.shape
        ids = pd.RangeIndex(count) if ids is None else pd.Index(ids)
        no_edges = np.empty((2, 0), np.int32)
        graph = erg.SpatialGraph.from_arrays(
            ids, positions, space or erg.Space.box(dimension), *no_edges
        )
        columns = {"community": community, "confidence": confidence, "region": 0, "cell": 0}
        nodes = pd.DataFrame({"id": ids, **columns})
        cells = pd.DataFrame({"cell": [0], "size": count, "good": True, "reason": "agrees"})
        defaults = {"graph": graph, "nodes": nodes, "cells": cells, "hierarchy": ()}
        return replace(detected_result, **defaults | fields)

    return create_result


@pytest.fixture(scope="session")
def layered_result(create_result):
    """Flows among 300 zones. Level 0 is the four quadrants, and level 1 has 130 pairs of zones.

    Zone 7 is named Zürich, and the flow between zones 3 and 200 is far too large.
    """
    graph = generate_gravity_table(300, 1, contrast=6, layout="quadrants")
    quadrants = graph.attributes["planted"]
    names = [f"Zone {index}" if index != 7 else "Zürich" for index in range(300)]
    attributes = pd.DataFrame(
        {"name": names, "side": np.where(quadrants % 2, "east", "west"), "secret": "confidential"}
    )
    weights = np.where((graph.edges == [3, 200]).all(axis=1), 1e6, graph.weights)
    graph = replace(graph, weights=weights, attributes=attributes)
    result = create_result(graph.positions, quadrants, confidence=0.99, graph=graph)
    coarse = Level(
        structure="territorial",
        nodes=result.nodes,
        cells=result.cells,
        finding="Coarse finding.",
        log_evidence=900.0,
        stability=0.98,
    )
    pairs = result.nodes.assign(community=np.where(np.arange(300) < 260, np.arange(300) // 2, -1))
    fine = replace(coarse, structure="groups", nodes=pairs, finding="Fine finding.")
    return replace(result, hierarchy=(coarse, fine)).select_level(0)


@pytest.fixture(scope="session")
def rerun_result(layered_result):
    """Territories with gaps in their numbers. Zones 0 to 11 have labels but no location.

    Zones 0 to 9 are all of community 900.
    """
    graph, is_located = layered_result.graph, np.arange(300) >= 12
    numbers = 3 * ((graph.positions // 14).astype(int) @ [1, 8]) + 5
    numbers[:10], numbers[10:12] = 900, numbers[12]
    nodes = layered_result.nodes.assign(community=numbers).astype(
        {"region": "Int64", "cell": "Int64"}
    )
    nodes.loc[~is_located, ["region", "cell"]] = None
    graph = replace(graph, positions=np.where(is_located[:, None], graph.positions, np.nan))
    return replace(layered_result, graph=graph, nodes=nodes, hierarchy=())
