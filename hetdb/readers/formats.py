"""The registry of file formats, and opening a file with the reader that matches its content."""

import re
from collections.abc import Sequence
from pathlib import Path

from hetdb.errors import InputError
from hetdb.readers.arrow import ParquetFile
from hetdb.readers.cellprofiler_runs import join_run_tables
from hetdb.readers.delimited import DelimitedFile
from hetdb.readers.export import Export, NotCellsError
from hetdb.readers.fcs import FcsDataSet
from hetdb.readers.h5ad import AnnDataFile
from hetdb.readers.sqlite import SqliteTable
from hetdb.readers.workbook import WorkbookSheet

# The first reader whose `magic_pattern` matches opens a file. DelimitedFile matches any file.
READERS: list[type[Export]] = [
    ParquetFile,
    SqliteTable,
    FcsDataSet,
    AnnDataFile,
    WorkbookSheet,
    DelimitedFile,
]

_MAGIC_BYTE_COUNT = 512
_IMAGE_MAGIC_BYTES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"\x89PNG", b"\xff\xd8\xff", b"GIF8")
# A file with one of these suffixes is opened only by a reader that lists it in `suffixes`.
_IGNORED_SUFFIXES = {".html", ".xml", ".json", ".toml", ".md", ".log", ".py", ".r", ".sql", ".svg"}
_IGNORED_SUFFIXES |= {".cppipe", ".properties", ".pdf", ".duckdb", ".wal", ".yaml", ".yml", ".ini"}
_IGNORED_SUFFIXES |= {".tmp", ".part", ".partial", ".crdownload", ".bak", ".zip", ".docx", ".pptx"}


def open_file(path: Path, object_type: str | None = None) -> Sequence[Export]:
    """Return the tables in the file at `path`, or raise `NotCellsError` if it is not a table.

    CellProfiler's tables within one file are joined, to one row for each `object_type` object.
    """
    reader = _select_reader(path)
    try:
        tables = reader.open_tables(path)
    except InputError as error:
        for expected in READERS:
            # A file named as a sample's events is damaged, and is not skipped as another table.
            is_named = expected.is_single_sample and path.suffix.lower() in expected.suffixes
            if is_named and expected is not reader:
                raise InputError(
                    f"{path} is empty or damaged: it has no {expected.format_name} header. "
                    "Copy or export it again."
                ) from error
        if reader.has_unique_magic or _has_table_suffix(path):
            raise
        raise NotCellsError("not a table") from error
    return join_run_tables(tables, object_type) if reader.run_scope == "file" else tables


def _select_reader(path: Path) -> type[Export]:
    readers, suffix = READERS, path.suffix.lower()
    if suffix in _IGNORED_SUFFIXES:
        readers = [reader for reader in READERS if suffix in reader.suffixes]
    if not readers or not path.is_file():
        raise NotCellsError("not a table")
    with path.open("rb") as file:
        first_bytes = file.read(_MAGIC_BYTE_COUNT)
    if first_bytes.startswith(_IMAGE_MAGIC_BYTES):
        raise NotCellsError("an image")
    if re.match(rb"Key[,\t]Value\s", first_bytes):
        raise NotCellsError("CellProfiler's record of its pipeline")
    for reader in readers:
        if re.match(reader.magic_pattern, first_bytes):
            return reader
    raise NotCellsError("not a table")


def _has_table_suffix(path: Path) -> bool:
    """Return whether either of the last two suffixes is a reader's, as in `cells.csv.gz`."""
    return any(
        suffix.lower() in reader.suffixes for suffix in path.suffixes[-2:] for reader in READERS
    )
