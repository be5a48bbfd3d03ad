"""Parses the many spellings of a well into one canonical name, such as `A01`."""

import re
from functools import lru_cache
from string import ascii_uppercase

from hetdb.errors import InputError

# Rows and columns of each standard plate, by its number of wells.
PLATE_FORMATS = {
    6: (2, 3),
    12: (3, 4),
    24: (4, 6),
    48: (6, 8),
    96: (8, 12),
    384: (16, 24),
    1536: (32, 48),
    3456: (48, 72),
}
MAX_PLATE_ROWS, MAX_PLATE_COLUMNS = PLATE_FORMATS[3456]

_ROW_NAMES = [*ascii_uppercase, *(f"A{letter}" for letter in ascii_uppercase)][:MAX_PLATE_ROWS]
_ROW_NUMBERS = {name: number for number, name in enumerate(_ROW_NAMES, start=1)}

_SEPARATOR_REGEX = r"[\s\-–_./]*"
_WELL_PATTERNS = [
    re.compile(rf"(?:WELL{_SEPARATOR_REGEX})?{spelling_regex}")
    for spelling_regex in (
        rf"(?P<row>[A-Z]{{1,2}}){_SEPARATOR_REGEX}(?P<column>[0-9]{{1,3}})",
        rf"R(?:OW)?{_SEPARATOR_REGEX}(?P<row>[0-9]{{1,3}}){_SEPARATOR_REGEX}"
        rf"C(?:OL)?{_SEPARATOR_REGEX}(?P<column>[0-9]{{1,3}})",
        rf"(?P<column>[0-9]{{1,3}}){_SEPARATOR_REGEX}(?P<row>[A-Z]{{1,2}})",
    )
]
_DURATION_PATTERN = re.compile(r"\s*[0-9]+[\s_-]*[smhdwy]\s*")  # "6h" and "3d" are names.
# A spreadsheet or pandas writes the column 3 as "3.0".
_INTEGER_PATTERN = re.compile(r"([0-9]{1,6})(?:[.,]0*)?")

# Patterns of a well in a file name, most reliable first. Rows past P match only the later
# patterns, because "S01", "T01" and "Z01" are far more often a site, a time and a plane.
_START_BOUNDARY, _END_BOUNDARY = r"(?<![A-Za-z0-9])", r"(?![A-Za-z0-9])"
_FILE_NAME_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        rf"(?i){_START_BOUNDARY}well[ _-]?((?:A[A-F]|[A-Z]) ?-? ?[0-9]{{1,2}})(?![0-9])",
        rf"(?i){_START_BOUNDARY}(r[0-9]{{2}}c[0-9]{{2}})(?![0-9])",
        rf"{_START_BOUNDARY}([A-P](?: - [0-9]{{1,2}}|[0-9]{{2}}))"
        rf"(?:{_END_BOUNDARY}|(?=[fsF][0-9]))",
        rf"{_START_BOUNDARY}([A-P][0-9]){_END_BOUNDARY}",
        rf"{_START_BOUNDARY}([a-p][0-9]{{2}}){_END_BOUNDARY}",
        rf"{_START_BOUNDARY}((?:A[A-F]|[Q-Z])[0-9]{{1,2}}|[a-p][0-9]|[0-9]{{2}}[A-P]){_END_BOUNDARY}",
    )
]


def parse_row_number(row: str | int) -> int | None:
    """Return the 1-based number of a row given as letters or as a number, or None."""
    return _ROW_NUMBERS.get(str(row).strip().upper()) or _parse_bounded_integer(row, MAX_PLATE_ROWS)


def parse_column_number(column: str | int) -> int | None:
    """Return the 1-based number of a column, or None if no plate has such a column."""
    return _parse_bounded_integer(column, MAX_PLATE_COLUMNS)


def _parse_bounded_integer(value: str | int, max_value: int) -> int | None:
    match = _INTEGER_PATTERN.fullmatch(str(value).strip())
    return int(match[1]) if match and 1 <= int(match[1]) <= max_value else None


def _try_format_well(row: str | int, column: str | int) -> str | None:
    row_number, column_number = parse_row_number(row), parse_column_number(column)
    return (
        f"{_ROW_NAMES[row_number - 1]}{column_number:02d}" if row_number and column_number else None
    )


