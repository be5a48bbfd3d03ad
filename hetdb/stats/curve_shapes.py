"""Statistics of each dose series that the logistic fit does not give: its area, its maximal effect,
and the evidence for a reversal, for erratic wells and for a trend.

The evidence is measured against noise that does not depend on the fit: the variance of the wells at
dose zero and of replicates. Each dose has a `VARIANCE_RATIO`, at least 1, by which its wells are
expected to vary more than those at the first dose.
"""

import math

import numpy as np

from hetdb.stats.groups import Floats, Integers
from hetdb.stats.jit import compile_kernel
from hetdb.stats.logistic import aggregate_replicates

SHAPE_COLUMNS = (
    *("auc", "max_effect", "max_effect_dose", "noise", "noise_dof", "control_noise", "control_dof"),
    *("reversal", "bell_ss", "ramp_ss", "residual_ss", "lack_of_fit_ss"),
    *("max_scaled_residual", "max_residual"),
)
# The rows of `points`. The first three are those of `aggregate_replicates`.
DOSE, COUNT, MEAN, SUM_SQUARES, MAX_SQUARE, FITTED, VARIANCE_RATIO = range(7)
POINT_ROW_COUNT = 7

MIN_NOISE_DOF = 3
# The smaller of a peak's rise and fall must be at least this fraction of the larger.
MIN_REVERSAL_FRACTION = 0.3
# Noise that is proportional to the signal is extrapolated from the controls up to this CV.
_MAX_CV = 0.12
_MAX_PEAK_DOSES = 3


@compile_kernel
def _summarize_doses(
    doses: Floats, responses: Floats, sampling_variances: Floats, fit: Floats, points: Floats
) -> int:
    """Fill `points` for one curve, and return its number of distinct doses.

    `fit` is (start, span, centre, hill). `MAX_SQUARE` is the largest squared residual of a well.
    """
    dose_count = aggregate_replicates(doses, responses, points)
    for index in range(dose_count):
        points[MEAN, index] /= points[COUNT, index]
        odds = math.exp(fit[3] * (fit[2] - math.log(points[DOSE, index])))
        points[FITTED, index] = fit[0] + fit[1] / (1 + odds)
        points[SUM_SQUARES, index] = points[MAX_SQUARE, index] = points[VARIANCE_RATIO, index] = 0.0
    for well in range(len(doses)):
        index = 0
        while points[DOSE, index] != doses[well]:
            index += 1
        points[SUM_SQUARES, index] += (responses[well] - points[MEAN, index]) ** 2
        square = (responses[well] - points[FITTED, index]) ** 2
        points[MAX_SQUARE, index] = max(points[MAX_SQUARE, index], square)
        points[VARIANCE_RATIO, index] += sampling_variances[well] / points[COUNT, index]
    first_sampling_variance, first_square = points[VARIANCE_RATIO, 0], points[MEAN, 0] ** 2
    first_variance = points[SUM_SQUARES, 0] / (points[COUNT, 0] - 1)
    # The square of the signal at which the first dose's variance would be proportional noise.
    unit_square = first_square
    if first_variance > _MAX_CV**2 * first_square:
        unit_square = first_variance / _MAX_CV**2
    for index in range(dose_count):
        ratio = 1.0
        if unit_square > 0:
            ratio = max(ratio, 1 + (points[MEAN, index] ** 2 - first_square) / unit_square)
        if first_sampling_variance > 0:
            ratio = max(ratio, points[VARIANCE_RATIO, index] / first_sampling_variance)
        points[VARIANCE_RATIO, index] = ratio
    return dose_count


@compile_kernel
def _measure_effects(points: Floats, dose_count: int) -> tuple[float, float, float]:
    """Return the area over log10 dose, the maximal effect and its dose, from the first dose."""
    area, max_effect, max_effect_dose = np.nan, np.nan, np.nan
    for index in range(1, dose_count):
        effect = points[MEAN, index] - points[MEAN, 0]
        if not abs(effect) <= abs(max_effect):
            max_effect, max_effect_dose = effect, points[DOSE, index]
        if points[DOSE, index - 1] > 0:
            width = math.log10(points[DOSE, index] / points[DOSE, index - 1])
            trapezoid = width * (effect + points[MEAN, index - 1] - points[MEAN, 0]) / 2
            area = trapezoid if math.isnan(area) else area + trapezoid
    return area, max_effect, max_effect_dose


