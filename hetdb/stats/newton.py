"""A damped Newton step with box constraints, used by the mixture and decay fits."""

import numpy as np

from hetdb.stats.groups import Floats
from hetdb.stats.jit import compile_simd_kernel

# The rows of an optimization's `vectors`, which has a column for each parameter.
POINT, TRIAL, LOWER, UPPER, MAX_STEP, STEP = range(6)
VECTOR_COUNT = 6

# Numba compiles a kernel again for each constant that it is passed, unless that is an np.int64.
type Count = int | np.int64


@compile_simd_kernel
def propose_newton_step(
    vectors: Floats, derivatives: Floats, parameter_count: Count, damping: float, factor: Floats
) -> float:
    """Write the next trial point to `vectors[TRIAL]`, and return its predicted likelihood gain.

    `derivatives` contains the lower triangle of minus the Hessian H, then a row for the gradient g,
    then one for the diagonal metric M. The step solves (-H + damping · M) step = g, as in
    Marquardt's method, and is shortened so that no parameter moves more than its `MAX_STEP`. A
    parameter whose gradient points beyond an active bound is fixed. The result is -1 if the system
    is not positive definite, and so needs more `damping`.
    """
    for row in range(parameter_count):
        gradient, value = derivatives[-2, row], vectors[POINT, row]
        is_at_bound = (
            value <= vectors[LOWER, row] if gradient <= 0 else value >= vectors[UPPER, row]
        )
        diagonal = derivatives[row, row] + damping * derivatives[-1, row]
        for column in range(row):  # Cholesky, with the diagonal kept as its reciprocal
            entry = derivatives[row, column]
            for inner in range(column):
                entry -= factor[row, inner] * factor[column, inner]
            entry *= factor[column, column]
            factor[row, column] = entry
            diagonal -= entry * entry
            gradient -= entry * vectors[STEP, column]
        if not (is_at_bound or diagonal > 0):
            return -1.0
        factor[row, row] = 0.0 if is_at_bound else 1 / np.sqrt(diagonal)
        vectors[STEP, row] = gradient * factor[row, row]
    predicted_gain, step_divisor = 0.0, 1.0
    for row in range(parameter_count - 1, -1, -1):
        step = vectors[STEP, row]
        predicted_gain += step * step / 2
        for lower_row in range(row + 1, parameter_count):
            step -= factor[lower_row, row] * vectors[STEP, lower_row]
        vectors[STEP, row] = step * factor[row, row]
        step_divisor = max(step_divisor, abs(vectors[STEP, row]) / vectors[MAX_STEP, row])
    for row in range(parameter_count):
        trial_value = vectors[POINT, row] + vectors[STEP, row] / step_divisor
        vectors[TRIAL, row] = min(max(trial_value, vectors[LOWER, row]), vectors[UPPER, row])
    return predicted_gain
