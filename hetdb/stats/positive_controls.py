"""Judges each of several positive controls against the negative controls, for one feature."""

from typing import NamedTuple

import numpy as np

from hetdb.stats.groups import Floats, Groups, Integers
from hetdb.stats.ks import compute_ks_distances
from hetdb.stats.well_profiles import compute_quantiles

# With fewer wells, a control's SD is taken to be at least that of the negative controls.
MIN_WELLS_FOR_OWN_SD = 4


class ControlSummary(NamedTuple):
    """One feature's measures over all plates, with an element for each positive control."""

    n_plates: Integers
    n_plates_passing: Integers
    z_prime: Floats
    control_ks: Floats
    # 1 if the control is above the negative controls on most plates, and otherwise -1.
    direction: Integers


def compare_positive_controls(
    negatives: Groups, positives: Groups, control_indices: Integers, control_count: int
) -> Floats:
    """Return rows of Z′, KS distance and difference of means, with a column for each control.

    `positives` are one plate's nonempty positive wells, and `control_indices` their controls.
    """
    if len(negatives.sizes) < 2 or len(positives.sizes) == 0:
        return np.full((3, control_count), np.nan)
    negative_means, means = compute_well_means(negatives), compute_well_means(positives)
    well_counts = np.bincount(control_indices, minlength=control_count)
    cell_indices = np.repeat(control_indices, positives.sizes)
    pooled = Groups(
        positives.values[np.argsort(cell_indices, kind="stable")],
        np.append(0, np.bincount(cell_indices, minlength=control_count).cumsum()),
    )
    with np.errstate(all="ignore"):
        levels = np.bincount(control_indices, means, control_count) / well_counts
        squares = np.bincount(
            control_indices, (means - levels[control_indices]) ** 2, control_count
        )
        sds, negative_sd = np.sqrt(squares / (well_counts - 1)), negative_means.std(ddof=1)
        sds = np.where(well_counts < MIN_WELLS_FOR_OWN_SD, np.fmax(sds, negative_sd), sds)
        differences = levels - negative_means.mean()
        z_primes = 1 - 3 * (sds + negative_sd) / np.abs(differences)
    distances = compute_ks_distances(pooled.to_sorted(), np.sort(negatives.values))
    return np.array([np.where(np.isfinite(z_primes), z_primes, np.nan), distances, differences])


def summarize_positive_controls(plates: Floats, min_z_prime: float) -> ControlSummary:
    """Summarize `plates`, which has the result of `compare_positive_controls` for each plate."""
    z_primes, distances, differences = plates.transpose(1, 0, 2)
    direction = np.where(np.nansum(np.sign(differences), axis=0) >= 0, 1, -1)
    is_passing = (z_primes >= min_z_prime) & (differences * direction > 0)
    return ControlSummary(
        np.isfinite(differences).sum(axis=0),
        is_passing.sum(axis=0),
        _compute_column_medians(z_primes),
        _compute_column_medians(distances),
        direction,
    )


def compute_well_means(wells: Groups) -> Floats:
    """Return the mean of each of the nonempty `wells`."""
    return np.add.reduceat(wells.values, wells.offsets[:-1]) / wells.sizes


def _compute_column_medians(matrix: Floats) -> Floats:
    """Return the median of each column's finite values, or NaN."""
    offsets = np.arange(matrix.shape[1] + 1) * len(matrix)
    return compute_quantiles(Groups(matrix.T.ravel(), offsets).to_sorted(), 0.5)
