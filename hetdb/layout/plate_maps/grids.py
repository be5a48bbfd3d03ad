"""Finds plate-shaped grids anywhere on a sheet: stacked, side by side or transposed."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest

from hetdb.errors import InputError
from hetdb.layout.plate_maps.plate_names import find_plate_declaration
from hetdb.readers.wells import PLATE_FORMATS, format_well, parse_column_number, parse_row_number

type Rows = list[list[str]]
_PLATE_COLUMN_COUNTS = {columns for _, columns in PLATE_FORMATS.values() if columns >= 6}


@dataclass
class Grid:
    """One value for each well, and the labels in the grid's corner and above it."""

    line_number: int
    corner: str
    title: str
    preamble: str = ""  # A declaration such as "Plate: P1" above the title.
    values: dict[str, str] = field(default_factory=dict)


def find_grids(rows: Rows, location: str) -> list[Grid]:
    """Return the grids in `rows`, in reading order. `location` names the sheet in errors."""
    if grids := _GridScanner(rows, location, "line").scan_grids():
        return grids
    if not any(_has_row_letter_header(row) for row in rows):
        return []
    transposed = [list(column) for column in zip_longest(*rows, fillvalue="")]
    return _GridScanner(transposed, location, "column").scan_grids()


def _has_row_letter_header(row: list[str]) -> bool:
    return "\0A\0B\0C\0D\0" in "\0".join(["", *row, ""]).upper()


def _parse_row_letter(text: str) -> int | None:
    name = text.upper().removeprefix("ROW").strip(" :")
    return parse_row_number(name) if name.isalpha() else None


def _parse_column_header(text: str) -> int | None:
    # R's read.csv and write.csv turn the header 1 into X1.
    return parse_column_number(
        text.upper().removeprefix("COLUMN").removeprefix("COL").removeprefix("X")
    )


def _find_column_number_runs(row: list[str]) -> Iterator[dict[int, int]]:
    """Yield each run of increasing numbers in `row`, as column numbers by field position."""
    run: dict[int, int] = {}
    previous_number = 0
    for position, text in enumerate([*row, "end"]):
        if not text:
            continue
        number = _parse_column_header(text)
        if number is None or number <= previous_number:
            numbers = list(run.values())
            if len(numbers) >= 2 and numbers[1] == numbers[0] + 1:
                yield run
            run = {}
        if number:
            run[position] = number
        previous_number = number or 0


def _propagate_section_titles(grids: list[Grid]) -> None:
    """Copy each title to the untitled grids after it, if each of several titles has such grids."""
    starts = [index for index, grid in enumerate(grids) if grid.title]
    sections = [grids[start:end] for start, end in pairwise([*starts, len(grids)])]
    if len(sections) > 1 and all(len(section) > 1 for section in sections):
        for section in sections:
            for grid in section:
                grid.title = section[0].title


