"""Widens an EC50's interval where the noise grows with the signal, as in activation assays."""

import math

from hetdb.stats.groups import Floats
from hetdb.stats.jit import compile_kernel

# In simulation, larger factors opened intervals without improving their coverage.
_MAX_FACTOR = 2.4
_MIN_CONTROL_COUNT = 4
_MIN_DOF = 2.0


@compile_kernel
def compute_interval_factor(
    doses: Floats, responses: Floats, fit: tuple[float, ...], noise: float, dof: float
) -> float:
    """Return the factor, at least 1, on the increase of the RSS at the interval's bounds.

    `fit` is (start, span, centre, hill, highest ln dose), and `noise` is a sum of squares with
    `dof` degrees of freedom. The variance is taken to be linear in the fitted signal. If both grow
    with dose, the noisiest wells determine the EC50, so their variance replaces the mean variance.
    Only those wells measure it, so `dof` is divided by the ratio of the two, as in Satterthwaite's
    approximation.
    """
    start, span, centre, hill, max_log_dose = fit
    if abs(start + span) <= abs(start):
        return 1.0
    count = sum_x = sum_y = sum_xx = sum_xy = control_count = control_sum = x = 0.0
    for index in range(len(doses)):
        if index == 0 or doses[index] != doses[index - 1]:
            x = 1 / (1 + math.exp(hill * (centre - math.log(doses[index]))))
        square = (responses[index] - start - span * x) ** 2
        if doses[index] == 0:
            control_count, control_sum = control_count + 1, control_sum + square
        else:
            count, sum_x, sum_y = count + 1, sum_x + x, sum_y + square
            sum_xx, sum_xy = sum_xx + x * x, sum_xy + x * square
    # The fit absorbs about three of the dosed wells' degrees of freedom.
    correction = 1 / max(1 - 3 / count, 0.25)
    mean_x, variance = sum_x / count, correction * sum_y / count
    if control_count >= _MIN_CONTROL_COUNT:
        slope = (variance - control_sum / (control_count - 1)) / mean_x
    else:
        slope = correction * (sum_xy - mean_x * sum_y) / (sum_xx - mean_x * sum_x)
    max_x = 1 / (1 + math.exp(hill * (centre - max_log_dose)))
    ratio = (variance + slope * (max_x - mean_x)) / (noise / dof)
    if not (slope > 0 and ratio > 1):
        return 1.0
    effective_dof = max(dof / ratio, min(dof, _MIN_DOF))
    quantile_ratio = _approximate_t_quantile(effective_dof) / _approximate_t_quantile(dof)
    return min(ratio * quantile_ratio**2, _MAX_FACTOR)


@compile_kernel
def _approximate_t_quantile(dof: float) -> float:
    """Return Student's 97.5% quantile by its series in 1 / `dof`; within 4% from 2 upwards."""
    return 1.96 + (2.372 + (2.823 + 2.556 / dof) / dof) / dof