@compile_kernel
def _measure_reversal(points: Floats, dose_count: int) -> float:
    """Return the strongest peak's smaller contrast with the first and last dose, at unit noise.

    A peak, in either direction, is a run of adjacent doses with at least two wells, each dose of
    which has at least half the run's contrasts. One outlying well is therefore not a peak.
    """
    last, strongest = dose_count - 1, 0.0
    for start in range(1, last):
        count = total = variance = 0.0
        low, high = np.inf, -np.inf
        for index in range(start, min(start + _MAX_PEAK_DOSES, last)):
            count += points[COUNT, index]
            total += points[COUNT, index] * points[MEAN, index]
            variance += points[COUNT, index] * points[VARIANCE_RATIO, index]
            low, high = min(low, points[MEAN, index]), max(high, points[MEAN, index])
            level = total / count
            sign = 1.0 if level > points[MEAN, 0] else -1.0
            rise, fall = sign * (level - points[MEAN, 0]), sign * (level - points[MEAN, last])
            shortfall = level - low if sign > 0 else high - level
            if count < 2 or min(rise, fall) <= max(
                MIN_REVERSAL_FRACTION * max(rise, fall), 2 * shortfall
            ):
                continue
            rise /= math.sqrt(variance / count**2 + 1 / points[COUNT, 0])
            fall /= math.sqrt(
                variance / count**2 + points[VARIANCE_RATIO, last] / points[COUNT, last]
            )
            strongest = max(strongest, min(rise, fall))
    return strongest


@compile_kernel
def _regress_means(points: Floats, dose_count: int, centre: float, width: float) -> float:
    """Return the sum of squares that one predictor explains.

    The predictor is a Gaussian of the dose's rank, or the dose itself if `width` is 0.
    """
    count = sum_x = sum_y = sum_xx = sum_xy = 0.0
    for index in range(dose_count):
        x = points[DOSE, index] / points[DOSE, dose_count - 1]
        if width > 0:
            x = math.exp(-(((index - centre) / width) ** 2))
        weight, y = points[COUNT, index], points[MEAN, index] - points[MEAN, 0]
        count, sum_x, sum_y = count + weight, sum_x + weight * x, sum_y + weight * y
        sum_xx, sum_xy = sum_xx + weight * x * x, sum_xy + weight * x * y
    return (sum_xy - sum_x * sum_y / count) ** 2 / (sum_xx - sum_x**2 / count)


@compile_kernel
def _fit_bell(points: Floats, dose_count: int) -> float:
    """Return the largest sum of squares that a Gaussian peak within the doses explains."""
    best = 0.0
    for step in range(4, 4 * (dose_count - 2) + 1):
        for width in (1.0, 1.5, 2.2, 3.2):
            if 1.1 * width <= min(step / 4, dose_count - 1 - step / 4):
                best = max(best, _regress_means(points, dose_count, step / 4, width))
    return best


@compile_kernel
def describe_curves(
    doses: Floats,
    responses: Floats,
    sampling_variances: Floats,
    offsets: Integers,
    fits: Floats,
    points: Floats,
    out: Floats,
) -> None:
    """Fill `out` with the `SHAPE_COLUMNS` of each curve; `fits` has a row for each curve.

    `noise` and `control_noise` are variances at the first dose. `residual_ss`, `lack_of_fit_ss`
    and `max_scaled_residual` cover the doses above zero, each divided by its variance ratio.
    `bell_ss` is computed only if `noise` has fewer than `MIN_NOISE_DOF` degrees of freedom.
    """
    for curve in range(len(offsets) - 1):
        wells = slice(offsets[curve], offsets[curve + 1])
        if offsets[curve] == offsets[curve + 1]:
            continue
        dose_count = _summarize_doses(
            doses[wells], responses[wells], sampling_variances[wells], fits[curve], points
        )
        if points[DOSE, 0] < 0:
            continue
        first_dosed = 1 if points[DOSE, 0] == 0 else 0
        # Controls that are all equal, as at 0% active, do not measure the noise.
        has_controls = first_dosed == 1 and points[SUM_SQUARES, 0] > 1e-24 * points[MEAN, 0] ** 2
        control_dof = points[COUNT, 0] - 1 if has_controls else 0.0
        control_ss = points[SUM_SQUARES, 0] if has_controls else 0.0
        replicate_ss = replicate_dof = lack_of_fit_ss = max_scaled_square = max_square = 0.0
        for index in range(first_dosed, dose_count):
            count, ratio = points[COUNT, index], points[VARIANCE_RATIO, index]
            replicate_ss += points[SUM_SQUARES, index] / ratio
            replicate_dof += count - 1
            lack_of_fit_ss += count * (points[MEAN, index] - points[FITTED, index]) ** 2 / ratio
            max_scaled_square = max(max_scaled_square, points[MAX_SQUARE, index] / ratio)
            max_square = max(max_square, points[MAX_SQUARE, index])
        noise_dof = control_dof + replicate_dof
        noise = (control_ss + replicate_ss) / noise_dof
        if replicate_dof >= MIN_NOISE_DOF:
            noise = max(noise, replicate_ss / replicate_dof)
        area, max_effect, max_effect_dose = _measure_effects(points, dose_count)
        row = (
            area,
            max_effect,
            max_effect_dose,
            noise,
            noise_dof,
            control_ss / control_dof,
            control_dof,
            _measure_reversal(points, dose_count),
            _fit_bell(points, dose_count) if noise_dof < MIN_NOISE_DOF else 0.0,
            _regress_means(points, dose_count, 0.0, 0.0),
            replicate_ss + lack_of_fit_ss,
            lack_of_fit_ss,
            math.sqrt(max_scaled_square),
            math.sqrt(max_square),
        )
        for column in range(len(row)):
            out[column, curve] = row[column]
