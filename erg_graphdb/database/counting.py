"""Count common neighbours in Cypher: by cell, by pair, or for all edges by their triangles."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import neo4j
import numpy as np
import pandas as pd
lazy from scipy import sparse
lazy from scipy.sparse import csgraph

from .. import progress
from ..arrays import Ints, Mask
from ..errors import DatabaseError
from .connection import CONNECTION_COUNT, Connection, map_pages
from .graph_schema import GraphSchema
from .values import to_neo4j

_MAX_CELL_SIZE = 64
"""count_cells.cypher encodes its pairs with this base."""
_HUB_DEGREE = 1000
_MAX_LISTING_DEGREE = 40
"""If the lower degree of an edge's endpoints averages more, a list of triangles is too long."""
# The limits of one query, as multiples of the connection's batch size. Queries by pair are large,
# because each one expands again the nodes that its long links lead to.
_CELL_PAIR_LIMIT_FACTOR = 2
_PAIR_LIMIT_FACTOR = 40
_NEIGHBOR_LIMIT_FACTOR = 120


@dataclass(frozen=True)
class CommonNeighborCounter:
    """Counts common neighbours among n nodes. Pairs hold indices into the arrays of length n."""

    connection: Connection
    schema: GraphSchema
    ids: pd.Index
    internal_ids: Ints
    degrees: Ints
    """They only decide the batching, so estimates give the same counts."""
    ignored_edges: Ints
    """Shape (k, 2): edges that are treated as absent."""

    def count(self, pairs: Ints, cells: Ints) -> Ints:
        """Return the number of distinct common neighbours of each of `pairs`, shape (m, 2).

        `cells` has shape (m,), and the pairs of a cell are adjacent. Raises `DatabaseError` if a
        node was deleted or its key changed.
        """
        counts = np.zeros(len(pairs), dtype=np.int64)
        if not len(pairs):
            return counts
        cells = np.concatenate([[0], np.cumsum(cells[1:] != cells[:-1])])
        is_dense = self._find_pairs_in_dense_cells(pairs, cells)
        batches = self._split_evenly(np.flatnonzero(is_dense), _CELL_PAIR_LIMIT_FACTOR)
        batches += self._split_pairs(pairs, np.flatnonzero(~is_dense))

        def count_batch(batch: Ints) -> Ints:
            if is_dense[batch[0]]:
                return self._count_by_cell(pairs[batch], cells[batch])
            return self._count_by_pair(pairs[batch])

        with progress.track_step("Counting common neighbours in Cypher", len(pairs)) as advance:
            for batch, batch_counts in map_pages(count_batch, batches):
                counts[batch] = batch_counts
                advance(len(batch))
        return counts

    def count_edges(self, edges: Ints, cells: Ints) -> Ints:
        """As `count`, if `edges` are exactly the graph's edges that are not ignored."""
        if not len(edges) or self.degrees[edges].min(axis=1).mean() > _MAX_LISTING_DEGREE:
            return self.count(edges, cells)
        node_index = pd.Index(self.internal_ids)
        edge_index = pd.Index(_encode_pairs(*edges.T))
        # The query lists only the neighbours with a higher internal id, so those are the degrees.
        lower = np.where(np.less(*self.internal_ids[edges.T]), *edges.T)
        counter = replace(self, degrees=np.bincount(lower, minlength=len(self.ids)))

        def list_triangles(batch: Ints) -> tuple[Ints, Ints]:
            """Return each triangle's edge in `batch`, and the internal id of its third node."""
            record, order = counter._run_pair_query("pipeline/list_triangles", edges[batch])
            third_ids, offsets = np.divmod(np.array(record["triangles"], np.int64), len(batch))
            return batch[order[offsets]], third_ids

        counts = np.zeros(len(edges), dtype=np.int64)
        batches = counter._split_pairs(edges, np.arange(len(edges)))
        with progress.track_step("Counting common neighbours in Cypher", len(edges)) as advance:
            for batch, (bases, third_ids) in map_pages(list_triangles, batches):
                keys = _encode_pairs(edges[bases].T, node_index.get_indexer(third_ids))
                sides = np.array([bases, *map(edge_index.get_indexer, keys)])
                np.add.at(counts, sides[:, (sides >= 0).all(axis=0)], 1)
                advance(len(batch))
        return counts

    def _find_pairs_in_dense_cells(self, pairs: Ints, cells: Ints) -> Mask:
        """A dense cell is small, has no hub, and at least half of its pairs are requested."""
        member_cells, members, _ = self._list_members(pairs, cells)
        sizes = np.bincount(member_cells)
        hub_counts = np.bincount(member_cells, self.degrees[members] > _HUB_DEGREE)
        is_dense = 4 * np.bincount(cells) >= sizes * (sizes - 1)
        is_dense &= (sizes <= _MAX_CELL_SIZE) & (hub_counts == 0)
        return is_dense[cells] & (pairs[:, 0] != pairs[:, 1])

    def _list_members(self, pairs: Ints, cells: Ints) -> tuple[Ints, Ints, Ints]:
        """Return the distinct (cell, node) combinations, and the pairs as indices into them."""
        indices, codes = pd.factorize((cells[:, None] * len(self.ids) + pairs).ravel())
        return *np.divmod(codes, len(self.ids)), indices.reshape(-1, 2)

    def _count_by_cell(self, pairs: Ints, cells: Ints) -> Ints:
        member_cells, members, member_pairs = self._list_members(pairs, cells)
        starts = np.flatnonzero(np.diff(member_cells, prepend=-1, append=-1))
        record = self._run_count_query("pipeline/count_cells", members, starts=starts.tolist())
        counts = np.zeros(len(members) * _MAX_CELL_SIZE, dtype=np.int64)
        counts[record["pairs"]] = record["counts"]
        lower, upper = np.minimum(*member_pairs.T), np.maximum(*member_pairs.T)
        return counts[lower * _MAX_CELL_SIZE + upper - lower]

    def _count_by_pair(self, pairs: Ints) -> Ints:
        record, order = self._run_pair_query("pipeline/count_pairs", pairs)
        counts = np.empty(len(pairs), dtype=np.int64)
        counts[order] = record["counts"]
        return counts

    def _run_pair_query(self, file: str, pairs: Ints) -> tuple[neo4j.Record, Ints]:
        """Return the query's record, and the order in which it received `pairs`."""
        is_swapped = self.degrees[pairs[:, 0]] > self.degrees[pairs[:, 1]]
        nodes, node_pairs = np.unique(
            np.where(is_swapped[:, None], pairs[:, ::-1], pairs), return_inverse=True
        )
        # Neo4j caches only the last few hashed lists, so the pairs of a hub must be adjacent.
        order = np.argsort(node_pairs[:, 1])
        low_degree, high_degree = node_pairs[order].T.tolist()
        record = self._run_count_query(file, nodes, low_degree=low_degree, high_degree=high_degree)
        return record, order

    def _run_count_query(self, file: str, nodes: Ints, **parameters: Any) -> neo4j.Record:
        parameters["nodes"] = self.internal_ids[nodes].tolist()
        parameters["keys"] = to_neo4j(self.ids[nodes])
        if len(self.ignored_edges):
            indptr, neighbors = self._ignored_neighbors
            bounds = zip(indptr[nodes].tolist(), indptr[nodes + 1].tolist(), strict=True)
            parameters["ignored"] = [neighbors[start:stop].tolist() for start, stop in bounds]
        slots = {"ignored": lambda: None if len(self.ignored_edges) else ""}
        (record,) = self.connection.run_read(self.schema.build_query(file, parameters, slots=slots))
        if record["unchanged"] != len(nodes):
            raise DatabaseError(
                f"Nodes of {self.schema.name!r} were deleted or changed during the run. Try again."
            )
        return record

    @cached_property
    def _ignored_neighbors(self) -> tuple[Ints, Ints]:
        """The ignored edges in CSR form, with internal ids as the column indices."""
        endpoints = self.ignored_edges.ravel()
        indptr = np.concatenate([[0], np.bincount(endpoints, minlength=len(self.ids)).cumsum()])
        return indptr, self.internal_ids[self.ignored_edges[:, ::-1].ravel()[np.argsort(endpoints)]]

    def _split_pairs(self, pairs: Ints, indices: Ints) -> list[Ints]:
        batches = self._split_evenly(indices, _PAIR_LIMIT_FACTOR)
        return [part for batch in batches for part in self._split_by_memory(pairs, batch)]

    def _split_evenly(self, indices: Ints, limit_factor: int) -> list[Ints]:
        """Return equal batches, the same number for each connection."""
        round_size = CONNECTION_COUNT * limit_factor * self.connection.batch_size
        batches = np.array_split(indices, CONNECTION_COUNT * (1 + len(indices) // round_size))
        return [batch for batch in batches if len(batch)]

    def _split_by_memory(self, pairs: Ints, batch: Ints) -> Iterator[Ints]:
        """Halve a batch until the neighbour lists of its nodes fit in the server's memory."""
        degrees = np.sort(self.degrees[pd.unique(pairs[batch].ravel())])
        # Both halves would expand the two largest hubs again, so those are not counted.
        limit = max(_NEIGHBOR_LIMIT_FACTOR * self.connection.batch_size, degrees[-1])
        if degrees[:-2].sum() <= limit:
            yield batch
        else:
            for half in np.array_split(batch, 2):
                yield from self._split_by_memory(pairs, half)


def is_edge_list(pairs: Ints, edges: Ints) -> bool:
    """Return whether `pairs` are `edges`, which are sorted, in any order and direction."""
    return np.array_equal(np.sort(_encode_pairs(*pairs.T)), _encode_pairs(*edges.T))


def _encode_pairs(first: Ints, second: Ints) -> Ints:
    """Return one integer for each unordered pair; it is negative if either node is."""
    return np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second)


def assign_cells(pairs: Ints, node_count: int) -> Ints:
    """Return a cell for each of `pairs`, shape (m, 2): its connected component."""
    shape = (node_count, node_count)
    adjacency = sparse.coo_array((np.ones(len(pairs), dtype=bool), pairs.T), shape=shape)
    return csgraph.connected_components(adjacency, directed=False)[1][pairs[:, 0]]
