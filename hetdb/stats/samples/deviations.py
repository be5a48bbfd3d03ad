"""Finds the sample wells that are unlike the comparison plates' samples.

Each well is taken relative to its own plate's negative control, which removes day-to-day changes
of gain and offset. Both its mean and the SD of its cells are compared: near the background, a dim
or unstained well differs more clearly in its SD.
"""

from typing import NamedTuple

import numpy as np

from hetdb.stats.group_statistics import (
    compute_group_means,
    compute_group_medians,
    compute_group_robust_sds,
    select_group_low_medians,
)
from hetdb.stats.groups import BoolArray, Floats
from hetdb.stats.samples.wells import (
    MIN_CONTROL_WELLS,
    MIN_LEVEL,
    Controls,
    Plates,
    Wells,
    count_wells,
)

MIN_TYPICAL_WELLS = 8
# The least tolerance, as a fraction of the assay's scale: a precise assay resolves harmless shifts.
MIN_TOLERANCE = 0.15
# The same where no comparison plate has samples, which vary more than the controls do.
MIN_TOLERANCE_WITHOUT_SAMPLES = 0.5
# The samples' CV that is then assumed.
DEFAULT_SAMPLE_CV = 0.12
# On real plates, the samples' median moves by a few SDs against the controls from plate to plate.
MAX_MEDIAN_SHIFT_SDS = 2.5
# A median that is off by this factor, and by this many standard errors, is a fault in any assay.
MAX_MEDIAN_FOLD, MIN_FOLD_Z = 2.0, 4.0
MEDIAN_SE_FACTOR = 1.25
# The relative standard error of a robust SD of n values is this factor / √n.
ROBUST_SD_SE_FACTOR = 1.17
MIN_SPREAD_Z = 1.5
MAX_SAMPLING_SHARE = 0.95


class Comparison(NamedTuple):
    """One statistic of the wells, such as their mean, compared with the comparison plates'."""

    values: Floats  # By well.
    is_deviant: BoolArray  # By well; the other fields are by plate.
    tolerance: Floats  # The largest distance from the expected value that is not deviant.
    noise_sd: Floats  # The SD between the negative control's wells.
    usual_sd: Floats  # The SD that the plate's samples are expected to have.
    sample_sd: Floats  # The SD of the comparison plates' samples; NaN if they have none.
    min_sd: Floats  # The least SD that is assumed: a precise assay resolves harmless scatter.


def compare_samples(
    wells: Wells, plates: Plates, controls: Controls, is_typical: BoolArray, max_z: float
) -> tuple[Comparison, Comparison]:
    """Compare the wells' means, and their cells' SDs, with the comparison plates' samples.

    `is_typical` selects the samples that are expected to be mostly inactive. A well deviates if it
    is over `max_z` robust SDs from the usual sample, and from the plate's negative control.
    """
    plate_count = len(plates.readout)
    is_negative = wells.is_negative & ~np.isnan(wells.mean)
    negative_counts = count_wells(wells, is_negative, plate_count)
    has_samples = count_wells(wells, is_typical, plate_count) >= MIN_TYPICAL_WELLS
    is_source = has_samples & select_sources(plates) & ~np.isnan(controls.baseline)
    # Wells with fewer cells than the comparison plates' have a larger sampling error.
    usual_cell_count = pool_plates(plates, controls.cell_count, plates.is_comparison)
    inflation = np.sqrt(np.fmax(usual_cell_count[wells.plate] / wells.cell_count, 1))
    plate_inflation = compute_group_means(
        inflation[is_typical], wells.plate[is_typical], plate_count
    )

    def compare_values(
        values: Floats, baseline: Floats, unit: Floats, scale: Floats, min_level: Floats
    ) -> Comparison:
        """Compare `values`. The samples' usual offset is a multiple of the plate's `unit`."""
        deviations = values - baseline[wells.plate]
        typical = deviations[is_typical], wells.plate[is_typical], plate_count
        own_offset, own_sd = compute_group_medians(*typical), compute_group_robust_sds(*typical)
        usual_offset = np.nan_to_num(unit * pool_plates(plates, own_offset / unit, is_source))
        sample_sd = pool_plates(plates, own_sd, is_source)
        control_sd = compute_group_robust_sds(
            values[is_negative], wells.plate[is_negative], plate_count
        )
        noise_sd = np.fmax(
            pool_plates(plates, control_sd, plates.is_comparison),
            np.where(negative_counts >= MIN_CONTROL_WELLS, control_sd, np.nan),
        )
        has_source = ~np.isnan(sample_sd)
        sd = np.fmax(np.where(has_source, sample_sd, own_sd), noise_sd)
        fraction = np.where(has_source, MIN_TOLERANCE, MIN_TOLERANCE_WITHOUT_SAMPLES)
        tolerance = np.maximum(max_z * sd, fraction * scale)
        max_shift = MAX_MEDIAN_SHIFT_SDS * sd
        centre = np.clip(own_offset, usual_offset - max_shift, usual_offset + max_shift)

        # In an assay too noisy to judge single wells, the median of all samples is still precise.
        nearest_offset = np.where(abs(own_offset) < abs(own_offset - usual_offset), 0, usual_offset)
        shift, expected = own_offset - nearest_offset, baseline + nearest_offset
        level = np.fmax(np.maximum(abs(expected), abs(expected + shift)), 2 * min_level)
        standard_error = MEDIAN_SE_FACTOR * np.sqrt(
            np.fmax(sample_sd, noise_sd) ** 2 / negative_counts
            + own_sd**2 / count_wells(wells, is_typical, plate_count)
        )
        is_shifted = abs(shift) > np.maximum(
            (1 - 1 / MAX_MEDIAN_FOLD) * level, MIN_FOLD_Z * standard_error
        )
        # A real library can be twice as bright as its control, unless other plates show otherwise.
        is_shifted &= has_source | (abs(expected + shift) < abs(expected))
        centre = np.where(is_shifted, nearest_offset, centre)
        tolerance = np.where(is_shifted, np.minimum(tolerance, abs(shift) / 2), tolerance)

        distances = np.abs(deviations)
        for offset in (usual_offset, centre):
            distances = np.fmin(distances, np.abs(deviations - offset[wells.plate]))
        is_deviant = wells.is_sample & (distances > inflation * tolerance[wells.plate])
        # Noise grows with the level, so brighter samples may vary more.
        growth = np.clip(np.nan_to_num((baseline + own_offset) / (baseline + usual_offset)), 1, 2)
        usual_sd = np.where(
            has_source, sample_sd, DEFAULT_SAMPLE_CV * np.fmax(abs(baseline), scale)
        )
        min_sd = MIN_TOLERANCE * scale / max_z
        usual_sd = plate_inflation * np.fmax(np.fmax(usual_sd * growth, noise_sd), min_sd)
        return Comparison(values, is_deviant, tolerance, noise_sd, usual_sd, sample_sd, min_sd)

    level = np.fmax(np.abs(controls.baseline), controls.cell_sd)
    # A control that is zero in every cell has no level.
    scale = np.where(level > 0, np.fmin(controls.span, level), controls.span)
    cell_sd = np.where(controls.cell_sd > 0, controls.cell_sd, np.nan)
    unit = np.fmax(controls.span, np.abs(controls.baseline) / 2)
    return (
        compare_values(wells.mean, controls.baseline, unit, scale, controls.min_level),
        compare_values(wells.sd, cell_sd, cell_sd, 2 * cell_sd, MIN_LEVEL * controls.span),
    )


