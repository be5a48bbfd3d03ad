"""Recognizes CellProfiler's image and object tables, and finds the relations between them."""

import re

from hetdb.errors import InputError, format_list, format_suggestions
from hetdb.readers.column_names import OBJECT_NUMBER_SUFFIXES, normalize_column_name
from hetdb.readers.export import Export
from hetdb.readers.object_join import ObjectTable

_OBJECT_NUMBER_SUFFIX = "Number_Object_Number"
IMAGE_METADATA_PATTERN = re.compile(r"(Image_)?(Metadata|FileName|PathName)_|(Image|Table)Number$")
_PREFERRED_OBJECT_TYPES = ("cells", "cell", "nuclei", "nucleus")


def is_object_table(export: Export) -> bool:
    """Return whether `export` has CellProfiler's image number and object number columns."""
    return "ImageNumber" in export.columns and any(
        name.endswith(OBJECT_NUMBER_SUFFIXES) and "Neighbors" not in name for name in export.columns
    )


def is_image_table(export: Export) -> bool:
    """Return whether `export` is CellProfiler's table with one row per image."""
    if "ImageNumber" not in export.columns or is_object_table(export):
        return False
    name = (export.table_name or export.path.name.partition(".")[0]).casefold()
    return name.endswith("image") or any(
        column.startswith("ModuleError_") for column in export.columns
    )


def is_combined_table(export: Export) -> bool:
    """Return whether `export` has the columns of several object types side by side."""
    return len(_find_object_prefixes(export)) > 1


def build_image_table(export: Export) -> ObjectTable:
    """Return the image table, with `Image_` before each column name that is not metadata."""
    columns = {_add_object_prefix("Image", name): name for name in export.columns}
    return ObjectTable("Image", export, _get_image_key_columns(export), columns=columns)


def _get_image_key_columns(export: Export) -> list[str]:
    """Return the columns that identify an image; cytominer-database repeats image numbers."""
    return [name for name in ("TableNumber", "ImageNumber") if name in export.columns]


def _add_object_prefix(object_type: str, name: str) -> str:
    return (
        name
        if IMAGE_METADATA_PATTERN.match(name) or name.startswith(f"{object_type}_")
        else f"{object_type}_{name}"
    )


def _find_object_prefixes(export: Export) -> list[str]:
    suffix = f"_{_OBJECT_NUMBER_SUFFIX}"
    names = [name.removesuffix(suffix) for name in export.columns if name.endswith(suffix)]
    return [name for name in names if not name.startswith(("Mean_", "Median_", "StDev_"))]


def split_object_tables(name: str, export: Export) -> list[ObjectTable]:
    """Return a table for each object type in `export`; `name` is the type if no column gives it."""
    object_types = _find_object_prefixes(export)
    if len(object_types) <= 1:
        object_type = object_types[0] if object_types else name
        is_prefixed = any(column.startswith(f"{object_type}_") for column in export.columns)
        names = {
            (column if is_prefixed else _add_object_prefix(object_type, column)): column
            for column in export.columns
        }
        return [_build_object_table(object_type, export, names, is_padded=False)]
    types_by_length = sorted(object_types, key=len, reverse=True)
    names_by_type: dict[str, dict[str, str]] = {object_type: {} for object_type in object_types}
    for column in export.columns:
        matching_types = [prefix for prefix in types_by_length if column.startswith(f"{prefix}_")]
        # A column without an object prefix, such as ImageNumber, belongs to every type.
        for object_type in matching_types[:1] or object_types:
            names_by_type[object_type][column] = column
    return [
        _build_object_table(object_type, export, names, is_padded=True)
        for object_type, names in names_by_type.items()
    ]


def _build_object_table(
    object_type: str, export: Export, names: dict[str, str], is_padded: bool
) -> ObjectTable:
    """Return the table of `object_type`. `names` maps joined column names to the export's."""
    candidate_columns = (
        f"{object_type}_{_OBJECT_NUMBER_SUFFIX}",
        f"{object_type}_ObjectNumber",
        "ObjectNumber",
    )
    number_column = next((names[name] for name in candidate_columns if name in names), None)
    if number_column is None:
        number_column = next(
            column for column in export.columns if column.endswith(OBJECT_NUMBER_SUFFIXES)
        )
    parent_prefix = f"{object_type}_Parent_"
    parent_columns = {
        normalize_column_name(joined_name.removeprefix(parent_prefix)): source_name
        for joined_name, source_name in names.items()
        if joined_name.startswith(parent_prefix)
    }
    return ObjectTable(
        object_type,
        export,
        _get_image_key_columns(export),
        number_column,
        parent_columns,
        names,
        is_padded,
    )


def select_cell_table(
    tables: list[ObjectTable], requested_type: str | None, export_name: str
) -> ObjectTable:
    """Return the table of `requested_type`, or by default the cells or else the nuclei."""
    by_name = {normalize_column_name(table.name): table for table in tables}
    for name in (
        [normalize_column_name(requested_type)] if requested_type else _PREFERRED_OBJECT_TYPES
    ):
        if name in by_name:
            return by_name[name]
    if len(tables) == 1 and not requested_type:
        return tables[0]
    names = [table.name for table in tables]
    if requested_type:
        raise InputError(
            f'{export_name} has no objects "{requested_type}" (--objects). '
            + format_suggestions(requested_type, names)
        )
    raise InputError(
        f"{export_name} has the objects {format_list(names)}. "
        f"Name the cells, as --objects {names[0]}."
    )


def find_related_tables(cell_table: ObjectTable, tables: list[ObjectTable]) -> list[ObjectTable]:
    """Return the `tables` linked to the cells by parent columns or shared rows, nearest first."""
    linked_tables = [cell_table]
    for linked_table in linked_tables:
        for table in tables:
            is_linked = (
                normalize_column_name(table.name) in linked_table.parent_columns
                or normalize_column_name(linked_table.name) in table.parent_columns
            )
            if is_linked and not any(table is other for other in linked_tables):
                linked_tables.append(table)
    same_export_tables = [
        candidate
        for candidate in tables
        if candidate.export is cell_table.export
        and not any(candidate is linked for linked in linked_tables)
    ]
    return linked_tables[1:] + same_export_tables
