"""The budgets and tolerances of the search."""

from dataclasses import dataclass
from typing import Literal

from ..errors import InputError

type RequestedStructure = Literal["auto", "intermixed", "groups", "territorial"]


@dataclass(frozen=True, kw_only=True)
class SearchConfig:
    """None of these changes the models or the evidence, only the search and what it reports."""

    max_level_count: int = 6
    min_log_evidence: float = 5.0
    """Nats. The best of several searches gains a little by chance."""
    min_count_ratio: float = 1.8
    """Two levels of one structure differ at least this much in their number of communities."""
    evidence_tolerance: float = 0.04
    """A finer partition must raise the evidence by this fraction, which is its sampling noise."""
    close_gain_ratio: float = 0.8
    """A partition with this gain per nat of description length may have evidence in another run."""
    union_ratio: float = 0.4
    """A coarser territorial level needs this gain per nat, given the finer ones."""
    evidence_entry_count: int = 300_000
    """The number of pair list entries on which evidence is estimated."""

    window_node_count: int = 5000
    """On a larger graph, the number of intermixed communities is chosen on a window this large."""
    min_window_share: float = 0.7
    """The window grows until this fraction of the edges lies within branches of its size."""
    min_window_retention: float = 0.8
    """A window represents the graph if it holds this fraction of the edges of its nodes."""
    min_window_evidence: float = 0.1
    """With this many nats per node, a window's one intermixed level ends the search."""
    restart_counts: tuple[int, int] = (2, 8)
    """The fewest and most further runs where cities or shared positions create local optima."""
    restart_work: int = 8_000_000
    """Between those, the limit on runs × entries × communities²."""
    max_unstable_fraction: float = 0.02
    """Above this, an alignment is repeated from other initialisations, and by consensus."""
    max_unreproduced_fraction: float = 0.01
    """Likewise if a restart is sure of another label for more of the nodes than this."""
    max_belief_count: int = 50_000_000
    """The limit on nodes × communities for belief propagation."""
    max_patch_search_work: int = 2_000_000
    """The limit on entries × communities for labels in patches, which territories also cover."""
    planted_iteration_count: int = 4

    group_iteration_count: int = 2
    group_refinement_count: int = 3
    group_starts: tuple[tuple[float, float], ...] = ((0.4, 0.0), (0.0, 2.0))
    """Each start's size prior, and the exponent of its weighting by common neighbours."""
    max_group_edge_probability: float = 0.5
    """Groups are searched only if the median edge is less likely than this under the null."""

    resolutions: tuple[float, ...] = (1, 3, 9, 27, 81, 243)
    """The modularity resolutions of the territorial levels."""
    map_couplings: tuple[float, ...] = (1 / 16, 1 / 4, 1, 4)
    """The weights of map adjacency, relative to the edges, that are tried until contiguity."""
    max_atom_count: int = 4096
    """On a larger graph, territories are first made of this many compact parts of the map."""
    min_gain_per_cut_edge: float = 0.04
    """Nodes are then moved only with this gain, as from borders that stop 25% of the edges."""
    min_contiguity: float = 0.9
    """The fraction of nodes that lie in the main piece of their territory on the map."""
    min_patchiness: float = 0.5
    """Labels form patches if map neighbours agree this much more often than by chance."""
    min_main_piece_fraction: float = 2 / 3
    """Patches are territories if the largest of each label hold this fraction of the nodes."""
    min_gain_between_patches: float = 0.75
    """Other patches are intermixed if pairs across patches give this fraction of the gain."""
    min_coloring_weight: float = 0.8
    """Labels can be a colouring of territories if their spatial prior has this weight."""
    min_long_edge_share: float = 0.125
    """Patches are territories if the longest quarter of the edges gives less of the gain."""
    max_pattern_change: float = 0.05
    """So are patches of which a restart relabels more of the nodes."""
    min_piece_size: int = 5
    territory_replicate_count: int = 3

    def get_max_intermixed_count(self, node_count: int) -> int:
        """Return the largest number of communities whose beliefs fit in `max_belief_count`."""
        return max(self.max_belief_count // node_count, 2)

    def check_intermixed_count(self, count: int, node_count: int) -> None:
        """Raise `InputError` if `count` exceeds `get_max_intermixed_count`."""
        if count > (max_count := self.get_max_intermixed_count(node_count)):
            raise InputError(
                f"communities={count} is too many for structure='intermixed': on {node_count:,} "
                f"nodes the limit is {max_count}. Groups and territories have no limit."
            )
