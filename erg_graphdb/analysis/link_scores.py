"""Observed against expected weight for pairs of nodes, with p-values."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from operator import call
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..arrays import Floats, Ints
from ..errors import InputError
from ..graph import SpatialGraph
from ..graph.source import SourceHandle
from ..parallel import map_chunks, map_parallel
from ..spatial.common_neighbors import count_common_neighbors
from .link_model import LinkModel, get_link_model, predict_means

_MAX_SOURCE_PAIR_COUNT = 100_000
"""Beyond this, the edges already in memory give the same counts much sooner than Neo4j."""
_PAIRS_PER_CELL = 64
_WORK_PER_PAIR = 20


def score_links(
    graph: SpatialGraph,
    source: SourceHandle | None,
    pairs: pd.DataFrame | ArrayLike | None,
    limit: int | None,
    alternative: str,
    labels: Ints | None = None,
) -> pd.DataFrame:
    """Build the table of `Result.score_links`. `same_community` needs the nodes' `labels`."""
    if alternative not in ("greater", "less"):
        raise InputError(f"alternative must be 'greater' or 'less'; got {alternative!r}.")
    if limit is not None and not (isinstance(limit, Integral) and limit > 0):
        raise InputError(f"limit must be a positive integer; got {limit!r}.")
    endpoints = graph.edges if pairs is None else _find_rows(graph, pairs)
    observed = _get_edge_weights(graph) if pairs is None else _look_up_weights(graph, endpoints)

    def score_pairs() -> tuple[Ints, pd.DataFrame]:
        is_sorted = pairs is None or limit is not None
        return _build_table(graph, endpoints, observed, alternative, limit, is_sorted=is_sorted)

    if limit is None:
        # Counting is fastest in the original order, and overlaps the serial parts of the fit.
        count_all = partial(_count_common_neighbors, graph, source, endpoints)
        tasks: list[Callable[[], Any]] = [count_all, score_pairs]
        counts, (order, table) = map_parallel(call, tasks)
        counts = counts.take(order)
    else:
        order, table = score_pairs()
        counts = _count_common_neighbors(graph, source, endpoints.take(order, axis=0))
    table["common_neighbours"] = counts.astype(np.int64)
    if labels is not None:
        first, second = labels.take(endpoints).T
        table["same_community"] = ((first == second) & (first >= 0)).take(order)
    return table


def find_surprising_links(graph: SpatialGraph, count: int, rows: Ints) -> tuple[Ints, pd.DataFrame]:
    """Return the endpoints and scores of the `count` most surprising edges among located `rows`."""
    is_candidate = np.isin(graph.edges, rows, kind="table").all(axis=1)
    endpoints, observed = graph.edges[is_candidate], _get_edge_weights(graph)[is_candidate]
    order, table = _build_table(graph, endpoints, observed, "greater", count, is_sorted=True)
    return endpoints[order], table


def _build_table(
    graph: SpatialGraph,
    endpoints: Ints,
    observed: Floats,
    alternative: str,
    limit: int | None,
    *,
    is_sorted: bool,
) -> tuple[Ints, pd.DataFrame]:
    """Return the index in `endpoints` of each row, and the table. `limit` needs `is_sorted`."""
    model, is_upper = get_link_model(graph), alternative == "greater"
    expected, log_tails = _score_pairs(model, endpoints, observed, is_upper=is_upper)
    order = argsort_smallest(log_tails, limit) if is_sorted else np.arange(len(endpoints))
    histogram = model.tail_histogram if model and is_upper else None
    selected = np.empty((2, len(order)), endpoints.dtype)
    names = ("distance", "observed", "expected", "ratio", "p_value")
    values = np.empty((len(names), len(order)))

    def fill_rows(start: int, stop: int) -> None:
        indices, columns = order[start:stop], values[:, start:stop]
        selected[:, start:stop] = endpoints.take(indices, axis=0).T
        columns[0] = graph.space.distance(*graph.positions.take(selected[:, start:stop], axis=0))
        columns[1], columns[2] = observed.take(indices), expected.take(indices)
        columns[3] = columns[1] / columns[2]
        tails = np.minimum(np.exp(log_tails.take(indices)), 1)
        columns[4] = tails if histogram is None else histogram.compute_p_values(tails)

    map_chunks(fill_rows, len(order), _WORK_PER_PAIR * len(order))
    ids = dict(zip(("source", "target"), map_parallel(graph.ids.take, selected), strict=True))
    return order, pd.DataFrame(ids | dict(zip(names, values, strict=True)), copy=False)


def _score_pairs(
    model: LinkModel | None, endpoints: Ints, observed: Floats, *, is_upper: bool
) -> Floats:
    """Return rows of expected weight and log tail probability; NaN without a location."""
    scores = np.full((2, len(endpoints)), np.nan)
    if model is None:
        return scores

    def fill_scores(start: int, stop: int) -> None:
        nodes = model.node_of_row.take(endpoints[start:stop])
        located = np.flatnonzero(np.minimum(*nodes.T) >= 0)
        nodes, located = nodes.take(located, axis=0), start + located
        scores[0][located], scores[1][located] = _score_nodes(
            model, nodes, observed.take(located), is_upper=is_upper
        )

    map_chunks(fill_scores, len(endpoints), _WORK_PER_PAIR * len(endpoints))
    return scores


