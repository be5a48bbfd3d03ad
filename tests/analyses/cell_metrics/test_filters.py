import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hetdb.errors import InputError


def test_filters_flag_percentiles_within_each_plate_and_delete_no_cells(
    stratified_screen, simulated_assay
):
    cells = stratified_screen.sql("from cell_measures order by plate, source_row")
    flags = stratified_screen.sql("from cell_flags order by plate, source_row")
    assert len(flags) == len(simulated_assay[0])
    for name in ("focus", "signal_to_background", "staining"):
        low, high = (cells.groupby("plate")[name].transform("quantile", q) for q in (0.05, 0.95))
        expected = (cells[name] < low) | ((cells[name] > high) & (name == "staining"))
        assert (flags[name] == expected).all()


def test_filter_qc_matches_scipy_and_plate_qc_reads_only_unflagged_cells(stratified_screen):
    cells = stratified_screen.sql(
        "select well, role, caveolin, cell_flags.focus, is_flagged from cells"
        " join cell_flags using (plate, well, source_id, source_row)"
        " join layout using (plate, well)"
        " where plate = 'SIM002'"
    )
    actual = stratified_screen.sql("from filter_qc where plate = 'SIM002'").set_index("filter_name")
    for name, included in {
        "none": cells,
        "focus": cells[~cells.focus],
        "all": cells[~cells.is_flagged],
    }.items():
        positive, negative = (included[included.role == role] for role in ("positive", "negative"))
        a, b = (control.groupby("well").caveolin.mean() for control in (positive, negative))
        assert actual.loc[
            name, ["z_prime", "ks_distance", "ssmd", "n_lost"]
        ].tolist() == pytest.approx(
            [
                1 - 3 * (a.std() + b.std()) / abs(a.mean() - b.mean()),
                stats.ks_2samp(positive.caveolin, negative.caveolin, method="asymp").statistic,
                (a.mean() - b.mean()) / np.hypot(a.std(), b.std()),
                len(cells) - len(included),
            ]
        )
    plate_qc = stratified_screen.sql(
        "from plate_qc join plate_constants using (plate) where plate = 'SIM002'"
    )
    assert plate_qc.z_prime[0] == pytest.approx(actual.z_prime["all"])
    assert plate_qc.signal_median[0] == pytest.approx(negative.caveolin.median())
    well_filters = stratified_screen.sql(
        "from well_filters where plate = 'SIM002' and filter_name = 'all'"
    )
    assert (
        well_filters.set_index("well").n_lost.to_dict()
        == cells.groupby("well").is_flagged.sum().to_dict()
    )


def test_only_the_focus_filter_increases_z_prime(stratified_screen):
    gains = stratified_screen.sql("from filter_gains").set_index("filter_name")
    assert gains.z_prime["focus"] > gains.baseline_z_prime["focus"] + 0.1
    assert gains.is_gain["focus"] and not gains.is_gain[["staining", "signal_to_background"]].any()
    assert not gains.is_moved.any()


def test_a_condition_can_use_metrics_and_warns_if_treatment_dependent(load_control_wells, cli):
    screen = load_control_wells()
    drop = ["--drop", "dim=caveolin < 600", "--drop", "round=spreading < 0.1 and field != '3'"]
    result = cli("filter", screen.path, "--imaging", "none", *drop, "--apply")
    assert result.status == 0 and "The filters are on" in result.out
    assert "The treatment itself moves dim" in result.err and "moves round" not in result.err
    included = "select count(*) from cells join cell_measures using (source_row, field)"
    included += " where not (caveolin < 600 or spreading < 0.1 and field != '3')"
    cell_count_sql = "select sum(n_cells) from well_metrics"
    assert screen.sql(cell_count_sql).iloc[0, 0] == screen.sql(included).iloc[0, 0] < 16 * 360
    screen.filter(False, drop={"dim": None, "round": None})
    assert screen.sql(cell_count_sql).iloc[0, 0] == 16 * 360


def test_enabling_filters_outdates_the_earlier_verdicts(small):
    with pytest.raises(InputError, match="there is no filter"):
        small.filter(True)
    with pytest.raises(InputError, match="must be true of the cells to leave out"):
        small.filter(drop={"odd": "signal * 2"})
    assert "unchecked" not in set(small.status().status)
    earlier_time = small.status().validated_at.max()
    small.filter(True, drop={"dim": "signal < 100"})
    assert (small.status().validated_at > earlier_time).all()
    small.config({"filters": {"apply": False}})
    assert set(small.status().status) == {"unchecked"}


def test_a_new_plate_changes_no_earlier_flags_or_strata(assay, simulated_assay):
    cells, layout = simulated_assay
    query = "from well_strata where plate < 'SIM004' order by all"
    before = assay.sql(query)
    extra = cells[cells.plate == "SIM003"].assign(plate="SIM004", focus_mean=1.0, area=9.0)
    layout[layout.plate == "SIM003"].assign(plate="SIM004").to_csv(
        assay.path.with_name("4.csv"), index=False
    )
    assay.load(extra, layout=assay.path.with_name("4.csv"))
    result = assay.refresh().set_index("stage").n_plates
    assert result["filter_limits"] == result["well_strata"] == 1
    assert assay.sql(query).equals(before)


def test_a_filter_that_empties_a_treatments_wells_warns(lamin, cli):
    result = cli("filter", lamin.path)  # The available stain is lamin B, which LMNB1 knocks down.
    assert "staining takes most cells from the replicate wells of" in result.err
    assert "LMNB1" in result.err and "no gain beyond chance" in result.out


def test_limits_ignore_excluded_wells_and_a_later_export_can_redefine_a_metric(load_control_wells):
    screen = load_control_wells(
        lambda cells: cells.rename(columns={"staining": "Intensity_MeanIntensity_B"})
    )
    screen.filter(True, imaging="staining", reference="SIM001")
    screen.review("SIM001", exclude=["A01"], reason="bubble", by="me")
    screen.refresh()
    limits = "select low, high from filter_limits where plate = 'SIM001'"
    stain = screen.sql("select Intensity_MeanIntensity_B as b from cells where well != 'A01'").b
    np.testing.assert_allclose(screen.sql(limits).iloc[0], stain.quantile([0.05, 0.95]))
    screen.load(pd.DataFrame({"plate": "SIM009", "well": "A01", "caveolin": [1.0], "staining": 1}))
    screen.refresh()
    assert screen.sql(limits).isna().all(axis=None)
    assert screen.sql("select min(n_cells) from well_metrics where is_usable").iloc[0, 0] == 360
