"""Computes all sample-well measures of a screen."""

from typing import Any, NamedTuple

import numpy as np

from hetdb.stats.group_statistics import compute_group_medians
from hetdb.stats.groups import BoolArray, Floats, Integers
from hetdb.stats.samples.completeness import measure_completeness
from hetdb.stats.samples.deviations import (
    compare_samples,
    compute_excess_spread_ratios,
    compute_spread_ratios,
    pool_plates,
    select_sources,
)
from hetdb.stats.samples.orientation import compare_orientations
from hetdb.stats.samples.pooled_variance import compute_pooled_z_primes
from hetdb.stats.samples.regions import RegionEffects, find_region_effects
from hetdb.stats.samples.replicates import (
    confirm_across_plates,
    confirm_within_plates,
    pair_replicates,
)
from hetdb.stats.samples.series import (
    count_zigzag_series,
    explain_by_dose,
    find_dose_series,
    find_implausible_series,
)
from hetdb.stats.samples.series_faults import (
    compute_series_scatter,
    estimate_noise_sds,
    find_artifacts,
)
from hetdb.stats.samples.series_gains import estimate_gain_changes
from hetdb.stats.samples.wells import (
    Plates,
    Wells,
    compute_percent,
    count_wells,
    summarize_controls,
)

# Fewer sample wells are an experiment and not a screen: all of them may well be active.
MIN_SAMPLE_WELLS = 24
# A well that is this fraction of the control window from the baseline may be a true active.
MIN_ACTIVE_RESPONSE = 0.25


class SampleLimits(NamedTuple):
    """The settings of the same names in `[checks]`."""

    max_sample_z: float
    max_pct_deviant_wells: float
    max_sample_spread: float
    max_region_effect: float
    max_zigzag_distance: float


