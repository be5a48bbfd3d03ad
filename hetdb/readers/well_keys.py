"""Determines which columns, metadata or file name give each cell's well or sample."""

import re
from collections.abc import Callable

from hetdb.errors import InputError, format_list
from hetdb.readers import column_names, programs, well_labels
from hetdb.readers.column_names import normalize_column_name
from hetdb.readers.export import Export, NotCellsError
from hetdb.readers.keys import (
    KeySpec,
    find_keyword,
    find_populated_columns,
    make_constant_key,
    resolve_column,
)
from hetdb.readers.options import ReadOptions
from hetdb.readers.type_inference import is_numeric
from hetdb.readers.well_labels import WellLabel, parse_well_label
from hetdb.readers.wells import convert_index_to_well, extract_well, format_well, parse_well

_SAMPLE_COLUMN_PATTERN = re.compile(
    r"donor|dish|slide|sample|patient|image|dose|subject|mouse|tube|day|time"
)
# A column with such a name is never taken for the wells because of its values.
_ANNOTATION_COLUMN_PATTERN = re.compile(
    r"plate|barcode|compound|treatment|drug|gene|clone|batch|group|class|cluster|phase|line|source"
)
_WELL_KEYWORDS = ("wellid", "well", "wellname", "wellposition")
_MAX_INSPECTED_COLUMNS = 200


def find_well_key(export: Export, options: ReadOptions) -> KeySpec:
    """Return the well key, or raise if there is none or its well indexes need `--plate-format`."""
    if options.well_columns:
        values = [find_keyword(export, name) for name in options.well_columns]
        if all(values):
            label = "_".join(values)
            is_well = well_labels.can_be_wells(
                [label], normalize_column_name(options.well_columns[0])
            )
            return make_constant_key((is_well and parse_well(label.upper())) or label)
        selected_columns = [
            resolve_column(export, name, "--well-column") for name in options.well_columns
        ]
        return _build_explicit_well_key(export, selected_columns, options)
    candidates = find_populated_columns(export, column_names.WELL)
    for name in candidates:
        if any(map(_parse_known_well, export.read_sample(name) or ["A1"])):
            return _build_label_key(name, _parse_known_well)
    rows = find_populated_columns(export, column_names.ROW)
    columns = find_populated_columns(export, column_names.COLUMN)
    if rows and columns:
        return KeySpec((rows[0], columns[0]), format_well)
    if candidates:
        index_key = _build_well_index_key(export, candidates[0], options)
        return index_key or _build_label_key(candidates[0], _parse_known_well)
    for name in export.find_columns(["parentobjectidwell"]):  # ScanR numbers these from 0.
        if index_key := _build_well_index_key(export, name, options, first_index=0):
            return index_key
    return _infer_well_key(export)


def _build_explicit_well_key(export: Export, columns: list[str], options: ReadOptions) -> KeySpec:
    """Return the key for `--well-column`: a row and column, a well, an index or a sample name."""
    if len(columns) == 2:
        for row, column in (columns, columns[::-1]):
            is_row = normalize_column_name(row).endswith("row")
            if is_row and normalize_column_name(column).endswith(("col", "column")):
                return KeySpec((row, column), format_well)
    column, normalized_name = columns[0], normalize_column_name(columns[0])
    if len(columns) == 1 and not _SAMPLE_COLUMN_PATTERN.search(normalized_name):
        if label_key := _build_explicit_label_key(export, column):
            return label_key
        may_be_index = "well" in normalized_name or options.plate_format
        if may_be_index and (index_key := _build_well_index_key(export, column, options)):
            return index_key
    return KeySpec(tuple(columns), _build_sample_name)


def _build_explicit_label_key(export: Export, column: str) -> KeySpec | None:
    """Return the key for a `column` of wells or of images' names; None if it has other labels."""
    sample, name = list(filter(None, export.read_sample(column))), normalize_column_name(column)
    if any(map(well_labels.get_image_title, sample)):
        return _build_label_key(column, _parse_image_or_sample, f'image names in column "{column}"')
    if sample and all(_parse_known_well(label) and label[0].isdigit() for label in sample):
        # The first rows may have only "12H", which is a well beside "01A" and a time beside "3D".
        sample = list(filter(_parse_known_well, export.read_distinct_values(column)))
    if not well_labels.can_be_wells(sample, name):
        return None
    known_wells = set(sample)

    def parse_label(text: str) -> WellLabel:
        is_well = text in known_wells or well_labels.can_be_wells([text], name)
        return (is_well and _parse_known_well(text)) or WellLabel(_build_sample_name(text))

    return _build_label_key(column, parse_label)


