"""Finds what no dose response produces: scatter within series, and one step in all of them."""

import numpy as np

from hetdb.stats.group_statistics import (
    compute_group_means,
    compute_group_medians,
    compute_group_robust_sds,
    factorize_keys,
    select_group_quantiles,
)
from hetdb.stats.groups import BoolArray, Floats
from hetdb.stats.samples.deviations import pool_plates, select_sources
from hetdb.stats.samples.series import MIN_RESPONSE, MIN_ZIGZAG_DOSES, DoseSeries
from hetdb.stats.samples.wells import Controls, Plates, Wells, count_treatments

# In a flat series with normal noise, this quantile of the excursions is this many SDs. A lower
# share of the wells may be a bell's peak or an outlier.
EXCURSION_QUANTILE, EXCURSION_SDS = 0.8, 1.07
MIN_EXCURSIONS = 24
# At most this share of the noise is left out as sampling error, since the scatter is imprecise.
MAX_SAMPLING_SHARE = 0.4
# A well is unlike the controls if its mean is beyond both by this factor, or if its cells' SD is
# lower than theirs by this factor.
MAX_CONTROL_FOLD = 1.5
MIN_NARROW_SHARE = 0.7
# A step is shared if this fraction of the series have it, and they have this many treatments.
MIN_STEP_SHARE, MIN_STEP_TREATMENTS = 0.6, 4
# A step in the mean is abrupt if it is this many times the steps on both sides.
MIN_STEP_RATIO = 2.0


def estimate_noise_sds(
    wells: Wells, plates: Plates, controls: Controls, negative_sds: Floats
) -> Floats:
    """Return each well's expected SD: that between control wells, or its own sampling error.

    `negative_sds` has each plate's SD between negative-control wells.
    """
    positive_sds = compute_group_robust_sds(
        wells.mean[wells.is_positive], wells.plate[wells.is_positive], len(negative_sds)
    )
    positive_sds = pool_plates(plates, positive_sds, plates.is_comparison)
    sds = _interpolate_controls(wells, controls, negative_sds, positive_sds)
    return np.fmax(sds, wells.sd / np.sqrt(wells.cell_count))


def compute_series_scatter(
    wells: Wells, plates: Plates, series: DoseSeries, noise_sds: Floats
) -> Floats:
    """Return each plate's scatter within its dose series, as a multiple of the wells' `noise_sds`.

    A well's excursion is its distance from the median of itself and the two adjacent doses. It is
    zero wherever the response is monotonic, however steep. The cells' sampling error is left out of
    both terms of the ratio, and the scatter of rougher comparison plates counts as 1.
    """
    plate_count = len(plates.readout)
    series = series.select_wells(~np.isnan(wells.mean + noise_sds))
    is_inner = np.repeat(series.sizes >= MIN_ZIGZAG_DOSES, series.sizes)
    is_inner[series.offsets[:-1]] = is_inner[series.offsets[1:] - 1] = False
    triples = series.well_indices[np.flatnonzero(is_inner) + np.arange(-1, 2)[:, None]]
    means, plate = wells.mean[triples], wells.plate[triples[1]]
    excursions = np.abs(means[1] - np.median(means, axis=0)) / np.median(noise_sds[triples], axis=0)
    quantiles = select_group_quantiles(excursions, plate, plate_count, EXCURSION_QUANTILE)
    counts = np.bincount(plate, minlength=plate_count)
    ratios = np.where(counts >= MIN_EXCURSIONS, quantiles / EXCURSION_SDS, np.nan)
    ratios /= np.fmax(pool_plates(plates, ratios, select_sources(plates)), 1)
    well_shares = (wells.sd**2 / wells.cell_count / noise_sds**2)[triples[1]]
    shares = np.minimum(compute_group_medians(well_shares, plate, plate_count), MAX_SAMPLING_SHARE)
    return np.fmax(ratios, np.sqrt((ratios**2 - shares) / (1 - shares)))


def find_artifacts(wells: Wells, series: DoseSeries, controls: Controls) -> BoolArray:
    """Return whether each well of a series is unlike both controls in a way that no dose explains.

    Either its cells are too uniform at nearly every dose, or most series change at the same dose.
    """
    series = series.select_wells(~np.isnan(wells.mean + controls.window[wells.plate]))
    is_beyond, sd_ratios = _compare_with_controls(wells, controls)
    is_narrow = sd_ratios < 1 / MAX_CONTROL_FOLD
    narrow_counts = np.add.reduceat(is_narrow[series.well_indices].astype(int), series.offsets[:-1])
    is_narrow_series = (narrow_counts >= MIN_NARROW_SHARE * series.sizes) & (
        series.sizes >= MIN_ZIGZAG_DOSES
    )
    return series.broadcast_to_wells(is_narrow_series, len(is_narrow)) | _find_shared_steps(
        wells, series, controls, is_beyond | is_narrow, sd_ratios
    )


