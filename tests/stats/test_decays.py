import numpy as np
import pytest
from scipy import optimize, special

from benchmarks.simulated_decays import (
    ARRIVAL_TIME,
    CHANNEL_WIDTH,
    LASER_PERIOD,
    compute_expected_decay,
    simulate_instrument_response,
)
from hetdb.stats.decays import (
    calibrate_instrument,
    fit_decays,
    subtract_dark_counts,
    sum_fluorescence_decays,
)

EARLY_RESPONSE = simulate_instrument_response(ARRIVAL_TIME - 290)


def calibrate_and_fit(decays, response=EARLY_RESPONSE):
    instrument = calibrate_instrument(
        sum_fluorescence_decays(decays, CHANNEL_WIDTH), CHANNEL_WIDTH, LASER_PERIOD, response
    )
    return instrument, fit_decays(decays, instrument)


def simulate_noisy_decays(*decay, pixels=400):
    return np.random.default_rng(0).poisson(compute_expected_decay(*decay), (pixels, 256))


@pytest.mark.parametrize("response", [EARLY_RESPONSE, None], ids=["measured", "estimated"])
@pytest.mark.parametrize(("a1", "t1", "t2"), [(75, 400, 2500), (80, 250, 2200), (50, 800, 4000)])
def test_the_mean_lifetime_is_within_three_percent_at_5000_photons(a1, t1, t2, response):
    instrument, fits = calibrate_and_fit(simulate_noisy_decays(a1, t1, t2, 5000), response)
    assert fits.tm.mean() == pytest.approx((a1 * t1 + (100 - a1) * t2) / 100, rel=0.03)
    assert fits.chi2.mean() == pytest.approx(1, abs=0.1)
    assert instrument.fwhm == pytest.approx(2.355 * 100, abs=10)


def test_a_noiseless_decay_recovers_every_parameter_and_the_shift():
    # With τ₂ of 4 ns the last pulse's tail is several times the background.
    instrument, fits = calibrate_and_fit(compute_expected_decay(70, 500, 4000, 1e6)[None])
    assert instrument.shift == pytest.approx(290, abs=2)
    assert [fits.a1[0], fits.t1[0], fits.t2[0]] == pytest.approx([70, 500, 4000], rel=0.01)
    assert fits.background[0] == pytest.approx(0.02e6 / 256, rel=0.1)


def test_the_fit_is_the_poisson_maximum_that_scipy_finds():
    decay = simulate_noisy_decays(75, 400, 2500, 2000, pixels=1)[0]
    instrument = calibrate_and_fit(compute_expected_decay(75, 400, 2500, 1e7)[None])[0]

    def compute_loss(parameters):
        expected = (
            compute_expected_decay(*parameters[:3], 1)[13:241] * parameters[3] + parameters[4]
        )
        return (expected - special.xlogy(decay[13:241], expected)).sum()

    a1, t1, t2, *_ = optimize.minimize(
        compute_loss, [75, 400, 2500, 2000, 0.01], method="Nelder-Mead"
    ).x
    actual = fit_decays(decay[None], instrument).tm[0]
    assert actual == pytest.approx((a1 * t1 + (100 - a1) * t2) / 100, rel=0.01)


def test_a_single_exponential_is_fitted_with_one_component():
    fits = calibrate_and_fit(simulate_noisy_decays(100, 2100, 2100, 5000))[1]
    assert np.mean((fits.a1 == 100) & (fits.t1 == fits.t2)) > 0.95
    assert fits.tm.mean() == pytest.approx(2100, rel=0.01)


def test_early_scattered_light_does_not_move_the_response():
    scatter = np.random.default_rng(0).poisson(
        5000 * simulate_instrument_response(ARRIVAL_TIME - 80), (200, 256)
    )
    instrument = calibrate_and_fit(
        np.vstack([simulate_noisy_decays(75, 400, 2500, 5000), scatter])
    )[0]
    assert instrument.shift == pytest.approx(290, abs=4)


def test_darkness_and_steady_light_have_no_lifetime():
    instrument = calibrate_and_fit(simulate_noisy_decays(75, 400, 2500, 5000))[0]
    steady = np.random.default_rng(0).poisson(5, (100, 256))
    assert np.isnan(fit_decays(np.zeros((1, 256)), instrument).tm).all()
    assert np.isnan(fit_decays(steady, instrument).tm).mean() > 0.95


def test_dark_counts_are_subtracted_from_the_response():
    clean = 1e5 * simulate_instrument_response()
    np.testing.assert_allclose(subtract_dark_counts(clean + 40), clean, atol=1e-3)
