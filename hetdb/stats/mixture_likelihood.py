"""The likelihood of a Gaussian mixture, and its local maximization.

Component j has the parameters 3j to 3j + 2: its log weight, its mean and its log SD. The weights
are unconstrained, and n · (Σ weights - 1) is subtracted. The maximum is the same: Σ weights = 1.

The data are `points`: a mean, a count and a variance for each bin of cells. The cells of a bin
share their memberships, which makes the binned likelihood a lower bound of the true one, so a
narrow component gains nothing by collapsing onto a bin. A single cell is a bin of variance 0.
"""

import numpy as np

from hetdb.stats import simd_math
from hetdb.stats.groups import Floats
from hetdb.stats.jit import compile_simd_kernel
from hetdb.stats.newton import MAX_STEP, POINT, TRIAL, Count, propose_newton_step

MAX_COMPONENTS = 3
MAX_PARAMETERS = 3 * MAX_COMPONENTS
MEAN, COUNT, VARIANCE = range(3)

# Points are processed in blocks, so that the work array fits in the CPU cache.
BLOCK_SIZE = 256
_MAX_ROW, _SUM_ROW = MAX_PARAMETERS, MAX_PARAMETERS + 1
WORK_ROWS = MAX_PARAMETERS + 2
_LOG_SQRT_TWO_PI = float(np.log(2 * np.pi) / 2)


@compile_simd_kernel
def _compute_block_likelihood(
    points: Floats, start: int, size: int, parameters: Floats, k: int, work: Floats
) -> float:
    """Return a block's log-likelihood; leave its relative densities and their total in `work`."""
    offset = np.uint64(start)  # unsigned, or the check for negative indices would prevent SIMD
    for i in range(size):
        work[_MAX_ROW, i], work[_SUM_ROW, i] = -1e300, 0.0
    for j in range(0, 3 * k, 3):
        log_peak, mean = parameters[j] - parameters[j + 2], parameters[j + 1]
        precision = np.exp(-2 * parameters[j + 2])
        for i in range(size):
            point = offset + np.uint64(i)
            square = (points[MEAN, point] - mean) ** 2 + points[VARIANCE, point]
            work[j, i] = log_peak - 0.5 * precision * square
        for i in range(size):
            work[_MAX_ROW, i] = work[j, i] if work[j, i] > work[_MAX_ROW, i] else work[_MAX_ROW, i]
    for j in range(0, 3 * k, 3):
        for i in range(size):
            work[j, i] = simd_math.compute_exp(work[j, i] - work[_MAX_ROW, i])
        for i in range(size):
            work[_SUM_ROW, i] += work[j, i]
    total = 0.0
    for i in range(size):
        log_density = (
            work[_MAX_ROW, i] + simd_math.compute_log(work[_SUM_ROW, i]) - _LOG_SQRT_TWO_PI
        )
        total += points[COUNT, offset + np.uint64(i)] * log_density
    return total


