"""Parses the tables in a plate map: well lists, barcode tables and compound tables."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice, zip_longest

from hetdb.errors import InputError
from hetdb.layout.control_labels import is_missing_value
from hetdb.layout.doses import parse_unit
from hetdb.layout.plate_maps.grids import Rows
from hetdb.layout.plate_maps.headers import (
    COLUMN,
    ROW,
    WELL,
    is_annotation_header,
    match_headers,
    sort_assay_headers_first,
)
from hetdb.layout.plate_maps.plate_names import find_plate_declaration
from hetdb.readers.wells import parse_column_number, parse_row_number, parse_well, parse_wells

type MapRecord = dict[str, str]
MAX_MAP_COLUMNS = 1_000
_SAMPLE_ROW_COUNT = 60


@dataclass
class MapTable:
    """A table's records by line number. `location` names its file and sheet in messages."""

    location: str
    title: str
    columns: list[str]
    records: dict[int, MapRecord]
    preamble: str = ""  # A declaration such as "Plate: P1" in any line above the header.

    def get_column_values(self, column: str) -> list[str]:
        return [record[column] for record in self.records.values()]


def _sample_nonempty_row_indexes(rows: Rows) -> list[int]:
    nonempty_indexes = (index for index, row in enumerate(rows) if any(row))
    return list(islice(nonempty_indexes, _SAMPLE_ROW_COUNT))


def detect_well_columns(header: list[str], body: Rows) -> list[str]:
    """Return the well column in `header`, or else its row and column columns, or []."""

    def is_mostly_parsable(column: str, parser: Callable[[str], object]) -> bool:
        position = header.index(column)
        texts = [row[position] for row in body if position < len(row) and row[position]]
        return 2 * sum(bool(parser(text)) for text in texts) > len(texts)

    well_headers = [
        column for column in match_headers(WELL, header) if is_mostly_parsable(column, parse_wells)
    ]
    row_headers = [
        column
        for column in match_headers(ROW, header)
        if is_mostly_parsable(column, parse_row_number)
    ]
    column_headers = [
        column
        for column in match_headers(COLUMN, header)
        if is_mostly_parsable(column, parse_column_number)
    ]
    if well_headers:
        return sort_assay_headers_first(well_headers)[:1]
    return [row_headers[0], column_headers[0]] if row_headers and column_headers else []


def find_well_header_index(rows: Rows) -> int | None:
    """Return the index in `rows` of a well list's header, or None if there is no well list."""
    nonempty_indexes = _sample_nonempty_row_indexes(rows)
    for rank, index in enumerate(nonempty_indexes):
        if detect_well_columns(
            rows[index], [rows[body_index] for body_index in nonempty_indexes[rank + 1 :]]
        ):
            return index
    return None


def _find_header_by_width(rows: Rows) -> int:
    nonempty_indexes = _sample_nonempty_row_indexes(rows)
    widths = {index: len(set(rows[index]) - {""}) for index in nonempty_indexes}
    median_width = sorted(widths.values())[len(widths) // 2]
    return next(index for index in nonempty_indexes if widths[index] >= median_width)


def parse_map_table(rows: Rows, location: str) -> MapTable | None:
    """Return the table in `rows`, below any title, or None if `rows` is empty."""
    if not any(map(any, rows)):
        return None
    header_index = find_well_header_index(rows)
    header_index = _find_header_by_width(rows) if header_index is None else header_index
    header, body_start = rows[header_index], header_index + 1
    if len(header) == 2 and parse_well(header[0]) and not is_annotation_header(header[1]):
        header, body_start = ["well", "treatment"], header_index
    if body_start < len(rows) and any(rows[body_start]) and _is_unit_row(rows[body_start], header):
        units = zip_longest(header, rows[body_start], fillvalue="")
        header = [f"{name} ({unit})" if _is_unit(unit) else name for name, unit in units]
        body_start += 1
    if sum(map(bool, header)) > MAX_MAP_COLUMNS:
        raise InputError(
            f"{location} has {len(header):,} columns; the limit for a plate map is "
            f"{MAX_MAP_COLUMNS:,}. If it holds cells, give it as a PATH, not as --layout."
        )
    body = {
        index + 1: row
        for index, row in enumerate(rows[body_start:], body_start)
        if any(row) and row != header and not row[0].startswith("# ")
    }
    for line_number, row in body.items():
        if any(row[len(header) :]):
            raise InputError(
                f"{location}, line {line_number:,} has {len(row)} fields, but the heading has "
                f"{len(header)}. Put quotes around a value that holds the separator."
            )
    _check_duplicate_well_headers(header, list(body.values()), location)
    names = _build_column_names(header, list(body.values()))
    records = {
        line_number: {
            name: row[position] if position < len(row) else "" for position, name in names.items()
        }
        for line_number, row in body.items()
    }
    title_row = next((row for row in reversed(rows[:header_index]) if any(row)), [])
    title = " ".join(dict.fromkeys(filter(None, title_row)))
    preamble = next(filter(None, map(find_plate_declaration, reversed(rows[:header_index]))), "")
    return MapTable(location, title, [*names.values()], records, preamble)


def _check_duplicate_well_headers(header: list[str], body: Rows, location: str) -> None:
    """Raise if `header` has two well columns, unless the repeated columns have equal values."""

    def has_conflicting_values(name: str) -> bool:
        positions = [position for position, text in enumerate(header) if text == name]
        return any(
            len({"".join(row[position : position + 1]) for position in positions}) > 1
            for row in body
        )

    duplicate_names = [name for name, count in Counter(header).items() if name and count > 1]
    keys = match_headers(WELL, duplicate_names) or match_headers(ROW, duplicate_names)
    if keys and any(map(has_conflicting_values, duplicate_names)):
        raise InputError(
            f'{location} has "{keys[0]}" twice in its heading, as lists side by side do. Put them '
            'one below the other, with a "plate" column if they are of several plates, or on '
            "separate sheets."
        )


def _is_unit(text: str) -> bool:
    return parse_unit(text.strip("()[]")) is not None


def _is_unit_row(row: list[str], header: list[str]) -> bool:
    """Return whether `row`, the line below `header`, has no well and only units or placeholders."""
    fields = dict(zip(header, row, strict=False))
    keys = [fields[name] for pattern in (WELL, ROW) for name in match_headers(pattern, fields)]
    return (
        bool(keys)
        and all(map(is_missing_value, keys))
        and all(is_missing_value(text) or _is_unit(text) for text in row)
    )


def _build_column_names(header: list[str], body: Rows) -> dict[int, str]:
    """Return a unique name for each column by position, omitting empty columns with no header."""
    names: dict[int, str] = {}
    for position, text in enumerate(header):
        if text or any(any(row[position : position + 1]) for row in body):
            name = " ".join(text.split()) or f"column_{position + 1}"
            while name.casefold() in map(str.casefold, names.values()):
                name += f"_{position + 1}"
            names[position] = name
    return names
