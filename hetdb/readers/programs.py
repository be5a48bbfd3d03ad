"""Conventions of the programs that export cells: their columns, file names and dates."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa

from hetdb.readers import column_names
from hetdb.readers.export import Export, NotCellsError
from hetdb.readers.sheets import to_text
from hetdb.readers.wells import extract_plate_prefix, extract_well, parse_well


@dataclass(frozen=True)
class Program:
    """A program that exports cells, and the conventions of its columns."""

    name: str
    # Normalized names of columns that it always writes; a space separates alternative spellings.
    signature: tuple[str, ...] = ()
    field_names: tuple[str, ...] = column_names.FIELD
    sample_column: str | None = None  # The column that names the sample, if there is no well.
    has_axis_columns: bool = False  # Whether columns named T and Z are the timepoint and plane.


_PROGRAMS = (
    Program("Columbus", ("screenname", "measurementid", "wellname")),
    Program("Harmony", ("row", "column", "objectno")),
    Program("IN Carta", ("welllabel", "fov"), has_axis_columns=True),
    Program("ScanR", ("objectid", "well", "position"), field_names=("position",)),
    Program("QuPath", ("image", "centroidxμm centroidxpx"), sample_column="Image"),
    Program(
        "QuPath",
        ("image", "objectid objecttype roi", "name class classification parent"),
        sample_column="Image",
    ),
    Program("MetaXpress", ("wellname", "siteid")),
)
_WELL_SUMMARY_PATTERN = re.compile(r" per Well$|^Number of Analyzed Fields$|^n_cells$", re.I)
_POPULATION_PATTERN = re.compile(r"Population - (.+?)(\[\d+\])?\.\w+(\.gz)?$")
_FIELD_PATTERN = re.compile(
    r"(?:(?<![a-z])(?:field|site|fov|fld)[ _-]?|(?<=[\d_ -])[fs])0*(\d+)(?![a-z\d])", re.I
)
_PLATE_PATTERN = re.compile(r"(?<![a-z])plate[ _-]?([a-z]*\d[a-z\d]*|(?-i:[A-Z])(?=_))", re.I)
DATASET_PARTITION_PATTERN = re.compile(r"(part|data|chunk)[-_.]?\d+\b.*\.parquet$|part-\d+", re.I)
_FIXED_NAME_PATTERN = re.compile(r"ParameterData_|Objects_Population|DefaultDB", re.I)
_GENERIC_NAME_PATTERN = re.compile(
    r"(single[ _-]?)?(cells?|objects?|nuclei|results?|measurements?|data|export)$", re.I
)
_SUBDIRECTORY_PATTERN = re.compile(r"Population Results|Evaluation ?\d+|analysis|output", re.I)
_DATE_FORMATS = ("%d-%b-%Y %H:%M:%S", "%d-%b-%Y", "%d-%b-%y %H:%M:%S", "%Y-%b-%d %H:%M:%S")
_HARMONY_DATE_PATTERN = re.compile(r"__(\d{4}-\d\d-\d\dT\d\d)[_ ](\d\d)[_ ](\d\d)")


def detect_program(export: Export) -> Program:
    """Return the program that wrote `export`, or a generic one named after its file format."""
    for program in _PROGRAMS:
        if all(export.find_columns(spellings.split()) for spellings in program.signature):
            return program
    return Program(export.format_name)


def reject_auxiliary_tables(export: Export) -> None:
    """Raise `NotCellsError` if `export` is a summary or index that accompanies the cell table."""
    has_objects = bool(export.find_columns(column_names.OBJECT))
    if not has_objects and any(map(_WELL_SUMMARY_PATTERN.search, export.columns)):
        raise NotCellsError("a summary of wells")
    if not has_objects and {"URL", "Channel ID"} <= set(export.columns):  # Harmony's index
        raise NotCellsError("a list of images")
    if is_class_table(export):
        raise NotCellsError("CellProfiler Analyst's classes")
    has_main_sibling = (
        re.match(r"ParameterData_(?!Main)", export.path.name)
        and export.path.with_name("ParameterData_Main.txt").exists()
    )
    if has_main_sibling or export.find_columns(["parentobjectidmo"]):
        raise NotCellsError("ScanR's wells or sub-objects, not its main objects")


def is_class_table(export: Export) -> bool:
    """Return whether `export` has only object keys and the class that a classifier assigned."""
    key_suffixes = ("TableNumber", "ImageNumber", *column_names.OBJECT_NUMBER_SUFFIXES)
    names = {name.casefold() for name in export.columns if not name.endswith(key_suffixes)}
    return "ImageNumber" in export.columns and names in ({"class"}, {"class", "class_number"})


def get_file_stem(path: Path) -> str:
    """Return the file name without its suffix, or without both suffixes if it is gzipped."""
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def infer_plate_from_path(
    path: Path, is_single_well: bool, was_discovered: bool
) -> tuple[str, str]:
    """Return the plate name that `path` gives, and its origin: the file or the directory name.

    `is_single_well` is true if the file contains one well. `was_discovered` is true if the file was
    found in a directory, and not named by the user.
    """
    stem = get_file_stem(path)
    plate_match = _PLATE_PATTERN.search(stem) if is_single_well else None
    if plate_match and not _is_well_suffix(plate_match):
        return plate_match[0], "file name"
    if is_single_well and (plate_prefix := extract_plate_prefix(stem)):
        return plate_prefix, "file name"
    has_fixed_name = _FIXED_NAME_PATTERN.match(stem) or DATASET_PARTITION_PATTERN.match(path.name)
    if not (
        is_single_well or has_fixed_name or (was_discovered and _GENERIC_NAME_PATTERN.match(stem))
    ):
        return stem, "file name"
    return infer_plate_from_directory(path.parent), "directory name"


def extract_plate(name: str) -> str:
    """Return the plate in a `name` such as "scan_plate2", or ""."""
    match = _PLATE_PATTERN.search(name)
    return match[0] if match else ""


def _is_well_suffix(plate_match: re.Match[str]) -> bool:
    """Return whether the match, as B02 in "plate_B02", is the only well in the name."""
    well = parse_well(plate_match[1])
    remainder = plate_match.string[: plate_match.start()] + plate_match.string[plate_match.end() :]
    return (
        well is not None
        and well == extract_well(plate_match.string)
        and not extract_well(remainder)
    )


def infer_plate_from_directory(directory: Path) -> str:
    """Return the name of `directory`, or of its parent if it is a program's output directory.

    A partition directory such as `plate=P1` gives P1.
    """
    if _SUBDIRECTORY_PATTERN.fullmatch(directory.name):
        directory = directory.parent
    return directory.name.rpartition("=")[2]


def extract_population(path: Path) -> str | None:
    """Return the population that Columbus and Harmony write in the file name, or None."""
    match = _POPULATION_PATTERN.search(path.name)
    return match[1] if match else None


def extract_field(name: str) -> str | None:
    """Return the field number in a `name` such as `A01_s2` or `r01c01f03`, or None."""
    return next(reversed(_FIELD_PATTERN.findall(name)), None)


def find_acquisition_time(export: Export, rows: pa.Table | None = None) -> datetime | None:
    """Return when the plate was measured, or None if `export` has no unambiguous date.

    `rows` replaces the export's own rows, for another file with the same header.
    """
    date_columns = export.find_columns(column_names.DATE)
    if rows is None:
        candidates = [value for name in date_columns for value in export.read_sample(name)[:1]]
    else:
        present_columns = (name for name in date_columns if rows.schema.get_field_index(name) >= 0)
        candidates = [to_text(rows[name][0].as_py()) for name in present_columns]
    candidates += [export.metadata[name] for name in column_names.DATE if name in export.metadata]
    candidates += [":".join(parts) for parts in _HARMONY_DATE_PATTERN.findall(export.location)]
    return next(filter(None, map(_parse_time, candidates)), None)


def _parse_time(text: str) -> datetime | None:
    for date_format in (None, *_DATE_FORMATS):
        try:
            time = (
                datetime.strptime(text.strip(), date_format)
                if date_format
                else datetime.fromisoformat(text)
            )
        except ValueError:
            continue
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    return None
