"""Node ids: their type, and the lookup from an id to a node index."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Ints
from ..parallel import map_parallel
from .table import Table, format_value
from .values import parse_exact_integers, to_text

# Integer ids use a direct-address table if it needs at most this many slots for each node.
_MAX_SLOTS_PER_NODE = 16
_MIN_PARALLEL_LOOKUPS = 50_000


def convert_ids(values: pd.Series, table: Table) -> pd.Index:
    """Return a copy of a whole id column; text becomes integers if `table` is untyped."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(values.dtype.categories.dtype)
    if isinstance(values.dtype, pd.ArrowDtype):
        array, declared_type = pa.array(values), table.types.get(str(values.name))
        if table.is_untyped and declared_type == "float":
            array = array.cast(pa.float64())
        elif table.is_untyped and values.dtype.kind != "i" and declared_type != "text":
            integers = parse_exact_integers(to_text(values))
            array = array if integers is None else integers
        values = array.to_pandas()
    if values.dtype == object and values.size:
        values = values.infer_objects()
    if values.dtype.kind in "iu" and not values.hasnans and (values.empty or values.max() < 2**63):
        return pd.Index(values.to_numpy(np.int64, copy=True))
    return pd.Index(values.array.copy(), tupleize_cols=False)


class NodeIndex:
    """Maps ids to node indices. `12`, `12.0` and `"12"` all name the node 12."""

    def __init__(self, ids: pd.Index) -> None:
        self.ids = ids
        self._text_ids = to_text(ids) if ids.inferred_type == "string" else None
        self._slots: Ints | None = None
        self._slot_count = 0
        if ids.dtype == np.int64 and len(ids):
            values = ids.to_numpy()
            self._min_id = values.min()
            id_range = int(values.max()) - int(self._min_id) + 1
            if id_range <= _MAX_SLOTS_PER_NODE * len(ids):
                self._slot_count = id_range
                if id_range != len(ids) or not (values[1:] > values[:-1]).all():
                    self._slots = np.full(id_range, -1, dtype=np.int32)
                    self._slots[values - self._min_id] = np.arange(len(ids), dtype=np.int32)

    def has_unique_ids(self) -> bool:
        """Return whether no id is repeated. Lookups require that."""
        if self._text_ids is not None:
            return len(self._text_ids.unique()) == len(self.ids)
        if self._slots is not None:
            return bool(np.count_nonzero(self._slots >= 0) == len(self.ids))
        return self._slot_count > 0 or self.ids.is_unique

    def validate_unique(self, table: Table, rows: pd.Index, column: str) -> None:
        """Raise `InputError` for the first repeated id; `rows` are the nodes' rows in `table`."""
        if not self.has_unique_ids():
            codes, _ = self.ids.factorize()
            repeat = self.ids.duplicated().argmax()
            original = (codes == codes[repeat]).argmax()
            raise table.create_row_error(
                rows[repeat],
                f"the id {format_value(self.ids[repeat])} is repeated; it is also in "
                f"{table.row_unit} {format_value(rows[original])}. The ids were taken from the "
                f"column {column!r}; the option id (--id) names another.",
            )

    def get_indices(self, values: pd.Series) -> Ints:
        """Return the index of the node that each value names, or -1."""
        if isinstance(values.dtype, pd.CategoricalDtype):
            category_indices = self.get_indices(values.cat.categories.to_series())
            return np.append(category_indices, -1).astype(np.int32)[values.cat.codes.to_numpy()]
        if self._text_ids is not None:
            return self._get_text_indices(to_text(values))
        if self.ids.dtype != np.int64:
            if self.ids.dtype.kind == "f":
                values = pd.Series(values.to_numpy(object)).map(_parse_float)
            return self.ids.get_indexer(pd.Index(values, tupleize_cols=False))
        if isinstance(values.dtype, np.dtype) and values.dtype.kind == "i":
            return self._get_integer_indices(values.to_numpy(np.int64))
        integers = _parse_integers(values)
        indices = self._get_integer_indices(integers.fill_null(0).to_numpy())
        if integers.null_count:
            return np.where(integers.is_null().to_numpy(zero_copy_only=False), -1, indices)
        return indices

    def get_endpoint_indices(self, sources: pd.Series, targets: pd.Series) -> list[Ints]:
        """Return `get_indices` of both columns, in two threads if they need many hash lookups."""
        is_hashed = self._text_ids is not None or (
            self.ids.dtype == np.int64 and not self._slot_count
        )
        if not is_hashed or len(sources) < _MIN_PARALLEL_LOOKUPS:
            return [self.get_indices(sources), self.get_indices(targets)]
        return map_parallel(self.get_indices, (sources, targets))

    def _get_integer_indices(self, values: Ints) -> Ints:
        if self._slot_count and len(values):
            offsets = values - self._min_id if self._min_id else values
            # As an unsigned integer, a negative offset is out of range too.
            if offsets.view(np.uint64).max() < self._slot_count:
                return offsets if self._slots is None else self._slots.take(offsets)
        return find_indices(pa.array(values), pa.array(self.ids.to_numpy()))

    def _get_text_indices(self, text: pa.Array) -> Ints:
        indices = find_indices(text, self._text_ids)
        if indices.min(initial=0) < 0 and not all(
            pc.all(pc.string_is_ascii(side), min_count=0).as_py() for side in (text, self._text_ids)
        ):
            # Two files may encode an accent or a space differently. The ids stay unchanged.
            normalized_ids = normalize_unicode(self._text_ids)
            if len(normalized_ids.unique()) == len(normalized_ids):
                return find_indices(normalize_unicode(text), normalized_ids)
        return indices


def find_indices(values: pa.Array, ids: pa.Array) -> Ints:
    """Return the index of each value in `ids`, or -1; null is never found."""
    return pc.index_in(values, ids, skip_nulls=True).fill_null(-1).to_numpy()


def normalize_unicode(text: pa.Array) -> pa.Array:
    """Return `text` in NFD, with plain spaces in place of no-break spaces."""
    return pc.replace_substring(pc.utf8_normalize(text, "NFD"), "\xa0", " ")


def _parse_float(value: str) -> float:
    with suppress(TypeError, ValueError):
        return float(value)
    return np.nan


def _parse_integers(values: pd.Series) -> pa.Array:
    """Return the integer that each value spells, or null."""
    if values.dtype.kind == "f":
        floats = values.to_numpy(float, na_value=np.nan)
        # Past 2^53 a float may have been rounded from another node's id.
        is_exact = (np.abs(floats) < 2**53) & (floats == np.rint(floats))
        return pa.array(np.where(is_exact, floats, 0).astype(np.int64), mask=~is_exact)
    text = to_text(values)
    if (integers := parse_exact_integers(text)) is not None:
        return integers
    text = pc.replace_substring_regex(text, r"\.0+$", "")
    text = pc.if_else(pc.match_substring_regex(text, r"^(0|-?[1-9]\d{0,18})$"), text, None)
    with suppress(pa.ArrowInvalid):
        return text.cast(pa.int64())
    in_range = [int(v) if v and -(2**63) <= int(v) < 2**63 else None for v in text.to_pylist()]
    return pa.array(in_range, pa.int64())
