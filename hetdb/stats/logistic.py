"""Least squares for the four-parameter logistic curve, many curves in one compiled call.

    response = start + span / (1 + exp(−hill · (ln dose − centre))),    centre = ln EC50

`start` and `span` enter linearly, so they are solved exactly for each (centre, hill), and only
those two are searched: first on a grid, then by damped Gauss-Newton steps. Replicates are reduced
to their mean and count beforehand, which changes no optimum.

A curve's `points` are three rows: ln dose (−∞ for dose zero, ascending), count, and mean response
minus the overall mean.
"""

import math

import numpy as np

from hetdb.stats.curve_noise import compute_interval_factor
from hetdb.stats.groups import Floats, Integers
from hetdb.stats.jit import compile_kernel, compile_simd_kernel

FIT_COLUMNS = ("rss", "tss", "zero_ss", "start", "span", "centre", "hill", "effect", "low", "high")

# The bounds are wide enough to fit a step or a power law, which are limiting cases of the curve.
_LOG_HILL_RANGE = (-5.0, 6.0)
_MAX_CENTRE_OFFSET = 60.0
_GRID_CENTRE_COUNT = 32
# Slopes of the grid, as logistic units across the whole dose range.
_GRID_SLOPES = (2.0, 5.0, 11.0, 24.0, 60.0)
# An interval bound more than 100-fold beyond the tested doses is reported as NaN.
_MAX_INTERVAL_EXTENSION = math.log(100)


@compile_kernel
def aggregate_replicates(doses: Floats, responses: Floats, points: Floats) -> int:
    """Fill `points` with each distinct dose, its count and its sum; return how many there are."""
    dose_count = 0
    for index in range(len(doses)):
        position = dose_count
        while position > 0 and points[0, position - 1] >= doses[index]:
            position -= 1
        if position == dose_count or points[0, position] != doses[index]:
            for column in range(dose_count, position, -1):
                for row in range(3):
                    points[row, column] = points[row, column - 1]
            points[0, position], points[1, position], points[2, position] = doses[index], 0.0, 0.0
            dose_count += 1
        points[1, position] += 1.0
        points[2, position] += responses[index]
    return dose_count