class _GridScanner:
    """Scans a sheet once from the top, tracking the fields that already belong to a grid."""

    def __init__(self, rows: Rows, location: str, axis_name: str) -> None:
        self.rows, self.location, self.axis_name = rows, location, axis_name
        self.consumed_fields: set[tuple[int, int]] = set()
        self.grid_extents: dict[int, int] = {}
        self.title_lines: set[int] = set()
        self.grid_lines: set[int] = set()
        # By a grid's last position: the next line to scan, and the plate declarations by line.
        self.preamble_cache: dict[int, tuple[int, dict[int, str]]] = {}

    def scan_grids(self) -> list[Grid]:
        grids = [
            grid
            for header_index, row in enumerate(self.rows)
            for run in _find_column_number_runs(row)
            if (header_index, min(run)) not in self.consumed_fields
            and (grid := self._parse_grid(header_index, run))
        ]
        self._check_row_order()
        _propagate_section_titles(grids)
        return grids

    def _get_field(self, index: int, position: int) -> str:
        row = self.rows[index]
        return row[position] if position < len(row) else ""

    def _parse_grid(self, header_index: int, run: dict[int, int]) -> Grid | None:
        offset = 1 if min(run) == 0 else 0  # The header has no corner field.
        columns = {position + offset: number for position, number in run.items()}
        label_position, last_position = min(columns) - 1, max(columns)
        corner = "" if offset else self._get_field(header_index, label_position)
        body = self._find_body_rows(
            header_index,
            label_position,
            last_position,
            len(run) in _PLATE_COLUMN_COUNTS and not _parse_column_header(corner),
        )
        if not body or (len(body) < 2 and len(run) < 6):
            return None
        number_after_gap = _parse_column_header(self._get_field(header_index, max(run) + 2)) or 0
        if number_after_gap > columns[last_position]:
            self._raise_grid_error(
                header_index,
                f'"{self._get_field(header_index, max(run) + 1)}" is not a column\'s number',
            )
        grid = Grid(
            header_index + 1, corner, self._find_title(header_index, label_position, last_position)
        )
        grid.preamble = self._find_preamble(header_index, last_position)
        for index, row in body.items():
            extra_fields = self.rows[index][len(self.rows[header_index]) + offset :]
            if any(extra_fields) and extra_fields[0] not in (
                "",
                self._get_field(index, label_position),
            ):
                self._raise_grid_error(index, "it has more fields than the grid has columns")
            for position, number in columns.items():
                grid.values[format_well(row, number)] = self._get_field(index, position)
        self.consumed_fields.update(
            (index, field_position)
            for index in (header_index, *body)
            for field_position in range(label_position, last_position + 1)
        )
        self.grid_lines.update((header_index, *body))
        self.grid_extents[label_position] = last_position
        return grid

    def _find_body_rows(
        self, header_index: int, label_position: int, last_position: int, allow_numeric_rows: bool
    ) -> dict[int, int]:
        """Return the row number of each line below `header_index`, while the numbers increase."""
        body: dict[int, int] = {}
        previous_row = 0
        for index in range(header_index + 1, len(self.rows)):
            if not any(self.rows[index][label_position : last_position + 1]):
                continue
            label = self._get_field(index, label_position)
            is_numeric_row = allow_numeric_rows and parse_row_number(label) == previous_row + 1
            row = previous_row + 1 if is_numeric_row else _parse_row_letter(label)
            if (
                not row
                or row <= previous_row
                or (row > previous_row + 1 > 1 and self._is_grid_header(index))
            ):
                break
            body[index] = previous_row = row
        return body

    def _is_grid_header(self, index: int) -> bool:
        """Return whether line `index`, such as "IP,1,2,3", starts the next grid."""
        next_rows = self.rows[index + 1 : index + 2]
        return any(_find_column_number_runs(self.rows[index])) and any(
            "A" in row for row in next_rows
        )

    def _find_title(self, header_index: int, label_position: int, last_position: int) -> str:
        for index in range(header_index - 1, max(header_index - 4, -1), -1):
            if (index, last_position) in self.consumed_fields:
                break
            start = 0 if index not in self.grid_lines and label_position < 2 else label_position
            if words := [text for text in self.rows[index][start : last_position + 1] if text]:
                self.title_lines.add(index)
                return " ".join(dict.fromkeys(words))
        return ""

    def _find_preamble(self, header_index: int, last_position: int) -> str:
        """Return the nearest plate declaration above `header_index` that is no grid's title."""

        def is_unconsumed(index: int) -> bool:
            return (
                index not in self.title_lines and (index, last_position) not in self.consumed_fields
            )

        start, declarations = self.preamble_cache.get(last_position, (0, {}))
        for index in filter(is_unconsumed, range(start, header_index)):
            if text := find_plate_declaration(self.rows[index][: last_position + 1]):
                declarations[index] = text
        self.preamble_cache[last_position] = header_index, declarations
        return next(
            (declarations[index] for index in reversed(declarations) if is_unconsumed(index)), ""
        )

    def _check_row_order(self) -> None:
        for label_position, last_position in self.grid_extents.items():
            for index, row in enumerate(self.rows):
                if (
                    (index, label_position) not in self.consumed_fields
                    and _parse_row_letter(self._get_field(index, label_position))
                    and sum(map(bool, row[label_position + 1 : last_position + 1])) > 1
                ):
                    self._raise_grid_error(
                        index, f'row "{row[label_position]}" does not follow the row before it'
                    )

    def _raise_grid_error(self, index: int, cause: str) -> None:
        raise InputError(
            f"{self.location}, {self.axis_name} {index + 1}: {cause}. A grid has the columns' "
            "numbers above it, then one line for each row, in order, with one field for each well."
        )
