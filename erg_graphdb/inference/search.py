"""The search over structures: it proposes partitions of each kind, and evidence selects levels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..arrays import Ints
from ..model.group_fit import keep_groups
from ..model.groups import GroupModel
from ..parallel import map_runs, run_concurrently
from ..result import Structure
from ..spatial.common_neighbors import count_edge_triangles
from ..spatial.pair_index import PairIndex
from .block_solver import MAX_ALIGNED_COMMUNITY_COUNT
from .config import RequestedStructure
from .group_search import search_groups
from .intermixed_search import IntermixedSearch
from .level_selection import find_best_partition, select_levels, sort_levels
from .partition import EvidenceScorer, Partition, compare_runs, mark_internal_edges
from .patches import PatchClassifier
from .territory_search import TerritorySearch

# Labels with more pieces each are a colouring, whose pieces are arbitrary unions of territories.
_MAX_PIECES_PER_LABEL = 4


@dataclass(frozen=True)
class StructureSearch:
    """Proposes partitions of each structure.

    Attributes:
        count_triangles: Returns the number of common neighbours of each edge of a pair index.
        previous: The structure and labels of each level of an earlier run; −1 is no community.
    """

    intermixed: IntermixedSearch
    count_triangles: Callable[[PairIndex], Ints]
    previous: Sequence[tuple[Structure, Ints]] = ()

    @property
    def scorer(self) -> EvidenceScorer:
        return self.intermixed.scorer

    @cached_property
    def territories(self) -> TerritorySearch:
        search, previous = self.intermixed, self._list_previous("territorial")
        return TerritorySearch(search.null_model, search.config, search.rng.spawn(1)[0], previous)

    @cached_property
    def classifier(self) -> PatchClassifier:
        return PatchClassifier(self.scorer, self.territories, self.intermixed.config)

    def find_levels(self, structure: RequestedStructure, count: int | None) -> list[Partition]:
        """Return the levels of `structure`, or with `count` the one level closest to that count."""
        if count == 1:
            return []
        if self.intermixed.seeds is not None:
            levels = self._score_levels(self._search_seeded(count))
            return [
                replace(level, structure=self.classifier.classify_partition(level).structure)
                for level in levels
            ]
        if count is not None:
            return self._score_levels(self._search_count(structure, count))
        if structure == "territorial":
            return self._score_levels(
                self.territories.modularity.search_resolutions(self.intermixed.config.resolutions)
            )
        if structure != "groups" and (level := self._extend_window_level()):
            return self._score_levels([level])
        search = replace(self, intermixed=self.intermixed.with_best_metric())
        return search._search_structures(structure)

    def _search_structures(self, structure: RequestedStructure) -> list[Partition]:
        rng = self.intermixed.rng.spawn(1)[0]
        if structure == "groups":
            return sort_levels(self._search_groups(rng))
        # Each concurrent task has its own generator, so the order of their draws does not matter.
        territories, work = self.territories, self.intermixed.pair_index.pairs.entry_count
        # Where the tasks run in turn, the last is first: groups leave the least memory in use.
        tasks = (self._solve_coarsest, partial(self._search_groups, rng))
        if structure == "intermixed":
            groups = run_concurrently(work, *tasks)[-1]
            candidates = self._search_intermixed(groups)
        else:
            groups = run_concurrently(work, lambda: territories.sketches, *tasks)[-1]
            searched, solved = run_concurrently(
                work,
                partial(self._search_territories, groups),
                partial(self._search_intermixed, groups),
            )
            candidates = self._combine_candidates(solved, searched, groups)
        levels = select_levels(self.scorer, candidates, groups, self.intermixed.config)
        if structure == "intermixed":
            return [level for level in levels if level.structure == structure]
        for level in groups:
            if np.mean(level.labels >= 0) > 0.5 and self.territories.is_contiguous(level):
                level.structure = "territorial"
        return levels

    def _combine_candidates(
        self,
        solved: Sequence[Partition],
        searched: Sequence[Partition],
        groups: Sequence[Partition],
    ) -> list[Partition]:
        """Return the `solved` partitions as what the map shows, and the `searched` territories."""
        candidates, colorings = [], []
        for partition in solved:
            shown = self.classifier.classify_partition(partition)
            if shown.community_count > _MAX_PIECES_PER_LABEL * partition.community_count:
                colorings.append(partition)
            else:
                candidates.append(shown)
        territories = list(filter(self.territories.is_contiguous, searched))
        if find_best_partition(self.scorer, territories, groups)[0] is None and (
            coloring := find_best_partition(self.scorer, colorings, groups)[0]
        ):
            # Uncertain labels in a few colours are the shortest code for borders. Searched
            # territories that nearly have evidence of their own show them most reproducibly.
            close = [each for each in territories if self._is_close(each, ())]
            territories = close[:1] or [self.territories.convert_partition(coloring)]
            territories[0].outline = lambda: coloring
        return candidates + territories

    def _extend_window_level(self) -> Partition | None:
        """Solve a large graph of short edges directly, if its window has one intermixed level."""
        if not self.intermixed.has_representative_window:
            return None
        # The window is searched on one core, so the others solve the likeliest count meanwhile.
        _, has_distant_groups, levels = run_concurrently(
            0,
            partial(self.intermixed.solve_count, 2),
            self._has_distant_groups,
            self._search_window,
        )
        if [level.structure for level in levels] != ["intermixed"] or has_distant_groups:
            return None
        window, config = self.intermixed.window[0], self.intermixed.config
        if levels[0].log_evidence < config.min_window_evidence * window.pair_index.node_count:
            return None
        level = self.intermixed.search_count(levels[0].community_count)
        return replace(level, measure_stability=lambda: levels[0].stability)

    def _search_window(self) -> list[Partition]:
        window = self.intermixed.window[0]
        search = StructureSearch(window, count_edge_triangles)
        groups = search._search_groups(window.rng)
        candidates = [
            search.classifier.classify_partition(partition)
            for partition in window.search_counts(groups)
        ]
        return select_levels(window.scorer, candidates, groups, window.config)

    def _has_distant_groups(self) -> bool:
        """Return whether edges that a window cannot see close triangles among themselves."""
        null_model = self.intermixed.null_model
        return bool(count_edge_triangles(null_model.pair_index, null_model.mark_long_edges()).any())

    def _list_previous(self, structure: Structure) -> list[Ints]:
        return [labels for each, labels in self.previous if each == structure]

    def _solve_coarsest(self) -> list[Partition]:
        """Do the work that does not depend on the groups; the searches keep its results."""
        level = self.intermixed.solve_count(2)
        self.scorer.compute_evidence(level, threshold=0)
        return [level, self.intermixed.window[0].solve_count(2)]

    def _search_groups(self, rng: np.random.Generator) -> list[Partition]:
        null_model, config = self.intermixed.null_model, self.intermixed.config
        if np.median(null_model.edge_probabilities) > config.max_group_edge_probability:
            return []
        model = GroupModel.from_null_model(null_model, self.count_triangles(null_model.pair_index))
        previous = max(self._list_previous("groups"), key=lambda x: np.sum(x >= 0), default=None)
        return search_groups(model, config, rng, previous)

    def _search_intermixed(self, groups: Sequence[Partition]) -> list[Partition]:
        window, nodes = self.intermixed.window
        # Groups that matter less than two communities would only hide pairs from this search.
        bound = self.scorer.compute_evidence(self.intermixed.solve_count(2), threshold=np.inf)
        groups = groups if sum(layer.log_evidence for layer in groups) > bound / 2 else ()
        # More colours would only be a slow search for territories.
        if window is self.intermixed:
            return window.search_counts(groups, classifier=self.classifier)
        if self.classifier.is_coloring(coarsest := self.intermixed.solve_count(2)):
            return [coarsest]
        context = [replace(layer, labels=layer.labels[nodes]) for layer in groups]
        best = find_best_partition(window.scorer, window.search_counts(context), context)[0]
        # A window cuts the long edges, so the coarsest level is always tried on the whole graph.
        counts = {2, 2 if best is None else min(best.community_count, self.intermixed.max_count)}
        return [
            self.intermixed.search_count(
                max(count, 2), is_thorough=count > MAX_ALIGNED_COMMUNITY_COUNT
            )
            for count in sorted(counts)
        ]

    def _search_territories(self, groups: Sequence[Partition]) -> list[Partition]:
        """Search every resolution only if the borders at one of every three have evidence."""
        resolutions = self.intermixed.config.resolutions
        sketches = self.territories.sketches
        if sketches and not any(self._is_promising(sketch, groups) for sketch in sketches):
            return []
        probes = self.territories.modularity.search_resolutions(resolutions[::3])
        if (
            any(self._is_close(probe, groups) for probe in probes)
            or find_best_partition(self.scorer, probes, groups)[0] is not None
        ):
            others = self.territories.modularity.search_resolutions(
                [each for each in resolutions if each not in resolutions[::3]]
            )
            best = find_best_partition(self.scorer, probes + others, groups)[0] or probes[0]
            return [*sort_levels(probes + others), self.territories.refine_borders(best)]
        # Modularity also cuts where there is no border, and those cuts can outweigh the real ones.
        if self.scorer.compute_gain_ratio(probes[0], groups) > 0:
            return [self.territories.refine_borders(probes[0])]
        return []

    def _is_promising(self, sketch: Partition, groups: Sequence[Partition]) -> bool:
        """On a large graph any misfit of the null model has evidence, so the effect must show."""
        config, edges = self.intermixed.config, self.intermixed.pair_index.edges
        cut_count = np.count_nonzero(~mark_internal_edges(edges, sketch.labels))
        gain = self.scorer.compute_gain(sketch, groups)
        return bool(gain > config.min_gain_per_cut_edge * cut_count)

    def _is_close(self, partition: Partition, context: Sequence[Partition]) -> bool:
        ratio = self.scorer.compute_gain_ratio(partition, context)
        return ratio > self.intermixed.config.close_gain_ratio

    def _search_seeded(self, count: int | None) -> list[Partition]:
        seeds = self.intermixed.seeds
        assert seeds is not None
        min_count = max(int(seeds.max()) + 1, 2)
        if count is not None:
            return [self.intermixed.search_count(count, is_thorough=True)]
        window = self.intermixed.window[0]
        candidates = [self.intermixed.search_count(min_count, is_thorough=True)]
        ladder = window.search_counts(min_count=min_count)
        if window is self.intermixed:
            candidates += ladder[1:]
        elif (best := find_best_partition(window.scorer, ladder, ())[0]) and best is not ladder[0]:
            count = max(min(best.community_count, self.intermixed.max_count), min_count)
            candidates.append(self.intermixed.search_count(count, is_thorough=True))
        best = find_best_partition(self.scorer, candidates, ())[0]
        # Two named communities are the user's claim; one alone needs evidence for a second.
        return [best] if best else candidates[: int(seeds.max() > 0)]

    def _search_count(self, structure: RequestedStructure, count: int) -> list[Partition]:
        """Return the partition that is closest to `count`, and among those has most evidence."""
        if structure == "intermixed":
            return [self._solve_count(count)]
        candidates = []
        if structure == "auto" and count <= self.intermixed.max_count:
            candidates = self._score_levels(
                [self.classifier.classify_partition(self._solve_count(count))]
            )
            level = candidates[0]
            is_met = level.structure == "intermixed" and level.community_count == count
            # An unstable fit still beats other structures that are cut down to this count.
            has_fit = (
                level.log_evidence > 0 or self.scorer.compute_evidence(level, threshold=np.inf) > 0
            )
            if is_met and has_fit and count <= MAX_ALIGNED_COMMUNITY_COUNT:
                return candidates
        if structure != "territorial":
            candidates += [
                keep_strongest_groups(layer, count)
                for layer in self._search_groups(self.intermixed.rng)
            ]
        if structure != "groups":
            candidates.append(self.territories.modularity.search_count(count))
        # Without any evidence, the first candidate stays.
        return sorted(
            self._score_levels(candidates),
            key=lambda each: (abs(each.community_count - count), -max(each.log_evidence, 0)),
        )[:1]

    def _solve_count(self, count: int) -> Partition:
        """Solve for `count` intermixed communities; a large graph is repeated on its window."""
        self.intermixed.config.check_intermixed_count(count, self.intermixed.pair_index.node_count)
        level = self.intermixed.search_count(count, is_thorough=True)
        if not self.intermixed.has_representative_window or count > MAX_ALIGNED_COMMUNITY_COUNT:
            return level
        window, nodes = self.intermixed.window
        edges, labels = window.pair_index.edges, level.labels[nodes]
        return replace(
            level,
            measure_stability=lambda: compare_runs(
                edges, labels, window.search_count(count).labels
            ),
        )

    def _score_levels(self, levels: list[Partition]) -> list[Partition]:
        unscored = [level for level in levels if np.isnan(level.log_evidence)]
        work = self.intermixed.pair_index.pairs.entry_count
        scores = map_runs(self.scorer.compute_evidence, unscored, work)
        for level, log_evidence in zip(unscored, scores, strict=True):
            level.log_evidence = log_evidence
        return levels


def keep_strongest_groups(layer: Partition, count: int) -> Partition:
    evidence = layer.community_log_evidence
    assert evidence is not None
    is_kept = np.argsort(np.argsort(-evidence, kind="stable")) < count
    labels = keep_groups(layer.labels, is_kept)
    log_evidence = layer.log_evidence * evidence[is_kept].sum() / evidence.sum()
    return replace(
        layer, labels=labels, log_evidence=log_evidence, community_log_evidence=evidence[is_kept]
    )
