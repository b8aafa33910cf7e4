"""The earlier result from which a rerun starts, matched to the present graph by node id."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ..arrays import Ints
from ..errors import InputError
from ..graph import SpatialGraph
from ..inference.config import RequestedStructure
from ..result import Result, Structure, encode_communities
from .comparison import get_labels, unify_id_types

UNKNOWN = -2
"""The code of a node that the earlier result lacks or did not label."""


@dataclass(frozen=True)
class PreviousLevel:
    """One level of an earlier result.

    Attributes:
        structure: None for a label table, which does not record it.
        codes: Shape (node_count,). An index into `names`, `NO_COMMUNITY` or `UNKNOWN`.
        names: The communities.
        next_number: The lowest number above all that this level and its predecessors used.
    """

    structure: Structure | None
    codes: Ints
    names: pd.Index
    next_number: int

    @classmethod
    def from_labels(
        cls, labels: pd.Series, structure: Structure | None = None, next_number: int = 0
    ) -> Self:
        codes, names = encode_communities(labels)
        codes[labels.isna()] = UNKNOWN
        next_number = max(next_number, int(parse_numbers(names).max(initial=-1)) + 1)
        return cls(structure, codes, names, next_number)

    def select_rows(self, rows: Ints) -> PreviousLevel:
        """Keep the nodes `rows`, in which −1 is a new node, and their communities."""
        codes = np.append(self.codes, UNKNOWN)[rows]
        used, codes[codes >= 0] = np.unique(codes[codes >= 0], return_inverse=True)
        return PreviousLevel(self.structure, codes, self.names[used], self.next_number)


@dataclass(frozen=True)
class PreviousResult:
    """The labels of `detect`'s `previous`.

    Attributes:
        name: What the configuration records: the run's id, "result" or "table".
        ids: The nodes, in the order of each level's codes.
    """

    name: str
    ids: pd.Index
    levels: list[PreviousLevel]

    @classmethod
    def from_labels(cls, previous: Result | pd.DataFrame) -> Self:
        """Read a result or a label table. Raises `InputError` for anything else."""
        if isinstance(previous, pd.DataFrame) and "level_0" in previous:
            previous = previous.assign(community=previous["level_0"])
        labels = get_labels(previous, "previous")
        if isinstance(previous, Result):
            levels = [
                PreviousLevel.from_labels(each.nodes["community"], each.structure, each.next_number)
                for each in previous.get_levels()
            ]
            return cls(previous.run or "result", labels.index, levels)
        columns = [column for _, column in previous.filter(regex=r"^level_\d+$").items()]
        return cls("table", labels.index, list(map(PreviousLevel.from_labels, columns or [labels])))

    def match_nodes(self, ids: pd.Index) -> list[PreviousLevel]:
        """Return the levels on the nodes `ids`. Raises `InputError` if none of them has a label."""
        previous_ids, present_ids = unify_id_types(self.ids, ids)
        if not previous_ids.is_unique:
            raise InputError("previous has ids that differ only in their type, such as 1 and '1'.")
        rows = previous_ids.get_indexer(present_ids)
        levels = [level.select_rows(rows) for level in self.levels]
        if all((level.codes == UNKNOWN).all() for level in levels):
            raise InputError(
                "previous has no labelled node id in common with the graph. Its ids begin with "
                f"{self.ids[:3].tolist()}, and the graph's with {ids[:3].tolist()}."
            )
        return levels

    def list_starts(
        self, graph: SpatialGraph, structure: RequestedStructure
    ) -> list[tuple[Structure, Ints]]:
        """Return `infer_labeling`'s `previous`, on the located nodes of `graph`.

        The levels of a table are taken to have the requested `structure`, and omitted for "auto".
        """
        default, rows = None if structure == "auto" else structure, np.flatnonzero(graph.located)
        return [
            (level_structure, level.select_rows(rows).codes)
            for level in self.match_nodes(graph.ids)
            if (level_structure := level.structure or default)
        ]


def parse_numbers(names: pd.Index) -> Ints:
    """Return each name as a community number, or −1 if it is not one."""
    text = pd.Series(names.astype(str))
    return text.where(text.str.fullmatch(r"0|[1-9][0-9]{0,17}"), "-1").astype(np.int64).to_numpy()
