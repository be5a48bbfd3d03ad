"""Reads the tables of a SQLite file."""

import re
import sqlite3
import struct
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hetdb.errors import InputError
from hetdb.preloading import wait_for_preloading
from hetdb.readers.export import Block, Export, compute_block_rows
from hetdb.readers.sheets import to_text
from hetdb.readers.type_inference import TypeInference

_TEXT_TYPES = ("CHAR", "TEXT", "CLOB", "DATE", "TIME")
_ROWID_NAMES = ("_rowid_", "rowid", "oid")
# The primary key of a WITHOUT ROWID table. Any other table has no rows here.
_STORAGE_KEY_SQL = "select name, coll, `desc` from pragma_index_xinfo(?) where key order by seqno"
_MAX_NARROW_TABLE_COLUMNS = 100
# Until a process has read this much, starting Numba takes longer than it saves.
MIN_COMPILED_READ_BYTES = 30_000_000

# An array of shape (columns, rows), and the indexes of the columns that contained text.
type NumericBlock = tuple[NDArray[np.float64], set[int]]


class SqliteTable(Export):
    """One table, read in storage order. `types` maps each column to its declared type."""

    format_name = "SQLite"
    suffixes = (".sqlite", ".db")
    magic_pattern = b"SQLite format 3\0"
    run_scope = "file"

    # The bytes of numbers that this process has fetched without the compiled reader.
    fetched_bytes: ClassVar[int] = 0

    def __init__(self, path: Path, table: str, types: dict[str, str]) -> None:
        super().__init__(path, types, table)
        self._stored_names = dict(zip(self.columns, types, strict=True))
        self.is_slow_to_scan = len(types) <= _MAX_NARROW_TABLE_COLUMNS
        self._text_columns = {
            name
            for name, declared_type in zip(self.columns, types.values(), strict=True)
            if any(type_keyword in declared_type.upper() for type_keyword in _TEXT_TYPES)
        }

    @classmethod
    def open_tables(cls, path: Path) -> Sequence[Export]:
        """Return the user tables that have a column other than a BLOB, without reading rows."""
        with _open_connection(path) as con:
            names = con.execute("select name from sqlite_master where type = 'table' order by name")
            query = "select name, type from pragma_table_info(?) where type not like '%blob'"
            return [
                cls(path, name, types)
                for (name,) in names.fetchall()
                if not name.startswith("sqlite_") and (types := dict(con.execute(query, [name])))
            ]

    def read_blocks(
        self, columns: Sequence[str], text_columns: Collection[str] = ()
    ) -> Iterator[Block]:
        string_columns = [
            name for name in columns if name in self._text_columns or name in text_columns
        ]
        # With the last column first, SQLite reads a long row's header once, not for each column.
        numeric_names = set(columns).difference(string_columns)
        numeric_columns = [name for name in reversed(self.columns) if name in numeric_names]
        first_row, inference = 0, TypeInference(text_columns, self.notes)
        with _open_connection(self.path) as con:
            # Numbers and text come from separate cursors. Their rows correspond because each query
            # is ordered by the table's unique key, and the file is unchanged between them.
            data_version = con.execute("pragma data_version").fetchall()
            text_cursor = con.execute(self._build_query(string_columns))
            for values, text_indexes in self._read_numeric_blocks(
                con, numeric_columns, compute_block_rows(columns)
            ):
                row_count = values.shape[1]
                arrays = {
                    column: pa.array(column_values, from_pandas=True)
                    for column, column_values in zip(numeric_columns, values, strict=False)
                }
                if string_columns:
                    if len(text_rows := text_cursor.fetchmany(row_count)) < row_count:
                        break
                    arrays |= _build_text_arrays(string_columns, text_rows)
                if mixed_columns := [numeric_columns[position] for position in text_indexes]:
                    mixed_cursor = con.execute(
                        f"{self._build_query(mixed_columns)} limit {row_count} offset {first_row}"
                    )
                    arrays |= _build_text_arrays(mixed_columns, mixed_cursor.fetchall())
                yield inference.convert_block(
                    pa.table(arrays).select(columns), self.make_row_locator(first_row)
                )
                first_row += row_count
            text_cursor.close()
            if con.execute("pragma data_version").fetchall() != data_version:
                raise InputError(f"{self.name} changed while it was being read. Load it again.")

    def _build_query(self, columns: Sequence[str]) -> str:
        selected = ", ".join(_quote_identifier(self._stored_names[name]) for name in columns) or "0"
        return f"select {selected} from {_quote_identifier(self.table_name)} {self._order_clause}"

    @cached_property
    def _order_clause(self) -> str:
        """The `order by` of the table's storage key, which is unique and needs no sorting."""
        with _open_connection(self.path) as con:
            key_columns = con.execute(_STORAGE_KEY_SQL, [self.table_name]).fetchall()
        terms = [
            f"{_quote_identifier(name)} collate {_quote_identifier(collation)}{' desc' * is_desc}"
            for name, collation, is_desc in key_columns
        ]
        column_names = {name.lower() for name in self._stored_names.values()}
        terms = terms or [name for name in _ROWID_NAMES if name not in column_names][:1]
        # If columns shadow every name of the rowid, a scan without an index still follows it.
        return f"order by {', '.join(terms)}" if terms else "not indexed"

    def _read_numeric_blocks(
        self, con: sqlite3.Connection, columns: list[str], block_rows: int
    ) -> Iterator[NumericBlock]:
        query, column_count = self._build_query(columns), len(columns) or 1
        byte_count = self.estimate_size() * column_count / len(self.columns)
        if SqliteTable.fetched_bytes + byte_count > MIN_COMPILED_READ_BYTES:
            wait_for_preloading()  # Numba imports SciPy.
            from hetdb.readers import sqlite_numbers

            if sqlite_numbers.load_sqlite_api():
                return sqlite_numbers.read_numeric_blocks(
                    _build_read_only_uri(self.path), query, column_count, block_rows
                )
        return _fetch_numeric_blocks(con.execute(query), column_count, block_rows)


