"""The work on one tile. It depends only on its job, so it can run in any process."""

from dataclasses import dataclass, field, replace
from time import perf_counter

import numpy as np
import pandas as pd

from ... import progress
from ...arrays import Ints
from ...errors import ErgError
from ...graph import SpatialGraph
from ...graph.source import SourceHandle
from ...spatial.common_neighbors import DetectionInput
from ..config import RequestedStructure, SearchConfig
from ..labeling import Labeling
from ..pipeline import StageTimer, infer_labeling
from ..transfer import FittedParameters
from .partition import Tile
from .pieces import GroupPieces, TerritoryPieces
from .tile_graph import TileGraph

# The halo width is this multiple of this quantile of the edge lengths.
_HALO_MULTIPLE, _HALO_QUANTILE = 4.0, 0.9


class GraphChangedError(ErgError):
    """A tile's nodes differ from those that were listed at the start of the run."""

    def __init__(self, message: str = "Nodes were added, moved or deleted during the run.") -> None:
        super().__init__(message)


@dataclass(frozen=True, kw_only=True)
class TileQuery:
    """What to search for in each tile. The fields are the arguments of `infer_labeling`."""

    structure: RequestedStructure
    communities: int | None = None
    parameters: FittedParameters | None = field(default=None, repr=False)
    config: SearchConfig = field(default_factory=SearchConfig, repr=False)


@dataclass(frozen=True, kw_only=True)
class TileJob:
    """One tile, as a worker receives it.

    Attributes:
        source: The tile and its halo.
        tile: The box whose nodes this job owns.
        random_seed: The entropy of the job's random generator.
        distant_length: The length above which an edge can belong to a group that spans the map.
        labels: Known labels in the tile and its halo, as integers indexed by node id: one column of
            seeds for `solve_tile`, and one column per level for `score_tile`.
    """

    source: SourceHandle = field(repr=False)
    tile: Tile
    random_seed: tuple[int, ...]
    distant_length: float
    labels: pd.DataFrame | None = field(repr=False)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TileResult:
    """The result of `solve_tile`. Nodes are in the order of `TileGraph`.

    Attributes:
        ids: The id of each node.
        degrees: Shape (owned_count,).
        cut_arcs: Shape (arc_count, 2). The edges from owned nodes to the halo and beyond.
        distant_arcs: Shape (arc_count, 2). The edges within the halo that exceed `distant_length`.
        cell: One value per owned and halo node.
        summary: The tile's first level, without its arrays and its finer levels.
        level_count: The number of levels that the tile found.
        intermixed: The levels from belief propagation, by their number of communities.
        groups: The levels of groups, by decreasing number of members.
        territories: The finest territories. None if there are none, unless the query asks for them.
        halo_width: The width that this tile's edge lengths suggest, in the unit of the space.
        timings: Seconds per stage.
    """

    ids: pd.Index
    degrees: Ints
    cut_arcs: Ints
    distant_arcs: Ints
    cell: Ints
    summary: Labeling
    level_count: int
    intermixed: dict[int, Labeling]
    groups: tuple[GroupPieces, ...]
    territories: TerritoryPieces | None
    halo_width: float
    timings: dict[str, float]

    @property
    def owned_count(self) -> int:
        return len(self.degrees)

    @property
    def long_arcs(self) -> Ints:
        """The `cut_arcs` that lead beyond the halo."""
        return self.cut_arcs[self.cut_arcs[:, 1] >= len(self.cell)]