def _find_shared_steps(
    wells: Wells, series: DoseSeries, controls: Controls, is_unlike: BoolArray, sd_ratios: Floats
) -> BoolArray:
    """Return whether each well is beyond a step at which most series become unlike the controls.

    Compounds differ in potency, so their responses begin at different doses, and gradually. A fault
    that covers the same doses of every series begins abruptly.
    """
    plate_count, indices = len(controls.baseline), series.well_indices
    # A level is the wells of a plate that have the same rank within their series.
    ranks = np.arange(len(indices)) - np.repeat(series.offsets[1:], series.sizes)
    levels, level_count = factorize_keys(wells.plate[indices], ranks)
    level_plates = np.zeros(level_count, np.int64)
    level_plates[levels] = wells.plate[indices]
    shares = compute_group_means(is_unlike[indices].astype(np.float64), levels, level_count)

    def compute_steps(values: Floats) -> Floats:
        """Return each level's median step from the level before it."""
        steps = np.diff(values[indices], prepend=np.nan)
        steps[series.offsets[:-1]] = np.nan
        return compute_group_medians(steps, levels, level_count)

    steps = compute_steps(
        (wells.mean - controls.baseline[wells.plate]) / controls.window[wells.plate]
    )
    is_mean_abrupt = abs(steps) > MIN_STEP_RATIO * np.fmax(
        *np.abs([np.roll(steps, 1), np.roll(steps, -1)])
    )
    sd_steps = compute_steps(np.log(np.maximum(sd_ratios, 0.01))) / np.log(MAX_CONTROL_FOLD)
    is_boundary = (is_mean_abrupt | (abs(sd_steps) > 1)) & (
        abs(shares - np.roll(shares, 1)) >= MIN_STEP_SHARE
    )
    is_faulty = (np.bincount(level_plates, is_boundary)[level_plates] > 0) & (
        shares >= MIN_STEP_SHARE
    )
    # A blurred mixture can resemble a control, but it loses its response and its spread at once.
    adjacent_drops = MIN_STEP_RATIO * np.fmin(np.roll(steps, 1), np.roll(steps, -1))
    is_collapse = (steps < np.fmin(adjacent_drops, -MIN_RESPONSE / 2)) & (sd_steps < -1)
    first_collapses = np.full(plate_count, level_count)
    np.minimum.at(first_collapses, level_plates[is_collapse], np.flatnonzero(is_collapse))
    is_faulty |= np.arange(level_count) >= first_collapses[level_plates]
    has_treatments = count_treatments(wells, series.first_wells, plate_count) >= MIN_STEP_TREATMENTS
    is_stepped = np.zeros(len(is_unlike), np.bool_)
    is_stepped[indices] = (is_faulty & has_treatments[level_plates])[levels]
    return is_stepped


def _compare_with_controls(wells: Wells, controls: Controls) -> tuple[BoolArray, Floats]:
    """Return whether each well is beyond both controls, and its cells' SD over the expected SD.

    A mixture of the two controls' cells is at least as broad as their interpolated SD.
    """
    plate = wells.plate
    positive_sds = compute_group_medians(
        wells.sd[wells.is_positive], plate[wells.is_positive], len(controls.baseline)
    )
    low, high = np.sort([controls.baseline, controls.baseline + controls.window], axis=0)
    expected_sds = _interpolate_controls(wells, controls, controls.cell_sd, positive_sds)
    # Below both controls, the SD may fall in proportion to the mean.
    expected_sds *= np.where(low[plate] > 0, np.clip(wells.mean / low[plate], 0.1, 1), 1)
    sd_ratios = wells.sd / expected_sds
    min_means = low - (1 - 1 / MAX_CONTROL_FOLD) * np.fmax(np.abs(low), controls.min_level)
    max_means = high + (MAX_CONTROL_FOLD - 1) * np.fmax(np.abs(high), controls.span)
    is_beyond = (wells.mean < min_means[plate]) | (wells.mean > max_means[plate])
    return is_beyond, sd_ratios


def _interpolate_controls(
    wells: Wells, controls: Controls, negative_sds: Floats, positive_sds: Floats
) -> Floats:
    """Return the controls' SDs, interpolated at each well's mean; the negative's if it is alone."""
    plate = wells.plate
    responses = np.clip((wells.mean - controls.baseline[plate]) / controls.window[plate], 0, 1)
    return negative_sds[plate] + np.nan_to_num(responses * (positive_sds - negative_sds)[plate])
