"""Dose series: which wells form them, which actives they explain, and which series zigzag."""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from hetdb.stats.group_statistics import (
    compute_group_medians,
    factorize_keys,
    number_within_groups,
)
from hetdb.stats.groups import BoolArray, Floats, Integers
from hetdb.stats.samples.wells import Controls, Wells

MIN_DOSES = 3
MIN_ZIGZAG_DOSES = 5
MIN_PLATEAU_DOSE_RATIO = 1000
# A difference below this fraction of the control window is not a response to the dose.
MIN_RESPONSE = 0.15
# The RMS distance of pure noise from its single-peaked fit rarely exceeds this many SDs.
ZIGZAG_NOISE_SDS = 1.25


class DoseSeries(NamedTuple):
    """Series `i` is `well_indices[offsets[i]:offsets[i + 1]]`, in ascending order of dose."""

    well_indices: Integers
    offsets: Integers

    @property
    def sizes(self) -> Integers:
        return np.diff(self.offsets)

    @property
    def first_wells(self) -> Integers:
        return self.well_indices[self.offsets[:-1]]

    def select_wells(self, mask: BoolArray) -> DoseSeries:
        """Return the series with only the wells in `mask`, without those that become empty."""
        is_kept = mask[self.well_indices]
        offsets = np.append(0, np.cumsum(is_kept))[self.offsets]
        return DoseSeries(self.well_indices[is_kept], np.unique(offsets))

    def broadcast_to_wells(self, series_mask: BoolArray, well_count: int) -> BoolArray:
        """Return whether each well belongs to a series in `series_mask`."""
        mask = np.zeros(well_count, np.bool_)
        mask[self.well_indices] = np.repeat(series_mask, self.sizes)
        return mask


def find_dose_series(wells: Wells) -> DoseSeries:
    """Return the series of the conditions that have at least `MIN_DOSES` doses on a plate.

    Replicates form separate series: the first well of each dose, the second, and so on.
    """
    indices = np.flatnonzero(wells.is_sample & (wells.treatment >= 0) & ~np.isnan(wells.dose))
    conditions, condition_count = factorize_keys(wells.plate[indices], wells.condition[indices])
    levels, level_count = factorize_keys(conditions, wells.dose[indices])
    condition_by_level = np.zeros(level_count, np.int64)
    condition_by_level[levels] = conditions
    replicate_counts = compute_group_medians(
        np.bincount(levels).astype(np.float64), condition_by_level, condition_count
    ).astype(np.int64)
    replicates = number_within_groups(levels) % replicate_counts[conditions]
    is_in_series = np.bincount(condition_by_level)[conditions] >= MIN_DOSES
    series, _ = factorize_keys(conditions[is_in_series], replicates[is_in_series])
    order = np.lexsort((levels[is_in_series], series))
    return DoseSeries(indices[is_in_series][order], np.append(0, np.cumsum(np.bincount(series))))


def explain_by_dose(
    wells: Wells, series: DoseSeries, controls: Controls, is_deviant: BoolArray, tolerance: Floats
) -> tuple[BoolArray, Floats]:
    """Return whether each well is part of a dose response, and the level of displaced series.

    A series responds if its lowest doses are at the baseline, or still approach it. A fault in
    staining or focus displaces all its doses instead. The level is then the median of its three
    lowest doses, and is NaN for all other wells. `tolerance` is each plate's largest deviation by
    chance.
    """
    series = series.select_wells(~np.isnan(wells.mean))
    lowest_wells = series.well_indices[
        series.offsets[:-1] + np.minimum(np.arange(3)[:, None], series.sizes - 1)
    ]
    first_wells, lowest_means = lowest_wells[0], wells.mean[lowest_wells]
    plate = wells.plate[first_wells]
    first_deviation = lowest_means[0] - controls.baseline[plate]
    first_response = first_deviation / controls.window[plate]
    rise = np.sign(first_deviation) * (lowest_means[2] - lowest_means[0])
    means, starts = wells.mean[series.well_indices], series.offsets[:-1]
    ranges = np.maximum.reduceat(means, starts) - np.minimum.reduceat(means, starts)
    min_rise = MIN_RESPONSE * np.fmax(controls.span[plate], np.abs(first_deviation))
    responds = (
        ~is_deviant[lowest_wells[:2]].all(axis=0)
        | ((first_response > 0) & (first_response < MIN_RESPONSE) & (ranges > min_rise))
        | (rise > np.fmax(tolerance[plate] / 2, min_rise))
    )
    # In a combination, the second agent displaces whole series. Another context has the baseline.
    replicates = number_within_groups(factorize_keys(plate, wells.condition[first_wells])[0])
    matrices, _ = factorize_keys(plate, wells.treatment[first_wells], replicates)
    responds = np.bincount(matrices, responds)[matrices] > 0
    is_explained = series.broadcast_to_wells(responds, len(is_deviant))
    # A deviant well with no deviant dose next to it is no dose response, unless it is the highest.
    is_normal = ~is_deviant[series.well_indices]
    follows_normal = np.roll(is_normal, 1)
    follows_normal[series.offsets[:-1]] = True
    is_isolated = ~is_normal & follows_normal & np.roll(is_normal, -1)
    is_isolated[series.offsets[1:] - 1] = False
    is_explained[series.well_indices[is_isolated]] = False
    levels = np.full(len(is_deviant), np.nan)
    levels[series.well_indices] = np.repeat(
        np.where(responds, np.nan, np.sort(lowest_means, axis=0)[1]), series.sizes
    )
    return is_explained, levels