class SampleMeasures(NamedTuple):
    """The columns of `sample_checks`, and the pairs of a plate and one that it depends on."""

    columns: dict[str, Any]
    dependencies: Integers


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def measure_samples(wells: Wells, plates: Plates, limits: SampleLimits) -> SampleMeasures:
    """Return each plate's measures. An undefined measure is NaN."""
    plate_count = len(plates.readout)
    controls = summarize_controls(wells, plates)
    series, replicates = find_dose_series(wells), pair_replicates(wells, plates)
    responses = (wells.mean - controls.baseline[wells.plate]) / controls.span[wells.plate]
    is_measured = wells.is_sample & ~np.isnan(responses)
    is_typical = is_measured.copy()
    is_typical[series.well_indices] = False
    is_typical[series.first_wells] = is_measured[series.first_wells]
    has_series = (count_wells(wells, is_measured & ~is_typical, plate_count) > 0)[wells.plate]

    def compute_share(mask: BoolArray) -> Floats:
        totals = count_wells(wells, is_measured, plate_count)
        return compute_percent(count_wells(wells, mask, plate_count), totals, MIN_SAMPLE_WELLS)

    by_mean, by_sd = compare_samples(wells, plates, controls, is_typical, limits.max_sample_z)
    is_deviant = by_mean.is_deviant | by_sd.is_deviant
    noise_sds = estimate_noise_sds(wells, plates, controls, by_mean.noise_sd)
    scatter = compute_series_scatter(
        wells, plates, series, np.fmax(noise_sds, by_mean.min_sd[wells.plate])
    )

    def compute_spread(mask: BoolArray) -> Floats:
        # The lowest doses of series also vary with their potency.
        is_inactive = mask & ~has_series & (np.abs(responses) < MIN_ACTIVE_RESPONSE)
        ratios = np.fmax(
            np.fmax(*(compute_spread_ratios(wells, by, mask) for by in (by_mean, by_sd))),
            compute_excess_spread_ratios(wells, plates, (by_mean, by_sd), is_inactive),
        )
        return np.where(count_wells(wells, mask, plate_count) >= MIN_SAMPLE_WELLS, ratios, np.nan)

    is_explained, series_levels = explain_by_dose(
        wells, series, controls, is_deviant, by_mean.tolerance
    )
    is_explained |= confirm_within_plates(
        wells, replicates, responses, is_deviant & ~is_explained, controls
    )
    # An artifact can resemble its replicate's response, so it is never confirmed.
    is_artifact = find_artifacts(wells, series, controls)
    # The limit is computed before other plates explain wells, so that they cannot lower it.
    pct_unconfirmed = compute_share(is_artifact | (is_deviant & ~is_explained))
    usual_pct = np.nan_to_num(pool_plates(plates, pct_unconfirmed, select_sources(plates)))
    max_pct = usual_pct + limits.max_pct_deviant_wells * (1 - usual_pct / 100)
    is_confirmed = confirm_across_plates(
        wells, replicates, responses, is_deviant & ~is_explained, pct_unconfirmed <= max_pct
    )

    region_values = np.where(np.isnan(series_levels), wells.mean, series_levels)
    # A region of one treatment is not tested, so an implausible series must not count as one.
    is_implausible = find_implausible_series(wells, series, controls, series_levels)
    region_wells = wells._replace(treatment=np.where(is_implausible, -1, wells.treatment))
    gain_changes = estimate_gain_changes(wells, series, controls, noise_sds)
    is_rescaled = ~np.isnan(gain_changes)

    def measure_regions(is_neutral: BoolArray) -> RegionEffects:
        """Return the regions' effects, with the wells in `is_neutral` set to the typical level."""
        mask = is_typical & ~is_deviant & ~is_rescaled

        def find_typical_levels(values: Floats, default: Floats) -> Floats:
            levels = compute_group_medians(values[mask], wells.plate[mask], plate_count)
            return np.where(np.isnan(levels), default, levels)[wells.plate]

        levels = find_typical_levels(wells.mean, controls.baseline)
        units = np.fmax(np.abs(levels), controls.min_level[wells.plate])
        means = np.where(is_neutral & is_measured, levels, region_values)
        sds = np.where(is_neutral, find_typical_levels(wells.sd, controls.cell_sd), wells.sd)
        summaries = region_wells._replace(
            mean=np.where(is_rescaled, levels + units * gain_changes, means),
            sd=np.where(has_series, np.nan, sds),
        )
        return find_region_effects(summaries, plates, controls, limits.max_region_effect)

    # A higher dose may have a small true effect without being deviant.
    is_neutral = np.where(is_deviant, is_explained, ~is_typical & np.isnan(series_levels))
    regions = measure_regions(is_neutral)
    spread = compute_spread(is_typical & ~(is_deviant & is_explained))
    needs_replicates = (
        (pct_unconfirmed > max_pct)
        | (np.abs(regions.difference) > limits.max_region_effect)
        | (spread > limits.max_sample_spread)
    )
    # Only a plate that would fail uses its replicates, so a new replicate never fails a plate.
    is_confirmed &= needs_replicates[replicates.plates_by_pair[replicates.plate_pairs, 0]]
    if is_confirmed.any():
        is_confirmed_well = replicates.select_wells(is_confirmed, len(responses))
        is_explained |= is_confirmed_well
        regions = measure_regions(is_neutral | is_confirmed_well)
        spread = compute_spread(is_typical & ~(is_deviant & is_explained))

    zigzag_counts, series_counts = count_zigzag_series(
        wells, series, controls, by_mean.noise_sd, limits.max_zigzag_distance
    )
    completeness = measure_completeness(wells, controls, series, replicates)
    orientation = compare_orientations(wells, plates, controls, replicates)
    pooled_z_primes, donors = compute_pooled_z_primes(wells, plates)
    columns = {
        "pct_deviant_wells": compute_share(is_artifact | (is_deviant & ~is_explained)),
        "pct_explained_wells": compute_share(is_deviant & is_explained & ~is_artifact),
        "max_pct_deviant_wells": max_pct,
        "sample_spread": np.fmax(spread, scatter),
        "region": regions.name,
        "region_difference": regions.difference,
        "n_series": series_counts,
        "n_zigzag_series": zigzag_counts,
        "pct_missing_wells": completeness.pct_missing_wells,
        "n_trailing_wells": completeness.trailing_count,
        "n_opposed_replicates": orientation.opposed_count,
        "n_aligned_replicates": orientation.aligned_count,
        "opposed_plate": orientation.opposed_plate,
        "turned_correlation": orientation.turned_correlation,
        "loaded_correlation": orientation.loaded_correlation,
        "pooled_z_prime": pooled_z_primes,
    }
    dependencies = [
        replicates.select_plate_pairs(is_confirmed),
        completeness.dependencies,
        orientation.dependencies,
        donors,
    ]
    return SampleMeasures(columns, np.vstack(dependencies))
