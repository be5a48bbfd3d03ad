"""The statistics of a well's profile, computed from one sort of each feature's values.

The modules with kernels are imported on demand: the default statistics do not need Numba.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hetdb.stats.groups import BoolArray, Floats, Groups, Integers


@dataclass(frozen=True)
class PlateControls:
    """Each well's assay, as an index, and whether it is a negative control."""

    assay_indices: Integers
    is_negative: BoolArray


@dataclass
class WellStatistics:
    """One feature's sorted `wells` on one plate. `qe_range` is needed only for QE."""

    wells: Groups
    controls: PlateControls
    qe_range: Sequence[float]
    qe_bins: int

    def compute_statistic(self, name: str) -> Floats:
        """Return the statistic `name` of each well, or NaN where it is undefined."""
        match name:
            case "median":
                return compute_quantiles(self.wells, 0.5)
            case "iqr":
                return compute_quantiles(self.wells, 0.75) - compute_quantiles(self.wells, 0.25)
            case "mad":
                return compute_median_deviations(self.wells)
            case "qe":
                from hetdb.stats.indices import compute_quadratic_entropy

                constants = (*self.qe_range, float(self.qe_bins))
                return compute_quadratic_entropy(
                    self.wells, *(np.full(len(self.wells.sizes), value) for value in constants)
                )
            case "signed_ks" | "emd":
                return self._compare_with_controls(name)
        return self._summaries[name]

    @cached_property
    def _summaries(self) -> dict[str, Floats]:
        from hetdb.stats.indices import summarize_wells

        return summarize_wells(self.wells)

    @cached_property
    def _assays(self) -> list[tuple[BoolArray, Groups, Floats]]:
        """Each assay's mask of wells, those wells, and its sorted negative-control cells."""
        assay_indices, is_negative = self.controls.assay_indices, self.controls.is_negative
        return [
            (
                mask,
                self.wells if mask.all() else self.wells.select_groups(mask),
                np.sort(self.wells.select_groups(mask & is_negative).values),
            )
            for index in np.unique(assay_indices)
            for mask in [assay_indices == index]
        ]

    def _compare_with_controls(self, name: str) -> Floats:
        from hetdb.stats.cell_scores import compute_earth_movers_distances
        from hetdb.stats.ks import compute_signed_ks

        distances = np.full(len(self.wells.sizes), np.nan)
        for mask, wells, baseline in self._assays:
            if len(baseline) and name == "emd":
                distances[mask] = compute_earth_movers_distances(wells, baseline)
            elif len(baseline):
                distances[mask] = compute_signed_ks(wells, Groups.from_lists([baseline]))
        return distances


def compute_quantiles(wells: Groups, probability: float) -> Floats:
    """Return a quantile of each sorted well, interpolated linearly as in NumPy and pandas."""
    sizes = wells.sizes
    if len(wells.values) == 0:
        return np.full(len(sizes), np.nan)
    position = (sizes - 1) * probability
    index = position.astype(np.int64)
    lower = wells.values.take(wells.offsets[:-1] + index, mode="clip")
    upper = wells.values.take(wells.offsets[:-1] + index + (position > index), mode="clip")
    return np.where(sizes > 0, lower + (upper - lower) * (position - index), np.nan)


def compute_median_deviations(wells: Groups) -> Floats:
    """Return each sorted well's median absolute deviation from its median, without a factor.

    The k cells nearest to the median are contiguous, so the k-th smallest deviation is the least
    radius of any run of k cells. A binary search finds that run in all wells at once.
    """
    sizes, medians = wells.sizes, compute_quantiles(wells, 0.5)
    if len(wells.values) == 0:
        return medians

    def compute_deviations(indices: Integers) -> Floats:
        return np.abs(wells.values.take(indices, mode="clip") - medians)

    run_length = (sizes + 1) // 2
    start, last_start = wells.offsets[:-1], wells.offsets[1:] - run_length
    while (is_open := start < last_start).any():
        middle = (start + last_start) // 2
        is_too_low = (
            medians - wells.values.take(middle, mode="clip")
            > wells.values.take(middle + run_length, mode="clip") - medians
        )
        start = np.where(is_open & is_too_low, middle + 1, start)
        last_start = np.where(is_too_low, last_start, middle)
    stop = start + run_length
    lower = np.maximum(compute_deviations(start), compute_deviations(stop - 1))
    upper = np.minimum(
        np.where(start > wells.offsets[:-1], compute_deviations(start - 1), np.inf),
        np.where(stop < wells.offsets[1:], compute_deviations(stop), np.inf),
    )
    return np.where(sizes % 2, lower, (lower + upper) / 2)
