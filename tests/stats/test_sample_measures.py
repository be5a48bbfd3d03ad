import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import isotonic_regression

from hetdb.stats.group_statistics import (
    compute_group_medians,
    select_group_low_medians,
    select_group_quantiles,
)
from hetdb.stats.samples.measures import SampleLimits, measure_samples
from hetdb.stats.samples.pooled_variance import estimate_assay_z_prime
from hetdb.stats.samples.series import compute_unimodal_distance
from hetdb.stats.samples.wells import Plates, Wells

ROW, COLUMN = np.divmod(np.arange(384), 24)
IS_SAMPLE = (COLUMN > 1) & (COLUMN < 22)
# The controls look the same when the plate is turned.
IS_NEGATIVE = np.isin(COLUMN, (0, 23))
WELL_NUMBERS = np.arange(384)
SERIES_NUMBERS, DOSES = 2 * ROW + (COLUMN > 11), 3.0 ** ((COLUMN - 2) % 10)
SIGMOID = 1000 - 850 * DOSES / (DOSES + 100)


def measure_plates(
    *levels, treatments=WELL_NUMBERS, contexts=0, doses=np.nan, cell_counts=100, cell_cvs=0.3
):
    """Measure a plate for each of the samples' `levels`, after two inactive comparison plates.

    The negative control is at 1000 and the positive at 100, with 4% noise. The other arguments are
    given for each well, or for each plate and well.
    """
    shape = len(levels) + 2, 384

    def expand_wells(values, comparison_value):
        values = np.broadcast_to(values, (len(levels), 384))
        return np.append(np.full(2 * 384, comparison_value), values)

    row, column, is_sample, is_negative = (
        np.tile(values, shape[0]) for values in (ROW + 1, COLUMN + 1, IS_SAMPLE, IS_NEGATIVE)
    )
    means = expand_wells([np.broadcast_to(level, 384) for level in levels], 1000.0)
    means = np.select([is_sample, is_negative], [means, 1000], 100)
    means *= np.random.default_rng(0).lognormal(0, 0.04, len(means))
    counts = np.where(is_sample, expand_wells(cell_counts, 100.0), 100)
    means[counts < 30] = np.nan
    wells = Wells(
        np.repeat(np.arange(shape[0]), 384),
        *(row, column, is_sample, is_negative, ~is_sample & ~is_negative),
        *(
            means,
            np.where(is_sample, expand_wells(cell_cvs, 0.3), 0.3) * means,
            counts,
            counts >= 30,
            counts == 0,
        ),
        expand_wells(treatments, -1),
        expand_wells(treatments + 10_000 * contexts, -1),
        expand_wells(doses, np.nan),
    )
    is_comparison = np.arange(shape[0]) < 2
    constants = (np.full(shape[0], value) for value in (True, False, False, -1, 16, 24))
    plates = Plates(np.zeros(shape[0], int), is_comparison, *constants)
    columns = measure_samples(wells, plates, SampleLimits(4, 35, 3, 35, 0.15)).columns
    return {name: list(values[2:]) for name, values in columns.items()}


def draw_levels(active_share, seed=1):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(384) < active_share, rng.uniform(100, 650, 384), 1000)


@given(st.lists(st.floats(-100, 100), min_size=1, max_size=12))
def test_the_unimodal_distance_equals_the_best_pair_of_scipy_isotonic_fits(values):
    def compute_error(part, increasing):
        return (
            np.sum((isotonic_regression(part, increasing=increasing).x - part) ** 2) if part else 0
        )

    squared_error = min(
        compute_error(values[:split], rises) + compute_error(values[split:], not rises)
        for split in range(len(values) + 1)
        for rises in (True, False)
    )
    expected = np.sqrt(squared_error / len(values))
    assert compute_unimodal_distance(values) == pytest.approx(expected, abs=1e-9)


