"""Verdicts, reviews, settings and displays of a screen with several assays."""

import json

import numpy as np
import pandas as pd
import pytest

from hetdb import InputError, Screen
from hetdb.display.browser.state import PageState
from hetdb.display.browser.views import build_response
from hetdb.display.browser.watcher import SnapshotResult
from hetdb.jobs.browsing import SnapshotSource
from tests.assays.simulation import (
    CELL_COLUMNS,
    WELL_NAMES,
    load_screen,
    simulate_assay,
    simulate_cell_lines,
)


def list_analysed(screen):
    query = "select plate || ' ' || assay as name from analysis_plates natural join plate_readouts"
    return sorted(screen.sql(query)["name"])


def test_a_failed_assay_leaves_the_plates_other_assay_in_the_analyses(cell_lines):
    failed = cell_lines.status().query("status != 'passed'")
    assert failed[["plate", "readout", "assay", "measurement"]].values.tolist() == [
        ["P3", "signal [U2OS]", "U2OS", "signal"]
    ]
    assert list_analysed(cell_lines) == ["P1 HeLa", "P1 U2OS", "P2 HeLa", "P2 U2OS", "P3 HeLa"]
    scores = cell_lines.sql(
        "select distinct assay, measurement from well_scores where plate = 'P3'"
    )
    assert sorted(scores.values.tolist()) == [["HeLa", "cell_count"], ["HeLa", "signal"]]


def test_a_review_covers_one_assay_and_a_rejection_outlasts_the_assays_name(cell_lines, cli):
    with pytest.raises(InputError, match=r'P1 has no assay "A549".*"HeLa", "U2OS"'):
        cell_lines.review("P1", decision="reject", assay="A549", reason="typo")
    cell_lines.review("P3", decision="accept", assay="U2OS", reason="weak but usable")
    result = cli(
        "review", cell_lines.path, "P2", "--assay", "HeLa", "--reject", "--reason", "mould"
    )
    assert "rejected: P2 [HeLa]" in result.out
    assert list_analysed(cell_lines) == ["P1 HeLa", "P1 U2OS", "P2 U2OS", "P3 HeLa", "P3 U2OS"]

    verdicts = cell_lines.validate(assay=["top=A01:B12", "bottom=C01:D12"])
    assert verdicts.query("review == 'rejected'")["readout"].tolist() == ["signal [top]"]


def test_each_assay_has_its_own_settings_and_reference(cell_lines):
    config = {"min_cells": 20, "assays": {"U2OS": {"min_z_prime": 0.99, "reference": ["P2"]}}}
    verdicts = cell_lines.validate(config=config)
    assert set(verdicts.query("status == 'failed'")["assay"]) == {"U2OS"}
    assert cell_lines.sql("from named_references").values.tolist() == [["signal [U2OS]", "P2"]]
    readouts = cell_lines.sql("select assay, min_cells, min_z_prime from readouts order by all")
    assert readouts.values.tolist() == [["HeLa", 20, 0.3], ["U2OS", 20, 0.99]]
    assert "[assays.U2OS]" in cell_lines.config()


def test_wells_in_no_assay_and_an_assay_without_controls_never_pass(cell_lines, caplog):
    verdicts = cell_lines.validate(assay=["whole=A01:B12", "bare=D01:D04"]).query("plate == 'P1'")
    assert dict(zip(verdicts["readout"], verdicts["status"], strict=True)) == {
        "signal": "unchecked",
        "signal [bare]": "unchecked",
        "signal [whole]": "passed",
    }
    assert "in no assay, so neither checked nor analysed: C01, C02" in verdicts["reasons"].iloc[0]
    assert "no controls in the assay bare" in caplog.text
    assert cell_lines.sql("from well_metrics where well = 'C01'").empty
    assert "in no assay" in cell_lines.report().read_text(encoding="utf-8")


