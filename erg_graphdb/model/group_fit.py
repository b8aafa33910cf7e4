"""The parameters and description lengths of a partition into groups; see `groups`."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaln

from ..arrays import Floats, Ints, Mask
from ..compiled import compile_inline, compile_kernel
from ..spatial.ranks import Metric, compute_rank

_FAR_MEMBER_FRACTION = 0.03
_CENTER_CANDIDATE_COUNT = 5


class GroupFit(NamedTuple):
    """Except for `labels`, shape (node_count,), arrays have one entry per group.

    Attributes:
        masses: Θ, less the part that would be self-loops.
        cohesions: β.
        centers: The member from which ranks are measured.
        radii: The mean rank of the members from the centre.
        gains: The log-likelihood ratio of the group's edges against the background.
        costs: The description length of the group in nats, if it were the only one.
    """

    labels: Ints
    sizes: Ints
    masses: Floats
    cohesions: Floats
    centers: Ints
    radii: Floats
    gains: Floats
    costs: Floats

    @property
    def mean_cohesion(self) -> float:
        return float(np.average(self.cohesions, weights=self.sizes))

    @property
    def ordering_gain(self) -> float:
        """The nats saved per group, because the groups are not ordered."""
        return float(gammaln(len(self.sizes) + 1) / len(self.sizes))

    @property
    def shares(self) -> Floats:
        """Each group's share of the log Bayes factor of all groups.

        A node that is already named cannot be named again, which saves some nats per member.
        """
        fraction = self.sizes.sum() / (len(self.labels) + 1)
        exclusion_gain = 1 + (1 - fraction) * np.log1p(-fraction) / fraction
        return self.gains - self.costs + self.ordering_gain + exclusion_gain * self.sizes

    @property
    def log_evidence(self) -> Floats:
        """The log Bayes factor of each group against its absence, given the other groups."""
        free_count = len(self.labels) - self.sizes.sum()
        log_orderings = gammaln(free_count + self.sizes + 1) - gammaln(free_count + 1)
        exclusion_gains = self.sizes * np.log(len(self.labels)) - log_orderings
        return self.gains - self.costs + self.ordering_gain + exclusion_gains

    def select_groups(self, is_kept: Mask) -> Self:
        """Return the fit of the groups in `is_kept`."""
        labels = keep_groups(self.labels, is_kept)
        return type(self)(labels, *(values[is_kept] for values in self[1:]))


def keep_groups(labels: Ints, is_kept: Mask) -> Ints:
    """Renumber the groups in `is_kept`; the members of the others get −1."""
    return np.append(np.where(is_kept, np.cumsum(is_kept) - 1, -1), -1).astype(np.int32)[labels]


@compile_inline
def compute_member_probability(rank: float, radius: float, node_count: int) -> float:
    """Return the probability that a given member is the node at `rank` from the group's centre."""
    near = np.exp(-rank / radius) / radius if rank < 30 * radius else 0.0
    if node_count < 10 * radius:
        near /= -np.expm1(-node_count / radius)
    return (1 - _FAR_MEMBER_FRACTION) * near + _FAR_MEMBER_FRACTION / node_count


@compile_kernel
def locate_groups(metric: Metric, indptr: Ints, members: Ints) -> tuple[Ints, Floats, Floats]:
    """Return each group's centre and radius, and the cost of listing its other members."""
    points, period, table, _ = metric
    count = len(indptr) - 1
    centers, radii, costs = np.empty(count, np.int32), np.full(count, np.inf), np.zeros(count)
    for group in range(count):
        nodes = members[indptr[group] : indptr[group + 1]]
        step = 1 + len(nodes) // _CENTER_CANDIDATE_COUNT
        for center in nodes[step // 2 :: step]:
            log_sum, product = 0.0, 1.0
            for node in nodes:
                product *= (
                    compute_rank(points, period, table, center, node) if node != center else 1
                )
                if not 1e-200 < product < 1e200:
                    log_sum, product = log_sum + np.log(product), 1.0
            # The geometric mean resists far members; e^γ converts it to the exponential's mean.
            radius = np.exp((log_sum + np.log(product)) / (len(nodes) - 1) + np.euler_gamma)
            if radius < radii[group]:
                centers[group], radii[group] = center, radius
        radii[group] = max(radii[group], len(nodes) / 2)
        for node in nodes:
            if node != centers[group]:
                rank = compute_rank(points, period, table, centers[group], node)
                costs[group] -= np.log(compute_member_probability(rank, radii[group], len(points)))
    return centers, radii, costs
