import numpy as np
import pytest

import hetdb
from hetdb.display.plots import style
from hetdb.display.report import finding_sections
from hetdb.store.statements import read_column_types
from tests.screens import load_plates, simulate_plate

RELATIONS = (
    *("well_scores", "treatments", "hit_tests", "hit_baselines", "dose_response"),
    *("shape_classes", "shape_models", "shape_importances", "shape_rules"),
)


def assign_to_all_roles(draw):
    return dict.fromkeys(("negative", "positive", "sample"), draw)


def make_call_sampler(fraction):
    return lambda rng, n: 1.0 * (rng.random(n) < fraction)


SCREENS = {
    "one value": assign_to_all_roles(lambda rng, n: np.full(n, 7.0)),
    "calls": {
        "negative": make_call_sampler(0.02),
        "positive": make_call_sampler(1),
        "sample": make_call_sampler(0.01),
        "wells": 16,
    },
    "around zero": assign_to_all_roles(lambda rng, n: rng.normal(0, 1, n)),
    "no samples": {"sample": None},
    "missing samples": {"sample": lambda rng, n: np.full(n, np.nan)},
    "few cells": {"cells": 3},
}


@pytest.mark.parametrize("name", SCREENS)
def test_a_degenerate_screen_is_analysed_and_reported_with_only_finite_numbers(tmp_path, name):
    plates = (
        simulate_plate(barcode, **{"wells": 4} | SCREENS[name]) for barcode in ("P1", "P2", "P3")
    )
    screen = load_plates(tmp_path, *plates)
    assert screen.findings(include_failed=True).n_rows[0] > 0
    with hetdb.connect(screen.path) as con, style.use_plot_style():
        for relation in RELATIONS:
            doubles = [
                column
                for column, sql_type in read_column_types(con, relation).items()
                if sql_type == "DOUBLE"
            ]
            is_nonfinite = " or ".join(f"not isfinite({column})" for column in doubles)
            assert con.sql(f"from {relation} where {is_nonfinite}").fetchall() == []
        assert next(finding_sections.build_sections(con, "signal")).title == "Hits"
