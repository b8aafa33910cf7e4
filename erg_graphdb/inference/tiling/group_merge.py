"""Merging of groups: the multilevel search on the pieces, with the edges between tiles."""

import numpy as np

from ...arrays import Floats, Ints, Mask
from ...graph import simplify_edges
from ...model.group_fit import keep_groups
from ...spatial.sampling import pack_pair_keys
from ..group_membership import MIN_GROUP_SIZE
from ..multilevel import Objective, WeightedGraph, compact_labels, optimize_partition
from ..partition import Partition
from ..regions import split_disconnected
from .distant_groups import DistantGroups, search_distant_groups
from .pieces import INNER_EDGES, LOG_EVIDENCE, MASS, SIZE, GroupPieces
from .runner import TileRunner
from .solved_tiles import SolvedTiles
from .tile_graph import sum_rows

# The log odds that a group explains one of its internal edges, and the prior on its size.
_EDGE_LOG_ODDS, _SIZE_PRIOR = 3.0, 0.4
# One edge cannot pay for naming a member, unless a search found that a group explains it.
_MIN_EDGE_COUNT = 2
# A second round counts the edges to the groups that the first round has made whole.
_ROUND_COUNT = 2
# The confidence of a node whose membership only the aggregated search decides.
_REASSIGNED_CONFIDENCE = 0.5


def merge_groups(runner: TileRunner, tiles: SolvedTiles) -> list[Partition]:
    """Return no, one or two levels, with one label per row; a second overlaps the first."""
    rng = np.random.default_rng(runner.random_seed)
    first = _merge_layer(tiles, 0, None, rng)
    distant = search_distant_groups(runner, tiles, None if first is None else first.labels)
    if distant is not None and (first is None or np.mean(first.labels >= 0) <= 0.5):
        first, distant = _merge_layer(tiles, 0, distant, rng), None
    return [level for level in (first, _merge_layer(tiles, 1, distant, rng)) if level]


def _merge_layer(
    tiles: SolvedTiles, layer: int, distant: DistantGroups | None, rng: np.random.Generator
) -> Partition | None:
    """Merge the groups of index `layer` in each tile with each other, and with `distant`."""
    results = [tile.result for tile in tiles]
    if distant is None and all(len(result.groups) <= layer for result in results):
        return None
    layers = [
        result.groups[layer]
        if layer < len(result.groups)
        else GroupPieces.create_singletons(result.degrees, len(result.cut_arcs))
        for result in results
    ]
    piece = tiles.number_consecutively(each.piece for each in layers)
    totals = np.concatenate([each.totals for each in layers])
    confidence = tiles.gather_values(each.confidence for each in layers)
    arcs = [tile.rows[tile.result.cut_arcs] for tile in tiles]
    is_internal = [each.is_internal for each in layers]
    summaries = [(each.member_count, each.log_evidence, each.stability) for each in layers]
    if distant is not None:
        arcs.append(distant.edges)
        is_internal.append(np.ones(len(distant.edges), bool))
        summaries.append((len(distant.rows), distant.log_evidence, distant.stability))
        confidence[distant.rows] = distant.confidence
        np.add.at(totals[:, LOG_EVIDENCE], piece[distant.rows], distant.evidence_shares)

    group, evidence = _merge_pieces(
        piece, totals, np.concatenate(arcs), np.concatenate(is_internal), rng
    )
    if not len(evidence):
        return None
    confidence[((group >= 0) != (totals[:, LOG_EVIDENCE] > 0))[piece]] = _REASSIGNED_CONFIDENCE
    member_counts, log_evidence, stabilities = np.transpose(summaries)
    stability = float(np.average(stabilities, weights=member_counts))
    territorial_count = sum(each.member_count for each in layers if each.is_territorial)
    return Partition(
        structure="territorial" if 2 * territorial_count > len(piece) else "groups",
        labels=group[piece],
        measure_stability=lambda: stability,
        estimate_confidence=lambda: confidence,
        log_evidence=float(log_evidence.sum()),
        community_log_evidence=evidence,
    )


def _merge_pieces(
    piece: Ints, totals: Floats, arcs: Ints, is_internal: Mask, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Return the group of each piece, or −1, and the log evidence of each group.

    `arcs` are the rows of edges, from one or both endpoints, and `is_internal` says which of them a
    search has placed inside a group.
    """
    edges, internal_edges = (
        piece[simplify_edges(*arcs[mask & (arcs[:, 1] >= 0)].T)[0]] for mask in (True, is_internal)
    )
    edges = edges[np.not_equal(*edges.T)]
    group = np.arange(len(totals), dtype=np.int32)
    for _ in range(_ROUND_COUNT):
        labels = _search_aggregated_graph(totals, edges, group[internal_edges], rng)
        group, edges, totals = labels[group], labels[edges], sum_rows(labels, totals, 0)
        is_merged = np.equal(*edges.T)
        totals[:, INNER_EDGES] += np.bincount(edges[is_merged, 0], minlength=len(totals))
        edges = edges[~is_merged]
    is_kept = (totals[:, SIZE] >= MIN_GROUP_SIZE) & (totals[:, LOG_EVIDENCE] > 0)
    return keep_groups(group, is_kept), totals[is_kept, LOG_EVIDENCE]


def _search_aggregated_graph(
    totals: Floats, edges: Ints, internal_edges: Ints, rng: np.random.Generator
) -> Ints:
    """Maximise the groups' EM bound over unions of pieces; return labels 0, 1, ... per piece."""
    pairs, counts = simplify_edges(*edges.T, count_rows=True)
    assert counts is not None
    is_kept, internal_pairs = counts >= _MIN_EDGE_COUNT, simplify_edges(*internal_edges.T)[0]
    is_kept[pack_pair_keys(pairs).searchsorted(pack_pair_keys(internal_pairs))] = True
    labels, counts = np.arange(len(totals), dtype=np.int32), counts[is_kept]
    if not len(counts):
        return labels
    pieces, pairs = np.unique(pairs[is_kept], return_inverse=True)
    masses = totals[pieces, MASS].astype(float)
    # The bound is tight for the union of two pieces, or for a typical group if that is larger.
    typical_mass = np.average(totals[:, MASS], weights=totals[:, INNER_EDGES] + 1e-9)
    scales = np.maximum(masses[pairs].sum(axis=1), typical_mass)
    gains = counts * (_EDGE_LOG_ODDS + np.log(scales))
    graph = WeightedGraph.from_edges(pairs, gains, masses, counts)
    graph.totals[:, 1:] = totals[pieces][:, [SIZE, INNER_EDGES]]
    unions = optimize_partition(graph, Objective(size_prior=_SIZE_PRIOR), rng)
    labels[pieces] = len(labels) + split_disconnected(unions, pairs)
    return compact_labels(labels)
