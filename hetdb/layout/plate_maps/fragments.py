"""Converts grids and well lists to fragments: some columns of some wells, of one plate or all."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from hetdb.errors import InputError
from hetdb.layout.plate_maps import headers
from hetdb.layout.plate_maps.grids import Grid
from hetdb.layout.plate_maps.plate_names import (
    PlateNameIndex,
    extract_plate_phrase,
    is_plate_like_label,
)
from hetdb.layout.plate_maps.tables import MapRecord, MapTable, detect_well_columns
from hetdb.layout.plate_maps.transfer_tables import SOURCE_WELL, TransferSection
from hetdb.layout.plate_maps.transfers import Transfer, TransferParser
from hetdb.readers.wells import convert_index_to_well, format_well, parse_well, parse_wells


@dataclass(frozen=True)
class LoadedCellInfo:
    """The loaded plates and samples, and the load options, against which a map is interpreted."""

    plate_index: PlateNameIndex = field(default_factory=lambda: PlateNameIndex({}))
    samples: frozenset[str] = frozenset()  # Names that are used instead of well positions.
    plate_column: str | None = None
    well_columns: tuple[str, ...] = ()
    plate_format: int | None = None
    has_transfers: bool = False  # If so, a table of source wells describes the library.

    def find_sample(self, name: str) -> str | None:
        """Return the sample `name`, or the only one equal to it ignoring case and spacing."""
        if name in self.samples:
            return name
        matches = self._samples_by_tokens.get(_tokenize_sample_name(name), [])
        return matches[0] if len(matches) == 1 else None

    @cached_property
    def _samples_by_tokens(self) -> dict[tuple[str, ...], list[str]]:
        samples = defaultdict(list)
        for sample in self.samples:
            samples[_tokenize_sample_name(sample)].append(sample)
        return samples


def _tokenize_sample_name(name: str) -> tuple[str, ...]:
    return tuple(
        token.removesuffix(".0") for token in re.split(r"[\s_/|]+", headers.fold_label(name))
    )


class ContextLabels(NamedTuple):
    """The labels around a fragment, nearest first. Any may name its plate or its column."""

    corner: str
    title: str
    sheet: str
    preamble: str
    file: str


@dataclass
class MapFragment:
    """Records by well. A grid's only column is "" until `assign_fragment_names` names it."""

    location: str
    labels: ContextLabels
    columns: list[str]
    wells: dict[str, MapRecord]
    plate: str | None = None
    is_grid: bool = False
    # A liquid handler's rows by well, which are combined into `wells` once the plate is known.
    transfers: dict[str, list[Transfer]] = field(default_factory=dict)
    is_numbered: bool = False  # The format identifies plates by their position in the run.


def build_grid_fragment(grid: Grid, location: str, labels: ContextLabels) -> MapFragment:
    """Return `grid` as a fragment, with its corner, title and preamble added to `labels`."""
    wells = {well: {"": value} for well, value in grid.values.items()}
    labels = labels._replace(corner=grid.corner, title=grid.title, preamble=grid.preamble)
    return MapFragment(f"{location}, line {grid.line_number}", labels, [""], wells, is_grid=True)


def build_table_fragments(
    table: MapTable, labels: ContextLabels, cell_info: LoadedCellInfo
) -> list[MapFragment]:
    """Return one fragment for each plate in `table`, or [] if it is not a well list."""
    key_columns = _find_key_columns(table, cell_info)
    if not key_columns:
        return []
    wells_by_line = _parse_wells_by_line(table, key_columns, cell_info)
    plate_column = _find_plate_column(table, key_columns, wells_by_line, cell_info)
    columns = [column for column in table.columns if column not in (*key_columns, plate_column)]
    plates: dict[str | None, dict[str, MapRecord]] = defaultdict(dict)
    for line_number, plate in _read_plates_by_line(table, plate_column, wells_by_line, cell_info):
        values = {column: table.records[line_number][column] for column in columns}
        for well in wells_by_line[line_number]:
            if plates[plate].setdefault(well, values) != values:
                raise InputError(
                    f"{table.location}, line {line_number:,} describes well {well} a second time, "
                    'with other values. Keep one row per well, or add a "plate" column.'
                )
    labels = labels._replace(title=table.title, preamble=table.preamble)
    fragments = [
        MapFragment(table.location, labels, columns, well_records, plate)
        for plate, well_records in plates.items()
    ]
    return (
        fragments
        if plate_column or not fragments
        else _split_by_plate_columns(fragments[0], cell_info.plate_index)
    )


