import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

import hetdb
from hetdb.analyses.simulated_screen import MECHANISMS, SimulatedScreen
from hetdb.errors import InputError

DOSES = [0.01, 0.1, 1, 10, 100, 1000]


def load_dose_series(tmp_path, *frames, **options):
    """Load wells, given by their true means and their columns of the plate map."""
    wells = pd.concat(frames, ignore_index=True).assign(plate="P1")
    wells["well"] = [f"{'ABCDEFGHIJKLMNOP'[i // 24]}{i % 24 + 1:02}" for i in wells.index]
    cell_counts = wells.pop("cell_count") if "cell_count" in wells else 40
    wells.drop(columns="level").to_csv(tmp_path / "map.csv", index=False)
    cells = wells.loc[wells.index.repeat(cell_counts), ["plate", "well", "level"]]
    cells["signal"] = cells.pop("level") + np.random.default_rng(0).normal(0, 5, len(cells))
    screen = hetdb.Screen(tmp_path / "screen.duckdb")
    screen.load(cells, layout=tmp_path / "map.csv", readout="signal", **options)
    return screen


def build_compound_wells(name, ec50, doses=DOSES, top=100, **columns):
    level = 10 + (top - 10) / (1 + np.array(doses, dtype=float) / ec50)
    map_columns = {
        "role": "sample",
        "treatment": name,
        "dose": doses,
        "level": np.nan_to_num(level),
    }
    return pd.DataFrame(map_columns | columns)


def build_control_wells(level=100, **columns):
    return pd.DataFrame({"role": ["negative"] * 4, "treatment": "DMSO", "level": level} | columns)


def fit_mean_curves(screen, key="treatment"):
    return screen.dose_response().query("measure == 'mean'").set_index(key)


def test_the_sql_function_gives_the_published_ryegrass_fit(data):
    con = duckdb.connect()
    hetdb.register(con)
    query = "select fit_dose_response(list(conc), list(rootl)) from read_csv(?)"
    ((fit,),) = con.execute(query, [str(data / "classic" / "ryegrass.csv")]).fetchall()
    assert list(fit)[:5] == ["bottom", "top", "ec50", "hill", "rss"]
    assert list(fit.values())[:4] == pytest.approx([0.48141, 7.79296, 3.05795, 2.98222], rel=1e-5)
    assert con.sql("select fit_dose_response(null, null).ec50").fetchall() == [(None,)]
    with pytest.raises(duckdb.Error, match="equally long"):
        con.sql("select fit_dose_response([1, 2], [1])").fetchall()


def assert_fit_matches_scipy(screen, guess):
    fit = screen.dose_response().query("measure == 'mean'").iloc[0]
    points = screen.sql("from dose_response_points where dose is not null")

    def evaluate_curve(dose, bottom, top, ec50, hill):
        return bottom + (top - bottom) * dose**hill / (dose**hill + ec50**hill)

    expected, _ = curve_fit(evaluate_curve, points.dose, points["mean"], guess)
    assert fit[["bottom", "top", "ec50", "hill"]].tolist() == pytest.approx(expected, rel=1e-3)
    assert (fit.status, fit.direction) == ("fitted", "up")
    assert pd.isna(fit.v_factor)
    assert fit.reason == "with one well a dose there is no V-factor"


def test_the_pstat3_series_is_fitted_with_one_sample_a_dose(tmp_path, data):
    screen = hetdb.Screen(tmp_path / "stat.duckdb")
    screen.load(
        data / "screens" / "stat-dose" / "pstat3-il10.csv",
        readout="Intensity_MeanIntensity_Alexa",
        well_column="stimulation",
        dose_column="stimulation",
    )
    assert len(screen.treatments()) == 8
    assert_fit_matches_scipy(screen, [17, 40, 20, 1])


def test_the_yeast_series_is_fitted(tmp_path, data):
    screen = hetdb.Screen(tmp_path / "yeast.duckdb")
    layout = data / "layouts" / "fcs-doses.csv"
    screen.load(data / "formats" / "fcs", layout=layout, readout="FITC-A", dose_column="IP")
    screen.refresh()
    assert_fit_matches_scipy(screen, [100, 3000, 0.2, 1])


def test_simulated_potencies_are_recovered_and_inactive_compounds_are_flat(findings_con):
    names, mechanisms, ec50 = (column[:10] for column in SimulatedScreen().simulate_compounds(1))
    fits = findings_con.sql("from dose_response where measure = 'mean'").df().set_index("treatment")
    fits, active = fits.loc[names], np.array(MECHANISMS)[mechanisms] != "inactive"
    assert fits.status.tolist() == np.where(active, "fitted", "flat").tolist()
    np.testing.assert_allclose(fits.ec50[active], ec50[active], rtol=0.25)
    # Sixty dosed wells, and the negative controls of its two plates.
    assert set(fits.n_wells) == {60 + 64}


def test_the_v_factor_and_the_stored_curve_follow_from_the_points(findings_con):
    points = findings_con.sql(
        "select dose, mean, fitted_response(dose, bottom, top, ec50, hill, direction) as fitted,"
        " rss, v_factor from dose_response_points join dose_response using (readout, treatment)"
        " where treatment = 'C00002' and measure = 'mean'"
    ).df()
    by_dose = points.groupby("dose")["mean"]
    assert points.v_factor[0] == pytest.approx(
        1 - 6 * by_dose.std().mean() / np.ptp(by_dose.mean())
    )
    assert ((points["mean"] - points.fitted) ** 2).sum() == pytest.approx(points.rss[0])


