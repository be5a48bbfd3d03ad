"""The exact Kolmogorov-Smirnov statistic, against a sample or against a normal distribution."""

import math

import numpy as np

from hetdb.stats.groups import Floats, Groups, Integers
from hetdb.stats.jit import compile_kernel

_PROBE_COUNT = 32
# NumPy's booleans, because Numba compiles a function again for each literal argument.
_INCLUSIVE, _EXCLUSIVE = np.True_, np.False_


def compute_signed_ks(
    samples: Groups, others: Groups, other_indices: Integers | None = None
) -> Floats:
    """Return each sample's KS statistic against a group of `others`, as `ks_2samp` gives it.

    All groups must be sorted. The statistic is positive if the sample has the higher values, and
    NaN if either group is empty. Sample `i` is compared with group `other_indices[i]`: by default
    group `i`, or the only group.
    """
    if other_indices is None:
        sample_count = len(samples.offsets) - 1
        other_indices = (
            np.arange(sample_count) if len(others.offsets) > 2 else np.zeros(sample_count, np.int64)
        )
    return compute_paired_ks(samples, np.arange(len(other_indices)), others, other_indices)


def compute_paired_ks(
    samples: Groups, sample_indices: Integers, others: Groups, other_indices: Integers
) -> Floats:
    """Return the signed KS statistic of each pair (`sample_indices[i]`, `other_indices[i]`)."""
    statistics = np.full(len(sample_indices), np.nan)
    _fill_signed_ks(*samples, sample_indices, *others, other_indices, statistics)
    return statistics


def compute_ks_distances(samples: Groups, reference: Floats) -> Floats:
    """Return each sorted sample's KS distance to one sorted reference."""
    return np.abs(compute_signed_ks(samples, Groups(reference, np.array([0, len(reference)]))))


@compile_kernel
def _fill_signed_ks(
    values: Floats,
    offsets: Integers,
    sample_indices: Integers,
    others: Floats,
    other_offsets: Integers,
    other_indices: Integers,
    statistics: Floats,
) -> None:
    for row in range(len(statistics)):
        sample = values[offsets[sample_indices[row]] : offsets[sample_indices[row] + 1]]
        other = others[other_offsets[other_indices[row]] : other_offsets[other_indices[row] + 1]]
        if len(sample) and len(other):
            statistics[row] = find_max_cdf_gap(sample, other, 0.0, 0.0)


@compile_kernel
def find_max_cdf_gap(sample: Floats, other: Floats, mean: float, sd: float) -> float:
    """Return the largest signed difference between the CDF of a sorted `sample` and a second CDF.

    The second CDF is that of the sorted `other` or, if that is empty, of the normal distribution
    with `mean` and `sd`. Both CDFs are monotonic, so one evaluation shows how many of the next
    cells cannot exceed the current maximum. Those are skipped, and the result is still exact.
    """
    n = len(sample)
    max_gap, sign = 0.0, 1.0
    for probe in range(1, _PROBE_COUNT):  # A good initial maximum makes the skips long.
        i = probe * n // _PROBE_COUNT
        gap = _evaluate_cdf(sample[i], other, mean, sd, _INCLUSIVE) - (i + 1) / n
        if abs(gap) > max_gap and (i + 1 == n or sample[i] < sample[i + 1] or gap < 0):
            max_gap, sign = abs(gap), math.copysign(1.0, gap)
    i = 0
    while i < n:
        cdf = _evaluate_cdf(sample[i], other, mean, sd, _INCLUSIVE)
        if (i + 1) / n - cdf > max_gap:
            max_gap, sign = (i + 1) / n - cdf, -1.0
        i = max(i + 1, int(n * (cdf + max_gap)))
    i = n - 1
    while i >= 0:
        cdf = _evaluate_cdf(sample[i], other, mean, sd, _EXCLUSIVE)
        if cdf - i / n > max_gap:
            max_gap, sign = cdf - i / n, 1.0
        i = min(i - 1, int(n * (cdf - max_gap)))
    return sign * max_gap


@compile_kernel
def _evaluate_cdf(value: float, other: Floats, mean: float, sd: float, inclusive: np.bool) -> float:
    if len(other) == 0:
        return 0.5 * math.erfc((mean - value) * (math.sqrt(0.5) / sd))
    return count_values_below(other, value, inclusive) / len(other)


@compile_kernel
def count_values_below(sorted_values: Floats, value: float, inclusive: np.bool) -> int:
    """Return the number of `sorted_values` below `value`, or also equal to it if `inclusive`."""
    # The binary search is branchless, because its comparisons defeat branch prediction.
    if len(sorted_values) == 0:
        return 0
    start, size = 0, len(sorted_values)
    while size > 1:
        half = size >> 1
        pivot = sorted_values[np.uint64(start + half - 1)]
        start += half * ((pivot < value) | (inclusive & (pivot == value)))
        size -= half
    return start + int(
        (sorted_values[start] < value) | (inclusive & (sorted_values[start] == value))
    )
