"""Filters, strata, the classifier, the profile and the OMI baseline work within each assay."""

import numpy as np
import pandas as pd
import pytest

from tests.assays.simulation import (
    CELL_COLUMNS,
    assert_same_rows,
    load_screen,
    simulate_cell_lines,
)

SHAPE_COLUMNS = ["sphericity", "staining"]
CONFIG = {
    "filters": {"apply": True},
    "strata": {"enabled": True, "compare_filters": True, "metrics": ["area", "spreading"]},
    "classifier": {"enabled": True, "features": ["signal"], "metrics": ["area"]},
    "readouts": {
        "signal": {"expression": "signal"},
        "large": {"expression": "signal", "stratum": "spreading:2/2"},
        "omi": {"expression": "omi_index(signal, area, staining, plate, well)"},
        "call": {"expression": "cell_call"},
    },
}


@pytest.fixture(scope="module")
def screens(tmp_path_factory):
    """A screen of two cell lines that differ in every column, and a screen of the second alone."""
    directory = tmp_path_factory.mktemp("cell-metrics")
    cells = simulate_cell_lines(["P1", "P2"])
    rng, is_second = np.random.default_rng(1), cells["cell_line"] == "U2OS"
    cells["sphericity"] = rng.uniform(0, 0.5, len(cells)) + 0.3 * is_second
    cells["staining"] = rng.normal(100, 10, len(cells)) * (1 + is_second)
    screens = [
        load_screen(directory, rows, name, CELL_COLUMNS + SHAPE_COLUMNS, readout=(), config=CONFIG)
        for name, rows in (("combined", cells), ("separate", cells[is_second]))
    ]
    for screen in screens:
        screen.refresh()
        screen.profile("signal", "area")
    return screens


def test_results_by_readout_equal_those_of_a_separate_database(screens):
    combined, separate = screens
    relations = ["well_metrics", "plate_qc", "filter_qc", "stratum_qc", "metric_ranking"]
    assert_same_rows(combined, "U2OS", separate, relations)


@pytest.mark.parametrize(
    "relation",
    ["filter_limits", "metric_strata", "membership_functions", "feature_ranking", "feature_plates"],
)
def test_results_by_assay_equal_those_of_a_separate_database(screens, relation):
    query = f"select * exclude (assay) from {relation} where assay is not distinct from ?"
    actual, expected = (
        screen.sql(f"{query} order by all", assay)
        for screen, assay in zip(screens, ("U2OS", None), strict=True)
    )
    assert len(expected)
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("view", ["cell_metrics", "cell_strata"])
def test_each_cell_is_scored_against_its_own_assay(screens, view):
    query = f"select plate, well, area, spreading from {view} where well >= 'C' order by all"
    pd.testing.assert_frame_equal(*(screen.sql(query) for screen in screens), rtol=1e-9)


def test_each_assay_has_its_own_classifier(screens):
    rows = screens[0].sql("select assay, roc_area from classifier_qc where model = 'global'")
    assert sorted(rows["assay"]) == ["HeLa", "U2OS"]
    assert rows["roc_area"].min() > 0.99
