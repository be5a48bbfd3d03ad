"""Tests whether one summary of the control wells gives a higher Z′ than another."""

import math

import numpy as np
from scipy.special import stdtr

from hetdb.stats.groups import Floats

MIN_WELLS_PER_CONTROL = 3


def compute_z_prime_gain_p(
    plates: Floats, is_positive: Floats, means: Floats, baseline_means: Floats
) -> float:
    """Return the one-sided p-value that `means` give a higher Z′ than `baseline_means`.

    Both describe the same wells. Z′ is 1 − 3r, with r = (SD₊ + SD₋) / |mean₊ − mean₋|. The
    statistic is the plates' mean decrease in ln r, which unlike Z′ is nearly normal. Its variance
    is a jackknife estimate over wells, and the ratio is referred to Student's t. Plates with under
    three wells of a control are skipped; if none remain, the result is NaN.
    """
    paired_means = np.column_stack([baseline_means, means])
    is_finite = np.isfinite(paired_means).all(axis=1)
    gains, variance, dof = [], 0.0, 0
    for plate in np.unique(plates):
        is_on_plate = is_finite & (plates == plate)
        negative = paired_means[is_on_plate & (is_positive == 0)]
        positive = paired_means[is_on_plate & (is_positive == 1)]
        if min(len(negative), len(positive)) < MIN_WELLS_PER_CONTROL:
            continue
        plate_variance = _estimate_jackknife_variance(negative, positive)
        plate_variance += _estimate_jackknife_variance(positive, negative)
        if np.isfinite(plate_variance):
            gains.append(_compute_log_ratio_gain(negative, positive))
            variance += plate_variance
            dof += len(negative) + len(positive) - 2
    if not gains:
        return math.nan
    return stdtr(dof, -sum(gains) / math.sqrt(variance)) if variance > 1e-18 else 1.0


def _compute_log_ratio_gain(a: Floats, b: Floats) -> Floats:
    """Return ln r of the first column minus that of the second; axis −2 indexes the wells."""
    with np.errstate(divide="ignore", invalid="ignore"):
        noise = a.std(axis=-2, ddof=1) + b.std(axis=-2, ddof=1)
        log_ratios = np.log(noise / np.abs(a.mean(axis=-2) - b.mean(axis=-2)))
        return log_ratios[..., 0] - log_ratios[..., 1]


def _estimate_jackknife_variance(resampled: Floats, fixed: Floats) -> float:
    well_count = len(resampled)
    subsample_indices = np.nonzero(~np.eye(well_count, dtype=bool))[1].reshape(
        well_count, well_count - 1
    )
    gains = _compute_log_ratio_gain(resampled[subsample_indices], fixed)
    return (well_count - 1) * gains.var() if np.isfinite(gains).all() else math.nan
