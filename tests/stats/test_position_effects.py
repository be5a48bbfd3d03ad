import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hetdb.stats.position_effects import (
    PositionedWells,
    assign_comparison_sets,
    compute_position_effects,
)

ROW, COLUMN = np.divmod(np.arange(384), 24) + np.ones((2, 1), int)
IS_EDGE = (np.isin(ROW, (1, 16)) | np.isin(COLUMN, (1, 24))).astype(int)


def compute_plate_effects(means):
    """Return the effects of plates whose wells are all of one set."""
    plates = len(means)
    plate = np.repeat(np.arange(plates), 384)
    rows, columns, edges = (np.tile(values, plates) for values in (ROW, COLUMN, IS_EDGE))
    wells = PositionedWells(plate, plate, rows, columns, np.ravel(means), np.ravel(means) * 0.2)
    return compute_position_effects(wells, edges, plates)


@given(st.integers(1, 24), st.floats(0.1, 0.7) | st.floats(1.3, 4), st.floats(1e-6, 1e9))
def test_a_column_is_found_with_its_size_in_any_unit(column, factor, unit):
    means = np.random.default_rng(column).normal(1, 0.02, (2, 384)) * unit
    means[1, column == COLUMN] *= factor
    _, lines = compute_plate_effects(means)
    assert lines.line[1] == -column
    assert 1 + lines.effect[1] / 100 == pytest.approx(factor, rel=0.03)
    assert abs(lines.effect[0]) < 3


def test_scattered_hits_rarely_produce_a_significant_effect():
    rng = np.random.default_rng(0)
    means = rng.normal(1, 0.1, (500, 384)) * np.where(rng.random((500, 384)) < 0.05, 0.1, 1)
    for effects in compute_plate_effects(means):
        assert np.mean(np.abs(effects.effect) > effects.noise) < 0.01


def test_a_dose_series_without_replicates_is_in_no_set():
    group = np.array([1, 1, 1, 2, 3, 4, 5, 6, 7])
    treatment = np.array([10, 10, 10, 11, 11, 11, 12, 13, -1])
    sets = assign_comparison_sets(group, treatment, np.full(9, 20))
    assert sets.tolist() == [1, 1, 1, -1, -1, -1, 20, 20, 20]
