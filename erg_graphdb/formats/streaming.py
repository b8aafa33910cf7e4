"""Files as a stream of spatially compact chunks, with the edges partitioned on disk."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Unpack

import numpy as np
import pyarrow as pa

from .. import progress
from ..arrays import Ints
from ..graph import discard_uniform_counts, has_repeated_rows, simplify_edges
from ..graph.stream import Chunk, GraphStream
from ..schema.edges import EdgeBatch
from ..schema.table import Options
from .reading import parse_files
lazy from ..spatial.tree import order_by_location

CHUNK_NODE_COUNT = 1 << 17


@contextmanager
def stream(
    *files: str | PathLike[str],
    encoding: str | None = None,
    layers: str | Sequence[str] | None = None,
    **options: Unpack[Options],
) -> Iterator[GraphStream]:
    """As `read`, with an edge list held in temporary files and not in memory.

    The files are validated in full before the stream is yielded.
    """
    with TemporaryDirectory(prefix="erg-edges-") as directory:
        with progress.track_step("Reading the graph"):
            parsed = parse_files(files, encoding, layers, options)
            nodes, node_count = parsed.nodes, len(parsed.nodes.positions)
            # A power of two, so that chunk boundaries are splits of the k-d tree.
            chunk_count = 1 << ((node_count - 1) // CHUNK_NODE_COUNT).bit_length()
            bounds = np.arange(chunk_count + 1) * node_count // chunk_count
            order = np.arange(node_count)
            if chunk_count > 1:
                order = order_by_location(nodes.positions, nodes.space)
            ranks = np.argsort(order).astype(np.int32)
            spill_files = [Path(directory, str(number)) for number in range(chunk_count)]
            for batch in parsed.edge_batches:
                dtype = _spill_batch(batch, ranks, bounds, spill_files)
            pa.default_memory_pool().release_unused()

            counts_rows, is_log = parsed.summary.weighting == "count", parsed.is_counting_requested
            edge_count, extreme_counts = 0, []
            for path in spill_files:
                records = np.fromfile(path, dtype)
                sources, targets = records["endpoints"].T
                weights = records["weight"][:, 0] if dtype["weight"].shape[0] else None
                edges, weights = simplify_edges(sources, targets, weights, count_rows=counts_rows)
                edge_count += len(edges)
                if counts_rows and weights is not None and len(weights):
                    extreme_counts += [weights.min(), weights.max()]
                    is_log = is_log or has_repeated_rows(sources, targets, weights)
                with path.open("wb") as file:
                    np.savez(file, edges=edges, weights=[] if weights is None else weights)
            is_weighted = weights is not None
            if counts_rows:
                is_weighted = (
                    is_log and discard_uniform_counts(np.array(extreme_counts)) is not None
                )
            origin = parsed.create_origin(edge_count, is_weighted)

        def read_chunks() -> Iterator[Chunk]:
            for path, indices in zip(spill_files, np.split(order, bounds[1:-1]), strict=True):
                with np.load(path) as arrays:
                    edges, weights = arrays["edges"], arrays["weights"] if is_weighted else None
                attributes = nodes.attributes.iloc[indices].reset_index(drop=True)
                ids, positions = nodes.index.ids[indices], nodes.positions[indices]
                yield Chunk(ids, positions, attributes, edges, weights)

        yield GraphStream(
            ids=nodes.index.ids[order],
            space=nodes.space,
            columns=list(map(str, nodes.attributes.columns)),
            weighted=is_weighted,
            origin=origin,
            read_chunks=read_chunks,
        )


def _spill_batch(batch: EdgeBatch, ranks: Ints, bounds: Ints, spill_files: list[Path]) -> np.dtype:
    """Append each edge to the file of its later endpoint's chunk, and return the record type."""
    dtype = np.dtype(
        [("endpoints", np.int32, 2), ("weight", float, int(batch.weights is not None))]
    )
    records = np.empty(len(batch.sources), dtype)
    records["endpoints"] = np.column_stack([ranks[batch.sources], ranks[batch.targets]])
    if batch.weights is not None:
        records["weight"][:, 0] = batch.weights
    later_ranks = np.maximum(*records["endpoints"].T)
    order = later_ranks.argsort() if len(spill_files) > 1 else slice(None)
    partitions = np.split(records[order], later_ranks[order].searchsorted(bounds[1:-1]))
    for path, partition in zip(spill_files, partitions, strict=True):
        with path.open("ab") as file:
            file.write(partition.tobytes())
    return dtype
