"""Scores that compare a well's distribution with a baseline's, and a well's L-moments."""

import numpy as np

from hetdb.stats.groups import BoolArray, Floats, Groups, Integers
from hetdb.stats.indices import compute_percent_above
from hetdb.stats.jit import compile_kernel, compile_simd_kernel
from hetdb.stats.ks import compute_signed_ks


def compare_wells(wells: Groups, is_baseline: BoolArray, is_positive: BoolArray) -> Floats:
    """Return rows of SSMD, signed KS, EMD and percent responding for a plate's sorted wells."""
    baseline, positive = (
        np.sort(wells.values[np.repeat(mask, wells.sizes)]) for mask in (is_baseline, is_positive)
    )
    if len(baseline) < 2:
        return np.full((4, len(wells.sizes)), np.nan)
    return np.array(
        [
            _compute_ssmd(*wells, baseline.mean(), baseline.var(ddof=1)),
            compute_signed_ks(wells, Groups(baseline, np.array([0, len(baseline)]))),
            compute_earth_movers_distances(wells, baseline),
            compute_percent_responding(wells, baseline, positive),
        ]
    )


@compile_simd_kernel
def _compute_ssmd(values: Floats, offsets: Integers, mean: float, variance: float) -> Floats:
    scores = np.empty(len(offsets) - 1)
    for well in range(len(scores)):
        cells = values[offsets[well] : offsets[well + 1]]
        total = sum_squares = 0.0
        for index in range(len(cells)):
            total += cells[index]
        well_mean = total / len(cells)
        for index in range(len(cells)):
            sum_squares += (cells[index] - well_mean) ** 2
        scores[well] = (well_mean - mean) / np.sqrt(sum_squares / (len(cells) - 1) + variance)
    return scores


def compute_earth_movers_distances(wells: Groups, baseline: Floats) -> Floats:
    """Return each sorted well's earth mover's (Wasserstein-1) distance to the sorted baseline.

    EMD = ∫ |Q_well(u) − Q_baseline(u)| du over the quantile functions. With prefix sums of the
    baseline, the time per well is proportional to the well's size and not to the baseline's.
    """
    distances = np.full(len(wells.sizes), np.nan)
    if len(baseline):
        median = baseline[len(baseline) // 2]
        prefix_sums = np.zeros(len(baseline) + 1)
        np.cumsum(baseline - median, out=prefix_sums[1:])
        _fill_earth_movers_distances(*wells, baseline, prefix_sums, median, distances)
    return distances


@compile_kernel
def _fill_earth_movers_distances(
    values: Floats,
    offsets: Integers,
    baseline: Floats,
    prefix_sums: Floats,
    median: float,
    out: Floats,
) -> None:
    baseline_size = len(baseline)
    for well in range(len(out)):
        cell_count = offsets[well + 1] - offsets[well]
        total = start = start_sum = 0.0
        start_index, ranks_per_cell = 0, baseline_size / cell_count
        for rank in range(cell_count):
            # This cell is transported to the baseline's cells between ranks `start` and `stop`.
            cell, stop = values[offsets[well] + rank], (rank + 1) * ranks_per_cell
            stop_index = min(int(stop), baseline_size - 1)
            stop_sum = prefix_sums[stop_index] + (stop - stop_index) * (
                baseline[stop_index] - median
            )
            if baseline[start_index] < cell < baseline[stop_index]:
                low, split = start_index, stop_index
                while split - low > 1:
                    midpoint = (low + split) // 2
                    low, split = (midpoint, split) if baseline[midpoint] < cell else (low, midpoint)
                total += (cell - median) * (2 * split - start - stop)
                total += start_sum + stop_sum - 2 * prefix_sums[split]
            else:
                total += abs((cell - median) * ranks_per_cell - (stop_sum - start_sum))
            start_index, start, start_sum = stop_index, stop, stop_sum
        if cell_count:
            out[well] = total / baseline_size


def compute_percent_responding(wells: Groups, baseline: Floats, positive: Floats) -> Floats:
    """Return the percent of each well's cells on the positive control's side of a threshold.

    The threshold maximizes Youden's index between the `baseline` and `positive` cells, whichever is
    higher. All inputs must be sorted.
    """
    if not (len(baseline) and len(positive)):
        return np.full(len(wells.sizes), np.nan)
    upward_gap, upward_threshold = _find_youden_threshold(baseline, positive)
    downward_gap, downward_threshold = _find_youden_threshold(positive, baseline)
    if max(upward_gap, downward_gap) <= 0:
        return np.full(len(wells.sizes), np.nan)
    is_increasing = upward_gap >= downward_gap
    threshold = upward_threshold if is_increasing else downward_threshold
    pct_above = compute_percent_above(wells, np.full(len(wells.sizes), threshold))
    return pct_above if is_increasing else 100 - pct_above


@compile_kernel
def _find_youden_threshold(lower: Floats, upper: Floats) -> tuple[float, float]:
    """Return the maximum of CDF(`lower`) − CDF(`upper`), and the midpoint of where it occurs."""
    max_gap, threshold, upper_rank = 0, np.nan, 0
    for rank in range(len(lower)):
        while upper_rank < len(upper) and upper[upper_rank] <= lower[rank]:
            upper_rank += 1
        gap = (rank + 1) * len(upper) - upper_rank * len(lower)
        if gap > max_gap:
            max_gap, threshold = gap, lower[rank] / 2 + upper[upper_rank] / 2
    return max_gap / (len(lower) * len(upper)), threshold


def compute_l_moments(wells: Groups) -> Floats:
    """Return rows of L-scale, L-skewness and L-kurtosis for sorted wells (Hosking's estimators).

    They are linear in the ordered cells, so one bright speck moves them far less than it moves
    the SD, skewness and kurtosis, and they are close to normal from well to well.
    """
    out = np.full((3, len(wells.sizes)), np.nan)
    _fill_l_moments(*wells, out)
    return out


def count_distinct_values(wells: Groups) -> Floats:
    """Return the number of different values in each of the sorted `wells`."""
    counts = np.minimum(wells.sizes, 1).astype(float)
    _add_value_changes(*wells, counts)
    return counts


@compile_simd_kernel
def _add_value_changes(values: Floats, offsets: Integers, counts: Floats) -> None:
    for well in range(len(offsets) - 1):
        cells = values[offsets[well] : offsets[well + 1]]
        change_count = 0
        for index in range(len(cells) - 1):
            change_count += cells[index] != cells[index + 1]
        counts[well] += change_count


@compile_simd_kernel
def _fill_l_moments(values: Floats, offsets: Integers, out: Floats) -> None:
    for well in range(len(offsets) - 1):
        cells = values[offsets[well] : offsets[well + 1]]
        n = len(cells)
        if n < 4:
            continue
        median, b0, b1, b2, b3 = cells[n // 2], 0.0, 0.0, 0.0, 0.0
        for rank in range(n):
            value = cells[rank] - median
            b0, b1 = b0 + value, b1 + value * rank
            b2, b3 = b2 + value * rank * (rank - 1), b3 + value * rank * (rank - 1) * (rank - 2)
        b1, b2, b3 = b1 / (n - 1), b2 / (n - 1) / (n - 2), b3 / (n - 1) / (n - 2) / (n - 3)
        scale = 2 * b1 - b0
        out[0, well] = scale / n
        out[1, well] = (6 * b2 - 6 * b1 + b0) / scale
        out[2, well] = (20 * b3 - 30 * b2 + 12 * b1 - b0) / scale
