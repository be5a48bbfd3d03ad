"""Writes wells' profiles as Parquet, CSV or AnnData, a few plates at a time."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow as pa

from hetdb.errors import InputError
from hetdb.publishing.export import FORMULA_PATTERN
from hetdb.stats.groups import Floats
from hetdb.udfs.adapter import to_double_array

# Larger batches give a Parquet file fewer row groups, whose metadata the writer keeps in memory.
MIN_BATCH_BYTES = 100_000_000


@dataclass(frozen=True)
class Profiles:
    """One row per well: `metadata`, and `columns` given as (name, feature, statistic).

    `matrices` yields arrays of columns by consecutive wells, and can be read once.
    """

    metadata: pa.Table
    columns: list[tuple[str, str, str]]
    matrices: Iterator[Floats]

    @property
    def schema(self) -> pa.Schema:
        fields = ((name, pa.float64()) for name, _, _ in self.columns)
        return pa.schema([*self.metadata.schema, *fields])

    def iterate_tables(self, min_bytes: int) -> Iterator[pa.Table]:
        """Yield the rows in tables of at least `min_bytes`, except for the last."""
        schema = self.schema
        buffered: list[Floats] = []
        start = stop = 0
        for matrix in self.matrices:
            buffered.append(matrix)
            stop += matrix.shape[1]
            if sum(part.nbytes for part in buffered) >= min_bytes or stop == len(self.metadata):
                arrays = map(to_double_array, np.concatenate(buffered, axis=1))
                buffered.clear()
                metadata = self.metadata.slice(start, stop - start)
                yield pa.Table.from_arrays([*metadata.columns, *arrays], schema=schema)
                start = stop


type ProfileWriter = Callable[[Profiles, Path], None]


def select_profile_writer(path: Path) -> ProfileWriter:
    """Return the function that writes the format which the suffix of `path` names."""
    writers = {".parquet": _write_parquet, ".csv": _write_csv, ".h5ad": _write_anndata}
    suffix = path.suffix.lower()
    if suffix not in writers:
        raise InputError(f"{path} must end in .parquet, .csv or .h5ad, which gives its format.")
    if suffix == ".h5ad" and not find_spec("anndata"):
        raise InputError(
            'an .h5ad file needs AnnData. In the hetdb directory, run: pip install ".[anndata]"'
        )
    return writers[suffix]


def _write_parquet(profiles: Profiles, path: Path) -> None:
    import pyarrow.parquet

    # Measured values seldom repeat, so dictionaries and compression would only cost time.
    with pyarrow.parquet.ParquetWriter(
        path,
        profiles.schema,
        use_dictionary=profiles.metadata.column_names,
        write_statistics=profiles.metadata.column_names,
        compression="none",
    ) as writer:
        for table in profiles.iterate_tables(MIN_BATCH_BYTES):
            writer.write_table(table)


def _write_csv(profiles: Profiles, path: Path) -> None:
    import pyarrow.csv

    with path.open("wb") as stream:
        for index, table in enumerate(profiles.iterate_tables(0)):
            options = pyarrow.csv.WriteOptions(include_header=index == 0)
            pyarrow.csv.write_csv(_escape_formulas(table), stream, options)


def _escape_formulas(table: pa.Table) -> pa.Table:
    """Put an apostrophe before each name or text that a spreadsheet would evaluate."""
    import pyarrow.compute as pc

    columns = [
        pc.replace_substring_regex(column, f"(?s){FORMULA_PATTERN}", r"'\1")
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
        else column
        for column in table.columns
    ]
    names = [re.sub(FORMULA_PATTERN, r"'\1", name) for name in table.column_names]
    return pa.Table.from_arrays(columns, names)


def _write_anndata(profiles: Profiles, path: Path) -> None:
    import anndata
    import h5py
    import pandas as pd

    wells = profiles.metadata.to_pandas(strings_to_categorical=True)
    wells.index = pd.RangeIndex(len(wells)).astype(str)
    columns = pd.DataFrame(profiles.columns, columns=["name", "feature", "statistic"])
    columns = columns.set_index("name").rename_axis(None)
    anndata.AnnData(obs=wells, var=columns).write_h5ad(path)
    with h5py.File(path, "a") as file:
        file.pop("X", None)
        values = file.create_dataset("X", (len(wells), len(columns)), np.float64)
        values.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        start = 0
        for matrix in profiles.matrices:
            values[start : start + matrix.shape[1]] = matrix.T
            start += matrix.shape[1]
