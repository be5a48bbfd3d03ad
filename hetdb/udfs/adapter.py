"""The `Udf` declaration, and conversions between Arrow columns and NumPy arrays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hetdb.stats.groups import BoolArray, Floats, Groups, Integers


@dataclass(frozen=True)
class Udf:
    """A SQL function whose Python `function` takes and returns Arrow arrays, an element per row.

    `parameters` maps each parameter's name to its SQL type. `description` appears in the manual's
    reference. A function whose `name` starts with an underscore is private, and is not listed
    there.
    """

    name: str
    parameters: Mapping[str, str]
    return_type: str
    description: str
    function: Callable[..., pa.Array]

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(self.parameters)})"


def to_groups(column: pa.ChunkedArray) -> Groups:
    """Return a column of lists as groups. NULL elements become NaN, and NULL lists are empty."""
    values, offsets = flatten_lists(column)
    return Groups(to_floats(values), offsets)


def flatten_lists(column: pa.ChunkedArray) -> tuple[pa.Array, Integers]:
    """Return the elements of a column of lists as one array, and the lists' offsets into it."""
    array = _combine_chunks(column)
    offsets = _view_buffer(array, 1, np.int64 if pa.types.is_large_list(array.type) else np.int32)
    offsets = offsets[array.offset : array.offset + len(array) + 1].astype(np.int64)
    return array.values[offsets[0] : offsets[-1]], offsets - offsets[0]


def to_floats(column: pa.ChunkedArray | pa.Array) -> Floats:
    """Return a column of doubles, with NaN for NULL. The result may be read-only."""
    # Reading the buffers avoids `to_numpy`, which imports pandas.
    array = _combine_chunks(column)
    span = slice(array.offset, array.offset + len(array))
    values = _view_buffer(array, 1, np.float64)[span]
    if array.null_count:
        is_valid = np.unpackbits(_view_buffer(array, 0, np.uint8), bitorder="little")[span]
        return np.where(is_valid, values, np.nan)
    return values


def to_double_array(values: Floats) -> pa.Array:
    """Return a column of doubles, with NULL for NaN and infinity."""
    values = np.ascontiguousarray(values, dtype=np.float64)
    buffers = [_pack_validity_bitmap(np.isfinite(values)), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.float64(), len(values), buffers)


def to_list_array(rows: Groups, is_valid: BoolArray | None = None) -> pa.Array:
    """Return groups as a column of lists of doubles, NULL where `is_valid` is false."""
    return _build_list_array(to_double_array(rows.values), rows.offsets, is_valid)


def to_integer_list_array(matrix: NDArray[np.int32]) -> pa.Array:
    """Return a matrix as a column of lists of integers."""
    flat_values = pa.Array.from_buffers(
        pa.int32(), matrix.size, [None, pa.py_buffer(matrix.ravel())]
    )
    return _build_list_array(flat_values, np.arange(len(matrix) + 1) * matrix.shape[1], None)


def to_struct_array(fields: Mapping[str, Floats | pa.Array]) -> pa.Array:
    """Return a column of structs; NumPy fields become doubles."""
    arrays = [
        to_double_array(field) if isinstance(field, np.ndarray) else field
        for field in fields.values()
    ]
    return pa.StructArray.from_arrays(arrays, list(fields))


def format_struct_type(*names: str) -> str:
    """Return the SQL type of a struct whose fields are all doubles."""
    return "STRUCT(" + ", ".join(f'"{name}" DOUBLE' for name in names) + ")"


def _build_list_array(
    flat_values: pa.Array, offsets: Integers, is_valid: BoolArray | None
) -> pa.Array:
    buffers = [
        None if is_valid is None else _pack_validity_bitmap(is_valid),
        pa.py_buffer(offsets.astype(np.int32)),
    ]
    return pa.Array.from_buffers(
        pa.list_(flat_values.type), len(offsets) - 1, buffers, children=[flat_values]
    )


def _pack_validity_bitmap(is_valid: BoolArray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(is_valid, bitorder="little"))


def _combine_chunks(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _view_buffer(array: pa.Array, index: int, dtype: type[np.generic]) -> np.ndarray:
    buffer = array.buffers()[index] or b""
    return np.frombuffer(buffer, dtype, count=len(buffer) // np.dtype(dtype).itemsize)
