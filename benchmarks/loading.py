"""Loading.

The lamin files are 768 real exports, and are timed only if the test data are available. The peer
reads each with `pandas.read_csv` and concatenates the frames; hetdb also detects the format, hashes
each file and resolves its plates and wells. The SQLite file is simulated in cytominer-database's
schema: 18,000 cells and 1,500 columns, 250 MB. Those rows time whole processes; pycytominer runs in
a separate environment, which `make bench` creates. The 117 plates are the simulated screen of the
`qc` benchmark. Their peer is DuckDB's `create table as`, which validates nothing and does not
record the loaded files.

Most of the SQLite load time is DuckDB inserting and committing 1,500 columns.
"""

import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import hetdb
from benchmarks import screens
from benchmarks.harness import HETDB_EXECUTABLE, BenchmarkResult, measure_min_time, measure_process
from hetdb.readers.options import ReadOptions
from hetdb.readers.source_scanner import SourceScanner
from hetdb.readers.wells import convert_index_to_well
from hetdb.store.connection import STORAGE_VERSION

DATA_DIRECTORY = Path(
    os.environ.get("HETDB_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")
)
LAMIN_DIRECTORY = DATA_DIRECTORY / "screens" / "lamin-sirna" / "exports"
PEER_PYTHON = Path(__file__).parents[1] / "build" / "pycytominer" / "bin" / "python"
PARENT_OBJECTS = {"Cells": ["Nuclei"], "Cytoplasm": ["Cells", "Nuclei"], "Nuclei": []}

PYCYTOMINER_SCRIPT = """
import sys
from pycytominer.cyto_utils.cells import SingleCells
cells = SingleCells(f"sqlite:///{sys.argv[1]}", strata=["Metadata_Plate", "Metadata_Well"])
cells.merge_single_cells(sc_output_file=sys.argv[2], output_type="parquet")
"""
DUCKDB_SCRIPT = f"""
import sys, duckdb
con = duckdb.connect(sys.argv[2], config={{"storage_compatibility_version": "{STORAGE_VERSION}"}})
con.execute("create table cells as from read_parquet(?)", [sys.argv[1] + "/*.parquet"]).close()
"""


def run_benchmark(temp_directory: Path) -> Iterator[BenchmarkResult]:
    if LAMIN_DIRECTORY.is_dir():
        yield from _benchmark_lamin_files(temp_directory)
    yield from _benchmark_sqlite(temp_directory)
    yield from _benchmark_parquet_plates(temp_directory)


def _benchmark_lamin_files(temp_directory: Path) -> Iterator[BenchmarkResult]:
    files = sorted(LAMIN_DIRECTORY.glob("*Population*"))

    def scan_files() -> None:
        SourceScanner(ReadOptions()).add_files(files, int, os.cpu_count() or 1)

    peer_seconds = measure_min_time(
        lambda: pd.concat(pd.read_csv(file, sep="\t") for file in files)
    )
    yield BenchmarkResult(
        "read the 768 lamin files",
        measure_min_time(scan_files),
        "pandas.read_csv",
        peer_seconds,
        "2×",
    )
    measure_load = partial(
        measure_process, HETDB_EXECUTABLE, "load", temp_directory / "lamin.duckdb", LAMIN_DIRECTORY
    )
    first_load_seconds, gigabytes = measure_load()
    yield BenchmarkResult(
        "`hetdb load`, the lamin directory", first_load_seconds, gigabytes=gigabytes
    )
    yield BenchmarkResult(
        "`hetdb load` of it again", measure_load()[0], "the first load", first_load_seconds
    )
    (directory := temp_directory / "lamin").mkdir()
    for copy_index in range(10):
        for file in files:
            content = file.read_bytes().replace(b"HTIF", b"HT%d" % copy_index)
            (directory / f"{copy_index}{file.name}").write_bytes(content)
    yield _benchmark_load(
        temp_directory, "ten times the lamin directory", directory, target="1.5 GB"
    )


