"""A review lapses only when the values that it judged change, and shows in every output."""

import subprocess
import sys

import pytest

import hetdb
from tests.fixtures.write_released import PLUGIN_DIRECTORY
from tests.lab_directory import query_without_hetdb, simulate_cells
from tests.store.test_released_formats import REVIEWS, extract_fixture

FULL_DISK_SCRIPT = """
import resource, sys
from hetdb.cli import main
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
sys.exit(main(["review", sys.argv[1], "P1", "--reject", "--reason", "dry"]))
"""


def test_a_rejection_lasts_until_the_readouts_values_change(lab, cli):
    lab.screen.review("P1", decision="reject", reason="dry", by="ann")
    cells = simulate_cells("P1")
    for frame, options in (
        (cells, {}),
        (cells[::-1].assign(area=1.5), {}),
        (cells, {"features": "signal"}),
    ):
        lab.write_export("P1.csv", frame, lineterminator="\r\n")
        lab.screen.load(lab.exports, **options)
        assert lab.read_status_column("review")["P1"] == "rejected"
    lab.screen.remove("P1")
    lab.write_export("P1.csv", cells)
    lab.screen.run(lab.exports)
    assert lab.query("select plate from internal.analysis_plates order by 1") == [("P2",), ("R",)]

    cells.iloc[0, cells.columns.get_loc("signal")] += 1
    lab.write_export("P1.csv", cells)
    announcement = "review lapsed: it was rejected by ann, but its values have changed"
    assert f"P1: {announcement}" in cli("load", lab.screen.path, lab.exports).err
    assert lab.read_status_column("review")["P1"] is None
    history = cli("history", lab.screen.path, "P1").out
    assert announcement in history
    assert "replaced: it had 1,440 cells, and has 1,440 after loading P1.csv" in history


def test_the_reviews_of_a_released_database_survive_a_reload(tmp_path):
    screen = hetdb.Screen(extract_fixture("screen", tmp_path), plugins=PLUGIN_DIRECTORY)
    cells = query_without_hetdb(screen.path, "select plate, well, caveolin from cells")
    old_fingerprints = query_without_hetdb(screen.path, "select fingerprint from plates")
    lines = ["plate,well,caveolin", *(",".join(map(str, row)) for row in cells), ""]
    (tmp_path / "cells.csv").write_bytes("\r\n".join(lines).encode())
    screen.load(tmp_path / "cells.csv", replace=True)
    new_fingerprints = query_without_hetdb(screen.path, "select fingerprint from plates")
    assert set(old_fingerprints).isdisjoint(new_fingerprints)
    query = "select distinct plate, decision from internal.last_reviews"
    query += " semi join plates on cells_fingerprint = fingerprint order by all"
    assert query_without_hetdb(screen.path, query) == REVIEWS


@pytest.mark.slow
def test_a_review_updates_the_report_and_the_published_file(lab):
    (published,) = lab.screen.publish(lab.root / "published.duckdb")
    lab.screen.config(report=True)
    report = lab.screen.report()
    lab.screen.review("P1", decision="reject", reason="the lid was off", by="ann")
    assert "rejected by ann: the lid was off" in report.read_text(encoding="utf-8")
    query = "select review from plate_status where plate = 'P1'"
    assert query_without_hetdb(published, query) == [("rejected",)]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="no file size limit")
def test_a_failed_checkpoint_is_an_error_and_loses_nothing(lab):
    result = subprocess.run(
        [sys.executable, "-c", FULL_DISK_SCRIPT, lab.screen.path], capture_output=True, text=True
    )
    assert "only in screen.duckdb.wal" in result.stderr
    assert result.returncode == 3
    lab.screen.refresh()
    assert not (lab.root / "screen.duckdb.wal").exists()
    assert lab.read_status_column("review")["P1"] == "rejected"
