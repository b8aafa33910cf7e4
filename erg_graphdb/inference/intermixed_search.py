"""The search for intermixed communities: belief propagation from several initialisations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..arrays import Ints
from ..model.block_model import BlockModel
from ..model.evidence import PairSample
from ..model.null_model import select_metric
from ..model.prior import PartitionPrior
from ..model.triangles import TriangleStatistic
from ..parallel import map_runs
from ..spatial.pair_index import PairIndex
from .assignment import solve_assignments
from .block_solver import (
    MAX_ALIGNED_COMMUNITY_COUNT,
    refine_solution,
    run_restart,
    solve_multiscale,
)
from .cells import create_random_beliefs, initialize_cell_beliefs
from .config import SearchConfig
from .partition import EvidenceScorer, Partition, compare_runs, mark_internal_edges
from .patches import PatchClassifier
from .planted_search import MAP_COUPLING, create_initial_model, search_planted_partition
from .solution import Solution

# The smallest community over the largest, and the most that sizes alone spread the degrees.
_UNBALANCED_SIZE_RATIO, _MAX_DEGREE_SPREAD_OF_SIZES = 0.2, 0.6
# Below this z-score, the triangles' estimate of the contrast is mostly noise.
_MIN_TRIANGLE_Z_SCORE = 4.0
# The fraction of pairs within communities, and the map coupling, of each multilevel start.
_PLANTED_STARTS = ((0.3, 0.0), (0.4, MAP_COUPLING))
# Two runs share no structure below the first kappa, and are the same optimum above the last.
_MIN_REPRODUCED, _MIN_SIMILAR, _MIN_EQUIVALENT = 0.3, 0.95, 0.98
_PREVIOUS_CONFIDENCE = 0.8


@dataclass(frozen=True)
class IntermixedSearch:
    """`seeds` are known labels, and `previous` those of an earlier run; −1 is neither."""

    null_model: BlockModel
    triangles: TriangleStatistic
    seeds: Ints | None
    config: SearchConfig
    rng: np.random.Generator
    previous: Ints | None = None

    @property
    def pair_index(self) -> PairIndex:
        return self.null_model.pair_index

    def with_best_metric(self) -> Self:
        """Return the search on `select_metric`; if that is distance, it keeps its solutions."""
        search = replace(self, null_model=select_metric(self.null_model))
        if search.pair_index.pairs is self.pair_index.pairs:
            search._first_solutions.update(self._first_solutions)
        return search

    @cached_property
    def scorer(self) -> EvidenceScorer:
        return EvidenceScorer(
            PairSample.from_null_model(self.null_model, self.config.evidence_entry_count)
        )

    @cached_property
    def window(self) -> tuple[Self, slice]:
        """The search on a well-linked branch that holds most of its edges, and its nodes."""
        pair_index = self.pair_index
        part_count = (
            1 << ((pair_index.node_count - 1) // self.config.window_node_count).bit_length()
        )
        part_count = min(part_count, pair_index.count_branches(self.config.min_window_share))
        if part_count <= 1 + pair_index.has_uneven_density:
            return self, slice(0, pair_index.node_count)
        bounds = np.arange(part_count + 1) * pair_index.node_count // part_count
        edge_counts = np.diff(pair_index.edges[:, 0].searchsorted(bounds))
        linked = np.flatnonzero(edge_counts)
        part = linked[np.argsort(edge_counts[linked], kind="stable")[len(linked) * 3 // 4]]
        window = pair_index.extract_window(
            bounds[part], bounds[part + 1], int(self.rng.integers(2**30))
        )
        if window is None:
            return self, slice(0, pair_index.node_count)
        triangles = replace(self.triangles, endpoints=self.triangles.endpoints[:0])
        nodes = slice(bounds[part], bounds[part + 1])
        search = replace(
            self,
            null_model=BlockModel.fit_null(window),
            triangles=triangles,
            seeds=None,
            rng=self.rng.spawn(1)[0],
            previous=None if self.previous is None else self.previous[nodes],
        )
        return search, nodes

    @cached_property
    def has_representative_window(self) -> bool:
        """Whether the graph is large and even, and its window holds most edges of its nodes."""
        if self.pair_index.has_uneven_density or self.window[0] is self:
            return False
        window, nodes = self.window
        edges = self.pair_index.edges
        stub_count = np.count_nonzero((edges >= nodes.start) & (edges < nodes.stop))
        return bool(
            2 * len(window.pair_index.edges) >= self.config.min_window_retention * stub_count
        )

    @property
    def max_count(self) -> int:
        """The largest number of communities whose beliefs fit in the budget."""
        return self.config.get_max_intermixed_count(self.pair_index.node_count)

    def search_counts(
        self,
        context: Sequence[Partition] = (),
        min_count: int = 2,
        classifier: PatchClassifier | None = None,
    ) -> list[Partition]:
        """Solve for `min_count`, `min_count` + 1, ... communities, while the evidence rises.

        Once some count has evidence, an unstable count does not end the search, but a colouring
        of territories does, if there is a `classifier` to recognise it.
        """
        candidates: list[Partition] = []
        max_count = max(
            min(MAX_ALIGNED_COMMUNITY_COUNT, self.pair_index.node_count // 4), min_count
        )
        threshold, has_evidence = -np.inf, False
        for count in range(min_count, max_count + 1):
            candidate = self.solve_count(count)
            # Restarts repair a part of the map at most, so a count that is far behind gets none.
            bound = self.scorer.compute_evidence(candidate, context, np.inf)
            is_promising = bound > min(threshold, threshold / 2)
            if is_promising and not (classifier and classifier.is_short_ranged(candidate)):
                candidate = self.search_count(count)
            bound = self.scorer.compute_evidence(candidate, context, np.inf)
            evidence = (
                bound
                if has_evidence
                else self.scorer.compute_evidence(candidate, context, threshold)
            )
            if evidence <= threshold:
                candidates[-1].rivals = [candidate]
                return candidates
            candidates.append(candidate)
            if classifier and classifier.is_coloring(candidate):
                return candidates
            assert candidate.solution is not None
            work = count * self.pair_index.pairs.entry_count
            if not can_align(candidate.solution) and work > self.config.max_patch_search_work:
                return candidates
            has_evidence |= evidence > 0
            threshold = bound if has_evidence else evidence
            threshold += self.config.evidence_tolerance * abs(threshold)
        return [
            *candidates,
            self._solve_planted(min_count, self.max_count, *_PLANTED_STARTS[0], self.rng),
        ]

    def solve_count(self, count: int) -> Partition:
        """Return the solution for `count` communities from the first initialisation."""
        if count not in self._first_solutions:
            is_warm = self.previous is not None and self.previous.max() + 1 == count
            solution = self._solve_previous(count) if is_warm else self._solve_balanced(count)
            self._first_solutions[count] = self._create_partition(solution)
        return self._first_solutions[count]

    @cached_property
    def _first_solutions(self) -> dict[int, Partition]:
        return {}

    def search_count(self, count: int, *, is_thorough: bool = False) -> Partition:
        """Return the best of the initialisations for `count` communities.

        Further ones are tried if the first is unstable, and multilevel ones if `is_thorough` too.
        """
        candidates = [self.solve_count(count)]
        first = candidates[0].solution
        assert first is not None
        is_unstable = first.unstable_fraction > self.config.max_unstable_fraction
        # Members of a large community have more edges, and the degree factors hide that.
        factor_spread = (
            self.null_model.degree_factors.std() if self.null_model.factor_cost else np.inf
        )
        if is_unstable and factor_spread < _MAX_DEGREE_SPREAD_OF_SIZES:
            unbalanced = self._solve_unbalanced(count)
            # If it does not cure the instability, its small label only marks a kind of node.
            if unbalanced.unstable_fraction < first.unstable_fraction / 2:
                candidates.append(self._create_partition(unbalanced))
        # A whole city or a hub's neighbours can freeze with swapped labels, unseen by alignment.
        is_small = self.pair_index.node_count <= self.config.window_node_count
        has_cities = not is_small and self.pair_index.has_uneven_density
        has_shared_positions = self.scorer.sample.resolved_pairs is not None
        if (
            count <= MAX_ALIGNED_COMMUNITY_COUNT
            and (has_cities or has_shared_positions or (is_small and self.null_model.factor_cost))
            and not first.is_unaligned
            and candidates[0].stability > _MIN_REPRODUCED
            and (is_small or first.unreproduced_fraction > self.config.max_unreproduced_fraction)
        ):
            affordable = self.config.restart_work // (self.pair_index.pairs.entry_count * count**2)
            restarts = map_runs(
                lambda rng: self._solve_independently(first, rng),
                self.rng.spawn(int(np.clip(affordable, *self.config.restart_counts))),
                self.pair_index.pairs.entry_count,
            )
            candidates += map(self._create_partition, restarts)
        if not can_align(first) or is_small or is_unstable:
            starts = _PLANTED_STARTS[: 1 + is_small] if is_thorough else ()
            runs = zip(starts, self.rng.spawn(len(starts)), strict=True)
            candidates += map_runs(
                lambda run: self._solve_planted(count, count, *run[0], run[1]),
                runs,
                self.pair_index.pairs.entry_count,
            )
        return candidates[0] if len(candidates) == 1 else self._choose_run(candidates)

    def _choose_run(self, runs: Sequence[Partition]) -> Partition:
        """Return the best of `runs`, with the labels of those that tie as its replicates.

        Inside sites, runs fit different unmodelled structure, so the edges between sites decide.
        """
        bounds = np.array([self.scorer.compute_evidence(run, threshold=np.inf) for run in runs])
        limit = bounds.max() - self.config.evidence_tolerance * abs(bounds.max())
        ties = [run for run, bound in zip(runs, bounds, strict=True) if bound >= limit]
        best = runs[int(bounds.argmax())]
        if self.scorer.sample.resolved_pairs is not None:
            edges = self.pair_index.edges
            edges = edges[np.not_equal(*self.pair_index.sites.take(edges).T)]
            best = max(ties, key=lambda run: mark_internal_edges(edges, run.labels).mean())
        best.replicates = [run.labels for run in ties]
        # The stability's own restart can miss a detail that the other runs have reproduced.
        if (solution := best.solution) and len(ties) > 1 and best.stability > _MIN_SIMILAR:
            others = [run.solution for run in ties if run is not best and run.solution]
            solution.unreproduced_fraction = min(
                solution.unreproduced_fraction,
                *(solution.measure_disagreement(other) for other in others),
            )
        return best

    def solve_from_model(self, model: BlockModel, prior: PartitionPrior) -> Solution:
        """Solve from these parameters, with the counted cells' labels as the first beliefs."""
        count, ratios = len(prior.proportions), model.compute_likelihood_ratios()
        marginals = create_random_beliefs(self.pair_index.node_count, count, self.rng)
        if len(self.triangles.endpoints):
            marginals = initialize_cell_beliefs(self.triangles, ratios, marginals)
        solution = Solution.from_marginals(model, prior, marginals, ratios)
        if count > MAX_ALIGNED_COMMUNITY_COUNT:
            return _refine_once(solution)
        return refine_solution(solve_multiscale(solution), self.rng)

    def _solve_balanced(self, count: int) -> Solution:
        contrast = self.triangles.estimate_contrast(count)
        if self.triangles.z_score < _MIN_TRIANGLE_Z_SCORE:
            # Below the Kesten–Stigum threshold, beliefs would stay uniform.
            threshold = count * np.sqrt(self.pair_index.node_count / len(self.pair_index.edges) / 2)
            contrast = max(contrast, 1.2 * threshold)
        model = self.null_model.with_contrast(
            contrast, 1 / count, 1.0 if self.triangles.by_weight else 0.3
        )
        return self.solve_from_model(model, PartitionPrior.create_uniform(count, self.seeds))

    def _solve_previous(self, count: int) -> Solution:
        assert self.previous is not None
        marginals = create_random_beliefs(self.pair_index.node_count, count, self.rng)
        known = np.flatnonzero(self.previous >= 0)
        marginals[known] = (1 - _PREVIOUS_CONFIDENCE) / count
        marginals[known, self.previous[known]] += _PREVIOUS_CONFIDENCE
        prior = PartitionPrior.create_uniform(count, self.seeds)
        prior = prior.fit_parameters(self.pair_index, marginals)
        model = create_initial_model(self.null_model, float(prior.proportions @ prior.proportions))
        solution = Solution.from_marginals(model, prior, marginals)
        solution.propagate_beliefs(2)
        solution.fit_parameters()
        return _refine_from_labels(solution, self.rng)

    def _solve_unbalanced(self, count: int) -> Solution:
        proportions = _UNBALANCED_SIZE_RATIO ** (np.arange(count) / (count - 1))
        proportions /= proportions.sum()
        model = create_initial_model(
            self.null_model.without_degree_correction(), float(proportions @ proportions)
        )
        return self.solve_from_model(model, PartitionPrior(proportions, self.seeds))

    def _solve_planted(
        self,
        min_count: int,
        max_count: int,
        within_fraction: float,
        map_coupling: float,
        rng: np.random.Generator,
    ) -> Partition:
        def run_search() -> tuple[BlockModel, Ints]:
            model = create_initial_model(self.null_model, within_fraction)
            count = max(min(max_count, self.pair_index.node_count // 4), min_count)
            model, labels = search_planted_partition(
                model, self.config, rng, map_coupling=map_coupling, max_count=count
            )
            # Components that no pair joins can exceed the count; propagation places their nodes.
            return model, np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[
                labels
            ] % count

        model, labels = run_search()
        count = max(int(labels.max()) + 1, min_count)
        if self.seeds is not None:
            is_seeded, contingency = self.seeds >= 0, np.zeros((1, count, count))
            np.add.at(contingency[0], (labels[is_seeded], self.seeds[is_seeded]), 1)
            labels = solve_assignments(contingency)[0, labels]
        marginals = np.eye(count, dtype=np.float32)[labels]
        prior = PartitionPrior.create_uniform(count, self.seeds).fit_parameters(
            self.pair_index, marginals
        )
        solution = Solution.from_marginals(model, prior, marginals)
        solution = _refine_from_labels(solution, rng)
        return Partition(
            structure="intermixed",
            labels=solution.labels,
            solution=solution,
            measure_stability=lambda: compare_runs(self.pair_index.edges, labels, run_search()[1]),
        )

    def _solve_independently(self, solution: Solution, rng: np.random.Generator) -> Solution:
        """Restart without the degree factors of `solution`, which favour its labels."""
        model = replace(solution.model, degree_factors=self.null_model.degree_factors)
        field = replace(solution.field, ratios=model.compute_likelihood_ratios())
        return refine_solution(run_restart(replace(solution, model=model, field=field), rng), rng)

    def _create_partition(self, solution: Solution) -> Partition:
        labels, rng = solution.labels, self.rng.spawn(1)[0]

        def measure_stability() -> float:
            replicate, edges = run_restart(solution, rng), self.pair_index.edges
            stability = compare_runs(edges, labels, replicate.labels)
            if _MIN_REPRODUCED < stability < _MIN_EQUIVALENT:
                stability = compare_runs(edges, labels, refine_solution(replicate, rng).labels)
            solution.unreproduced_fraction = solution.measure_disagreement(replicate)
            return stability

        return Partition(
            structure="intermixed",
            labels=labels,
            solution=solution,
            measure_stability=measure_stability,
            run_replicate=lambda rng: self._solve_independently(solution, rng).labels,
        )


def can_align(solution: Solution) -> bool:
    """Return whether blocks can be aligned, which needs a few labels that occur everywhere."""
    return (
        solution.community_count <= MAX_ALIGNED_COMMUNITY_COUNT
        and solution.prior.spatial_weight < 0.5
    )


def needs_consensus(solution: Solution, config: SearchConfig) -> bool:
    """Return whether the alignment is unstable, or has too few blocks to show that it is."""
    if not can_align(solution):
        return False
    if solution.unreproduced_fraction > config.max_unreproduced_fraction:
        return True
    if solution.unstable_fraction > config.max_unstable_fraction:
        return True
    pair_index = solution.pair_index
    return (
        pair_index.node_count <= config.window_node_count
        and pair_index.block_count < 16
        and solution.beliefs.marginals.max(axis=1).mean() < 0.99
    )


def _refine_from_labels(solution: Solution, rng: np.random.Generator) -> Solution:
    return refine_solution(solution, rng) if can_align(solution) else _refine_once(solution)


def _refine_once(solution: Solution) -> Solution:
    solution.propagate_beliefs(4)
    solution.fit_parameters()
    solution.run_to_convergence()
    return solution
