"""Each well's residual from its plate's baseline wells, and the variance of those wells."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from hetdb.stats.groups import BoolArray, Floats, Integers
from hetdb.stats.median_polish import compute_robust_sd

MIN_CONTROL_WELLS = 2
MIN_SAMPLE_WELLS = 8
# A control well more than this many robust SDs from the controls' median is an outlier.
_OUTLIER_SDS = 6.0
# The variance of a standard normal distribution that is truncated at ±3.
_TRUNCATED_VARIANCE = 0.9733
# The truncated variance of n normal values is at least as precise as the variance of 0.7 n.
_TRUNCATED_EFFICIENCY = 0.7
_MAX_POOLED_VARIANCE_RATIO = 4.0
_ACTIVE_GROUP_SDS = 3.0


@dataclass(frozen=True)
class ReadoutWells:
    """One readout's wells, an array element each, sorted by plate.

    `plate` and `group` are indices from 0. A missing `row`, `column` or `group` is −1.
    """

    plate: Integers
    row: Integers
    column: Integers
    group: Integers  # The replicate group of a sample well.
    is_negative: BoolArray
    n_cells: Floats
    reagent: Integers | None = None  # Distinguishes the reagents within a group.
    is_flagged: BoolArray | np.bool_ = np.False_  # Such a sample well is no evidence of a hit.
    min_group_count: int = 0  # Allows for groups with no wells.

    @property
    def is_sample(self) -> BoolArray:
        return self.group >= 0

    @property
    def group_count(self) -> int:
        return max(int(self.group.max(initial=-1)) + 1, self.min_group_count)

    def select_baseline(self, baseline: str) -> BoolArray:
        """Return the mask of the `baseline` wells: "negative" or "samples"."""
        return self.is_sample if baseline == "samples" else self.is_negative

    def sort_by_group(self, mask: BoolArray, include_flagged: bool = False) -> Integers:
        """Return the indices of the sample wells in `mask`, sorted by replicate group."""
        indices = np.flatnonzero(self.is_sample & mask & (include_flagged | ~self.is_flagged))
        return indices[np.argsort(self.group[indices], kind="stable")]

    def compute_medians(self, values: Floats, mask: BoolArray) -> Floats:
        """Return, for each well, the median of the finite `values` in `mask` on its plate."""
        medians = np.full(len(values), np.nan)
        mask = mask & np.isfinite(values)
        for indices in self.split_by_plate():
            if mask[indices].any():
                medians[indices] = np.median(values[indices[mask[indices]]])
        return medians

    def split_samples_by_plate(self, values: Floats) -> list[Integers]:
        """Return the sample wells with finite `values`, for each plate with enough of them."""
        mask = self.is_sample & np.isfinite(values)
        plates = (indices[mask[indices]] for indices in self.split_by_plate())
        return [indices for indices in plates if len(indices) >= MIN_SAMPLE_WELLS]

    def split_by_plate(self) -> list[Integers]:
        """Return an array of well indices for each plate."""
        return np.split(np.arange(len(self.plate)), np.flatnonzero(np.diff(self.plate)) + 1)


class Deviations(NamedTuple):
    """Each well's value minus its plate's baseline level, and the variance of that residual."""

    residual: Floats
    level: Floats  # The baseline level.
    variance: Floats  # The variance of one baseline well on the same plate.
    centre_variance_ratio: Floats  # The variance of the plate's baseline level / `variance`.
    dof: Floats  # The degrees of freedom of `variance`.
    inflation: Floats  # The variance of this well / `variance`.
    screen_dof: float = np.inf  # The sum over all plates: an upper bound on any test's dof.

    @classmethod
    def create_undefined(cls, well_count: int) -> Deviations:
        residual, level, variance, centre_variance_ratio, dof = np.full((5, well_count), np.nan)
        return cls(residual, level, variance, centre_variance_ratio, dof, np.ones(well_count))

    @property
    def z(self) -> Floats:
        """Each well's residual, in its own SDs."""
        return self.residual / np.sqrt(self.variance * self.inflation)


def compute_control_deviations(wells: ReadoutWells, values: Floats) -> Deviations:
    """Return the deviations of `values` from the mean of each plate's negative controls.

    Outlying control wells are excluded. The result is NaN on a plate with fewer than
    `MIN_CONTROL_WELLS` finite control values.
    """
    deviations = Deviations.create_undefined(len(values))
    is_usable = wells.is_negative & np.isfinite(values)
    plates = [(indices, values[indices[is_usable[indices]]]) for indices in wells.split_by_plate()]
    plates = [
        (indices, controls) for indices, controls in plates if len(controls) >= MIN_CONTROL_WELLS
    ]
    if not plates:
        return deviations
    median_sd = np.median([compute_robust_sd(controls) for _, controls in plates])
    for indices, controls in plates:
        limit = _OUTLIER_SDS * max(compute_robust_sd(controls), median_sd)
        # With fewer than 8 wells, the MAD is too imprecise to identify an outlier.
        if limit > 0 and len(controls) >= 8:
            controls = controls[np.abs(controls - np.median(controls)) <= limit]
        deviations.level[indices] = controls.mean()
        deviations.residual[indices] = values[indices] - controls.mean()
        deviations.variance[indices] = controls.var(ddof=1)
        deviations.centre_variance_ratio[indices] = 1 / len(controls)
        deviations.dof[indices] = len(controls) - 1
    return _moderate_variances(wells, deviations)


