"""Dose-response fits, each with a confidence interval and a status for its EC50."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from hetdb.stats import curve_shapes, logistic
from hetdb.stats.groups import BoolArray, Floats, Groups, Integers

MIN_DOSES = 4
MIN_POINTS = 5
FLAT_P_THRESHOLD = 0.01
CONFIDENCE_LEVEL = 0.95
REVERSAL_P_THRESHOLD = 0.001
ERRATIC_P_THRESHOLD = 0.0005
# Dosed wells often vary more than controls; erratic ones have this many times the variance.
MIN_ERRATIC_VARIANCE_RATIO = 4
# A well must also miss the curve by this fraction of the effect: no curve is exactly logistic.
MIN_ERRATIC_RESIDUAL = 0.25
# A trend is incomplete if a line in the dose explains this fraction of what the curve explains.
_MIN_RAMP_FRACTION = 0.7

STATUS_REASONS = {
    "fitted": None,
    "uncertain": "the EC50's interval reaches beyond the tested doses",
    "flat": "no rise or fall with dose stands out from the scatter",
    "weak": "the response is too small to locate an EC50",
    "incomplete": "the response only begins at the highest doses",
    "not_sigmoid": "the response reverses, as in a bell or a hook",
    "erratic": "some wells lie far from any rising or falling curve",
    "above_range": "the EC50 lies above the highest dose",
    "below_range": "the EC50 lies below the lowest dose",
    "too_few_doses": f"a fit needs {MIN_DOSES} distinct doses and {MIN_POINTS} points",
    "negative_dose": "a dose is negative; give concentrations, not their logarithms",
}


def fit_dose_response(
    doses: Groups, responses: Floats, sampling_variances: Floats | None = None
) -> dict[str, NDArray[Any]]:
    """Fit the four-parameter logistic curve to each group of (dose, response) pairs.

    `hill` is positive, and `direction` says whether the response rises or falls with dose. A curve
    has an EC50 only if an F test prefers it to a constant. The EC50's interval contains the values
    whose best fit an F test does not reject (a profile interval), which stays valid for steep
    curves, unlike a standard error. Parameters that the doses do not determine are NaN.

    `sampling_variances`, the responses' squared standard errors, tell the tests of shape which
    wells are expected to be noisier than the controls. They do not weight the fit.
    """
    responses = np.where(np.isfinite(doses.values), responses, np.nan)
    doses = Groups(
        np.where(np.isfinite(responses), doses.values, np.nan), doses.offsets
    ).drop_nonfinite()
    if sampling_variances is None:
        sampling_variances = np.zeros(len(responses))
    sampling_variances = np.nan_to_num(sampling_variances[np.isfinite(responses)])
    responses = responses[np.isfinite(responses)]
    n_points = doses.sizes
    points, grid = logistic.allocate_workspace(int(n_points.max(initial=0)))
    design = np.full((4, len(n_points)), np.nan)
    logistic.count_doses(*doses, points, design)
    n_doses, n_zero, min_dose, max_dose = design
    is_usable = (n_doses >= MIN_DOSES) & (n_points >= MIN_POINTS) & (min_dose > 0)

    # Control wells are often numerous and vary less than dosed wells, which understates the noise.
    zero_dose_in_noise = (3 * n_zero <= n_points) | (n_points - n_zero < 7)
    dof = np.where(is_usable, np.where(zero_dose_in_noise, n_points - 4, n_points - n_zero - 3), 1)
    criteria = np.vstack(
        [np.where(is_usable, zero_dose_in_noise, np.nan), *_compute_critical_ratios(dof), dof]
    )
    out = np.full((len(logistic.FIT_COLUMNS), len(n_points)), np.nan)
    logistic.fit_curves(doses.values, responses, doses.offsets, criteria, points, grid, out)
    raw_fit = dict(zip(logistic.FIT_COLUMNS, out, strict=True))

    p_value = _compute_p_value(raw_fit, zero_dose_in_noise, dof)
    dosed_wells, positive_doses = n_points - n_zero, n_doses - (n_zero > 0)
    shape = _describe_shapes(doses, responses, sampling_variances, raw_fit)
    with np.errstate(invalid="ignore", divide="ignore"):
        is_reversed = _detect_reversals(shape, raw_fit, n_points)
        is_erratic = _detect_erratic_wells(shape, dosed_wells, positive_doses)
        is_erratic &= shape["max_residual"] >= MIN_ERRATIC_RESIDUAL * np.abs(raw_fit["effect"])
        has_trend = _detect_trends(shape, raw_fit)
    ec50 = np.exp(raw_fit["centre"])
    fits_constant = p_value >= FLAT_P_THRESHOLD
    is_bounded = (np.exp(raw_fit["low"]) >= min_dose) & (np.exp(raw_fit["high"]) <= max_dose)
    is_ramp = shape["ramp_ss"] >= _MIN_RAMP_FRACTION * (raw_fit["tss"] - raw_fit["rss"])
    conditions = {
        "negative_dose": min_dose < 0,
        "too_few_doses": ~is_usable,
        "not_sigmoid": is_reversed,
        # With replicates, one outlying well widens the interval but barely moves the EC50.
        "erratic": is_erratic & ~(is_bounded & (dosed_wells > 1.5 * positive_doses)),
        "incomplete": fits_constant & has_trend & is_ramp,
        "weak": fits_constant & has_trend,
        "flat": fits_constant,
        "above_range": ec50 > max_dose,
        "below_range": ec50 < min_dose,
        "uncertain": ~is_bounded,
    }
    codes = [list(STATUS_REASONS).index(status) for status in conditions]
    code = np.select(list(conditions.values()), codes, default=0)
    status = np.array(list(STATUS_REASONS), dtype=object)[code]
    has_direction = is_usable & ~is_reversed & ~conditions["erratic"] & (has_trend | ~fits_constant)
    return {
        **_build_fit_columns(raw_fit, code <= 1, has_direction),
        **{name: shape[name] for name in ("auc", "max_effect", "max_effect_dose")},
        "p_value": p_value,
        "n_doses": n_doses.astype(np.int64),
        "n_points": n_points,
        "status": status,
        "reason": np.array(list(STATUS_REASONS.values()), dtype=object)[code],
    }


def _describe_shapes(
    doses: Groups, responses: Floats, sampling_variances: Floats, raw_fit: dict[str, Floats]
) -> dict[str, Floats]:
    """Return each curve's `SHAPE_COLUMNS`, with a lower bound on the noise for exact data."""
    fits = np.column_stack([raw_fit[name] for name in ("start", "span", "centre", "hill")])
    points = np.zeros((curve_shapes.POINT_ROW_COUNT, int(doses.sizes.max(initial=0)) + 1))
    out = np.full((len(curve_shapes.SHAPE_COLUMNS), len(fits)), np.nan)
    curve_shapes.describe_curves(
        doses.values, responses, sampling_variances, doses.offsets, fits, points, out
    )
    shape = dict(zip(curve_shapes.SHAPE_COLUMNS, out, strict=True))
    rounding_noise = 1e-10 * raw_fit["tss"] + (1e-12 * raw_fit["start"]) ** 2
    for name in ("noise", "control_noise"):
        shape[name] = np.maximum(shape[name], rounding_noise)
    return shape


