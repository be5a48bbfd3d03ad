import numpy as np
import pytest

from benchmarks.cutoff_rates import SINGLE_POPULATIONS, TWO_POPULATIONS, fit_shape
from hetdb.stats.groups import Groups
from hetdb.stats.subpopulations import FINDING_LABELS, find_subpopulations


def get_findings(models):
    return np.array(FINDING_LABELS)[models.classify_groups(100)]


@pytest.mark.parametrize("shape", SINGLE_POPULATIONS)
def test_at_most_three_percent_of_single_populations_get_a_cutoff(shape):
    models = fit_shape(SINGLE_POPULATIONS[shape], 200, 300)
    assert np.isfinite(models.cutoff).mean() <= 0.03
    assert np.isnan(models.cutoffs[models.is_skewed]).all()
    assert (models.n_populations[models.is_skewed] == 1).all()


@pytest.mark.parametrize("shape", TWO_POPULATIONS)
def test_two_populations_keep_their_cutoff(shape):
    assert np.isfinite(fit_shape(TWO_POPULATIONS[shape], 100, 300).cutoff).mean() >= 0.95


@pytest.mark.parametrize("bounds", [(0, None), (None, 30)])
def test_a_clipped_population_is_a_pile_at_a_bound(bounds):
    models = fit_shape(lambda rng, size: rng.normal(15, 15, size).clip(*bounds), 20, 300)
    assert set(get_findings(models)) == {"pile at a bound"}


def test_a_pile_that_a_gap_separates_is_a_population():
    models = fit_shape(
        lambda rng, size: rng.normal(100, 15, size) * (rng.random(size) < 0.6), 20, 300
    )
    assert set(get_findings(models)) == {"distinct"}


def test_findings_do_not_depend_on_the_unit():
    wells = np.random.default_rng(0).negative_binomial(2, 0.3, (40, 300))
    original, scaled = (
        get_findings(find_subpopulations(Groups.from_lists(wells * unit).to_sorted()))
        for unit in (1.0, 1.37e-7)
    )
    assert "skewed" in original
    assert original.tolist() == scaled.tolist()
