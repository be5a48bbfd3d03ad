"""A column of control labels is used whatever its header, and a run without controls fails."""

import pytest

import hetdb
from tests.screens import simulate_plate

LABELS = {"negative": "Negative Control", "positive": "Positive Control", "sample": "Compound"}


@pytest.mark.parametrize("is_in_map", [False, True])
def test_spelled_out_control_labels_are_used_under_any_header(tmp_path, is_in_map):
    cells = simulate_plate("P1", cells=3)
    expected_roles = dict(zip(cells.well, cells.role, strict=True))
    cells = cells.assign(Usage=cells.pop("role").map(LABELS), Mycoplasma="negative")
    screen = hetdb.Screen(tmp_path / "screen.duckdb")
    if is_in_map:
        plate_map = cells[["well", "Usage", "Mycoplasma"]].drop_duplicates()
        plate_map.assign(compound=plate_map.well + "x").to_csv(tmp_path / "map.csv", index=False)
        screen.load(cells[["plate", "well", "signal"]], layout=tmp_path / "map.csv")
    else:
        screen.load(cells)
    assert dict(screen.sql("select well, role from layout").to_numpy().tolist()) == expected_roles


def test_a_run_in_which_no_plate_could_be_checked_is_an_error(tmp_path, cli):
    simulate_plate("P1").drop(columns="role").to_csv(tmp_path / "cells.csv", index=False)
    result = cli("run", tmp_path / "screen.duckdb", tmp_path / "cells.csv", "--readout=signal")
    assert (result.status, "no plate could be checked" in result.err) == (2, True)
