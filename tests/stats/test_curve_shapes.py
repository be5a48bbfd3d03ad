import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.curve_rates import ASSAYS, DOSES, fit_series, simulate_series
from hetdb.stats.dose_response import fit_dose_response
from hetdb.stats.groups import Groups


def compute_status_rate(status, shape, assay, **options):
    return np.mean(fit_series(simulate_series(shape, assay, 400, **options))["status"] == status)


@pytest.mark.parametrize("assay", ASSAYS)
@pytest.mark.parametrize("replicate_count", [1, 2])
class TestStatuses:
    @pytest.mark.parametrize("shape", ["bell", "hook"])
    def test_a_reversal_is_not_sigmoid(self, shape, assay, replicate_count):
        rate = compute_status_rate("not_sigmoid", shape, assay, replicate_count=replicate_count)
        assert rate > 0.9

    def test_sound_curves_keep_an_ec50_whose_interval_covers(self, assay, replicate_count):
        series = simulate_series("sigmoid", assay, 2000, replicate_count)
        fits = fit_series(series)
        assert np.isfinite(fits["ec50"]).mean() > 0.997
        assert np.mean((fits["ec50_low"] > series.ec50) | (fits["ec50_high"] < series.ec50)) < 0.07

    def test_no_response_is_flat(self, assay, replicate_count):
        assert compute_status_rate("flat", "flat", assay, replicate_count=replicate_count) > 0.95

    def test_an_outlier_in_a_flat_series_is_erratic(self, assay, replicate_count):
        rate = compute_status_rate("erratic", "outlier", assay, replicate_count=replicate_count)
        assert rate > 0.9


def test_a_bell_is_recognized_without_controls_or_replicates():
    assert compute_status_rate("not_sigmoid", "bell", "inhibition", control_count=0) > 0.85


@pytest.mark.parametrize(
    ("effects", "status"),
    [([0] * 8 + [2, 4], "incomplete"), ([0] * 4 + [2] * 6, "weak"), ([0] * 10, "flat")],
)
def test_the_controls_reveal_a_response_that_the_fit_alone_does_not(effects, status):
    responses = np.r_[100 + np.resize([1, -1], 32), 100 + np.resize([1.6, -1.6], 10) - effects]
    fit = fit_dose_response(Groups.from_lists([np.r_[np.zeros(32), DOSES]]), responses)
    assert fit["status"][0] == status
    assert fit["direction"][0] == (None if status == "flat" else "down")
    assert np.isnan(fit["ec50"][0])


@given(st.integers(0, 1000), st.integers(0, 5), st.integers(2, 10))
def test_the_area_and_maximal_effect_match_numpy(seed, control_count, dose_count):
    rng = np.random.default_rng(seed)
    controls, wells = rng.normal(size=control_count), rng.normal(size=(dose_count, 2))
    doses = np.r_[np.zeros(control_count), np.repeat(DOSES[:dose_count], 2)]
    order = rng.permutation(len(doses))
    fit = fit_dose_response(
        Groups.from_lists([doses[order]]), np.r_[controls, wells.ravel()][order]
    )
    effects = wells.mean(axis=1) - (controls if control_count else wells[0]).mean()
    strongest = np.abs(effects).argmax()
    assert fit["auc"][0] == pytest.approx(np.trapezoid(effects, np.log10(DOSES[:dose_count])))
    assert fit["max_effect"][0] == pytest.approx(effects[strongest])
    assert fit["max_effect_dose"][0] == DOSES[strongest]
