"""Reads plate-map files, and merges them into one record for each plate and well."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hetdb.errors import InputError, format_list
from hetdb.layout.plate_maps import headers
from hetdb.layout.plate_maps.cellhts import parse_plate_configuration
from hetdb.layout.plate_maps.fragments import (
    ContextLabels,
    LoadedCellInfo,
    MapFragment,
    build_grid_fragment,
    build_table_fragments,
    build_transfer_fragments,
)
from hetdb.layout.plate_maps.grids import Grid, Rows, find_grids
from hetdb.layout.plate_maps.joins import (
    PlateTable,
    WellRecords,
    join_details,
    parse_plate_table,
)
from hetdb.layout.plate_maps.labels import assign_fragment_names, assign_numbered_plates
from hetdb.layout.plate_maps.plate_names import PlateNameIndex
from hetdb.layout.plate_maps.tables import (
    MapRecord,
    MapTable,
    find_well_header_index,
    parse_map_table,
)
from hetdb.layout.plate_maps.transfer_tables import (
    has_transfers,
    parse_transfer_sections,
    select_report_sheets,
)
from hetdb.layout.plate_maps.transfers import Transfer, TransferCombiner
from hetdb.layout.plate_maps.xml_maps import is_xml_file, read_xml_sheets
from hetdb.readers.sheets import Sheet, read_sheets
from hetdb.store.input_files import MAP_SUFFIXES, list_map_files

# Maps full-width characters to ASCII, and deletes NUL and zero-width characters.
_CHARACTER_NORMALIZATION = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | dict.fromkeys(
    [0, 0x200B, 0xFEFF]
)


@dataclass(frozen=True)
class MapFile:
    """A file's unparsed sheets, which are stored because parsing depends on the loaded cells."""

    path: Path
    sheets: list[Sheet]

    @property
    def is_workbook(self) -> bool:
        """False for a text file, which is read as one sheet named after the file."""
        return [sheet.name for sheet in self.sheets] != [self.path.stem]


@dataclass
class PlateMap:
    """The well records of each plate in one batch of files. `default_wells` apply to all plates."""

    name: str
    plates: dict[str, WellRecords] = field(default_factory=dict)  # By plate name in the map.
    default_wells: WellRecords = field(default_factory=dict)
    plate_details: dict[str, MapRecord] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # Warnings.
    remarks: list[str] = field(default_factory=list)  # What was inferred.


def read_map_files(paths: Sequence[Path]) -> list[MapFile]:
    """Read the files and directories in `paths`, and adjacent maps that a barcode table names."""
    files: dict[Path, MapFile] = {}
    for input_path in paths:
        map_paths = list_map_files(input_path) if input_path.is_dir() else [input_path]
        if not map_paths:
            raise InputError(f"{input_path} holds no plate maps ({', '.join(MAP_SUFFIXES)}).")
        files |= {file.path: file for file in map(read_map_file, map_paths)}
    for file in list(files.values()):
        missing_map_names = _find_referenced_map_names(file) - {
            headers.fold_label(path.stem) for path in files
        }
        missing_map_names -= {
            headers.fold_label(sheet.name)
            for other_file in files.values()
            for sheet in other_file.sheets
        }
        for path in list_map_files(file.path.parent) if missing_map_names else []:
            if (map_name := headers.fold_label(path.stem)) in missing_map_names:
                missing_map_names.remove(map_name)
                files[path] = read_map_file(path)
    return list(files.values())


def read_map_file(path: Path) -> MapFile:
    """Read the sheets of `path` with normalized text. Raise `InputError` if all are empty."""
    sheets = read_xml_sheets(path) if is_xml_file(path) else read_sheets(path, fill_merged=True)
    if not any(any(row) for sheet in sheets for row in sheet.rows):
        raise InputError(f"{path.name} is empty. Save the plate map again.")
    return MapFile(
        path.resolve(),
        [
            Sheet(sheet.name, [list(map(_normalize_text, row)) for row in sheet.rows])
            for sheet in sheets
        ],
    )


def _normalize_text(text: str) -> str:
    """Normalize Unicode and whitespace, so that labels that look identical compare equal."""
    if text.isascii() and text.isprintable():
        return text
    return " ".join(unicodedata.normalize("NFC", text).translate(_CHARACTER_NORMALIZATION).split())


def _find_referenced_map_names(file: MapFile) -> set[str]:
    names: set[str] = set()
    for sheet in file.sheets:
        table = (
            None if _has_wells(sheet.rows, file) else parse_map_table(sheet.rows, file.path.name)
        )
        if table and headers.match_headers(headers.MAP_NAME, table.columns):
            barcode_table = parse_plate_table(table)
            names |= (
                set(map(headers.fold_label, barcode_table.map_names.values()))
                if barcode_table
                else set()
            )
    return names


