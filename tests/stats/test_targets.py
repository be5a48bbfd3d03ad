import numpy as np
import pytest
from scipy import stats

from benchmarks.target_rates import LibraryDesign, measure_target_rates
from hetdb.stats.hits import HitCriteria
from hetdb.stats.replicate_tests import MeasureTest
from hetdb.stats.targets import call_target_hits


def call_targets(*z_by_target):
    z = np.concatenate(z_by_target, dtype=float)
    target = np.repeat(np.arange(len(z_by_target)), [len(values) for values in z_by_target])
    test = MeasureTest(z, z, 2 * stats.norm.sf(np.abs(z)), np.full(len(z), np.nan), np.nan)
    return call_target_hits(target, test, 10 * z, HitCriteria())


def test_the_p_value_is_that_of_the_best_order_statistic_after_the_first():
    ranks = stats.norm.sf([9, 3, 0.5])
    expected = min(stats.beta.cdf(ranks[1], 2, 2), stats.beta.cdf(ranks[2], 3, 1))
    calls = call_targets([-0.5, -9, -3])
    # Bonferroni's correction for two order statistics and two directions.
    assert calls.q == pytest.approx([4 * expected])
    assert (calls.sign[0], calls.score[0], calls.active_count[0]) == (-1, -3, 2)


def test_one_active_reagent_is_a_hit_only_if_the_target_has_no_other():
    calls = call_targets([-20], [-20, 0], [-20, np.nan], [-20, 20], [np.nan, np.nan])
    assert calls.is_hit.tolist() == [True, False, False, False, False]
    assert np.isnan(calls.q).tolist() == [False, False, False, False, True]


def test_off_target_reagents_do_not_raise_the_false_discovery_rate():
    rates = measure_target_rates(LibraryDesign(), range(10))
    assert rates["false, if one reagent made a hit"] > 70
    assert rates["false target hits"] < 8
    assert rates["genes with two working reagents found"] > 80
