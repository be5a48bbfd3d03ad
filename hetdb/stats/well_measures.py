"""The four measures on which hits are called, and each well's deviation in them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from hetdb.stats.baselines import (
    Deviations,
    ReadoutWells,
    compute_control_deviations,
    compute_sample_deviations,
    find_active_replicates,
    pool_variances,
)
from hetdb.stats.groups import BoolArray, Floats
from hetdb.stats.median_polish import compute_robust_sd
from hetdb.stats.systematic_effects import CorrectedValues, remove_systematic_effects

MEASURE_LABELS = ("level", "spread", "skew", "tail weight")
_MAX_DISCRETE_VALUES = 20
# Above both limits, a well's L-moments are determined by about ten extreme cells or fewer.
_MAX_L_KURTOSIS, _MAX_LOG_SCALE_SD = 0.3, 0.15
# A well that is further than this from the library in any measure may be a hit.
_INACTIVE_SDS = 4
_MIN_WELLS_FOR_TAILS = 200
_MIN_CONTROLS_FOR_SHAPE = 30


class WellMeasures(NamedTuple):
    """Each well's mean, the SD of its cells, and its L-moments; NaN where undefined."""

    mean: Floats
    sd: Floats
    l_scale: Floats
    l_skewness: Floats
    l_kurtosis: Floats
    n_distinct: Floats  # The number of different values among its cells.


class ReadoutMeasures:
    """A readout's testable measures: the mean, then the three of shape unless they are untestable.

    `is_library` means that most sample wells are inactive. They are then corrected for position and
    cell density, and help to estimate the noise.
    """

    @np.errstate(divide="ignore", invalid="ignore")
    def __init__(self, wells: ReadoutWells, measures: WellMeasures, is_library: bool) -> None:
        self.wells, self.measures, self.is_library = wells, measures, is_library
        is_inactive = wells.is_negative
        if is_library or not is_inactive.any():
            is_inactive = is_inactive | wells.is_sample
        values = [measures.mean]
        self.untestable_shape_reason = _explain_untestable_shape(wells, measures, is_inactive)
        if not self.untestable_shape_reason:
            spread = _compute_detrended_spread(wells, measures, is_inactive)
            values += [spread, measures.l_skewness, measures.l_kurtosis]
        self.corrected = [
            remove_systematic_effects(wells, column) if is_library else CorrectedValues(column)
            for column in values
        ]

    @cached_property
    def control_deviations(self) -> list[Deviations]:
        """Each measure's deviations from the negative controls, in the controls' variance."""
        return self._inflate_variances(
            [compute_control_deviations(self.wells, column.values) for column in self.corrected],
            self.wells.is_negative,
        )

    @cached_property
    def sample_deviations(self) -> list[Deviations]:
        """Each measure's deviations from the sample wells."""
        return self._inflate_variances(
            [compute_sample_deviations(self.wells, column.values) for column in self.corrected],
            self.wells.is_sample,
        )

    @np.errstate(divide="ignore", invalid="ignore")
    def compute_deviations(self, baseline: str) -> list[Deviations]:
        """Return the deviations to test against `baseline`, which is "negative" or "samples"."""
        deviations = self.sample_deviations if baseline == "samples" else self.control_deviations
        if not self.is_library:
            return deviations
        if baseline == "negative":
            deviations = list(map(pool_variances, deviations, self.sample_deviations, strict=True))
            # The error of a few controls' mean is shared by every test, and would now and then
            # produce many false shape hits at once.
            if self.wells.is_negative.sum() < _MIN_CONTROLS_FOR_SHAPE:
                deviations[1:] = self.sample_deviations[1:]
        library_z = np.array([column.z for column in self.sample_deviations])
        is_inactive = np.fmax.reduce(np.abs(library_z)) < _INACTIVE_SDS
        is_inactive &= ~find_active_replicates(self.wells, library_z[0])
        return deviations[:1] + [
            _widen_heavy_tails(column, z[is_inactive & np.isfinite(z)])
            for column, z in zip(deviations[1:], library_z[1:], strict=True)
        ]

    @np.errstate(divide="ignore", invalid="ignore")
    def _inflate_variances(
        self, deviations: list[Deviations], is_baseline: BoolArray
    ) -> list[Deviations]:
        """Allow more noise to a well with fewer cells than the baseline wells.

        For the mean, that sampling variance is known. For the shape, all variance is assumed to be
        sampling variance.
        """
        wells, measures, mean = self.wells, self.measures, deviations[0]
        inflation = np.fmax(1, wells.compute_medians(wells.n_cells, is_baseline) / wells.n_cells)
        if np.isnan(measures.sd).all():
            # A cell count has no SD of its own, and its variance grows with its level.
            mean_inflation = np.fmax(1, measures.mean / mean.level)
        else:
            sampling_variance = measures.sd**2 / wells.n_cells
            baseline_variance = wells.compute_medians(sampling_variance, is_baseline)
            well_variance = np.fmax(sampling_variance, baseline_variance * inflation)
            mean_inflation = 1 + np.fmax(0, well_variance - baseline_variance) / mean.variance
        return [
            column._replace(inflation=inflation if index else mean_inflation)
            for index, column in enumerate(deviations)
        ]


