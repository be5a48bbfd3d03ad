"""Profiling a wide screen.

A simulated screen of 4 plates × 384 wells × 100 cells with 2,000 features. `hetdb profile` is timed
as a whole process. The peer is `benchmarks/pandas_qc.py` on a frame in memory, timed on 4 features
and scaled to 2,000. The narrow table has the same cells and only the queried feature.

The query reads only that column from the wide table. The difference is the fixed time that DuckDB
takes to bind a view of 2,000 columns, and does not grow with the number of cells.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

import hetdb
from benchmarks import pandas_qc
from benchmarks.harness import HETDB_EXECUTABLE, BenchmarkResult, measure_min_time, measure_process
from hetdb.analyses.simulated_screen import SimulatedScreen

FEATURE_COUNT, PEER_FEATURE_COUNT = 2_000, 4
QUERY = "select plate, well, nnrm(list(feature_7)) from cells group by plate, well"


def _time_query(screen: hetdb.Screen) -> float:
    with hetdb.connect(screen.path, read_only=True) as con:
        return measure_min_time(lambda: con.sql(QUERY).to_arrow_table(), 5)


def run_benchmark(temp_directory: Path) -> Iterator[BenchmarkResult]:
    simulated = SimulatedScreen(4, 100)
    exports, plate_map = simulated.write_files(temp_directory, "parquet")
    rng = np.random.default_rng(0)
    for path in exports.iterdir():
        cells = pyarrow.parquet.read_table(path)
        signal = cells["signal"].to_numpy()
        features = {
            f"feature_{index}": signal * (index % 10) / 10 + rng.gamma(4, 1000, len(signal))
            for index in range(FEATURE_COUNT)
        }
        table = pa.table({"plate": cells["plate"], "well": cells["well"]} | features)
        pyarrow.parquet.write_table(table, path)
    wide, narrow = (hetdb.Screen(temp_directory / f"{name}.duckdb") for name in ("wide", "narrow"))
    wide.load(exports, layout=plate_map)
    narrow.load(exports, layout=plate_map, features="feature_7")

    feature_names = [f"feature_{index + 1}" for index in range(PEER_FEATURE_COUNT)]
    frame = pyarrow.parquet.read_table(
        exports, columns=["plate", "well", *feature_names]
    ).to_pandas()
    frame = frame.astype({"plate": "category", "well": "category"})
    layout = simulated.build_layout().to_pandas()

    def run_pandas_qc() -> None:
        for name in feature_names:
            cells = frame[["plate", "well"]].assign(signal=frame[name])
            pandas_qc.compute_plate_qc(cells, layout, simulated.plate_names)

    seconds, memory = measure_process(HETDB_EXECUTABLE, "profile", wide.path)
    peer_seconds = measure_min_time(run_pandas_qc, 1) * FEATURE_COUNT / PEER_FEATURE_COUNT
    yield BenchmarkResult(
        "2,000 features", seconds, "pandas and SciPy", peer_seconds, "20×, 2 GB", memory
    )

    wide_seconds, narrow_seconds = _time_query(wide), _time_query(narrow)
    yield BenchmarkResult(
        "nNRM of one feature of 2,000", wide_seconds, "a narrow table", narrow_seconds, "1×"
    )
