"""Labels for the nodes without a location, from their links to labelled nodes."""

from dataclasses import replace

import numpy as np
import pandas as pd
lazy from scipy import sparse
lazy from scipy.sparse import csgraph

from ..arrays import Ints
from ..errors import InputError
from ..graph import SpatialGraph
from ..result import NO_COMMUNITY, Level, Result
from ..spatial.common_neighbors import DetectionInput
from .link_classifier import UNLABELLED, Adjacency, Arcs, LinkClassifier, NodeClasses
from .summary import describe_unlocated_nodes


def check_locations(data: DetectionInput) -> None:
    """Raise `InputError` if no node has a location."""
    if data.graph.node_count == 0:
        raise InputError("The graph has no node with a location.")


def label_unlocated_nodes(result: Result, adjacency: Adjacency) -> Result:
    """Give `community`, `confidence` and `region` to unlocated nodes, at every level.

    Those that have a label already, from a seed, keep it. `adjacency` has the links of them all.
    """
    graph = result.graph
    return result.replace_levels(
        _label_level(level, graph, adjacency) for level in result.get_levels()
    )


def _label_level(level: Level, graph: SpatialGraph, adjacency: Adjacency) -> Level:
    classes = NodeClasses.from_level(level)
    region = level.nodes["region"].to_numpy(np.int64, copy=True, na_value=UNLABELLED)
    is_seeded = ~graph.located & (classes.labels != UNLABELLED)
    rows = adjacency.list_rows(classes.labels == UNLABELLED)
    layers, link_counts = _split_into_layers(rows, adjacency.list_arcs(rows), graph.node_count)
    _assign_regions(adjacency, adjacency.list_rows(is_seeded), region)
    if layers:
        classifier = LinkClassifier.fit_level(
            graph, adjacency, classes, link_counts[link_counts > 0]
        )
        for layer in layers:
            # The second pass adds the links within the layer, where the classifier need not
            # extrapolate. A third would count a node's own evidence again, through its neighbours.
            for batch in (layer, layer[link_counts[layer] <= classifier.max_link_count]):
                classes.labels[batch], classes.confidence[batch] = classifier.predict_classes(batch)
            _assign_regions(adjacency, layer, region)

    names = pd.array([*classes.names, NO_COMMUNITY], level.nodes["community"].dtype)
    nodes = level.nodes.assign(
        community=names.take(classes.labels, allow_fill=True),
        confidence=classes.confidence,
        region=pd.arrays.IntegerArray(region, region == UNLABELLED),
    )
    sentence = describe_unlocated_nodes(classes.confidence[rows])
    finding = level.finding if level.structure == "none" else f"{level.finding} {sentence}".rstrip()
    return replace(level, nodes=nodes, finding=finding)


def _split_into_layers(rows: Ints, arcs: Arcs, node_count: int) -> tuple[list[Ints], Ints]:
    """Group `rows` by their distance in links from the other nodes, omitting the unreachable.

    Also returns, with shape (node_count,), the links of each to its own layer and the one before.
    """
    # All the other nodes are contracted to one vertex, which follows those of `rows`.
    root = len(rows)
    vertices = np.full(node_count, root)
    vertices[rows] = np.arange(root)
    targets = vertices[arcs.targets]
    matrix = sparse.csr_array((np.ones(len(targets)), (targets, arcs.sources)), (root + 1,) * 2)
    depths = csgraph.dijkstra(matrix, indices=root, unweighted=True)
    reachable = np.flatnonzero(np.isfinite(depths[:root]))
    reachable = reachable[np.argsort(depths[reachable], kind="stable")]
    layers = np.split(rows[reachable], np.flatnonzero(np.diff(depths[reachable], prepend=0)))[1:]
    is_used = np.isfinite(depths[targets]) & (depths[targets] <= depths[arcs.sources])
    return layers, np.bincount(rows[arcs.sources[is_used]], minlength=node_count)


def _assign_regions(adjacency: Adjacency, rows: Ints, region: Ints) -> None:
    """Set the `region` of each of `rows` to the most frequent one among its neighbours."""
    arcs, stride = adjacency.list_arcs(rows), len(region)
    arcs = arcs.select(region[arcs.targets] != UNLABELLED)
    keys, counts = np.unique(arcs.sources * stride + region[arcs.targets], return_counts=True)
    sources, regions = np.divmod(keys[np.argsort(-counts, kind="stable")], stride)
    sources, first = np.unique(sources, return_index=True)
    region[rows[sources]] = regions[first]
