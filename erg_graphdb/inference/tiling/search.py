"""The search over structures in tiles: it chooses the passes, and merges their levels."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..block_solver import MAX_ALIGNED_COMMUNITY_COUNT
from ..config import RequestedStructure, SearchConfig
from ..labeling import Labeling
from ..level_selection import sort_levels
from ..partition import Partition
from ..search import keep_strongest_groups
from .group_merge import merge_groups
from .intermixed_merge import merge_intermixed
from .job import TileQuery, TileResult
from .runner import TileRunner
from .scoring import select_territories
from .solved_tiles import SolvedTiles
from .territory_merge import TerritoryMerger

# If more than this fraction of the tiles need consensus, all are solved again with it.
_MAX_UNSTABLE_TILE_FRACTION = 0.25
# The pieces of territories are found at this multiple of the finest level's resolution.
_PIECE_RESOLUTION_FACTOR = 4


def create_sample_query(
    structure: RequestedStructure, count: int | None, node_count: int, sample_node_count: int
) -> TileQuery:
    """Return the query of the sample, which is needed for more than its edges only if intermixed.

    Raises:
        InputError: If `count` intermixed communities exceed the budget for beliefs.
    """
    config = SearchConfig()
    if structure == "intermixed" and count is not None:
        config.check_intermixed_count(count, node_count)
    max_count = config.get_max_intermixed_count(node_count)
    is_feasible = count is None or count <= min(max_count, sample_node_count // 4)
    if structure == "intermixed" or (structure == "auto" and is_feasible):
        return TileQuery(structure=structure, communities=count)
    return TileQuery(structure="intermixed", communities=1)


@dataclass(frozen=True)
class TiledSearch:
    """`sample` is the result of `create_sample_query` on a part of the graph, without a halo."""

    runner: TileRunner
    sample: TileResult
    config: SearchConfig = field(default_factory=SearchConfig)

    def infer_labeling(self, structure: RequestedStructure, count: int | None) -> Labeling:
        """Return what `infer_labeling` returns for a whole graph, with the nodes in row order."""
        if count == 1:
            tiles, levels = self._solve_tiles(TileQuery(structure="intermixed", communities=1)), []
        elif structure == "territorial":
            tiles, partitions = self._search_territories(count)
            levels = self._complete_levels(tiles, partitions)
        elif count is None:
            tiles, levels = self._search_levels(structure)
        else:
            tiles, levels = self._search_count(structure, count)
        if self.runner.seeds is not None and count != 1:
            levels = self._apply_seeds(levels, count)
        first, *others = levels or [tiles.create_labeling(tiles.select_summary("none"))]
        summary = tiles.select_summary(first.structure)
        return replace(
            first,
            fit=summary.fit | first.fit | {"halo": self.sample.halo_width},
            misplaced=tiles.list_misplaced(self.runner.nodes.ids),
            finer_levels=tuple(others),
        )

    @property
    def _min_log_evidence(self) -> float:
        """Each tile's search can gain a little by chance."""
        return self.config.min_log_evidence * len(self.runner.tiles)

    def _solve_tiles(self, query: TileQuery) -> SolvedTiles:
        return self.runner.solve_tiles("Solving the tiles", query)

    def _search_levels(self, structure: RequestedStructure) -> tuple[SolvedTiles, list[Labeling]]:
        """Return each level of `structure` that has evidence."""
        if self._is_sample_representative():
            (count,) = self.sample.intermixed
            tiles, levels = self._solve_intermixed(count)
        else:
            tiles = self._solve_tiles(TileQuery(structure=structure))
            counts = self._select_counts(tiles)
            levels = [self._solve_intermixed(count, tiles)[1][0] for count in counts]
        if structure == "intermixed":
            return tiles, levels
        partitions = self._merge_groups(tiles)
        if _has_local_borders(tiles):
            merger = self._aggregate_territories(tiles)
            candidates = [merger.merge_local_borders(), *merger.search_resolutions()]
            context = [each.labels for each in levels] + [each.labels for each in partitions]
            evidence = self.runner.score_partitions(candidates, context, pairwise=True)
            max_count = max(self.config.max_level_count - len(context), 0)
            partitions += select_territories(candidates, evidence, max_count, self.config)
        return tiles, levels + self._complete_levels(tiles, sort_levels(partitions))

    def _search_count(
        self, structure: RequestedStructure, count: int
    ) -> tuple[SolvedTiles, list[Labeling]]:
        """Return the level that is closest to `count`, and among those has most evidence."""
        levels: list[Labeling] = []
        if structure == "intermixed" or count in self.sample.intermixed:
            tiles, levels = self._solve_intermixed(count)
            has_fit = levels and levels[0].log_evidence > 0 and count <= MAX_ALIGNED_COMMUNITY_COUNT
            if structure == "intermixed" or has_fit:
                return tiles, levels
        tiles = self._solve_tiles(TileQuery(structure=structure))
        partitions = [keep_strongest_groups(level, count) for level in self._merge_groups(tiles)]
        if structure == "auto":
            partitions += self._search_territories(count)[1]
        if _has_local_borders(tiles):
            merger = self._aggregate_territories(tiles)
            partitions.append(merger.merge_local_borders(count))
            self.runner.score_partitions(partitions[-1:])

        def rank_level(level: Labeling) -> tuple[int, float]:
            found_count = int(np.count_nonzero(np.bincount(level.labels + 1)[1:]))
            return abs(found_count - count), -max(level.log_evidence, 0)

        # Without any evidence, the first candidate stays.
        return tiles, sorted(levels + self._complete_levels(tiles, partitions), key=rank_level)[:1]

    def _is_sample_representative(self) -> bool:
        """Return whether the sample is even, has short edges, and has one intermixed level only."""
        sample = self.sample
        if sample.level_count != 1 or not sample.intermixed:
            return False
        retention = 1 - len(sample.cut_arcs) / sample.degrees.sum()
        is_even = not sample.summary.fit["scaled_by_density"]
        return is_even and bool(retention >= self.config.min_window_retention)

    def _select_counts(self, tiles: SolvedTiles) -> list[int]:
        """Return the counts of intermixed communities that most tiles found, or else the best."""
        counts = sorted({count for tile in tiles for count in tile.result.intermixed})
        evidence = {count: _sum_evidence(tiles, count) for count in counts}
        counts = [count for count in counts if evidence[count] >= self._min_log_evidence]
        common_counts = [
            count
            for count in counts
            if 2 * sum(count in tile.result.intermixed for tile in tiles) > len(tiles)
        ]
        return common_counts or sorted(counts, key=evidence.__getitem__)[-1:]

    def _solve_intermixed(
        self, count: int, searched: SolvedTiles | None = None
    ) -> tuple[SolvedTiles, list[Labeling]]:
        """Solve the tiles that have no such level in `searched`, and align them all.

        There is no level if no tile has an edge.
        """
        seeds = self.runner.seeds
        count = count if seeds is None else max(count, int(seeds.max()) + 1)
        reference = _find_level([*(tile.result for tile in searched or ()), self.sample], count)
        # Beyond this count, belief propagation needs a start from the multilevel search.
        is_transferable = reference is not None and count <= MAX_ALIGNED_COMMUNITY_COUNT
        parameters = reference.parameters if reference and is_transferable else None
        query = TileQuery(structure="intermixed", communities=count, parameters=parameters)
        tiles = self.runner.solve_tiles(
            "Solving the tiles", query, searched, lambda tile: count in tile.result.intermixed
        )
        levels = [level for tile in tiles if (level := tile.result.intermixed.get(count))]
        if not levels:
            return tiles, []
        unstable_count = sum(
            bool(each.parameters and each.parameters.needs_consensus) for each in levels
        )
        is_mixed = _MAX_UNSTABLE_TILE_FRACTION * len(levels) < unstable_count < len(levels)
        if is_mixed and searched is None and parameters and not parameters.needs_consensus:
            # The graph is near the threshold, so the stable tiles may be stable by chance.
            parameters = replace(parameters, needs_consensus=True)
            tiles = self._solve_tiles(replace(query, parameters=parameters))

        reference = reference or levels[0]
        with self.runner.timer.time_stage("stitch", "Stitching the tiles"):
            merged = merge_intermixed(tiles, count, reference, self.sample.halo_width, seeds)
        # A tile that starts from given parameters measures neither evidence nor stability.
        if stabilities := [level.stability for level in levels if not np.isnan(level.stability)]:
            log_evidence, stability = _sum_evidence(tiles, count), float(np.mean(stabilities))
        else:
            scale = tiles.node_count / self.sample.owned_count
            log_evidence, stability = reference.log_evidence * scale, reference.stability
        return tiles, [replace(merged, log_evidence=log_evidence, stability=stability)]

    def _merge_groups(self, tiles: SolvedTiles) -> list[Partition]:
        with self.runner.timer.time_stage("stitch", "Merging the groups"):
            levels = merge_groups(self.runner, tiles)
        return [level for level in levels if level.log_evidence >= self._min_log_evidence]

    def _aggregate_territories(self, tiles: SolvedTiles) -> TerritoryMerger:
        """Read again the tiles that found no border, since they have not reported their pieces."""
        query = TileQuery(structure="territorial", communities=1)
        tiles = self.runner.solve_tiles(
            "Aggregating the tiles", query, tiles, lambda tile: tile.result.territories is not None
        )
        return TerritoryMerger.from_tiles(tiles, self.config, self.runner.random_seed)

    def _search_territories(self, count: int | None) -> tuple[SolvedTiles, list[Partition]]:
        """Return the territories of every resolution, or one level of `count` territories."""
        runner = self.runner
        # A resolution is relative to the total flow, of which a tile has a fraction.
        resolution = max(*self.config.resolutions, count or 0) / len(runner.tiles)
        resolutions = (_PIECE_RESOLUTION_FACTOR * resolution,)
        config = replace(self.config, resolutions=resolutions, territory_replicate_count=1)
        tiles = self._solve_tiles(TileQuery(structure="territorial", config=config))
        if not _has_local_borders(tiles):
            return tiles, []
        with runner.timer.time_stage("stitch", "Merging the territories"):
            merger = TerritoryMerger.from_tiles(tiles, self.config, runner.random_seed)
            levels = merger.search_resolutions() if count is None else [merger.search_count(count)]
        runner.score_partitions(levels)
        return tiles, levels

    def _apply_seeds(self, levels: Sequence[Labeling], count: int | None) -> list[Labeling]:
        """Return the one level whose first labels are those of the seeds, if there is one."""
        seeds = self.runner.seeds
        assert seeds is not None
        seeded_count, is_seeded = int(seeds.max()) + 1, seeds >= 0
        level = next((level for level in levels if level.structure != "groups"), None)
        if level is None:
            # Two named communities are the user's claim; one alone needs evidence for a second.
            count = count or seeded_count
            return self._solve_intermixed(count)[1] if count > 1 else []
        if level.structure == "intermixed":
            return [level]
        # A territory takes the most frequent label of its seeds. The last row is for label −1.
        votes = np.zeros((level.labels.max() + 2, seeded_count), np.int32)
        np.add.at(votes, (level.labels[is_seeded], seeds[is_seeded]), 1)
        has_seeds = votes.any(axis=1)
        names = np.where(has_seeds, votes.argmax(axis=1), seeded_count + np.cumsum(~has_seeds) - 1)
        labels = np.where(is_seeded, seeds, np.append(names[:-1], -1)[level.labels])
        return [replace(level, labels=labels, community_log_evidence=None)]

    def _complete_levels(self, tiles: SolvedTiles, levels: Sequence[Partition]) -> list[Labeling]:
        labelings = []
        for level in levels:
            assert level.estimate_confidence is not None
            labelings.append(
                replace(
                    tiles.create_labeling(tiles.select_summary(level.structure)),
                    structure=level.structure,
                    labels=level.labels,
                    marginals=level.estimate_confidence()[:, None],
                    log_evidence=level.log_evidence,
                    stability=level.stability,
                    community_log_evidence=level.community_log_evidence,
                )
            )
        return labelings


def _find_level(results: Sequence[TileResult], count: int) -> Labeling | None:
    """Return the intermixed level of `count` communities that has the most evidence."""
    levels = [result.intermixed[count] for result in results if count in result.intermixed]
    return max(levels, key=lambda level: level.log_evidence, default=None)


def _sum_evidence(tiles: SolvedTiles, count: int) -> float:
    shares = [
        tile.owned_fraction * level.log_evidence
        for tile in tiles
        if (level := tile.result.intermixed.get(count))
    ]
    return float(np.nansum(shares))


def _has_local_borders(tiles: SolvedTiles) -> bool:
    layers = (tile.result.territories for tile in tiles)
    return any(pieces is not None and pieces.confidence is not None for pieces in layers)
