"""The report and publishing.

The validated simulated screen of 117 plates × 384 wells, 34 million cells. Every job is timed as a
whole process, and takes the best of three runs. The report is compared with the `refresh --all`
that precedes it. Publishing with `--parquet` includes a delay of 0.5 s for open readers.
"""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import screens
from benchmarks.harness import HETDB_EXECUTABLE, BenchmarkResult, measure_process


def run_benchmark(temp_directory: Path, plate_count: int = 117) -> Iterator[BenchmarkResult]:
    screen = screens.load_screen(temp_directory, plate_count)
    screen.validate()
    refresh_seconds, _ = measure_process(
        HETDB_EXECUTABLE, "refresh", screen.path, "--all", repeats=3
    )
    report_path = temp_directory / "report.html"
    seconds, gigabytes = measure_process(
        HETDB_EXECUTABLE, "report", screen.path, report_path, repeats=3
    )
    description = f"`report` ({_format_total_size(report_path)})"
    yield BenchmarkResult(
        description,
        seconds,
        "`refresh --all`",
        refresh_seconds,
        "no slower; under 10 MB",
        gigabytes,
    )

    for name, flags in (("plain", []), ("parquet", ["--parquet"])):
        output_path = temp_directory / f"{name}.duckdb"
        command = ["publish", screen.path, output_path, "--once", *flags]
        seconds, gigabytes = measure_process(HETDB_EXECUTABLE, *command, repeats=3)
        version_directories = sorted(temp_directory.glob(f"{output_path.name}.files/*/"))[:1]
        size = _format_total_size(
            output_path, *(file for version in version_directories for file in version.iterdir())
        )
        yield BenchmarkResult(
            f"`{' '.join(['publish', *flags])}` ({size})", seconds, gigabytes=gigabytes
        )


def _format_total_size(*files: Path) -> str:
    return f"{sum(file.stat().st_size for file in files) / 1e6:.1f} MB"
