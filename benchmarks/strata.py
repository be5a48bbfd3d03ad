"""The stratum table

A simulated screen of the paper's size (117 plates of 384 wells, 34 million cells) with a readout
and seven metrics. The job computes each plate's quartiles of every metric and, in each quartile,
every well's count, mean and SD and the controls' Z′, KS distance and SSMD. hetdb reads its database
and stores the rows. The peer reads one Parquet file per plate, and uses `qcut`, `groupby` and
`ks_2samp`; it keeps its rows in memory, and is timed on 6 plates and scaled. A test asserts that
the two results are equal.

The target is missed: reading the cells and storing the wells' rows take over half of the time.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import hetdb
from benchmarks.harness import BenchmarkResult, measure_min_time
from hetdb.analyses.cell_metrics.stages import WELL_STRATA_STAGE
from hetdb.pipeline.runner import run_stages
from hetdb.store.connection import open_store
from hetdb.store.settings import read_settings

METRICS = [f"metric_{index}" for index in range(1, 8)]
WELLS = [f"{row}{column:02}" for row in "ABCDEFGHIJKLMNOP" for column in range(1, 25)]
ROLES = pd.Series(
    [{"01": "negative", "24": "positive"}.get(well[1:], "sample") for well in WELLS], WELLS
)
PEER_PLATE_COUNT = 6


def simulate_plate(plate_number: int, cells_per_well: int = 757) -> pd.DataFrame:
    rng = np.random.default_rng(plate_number)
    well = np.repeat(np.arange(len(WELLS)), cells_per_well)
    metrics = rng.uniform(0, 1, (len(METRICS), len(well))).round(4)
    effect = 600 * (ROLES.to_numpy() == "positive")[well] * metrics[0]
    columns = {
        "plate": pd.Categorical.from_codes(np.zeros(len(well), int), [f"P{plate_number:04}"]),
        "well": pd.Categorical.from_codes(well, WELLS),
        "signal": rng.normal(1000 - effect, 150).round(2),
    }
    return pd.DataFrame(columns | dict(zip(METRICS, metrics, strict=True)))


def compute_strata_with_pandas(
    cells: pd.DataFrame, roles: pd.Series, metrics: list[str], readout: str
) -> tuple:
    """Return one plate's summary per well and stratum, and Z′, KS distance and SSMD per stratum."""
    role = cells["well"].map(roles)
    controls = {name: cells[role == name] for name in ("positive", "negative")}
    wells, rows = {}, []
    for metric in metrics:
        strata = pd.qcut(cells[metric], 4, labels=False).rename("stratum") + 1
        summary = cells.groupby([strata, "well"], observed=True)[readout].agg(
            ["count", "mean", "std"]
        )
        wells[metric] = summary
        means = summary.loc[summary["count"] >= 30, "mean"].unstack("stratum")
        positive, negative = (means[roles[means.index].to_numpy() == name] for name in controls)
        mean_difference = positive.mean() - negative.mean()
        z_prime = 1 - 3 * (positive.std() + negative.std()) / mean_difference.abs()
        ssmd = mean_difference / np.hypot(positive.std(), negative.std())
        pooled = [
            control_cells[readout].groupby(strata[control_cells.index])
            for control_cells in controls.values()
        ]
        for stratum in means.columns:
            test = stats.ks_2samp(
                *(grouped.get_group(stratum) for grouped in pooled), method="asymp"
            )
            rows.append((metric, stratum, z_prime[stratum], test.statistic, ssmd[stratum]))
    columns = ["metric", "stratum", "z_prime", "ks_distance", "ssmd"]
    return pd.concat(wells, names=["metric"]), pd.DataFrame(rows, columns=columns)


def run_benchmark(temp_directory: Path, plate_count: int = 117) -> Iterator[BenchmarkResult]:
    screen = hetdb.Screen(temp_directory / "strata.duckdb")
    for start in range(0, plate_count, 13):
        screen.load(*map(simulate_plate, range(start, min(start + 13, plate_count))))
    ROLES.rename("role").to_csv(temp_directory / "strata-map.csv", index_label="well")
    files = [temp_directory / f"strata{index}.parquet" for index in range(PEER_PLATE_COUNT)]
    for index, file in enumerate(files):
        simulate_plate(index).to_parquet(file)
    screen.strata(
        layout=temp_directory / "strata-map.csv",
        readout="signal",
        reference="P0000",
        config={"cell_metrics": {"measures": {metric: metric for metric in METRICS}}},
    )
    with open_store(screen.path) as con:

        def compute_stratum_table() -> None:
            run_stages(con, read_settings(con), [WELL_STRATA_STAGE], force=True)
            con.sql("from stratum_qc").df()

        seconds = measure_min_time(compute_stratum_table, 2)
    screen.path.unlink()
    peer_seconds = measure_min_time(
        lambda: [
            compute_strata_with_pandas(pd.read_parquet(file), ROLES, METRICS, "signal")
            for file in files
        ],
        2,
    )
    description = f"stratum table, {plate_count} plates and 7 metrics"
    yield BenchmarkResult(
        description,
        seconds,
        "pandas and SciPy",
        peer_seconds * plate_count / PEER_PLATE_COUNT,
        target="10×",
    )
