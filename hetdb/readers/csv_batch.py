"""Parses many small text files with the same header together, for exports of one file per well.

Detecting a header and its keys takes longer than parsing a few hundred rows. So the first file is
read normally, and the matching files are concatenated and parsed once. If the batch has any
problem, the caller reads each file separately.
"""

import hashlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hetdb.errors import InputError
from hetdb.readers import column_names
from hetdb.readers.delimited import DelimitedFile
from hetdb.readers.export import BLOCK_BYTES
from hetdb.readers.key_resolver import CellBlock, KeyResolver
from hetdb.readers.programs import extract_population

MAX_BATCHED_FILE_BYTES = 400_000
MAX_CACHED_BATCHES = 2


class BatchedFile(NamedTuple):
    """A file whose rows are those from `start` to `end` of `cells`, which its batch shares."""

    path: Path
    content_hash: str
    size: int
    cells: CellBlock
    start: int
    end: int


def read_csv_batch(resolver: KeyResolver, paths: Sequence[Path]) -> list[BatchedFile]:
    """Return the cells of those `paths` that have the same header as `resolver.export`.

    A batch ends at `BLOCK_BYTES`. Return an empty list if the export cannot be batched, or if any
    row is invalid.
    """
    export = resolver.export
    if not (isinstance(export, DelimitedFile) and _is_batchable(resolver, export)):
        return []
    header = export.path.read_bytes().partition(b"\n")[0] + b"\n"
    batch_key = _get_batch_key(export.path)
    contents, byte_count = {}, 0
    for path in paths:
        if byte_count < BLOCK_BYTES and _get_batch_key(path) == batch_key:
            contents[path] = _read_matching_content(path, header)
            byte_count += len(contents[path])
    bodies = {path: content[len(header) :] for path, content in contents.items() if content}
    if not bodies:
        return []
    try:
        cells = resolver.resolve_block(
            export.parse_rows(b"".join(bodies.values()), resolver.columns, resolver.text_columns)
        )
    except InputError:
        return []
    row_offsets = np.cumsum([body.count(b"\n") for body in bodies.values()]).tolist()
    has_same_schema = (
        cells.measurements.schema == next(resolver.read_cells(), cells).measurements.schema
    )
    if cells.problems or not has_same_schema or len(cells.part_codes) != row_offsets[-1]:
        return []
    return [
        BatchedFile(
            path,
            hashlib.sha256(contents[path]).hexdigest(),
            len(contents[path]),
            cells,
            start,
            end,
        )
        for path, start, end in zip(bodies, [0, *row_offsets], row_offsets, strict=False)
    ]


class CsvBatchCache:
    """The most recently parsed batches of one load, for files whose cells the scan did not keep.

    The sources that read from the cache are its only owners, so it is freed with them.
    """

    def __init__(self) -> None:
        self._read_batch = lru_cache(maxsize=MAX_CACHED_BATCHES)(_read_cells_by_path)

    def read_cells(
        self, create_resolver: Callable[[], KeyResolver], paths: tuple[Path, ...], path: Path
    ) -> CellBlock | None:
        """Return the cells of `path`, parsing its batch `paths` again unless that is cached.

        Return None if the file can no longer be read as part of the batch.
        """
        return self._read_batch(create_resolver, paths).get(path)


def _read_cells_by_path(
    create_resolver: Callable[[], KeyResolver], paths: tuple[Path, ...]
) -> dict[Path, CellBlock]:
    try:
        return {
            file.path: file.cells.slice_rows(file.start, file.end)
            for file in read_csv_batch(create_resolver(), paths)
        }
    except InputError, OSError:
        return {}


def _is_batchable(resolver: KeyResolver, export: DelimitedFile) -> bool:
    keys = (resolver.plate, resolver.well, resolver.field)
    return (
        export.header.first_row == 1
        and all(key.columns for key in keys)
        and not resolver.has_possible_repeats
        and not resolver.cell_filter
        and bool(export.find_columns(column_names.OBJECT))
    )


def _get_batch_key(path: Path) -> tuple[object, ...]:
    return path.parts[:-1], path.suffix, extract_population(path)


def _read_matching_content(path: Path, header: bytes) -> bytes:
    """Return the bytes of a small file with `header` and complete ASCII rows; otherwise b""."""
    try:
        content = path.read_bytes() if 0 < path.stat().st_size <= MAX_BATCHED_FILE_BYTES else b""
    except OSError:
        return b""
    body = content[len(header) :]
    is_plain = body.endswith(b"\n") and body.isascii() and b"\0" not in body
    return content if is_plain and content.startswith(header) else b""
