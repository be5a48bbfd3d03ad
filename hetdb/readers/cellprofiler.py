"""Joins the image table and the object tables of a CellProfiler run, from text or SQLite."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hetdb.errors import InputError, format_list
from hetdb.readers.cellprofiler_tables import (
    IMAGE_METADATA_PATTERN,
    build_image_table,
    find_related_tables,
    select_cell_table,
    split_object_tables,
)
from hetdb.readers.column_names import normalize_column_name
from hetdb.readers.export import Block, Export, prefetch_items
from hetdb.readers.object_join import (
    JoinKeys,
    JoinReader,
    ObjectTable,
    RowIndexes,
    match_keys,
    read_join_keys,
)


class CellProfilerExport(Export):
    """The objects of one run, each joined to its image and to its parents and children.

    `objects` maps each table's name to its export. A row is one object of `requested_type`.
    """

    format_name = "CellProfiler"
    has_only_cells = True

    prefix = ""  # Distinguishes the runs in one directory.

    def __init__(
        self,
        path: Path,
        images: Export | None,
        objects: dict[str, Export],
        requested_type: str | None,
    ) -> None:
        self.path, self.table_name = path, ""
        openers = {name: export.get_opener() for name, export in objects.items()}
        self._opener = partial(
            _reopen_export, path, images.get_opener() if images else None, openers, requested_type
        )
        tables = [
            table for name, export in objects.items() for table in split_object_tables(name, export)
        ]
        self._cell_table = select_cell_table(tables, requested_type, self.name)
        self.object_type = self._cell_table.name
        self._related_tables = find_related_tables(self._cell_table, tables)
        self._image_table = build_image_table(images) if images else None
        self._tables = [*filter(None, [self._image_table]), self._cell_table, *self._related_tables]
        self._table_by_column = {
            name: candidate for candidate in reversed(self._tables) for name in candidate.columns
        }
        ordered_columns = dict.fromkeys(name for table in self._tables for name in table.columns)
        super().__init__(path, ordered_columns)
        self.files = list(
            dict.fromkeys(table.path for table in (images, *objects.values()) if table)
        )
        self.is_slow_to_scan = self._cell_table.export.is_slow_to_scan
        self.notes.append(f"a row is one of the {self._cell_table.name} (--objects)")
        if self._image_table:
            self.optional_columns = {
                column
                for column in self._image_table.columns
                if not IMAGE_METADATA_PATTERN.match(column)
            }
        if unrelated_tables := [
            candidate.name
            for candidate in tables
            if not any(candidate is joined_table for joined_table in self._tables)
        ]:
            self.notes.append(
                f"not loaded, as no parent column relates them to {self._cell_table.name}: "
                + format_list(unrelated_tables)
            )

    @property
    def location(self) -> str:
        return str(self.path / f"{self.prefix}*" if self.prefix else self.path)

    def get_opener(self) -> Callable[[], Export]:
        return self._opener

    def read_sample(self, column: str) -> list[str]:
        table = self._table_by_column[column]
        return table.export.read_sample(table.columns[column])

    def read_blocks(
        self, columns: Sequence[str], text_columns: Collection[str] = ()
    ) -> Iterator[Block]:
        def get_source_columns(table: ObjectTable, names: Collection[str]) -> list[str]:
            return [
                table.columns[name] for name in names if self._table_by_column.get(name) is table
            ]

        row_pairs = self._compute_row_pairs(
            any(get_source_columns(table, columns) for table in self._related_tables)
        )
        join_readers = [
            JoinReader(
                prefetch_items(table.read_blocks(names, get_source_columns(table, text_columns))),
                names,
                *pairs,
            )
            for table, pairs in row_pairs
            if (names := get_source_columns(table, columns))
        ]
        joined_columns = [
            column
            for table, _ in row_pairs
            for column in columns
            if self._table_by_column[column] is table
        ]
        cell_columns = [name for name in columns if self._table_by_column[name] is self._cell_table]
        columns_to_read = (
            get_source_columns(self._cell_table, cell_columns) or self._cell_table.image_key_columns
        )
        start = 0
        for block in prefetch_items(
            self._cell_table.read_blocks(
                columns_to_read, get_source_columns(self._cell_table, text_columns)
            )
        ):
            stop = start + block.table.num_rows
            arrays = block.table.select(get_source_columns(self._cell_table, cell_columns)).columns
            arrays += [
                array
                for join_reader in join_readers
                for array in join_reader.take_columns(start, stop)
            ]
            yield Block(
                pa.table(arrays, names=cell_columns + joined_columns).select(columns),
                block.locate_row,
            )
            start = stop
        for join_reader in join_readers:
            join_reader.drain_blocks()
        self.notes += [note for table in self._tables for note in table.export.notes]

    def _compute_row_pairs(
        self, include_related: bool
    ) -> list[tuple[ObjectTable, tuple[RowIndexes, RowIndexes]]]:
        """Return each table to join, with the matching indexes of cell rows and of its rows."""
        image_indexes: dict[tuple[str, ...], int] = {}
        related = self._related_tables if include_related else []
        joined_tables = [*filter(None, [self._image_table]), *related]
        keys = {
            table.name: read_join_keys(table, image_indexes)
            for table in (self._cell_table, *joined_tables)
        }
        cell_keys = keys[self._cell_table.name]
        pairs = {self._cell_table.name: (np.arange(len(cell_keys.object_keys)),) * 2}
        for table in related:
            pairs[table.name] = self._match_related_rows(table, keys, pairs)
            self._report_join_mismatches(
                table,
                len(cell_keys.object_keys),
                len(keys[table.name].object_keys),
                *pairs[table.name],
            )
        if self._image_table:
            pairs["Image"] = match_keys(cell_keys.image_keys, keys["Image"].object_keys)
            if unmatched_count := len(cell_keys.object_keys) - len(pairs["Image"][0]):
                raise InputError(
                    f"{self._image_table.export.name} has no row for the image of "
                    f"{unmatched_count:,} {self._cell_table.name}, so their plate and well are "
                    "unknown. Export it again."
                )
            if include_related or not self._related_tables:
                self._report_missing_rows(self._image_table.export, len(cell_keys.object_keys))
        return [(table, pairs[table.name]) for table in joined_tables]

    def _report_missing_rows(self, images: Export, cell_count: int) -> None:
        """Add a note if `images` counts more than `cell_count` cells, as after truncation."""
        count_column = normalize_column_name(f"Count_{self.object_type}")
        count_columns = images.find_columns([count_column, f"image{count_column}"])
        if count_columns:
            columns = (block.table[0] for block in images.read_blocks(count_columns[:1]))
            expected_count = sum(
                pc.sum(column).as_py() or 0 for column in columns if column.type == pa.float64()
            )
            if expected_count > cell_count:
                self.notes.append(
                    f"{expected_count - cell_count:,.0f} {self.object_type} that the table of "
                    "images counts have no row: is the export truncated?"
                )

    def _match_related_rows(
        self,
        table: ObjectTable,
        keys: dict[str, JoinKeys],
        pairs: dict[str, tuple[RowIndexes, RowIndexes]],
    ) -> tuple[RowIndexes, RowIndexes]:
        """Match the rows of `table` to the cells, through the first related table in `pairs`."""
        for name, (cell_rows, rows) in pairs.items():
            paired_keys, table_keys = keys[name], keys[table.name]
            if normalize_column_name(table.name) in paired_keys.parent_keys:
                matched_indexes, table_rows = match_keys(
                    paired_keys.parent_keys[normalize_column_name(table.name)][rows],
                    table_keys.object_keys,
                )
            elif normalize_column_name(name) in table_keys.parent_keys:
                matched_indexes, table_rows = match_keys(
                    paired_keys.object_keys[rows],
                    table_keys.parent_keys[normalize_column_name(name)],
                )
            else:
                continue
            return cell_rows[matched_indexes], table_rows
        return match_keys(keys[self._cell_table.name].object_keys, keys[table.name].object_keys)

    def _report_join_mismatches(
        self,
        table: ObjectTable,
        cell_count: int,
        row_count: int,
        cell_rows: RowIndexes,
        rows: RowIndexes,
    ) -> None:
        cell_type, paired_count = self._cell_table.name, len(np.unique(cell_rows))
        if paired_count < len(cell_rows):
            self.notes.append(
                f"where one of the {cell_type} has several {table.name}, it has their mean"
            )
        if paired_count < cell_count:
            self.notes.append(
                f"{cell_count - paired_count:,} {cell_type} have no {table.name}: "
                "those columns are NULL"
            )
        if unmatched_count := row_count - len(np.unique(rows)):
            self.notes.append(
                f"{unmatched_count:,} {table.name} belong to none of the {cell_type} and are "
                f"not loaded; --objects {table.name} loads every one"
            )


def _reopen_export(
    path: Path,
    image_opener: Callable[[], Export] | None,
    object_openers: dict[str, Callable[[], Export]],
    requested_type: str | None,
) -> Export:
    object_exports = {name: opener() for name, opener in object_openers.items()}
    return CellProfilerExport(
        path, image_opener() if image_opener else None, object_exports, requested_type
    )
