"""Labels that the user supplies with `seed_property`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..arrays import Ints
from ..errors import InputError, emit_warning
from ..graph import SpatialGraph
from ..result import Result, get_column
from .config import SearchConfig
from .link_classifier import UNLABELLED, Adjacency, LinkClassifier, NodeClasses
from .summary import CONFIDENCE_THRESHOLD, describe_contradicted_seeds


def encode_seeds(
    graph: SpatialGraph, seed_property: str | None, communities: int | None
) -> tuple[Ints, pd.Index] | tuple[None, None]:
    """Return each node's seed label as an integer (−1 if it has none), and the label names.

    Raises:
        InputError: If the column is absent or empty, or has more values than `communities`.
    """
    if seed_property is None:
        return None, None
    seeds, names = pd.factorize(_read_values(graph, seed_property), sort=True)
    if not len(names):
        raise InputError(f"No located node has a value for seed_property {seed_property!r}.")
    if len(names) > (
        limit := communities or SearchConfig().get_max_intermixed_count(graph.node_count)
    ):
        raise InputError(
            f"seed_property {seed_property!r} names {len(names):,} communities; "
            f"the limit is {limit}."
        )
    return seeds, pd.Index(names.tolist())


def format_seed_names(names: pd.Index) -> pd.Index:
    """Return the names from `encode_seeds` as communities have them: integers, or else text."""
    return names if pd.api.types.is_integer_dtype(names) else names.astype(str)


def get_seed_communities(graph: SpatialGraph, seed_property: str) -> pd.Series:
    """Return the community that each node's seed names, as in `Result.nodes`, or a null.

    A value that only unlocated nodes have names no community, and is skipped with a warning.
    """
    values = _read_values(graph, seed_property)
    names = pd.Index(values[graph.located].dropna().convert_dtypes().unique().tolist())
    codes = names.get_indexer(pd.Index(values))
    if len(skipped := values[codes < 0].dropna()):
        emit_warning(
            f"{len(skipped):,} values of seed_property {seed_property!r}, such as "
            f"{skipped.tolist()[0]!r}, are on no located node, and are ignored."
        )
    return (
        pd.Series(format_seed_names(names)).convert_dtypes().reindex(codes).set_axis(values.index)
    )


def apply_seeds(result: Result, seeds: pd.Series) -> Result:
    """Put every seeded node in its seed's community; `seeds` is from `get_seed_communities`.

    The search does not see unlocated nodes, and many links can outweigh a seed in it.
    """
    first, *others = result.get_levels()
    nodes, is_seeded = first.nodes.copy(), seeds.notna()
    nodes.loc[is_seeded, "community"] = seeds[is_seeded].astype(nodes["community"].dtype)
    nodes.loc[is_seeded, "confidence"] = 1.0
    return result.replace_levels([replace(first, nodes=nodes), *others])


def list_contradicted_seeds(result: Result, adjacency: Adjacency, seeds: pd.Series) -> Result:
    """Add `Result.contradicted_seeds`, and lower the confidence of those nodes.

    `adjacency` has the links of the seeded nodes, and `seeds` is from `get_seed_communities`.
    """
    first, *others = result.get_levels()
    classes, rows = NodeClasses.from_level(first), adjacency.list_rows(seeds.notna().to_numpy())
    arcs = adjacency.list_arcs(rows)
    link_counts = np.bincount(arcs.sources, classes.labels[arcs.targets] != UNLABELLED, len(rows))
    rows, link_counts = rows[link_counts > 0], link_counts[link_counts > 0]
    labels, confidence = classes.labels[rows], classes.confidence[rows]
    if len(rows):
        classifier = LinkClassifier.fit_level(result.graph, adjacency, classes, link_counts)
        labels, confidence = classifier.predict_classes(rows)
    is_listed = (labels != classes.labels[rows]) & (confidence >= CONFIDENCE_THRESHOLD)
    table = pd.DataFrame(
        {
            "id": result.graph.ids[rows[is_listed]],
            "seed": classes.names[classes.labels[rows[is_listed]]],
            "community": classes.names[labels[is_listed]],
            "confidence": confidence[is_listed],
        }
    ).sort_values("confidence", ascending=False, kind="stable", ignore_index=True)
    sentence = describe_contradicted_seeds(len(table), int(seeds.count()))
    classes.confidence[rows[is_listed]] = 1 - confidence[is_listed]
    nodes = first.nodes.assign(confidence=classes.confidence)
    first = replace(first, nodes=nodes, finding=f"{first.finding} {sentence}")
    return replace(result.replace_levels([first, *others]), contradicted_seeds=table)


def _read_values(graph: SpatialGraph, seed_property: str) -> pd.Series:
    """Return each node's supplied label, or a null. Raises `InputError` if the column is absent."""
    # An integer column with missing values is read as floats.
    values = get_column(graph, seed_property).replace("", None).convert_dtypes()
    return values.map(str, na_action="ignore") if values.dtype == object else values
