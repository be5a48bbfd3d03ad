"""The Heterogeneity Browser, from a click to the last view painted.

Nine simulated plates are validated, analysed and published. Their stored results are then
copied under new plate and compound names, with the indices changed by up to 2% to avoid ties; no
further cells are simulated. `hetdb browse` serves the file in a separate process. Headless Chromium
renders it at 1366 × 768 on the same machine, without a GPU.

The first view is timed from the page request, with an empty cache, until every figure is painted. A
selection is timed from the click handler until the frame after all figures and lists have updated.
There are nine selections, from a narrow range to nearly all wells. Each takes the best of two
runs, and the rows give the median and the slowest. Server startup includes imports and copying the
results into memory; for an unpublished database it also checks that the results are current.
"""

import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
from playwright.sync_api import Browser

import hetdb
from benchmarks.chromium import LAPTOP_VIEWPORT, launch_chromium, wait_until_idle
from benchmarks.harness import HETDB_EXECUTABLE, BenchmarkResult
from hetdb.analyses.simulated_screen import SimulatedScreen
from hetdb.store.statements import fetch_column, read_column_types

PLATE_COUNT = 9
SCREEN_SIZES = {"45,000 wells": (13, "2 s", "200 ms"), "a million wells": (290, "", "1 s")}
SELECTIONS = [
    "pct_active=45,55",
    "pct_active=1,100",
    "nnrm=0.2,0.5",
    "zoom_qe=0.08,0.12,0.1,0.2",
    "zoom_pct_outliers=0,5,0.2,0.3",
    "compound=C00002&compound=C00005",
    "on_plate=P0003",
    "hit=any&top_doses=3",
    "by=replicates&pct_active=45,55",
]
_REPLICATED_TABLES = [
    *("plates", "layout", "replicate_groups", "plate_status", "plate_qc"),
    "internal.analysis_plates",
    *("well_metrics", "packed.histograms", "well_flags", "treatments", "dose_response"),
]
_TIMING_SCRIPT = """async (change) => {
    const start = performance.now();
    await hetdb.applyChange(change);
    return (performance.now() - start) / 1000;
}"""
_EMPTY_SELECTION = (
    "pct_active=&nnrm=&zoom_qe=&zoom_pct_outliers=&compound=&on_plate=&hit=&top_doses=&by="
)


def run_benchmark(temp_directory: Path) -> Iterator[BenchmarkResult]:
    screen = _create_small_screen(temp_directory)
    with launch_chromium() as chromium:
        for size, (copy_count, first_view_target, selection_target) in SCREEN_SIZES.items():
            path = publish_enlarged_screen(
                screen, temp_directory / f"{copy_count}.duckdb", copy_count
            )
            with _run_server(path) as (url, startup_seconds):
                first_view_seconds, selection_seconds = _measure_page_latency(chromium, url)
            yield BenchmarkResult(f"start the server, {size}", startup_seconds)
            yield BenchmarkResult(
                f"first view, {size}", first_view_seconds, target=first_view_target
            )
            yield BenchmarkResult(
                f"a selection, median, {size}",
                statistics.median(selection_seconds),
                target=selection_target,
            )
            yield BenchmarkResult(
                f"a selection, slowest, {size}", max(selection_seconds), target=selection_target
            )


def _create_small_screen(temp_directory: Path) -> hetdb.Screen:
    exports, plate_map = SimulatedScreen(PLATE_COUNT, 200, kinds={7: "weak"}).write_files(
        temp_directory, "parquet"
    )
    screen = hetdb.Screen(temp_directory / "screen.duckdb")
    screen.load(exports, layout=plate_map, readout="signal", reference=["P0001", "P0002"])
    screen.validate()
    screen.treatments()
    screen.dose_response()
    screen.hits()
    return screen


def publish_enlarged_screen(screen: hetdb.Screen, path: Path, copy_count: int) -> Path:
    """Publish `screen` to `path`, with `copy_count` copies of its plates and compounds."""
    screen.publish(path)
    column_expressions = {
        "plate": "plate || '-' || copy",
        **dict.fromkeys(("treatment", "replicate_group"), "'copy' || copy || '-' || {0}"),
        **dict.fromkeys(("qe", "nnrm", "pct_outliers", "pct_active"), "{0} * (1 - copy / 15000)"),
    }
    with duckdb.connect(path) as con:
        # A published file has this table only if hits were called.
        hit_tables = fetch_column(
            con, "select table_name from duckdb_tables() where table_name = 'hit_tests'"
        )
        for table in (*_REPLICATED_TABLES, *hit_tables):
            replacements = ", ".join(
                f"{column_expressions[column].format(column)} as {column}"
                for column in read_column_types(con, table)
                if column in column_expressions
            )
            con.execute(
                f"insert into {table} select originals.* replace ({replacements})"
                f" from range(1, {copy_count}) as copies (copy), {table} as originals"
            )
    return path


@contextmanager
def _run_server(path: Path) -> Iterator[tuple[str, float]]:
    """Yield the server's URL, and its startup time in seconds."""
    start = time.perf_counter()
    command = [HETDB_EXECUTABLE, "browse", str(path), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            [url] = re.findall(r"http://\S+", server.stdout.readline())
            yield url, time.perf_counter() - start
        finally:
            server.terminate()


def _measure_page_latency(chromium: Browser, url: str) -> tuple[float, list[float]]:
    page = chromium.new_page(viewport=LAPTOP_VIEWPORT)
    start = time.perf_counter()
    page.goto(url)
    wait_until_idle(page)
    first_view_seconds = time.perf_counter() - start

    def time_selection(selection: str) -> float:
        page.evaluate(_TIMING_SCRIPT, _EMPTY_SELECTION)
        seconds = page.evaluate(_TIMING_SCRIPT, selection)
        if not int(page.inner_text("#summary .selected", timeout=1000).replace(",", "")):
            raise RuntimeError(f"{selection} selected nothing")
        return seconds

    selection_seconds = [
        min(time_selection(selection), time_selection(selection)) for selection in SELECTIONS
    ]
    page.close()
    return first_view_seconds, selection_seconds
