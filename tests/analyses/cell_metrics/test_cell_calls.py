import numpy as np
import pytest

import hetdb
from hetdb.analyses.cell_metrics import cell_calls
from hetdb.display.plots import style
from hetdb.display.plots.cell_metrics import PLOTS
from hetdb.display.report.cell_metric_sections import build_sections
from hetdb.errors import InputError
from hetdb.store.database_state import get_database_state

CALLS_SQL = (
    "select source_row, well, votes, cell_call from cell_calls where plate = 'SIM001' order by 1"
)


def test_voting_outperforms_the_global_model_and_calls_are_a_readout(assay):
    scores = assay.classify(
        min_votes=7,
        metrics=[
            "area",
            "asymmetry",
            "density",
            "inner_area",
            "spreading",
            "confluency",
            "neighbors",
        ],
    )
    global_model, majority, *_, unanimous = scores[
        scores.model.isin(["global", "voting"])
    ].itertuples()
    assert majority.is_gain and majority.roc_area > global_model.roc_area + 0.02
    assert unanimous.share_classified < 0.9 and unanimous.specificity > majority.specificity

    calls = assay.sql("from cell_calls")
    assert (calls.cell_call.isna() == calls.votes.between(1, 6)).all()
    call_fractions = assay.sql(
        "select mean from well_metrics where readout = 'call' order by plate, well"
    )
    np.testing.assert_allclose(
        call_fractions["mean"], calls.groupby(["plate", "well"]).cell_call.mean().astype(float)
    )
    # The training wells' stored calls are the held-out ones.
    training_calls = calls[(calls.plate == "SIM001") & calls.well.str[1:].isin(["02", "12"])]
    assert training_calls.cell_call.mean() == pytest.approx(unanimous.sensitivity)

    with hetdb.connect(assay.path, read_only=True) as con, style.use_plot_style():
        titles = [
            section.title
            for readout in ("caveolin", "call")
            for section in build_sections(con, readout)
        ]
        curves = PLOTS["memberships"](con, "call", metric="focus").axes
    assert titles == ["Cell filters", "Strata", "Strata", "Voting classifier"]
    assert [np.all(np.diff(axes.lines[0].get_ydata()) > 0) for axes in curves] == [True, True]

    assay.classify(off=True)
    assert assay.sql("select distinct readout from well_metrics").readout.tolist() == ["caveolin"]
    assert assay.sql("from cell_calls").empty


def test_retraining_is_deterministic_and_follows_the_layout(load_control_wells, tmp_path):
    screen = load_control_wells()
    screen.classify(metrics=["spreading", "area"])
    first_calls = screen.sql(CALLS_SQL)
    cell_calls._classifier_cache.clear()
    screen.refresh(all=True)
    assert screen.sql(CALLS_SQL).equals(first_calls)
    screen.refresh(negative="A02:H02", positive="A01:H01")
    assert np.mean(screen.sql(CALLS_SQL).votes == 2 - first_calls.votes) > 0.9


def test_each_database_caches_one_classifier_until_its_inputs_change(load_control_wells):
    screen = load_control_wells(lambda cells: cells[::4])
    screen.classify(metrics=["area"])
    with hetdb.connect(screen.path) as con:
        state = get_database_state(con)
    _, first = cell_calls._classifier_cache[state][None]
    screen.refresh(all=True)
    assert cell_calls._classifier_cache[state][None][1] is first
    screen.classify(metrics=["spreading"])
    assert cell_calls._classifier_cache[state][None][1].metrics == ["spreading"]


@pytest.mark.parametrize("estimator", ["svm", "neural_network"])
def test_a_label_column_trains_other_estimators_and_is_not_a_feature(
    load_control_wells, cli, estimator
):
    screen = load_control_wells(
        lambda cells: cells[::4].assign(gfp=(cells.texture_1**2 > 1) * 1.0, Row=cells.area)
    )
    result = cli(
        "classify",
        screen.path,
        "--label",
        "gfp",
        "--estimator",
        estimator,
        "--metric",
        "area",
        "--n-strata",
        3,
    )
    assert result.status == 0 and "5 features: caveolin, texture_1" in result.err
    accuracy_sql = (
        "select avg((gfp = cell_call)::int) from cells join cell_calls using (source_row)"
    )
    assert screen.sql(accuracy_sql).iloc[0, 0] > 0.85


def test_a_constant_metric_and_a_one_class_stratum_log_their_fallbacks(load_control_wells, cli):
    screen = load_control_wells(
        lambda cells: cells.assign(
            neighbors=1.0, size=cells.area + 1e4 * cells.well.str.endswith("2")
        )
    )
    screen.config({"cell_metrics": {"measures": {"size": "size"}}})
    result = cli(
        "classify", screen.path, *[f"--metric={metric}" for metric in ("neighbors", "size", "area")]
    )
    assert result.status == 0
    assert (
        "no vote for neighbors" in result.err and "the global model votes in size:1" in result.err
    )
    assert len(screen.sql("from cell_calls where cell_call is not null")) == 16 * 360


def test_invalid_options_raise_and_leave_the_settings_unchanged(load_control_wells):
    screen = load_control_wells()
    before = screen.config()
    for options, message in [
        ({"label": "caveolin"}, "is not just 0 or 1"),
        ({"label": "caveolin < 0"}, "positive cells by the label .* in 0 wells"),
        ({"min_votes": 2}, r"give 5 \(a majority\) to 9"),
        ({"features": "texture"}, 'Nearest: "texture_1"'),
        ({"train_on": "SIM009"}, "is not loaded"),
    ]:
        with pytest.raises(InputError, match=message):
            screen.classify(**options)
        assert screen.config() == before
