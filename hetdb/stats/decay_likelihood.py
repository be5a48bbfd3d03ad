"""The Poisson likelihood of a two-exponential decay, and its maximization.

Channel t expects N₁ s(t; τ₁) + N₂ s(t; τ₂) + C photons, where s is the instrument response
convolved with exp(-t/τ)/τ, summed over this pulse and all earlier ones. Time is in channels.
"""

import numpy as np
from numpy.typing import NDArray

from hetdb.stats import simd_math
from hetdb.stats.groups import Floats
from hetdb.stats.jit import compile_simd_kernel
from hetdb.stats.newton import (
    LOWER,
    MAX_STEP,
    POINT,
    TRIAL,
    UPPER,
    VECTOR_COUNT,
    propose_newton_step,
)

# The parameters: each component's photons and log lifetime, and the background of a channel.
PHOTONS_1, LOG_TAU_1, PHOTONS_2, LOG_TAU_2, BACKGROUND = range(5)
DECAY_PARAMETER_COUNT = DEVIANCE = 5
_RESIDUAL, _WEIGHT = 5, 6

# The 99th percentile of χ² with two degrees of freedom, the number that an exponential adds.
MIN_DEVIANCE_DROP = 9.21


@compile_simd_kernel
def convolve_exponential(
    response: Floats, first_channel: int, period: float, tau: float, row: int, work: Floats
) -> None:
    """Write s(t; τ) in `work[row]`, and its derivative by log τ in the next row.

    With the response linear between channels, the convolution is an exact recursion:
    s[t] = e^(-1/τ) s[t - 1] + weight · response[t] + lag_weight · response[t - 1].
    """
    rate, last_channel = 1 / tau, len(response) - 1
    decay = np.exp(-rate)
    mean_decay = -np.expm1(-rate) * tau
    weight, lag_weight = 1 - mean_decay, mean_decay - decay
    decay_slope, weight_slope = rate * decay, decay - mean_decay
    lag_weight_slope = -weight_slope - decay_slope
    # The recursion is run on the unweighted response, one multiply-add per step, then weighted.
    value = slope = state = state_slope = 0.0
    for t in range(last_channel + 1):
        previous, previous_slope = state, state_slope
        state, state_slope = decay * previous + response[t], decay * previous_slope + previous
        value = weight * state + lag_weight * previous
        slope = weight_slope * state + lag_weight_slope * previous
        slope += decay_slope * (weight * state_slope + lag_weight * previous_slope)
        work[row, t], work[row + 1, t] = value, slope
    # The signal at the last channel continues to decay, and adds to every later pulse.
    delay, period_decay = period + first_channel - last_channel, np.exp(-rate * period)
    tail = 1 / (1 - period_decay)
    tail_slope = rate * period * period_decay * tail
    for i in range(last_channel + 1 - first_channel):
        channel, exponent = np.uint64(first_channel) + np.uint64(i), rate * (delay + np.int32(i))
        carryover = tail * simd_math.compute_exp(-exponent)
        work[row, channel] += value * carryover
        work[row + 1, channel] += (slope + value * (exponent + tail_slope)) * carryover


@compile_simd_kernel
def _evaluate_likelihood(
    counts: Floats,
    response: Floats,
    first_channel: int,
    period: float,
    parameters: Floats,
    work: Floats,
    derivatives: Floats,
) -> float:
    """Return the log-likelihood, and fill `derivatives` with its gradient and Fisher matrix."""
    for row in range(0, 4, 2):
        convolve_exponential(
            response, first_channel, period, np.exp(parameters[row + 1]), row, work
        )
    likelihood, start, channel_count = 0.0, np.uint64(first_channel), len(counts) - first_channel
    photons_1, photons_2 = parameters[PHOTONS_1], parameters[PHOTONS_2]
    background = parameters[BACKGROUND]
    for i in range(channel_count):
        t = start + np.uint64(i)
        expected = photons_1 * work[PHOTONS_1, t] + photons_2 * work[PHOTONS_2, t] + background
        expected = expected if expected > 1e-9 else 1e-9
        likelihood += counts[t] * simd_math.compute_log(expected) - expected
        work[LOG_TAU_1, t] *= photons_1
        work[LOG_TAU_2, t] *= photons_2
        work[BACKGROUND, t] = 1.0
        work[_RESIDUAL, t], work[_WEIGHT, t] = counts[t] / expected - 1, 1 / expected
    for row in range(DECAY_PARAMETER_COUNT):
        gradient = 0.0
        for i in range(channel_count):
            gradient += work[row, start + np.uint64(i)] * work[_RESIDUAL, start + np.uint64(i)]
        for column in range(row + 1):
            information = 0.0
            for i in range(channel_count):
                t = start + np.uint64(i)
                information += work[row, t] * work[column, t] * work[_WEIGHT, t]
            derivatives[row, column] = information
        derivatives[-2, row], derivatives[-1, row] = gradient, derivatives[row, row] + 1e-12
    return likelihood


