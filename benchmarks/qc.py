"""Indices and plate QC.

A simulated screen of 117 plates × 384 wells, 34 million cells, with eight named reference plates.
The index query is `heterogeneity(list(signal), 0, 45000)` for every well, read from the database
file. pandas and Polars start from frames already in memory, with categorical keys. The NumPy loop
is timed twice: fetching its wells from DuckDB as lists, and with the wells already contiguous in
memory, which excludes the scan and the grouping that hetdb's time includes. Polars and window SQL
approximate the normal CDF, and window SQL the quartiles; every peer's results are checked against
hetdb's. `refresh` is timed as a whole process, as is its peer, `benchmarks/pandas_qc.py`, which
reads Parquet and omits the histograms and the additional checks. Short jobs take the best of three
runs.

Ratios depend on the processor and on the Python release: a faster interpreter speeds up the peers
more than hetdb. The index query misses the target of 1.5 times the floor, since DuckDB's scan and
`list()` alone take two thirds of its time.
"""

import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet

import hetdb
from benchmarks import index_peers, pandas_qc, screens
from benchmarks.harness import HETDB_EXECUTABLE, BenchmarkResult, measure_min_time, measure_process
from hetdb.stats.groups import Groups
from hetdb.udfs.adapter import to_groups

INDICES_QUERY = """
    select plate, well, unnest(heterogeneity(list(signal), 0, 45000))
    from cells group by plate, well
"""
INDEX_COLUMNS = ["qe", "nnrm", "pct_outliers"]


def run_benchmark(temp_directory: Path) -> Iterator[BenchmarkResult]:
    screen = screens.load_screen(temp_directory)
    yield from _benchmark_indices(screen)
    yield from _benchmark_refresh(screen, temp_directory)


def _benchmark_indices(screen: hetdb.Screen) -> Iterator[BenchmarkResult]:
    with hetdb.connect(screen.path, read_only=True) as con:

        def fetch_table(query: str) -> pyarrow.Table:
            return con.sql(query).to_arrow_table()

        def fetch_wells() -> Groups:
            return to_groups(fetch_table("select list(signal) from cells group by plate, well")[0])

        expected = fetch_table(INDICES_QUERY).select(INDEX_COLUMNS).to_pandas().mean().to_numpy()

        def compare_with_peer(
            peer: str, run_peer: Callable, target: str, repeats: int = 1, is_exact: bool = True
        ) -> BenchmarkResult:
            durations = []
            for _ in range(repeats):
                start = time.perf_counter()
                results = run_peer()
                durations.append(time.perf_counter() - start)
            np.testing.assert_allclose(
                np.mean(results, axis=0), expected, 1e-6 if is_exact else 0.02
            )
            hetdb_seconds = measure_min_time(lambda: fetch_table(INDICES_QUERY))
            return BenchmarkResult(
                "indices of every well", hetdb_seconds, peer, min(durations), target
            )

        cells = pandas_qc.read_cells(screens.ensure_exports()[0])
        group_by_well = lambda: cells.groupby(["plate", "well"], observed=True)["signal"]  # noqa: E731
        yield compare_with_peer(
            "pandas and SciPy",
            lambda: pandas_qc.compute_indices(group_by_well(), 0, 45000).to_numpy(),
            "40×",
        )
        yield compare_with_peer(
            "NumPy loop",
            lambda: index_peers.compute_indices_with_numpy(*fetch_wells(), 0, 45000),
            "3.5×",
            3,
        )
        cached_wells = fetch_wells()
        yield compare_with_peer(
            "NumPy loop, wells in memory",
            lambda: index_peers.compute_indices_with_numpy(*cached_wells, 0, 45000),
            "",
            3,
        )
        frame = pl.from_pandas(cells)
        yield compare_with_peer(
            "Polars",
            lambda: (
                index_peers.compute_indices_with_polars(frame, 0, 45000)
                .select(INDEX_COLUMNS)
                .to_numpy()
            ),
            "3.5×",
        )
        yield compare_with_peer(
            "window SQL",
            lambda: (
                fetch_table(index_peers.WINDOW_SQL).select(INDEX_COLUMNS).to_pandas().to_numpy()
            ),
            "3.5×",
            is_exact=False,
        )
        baseline_seconds = measure_min_time(
            lambda: fetch_table("select plate, well, avg(signal) from cells group by all")
        )
        hetdb_seconds = measure_min_time(lambda: fetch_table(INDICES_QUERY))
        yield BenchmarkResult(
            "indices of every well",
            hetdb_seconds,
            "floor: `avg()`",
            baseline_seconds,
            "toward 0.67×",
        )


def _benchmark_refresh(screen: hetdb.Screen, temp_directory: Path) -> Iterator[BenchmarkResult]:
    peer_arguments = [
        "-m",
        "benchmarks.pandas_qc",
        *screens.ensure_exports(),
        temp_directory,
        *screens.REFERENCE_PLATES,
    ]
    peer_seconds, peer_memory = measure_process(sys.executable, *peer_arguments)
    peer_name = f"pandas and SciPy, {peer_memory:.1f} GB"
    seconds, memory = measure_process(HETDB_EXECUTABLE, "refresh", screen.path, "--all", repeats=3)
    yield BenchmarkResult(
        "`hetdb refresh --all`", seconds, peer_name, peer_seconds, "30×, 1 GB", memory
    )

    auto_reference_screen = screens.copy_screen(screen, "automatic")
    auto_reference_screen.config(reference=None)
    seconds, memory = measure_process(
        HETDB_EXECUTABLE, "refresh", auto_reference_screen.path, "--all", repeats=3
    )
    yield BenchmarkResult("the same, choosing the reference too", seconds, gigabytes=memory)

    seconds, memory = measure_process(HETDB_EXECUTABLE, "refresh", screen.path, repeats=3)
    yield BenchmarkResult("`hetdb refresh`, nothing stale", seconds, gigabytes=memory)
    extended_screen = screens.create_simulation(118)
    pyarrow.parquet.write_table(
        extended_screen.simulate_cells(118), temp_directory / "P0118.parquet"
    )
    extended_screen.build_layout().to_pandas().to_csv(temp_directory / "platemap.csv", index=False)
    screen.load(temp_directory / "P0118.parquet", layout=temp_directory / "platemap.csv")
    seconds, memory = measure_process(HETDB_EXECUTABLE, "refresh", screen.path)
    yield BenchmarkResult("`hetdb refresh`, one more plate", seconds, gigabytes=memory)
    seconds, memory = measure_process(HETDB_EXECUTABLE, "validate", screen.path, repeats=2)
    import_seconds, _ = measure_process(
        sys.executable, "-c", "import great_expectations", repeats=2
    )
    yield BenchmarkResult(
        "`hetdb validate`", seconds, "floor: importing its library", import_seconds, "", memory
    )
    yield BenchmarkResult(
        "`hetdb --help`", measure_process(HETDB_EXECUTABLE, "--help", repeats=3)[0]
    )