def find_implausible_series(
    wells: Wells, series: DoseSeries, controls: Controls, levels: Floats
) -> BoolArray:
    """Return whether each well is in a displaced series that no potent compound explains.

    Its `levels` lie outside the two controls, although its doses span `MIN_PLATEAU_DOSE_RATIO`.
    """
    highest_doses = wells.dose[series.well_indices[series.offsets[1:] - 1]]
    lowest_doses = wells.dose[series.first_wells]
    is_wide = highest_doses >= MIN_PLATEAU_DOSE_RATIO * lowest_doses
    is_outside = controls.is_outside_range(levels, wells.plate)
    return is_outside & series.broadcast_to_wells(is_wide, len(levels))


def count_zigzag_series(
    wells: Wells, series: DoseSeries, controls: Controls, noise_sd: Floats, max_distance: float
) -> tuple[Integers, Integers]:
    """Return the number of each plate's series that zigzag, and of those that were tested.

    A series zigzags if its RMS distance from the best single-peaked fit exceeds both
    `max_distance` × the control window and what the plate's `noise_sd` explains.
    """
    plate_count = len(noise_sd)
    deviations = wells.mean - controls.baseline[wells.plate]
    series = series.select_wells(~np.isnan(deviations + controls.span[wells.plate]))
    plate, starts = wells.plate[series.first_wells], series.offsets[:-1]
    values = deviations[series.well_indices]
    steps = np.diff(values, prepend=0)
    steps[starts] = 0
    # Noise grows with the signal, so a series that exceeds the window is measured by its range.
    ranges = np.maximum.reduceat(values, starts) - np.minimum.reduceat(values, starts)
    limits = np.fmax(
        max_distance * np.maximum(controls.span[plate], ranges), ZIGZAG_NOISE_SDS * noise_sd[plate]
    )
    # Half of the steps against the trend bounds the distance from a monotonic fit.
    bounds = (np.add.reduceat(np.abs(steps), starts) - np.abs(np.add.reduceat(steps, starts))) / 4
    is_tested = series.sizes >= MIN_ZIGZAG_DOSES
    zigzag_counts = np.zeros(plate_count, np.int64)
    for index in np.flatnonzero(is_tested & (bounds > limits)):
        start, stop = series.offsets[index : index + 2]
        zigzag_counts[plate[index]] += _is_zigzag(values[start:stop].tolist(), limits[index])
    return zigzag_counts, np.bincount(plate[is_tested], minlength=plate_count)


def _is_zigzag(deviations: list[float], limit: float) -> bool:
    """Return whether the series is over `limit` from its fit, other than by a single outlier."""
    # With few active doses, the skipped wells are recognized by all being at the baseline.
    (skipped_peak, *_), (peak, second_peak, *_) = sorted(
        sorted(map(abs, deviations[start::2]), reverse=True) for start in (0, 1)
    )
    if second_peak > max(2 * limit, 2 * skipped_peak):
        return True
    if compute_unimodal_distance(deviations) <= limit:
        return False
    return skipped_peak < peak / 3 or all(
        compute_unimodal_distance(deviations[:index] + deviations[index + 1 :]) > limit
        for index in range(len(deviations))
    )


def compute_unimodal_distance(values: Sequence[float]) -> float:
    """Return the RMS distance of `values` from the best fit that has one peak or one valley.

    >>> compute_unimodal_distance([0, 1, 3, 2])
    0.0
    >>> compute_unimodal_distance([0, 2, 0, 2, 0, 2, 0, 2]) ** 2 * 8  # doctest: +ELLIPSIS
    5.99...
    """
    squared_errors = (
        rising + falling
        for signed_values in (list(values), [-value for value in values])
        for rising, falling in zip(
            _compute_isotonic_errors(signed_values),
            reversed(_compute_isotonic_errors(signed_values[::-1])),
            strict=True,
        )
    )
    return sqrt(min(squared_errors) / len(values))


def _compute_isotonic_errors(values: list[float]) -> list[float]:
    """Return the squared error of the best rising fit to each prefix: pool adjacent violators."""
    blocks: list[tuple[float, int]] = []
    errors = [0.0]
    for value in values:
        mean, size, error = value, 1, errors[-1]
        while blocks and blocks[-1][0] > mean:
            block_mean, block_size = blocks.pop()
            difference = block_mean - mean
            error += difference * difference * size * block_size / (size + block_size)
            size += block_size
            mean += difference * block_size / size
        blocks.append((mean, size))
        errors.append(error)
    return errors
