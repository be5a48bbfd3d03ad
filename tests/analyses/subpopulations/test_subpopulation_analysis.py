import shutil

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hetdb
from hetdb.display.plots import style
from hetdb.display.report.subpopulation_sections import build_sections
from hetdb.errors import InputError
from hetdb.store.internal_schema import set_search_path
from tests.screens import load_plates, simulate_plate


def draw_mixture(rng, cells):
    return rng.normal(np.where(np.arange(cells) < 0.3 * cells, 300, 900), 50)


def build_degenerate_wells():
    wells = {"A04": [5.0] * 50, "B04": range(10), "C04": stats.norm.ppf(np.arange(1, 41) / 41)}
    frames = (pd.DataFrame({"well": name, "signal": cells}) for name, cells in wells.items())
    return pd.concat(frames).assign(plate="P1", role="empty")


@pytest.fixture(scope="module")
def fitted_file(tmp_path_factory):
    plates = [simulate_plate(name, cells=200, sample=draw_mixture) for name in ("P1", "P2")]
    plates[0] = pd.concat([plates[0], build_degenerate_wells()])
    plates[1]["signal"] *= 2
    swapped = simulate_plate("P3", cells=200, negative=lambda rng, n: rng.normal(10, 1, n))
    screen = load_plates(tmp_path_factory.mktemp("mixed"), *plates, swapped, reference="P1")
    screen.validate()
    screen.subpopulations()
    return screen.path


@pytest.fixture
def fitted_screen(fitted_file, tmp_path):
    return hetdb.Screen(shutil.copy(fitted_file, tmp_path))


@pytest.fixture
def plain_con(fitted_file):
    """A DuckDB connection without hetdb's Python UDFs."""
    with duckdb.connect(fitted_file, read_only=True) as con:
        yield con


def test_well_components_match_the_simulation_on_the_normalized_scale(plain_con):
    components = plain_con.sql("from well_components where well like '%03' and plate = 'P2'").df()
    medians = components.groupby("component")[["weight", "mean", "sd"]].median()
    np.testing.assert_allclose(medians, [[0.3, 300, 50], [0.7, 900, 50]], rtol=0.07)


def test_treatments_pool_their_wells_without_the_failed_plate(plain_con):
    assert plain_con.sql(
        "select distinct plate from well_subpopulations order by 1"
    ).fetchall() == [
        ("P1",),
        ("P2",),
    ]
    pooled = plain_con.sql("from treatment_subpopulations where finding = 'distinct'").df()
    assert (pooled.n_cells == 200 * pooled.n_wells).all()
    assert pooled.n_wells.sum() == 16
    assert pooled.cutoff.median() == pytest.approx(600, rel=0.05)


def test_every_fit_is_stored_and_the_lowest_bic_is_chosen(plain_con):
    fits = plain_con.sql("from well_fits where well = 'A03' and plate = 'P1'").df()
    assert len(fits) == 6
    assert fits.is_chosen.tolist() == (fits.bic == fits.bic.min()).tolist()


def test_inconclusive_wells_have_a_reason(plain_con):
    query = "select finding, reason from well_subpopulations where well like '%04' order by well"
    assert plain_con.sql(query).fetchall() == [
        (None, "all cells have the same value"),
        (None, "fewer than 30 cells have a value"),
        ("too few cells", "40 cells are too few to rule out a second population"),
    ]


@pytest.mark.parametrize("level", ["well", "treatment"])
def test_each_cell_has_its_posterior_probability(plain_con, level):
    where = "where plate = 'P2' and well = 'B03'"
    cells = plain_con.sql(f"from cell_subpopulations {where}").df()
    keys = "plate, well" if level == "well" else "replicate_group"
    query = f"from layout join {level}_components using ({keys}) {where} order by component"
    components = plain_con.sql(query).df()
    values = cells.value if components.family[0] == "normal" else np.log(cells.value)
    joint = stats.norm.pdf(values.to_numpy()[:, None], components.location, components.scale) * [
        components.weight
    ]
    prefix = "" if level == "well" else "treatment_"
    assert cells[f"{prefix}subpopulation"].tolist() == (joint.argmax(axis=1) + 1).tolist()
    np.testing.assert_allclose(cells[f"{prefix}probability"], joint.max(1) / joint.sum(1), 1e-9)
    assert cells[f"is_above_{prefix}cutoff"].sum() == 140


def test_cells_of_unfitted_wells_have_no_subpopulation(plain_con):
    query = "select count(*), count(subpopulation), count(probability) from cell_subpopulations"
    assert plain_con.sql(f"{query} where well = 'A04'").fetchall() == [(50, 0, 0)]


