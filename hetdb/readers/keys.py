"""Determines which columns, metadata or file names give each cell's plate, field and repeats."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from hetdb.errors import InputError, format_suggestions
from hetdb.readers import column_names, programs
from hetdb.readers.column_names import normalize_column_name
from hetdb.readers.export import Export
from hetdb.readers.label_encoding import normalize_label
from hetdb.readers.options import ReadOptions
from hetdb.readers.type_inference import MISSING_VALUE_TOKENS
from hetdb.readers.well_labels import WellLabel
from hetdb.readers.wells import extract_well

_CYTOMETRY_COLUMNS = ("fsca", "fsch", "ssca", "eventlength")
_PLATE_KEYWORDS = ("platename", "platebarcode", "barcode", "plate", "plateid")


@dataclass(frozen=True)
class KeySpec:
    """How to compute one key of a cell: call `parse_label` with the row's values of `columns`."""

    columns: tuple[str, ...]
    parse_label: Callable[..., Any]
    origin: str = ""  # Where the key was found, for the load report; empty if it is obvious.
    # For a column of wells, the parser of a label that may also have a field and a remainder.
    split_label: Callable[[str], WellLabel | None] | None = None


def make_constant_key(value: str | None, origin: str = "") -> KeySpec:
    label = value and normalize_label(value)
    return KeySpec((), lambda: label, origin)


def find_keyword(export: Export, requested: str) -> str:
    """Return the metadata value called `requested`; "" if there is none, or a column is."""
    name = normalize_column_name(requested)
    return "" if export.find_columns([name]) else export.metadata.get(name, "")


def _build_label_part_key(
    well: KeySpec, get_part: Callable[[WellLabel], str | None], origin: str = ""
) -> KeySpec:
    """Return the key that `get_part` takes from the labels in the column of `well`."""

    def parse_part(text: str) -> str | None:
        label = well.split_label(text) if well.split_label else None
        return get_part(label) if label else None

    return KeySpec(well.columns, parse_part, origin)


def _is_in_sample(export: Export, key: KeySpec) -> bool:
    return len(key.columns) == 1 and any(map(key.parse_label, export.read_sample(key.columns[0])))


def resolve_column(export: Export, requested: str, flag: str) -> str:
    """Return the column that matches `requested`, ignoring case and a `Metadata_` prefix."""
    for name in (requested, *export.find_columns([normalize_column_name(requested)])):
        if name in export.columns:
            return name
    suggestions = format_suggestions(requested, export.columns)
    raise InputError(f'{export.name} has no column "{requested}" ({flag}). {suggestions}')


def find_populated_columns(export: Export, normalized_names: Sequence[str]) -> list[str]:
    """Return the columns with one of `normalized_names`, except those whose sample is blank."""
    return [
        name
        for name in export.find_columns(normalized_names)
        if not (sample := export.read_sample(name))
        or any(value.lower() not in MISSING_VALUE_TOKENS for value in sample)
    ]


def _validate_plate_name(text: str) -> str:
    if not text:
        raise InputError("the row has no plate. Fill it in, or name the plate with --plate.")
    if re.fullmatch(r"\d[.,]\d+E\+\d+", text):
        raise InputError(
            f'a spreadsheet has rounded the barcode to "{text}", which several plates may share. '
            "Load the file as it was exported, or name the plate with --plate."
        )
    return text


def find_plate_key(
    export: Export, options: ReadOptions, well: KeySpec, was_discovered: bool
) -> KeySpec:
    """Return the plate key, from the first of: an option, a column, the metadata, the path.

    `was_discovered` is true if the file was found in a directory, and not named by the user.
    """
    if options.plate:
        return make_constant_key(options.plate.strip())
    if options.plate_column:
        if value := find_keyword(export, options.plate_column):
            return make_constant_key(value)
        return KeySpec(
            (resolve_column(export, options.plate_column, "--plate-column"),), _validate_plate_name
        )
    columns = [
        name
        for name in find_populated_columns(export, column_names.PLATE)
        if name not in well.columns
    ]
    metadata_values = [export.metadata[name] for name in _PLATE_KEYWORDS if name in export.metadata]
    if columns and not (
        metadata_values and normalize_column_name(columns[0]) in ("plateid", "barcode")
    ):
        is_standard_name = normalize_column_name(columns[0]) in ("plate", "platename")
        origin = "" if is_standard_name else f'column "{columns[0]}"'
        return KeySpec((columns[0],), _validate_plate_name, origin)
    if plate_and_origin := export.find_plate(was_discovered):
        return make_constant_key(*plate_and_origin)
    if metadata_values:
        return make_constant_key(metadata_values[0], "preamble")
    label_key = _build_label_part_key(well, lambda label: programs.extract_plate(label.remainder))
    if _is_in_sample(export, label_key):
        return KeySpec(
            well.columns,
            lambda text: _validate_plate_name(label_key.parse_label(text)),
            f'column "{well.columns[0]}"',
        )
    if export.is_in_memory:
        raise InputError(f"{export.name} has no plate column. Name its plate with plate=.")
    if export.path.is_dir():
        directory = export.path.parent if extract_well(export.path.name) else export.path
        return make_constant_key(programs.infer_plate_from_directory(directory), "directory name")
    if export.has_sibling_sheets:
        return make_constant_key(export.table_name, "sheet name")
    return make_constant_key(
        *programs.infer_plate_from_path(
            export.path, _is_single_well_file(export, well), was_discovered
        )
    )


