"""The result of a detection, and the analyses that it offers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from html import escape
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .arrays import Ints
from .errors import InputError, TooLargeError
from .graph import SpatialGraph
from .graph.source import SourceHandle
lazy from .analysis.agreement import compute_agreement
lazy from .analysis.community_links import CommunityFlows, compute_community_flows
lazy from .analysis.community_table import build_community_table, build_link_table
lazy from .analysis.description import describe_communities, find_name_column
lazy from .analysis.link_scores import score_links

type Structure = Literal["none", "intermixed", "groups", "territorial"]
NO_COMMUNITY = -1
_MAX_OVERVIEW_ROWS = 10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Level:
    """One partition of the nodes. `nodes` and `cells` are as in `Result`."""

    structure: Structure
    nodes: pd.DataFrame
    cells: pd.DataFrame
    finding: str
    log_evidence: float = np.nan
    """Log Bayes factor against the null model, in nats; NaN where it was not computed."""
    stability: float = np.nan
    """Cohen's kappa between two independent runs; NaN where it was not computed."""
    community_log_evidence: pd.Series | None = None
    """Each community's own log Bayes factor, indexed by its number."""
    next_number: int = 0
    """A rerun gives new communities no number below this, since earlier runs have used those."""


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The communities of a graph. Tables and analyses describe the level that is selected."""

    graph: SpatialGraph
    """The graph that was analysed."""
    nodes: pd.DataFrame
    """`id, community, confidence, region, cell`, in the order of the graph's nodes.

    Communities are numbered by decreasing size, or as in `previous`, or named by their seeds'
    value. -1 is in no community at this level. A node without a location has no `cell`, and one
    that could not be labelled has nulls.
    """
    cells: pd.DataFrame
    """`cell, size, good, reason, region`, and the cell's centre in the graph's axes."""
    kernels: pd.DataFrame
    """One row per distance band: `start, end, pairs, edges`, the `observed` fraction of pairs
    that are linked, and the fitted edge probabilities within (`f`) and between (`g`) communities.
    """
    structure: Structure
    """`"intermixed"`, `"groups"`, `"territorial"` or `"none"`."""
    finding: str
    """A summary of the result in a few sentences."""
    did_converge: bool
    """False if the solver stopped at its iteration limit."""
    configuration: dict[str, Any]
    """The options used: `method`, `communities`, `random_seed` and so on."""
    fit: dict[str, Any] = field(default_factory=dict)
    """Fitted parameters, as JSON values."""
    timings: dict[str, float] = field(default_factory=dict)
    """Seconds by stage."""
    misplaced: pd.DataFrame | None = None
    """`id` and the position used, of each node whose links all lead to one distant location."""
    tile_count: int = 1
    """The number of tiles that the graph was solved in."""
    has_edges: bool = True
    """False if a stored graph did not fit in memory, so that `graph` has only its nodes."""
    source: SourceHandle | None = None
    """For a stored graph, the handle through which its other properties are read."""
    hierarchy: tuple[Level, ...] = ()
    """Every level, coarsest first. Empty means one level, described by the fields above."""
    level: int = 0
    """The index of the level that `nodes`, `cells`, `structure` and `finding` describe."""
    contradicted_seeds: pd.DataFrame | None = None
    """With `seed_property`: `id, seed, community, confidence` of each node whose links indicate
    another community than its seed, with confidence 0.9 or more. In `nodes` it keeps its seed,
    with 1 minus that confidence.
    """
    run: str | None = None
    """The id of the stored run that this result was read from."""

    def __getstate__(self) -> dict[str, Any]:
        # Omit cached tables, and the source: another process may be unable to connect to it.
        return {item.name: getattr(self, item.name) for item in fields(self)} | {"source": None}

    @property
    def community_count(self) -> int:
        """The number of communities at this level."""
        return _count_communities(self.nodes)

    def get_levels(self) -> tuple[Level, ...]:
        """Return every level, coarsest first."""
        return self.hierarchy or (
            Level(
                structure=self.structure, nodes=self.nodes, cells=self.cells, finding=self.finding
            ),
        )

    @property
    def levels(self) -> pd.DataFrame:
        """One row per level: `level, structure, community_count, log_evidence, stability`."""
        return pd.DataFrame(
            {
                "level": index,
                "structure": level.structure,
                "community_count": _count_communities(level.nodes),
                "log_evidence": level.log_evidence,
                "stability": level.stability,
            }
            for index, level in enumerate(self.get_levels())
        )

    @property
    def level_labels(self) -> pd.DataFrame:
        """One row per node: `id, level_0, level_1, ...`; -1 is in no community at that level."""
        columns = {
            f"level_{index}": level.nodes["community"]
            for index, level in enumerate(self.get_levels())
        }
        return pd.DataFrame({"id": self.nodes["id"], **columns})

    def select_level(self, level: int) -> Self:
        """Return the result whose tables, plots, report and write-back describe `level`.

        Raises:
            InputError: `level` is not in `levels`.
        """
        levels = self.get_levels()
        if level not in range(len(levels)):
            raise InputError(
                f"level must be an integer from 0 to {len(levels) - 1}; got {level!r}."
            )
        selected = levels[int(level)]
        return replace(
            self,
            level=int(level),
            nodes=selected.nodes,
            cells=selected.cells,
            structure=selected.structure,
            finding=selected.finding,
        )

    def replace_levels(self, levels: Iterable[Level]) -> Self:
        """Return a copy with `levels` as its hierarchy, and the same level selected."""
        return replace(self, hierarchy=tuple(levels)).select_level(self.level)

    @property
    def region_count(self) -> int:
        """The number of regions: sets of cells within which labels are comparable."""
        return int(self.nodes["region"].nunique())

    @cached_property
    def communities(self) -> pd.DataFrame:
        """One row per community, largest first.

        The columns are `community, size`, mean `confidence`, the centre, `extent` (the members'
        root mean square distance from it), and `inside_links, inside_expected, outside_links,
        outside_expected`: edges observed, and expected from distance and degree. A weighted graph
        adds `inside_weight, inside_weight_expected` and the same for `outside`. A level with
        evidence for each community adds `log_evidence`, in nats. Without `has_edges`, the link
        columns are null.
        """
        return build_community_table(
            self.graph,
            self.nodes,
            self._flows if self.has_edges else None,
            self.get_levels()[self.level].community_log_evidence,
        )

    @cached_property
    def community_links(self) -> pd.DataFrame:
        """`community, other, observed, expected, ratio`: one row per pair of communities.

        `observed` is the total weight between the two, or the number of edges in an unweighted
        graph, and `expected` is what distance and degree predict. A ratio far below 1 between
        adjacent territories is a strong border. The row in which `other` equals `community` is for
        the links inside it. Pairs with no edge and fewer than one expected are omitted.

        Raises:
            TooLargeError: `has_edges` is false.
        """
        self._require_edges()
        return build_link_table(self.graph, self.nodes, self._flows)

    def score_links(
        self,
        pairs: pd.DataFrame | ArrayLike | None = None,
        *,
        limit: int | None = None,
        alternative: Literal["greater", "less"] = "greater",
    ) -> pd.DataFrame:
        """Compare links with what distance and degree predict.

        Args:
            pairs: Node ids, linked or not: a table with `source` and `target`, or a sequence of
                pairs. Rows keep their order. By default every edge, by increasing `p_value`.
            limit: Return only this many rows, those with the smallest p-values.
            alternative: `"greater"` tests for more weight than expected, and `"less"` for less,
                or for a missing link.

        Returns:
            `source, target, distance` (kilometres on the globe), `observed` (the weight, 1 for an
            unweighted edge, 0 for no edge), `expected, ratio, p_value, common_neighbours` and
            `same_community`, the only column that depends on the level. P-values are not corrected
            for multiple tests. A pair with an unlocated node has nulls.

        Raises:
            InputError: An id is unknown, a pair repeats one node, or an option is invalid.
            TooLargeError: `has_edges` is false.
        """
        self._require_edges()
        labels = encode_communities(self.nodes["community"])[0]
        return score_links(self.graph, self.source, pairs, limit, alternative, labels)

    def describe_communities(
        self, columns: str | Sequence[str] | None = None, *, name_column: str | None = None
    ) -> pd.DataFrame:
        """List each community's leading members and over-represented attribute values.

        Args:
            columns: The node attributes to test. By default, all of them.
            name_column: The attribute that names nodes. By default `name` if it is among the
                attributes, and otherwise the ids are used.

        Returns:
            One row per community and significant value, largest community first: `community,
            size, leading_members` (the five with the most links or weight), `column, value, count,
            share` (of the community), `overall_share, ratio, p_value`. P-values are adjusted to a
            false discovery rate, and rows above 0.05 are omitted. A community with no significant
            value has one row, with nulls.

        Raises:
            InputError: The nodes lack a named column.
        """
        if columns is None:
            attributes = self._read_all_attributes()
            attributes = attributes.drop(columns=self.graph.geometry_column or [], errors="ignore")
        else:
            attributes = self.read_attributes([columns] if isinstance(columns, str) else columns)
        if name_column is None:
            name_column = find_name_column(attributes.columns.append(self.graph.attributes.columns))
        names = attributes.get(name_column)
        if names is None and name_column is not None:
            names = self.read_attributes([name_column])[name_column]
        return describe_communities(self.graph, self.nodes, attributes, names)

    def agreement(self, labels: str | ArrayLike) -> pd.Series:
        """Score the communities against other labels.

        Nodes with a null in either are ignored, and those in no community (-1) form one class.

        Args:
            labels: The name of a node attribute, or one label per node.

        Returns:
            `overlap`, `adjusted_mutual_information` and `adjusted_rand_index`: each is 1 for
            identical partitions and about 0 for unrelated ones.

        Raises:
            InputError: The column is unknown, the lengths differ, or no node has both labels.
        """
        return compute_agreement(self.nodes["community"], self._resolve_labels(labels))

    def level_agreement(self, labels: str | ArrayLike) -> pd.DataFrame:
        """Return `level, structure, community_count` and the scores of `agreement`, per level."""
        values = self._resolve_labels(labels)
        scores = [
            compute_agreement(level.nodes["community"], values) for level in self.get_levels()
        ]
        return self.levels[["level", "structure", "community_count"]].join(pd.DataFrame(scores))

    def read_attributes(self, columns: Sequence[str]) -> pd.DataFrame:
        """Return node attributes in the order of `nodes`, reading from Neo4j those not in memory.

        Raises:
            InputError: The nodes lack one of `columns`.
        """
        attributes = self.graph.attributes
        columns = list(dict.fromkeys(columns))
        if self.source and (missing := tuple(name for name in columns if name not in attributes)):
            with self.source.open() as source:
                attributes = attributes.join(self._align_attributes(source.read_nodes(missing)))
        graph = replace(self.graph, attributes=attributes)
        return pd.DataFrame({name: get_column(graph, name) for name in columns})

    def summary(self) -> dict[str, Any]:
        """Return everything but the tables, as JSON values. `levels` describes every level."""
        levels = self.levels.assign(finding=[level.finding for level in self.get_levels()])
        return {
            "node_count": len(self.nodes),
            "community_count": self.community_count,
            "region_count": self.region_count,
            "tile_count": self.tile_count,
            "structure": self.structure,
            "finding": self.finding,
            "level": self.level,
            "levels": levels.astype(object).where(levels.notna(), None).to_dict("records"),
            "did_converge": self.did_converge,
            "configuration": self.configuration,
            "fit": self.fit,
            "timings": self.timings,
        }

    def __repr__(self) -> str:
        tables = (
            f"{caption}\n{table.to_string(index=False)}".lstrip("\n")
            for caption, table in self._build_overview()
        )
        return "\n\n".join([self.finding, *tables])

    def _repr_html_(self) -> str:
        return f"<p>{escape(self.finding)}</p>" + "".join(
            f"<p>{caption}</p>{table.to_html(index=False)}"
            for caption, table in self._build_overview()
        )

    def _build_overview(self) -> list[tuple[str, pd.DataFrame]]:
        members = self.nodes[encode_communities(self.nodes["community"])[0] >= 0]
        table = members.groupby("community")["confidence"].agg(size="size", confidence="mean")
        table = table.round(3).reset_index().sort_values("size", ascending=False, kind="stable")
        caption = ""
        if len(table) > _MAX_OVERVIEW_ROWS:
            caption = f"The {_MAX_OVERVIEW_ROWS} largest of {len(table):,} communities:"
        sections = [(caption, table.head(_MAX_OVERVIEW_ROWS))] if len(table) else []
        if len(self.hierarchy) > 1:
            levels = self.levels.round({"log_evidence": 1, "stability": 3})
            sections.append((f"This is level {self.level} of:", levels.dropna(axis=1, how="all")))
        if self.contradicted_seeds is not None and len(self.contradicted_seeds):
            table = self.contradicted_seeds.head(_MAX_OVERVIEW_ROWS).round({"confidence": 3})
            suffix = f", the first {len(table)}" * (len(table) < len(self.contradicted_seeds))
            sections.append((f"Seeds that the links contradict{suffix}:", table))
        return sections

    @cached_property
    def _flows(self) -> CommunityFlows:
        labels, communities = encode_communities(self.nodes["community"])
        return compute_community_flows(self.graph, labels, len(communities))

    def _require_edges(self) -> None:
        if not self.has_edges:
            raise TooLargeError(
                "This analysis needs the edges in memory, and the stored graph does not fit. Run "
                "it on a part of the graph (StoredGraph.within), or use the query 'links'."
            )

    def _resolve_labels(self, labels: str | ArrayLike) -> pd.Series:
        if isinstance(labels, str):
            return self.read_attributes([labels])[labels]
        return pd.Series(labels)

    def _read_all_attributes(self) -> pd.DataFrame:
        if self.source is None:
            return self.graph.attributes
        with self.source.open() as source:
            return self._align_attributes(source.read_attributes())

    def _align_attributes(self, nodes: SpatialGraph) -> pd.DataFrame:
        return nodes.attributes.set_axis(nodes.ids).reindex(self.graph.ids).reset_index(drop=True)


def encode_communities(communities: pd.Series) -> tuple[Ints, pd.Index]:
    """Return a code for each node (-1 for a null or `NO_COMMUNITY`), and the sorted communities.

    >>> codes, names = encode_communities(pd.Series([7, -1, 3, None]))
    >>> codes.tolist(), names.tolist()
    ([1, -1, 0, -1], [3, 7])
    """
    if communities.dtype.kind in "fO":
        communities = communities.convert_dtypes()
    codes, names = pd.factorize(communities, sort=True)
    is_community = ~names.isin([NO_COMMUNITY])
    new_codes = np.where(is_community, np.cumsum(is_community) - 1, NO_COMMUNITY)
    return np.r_[new_codes, NO_COMMUNITY][codes], names[is_community]


def get_column(graph: SpatialGraph, name: str) -> pd.Series:
    """Return a node attribute. Raises `InputError` if the graph lacks it."""
    if name not in graph.attributes:
        raise InputError(f"The nodes have no column {name!r}; they have {list(graph.attributes)}.")
    return graph.attributes[name]


def _count_communities(nodes: pd.DataFrame) -> int:
    return len(set(nodes["community"].dropna().unique()) - {NO_COMMUNITY})
