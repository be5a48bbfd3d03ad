"""Reads AnnData files: the annotations in `obs`, and a column of `X` for each variable."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hetdb.errors import InputError, format_list
from hetdb.preloading import wait_for_preloading
from hetdb.readers.arrow import TypedExport, convert_data_frame
from hetdb.readers.export import Export, NotCellsError, deduplicate_column_names

_MAX_DENSE_VALUES = 4_000_000


class AnnDataFile(TypedExport):
    """An `.h5ad` file. `obs` is kept in memory, and `X` is read in blocks of rows."""

    format_name = "AnnData"
    suffixes = (".h5ad",)
    magic_pattern = rb"\x89HDF\r\n"

    def __init__(self, path: Path) -> None:
        self.path, self.table_name = path, ""
        with self._open_file() as (file, anndata_io):
            obs = anndata_io.read_elem(file["obs"])
            variables = anndata_io.read_elem(file["var"]).index if _has_matrix(file) else []
            omitted = [
                f"{group}/{name}" for group in ("layers", "obsm") for name in file.get(group, ())
            ]
            omitted += ["raw"] if hasattr(file.get("raw"), "keys") else []
        if (index_name := obs.index.name or "obs_name") not in obs.columns:
            obs = obs.reset_index(names=index_name)
        names = deduplicate_column_names(map(str, [*obs.columns, *variables]))
        self._obs = convert_data_frame(obs).rename_columns(names[: obs.shape[1]])
        self._variable_indexes = {name: index for index, name in enumerate(names[obs.shape[1] :])}
        variable_fields = [pa.field(name, pa.float64()) for name in self._variable_indexes]
        super().__init__(path, pa.schema([*self._obs.schema, *variable_fields]))
        if omitted:
            self.notes.append(f"only X and obs are loaded, not {format_list(omitted)}")

    @classmethod
    def open_tables(cls, path: Path) -> Sequence[Export]:
        if path.suffix.lower() not in cls.suffixes:  # Many image formats are HDF5 too.
            raise NotCellsError("an HDF5 file that is not .h5ad")
        return [cls(path)]

    def find_columns(self, normalized_names: Any) -> list[str]:
        # A variable such as the gene "T" is a measurement, never a key.
        columns = super().find_columns(normalized_names)
        return [name for name in columns if name not in self._variable_indexes]

    def get_opener(self) -> Callable[[], Export]:
        return partial(AnnDataFile, self.path)

    def estimate_size(self) -> int:
        return 8 * self._obs.num_rows * len(self.columns)

    @contextmanager
    def _open_file(self) -> Iterator[tuple[Any, Any]]:
        """Yield the open HDF5 file, and the module `anndata.io`."""
        wait_for_preloading()  # AnnData imports SciPy.
        try:
            import anndata.io
            import h5py
        except ImportError as error:
            raise InputError(
                f"{self.name} needs the library anndata: pip install '.[anndata]'."
            ) from error
        try:
            with h5py.File(self.path, "r") as file:
                yield file, anndata.io
        except Exception as error:  # Both libraries raise many types of exception on such a file.
            raise InputError(
                f"{self.name} is truncated, damaged or older than AnnData 0.7. "
                "Copy it again, or write it again with a current anndata."
            ) from error

    def _read_batches(
        self, names: list[str], batch_rows: int, text_columns: list[str]
    ) -> Iterator[pa.RecordBatch]:
        variables = [name for name in names if name in self._variable_indexes]
        indexes = [self._variable_indexes[name] for name in variables]
        obs = self._obs.select([name for name in names if name not in self._variable_indexes])
        if variables:  # Whole rows of X are read, however few variables are selected.
            batch_rows = min(batch_rows, _MAX_DENSE_VALUES // len(self._variable_indexes) + 1)
        with self._open_file() as (file, anndata_io):
            matrix = file["X"] if variables else None
            if is_sparse := hasattr(matrix, "keys"):
                matrix = anndata_io.sparse_dataset(matrix)
                # A row of a column-major matrix cannot be read without reading all of it.
                matrix = matrix.to_memory().tocsr() if matrix.format == "csc" else matrix
            for start in range(0, self._obs.num_rows, batch_rows):
                rows = slice(start, min(start + batch_rows, self._obs.num_rows))
                arrays = {name: obs[name][rows].combine_chunks() for name in obs.column_names}
                if matrix is not None:
                    values = matrix[rows][:, indexes]
                    values = np.asarray(values.toarray() if is_sparse else values, np.float64)
                    for name, column in zip(variables, values.T, strict=True):
                        arrays[name] = pa.array(column, from_pandas=True)
                yield pa.record_batch(arrays).select(names)


def _has_matrix(file: Any) -> bool:
    return "X" in file and file["X"].attrs.get("encoding-type") != "null"
