"""Joins CellProfiler's object tables to each other and to its images, one row per cell.

The keys are read first, and determine which rows of each table belong to which cell. The
measurements are then streamed, and a block stays in memory only while a later cell needs it.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hetdb.errors import InputError
from hetdb.readers.export import Block, Export
from hetdb.readers.label_encoding import encode_labels
from hetdb.readers.type_inference import get_storage_type

type RowIndexes = NDArray[np.int64]
_IMAGE_SHIFT = 32  # A key is (image index << _IMAGE_SHIFT) + object number.


@dataclass
class ObjectTable:
    """The table of one object type, or of images. `columns` maps joined names to the export's."""

    name: str
    export: Export
    image_key_columns: list[str]
    number_column: str | None = None
    parent_columns: dict[str, str] = field(default_factory=dict)  # By the normalized parent type.
    columns: dict[str, str] = field(default_factory=dict)
    # True if it shares rows with other object types, and is blank in their surplus rows.
    is_padded: bool = False

    def read_blocks(
        self, columns: Sequence[str], text_columns: Collection[str] = ()
    ) -> Iterator[Block]:
        """Yield `columns` without padding rows. Raise on a fault, as it misaligns the join."""
        required_columns = list(dict.fromkeys([*columns, *([self.number_column] * self.is_padded)]))
        for block in self.export.read_blocks(
            [name for name in required_columns if name], text_columns
        ):
            if block.faults:
                raise InputError(block.faults[0].message)
            if self.is_padded:
                is_object = np.nan_to_num(_to_float_array(block.table[self.number_column])) > 0
                block.table = block.table.filter(is_object)
            yield block


@dataclass(frozen=True)
class JoinKeys:
    """The integer key of each row of a table, and the keys of its parents by object type."""

    object_keys: RowIndexes
    parent_keys: dict[str, RowIndexes]

    @property
    def image_keys(self) -> RowIndexes:
        return self.object_keys >> _IMAGE_SHIFT << _IMAGE_SHIFT


def read_join_keys(table: ObjectTable, image_indexes: dict[tuple[str, ...], int]) -> JoinKeys:
    """Return the keys of `table`, adding the images not yet in `image_indexes` to it."""
    number_columns = [table.number_column or "", *table.parent_columns.values()]
    key_blocks = [np.empty((len(number_columns), 0), np.int64)]
    columns = list(dict.fromkeys(filter(None, table.image_key_columns + number_columns)))
    for block in table.read_blocks(columns, table.image_key_columns[:-1]):
        codes, distinct = encode_labels(block.table, table.image_key_columns)
        index = np.array(
            [image_indexes.setdefault(image, len(image_indexes)) for image in distinct], np.int64
        )
        numbers = [
            np.nan_to_num(_to_float_array(block.table[name])) if name else np.zeros(len(codes))
            for name in number_columns
        ]
        key_blocks.append((index[codes] << _IMAGE_SHIFT) + np.array(numbers).astype(np.int64))
    object_keys, *parent_keys = np.concatenate(key_blocks, axis=1)
    sorted_keys = np.sort(object_keys)
    if (sorted_keys[1:] == sorted_keys[:-1]).any():
        key_description = "an image and object number" if table.number_column else "an ImageNumber"
        raise InputError(
            f"{table.export.name} repeats {key_description}, so its rows cannot be joined. "
            "Were several exports concatenated? Load each from its own directory."
        )
    return JoinKeys(object_keys, dict(zip(table.parent_columns, parent_keys, strict=True)))


def _to_float_array(column: pa.ChunkedArray) -> NDArray[np.float64]:
    if get_storage_type(column.type) == pa.string():
        raise InputError("CellProfiler's object and parent numbers must be numbers, not text.")
    return column.cast(pa.float64()).to_numpy()


