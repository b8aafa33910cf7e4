"""Plan the write of link scores to the relationships between pairs of nodes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ..arrays import Ints
from ..errors import InputError
from . import ownership, runs
from .elements import ElementSet
from .records import Run, to_objects
from .runs import Properties, WritePlan
from .values import to_neo4j

SCORE_COLUMNS = ("expected", "ratio", "p_value", "same_community")


def plan_link_scores(
    elements: ElementSet,
    earlier_runs: Sequence[Run],
    scores: pd.DataFrame,
    endpoints: Ints,
    properties: Properties,
    *,
    overwrite: bool,
) -> WritePlan:
    """Plan to write each row of `scores` to all the graph's relationships between its two nodes.

    `endpoints`, of shape (len(scores), 2), holds the nodes' internal ids. Raises `InputError` for
    a missing column, a pair with two different scores, and foreign values unless `overwrite`.
    """
    protected = elements.schema.structural_relationship_properties
    targets = runs.resolve_properties(properties, SCORE_COLUMNS, protected)
    if missing := [column for column in targets if column not in scores]:
        raise InputError(f"scores has no column {missing[0]!r}; it has {list(scores)}.")
    pairs = pd.DataFrame(np.sort(endpoints, axis=1), columns=["low", "high"])
    table = pairs.join(scores[list(targets)].reset_index(drop=True)).drop_duplicates()
    if len(repeats := table.index[table.duplicated(["low", "high"])]):
        source, target = (scores[end].iloc[repeats[:1]].tolist()[0] for end in ("source", "target"))
        raise InputError(f"scores has different values for the pair {source!r}, {target!r}.")

    relationships = _find_relationships(elements, np.unique(table["low"]))
    matches = relationships.merge(table.assign(pair=table.index), on=["low", "high"])
    matches = matches.drop_duplicates("id").set_index("id").sort_index()
    new = elements.read_values(matches.index.to_numpy())
    matches = matches.loc[new.internal_ids]
    values = {name: to_objects(to_neo4j(matches[column])) for column, name in targets.items()}

    state = ownership.inspect_ownership(elements, earlier_runs, list(values))
    is_affected = np.isin(state.current.internal_ids, new.internal_ids)
    run = runs.create_run(elements, targets, {"configuration": {"method": "link_scores"}})
    plan = runs.plan_run(run, replace(new, values=values), state, is_affected, overwrite=overwrite)
    if skipped_count := len(table) - matches["pair"].nunique():
        warning = f"{skipped_count:,} pairs have no relationship, so their scores were not written."
        return replace(plan, warnings=[warning])
    return plan


def _find_relationships(elements: ElementSet, node_ids: Ints) -> pd.DataFrame:
    """Return `id, low, high` for the relationships from `node_ids` to nodes with higher ids."""

    def read_page(page: Ints) -> Ints:
        query = elements.schema.build_query("writing/find_relationships", {"ids": page.tolist()})
        return np.array(elements.connection.run_read(query)[0].values(), np.int64).T

    rows = np.concatenate([np.empty((0, 3), np.int64), *elements.map_ids(read_page, node_ids)])
    return pd.DataFrame(rows, columns=["id", "low", "high"])
