"""A tiled run: list the nodes, solve a sample, search the tiles, and build the result."""

from dataclasses import replace

import numpy as np
import pandas as pd
lazy from distributed import Client

from ...graph import SpatialGraph
from ...graph.source import GraphSource
from ...result import Result
from ...spatial.common_neighbors import DetectionInput
from .. import memory
from ..assembly import build_result
from ..config import RequestedStructure, SearchConfig
from ..labeling import Labeling
from ..pipeline import StageTimer
from ..seeds import encode_seeds
from ..unlocated import check_locations
from .distant_groups import compute_distant_length
from .in_memory_source import InMemorySource
from .partition import Tile, TilePartitioner
from .runner import TileRunner
from .search import TiledSearch, create_sample_query
from .workers import open_solver

_MIN_SAMPLE_NODES, _MAX_SAMPLE_NODES = 5000, 25_000


def detect_tiled(
    graph: SpatialGraph | GraphSource,
    size: tuple[int, int],
    scheduler: str | Client | None,
    *,
    tile_nodes: int,
    structure: RequestedStructure = "auto",
    communities: int | None = None,
    seed_property: str | None = None,
    random_seed: int = 0,
) -> Result:
    """Run the default method in tiles. `size` is (node_count, edge_count); see `detect`.

    Raises:
        InputError: If `communities` is too large for `structure="intermixed"`.
        TooLargeError: If the node table or the largest tile exceeds the available memory.
        GraphChangedError: If nodes are added, moved or deleted during the run.
    """
    node_count, edge_count = size
    is_in_memory, timer = isinstance(graph, SpatialGraph), StageTimer()
    source: GraphSource = InMemorySource(graph) if isinstance(graph, SpatialGraph) else graph
    # Groups and territories store one label per node, for any number of communities.
    has_beliefs = structure in ("auto", "intermixed")
    has_beliefs &= (communities or 2) <= SearchConfig().get_max_intermixed_count(node_count)
    belief_count = communities if has_beliefs else None
    memory.require_memory(
        memory.estimate_resident_bytes(node_count, belief_count),
        "For any tile_nodes, the client holds the id, position and labels of every node.",
    )
    with open_solver(scheduler) as solve_jobs:
        with timer.time_stage("list", "Listing the nodes"):
            data = DetectionInput.from_graph(
                source.read_nodes((seed_property,) if seed_property else ())
            )
            check_locations(data)
            nodes = data.graph
            seeds, seed_names = encode_seeds(nodes, seed_property, communities)
            partitioner = TilePartitioner.from_positions(nodes.positions, nodes.space)
            tiles = partitioner.build_tiles(tile_nodes)
        if scheduler is None:
            largest = max(tile.node_count for tile in tiles)
            memory.require_memory(
                memory.estimate_peak_bytes(
                    largest, largest * edge_count // node_count, belief_count
                ),
                "Reduce tile_nodes (--tile-nodes). Coincident nodes always share a tile.",
            )
        runner = TileRunner(
            source=source,
            nodes=nodes,
            tiles=tiles,
            halo_boxes=(),
            distant_length=compute_distant_length(nodes),
            solve_jobs=solve_jobs,
            timer=timer,
            seeds=seeds,
            random_seed=random_seed,
        )
        labeling = _infer_labeling(runner, partitioner, tile_nodes, structure, communities)

    result = build_result(
        data,
        labeling,
        seed_names,
        timer,
        structure=structure,
        communities=communities,
        seed_property=seed_property,
        random_seed=random_seed,
        tile_nodes=tile_nodes,
    )
    finding = result.finding
    if labeling.structure == "none" and not communities and not labeling.kernels.empty:
        finding += " Each tile was searched on its own."
    return replace(
        result,
        graph=source.read() if is_in_memory else data.full_graph,
        has_edges=is_in_memory,
        source=None if is_in_memory else source.handle(),
        tile_count=len(tiles),
        finding=finding,
    )


def _infer_labeling(
    runner: TileRunner,
    partitioner: TilePartitioner,
    tile_nodes: int,
    structure: RequestedStructure,
    communities: int | None,
) -> Labeling:
    """Solve a sample, whose edge lengths give the tiles their halos, and then search the tiles."""
    # The hash table of this index is freed before the result is built.
    ids = pd.Index(runner.nodes.ids.array, dtype=runner.nodes.ids.dtype, copy=False)
    runner = replace(runner, nodes=replace(runner.nodes, ids=ids))
    sample_nodes = min(max(tile_nodes, _MIN_SAMPLE_NODES), _MAX_SAMPLE_NODES)
    tile = _select_sample_tile(partitioner.build_tiles(sample_nodes))
    query = create_sample_query(structure, communities, runner.nodes.node_count, tile.node_count)
    sample_runner = replace(runner, tiles=[tile], halo_boxes=[partitioner.get_halo_boxes(tile, 0)])
    (sample,) = sample_runner.solve_tiles("Fitting a sample", query)
    boxes = [partitioner.get_halo_boxes(each, sample.result.halo_width) for each in runner.tiles]
    search = TiledSearch(replace(runner, halo_boxes=boxes), sample.result)
    return search.infer_labeling(structure, communities)


def _select_sample_tile(tiles: list[Tile]) -> Tile:
    """Return the tile of median volume, among those with at least half the median node count."""
    median_count = np.median([tile.node_count for tile in tiles])
    candidates = [tile for tile in tiles if tile.node_count >= median_count / 2]
    candidates.sort(key=lambda tile: np.prod(tile.upper - tile.lower))
    return candidates[len(candidates) // 2]