def write_sqlite(path: Path, image_count: int) -> Path:
    """Write 100 simulated cells per image, with 500 measurements for each of three object types."""
    rng = np.random.default_rng(0)
    with closing(sqlite3.connect(path)) as con, con:
        images = pd.DataFrame({"TableNumber": 1, "ImageNumber": range(1, image_count + 1)})
        wells = [convert_index_to_well(index % 384 + 1, 384) for index in range(image_count)]
        images = images.assign(Metadata_Plate="P1", Metadata_Well=wells, Metadata_Site=1)
        images.to_sql("Image", con, index=False)
        for object_name, parents in PARENT_OBJECTS.items():
            id_columns = ["ObjectNumber", *(f"{object_name}_Parent_{parent}" for parent in parents)]
            columns = [f"{name} bigint" for name in ("TableNumber", "ImageNumber", *id_columns)]
            columns += [f"{object_name}_Texture_{index} float" for index in range(500)]
            con.execute(f"create table {object_name} ({', '.join(columns)})")
            for image in range(1, image_count + 1):
                measurements = enumerate(rng.random((100, 500)).tolist(), start=1)
                rows = (
                    [1, image, *[cell] * len(id_columns), *values] for cell, values in measurements
                )
                con.executemany(
                    f"insert into {object_name} values ({','.join('?' * len(columns))})", rows
                )
    return path


def _benchmark_sqlite(temp_directory: Path) -> Iterator[BenchmarkResult]:
    path = write_sqlite(temp_directory / "plate.sqlite", 180)
    measure_process(
        HETDB_EXECUTABLE, "load", temp_directory / "warm.duckdb", path, "--features", "Cells_*"
    )
    seconds, _ = measure_process(
        PEER_PYTHON, "-c", PYCYTOMINER_SCRIPT, path, temp_directory / "merged.parquet"
    )
    peer = ("pycytominer to Parquet", seconds)
    yield _benchmark_load(temp_directory, "250 MB of SQLite", path, peer=peer, target="2×")
    path = write_sqlite(temp_directory / "large.sqlite", 1_800)
    yield _benchmark_load(temp_directory, "2.5 GB of SQLite", path, target="1.5 GB")


def _benchmark_parquet_plates(temp_directory: Path) -> Iterator[BenchmarkResult]:
    directory, _ = screens.ensure_exports()
    baseline_seconds, _ = measure_process(
        sys.executable, "-c", DUCKDB_SCRIPT, directory, temp_directory / "bare.duckdb"
    )
    yield _benchmark_load(
        temp_directory, "117 Parquet plates", directory, peer=("DuckDB's insert", baseline_seconds)
    )
    yield from _benchmark_linked_plates(temp_directory, 117)
    yield from _benchmark_linked_plates(temp_directory, 1_170)


def _benchmark_linked_plates(temp_directory: Path, plate_count: int) -> Iterator[BenchmarkResult]:
    path = temp_directory / f"linked{plate_count}.duckdb"
    seconds, gigabytes = measure_process(
        HETDB_EXECUTABLE, "load", path, screens.ensure_exports(plate_count)[0], "--link"
    )
    yield BenchmarkResult(
        f"`hetdb load --link`, {plate_count:,} plates", seconds, gigabytes=gigabytes
    )
    query = "select well, avg(signal) from cells where plate = 'P0050' group by well"
    with hetdb.connect(path, read_only=True) as con:
        seconds = measure_min_time(lambda: con.execute(query).fetchall())
    yield BenchmarkResult(f"well means of one of {plate_count:,} linked plates", seconds)


def _benchmark_load(
    temp_directory: Path,
    description: str,
    path: Path,
    peer: tuple[str, float | None] = ("", None),
    target: str = "",
) -> BenchmarkResult:
    database = temp_directory / "loaded.duckdb"
    seconds, gigabytes = measure_process(HETDB_EXECUTABLE, "load", database, path)
    database.unlink()
    return BenchmarkResult(f"`hetdb load`, {description}", seconds, *peer, target, gigabytes)
