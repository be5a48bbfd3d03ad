"""Reads the image list: a table with the paths of each field's masks and images."""

import re
from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path
from typing import Any

from hetdb.errors import InputError, format_list
from hetdb.readers.sheets import read_sheets
from hetdb.readers.wells import parse_well

_REQUIRED_COLUMNS = ("plate", "well", "field", "cell_mask")
_CHANNEL_PATTERN = re.compile(r"image[_ ](.+)", re.IGNORECASE)


def read_numbered_table(path: Path) -> tuple[list[str], dict[int, list[str]]]:
    """Return a small table's header, and its rows by line number, padded to the header's length."""
    sheet_rows = read_sheets(path)[0].rows
    lines = [(row_number, row) for row_number, row in enumerate(sheet_rows, 1) if any(row)]
    # A title, or a line such as "Date, 2024-01-05", has far fewer fields than the header.
    max_width = max((sum(map(bool, row)) for _, row in lines), default=0)
    lines = list(dropwhile(lambda line: 2 * sum(map(bool, line[1])) <= max_width, lines))
    if len(lines) < 2:
        raise InputError(f"{path.name} needs a line of column names, and at least one row.")
    (_, header), *rows = lines
    names = [name.casefold() for name in header if name]
    if duplicates := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(
            f"{path.name} has two columns named {format_list(duplicates)}. Rename one."
        )
    for line_number, row in rows:
        if any(row[len(header) :]):
            raise InputError(
                f"{path.name}, line {line_number:,} has more values than there are columns. "
                "Put double quotes around a value that contains the delimiter."
            )
    return header, {
        row_number: (row + [""] * len(header))[: len(header)] for row_number, row in rows
    }


def read_image_list(path: Path, extra_columns: Sequence[str] = ()) -> list[dict[str, Any]]:
    """Return each row's `plate`, `well`, `field`, `cell_mask`, `nucleus_mask` and `images`.

    Relative paths are resolved against the directory of `path`. Non-empty values of `extra_columns`
    are added to `images`.
    """
    header, rows = read_numbered_table(path)
    names = [name.casefold().replace(" ", "_") for name in header]
    channels = {
        index: match[1]
        for index, name in enumerate(header)
        if (match := _CHANNEL_PATTERN.fullmatch(name))
    }
    if missing := [name for name in _REQUIRED_COLUMNS if name not in names]:
        raise InputError(
            f"{path.name} has no column {format_list(missing)}; it has {format_list(header)}.\n"
            "It needs plate, well, field and cell_mask, and takes nucleus_mask and a column "
            "image_CHANNEL for each channel."
        )

    def resolve_path(text: str) -> Path:
        return path.parent / Path(text.replace("\\", "/")).expanduser()

    fields: dict[tuple[str, ...], dict[str, Any]] = {}
    for line_number, row in rows.items():
        record, location = dict(zip(names, row, strict=True)), f"{path.name}, line {line_number:,}"
        if empty_columns := [
            names[index]
            for index in (*map(names.index, _REQUIRED_COLUMNS), *channels)
            if not row[index]
        ]:
            raise InputError(
                f"{location} has no {format_list(empty_columns)}. Fill it in, or delete the line."
            )
        field = record["field"].removesuffix(".0")
        key = record["plate"], parse_well(record["well"]) or record["well"], field
        if key in fields:
            raise InputError(f"{location} repeats the field {' '.join(key)}. Give each one line.")
        images = {channel: row[index] for index, channel in channels.items()}
        images |= {name: record[name] for name in extra_columns if record.get(name)}
        nucleus_mask = record.get("nucleus_mask")
        fields[key] = dict(zip(("plate", "well", "field"), key, strict=True)) | {
            "cell_mask": resolve_path(record["cell_mask"]),
            "nucleus_mask": resolve_path(nucleus_mask) if nucleus_mask else None,
            "images": {name: resolve_path(text) for name, text in images.items()},
        }
    return list(fields.values())