def _has_wells(rows: Rows, file: MapFile) -> bool:
    return bool(
        has_transfers(rows)
        or parse_plate_configuration(rows, file.path.name)
        or find_well_header_index(rows) is not None
        or _find_sheet_grids(rows, file.path.name)
    )


def _find_sheet_grids(rows: Rows, location: str) -> list[Grid]:
    """Return the grids above any well list, whose values could be mistaken for column numbers."""
    header_index = find_well_header_index(rows)
    return find_grids(rows if header_index is None else rows[:header_index], location)


def _parse_map_file(file: MapFile, cell_info: LoadedCellInfo) -> Iterator[MapFragment | MapTable]:
    for sheet in select_report_sheets(file.sheets):
        location = file.path.name + (f', sheet "{sheet.name}"' if file.is_workbook else "")
        sheet_name = _normalize_text(sheet.name) if file.is_workbook else ""
        labels = ContextLabels("", "", sheet_name, "", _normalize_text(file.path.stem))
        rows = sheet.rows
        if has_transfers(rows):
            for section in parse_transfer_sections(rows, location):
                yield from build_transfer_fragments(section, labels, cell_info)
            continue
        if plates := parse_plate_configuration(rows, location):
            for plate, wells in plates.items():
                yield MapFragment(location, labels, [], wells, plate, is_numbered=True)
            continue
        if grids := _find_sheet_grids(rows, location):
            yield from (build_grid_fragment(grid, location, labels) for grid in grids)
            header_index = find_well_header_index(rows)  # A list of wells may follow them.
            rows = [[]] * header_index + rows[header_index:] if header_index else []
        if table := parse_map_table(rows, location):
            fragments = build_table_fragments(table, labels, cell_info)
            yield from fragments
            if not fragments:
                yield table


def has_well_records(file: MapFile, cell_info: LoadedCellInfo) -> bool:
    """Return whether `file` describes wells, unlike a barcode or compound table."""
    if any(_has_wells(sheet.rows, file) for sheet in file.sheets):
        return True
    return any(isinstance(content, MapFragment) for content in _parse_map_file(file, cell_info))


def assemble_plate_map(
    files: Sequence[MapFile], cell_info: LoadedCellInfo, has_other_maps: bool = False
) -> PlateMap:
    """Merge `files` into one map.

    A file's name is used as a plate's name only if there are several maps: several in `files`, or
    `has_other_maps`.
    """
    plate_map = PlateMap(format_list((file.path.name for file in files), 3))
    if any(has_transfers(sheet.rows) for file in files for sheet in file.sheets):
        cell_info = replace(cell_info, has_transfers=True)
    fragments: list[MapFragment] = []
    tables: list[MapTable] = []
    optional_table_ids: set[int] = set()
    for file in files:
        contents = list(_parse_map_file(file, cell_info))
        file_fragments = [content for content in contents if isinstance(content, MapFragment)]
        file_tables = [content for content in contents if isinstance(content, MapTable)]
        fragments += file_fragments
        tables += file_tables
        if file.is_workbook and file_fragments:  # Its other sheets may be free-form notes.
            optional_table_ids.update(map(id, file_tables))
    if not fragments:
        columns_hint = f" Its columns are {format_list(tables[0].columns)}." if tables else ""
        raise InputError(
            f'{plate_map.name} describes no wells.{columns_hint} A plate map has a "well" '
            'column, or "row" and "column", or is a grid with 1, 2, 3 across and A, B, C down.'
        )
    labels = {
        label for fragment in fragments for label in (fragment.plate, *fragment.labels) if label
    }
    plate_tables = [
        plate_table for table in tables if (plate_table := _detect_plate_table(table, labels))
    ]
    map_names = {name: name for table in plate_tables for name in table.map_names.values() if name}
    has_multiple_maps = has_other_maps or len({fragment.labels.file for fragment in fragments}) > 1
    assign_fragment_names(
        fragments,
        PlateNameIndex(map_names) if map_names else cell_info.plate_index,
        has_multiple_maps or bool(map_names),
    )
    if not map_names:
        plate_map.remarks += assign_numbered_plates(fragments, cell_info.plate_index)
    plate_map.remarks += _combine_transfers(fragments)
    _merge_fragments(fragments, plate_map)
    for table in reversed(tables):  # A join fills only blanks, so the last table takes precedence.
        if table.location not in {plate_table.location for plate_table in plate_tables}:
            _join_detail_table(table, plate_map, is_optional=id(table) in optional_table_ids)
    for plate_table in plate_tables:
        _assign_maps_to_plates(plate_table, plate_map)
    return plate_map