def build_transfer_fragments(
    section: TransferSection, labels: ContextLabels, cell_info: LoadedCellInfo
) -> list[MapFragment]:
    """Return one fragment, with `transfers` but no `wells` yet, for each plate in `section`."""
    table = section.table
    key_columns = _find_key_columns(table, cell_info)
    if not key_columns:
        raise InputError(f"{table.location} lists transfers, but no destination is a well.")
    wells_by_line = _parse_wells_by_line(table, key_columns, cell_info)
    # Wells repeat in any case, so they do not identify the plate column.
    plate_column = _find_plate_column(table, key_columns, {}, cell_info)
    columns = [column for column in table.columns if column not in (*key_columns, plate_column)]
    labels, parser = labels._replace(preamble=table.preamble), TransferParser(section)
    fragments: dict[str | None, MapFragment] = {}
    for line_number, plate in _read_plates_by_line(table, plate_column, wells_by_line, cell_info):
        if plate not in fragments:
            fragments[plate] = MapFragment(
                table.location, labels, columns, {}, plate, is_numbered=True
            )
        record = {column: table.records[line_number][column] for column in columns}
        transfer = parser.parse_transfer(line_number, record)
        for well in wells_by_line[line_number]:
            fragments[plate].transfers.setdefault(well, []).append(transfer)
    return list(fragments.values())


def _read_plates_by_line(
    table: MapTable,
    plate_column: str | None,
    line_numbers: Iterable[int],
    cell_info: LoadedCellInfo,
) -> Iterator[tuple[int, str | None]]:
    canonical_names = _canonicalize_plate_names(
        table.get_column_values(plate_column) if plate_column else [], cell_info.plate_index
    )
    for line_number in line_numbers:
        plate = table.records[line_number][plate_column] if plate_column else None
        if plate == "":
            raise InputError(
                f'{table.location}, line {line_number:,} has no "{plate_column}". Fill it in.'
            )
        yield line_number, plate and canonical_names[plate]


def _canonicalize_plate_names(names: list[str], plate_index: PlateNameIndex) -> dict[str, str]:
    """Map `names` that differ only in case to the first, unless they are distinct plates."""
    canonical_names: dict[object, str] = {}
    return {
        name: canonical_names.setdefault((name.casefold(), *plate_index.match_plates(name)), name)
        for name in dict.fromkeys(names)
    }


def _split_by_plate_columns(
    fragment: MapFragment, plate_index: PlateNameIndex
) -> list[MapFragment]:
    """Split a well list that has a column for each plate into one grid fragment for each."""
    confirmed_columns = [
        name
        for name in fragment.columns
        if extract_plate_phrase(name) or plate_index.extract_plate_name(name)
    ]
    plate_columns = [
        name for name in fragment.columns if name in confirmed_columns or is_plate_like_label(name)
    ]
    shared_columns = [name for name in fragment.columns if name not in plate_columns]
    if (
        not confirmed_columns
        or len(plate_columns) < 2
        or headers.find_treatment_columns(shared_columns)
    ):
        return [fragment]

    def select_columns(column_mapping: dict[str, str]) -> dict[str, MapRecord]:
        return {
            well: {new_name: record[old_name] for new_name, old_name in column_mapping.items()}
            for well, record in fragment.wells.items()
        }

    fragments = [
        MapFragment(
            fragment.location,
            fragment.labels._replace(corner=name),
            [""],
            select_columns({"": name}),
            is_grid=True,
        )
        for name in plate_columns
    ]
    if shared_columns:
        fragments.append(
            MapFragment(
                fragment.location,
                fragment.labels,
                shared_columns,
                select_columns({column: column for column in shared_columns}),
            )
        )
    return fragments


def _find_key_columns(table: MapTable, cell_info: LoadedCellInfo) -> list[str]:
    """Return the columns that identify a row's well or sample, or [] if there are none."""
    configured_columns = [
        headers.resolve_column_name(name, table.columns) for name in cell_info.well_columns
    ]
    if configured_columns and all(configured_columns):
        return list(filter(None, configured_columns))
    sample_rows = [list(record.values()) for record in islice(table.records.values(), 60)]
    header_matches = headers.match_headers(headers.WELL, table.columns)[:1]
    if detected_columns := detect_well_columns(table.columns, sample_rows) or header_matches:
        return detected_columns
    for column in table.columns:
        values = set(table.get_column_values(column))
        match_count = sum(cell_info.find_sample(text) is not None for text in values)
        if 2 * match_count > min(len(values), len(cell_info.samples)):
            return [column]
    # The header may be in another language. Rows A to C rule out plates (P1) and samples (S1).
    for column in table.columns:
        wells = [parse_well(text) for text in set(table.get_column_values(column)) if text]
        rows = {well[:-2] for well in wells if well}
        if all(wells) and {"A", "B", "C"} & rows and len(rows) > 1 and not _is_plate_column(column):
            is_source = cell_info.has_transfers and headers.match_headers(SOURCE_WELL, [column])
            return [] if is_source or headers.is_annotation_header(column) else [column]
    return []


