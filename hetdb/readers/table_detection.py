"""Distinguishes cell tables from the plate maps and well summaries in the same directory."""

import re
from itertools import pairwise

import pyarrow as pa

from hetdb.errors import InputError
from hetdb.readers import column_names
from hetdb.readers.export import Export, NotCellsError
from hetdb.readers.key_resolver import KeyResolver
from hetdb.readers.label_encoding import encode_labels
from hetdb.readers.options import ReadOptions
from hetdb.readers.programs import reject_auxiliary_tables
from hetdb.readers.type_inference import can_be_number, is_numeric
from hetdb.readers.well_labels import get_image_title

_MAP_NAME_PATTERN = re.compile(r"layout|plate[ _-]?map", re.I)
_MAX_MAP_BYTES = 100_000  # A larger plate map is detected by having one row per well.
_MAX_INSPECTED_COLUMNS = 20
_PLATE_MAP_REASON = "a plate map (give it with --layout)"


def _is_known_cell_table(export: Export) -> bool:
    return export.has_only_cells or bool(column_names.find_object_number_column(export.columns))


def build_key_resolver(export: Export, options: ReadOptions, was_discovered: bool) -> KeyResolver:
    """Return the `KeyResolver` of a cell table. Raise `NotCellsError` for any other table."""
    if export.is_in_memory:
        return KeyResolver(export, options, was_discovered)
    reject_auxiliary_tables(export)
    _reject_plate_map(export)
    try:
        resolver = KeyResolver(export, options, was_discovered)
    except NotCellsError:
        raise
    except InputError as error:
        # A map or summary need not have the columns that the options name.
        if not _is_known_cell_table(export) and _is_non_cell_table(export):
            raise NotCellsError(str(error).removeprefix(export.name).strip(" .")) from error
        raise
    _reject_summary(resolver)
    return resolver


def _is_non_cell_table(export: Export) -> bool:
    try:
        _reject_summary(KeyResolver(export, ReadOptions()))
    except InputError as error:
        return isinstance(error, NotCellsError)
    return False


def _reject_plate_map(export: Export) -> None:
    """Raise `NotCellsError` for a grid of wells, or a small table named like a plate map."""
    is_grid = any(
        [field.lstrip("0") for field in row[1:4]] == ["1", "2", "3"] and next_row[:1] == ["A"]
        for row, next_row in pairwise(export.head_rows)
    )
    has_map_name = _MAP_NAME_PATTERN.search(export.table_name or export.path.name)
    if (
        is_grid or (has_map_name and export.estimate_size() < _MAX_MAP_BYTES)
    ) and not _is_known_cell_table(export):
        raise NotCellsError(_PLATE_MAP_REASON)


def _reject_summary(resolver: KeyResolver) -> None:
    """Raise `NotCellsError` for a table without measurements, or with one row per well or field."""
    export, key_columns = resolver.export, resolver.key_columns
    if _is_known_cell_table(export):
        return
    measurement_columns = [
        name
        for name in export.columns
        if name not in key_columns and not column_names.is_label_column(name)
    ]
    if not _has_numbers(export, measurement_columns):
        raise NotCellsError("a table with no measurements, such as a plate map")
    # ImageJ's label differs in every row, because it ends with the cell's ROI.
    sampled_keys = [
        tuple(get_image_title(value) or value for value in row)
        for row in zip(*map(export.read_sample, key_columns), strict=True)
    ]
    if (
        key_columns
        and sampled_keys
        and len(set(sampled_keys)) == len(sampled_keys)
        and _has_distinct_rows(export, key_columns)
    ):
        row_unit = "field" if resolver.field.columns else "well"
        raise NotCellsError(f"one row to a {row_unit}: a summary or a plate map")


def _has_numbers(export: Export, columns: list[str]) -> bool:
    if any(any(map(is_numeric, export.read_sample(name) or ["0"])) for name in columns):
        return True
    ambiguous_columns = [name for name in columns if _can_be_numeric(export.read_sample(name))]
    blocks = export.read_blocks(ambiguous_columns) if ambiguous_columns else ()
    # An all-null column counts as a failed measurement; a text column is not a measurement.
    type_sets = [set(block.table.schema.types) for block in blocks]
    return any(block_types - {pa.string()} for block_types in type_sets)


def _can_be_numeric(sample: list[str]) -> bool:
    return any(map(can_be_number, sample or [""]))


def _has_distinct_rows(export: Export, key_columns: list[str]) -> bool:
    """Return whether `key_columns` are unique, taken with any text column that may be a plate."""
    constant_columns = [
        column
        for column in export.columns[:_MAX_INSPECTED_COLUMNS]
        if column not in key_columns and _is_constant_text(export.read_sample(column))
    ]
    seen: set[tuple[str, ...]] = set()
    row_count = 0
    for block in export.read_blocks(key_columns + constant_columns, key_columns + constant_columns):
        row_count += block.table.num_rows
        seen.update(encode_labels(block.table, key_columns + constant_columns)[1])
        if len(seen) < row_count:
            return False
        if block.faults and row_count < 2:
            raise InputError(block.faults[0].message)
    return True


def _is_constant_text(sample: list[str]) -> bool:
    return len(sample) > 5 and len(set(sample)) == 1 and not _can_be_numeric(sample)
