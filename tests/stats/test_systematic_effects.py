import numpy as np
import pytest

from hetdb.stats.baselines import ReadoutWells
from hetdb.stats.systematic_effects import remove_systematic_effects

ROW, COLUMN = np.divmod(np.arange(384), 24)
RNG = np.random.default_rng(0)
NOISE = RNG.normal(0, 0.05, 384)
CELL_COUNTS = 200 * RNG.lognormal(0, 0.3, 384)
WELLS = ReadoutWells(0 * ROW, ROW, COLUMN, np.arange(384), ROW < 0, CELL_COUNTS)
HIT_INDICES = [0, 75, 200]
LOG_EFFECTS = {
    "deep corner": -np.exp(-(np.hypot(ROW - 3, COLUMN - 3) ** 2) / 12),
    "edge": 0.2 * ((ROW % 15 == 0) | (COLUMN % 23 == 0)),
    "one column": -0.7 * (COLUMN == 11),
    "gradient": COLUMN / 40,
    "density": 0.5 * np.log(CELL_COUNTS),
}


@pytest.mark.parametrize("name", LOG_EFFECTS)
def test_an_effect_is_removed_and_hits_keep_their_size(name):
    expected = NOISE.copy()
    expected[HIT_INDICES] -= 0.8
    corrected = remove_systematic_effects(WELLS, np.exp(expected + LOG_EFFECTS[name])).values
    errors = np.log(corrected / np.median(corrected)) - expected
    assert errors.std() < 0.025
    assert np.abs(errors[HIT_INDICES]).max() < 0.2


@pytest.mark.parametrize("values", [NOISE, np.exp(NOISE), np.zeros(384), np.full(384, np.nan)])
def test_a_plate_without_effects_is_unchanged(values):
    corrected = remove_systematic_effects(WELLS, values)
    np.testing.assert_array_equal(corrected.values, values)
    assert corrected[1:] == (0, 0)
