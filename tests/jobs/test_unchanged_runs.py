import json
import subprocess
import sys

import duckdb
import pytest

import hetdb
from hetdb.jobs import refresh, unchanged_runs
from hetdb.store.settings import read_settings
from tests.screens import load_plates, simulate_plate

SUITE = {
    "meta": {"table": "plate_qc"},
    "expectations": [
        {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "z_prime"}}
    ],
}
IMPORT_SCRIPT = """
import sys
from hetdb.cli import main
status = main(sys.argv[1:])
print(status, sys.modules.keys() & {"great_expectations", "matplotlib", "pandas", "numba"})
"""


@pytest.fixture
def screen(build_database_once, copy_screen):
    """A validated screen whose plate P2 fails."""

    def build(directory):
        failing_plate = simulate_plate("P2", negative=lambda rng, n: rng.normal(10, 2, n))
        screen = load_plates(
            directory, simulate_plate("P1"), failing_plate, reference="P1", report=False
        )
        screen.validate()
        return screen.path

    return copy_screen(build_database_once("unchanged", build))


def count_validations(screen):
    return len(screen.sql("from validations"))


def is_reusable(screen):
    with screen._database.open_file() as con:
        return refresh.reuse_validation(con, read_settings(con))


def test_unchanged_run_keeps_its_status_and_report_and_publishes_its_time(screen, tmp_path):
    published, report = tmp_path / "bi.duckdb", tmp_path / "report.html"
    screen.publish(published)
    screen.run(report=report)
    validation_count, report_time = count_validations(screen), report.stat().st_mtime_ns

    command = [sys.executable, "-c", IMPORT_SCRIPT, "run", screen.path]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert output.endswith("\n1 set()\n") and "Failed before, and not yet reviewed" in output
    assert count_validations(screen) == validation_count
    assert report.stat().st_mtime_ns == report_time
    with duckdb.connect(published, read_only=True) as con:
        (_, first), (ran_at, second) = con.sql("select ran_at, is_unchanged from runs").fetchall()
        assert (first, second) == (False, True)
        assert con.sql("select published_at from publication").fetchall()[0][0] > ran_at

    report.unlink()
    published.unlink()
    screen.run()
    assert report.exists() and published.exists()
    assert count_validations(screen) == validation_count


def test_failure_is_new_only_once_and_stays_in_the_history(screen):
    assert screen.sql("from plate_status where plate = 'P2'").is_new.tolist() == [True]
    assert screen.run().is_new.tolist() == [False, False]
    assert count_validations(screen) == 1
    assert screen.history().event.tolist() == ["passed", "failed"]


def test_unchanged_run_retries_a_notification(screen, monkeypatch):
    from hetdb.validation import notifications

    causes, sent = ["refused", None], []
    monkeypatch.setattr(
        notifications, "_send_with_timeout", lambda *call: sent.append(call) or causes.pop(0)
    )
    for _ in range(3):
        screen.run(notify="slack")
    assert len(sent) == 2 and count_validations(screen) == 2


@pytest.mark.parametrize(
    "statement",
    [
        "update plate_qc set z_prime = 0 where plate = 'P1'",
        "update plates set acquired_at = '2020-01-01'",
        "insert into internal.excluded_wells values ('P1', 'A03')",
        "create view my_view as from plate_qc",
        "create table my_table (plate varchar)",
    ],
)
def test_change_by_another_client_requires_validation(screen, statement):
    with duckdb.connect(screen.path) as con:
        con.execute(statement)
    assert not is_reusable(screen)


def test_new_code_requires_validation(screen, monkeypatch):
    assert is_reusable(screen)
    monkeypatch.setattr(unchanged_runs, "_hash_installation", lambda: "another release")
    assert not is_reusable(screen)


def test_edited_suite_and_time_dependent_view_require_validation(screen, tmp_path):
    suite_path = tmp_path / "mine.json"
    suite_path.write_text(json.dumps(SUITE))
    screen.run(suite=suite_path)
    assert is_reusable(screen)
    suite_path.write_text(json.dumps(SUITE, indent=1))
    assert not is_reusable(screen)
    screen.sql("create view ages as select plate, now()::timestamp from plates", write=True)
    screen.run()
    assert not is_reusable(screen)


def test_new_plate_and_edited_map_are_validated(tmp_path):
    cells, layout = simulate_plate("P1"), tmp_path / "map.csv"
    (exports := tmp_path / "exports").mkdir()
    cells.drop(columns="role").to_parquet(exports / "P1.parquet")
    cells[["well", "role"]].drop_duplicates().to_csv(layout, index=False)
    screen = hetdb.Screen(tmp_path / "screen.duckdb")
    options = {"layout": layout, "readout": "signal", "report": False, "settle": False}
    screen.run(exports, **options)
    screen.run(exports, **options)
    layout.write_text(layout.read_text().replace("A03,sample", "A03,empty"))
    screen.run(exports, **options)
    simulate_plate("P2").drop(columns="role").to_parquet(exports / "P2.parquet")
    assert screen.run(exports, **options).status.tolist() == ["passed", "passed"]
    assert screen.sql("from runs").is_unchanged.tolist() == [False, True, False, False]
