import math
import warnings

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats

import hetdb

con = hetdb.register(duckdb.connect())


@st.composite
def well_values(draw):
    """Lists of any size, smooth or heavily tied, with NULL, NaN and infinity among the values."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.sampled_from([0, 1, 2, 3, 4, 5, 7, 16, 17, 33, 100, 757, 3000]))
    values = draw(
        st.sampled_from(
            [
                rng.normal(50, 10, n),
                rng.normal(1e6, 1, n),
                rng.lognormal(2, 1.5, n),
                rng.poisson(3, n),
                rng.integers(0, 100, n),
                rng.integers(0, 2, n),
                np.full(n, 0.1),
                np.where(rng.random(n) < 0.7, rng.normal(80, 5, n), rng.normal(-10, 2, n)),
            ]
        )
    )
    nonfinite = draw(st.lists(st.sampled_from([None, math.nan, math.inf, -math.inf]), max_size=3))
    mixed = [*map(float, values), *nonfinite]
    return [mixed[index] for index in rng.permutation(len(mixed))]


def select_finite(values):
    return np.array([x for x in values or [] if x is not None and math.isfinite(x)])


def call_function(function, *arguments):
    placeholders = ", ".join(
        "?::double" if isinstance(a, int | float) else "?::double[]" for a in arguments
    )
    return con.execute(f"select {function}({placeholders})", arguments).fetchall()[0][0]


def approx_or_null(expected):
    is_defined = expected is not None and math.isfinite(expected)
    return pytest.approx(expected, rel=1e-9, abs=1e-9) if is_defined else None


def compute_pairwise_entropy(x, low, high):
    clipped = np.clip(x, np.median(x) - (high - low), np.median(x) + (high - low))
    bins, counts = np.unique(np.floor(64 * (clipped - low) / (high - low)), return_counts=True)
    fractions = counts / len(x)
    return (np.abs(bins[:, None] - bins) / 63 * np.outer(fractions, fractions)).sum() / 2


@given(well_values(), well_values())
@example([1.0, 1.0, 1.0], [1.0])
@example(None, [1.0])
def test_ks_distance_equals_scipy(a, b):
    x, y = select_finite(a), select_finite(b)
    with warnings.catch_warnings(action="ignore"):
        expected = stats.ks_2samp(x, y, method="asymp").statistic if len(x) and len(y) else None
    assert call_function("ks_distance", a, b) == approx_or_null(expected)


@given(well_values())
def test_nnrm_equals_scipy(values):
    x = select_finite(values)
    varies = len(set(x)) > 1
    expected = (
        stats.kstest(x, stats.norm(x.mean(), x.std(ddof=1)).cdf).statistic if varies else None
    )
    assert call_function("nnrm", values) == approx_or_null(expected)


@given(well_values())
def test_pct_outliers_uses_hazen_quartiles_and_strict_fences(values):
    x, expected = select_finite(values), None
    if len(x):
        first, third = np.percentile(x, [25, 75], method="hazen")
        fence_distance = 1.5 * (third - first)
        expected = 100 * np.mean((x < first - fence_distance) | (x > third + fence_distance))
    assert call_function("pct_outliers", values) == approx_or_null(expected)


@given(well_values(), st.sampled_from([(0, 100), (0, 64), (-20, 3.3), (0, 1)]))
def test_quadratic_entropy_equals_the_sum_over_pairs_of_bins(values, span):
    x = select_finite(values)
    expected = compute_pairwise_entropy(x, *span) if len(x) else None
    assert call_function("quadratic_entropy", values, *span) == approx_or_null(expected)


@given(well_values())
def test_heterogeneity_agrees_with_the_single_functions(values):
    x, combined = select_finite(values), call_function("heterogeneity", values, 0, 100)
    assert combined == {
        "qe": call_function("quadratic_entropy", values, 0, 100),
        "nnrm": call_function("nnrm", values),
        "pct_outliers": call_function("pct_outliers", values),
        "n": len(x),
        "mean": approx_or_null(x.mean() if len(x) else None),
        "sd": approx_or_null(x.std(ddof=1) if len(x) > 1 else None),
        "median": approx_or_null(np.median(x) if len(x) else None),
    }


@given(well_values(), well_values())
def test_plate_statistics_equal_numpy(a, b):
    x, y = select_finite(a), select_finite(b)
    ratio = z_prime = ssmd = None
    if len(x) and len(y) and y.mean():
        ratio = x.mean() / y.mean()
    assert call_function("signal_to_background", a, b) == approx_or_null(ratio)
    if len(x) > 1 and len(y) > 1:
        gap, sds = x.mean() - y.mean(), np.array([x.std(ddof=1), y.std(ddof=1)])
        if abs(gap) < 1e-6 * abs(x.mean()) or sds.max() < 1e-9:
            return  # Rounding alone decides these.
        z_prime, ssmd = 1 - 3 * sds.sum() / abs(gap) if gap else None, gap / np.hypot(*sds)
    assert call_function("z_prime", a, b) == approx_or_null(z_prime)
    assert call_function("ssmd", a, b) == approx_or_null(ssmd)


@given(well_values(), well_values())
def test_normalize_to_scales_by_the_controls_median(values, controls):
    x, c = select_finite(values), select_finite(controls)
    scaled = call_function("normalize_to", values, controls, 200)
    if len(x) and len(c) and np.median(c) > 0:
        np.testing.assert_allclose(scaled, x * 200 / np.median(c), rtol=1e-12)
    else:
        assert scaled is None


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("quadratic_entropy([0, 63.5], 0, 64)", 0.25),
        ("quadratic_entropy([1, 2], 5, 5)", None),
        ("quadratic_entropy([1, 2], null, 5)", None),
        ("quadratic_entropy([1000, 1063.5], 0, 64)", 0.25),
        ("nnrm([-1e308, 1e308, 0])", None),
        ("z_prime([1, 3], [2, 2])", None),
        ("z_prime([9, 11], [0, 0])", 1 - 0.3 * math.sqrt(2)),
        ("ssmd([1, 1], [2, 2])", None),
        ("signal_to_background([1], [0])", None),
        ("ks_distance([1, 2], [3, 4])", 1),
    ],
)
def test_analytic_and_undefined_cases_give_their_expected_values(expression, expected):
    assert con.sql(f"select {expression}").fetchall() == [(approx_or_null(expected),)]


def test_a_speck_of_debris_hardly_moves_qe():
    cells = np.random.default_rng(0).normal(50, 2, 500).tolist()
    clean, dirty = (call_function("quadratic_entropy", x, 0, 100) for x in (cells, [*cells, 1e12]))
    assert clean < dirty < clean + 1 / 490


@pytest.mark.parametrize("threads", [1, 4])
def test_groups_across_many_chunks_match_scipy(threads):
    rng = np.random.default_rng(1)
    cells = {"well": rng.permutation(np.repeat(np.arange(5000), 12)), "x": rng.normal(size=60_000)}
    with hetdb.register(duckdb.connect(config={"threads": threads})) as connection:
        connection.register("cells", cells)
        query = (
            "select nnrm(list(x) filter (well % 7 > 0)), ks_distance(list(x), [0, 1])"
            " from cells group by well order by well"
        )
        actual = np.array(connection.sql(query).fetchall(), dtype=float)
    x = cells["x"][np.argsort(cells["well"], kind="stable")].reshape(5000, 12)
    normal = stats.ks_1samp(stats.zscore(x, axis=1, ddof=1), stats.norm.cdf, axis=1, method="asymp")
    expected = np.where(np.arange(5000) % 7, normal.statistic, np.nan)
    np.testing.assert_allclose(actual[:, 0], expected, atol=1e-9)
    against_two = stats.ks_2samp(x[:50], np.array([[0.0, 1.0]]), axis=1).statistic
    np.testing.assert_allclose(actual[:50, 1], against_two, atol=1e-9)


@pytest.mark.parametrize(
    ("query", "get_list_index"),
    [
        ("select ks_distance(list(x), (select x from big where p = 0)) from cells", lambda _: 0),
        ("select ks_distance((select x from big where p = 1), list(x)) from cells", lambda _: 1),
        ("select ks_distance(list(x), $first) from cells", lambda _: 0),
        (
            "select ks_distance(list(cells.x), first(big.x)) from cells join big on p = well % 3",
            lambda well: well % 3,
        ),
    ],
)
def test_many_wells_against_a_few_large_lists_match_scipy(query, get_list_index):
    rng = np.random.default_rng(2)
    x, big = rng.normal(size=(2100, 5)), rng.normal(size=(3, 2500))
    big[2] = np.where(np.arange(2500) % 313, big[0] + 1, big[0])  # Equal at the sampled indices.
    with hetdb.register(duckdb.connect()) as connection:
        connection.register("cells", {"well": np.repeat(np.arange(2100), 5), "x": x.ravel()})
        connection.register("big", pa.table({"p": [0, 1, 2], "x": list(big)}))
        parameters = {"first": big[0].tolist()} if "$" in query else {}
        actual = connection.execute(f"{query} group by well order by well", parameters).fetchall()
    for well in range(0, 2100, 49):
        assert actual[well][0] == approx_or_null(
            stats.ks_2samp(x[well], big[get_list_index(well)]).statistic
        )


def test_ks_distance_also_works_on_a_cursor():
    assert con.cursor().sql("select ks_distance([1, 2], [2, 3])").fetchall() == [(0.5,)]