@compile_simd_kernel
def _accumulate_derivatives(
    points: Floats,
    start: int,
    size: int,
    parameters: Floats,
    k: int,
    work: Floats,
    derivatives: Floats,
) -> None:
    """Add a block's gradient and Hessian to `derivatives`, by Louis's identity.

    A cell's score is the membership-weighted mean of the components' scores, and their variance is
    subtracted from the information.
    """
    offset = np.uint64(start)
    for i in range(size):
        work[_SUM_ROW, i] = 1 / work[_SUM_ROW, i]
    for j in range(0, 3 * k, 3):
        mean, precision = parameters[j + 1], np.exp(-2 * parameters[j + 2])
        sum_weight = sum_mean = sum_sd = sum_mean_mean = sum_mean_sd = sum_sd_sd = 0.0
        for i in range(size):
            point = offset + np.uint64(i)
            distance = points[MEAN, point] - mean
            d_mean = distance * precision
            d_sd = (distance * distance + points[VARIANCE, point]) * precision - 1
            membership = work[j, i] * work[_SUM_ROW, i]
            member_count = membership * points[COUNT, point]
            work[j, i] = membership
            work[j + 1, i] = membership * d_mean
            work[j + 2, i] = membership * d_sd
            sum_weight += member_count
            sum_mean += member_count * d_mean
            sum_sd += member_count * d_sd
            sum_mean_mean += member_count * d_mean * d_mean
            sum_mean_sd += member_count * d_mean * d_sd
            sum_sd_sd += member_count * d_sd * d_sd
        derivatives[-2, j] += sum_weight
        derivatives[-2, j + 1] += sum_mean
        derivatives[-2, j + 2] += sum_sd
        derivatives[j, j] -= sum_weight
        derivatives[j + 1, j] -= sum_mean
        derivatives[j + 2, j] -= sum_sd
        derivatives[j + 1, j + 1] -= sum_mean_mean - sum_weight * precision
        derivatives[j + 2, j + 1] -= sum_mean_sd - 2 * sum_mean
        derivatives[j + 2, j + 2] -= sum_sd_sd - 2 * (sum_sd + sum_weight)
    for row in range(3 * k):
        for j in range(0, row + 1, 3):
            d_weight = d_mean = d_sd = 0.0
            for i in range(size):
                score = work[row, i] * points[COUNT, offset + np.uint64(i)]
                d_weight += score * work[j, i]
                d_mean += score * work[j + 1, i]
                d_sd += score * work[j + 2, i]
            derivatives[row, j] += d_weight
            derivatives[row, j + 1] += d_mean
            derivatives[row, j + 2] += d_sd


@compile_simd_kernel
def _evaluate_likelihood(
    points: Floats,
    point_count: Count,
    cell_count: int,
    parameters: Floats,
    k: int,
    work: Floats,
    derivatives: Floats,
) -> float:
    """Return the log-likelihood of `point_count` points; fill `derivatives` for a Newton step."""
    derivatives.fill(0.0)
    likelihood = float(cell_count)
    for start in range(0, point_count, BLOCK_SIZE):
        size = min(BLOCK_SIZE, int(point_count) - start)
        likelihood += _compute_block_likelihood(points, start, size, parameters, k, work)
        _accumulate_derivatives(points, start, size, parameters, k, work, derivatives)
    for j in range(0, 3 * k, 3):
        expected = cell_count * np.exp(parameters[j])
        likelihood -= expected
        # This metric makes a heavily damped step a short step of the EM algorithm.
        member_count = max(expected, derivatives[-2, j])
        derivatives[-1, j] = member_count
        derivatives[-1, j + 1] = member_count * np.exp(-2 * parameters[j + 2])
        derivatives[-1, j + 2] = 2 * member_count
        derivatives[-2, j] -= expected
        derivatives[j, j] += expected
    return likelihood


@compile_simd_kernel
def maximize_likelihood(
    points: Floats,
    point_count: Count,
    cell_count: int,
    k: int,
    tolerance: float,
    max_iterations: Count,
    damping: float,
    vectors: Floats,
    work: Floats,
    matrices: Floats,
) -> float:
    """Move `vectors[POINT]` to a local maximum, and return its log-likelihood.

    Stop when a step's predicted gain is below `tolerance`, or after `max_iterations` steps.
    """
    current, factor = 0, matrices[2]
    best_likelihood = _evaluate_likelihood(
        points, point_count, cell_count, vectors[POINT], k, work, matrices[current]
    )
    for _ in range(max_iterations):
        for j in range(0, 3 * k, 3):
            vectors[MAX_STEP, j + 1] = 2 * np.exp(vectors[POINT, j + 2])
        predicted_gain = propose_newton_step(vectors, matrices[current], 3 * k, damping, factor)
        if predicted_gain < 0:
            damping = max(4 * damping, 1e-3)
            continue
        if predicted_gain < tolerance:
            break
        likelihood = _evaluate_likelihood(
            points, point_count, cell_count, vectors[TRIAL], k, work, matrices[1 - current]
        )
        if likelihood > best_likelihood:
            best_likelihood, current, damping = likelihood, 1 - current, damping / 4
            for parameter in range(3 * k):
                vectors[POINT, parameter] = vectors[TRIAL, parameter]
        else:
            damping = max(4 * damping, 1e-2)
    return best_likelihood
