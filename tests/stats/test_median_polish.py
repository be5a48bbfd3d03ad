import numpy as np
import pytest
from scipy import stats

from hetdb.stats.median_polish import compute_b_scores, compute_polish_residuals

ROWS, COLUMNS = np.divmod(np.arange(96), 12)


def test_row_and_column_effects_are_removed_and_an_outlier_is_kept():
    values = 5.0 * ROWS + COLUMNS**2
    values[40] += 100
    residuals = compute_polish_residuals(ROWS, COLUMNS, values, np.ones(96, dtype=bool))
    assert residuals == pytest.approx(100 * (np.arange(96) == 40))


def test_b_scores_match_a_plain_polish_of_the_sample_wells():
    values = np.random.default_rng(0).normal(size=96) + ROWS + np.sin(COLUMNS)
    is_sample = (COLUMNS > 0) & (np.arange(96) != 17)
    table = np.where(is_sample, values, np.nan).reshape(8, 12)[:, 1:]
    for _ in range(10):
        table -= np.nanmedian(table, axis=1, keepdims=True)
        table -= np.nanmedian(table, axis=0, keepdims=True)
    residuals = table[np.isfinite(table)]
    scores = compute_b_scores(ROWS * 1.0, COLUMNS * 1.0, values, is_sample)
    expected = residuals / (1.4826 * stats.median_abs_deviation(residuals))
    assert scores[is_sample] == pytest.approx(expected)


def test_a_column_of_controls_keeps_its_effect():
    values = np.random.default_rng(0).normal(size=96) - 50 * (COLUMNS == 0)
    scores = compute_b_scores(ROWS * 1.0, COLUMNS * 1.0, values, COLUMNS > 0)
    assert (scores[COLUMNS == 0] < -30).all()


@pytest.mark.parametrize("is_sample", [ROWS < 2, ROWS < 0])
def test_too_few_samples_give_no_b_scores(is_sample):
    values = np.random.default_rng(0).normal(size=96)
    assert np.isnan(compute_b_scores(ROWS * 1.0, COLUMNS * 1.0, values, is_sample)).all()
