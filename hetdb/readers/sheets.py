"""Reads a small table file, delimited text or a workbook, as grids of stripped strings."""

import datetime
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

import python_calamine

from hetdb.errors import InputError
from hetdb.readers.text import detect_encoding, find_delimiter, split_rows
from hetdb.readers.wells import MAX_PLATE_COLUMNS, MAX_PLATE_ROWS

MAX_TEXT_BYTES = 200_000_000
MAX_WORKBOOK_BYTES = 500_000_000  # unzipped
MAX_SHEET_CELLS = 20_000_000
WORKBOOK_MAGIC_PATTERN = b"PK\x03\x04|\xd0\xcf\x11\xe0"  # zip (xlsx, ods) or OLE (xls)


@dataclass(frozen=True)
class Sheet:
    """A grid whose row i is line i + 1 of its file. Rows may differ in length."""

    name: str
    rows: list[list[str]]


def read_sheets(
    path: str | Path, fill_merged: bool = False, include_hidden: bool = False
) -> list[Sheet]:
    """Return a workbook's visible sheets, or a text file as one sheet named after the file.

    With `fill_merged`, every cell of a merged range gets the range's value. With `include_hidden`,
    hidden sheets are returned too.
    """
    path = Path(path)
    try:
        with path.open("rb") as file:
            if re.match(WORKBOOK_MAGIC_PATTERN, file.read(4)):
                return _read_workbook(path, fill_merged, include_hidden)
        _check_size_limit(path.name, path.stat().st_size, MAX_TEXT_BYTES, "bytes")
        text = str(detect_encoding(path.read_bytes(), path.name))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from error
    return [Sheet(path.stem, split_rows(text, find_delimiter(text), path.name))]


def _read_workbook(path: Path, fill_merged: bool, include_hidden: bool) -> list[Sheet]:
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                uncompressed_bytes = sum(member.file_size for member in archive.infolist())
                # calamine cannot read the merged ranges of an ods file.
                fill_merged &= "mimetype" not in archive.namelist()
            _check_size_limit(
                path.name, uncompressed_bytes, MAX_WORKBOOK_BYTES, "bytes when unzipped"
            )
        with path.open("rb") as file, python_calamine.load_workbook(file) as workbook:
            return [
                _read_sheet(
                    workbook.get_sheet_by_name(metadata.name, load_merged_cells=fill_merged),
                    path,
                    fill_merged,
                )
                for metadata in workbook.sheets_metadata
                if (include_hidden or metadata.visible == python_calamine.SheetVisibleEnum.Visible)
                and metadata.typ == python_calamine.SheetTypeEnum.WorkSheet
            ]
    except (python_calamine.CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path.name} cannot be read as a workbook ({error}). Save it again as xlsx or CSV."
        ) from error


def _read_sheet(sheet: python_calamine.CalamineSheet, path: Path, fill_merged: bool) -> Sheet:
    last_row, last_column = sheet.end or (0, 0)
    cell_count = (last_row + 1) * (last_column + 1)
    _check_size_limit(f'{path.name}, sheet "{sheet.name}",', cell_count, MAX_SHEET_CELLS, "cells")
    values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = [[to_text(value) for value in row] for row in values]
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if fill_merged else []:
        if top <= last_row and left <= last_column and rows:
            # A range may extend past the last non-empty cell, by at most the size of a plate.
            bottom = min(bottom, last_row + MAX_PLATE_ROWS)
            right = min(right, last_column + MAX_PLATE_COLUMNS)
            rows += [[] for _ in range(bottom + 1 - len(rows))]
            for row in rows[top : bottom + 1]:
                row += [""] * (left - len(row))
                row[left : right + 1] = [rows[top][left]] * (right + 1 - left)
    return Sheet(sheet.name.strip(), rows)


def to_text(value: object) -> str:
    """Return `value` as a user would type it: "" for None, and "12" for 12.0."""
    if value is None:
        return ""
    if isinstance(value, float):  # Excel stores plate 12 and column 3 as 12.0 and 3.0
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, python_calamine.CellError):
        return value.value
    return str(value).strip()


def _check_size_limit(name: str, size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise InputError(
            f"{name} has {size:,} {unit}; the limit is {limit:,}. "
            "Split it or, if it contains cells, save it as CSV or Parquet."
        )
