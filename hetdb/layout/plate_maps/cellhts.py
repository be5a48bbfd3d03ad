"""Expands cellHTS2's plate configuration file, whose rows are regular expressions, to wells."""

import re
from collections.abc import Sequence

from hetdb.errors import InputError, format_list
from hetdb.layout.control_labels import parse_role_label
from hetdb.layout.plate_maps.grids import Rows
from hetdb.layout.plate_maps.joins import WellRecords
from hetdb.readers.wells import PLATE_FORMATS, format_well

_COUNT_DECLARATION = re.compile(r"(?i)(wells|plates)\s*:\s*([0-9]{1,4})")
_POSIX_CLASSES = {"[:digit:]": "0-9", "[:alpha:]": "A-Z", "[:upper:]": "A-Z", "[:alnum:]": "A-Z0-9"}


def parse_plate_configuration(rows: Rows, location: str) -> dict[str | None, WellRecords]:
    """Return the wells by plate number, or {} if `rows` is not a plate configuration.

    The only key is None if every rule applies to all plates. Later rules override earlier ones.
    """
    header_index = next(
        (
            index
            for index, row in enumerate(rows[:20])
            if {"plate", "well", "content"} <= set(map(str.casefold, row))
        ),
        0,
    )
    counts = {
        match[1].casefold(): int(match[2])
        for row in rows[:header_index]
        if (match := _COUNT_DECLARATION.fullmatch("".join(row)))
    }
    if len(counts) < 2:
        return {}
    if counts["wells"] not in PLATE_FORMATS:
        raise InputError(
            f'{location} has "Wells: {counts["wells"]}"; expected one of '
            f"{format_list(map(str, PLATE_FORMATS), len(PLATE_FORMATS))}."
        )
    row_count, column_count = PLATE_FORMATS[counts["wells"]]
    wells = [
        format_well(row + 1, column + 1)
        for row in range(row_count)
        for column in range(column_count)
    ]
    plates: dict[str, WellRecords] = {str(index + 1): {} for index in range(counts["plates"])}
    is_shared = True
    for line_number, row in enumerate(rows[header_index + 1 :], header_index + 2):
        if not any(row) or row[0].startswith("#"):
            continue
        fields = dict(zip(rows[header_index], row, strict=False))
        plate, well, content = (
            fields.pop(next((name for name in fields if name.casefold() == key), ""), "")
            for key in ("plate", "well", "content")
        )
        line = f"{location}, line {line_number:,}"
        if not (plate and well and content):
            raise InputError(f"{line} needs a Plate, a Well and a Content, separated by tabs.")
        fields.pop("", None)
        record = {"role": _get_role(content), "Content": content, **fields}
        selected_plates = _match_names(plate, list(plates), "plate", line)
        records = dict.fromkeys(_match_names(well, wells, "well", line), record)
        is_shared &= len(selected_plates) == len(plates)
        for name in selected_plates:
            plates[name] |= records
    return {
        None if is_shared else name: {well: dict(record) for well, record in records.items()}
        for name, records in plates.items()
    }


def _get_role(content: str) -> str:
    """Return a role label. In cellHTS2, any content but a sample or an empty well is a control."""
    if content.casefold() == "flagged":
        return "empty"
    return content if parse_role_label(content) else "control"


def _match_names(pattern: str, names: Sequence[str], noun: str, location: str) -> list[str]:
    """Return the `names` that `pattern` selects. As in cellHTS2, it may match a part of a name."""
    if literal := re.fullmatch(r"([A-Za-z]*)0*([1-9][0-9]*)", pattern):
        regex = f"^{literal[1]}0*{literal[2]}$"
    else:
        regex = re.sub(r"^\*", "", pattern)
        for posix_class, characters in _POSIX_CLASSES.items():
            regex = regex.replace(posix_class, characters)
    try:
        matches = list(filter(re.compile(regex, re.IGNORECASE).search, names))
    except re.error:
        raise InputError(f'{location}: "{pattern}" is not a regular expression.') from None
    if not matches:
        raise InputError(f'{location}: "{pattern}" matches none of the {len(names)} {noun}s.')
    return matches
