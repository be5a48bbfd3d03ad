"""The inputs of the sample-well measures, and the controls' levels that they are relative to.

A "plate" here is one plate and readout. Plates are numbered by readout, then in order of arrival.
"""

from typing import NamedTuple

import numpy as np

from hetdb.stats.group_statistics import compute_group_medians, factorize_keys
from hetdb.stats.groups import BoolArray, Floats, Integers

# A control with fewer wells gives no reliable SD.
MIN_CONTROL_WELLS = 8
# A compound rarely exceeds this multiple of the positive control's effect.
MAX_RESPONSE = 1.15
# A percentage of a level near zero means nothing, so a level counts as at least this share of the
# control window and, for a readout with no natural zero, the second fraction of the cells' SD.
MIN_LEVEL, MIN_SHIFTED_LEVEL = 0.02, 0.5


class Wells(NamedTuple):
    """The wells in use, sorted by plate, row and column. A key is −1 where there is none."""

    plate: Integers
    row: Integers  # From 1; 0 if the well's name is not a position.
    column: Integers
    is_sample: BoolArray
    is_negative: BoolArray
    is_positive: BoolArray
    mean: Floats  # Multiplied by the plate's scale, but not shifted; NaN if the well is unusable.
    sd: Floats  # The SD of the well's cells, on the same scale; NaN if there is none.
    cell_count: Floats  # Cells with a value; NaN if the readout is the cell count itself.
    is_usable: BoolArray
    is_absent: BoolArray  # Whether the export has no row for the well.
    treatment: Integers
    condition: Integers  # The treatment in its context; without a treatment, the replicate group.
    dose: Floats


class Plates(NamedTuple):
    """One element for each plate."""

    readout: Integers
    is_comparison: BoolArray
    is_named: BoolArray  # Whether the readout's reference is named or pinned.
    is_duplicate: BoolArray
    is_shifted: BoolArray  # Whether the readout has no natural zero.
    direction: Floats  # 1 if the positive control is the signal, else −1.
    row_count: Integers  # Of the plate's format.
    column_count: Integers


class Controls(NamedTuple):
    """Each plate's control levels; NaN where it lacks the wells."""

    baseline: Floats  # The median of the negative control's well means.
    window: Floats  # The positive control's median minus the baseline.
    cell_sd: Floats  # The median SD of the cells of a negative-control well.
    cell_count: Floats  # The median cell count of a negative-control well.
    span: Floats  # The size of the window, or without a positive control that of the baseline.
    min_level: Floats  # The smallest level that a difference is taken as a percentage of.

    def is_outside_range(self, values: Floats, plate: Integers) -> BoolArray:
        """Return whether `values` lie outside their `plate`'s two controls; false without both."""
        responses = (values - self.baseline[plate]) / self.window[plate]
        return (responses < 0) | (responses > MAX_RESPONSE)


def summarize_controls(wells: Wells, plates: Plates) -> Controls:
    """Return the levels of each plate's controls."""

    def compute_medians(values: Floats, mask: BoolArray) -> Floats:
        return compute_group_medians(values[mask], wells.plate[mask], len(plates.readout))

    is_negative = wells.is_negative & ~np.isnan(wells.mean)
    baseline = compute_medians(wells.mean, is_negative)
    window = compute_medians(wells.mean, wells.is_positive) - baseline
    cell_sd = compute_medians(wells.sd, is_negative)
    span = np.where(np.isnan(window), np.fmax(np.abs(baseline), cell_sd), np.abs(window))
    cell_count = compute_medians(wells.cell_count, is_negative)
    span = np.where(span > 0, span, np.nan)
    min_level = np.fmax(MIN_LEVEL * span, plates.is_shifted * MIN_SHIFTED_LEVEL * cell_sd)
    return Controls(baseline, window, cell_sd, cell_count, span, min_level)


def count_wells(wells: Wells, mask: BoolArray, plate_count: int) -> Integers:
    """Return the number of each plate's wells for which `mask` is true."""
    return np.bincount(wells.plate[mask], minlength=plate_count)


def count_treatments(wells: Wells, indices: Integers, plate_count: int) -> Integers:
    """Return the number of distinct treatments on each plate, among the wells `indices`."""
    keys, _ = factorize_keys(wells.plate[indices], wells.treatment[indices])
    first = np.unique(keys, return_index=True)[1]
    return np.bincount(wells.plate[indices[first]], minlength=plate_count)


def compute_percent(counts: Integers, totals: Integers, min_total: int = 1) -> Floats:
    """Return 100 × `counts` / `totals`; NaN where the total is below `min_total`."""
    return 100 * counts / np.where(totals >= min_total, totals, np.nan)
