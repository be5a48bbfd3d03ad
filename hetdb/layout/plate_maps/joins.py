"""Joins supplementary tables to a plate map: barcode tables and compound tables."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PureWindowsPath

from hetdb.errors import InputError
from hetdb.layout.control_labels import is_missing_value
from hetdb.layout.plate_maps import headers
from hetdb.layout.plate_maps.tables import MapRecord, MapTable
from hetdb.store.input_files import MAP_SUFFIXES

type WellRecords = dict[str, MapRecord]


@dataclass
class PlateTable:
    """By plate: the name of its map, if the table has that column, and its other columns."""

    location: str
    map_names: dict[str, str]
    details: dict[str, MapRecord]


def parse_map_name(text: str) -> str:
    """Return the map name `text` without any directory and file suffix."""
    path = PureWindowsPath(text)
    return path.stem if path.suffix.lower() in MAP_SUFFIXES else text


def parse_plate_table(table: MapTable, map_names: Iterable[str] = ()) -> PlateTable | None:
    """Parse `table` as one row per plate; return None if it has no plate or barcode column.

    A column that contains any of `map_names` is recognised as the column of map names.
    """
    known_names = {name.casefold() for name in map_names}

    def has_map_names(column: str) -> bool:
        return any(
            parse_map_name(text).casefold() in known_names
            for text in table.get_column_values(column)
            if text
        )

    plate_columns = headers.match_headers(headers.PLATE, table.columns)
    plate_columns.sort(
        key=lambda column: (has_map_names(column), "barcode" not in column.casefold())
    )
    if not plate_columns or not table.records:
        return None
    other_columns = [column for column in table.columns if column != plate_columns[0]]
    map_name_columns = [
        *headers.match_headers(headers.MAP_NAME, other_columns),
        *filter(has_map_names, other_columns),
    ]
    rows = index_records(table, plate_columns[0])
    rows.pop("", None)
    map_name_by_plate = {
        plate: parse_map_name(row[map_name_columns[0]])
        for plate, row in rows.items()
        if map_name_columns
    }
    details = {
        plate: {column: row[column] for column in other_columns} for plate, row in rows.items()
    }
    return PlateTable(table.location, map_name_by_plate, details)


def index_records(table: MapTable, column: str) -> dict[str, MapRecord]:
    """Return the records of `table` by `column`. Raise if a key has two different records."""
    records: dict[str, MapRecord] = {}
    for line_number, record in table.records.items():
        key = "" if is_missing_value(record[column]) else record[column]
        if records.setdefault(key, record) != record and key:
            raise InputError(
                f'{table.location}, line {line_number:,} gives {column} "{key}" a second time, '
                "with other values. Keep one row for each."
            )
    return records


def join_details(table: MapTable, maps: Iterable[WellRecords]) -> list[str] | None:
    """Fill the empty columns of the wells in `maps` from their rows in `table`.

    Return the keys that have no row in `table`, or None if it has no column to join on.
    """
    records = list({id(record): record for wells in maps for record in wells.values()}.values())
    join_columns = _find_join_columns(table, records)
    if join_columns is None:
        return None
    map_column, table_column = join_columns
    rows = index_records(table, table_column)
    rows_by_casefolded_key = {key.casefold(): row for key, row in rows.items()}
    # In JUMP maps, solvent wells have no sample ID, and the one row without an ID describes them.
    if sum(map(is_missing_value, table.get_column_values(table_column))) != 1:
        rows.pop("", None)
    missing_keys = set()
    for record in records:
        key = record.get(map_column, "")
        if is_missing_value(key):
            solvent_columns = headers.match_headers(headers.SOLVENT, record)
            row = rows.get("") if any(record[column] for column in solvent_columns) else None
        elif (row := rows.get(key) or rows_by_casefolded_key.get(key.casefold())) is None:
            missing_keys.add(key)
        for column, value in (row or {}).items():
            if column != table_column and not record.get(column):
                record[column] = value
    return sorted(missing_keys)


def _find_join_columns(table: MapTable, records: list[MapRecord]) -> tuple[str, str] | None:
    """Return the map's column and the table's that share the most values."""
    map_values_by_column: dict[str, set[str]] = {}
    for record in records:
        for column, value in record.items():
            map_values_by_column.setdefault(column, set()).add(value.casefold())
    scores = {}
    for table_column in table.columns:
        keys = {
            text.casefold()
            for text in table.get_column_values(table_column)
            if not is_missing_value(text)
        }
        normalized_name = headers.normalize_header(table_column)
        for column, values in map_values_by_column.items():
            shared_count = len(keys & values)
            has_same_name = headers.normalize_header(column) == normalized_name
            is_key = table_column == table.columns[0] or not any(map(str.isdigit, keys))
            if shared_count and (
                has_same_name or (is_key and 2 * shared_count >= len(values - {""}))
            ):
                scores[column, table_column] = (
                    2 * len(keys) > len(table.records),
                    has_same_name,
                    shared_count,
                )
    return max(scores, key=scores.__getitem__, default=None)