def _exceeds_critical_f(
    f_statistic: Floats, numerator_dof: ArrayLike, noise_dof: Floats, p_threshold: ArrayLike
) -> BoolArray:
    """Return whether each F test is significant; false with too few `noise_dof`."""
    # No test here is significant below 2, and the distribution function is slow.
    is_significant = (f_statistic > 2) & (noise_dof >= curve_shapes.MIN_NOISE_DOF)
    dof, threshold = (
        np.broadcast_to(values, noise_dof.shape)[is_significant]
        for values in (numerator_dof, p_threshold)
    )
    p_values = special.fdtrc(dof, noise_dof[is_significant], f_statistic[is_significant])
    is_significant[is_significant] = p_values < threshold
    return is_significant


def _detect_reversals(
    shape: dict[str, Floats], raw_fit: dict[str, Floats], n_points: Integers
) -> BoolArray:
    """Return which responses rise and fall again, or the reverse, by more than their noise.

    With no controls or replicates, the noise is the scatter about a Gaussian peak.
    """
    bell_rss = np.maximum(raw_fit["tss"] - shape["bell_ss"], 0)
    bell_f = (raw_fit["rss"] - bell_rss) / (bell_rss / (n_points - 4))
    return _exceeds_critical_f(
        shape["reversal"] ** 2 / shape["noise"], 1, shape["noise_dof"], REVERSAL_P_THRESHOLD
    ) | (
        (shape["reversal"] > 0)
        & _exceeds_critical_f(bell_f, 1, (n_points - 4).astype(np.float64), REVERSAL_P_THRESHOLD)
    )