def _is_single_well_file(export: Export, well: KeySpec) -> bool:
    """Return whether the well is constant, or the sampled rows have the well in the file name."""
    well_from_name = extract_well(programs.get_file_stem(export.path))
    if not well.columns or not well_from_name:
        return not well.columns
    try:
        return all(
            well.parse_label(*row) == well_from_name
            for row in zip(*map(export.read_sample, well.columns), strict=True)
        )
    except InputError:
        return False


def find_field_key(export: Export, well: KeySpec) -> KeySpec:
    """Return the field key. Its label is None if the export has no fields."""
    field_names = programs.detect_program(export).field_names
    if columns := find_populated_columns(export, field_names):
        return KeySpec((columns[0],), lambda text: text.removesuffix(".0") or None)
    if _is_in_sample(export, label_key := _build_label_part_key(well, lambda label: label.field)):
        return label_key
    if export.is_in_memory or export.is_single_sample or not _is_single_well_file(export, well):
        return make_constant_key(None)
    return make_constant_key(programs.extract_field(programs.get_file_stem(export.path)))


def find_remainder_key(export: Export, options: ReadOptions, well: KeySpec) -> dict[str, KeySpec]:
    """Return the repeat key for what the wells' labels have besides well and field, if anything.

    It keeps apart the planes, channels or plates that one column names, as in r01c01f01p02.
    """
    key = _build_label_part_key(well, lambda label: label.remainder)
    pooled_columns = export.find_columns(map(normalize_column_name, options.pool))
    is_used = _is_in_sample(export, key) and key.columns[0] not in pooled_columns
    return {"image ": key} if is_used else {}


def find_repeat_keys(
    export: Export, options: ReadOptions, used_columns: Sequence[str]
) -> dict[str, KeySpec]:
    """Return the keys of the timepoint, plane and other repeats, by prefix in the plate's name.

    `used_columns` already give the plate or the well. Repeats in `options.pool` are omitted.
    """
    pooled = {normalize_column_name(name) for name in options.pool}
    names_by_kind = dict(column_names.REPEATS)
    for axis in "tz":
        # In most programs a bare T or Z is a cell's coordinate, but Metadata_Z is a plane.
        columns = export.find_columns([axis])
        if columns and (len(columns[0]) > 1 or programs.detect_program(export).has_axis_columns):
            names_by_kind[axis] += (axis,)
    # In cytometry data, Time is the time of each event and not a timepoint.
    is_single_acquisition = export.is_single_sample or export.find_columns(_CYTOMETRY_COLUMNS)
    if not is_single_acquisition and not export.find_columns(names_by_kind["t"]):
        names_by_kind |= column_names.POSSIBLE_REPEATS
    if options.plate:
        names_by_kind["plate "] = column_names.PLATE
    repeats = {}
    for repeat_kind, normalized_names in names_by_kind.items():
        if pooled.intersection(normalized_names):
            continue
        if columns := [
            name for name in export.find_columns(normalized_names) if name not in used_columns
        ]:
            repeats[repeat_kind] = KeySpec((columns[0],), lambda text: text.removesuffix(".0"))
        elif value := _infer_repeat_value(export, repeat_kind, normalized_names):
            repeats[repeat_kind] = make_constant_key(value)
    return repeats


def _infer_repeat_value(
    export: Export, repeat_kind: str, normalized_names: Sequence[str]
) -> str | None:
    metadata_values = (
        export.metadata[name] for name in normalized_names if name in export.metadata
    )
    if repeat_kind in column_names.REPEATS and (value := next(metadata_values, None)):
        return re.sub(rf"(?i)^{repeat_kind.strip()}[ -]*", "", value)
    return programs.extract_population(export.path) if repeat_kind == "population " else None
