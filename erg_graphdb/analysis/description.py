"""Community profiles: leading members and over-represented attribute values."""

import numpy as np
import pandas as pd
lazy from scipy.stats import false_discovery_control

from ..arrays import Floats, Ints
from ..graph import SpatialGraph
from ..result import encode_communities
from .contingency import compute_hypergeometric_log_pmf, count_label_pairs

NAME_COLUMN = "name"
FALSE_DISCOVERY_RATE = 0.05
_MAX_SCALE_VALUE_COUNT = 20


def describe_communities(
    graph: SpatialGraph,
    nodes: pd.DataFrame,
    attributes: pd.DataFrame,
    names: pd.Series | None,
    member_count: int = 5,
) -> pd.DataFrame:
    """Build the table of `Result.describe_communities`. All arguments have one row per node."""
    labels, communities = encode_communities(nodes["community"])
    leaders = find_leading_members(graph, labels, len(communities), member_count)
    texts = np.full(leaders.shape, "", object)
    texts[leaders >= 0] = format_node_names(graph, names, leaders[leaders >= 0])
    table = pd.DataFrame(
        {
            "community": communities,
            "size": np.bincount(labels[labels >= 0], minlength=len(communities)),
            "leading_members": ["; ".join(filter(None, row)) for row in texts.tolist()],
        }
    )
    table = table.sort_values("size", ascending=False, kind="stable")
    values = find_overrepresented_values(labels, attributes)
    return table.join(values).reset_index(drop=True).astype({"count": "Int64"})


def find_name_column(columns: pd.Index) -> str | None:
    """Return the column that is called `name` in any letter case, if there is one."""
    return next((column for column in columns if str(column).lower() == NAME_COLUMN), None)


def format_node_names(graph: SpatialGraph, names: pd.Series | None, rows: Ints) -> list[str]:
    """Return the name of each node in `rows` as text, or its id if it has no name."""
    ids = graph.ids[rows].tolist()
    if names is None:
        return list(map(str, ids))
    selected = names.iloc[rows].astype(object)
    selected = selected.where(selected.notna(), "").tolist()
    return [str(name) or str(node_id) for name, node_id in zip(selected, ids, strict=True)]


def compute_strengths(graph: SpatialGraph) -> Floats:
    """Return each node's total edge weight, or its degree in an unweighted graph."""
    if graph.weights is None:
        return graph.degrees
    return np.bincount(graph.edges.ravel(), graph.weights.repeat(2), graph.node_count)


def find_leading_members(
    graph: SpatialGraph, labels: Ints, community_count: int, member_count: int
) -> Ints:
    """Return the rows of each community's strongest nodes, padded with -1 to `member_count`."""
    id_ranks = pd.factorize(graph.ids, sort=True)[0]
    order = np.lexsort((id_ranks, -compute_strengths(graph), labels))
    bounds = labels[order].searchsorted(np.arange(community_count + 1))
    indices = bounds[:-1, None] + np.arange(member_count)
    return np.where(indices < bounds[1:, None], order.take(indices, mode="clip"), -1)


def find_overrepresented_values(labels: Ints, attributes: pd.DataFrame) -> pd.DataFrame:
    """Return the significant (community, column, value) rows, indexed by community code.

    Each is a one-sided Fisher exact test of a community against all other nodes that have a
    value. The Benjamini-Hochberg correction counts every combination, including empty ones.
    """
    tables, test_count = [], 0
    for column, values in attributes.items():
        codes, categories = encode_attribute(values)
        has_value = codes >= 0
        codes, shifted_labels = codes[has_value], labels[has_value] + 1
        community, category, count = count_label_pairs(shifted_labels, codes)
        sizes, totals = np.bincount(shifted_labels), np.bincount(codes)
        # A value of a single node, such as a name, cannot be shared.
        test_count += int(np.count_nonzero(sizes[1:]) * np.count_nonzero(totals > 1))
        size, total = sizes[community], totals[category]
        mask = (community > 0) & (count > 1) & (count * len(codes) > size * total)
        count, size, total = count[mask], size[mask], total[mask]
        columns = {
            "column": column,
            "value": categories[category[mask]].to_numpy(object),
            "count": count,
            "share": count / size,
            "overall_share": total / len(codes),
            "ratio": count * len(codes) / (size * total),
            "p_value": _compute_upper_tail(count, len(codes), size, total),
        }
        tables.append(pd.DataFrame(columns, community[mask] - 1))
    if not tables:
        empty = pd.DataFrame(columns=["count", "share", "overall_share", "ratio", "p_value"])
        return pd.DataFrame(columns=["column", "value"]).join(empty.astype(float))
    table = pd.concat(tables)
    if len(table):
        # The untested combinations have larger p-values, so they only scale the correction.
        table["p_value"] = false_discovery_control(table["p_value"]) * test_count / len(table)
    table = table[table["p_value"] <= FALSE_DISCOVERY_RATE]
    return table.sort_values(["p_value", "count"], ascending=[True, False])


def encode_attribute(values: pd.Series) -> tuple[Ints, pd.Index]:
    """Return a category code for each node (-1 for a missing value), and the categories.

    Times, fractional numbers, and integers that are mostly distinct are cut into quartiles.

    >>> encode_attribute(pd.Series(["b", None, "a", ""]))[0].tolist()
    [1, -1, 0, -1]
    >>> encode_attribute(pd.Series(np.arange(100) / 10))[1].tolist()
    ['0 to 2.4', '2.5 to 4.9', '5 to 7.4', '7.5 to 9.9']
    """
    if values.dtype == object:
        values = values.convert_dtypes()
    if values.dtype.kind not in "biufmM":
        values = values.astype("str").replace("", None)
    codes, categories = pd.factorize(values, sort=True)
    counts = np.bincount(codes[codes >= 0])
    if values.dtype.kind not in "iufmM" or len(categories) <= _MAX_SCALE_VALUE_COUNT:
        return codes, categories
    is_integer = values.dtype.kind in "iuf" and (np.trunc(categories) == categories).all()
    if is_integer and counts.mean() >= 2:
        return codes, categories
    quartiles = 4 * (np.cumsum(counts) - counts) // counts.sum()
    starts, quartiles = np.unique(quartiles, return_index=True, return_inverse=True)[1:]
    stops = np.r_[starts[1:], len(categories)]
    template = "{:.4g} to {:.4g}" if values.dtype.kind == "f" and not is_integer else "{} to {}"
    names = map(template.format, categories[starts], categories[stops - 1], strict=True)
    return np.r_[quartiles, -1][codes], pd.Index(list(names))


def _compute_upper_tail(count: Ints, total: int, first: Ints, second: Ints) -> Floats:
    """Return the hypergeometric P(X >= count) for counts above the mean.

    SciPy's `hypergeom.sf` takes up to a millisecond per value; this sums all series together.
    """
    terms = np.exp(compute_hypergeometric_log_pmf(count, total, first, second))
    sums, active = terms.copy(), np.arange(len(count))
    while len(active):
        terms = terms * (first - count) * (second - count)
        terms /= (count + 1.0) * (total - first - second + count + 1)
        sums[active] += terms
        mask = terms > 1e-10 * sums[active]
        active, terms, count = active[mask], terms[mask], count[mask] + 1
        first, second = first[mask], second[mask]
    return np.minimum(sums, 1)