def test_unreliable_fits_get_a_status_and_doses_get_positions(tmp_path):
    screen = load_dose_series(
        tmp_path,
        build_control_wells(),
        build_compound_wells("potent", 0.8),
        build_compound_wells("weak", 5000, DOSES * 3, top=100),
        build_compound_wells("flat", 1e12),
        build_compound_wells("two doses", 1, [1, 10]),
        build_compound_wells("no doses", 1, [None]),
    )
    fits = fit_mean_curves(screen)
    assert fits.status.to_dict() == {
        "potent": "fitted",
        "weak": "above_range",
        "flat": "flat",
        "two doses": "too_few_doses",
        "no doses": "too_few_doses",
    }
    assert fits.ec50.dropna().index.tolist() == ["potent"]
    assert "--dose-column" in fits.reason["no doses"]
    positions = screen.sql("from dose_positions order by dose").groupby("treatment").dose_position
    assert positions.get_group("potent").tolist() == ["<<", "<", "~", ">", ">>", ">>"]
    assert positions.get_group("weak").tolist() == ["<<"] * 5 + ["<"]
    assert positions.get_group("flat").isna().all()


def test_a_bell_shaped_response_is_not_called_flat(tmp_path):
    bell = build_compound_wells("bell", 1, DOSES * 2).assign(level=[100, 100, 30, 30, 100, 100] * 2)
    screen = load_dose_series(
        tmp_path, build_control_wells(), bell, build_compound_wells("flat", 1e12, DOSES * 2)
    )
    fits = fit_mean_curves(screen)
    assert fits.status.to_dict() == {"bell": "not_sigmoid", "flat": "flat"}
    assert fits.ec50.isna().all()
    assert screen.plot("dose_response", treatment="bell").axes
    with pytest.raises(InputError):
        screen.plot("dose_distributions", treatment="bell")


def test_each_cell_line_has_a_separate_curve_and_zero_dose(tmp_path):
    screen = load_dose_series(
        tmp_path,
        build_control_wells(100, line="HeLa"),
        build_control_wells(300, line="U2OS"),
        build_compound_wells("drug, salt", 0.5, line="HeLa"),
        build_compound_wells("drug, salt", 20, top=300, line="U2OS"),
        replicate_columns=["line"],
        normalization="none",
    )
    fits = fit_mean_curves(screen, "context")
    assert fits.ec50.to_dict() == pytest.approx({"HeLa": 0.5, "U2OS": 20}, rel=0.15)
    assert set(fits.n_wells) == {10}


def test_doses_in_different_units_are_not_fitted_together(tmp_path):
    screen = hetdb.Screen(tmp_path / "screen.duckdb")
    for name, unit in (("P1", "µM"), ("P2", "µg/ml")):
        wells = pd.DataFrame({"plate": name, "well": [f"A0{n}" for n in range(1, 7)]})
        plate_map, cells = tmp_path / f"{name}.csv", tmp_path / f"{name}.parquet"
        doses = [f"{dose} {unit}" for dose in DOSES]
        wells.assign(treatment="drug", dose=doses).to_csv(plate_map, index=False)
        wells.loc[wells.index.repeat(40)].assign(signal=range(240)).to_parquet(cells, index=False)
        screen.load(cells, layout=plate_map, readout="signal")
    fit = fit_mean_curves(screen).iloc[0]
    assert fit.status == "mixed_units"
    assert pd.isna(fit.rss)


def test_cell_loss_at_the_highest_doses_is_toxic_unless_the_ec50_is_determined(tmp_path):
    screen = load_dose_series(
        tmp_path,
        build_control_wells(cell_count=150),
        build_compound_wells("unusable", 1e12, cell_count=[150] * 4 + [5, 5]),
        build_compound_wells("lysed", 300, cell_count=[150] * 5 + [0]),
        build_compound_wells("depleted", 1e12, cell_count=[150] * 5 + [40]),
        build_compound_wells("potent", 0.3, cell_count=[150] * 5 + [5]),
        build_compound_wells("gap", 1e12, cell_count=[150, 150, 5, 150, 150, 150]),
    )
    fits = fit_mean_curves(screen)
    assert fits.status.to_dict() == dict.fromkeys(["unusable", "lysed", "depleted"], "toxic") | {
        "potent": "fitted",
        "gap": "flat",
    }
    assert fits.ec50.dropna().index.tolist() == ["potent"]
    assert "cells are lost" in fits.reason["potent"]


def test_a_screen_whose_only_response_has_no_ic50_is_reported(tmp_path):
    wells = build_compound_wells("toxic", 5000, cell_count=[150] * 5 + [40])
    screen = load_dose_series(tmp_path, build_control_wells(cell_count=150), wells)
    assert fit_mean_curves(screen).loc["toxic", ["status", "direction"]].tolist() == [
        "toxic",
        "down",
    ]
    assert "1 toxic" in screen.report().read_text(encoding="utf-8")


def test_a_series_without_an_ec50_has_an_area_and_a_maximal_effect(tmp_path):
    screen = load_dose_series(
        tmp_path,
        build_control_wells(),
        build_compound_wells("two doses", 1, [1, 100]).assign(level=[80, 40]),
    )
    fit = fit_mean_curves(screen).loc["two doses"]
    assert fit.status == "too_few_doses"
    assert [fit.auc, fit.max_effect, fit.max_effect_dose] == pytest.approx([-80, -60, 100], abs=3)


def test_a_screen_without_doses_has_no_curves(tmp_path):
    compounds = (build_compound_wells(name, 1, [None] * 2) for name in "ab")
    assert load_dose_series(tmp_path, build_control_wells(), *compounds).dose_response().empty