def test_the_comparison_gives_ec50_ratios_and_the_effects_of_well_scores(cell_lines):
    hela, u2os = cell_lines.sql(
        "from assay_comparison where treatment = 'active' order by assay_order"
    ).itertuples()
    assert (hela.ratio_to, hela.ec50_ratio, u2os.ratio_to) == ("HeLa", 1, "HeLa")
    assert u2os.ec50_ratio == pytest.approx(u2os.ec50 / hela.ec50)
    assert 7 < u2os.ec50_ratio_low < 10 < u2os.ec50_ratio_high < 14
    assert u2os.ec50_low / hela.ec50_high < u2os.ec50_ratio_low
    expected = cell_lines.sql(
        "select avg(pct_of_control), avg(pct_effect) from well_scores"
        " where readout = 'signal [U2OS]' and treatment = 'active' and dose = 100"
    ).iloc[0]
    assert [u2os.pct_of_control, u2os.pct_effect] == pytest.approx(expected.tolist())
    axes = cell_lines.plot("assay_comparison", treatment="active").axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["HeLa", "U2OS"]


def test_timepoints_keep_their_time_course(tmp_path):
    rng, levels = np.random.default_rng(0), {2: 1000, 10: 2000, 24: 4000}
    cells = pd.concat(
        simulate_assay(rng, plate, WELL_NAMES, level, ec50=1000 / hours, timepoint=hours)
        for plate in ("P1", "P2")
        for hours, level in levels.items()
    )
    screen = load_screen(tmp_path, cells, "time", [*CELL_COLUMNS, "timepoint"], reference="P1")
    assert set(screen.validate()["status"]) == {"passed"}
    medians = screen.sql(
        "select median(median) from well_metrics join assays using (assay)"
        " where role = 'negative' group by assay_order order by assay_order"
    )
    assert medians.iloc[:, 0].tolist() == pytest.approx(list(levels.values()), rel=0.03)
    assert sorted(screen.sql("from named_references")["plate"]) == ["P1 t10", "P1 t2", "P1 t24"]
    axes = screen.plot("assay_comparison", treatment="active").axes[0]
    times, effects = axes.containers[-1][0].get_data()
    assert list(times) == list(levels)
    expected = [100 - 90 * 100 / (100 + 1000 / hours) for hours in levels]
    assert list(effects) == pytest.approx(expected, abs=3)


def test_cell_lines_that_share_controls_have_a_baseline_and_their_own_curves(tmp_path):
    cells = simulate_cell_lines(["P1"])
    cells.loc[cells["cell_line"] == "U2OS", "signal"] /= 1.5
    cells = cells.query("cell_line == 'HeLa' or treatment in ('active', 'inert')")
    screen = load_screen(tmp_path, cells, findings={"hits": True, "dose_response": True})
    assert screen.validate()["readout"].tolist() == ["signal"]
    curves = screen.sql(
        "from dose_response where treatment = 'active' and measure = 'mean' order by context"
    )
    assert curves[["context", "n_doses"]].values.tolist() == [["HeLa", 6], ["U2OS", 6]]
    assert curves["ec50"].tolist() == pytest.approx([0.3, 3], rel=0.3)
    hits = screen.sql("from hits where readout = 'signal' and treatment = 'active' and dose = 100")
    assert len(hits) == 2


def test_a_plugins_rule_on_a_well_fails_only_that_wells_assay(cell_lines, tmp_path):
    (directory := tmp_path / "lab").mkdir()
    (directory / "well_sizes.sql").write_text(
        "select plate, well, max(area) as size from cells where plate = 'P1' group by all"
    )
    rule = {"column": "size", "max_value": 1300}
    expectation = {"type": "expect_column_values_to_be_between", "kwargs": rule}
    suite = {"name": "sizes", "meta": {"table": "well_sizes"}, "expectations": [expectation]}
    (directory / "sizes.json").write_text(json.dumps(suite))
    verdicts = Screen(cell_lines.path, plugins=directory).validate().query("plate == 'P1'")
    assert verdicts[["assay", "status"]].values.tolist() == [["HeLa", "passed"], ["U2OS", "failed"]]


def test_the_browser_shows_a_plates_other_assays(cell_lines):
    result = SnapshotResult("1", SnapshotSource(cell_lines._database).read_snapshot(""))
    views = build_response(result, PageState(), "screen.duckdb")
    assert "P3, U2OS" in views["fragments"]["reasons"]
    assert "P1 C01\\nassay U2OS" in json.dumps(views["drawings"]["maps"])
