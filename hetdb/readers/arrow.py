"""Tables whose columns are already typed: Parquet files, and pandas or Arrow tables in memory."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from hetdb.errors import InputError, format_list
from hetdb.readers.export import (
    SAMPLE_ROWS,
    Block,
    Export,
    compute_block_rows,
    deduplicate_column_names,
)
from hetdb.readers.sheets import to_text
from hetdb.readers.type_inference import TypeInference, cast_to_storage_types, get_storage_type


class TypedExport(Export):
    """An export with the Arrow `schema`, whose subclass reads it in record batches."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        fields_by_position = {
            position: field for position, field in enumerate(schema) if get_storage_type(field.type)
        }
        super().__init__(path, (field.name for field in fields_by_position.values()))
        self.fields = dict(zip(self.columns, fields_by_position.values(), strict=True))
        self.positions = dict(zip(self.columns, fields_by_position, strict=True))
        self.column_count = len(schema)
        self.optional_columns = {name for name in self.columns if name.startswith("__index_level_")}
        if unsupported := [field.name for field in schema if not get_storage_type(field.type)]:
            self.notes.append(
                f"columns of lists or bytes are not loaded: {format_list(unsupported)}"
            )

    @abstractmethod
    def _read_batches(
        self, names: list[str], batch_rows: int, text_columns: list[str]
    ) -> Iterator[pa.RecordBatch]:
        """Yield the columns `names`, as the file spells them, `batch_rows` rows at a time."""

    def read_sample(self, column: str) -> list[str]:
        for batch in self._read_batches([self.fields[column].name], SAMPLE_ROWS, []):
            return [to_text(value) for value in batch[0].to_pylist()]
        return []

    def read_blocks(
        self, columns: Sequence[str], text_columns: Collection[str] = ()
    ) -> Iterator[Block]:
        names = [self.fields[name].name for name in columns]
        dictionary_columns = [self.fields[name].name for name in columns if name in text_columns]
        first_row, inference = 0, TypeInference(text_columns, self.notes)
        for batch in self._read_batches(names, compute_block_rows(columns), dictionary_columns):
            table = pa.table([batch[name] for name in names], names=list(columns))
            yield inference.convert_block(
                cast_to_storage_types(table, text_columns), self.make_row_locator(first_row)
            )
            first_row += batch.num_rows


class ParquetFile(TypedExport):
    """A Parquet file, such as CytoTable writes."""

    format_name = "Parquet"
    suffixes = (".parquet",)
    magic_pattern = b"PAR1"
    is_linkable = True

    def __init__(self, path: Path) -> None:
        self.path, self.table_name = path, ""
        with self._open_parquet() as file:
            super().__init__(path, file.schema_arrow)
            self._size = 8 * file.metadata.num_rows * len(self.columns)

    def get_opener(self) -> Callable[[], Export]:
        return partial(type(self), self.path)

    def estimate_size(self) -> int:
        return self._size

    def _open_stream(self) -> Any:
        return self.path.open("rb")

    @contextmanager
    def _open_parquet(self, dictionary_columns: Sequence[str] = ()) -> Iterator[pq.ParquetFile]:
        try:
            with self._open_stream() as stream:
                # Without a buffer size, a whole row group is read at once, however large.
                yield pq.ParquetFile(
                    stream, read_dictionary=dictionary_columns, buffer_size=65_536, pre_buffer=False
                )
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"{self.name} is truncated or damaged ({error}). Copy or export it again."
            ) from error

    def _read_batches(
        self, names: list[str], batch_rows: int, text_columns: list[str]
    ) -> Iterator[pa.RecordBatch]:
        with self._open_parquet(text_columns) as file:
            yield from file.iter_batches(batch_rows, columns=names, use_threads=False)


class MemoryTable(TypedExport):
    """A pandas or Arrow table. Loading it replaces an earlier table with the same `name`.

    Without `name`, it is named after `content_hash`, which defaults to a hash of its columns.
    """

    def __init__(
        self, table: Any, name: str | None = None, content_hash: str | None = None
    ) -> None:
        self.table = _to_arrow_table(table)
        self._hash = content_hash or _compute_table_hash(self.table)
        self._name = name or f"table {self._hash[:12]}"
        super().__init__(Path(self._name), self.table.schema)
        self.files = []

    @property
    def location(self) -> str:
        return self._name

    def estimate_size(self) -> int:
        return self.table.nbytes

    def compute_content_hash(self) -> str:
        return self._hash

    def _read_batches(
        self, names: list[str], batch_rows: int, text_columns: list[str]
    ) -> Iterator[pa.RecordBatch]:
        return (
            batch for batch in self.table.select(names).to_batches(batch_rows) if batch.num_rows
        )


def _to_arrow_table(table: Any) -> pa.Table:
    if hasattr(table, "reset_index"):
        table = convert_data_frame(table.reset_index() if any(table.index.names) else table)
    try:
        table = pa.table(table)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{type(table).__name__} is not a path, a pandas frame or an Arrow table."
        ) from error
    return table.rename_columns(deduplicate_column_names(table.column_names))


def convert_data_frame(frame: Any) -> pa.Table:
    columns = []
    for _, series in frame.items():
        try:
            columns.append(pa.array(series, from_pandas=True))
        except pa.ArrowException:  # A mixed-type column is parsed as in a text file.
            columns.append(pa.array(series.map(to_text).where(series.notna()), pa.string()))
    return pa.table(columns, names=[str(name) for name in frame.columns])


def _compute_table_hash(table: pa.Table) -> str:
    digest = hashlib.sha256()
    for field, column in zip(table.schema, table.columns, strict=True):
        digest.update(field.name.encode())
        digest.update(pa.record_batch([column.combine_chunks()], names=[""]).serialize())
    return digest.hexdigest()
