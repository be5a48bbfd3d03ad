"""Fluorescence lifetimes from photon counts: I(t) = α₁ exp(-t/τ₁) + α₂ exp(-t/τ₂) + C.

The model is convolved with the instrument response and fitted by Poisson likelihood, which,
unlike least squares, is not biased by channels with few photons. Times are in picoseconds.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hetdb.stats.decay_likelihood import (
    DECAY_PARAMETER_COUNT,
    DEVIANCE,
    MIN_DEVIANCE_DROP,
    convolve_exponential,
    fit_decay_rows,
)
from hetdb.stats.groups import Floats

MIN_LIFETIME_PS = 20.0
_MIN_POOLED_LIFETIME_PS = 50.0
_SCATTER_WINDOW_PS = 600.0
_INITIAL_LIFETIMES_PS = (400.0, 2500.0)


class Instrument(NamedTuple):
    """The instrument response and timing that all pixels of an image share.

    `response` is sampled at each channel, and sums to 1. Channels before `first_channel`, or past
    the end of `response`, are outside the recording window.
    """

    response: Floats
    first_channel: int
    channel_width: float
    period: float
    shift: float = 0.0

    @property
    def fwhm(self) -> float:
        """The response's full width at half maximum."""
        upsampled = np.interp(
            np.arange(0, len(self.response), 0.01), *_pair_with_channels(self.response)
        )
        return float(np.count_nonzero(upsampled >= upsampled.max() / 2) * 0.01 * self.channel_width)


class Lifetimes(NamedTuple):
    """Each decay's fit. `a1` is the short component's amplitude, in percent, as in SPCImage.

    Where one exponential is enough, `a1` is 100 and `t2` equals `t1`. `chi2` is the Poisson
    deviance per degree of freedom: near 1 for a good fit.
    """

    a1: Floats
    t1: Floats
    t2: Floats
    tm: Floats
    background: Floats
    chi2: Floats


def fit_decays(decays: NDArray[Any], instrument: Instrument, exponentials: int = 2) -> Lifetimes:
    """Fit each row of photon counts. A row with no decay above its background gives NaN."""
    fits = _fit_parameters(decays, instrument, MIN_DEVIANCE_DROP if exponentials == 2 else np.inf)
    photons, taus = fits[:, [0, 2]], np.exp(fits[:, [1, 3]]) * instrument.channel_width
    taus = np.where(photons > 0, taus, taus[:, ::-1])
    order = np.argsort(taus, axis=1)
    photons, taus = np.take_along_axis(photons, order, 1), np.take_along_axis(taus, order, 1)
    amplitudes = photons / taus
    is_decay = (photons.sum(axis=1) > 0) & (taus[:, 0] < 0.999 * _get_max_lifetime(instrument))
    short_fraction = np.where(
        taus[:, 0] == taus[:, 1], 1, amplitudes[:, 0] / (amplitudes.sum(1) + 1e-300)
    )
    dof = len(instrument.response) - instrument.first_channel - DECAY_PARAMETER_COUNT
    columns = (
        100 * short_fraction,
        taus[:, 0],
        taus[:, 1],
        short_fraction * taus[:, 0] + (1 - short_fraction) * taus[:, 1],
        fits[:, 4],
        fits[:, DEVIANCE] / dof,
    )
    return Lifetimes(*(np.where(is_decay, column, np.nan) for column in columns))


def find_channel_window(summed_decay: Floats) -> tuple[int, int]:
    """Return the first channel that counted photons and the one after the last.

    The electronics blank both ends of the time axis, and those zeros are not measurements.
    """
    nonzero_channels = np.flatnonzero(summed_decay)
    return int(nonzero_channels[0]), int(nonzero_channels[-1]) + 1


def sum_fluorescence_decays(decays: NDArray[Any], channel_width: float) -> Floats:
    """Sum `decays` for `calibrate_instrument`, excluding scattered light, which arrives earlier.

    Scatter has most of its photons within 0.6 ns of the peak; a cell has under half of them there.
    """
    summed_decay = decays.sum(axis=0, dtype=np.float64)
    scatter_stop = int(summed_decay.argmax() + _SCATTER_WINDOW_PS / channel_width)
    is_slow = decays[:, :scatter_stop].sum(axis=1) < 0.6 * decays.sum(axis=1)
    slow_decay = decays[is_slow].sum(axis=0, dtype=np.float64)
    return slow_decay if slow_decay.sum() > 0.1 * summed_decay.sum() else summed_decay