@compile_simd_kernel
def _maximize_likelihood(
    counts: Floats,
    response: Floats,
    first_channel: int,
    period: float,
    target_likelihood: float,
    vectors: Floats,
    work: Floats,
    matrices: Floats,
) -> float:
    """Move `vectors[POINT]` to the nearest maximum, and return its log-likelihood.

    Stop early if the predicted gain is under a third of the distance to `target_likelihood`.
    """
    current, damping = 0, 1e-2
    best_likelihood = _evaluate_likelihood(
        counts, response, first_channel, period, vectors[POINT], work, matrices[current]
    )
    for _ in range(100):
        predicted_gain = propose_newton_step(
            vectors, matrices[current], np.int64(DECAY_PARAMETER_COUNT), damping, matrices[2]
        )
        if 0 <= predicted_gain < max(1e-3, (target_likelihood - best_likelihood) / 3):
            break
        trial = vectors[TRIAL]
        likelihood = _evaluate_likelihood(
            counts, response, first_channel, period, trial, work, matrices[1 - current]
        )
        if predicted_gain > 0 and likelihood > best_likelihood:
            best_likelihood, current, damping = likelihood, 1 - current, damping / 10
            for parameter in range(DECAY_PARAMETER_COUNT):
                vectors[POINT, parameter] = trial[parameter]
        else:
            damping = max(10 * damping, 1e-3)
    return best_likelihood


@compile_simd_kernel
def fit_decay_rows(
    decays: NDArray[np.float32],
    response: Floats,
    first_channel: int,
    period: float,
    taus: Floats,
    min_deviance_drop: float,
    fits: Floats,
) -> None:
    """Fit each row of `decays` from `first_channel` on; write parameters and deviance to `fits`.

    `taus` contains the minimum and maximum lifetimes, then the two initial ones. A second
    exponential is kept only if it lowers the deviance by `min_deviance_drop`: fitted to noise, a
    few photons at a very short lifetime would have a large amplitude, and bias τₘ far downwards. If
    a constant fits a decay nearly as well, its row of `fits` is not written.
    """
    channel_count = decays.shape[1]
    counts, work = np.empty(channel_count), np.empty((7, channel_count))
    vectors = np.empty((VECTOR_COUNT, DECAY_PARAMETER_COUNT))
    matrices = np.empty((3, DECAY_PARAMETER_COUNT + 2, DECAY_PARAMETER_COUNT))
    for pixel in range(len(decays)):
        photons = saturated_likelihood = 0.0
        for t in range(first_channel, channel_count):
            counts[t] = decays[pixel, t]
            photons += counts[t]
            saturated_likelihood += counts[t] * (simd_math.compute_log(max(counts[t], 1e-9)) - 1)
        for row in range(DECAY_PARAMETER_COUNT):
            vectors[LOWER, row], vectors[UPPER, row], vectors[MAX_STEP, row] = 0.0, np.inf, photons
        for row in range(0, 4, 2):
            vectors[LOWER, row + 1], vectors[UPPER, row + 1] = np.log(taus[0]), np.log(taus[1])
            vectors[POINT, row + 1], vectors[MAX_STEP, row + 1] = np.log(taus[2 + row // 2]), 0.7
            vectors[POINT, row] = photons * (0.35 if row == 0 else 0.65)
        vectors[POINT, BACKGROUND] = 0.03 * photons / channel_count
        vectors[LOWER, BACKGROUND] = 1e-6 * photons / channel_count
        parameters, target_likelihood = vectors[POINT], -np.inf
        constant_likelihood = photons * (np.log(photons / (channel_count - first_channel)) - 1)
        for _ in range(2):
            likelihood = _maximize_likelihood(
                counts, response, first_channel, period, target_likelihood, vectors, work, matrices
            )
            if (
                likelihood > target_likelihood
                and likelihood > constant_likelihood + MIN_DEVIANCE_DROP
            ):
                fits[pixel, DEVIANCE] = 2 * (saturated_likelihood - likelihood)
                for row in range(DECAY_PARAMETER_COUNT):
                    fits[pixel, row] = parameters[row]
            # The second pass fits one exponential, starting from the mean of the two.
            target_likelihood = likelihood - min_deviance_drop / 2
            component_photons = parameters[PHOTONS_1] + parameters[PHOTONS_2]
            parameters[LOG_TAU_2] += (
                (parameters[LOG_TAU_1] - parameters[LOG_TAU_2])
                * parameters[PHOTONS_1]
                / max(component_photons, 1e-9)
            )
            parameters[PHOTONS_1], parameters[PHOTONS_2] = 0.0, component_photons
            vectors[UPPER, PHOTONS_1] = 0.0
