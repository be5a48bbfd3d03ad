"""Assigns each row of an export its plate, well and field."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hetdb.errors import InputError, format_suggestions
from hetdb.readers import column_names, keys, programs, well_keys
from hetdb.readers.export import MAX_COLUMNS, Block, Export, Fault, collect_faults
from hetdb.readers.label_encoding import (
    Codes,
    decode_labels,
    encode_labels,
    normalize_label,
    normalize_text_columns,
)
from hetdb.readers.options import ReadOptions
from hetdb.readers.qupath import QuPathCellFilter
from hetdb.readers.sheets import to_text
from hetdb.readers.type_inference import convert_label_column

_MAX_PARTS = 20_000


class PlatePart(NamedTuple):
    """A plate's barcode in the export, with its (kind, value) of timepoint, plane and so on."""

    barcode: str
    repeats: tuple[tuple[str, str], ...]


class LoadProblem(NamedTuple):
    """Why a plate is not loaded. If `barcode` is None, it applies to every plate of the source."""

    barcode: str | None
    message: str


@dataclass
class CellBlock:
    """Rows with resolved keys. Row i belongs to `parts[part_codes[i]]`, or None if not loaded."""

    measurements: pa.Table
    part_codes: Codes
    parts: list[PlatePart | None]
    wells: pa.Array
    fields: pa.Array
    problems: list[LoadProblem]

    def slice_rows(self, start: int, end: int) -> CellBlock:
        """Return the rows from `start` to `end`. A few are copied, so the block can be freed."""
        if 2 * (end - start) > len(self.part_codes):
            rows = slice(start, end)
            leading_fields = self.measurements[rows], self.part_codes[rows], self.parts
            return CellBlock(*leading_fields, self.wells[rows], self.fields[rows], self.problems)
        indexes = np.arange(start, end)
        leading_fields = self.measurements.take(indexes), self.part_codes[indexes], self.parts
        wells, fields = (key.take(indexes).cast(pa.string()) for key in (self.wells, self.fields))
        return CellBlock(*leading_fields, wells, fields, self.problems)


