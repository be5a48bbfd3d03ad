"""Decay fits

Simulated pixels of 5,000 photons in 256 channels, with NAD(P)H-like lifetimes. hetdb fits 20,000
of them on one thread, after finding the response's shift. `scipy.optimize.least_squares` is given
the shifted response, fits the same model by Levenberg-Marquardt on Poisson deviance residuals with
an analytic Jacobian, and is timed on 500 pixels and scaled.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares
from scipy.special import xlogy

from benchmarks.harness import BenchmarkResult, measure_min_time
from benchmarks.simulated_decays import (
    CHANNEL_WIDTH,
    LASER_PERIOD,
    compute_expected_decay,
    simulate_instrument_response,
)
from hetdb.stats.decays import calibrate_instrument, fit_decays, sum_fluorescence_decays
from hetdb.stats.groups import Floats

PIXEL_COUNT, PEER_SAMPLE_SIZE = 20_000, 500
A1, T1, T2 = 75, 400, 2500
ACTIVE_CHANNELS = slice(13, 241)

# The response wraps around the laser's period, so its transform covers the earlier pulses too.
_CHANNELS_PER_PERIOD = round(LASER_PERIOD / CHANNEL_WIDTH)
_RESPONSE_SPECTRUM = np.fft.rfft(simulate_instrument_response(), _CHANNELS_PER_PERIOD)
_FREQUENCY = 2j * np.pi * np.fft.rfftfreq(_CHANNELS_PER_PERIOD, CHANNEL_WIDTH)


def fit_mean_lifetime_with_scipy(decay: Floats) -> float:
    counts = decay[ACTIVE_CHANNELS]
    constant = xlogy(counts, counts) - counts
    cache: dict[str, Floats] = {}

    def compute_residuals(parameters: Floats) -> Floats:
        i_omega_tau = np.exp(parameters[2:4, None]) * _FREQUENCY
        spectra = _RESPONSE_SPECTRUM / (1 + i_omega_tau)
        derivatives = -spectra * i_omega_tau / (1 + i_omega_tau)
        shapes = np.fft.irfft(np.vstack([spectra, derivatives]))[:, ACTIVE_CHANNELS]
        expected = np.maximum(parameters[:2] @ shapes[:2] + parameters[4], 1e-9)
        deviance = 2 * (constant + expected - counts * np.log(expected))
        residual = np.copysign(np.sqrt(np.maximum(deviance, 1e-20)), expected - counts)
        cache.update(
            parameters=parameters.copy(), shapes=shapes, slope=(1 - counts / expected) / residual
        )
        return residual

    def compute_jacobian(parameters: Floats) -> Floats:
        if not np.array_equal(parameters, cache["parameters"]):
            compute_residuals(parameters)
        shapes = cache["shapes"]
        rows = np.vstack([shapes[:2], shapes[2:] * parameters[:2, None], np.ones_like(counts)])
        return (rows * cache["slope"]).T

    photon_count = counts.sum()
    initial_parameters = [
        0.35 * photon_count,
        0.65 * photon_count,
        np.log(400),
        np.log(2500),
        0.03 * photon_count / 256,
    ]
    parameters = least_squares(
        compute_residuals, initial_parameters, compute_jacobian, method="lm", ftol=1e-5
    ).x
    return parameters[:2].sum() / (parameters[:2] / np.exp(parameters[2:4])).sum()


def run_benchmark(temp_directory: Path) -> Iterator[BenchmarkResult]:
    decays = np.random.default_rng(0).poisson(
        compute_expected_decay(A1, T1, T2, 5000), (PIXEL_COUNT, 256)
    )
    decays = decays.astype(np.float32)
    true_lifetime = (A1 * T1 + (100 - A1) * T2) / 100
    relative_errors = {}

    def fit_with_hetdb() -> None:
        total = sum_fluorescence_decays(decays, CHANNEL_WIDTH)
        instrument = calibrate_instrument(
            total, CHANNEL_WIDTH, LASER_PERIOD, simulate_instrument_response(1600)
        )
        relative_errors["hetdb"] = fit_decays(decays, instrument).tm / true_lifetime - 1

    def fit_with_scipy() -> None:
        sample = decays[:PEER_SAMPLE_SIZE].astype(np.float64)
        relative_errors["peer"] = (
            np.array([fit_mean_lifetime_with_scipy(decay) for decay in sample]) / true_lifetime - 1
        )

    seconds = measure_min_time(fit_with_hetdb)
    peer_seconds = measure_min_time(fit_with_scipy, 2) * PIXEL_COUNT / PEER_SAMPLE_SIZE
    error_summaries = {
        implementation: f"τm off by {errors.mean():+.1%}, SD {errors.std():.1%}"
        for implementation, errors in relative_errors.items()
    }
    yield BenchmarkResult(
        f"{PIXEL_COUNT:,} decays; {error_summaries['hetdb']}",
        seconds,
        f"SciPy least_squares; {error_summaries['peer']}",
        peer_seconds,
        "20×, and 3%",
    )