def _fetch_numeric_blocks(
    cursor: sqlite3.Cursor, column_count: int, block_rows: int
) -> Iterator[NumericBlock]:
    pack = struct.Struct(f"{column_count}d").pack
    while True:
        packed, text_indexes = bytearray(), set[int]()
        for row in islice(cursor, block_rows):
            try:
                packed += pack(*row)
            except struct.error:  # A numeric SQLite column may contain NULL and text.
                non_numeric = {i for i, value in enumerate(row) if type(value) not in (float, int)}
                text_indexes |= {i for i in non_numeric if row[i] not in (None, "nan")}
                packed += pack(
                    *(np.nan if i in non_numeric else value for i, value in enumerate(row))
                )
        if not packed:
            return
        SqliteTable.fetched_bytes += len(packed)
        yield np.frombuffer(packed).reshape(-1, column_count).T.copy(), text_indexes


def _build_text_arrays(names: list[str], rows: list[tuple[object, ...]]) -> dict[str, pa.Array]:
    arrays = {}
    for name, values in zip(names, zip(*rows, strict=True), strict=False):
        text_by_value = {value: to_text(value) for value in set(values)}
        arrays[name] = pa.array(map(text_by_value.get, values), pa.string())
    return arrays


def _build_read_only_uri(path: Path) -> str:
    # SQLite rejects the host in file://server/share, and takes a Windows share as part of the path.
    return re.sub(r"^file://(?!/)", "file:////", path.absolute().as_uri()) + "?mode=ro"


@contextmanager
def _open_connection(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(
            sqlite3.connect(_build_read_only_uri(path), uri=True, check_same_thread=False)
        ) as con:
            yield con
    except sqlite3.Error as error:
        raise InputError(
            f"{path} is truncated, damaged or still being written ({error}). "
            "Copy or export it again."
        ) from error


def _quote_identifier(name: str) -> str:
    """Quote `name` with backticks, since SQLite reads an unknown "name" as a string literal."""
    return "`" + name.replace("`", "``") + "`"
