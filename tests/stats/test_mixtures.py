import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn.mixture import GaussianMixture

from hetdb.stats import simd_math
from hetdb.stats.groups import Groups
from hetdb.stats.mixtures import fit_mixtures


def fit_wells(*wells, **options):
    return fit_mixtures(Groups.from_lists(wells).to_sorted(), **options)


def simulate_mixture(seed):
    rng = np.random.default_rng(seed)
    components = rng.choice(3, rng.integers(60, 600), p=rng.dirichlet([2, 2, 2]))
    return rng.normal(rng.normal(30, 4, 3)[components], rng.uniform(0.5, 1.5, 3)[components])


def compute_log_likelihood(values, weight, mean, sd):
    return np.log(stats.norm.pdf(values[:, None], mean, sd) @ weight).sum()


seeds = st.integers(0, 10**6)


@given(st.floats(-200, 0), st.floats(1e-300, 1e300))
def test_fast_exp_and_log_match_numpy(negative, positive):
    assert simd_math.compute_exp(negative) == pytest.approx(np.exp(negative), rel=1e-13, abs=0)
    assert simd_math.compute_log(positive) == pytest.approx(np.log(positive), rel=1e-14, abs=1e-14)


def test_acidity_reaches_the_published_likelihood(data):
    fits = fit_wells(pd.read_csv(data / "classic/acidity.csv").acidity)
    assert fits.log_likelihood[0, 1] == pytest.approx(-184.645, abs=5e-4)
    assert fits.aic[0, 1] == pytest.approx(2 * 184.645 + 10, abs=1e-3)
    assert fits.bic[0, 1] == pytest.approx(2 * 184.645 + 5 * np.log(155), abs=1e-3)


def test_b_cells_separate_into_resting_and_activated(data):
    cells = pd.read_csv(data / "metabolic/lymphocytes.csv").query("Cell_Type == 'B-Cells'")
    fits = fit_wells(cells.NADH_a1)
    assert fits.weight[0, 1, 1] == pytest.approx(0.387, abs=5e-4)
    assert fits.location[0, 1, :2] == pytest.approx([56.8, 73.7], abs=0.05)


@given(seeds, st.sampled_from([1, 2, 3]))
def test_the_likelihood_is_scipys_at_the_returned_components(seed, k):
    values = simulate_mixture(seed)
    fits = fit_wells(values)
    weight, mean, sd = (parameter[0, k - 1, :k] for parameter in fits[2:])
    assert fits.log_likelihood[0, k - 1] == pytest.approx(
        compute_log_likelihood(values, weight, mean, sd), 1e-9
    )
    assert weight.sum() == pytest.approx(1)
    assert list(mean) == sorted(mean)


@given(seeds, st.sampled_from([1, 2, 3]))
def test_log_normal_likelihoods_are_on_the_original_scale(seed, k):
    values = np.exp(simulate_mixture(seed) / 5)
    fits = fit_wells(values, log_normal=True)
    weight, location, scale = (parameter[0, k - 1, :k] for parameter in fits[2:])
    density = stats.lognorm.pdf(values[:, None], scale, scale=np.exp(location)) @ weight
    assert fits.log_likelihood[0, k - 1] == pytest.approx(np.log(density).sum(), 1e-9)


def test_scipy_cannot_improve_a_fit_of_overlapping_components():
    rng = np.random.default_rng(3)
    values = np.append(rng.normal(0, 1, 1400), rng.normal(1.8, 1.3, 600))
    fits = fit_wells(values)
    weight, mean, sd = (parameter[0, 1, :2] for parameter in fits[2:])
    optimum = optimize.minimize(
        lambda x: -compute_log_likelihood(values, [x[0], 1 - x[0]], x[1:3], x[3:]),
        [weight[0], *mean, *sd],
        method="Nelder-Mead",
    )
    assert -optimum.fun < fits.log_likelihood[0, 1] + 1e-6


def test_fits_are_as_likely_as_scikit_learns():
    wells = [simulate_mixture(seed) for seed in range(40)]
    expected = [
        [
            GaussianMixture(k, random_state=0).fit(x[:, None]).score(x[:, None]) * len(x)
            for k in (2, 3)
        ]
        for x in wells
    ]
    assert np.mean(fit_wells(*wells).log_likelihood[:, 1:] > np.array(expected) - 0.1) >= 0.97


@given(seeds, st.sampled_from([1e-150, 1e-9, 1e-3, 7.0, 1e12, 1e150]), st.booleans())
def test_fits_do_not_depend_on_the_unit(seed, unit, is_rounded):
    values = simulate_mixture(seed).round(0 if is_rounded else 12)
    fits = fit_wells(values, values * unit)
    np.testing.assert_allclose(fits.weight[1], fits.weight[0], atol=1e-6)
    np.testing.assert_allclose(fits.location[1] / unit, fits.location[0], rtol=1e-6)
    np.testing.assert_allclose(fits.scale[1] / unit, fits.scale[0], rtol=1e-5)


@given(seeds)
def test_a_fit_depends_neither_on_order_nor_on_the_other_wells(seed):
    values = simulate_mixture(seed)
    single, batched = fit_wells(values), fit_wells(simulate_mixture(seed + 1), [], values[::-1])
    for one, other in zip(single, batched, strict=True):
        np.testing.assert_array_equal(one[0], other[2])


@pytest.mark.parametrize(
    ("values", "max_k"),
    [
        ([], 0),
        ([4], 0),
        ([4] * 99, 0),
        ([1, 2], 1),
        ([0, 1] * 99, 1),
        (range(10), 2),
        (range(15), 3),
    ],
)
def test_small_and_constant_wells_get_only_feasible_fits(values, max_k):
    assert np.isfinite(fit_wells(values).log_likelihood[0]).tolist() == [
        k <= max_k for k in (1, 2, 3)
    ]


@given(st.lists(st.floats(-1e100, 1e100) | st.sampled_from([0.0, 1.0, np.nan]), max_size=60))
def test_any_values_give_finite_components_or_none(values):
    for log_normal in (False, True):
        fits = fit_wells(values, log_normal=log_normal)
        for k in np.flatnonzero(~np.isnan(fits.log_likelihood[0])) + 1:
            assert np.isfinite(fits.log_likelihood[0, k - 1])
            assert (fits.scale[0, k - 1, :k] > 0).all()


def test_no_component_collapses_onto_tied_cells():
    rng = np.random.default_rng(0)
    counts = rng.poisson(4, 500)
    clipped = np.minimum(rng.normal(100, 10, 500), 110)
    fits = fit_wells(counts, clipped)
    assert np.nanmin(fits.scale[0]) >= 0.5
    assert np.nanmin(fits.scale[1]) >= 0.04 * clipped.std()


def test_the_minimum_sd_does_not_widen_narrow_distant_populations():
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.normal(0, 1, 300), rng.normal(5000, 2, 300), [1e9]])
    fits = fit_wells(values)
    assert fits.scale[0, 2, :2] == pytest.approx([values[:300].std(), values[300:600].std()], 1e-4)


def test_the_sd_of_a_rare_narrow_population_is_recovered():
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.normal(100, 10, 100), rng.normal(1000, 200, 1900)])
    assert fit_wells(values).scale[0, 1, 0] == pytest.approx(values[:100].std(), 0.01)
