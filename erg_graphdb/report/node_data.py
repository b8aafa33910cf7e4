"""The nodes of the report's map, compressed for data.js."""

import base64
import gzip
import json
from typing import Any

import numpy as np
import pandas as pd

from ..analysis.description import compute_strengths, format_node_names
from ..arrays import Floats, Ints
from ..graph import SpatialGraph
from .projection import Projection
from .tables import MAX_TEXT_LENGTH

MAX_NODE_COUNT = 1_200_000
GRID_SIZE = 2**20
"""Coordinates are rounded to this many steps across the map."""
_TRIAL_NODE_COUNT = 20_000


def pack_nodes(
    graph: SpatialGraph,
    projection: Projection,
    rows: Ints,
    columns: dict[str, Ints],
    names: pd.Series | None,
    max_bytes: int,
) -> dict[str, Any]:
    """Compress the nodes in `rows`, or a random sample of them that fits in `max_bytes`.

    `columns` holds non-negative integers, one for each of `rows`. A node that `projection` does
    not draw gets coordinates beyond `GRID_SIZE`.
    """
    strengths = compute_strengths(graph)[rows]
    steps = np.full((graph.node_count, len(projection.axes)), GRID_SIZE + 1)
    steps[projection.rows] = quantize_points(projection, projection.points)
    columns = columns | {f"axis {axis}": values for axis, values in enumerate(steps[rows].T)}
    # Only orders lists of members, so a coarse logarithmic scale is enough.
    columns["strength"] = 255 * np.log1p(1000 * strengths / (strengths.max() or 1)) / np.log(1001)
    ids = graph.ids[rows]
    # Integer ids compress best in order.
    sorted_indices = ids.argsort() if ids.dtype.kind == "i" else np.arange(len(ids))
    text_sources = {"ids": None} if names is None else {"ids": None, "names": names}

    def compress_nodes(sample: Ints) -> dict[str, str]:
        indices = sorted_indices[sample]
        table = np.array([values[indices].astype("<u4") for values in columns.values()])
        # Split into byte planes: the high bytes are nearly constant, and compress well.
        planes = table.view(np.uint8).reshape(len(table), -1, 4).transpose(0, 2, 1)
        blobs = {"table": compress_to_base64(planes.tobytes())}
        for key, source in text_sources.items():
            texts = format_node_names(graph, source, rows[indices])
            blobs[key] = compress_json([text[:MAX_TEXT_LENGTH] for text in texts])
        return blobs

    count = min(len(ids), MAX_NODE_COUNT)
    if count > _TRIAL_NODE_COUNT:
        trial = compress_nodes(np.arange(_TRIAL_NODE_COUNT) + (count - _TRIAL_NODE_COUNT) // 2)
        count = min(count, int(max_bytes * _TRIAL_NODE_COUNT / _count_bytes(trial)))
    order = np.random.default_rng(0).permutation(len(ids))
    while (size := _count_bytes(blobs := compress_nodes(np.sort(order[:count])))) > max_bytes:
        count = int(0.95 * count * max_bytes / size)
    return blobs | {"count": count, "total": len(ids), "columns": list(columns)}


def quantize_points(projection: Projection, points: Floats) -> Ints:
    """Convert map coordinates, on the last axis of `points`, to integer grid steps."""
    low, high = projection.bounds
    return np.rint((points - low) / (high - low) * GRID_SIZE).astype(np.int64)


def compress_json(value: Any) -> str:
    return compress_to_base64(json.dumps(value, separators=(",", ":")).encode())


def compress_to_base64(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, compresslevel=4, mtime=0)).decode()


def _count_bytes(blobs: dict[str, str]) -> int:
    return sum(map(len, blobs.values()))
