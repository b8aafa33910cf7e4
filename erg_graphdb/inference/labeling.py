"""The output of the default method for one graph or tile."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints
from ..graph import SpatialGraph
from ..result import Structure
from .transfer import FittedParameters

_MAX_ISOLATED_CONFIDENCE = 0.85


@dataclass(frozen=True, kw_only=True)
class Labeling:
    """One level, in spatial node order. The first level also holds the others.

    Attributes:
        rows: Shape (node_count,). The graph row of each node.
        labels, cell: Shape (node_count,).
        marginals: Shape (node_count, community_count) for intermixed communities. Otherwise one
            column, with the probability of the node's own label.
        region: Shape (cell_count,).
        kernels, structure, fit: As in `Result`.
        log_evidence, stability, community_log_evidence: As in `Level`.
        max_confidence: Shape (node_count,). A bound from doubts that `marginals` do not hold.
        converged: Whether belief propagation converged.
        parameters: The transferable parameters of intermixed communities.
        misplaced: The corrected positions of position outliers, indexed by node id.
    """

    rows: Ints
    labels: Ints
    marginals: Floats
    cell: Ints
    region: Ints
    kernels: pd.DataFrame
    structure: Structure = "none"
    log_evidence: float = 0.0
    stability: float = 1.0
    community_log_evidence: Floats | None = None
    max_confidence: Floats | None = None
    converged: bool = True
    fit: dict[str, Any] = field(default_factory=dict)
    parameters: FittedParameters | None = None
    misplaced: pd.DataFrame | None = None
    finer_levels: tuple[Self, ...] = ()

    @classmethod
    def create_trivial(cls, rows: Ints, cell: Ints, kernels: pd.DataFrame) -> Self:
        """Create the labeling with one community and one region."""
        return cls(
            rows=rows,
            labels=np.zeros(len(rows), np.int64),
            marginals=np.ones((len(rows), 1), np.float32),
            cell=cell,
            region=np.zeros(int(cell.max()) + 1, np.int64),
            kernels=kernels,
        )

    def get_confidence(self, graph: SpatialGraph) -> Floats:
        """Return the probability of each label; no node without an edge in `graph` is sure."""
        count = self.marginals.shape[1]
        confidence = self.marginals[np.arange(len(self.labels)), self.labels * (count > 1)]
        if self.max_confidence is not None:
            confidence = np.minimum(confidence, self.max_confidence)
        if (
            count > 1
            and graph.edge_count
            and (is_isolated := (graph.degrees == 0)[self.rows]).any()
        ):
            # Non-edges are evidence only for the isolated nodes that chance accounts for.
            trust = min(np.exp(-graph.degrees.mean()) / is_isolated.mean(), 1)
            shrunk = 1 / count + trust * (confidence[is_isolated] - 1 / count)
            confidence[is_isolated] = np.minimum(shrunk, _MAX_ISOLATED_CONFIDENCE)
        return confidence

    def to_row_order(self, values: np.ndarray) -> np.ndarray:
        """Reorder one value per node to the order of the graph's rows."""
        ordered = np.empty_like(values)
        ordered[self.rows] = values
        return ordered

    def sort_by_size(self, values: Floats | None) -> Floats | None:
        """Reorder one value per community by decreasing size, as results number them."""
        if values is None:
            return None
        return values[np.argsort(-np.bincount(self.labels + 1)[1:], kind="stable")]
