import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from hetdb.stats.groups import Groups
from hetdb.stats.rank_tests import compute_rank_sum_p, compute_signed_rank_p, run_delong_test

tied = st.lists(st.integers(0, 6), min_size=1, max_size=40).map(lambda x: np.array(x, float))


@given(st.lists(st.tuples(tied, tied), min_size=1, max_size=4))
def test_batched_rank_sum_tests_match_scipy_for_each_pair(pairs):
    pairs += [(b[::-1], a) for a, b in pairs] + [(a + 1, b) for a, b in pairs]
    expected = [
        1 if np.ptp(np.r_[a, b]) == 0 else stats.mannwhitneyu(a, b, method="asymptotic").pvalue
        for a, b in pairs
    ]
    actual = compute_rank_sum_p(*map(Groups.from_lists, zip(*pairs, strict=True)))
    assert actual == pytest.approx(expected, abs=1e-9)


@given(st.lists(tied, min_size=1, max_size=4))
def test_batched_signed_rank_tests_match_scipy_for_each_group(samples):
    groups = [np.append(values - shift, 1) for values in samples for shift in (2, 2.5, 3.5)]
    expected = [stats.wilcoxon(group, method="asymptotic").pvalue for group in groups]
    assert compute_signed_rank_p(Groups.from_lists(groups)) == pytest.approx(expected, abs=1e-9)


def test_rank_sum_p_is_the_normal_approximation_one_if_all_tie_and_nan_if_empty():
    a = Groups.from_lists([[1, 2, 3], [7, 7], [], [1]])
    b = Groups.from_lists([[4, 5, 6, 7], [7], [1], []])
    # U is 0, with mean 6 and variance 3 × 4 × 8 / 12; the continuity correction is 0.5.
    expected = [2 * stats.norm.sf(5.5 / np.sqrt(8)), 1, np.nan, np.nan]
    assert compute_rank_sum_p(a, b) == pytest.approx(expected, nan_ok=True)


def test_signed_rank_p_is_the_normal_approximation_one_if_all_zero_and_nan_if_empty():
    differences = Groups.from_lists([[0, -1, 2, 3], [0, 0], []])
    # The signed ranks sum to 4, with variance 1² + 2² + 3².
    expected = [2 * stats.norm.sf(4 / np.sqrt(14)), 1, np.nan]
    assert compute_signed_rank_p(differences) == pytest.approx(expected, nan_ok=True)


def test_delong_matches_its_definition_over_all_pairs():
    rng = np.random.default_rng(0)
    truth = rng.random(120) < 0.4
    first, second = np.round([[1.5], [0.7]] * truth + rng.normal(size=(2, 120)), 1)
    wins = [np.sign(s[truth][:, None] - s[~truth]) / 2 + 0.5 for s in (first, second)]
    differences = wins[0] - wins[1]
    error = np.hypot(stats.sem(differences.mean(axis=1)), stats.sem(differences.mean(axis=0)))
    areas = roc_auc_score(truth, first), roc_auc_score(truth, second)
    expected = (*areas, error, 2 * stats.norm.sf(abs(differences.mean()) / error))
    assert run_delong_test(truth, first, second) == pytest.approx(expected)


def test_delong_controls_type_one_error_only_when_clustered_by_well():
    rng = np.random.default_rng(1)
    wells = np.repeat(np.arange(24), 60)
    truth = wells % 2 == 0
    unclustered, clustered = [], []
    for _ in range(300):
        scores = truth + rng.normal(0, 0.4, (2, 24))[:, wells] + rng.normal(size=(2, 1440))
        unclustered.append(run_delong_test(truth, *scores).p_value < 0.05)
        clustered.append(run_delong_test(truth, *scores, wells).p_value < 0.05)
    assert np.mean(unclustered) > 0.3
    assert 0.02 < np.mean(clustered) < 0.08


def test_equal_scores_do_not_differ_and_one_well_of_a_class_cannot_be_tested():
    truth, score = [0, 0, 1, 1], [1, 3, 2, 4]
    assert run_delong_test(truth, score, score).p_value == 1
    assert np.isnan(run_delong_test(truth, score, score[::-1], ["a", "b", "c", "c"]).p_value)