def compute_sample_deviations(wells: ReadoutWells, values: Floats) -> Deviations:
    """Return the deviations of `values` from the median of each plate's sample wells.

    Most sample wells are assumed to be inactive.
    """
    deviations = Deviations.create_undefined(len(values))
    plates, z = wells.split_samples_by_plate(values), np.full(len(values), np.nan)
    for indices in plates:
        deviations.level[indices] = np.median(values[indices])
        residual = deviations.residual[indices] = values[indices] - deviations.level[indices]
        z[indices] = residual / (compute_robust_sd(residual) or np.nan)
    is_active = find_active_replicates(wells, z)
    for indices in plates:
        if (~is_active[indices]).sum() >= MIN_SAMPLE_WELLS:
            inactive_indices = indices[~is_active[indices]]
        else:
            inactive_indices = indices
        residual = deviations.residual[inactive_indices]
        deviations.variance[indices] = _estimate_inactive_variance(residual)
        deviations.centre_variance_ratio[indices] = np.pi / 2 / len(indices)
        deviations.dof[indices] = _TRUNCATED_EFFICIENCY * (len(inactive_indices) - 1)
    return _moderate_variances(wells, deviations)


def find_active_replicates(wells: ReadoutWells, z: Floats) -> BoolArray:
    """Return the mask of the wells whose replicates together are far from the library in `z`.

    Each well of a weak hit may look inactive alone, and would inflate the estimate of the noise.
    """
    indices = wells.sort_by_group(np.isfinite(z))
    group = wells.group[indices]
    well_counts = np.bincount(group)[group]
    group_z = np.bincount(group, z[indices])[group] / np.sqrt(well_counts)
    is_active = np.zeros(len(z), dtype=bool)
    is_active[indices] = (well_counts > 1) & (
        np.abs(group_z) > _ACTIVE_GROUP_SDS * compute_robust_sd(group_z)
    )
    return is_active


def _estimate_inactive_variance(residuals: Floats) -> float:
    """Return the variance of the `residuals` within 3 SDs of zero, corrected for that truncation.

    Hits inflate it less than they do the MAD, from which the iteration starts.
    """
    variance = compute_robust_sd(residuals) ** 2
    if not variance:
        # If over half of the wells tie, as counts can, the MAD is zero although the wells vary.
        return residuals.var()
    squares = residuals**2
    for _ in range(3):
        variance = squares[squares <= 9 * variance].mean() / _TRUNCATED_VARIANCE
    return variance or residuals.var()


def pool_variances(controls: Deviations, library: Deviations) -> Deviations:
    """Return the deviations from the `controls`, with the variance pooled with the `library`'s.

    Hundreds of inactive wells estimate the noise better than a few controls. A library variance
    that is much higher is inflated by hits, and is not used.
    """
    ratios = library.variance / controls.variance
    is_pooled = np.isfinite(ratios)
    if not is_pooled.any() or np.median(ratios[is_pooled]) > _MAX_POOLED_VARIANCE_RATIO:
        return controls
    dof = controls.dof + np.where(is_pooled, library.dof, 0)
    variance_ratio = (controls.dof + np.where(is_pooled, library.dof * ratios, 0)) / dof
    return controls._replace(
        variance=controls.variance * variance_ratio,
        # Controls are not corrected for position or density, so their mean may be less precise.
        centre_variance_ratio=controls.centre_variance_ratio / np.minimum(variance_ratio, 1),
        dof=dof,
        screen_dof=controls.screen_dof + library.screen_dof,
    )


def _moderate_variances(wells: ReadoutWells, deviations: Deviations) -> Deviations:
    """Shrink each plate's variance towards the screen's, the more so the less the plates differ.

    The prior is a scaled inverse chi-square distribution, fitted by the moments of the log
    variances (Smyth's empirical Bayes). Eight controls per plate then give the power of many, while
    a noisy plate keeps its larger variance.
    """
    deviations.variance[deviations.variance <= 0] = np.nan
    finite_indices = np.flatnonzero(np.isfinite(deviations.variance))
    first_well_indices = finite_indices[
        np.unique(wells.plate[finite_indices], return_index=True)[1]
    ]
    if len(first_well_indices) < 3:
        return deviations
    half_dof = deviations.dof[first_well_indices] / 2
    log_variances = (
        np.log(deviations.variance[first_well_indices])
        - special.digamma(half_dof)
        + np.log(half_dof)
    )
    excess_variance = log_variances.var(ddof=1) - special.polygamma(1, half_dof).mean()
    # The prior cannot have more degrees of freedom than the other plates together.
    prior_half_dof = half_dof.sum() - half_dof.mean()
    if excess_variance > special.polygamma(1, prior_half_dof):
        prior_half_dof = optimize.brentq(
            lambda x: special.polygamma(1, x) - excess_variance, 1e-6, prior_half_dof
        )
    prior_variance = np.exp(
        log_variances.mean() + special.digamma(prior_half_dof) - np.log(prior_half_dof)
    )
    dof = deviations.dof + 2 * prior_half_dof
    variance = (deviations.dof * deviations.variance + 2 * prior_half_dof * prior_variance) / dof
    return deviations._replace(variance=variance, dof=dof, screen_dof=2 * half_dof.sum())
