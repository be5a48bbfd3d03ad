import numpy as np
import pandas as pd
import pytest

from hetdb.stats.groups import Groups
from hetdb.stats.subpopulations import FINDING_LABELS, compute_cutoff, find_subpopulations


def fit_wells(wells, rule="bic"):
    return find_subpopulations(Groups.from_lists(wells).to_sorted(), rule)


def simulate_mixture(*parts):
    rng = np.random.default_rng(1)
    return np.concatenate([rng.normal(mean, sd, cells) for cells, mean, sd in parts])


@pytest.mark.parametrize(
    ("kind", "location", "scale"),
    [("normal", 0, 1), ("normal", 10, 1), ("lognormal", 0, 0.3), ("lognormal", 5, 1)],
)
def test_at_most_two_percent_of_single_populations_are_split(kind, location, scale):
    wells = getattr(np.random.default_rng(0), kind)(location, scale, (600, 200))
    assert np.mean(fit_wells(wells).k > 1) <= 0.02


def test_the_aic_rule_splits_skewed_wells_and_matches_k_aic():
    wells = np.random.default_rng(0).lognormal(0, 0.6, (30, 300))
    default, paper = fit_wells(wells), fit_wells(wells, "aic")
    assert default.is_log_normal.all()
    assert (paper.k > 1).all()
    assert paper.k.tolist() == default.k_aic.tolist() == (paper.normal.aic.argmin(1) + 1).tolist()


def test_the_margin_rule_needs_twenty_points_of_aic():
    wells = [simulate_mixture((cells, 0, 1), (cells, 3.5, 1)) for cells in range(20, 200, 10)]
    models = fit_wells(wells, "aic_margin")
    gain = models.normal.aic[:, 0] - models.normal.aic[:, 1:].min(axis=1)
    assert (models.k > 1).tolist() == (gain > 20).tolist()
    assert set(models.k) == {1, 2}


def test_the_papers_cell_lines_separate_at_its_cut_off():
    assert compute_cutoff(0.85, 0.11, 1.31, 0.13) == pytest.approx(1.06, abs=0.005)
    models = fit_wells([simulate_mixture((4000, 0.85, 0.11), (4000, 1.31, 0.13))])
    assert models.cutoff[0] == models.cutoffs[0, 0] == pytest.approx(1.06, abs=0.01)


def test_log_normal_components_are_reported_on_the_scale_of_the_values():
    values = np.exp(simulate_mixture((3000, 2, 0.5), (1000, 6, 0.5)))
    models = fit_wells([values])
    assert models.is_log_normal[0]
    assert models.mean[0, :2] == pytest.approx([values[:3000].mean(), values[3000:].mean()], 0.01)
    assert models.sd[0, :2] == pytest.approx([values[:3000].std(), values[3000:].std()], 0.06)
    assert models.cutoff[0] == pytest.approx(np.exp(4), 0.1)


def test_the_wh_index_follows_its_formula():
    values = simulate_mixture((300, 0, 1), (100, 50, 2))
    expected = sum(
        (1 - weight * np.log(weight + 1)) * (part.std() + abs(part.mean() - np.median(values)))
        for weight, part in ((0.75, values[:300]), (0.25, values[300:]))
    )
    assert fit_wells([values]).wh_index[0] == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize(
    ("parts", "finding", "populations"),
    [
        ([(400, 0, 1)], "one population", 1),
        ([(40, 0, 1)], "too few cells", 1),
        ([(20, 0, 1), (20, 12, 1)], "distinct", 2),
        ([(900, 0, 1), (300, 0.5, 4)], "overlapping", 1),
        ([(400, 0, 1), (1, 500, 1)], "outliers", 1),
        ([(200, 0, 1), (200, 6, 1), (1, 1e7, 1)], "distinct", 2),
        ([(490, 0, 1), (20, 10, 1), (490, 20, 1)], "distinct", 3),
        ([(4500, 0, 1), (500, 2.6, 1)], "shoulder", 2),
        ([(900, -4, 0.5), (300, 0, 4), (900, 4, 0.5)], "distinct", 2),
    ],
)
def test_each_shape_gets_its_finding(parts, finding, populations):
    models = fit_wells([simulate_mixture(*parts)])
    assert FINDING_LABELS[models.classify_groups(100)[0]] == finding
    assert models.n_populations[0] == populations
    assert np.isfinite(models.cutoff[0]) == (populations > 1)


def test_overlapping_components_get_no_cut_off():
    models = fit_wells([simulate_mixture((900, 0, 1), (300, 0.5, 4))])
    assert models.ashman_d[0, 0] < 2
    assert np.isnan(models.cutoffs[0]).all()


def test_wells_with_nothing_to_fit_have_no_model():
    models = fit_wells([[], [3], [3] * 50, [np.nan, np.inf]])
    assert models.k.tolist() == models.n_populations.tolist() == [0] * 4
    assert np.isnan(models.wh_index).all()


def test_a_binary_well_is_not_classified_as_one_population():
    assert FINDING_LABELS[fit_wells([[0, 1] * 200]).classify_groups(100)[0]] == "too few values"


def test_a_background_subtracted_skewed_population_is_rarely_distinct():
    wells = np.random.default_rng(0).lognormal(0, 0.7, (200, 500)) - 0.5
    assert (
        np.mean(fit_wells(wells).classify_groups(100) == FINDING_LABELS.index("distinct")) <= 0.05
    )


def test_the_cut_off_lies_in_the_valley_and_not_on_a_shoulder():
    models = fit_wells([simulate_mixture((1500, -20, 1), (700, -2.8, 1), (8000, 0, 1))])
    assert (models.k[0], models.n_populations[0]) == (3, 2)
    assert np.isfinite(models.cutoffs[0, :2]).all()
    assert models.cutoff[0] == pytest.approx(-11.4, abs=1)


def test_a_broad_base_under_two_peaks_does_not_pull_the_cutoff_into_one():
    models = fit_wells([simulate_mixture((600, 75.6, 1.4), (1150, 77.1, 4.2), (1250, 84.6, 1.65))])
    assert (models.k[0], models.n_populations[0]) == (3, 2)
    assert models.cutoff[0] == pytest.approx(80, abs=0.8)


def test_the_t_cells_cutoff_agrees_with_the_labs_activation_labels(data):
    cells = pd.read_csv(data / "metabolic/lymphocytes.csv").query("Cell_Type == 'T-Cells'")
    is_high = cells.NADH_a1 > fit_wells([cells.NADH_a1.to_numpy()]).cutoff[0]
    assert (is_high == (cells.Activation == "CD69+")).mean() > 0.92
