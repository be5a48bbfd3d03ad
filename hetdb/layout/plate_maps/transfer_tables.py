"""Finds the tables in a liquid handler's report or pick list, which has a row for each transfer."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from hetdb.errors import InputError
from hetdb.layout.control_labels import is_missing_value
from hetdb.layout.doses import parse_decimal, parse_unit
from hetdb.layout.plate_maps import headers
from hetdb.layout.plate_maps.grids import Rows
from hetdb.layout.plate_maps.tables import MapRecord, MapTable, parse_map_table
from hetdb.readers.sheets import Sheet

D300_SHEET_NAME = re.compile(r"(?i)tabular(?: details?)?")
SOURCE_WELL = re.compile(r"(?:source|src)(?:well|row)")
VOLUME = re.compile(r"(?:transfer|xfer|dispensed)?vol(?:ume)?(?:[nuμ]l)?")
_DESTINATION_WELL = re.compile(r"dest(?:ination)?(?:well|row)")
_DISPENSED_WELL = re.compile(r"dispensed(?:well|row)")
_HEADER_PREFILTER = re.compile(r"(?i)(?:dest(?:ination)?|dispensed)[\W_]*(?:well|row)")
_SECTION_MARKER = re.compile(r"\[[\w ]+\]|(?i:exceptions|details)")
_FAILURE_SECTION = re.compile(r"(?i)exception|fail|skip|error")
_REPORT_PROPERTY = re.compile(r"(?i)(?:instrument|run|application|protocol|user|order) [\w /]+")
# A column of the D300's "Tabular" sheet, such as "Conc. (µM) stattic".
_FLUID_CONCENTRATION = re.compile(r"(?i)conc(?:\.|entration)? ?\((?P<unit>[^)]+)\) (?P<name>.+)")
_NORMALIZATION_VOLUME = re.compile(r"(?i)volume ?\([^)]+\) (?P<name>.+ normali[sz]ation)")
_MAX_PREAMBLE_ROWS = 60


class TransferSection(NamedTuple):
    """A table with one row per transfer, or per fluid and well."""

    table: MapTable
    has_failed: bool  # The section lists the transfers that failed.


def select_report_sheets(sheets: Sequence[Sheet]) -> list[Sheet]:
    """Return the most detailed table of a D300 report, whose other sheets repeat it; else all."""
    tables = [
        sheet
        for sheet in sheets
        if D300_SHEET_NAME.fullmatch(sheet.name) and has_transfers(sheet.rows)
    ]
    return [max(tables, key=lambda sheet: len(sheet.name))] if tables else list(sheets)


def has_transfers(rows: Rows) -> bool:
    """Return whether `rows` is an Echo report or pick list, or a D300 table."""
    return any(map(_is_transfer_header, islice(filter(any, rows), _MAX_PREAMBLE_ROWS)))


def _is_transfer_header(row: list[str]) -> bool:
    if not _HEADER_PREFILTER.search(",".join(row)):
        return False
    has_source = headers.match_headers(SOURCE_WELL, row) or headers.match_headers(VOLUME, row)
    return bool(
        headers.match_headers(_DISPENSED_WELL, row)
        or (has_source and headers.match_headers(_DESTINATION_WELL, row))
    )


def parse_transfer_sections(rows: Rows, location: str) -> Iterator[TransferSection]:
    """Yield the nonempty tables in `rows`, without the report's preamble and footer."""
    sections: list[tuple[Rows, int, bool]] = []  # The rows, the header's index, and has_failed.
    has_failed, follows_gap = False, False
    for index, row in enumerate(rows):
        values = [text for text in row if text]
        if _is_transfer_header(row):
            preamble = [[]] * index if sections else rows[:index]
            sections.append(([*preamble, row], index, has_failed))
        elif len(values) == 1 and _SECTION_MARKER.fullmatch(values[0]):
            has_failed = bool(_FAILURE_SECTION.search(values[0]))
            if sections:  # The next section may have no header of its own.
                section_rows, header_index, _ = sections[-1]
                sections.append(([[]] * index + [section_rows[header_index]], index, has_failed))
        elif sections:
            section_rows, header_index, _ = sections[-1]
            is_property = 0 < len(values) <= 2 and (
                _REPORT_PROPERTY.fullmatch(values[0])
                or (follows_gap and " " in values[0] and len(section_rows[header_index]) > 3)
            )
            section_rows.append([] if is_property else row)
            follows_gap = not any(section_rows[-1])
    for section_rows, header_index, has_failed in sections:
        if any(map(any, section_rows[header_index + 1 :])) and (
            table := parse_map_table(section_rows, location)
        ):
            yield TransferSection(_unpivot_fluid_columns(table), has_failed)


def _unpivot_fluid_columns(table: MapTable) -> MapTable:
    """Return `table` with one record per fluid and well, if it has a column for each fluid."""
    fluids = {
        column: match
        for column in table.columns
        if (match := _FLUID_CONCENTRATION.fullmatch(column)) and parse_unit(match["unit"])
    }
    if not fluids:
        _check_fluids_are_named(table)
        return table
    fluids |= {
        column: match
        for column in table.columns
        if (match := _NORMALIZATION_VOLUME.fullmatch(column))
    }
    replaced_columns = {
        *fluids,
        *headers.match_headers(headers.DOSE, table.columns),
        *headers.match_headers(headers.UNIT, table.columns),
    }
    kept_columns = [
        column
        for column in table.columns
        if column not in replaced_columns and not column.casefold().startswith("volume")
    ]
    fluid_columns = ("Fluid name", "Dispensed concentration", "Conc. units")
    records: list[MapRecord] = []
    for record in table.records.values():
        contents = [
            (
                match["name"],
                *(
                    (record[column], match["unit"])
                    if match.re is _FLUID_CONCENTRATION
                    else ("", "")
                ),
            )
            for column, match in fluids.items()
            if not is_missing_value(record[column]) and parse_decimal(record[column], None) != 0
        ]
        name = record.get("Fluid name", "")
        if name and not any(dose for _, dose, _ in contents):  # It was dispensed by volume.
            contents.append((name, "", ""))
        records += (
            {column: record[column] for column in kept_columns}
            | dict(zip(fluid_columns, content, strict=True))
            for content in contents
        )
    columns = list(dict.fromkeys([*kept_columns, *fluid_columns]))
    unpivoted = MapTable(table.location, table.title, columns, dict(enumerate(records, start=2)))
    _check_fluids_are_named(unpivoted)
    return unpivoted


def _check_fluids_are_named(table: MapTable) -> None:
    for record in table.records.values():
        if re.fullmatch(r"(?i)\d+ fluids", name := record.get("Fluid name", "")):
            raise InputError(
                f'{table.location} has wells with "{name}", but does not say which. Give the '
                'D300 report\'s "Tabular detail" sheet.'
            )