def calibrate_instrument(
    summed_decay: Floats,
    channel_width: float,
    period: float,
    measured_response: Floats | None = None,
) -> Instrument:
    """Return the `Instrument` that best fits an image's `summed_decay`.

    `measured_response`, sampled at the same `channel_width`, is only shifted in time. Without it,
    the response is a Gaussian whose position and width are fitted to the rising edge. A sum of
    different pixels has many lifetimes, so it is modelled with sixteen: with two, the response
    would shift to compensate for the misfit, and bias every pixel's τₘ.
    """
    from scipy import optimize

    first_channel, stop = find_channel_window(summed_decay)
    channels = np.arange(stop, dtype=np.float64)
    counts = summed_decay[first_channel:stop]
    steepest_channel = first_channel + np.diff(counts, prepend=counts[0]).argmax() - 0.5
    taus = np.geomspace(_MIN_POOLED_LIFETIME_PS, period, 16) / channel_width
    noise = np.sqrt(np.convolve(counts, np.ones(3) / 3, mode="same") + 1)
    if measured_response is not None:
        from scipy.interpolate import CubicSpline

        spline = CubicSpline(
            *_pair_with_channels(subtract_dark_counts(measured_response)), extrapolate=False
        )

    def build_instrument(parameters: Floats) -> Instrument:
        if measured_response is None:
            sd = max(np.exp(parameters[1]), 0.3)
            response, shift = np.exp(-(((channels - parameters[0]) / sd) ** 2) / 2), 0.0
        else:
            response = np.nan_to_num(spline(channels - parameters[0]))
            shift = parameters[0] * channel_width
        response = response / max(response.sum(), 1e-300)
        return Instrument(response, first_channel, channel_width, period, float(shift))

    def compute_residual_norm(parameters: Floats) -> float:
        response = _sharpen_response(build_instrument(parameters).response)
        basis = np.ones((2 * len(taus) + 1, stop))
        for index, tau in enumerate(taus):
            convolve_exponential(
                response, first_channel, period / channel_width, tau, 2 * index, basis
            )
        return float(optimize.nnls((basis[::2, first_channel:] / noise).T, counts / noise)[1])

    initial_parameters = np.array(
        [steepest_channel, 1.0]
        if measured_response is None
        else [steepest_channel - measured_response.argmax()]
    )
    simplex = np.vstack(
        [initial_parameters, initial_parameters + 0.5 * np.eye(len(initial_parameters))]
    )
    options = {"initial_simplex": simplex, "xatol": 1e-3, "fatol": np.inf}
    solution = optimize.minimize(
        compute_residual_norm, initial_parameters, method="Nelder-Mead", options=options
    )
    return build_instrument(solution.x)


def subtract_dark_counts(response: Floats) -> Floats:
    """Subtract from a measured `response` the median count of the channels before its rise."""
    peak_channel = int(response.argmax())
    half_max_channel = int(np.argmax(response >= response[peak_channel] / 2))
    rise_start = max(peak_channel - 4 * (peak_channel - half_max_channel + 1), 0)
    dark_counts = response[find_channel_window(response)[0] : rise_start]
    baseline = np.median(dark_counts) if len(dark_counts) >= 5 else 0.0
    return np.where(response > 0, response - baseline, 0.0)


def _fit_parameters(
    decays: NDArray[Any], instrument: Instrument, min_deviance_drop: float
) -> Floats:
    response, first_channel, channel_width, period = instrument[:4]
    counts = np.ascontiguousarray(decays[:, : len(response)], dtype=np.float32)
    taus = (
        np.array([MIN_LIFETIME_PS, _get_max_lifetime(instrument), *_INITIAL_LIFETIMES_PS])
        / channel_width
    )
    fits = np.zeros((len(counts), DECAY_PARAMETER_COUNT + 1))
    fit_decay_rows(
        counts,
        _sharpen_response(response),
        first_channel,
        period / channel_width,
        taus,
        min_deviance_drop,
        fits,
    )
    return fits


def _sharpen_response(response: Floats) -> Floats:
    """Compensate for linear interpolation, which adds 1/6 channel² to the response's variance."""
    sharpened = np.convolve(response, [-1 / 12, 14 / 12, -1 / 12], mode="same")
    return np.where(np.abs(sharpened) > 1e-15, sharpened, 0.0)  # denormal numbers are slow


def _get_max_lifetime(instrument: Instrument) -> float:
    """Return the laser's period: a longer lifetime is indistinguishable from background."""
    return instrument.period


def _pair_with_channels(samples: Floats) -> tuple[Floats, Floats]:
    return np.arange(len(samples), dtype=np.float64), samples