def _detect_erratic_wells(
    shape: dict[str, Floats], well_counts: Floats, dose_counts: Floats
) -> BoolArray:
    """Return whether the dosed wells, the worst of them, or the doses' means lie off the curve."""
    tests = (
        (shape["residual_ss"], well_counts - 1, "control_noise", "control_dof", 1),
        (shape["max_scaled_residual"] ** 2, 1, "control_noise", "control_dof", well_counts),
        (shape["lack_of_fit_ss"], dose_counts - 1, "noise", "noise_dof", 1),
    )
    is_erratic = np.zeros(len(well_counts), np.bool_)
    for sum_squares, dof, noise, noise_dof, test_count in tests:
        ratio = sum_squares / dof / shape[noise]
        is_erratic |= (ratio > MIN_ERRATIC_VARIANCE_RATIO) & _exceeds_critical_f(
            ratio, dof, shape[noise_dof], ERRATIC_P_THRESHOLD / test_count
        )
    return is_erratic


def _detect_trends(shape: dict[str, Floats], raw_fit: dict[str, Floats]) -> BoolArray:
    """Return whether a line in the dose, or the curve, explains more than the noise would."""
    noise, noise_dof = shape["noise"], shape["noise_dof"]
    curve_f = (raw_fit["tss"] - raw_fit["rss"]) / 3 / noise
    return _exceeds_critical_f(
        shape["ramp_ss"] / noise, 1, noise_dof, FLAT_P_THRESHOLD
    ) | _exceeds_critical_f(curve_f, 3, noise_dof, FLAT_P_THRESHOLD / 2)


def _compute_critical_ratios(dof: Floats) -> tuple[Floats, Floats]:
    """Return the critical sums of squares for flatness and the interval, over the noise's."""
    unique_dof, inverse = np.unique(dof, return_inverse=True)
    flatness_ratio = 3 * special.fdtri(3, unique_dof, 1 - FLAT_P_THRESHOLD) / unique_dof
    interval_ratio = special.fdtri(1, unique_dof, CONFIDENCE_LEVEL) / unique_dof
    return flatness_ratio[inverse], interval_ratio[inverse]


def _compute_p_value(
    raw_fit: dict[str, Floats], zero_dose_in_noise: BoolArray, dof: Floats
) -> Floats:
    """Return the F test's p-value against a constant; 1 if the effect is only rounding error."""
    noise = np.maximum(
        raw_fit["rss"] - ~zero_dose_in_noise * raw_fit["zero_ss"], 1e-13 * raw_fit["tss"]
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        f_statistic = (raw_fit["tss"] - raw_fit["rss"]) / 3 / (noise / dof)
    is_constant = np.abs(raw_fit["effect"]) <= 1e-13 * np.abs(raw_fit["start"])
    return np.where(is_constant, 1.0, special.fdtrc(3, dof, f_statistic))


def _build_fit_columns(
    raw_fit: dict[str, Floats], in_range: BoolArray, has_response: BoolArray
) -> dict[str, NDArray[Any]]:
    """Return the result columns; the curve's parameters are NaN where not `in_range`."""
    end = raw_fit["start"] + raw_fit["span"]
    curve = {
        "bottom": np.minimum(raw_fit["start"], end),
        "top": np.maximum(raw_fit["start"], end),
        "ec50": np.exp(raw_fit["centre"]),
        "hill": raw_fit["hill"],
    }
    directions = np.array([None, "down", "up"], dtype=object)
    with np.errstate(invalid="ignore", divide="ignore"):
        r_squared = 1 - raw_fit["rss"] / raw_fit["tss"]
    return {
        **{name: np.where(in_range, values, np.nan) for name, values in curve.items()},
        "rss": raw_fit["rss"],
        "ec50_low": np.where(in_range, np.exp(raw_fit["low"]), np.nan),
        "ec50_high": np.where(in_range, np.exp(raw_fit["high"]), np.nan),
        "direction": directions[has_response * (1 + (raw_fit["span"] > 0))],
        "effect": raw_fit["effect"],
        "r_squared": r_squared,
    }
