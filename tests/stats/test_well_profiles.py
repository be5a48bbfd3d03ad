import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hetdb.stats.groups import Groups
from hetdb.stats.positive_controls import compare_positive_controls, summarize_positive_controls
from hetdb.stats.well_profiles import compute_median_deviations, compute_quantiles

VALUES = st.integers(-3, 3).map(float) | st.floats(-1e6, 1e6)


@given(st.lists(st.lists(VALUES, max_size=12), min_size=1, max_size=5))
def test_quantiles_and_median_deviations_match_numpy_and_scipy(lists):
    wells = Groups.from_lists(lists).to_sorted()
    for probability in (0.25, 0.5, 0.75):
        expected = [np.quantile(values, probability) if values else np.nan for values in lists]
        np.testing.assert_allclose(compute_quantiles(wells, probability), expected, atol=1e-9)
    expected = [stats.median_abs_deviation(values) if values else np.nan for values in lists]
    np.testing.assert_allclose(compute_median_deviations(wells), expected, atol=1e-9)


def test_a_control_with_few_wells_has_at_least_the_sd_of_the_negatives():
    negatives = Groups.from_lists([[-1], [0], [1]])
    positives = Groups.from_lists([[12], [-20], [-20], [30], [30], [30], [30]])
    z_primes, distances, differences = compare_positive_controls(
        negatives, positives, np.array([0, 1, 1, 2, 2, 2, 2]), 4
    )
    np.testing.assert_allclose(z_primes, [1 - 6 / 12, 1 - 6 / 20, 1 - 3 / 30, np.nan])
    np.testing.assert_allclose(distances, [1, 1, 1, np.nan])
    np.testing.assert_allclose(differences, [12, -20, 30, np.nan])


def test_a_plate_passes_only_in_the_usual_direction():
    plates = np.array([[0.5, 1, -5], [0.6, 1, -5], [0.9, 1, 5], [np.nan] * 3])[:, :, None]
    summary = summarize_positive_controls(plates, 0.3)
    assert np.concatenate(summary).tolist() == pytest.approx([3, 2, 0.6, 1, -1])
