from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.hit_rates import (
    DESIGNS,
    INACTIVE,
    SHIFTED,
    ScreenDesign,
    measure_hit_rates,
    simulate_wells,
)
from hetdb.analyses.findings.hit_calling import select_baseline_and_call_hits
from hetdb.stats import hits
from hetdb.stats.replicate_tests import adjust_p_values
from hetdb.stats.well_measures import ReadoutMeasures

SMALL_DESIGN = ScreenDesign(plate_map_count=1, cells_per_well=200)


def select_baseline(wells, measures, requested="auto", doses=1):
    lowest_dose = np.arange(wells.group.max() + 1) % doses == 0
    return select_baseline_and_call_hits(
        wells, measures, lowest_dose, requested, hits.HitCriteria()
    )


def call_hits(wells, measures, baseline, **criteria):
    readout = ReadoutMeasures(wells, measures, is_library=baseline == "samples")
    return hits.call_hits(readout, baseline, hits.HitCriteria(**criteria))


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_false_discovery_rates_are_scipys_and_skip_missing_tests(p_values):
    actual = adjust_p_values(np.array([np.nan, *p_values]))
    assert np.isnan(actual[0])
    assert actual[1:] == pytest.approx(stats.false_discovery_control(p_values))


def test_false_discovery_rates_match_a_worked_example():
    actual = adjust_p_values(np.array([0.04, np.nan, 0.01, 0.03, 0.8]))
    assert actual == pytest.approx([0.16 / 3, np.nan, 0.04, 0.16 / 3, 0.8], nan_ok=True)
    assert np.isnan(adjust_p_values(np.array([np.nan]))).all()


@pytest.mark.parametrize(
    "design",
    [
        SMALL_DESIGN,
        replace(SMALL_DESIGN, control_offset=0.2, column_effect=0.1),
        replace(SMALL_DESIGN, sparse_fraction=0.1),
    ],
)
def test_the_false_discovery_rate_is_controlled_and_shape_hits_are_not_mean_hits(design):
    rates = measure_hit_rates(design, range(30))
    # 5%, and two standard errors of a mean over 30 screens.
    assert rates["false mean hits"] < 7
    assert rates["false shape hits"] < 7
    assert rates["shifts found"] > 90
    assert rates["shape changes found by the mean"] < 5
    assert rates["shape changes found"] > 75


def test_one_plate_against_its_controls_is_students_t_test():
    wells, measures, _ = simulate_wells(replace(SMALL_DESIGN, replicate_count=1), 0)
    wells = replace(wells, n_cells=np.full(len(wells.plate), np.nan))
    actual = call_hits(wells, measures, "negative").tests[0]
    expected = stats.ttest_ind([measures.mean[5]], measures.mean[wells.is_negative])
    assert (actual.z[5], actual.p[5]) == pytest.approx((expected.statistic, expected.pvalue))


def test_controls_that_differ_from_the_library_select_the_sample_baseline():
    wells, measures, _ = simulate_wells(replace(SMALL_DESIGN, control_offset=0.3), 0)
    selection, forced = (
        select_baseline(wells, measures),
        select_baseline(wells, measures, "negative"),
    )
    assert selection.baseline == "samples"
    assert "control SDs above the controls', p < 0.0001" in selection.explanation
    assert selection.calls.is_mean_hit.sum() < 30 < 280 < forced.calls.is_mean_hit.sum()
    assert "Beware" in forced.explanation


def test_valid_controls_are_used_even_when_a_third_of_the_library_is_active():
    wells, measures, truth = simulate_wells(
        ScreenDesign(controls_per_plate=64, active_fraction=0), 1
    )
    active = np.arange(len(truth)) % 3 == 0
    measures.mean[wells.is_sample & active[wells.group]] -= 500
    selection = select_baseline(wells, measures)
    assert selection.baseline == "negative"
    assert selection.calls.is_mean_hit[active].all()