def match_keys(left_keys: RowIndexes, right_keys: RowIndexes) -> tuple[RowIndexes, RowIndexes]:
    """Return the left and right indexes of every pair of equal keys, in order of `left_keys`."""
    order = np.argsort(right_keys, kind="stable")
    starts = np.searchsorted(right_keys[order], left_keys, "left")
    counts = np.searchsorted(right_keys[order], left_keys, "right") - starts
    offsets = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(np.arange(len(left_keys)), counts), order[np.repeat(starts, counts) + offsets]


class JoinReader:
    """Streams the columns `names` of a joined table, for consecutive ranges of cells.

    Row `rows[i]` of `blocks` belongs to cell `cell_rows[i]`; `cell_rows` is ascending.
    """

    def __init__(
        self, blocks: Iterator[Block], names: Sequence[str], cell_rows: RowIndexes, rows: RowIndexes
    ) -> None:
        self._blocks, self._names, self._cell_rows, self._rows = blocks, names, cell_rows, rows
        self._min_remaining_rows = np.minimum.accumulate(rows[::-1])[::-1]
        self._buffer: list[pa.Table] = []
        self._buffer_start = self._buffer_end = 0

    def take_columns(self, start: int, stop: int) -> list[pa.ChunkedArray]:
        """Return the columns for cells `start` to `stop`, averaging a cell's multiple rows."""
        low, high = np.searchsorted(self._cell_rows, [start, stop])
        if low == high:
            return [pa.nulls(stop - start)] * len(self._names)
        cell_rows, rows = self._cell_rows[low:high] - start, self._rows[low:high]
        table = self._read_window(self._min_remaining_rows[low], int(rows.max()))
        rows = rows - self._buffer_start
        if (
            len(rows) == stop - start
            and (np.diff(cell_rows) == 1).all()
            and (np.diff(rows) == 1).all()
        ):
            return table.slice(rows[0], len(rows)).columns
        if (np.diff(cell_rows) == 0).any():
            table = _aggregate_by_cell(table.take(rows), cell_rows)
            cell_rows = np.unique(cell_rows)
            rows = np.arange(len(cell_rows))
        row_indexes = np.full(stop - start, -1)
        row_indexes[cell_rows] = rows
        return table.take(pa.array(row_indexes, mask=row_indexes < 0)).columns

    def drain_blocks(self) -> None:
        """Read the remaining blocks, so that a fault in rows that match no cell is still raised."""
        for _ in self._blocks:
            pass

    def _read_window(self, min_row: int, max_row: int) -> pa.Table:
        while self._buffer_end <= max_row:
            self._buffer.append(next(self._blocks).table.select(self._names))
            self._buffer_end += self._buffer[-1].num_rows
            self._evict_blocks_before(min_row)
        self._evict_blocks_before(min_row)
        return concatenate_blocks(self._buffer)

    def _evict_blocks_before(self, row: int) -> None:
        while self._buffer and self._buffer_start + self._buffer[0].num_rows <= row:
            self._buffer_start += self._buffer.pop(0).num_rows


def concatenate_blocks(tables: list[pa.Table]) -> pa.Table:
    """Concatenate blocks of one table; a column that is text in any of them is text in all."""
    if any(table.schema != tables[0].schema for table in tables):
        text_columns = {
            column.name for table in tables for column in table.schema if column.type == pa.string()
        }
        schema = pa.schema(
            (name, pa.string() if name in text_columns else pa.float64())
            for name in tables[0].column_names
        )
        tables = [table.cast(schema) for table in tables]
    return pa.concat_tables(tables)


def _aggregate_by_cell(table: pa.Table, cell_rows: RowIndexes) -> pa.Table:
    aggregations = [
        (column.name, "mean" if column.type == pa.float64() else "min") for column in table.schema
    ]
    grouped = table.append_column("\0", pa.array(cell_rows)).group_by("\0", use_threads=False)
    means = grouped.aggregate(aggregations).sort_by("\0")
    return means.select([f"{name}_{function}" for name, function in aggregations])
