"""How much more nodes with equal attribute values link, beyond distance and degree."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from .. import progress
from ..errors import InputError, emit_warning
from ..graph import SpatialGraph
from ..graph.source import GraphSource
from ..inference import memory
from ..result import get_column
from .description import encode_attribute
from .link_model import get_link_model
from .matched_controls import estimate_log_ratio

CONFIDENCE_LEVEL = 0.95


@dataclass(frozen=True, repr=False)
class AttributeAssessment:
    """The result of `assess_attribute`."""

    attribute: str
    """The name of the attribute."""
    ratio: float
    """The rate of links (or of weight) between alike nodes, divided by that between other nodes
    at the same distance and with the same activity. 1 means that the attribute has no effect.
    """
    confidence_interval: tuple[float, float]
    """The 95% interval of `ratio`."""
    p_value: float
    """For the two-sided test that the ratio is 1."""
    node_count: int
    """The nodes that have a location and a value."""
    value_count: int
    """The distinct values among them."""

    def summary(self) -> dict[str, Any]:
        """Return the fields as JSON values."""
        return asdict(self)

    def __repr__(self) -> str:
        low, high = self.confidence_interval
        conclusion = " Distance and degree alone can explain that." * (low <= 1 <= high)
        return (
            f"Nodes with the same {self.attribute} link at {self.ratio:.3g} times the rate of "
            f"others, given distance and degree (95% interval {low:.3g} to {high:.3g}, "
            f"p = {self.p_value:.2g}).{conclusion}"
        )


def assess_attribute(
    graph: SpatialGraph | GraphSource, attribute: str | ArrayLike
) -> AttributeAssessment:
    """Estimate how much more nodes with the same attribute value link, beyond distance and degree.

    Each partner of a node is compared with the partner's own spatial neighbours, so the test stays
    valid if the attribute is itself clustered on the map. In a weighted graph the ratio is that of
    total weight. Nodes without a value or a location are left out.

    Args:
        graph: A graph in memory or in Neo4j.
        attribute: The name of a node attribute, or one value per node. Times, fractional numbers,
            and integers that are mostly distinct are cut into quartiles.

    Raises:
        InputError: The attribute is unknown, has fewer than two values, or no value is shared.
        TooLargeError: The graph does not fit in memory.

    >>> import erg_graphdb as erg
    >>> graph = erg.generate(2000, erg.Kernels.step(0.09, 0.03), mean_degree=15)
    >>> low, high = erg.assess_attribute(graph, "planted").confidence_interval
    >>> 2.5 < low < high < 3.6
    True
    """
    name = attribute if isinstance(attribute, str) else "value"
    if not isinstance(graph, SpatialGraph):
        if not isinstance(attribute, str):
            raise InputError("For a stored graph, attribute must be the name of a node property.")
        memory.require_memory(
            memory.estimate_peak_bytes(*graph.size()), "Assess a part of it: StoredGraph.within."
        )
        graph = graph.read((attribute,))
    values = get_column(graph, attribute) if isinstance(attribute, str) else pd.Series(attribute)
    if len(values) != graph.node_count:
        raise InputError(f"attribute has {len(values):,} values for {graph.node_count:,} nodes.")
    codes = encode_attribute(values)[0]
    is_used = (codes >= 0) & graph.located
    counts = np.bincount(codes[is_used])
    if np.count_nonzero(counts) < 2 or counts.max() < 2:
        raise InputError(
            f"{name!r} needs at least two distinct values, one of them shared by two nodes; it has "
            f"{np.count_nonzero(counts):,} among {is_used.sum():,} located nodes."
        )
    if skipped_count := np.count_nonzero(~is_used):
        emit_warning(f"{skipped_count:,} nodes have no location or no {name!r}, and are left out.")
    model = get_link_model(graph.subgraph(is_used))
    if model is None:
        raise InputError(f"No edge joins two located nodes that have a value for {name!r}.")

    with progress.track_step(f"Assessing {name}"):
        log_ratio, error, degrees_of_freedom = estimate_log_ratio(model, codes[is_used][model.rows])
    margin = error * stdtrit(degrees_of_freedom, (1 + CONFIDENCE_LEVEL) / 2)
    return AttributeAssessment(
        name,
        float(np.exp(log_ratio)),
        (float(np.exp(log_ratio - margin)), float(np.exp(log_ratio + margin))),
        float(2 * stdtr(degrees_of_freedom, -abs(log_ratio) / error)),
        int(is_used.sum()),
        int(np.count_nonzero(counts)),
    )