def test_group_medians_ignore_nan_and_empty_groups():
    values, groups = np.array([5, -1, np.nan, 2, 9, 4, np.nan]), np.array([0, 0, 0, 2, 2, 2, 3])
    np.testing.assert_equal(compute_group_medians(values, groups, 4), [2, np.nan, 4, np.nan])
    np.testing.assert_equal(select_group_low_medians(values, groups, 4), [-1, np.nan, 4, np.nan])
    np.testing.assert_equal(select_group_quantiles(values, groups, 4, 0.8), [5, np.nan, 9, np.nan])


def test_skipped_wells_are_a_zigzag_but_bells_and_single_outliers_are_not():
    skipped = np.where((COLUMN % 2 == 0) & (SERIES_NUMBERS < 7), 1100, SIGMOID)
    bell = np.where(DOSES > 2000, 1000, SIGMOID)
    outliers = np.where((COLUMN - 2) % 10 == SERIES_NUMBERS % 10, 0.2, 1) * SIGMOID
    measures = measure_plates(skipped, bell, outliers, treatments=SERIES_NUMBERS, doses=DOSES)
    assert measures["n_series"] == [32] * 3
    assert measures["n_zigzag_series"] == [7, 0, 0]
    assert max(measures["pct_deviant_wells"]) < 10


