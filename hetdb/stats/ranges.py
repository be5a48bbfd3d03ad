"""The ranges of QE and of the stored histograms, from the tails of a stream of cells."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hetdb.stats.groups import Floats


class ValueRanges(NamedTuple):
    qe_low: float
    qe_high: float
    histogram_low: float
    histogram_high: float


class ValueTails:
    """Collects the tails of at most `max_cells` finite values, keeping only 2% of them."""

    def __init__(self, max_cells: int) -> None:
        self._tail_size = max_cells // 100 + 3
        self._lower_tail = self._upper_tail = np.empty(0)
        self._cell_count = 0

    def add_values(self, values: Floats) -> None:
        """Add a batch of finite values."""
        self._cell_count += len(values)
        self._lower_tail = _merge_smallest_values(self._lower_tail, values, self._tail_size)
        self._upper_tail = _merge_smallest_values(self._upper_tail, -values, self._tail_size)

    def compute_ranges(self) -> ValueRanges:
        """Return the ranges of the values that were added.

        The QE range runs from min(0, 0.1th percentile) to the 99.9th, but at most 1.5 times as far
        as to the 99th. Histograms start at the 0.1th itself, so that a readout far from zero keeps
        detail.
        """
        if self._cell_count == 0:
            return ValueRanges(np.nan, np.nan, np.nan, np.nan)

        def interpolate_tail(tail: Floats, probability: float) -> float:
            rank = (self._cell_count - 1) * probability
            return float(np.interp(rank, np.arange(len(tail)), tail))

        quantile_001 = interpolate_tail(self._lower_tail, 0.001)
        quantile_990 = -interpolate_tail(self._upper_tail, 0.01)
        quantile_999 = -interpolate_tail(self._upper_tail, 0.001)

        def compute_upper_bound(low: float) -> float:
            return min(quantile_999, low + 1.5 * (quantile_990 - low))

        low = min(0.0, quantile_001)
        histogram_high = compute_upper_bound(quantile_001)
        if not histogram_high > quantile_001:
            # With rare calls the percentiles are equal, but a histogram still needs a range.
            histogram_high = max(-self._upper_tail[0], quantile_001 + 1)
        return ValueRanges(low, compute_upper_bound(low), quantile_001, float(histogram_high))


def compute_value_ranges(batches: Iterable[Floats], max_cells: int) -> ValueRanges:
    """Return the ranges of the at most `max_cells` finite values in `batches`."""
    tails = ValueTails(max_cells)
    for batch in batches:
        tails.add_values(batch)
    return tails.compute_ranges()


def _merge_smallest_values(tail: Floats, batch: Floats, tail_size: int) -> Floats:
    """Return the `tail_size` smallest values of `tail` and `batch` together, sorted."""
    values = np.concatenate([tail, batch[batch < tail[-1]] if len(tail) == tail_size else batch])
    if len(values) > tail_size:
        values.partition(tail_size)
    return np.sort(values[:tail_size])
