"""Reads the sheets of xlsx, xls and ods workbooks."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from hetdb.readers.export import Block, Export, NotCellsError, build_text_table, compute_block_rows
from hetdb.readers.header import Header, find_header, is_data_row
from hetdb.readers.sheets import WORKBOOK_MAGIC_PATTERN, Sheet, read_sheets
from hetdb.readers.type_inference import TypeInference

_HEAD_ROWS = 300


class WorkbookSheet(Export):
    """A sheet with one row per cell.

    `read_blocks` reads the file again, as the rows of many workbooks may not fit in memory.
    """

    format_name = "workbook"
    suffixes = (".xlsx", ".xls", ".ods")
    magic_pattern = WORKBOOK_MAGIC_PATTERN
    has_unique_magic = False

    def __init__(self, path: Path, sheet: Sheet, header: Header) -> None:
        rows = sheet.rows[header.first_row - 1 :]
        extra_column_count = max(map(len, rows)) - len(header.names)
        super().__init__(path, header.names + [""] * extra_column_count, sheet.name)
        self.header, self.metadata = header, header.metadata
        self.head_rows = sheet.rows[:_HEAD_ROWS]
        self._size = 8 * sum(map(len, sheet.rows))
        self.optional_columns = {
            name for index, name in enumerate(self.columns) if not any(row[index] for row in rows)
        }

    @classmethod
    def open_tables(cls, path: Path) -> Sequence[Export]:
        """Return the sheets that have a header, hidden ones included."""
        exports = [
            cls(path, sheet, header)
            for sheet in read_sheets(path, include_hidden=True)
            if (header := find_header(sheet.rows[:_HEAD_ROWS]))
        ]
        if not exports:
            raise NotCellsError("no header of column names")
        return exports

    def read_sample(self, column: str) -> list[str]:
        return [
            row[self.columns.index(column)]
            for row in self.header.select_sample_rows(self.head_rows)
        ]

    def estimate_size(self) -> int:
        return self._size

    def read_blocks(
        self, columns: Sequence[str], text_columns: Collection[str] = ()
    ) -> Iterator[Block]:
        sheets = read_sheets(self.path, include_hidden=True)
        (sheet,) = (sheet for sheet in sheets if sheet.name == self.table_name)
        body_indexes = range(self.header.first_row, len(sheet.rows))
        data_indexes = [index for index in body_indexes if is_data_row(sheet.rows[index])]
        inference = TypeInference(text_columns, self.notes, decimal_separator=None)
        block_rows = compute_block_rows(columns)

        def build_block(indexes: list[int]) -> Block:
            table = build_text_table(
                [sheet.rows[index] for index in indexes], self.columns, columns
            )
            return inference.convert_block(
                table, lambda row: f"{self.name}, row {indexes[row] + 1:,}"
            )

        return (
            build_block(data_indexes[start : start + block_rows])
            for start in range(0, len(data_indexes), block_rows)
        )
