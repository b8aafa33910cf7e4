"""Memory estimates, and the choice of tiling that follows from them.

Tiling changes the labels, so it depends only on the graph's size and the options. Available memory
decides only whether a run is refused.
"""

from pathlib import Path

import psutil

from ..errors import TooLargeError
from .config import SearchConfig

# Measured peaks of the most demanding graphs. An edge includes its share of the non-edges.
_BYTES_PER_NODE, _BYTES_PER_BELIEF, _BYTES_PER_EDGE = 1100, 24, 220
# Smaller graphs are solved several times at once, within this allowance.
_MAX_CONCURRENT_BYTES, _CONCURRENT_BYTES_PER_EDGE = 200 * 2**20, 2000
# The client of a tiled run holds the id, position and labels of every node.
_RESIDENT_BYTES_PER_NODE, _RESIDENT_BYTES_PER_BELIEF = 400, 8
MAX_UNTILED_BYTES = 8 * 2**30
# Without its halo, and at the graph's mean degree.
_MAX_TILE_BYTES = 2**30
MIN_TILE_NODES = 100
_MIN_DEFAULT_TILE_NODES, _MAX_DEFAULT_TILE_NODES = 1000, 250_000
_CGROUP_LIMIT_PATH = Path("/sys/fs/cgroup/memory.max")


def estimate_peak_bytes(node_count: int, edge_count: int, communities: int | None = None) -> int:
    """Return an upper bound on the memory of an untiled run; `communities` defaults to 2."""
    # Beyond the budget for beliefs, only searches that store one label per node are run.
    has_beliefs = node_count * (communities or 2) <= SearchConfig.max_belief_count
    bytes_per_node = _BYTES_PER_NODE + _BYTES_PER_BELIEF * (
        communities if communities and has_beliefs else 2
    )
    concurrent_bytes = min(_CONCURRENT_BYTES_PER_EDGE * edge_count, _MAX_CONCURRENT_BYTES)
    return concurrent_bytes + bytes_per_node * node_count + _BYTES_PER_EDGE * edge_count


def estimate_resident_bytes(node_count: int, communities: int | None = None) -> int:
    """Estimate the memory that a tiled run needs in addition to that of one tile."""
    return (_RESIDENT_BYTES_PER_NODE + _RESIDENT_BYTES_PER_BELIEF * (communities or 2)) * node_count


def choose_tile_nodes(node_count: int, edge_count: int, communities: int | None = None) -> int:
    """Return the default `tile_nodes`: 250,000, or fewer if such a tile would exceed 1 GiB."""
    peak_bytes = max(estimate_peak_bytes(node_count, edge_count, communities), 1)
    tile_nodes = _MAX_TILE_BYTES * node_count // peak_bytes
    return min(max(tile_nodes, _MIN_DEFAULT_TILE_NODES), _MAX_DEFAULT_TILE_NODES)


def get_available_bytes() -> int:
    """Return the free memory, within the container's limit if there is one."""
    free = psutil.virtual_memory().available
    limit = _CGROUP_LIMIT_PATH.read_text().strip() if _CGROUP_LIMIT_PATH.exists() else "max"
    return free if limit == "max" else min(free, int(limit) - psutil.Process().memory_info().rss)


def fits_in_memory(node_count: int, edge_count: int, communities: int | None = None) -> bool:
    """Return whether an untiled run fits in the memory that is available now."""
    return estimate_peak_bytes(node_count, edge_count, communities) <= get_available_bytes()


def require_memory(required_bytes: int, advice: str) -> None:
    """Raise `TooLargeError`, ending in `advice`, unless `required_bytes` are available."""
    if required_bytes > (available_bytes := get_available_bytes()):
        raise TooLargeError(
            f"This run needs about {required_bytes / 2**30:.1f} GiB of memory, and "
            f"{available_bytes / 2**30:.1f} GiB is available. {advice}"
        )
