import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

from benchmarks.curve_fits import DOSES, LOG_DOSES, compute_min_scipy_rss, simulate_curves
from hetdb.stats.dose_response import fit_dose_response
from hetdb.stats.groups import Groups


def fit_curve(doses, responses):
    result = fit_dose_response(Groups.from_lists([doses]), np.asarray(responses, dtype=float))
    return {name: values[0] for name, values in result.items()}


def fit_curves(curves, doses=DOSES):
    return fit_dose_response(Groups.from_lists([doses] * len(curves)), curves.ravel())


def evaluate_curve(ec50, hill=1.0, start=100.0, end=10.0):
    return start + (end - start) * special.expit(hill * (LOG_DOSES - np.log(ec50)))


def draw_noise(count, sd, seed=0):
    return np.random.default_rng(seed).normal(0, sd, (count, len(DOSES)))


@pytest.fixture(scope="module")
def ryegrass(data):
    return pd.read_csv(data / "classic" / "ryegrass.csv")


def test_ryegrass_gives_the_published_fit(ryegrass):
    result = fit_curve(ryegrass.conc, ryegrass.rootl)
    published = {"hill": 2.98222, "bottom": 0.48141, "top": 7.79296, "ec50": 3.05795}
    assert {name: result[name] for name in published} == pytest.approx(published, rel=1e-5)
    assert (result["status"], result["direction"]) == ("fitted", "down")


def test_the_interval_ends_where_an_f_test_rejects_the_ec50(ryegrass):
    result = fit_curve(ryegrass.conc, ryegrass.rootl)
    for end in (result["ec50_low"], result["ec50_high"]):
        best = optimize.least_squares(
            lambda p, end=end: p[0] + p[1] / (1 + (ryegrass.conc / end) ** p[2]) - ryegrass.rootl,
            [0.5, 7, 3],
        )
        ratio = (2 * best.cost - result["rss"]) / (result["rss"] / 20)
        assert ratio == pytest.approx(stats.f.ppf(0.95, 1, 20), rel=0.01)


@given(st.floats(-5.5, 2.5), st.floats(0.5, 4), st.booleans(), st.integers(-9, 9))
def test_an_exact_curve_is_recovered_in_any_unit(log_ec50, hill, rises, power):
    unit, ends = 10.0**power, (10, 100) if rises else (100, 10)
    result = fit_curve(DOSES * unit, evaluate_curve(np.exp(log_ec50), hill, *ends) / unit)
    numbers = [result["ec50"] / unit, result["hill"], result["bottom"] * unit, result["top"] * unit]
    assert numbers == pytest.approx([np.exp(log_ec50), hill, 10, 100], rel=1e-4)
    assert (result["status"], result["direction"]) == ("fitted", "up" if rises else "down")


def test_fits_reach_the_best_optimum_that_scipy_finds():
    curves = simulate_curves(100, seed=1)
    best = np.array([compute_min_scipy_rss(responses) for responses in curves])
    assert np.mean(fit_curves(curves)["rss"] <= best * 1.0001) >= 0.99


@pytest.mark.parametrize("hill", [0.7, 1.5, 8])
def test_the_interval_covers_the_true_ec50_about_95_times_in_100(hill):
    result = fit_curves(evaluate_curve(0.2, hill) + draw_noise(2000, 6))
    assert 0.93 < np.mean((result["ec50_low"] < 0.2) & (result["ec50_high"] > 0.2)) < 0.99


def test_many_low_variance_controls_do_not_narrow_the_interval():
    doses = np.concatenate([np.zeros(90), DOSES])
    means = np.concatenate([np.full(90, 10.0), evaluate_curve(0.2, start=10, end=100)])
    rng = np.random.default_rng(0)
    curves = means + np.where(doses > 0, 6, 0.5) * rng.normal(size=(1000, len(doses)))
    result = fit_curves(curves, doses)
    assert np.mean((result["ec50_low"] < 0.2) & (result["ec50_high"] > 0.2)) > 0.93


def test_noise_is_flat_and_has_no_ec50():
    result = fit_curves(100 + draw_noise(2000, 6))
    flat = result["status"] == "flat"
    assert flat.mean() > 0.985
    assert np.isnan(result["ec50"][flat]).all()


@pytest.mark.parametrize("level", [0, 0.1, 1e12])
def test_a_constant_is_flat(level):
    assert fit_curve(DOSES, np.full(len(DOSES), level))["status"] == "flat"


@pytest.mark.parametrize(("ec50", "status"), [(90, "above_range"), (4e-4, "below_range")])
def test_an_ec50_outside_the_doses_has_a_status_and_no_value(ec50, status):
    result = fit_curve(DOSES, evaluate_curve(ec50))
    assert result["status"] == status
    assert np.isnan([result[name] for name in ("ec50", "ec50_low", "hill", "bottom")]).all()


def test_noise_rarely_makes_an_out_of_range_ec50_fitted():
    assert (
        np.mean(fit_curves(evaluate_curve(90) + draw_noise(1000, 5))["status"] == "fitted") < 0.03
    )


def test_a_change_at_only_the_highest_dose_is_not_fitted():
    responses = np.where(DOSES.max() == DOSES, 20, 100) + draw_noise(200, 2)
    assert set(fit_curves(responses)["status"]) <= {"uncertain", "above_range"}


@pytest.mark.parametrize(
    ("doses", "status"),
    [
        ([], "too_few_doses"),
        ([0, 0, 0, 0, 0], "too_few_doses"),
        ([1, 1, 2, 2, 3, 3], "too_few_doses"),
        ([1, 2, 3, 4], "too_few_doses"),
        ([1, 2, 3, np.nan, np.inf, np.nan], "too_few_doses"),
        ([-9, -8, -7, -6, -5], "negative_dose"),
    ],
)
def test_unusable_doses_give_a_reason_and_no_numbers(doses, status):
    result = fit_curve(doses, np.arange(len(doses)))
    assert result["status"] == status
    assert result["reason"]
    assert np.isnan([result["ec50"], result["rss"]]).all()


def test_order_and_missing_pairs_change_nothing():
    responses = evaluate_curve(0.3) + draw_noise(1, 5)[0]
    order = np.random.default_rng(0).permutation(len(DOSES))
    shuffled = fit_curve([np.nan, 1, *DOSES[order]], [5, np.nan, *responses[order]])
    for name in ("ec50", "ec50_low", "ec50_high", "hill", "rss", "n_points"):
        assert shuffled[name] == pytest.approx(fit_curve(DOSES, responses)[name], rel=1e-9)
