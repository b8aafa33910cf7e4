"""Groups that span the map, such as fraud rings. No tile holds enough of their edges.

One job searches the graph of the longest edges, as the search in memory does first.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from ... import progress
from ...arrays import Floats, Ints
from ...graph import SpatialGraph, simplify_edges
from ...spatial.common_neighbors import DetectionInput
from ..labeling import Labeling
from ..partition import mark_internal_edges
from ..pipeline import StageTimer, infer_labeling
from .runner import TileRunner
from .solved_tiles import SolvedTiles

# An edge is distant if it is longer than this fraction of all pairs of nodes.
_DISTANT_QUANTILE, _PAIR_SAMPLE_SIZE = 0.1, 2000
# The graph of distant edges is cut down to the size of a tile, or to this many nodes.
_MIN_NODE_LIMIT = 25_000


@dataclass(frozen=True, kw_only=True, eq=False)
class DistantGroups:
    """One level of groups.

    Attributes:
        rows, confidence: Shape (member_count,).
        evidence_shares: Shape (member_count,). Each member's share of its group's log evidence.
        edges: Shape (edge_count, 2). The rows of the distant edges inside the groups.
    """

    rows: Ints
    confidence: Floats
    evidence_shares: Floats
    edges: Ints
    log_evidence: float
    stability: float


def compute_distant_length(nodes: SpatialGraph) -> float:
    """Return the length above which an edge is distant, in the unit of the space."""
    # Hashes of the ids select the same pairs for any order of the rows.
    hashes = pd.Series(pd.util.hash_pandas_object(nodes.ids).to_numpy())
    positions = nodes.positions[hashes.nsmallest(_PAIR_SAMPLE_SIZE).index]
    distances = nodes.space.distance(positions, np.roll(positions, 1, axis=0))
    return float(np.quantile(distances, _DISTANT_QUANTILE))


def search_distant_groups(
    runner: TileRunner, tiles: SolvedTiles, local_labels: Ints | None
) -> DistantGroups | None:
    """Search the distant edges that are not inside a group of `local_labels`, one per row."""
    nodes, arcs = runner.nodes, []
    for tile in tiles:
        long_arcs = tile.rows[tile.result.long_arcs]
        long_arcs = long_arcs[long_arcs[:, 1] >= 0]
        is_distant = nodes.space.distance(*nodes.positions[long_arcs.T]) > runner.distant_length
        arcs += [long_arcs[is_distant], tile.rows[tile.result.distant_arcs]]
    edges = simplify_edges(*np.concatenate(arcs).T)[0]
    if local_labels is not None:
        edges = edges[~mark_internal_edges(edges, local_labels)]
    node_limit = max(_MIN_NODE_LIMIT, *(tile.node_count for tile in runner.tiles))
    rows, edges = _extract_core(edges, node_limit)
    if not len(rows):
        return None
    graph = SpatialGraph.from_arrays(nodes.ids[rows], nodes.positions[rows], nodes.space, *edges.T)
    (level,) = runner.solve_jobs([partial(_search_groups, graph, runner.random_seed)])
    if level.community_log_evidence is None:
        return None
    is_member = level.labels >= 0
    labels = level.labels[is_member]
    return DistantGroups(
        rows=rows[level.rows[is_member]],
        confidence=level.marginals[is_member, 0],
        evidence_shares=(level.community_log_evidence / np.bincount(labels))[labels],
        edges=rows[edges[mark_internal_edges(edges, level.to_row_order(level.labels))]],
        log_evidence=level.log_evidence,
        stability=level.stability,
    )


def _search_groups(graph: SpatialGraph, random_seed: int) -> Labeling:
    data, rng = DetectionInput.from_graph(graph), np.random.default_rng(random_seed)
    with progress.use_listener(None):
        return infer_labeling(data, None, None, rng, StageTimer(), structure="groups")


def _extract_core(edges: Ints, max_node_count: int) -> tuple[Ints, Ints]:
    """Return the nodes and the renumbered edges of the largest k-core that fits, for k ≥ 2."""
    min_degree = 2
    while len(edges):
        degrees = np.bincount(edges.ravel())
        is_kept = np.logical_and(*(degrees >= min_degree)[edges.T])
        if is_kept.all():
            if np.count_nonzero(degrees) <= max_node_count:
                break
            min_degree += 1
        edges = edges[is_kept]
    return np.unique(edges, return_inverse=True)