def _detect_plate_table(table: MapTable, labels: set[str]) -> PlateTable | None:
    """Return `table` as a `PlateTable`, or None if it does not have one row per plate.

    A compound table may have a column of library plates, in which values repeat. `labels` are the
    possible names of maps.
    """
    plate_columns = headers.match_headers(headers.PLATE, table.columns)
    if headers.match_headers(headers.MAP_NAME, table.columns) or any(
        len(set(table.get_column_values(column))) == len(table.records) for column in plate_columns
    ):
        return parse_plate_table(table, labels)
    return None


def _combine_transfers(fragments: Sequence[MapFragment]) -> list[str]:
    """Add each well with transfers to the first of `fragments` that has it; return the remarks."""
    wells: dict[tuple[str | None, str], tuple[MapFragment, list[Transfer]]] = {}
    for fragment in fragments:
        for well, transfers in fragment.transfers.items():
            wells.setdefault((fragment.plate, well), (fragment, []))[1].extend(transfers)
    if not wells:
        return []
    combiner = TransferCombiner([transfers for _, transfers in wells.values()])
    for (plate, well), record in zip(wells, combiner.build_records(), strict=True):
        wells[plate, well][0].wells[well] = record
    return combiner.list_remarks()


def _merge_fragments(fragments: Sequence[MapFragment], plate_map: PlateMap) -> None:
    for fragment in fragments:
        wells = plate_map.default_wells
        if fragment.plate is not None:
            wells = plate_map.plates.setdefault(fragment.plate, {})
        for well, record in fragment.wells.items():
            wells[well] = (
                _merge_records(wells[well], record, fragment, well) if well in wells else record
            )
    for plate, plate_wells in plate_map.plates.items() if plate_map.default_wells else ():
        plate_map.plates[plate] = {
            well: plate_map.default_wells.get(well, {}) | plate_wells.get(well, {})
            for well in plate_map.default_wells | plate_wells
        }


def _merge_records(
    existing_record: MapRecord, new_record: MapRecord, fragment: MapFragment, well: str
) -> MapRecord:
    merged = dict(existing_record)
    for header, value in new_record.items():
        column = headers.resolve_column_name(header, existing_record) or header
        if value and existing_record.get(column) not in (None, "", value):
            raise InputError(
                f'{fragment.location} gives well {well} the {column} "{value}", but it already has '
                f'"{existing_record[column]}". Name each grid, sheet or file after its plate, '
                "or after its content (treatment, dose)."
            )
        merged[column] = value or existing_record.get(column, "")
    return merged


def _join_detail_table(table: MapTable, plate_map: PlateMap, is_optional: bool) -> None:
    """Join `table` to the wells. If no column matches, raise, or add a note if `is_optional`."""
    missing_keys = join_details(table, [plate_map.default_wells, *plate_map.plates.values()])
    if missing_keys is None and not is_optional:
        raise InputError(
            f"{table.location} has no wells, and none of its columns "
            f"({format_list(table.columns)}) holds the map's compounds or plates. "
            "Give it a column that the map also has."
        )
    if missing_keys is None:
        plate_map.notes.append(f"{table.location} was skipped: it has no wells or known compounds")
    elif missing_keys:
        plate_map.notes.append(f"{table.location} has no row for {format_list(missing_keys)}")


def _assign_maps_to_plates(table: PlateTable, plate_map: PlateMap) -> None:
    """Assign each plate in `table` its named map and its other columns, in `plate_map`."""
    maps = dict(plate_map.plates)
    name_index = PlateNameIndex({name: name for name in maps})
    missing_names, used_names = set(), set()
    for plate, name in table.map_names.items():
        if matches := name_index.match_plates(name):
            plate_map.plates[plate] = maps[matches[0]]
            used_names.add(matches[0])
        elif name:
            missing_names.add(name)
    if missing_names and not used_names:
        raise InputError(
            f"{table.location} names maps that were not given: "
            f"{format_list(sorted(missing_names))}. Give each with --layout, as a file or sheet of "
            "that name."
        )
    if missing_names:
        plate_map.notes.append(
            f"{table.location} names maps not given: {format_list(sorted(missing_names))}"
        )
    # A map called "1" must not be mistaken for the map of a plate called "1".
    for name in maps.keys() - table.map_names.keys() if table.map_names else ():
        if name in used_names:
            del plate_map.plates[name]
    for plate, details in table.details.items():
        plate_map.plate_details[plate] = plate_map.plate_details.get(plate, {}) | details
