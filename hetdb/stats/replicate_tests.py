"""Tests one measure in each group of replicate wells, and whether the replicates agree."""

from typing import NamedTuple

import numpy as np
from scipy import special

from hetdb.stats.baselines import Deviations, ReadoutWells
from hetdb.stats.groups import Floats, Integers
from hetdb.stats.median_polish import compute_robust_sd


class MeasureTest(NamedTuple):
    """One measure, tested in each replicate group."""

    shift: Floats
    z: Floats
    p: Floats  # Two-sided.
    agreement: Floats  # 1 or 0; NaN for a single well.
    correlation: float


@np.errstate(divide="ignore", invalid="ignore")
def run_welch_test(wells: ReadoutWells, deviations: Deviations, use_samples: bool) -> MeasureTest:
    """Test each group's mean residual by Welch's t. `use_samples`: the baseline is the library."""
    group_count = wells.group_count
    indices = wells.sort_by_group(np.isfinite(deviations.z))
    group, well_z = wells.group[indices], deviations.z[indices]
    variance = (deviations.variance * deviations.inflation)[indices]
    well_counts = np.bincount(group, minlength=group_count)
    total = np.bincount(group, deviations.residual[indices], group_count)

    # Replicates on one plate share the error of its baseline level, and of its variance.
    pairs = group * (wells.plate.max(initial=0) + 1) + wells.plate[indices]
    _, first_indices, pair_indices = np.unique(pairs, return_index=True, return_inverse=True)
    shared_variance = (
        np.bincount(pair_indices) ** 2
        * (deviations.variance * deviations.centre_variance_ratio)[indices[first_indices]]
    )
    pair_variances = np.bincount(pair_indices, variance) + shared_variance
    group_variance = np.bincount(group[first_indices], pair_variances, group_count)
    dof = group_variance**2 / np.bincount(
        group[first_indices],
        pair_variances**2 / deviations.dof[indices[first_indices]],
        group_count,
    )

    correlation = estimate_replicate_correlation(group, well_z)
    if use_samples:
        # A hit must then differ from the other treatments, whose small effects are the same in
        # every replicate and do not average out. An unknown correlation is assumed to be 1.
        assumed_correlation = 1 if np.isnan(correlation) else max(correlation, 0)
        group_variance = group_variance * (1 + (well_counts - 1) * assumed_correlation)
    z = total / np.sqrt(group_variance)
    p = 2 * special.stdtr(np.minimum(dof, deviations.screen_dof), -np.abs(z))
    aligned_z = well_z * np.sign(z)[group]
    agreement = _check_agreement(group, aligned_z, group_count)
    if wells.is_flagged.any():
        # The flag may be on the sound well of a pair, so that well can still veto the other.
        all_indices = wells.sort_by_group(np.isfinite(deviations.z), include_flagged=True)
        all_groups = wells.group[all_indices]
        all_z = deviations.z[all_indices] * np.sign(z)[all_groups]
        is_single = well_counts == 1
        agreement[is_single] = _check_agreement(all_groups, all_z, group_count)[is_single]
    if wells.reagent is not None and wells.reagent.max() > 0:
        # In a group with several reagents, the wells of one reagent do not confirm each other.
        keys = group * (wells.reagent.max() + 2) + wells.reagent[indices] + 1
        _, first_indices, key_indices = np.unique(keys, return_index=True, return_inverse=True)
        reagent_z = np.bincount(key_indices, aligned_z) / np.sqrt(np.bincount(key_indices))
        reagent_agreement = _check_agreement(group[first_indices], reagent_z, group_count)
        agreement = np.fmin(agreement, reagent_agreement)
    return MeasureTest(total / well_counts, z, p, agreement, correlation)


def adjust_p_values(p_values: Floats) -> Floats:
    """Return Benjamini and Hochberg's adjusted p-values; NaN is not counted as a test."""
    # scipy.stats has this function, but importing it takes longer than calling a screen's hits.
    descending_indices = np.argsort(p_values)[: np.isfinite(p_values).sum()][::-1]
    ranks = np.arange(len(descending_indices), 0, -1)
    q_values = np.full(len(p_values), np.nan)
    q_values[descending_indices] = np.minimum.accumulate(
        p_values[descending_indices] * len(ranks) / ranks
    )
    return q_values


def _check_agreement(group: Integers, aligned_z: Floats, group_count: int) -> Floats:
    """Return 1 if a group's change persists without its largest `aligned_z`; NaN for one value.

    The other values must reach a one-sided p of 0.1, and a mean above a quarter of the largest.
    """
    counts = np.bincount(group, minlength=group_count)
    max_z = np.full(group_count, -np.inf)
    np.maximum.at(max_z, group, aligned_z)
    remaining_mean_z = (np.bincount(group, aligned_z, group_count) - max_z) / (counts - 1)
    is_consistent = (remaining_mean_z * np.sqrt(counts - 1) > special.ndtri(0.9)) & (
        remaining_mean_z > max_z / 4
    )
    return np.where(counts > 1, is_consistent, np.nan)


def estimate_replicate_correlation(group: Integers, z: Floats) -> float:
    """Return the correlation of successive replicates, from robust SDs of sums and differences."""
    pairs = np.flatnonzero(group[1:] == group[:-1])
    if len(pairs) < 10:
        return np.nan
    sum_variance = compute_robust_sd(z[pairs] + z[pairs + 1]) ** 2
    difference_variance = compute_robust_sd(z[pairs] - z[pairs + 1]) ** 2
    total_variance = sum_variance + difference_variance
    return (sum_variance - difference_variance) / total_variance if total_variance else np.nan
