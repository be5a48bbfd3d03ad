"""Writes tables to a workbook, with frozen headers, filters, readable numbers and intact text."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from functools import cache
from itertools import chain, count, islice
from typing import Any, BinaryIO

MAX_SHEET_ROWS, MAX_SHEET_COLUMNS = 1_048_575, 16_384
LONG_TEXT_SHEET = "Long text"

# A cell holds 32,767 UTF-16 code units, and a character takes up to two.
_MAX_TEXT_UNITS, _TEXT_PART_LENGTH = 32_767, 16_000
# Spreadsheets keep 15 digits of a number.
_MAX_EXACT_INTEGER = 10**15
_MIN_COLUMN_WIDTH, _MAX_COLUMN_WIDTH = 9, 60
_FILTER_BUTTON_WIDTH = 4
# Fewer characters than the widest column holds, because lines break between words.
_LINE_LENGTH = 54
_LINE_HEIGHT, _MAX_ROW_HEIGHT = 15, 409
# Without a format, LibreOffice displays 1 and 0.
_BOOLEAN_FORMAT = '"TRUE";"TRUE";"FALSE"'
# The lowest magnitude for each format; each shows at least three significant digits.
_NUMBER_FORMATS = (
    *((1e12, "0.00E+00"), (100, "#,##0"), (10, "0.0"), (1, "0.00")),
    *((0.1, "0.000"), (0.01, "0.0000"), (0.001, "0.00000"), (0, "0.00E+00")),
)


@contextmanager
def open_workbook(stream: BinaryIO) -> Iterator[SheetWriter]:
    """Yield a writer whose workbook is written to `stream` when the block ends."""
    import xlsxwriter

    options = {"constant_memory": True, "remove_timezone": True, "use_zip64": True}
    with xlsxwriter.Workbook(stream, options) as workbook:
        writer = SheetWriter(workbook)
        yield writer
        if writer.long_text_rows:
            columns = ["sheet", "cell", "part", "text"]
            writer.write_table(LONG_TEXT_SHEET, columns, writer.long_text_rows)


class SheetWriter:
    """Adds tables to an XlsxWriter workbook. Text that exceeds a cell goes to `long_text_rows`."""

    def __init__(self, workbook: Any) -> None:
        self._workbook = workbook
        self._get_format = cache(lambda **options: workbook.add_format({"valign": "top"} | options))
        self.long_text_rows: list[tuple[str, str, int, str]] = []

    def write_table(
        self, name: str, columns: Sequence[str], rows: Iterable[Sequence[Any]], key_count: int = 0
    ) -> None:
        """Write the sheet `name`, with its first `key_count` columns frozen.

        Rows beyond `MAX_SHEET_ROWS` continue on sheets named "`name` 2", "`name` 3" and so on.
        """
        rows = iter(rows)
        for number in count(1):
            sheet = self._workbook.add_worksheet(name if number == 1 else f"{name} {number}")
            self._write_sheet(sheet, columns, islice(rows, MAX_SHEET_ROWS))
            sheet.freeze_panes(1, key_count)
            if (next_row := next(rows, None)) is None:
                return
            rows = chain([next_row], rows)

    def _write_sheet(
        self, sheet: Any, columns: Sequence[str], rows: Iterable[Sequence[Any]]
    ) -> None:
        header_format = self._get_format(bold=True, bg_color="#e4e7eb", bottom=1, align="center")
        widths = [len(column) + _FILTER_BUTTON_WIDTH for column in columns]
        for column_index, column in enumerate(columns):
            self._write_text(sheet, 0, column_index, column, header_format)
        row_index = 0
        for row_index, row in enumerate(rows, 1):
            # LibreOffice does not fit a row's height to wrapped text when it opens the file.
            line_count = max((_count_lines(v) for v in row if isinstance(v, str)), default=1)
            if line_count > 1:
                sheet.set_row(row_index, min(line_count * _LINE_HEIGHT, _MAX_ROW_HEIGHT))
            for column_index, value in enumerate(row):
                if value is not None:
                    width = self._write_value(sheet, row_index, column_index, value)
                    widths[column_index] = max(widths[column_index], width + 3)
        for index, width in enumerate(widths):
            sheet.set_column(index, index, min(max(width, _MIN_COLUMN_WIDTH), _MAX_COLUMN_WIDTH))
        sheet.autofilter(0, 0, row_index, len(columns) - 1)
        sheet.set_landscape()
        sheet.repeat_rows(0)

    def _write_value(self, sheet: Any, row: int, column: int, value: Any) -> int:
        """Write one cell, and return its approximate width in characters."""
        if isinstance(value, bool):
            sheet.write_boolean(row, column, value, self._get_format(num_format=_BOOLEAN_FORMAT))
        elif isinstance(value, float):
            if math.isfinite(value):
                cell_format = self._get_format(num_format=_select_number_format(value))
                sheet.write_number(row, column, value, cell_format)
            return 15 if abs(value) >= 1e6 else 8
        elif isinstance(value, int) and abs(value) < _MAX_EXACT_INTEGER:
            sheet.write_number(row, column, value, self._get_format(num_format="0"))
        elif isinstance(value, date):
            pattern = "yyyy-mm-dd hh:mm" if isinstance(value, datetime) else "yyyy-mm-dd"
            sheet.write_datetime(row, column, value, self._get_format(num_format=pattern))
            return len(pattern)
        else:
            text = str(value)
            cell_format = self._get_format(text_wrap=_count_lines(text) > 1, align="left", indent=1)
            self._write_text(sheet, row, column, text, cell_format)
        return len(str(value))

    def _write_text(self, sheet: Any, row: int, column: int, text: str, cell_format: Any) -> None:
        """Write `text` as text: never as a formula, a link, a number or markup."""
        if len(text.encode("utf-16-le")) > 2 * _MAX_TEXT_UNITS:
            from xlsxwriter.utility import xl_rowcol_to_cell

            starts = range(0, len(text), _TEXT_PART_LENGTH)
            self.long_text_rows += [
                (sheet.name, xl_rowcol_to_cell(row, column), part, text[i : i + _TEXT_PART_LENGTH])
                for part, i in enumerate(starts, 1)
            ]
            text = f'[Cut; the sheet "{LONG_TEXT_SHEET}" has all of it.] {text[:_TEXT_PART_LENGTH]}'
        if text.startswith("<r>") and text.endswith("</r>"):
            # `write_string` would copy this into the file as the XML of rich text.
            sheet.write_rich_string(row, column, text[0], text[1], text[2:], cell_format)
        else:
            sheet.write_string(row, column, text, cell_format)


def _count_lines(text: str) -> int:
    return sum(math.ceil(len(line) / _LINE_LENGTH) or 1 for line in text.split("\n"))


def _select_number_format(value: float) -> str:
    if value.is_integer() and abs(value) < 100:
        return "0"
    return next(pattern for lowest, pattern in _NUMBER_FORMATS if abs(value) >= lowest)
