"""Aggregating wells to profiles.

A simulated screen of 4 plates × 384 wells × 100 cells with 1,000 correlated features, loaded and
validated beforehand. The medians are timed within one process: `Screen.aggregate` reads the
database, and the peer reads the same cells from Parquet and calls `pycytominer.aggregate`. The
benchmark fails unless they agree to 1e-9.

The other rows time `hetdb aggregate` as a whole process that writes Parquet. pandas with SciPy
computes the ten statistics on a frame in memory; it is timed on one plate and two features, and
scaled. The 40 plates are linked Parquet files with the cells of the first plate, and are unchecked.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pyarrow.parquet
import pycytominer
from scipy import stats

import hetdb
from benchmarks.harness import HETDB_EXECUTABLE, BenchmarkResult, measure_min_time, measure_process
from benchmarks.simulated_profiles import (
    FactorModel,
    build_cell_table,
    build_wells,
    write_plate_map,
)
from hetdb.keywords import Statistic

FEATURE_COUNT, PEER_FEATURE_COUNT = 1_000, 2
PLATE_COUNT, CELL_COUNT, NEGATIVE_COUNT = 4, 100, 32
ALL_STATISTICS = [f"--statistic={name}" for name in get_args(Statistic.__value__)]


def _compute_peer_statistics(cells: pd.DataFrame, feature: str, negatives: list[str]) -> list:
    controls = cells.loc[cells["Metadata_Well"].isin(negatives), feature].to_numpy()
    high = cells[feature].quantile(0.999)
    distances = np.abs(np.subtract.outer(np.arange(64), np.arange(64))) / 63
    rows = []
    for _, well in cells.groupby("Metadata_Well")[feature]:
        values = well.to_numpy()
        mean, sd = values.mean(), values.std(ddof=1)
        q1, median, q3 = np.percentile(values, [25, 50, 75])
        shares = np.histogram(values, 64, (0, high))[0] / len(values)
        rows.append(
            (
                *(median, mean, sd, stats.median_abs_deviation(values), q3 - q1),
                shares @ distances @ shares / 2,
                stats.ks_1samp(values, stats.norm.cdf, (mean, sd), method="asymp").statistic,
                100 * np.mean(np.abs(values - (q1 + q3) / 2) > 2 * (q3 - q1)),
                stats.ks_2samp(values, controls, method="asymp").statistic,
                stats.wasserstein_distance(values, controls),
            )
        )
    return rows


def _compare_medians(screen: hetdb.Screen, exports: Path) -> BenchmarkResult:
    frames = {}

    def run_hetdb() -> None:
        frames["actual"] = screen.aggregate(statistic="median")

    def run_peer() -> None:
        frames["expected"] = pycytominer.aggregate(pd.read_parquet(exports))

    seconds, peer_seconds = measure_min_time(run_hetdb, 2), measure_min_time(run_peer, 2)
    actual = frames["actual"][frames["expected"].columns]
    pd.testing.assert_frame_equal(actual, frames["expected"], rtol=1e-9, atol=1e-9)
    description = f"medians of {FEATURE_COUNT:,} features"
    return BenchmarkResult(description, seconds, "pycytominer", peer_seconds, "2.5×")


def run_benchmark(temp_directory: Path) -> Iterator[BenchmarkResult]:
    model, wells, rng = FactorModel(FEATURE_COUNT), build_wells(), np.random.default_rng(0)
    exports, copies = temp_directory / "exports", temp_directory / "copies"
    exports.mkdir()
    copies.mkdir()
    for index in range(PLATE_COUNT):
        values = model.simulate_plate(rng, len(wells), CELL_COUNT)
        cells = build_cell_table(f"P{index}", wells, model.features, values)
        pyarrow.parquet.write_table(cells, exports / f"P{index}.parquet", use_dictionary=False)
    plate_map = write_plate_map(temp_directory / "map.csv", wells, NEGATIVE_COUNT)
    screen = hetdb.Screen(temp_directory / "screen.duckdb")
    screen.load(exports, layout=plate_map)
    seconds, memory = measure_process(HETDB_EXECUTABLE, "validate", screen.path)
    yield BenchmarkResult("`hetdb validate`, on all features", seconds, gigabytes=memory)
    yield _compare_medians(screen, exports)

    frame = cells.select(["Metadata_Well", *model.features[:PEER_FEATURE_COUNT]]).to_pandas()
    peer_seconds = (PLATE_COUNT * FEATURE_COUNT / PEER_FEATURE_COUNT) * measure_min_time(
        lambda: [
            _compute_peer_statistics(frame, name, wells[:NEGATIVE_COUNT])
            for name in model.features[:PEER_FEATURE_COUNT]
        ],
        1,
    )
    output_path = temp_directory / "profiles.parquet"
    screen.aggregate(features=model.features[0], statistic=get_args(Statistic.__value__))
    seconds, memory = measure_process(
        HETDB_EXECUTABLE, "aggregate", screen.path, output_path, *ALL_STATISTICS
    )
    yield BenchmarkResult(
        "all ten statistics", seconds, "pandas and SciPy", peer_seconds, "50×", memory
    )

    # A file without a plate column takes its plate from its name, so hard links are new plates.
    first_plate = pyarrow.parquet.read_table(exports / "P0.parquet").drop_columns("Metadata_Plate")
    pyarrow.parquet.write_table(first_plate, temp_directory / "plate.parquet", use_dictionary=False)
    large = hetdb.Screen(temp_directory / "large.duckdb")
    for index in range(10 * PLATE_COUNT):
        (copies / f"Plate{index:02}.parquet").hardlink_to(temp_directory / "plate.parquet")
    large.load(copies, layout=plate_map, link=True, check_features=False)
    seconds, memory = measure_process(HETDB_EXECUTABLE, "aggregate", large.path, output_path)
    assert pyarrow.parquet.read_metadata(output_path).num_rows == 10 * PLATE_COUNT * len(wells)
    yield BenchmarkResult("median and IQR, 40 plates", seconds, target="1.5 GB", gigabytes=memory)