@lru_cache(maxsize=16_384)
def parse_well(text: str) -> str | None:
    """Return `text` as a canonical well name, or None if it is not a well (as a bare index).

    >>> [parse_well(text) for text in ("a1", "C - 3", "r02c02", "01A", "AF48", "17")]
    ['A01', 'C03', 'B02', 'A01', 'AF48', None]
    """
    if _DURATION_PATTERN.fullmatch(text):
        return None
    normalized = " ".join(text.upper().split())
    for pattern in _WELL_PATTERNS:
        if match := pattern.fullmatch(normalized):
            return _try_format_well(match["row"], match["column"])
    return None


def format_well(row: str | int, column: str | int) -> str:
    """Return the well in a row (letters, or a number from 1) and a column (a number from 1)."""
    well = _try_format_well(row, column)
    if well is None:
        raise InputError(
            f'row "{row}", column "{column}" is not a well. Rows are letters or 1 to '
            f"{MAX_PLATE_ROWS}, and columns are 1 to {MAX_PLATE_COLUMNS}."
        )
    return well


def parse_well_position(well: str) -> tuple[int, int] | None:
    """Return a well's 1-based row and column, or None for a name that is not a well."""
    normalized = parse_well(well)
    return (_ROW_NUMBERS[normalized[:-2]], int(normalized[-2:])) if normalized else None


def convert_index_to_well(index: str | int, plate_format: int) -> str:
    """Return the well with a 1-based index, counted along the rows: 13 of 96 is B01."""
    if plate_format not in PLATE_FORMATS:
        formats = ", ".join(map(str, PLATE_FORMATS))
        raise InputError(f"no standard plate has {plate_format} wells. The formats are {formats}.")
    number = _parse_bounded_integer(index, plate_format)
    if number is None:
        raise InputError(
            f'"{index}" is not the index of a well on a {plate_format}-well plate '
            f"(1 to {plate_format}). Check the plate's format."
        )
    row, column = divmod(number - 1, PLATE_FORMATS[plate_format][1])
    return format_well(row + 1, column + 1)


def extract_well(file_name: str) -> str | None:
    """Return the well in `file_name`, or None if it has no well or is ambiguous.

    >>> extract_well("Specimen_001_B1_B01.fcs"), extract_well("A01_vs_B01.csv")
    ('B01', None)
    """
    return _find_unique_well(file_name.removeprefix(extract_plate_prefix(file_name)))


def extract_plate_prefix(file_name: str) -> str:
    """Return the "P01" of "P01_B03", which is a plate and not a second well; otherwise ""."""
    match = re.match(r"(P[0-9]+)([\W_].*)", file_name)
    is_plate = match and _find_unique_well(match[2]) not in (None, parse_well(match[1]))
    return match[1] if match and is_plate else ""


def _find_unique_well(file_name: str) -> str | None:
    for pattern in _FILE_NAME_PATTERNS:
        wells = {well for text in pattern.findall(file_name) if (well := parse_well(text))}
        if wells:
            return wells.pop() if len(wells) == 1 else None
    return None


def parse_wells(text: str) -> list[str] | None:
    """Return the wells in a list of wells and rectangles, or None if `text` is not such a list.

    >>> parse_wells("A1:B2, H12")
    ['A01', 'A02', 'B01', 'B02', 'H12']
    """
    wells: list[str] = []
    for part in filter(str.strip, re.split(r"[,;]", text)):
        range_wells = _parse_well_range(part)
        if range_wells is None:
            return None
        wells += range_wells
    return list(dict.fromkeys(wells)) or None


def _parse_well_range(text: str) -> list[str] | None:
    if well := parse_well(text):
        return [well]
    endpoints = re.split(r":|\.\." if re.search(r":|\.\.", text) else r"[-–]", text)
    corners = [corner for endpoint in endpoints if (corner := parse_well_position(endpoint))]
    if len(endpoints) != 2 or len(corners) != 2:
        return None
    (top, bottom), (left, right) = (sorted(pair) for pair in zip(*corners, strict=True))
    return [
        format_well(row, column)
        for row in range(top, bottom + 1)
        for column in range(left, right + 1)
    ]
