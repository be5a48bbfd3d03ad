"""From export to verdict.

Every row times a whole process, once, from files in the page cache. The simulated screen has 40
plates of 384 wells as CSV: 11.5 million cells and 13 columns. A `run` loads, checks and validates
it, and writes the report. DuckDB's `create table as from read_csv` stores the same files in the
same storage format, and checks nothing. The pandas and SciPy peer is `benchmarks/pandas_qc.py`,
which parses only the three columns that it needs, stores no cells and omits most checks.

The other formats hold the first 8 of those plates, or 4 as SQLite and as FCS, which has one file
for each well. Their peer is DuckDB storing the same cells from Parquet or text. The small files are
CSV, one for each field of about 10 cells.
"""

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from benchmarks.harness import HETDB_EXECUTABLE, BenchmarkResult, measure_process
from benchmarks.screens import REFERENCE_PLATES
from benchmarks.simulated_exports import ExportFormat, ensure_exports
from hetdb.store.connection import STORAGE_VERSION

PLATE_COUNT = 40
DUCKDB_PEER = "DuckDB's `create table as`"
IMPORT_PEER = "importing Great Expectations"
DUCKDB_SCRIPT = f"""
import sys, duckdb
database, *files = sys.argv[1:]
con = duckdb.connect(database, config={{"storage_compatibility_version": "{STORAGE_VERSION}"}})
reader = "read_parquet" if files[0].endswith(".parquet") else "read_csv"
con.execute(f"create table cells as from {{reader}}(?)", [files]).close()
"""
# Each format's name, plate count and readout, and the format from which DuckDB reads its cells.
OTHER_FORMATS: dict[ExportFormat, tuple[str, int, str, ExportFormat]] = {
    "parquet": ("Parquet", 8, "signal", "parquet"),
    "harmony": ("Harmony text", 8, "signal", "csv"),
    "sqlite": ("CellProfiler SQLite", 4, "Cells_signal", "csv"),
    "fcs": ("FCS", 4, "signal", "parquet"),
}
SMALL_FILE_PLATE_COUNTS = (26, 130)

_measure_hetdb = partial(measure_process, HETDB_EXECUTABLE)


def run_benchmark(temp_directory: Path) -> Iterator[BenchmarkResult]:
    database = temp_directory / "screen.duckdb"
    plates, plate_map = ensure_exports("csv", PLATE_COUNT + 1)
    _measure_first_command("run", database, plates[:2], *_list_run_flags(plate_map))  # Compiles.
    yield from _benchmark_first_commands(database, plates[:PLATE_COUNT], plate_map)
    yield from _benchmark_later_commands(database, plates)
    yield from _benchmark_other_formats(database)
    yield from _benchmark_small_files(database)


def _benchmark_first_commands(
    database: Path, plates: list[Path], plate_map: Path
) -> Iterator[BenchmarkResult]:
    """Yield the rows of a new database. Afterwards, `database` has all columns of `plates`."""
    duckdb_peer = DUCKDB_PEER, _measure_duckdb(database, plates)
    seconds, gigabytes = _measure_first_command("load", database, plates)
    yield BenchmarkResult(
        "`load`, 40 CSV plates", seconds, *duckdb_peer, "0.87×, 1.5 GB", gigabytes
    )

    run_flags = _list_run_flags(plate_map)
    selective_seconds, selective_gigabytes = _measure_first_command(
        "run", database, plates, *run_flags, "--features", "signal"
    )
    seconds, gigabytes = _measure_first_command("run", database, plates, *run_flags)
    yield BenchmarkResult("first `run`", seconds, *duckdb_peer, "0.625×", gigabytes)

    (pandas_directory := database.with_name("pandas")).mkdir()
    for file in _list_files(plates):
        (pandas_directory / file.name).symlink_to(file)
    pandas_arguments = pandas_directory, plate_map, database.parent, *REFERENCE_PLATES
    pandas_seconds, _ = measure_process(
        sys.executable, "-m", "benchmarks.pandas_qc", *pandas_arguments
    )
    pandas_peer = "pandas and SciPy", pandas_seconds
    yield BenchmarkResult("first `run`", seconds, *pandas_peer, gigabytes=gigabytes)
    description = "first `run --features signal`"
    yield BenchmarkResult(description, selective_seconds, *pandas_peer, "3.5×", selective_gigabytes)


def _benchmark_later_commands(database: Path, plates: list[Path]) -> Iterator[BenchmarkResult]:
    import_seconds, _ = measure_process(
        sys.executable, "-c", "import great_expectations", repeats=2
    )
    exclusion = "P0020", "--exclude", "C05", "--reason", "a bubble"
    for description, command, arguments, target in (
        ("`run` with one more plate", "run", plates, "0.67×"),
        ("`run` with nothing new", "run", plates, "3.3×"),
        ("`review --exclude`", "review", exclusion, "0.67×"),
    ):
        seconds, gigabytes = _measure_hetdb(command, database, *arguments)
        yield BenchmarkResult(description, seconds, IMPORT_PEER, import_seconds, target, gigabytes)


def _benchmark_other_formats(database: Path) -> Iterator[BenchmarkResult]:
    for export_format, (name, plate_count, readout, peer_format) in OTHER_FORMATS.items():
        plates, plate_map = ensure_exports(export_format, plate_count)
        peer_seconds = _measure_duckdb(database, ensure_exports(peer_format, 8)[0][:plate_count])
        peer = f"{DUCKDB_PEER}, from {'CSV' if peer_format == 'csv' else 'Parquet'}", peer_seconds
        for command, flags in (("load", []), ("run", _list_run_flags(plate_map, readout))):
            seconds, gigabytes = _measure_first_command(command, database, plates, *flags)
            description = f"`{command}`, {plate_count} plates of {name}"
            yield BenchmarkResult(description, seconds, *peer, gigabytes=gigabytes)


def _benchmark_small_files(database: Path) -> Iterator[BenchmarkResult]:
    small_count, large_count = SMALL_FILE_PLATE_COUNTS
    plates, _ = ensure_exports("fields", large_count, cells_per_well=20)
    small_seconds, _ = _measure_first_command("load", database, plates[:small_count])
    seconds, gigabytes = _measure_first_command("load", database, plates)
    peer = "5 × a fifth of the files", small_seconds * large_count / small_count
    yield BenchmarkResult("`load`, 100,000 small files", seconds, *peer, "1×, 1.5 GB", gigabytes)


def _list_run_flags(plate_map: Path, readout: str = "signal") -> list[object]:
    return ["--layout", plate_map, "--readout", readout]


def _list_files(plates: Sequence[Path]) -> list[Path]:
    return [file for directory in plates for file in directory.iterdir()]


def _measure_duckdb(database: Path, plates: Sequence[Path]) -> float:
    files = _list_files(plates)
    for file in files:  # Fills the page cache, for this process and the later ones.
        file.read_bytes()
    database.unlink(missing_ok=True)
    return measure_process(sys.executable, "-c", DUCKDB_SCRIPT, database, *files)[0]


def _measure_first_command(
    command: str, database: Path, plates: Sequence[Path], *flags: object
) -> tuple[float, float]:
    """Run `command` on a new `database`; return the time in s and the peak memory in GB."""
    database.unlink(missing_ok=True)
    return _measure_hetdb(command, database, *plates, *flags)