def test_potent_series_and_combinations_are_explained_by_their_doses():
    potent = 1000 - 850 * DOSES / (DOSES + 1)
    assert measure_plates(potent, treatments=SERIES_NUMBERS, doses=DOSES)["pct_deviant_wells"] == [
        0
    ]
    combined = np.where(ROW % 4, 150, SIGMOID)
    treatments = 2 * (ROW // 4) + (COLUMN > 11)
    measures = measure_plates(combined, treatments=treatments, contexts=ROW % 4, doses=DOSES)
    assert measures["pct_deviant_wells"] == measures["region_difference"] == [0]


def measure_series(*levels, **options):
    return measure_plates(*levels, treatments=SERIES_NUMBERS, doses=DOSES, **options)


def compute_curves(bottom=100, min_ec50=30, max_ec50=1000):
    """Return the levels of series that fall from 1000 to `bottom`, with scattered EC50s."""
    ec50s = np.random.default_rng(2).permutation(np.geomspace(min_ec50, max_ec50, 32))
    return 1000 - (1000 - bottom) * DOSES / (DOSES + ec50s[SERIES_NUMBERS])


def test_a_fault_on_the_highest_doses_of_every_series_is_not_a_response():
    is_high = DOSES > 100
    unstained, stronger = np.where(is_high, 30, compute_curves()), compute_curves(bottom=10)
    assert measure_series(unstained, stronger)["pct_deviant_wells"] == pytest.approx([50, 0], abs=2)
    # The means are plausible, and agree with the replicate's. The cells are too uniform.
    cell_cvs = [np.where(mask, 0.12, 0.3) for mask in (is_high, COLUMN < 12, ROW < 0)]
    measures = measure_series(*[compute_curves()] * 3, cell_cvs=cell_cvs)
    assert measures["pct_deviant_wells"] == pytest.approx([50, 50, 0], abs=2)


def test_series_that_lose_their_response_and_their_spread_at_one_dose_are_not_a_response():
    is_high, curves = DOSES > 100, compute_curves(min_ec50=10, max_ec50=100)
    mixture_cvs = np.where((DOSES > 10) & ~is_high, 0.6, 0.3)
    collapsed = np.where(is_high, 900, curves)
    measures = measure_series(collapsed, curves, cell_cvs=mixture_cvs)
    assert measures["pct_deviant_wells"] == pytest.approx([50, 0], abs=2)


def test_scatter_within_series_is_spread_but_steep_curves_and_bells_are_not():
    noisy = compute_curves() * np.random.default_rng(3).lognormal(0, 0.5, 384)
    steep = np.where(DOSES > 3.0 ** (SERIES_NUMBERS % 8), 100, 1000)
    bell = np.where(DOSES > 2000, 1000, compute_curves())
    noisy_spread, *spreads = measure_series(noisy, steep, bell)["sample_spread"]
    assert max(spreads) < 2 < 3 < noisy_spread


def test_rescaled_series_are_a_faulty_region_but_potent_or_partial_ones_are_not():
    curves, is_edge = compute_curves(), ROW % 15 == 0
    potent = np.where(is_edge, compute_curves(min_ec50=1, max_ec50=2), curves)
    partial = np.where(ROW % 2, curves, compute_curves(bottom=550))
    edge, stripes = np.where(is_edge, 1.5, 1) * curves, np.where(ROW % 2, 1, 0.5) * curves
    measures = measure_series(edge, stripes, potent, partial)
    assert measures["region"][:2] == ["the edge", "every second row from A"]
    assert measures["region_difference"] == pytest.approx([50, -50, 0, 0], abs=10)
    # A second agent may halve whole series.
    treatments = 2 * (ROW // 2) + (COLUMN > 11)
    measures = measure_plates(stripes, treatments=treatments, contexts=ROW % 2, doses=DOSES)
    assert abs(measures["region_difference"][0]) < 10


def test_skipped_wells_are_found_with_only_two_active_doses_left():
    weak = compute_curves(min_ec50=600, max_ec50=900)
    skipped = np.where((COLUMN % 2 == 1) & (SERIES_NUMBERS < 7), 1000, weak)
    assert measure_series(skipped, weak)["n_zigzag_series"] == [7, 0]


def measure_low_counts(gains):
    """Measure plates of 0.12 spots a cell, multiplied by each of `gains`, after four sound ones."""
    gains = np.array([np.ones(384)] * 4 + gains)
    plate_count, is_positive = len(gains), ~IS_SAMPLE & ~IS_NEGATIVE
    spots = np.random.default_rng(0).poisson(
        np.where(is_positive, 2, 0.12)[:, None], (plate_count, 384, 200)
    )
    cells = spots * np.where(IS_SAMPLE, gains, 1)[..., None]
    # Cell counts vary, or the means would be tied.
    cell_counts = 80 + np.arange(384) * 7 % 41
    is_used = np.arange(200) < cell_counts[:, None]
    columns = (
        *(
            np.arange(plate_count)[:, None],
            ROW + 1,
            COLUMN + 1,
            IS_SAMPLE,
            IS_NEGATIVE,
            is_positive,
        ),
        *(cells.mean(axis=2, where=is_used), cells.std(axis=2, where=is_used), 1.0 * cell_counts),
        *(True, False, -1, -1, np.nan),
    )
    wells = Wells._make(np.broadcast_to(column, gains.shape).ravel() for column in columns)
    constants = (np.full(plate_count, value) for value in (True, False, False, 1, 16, 24))
    plates = Plates(np.zeros(plate_count, int), np.arange(plate_count) < 4, *constants)
    columns = measure_samples(wells, plates, SampleLimits(4, 35, 3, 35, 0.15)).columns
    return {name: list(values[4:]) for name, values in columns.items()}


def test_sampling_error_hides_neither_noise_nor_an_edge_in_a_low_count():
    noise = np.random.default_rng(1).lognormal(0, 0.5, 384)
    measures = measure_low_counts([noise, np.where(ROW % 15, 1, 1.5), np.ones(384)])
    assert measures["sample_spread"][2] < 1.5 < 3 < measures["sample_spread"][0]
    assert measures["region_difference"][1:] == pytest.approx([50, 0], abs=12)


def test_a_row_of_one_compound_is_a_faulty_region_only_beyond_the_controls():
    potent, unstained = (np.where(ROW == 4, level, SIGMOID) for level in (100, -200))
    measures = measure_plates(potent, unstained, treatments=ROW, doses=DOSES)
    assert (abs(measures["region_difference"][0]) < 35, measures["region"][1]) == (True, "row E")


def test_actives_need_a_replicate_that_confirms_them():
    actives = draw_levels(0.7)
    share = 100 * np.mean(actives[IS_SAMPLE] < 1000)
    assert measure_plates(actives)["pct_deviant_wells"] == pytest.approx([share], abs=10)
    assert max(measure_plates(actives, actives)["pct_deviant_wells"]) < 2
    assert min(measure_plates(actives, draw_levels(0.7, seed=2))["pct_deviant_wells"]) > 50
    # A ruined third replicate leaves the first two confirmed.
    *confirmed, ruined = measure_plates(actives, actives, 40)["pct_deviant_wells"]
    assert (max(confirmed) < 2, ruined) == (True, 100)


def test_replicates_that_share_a_fault_do_not_confirm_each_other():
    half_unstained = np.where(COLUMN < 12, 40, draw_levels(0.05))
    measures = measure_plates(half_unstained, half_unstained)
    assert min(measures["pct_deviant_wells"]) >= 50
    assert measures["region"] == ["the left half"] * 2


def test_replicates_on_the_plate_confirm_treatments_that_fill_whole_columns():
    levels = np.where(COLUMN < 18, 100 + 170 * (COLUMN % 4), 1000)
    confirmed = measure_plates(levels, treatments=COLUMN)
    assert (confirmed["pct_deviant_wells"], confirmed["region_difference"]) == ([0], [0])
    assert measure_plates(40, treatments=COLUMN)["pct_deviant_wells"] == [100]


def test_of_three_replicates_only_the_turned_one_is_outvoted():
    levels = draw_levels(0.05)
    measures = measure_plates(levels, levels[::-1], levels)
    assert measures["n_opposed_replicates"] == [1, 2, 1]
    assert measures["n_aligned_replicates"] == [1, 0, 1]


def test_opposite_gradients_are_neither_a_rotation_nor_a_faulty_column():
    gradient = 900 + 600 * np.exp(-(COLUMN - 2) / 4)
    measures = measure_plates(gradient, gradient[::-1])
    assert measures["n_opposed_replicates"] == [0, 0]
    assert max(np.abs(measures["region_difference"])) < 35


def test_toxic_doses_and_reproducibly_toxic_wells_are_not_missing_unless_whole_lines_are():
    every_compound = np.where(DOSES > 50, 0, 100)
    measures = measure_plates(
        1000, treatments=SERIES_NUMBERS, doses=DOSES, cell_counts=every_compound
    )
    assert measures["pct_missing_wells"] == [60]
    counts = np.where(ROW > 2, every_compound, 100)
    measures = measure_plates(1000, treatments=SERIES_NUMBERS, doses=DOSES, cell_counts=counts)
    assert measures["pct_missing_wells"] == measures["n_trailing_wells"] == [0]
    toxic = np.where(draw_levels(0.6) < 1000, 5, 100)
    assert measure_plates(1000, cell_counts=toxic)["pct_missing_wells"][0] > 50
    assert measure_plates(1000, 1000, cell_counts=toxic)["pct_missing_wells"] == [0, 0]
    lower_half = np.where(ROW > 7, 0, 100)
    assert measure_plates(1000, 1000, cell_counts=lower_half)["pct_missing_wells"] == [50, 50]


def test_an_assay_z_prime_includes_plates_that_fail_by_chance_but_not_faulty_ones():
    well_counts, is_passing = np.full(4, 8), np.array([True, True, False, False])
    marginal, sound = np.array([0.4, 0.4, -0.2, -9]), np.array([0.8, 0.8, -0.2, -9])
    assert estimate_assay_z_prime(marginal, well_counts, is_passing) == pytest.approx(0.2)
    assert estimate_assay_z_prime(sound, well_counts, is_passing) == pytest.approx(0.8)
