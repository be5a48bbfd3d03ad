"""The heterogeneity indices and the other summaries of a sorted well.

QE, nNRM and %OL are equations 3 to 5 of "A Metric and Workflow for Quality Control in the Analysis
of Heterogeneity in Phenotypic Profiles and Screens".
"""

import math

import numpy as np
from numpy.typing import NDArray

from hetdb.stats.groups import Floats, Groups, Integers
from hetdb.stats.jit import compile_kernel, compile_simd_kernel
from hetdb.stats.ks import count_values_below, find_max_cdf_gap

_SUMMARY_FIELDS = ("mean", "sd", "median", "nnrm", "pct_outliers", "min", "max", "n_at_max")


def summarize_wells(wells: Groups) -> dict[str, Floats]:
    """Return each sorted well's size, moments, extremes, nNRM and %OL."""
    columns = np.full((len(_SUMMARY_FIELDS), len(wells.sizes)), np.nan)
    _fill_summaries(*wells, columns)
    return {"n": wells.sizes.astype(np.float64), **dict(zip(_SUMMARY_FIELDS, columns, strict=True))}


def compute_quadratic_entropy(wells: Groups, low: Floats, high: Floats, bins: Floats) -> Floats:
    """Return each sorted well's QE = Σ over i > j of pᵢ pⱼ (i − j) / (bins − 1).

    Bins continue past the range, so a well outside it keeps its spread; but cells are clipped to
    the well's median ± the range's width, so that a speck of debris has little weight.
    """
    entropies = np.full(len(wells.sizes), np.nan)
    _fill_quadratic_entropy(*wells, low.copy(), high.copy(), bins.copy(), entropies)
    return entropies


def compute_percent_above(wells: Groups, thresholds: Floats) -> Floats:
    """Return the percent of each sorted well's cells that lie strictly above its threshold."""
    percents = np.full(len(wells.sizes), np.nan)
    _fill_percent_above(*wells, thresholds.copy(), percents)
    return percents


def compute_histograms(wells: Groups, low: Floats, high: Floats, bins: int) -> NDArray[np.int32]:
    """Return each sorted well's counts below `low`, in `bins` equal bins, and above `high`."""
    counts = np.zeros((len(wells.sizes), bins + 2), np.int32)
    _fill_histograms(*wells, low.copy(), high.copy(), counts)
    return counts


@compile_kernel
def _fill_summaries(values: Floats, offsets: Integers, columns: Floats) -> None:
    for row in range(len(offsets) - 1):
        cells = values[offsets[row] : offsets[row + 1]]
        n = len(cells)
        if n == 0:
            continue
        median = _compute_quantile(cells, 0.5)
        mean, sd = _compute_mean_and_sd(cells, median)
        columns[0, row], columns[1, row], columns[2, row] = mean, sd, median
        if 0 < sd < np.inf:
            columns[3, row] = abs(find_max_cdf_gap(cells, cells[:0], mean, sd))
        q1, q3 = _compute_quantile(cells, 0.25), _compute_quantile(cells, 0.75)
        fence_distance = 1.5 * (q3 - q1)
        inlier_count = count_values_below(cells, q3 + fence_distance, np.True_)
        inlier_count -= count_values_below(cells, q1 - fence_distance, np.False_)
        columns[4, row] = 100 * (n - inlier_count) / n
        columns[5, row], columns[6, row] = cells[0], cells[-1]
        columns[7, row] = n - count_values_below(cells, cells[-1], np.False_)


@compile_simd_kernel
def _compute_mean_and_sd(cells: Floats, median: float) -> tuple[float, float]:
    """Sum deviations from `median`, which avoids cancellation and gives a constant well SD 0."""
    total, sum_squares = 0.0, 0.0
    for i in range(len(cells)):
        deviation = cells[i] - median
        total += deviation
        sum_squares += deviation * deviation
    n = len(cells)
    return median + total / n, np.sqrt((sum_squares - total * total / n) / (n - 1))


@compile_kernel
def _compute_quantile(cells: Floats, probability: float) -> float:
    """Return Matlab's quantile of sorted `cells`: NumPy's "hazen" method, with NumPy's rounding."""
    position = min(max(len(cells) * probability - 0.5, 0.0), len(cells) - 1.0)
    index = int(position)
    lower, upper, weight = cells[index], cells[min(index + 1, len(cells) - 1)], position - index
    if weight < 0.5:
        return lower + (upper - lower) * weight
    return upper - (upper - lower) * (1 - weight)


@compile_kernel
def _fill_quadratic_entropy(
    values: Floats, offsets: Integers, lows: Floats, highs: Floats, bins: Floats, entropies: Floats
) -> None:
    for row in range(len(entropies)):
        cells = values[offsets[row] : offsets[row + 1]]
        n, low, width, bin_count = len(cells), lows[row], highs[row] - lows[row], bins[row]
        if n == 0 or not (0 < width < np.inf and bin_count >= 2):
            continue
        median = _compute_quantile(cells, 0.5)
        clip_min, clip_max = median - width, median + width
        median_bin = np.floor(bin_count * (median - low) / width)
        if not math.isfinite(median_bin):
            continue
        # Over sorted cells, the sum of all pairs' differences is a weighted sum of the cells.
        total = 0
        for i in range(n):
            clipped = min(max(cells[i], clip_min), clip_max)
            bin_offset = np.floor(bin_count * (clipped - low) / width) - median_bin
            total += int(bin_offset) * (2 * i - n + 1)
        entropies[row] = total / (float(n) * n * (bin_count - 1))


@compile_kernel
def _fill_percent_above(
    values: Floats, offsets: Integers, thresholds: Floats, percents: Floats
) -> None:
    for row, threshold in enumerate(thresholds):
        cells = values[offsets[row] : offsets[row + 1]]
        if len(cells) and not math.isnan(threshold):
            count_above = len(cells) - count_values_below(cells, threshold, np.True_)
            percents[row] = 100 * count_above / len(cells)


@compile_kernel
def _fill_histograms(
    values: Floats, offsets: Integers, lows: Floats, highs: Floats, counts: NDArray[np.int32]
) -> None:
    bins = counts.shape[1] - 2
    for row, low in enumerate(lows):
        cells = values[offsets[row] : offsets[row + 1]]
        if not 1e-300 < highs[row] - low < np.inf:
            continue
        scale = bins / (highs[row] - low)
        start = count_values_below(cells, low, np.False_)
        stop = count_values_below(cells, highs[row], np.True_)
        counts[row, 0], counts[row, bins + 1] = start, len(cells) - stop
        # Record the end index of each bin, because a store is faster than an increment.
        bin_ends = counts[row, 1 : bins + 1]
        for i in range(start, stop):
            bin_ends[np.uint64(min(int((cells[np.uint64(i)] - low) * scale), bins - 1))] = i + 1
        for bin_index in range(bins):
            end = max(bin_ends[bin_index], start)
            bin_ends[bin_index], start = end - start, end
