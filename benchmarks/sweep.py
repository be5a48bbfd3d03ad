"""Other data shapes and other interfaces.

Simulated cells in shapes that hetdb was not optimized for. For each shape, the index query is
compared with its floor, DuckDB's `list()` of each well plus NumPy's sort of each. A warm
`Screen.refresh(all=True)` is compared with one index query per readout. The single plate has 96
wells of 1,000 cells; its commands are timed as whole processes, and compared with starting Python
and importing the libraries that each needs. The first run compiles the kernels into an empty cache.

A refresh takes more than three times as long as the index query. It also reads the controls up to
four times, to choose and build the reference, and planning and storing its ten stages has a fixed
cost. `normalize` also takes more than three times as long as the equivalent join, because a macro
can look up each of its two constants only with a subquery. `normalized_cells` uses the join.
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.csv
import sqlalchemy as sa

import hetdb
from benchmarks import screens
from benchmarks.harness import HETDB_EXECUTABLE, BenchmarkResult, measure_min_time, measure_process
from hetdb.readers.wells import format_well
from hetdb.udfs.adapter import to_groups

CONTROL_OPTIONS: dict[str, Any] = {"negative": "A01:D01", "positive": "E01:H01", "min_cells": 10}
INDICES_QUERY = "select heterogeneity(list(f0), 0, 5000) from cells group by plate, well"
# The plate count, wells per plate, cells per well, and other keywords of `simulate_cells`.
DATA_SHAPES: dict[str, tuple[int, int, int, dict[str, Any]]] = {
    "integers with many ties": (40, 384, 700, {"integer_values": True}),
    "20 cells a well": (200, 384, 20, {}),
    "50,000 cells a well": (2, 96, 50_000, {}),
    "1,536-well plates": (20, 1536, 300, {}),
    "rows shuffled": (40, 384, 700, {"shuffled": True}),
    "20 readouts": (4, 384, 400, {"readout_count": 20}),
    "one well of 10 million": (1, 1, 10_000_000, {}),
}
NAIVE_QUERIES = {
    "`ks_distance` of every well to one subquery of 290,000": (
        "select ks_distance(list(signal), (select list(signal) from cells where plate = 'P0001'))"
        " from cells group by plate, well",
        "select nnrm(list(signal)) from cells group by plate, well",
        "nNRM of every well",
    ),
    "`qc_ks` of every well": (
        "select qc_ks(list(value), 'signal') from normalized_cells group by plate, well",
        "select nnrm(list(signal)) from cells group by plate, well",
        "nNRM of every well",
    ),
    "`normalize` of every cell": (
        "select avg(normalize(signal, plate, 'signal')) from cells",
        "select avg(signal * scale + shift) from cells join plate_constants using (plate)",
        "the join by hand",
    ),
    "the view `live.well_metrics`": (
        "from live.well_metrics",
        "select heterogeneity(list(signal), 0, 45000) from cells group by plate, well",
        "the index query",
    ),
}


def simulate_cells(
    plate_count: int,
    well_count: int,
    cells_per_well: int,
    integer_values=False,
    shuffled=False,
    readout_count=1,
) -> pa.Table:
    rng = np.random.default_rng(well_count + cells_per_well)
    column_count = {1: 1, 96: 12, 384: 24, 1536: 48}[well_count]
    well_names = pa.array(
        [format_well(i // column_count + 1, i % column_count + 1) for i in range(well_count)]
    )
    index = np.repeat(np.arange(plate_count * well_count), cells_per_well)
    index = rng.permutation(index) if shuffled else index
    level = np.where(np.isin(index % well_count, np.arange(4, 8) * column_count), 2, 20)
    values = {f"f{n}": level * rng.lognormal(4, 0.5, len(index)) for n in range(readout_count)}
    plate_names = pa.array([f"2027 campaign plate {n}" for n in range(plate_count)])
    keys = {
        "plate": plate_names.take(index // well_count),
        "well": well_names.take(index % well_count),
    }
    return pa.table(
        keys | {k: (v / 50).round() if integer_values else v for k, v in values.items()}
    )


def run_benchmark(temp_directory: Path) -> Iterator[BenchmarkResult]:
    for index, (name, (plate_count, well_count, cells_per_well, options)) in enumerate(
        DATA_SHAPES.items()
    ):
        screen = hetdb.Screen(temp_directory / f"{index}.duckdb")
        table = simulate_cells(plate_count, well_count, cells_per_well, **options)
        screen.load(
            table, readout=table.column_names[2:], **CONTROL_OPTIONS if well_count > 1 else {}
        )
        yield from _benchmark_data_shape(name, screen, table.num_columns - 2)
    yield from _benchmark_large_screen(screens.load_screen(temp_directory))
    yield from _benchmark_one_plate(temp_directory)


def _benchmark_data_shape(
    name: str, screen: hetdb.Screen, readout_count: int
) -> Iterator[BenchmarkResult]:
    with hetdb.connect(screen.path, read_only=True) as con:
        lists = con.sql("select list(f0) from cells group by plate, well")
        baseline_seconds = measure_min_time(
            lambda: to_groups(con.sql(lists.sql_query()).to_arrow_table()[0]).to_sorted()
        )
        query_seconds = measure_min_time(lambda: con.sql(INDICES_QUERY).to_arrow_table())
    yield BenchmarkResult(
        f"{name}: index query", query_seconds, "floor: list and sort", baseline_seconds, "0.33×"
    )
    seconds = measure_min_time(lambda: screen.refresh(all=True), 2)
    yield BenchmarkResult(
        f"{name}: refresh", seconds, "the index query", readout_count * query_seconds
    )


def _benchmark_large_screen(screen: hetdb.Screen) -> Iterator[BenchmarkResult]:
    with hetdb.connect(screen.path, read_only=True) as con:

        def time_query(query: str) -> float:
            return measure_min_time(lambda: con.sql(query).to_arrow_table(), 2)

        for description, (query, peer_query, peer) in NAIVE_QUERIES.items():
            hetdb_seconds, peer_seconds = time_query(query), time_query(peer_query)
            yield BenchmarkResult(
                f"34 million cells: {description}", hetdb_seconds, peer, peer_seconds, "0.33×"
            )
        query = "select plate, well, nnrm(list(signal)) from cells group by plate, well"
        direct_seconds = measure_min_time(lambda: con.execute(query).fetchall(), 2)
    engine = sa.create_engine(f"hetdb:///{screen.path}?read_only=true")
    with engine.connect() as connection:
        seconds = measure_min_time(lambda: connection.exec_driver_sql(query).all(), 2)
    engine.dispose()
    seconds_by_interface = {
        "SQLAlchemy": seconds,
        "`Screen.sql`, which opens the file": measure_min_time(lambda: screen.sql(query), 2),
        "`hetdb sql`": measure_process(
            HETDB_EXECUTABLE, "sql", screen.path, query, "--format", "csv", repeats=2
        )[0],
    }
    for interface, seconds in seconds_by_interface.items():
        yield BenchmarkResult(
            f"34 million cells: nNRM through {interface}",
            seconds,
            "an open connection",
            direct_seconds,
        )


def _benchmark_one_plate(temp_directory: Path) -> Iterator[BenchmarkResult]:
    export, path = temp_directory / "plate.csv", temp_directory / "plate.duckdb"
    pyarrow.csv.write_csv(simulate_cells(1, 96, 1000), export)
    flags: list[Any] = [
        export,
        "--negative",
        CONTROL_OPTIONS["negative"],
        "--positive",
        CONTROL_OPTIONS["positive"],
    ]
    with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(temp_directory / "empty cache")):
        first_run_seconds, _ = measure_process(
            HETDB_EXECUTABLE, "run", temp_directory / "first.duckdb", *flags
        )
    for command, arguments, libraries in [
        ("run", flags, "duckdb, numba, great_expectations"),
        ("refresh", ["--all"], "duckdb, numba, pyarrow"),
        ("sql", ["from plate_status"], "duckdb, pyarrow"),
    ]:
        seconds, _ = measure_process(HETDB_EXECUTABLE, command, path, *arguments)
        baseline_seconds, _ = measure_process(
            sys.executable, "-c", f"import {libraries}", repeats=2
        )
        yield BenchmarkResult(
            f"one plate: `hetdb {command}`", seconds, "floor: imports", baseline_seconds
        )
        if command == "run":
            yield BenchmarkResult(
                "one plate: the first `hetdb run` ever", first_run_seconds, "a later one", seconds
            )
