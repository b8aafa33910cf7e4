"""The evidence for territories that span tiles: a sum over the tiles, given the merged labels."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from ...arrays import Floats, Ints
from ...model.evidence import PairSample
from ...model.null_model import fit_null_model
from ..config import SearchConfig
from ..flow_map import FlowMap
from ..level_selection import are_distinct
from ..modularity_search import create_outline
from ..partition import EvidenceScorer, Partition
from .job import TileJob


def score_tile(job: TileJob, stabilities: Sequence[float], *, pairwise: bool) -> Floats:
    """Return the owned nodes' share of the log evidence for each candidate, in nats.

    Args:
        job: Its `labels` hold the candidates, and then the levels on which all are conditioned.
        stabilities: The stability of each candidate.
        pairwise: Whether to fill the entries off the diagonal.

    Returns:
        Shape (candidate_count, candidate_count). The diagonal has each candidate's evidence, and
        entry (i, j) the evidence for candidate i given candidate j.
    """
    assert job.labels is not None
    with job.source.open() as source:
        graph = source.read()
    evidence = np.zeros((len(stabilities), len(stabilities)))
    if not graph.edge_count:
        return evidence
    null_model = fit_null_model(graph, int(np.random.default_rng(job.random_seed).integers(2**30)))[
        0
    ]
    scorer = EvidenceScorer(
        PairSample.from_null_model(null_model, SearchConfig.evidence_entry_count)
    )
    labels = job.labels.reindex(graph.ids[null_model.pair_index.rows], fill_value=-1).to_numpy().T
    candidates = list(map(_create_partition, labels[: len(stabilities)], stabilities, strict=True))
    flow_map = FlowMap.from_pair_index(null_model.pair_index)
    for each in candidates:
        each.outline = cache(partial(create_outline, flow_map, each.labels, each.measure_stability))
    context = [_create_partition(each, 1.0) for each in labels[len(stabilities) :]]
    context = [level for level in context if level.community_count]
    for i, j in np.ndindex(evidence.shape):
        # A tile inside one territory has no border to judge.
        if candidates[i].community_count > 1 and (i == j or pairwise):
            given = [candidates[j]] if i != j and candidates[j].community_count > 1 else []
            evidence[i, j] = scorer.compute_evidence(candidates[i], context + given)
    return evidence * job.tile.node_count / graph.node_count


def select_territories(
    candidates: Sequence[Partition], evidence: Floats, max_count: int, config: SearchConfig
) -> list[Partition]:
    """Return up to `max_count` candidates, each of which has evidence given every better one.

    `evidence` is the sum of `score_tile` over the tiles.
    """
    selected: list[int] = []
    for index in np.argsort(-evidence.diagonal(), kind="stable"):
        is_distinct = all(
            are_distinct(candidates[index], candidates[other], config) for other in selected
        )
        if is_distinct and evidence[index, [index, *selected]].min() >= config.min_log_evidence:
            selected.append(index)
    return [candidates[index] for index in selected[:max_count]]


def _create_partition(labels: Ints, stability: float) -> Partition:
    """Renumber the communities that occur in the tile; −1 stays."""
    values, inverse = np.unique(labels, return_inverse=True)
    return Partition(
        structure="territorial",
        labels=inverse - int(values[0] < 0),
        measure_stability=lambda: stability,
    )
