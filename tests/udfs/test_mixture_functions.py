import duckdb
import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

import hetdb
from hetdb.stats.groups import Groups
from hetdb.stats.subpopulations import find_subpopulations


@pytest.fixture(scope="module")
def con():
    with duckdb.connect() as connection:
        hetdb.register(connection)
        yield connection


def evaluate_sql(con, expression, *parameters):
    return con.execute(f"select {expression}", parameters).fetchall()[0][0]


def test_fit_mixture_gives_the_published_acidity_fit(con, data):
    fit = evaluate_sql(
        con, "fit_mixture(list(acidity), 2) from read_csv(?)", f"{data}/classic/acidity.csv"
    )
    assert list(fit) == ["log_likelihood", "aic", "bic", "components"]
    assert fit["log_likelihood"] == pytest.approx(-184.645, abs=5e-4)
    assert [list(part) for part in fit["components"]] == [["weight", "mean", "sd"]] * 2


def test_one_component_is_the_plain_normal_fit_of_the_finite_values(con):
    fit = evaluate_sql(con, "fit_mixture([1, 2, null, 'nan'::double, 6, 'inf'::double], 1)")
    mean, sd = stats.norm.fit([1, 2, 6])
    assert fit["components"] == [pytest.approx({"weight": 1, "mean": mean, "sd": sd})]
    assert fit["log_likelihood"] == pytest.approx(stats.norm.logpdf([1, 2, 6], mean, sd).sum())


def test_k_can_differ_between_rows(con):
    sizes = "len(fit_mixture(range(40), k).components)"
    assert evaluate_sql(con, f"list({sizes} order by k) from unnest([3, 1, null, 2]) t(k)") == [
        1,
        2,
        3,
        None,
    ]


@pytest.mark.parametrize("cells", ["null", "[]", "[null]", "[3]", "[3, 3, 3]"])
def test_nothing_to_fit_gives_null(con, cells):
    assert (
        evaluate_sql(con, f"[fit_mixture({cells}, 1) is null, subpopulations({cells}) is null]")
        == [True] * 2
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("fit_mixture([1, 2], 4)", "1, 2 or 3 components, not 4"),
        ("fit_mixture([1, 2], 1.5)", "not 1.5"),
        ("subpopulations_by([1, 2], 'best', 9)", "bic, aic, aic_margin"),
    ],
)
def test_an_invalid_argument_is_named_in_the_error(con, call, message):
    with pytest.raises(duckdb.Error, match=message):
        evaluate_sql(con, call)


def test_models_stay_aligned_with_their_rows_among_empty_lists(con):
    rng = np.random.default_rng(0)
    wells = [rng.lognormal(3 * rng.integers(0, 1 + n % 3, 60 * (n % 4)), 0.3) for n in range(48)]
    con.register("simulated", pa.table({"row_index": range(48), "cells": wells}))
    models = evaluate_sql(con, "list(subpopulations(cells) order by row_index) from simulated")
    expected = find_subpopulations(Groups.from_lists(wells).to_sorted())
    assert [model["k"] if model else 0 for model in models] == expected.k.tolist()
    for model, means in zip(models, expected.mean, strict=True):
        if model:
            assert [part["mean"] for part in model["components"]] == means[: model["k"]].tolist()
            best = min(model["fits"], key=lambda fit: fit["bic"])
            assert best == {name: model[name] for name in best}


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("mean_lifetime(75, 400, 25, 2500)", 925),
        ("mean_lifetime(0.75, 0.4, 0.25, 2.5)", 0.925),
        ("mean_lifetime(0, 0, 0, 0)", None),
        ("redox_ratio(3, 2)", 1.5),
        ("redox_ratio(3, 0)", None),
        ("omi_index_against(3, 1200, 500, 2, 1000, 1000)", 2.2),
        ("omi_index_against(3, 1200, 500, 0, 1000, 1000)", None),
        ("most_probable(ln(1), ln(3), '-inf'::double)", {"component": 2, "probability": 0.75}),
        ("component_density(3, 'normal', 0.4, 1, 2)", 0.4 * stats.norm.pdf(3, 1, 2)),
        ("component_density(3, 'log-normal', 1, 1, 2)", stats.lognorm.pdf(3, 2, scale=np.e)),
        ("component_density(-3, 'log-normal', 1, 1, 2)", 0),
    ],
)
def test_macros_follow_their_formulas(con, call, expected):
    assert evaluate_sql(con, call) == pytest.approx(expected)
