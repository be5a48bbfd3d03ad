"""Tests whether a library's inactive wells differ from the negative controls."""

import numpy as np
from scipy import special

from hetdb.stats.baselines import Deviations, ReadoutWells
from hetdb.stats.groups import BoolArray
from hetdb.stats.median_polish import compute_robust_sd
from hetdb.stats.replicate_tests import estimate_replicate_correlation

MIN_GROUPS_TO_COMPARE = 10
# Four measures have three tests each, so under 3% of sound screens show a difference.
_MAX_P_VALUE = 0.002
# Smaller differences have little effect on the false discovery rate.
_MIN_OFFSET_SDS, _MIN_SD_RATIO, _MIN_CORRELATION = 0.25, 1.1, 0.15
# Wells further than this from the library's centre may be hits.
_CENTRAL_SDS = 3
_MIN_PAIR_COUNT = 30
# The MAD of n normal values is as precise as the SD of 0.37 n.
_MAD_EFFICIENCY = 0.37


def describe_control_mismatch(
    wells: ReadoutWells, deviations: Deviations, expected_inactive: BoolArray, measure: str
) -> str | None:
    """Describe a significant difference of the `expected_inactive` groups from the controls.

    `deviations` are those of `measure` from the negative controls. The tests allow for the
    sampling error of the controls' mean and variance. The result is None for no difference.
    """
    indices = wells.sort_by_group(np.isfinite(deviations.z) & expected_inactive[wells.group])
    if len(np.unique(wells.group[indices])) < MIN_GROUPS_TO_COMPARE:
        return None
    z = deviations.z[indices]
    offset = 0.0 if (np.abs(z) < _CENTRAL_SDS).mean() >= 0.25 else np.sort(z)[len(z) // 2]
    for _ in range(4):
        is_central = np.abs(z - offset) < _CENTRAL_SDS
        offset = z[is_central].mean()
    central_indices, central_z = indices[is_central], z[is_central]
    _, first_indices, plate_indices, well_counts = np.unique(
        wells.plate[central_indices], return_index=True, return_inverse=True, return_counts=True
    )
    centre_variances = deviations.centre_variance_ratio[central_indices[first_indices]]
    weights = well_counts / len(central_z)
    control_dof = min(deviations.screen_dof, deviations.dof[central_indices[first_indices]].sum())

    standard_error = np.sqrt(weights**2 @ centre_variances + 1 / len(central_z))
    p_value = 2 * special.stdtr(control_dof, -abs(offset) / standard_error)
    if p_value < _MAX_P_VALUE and abs(offset) > _MIN_OFFSET_SDS:
        return (
            f"their typical {measure} lies {abs(offset):.1f} control SDs "
            f"{'above' if offset > 0 else 'below'} the controls', {_format_p_value(p_value)}"
        )

    # Truncation makes the central SD an underestimate, and many hits make the robust SD too high.
    sd_ratio = compute_robust_sd(z) if is_central.mean() < 0.5 else central_z.std()
    sd_ratio /= float(np.sqrt(1 + weights @ centre_variances))
    p_value = special.fdtrc(len(central_z) - 1, control_dof, sd_ratio**2)
    if p_value < _MAX_P_VALUE and sd_ratio > _MIN_SD_RATIO:
        return (
            f"their {measure} varies at least {sd_ratio:.1f} times as much as the controls' does, "
            f"{_format_p_value(p_value)}"
        )

    # The error of a plate's control mean is shared by its wells, so it is removed first.
    residuals = central_z - (np.bincount(plate_indices, central_z) / well_counts)[plate_indices]
    group = wells.group[central_indices]
    pair_count = (group[1:] == group[:-1]).sum()
    if pair_count >= _MIN_PAIR_COUNT:
        correlation = estimate_replicate_correlation(group, residuals)
        p_value = special.ndtr(-correlation * np.sqrt(_MAD_EFFICIENCY * pair_count))
        if p_value < _MAX_P_VALUE and correlation > _MIN_CORRELATION:
            return (
                f"many have small effects on the {measure}, as their replicates correlate at "
                f"{correlation:.2f}, {_format_p_value(p_value)}"
            )
    return None


def _format_p_value(p_value: float) -> str:
    return "p < 0.0001" if p_value < 1e-4 else f"p = {p_value:.1g}"
