"""Prints how often simulated dose series get each status, and the coverage of their intervals.

python -m benchmarks.curve_rates
"""

from collections import Counter
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from hetdb.stats.dose_response import fit_dose_response
from hetdb.stats.groups import Floats, Groups

DOSES = 30 / 3.0 ** np.arange(10)[::-1]
SHAPES = ("sigmoid", "flat", "bell", "hook", "incomplete", "outlier")
# The mean of an unaffected cell, and that of a responding cell.
ASSAYS = {"inhibition": (100.0, 12.0), "activation": (20.0, 140.0)}
CELL_COUNT, CELL_CV, WELL_CV = 200, 0.35, 0.05


class Series(NamedTuple):
    """Dose series. `responses` and `sampling_variances` have the axes (series, well)."""

    doses: Floats
    responses: Floats
    sampling_variances: Floats
    ec50: Floats


def simulate_series(
    shape: str, assay: str, series_count: int, replicate_count: int = 1, control_count: int = 24
) -> Series:
    """Return the well means of series in which each cell responds fully or not at all."""
    rng = np.random.default_rng(0)
    doses = np.r_[np.zeros(control_count), np.repeat(DOSES, replicate_count)]
    ec50_range = {"incomplete": (30, 90), "bell": (0.03, 0.2)}.get(shape, (0.05, 1))
    ec50 = np.exp(rng.uniform(*np.log(ec50_range), (series_count, 1)))
    odds = (doses / ec50) ** rng.uniform(0.8, 2, (series_count, 1))
    multipliers = {
        "flat": 0,
        "outlier": 0,
        "bell": 1 / (1 + (doses / 5) ** 2),
        "hook": np.where(doses == DOSES[-1], 0.4, 1),
    }
    fraction = odds / (1 + odds) * multipliers.get(shape, 1)
    if shape == "outlier":
        wells = rng.integers(control_count, len(doses) - replicate_count, series_count)
        fraction[np.arange(series_count), wells] = 0.9
    unaffected, responding = ASSAYS[assay]
    means = unaffected + fraction * (responding - unaffected)
    mean_squares = (1 + CELL_CV**2) * (unaffected**2 + fraction * (responding**2 - unaffected**2))
    variances = (mean_squares - means**2) / CELL_COUNT
    responses = rng.normal(means, np.sqrt(variances)) * rng.lognormal(0, WELL_CV, means.shape)
    return Series(doses, responses, variances, ec50[:, 0])


def fit_series(series: Series) -> dict[str, Any]:
    doses = Groups.from_lists([series.doses] * len(series.ec50))
    return fit_dose_response(doses, series.responses.ravel(), series.sampling_variances.ravel())


def print_rates(series_count: int = 2000) -> None:
    for shape, assay, replicate_count in product(SHAPES, ASSAYS, (1, 2)):
        series = simulate_series(shape, assay, series_count, replicate_count)
        fits = fit_series(series)
        counts = Counter(fits["status"]).most_common()
        rates = [f"{status} {count / series_count:.1%}" for status, count in counts]
        if shape == "sigmoid":
            is_missed = (fits["ec50_low"] > series.ec50) | (fits["ec50_high"] < series.ec50)
            rates.append(f"coverage {1 - is_missed.mean():.1%}")
        print(f"{shape}, {assay}, {replicate_count} a dose: {', '.join(rates)}")


if __name__ == "__main__":
    print_rates()
