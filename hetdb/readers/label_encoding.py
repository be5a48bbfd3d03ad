"""Dictionary encoding of key columns, so that each distinct value is parsed only once."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hetdb.readers.sheets import to_text

type Codes = NDArray[np.int32]


def normalize_label(text: str) -> str:
    """Return `text` in Unicode's composed form. macOS writes "é" as an "e" and an accent."""
    return unicodedata.normalize("NFC", text)


def normalize_text_columns(table: pa.Table) -> pa.Table:
    """Return `table` with `normalize_label` applied to its string columns."""
    for index, data_type in enumerate(table.schema.types):
        if data_type == pa.string() and pc.all(pc.string_is_ascii(table[index])).as_py() is False:
            encoded = table[index].combine_chunks().dictionary_encode()
            labels = pa.array(map(normalize_label, encoded.dictionary.to_pylist()), pa.string())
            table = table.set_column(index, table.field(index), labels.take(encoded.indices))
    return table


def encode_labels(table: pa.Table, columns: Sequence[str]) -> tuple[Codes, list[tuple[str, ...]]]:
    """Return each row's code, and the distinct tuples of `columns`, as text, that codes index."""
    codes = np.zeros(table.num_rows, np.int32)
    distinct: list[tuple[str, ...]] = [()]
    for name in columns:
        column_codes, column_values = _encode_column(table[name])
        if len(column_values) == 1:
            distinct = [(*prefix, column_values[0]) for prefix in distinct]
        elif len(distinct) == 1:
            codes, distinct = column_codes, [(*distinct[0], value) for value in column_values]
        else:
            pairs = pa.array(
                codes.astype(np.int64) * len(column_values) + column_codes
            ).dictionary_encode()
            codes = pairs.indices.to_numpy()
            index_pairs = (
                divmod(pair, len(column_values)) for pair in pairs.dictionary.to_pylist()
            )
            distinct = [
                (*distinct[prefix], column_values[value_index])
                for prefix, value_index in index_pairs
            ]
    return codes, distinct


def decode_labels(codes: Codes, values: Sequence[str | None]) -> pa.Array:
    """Return a string array with `values[code]` for each of `codes`."""
    if None in values:
        return pa.array(values, pa.string()).take(codes)
    return pa.DictionaryArray.from_arrays(codes, pa.array(values, pa.string()), safe=False)


def _encode_column(column: pa.ChunkedArray) -> tuple[Codes, list[str]]:
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if array.null_count == len(array):
        return np.zeros(len(array), np.int32), [""]
    if pa.types.is_dictionary(array.type):  # The dictionary may contain unused values.
        used_indices = array.indices.dictionary_encode(null_encoding="encode")
        codes, values = used_indices.indices, array.dictionary.take(used_indices.dictionary)
    else:
        encoded = array.dictionary_encode(null_encoding="encode")
        codes, values = encoded.indices, encoded.dictionary
    return codes.to_numpy(), [normalize_label(to_text(value)) for value in values.to_pylist()]
