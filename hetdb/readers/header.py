"""Finds the header in a table's first rows, and parses the preamble above it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

from hetdb.readers.column_names import normalize_column_name
from hetdb.readers.export import SAMPLE_ROWS
from hetdb.readers.type_inference import is_numeric

type Rows = Sequence[Sequence[str]]
_WIDTH_SAMPLE_ROWS = 7


@dataclass(frozen=True)
class Header:
    """A table's column names, the index of its first data row, and its preamble's values."""

    names: list[str]
    first_row: int
    metadata: dict[str, str]
    has_two_rows: bool = False

    def select_sample_rows(self, rows: Rows) -> list[Sequence[str]]:
        """Return the first `SAMPLE_ROWS` data rows of `rows`."""
        return [row for row in rows[self.first_row :] if is_data_row(row)][:SAMPLE_ROWS]


def find_header(rows: Rows) -> Header | None:
    """Return the header of the table that starts in `rows`, or None if there is none."""
    data_indexes = [index for index, row in enumerate(rows) if is_data_row(row)]
    marker_indexes = [index for index in data_indexes if rows[index][0].casefold() == "[data]"]
    if marker_indexes:
        data_indexes = [index for index in data_indexes if index > marker_indexes[0]]
    index = _find_header_index(rows, data_indexes)
    if index is None:
        return None
    names, metadata = strip_trailing_blanks(rows[index]), _parse_preamble(rows[:index])
    next_row = strip_trailing_blanks(rows[index + 1]) if index + 1 < len(rows) else []
    if len(next_row) == len(names) and "ImageNumber" in next_row and "ImageNumber" not in names:
        # CellProfiler's combined file has a row of object types above the column names.
        joined_names = [
            column if object_type == "Image" else f"{object_type}_{column}"
            for object_type, column in zip(names, next_row, strict=True)
        ]
        return Header(joined_names, index + 2, metadata, has_two_rows=True)
    return Header(names, index + 1, metadata)


def strip_trailing_blanks(row: Sequence[str]) -> list[str]:
    fields = list(row)
    while fields and not fields[-1]:
        fields.pop()
    return fields


def is_data_row(row: Sequence[str]) -> bool:
    """Return whether `row` is neither blank nor a comment."""
    return any(row[1:]) or bool(row and row[0] and not row[0].startswith("#"))


def _count_non_empty(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def _find_header_index(rows: Rows, data_indexes: list[int]) -> int | None:
    """Return the index of the first mostly non-numeric row with as many fields as the data."""
    if not data_indexes:
        return None
    width = median_low(
        _count_non_empty(rows[index])
        for index in data_indexes[1:][-_WIDTH_SAMPLE_ROWS:] or data_indexes
    )

    def is_header_candidate(row: Sequence[str]) -> bool:
        # pandas and R leave the column of row numbers unnamed.
        has_enough_fields = (
            _count_non_empty(row) + (not row[0] and _count_non_empty(row) > 1) >= width
        )
        return has_enough_fields and 2 * sum(map(is_numeric, row)) < _count_non_empty(row)

    candidate = next((index for index in data_indexes if is_header_candidate(rows[index])), None)
    if candidate is None:
        return None
    # In a narrow or sparse table, a preamble line can have as many fields as the data. The header
    # then has no numbers, and either has more fields or follows a blank line.
    for index in (index for index in data_indexes[:-1] if index > candidate):
        is_all_text = not any(map(is_numeric, rows[index]))
        if not is_all_text and _count_non_empty(rows[candidate]) > 2:
            break
        follows_blank = (
            _count_non_empty(rows[candidate]) <= 2
            and not any(rows[index - 1])
            and index > candidate + 1
        )
        has_more_fields = _count_non_empty(rows[index]) > _count_non_empty(rows[candidate])
        if is_all_text and (has_more_fields or (follows_blank and _is_header_like(rows[index]))):
            return index
    return candidate


def _is_header_like(row: Sequence[str]) -> bool:
    return _count_non_empty(row) > 1 and not any(map(str.isdigit, row[0]))


def _parse_preamble(preamble: Rows) -> dict[str, str]:
    """Parse lines such as `Plate Name<tab>P1`, `Plate: P1` and `Plate Name [Plate Info]=P1`."""
    metadata: dict[str, str] = {}
    for row in preamble:
        fields = [field for field in row if field]
        if len(fields) == 1:
            fields = re.split(r"[:=\t]", fields[0], maxsplit=1)
        if len(fields) == 2 and fields[1].strip():
            metadata.setdefault(
                normalize_column_name(fields[0].partition("[")[0]), fields[1].strip()
            )
    return metadata
