"""Plan the write of a run, or its removal, and list runs for the user."""

import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Mask
from ..errors import InputError
from . import ownership, writing
from .elements import ElementSet, ValueTable
from .ownership import Ownership
from .records import Change, Run
from .templates import Query, escape_name
from .writing import Update

type Properties = str | Sequence[str] | Mapping[str, str] | None
"""The columns to write: one, several, a mapping to property names, or None for the default."""


@dataclass(frozen=True)
class WritePlan:
    """The arguments of `writing.write_update`, and the warnings to issue after it."""

    change: Change
    update: Update
    tables: Sequence[Query] = ()
    warnings: Sequence[str] = ()


def resolve_properties(
    properties: Properties, columns: Sequence[str], protected: Collection[str | None]
) -> dict[str, str]:
    """Return the property for each selected column; None selects all `columns`.

    Raises `InputError` for an unknown column, a repeated property, or one of `protected`.
    """
    if not isinstance(properties, Mapping):
        selected = [properties] if isinstance(properties, str) else properties
        properties = {column: column for column in (columns if selected is None else selected)}
    if not properties or not set(properties) <= set(columns):
        raise InputError(
            f"The columns to write are some of {', '.join(columns)}; got {list(properties)}. To "
            f"rename one, give a mapping such as {{{columns[0]!r}: 'name'}}."
        )
    if len(set(properties.values())) < len(properties):
        raise InputError("Two columns cannot be written to the same property.")
    for name in properties.values():
        escape_name(name)
        if name in protected:
            raise InputError(f"The property {name!r} defines the graph, so it cannot be written.")
    return dict(properties)


def create_run(elements: ElementSet, properties: dict[str, str], summary: dict[str, Any]) -> Run:
    """Return the record of a new run that writes `properties` to `elements`."""
    return Run(
        id=uuid.uuid4().hex[:8],
        graph_name=elements.schema.name,
        label=elements.schema.label,
        element_kind=elements.kind,
        properties=properties,
        owned_properties=tuple(properties.values()),
        version=version("erg-graphdb"),
        summary=summary,
    )


def plan_run(
    run: Run, new: ValueTable, state: Ownership, is_affected: Mask, *, overwrite: bool
) -> WritePlan:
    """Plan to replace the values of earlier runs by `new`.

    Raises `InputError` if a row of `state.current` that `is_affected` has a foreign value in one
    of the run's properties, unless `overwrite`.
    """
    is_replaceable = {name: state.is_owned[name] for name in new.values}
    if overwrite:
        for name in run.owned_properties:
            is_replaceable[name] = is_replaceable[name] | is_affected
    else:
        state.reject_foreign(run.owned_properties, is_affected)
    change = Change(
        id=run.id, element_kind=run.element_kind, properties=tuple(new.values), added_run=run
    )
    return WritePlan(change, writing.plan_update(new, state, is_replaceable))


def plan_removal(elements: ElementSet, runs: Sequence[Run], run_id: str) -> WritePlan:
    """Plan to delete a run's record and the values that it owns."""
    run = get_run(runs, elements.schema.name, run_id)
    names = run.owned_properties
    change = Change(
        id=uuid.uuid4().hex, element_kind=run.element_kind, properties=names, removed_run_id=run.id
    )
    empty = ValueTable.from_lists([], [], {name: [] for name in names})
    if not names:
        return WritePlan(change, Update(empty, {}))
    state = ownership.inspect_ownership(replace(elements, kind=run.element_kind), [run], names)
    warning = f"{state.changed_count:,} values of run {run.id} had been edited, and were kept."
    update = writing.plan_update(empty, state, state.is_owned)
    return WritePlan(change, update, warnings=[warning] if state.changed_count else [])


def is_applied(change: Change, runs: Sequence[Run]) -> bool:
    """Return whether `runs`, the graph's current runs, reflect `change`."""
    run_ids = {run.id for run in runs}
    return change.id in run_ids if change.added_run else change.removed_run_id not in run_ids


def get_run(runs: Sequence[Run], graph_name: str, run_id: str) -> Run:
    """Return the run with `run_id`. Raises `InputError` if there is none."""
    for run in runs:
        if run.id == run_id:
            return run
    run_ids = ", ".join(run.id for run in runs) or "none"
    raise InputError(f"The graph {graph_name!r} has no run {run_id!r}. Its runs: {run_ids}.")


def build_run_table(runs: Sequence[Run], *, is_being_written: bool) -> pd.DataFrame:
    """Return one row per run. While the graph `is_being_written`, no run is current."""
    counts = [run.summary.get("community_count") for run in runs]
    return pd.DataFrame(
        {
            "run": [run.id for run in runs],
            "written": [run.written for run in runs],
            "state": [_get_state(run, is_being_written) for run in runs],
            "method": [run.summary["configuration"].get("method") for run in runs],
            "properties": [run.properties for run in runs],
            "version": [run.version for run in runs],
            "community_count": pd.array(counts, "Int64") if None in counts else np.array(counts),
            **{
                key: [run.summary.get(key, {}) for run in runs]
                for key in ("configuration", "fit", "timings")
            },
        }
    )


def _get_state(run: Run, is_being_written: bool) -> str:
    if not run.owned_properties:
        return "overwritten"
    is_complete = len(run.owned_properties) == len(run.properties) and not run.is_partly_revoked
    return "current" if is_complete and not is_being_written else "partly overwritten"
