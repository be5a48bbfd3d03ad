"""Finds dose series that are multiplied by a factor, as those in a dim stripe or a bright edge are.

No compound changes the level at zero dose. Each series is extrapolated to that level, which a
fault changes by the same factor as the plateau.
"""

from itertools import product

import numpy as np

from hetdb.stats.group_statistics import factorize_keys, select_group_quantiles
from hetdb.stats.groups import Floats
from hetdb.stats.samples.series import MIN_RESPONSE, DoseSeries
from hetdb.stats.samples.wells import Controls, Wells

FITTED_DOSE_COUNT = 6
HILL_SLOPES = (0.6, 1.0, 1.7)
# The EC50s that are tried, on a log scale from the lowest fitted dose (0) to the highest (1).
EC50_POSITIONS = np.linspace(0, 1.3, 12)
# Standard errors between the zero-dose level and the baseline; fewer if the plateau agrees.
MIN_Z, MIN_SUPPORTED_Z = 3.0, 1.0
# The relative SD of a full response's plateau, against the positive control.
PLATEAU_CV = 0.08


def estimate_gain_changes(
    wells: Wells, series: DoseSeries, controls: Controls, noise_sds: Floats
) -> Floats:
    """Return the fraction by which each well's series is rescaled; NaN if it is not clearly so.

    A potent compound also moves the lowest doses toward its response. A shift in that direction
    therefore counts only if the plateau differs from the positive control by the same factor.
    `noise_sds` has each well's expected SD.
    """
    series = series.select_wells(~np.isnan(wells.mean + noise_sds) & (wells.dose > 0))
    series = series.select_wells(
        series.broadcast_to_wells(series.sizes >= FITTED_DOSE_COUNT, len(noise_sds))
    )
    lowest_wells = series.well_indices[series.offsets[:-1] + np.arange(FITTED_DOSE_COUNT)[:, None]]
    highest_wells = series.well_indices[series.offsets[1:] - np.arange(1, 4)[:, None]]
    plate = wells.plate[series.first_wells]
    baseline, window = controls.baseline[plate], controls.window[plate]
    lowest_means, lowest_sds = wells.mean[lowest_wells], noise_sds[lowest_wells]
    levels, errors = _extrapolate_to_zero_dose(wells.dose[lowest_wells], lowest_means, lowest_sds)
    plateaus = np.median(wells.mean[highest_wells], axis=0)
    amplitudes = plateaus - levels

    def find_usual_levels(values: Floats, control_levels: Floats) -> Floats:
        """Return the level nearest to `values` between the control and the plate's other series."""
        low, high = (
            select_group_quantiles(values, plate, len(controls.baseline), quantile)[plate]
            for quantile in (0.25, 0.75)
        )
        return np.median([values, control_levels, np.clip(control_levels, low, high)], axis=0)

    usual_levels = find_usual_levels(levels, baseline)
    units = np.fmax(np.abs(usual_levels), controls.min_level[plate])
    changes, change_errors = (levels - usual_levels) / units, errors / units
    responding_plateaus = np.where(amplitudes / window > 1 / 3, plateaus, np.nan)
    plateau_changes = (
        responding_plateaus / find_usual_levels(responding_plateaus, baseline + window) - 1
    )
    plateau_errors = PLATEAU_CV * (1 + plateau_changes)
    total_errors = np.hypot(change_errors, plateau_errors)
    is_supported = (np.abs(changes - plateau_changes) < MIN_Z * total_errors) & (
        np.sign(plateau_changes) * changes > MIN_SUPPORTED_Z * change_errors
    )
    pooled_changes = changes + (plateau_changes - changes) * (change_errors / total_errors) ** 2

    # Otherwise both lowest doses must show the change, which an outlier or a bad fit does not.
    lowest_changes = (lowest_means[:2] - usual_levels) / units
    is_observed = (np.sign(changes) * lowest_changes > lowest_sds[:2] / units).all(axis=0)
    is_flat = np.abs(amplitudes) < MIN_RESPONSE * controls.span[plate]
    is_opposed = np.where(
        is_flat, changes * units / window < MIN_RESPONSE, changes * amplitudes < 0
    )
    series_changes = np.select(
        [is_supported, is_opposed & is_observed & (np.abs(changes) > MIN_Z * change_errors)],
        [pooled_changes, np.median([changes, *lowest_changes], axis=0)],
        np.nan,
    )
    # In a combination, the second agent rescales whole series.
    treatments, _ = factorize_keys(plate, wells.treatment[series.first_wells])
    conditions, _ = factorize_keys(treatments, wells.condition[series.first_wells])
    context_counts = np.bincount(treatments[np.unique(conditions, return_index=True)[1]])
    series_changes[context_counts[treatments] > 1] = np.nan
    well_changes = np.full(len(noise_sds), np.nan)
    well_changes[series.well_indices] = np.repeat(series_changes, series.sizes)
    return well_changes


def _extrapolate_to_zero_dose(doses: Floats, means: Floats, sds: Floats) -> tuple[Floats, Floats]:
    """Return the intercept of each column's best Hill curve, and its standard error.

    The curve is linear in its two plateaus, so only the EC50 and the slope are searched.
    """
    log_doses, weights = np.log(doses / doses[0]), sds**-2
    total_weights = weights.sum(axis=0)
    average_means = (weights * means).sum(axis=0) / total_weights
    weighted_deviations = weights * (means - average_means)
    best_scores = np.full(len(total_weights), -np.inf)
    intercepts, variances = np.full((2, len(total_weights)), np.nan)
    for position, hill_slope in product(EC50_POSITIONS, HILL_SLOPES):
        occupancies = 1 / (1 + np.exp(hill_slope * (position * log_doses[-1] - log_doses)))
        averages = (weights * occupancies).sum(axis=0) / total_weights
        sum_squares = (weights * (occupancies - averages) ** 2).sum(axis=0)
        amplitudes = (weighted_deviations * occupancies).sum(axis=0) / sum_squares
        scores = amplitudes**2 * sum_squares  # The decrease in χ².
        is_best = scores > best_scores
        best_scores[is_best] = scores[is_best]
        intercepts[is_best] = (average_means - amplitudes * averages)[is_best]
        variances[is_best] = (1 / total_weights + averages**2 / sum_squares)[is_best]
    return intercepts, np.sqrt(variances)