def test_dose_series_are_never_the_automatic_baseline():
    wells, measures, _ = simulate_wells(replace(SMALL_DESIGN, control_offset=0.3), 0)
    assert select_baseline(wells, measures, doses=10).baseline == "negative"
    no_controls = replace(wells, is_negative=np.zeros_like(wells.is_negative))
    assert select_baseline(no_controls, measures, doses=10).calls is None
    assert select_baseline(no_controls, measures).baseline == "samples"


@pytest.mark.parametrize("baseline", ["negative", "samples"])
def test_a_shift_caused_by_one_outlier_well_is_not_a_hit(baseline):
    wells, measures, truth = simulate_wells(SMALL_DESIGN, 0)
    faulty_group = np.flatnonzero(truth == INACTIVE)[0]
    measures.mean[np.flatnonzero(wells.group == faulty_group)[0]] = 10
    calls = call_hits(wells, measures, baseline)
    assert calls.is_discordant[faulty_group]
    assert not (calls.is_mean_hit | calls.is_shape_hit)[faulty_group]
    assert calls.mean_q[faulty_group] == 1
    assert calls.tests[0].agreement[faulty_group] == 0
    assert calls.tests[0].agreement[truth == SHIFTED].all()


def test_one_outlier_control_well_masks_no_hits():
    wells, measures, truth = simulate_wells(SMALL_DESIGN, 0)
    measures.mean[np.flatnonzero(wells.is_negative)[0]] = 10
    assert call_hits(wells, measures, "negative").is_mean_hit[truth == SHIFTED].all()


def test_a_treatment_that_fills_a_column_is_not_a_column_effect():
    wells, measures, _ = simulate_wells(replace(SMALL_DESIGN, active_fraction=0), 0)
    wells = replace(wells, group=np.where(wells.is_sample, wells.column, -1))
    measures.mean[wells.column == 3] *= 0.5
    assert np.flatnonzero(call_hits(wells, measures, "samples").is_mean_hit).tolist() == [3]


@pytest.mark.parametrize(
    "name",
    [
        "0/1 calls",
        "spot counts",
        "activation, 3% spontaneous responders",
        "a dim corner, duplicates",
        "a bright edge, single wells",
        "signal depends on cell density",
        "heavy tails (1% faulty wells), duplicates",
    ],
)
def test_the_false_discovery_rate_holds_on_noise_that_is_not_normal(name):
    rates = measure_hit_rates(replace(DESIGNS[name], cells_per_well=100), range(8))
    # 5%, and two standard errors of a mean over 8 screens.
    assert rates["false mean hits"] < 9
    assert rates["false shape hits"] < 15
    assert rates["shifts found"] > 90


def test_controls_that_match_the_library_stay_the_baseline():
    design = replace(SMALL_DESIGN, controls_per_plate=8, cells_per_well=60)
    assert measure_hit_rates(design, range(20))["took the samples"] <= 10


def test_small_effects_that_replicates_share_select_the_sample_baseline():
    wells, measures, truth = simulate_wells(replace(SMALL_DESIGN, active_fraction=0), 0)
    effects = np.random.default_rng(0).normal(0, 35, len(truth))
    measures.mean[wells.is_sample] += effects[wells.group[wells.is_sample]]
    selection = select_baseline(wells, measures)
    assert selection.baseline == "samples"
    assert selection.calls.is_mean_hit.sum() <= 1


def test_direction_and_min_effect_restrict_the_hits():
    wells, measures, truth = simulate_wells(SMALL_DESIGN, 0)
    unrestricted = call_hits(wells, measures, "negative")
    pct_shift, is_shifted = unrestricted.pct_shift, truth == SHIFTED
    assert np.abs(pct_shift[is_shifted]).mean() == pytest.approx(25, abs=3)
    down = call_hits(wells, measures, "negative", direction="down")
    assert (down.is_mean_hit[is_shifted] == (pct_shift[is_shifted] < 0)).all()
    large = call_hits(wells, measures, "negative", min_effect=25)
    assert (large.is_mean_hit == (np.abs(pct_shift) >= 25)).all()
    assert 0 < large.is_mean_hit.sum() < is_shifted.sum()
    assert unrestricted.is_shape_hit.any()
    assert not (down.is_shape_hit | large.is_shape_hit).any()
