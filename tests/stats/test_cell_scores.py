import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hetdb.stats.cell_scores import (
    compare_wells,
    compute_earth_movers_distances,
    compute_l_moments,
    compute_percent_responding,
)
from hetdb.stats.groups import Groups

tied = st.integers(-4, 4).map(float)
samples = st.lists(st.one_of(tied, st.floats(-1e3, 1e3)), min_size=1, max_size=60)


@given(st.lists(samples, min_size=1, max_size=3), samples)
def test_earth_movers_distance_matches_scipy(wells, baseline):
    actual = compute_earth_movers_distances(Groups.from_lists(wells).to_sorted(), np.sort(baseline))
    expected = [stats.wasserstein_distance(well, baseline) for well in wells]
    assert actual == pytest.approx(expected, abs=1e-9)


def test_an_empty_sample_has_no_earth_movers_distance():
    assert np.isnan(compute_earth_movers_distances(Groups.from_lists([[]]), np.ones(3))).all()
    assert np.isnan(compute_earth_movers_distances(Groups.from_lists([[1]]), np.ones(0))).all()


@given(st.lists(st.integers(-99, 99), min_size=4, max_size=80).filter(lambda x: len(set(x)) > 1))
def test_l_moments_match_scipy(cells):
    actual = compute_l_moments(Groups.from_lists([cells]).to_sorted())[:, 0]
    assert actual == pytest.approx(stats.lmoment(cells, [2, 3, 4]), abs=1e-9)


@pytest.mark.parametrize("sign", [1, -1])
def test_cells_respond_in_the_positive_controls_direction(sign):
    baseline, positive = np.arange(10.0), np.arange(20.0, 30)
    wells = Groups.from_lists(
        sign * np.array(cells) for cells in (baseline, positive, [0, 14, 15, 99])
    ).to_sorted()
    actual = compute_percent_responding(wells, np.sort(sign * baseline), np.sort(sign * positive))
    assert actual.tolist() == [0, 100, 50]


def test_identical_controls_define_no_response():
    assert np.isnan(
        compute_percent_responding(Groups.from_lists([[1]]), np.ones(5), np.ones(3))
    ).all()


def test_wells_are_compared_with_the_pooled_baseline_wells():
    rng = np.random.default_rng(0)
    wells = [rng.normal(mean, 1, 200) for mean in (0, 0.1, -3, 1)]
    flags = np.array([[1, 1, 0, 0], [0, 0, 1, 0]], dtype=bool)
    ssmd, ks, emd, _ = compare_wells(Groups.from_lists(wells).to_sorted(), *flags)[:, 2]
    pooled, well = np.concatenate(wells[:2]), wells[2]
    spread = np.hypot(well.std(ddof=1), pooled.std(ddof=1))
    assert ssmd == pytest.approx((well.mean() - pooled.mean()) / spread)
    assert ks == pytest.approx(-stats.ks_2samp(well, pooled).statistic)
    assert emd == pytest.approx(stats.wasserstein_distance(well, pooled))
