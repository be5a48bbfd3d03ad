"""Each case of docs/methods.md, on plates small enough to compute the expected values directly."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hetdb.errors import InputError
from tests.screens import get_statuses, load_plates, read_failed_rules, simulate_plate


def make_normal_sampler(mean, sd):
    return lambda rng, n: rng.normal(mean, sd, n)


def make_constant_sampler(value):
    return lambda rng, n: np.full(n, float(value))


def select_role_values(cells, role):
    return cells.loc[cells["role"] == role, "signal"]


def read_notes(screen):
    return " | ".join(screen.sql("select note from screen_notes")["note"])


def load_and_refresh(directory, *plates, **options):
    screen = load_plates(directory, *plates, **options)
    screen.refresh()
    return screen


@pytest.mark.parametrize(
    ("negative", "positive", "method"),
    [
        (make_normal_sampler(1000, 150), make_normal_sampler(100, 20), "ratio"),
        (lambda rng, n: rng.poisson(5, n) * 1.0, make_constant_sampler(0), "none"),
        (lambda rng, n: (rng.random(n) < 0.8) * 1.0, make_constant_sampler(0), "none"),
        (make_normal_sampler(-2, 1), make_normal_sampler(-20, 1), "shift"),
        (make_normal_sampler(1, 1), make_normal_sampler(-20, 1), "shift"),
    ],
)
def test_the_default_normalization_depends_on_the_control_values(
    tmp_path, negative, positive, method
):
    screen = load_and_refresh(tmp_path, simulate_plate("A", negative=negative, positive=positive))
    assert screen.sql("select normalization from reference_constants").squeeze() == method


@pytest.mark.parametrize("method", ["ratio", "shift", "two_point", "none"])
def test_normalization_moves_the_controls_medians(tmp_path, method):
    first, second = (
        simulate_plate("A"),
        simulate_plate(
            "B", negative=make_normal_sampler(2500, 300), positive=make_normal_sampler(400, 40)
        ),
    )
    screen = load_and_refresh(tmp_path, first, second, reference="A", normalization=method)
    high, low = (select_role_values(second, role).median() for role in ("negative", "positive"))
    target_high, target_low = (
        select_role_values(first, role).median() for role in ("negative", "positive")
    )
    expected = {
        "ratio": [target_high, low * target_high / high],
        "shift": [target_high, low + target_high - high],
        "two_point": [target_high, target_low],
        "none": [high, low],
    }[method]
    for source, value in [
        ("normalized_cells", "value"),
        ("cells", "normalize(signal, plate, 'signal')"),
    ]:
        medians = screen.sql(
            f"select median({value}) from {source} join layout using (plate, well)"
            " where plate = 'B' and role != 'sample' group by role order by role"
        )
        assert medians.squeeze().tolist() == pytest.approx(expected)


def test_a_plate_whose_median_is_not_positive_has_no_scale_and_fails(tmp_path):
    dark = simulate_plate(
        "B", negative=make_normal_sampler(-5, 1), positive=make_normal_sampler(-500, 1)
    )
    screen = load_plates(tmp_path, simulate_plate("A"), dark, reference="A")
    verdict = screen.validate().iloc[1]
    assert verdict["status"] == "failed"
    assert "cannot be normalized" in verdict["reasons"]
    wells = screen.sql("from well_metrics where plate = 'B'")
    assert wells[["mean", "qe", "qc_ks"]].isna().all().all()
    assert wells[["raw_mean", "nnrm", "reason"]].notna().all().all()


def test_the_automatic_reference_is_the_central_plate_and_its_neighbours(tmp_path):
    plates = [
        simulate_plate(f"P{i}", negative=make_normal_sampler(1000 + 50 * i, 60 + 25 * i))
        for i in range(7)
    ]
    screen = load_and_refresh(tmp_path, *plates)
    cells = [
        select_role_values(plate_cells, "negative")
        / select_role_values(plate_cells, "negative").median()
        for plate_cells in plates
    ]
    centre = np.argmin([stats.ks_2samp(x, np.concatenate(cells)).statistic for x in cells])
    nearest = np.argsort([stats.ks_2samp(x, cells[centre]).statistic for x in cells], kind="stable")
    selected = screen.sql("select plate from reference_plates order by plate")["plate"].tolist()
    assert selected == sorted(f"P{i}" for i in nearest[:4])


def test_ties_for_the_reference_are_broken_by_name(tmp_path):
    copies = [simulate_plate("X").assign(plate=name) for name in "DBCA"]
    screen = load_and_refresh(tmp_path, *copies)
    assert sorted(screen.sql("select plate from reference_plates")["plate"]) == ["A", "B"]


@pytest.mark.parametrize("noise", [0, 0.1, 0.5])
def test_qc_ks_limits_follow_from_the_reference_wells(tmp_path, noise):
    uneven = simulate_plate(
        "A", cells=400, negative=lambda rng, n: rng.normal(1000 * rng.lognormal(0, noise), 100, n)
    )
    screen = load_and_refresh(tmp_path, uneven)
    wells = screen.sql("select qc_ks from well_metrics where role = 'negative'")["qc_ks"]
    median, margin = wells.median(), 3 * 1.4826 * stats.median_abs_deviation(wells)
    automatic = max(0.2, median + max(0.1, margin / np.sqrt(8)))
    for setting, limit in [("auto", automatic), ("mad", median + margin), (0.33, 0.33)]:
        screen.refresh(max_qc_ks=setting)
        stored = screen.sql("select max_qc_ks, max_well_qc_ks from plate_qc").iloc[0]
        assert stored.tolist() == pytest.approx([limit, median + margin])


def test_qc_ks_in_sql_equals_the_stored_value_and_rejects_unknown_readouts(small):
    wells = small.sql(
        "select any_value(qc_ks) as stored, qc_ks(list(value), 'signal') as computed"
        " from normalized_cells join well_metrics using (plate, well, readout)"
        " where role = 'negative' group by plate, well"
    )
    assert wells["computed"].tolist() == wells["stored"].tolist()
    for call in ("qc_ks([1], 'nope')", "normalize(1, 'P0001', 'nope')"):
        with pytest.raises(InputError, match="no readout named nope"):
            small.sql(f"select {call}")


@pytest.mark.parametrize(("background", "limit"), [(50, 5), (500, 1.5), (-50, None)])
def test_the_signal_to_background_limit_is_one_the_assay_can_reach(tmp_path, background, limit):
    screen = load_plates(
        tmp_path, simulate_plate("A", positive=make_normal_sampler(background, 10))
    )
    assert get_statuses(screen.validate()) == {"A": "passed"}
    rule = screen.sql("select limit_value from qc_results where rule = 'signal_to_background'")
    assert rule["limit_value"].tolist() == pytest.approx([limit] if limit else [], rel=0.02)


def test_a_background_that_varies_around_zero_fails_no_plate(tmp_path):
    plates = [
        simulate_plate(name, positive=make_normal_sampler(mean, 20))
        for name, mean in zip("ABC", (1, 2, -2), strict=True)
    ]
    screen = load_plates(tmp_path, *plates, reference=["A", "B"])
    assert set(screen.validate()["status"]) == {"passed"}
    # Nothing is left of C's background, so it meets even a limit that B fails.
    verdicts = get_statuses(screen.validate(min_signal_to_background=1e6))
    assert (verdicts["B"], verdicts["C"]) == ("failed", "passed")


def test_each_rule_fails_the_plate_that_breaks_it(tmp_path):
    stray = simulate_plate("stray", wells=16, cells=400)
    stray.loc[stray["well"] == "C01", "signal"] /= 10
    screen = load_plates(
        tmp_path,
        simulate_plate("good"),
        simulate_plate("bright_background", positive=make_normal_sampler(400, 20)),
        simulate_plate(
            "reshaped", negative=lambda rng, n: rng.normal(1000, rng.choice([5, 300], n))
        ),
        simulate_plate("reversed", positive=make_normal_sampler(10_000, 200)),
        stray,
        reference="good",
    )
    verdicts = screen.validate().set_index("plate")
    assert read_failed_rules(screen) == {
        "bright_background": {"signal_to_background"},
        "reshaped": {"qc_ks"},
        "reversed": {"direction", "signal_to_background"},
        "stray": {"z_prime"},
    }
    assert verdicts["reasons"]["stray"].endswith("look like the other control: C01")
    result = screen.sql("from qc_results where plate = 'reshaped' and rule = 'qc_ks'").iloc[0]
    assert result["observed"] == verdicts["qc_ks"]["reshaped"] > result["limit_value"] >= 0.2


def test_plates_with_missing_empty_or_constant_controls_never_pass(tmp_path):
    one_well = simulate_plate("one_well")
    one_well.loc[(one_well["role"] == "positive") & (one_well["well"] != "A02"), "signal"] = np.nan
    screen = load_plates(
        tmp_path,
        simulate_plate("good"),
        simulate_plate("no_negative", negative=None),
        simulate_plate("no_positive", positive=None),
        simulate_plate("no_controls", negative=None, positive=None),
        simulate_plate("nan", negative=make_constant_sampler(np.nan)),
        simulate_plate("infinite", positive=make_constant_sampler(np.inf)),
        simulate_plate("huge", negative=lambda rng, n: rng.random(n) * 1.7e308),
        simulate_plate(
            "constant", negative=make_constant_sampler(1000), positive=make_constant_sampler(100)
        ),
        simulate_plate(
            "flat", negative=make_constant_sampler(7), positive=make_constant_sampler(7)
        ),
        simulate_plate("sparse", cells=29),
        one_well,
        reference="good",
    )
    verdicts = screen.validate().set_index("plate")
    assert verdicts.index[verdicts["status"] != "failed"].tolist() == ["good"]
    assert "none of its positive control cells has a value" in verdicts["reasons"]["infinite"]
    assert "control wells are all excluded or have fewer than 30" in verdicts["reasons"]["sparse"]
    assert "Z′ is undefined: a control has only one usable well" in verdicts["reasons"]["one_well"]
    for table in ("well_metrics", "plate_qc", "plate_constants", "qc_results"):
        double_columns = screen.sql(
            f"select * from (describe {table}) where column_type = 'DOUBLE'"
        )
        conditions = " or ".join(f"not isfinite({name})" for name in double_columns["column_name"])
        assert screen.sql(f"from {table} where {conditions}").empty


def test_a_screen_of_one_value_does_not_pass_against_itself(tmp_path):
    screen = load_plates(
        tmp_path, simulate_plate("A", negative=make_constant_sampler(5), positive=None)
    )
    assert get_statuses(screen.validate()) == {"A": "failed"}


def test_a_screen_with_no_usable_well_fails(tmp_path):
    screen = load_plates(tmp_path, simulate_plate("A", cells=5), simulate_plate("B", cells=5))
    assert get_statuses(screen.validate()) == {"A": "failed", "B": "failed"}


def test_perfect_calls_pass(tmp_path):
    screen = load_plates(
        tmp_path,
        simulate_plate("A", negative=make_normal_sampler(1000, 20)),
        readout="signal > 500",
    )
    assert get_statuses(screen.validate()) == {"A": "passed"}


def test_one_kind_of_control_is_checked_on_qc_ks_alone(tmp_path):
    plates = [simulate_plate(name, positive=None) for name in "AB"]
    outlier_plate = simulate_plate("C", positive=None, negative=make_normal_sampler(1000, 10))
    screen = load_plates(tmp_path, *plates, outlier_plate)
    assert get_statuses(screen.validate()) == {"A": "passed", "B": "passed", "C": "failed"}
    assert "checked on QC-KS alone" in read_notes(screen)
    negative, well = (
        select_role_values(outlier_plate, "negative"),
        outlier_plate.loc[outlier_plate["well"] == "A03", "signal"],
    )
    active = screen.sql("select pct_active from well_metrics where plate = 'C' and well = 'A03'")
    assert active.squeeze() == pytest.approx(
        100 * (well > negative.mean() + 3 * negative.std()).mean()
    )


def test_a_screen_without_controls_gets_indices_and_stays_unchecked(tmp_path):
    plates = [simulate_plate(name, negative=None, positive=None) for name in "ABC"]
    screen = load_plates(tmp_path, *plates)
    assert set(screen.validate()["status"]) == {"unchecked"}
    wells = screen.sql("from well_metrics")
    assert wells["pct_active"].isna().all()
    assert wells["qe"].notna().all()
    assert wells["mean"].tolist() == wells["raw_mean"].tolist()
    bottom, percentile_99, top = np.percentile(pd.concat(plates)["signal"], [0.1, 99, 99.9])
    low = min(0, bottom)
    qe_bounds = screen.sql("select qe_low, qe_high from reference_constants").iloc[0].tolist()
    assert qe_bounds == pytest.approx([low, min(top, low + 1.5 * (percentile_99 - low))])


def test_a_long_tail_does_not_extend_the_qe_range(tmp_path):
    cells = simulate_plate("A", sample=lambda rng, n: rng.pareto(0.8, n) * 100)
    high = (
        load_and_refresh(tmp_path, cells).sql("select qe_high from reference_constants").squeeze()
    )
    assert high == pytest.approx(1.5 * np.percentile(cells["signal"], 99))


def test_sparse_wells_keep_their_row_and_are_excluded_from_the_controls(tmp_path):
    cells = simulate_plate("A")
    cells.loc[cells["well"] == "A01", "signal"] = [5e6] * 29 + [np.nan] * 50 + [np.inf]
    screen = load_and_refresh(tmp_path, cells)
    well = screen.sql("from well_metrics where well = 'A01'").iloc[0]
    assert well[["n_cells", "n_missing", "raw_mean"]].tolist() == [29, 51, 5e6]
    assert well[["qe", "nnrm", "pct_outliers", "qc_ks", "heterogeneity"]].isna().all()
    assert well["reason"] == "fewer than 30 cells have a value"
    others = select_role_values(cells[cells["well"] != "A01"], "negative")
    stored = screen.sql("select n_signal_wells, signal_median from plate_qc").iloc[0]
    assert stored.tolist() == pytest.approx([7, others.median()])


def test_distribution_shapes_get_their_heterogeneity_class(tmp_path):
    normal_quantiles = stats.norm.ppf((np.arange(100) + 0.5) / 100)
    shapes = {
        "A01": 500 + 10 * normal_quantiles,
        "A02": 500 + 100 * normal_quantiles,
        "A03": 500
        + 100 * np.round(normal_quantiles / 0.35) * 0.35,  # Past 0.05, but not for 100 cells.
        "A04": np.where(np.arange(100) % 2, 200, 800) + 10 * normal_quantiles,
        "A05": np.where(np.arange(100) < 5, 900, 500) + 5 * normal_quantiles,
        "A06": np.full(100, 500.0),
    }
    cells = pd.DataFrame(shapes).melt(var_name="well", value_name="signal")
    screen = load_and_refresh(tmp_path, cells.assign(plate="P", role="sample"), qe_range=(0, 1000))
    wells = screen.sql("from well_metrics order by well")
    assert wells["heterogeneity"].tolist() == (
        ["homogeneous", "micro", "micro", "macro", "homogeneous", "homogeneous"]
    )
    assert wells["nnrm"][2] > 0.05
    assert wells["has_outliers"].tolist() == [False, False, False, False, True, False]


def test_warnings_do_not_fail_a_plate(tmp_path):
    dim = simulate_plate(
        "dim", negative=make_normal_sampler(250, 37), positive=make_normal_sampler(25, 5)
    )
    wider = simulate_plate("wider", negative=make_normal_sampler(1000, 260), cells=400)
    screen = load_plates(
        tmp_path,
        simulate_plate("A", cells=400),
        dim,
        simulate_plate("few", wells=7),
        wider,
        reference="A",
    )
    assert set(screen.validate()["status"]) == {"passed"}
    warned = read_failed_rules(screen, "warning")
    assert "scale" in warned["dim"]
    assert "control_wells" in warned["few"]
    assert "qc_ks_mad" in warned["wider"]
    assert not warned.get("A", set()) & {"scale", "control_wells", "qc_ks_mad"}


def test_a_note_reports_when_most_plates_differ_from_the_reference(tmp_path):
    outlier_plate = simulate_plate("odd", negative=make_normal_sampler(1000, 10))
    screen = load_and_refresh(
        tmp_path, outlier_plate, simulate_plate("A"), simulate_plate("B"), reference="odd"
    )
    assert "2 of 3 plates fail QC-KS" in read_notes(screen)


def test_only_a_named_reference_plate_may_lack_a_control(tmp_path):
    plates = [
        simulate_plate("A", positive=None),
        simulate_plate("B"),
        simulate_plate("C", positive=None),
    ]
    screen = load_plates(tmp_path, *plates, reference="A")
    assert get_statuses(screen.validate()) == {"A": "passed", "B": "passed", "C": "failed"}


def test_named_plates_without_the_signal_control_are_rejected(tmp_path):
    screen = load_plates(
        tmp_path, simulate_plate("A", negative=None), simulate_plate("B"), reference="A"
    )
    with pytest.raises(InputError, match="negative control is the signal"):
        screen.refresh()


def test_more_failures_than_great_expectations_lists_are_all_recorded(tmp_path):
    plates = pd.concat(
        [simulate_plate("X", wells=2, cells=30).assign(plate=f"P{i}") for i in range(230)]
    )
    screen = load_plates(tmp_path, plates, reference="P0", min_z_prime=1)
    assert (screen.validate()["status"] == "failed").sum() == 230
