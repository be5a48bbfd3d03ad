"""The QC job in pandas and SciPy: the peer of `hetdb refresh`, and the tests' reference result.

As a program: `python -m benchmarks.pandas_qc EXPORTS PLATE_MAP OUT REFERENCE...`.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats


def compute_quadratic_entropy(x: np.ndarray, low: float, high: float, bin_count: int = 64) -> float:
    median, width = np.median(x), high - low
    bin_indexes = np.floor(bin_count * (np.clip(x, median - width, median + width) - low) / width)
    cdf = np.cumsum(np.bincount((bin_indexes - bin_indexes.min()).astype(int))) / len(x)
    return float(cdf @ (1 - cdf)) / (bin_count - 1)


def compute_nnrm(x: np.ndarray) -> float:
    # The asymptotic method skips the exact p-value, which is not needed.
    z = (x - x.mean()) / x.std(ddof=1)
    return stats.ks_1samp(z, special.ndtr, method="asymp").statistic


def compute_pct_outliers(x: np.ndarray) -> float:
    q1, q3 = np.percentile(x, [25, 75], method="hazen")
    whisker_length = 1.5 * (q3 - q1)
    return 100 * np.mean((x < q1 - whisker_length) | (x > q3 + whisker_length))


def compute_indices(values: pd.api.typing.SeriesGroupBy, low: float, high: float) -> pd.DataFrame:
    """Return the three indices of each group."""
    rows = {}
    for key, group in values:
        x = group.to_numpy()
        rows[key] = (
            compute_quadratic_entropy(x, low, high),
            compute_nnrm(x),
            compute_pct_outliers(x),
        )
    table = pd.DataFrame(rows.values(), columns=["qe", "nnrm", "pct_outliers"])
    return table.set_axis(pd.MultiIndex.from_tuples(rows, names=["plate", "well"]))


def compute_plate_qc(
    cells: pd.DataFrame,
    layout: pd.DataFrame,
    reference: Sequence[str],
    signal_role: str = "negative",
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the per-well and per-plate metrics of `cells.signal`, with ratio normalization."""
    background_role = "positive" if signal_role == "negative" else "negative"
    by_well = cells.groupby(["plate", "well"], observed=True)
    wells = by_well["signal"].agg(n_cells="count", raw_mean="mean")
    wells["role"] = layout.set_index(["plate", "well"])["role"]
    role = pd.Categorical(wells["role"]).take(by_well.ngroup().to_numpy())
    is_reference = cells["plate"].isin(reference)

    def broadcast_to_cells(by_plate: pd.Series) -> np.ndarray:
        plates = cells["plate"].astype("category").cat
        return by_plate.reindex(plates.categories).to_numpy()[plates.codes]

    controls = cells[role == signal_role]
    target = controls["signal"][controls["plate"].isin(reference)].median()
    scale = target / controls.groupby("plate", observed=True)["signal"].median()
    cells["value"] = cells["signal"] * broadcast_to_cells(scale)
    baseline = cells[role == background_role].groupby("plate", observed=True)["signal"]
    cells["active"] = cells["signal"] > broadcast_to_cells(baseline.mean() + 3 * baseline.std())
    p0_1, p99, p99_9 = np.percentile(cells["value"][is_reference], [0.1, 99, 99.9])
    low = min(0, p0_1)

    wells = wells.join(by_well["value"].agg(mean="mean", sd="std", median="median"))
    wells["pct_active"] = 100 * by_well["active"].mean()
    wells = wells.join(compute_indices(by_well["value"], low, min(p99_9, low + 1.5 * (p99 - low))))
    distances = {}
    for control in (signal_role, background_role):
        pooled = np.sort(cells["value"][is_reference & (role == control)])
        for key, x in cells[role == control].groupby(["plate", "well"], observed=True)["value"]:
            distances[key] = stats.ks_2samp(x.to_numpy(), pooled, method="asymp").statistic
    wells["qc_ks"] = pd.Series(distances)

    signal_wells = wells[wells["role"] == signal_role].groupby("plate")
    background_wells = wells[wells["role"] == background_role].groupby("plate")
    means = signal_wells["raw_mean"].mean(), background_wells["raw_mean"].mean()
    sds = signal_wells["raw_mean"].std(), background_wells["raw_mean"].std()
    plates = {
        "scale": scale,
        "z_prime": 1 - 3 * (sds[0] + sds[1]) / abs(means[0] - means[1]),
        "signal_to_background": means[0] / means[1],
        "qc_ks": signal_wells["qc_ks"].mean(),
    }
    return wells, pd.DataFrame(plates)


def read_cells(export_directory: Path) -> pd.DataFrame:
    """Return the plate, well and signal of a directory of CSV or Parquet files."""
    columns = ["plate", "well", "signal"]
    if csv_files := sorted(export_directory.glob("*.csv")):
        cells = pd.concat(pd.read_csv(file, usecols=columns) for file in csv_files)
        return cells.reset_index(drop=True).astype(dict.fromkeys(columns[:2], "category"))
    return pd.read_parquet(export_directory, columns=columns, read_dictionary=columns[:2])


if __name__ == "__main__":
    export_directory, plate_map, output_directory = map(Path, sys.argv[1:4])
    results = compute_plate_qc(read_cells(export_directory), pd.read_csv(plate_map), sys.argv[4:])
    for name, table in zip(("wells", "plates"), results, strict=True):
        table.to_parquet(output_directory / f"{name}.parquet")
