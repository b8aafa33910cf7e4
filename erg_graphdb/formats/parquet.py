"""Parquet and GeoParquet files, and directories of Parquet parts, read in batches."""

import json
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from ..schema import names
from ..schema.crs import WGS84, format_crs
from ..schema.table import Table
from .failures import translate_errors

BATCH_ROW_COUNT = 1 << 20


def open_parquet(path: Path) -> Table:
    """Return the table in a Parquet file, or in a directory of parts with Hive partitions."""
    dataset = ds.dataset(path, format="parquet", partitioning="hive" if path.is_dir() else None)
    schema = dataset.schema
    # pandas stores an index of consecutive integers as a range, outside the columns.
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    ranges = [i for i in indexes if isinstance(i, dict) and i["name"] not in [None, *schema.names]]
    labels = ["index" if name == "__index_level_0__" else name for name in schema.names]
    columns = dict(zip(names.make_unique_names(labels, str(path)), schema.names, strict=True))
    index_column = next((c for c in columns if columns[c] in indexes), None)

    def read_batches(requested: Collection[str] | None) -> Iterator[pd.DataFrame]:
        selected = [column for column in columns if requested is None or column in requested]
        stored = [columns[column] for column in selected]
        with translate_errors(path):
            blocks = dataset.to_batches(
                stored, batch_size=BATCH_ROW_COUNT, batch_readahead=2, fragment_readahead=1
            )
            blocks = (block for block in blocks if len(block))
            row_count = 0
            for block in chain([next(blocks, schema.empty_table().select(stored))], blocks):
                rows = pd.RangeIndex(row_count, row_count + len(block))
                batch = convert_arrow_batch(block).set_axis(selected, axis=1).set_axis(rows + 1)
                for index in ranges:
                    batch[index["name"]] = index["start"] + index["step"] * rows
                row_count += len(batch)
                yield batch

    metadata = schema.metadata or {}
    geo = json.loads(metadata.get(b"geo", "{}"))
    geometry_column = geo.get("primary_column")
    return Table(
        str(path),
        [*columns, *(index["name"] for index in ranges)],
        read_batches,
        geometry_column=geometry_column,
        # In GeoParquet an absent `crs` means longitude and latitude, and null means unknown.
        crs=geometry_column and format_crs(geo["columns"][geometry_column].get("crs", WGS84)),
        index_column=index_column,
        metadata=json.loads(metadata.get(b"erg", "null")),
    )


def convert_arrow_batch(batch: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    """Return a DataFrame with Arrow types, which keep 64-bit integers exact beside nulls."""

    def get_dtype(arrow_type: pa.DataType) -> pd.ArrowDtype | None:
        return None if pa.types.is_dictionary(arrow_type) else pd.ArrowDtype(arrow_type)

    batch = batch.cast(pa.schema((f.name, _get_storage_type(f.type)) for f in batch.schema))
    return batch.to_pandas(types_mapper=get_dtype, ignore_metadata=True)


def _get_storage_type(arrow_type: pa.DataType) -> pa.DataType:
    return getattr(arrow_type, "storage_type", arrow_type)
