import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import hetdb
from hetdb.errors import InputError
from hetdb.store.cell_views.measure_columns import find_measures


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("rising_sigmoid(x, 10, 30)", [0, 0.05, 0.5, 0.95, 1]),
        ("falling_sigmoid(x, 10, 30)", [1, 0.95, 0.5, 0.05, 0]),
        ("gaussian_membership(x, 10, 30)", [0, 0.05, 1, 0.05, 0]),
        ("convex_membership(x, 10, 30)", [0, 0, 0.25, 1, 1]),
        ("convex_membership(x, 30, 10)", [1, 1, 0.25, 0, 0]),
        ("crisp_membership(x, 10, 30)", [0, 0, 0.5, 1, 1]),
    ],
)
def test_membership_functions_have_their_documented_values_and_propagate_null(call, expected):
    query = f"select {call} from unnest([-1e9, 10, 20, 30, 1e9, null, 'nan'::double]) as t(x)"
    values = [row[0] for row in hetdb.register(duckdb.connect()).sql(query).fetchall()]
    assert values[:5] == pytest.approx(expected, abs=1e-12)
    assert values[5:] == [None, None]


def test_combinations_skip_missing_parts():
    query = "select fuzzy_mean([0.2, null, 0.6]), fuzzy_max([0.2, null, 0.6]), fuzzy_mean([null])"
    assert hetdb.register(duckdb.connect()).sql(query).fetchall() == [(0.4, 0.6, None)]


def test_built_in_metrics_follow_table_one_with_ranges_from_the_reference_controls(
    stratified_screen, simulated_assay
):
    cells, layout = simulated_assay
    is_control = cells.merge(layout).eval("plate == 'SIM001' and role != 'sample'").to_numpy()

    def scale_to_controls(x):
        low, high = x[is_control].quantile([0.05, 0.95])
        return (x - low) / (high - low)

    def apply_rising_sigmoid(x):
        return expit(np.log(19) * (2 * scale_to_controls(x) - 1))

    bell = 0.05 ** ((2 * scale_to_controls(cells.neighbors) - 1) ** 2)
    confluency = (
        1
        - apply_rising_sigmoid(cells.border_to_background)
        + bell
        + apply_rising_sigmoid(cells.area)
    ) / 3
    parts = (cells.area, cells.sphericity, -cells.relative_nuclear_area)
    spreading = sum(scale_to_controls(x).clip(0, 1) ** 2 for x in parts) / 3
    area = cells.groupby("plate").area
    expected = {
        "focus": (apply_rising_sigmoid(cells.focus_mean) + apply_rising_sigmoid(cells.focus_sd))
        / 2,
        "confluency": confluency,
        "spreading": spreading,
        "pc3_phenotype": (apply_rising_sigmoid(spreading) + 1 - apply_rising_sigmoid(confluency))
        / 2,
        "area": (cells.area - area.transform("min")) / area.transform(np.ptp),
    }
    actual = stratified_screen.sql("from cell_metrics order by plate, source_row")
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, atol=1e-9, err_msg=name)


def test_a_fuzzy_metric_defined_in_toml_round_trips_through_the_settings(
    load_control_wells, tmp_path
):
    screen = load_control_wells()
    (tmp_path / "custom.toml").write_text(
        """
        [cell_metrics.measures]
        brightness = "ln(caveolin)"
        [cell_metrics.fuzzy.dying]
        combination = "max"
        parts.area = { shape = "falling_convex", low = 500, high = 1500 }
        parts.brightness = { shape = "convex", low = 7, high = 8 }
        """
    )
    screen.metrics(config=tmp_path / "custom.toml")
    (tmp_path / "printed.toml").write_text(screen.config())
    screen.metrics(config=tmp_path / "printed.toml")
    actual = screen.sql("select area, brightness, dying from cell_measures")
    parts = ((1500 - actual.area) / 1000).clip(0, 1), (actual.brightness - 7).clip(0, 1)
    np.testing.assert_allclose(actual.dying, np.maximum(*parts) ** 2)


def test_fitting_to_scored_cells_recovers_the_functions_that_scored_them(
    load_control_wells, tmp_path
):
    screen = load_control_wells()
    cells = screen.sql("select * from cells where source_row % 50 = 0")
    score = expit(np.log(19) * (cells.focus_mean - 35) / 10)
    score += expit(np.log(19) * (cells.focus_sd - 30) / 4)
    scores = cells[["plate", "source_row"]].assign(Focus=score / 2)
    scores.to_csv(tmp_path / "scores.csv", index=False)
    screen.metrics(fit=tmp_path / "scores.csv")
    actual = screen.sql(
        "select low, high from membership_functions where not is_default order by part"
    )
    np.testing.assert_allclose(actual, [[25, 45], [26, 34]], rtol=1e-3)
    cells[["well"]].assign(focus=1).to_csv(tmp_path / "vague.csv", index=False)
    with pytest.raises(InputError, match="line 2 names 360 cells"):
        screen.metrics(fit=tmp_path / "vague.csv")