class KeyResolver:
    """The keys and the columns to load of one `export`, under `options`.

    `was_discovered` is true if the file was found in a directory, and not named by the user.
    """

    def __init__(self, export: Export, options: ReadOptions, was_discovered: bool = False) -> None:
        self.export = export
        self.well = well_keys.find_well_key(export, options)
        self.plate = keys.find_plate_key(export, options, self.well, was_discovered)
        self.field = keys.find_field_key(export, self.well)
        self.text_columns = [*self.plate.columns, *self.well.columns]
        self.repeat_keys = keys.find_repeat_keys(export, options, self.text_columns)
        self.repeat_keys |= keys.find_remainder_key(export, options, self.well)
        self.has_possible_repeats = any(
            repeat_kind in column_names.POSSIBLE_REPEATS for repeat_kind in self.repeat_keys
        )
        self.part_columns = _collect_key_columns(self.plate, *self.repeat_keys.values())
        self.key_columns = _collect_key_columns(
            self.plate, self.well, self.field, *self.repeat_keys.values()
        )
        is_qupath = programs.detect_program(export).name == "QuPath"
        self.cell_filter = QuPathCellFilter(export) if is_qupath else None
        if self.cell_filter:
            self.key_columns = list(dict.fromkeys(self.key_columns + self.cell_filter.columns))
        self.columns = _select_columns(export, options.features, self.key_columns)
        if len(self.columns) > MAX_COLUMNS:
            raise InputError(
                f"{export.name} has {len(self.columns):,} columns to load; the limit is "
                f"{MAX_COLUMNS:,}. Choose some with --features."
            )
        keys_by_name = {"plate": self.plate, "well": self.well, "field": self.field}
        # Columns that duplicate the key of the same name are not stored.
        self.redundant_columns = [
            key.columns[0]
            for name, key in keys_by_name.items()
            if [column.casefold() for column in key.columns] == [name] and not key.origin
        ]

    def read_cells(self, columns: Sequence[str] | None = None) -> Iterator[CellBlock]:
        """Yield the cells with `columns`, which must include the keys; by default, with all."""
        columns_to_read = (
            list(self.columns if columns is None else columns) or self.export.columns[:1]
        )
        blocks = map(
            self.resolve_block, self.export.read_blocks(columns_to_read, self.text_columns)
        )
        return self._report_duplicate_objects(self._omit_other_objects(blocks))

    def _omit_other_objects(self, blocks: Iterator[CellBlock]) -> Iterator[CellBlock]:
        """Yield `blocks`, in which the rows that `cell_filter` rejects belong to no plate."""
        omitted_count = 0
        for cells in blocks:
            if self.cell_filter and len(cells.part_codes):
                is_other = self.cell_filter.find_other_objects(cells.measurements)
                omitted_count += int(is_other.sum())
                cells.part_codes = np.where(is_other, len(cells.parts), cells.part_codes)
                cells.parts = [*cells.parts, None]
            yield cells
        if omitted_count:
            self.export.notes.append(
                f"{omitted_count:,} rows are subcellular or other objects, and are not loaded"
            )

    def _report_duplicate_objects(self, blocks: Iterator[CellBlock]) -> Iterator[CellBlock]:
        """Yield `blocks`; add a note if object 1 occurs twice in a field, as in a missed repeat."""
        object_counts: Counter[tuple[object, ...]] = Counter()
        for cells in blocks:
            name = column_names.find_object_number_column(cells.measurements.column_names)
            if name and cells.measurements[name].type == pa.float64():
                rows = np.flatnonzero(cells.measurements[name].to_numpy() == 1)
                parts = (cells.parts[code] for code in cells.part_codes[rows])
                locations = (key.take(rows).to_pylist() for key in (cells.wells, cells.fields))
                object_counts.update(key for key in zip(parts, *locations, strict=True) if key[0])
            yield cells
        if max(object_counts.values(), default=0) > 1:
            self.export.notes.append(
                "object numbers repeat within a well and field. If a column distinguishes plates, "
                "times or fields, name it Plate, Timepoint or Field: its cells are pooled now"
            )

    def resolve_block(self, block: Block) -> CellBlock:
        codes, parts = self.resolve_parts(block)
        wells, fields = (
            decode_labels(*self._resolve_labels(block, key)) for key in (self.well, self.field)
        )
        table = normalize_text_columns(block.table.drop_columns(self.redundant_columns))
        for name in dict.fromkeys(self.text_columns):
            if name in self.redundant_columns:
                continue
            # Rows, columns and doses were read as text to keep their spelling, but are numbers.
            column = (
                table[name].cast(pa.string())
                if name in self.plate.columns
                else convert_label_column(name, table[name])
            )
            table = table.set_column(table.schema.get_field_index(name), name, column)
        return CellBlock(table, codes, parts, wells, fields, self.collect_problems(block))

    def scan_parts(self) -> Iterator[tuple[Codes, list[PlatePart | None], list[LoadProblem]]]:
        """Yield each block's part codes, parts and problems, reading only `part_columns`."""
        if not self.part_columns:
            repeats = tuple(
                (repeat_kind, key.parse_label() or "")
                for repeat_kind, key in self.repeat_keys.items()
            )
            yield np.zeros(1, np.int32), [PlatePart(self.plate.parse_label() or "", repeats)], []
            return
        for block in self.export.read_blocks(self.part_columns, self.text_columns):
            yield *self.resolve_parts(block), self.collect_problems(block)

    def resolve_parts(self, block: Block) -> tuple[Codes, list[PlatePart | None]]:
        def build_part(*values: str) -> PlatePart:
            row = dict(zip(self.part_columns, values, strict=True))
            barcode, *repeats = (
                key.parse_label(*(row[name] for name in key.columns)) or ""
                for key in (self.plate, *self.repeat_keys.values())
            )
            return PlatePart(barcode, tuple(zip(self.repeat_keys, repeats, strict=True)))

        codes, parts = self._resolve_labels(
            block, keys.KeySpec(tuple(self.part_columns), build_part)
        )
        if len(parts) > _MAX_PARTS:
            raise build_repeat_limit_error(self.export.name, self.part_columns[-1])
        return codes, parts

    def collect_problems(self, block: Block) -> list[LoadProblem]:
        """Return the faults of `block`, each with the barcode of its row."""
        if not self.plate.columns:
            return [LoadProblem(self.plate.parse_label(), fault.message) for fault in block.faults]
        return [
            LoadProblem(self._parse_barcode(fault.values.get(self.plate.columns[0])), fault.message)
            for fault in block.faults
        ]

    def get_first_barcode(self) -> str | None:
        """Return the first row's barcode, which is available even if later rows are unreadable."""
        if not self.plate.columns:
            return self.plate.parse_label()
        return self._parse_barcode(next(iter(self.export.read_sample(self.plate.columns[0])), None))

    def _parse_barcode(self, value: object) -> str | None:
        text = normalize_label(to_text(value))
        try:
            return self.plate.parse_label(text)
        except InputError:
            return text or None

    def _resolve_labels(self, block: Block, key: keys.KeySpec) -> tuple[Codes, list]:
        """Return each row's code and each code's label; add a fault to `block` for invalid rows."""
        codes, distinct = encode_labels(block.table, key.columns)
        parsed_labels, errors = [], {}
        for code, values in enumerate(distinct):
            try:
                parsed_labels.append(key.parse_label(*values))
            except InputError as error:
                parsed_labels.append(None)
                errors[code] = error
        if errors:
            block.faults += collect_faults(
                Fault(
                    f"{block.locate_row(int(row))}: {errors[codes[row]]}",
                    block.table.slice(row, 1).to_pylist()[0],
                )
                for row in np.flatnonzero(np.isin(codes, list(errors)))
            )
        return codes, parsed_labels


def build_repeat_limit_error(name: str, column: str) -> InputError:
    return InputError(
        f'{name}: "{column}" takes many values within a well, and each would be a plate of its '
        f'own. If these cells belong together, pool them with --pool "{column}".'
    )


def _collect_key_columns(*key_specs: keys.KeySpec) -> list[str]:
    return list(dict.fromkeys(name for key in key_specs for name in key.columns))


def _select_columns(export: Export, features: Sequence[str], key_columns: list[str]) -> list[str]:
    """Return the columns to load: those that match `features`, the keys and the labels.

    In a pattern, `*` matches any text. A pattern without `*` matches any substring.
    """
    if not features:
        return [
            column
            for column in export.columns
            if column not in export.optional_columns or column in key_columns
        ]
    patterns = (
        re.escape(feature if "*" in feature else f"*{feature}*").replace(r"\*", ".*")
        for feature in features
    )
    match_feature = re.compile("|".join(patterns), re.I).fullmatch
    if not any(map(match_feature, export.columns)):
        raise InputError(
            f'{export.name} has no column that matches "{features[0]}" (--features). '
            + format_suggestions(features[0].replace("*", ""), export.columns)
        )
    required_columns = {
        *key_columns,
        *export.find_columns(column_names.OBJECT),
    }
    return [
        name
        for name in export.columns
        if match_feature(name)
        or name in required_columns
        or (column_names.is_label_column(name) and name not in export.optional_columns)
    ]