def _score_nodes(
    model: LinkModel, endpoints: Ints, observed: Floats, *, is_upper: bool
) -> tuple[Floats, Floats]:
    bins, is_edge = model.compute_bins(endpoints), observed > 0
    means = predict_means(model.terms, endpoints[:, 0], endpoints[:, 1], bins)
    probabilities, log_tails = -np.expm1(-means), np.zeros(len(bins))
    mean_weights = model.terms.weights.means[:1]
    if model.weights is not None:
        log_means, variances = model.weights.predict_log_means(endpoints, bins, observed)
        mean_weights = model.weights.compute_means(log_means)
        log_tails[is_edge] = model.weights.compute_log_tails(
            log_means[is_edge], variances[is_edge], observed[is_edge], is_upper=is_upper
        )
    log_tails += np.log(probabilities)
    if is_upper:
        log_tails = np.where(is_edge, log_tails, 0)
    else:
        log_tails = np.where(is_edge, np.logaddexp(-means, log_tails), -means)
    return probabilities * mean_weights, log_tails


def argsort_smallest(values: Floats, limit: int | None) -> Ints:
    """Return `np.argsort(values, kind="stable")[:limit]`, several times faster.

    >>> argsort_smallest(np.array([0.5, np.nan, -1, 0.5, -2]), 4).tolist()
    [4, 2, 0, 3]
    """
    if limit is not None and limit < len(values):
        indices = np.flatnonzero(~(values > np.partition(values, limit - 1)[limit - 1]))
        return indices[argsort_smallest(values[indices], None)[:limit]]
    # NumPy sorts integers much faster than it sorts indices, so each key holds a value's high bits
    # and then its index. Adding 0 turns -0.0 into 0.0. The XOR orders the negative values.
    keys, index_mask = (values + 0.0).view(np.int64), (1 << len(values).bit_length()) - 1
    np.bitwise_xor(keys, np.iinfo(np.int64).max, out=keys, where=keys < 0)
    keys &= ~index_mask
    keys |= np.arange(len(values))
    keys.sort()
    keys &= index_mask
    # Only the low bits are still unsorted, and a merge sort is nearly linear on such input.
    return keys.take(np.argsort(values.take(keys), kind="stable"))


def _get_edge_weights(graph: SpatialGraph) -> Floats:
    return np.ones(graph.edge_count) if graph.weights is None else graph.weights


def _look_up_weights(graph: SpatialGraph, endpoints: Ints) -> Floats:
    edge_keys, keys = (
        pairs.min(axis=1).astype(np.int64) << 32 | pairs.max(axis=1)
        for pairs in (graph.edges, endpoints)
    )
    indices = edge_keys.searchsorted(keys)
    is_edge = np.append(edge_keys, -1)[indices] == keys
    return np.where(is_edge, np.append(_get_edge_weights(graph), 0)[indices], 0)


def _find_rows(graph: SpatialGraph, pairs: pd.DataFrame | ArrayLike) -> Ints:
    """Return the graph rows of pairs of node ids, shape (pair_count, 2)."""
    if isinstance(pairs, pd.DataFrame) and {"source", "target"} <= set(pairs):
        pairs = pairs[["source", "target"]]
    ids = np.asarray(pairs, object)
    if ids.size and (ids.ndim != 2 or ids.shape[1] != 2):
        raise InputError(
            "pairs must be a table with the columns source and target, or a sequence of pairs of "
            f"node ids; got shape {ids.shape}."
        )
    ids = pd.Index(ids.ravel().tolist())
    rows = graph.ids.get_indexer(ids)
    if (rows < 0).any():
        # A file or a command line gives as text the ids that the graph holds as numbers.
        texts = graph.ids.map(str)
        rows = np.where(rows < 0, texts.get_indexer(ids.map(str)) if texts.is_unique else -1, rows)
    if (rows < 0).any():
        raise InputError(f"pairs has the id {ids[rows < 0].tolist()[0]!r}, which is not a node.")
    endpoints = rows.astype(np.int32).reshape(-1, 2)
    if (is_loop := endpoints[:, 0] == endpoints[:, 1]).any():
        raise InputError(f"pairs joins the node {ids[::2][is_loop].tolist()[0]!r} to itself.")
    return endpoints


def _count_common_neighbors(
    graph: SpatialGraph, source: SourceHandle | None, endpoints: Ints
) -> Ints:
    if source is None or not 0 < len(endpoints) <= _MAX_SOURCE_PAIR_COUNT:
        return count_common_neighbors(graph, endpoints)
    with source.open() as stored:
        return stored.count_common_neighbors(
            graph, endpoints, np.arange(len(endpoints)) // _PAIRS_PER_CELL
        )
