"""Ten times the paper's screen, and a cluster.

Whole processes, on simulated Parquet exports of 117 and of 1,170 plates (34 and 340 million cells).
The ratio is ten times the time at 117 plates, divided by the time at 1,170: 0.83 meets the target
of 12 times as long. The worker's and the writer's parts of a task are timed in this process, on one
thread, for linked files. The estimate for a cluster is calculated from these two times.
"""

import pickle
import time
from collections.abc import Iterator
from pathlib import Path

import hetdb
from benchmarks import screens
from benchmarks.harness import HETDB_EXECUTABLE, BenchmarkResult, measure_process
from hetdb.jobs.stages import ALL_STAGES
from hetdb.pipeline import runner
from hetdb.pipeline.batches import split_plates_into_batches
from hetdb.pipeline.stage import Stage
from hetdb.pipeline.task_payload import PayloadBuilder
from hetdb.store.settings import read_settings
from hetdb.store.statements import Connection

TARGET = "0.83×, 1.5 GB"
CLUSTER_STAGE_NAMES = ("plate_constants", "well_metrics")


def run_benchmark(temp_directory: Path) -> Iterator[BenchmarkResult]:
    baseline, tenfold = (
        dict(_measure_commands(temp_directory, plate_count)) for plate_count in (117, 1170)
    )
    for name, (seconds, memory) in tenfold.items():
        target = TARGET if name in ("load", "refresh") else ""
        peer = f"10 × 117 plates, {baseline[name][1]:.2f} GB"
        yield BenchmarkResult(
            f"`{name}`, 1,170 plates", seconds, peer, 10 * baseline[name][0], target, memory
        )
    yield from _benchmark_cluster_costs(temp_directory)


def _measure_commands(
    temp_directory: Path, plate_count: int
) -> Iterator[tuple[str, tuple[float, float]]]:
    exports, plate_map = screens.ensure_exports(plate_count)
    path = temp_directory / f"{plate_count}.duckdb"
    reference_flags = [
        argument for plate in screens.REFERENCE_PLATES for argument in ("--reference", plate)
    ]
    yield (
        "load",
        measure_process(
            HETDB_EXECUTABLE, "load", path, exports, "--layout", plate_map, "--readout", "signal"
        ),
    )
    yield "refresh", measure_process(HETDB_EXECUTABLE, "refresh", path, *reference_flags)
    yield "validate", measure_process(HETDB_EXECUTABLE, "validate", path)
    yield "report", measure_process(HETDB_EXECUTABLE, "report", path)
    yield (
        "publish",
        measure_process(
            HETDB_EXECUTABLE, "publish", path, temp_directory / f"published{plate_count}.duckdb"
        ),
    )
    measure_process(HETDB_EXECUTABLE, "config", path, "--unset", "reference")
    yield "refresh, automatic reference", measure_process(HETDB_EXECUTABLE, "refresh", path)
    path.unlink()


def _benchmark_cluster_costs(temp_directory: Path) -> Iterator[BenchmarkResult]:
    exports, plate_map = screens.ensure_exports()
    screen = hetdb.Screen(temp_directory / "linked.duckdb")
    screen.load(
        exports, layout=plate_map, link=True, readout="signal", reference=screens.REFERENCE_PLATES
    )
    screen.refresh()
    with hetdb.connect(screen.path) as con:
        con.execute("set threads = 1")
        stages = [stage for stage in ALL_STAGES if stage.name in CLUSTER_STAGE_NAMES]
        durations = [_time_stage_tasks(con, stage) for stage in stages]
    worker_seconds, writer_seconds = map(sum, zip(*durations, strict=True))
    yield BenchmarkResult("a worker's time for one linked plate", worker_seconds / 117)
    yield BenchmarkResult(
        "the writer's time for one plate, sending and storing", writer_seconds / 117
    )


def _time_stage_tasks(con: Connection, stage: Stage) -> tuple[float, float]:
    """Run `stage` as a cluster does; return the seconds spent by the workers and by the writer."""
    settings, plates = read_settings(con), screens.create_simulation().plate_names
    batches = split_plates_into_batches(con, plates)
    tasks = [runner.build_stage_task(stage, settings, batch) for batch in batches]
    assert tasks[0].dependency_sql is not None
    start = time.perf_counter()
    builder = PayloadBuilder(con, tasks[0].dependency_sql)
    payloads = [pickle.dumps(builder.build_payload(task.plates)) for task in tasks]
    worker_start = time.perf_counter()
    results = []
    for task, payload in zip(tasks, payloads, strict=True):
        with pickle.loads(payload).open_database() as worker_con:
            results.append(task.function(worker_con))
    worker_seconds = time.perf_counter() - worker_start
    runner.store_stage_rows(con, stage, dict.fromkeys(plates, ""), results)
    return worker_seconds, time.perf_counter() - start - worker_seconds