def _is_plate_column(column: str) -> bool:
    return any(
        headers.match_headers(pattern, [column]) for pattern in (headers.PLATE, headers.MAP_NAME)
    )


def _parse_wells_by_line(
    table: MapTable, key_columns: list[str], cell_info: LoadedCellInfo
) -> dict[int, list[str]]:
    wells: dict[int, list[str]] = {}
    wells_by_key: dict[tuple[str, ...], list[str]] = {}
    first_error: InputError | None = None
    for line_number, record in table.records.items():
        key = tuple([record[column] for column in key_columns])
        if key not in wells_by_key:
            try:
                wells_by_key[key] = _parse_well_key(key, cell_info)
            except InputError as error:
                first_error = first_error or InputError(
                    f"{table.location}, line {line_number:,}: {error}"
                )
                if not wells or not _is_possible_footer(record):
                    raise first_error from None
                continue
        if first_error:
            raise first_error
        wells[line_number] = wells_by_key[key]
    return wells


def _is_possible_footer(record: MapRecord) -> bool:
    """Return whether `record` looks like a total or a remark, not a mistyped or truncated well."""
    nonempty_values = [text for text in record.values() if text]
    if re.match(
        r"(?i)(?:grand )?(?:total|sum|count|notes?|end)\b",
        nonempty_values[0] if nonempty_values else "end",
    ):
        return True
    return len(nonempty_values) == 1 and " " in nonempty_values[0] and len(nonempty_values[0]) > 8


def _parse_well_key(key: tuple[str, ...], cell_info: LoadedCellInfo) -> list[str]:
    name = " ".join(key)
    if sample := cell_info.find_sample(name):
        return [sample]
    if not all(key):
        raise InputError("the well is missing. Fill it in, or delete the row.")
    if cell_info.samples:
        return parse_wells(name) or [name]
    if len(key) == 2:
        return [format_well(*key)]
    if wells := parse_wells(name):
        return wells
    if not name.isdigit():
        raise InputError(f'"{name[:60]}" is not a well. Write it like A01.')
    if cell_info.plate_format is None:
        raise InputError(f"well {name} is a bare index. Give the plate's size (--plate-format).")
    return [convert_index_to_well(name, cell_info.plate_format)]


def _find_plate_column(
    table: MapTable,
    key_columns: list[str],
    wells_by_line: dict[int, list[str]],
    cell_info: LoadedCellInfo,
) -> str | None:
    """Return the column of plate names: by its header, or else one that makes the wells unique."""
    other_columns = [column for column in table.columns if column not in key_columns]
    configured_column = headers.resolve_column_name(cell_info.plate_column or "", other_columns)
    candidates = (
        [configured_column]
        if configured_column
        else [column for column in other_columns if _is_plate_column(column)]
    )
    max_repeat_count = max(
        Counter(well_names[0] for well_names in wells_by_line.values()).values(), default=0
    )

    def has_loaded_plate_names(column: str) -> bool:
        return any(map(cell_info.plate_index.match_plates, set(table.get_column_values(column))))

    for column in [] if candidates else other_columns:
        values = set(table.get_column_values(column))
        if (
            max_repeat_count > 1
            and not headers.is_annotation_header(column)
            and len(values) <= 2 * max_repeat_count
        ):
            pairs = {
                (table.records[line_number][column], well_names[0])
                for line_number, well_names in wells_by_line.items()
            }
            candidates += [column] if len(pairs) == len(wells_by_line) else []
    candidates = [column for column in candidates if any(table.get_column_values(column))]
    # An Echo's "Destination Plate Name" may be the plates' type, and their barcodes then differ.
    return max(
        headers.sort_assay_headers_first(candidates),
        key=lambda column: (
            has_loaded_plate_names(column),
            0 if wells_by_line else len(set(table.get_column_values(column))),
        ),
        default=None,
    )
