"""Simulated decays, from the closed form of exponentials convolved with a Gaussian response.

The decay fit shares no code with this module, so these decays are an independent check of it.
"""

import numpy as np
from scipy import stats

from hetdb.stats.groups import Floats

CHANNEL_WIDTH = 10_000 / 256
LASER_PERIOD = 12_500.0
ARRIVAL_TIME = 1900.0
_RESPONSE_SD = 100.0
_CHANNEL_EDGES = np.arange(257) * CHANNEL_WIDTH


def simulate_instrument_response(arrival_time: float = ARRIVAL_TIME) -> Floats:
    """Return the response in each of 256 channels, for a pulse at `arrival_time` ps."""
    return np.diff(stats.norm.cdf(_CHANNEL_EDGES, arrival_time, _RESPONSE_SD))


def compute_expected_decay(a1: float, t1: float, t2: float, photon_count: float) -> Floats:
    """Return the mean counts, with 2% background, earlier pulses' tails, and both ends zeroed."""
    pulses = _CHANNEL_EDGES + LASER_PERIOD * np.arange(8)[:, None]
    decay = sum(
        amplitude
        * tau
        * np.diff(stats.exponnorm.cdf(pulses, tau / _RESPONSE_SD, ARRIVAL_TIME, _RESPONSE_SD))
        for amplitude, tau in ((a1, t1), (100 - a1, t2))
    )
    counts = np.sum(decay, axis=0) / np.sum(decay) + 0.02 / 256
    counts[:13] = counts[241:] = 0
    return photon_count * counts / counts.sum()
