"""The base class of every reader: an export's columns, and its rows in blocks."""

import hashlib
import unicodedata
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import ClassVar, Literal

import pyarrow as pa

from hetdb.errors import InputError
from hetdb.readers.column_names import normalize_column_name
from hetdb.readers.sheets import to_text

MAX_COLUMNS = 20_000
BLOCK_BYTES = 8_000_000
SAMPLE_ROWS = 20
_MAX_FAULTS = 1_000


class NotCellsError(InputError):
    """A valid file that contains something other than cells. The message says what."""


@dataclass(frozen=True)
class Fault:
    """A row that cannot be loaded. `values` has the row's fields that are still reliable."""

    message: str
    values: Mapping[str, object] = field(default_factory=dict)


@dataclass
class Block:
    """Consecutive rows, in columns of type double, string or null.

    `locate_row(i)` returns the file and line of row i, for error messages.
    """

    table: pa.Table
    locate_row: Callable[[int], str]
    faults: list[Fault] = field(default_factory=list)


class Export(ABC):
    """One table of cells: a file, a sheet, or several joined tables.

    A subclass reads one format. It declares the format's traits in the class attributes below, and
    `formats.READERS` registers it. No other module tests which format an export has.
    """

    # Stored as the source's program, unless the columns identify one (`programs.detect_program`).
    format_name: ClassVar[str] = "table"
    # The format's file name extensions, in lower case.
    suffixes: ClassVar[tuple[str, ...]] = ()
    # The bytes that a file starts with, as a regular expression.
    magic_pattern: ClassVar[bytes] = b""
    # False if other kinds of file match `magic_pattern` too, as any zip archive matches xlsx.
    # A file that fails to open is then an error only if it has the suffix of a table.
    has_unique_magic: ClassVar[bool] = True
    # Every row is a cell, so the table is never skipped as a plate map or a summary.
    has_only_cells: ClassVar[bool] = False
    # A file is one acquisition of one sample. It has no fields, a column such as Time does not
    # split it, and its file name names the sample if nothing gives a well.
    is_single_sample: ClassVar[bool] = False
    # `--link` can query the file where it is, without copying its cells.
    is_linkable: ClassVar[bool] = False
    # Where the other tables of a CellProfiler run are; None if CellProfiler has no such export.
    run_scope: ClassVar[Literal["file", "directory"] | None] = None

    # Reading the key columns takes much of the time of reading all, so the scan keeps the cells.
    is_slow_to_scan = False
    object_type = ""  # The object that a row describes, if the export has several object types.
    head_rows: Sequence[list[str]] = ()  # The first rows of a text file or sheet, with its header.

    def __init__(self, path: Path, columns: Iterable[str] = (), table_name: str = "") -> None:
        self.path = path
        self.table_name = table_name  # The sheet or table, if the file has several.
        self.files = [path]
        self.has_sibling_sheets = False  # Whether other tables of the file contain cells too.
        self.columns = deduplicate_column_names(columns)
        self.metadata: dict[str, str] = {}  # Preamble or keyword values, by normalized name.
        self.notes: list[str] = []  # Messages for the user about how the table was read.
        self.optional_columns: set[str] = set()  # Loaded only if `--features` matches them.

    @classmethod
    def open_tables(cls, path: Path) -> Sequence[Export]:
        """Return the tables in the file at `path`. Override it if a file can have several."""
        return [cls(path)]

    @property
    def is_in_memory(self) -> bool:
        return not self.files

    @property
    def location(self) -> str:
        """The export's identifier, which stays the same when its content changes."""
        return str(self.path)

    @property
    def name(self) -> str:
        return f'{self.location}, "{self.table_name}"' if self.table_name else self.location

    def find_columns(self, normalized_names: Iterable[str]) -> list[str]:
        """Return the columns that have one of `normalized_names`, in the order of those names."""
        index = self._columns_by_normalized_name
        return [column for name in normalized_names for column in index.get(name, ())]

    @cached_property
    def _columns_by_normalized_name(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for column in self.columns:
            index.setdefault(normalize_column_name(column), []).append(column)
        return index

    def find_well(self) -> tuple[str, str] | None:
        """Return the well of all rows and its origin, if the format has its own rules for it."""
        return None

    def find_plate(self, was_discovered: bool) -> tuple[str, str] | None:
        """Return the plate of all rows and its origin, if the format has its own rules for it.

        `was_discovered` is true if the file was found in a directory, and not named by the user.
        """
        return None

    @abstractmethod
    def read_blocks(
        self, columns: Sequence[str], text_columns: Collection[str] = ()
    ) -> Iterator[Block]:
        """Yield all rows of `columns`, in order. `text_columns` are not parsed as numbers."""

    def read_sample(self, column: str) -> list[str]:
        """Return the first `SAMPLE_ROWS` values of `column`, as text."""
        for block in self.read_blocks([column], [column]):
            if block.table.num_rows:
                return [to_text(value) for value in block.table[0][:SAMPLE_ROWS].to_pylist()]
        return []

    def read_distinct_values(self, column: str) -> set[str]:
        """Return the distinct non-blank values in all rows of `column`, as text."""
        blocks = self.read_blocks([column], [column])
        values = (value for block in blocks for value in block.table[0].unique().to_pylist())
        return set(map(to_text, values)) - {""}

    def get_opener(self) -> Callable[[], Export]:
        """Return a function that reopens the export.

        A reader with a large header overrides this so that the function does not reference `self`:
        the headers of all files in a directory may not fit in memory together.
        """
        return lambda: self

    def estimate_size(self) -> int:
        """Return the approximate size of the rows in memory, in bytes."""
        return sum(file.stat().st_size for file in self.files)

    def compute_content_hash(self) -> str:
        digest = hashlib.sha256(self.table_name.encode())
        for path in self.files:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()

    def start_content_hash(self) -> Callable[[], str]:
        """Return a function that gives `compute_content_hash()` after the rows have been read.

        The hash must not be of a later version of the file than those rows. A reader overrides this
        to hash the bytes while it parses them.
        """
        content_hash = self.compute_content_hash()
        return lambda: content_hash

    def make_row_locator(self, first_row: int) -> Callable[[int], str]:
        """Return `Block.locate_row` for a block that starts at the 0-based `first_row`."""
        return lambda row: f"{self.name}, row {first_row + row + 1:,}"


def deduplicate_column_names(names: Iterable[str]) -> list[str]:
    """Return unique `names`: collapse spaces, and add the position to blank or repeated ones."""
    distinct: dict[str, None] = {}
    for position, name in enumerate(names, start=1):
        normalized = " ".join(unicodedata.normalize("NFC", name).replace("\0", "").split())
        base_name = candidate = normalized or f"column_{position}"
        if candidate in distinct:
            candidate = f"{base_name}_{position}"
        while candidate in distinct:
            candidate += "_"
        distinct[candidate] = None
    return list(distinct)


def collect_faults(faults: Iterable[Fault]) -> list[Fault]:
    """Return `faults` as a list. At `_MAX_FAULTS`, reject the whole file by raising the first."""
    collected = list(islice(faults, _MAX_FAULTS))
    if len(collected) == _MAX_FAULTS:
        raise InputError(collected[0].message)
    return collected


def compute_block_rows(columns: Sequence[str]) -> int:
    """Return the number of rows of `columns`, as doubles, that fit in `BLOCK_BYTES`."""
    return max(1_000, BLOCK_BYTES // (8 * len(columns) or 8))


def build_text_table(
    rows: Sequence[Sequence[str]], names: list[str], selected_columns: Sequence[str]
) -> pa.Table:
    """Return `selected_columns` as strings, from `rows` whose fields are called `names`."""
    indexes = {name: index for index, name in enumerate(names)}
    return pa.table(
        {
            name: pa.array([row[indexes[name]] for row in rows], pa.string())
            for name in selected_columns
        }
    )


def prefetch_items[Item](items: Iterator[Item], depth: int = 1) -> Iterator[Item]:
    """Yield `items`, producing the next `depth` in a background thread while the caller works."""
    with ThreadPoolExecutor(1) as pool:
        futures = deque(pool.submit(next, items, None) for _ in range(depth))
        while (item := futures.popleft().result()) is not None:
            futures.append(pool.submit(next, items, None))
            yield item
