"""Peer implementations of the three heterogeneity indices, in NumPy, Polars and window SQL."""

import math
from itertools import pairwise

import numpy as np
import polars as pl
from scipy.special import ndtr


def compute_indices_with_numpy(
    values: np.ndarray, offsets: np.ndarray, low: float, high: float
) -> np.ndarray:
    """Loop over wells that are already contiguous, sorting each once."""
    width = high - low
    ranks = np.arange(np.diff(offsets).max() + 1.0)
    result = np.empty((len(offsets) - 1, 3))
    for row, (start, stop) in enumerate(pairwise(offsets.tolist())):
        x, n = np.sort(values[start:stop]), stop - start
        q1, median, q3 = (
            _compute_hazen_quantile(x, n, probability) for probability in (0.25, 0.5, 0.75)
        )
        bins = np.floor(64 * (x.clip(median - width, median + width) - low) / width)
        centred = x - x.sum() / n
        cdf_difference = ndtr(centred / math.sqrt(centred @ centred / (n - 1))) * n - ranks[:n]
        whisker_length = 1.5 * (q3 - q1)
        inlier_count = x.searchsorted(q3 + whisker_length, "right") - x.searchsorted(
            q1 - whisker_length
        )
        result[row] = (
            (2 * (bins @ ranks[:n]) - (n - 1) * bins.sum()) / (63 * n * n),
            max(cdf_difference.max(), 1 - cdf_difference.min()) / n,
            100 * (n - inlier_count) / n,
        )
    return result


def _compute_hazen_quantile(x: np.ndarray, n: int, probability: float) -> float:
    index, weight = divmod(n * probability - 0.5, 1)
    return x[int(index)] * (1 - weight) + x[int(index) + 1] * weight


def _approximate_normal_cdf(z, exp, sign):
    """Abramowitz and Stegun 26.2.17, to 1e-7: neither Polars nor DuckDB has the error function."""
    t = 1 / (1 + 0.2316419 * z * sign)
    series = t * (
        0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429)))
    )
    return 0.5 + sign * (0.5 - exp * series / math.sqrt(2 * math.pi))


def compute_indices_with_polars(cells: pl.DataFrame, low: float, high: float) -> pl.DataFrame:
    """Sort within groups once, then aggregate with expressions."""
    x, n, width = pl.col("signal"), pl.len(), high - low
    rank = pl.int_range(n).cast(pl.Float64)

    def build_quantile(probability: float) -> pl.Expr:
        position = n * probability - 0.5
        index, weight = position.floor().cast(pl.Int64), position - position.floor()
        return x.get(index) * (1 - weight) + x.get(index + 1) * weight

    z = (x - x.mean()) / x.std()
    cdf_difference = _approximate_normal_cdf(z, (-0.5 * z * z).exp(), z.sign()) * n - rank
    bins = (
        64 * (x.clip(build_quantile(0.5) - width, build_quantile(0.5) + width) - low) / width
    ).floor()
    whisker_length = 1.5 * (build_quantile(0.75) - build_quantile(0.25))
    sorted_cells = (
        cells.lazy().group_by("plate", "well").agg(x.sort()).with_row_index().explode("signal")
    )
    return (
        sorted_cells.group_by(pl.col("index").set_sorted())
        .agg(
            qe=(bins * (2 * rank - n + 1)).sum() / 63 / n / n,
            nnrm=pl.max_horizontal(cdf_difference.max(), 1 - cdf_difference.min()) / n,
            pct_outliers=100
            * (
                (x < build_quantile(0.25) - whisker_length)
                | (x > build_quantile(0.75) + whisker_length)
            ).mean(),
        )
        .collect()
    )


WINDOW_SQL = """
with ranked as (
    select plate, well, signal as x,
        row_number() over (partition by plate, well order by signal) - 1 as i
    from cells
),
wells as (
    select plate, well, count(*) as n, avg(signal) as mean, stddev_samp(signal) as sd,
        quantile_cont(signal, [0.25, 0.5, 0.75]) as q
    from cells group by plate, well
),
differences as (
    select *, (x - mean) / sd as z, 1 / (1 + 0.2316419 * abs(z)) as t,
        n * (0.5 + sign(z) * (0.5 - exp(-z * z / 2) * 0.3989422804 * t * (0.319381530 + t * (
            -0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))))
            - i as difference
    from ranked join wells using (plate, well)
)
select plate, well,
    sum(floor(64 * (least(greatest(x, q[2] - 45000), q[2] + 45000)) / 45000) * (2 * i - n + 1)
        / n / n) / 63 as qe,
    max(greatest(difference, 1 - difference) / n) as nnrm,
    100 * avg((x < q[1] - 1.5 * (q[3] - q[1]) or x > q[3] + 1.5 * (q[3] - q[1]))::int)
        as pct_outliers
from differences group by plate, well
"""