def test_the_rule_persists_and_refresh_fits_later_plates(fitted_screen, tmp_path):
    fitted_screen.subpopulations(rule="aic", include_failed=True)
    assert "P3" in fitted_screen.subpopulations().plate.to_numpy()
    fitted_screen.load(
        simulate_plate("P4", sample=draw_mixture).drop(columns="role"),
        layout=write_new_plate_map(tmp_path),
    )
    plate_counts = fitted_screen.refresh().set_index("stage").n_plates
    assert plate_counts["well_subpopulations"] == 1
    wells = fitted_screen.sql("from well_subpopulations where plate = 'P4'")
    assert len(wells) == 24
    assert (wells.k == wells.k_aic).all()


def write_new_plate_map(directory):
    simulate_plate("P4")[["plate", "well", "role"]].drop_duplicates().to_csv(
        directory / "P4.csv", index=False
    )
    return directory / "P4.csv"


def test_disabling_the_analysis_deletes_its_rows(fitted_screen):
    fitted_screen.refresh(config={"subpopulations": {"enabled": False}})
    assert fitted_screen.sql("from well_components").empty
    assert fitted_screen.sql("from treatment_subpopulations").empty
    with pytest.raises(InputError, match="Run `hetdb subpopulations`"):
        fitted_screen.plot("subpopulations")


def test_the_command_counts_the_findings(fitted_screen, cli):
    result = cli("subpopulations", fitted_screen.path)
    assert result.status == 0
    assert "16 distinct" in result.out
    assert "1 not fitted (all cells have the same value)" in result.out
    assert "leaving out 1 failed plate" in result.err


@pytest.mark.parametrize("is_published", [False, True])
def test_the_plots_curve_and_histogram_both_have_an_area_of_one(
    fitted_screen, tmp_path, is_published
):
    if is_published:
        fitted_screen.publish(tmp_path / "published.duckdb")
        fitted_screen = hetdb.Screen(tmp_path / "published.duckdb")
    (axes,) = fitted_screen.plot("subpopulations", plate="P2", well="a3").axes
    heights, edges, _ = axes.patches[0].get_data()
    x_values, curve = axes.lines[2].get_data()
    assert heights @ np.diff(edges) == pytest.approx(1, abs=0.02)
    assert np.trapezoid(curve, x_values) == pytest.approx(1, abs=0.02)
    assert axes.lines[3].get_xdata()[0] == pytest.approx(600, rel=0.1)


def test_plotting_a_well_without_a_model_raises_with_the_reason(fitted_screen):
    with pytest.raises(InputError, match="failed plates"):
        fitted_screen.plot("subpopulations", plate="P3")
    with pytest.raises(InputError, match="same value"):
        fitted_screen.plot("subpopulations", plate="P1", well="A04")


def test_the_report_has_a_section_only_if_the_analysis_is_enabled(plain_con, small_file):
    with style.use_plot_style():
        (section,) = build_sections(set_search_path(plain_con), "signal")
    assert ("distinct", 16) in [row[:2] for row in section.blocks[1].rows]
    with duckdb.connect(small_file, read_only=True) as con:
        assert not list(build_sections(set_search_path(con), "signal"))


def test_plan_reports_the_cell_count_or_that_none_is_sufficient(cli):
    options = ("--mean", 0.85, "--sd", 0.12, "--repeats", 50, "--max-cells", 200)
    assert "cells are enough for 80% power" in cli("plan", *options, "--mean", 1.5).out
    assert "200 cells are not enough" in cli("plan", *options, "--mean", 0.9).out
    assert (
        cli("plan", *options).status
        == cli("plan", *options, "--mean", 2, "--power", 80).status
        == 2
    )


def test_plan_draws_each_map_beside_its_table(tmp_path, monkeypatch):
    for name, grid in {
        "DISTANCES": (0, 0.5, 2),
        "EXTENDED_PROPORTIONS": (0, 0.5),
        "CELL_COUNTS": (25, 300),
    }.items():
        monkeypatch.setattr(f"hetdb.analyses.subpopulations.planning_maps.{name}", grid)
    hetdb.Screen.plan([0.85, 1.31], [0.11, 0.13], repeats=20, maps=tmp_path)
    names = {"power", "populations", "separation", "sample_size"}
    assert {path.stem.removeprefix("plan_") for path in tmp_path.glob("*.png")} == names
    sizes = pd.read_csv(tmp_path / "plan_sample_size.csv").set_index(
        ["sd", "distance", "proportion"]
    )
    assert sizes.n_cells[0.05, 2, 0.5] == 25
    assert np.isnan([sizes.n_cells[0.05, 2, 0], sizes.n_cells[0.5, 0.5, 0.5]]).all()
