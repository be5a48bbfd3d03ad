"""Ordinary habits with export files lose no plate, and add none twice."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import openpyxl
import pandas as pd
import pytest

from hetdb.errors import InputError
from hetdb.loading.loader import remove_plate
from hetdb.store.connection import open_store
from tests.exports import write_cells
from tests.loading.test_loader import con, count_cells_by_plate, fetch_rows, run_load  # noqa: F401

# ruff: noqa: F811


def build_unnamed_cells(seed, decimals=3, wells=("A01", "B02", "C03")):
    """Return cells with no plate column. Only `signal` differs between seeds."""
    signal = np.random.default_rng(seed).normal(500, 90, 40 * len(wells)).round(decimals)
    return pd.DataFrame(
        {
            "well": np.repeat(wells, 40),
            "ObjectNumber": np.tile(np.arange(1, 41), len(wells)),
            "stage_x": np.repeat(np.arange(len(wells)) + 0.25, 40),
            "signal": signal,
        }
    )


def test_plates_that_an_overwritten_export_omits_stay(con, tmp_path, caplog):
    run_load(con, write_cells(tmp_path / "export.csv", ["P1", "P2", "P3"]))
    run_load(con, write_cells(tmp_path / "export.csv", ["P3", "P4"], n=2))
    assert count_cells_by_plate(con) == {"P1": 6, "P2": 6, "P3": 4, "P4": 4}
    details = "it had 6 cells, and has 4 after loading export.csv"
    assert fetch_rows(con, "select plate, event, details from plate_events") == [
        ("P3", "replaced", details)
    ]
    assert f"P3: replaced: {details}" in caplog.text


def test_a_timepoint_that_an_overwritten_export_omits_stays(con, tmp_path):
    for timepoint in (1, 2):
        run_load(con, write_cells(tmp_path / "export.csv", Timepoint=timepoint, n=timepoint + 1))
    assert count_cells_by_plate(con) == {"P1": 4, "P1 t2": 6}


def test_an_export_that_is_cut_to_its_header_deletes_nothing(con, tmp_path):
    path = write_cells(tmp_path / "a.csv")
    run_load(con, path)
    path.write_text("plate,well,signal\n")
    with pytest.raises(InputError, match="held cells"):
        run_load(con, path)
    assert count_cells_by_plate(con) == {"P1": 6}


@pytest.mark.parametrize("decimals", [0, 3])
def test_new_content_under_a_plates_file_name_needs_replace(con, tmp_path, decimals):
    path = tmp_path / "run1.csv"
    first, second = (build_unnamed_cells(seed, decimals) for seed in (1, 2))
    first.to_csv(path, index=False)
    run_load(con, tmp_path)
    second.to_csv(path, index=False)
    with pytest.raises(InputError, match=r"may be another plate\. Use --replace"):
        run_load(con, tmp_path)
    total_query = "select sum(signal) from cells where plate = 'run1'"
    assert fetch_rows(con, total_query) == [(pytest.approx(first.signal.sum()),)]
    run_load(con, tmp_path, replace=True)
    assert fetch_rows(con, total_query) == [(pytest.approx(second.signal.sum()),)]
    assert fetch_rows(con, "select event from plate_events") == [("replaced",)]
    assert fetch_rows(con, "from load_errors") == []


def test_an_edited_or_completed_export_named_by_its_file_replaces_itself(con, tmp_path):
    cells = build_unnamed_cells(1)
    corrected = cells.assign(signal=cells.signal + (cells.well == "A01"))
    for version in (cells[:25], cells, cells[::-1], corrected, corrected.assign(area=1.5)):
        version.to_csv(tmp_path / "run1.csv", index=False)
        assert run_load(con, tmp_path).plates == ["run1"]
        assert count_cells_by_plate(con) == {"run1": len(version)}


def test_a_renamed_file_adds_nothing_and_later_edits_reach_its_plate(con, tmp_path):
    cells = build_unnamed_cells(1)
    cells[:80].to_csv(path := tmp_path / "run1.csv", index=False)
    run_load(con, tmp_path)
    for name in ("run1_done.csv", "run1_final.csv"):
        path = path.rename(tmp_path / name)
        assert run_load(con, tmp_path).plates == []
    cells.to_csv(path, index=False)
    run_load(con, tmp_path)
    assert count_cells_by_plate(con) == {"run1": 120}


def test_a_renamed_directory_adds_nothing_and_new_wells_join_its_plate(con, tmp_path):
    def write_well(directory, well):
        directory.mkdir(exist_ok=True)
        cells = build_unnamed_cells(ord(well[0]), wells=[well]).drop(columns="well")
        cells.to_csv(directory / f"{well}.csv", index=False)

    for well in ("A01", "B02"):
        write_well(tmp_path / "run1", well)
    run_load(con, tmp_path)
    (tmp_path / "run1").rename(tmp_path / "run1_done")
    assert run_load(con, tmp_path).plates == []
    write_well(tmp_path / "run1_done", "C03")
    run_load(con, tmp_path)
    assert count_cells_by_plate(con) == {"run1": 120}


def test_a_removed_plate_stays_out_when_its_file_is_touched_renamed_or_read_again(con, tmp_path):
    build_unnamed_cells(1).to_csv(path := tmp_path / "run1.csv", index=False)
    write_cells(tmp_path / "other.csv")
    run_load(con, tmp_path)
    remove_plate(con, "run1")
    run_load(con, tmp_path)
    path.touch()
    run_load(con, tmp_path)
    path = path.rename(tmp_path / "run1_done.csv")
    run_load(con, tmp_path)
    run_load(con, tmp_path, loading={"features": ["signal"]})
    assert count_cells_by_plate(con) == {"P1": 6}
    run_load(con, path)
    assert count_cells_by_plate(con) == {"P1": 6, "run1": 120}
    events = fetch_rows(con, "select event from plate_events where plate = 'run1'")
    assert events == [("removed",), ("restored",)]


def test_a_removed_plate_returns_whole_when_one_of_its_files_changes(con, tmp_path):
    for well in ("A01", "B02"):
        write_cells(tmp_path / f"{well}.csv", wells=[well])
    run_load(con, tmp_path)
    remove_plate(con, "P1")
    write_cells(tmp_path / "A01.csv", wells=["A01"], n=5)
    run_load(con, tmp_path)
    assert count_cells_by_plate(con) == {"P1": 8}


def test_a_new_export_of_a_removed_plate_loads_without_the_removed_one(con, tmp_path):
    run_load(con, write_cells(tmp_path / "first.csv"))
    remove_plate(con, "P1")
    write_cells(tmp_path / "second.csv", start=50, n=2)
    (tmp_path / "first.csv").touch()
    assert run_load(con, tmp_path).errors == []
    assert count_cells_by_plate(con) == {"P1": 4}


def test_a_hidden_sheet_of_cells_is_loaded(con, tmp_path):
    workbook = openpyxl.Workbook()
    for name, state in (("P1", "visible"), ("P2", "hidden"), ("P3", "veryHidden")):
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = state
        sheet.append(["plate", "well", "signal"])
        for index in range(4):
            sheet.append([name, "A01", index + 0.5])
    workbook.save(tmp_path / "cells.xlsx")
    run_load(con, tmp_path)
    assert count_cells_by_plate(con) == {"P1": 4, "P2": 4, "P3": 4}


def test_rows_in_a_sqlite_write_ahead_log_are_loaded_again(con, tmp_path):
    with closing(sqlite3.connect(tmp_path / "cells.sqlite", autocommit=True)) as writer:
        writer.execute("pragma journal_mode = wal")
        writer.execute("create table cells (plate text, well text, signal real)")
        for count in (3, 6):
            rows = [("P1", "A01", count + index / 8) for index in range(3)]
            writer.executemany("insert into cells values (?, ?, ?)", rows)
            run_load(con, tmp_path)
            assert count_cells_by_plate(con) == {"P1": count}
        assert run_load(con, tmp_path).plates == []


def test_loading_the_databases_own_directory_keeps_its_lock(tmp_path):
    write_cells(tmp_path / "a.csv")
    with open_store(tmp_path / "screen.db", create=True) as screen_con:
        (tmp_path / "link.db").symlink_to(tmp_path / "screen.db")
        run_load(screen_con, tmp_path)
        script = "import duckdb, sys; duckdb.connect(sys.argv[1])"
        second_writer = subprocess.run(
            [sys.executable, "-c", script, tmp_path / "screen.db"], capture_output=True, text=True
        )
    assert "Could not set lock" in second_writer.stderr
