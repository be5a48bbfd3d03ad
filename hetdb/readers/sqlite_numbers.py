"""Reads a large SQLite table's numbers without creating a Python object for each.

A compiled loop calls the SQLite library that `sqlite3` has loaded. It releases the GIL, so tables
are read while DuckDB writes.
"""

import _sqlite3
import ctypes
import sqlite3
import threading
from collections.abc import Callable, Iterator
from ctypes import c_char_p, c_double, c_int, c_void_p
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hetdb.stats.jit import compile_kernel

_OK, _ROW, _DONE = sqlite3.SQLITE_OK, sqlite3.SQLITE_ROW, sqlite3.SQLITE_DONE
_FLOAT, _NULL = 2, 5  # SQLite's type codes; an integer is 1.
_READ_ONLY_URI_NO_MUTEX = 0x1 | 0x40 | 0x8000
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "step": (c_int, c_void_p),
    "column_type": (c_int, c_void_p, c_int),
    "column_double": (c_double, c_void_p, c_int),
    "column_text": (c_void_p, c_void_p, c_int),
    "stricmp": (c_int, c_void_p, c_void_p),
    "open_v2": (c_int, c_char_p, c_void_p, c_int, c_char_p),
    "prepare_v2": (c_int, c_void_p, c_char_p, c_int, c_void_p, c_void_p),
    "errmsg": (c_char_p, c_void_p),
    "finalize": (c_int, c_void_p),
    "close": (c_int, c_void_p),
}
_NAN_TEXT = ctypes.create_string_buffer(b"nan")
# SQLite locks globally to allocate each value of a long row, so two threads are slower than one.
_READ_LOCK = threading.Lock()


@cache
def load_sqlite_api() -> dict[str, Any] | None:
    """Return SQLite's C functions by name, or None if this Python build does not export them."""
    try:
        library = ctypes.CDLL(getattr(_sqlite3, "__file__", None))
        return {
            name: ctypes.CFUNCTYPE(*types)((f"sqlite3_{name}", library))
            for name, types in _SIGNATURES.items()
        }
    except OSError, AttributeError, TypeError:
        return None


def read_numeric_blocks(
    uri: str, query: str, column_count: int, block_rows: int
) -> Iterator[tuple[NDArray[np.float64], set[int]]]:
    """Yield the result of `query` in blocks, each with the indexes of columns that had text.

    A block has the shape (`column_count`, at most `block_rows`). NULL and text become NaN.
    """
    api, con, statement = load_sqlite_api() or {}, c_void_p(), c_void_p()
    row_functions = api["step"], api["column_type"], api["column_double"], api["column_text"]
    try:
        status = api["open_v2"](uri.encode(), ctypes.byref(con), _READ_ONLY_URI_NO_MUTEX, None)
        if status == _OK:
            status = api["prepare_v2"](con, query.encode(), -1, ctypes.byref(statement), None)
        while status in (_OK, _ROW):
            values = np.empty((column_count, block_rows))
            has_text = np.zeros(column_count, np.bool_)
            nan_pointer = ctypes.addressof(_NAN_TEXT)
            with _READ_LOCK:
                status, row_count = _fill_block(
                    *row_functions,
                    api["stricmp"],
                    statement.value or 0,
                    nan_pointer,
                    values,
                    has_text,
                )
            if row_count:
                yield values[:, :row_count], set(np.flatnonzero(has_text).tolist())
        if status != _DONE:
            raise sqlite3.DatabaseError(api["errmsg"](con).decode(errors="replace"))
    finally:
        api["finalize"](statement)
        api["close"](con)


@compile_kernel
def _fill_block(
    step: Callable[..., int],
    column_type: Callable[..., int],
    column_double: Callable[..., float],
    column_text: Callable[..., int],
    stricmp: Callable[..., int],
    statement: int,
    nan_pointer: int,
    values: NDArray[np.float64],
    has_text: NDArray[np.bool_],
) -> tuple[int, int]:
    """Fill `values` row by row; return SQLite's last status and the number of rows."""
    for row in range(values.shape[1]):
        status = step(statement)
        if status != _ROW:
            return status, row
        for column in range(values.shape[0]):
            value_type = column_type(statement, column)
            values[column, row] = (
                column_double(statement, column) if value_type <= _FLOAT else np.nan
            )
            if _FLOAT < value_type < _NULL and stricmp(column_text(statement, column), nan_pointer):
                has_text[column] = True
    return _ROW, values.shape[1]