def _explain_untestable_shape(
    wells: ReadoutWells, measures: WellMeasures, is_inactive: BoolArray
) -> str | None:
    """Return why the measures of shape are far from normal between wells, or None."""
    is_counted = is_inactive & np.isfinite(measures.n_distinct)
    is_discrete = measures.n_distinct <= np.fmin(_MAX_DISCRETE_VALUES, wells.n_cells / 2)
    if 2 * (is_discrete & is_counted).sum() > is_counted.sum():
        return "shape is not tested, as the values are discrete"
    is_measured = is_inactive & np.isfinite(measures.l_kurtosis)
    if not is_measured.any():
        return "it has no distribution to compare"
    log_scale = np.log(measures.l_scale / wells.compute_medians(measures.l_scale, is_measured))
    if (
        np.median(measures.l_kurtosis[is_measured]) > _MAX_L_KURTOSIS
        and compute_robust_sd(log_scale[is_measured]) > _MAX_LOG_SCALE_SD
    ):
        return "shape is not tested, as it depends on a few extreme cells in each well"
    return None


def _compute_detrended_spread(
    wells: ReadoutWells, measures: WellMeasures, is_inactive: BoolArray
) -> Floats:
    """Return ln(each well's L-scale / the L-scale expected of an inactive well with its mean).

    A brighter well also has a wider distribution, which is not a change of shape. The trend is
    fitted to the inactive wells, and is not extrapolated beyond their range.
    """
    typical_scale = wells.compute_medians(measures.l_scale, is_inactive)
    log_scale = np.log(measures.l_scale / typical_scale)
    level = (measures.mean - wells.compute_medians(measures.mean, is_inactive)) / typical_scale
    log_scale[~np.isfinite(log_scale)] = np.nan
    is_inlier = is_inactive & np.isfinite(log_scale + level)
    max_level = 4 * compute_robust_sd(level[is_inlier])
    is_inlier &= (np.abs(level) < max_level) & (
        np.abs(log_scale) < 4 * compute_robust_sd(log_scale[is_inlier])
    )
    # A slope from fewer wells adds more noise than it removes.
    if is_inlier.sum() < 30 or not np.ptp(level[is_inlier]):
        return log_scale
    slope = np.polyfit(level[is_inlier], log_scale[is_inlier], 1)[0]
    return log_scale - slope * np.clip(level, -max_level, max_level)


def _widen_heavy_tails(deviations: Deviations, inactive_z: Floats) -> Deviations:
    """Inflate the variances on a side where `inactive_z` has a significantly heavy tail.

    That side's quantiles are modelled as a z + b z² of the normal quantiles z, as in the
    Cornish-Fisher expansion, and matched at z = 1 and z = 2.
    """
    if len(inactive_z) < _MIN_WELLS_FOR_TAILS:
        return deviations
    inflation, z = np.ones(len(deviations.z)), deviations.z
    standard_error = 2.7 / np.sqrt(len(inactive_z))  # Of the quantile at z = 2.
    for sign in (-1, 1):
        first, second = np.quantile(sign * inactive_z, special.ndtr([1, 2]))
        if second > 2 + 3 * standard_error:
            b = max(second / 2 - first, 0)
            a = second / 2 - 2 * b
            is_in_tail = sign * z > 0
            ratio = (a + np.sqrt(a**2 + 4 * b * np.abs(z[is_in_tail]))) / 2
            inflation[is_in_tail] = np.maximum(ratio, 1) ** 2
    return deviations._replace(inflation=deviations.inflation * inflation)
