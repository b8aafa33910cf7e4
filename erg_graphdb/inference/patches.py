"""Whether labels that form patches on the map are intermixed communities or territories."""

from dataclasses import dataclass

from .config import SearchConfig
from .partition import EvidenceScorer, Partition
from .territory_search import TerritorySearch


@dataclass(frozen=True)
class PatchClassifier:
    scorer: EvidenceScorer
    territories: TerritorySearch
    config: SearchConfig

    def is_coloring(self, partition: Partition) -> bool:
        """Return whether the labels only tell adjacent territories apart, as a map's colours do.

        They then form patches, and say nothing about the long edges or are many and differ
        between runs.
        """
        solution, config = partition.solution, self.config
        if solution is None or not self._has_patches(partition):
            return False
        flow_map = self.territories.flow_map
        return self.is_short_ranged(partition) or (
            flow_map.measure_contiguity(partition.labels) < config.min_main_piece_fraction
            and self.scorer.compute_evidence(partition, threshold=0) > 0
            and solution.unreproduced_fraction > config.max_pattern_change
        )

    def is_short_ranged(self, partition: Partition) -> bool:
        """Return whether the labels form patches and say nothing about the long edges."""
        return (
            self._has_patches(partition)
            and self.scorer.measure_long_edge_share(partition) < self.config.min_long_edge_share
        )

    def _has_patches(self, partition: Partition) -> bool:
        solution, min_weight = partition.solution, self.config.min_coloring_weight
        return solution is not None and solution.prior.spatial_weight >= min_weight

    def classify_partition(self, partition: Partition) -> Partition:
        """Return `partition`, or its pieces as territories if that is what the map shows.

        Labels can form patches and still be intermixed, if each label has many patches, and the
        links between them are most of its gain.
        """
        solution, config = partition.solution, self.config
        if solution is None or not solution.prior.spatial_weight:
            return partition
        is_coloring = self.is_coloring(partition)
        if not is_coloring and not self.territories.is_contiguous(partition):
            return partition
        pieces = self.territories.convert_partition(partition)
        contiguity = self.territories.flow_map.measure_contiguity(partition.labels)
        if is_coloring or contiguity >= config.min_main_piece_fraction:
            return pieces
        min_gain = config.min_gain_between_patches * self.scorer.compute_gain(partition)
        is_intermixed = self.scorer.compute_gain(partition, [pieces]) >= min_gain
        return partition if is_intermixed else pieces