def solve_tile(job: TileJob, query: TileQuery) -> TileResult:
    """Read and label one tile; raise `GraphChangedError` if its node count has changed."""
    start_time, timer = perf_counter(), StageTimer()
    with progress.use_listener(None), job.source.open() as source:
        graph = source.read()
        timer.add_seconds("read", perf_counter() - start_time)
        is_owned = job.tile.contains_positions(graph.positions, graph.space)
        if np.count_nonzero(is_owned) != job.tile.node_count:
            raise GraphChangedError
        seeds = None
        if job.labels is not None and len(job.labels):
            seeds = job.labels[0].reindex(graph.ids, fill_value=-1).to_numpy()
        labeling = infer_labeling(
            DetectionInput(graph, graph, source),
            query.communities,
            seeds,
            np.random.default_rng(job.random_seed),
            timer,
            query.parameters,
            structure=query.structure,
            config=query.config,
        )
        order = np.argsort(~is_owned[labeling.rows], kind="stable")
        with timer.time_stage("read", "Reading long edges"):
            rows = labeling.rows[order]
            tile = TileGraph.read_long_edges(source, graph, rows, job.tile.node_count)
        with timer.time_stage("stitch", "Aggregating the tile"):
            return _reduce_tile(tile, labeling, order, query, job.distant_length, timer)


def _reduce_tile(
    tile: TileGraph,
    labeling: Labeling,
    order: Ints,
    query: TileQuery,
    distant_length: float,
    timer: StageTimer,
) -> TileResult:
    """Keep what the client needs of `labeling`; `order` puts its nodes in the order of `tile`."""
    cell, no_nodes = labeling.cell[order].astype(np.int32), np.empty(0, np.int32)
    summary = _select_nodes(labeling, no_nodes, no_nodes)
    levels: list[Labeling] = [labeling, *labeling.finer_levels]
    levels = [_select_nodes(level, order, cell) for level in levels if level.structure != "none"]
    if query.communities is None:
        levels = [_drop_empty_communities(level) for level in levels]
    groups = [
        GroupPieces.from_labeling(tile, level)
        for level in levels
        if level.community_log_evidence is not None and query.communities is None
    ]
    territorial_levels = [level for level in levels if level.structure == "territorial"]
    finest = max(territorial_levels, key=lambda level: level.labels.max(), default=None)
    territories = None
    if query.structure == "territorial" or (finest and query.communities is None):
        territories = TerritoryPieces.from_labeling(tile, finest)
    return TileResult(
        ids=tile.ids,
        degrees=tile.count_degrees(),
        cut_arcs=tile.list_cut_arcs(),
        distant_arcs=tile.list_distant_arcs(distant_length),
        cell=cell,
        summary=summary,
        level_count=len(levels),
        intermixed={
            level.marginals.shape[1]: replace(level, labels=no_nodes)
            for level in levels
            if level.parameters is not None
        },
        groups=tuple(sorted(groups, key=lambda pieces: -pieces.member_count)),
        territories=territories,
        halo_width=_estimate_halo_width(tile.graph),
        timings=timer.timings,
    )


def _select_nodes(level: Labeling, nodes: Ints, cell: Ints) -> Labeling:
    marginals, bound = level.marginals[nodes].astype(np.float32, copy=False), None
    if level.max_confidence is not None:
        bound = level.max_confidence[nodes].astype(np.float32, copy=False)
        if marginals.shape[1] == 1:
            marginals, bound = np.minimum(marginals, bound[:, None]), None
    return replace(
        level,
        rows=np.empty(0, np.int32),
        labels=level.labels[nodes],
        marginals=marginals,
        max_confidence=bound,
        cell=cell,
        finer_levels=(),
    )


def _drop_empty_communities(level: Labeling) -> Labeling:
    """An empty intermixed community would be imposed on the other tiles."""
    if (parameters := level.parameters) is None:
        return level
    used, labels = np.unique(level.labels, return_inverse=True)
    if len(used) < 2:
        return level
    proportions = parameters.proportions[used] / parameters.proportions[used].sum()
    return replace(
        level,
        labels=labels,
        marginals=level.marginals.take(used, axis=1),
        parameters=replace(parameters, proportions=proportions),
    )


def _estimate_halo_width(graph: SpatialGraph) -> float:
    lengths = graph.edge_lengths[graph.edge_lengths > 0]
    return _HALO_MULTIPLE * float(np.quantile(lengths, _HALO_QUANTILE)) if len(lengths) else 0.0
