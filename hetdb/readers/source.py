"""The result of scanning one export, and access to its cells."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from hetdb.errors import InputError
from hetdb.readers.block_spool import BlockReader
from hetdb.readers.key_resolver import CellBlock, KeyResolver, LoadProblem, PlatePart


class BatchRows(NamedTuple):
    """A file's rows within a block that was parsed from several files."""

    read_batch: BlockReader
    start: int
    end: int


@dataclass(slots=True)
class Source:
    """A scanned export of cells, or a file that failed to scan, with its `problems`.

    `parts` maps each plate part to its wells. The wells are listed only if the export has a column
    in `column_names.POSSIBLE_REPEATS`.
    """

    location: str
    files: list[Path]
    name: str
    problems: list[LoadProblem] = field(default_factory=list)
    parts: dict[PlatePart, set[str]] = field(default_factory=dict)
    program: str = ""
    object_type: str = ""
    content_hash: str = ""
    position: str = ""  # The well and field, if they are constant and not in columns.
    size: int = 0
    column_count: int = 0
    acquired_at: datetime | None = None
    notes: list[str] = field(default_factory=list)
    repeat_columns: dict[str, str] = field(default_factory=dict)
    create_resolver: Callable[[], KeyResolver] | None = None
    cached_blocks: list[BlockReader] | None = None
    cached_rows: BatchRows | None = None
    read_from_batch: Callable[[], CellBlock | None] | None = None
    is_linkable: bool = False
    name_in_path: str | None = None  # The barcode that `rename_plate` replaced.

    @property
    def barcodes(self) -> set[str]:
        return {part.barcode for part in self.parts}

    @property
    def is_named_by_path(self) -> bool:
        """Whether only the file's or directory's name gives the plate. It reopens the export."""
        try:
            origin = self.create_resolver().plate.origin if self.create_resolver else ""
        except InputError, OSError:  # Reading the cells reports it.
            return False
        return origin in ("file name", "directory name")

    def rename_plate(self, barcode: str) -> None:
        """Replace the only barcode of `parts`. Pass blocks through `rename_block` afterwards."""
        (self.name_in_path,) = self.barcodes
        self.parts = {part._replace(barcode=barcode): wells for part, wells in self.parts.items()}
        self.problems = [problem._replace(barcode=None) for problem in self.problems]

    def rename_block(self, cells: CellBlock) -> CellBlock:
        """Return `cells` with the barcode that `rename_plate` has set, if any."""
        if self.name_in_path is None:
            return cells
        (barcode,) = self.barcodes
        return replace(
            cells,
            parts=[part and part._replace(barcode=barcode) for part in cells.parts],
            problems=[problem._replace(barcode=None) for problem in cells.problems],
        )

    def release_cells(self) -> None:
        """Free the cells kept in memory. A later `read_cells` reads the file again."""
        self.cached_blocks = self.cached_rows = self.read_from_batch = None

    def read_cells(self) -> Iterator[CellBlock]:
        """Yield the cells from the scan's cache, from the file's batch, or else from the file."""
        if self.cached_blocks is not None:
            yield from (read_block() for read_block in self.cached_blocks)
        elif rows := self.cached_rows:
            yield rows.read_batch().slice_rows(rows.start, rows.end)
        elif self.read_from_batch and (cells := self.read_from_batch()):
            yield cells
        elif self.create_resolver:
            resolver = self.create_resolver()
            yield from resolver.read_cells()
            self.notes += resolver.export.notes
