import numpy as np
import pytest

from hetdb.analyses.subpopulations import planning_maps as maps
from hetdb.analyses.subpopulations.power_analysis import (
    Populations,
    compare_one_and_two_components,
    compute_power_curve,
)
from hetdb.errors import InputError
from hetdb.stats.groups import Groups
from hetdb.stats.subpopulations import find_subpopulations
from hetdb.udfs.subpopulations import DEFAULT_MIN_CELLS


def find_required_cell_count(*parameters, **options):
    curve = compute_power_curve(Populations.from_parameters(*parameters), repeats=100, **options)
    return curve.n_cells[curve.is_enough].min()


def test_the_planned_number_of_cells_has_the_stated_power_in_fresh_wells():
    cells, rng = int(find_required_cell_count([0, 3.5], [1], [0.7])), np.random.default_rng(99)

    def estimate_power(size):
        wells = rng.normal(3.5 * (rng.random((400, size)) < 0.3))
        return np.mean(find_subpopulations(Groups.from_lists(wells).to_sorted()).k > 1)

    assert estimate_power(cells) > 0.75
    assert estimate_power(cells // 2) < 0.7


def test_rarer_populations_and_higher_power_need_more_cells():
    assert find_required_cell_count([0, 4], [1], [0.8]) < find_required_cell_count(
        [0, 4], [1], [0.98]
    )
    assert find_required_cell_count([0, 4], [1], power=0.5) < find_required_cell_count(
        [0, 4], [1], power=0.95
    )


def test_the_default_cell_count_detects_a_20_percent_subpopulation_at_four_sds():
    assert find_required_cell_count([10, 14], [1], [0.8], power=0.9) <= DEFAULT_MIN_CELLS


def test_indistinguishable_populations_have_no_sufficient_cell_count():
    curve = compute_power_curve(maps.PAPER_ENDPOINTS["fad_tm"], repeats=40, max_cells=333)
    assert not curve.is_enough.any()
    assert curve.n_cells.iloc[-1] == 333


def test_parameters_are_sorted_together_by_mean():
    populations = Populations.from_parameters([5, 1], [0.5, 0.1], [0.3])
    assert (populations.sds.tolist(), populations.proportions.tolist()) == ([0.1, 0.5], [0.7, 0.3])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        (([1], [1]), "2 or 3 populations"),
        (([1, 2], [1, 1, 1]), "--sd once"),
        (([1, 2], [0]), "above 0"),
        (([1, np.nan], [1]), "finite"),
        (([1, 2], [1], [30, 70]), "0.3, not 30"),
        (([1, 2], [1], [1]), "fractions above 0"),
    ],
)
def test_invalid_parameters_raise(parameters, message):
    with pytest.raises(InputError, match=message):
        Populations.from_parameters(*parameters)


def test_the_papers_nadh_lifetimes_are_resolved_and_its_fad_lifetimes_are_not():
    rng = np.random.default_rng(0)
    nadh, fad = (
        compare_one_and_two_components(maps.PAPER_ENDPOINTS[name], 100, 100, rng)
        for name in ("nadh_tm", "fad_tm")
    )
    assert nadh["share_split"] == 1
    assert nadh["mean_error"] < 2
    assert fad["aic_gain"] < 0
    assert fad["proportion_error"] > 10