def test_invalid_definitions_raise_and_leave_the_settings_unchanged(load_control_wells):
    screen = load_control_wells()
    before = screen.config()
    for section, message in [
        ({"measures": {"area": "Aera"}}, 'Nearest: "area"'),
        ({"fuzzy": {"odd": {"parts": {"elliptic_fit": {}}}}}, "elliptic_fit is not available"),
        ({"fuzzy": {"spreading": {"parts": {"pc3_phenotype": {}}}}}, "a part of itself"),
        ({"fuzzy": {"area": {"parts": {"density": {}}}}}, "is taken"),
        ({"fuzzy": {"focus": {"parts": {"focus_sd": {"low": 1e6}}}}}, "Set both low and high"),
    ]:
        with pytest.raises(InputError, match=message):
            screen.metrics(config={"cell_metrics": section})
        assert screen.config() == before


def evaluate_measures(row, readouts=(), stain=None):
    measures = find_measures(list(row), readouts, stain)
    columns = ", ".join(f"{measure.sql} as {name}" for name, measure in measures.items())
    return duckdb.from_df(pd.DataFrame([row])).project(columns).df().iloc[0].to_dict()


def test_cellprofilers_columns_give_the_measures_of_a_known_ellipse():
    ellipse = {"Area": np.pi * 40 * 20, "MajorAxisLength": 80, "MinorAxisLength": 40}
    row = {f"Cells_AreaShape_{name}": value for name, value in ellipse.items()} | {
        "Cells_AreaShape_Eccentricity": np.sqrt(0.75),
        "Cells_AreaShape_BoundingBoxArea": 1e6,
        "Cells_Neighbors_NumberOfNeighbors_10": 9,
        "Cells_Neighbors_NumberOfNeighbors_Adjacent": 2,
        "Cells_Neighbors_PercentTouching_Adjacent": 30,
        "Cytoplasm_AreaShape_Area": 5,
        "Nuclei_AreaShape_Area": np.pi * 200,
        "Cells_Intensity_MeanIntensity_GFP": 0.7,
        "Cells_Intensity_MeanIntensity_Tubulin": 0.2,
    }
    assert evaluate_measures(row, ["Nuclei_Intensity_MaxIntensity_GFP"]) == pytest.approx(
        {
            "area": np.pi * 800,
            "asymmetry": 0.6,
            "density": np.sqrt(np.pi * 800) / (1 + np.sqrt(500)),
            "border_to_background": 0.7,
            "neighbors": 2,
            "elliptic_fit": 1,
            "relative_nuclear_area": 0.25,
            "staining": 0.2,
        }
    )


def test_harmonys_columns_give_their_measures_and_the_stain_can_be_named():
    row = {
        "Cells - Cell Area [µm²]": 800,
        "Cells - Nucleus Area [µm²]": 200,
        "Cells - Total Spot Area": 3,
        "Cells - Cell Ratio Width to Length": 0.5,
        "Cells - Cell Roundness": 0.9,
        "Cells - Cell Contact Area with Neighbors [%]": 25,
        "Cells - Intensity Cell Alexa 488 Mean": 500,
        "Cells - Intensity Cell Alexa 647 Mean": 900,
        "Cells - Intensity Cell Alexa 647 Contrast": 0.5,
    }
    assert evaluate_measures(row, stain="alexa 647") == pytest.approx(
        {
            "area": 800,
            "asymmetry": 0.6,
            "sphericity": 0.1,
            "border_to_background": 0.75,
            "relative_nuclear_area": 0.25,
            "staining": 900,
            "signal_to_background": 3,
        }
    )


def test_a_real_cellprofiler_export_gives_all_but_focus_and_background(data, tmp_path):
    screen = hetdb.Screen(tmp_path / "real.duckdb")
    screen.load(data / "formats" / "cytominer-sqlite")
    unavailable = screen.metrics().query("not is_available").metric
    assert set(unavailable) == {"focus", "focus_mean", "focus_sd", "signal_to_background"}
    scores = screen.sql(
        "select columns(* exclude (plate, well, field, source_id, source_row)) from cell_metrics"
    )
    assert scores.stack().dropna().between(0, 1).all() and scores.pc3_phenotype.notna().all()
