"""What a read understood: counts, column roles, the coordinate system, and dropped rows."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

from ..errors import emit_warning
from ..space import Space
lazy from .crs import parse_crs

logger = logging.getLogger(__name__)

SELF_LOOP = "self-loop"
ZERO_WEIGHT = "zero weight"
BLANK_ENDPOINT = "blank endpoint"
UNKNOWN_ENDPOINT = "unknown endpoint"
MISSING_WEIGHT = "missing weight"
NEGATIVE_WEIGHT = "negative weight"
INVALID_REASONS = (BLANK_ENDPOINT, UNKNOWN_ENDPOINT, MISSING_WEIGHT, NEGATIVE_WEIGHT)


@dataclass(kw_only=True)
class InputSummary:
    """Filled in while a graph is read. A count or column that does not apply is None."""

    node_count: int = 0
    unlocated_count: int = 0
    edge_count: int | None = None
    row_count: int | None = None
    """Edge rows, matrix entries or relationships, before merging and dropping."""
    id: str | None = None
    coordinates: list[str] = field(default_factory=list)
    coordinate_system: str = ""
    source: str | None = None
    target: str | None = None
    weight: str | None = None
    weighting: Literal["column", "count", "matrix", "none"] = "none"
    dropped: Counter[str] = field(default_factory=Counter)
    """The number of dropped rows, by reason."""
    notes: list[str] = field(default_factory=list)

    @property
    def merged_count(self) -> int | None:
        """The number of rows that were merged into an earlier row's edge."""
        if self.row_count is None or self.edge_count is None:
            return None
        return self.row_count - self.dropped.total() - self.edge_count

    def to_record(self) -> dict[str, Any]:
        """Return the summary as JSON values, for `origin["input"]`."""
        dropped = {reason: int(count) for reason, count in sorted((+self.dropped).items())}
        return vars(self) | {"dropped": dropped, "merged_count": self.merged_count}

    def describe(self) -> str:
        """Return the summary as one line of text."""
        counts = f"{self.node_count:,} nodes"
        if self.edge_count is not None:
            counts += f" and {self.edge_count:,} edges"
        location = ", ".join(self.coordinates)
        weighting = {
            "column": f"weight: {self.weight}",
            "count": "weight: number of rows",
            "matrix": "weight: matrix entries",
            "none": "unweighted",
        }
        parts = [
            self.id and f"id: {self.id}",
            f"location: {location} ({self.coordinate_system})",
            self.source and f"endpoints: {self.source}, {self.target}",
            weighting[self.weighting],
            *self.notes,
            self.unlocated_count and f"nodes without a location: {self.unlocated_count:,}",
            self.merged_count and f"merged {self.merged_count:,} of {self.row_count:,} rows",
            self.dropped.total() and f"dropped {_format_counts(self.dropped)}",
        ]
        return f"Read {counts}; {'; '.join(str(part) for part in parts if part)}."

    def report(self) -> None:
        """Log the summary, and warn if invalid edges were dropped."""
        logger.info(self.describe())
        invalid = Counter({reason: self.dropped[reason] for reason in INVALID_REASONS})
        if invalid.total():
            emit_warning(f"invalid_edges='drop' removed {_format_counts(invalid)}.")


def describe_coordinate_system(space: Space, crs: str | None = None) -> str:
    """Return a short description of `space`, with the name of `crs` if there is one."""
    if space.kind == "sphere":
        description = "degrees"
    else:
        period = f", period {list(space.period)}" if space.period else ""
        description = f"planar, {space.dimension}-D{period}"
    if crs:
        description += f", {parse_crs(crs).name if '[' in crs else crs}"  # WKT has brackets.
    return description


def _format_counts(counts: Counter[str]) -> str:
    reasons = ", ".join(f"{reason}: {count:,}" for reason, count in sorted((+counts).items()))
    return f"{counts.total():,} row{'s' * (counts.total() != 1)} ({reasons})"