@compile_simd_kernel
def _solve_linear_parameters(
    points: Floats, dose_count: int, centre: float, log_hill: float
) -> tuple[float, ...]:
    """Solve for `start` and `span` at a given `centre` and `log_hill`.

    Return the explained sum of squares; the Gauss-Newton system in (centre, ln hill) with the
    linear parameters projected out (two gradient terms, three matrix terms); then start and span.
    """
    hill = math.exp(log_hill)
    # Far below the doses the curve is near 1 everywhere; 1 − curve avoids cancellation.
    sign = -1.0 if centre < points[0, dose_count // 2] else 1.0
    n = g = a = b = gg = ga = gb = aa = ab = bb = gy = ay = by = 0.0
    for index in range(dose_count):
        weight, response = points[1, index], points[2, index]
        logit = max(-150.0, min(150.0, sign * hill * (points[0, index] - centre)))
        odds = math.exp(-logit)
        curve = 1.0 / (1.0 + odds)
        slope = curve * curve * odds
        d_centre, d_hill = -sign * hill * slope, logit * slope
        n += weight
        g, a, b = g + weight * curve, a + weight * d_centre, b + weight * d_hill
        gg, ga = gg + weight * curve * curve, ga + weight * curve * d_centre
        gb, aa = gb + weight * curve * d_hill, aa + weight * d_centre * d_centre
        ab, bb = ab + weight * d_centre * d_hill, bb + weight * d_hill * d_hill
        gy += weight * response * curve
        ay, by = ay + weight * response * d_centre, by + weight * response * d_hill
    curve_ss = gg - g * g / n
    if not curve_ss > 1e-9 * gg:
        return 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    ga, gb, span = ga - g * a / n, gb - g * b / n, gy / curve_ss
    intercept = -span * g / n
    return (
        span * gy,
        span * (ay - span * ga),
        span * (by - span * gb),
        span * span * (aa - a * a / n - ga * ga / curve_ss),
        span * span * (ab - a * b / n - ga * gb / curve_ss),
        span * span * (bb - b * b / n - gb * gb / curve_ss),
        intercept if sign > 0 else intercept + span,
        sign * span,
    )


@compile_kernel
def _find_local_optimum(
    points: Floats,
    dose_count: int,
    centre: float,
    log_hill: float,
    centre_is_free: float,
    tolerance: float,
) -> tuple[float, float, float]:
    """Return the local optimum (explained, centre, ln hill); `centre_is_free` 0 fixes `centre`."""
    median_log_dose = points[0, dose_count // 2]
    current = _solve_linear_parameters(points, dose_count, centre, log_hill)
    damping = 1e-3
    for _ in range(80):
        # The two parameters are damped in comparable units: logistic units, and ln hill.
        unit = min(math.exp(2 * log_hill), 1e3)
        ridge = damping * (centre_is_free * current[3] / unit + current[5]) + 1e-300
        aa, ab, bb = current[3] + ridge * unit, centre_is_free * current[4], current[5] + ridge
        determinant = aa * bb - ab * ab
        centre_step = (bb * centre_is_free * current[1] - ab * current[2]) / determinant
        hill_step = (aa * current[2] - ab * centre_is_free * current[1]) / determinant
        if not centre_step * current[1] + hill_step * current[2] > tolerance:
            break
        step_scale = 1.0 / max(1.0, abs(hill_step), abs(centre_step) * math.sqrt(unit) / 4)
        next_centre = median_log_dose + max(
            -_MAX_CENTRE_OFFSET,
            min(_MAX_CENTRE_OFFSET, centre + step_scale * centre_step - median_log_dose),
        )
        next_log_hill = max(
            _LOG_HILL_RANGE[0], min(_LOG_HILL_RANGE[1], log_hill + step_scale * hill_step)
        )
        trial = _solve_linear_parameters(points, dose_count, next_centre, next_log_hill)
        gain = trial[0] - current[0]
        if gain > 0:
            current, centre, log_hill, damping = trial, next_centre, next_log_hill, damping / 8
            if gain < tolerance:
                break
        else:
            damping = max(damping * 10, 1e-2) / step_scale
    return current[0], centre, log_hill


@compile_simd_kernel
def _scan_centres(
    points: Floats, dose_count: int, min_log_dose: float, slope: float, grid: Floats
) -> tuple[float, float]:
    """Return (explained, centre) at the best of the grid's centres, for one `slope`."""
    log_dose_range = points[0, dose_count - 1] - min_log_dose
    step = 1.2 * log_dose_range / (_GRID_CENTRE_COUNT - 1)
    first_centre, hill = min_log_dose - 0.1 * log_dose_range, slope / log_dose_range
    growth, odds = math.exp(hill * step), 1.0
    for column in range(_GRID_CENTRE_COUNT):
        grid[0, column], grid[1, column], grid[2, column], grid[3, column] = odds, 0.0, 0.0, 0.0
        odds *= growth
    n = 0.0
    for index in range(dose_count):
        weight, response = points[1, index], points[2, index]
        odds = math.exp(min(150.0, hill * (first_centre - points[0, index])))
        n += weight
        for column in range(_GRID_CENTRE_COUNT):
            curve = 1.0 / (1.0 + odds * grid[0, column])
            grid[1, column] += weight * curve
            grid[2, column] += weight * curve * curve
            grid[3, column] += weight * curve * response
    best_explained, best_centre = 0.0, first_centre
    for column in range(_GRID_CENTRE_COUNT):
        curve_ss = grid[2, column] - grid[1, column] ** 2 / n
        if curve_ss > 1e-9 * grid[2, column] and grid[3, column] ** 2 > best_explained * curve_ss:
            best_explained = grid[3, column] ** 2 / curve_ss
            best_centre = first_centre + column * step
    return best_explained, best_centre


@compile_kernel
def _find_global_optimum(
    points: Floats, dose_count: int, min_log_dose: float, total_ss: float, grid: Floats
) -> tuple[float, float, float]:
    """Return the global optimum, refining each slope whose grid point could lead to it."""
    log_dose_range = points[0, dose_count - 1] - min_log_dose
    for row in range(len(_GRID_SLOPES)):
        grid[4, row], grid[5, row] = _scan_centres(
            points, dose_count, min_log_dose, _GRID_SLOPES[row], grid
        )
    best = (0.0, min_log_dose, 0.0)
    for _ in range(len(_GRID_SLOPES)):
        row = 0
        for other_row in range(len(_GRID_SLOPES)):
            row = other_row if grid[4, other_row] > grid[4, row] else row
        if grid[4, row] < best[0] - 0.25 * min(best[0], total_ss - best[0]):
            break
        tolerance = 1e-10 * (total_ss - grid[4, row]) + 1e-15 * total_ss
        log_hill = math.log(_GRID_SLOPES[row] / log_dose_range)
        optimum = _find_local_optimum(points, dose_count, grid[5, row], log_hill, 1.0, tolerance)
        best, grid[4, row] = optimum if optimum[0] > best[0] else best, -np.inf
    return best


@compile_kernel
def _find_interval_bound(
    points: Floats,
    dose_count: int,
    best: tuple[float, float, float],
    max_rss_increase: float,
    limit: float,
) -> float:
    """Return the centre at which the best fit's RSS has risen by `max_rss_increase`.

    The search runs from the optimum towards `limit`, and returns NaN if it reaches `limit`.
    """
    explained, centre, log_hill = best
    system = _solve_linear_parameters(points, dose_count, centre, log_hill)
    curvature = system[3] - system[4] ** 2 / system[5]
    dose_spacing = (points[0, dose_count - 1] - points[0, 1]) / (dose_count - 2)
    distance = (
        math.sqrt(max_rss_increase / curvature)
        if curvature > max_rss_increase / dose_spacing**2
        else dose_spacing
    )
    # A step has no gradient in its slope, so each search starts from a shallower curve.
    log_hill = min(log_hill, math.log(4 / dose_spacing))
    direction, max_distance = math.copysign(1.0, limit - centre), abs(limit - centre)
    lower, lower_ratio, upper, upper_ratio = 0.0, 0.0, np.inf, np.inf
    for iteration in range(40):
        distance = min(distance, max_distance)
        trial = centre + direction * distance
        optimum = _find_local_optimum(
            points, dose_count, trial, log_hill, 0.0, 1e-4 * max_rss_increase
        )
        ratio = math.sqrt(max(explained - optimum[0], 0.0) / max_rss_increase)
        if abs(ratio - 1) < 2e-3 or upper - lower < 1e-5:
            break
        if ratio > 1:
            upper, upper_ratio = distance, ratio
        elif distance == max_distance:
            return np.nan
        else:
            lower, lower_ratio = distance, ratio
        if upper == np.inf:
            distance *= min(3.0, 1.02 ** (iteration * iteration) / ratio)
        else:
            fraction = (1 - lower_ratio) / (upper_ratio - lower_ratio) if iteration % 4 < 3 else 0.5
            distance = lower + fraction * (upper - lower)
    return trial


@compile_kernel
def count_doses(doses: Floats, offsets: Integers, points: Floats, out: Floats) -> None:
    """Fill `out`: each curve's dose count, points at dose 0, lowest positive and highest dose."""
    for curve in range(len(offsets) - 1):
        curve_doses = doses[offsets[curve] : offsets[curve + 1]]
        dose_count = aggregate_replicates(curve_doses, curve_doses, points)
        first_positive = 1 if dose_count > 0 and points[0, 0] == 0 else 0
        out[0, curve], out[1, curve] = dose_count, points[1, 0] if first_positive else 0.0
        if dose_count > first_positive:
            out[2, curve], out[3, curve] = points[0, first_positive], points[0, dose_count - 1]


@compile_kernel
def fit_curves(
    doses: Floats,
    responses: Floats,
    offsets: Integers,
    criteria: Floats,
    points: Floats,
    grid: Floats,
    out: Floats,
) -> None:
    """Fill `out` with the `FIT_COLUMNS` of each curve.

    `criteria` has four rows. The first is 1 if the scatter at dose zero counts as noise, else 0;
    NaN skips the curve. The next two are multiples of the noise's sum of squares: the minimum that
    a curve must explain to get an interval, and the increase of the RSS at the interval's bounds.
    The last is the noise's degrees of freedom.
    """
    for curve in range(len(offsets) - 1):
        if math.isnan(criteria[0, curve]):
            continue
        first_index, stop_index = offsets[curve], offsets[curve + 1]
        dose_count = aggregate_replicates(
            doses[first_index:stop_index], responses[first_index:stop_index], points
        )
        mean, zero_dose_mean = 0.0, points[2, 0] / points[1, 0]
        for index in range(dose_count):
            mean += points[2, index] / (stop_index - first_index)
        for index in range(dose_count):
            points[0, index] = math.log(points[0, index])
            points[2, index] = points[2, index] / points[1, index] - mean
        total_ss = zero_ss = 0.0
        for index in range(first_index, stop_index):
            total_ss += (responses[index] - mean) ** 2
            zero_ss += (responses[index] - zero_dose_mean) ** 2 if doses[index] == 0 else 0.0
        first_positive = 1 if points[0, 0] == -np.inf else 0
        min_log_dose, max_log_dose = points[0, first_positive], points[0, dose_count - 1]
        best = _find_global_optimum(points, dose_count, min_log_dose, total_ss, grid)
        explained, centre, hill = best[0], best[1], math.exp(best[2])
        start, span = _solve_linear_parameters(points, dose_count, centre, best[2])[6:]
        effect = span / (1 + math.exp(hill * (centre - max_log_dose)))
        effect -= span / (1 + math.exp(hill * (centre - points[0, 0])))
        rss = max(total_ss - explained, 0.0)
        noise = max(rss - (1 - criteria[0, curve]) * zero_ss, 1e-13 * total_ss)
        low = high = np.nan
        if explained > criteria[1, curve] * noise and min_log_dose <= centre <= max_log_dose:
            noise *= compute_interval_factor(
                doses[first_index:stop_index],
                responses[first_index:stop_index],
                (start + mean, span, centre, hill, max_log_dose),
                noise,
                criteria[3, curve],
            )
            max_rss_increase = criteria[2, curve] * noise
            low = _find_interval_bound(
                points, dose_count, best, max_rss_increase, min_log_dose - _MAX_INTERVAL_EXTENSION
            )
            high = _find_interval_bound(
                points, dose_count, best, max_rss_increase, max_log_dose + _MAX_INTERVAL_EXTENSION
            )
        row = (rss, total_ss, zero_ss, start + mean, span, centre, hill, effect, low, high)
        for column in range(len(row)):
            out[column, curve] = row[column]


def allocate_workspace(max_points: int) -> tuple[Floats, Floats]:
    """Return the kernels' work arrays `points` and `grid`, for curves of up to `max_points`."""
    return np.zeros((3, max_points + 1)), np.zeros((6, _GRID_CENTRE_COUNT))