def compute_spread_ratios(wells: Wells, comparison: Comparison, mask: BoolArray) -> Floats:
    """Return each plate's robust SD of the wells in `mask`, as a multiple of the usual SD."""
    plate_count = len(comparison.usual_sd)
    sds = compute_group_robust_sds(comparison.values[mask], wells.plate[mask], plate_count)
    return sds / comparison.usual_sd


def compute_excess_spread_ratios(
    wells: Wells, plates: Plates, comparisons: tuple[Comparison, Comparison], mask: BoolArray
) -> Floats:
    """Return a lower confidence limit of the spread ratio without the cells' sampling error.

    That error hides a fault in a low count or a rare call, since the fault does not multiply it.
    `comparisons` are those of the wells' means and SDs, and the larger of their ratios is returned.
    """
    plate, plate_count = wells.plate[mask], len(plates.readout)
    own_variances = compute_group_medians(
        (wells.sd**2 / wells.cell_count)[mask], plate, plate_count
    )
    usual_variances = pool_plates(plates, own_variances, select_sources(plates))
    shares = np.minimum(usual_variances / comparisons[0].sample_sd ** 2, MAX_SAMPLING_SHARE)
    inflation = np.maximum(own_variances / usual_variances, 1)
    margins = MIN_SPREAD_Z * ROBUST_SD_SE_FACTOR / np.sqrt(count_wells(wells, mask, plate_count))

    def compute_ratios(comparison: Comparison) -> Floats:
        sds = compute_group_robust_sds(comparison.values[mask], plate, plate_count)
        variances = inflation * comparison.sample_sd**2
        return np.sqrt(
            ((sds * np.exp(-margins)) ** 2 - shares * variances)
            / np.maximum((1 - shares) * variances, comparison.min_sd**2)
        )

    return np.fmax(*map(compute_ratios, comparisons))


def select_sources(plates: Plates) -> BoolArray:
    """Return the comparison plates, except a lone one that the user has not named."""
    is_candidate = plates.is_comparison & ~plates.is_duplicate
    counts = np.bincount(plates.readout, is_candidate)[plates.readout]
    return is_candidate & (plates.is_named | (counts > 1))


def pool_plates(plates: Plates, values: Floats, mask: BoolArray) -> Floats:
    """Return, for each plate, the low median of `values` over its readout's plates in `mask`.

    Of two plates, one may be faulty, and the low median takes the less deviant.
    """
    readout_count = int(plates.readout.max(initial=0)) + 1
    medians = select_group_low_medians(values[mask], plates.readout[mask], readout_count)
    return medians[plates.readout]
