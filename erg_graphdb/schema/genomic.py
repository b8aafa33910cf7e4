"""Hi-C contact tables, as `cooler dump` writes them: bins are nodes, and pixels are edges."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from ..errors import InputError, emit_warning
from . import names, roles
from .edges import list_endpoint_columns, list_headerless_endpoints
from .ids import NodeIndex, convert_ids
from .locations import list_location_options
from .summary import InputSummary
from .table import Options, Table, format_value
from .values import NumberParser, to_text

OTHER_CHROMOSOME = "other chromosome"
_BED_COLUMNS = ["chrom", "start", "end"]
_JOINED_COLUMNS = [[f"{name}{side}" for name in _BED_COLUMNS] for side in (1, 2)]


def find_bin_table(table: Table, options: Options) -> Table | None:
    """Return `table`, with named columns, if it holds positions along chromosomes; else None."""
    if table.metadata or len(list_location_options(options)) > 1:
        return None
    if table.find_column(names.CHROMOSOME):
        has_position = list_location_options(options) or table.find_column(["start"])
        has_coordinates = roles.find_coordinate_pair(table.columns, table.name)
        return table if has_position and not has_coordinates else None
    first_row, headerless = table.first_row or [], table.headerless
    if not (headerless and len(first_row) >= 3 and "".join(first_row[1:3]).isdecimal()):
        return None
    chromosomes = headerless.sample["column_1"]
    if not (first_row[0].lower().startswith("chr") and chromosomes.duplicated().any()):
        return None
    frame = headerless.read_frame()
    frame = frame.set_axis(_BED_COLUMNS + headerless.columns[3:], axis=1)
    return Table.from_frame(frame, table.name, is_untyped=True)


def is_joined_pixel_table(table: Table) -> bool:
    """Return whether `table` has both bins in each row, as `cooler dump --join` writes."""
    return set(table.columns) >= {*_JOINED_COLUMNS[0], *_JOINED_COLUMNS[1]}


def split_joined_pixels(table: Table) -> tuple[Table, Table]:
    """Return the bin table and the pixel table of a joined table. Ids are `chrom:start`."""

    def format_ids(batch: pd.DataFrame, columns: list[str]) -> pd.Series:
        return batch[columns[0]].astype(str) + ":" + batch[columns[1]].astype(str)

    other_columns = [c for c in table.columns if not any(c in side for side in _JOINED_COLUMNS)]

    def read_batches(_: Collection[str] | None) -> Iterator[pd.DataFrame]:
        for batch in table.read_batches(None):
            source, target = (format_ids(batch, side) for side in _JOINED_COLUMNS)
            yield batch[other_columns].assign(bin1=source, bin2=target)

    bins = pd.concat(
        batch[side].drop_duplicates().set_axis(_BED_COLUMNS, axis=1)
        for batch in table.read_batches([*_JOINED_COLUMNS[0], *_JOINED_COLUMNS[1]])
        for side in _JOINED_COLUMNS
    ).drop_duplicates()
    bins = bins.assign(id=format_ids(bins, _BED_COLUMNS))
    return (
        Table.from_frame(bins, table.name, is_untyped=table.is_untyped, row_unit=table.row_unit),
        replace(
            table,
            columns=[*other_columns, "bin1", "bin2"],
            read_batches=read_batches,
            headerless=None,
        ),
    )


def prepare_bins(
    bins: Table, pixels: Table, options: Options, summary: InputSummary
) -> tuple[Table, Table, Options]:
    """Return the node table, edge table and options that place the bins on one axis.

    Bins without an id column are numbered from 0. The option `chromosome` selects one chromosome.
    Otherwise the chromosomes follow each other, with gaps as long as the longest.

    Raises `InputError` if `chromosome` names none of them.
    """
    frame = bins.read_frame()
    (named_position,) = list_location_options(options) or ["start"]
    position_column = bins.find_named_column(named_position) or bins.get_named_column(
        "start" if named_position == "column_2" else named_position, "coordinates"
    )
    named_id = options.get("id")
    id_column = bins.get_named_column(named_id, "id") if named_id else bins.find_column(names.ID)
    if id_column is None and (tiers := roles.rank_id_columns(bins.columns)):
        id_column = tiers[0][0]
    if id_column is None:
        id_column = "row number"
        frame[id_column] = np.arange(len(frame))
    encoded = to_text(frame[bins.find_column(names.CHROMOSOME)]).fill_null("").dictionary_encode()
    chromosomes, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    parser = NumberParser(
        replace(bins, may_group_with_points=True), position_column, options.get("decimal")
    )
    positions, _ = parser.parse_values(frame[position_column])
    is_total = np.array([name.lower() in ("", *names.TOTALS) for name in chromosomes], bool)[codes]
    if (is_invalid := ~np.isfinite(positions) | is_total).any():
        index = is_invalid.argmax()
        raise bins.create_row_error(
            frame.index[index],
            f"a bin needs a chromosome and a position; got {chromosomes[codes[index]]!r} and "
            f"{format_value(frame[position_column].iloc[index])}.",
        )
    if (selected := options.get("chromosome")) is not None:
        if str(selected) not in chromosomes:
            raise InputError(
                f"{bins.name} has no chromosome {selected!r}; it has "
                f"{names.format_names(chromosomes)}."
            )
        is_selected = codes == chromosomes.index(str(selected))
        excluded = NodeIndex(convert_ids(frame[id_column][~is_selected], bins))
        frame, pixels = frame[is_selected], _exclude_bins(pixels, excluded, options, summary)
        summary.notes.append(f"chromosome {selected}")
    elif len(chromosomes) > 1:
        spacing = 2 * np.ptp(positions) + 1
        position_column = names.get_unused_name("genome_position", frame.columns)
        frame[position_column] = positions + codes * spacing
        emit_warning(
            f"{bins.name} has {len(chromosomes):,} chromosomes. They are placed apart on one axis, "
            "so contacts between them count as distant. To analyse one at a time, give the option "
            f"chromosome (--chromosome {chromosomes[0]})."
        )
    node_table = Table.from_frame(
        frame, bins.name, is_untyped=bins.is_untyped, row_unit=bins.row_unit, types=bins.types
    )
    return node_table, pixels, options | {"id": id_column, "coordinates": [position_column]}


def _exclude_bins(
    pixels: Table, excluded: NodeIndex, options: Options, summary: InputSummary
) -> Table:
    """Return `pixels` without the rows that have an endpoint in `excluded`."""

    def filter_table(table: Table, endpoints: list[str]) -> Table:
        def read_batches(columns: Collection[str] | None) -> Iterator[pd.DataFrame]:
            for batch in table.read_batches(columns and [*columns, *endpoints]):
                sources, targets = (excluded.get_indices(batch[column]) for column in endpoints)
                is_kept = (sources < 0) & (targets < 0)
                if columns is not None:  # The edges are being read, and not only sampled.
                    summary.dropped[OTHER_CHROMOSOME] += int((~is_kept).sum())
                    summary.row_count = (summary.row_count or 0) + int((~is_kept).sum())
                yield batch[is_kept] if columns is not None else batch

        return replace(table, read_batches=read_batches)

    if not len(excluded.ids):
        return pixels
    if pairs := list_endpoint_columns(pixels, options):
        return filter_table(pixels, pairs[0])
    if pixels.headerless and (endpoints := list_headerless_endpoints(pixels, options)):
        return replace(pixels, headerless=filter_table(pixels.headerless, endpoints))
    return pixels
