"""The cost of many assays.

The same simulated cells are judged as 200 assays and, with `--assay-column ""`, as one. Side by
side, 100 plates of 384 wells each hold 8 assays of 48 wells, so each assay is on 4 plates. One to
a plate, 200 plates of 96 wells each hold one. The times are CPU seconds of the whole process: `run`
from the exports to the report, and `refresh --all` of plate QC alone.
"""

import resource
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import HETDB_EXECUTABLE, BenchmarkResult
from hetdb.readers.wells import PLATE_FORMATS, format_well

ASSAY_COUNT, CELLS_PER_WELL = 200, 100
# The plate count, the wells on a plate, and the assays on a plate.
DESIGNS = {"side by side": (100, 384, 8), "one to a plate": (200, 96, 1)}


def write_screen(directory: Path, plate_count: int, well_count: int, assays_per_plate: int) -> None:
    """Write `cells.parquet` and `map.csv`. All cell lines are alike, so both screens pass."""
    wells = [
        format_well(row + 1, column + 1) for row, column in np.ndindex(PLATE_FORMATS[well_count])
    ]
    plate, well = np.divmod(np.arange(plate_count * well_count), well_count)
    block, position = np.divmod(np.arange(len(plate)), well_count // assays_per_plate)
    is_negative, is_positive = position % 12 == 0, position % 12 == 11
    layout = pd.DataFrame(
        {
            "plate": [f"P{number + 1:03}" for number in plate],
            "well": np.take(wells, well),
            "cell_line": [f"line {number + 1}" for number in block % ASSAY_COUNT],
            "treatment": np.select(
                [is_negative, is_positive], ["DMSO", "stattic"], [f"c{n}" for n in position]
            ),
        }
    )
    layout.to_csv(directory / "map.csv", index=False)
    rng = np.random.default_rng(0)
    levels = np.where(is_positive, 100, 1000) * rng.normal(1, 0.03, len(layout))
    cells = layout[["plate", "well"]].astype("category").loc[layout.index.repeat(CELLS_PER_WELL)]
    cells["signal"] = levels.repeat(CELLS_PER_WELL) * rng.lognormal(0, 0.2, len(cells))
    cells.to_parquet(directory / "cells.parquet", index=False)


def measure_cpu_time(*arguments: object) -> float:
    """Run hetdb with `arguments`, and return its user and system time in seconds."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [HETDB_EXECUTABLE, *map(str, arguments)]
    completed = subprocess.run(command, capture_output=True, text=True, check=False)
    if completed.returncode not in (0, 1) or "Traceback" in completed.stderr:
        raise RuntimeError(f"{command} exited {completed.returncode}:\n{completed.stderr}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def run_benchmark(temp_directory: Path) -> Iterator[BenchmarkResult]:
    for name, design in DESIGNS.items():
        (directory := temp_directory / name).mkdir()
        write_screen(directory, *design)
        inputs = directory / "cells.parquet", "--layout", directory / "map.csv"
        seconds: dict[str, list[float]] = {"run": [], "refresh --all": []}
        for column in ("cell_line", ""):
            path = directory / f"by-{column}.duckdb"
            options = "--positive", "stattic", "--assay-column", column
            seconds["run"].append(measure_cpu_time("run", path, *inputs, *options))
            seconds["refresh --all"].append(measure_cpu_time("refresh", path, "--all"))
        for command, (many, one) in seconds.items():
            description = f"`{command}`, {ASSAY_COUNT} assays {name} (CPU time)"
            yield BenchmarkResult(description, many, "one assay", one, "0.33×")