def _parse_image_or_sample(text: str) -> WellLabel:
    """Return the well in the image's name `text`. An image without one is a sample of its own."""
    title = well_labels.get_image_title(text) or text
    return well_labels.parse_image_label(text) or WellLabel(_build_sample_name(title))


def _parse_known_well(text: str) -> WellLabel | None:
    """Parse `text` from a column of wells, in which "6h" is not a duration."""
    return parse_well_label(text) or parse_well_label(text.upper())


def _build_label_key(
    column: str, parse_label: Callable[[str], WellLabel | None], origin: str = ""
) -> KeySpec:
    def split_label(text: str) -> WellLabel:
        if label := parse_label(text):
            return label
        raise InputError(
            f'"{text[:60]}" is not a well such as A01. Correct it or, if the column names samples, '
            "give it as --well-column."
        )

    return KeySpec((column,), lambda text: split_label(text).well, origin, parse_label)


def _find_wells_by_value(export: Export) -> KeySpec | None:
    """Return the key for the one column whose values are evidently wells, whatever its name."""
    columns = [
        column
        for column in export.columns[:_MAX_INSPECTED_COLUMNS]
        if not _SAMPLE_COLUMN_PATTERN.search(name := normalize_column_name(column))
        and not _ANNOTATION_COLUMN_PATTERN.search(name)
        and all(map(parse_well_label, export.read_sample(column) or [""]))
        and well_labels.are_evidently_wells(export.read_distinct_values(column))
    ]
    if len(columns) > 1:
        raise InputError(
            f"{export.name} has wells in the columns {format_list(columns)}. "
            "Name the right one with --well-column."
        )
    if not columns:
        return None
    origin = f'column "{columns[0]}", whose values are wells'
    return _build_label_key(columns[0], parse_well_label, origin)


def _build_well_index_key(
    export: Export, column: str, options: ReadOptions, first_index: int = 1
) -> KeySpec | None:
    """Return the key for a `column` of well indexes, or None if the column is not numeric."""
    if not all(map(is_numeric, filter(None, export.read_sample(column)))):
        return None
    if not options.plate_format:
        raise InputError(
            f'{export.name}: column "{column}" numbers its wells, and well 13 is B01 of 96 but '
            "A13 of 384. Give the plate's format, as --plate-format 384."
        )
    well_count = options.plate_format

    def parse_well_index(index: str) -> str:
        return convert_index_to_well(
            int(index) + 1 - first_index if index.isdecimal() else index, well_count
        )

    return KeySpec(
        (column,),
        parse_well_index,
        f'column "{column}", counted from {first_index} along rows of {well_count}',
    )


def _infer_well_key(export: Export) -> KeySpec:
    """Return the well key of an export that has no well column, from its metadata or name."""
    if well_and_origin := export.find_well():
        return make_constant_key(*well_and_origin)
    for keyword in _WELL_KEYWORDS:
        if well := parse_well(export.metadata.get(keyword, "")):
            return make_constant_key(well)
    if sample_column := programs.detect_program(export).sample_column:
        columns = export.find_columns([normalize_column_name(sample_column)])
        return KeySpec((columns[0],), _build_sample_name, f'column "{sample_column}"')
    stem = programs.get_file_stem(export.path)
    if not export.is_in_memory and (well := extract_well(stem)):
        return make_constant_key(well, "directory name" if export.path.is_dir() else "file name")
    if export.is_single_sample:
        return make_constant_key(stem, "file name, which has no well in it")
    if key := _find_wells_by_value(export):
        return key
    label_columns = [
        name
        for name in export.columns
        if column_names.is_label_column(name) and name not in export.optional_columns
    ]
    candidates = export.find_columns(["imagenumber"]) + label_columns or export.columns
    is_cell_table = export.has_only_cells or export.find_columns(column_names.OBJECT)
    problem = "no column of wells. Name the well, dish or sample with --well-column"
    if is_cell_table or export.is_in_memory:
        raise InputError(
            f"{export.name} has {problem}. Its columns include {format_list(candidates)}."
        )
    raise NotCellsError(f"{problem}; its columns include {format_list(candidates)}")


def _build_sample_name(*values: str) -> str:
    if not all(values):
        raise InputError("the row has no well or sample. Fill it in, or delete the row.")
    return "_".join(values)
