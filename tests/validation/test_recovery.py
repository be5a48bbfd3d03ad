import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import hetdb
from hetdb.cli import main
from hetdb.jobs.stages import ALL_STAGES
from hetdb.settings import Settings
from tests.screens import simulate_plate

RESULT_QUERIES = (
    "from cells",
    "from layout",
    "from well_metrics",
    "from plate_qc",
    "from analysis_plates",
    "select plate, status, reasons, warnings from plate_status",
)
COMMAND = [sys.executable, "-m", "hetdb"]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def baseline_run(tmp_path_factory):
    """The arguments of a run on three plates, one faulty, and an uninterrupted run's database."""
    directory = tmp_path_factory.mktemp("baseline")
    (directory / "exports").mkdir()
    for cells in (
        simulate_plate("P1"),
        simulate_plate("P2"),
        simulate_plate("P3", negative=lambda rng, n: rng.normal(9, 1, n)),
    ):
        name = directory / "exports" / f"{cells['plate'][0]}.csv"
        cells.drop(columns="role").to_csv(name, index=False)
    options = [
        "--negative",
        "A1:H1",
        "--positive",
        "A2:H2",
        "--readout",
        "signal",
        "--settle-seconds",
        "0",
    ]
    arguments = [str(directory / "exports"), *options]
    assert main(["run", str(directory / "baseline.duckdb"), *arguments]) == 1
    return arguments, directory / "baseline.duckdb"


def assert_same_results(path, expected_path):
    for query in RESULT_QUERIES:
        actual, expected = (
            hetdb.Screen(p).sql(f"{query} order by all") for p in (path, expected_path)
        )
        assert len(expected)
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-9)


def run_with_faults(kind, path, arguments):
    script = Path(__file__).with_name("fault_injection.py")
    command = [sys.executable, script, kind, "run", path, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Traceback" not in result.stderr, result.stderr
    return json.loads(result.stdout)


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_run_killed_before_each_commit_recovers_to_the_uninterrupted_results(
    baseline_run, tmp_path
):
    actual = run_with_faults("kill", tmp_path / "screen.duckdb", baseline_run[0])
    stages = {stage.name for stage in ALL_STAGES if stage.is_enabled(Settings())}
    other_steps = {"apply_migrations", "apply_settings_with_rollback", "validate_screen"}
    assert stages | other_steps < set(actual["steps"])
    assert actual["statuses"][-1] == 1
    assert_same_results(tmp_path / "screen.duckdb", baseline_run[1])


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_full_disk_exits_3_and_the_next_run_recovers(baseline_run, tmp_path):
    *disk_full_statuses, last_status = run_with_faults(
        "fill", tmp_path / "screen.duckdb", baseline_run[0]
    )["statuses"]
    assert len(disk_full_statuses) > 4 and set(disk_full_statuses) == {3} and last_status == 1
    assert_same_results(tmp_path / "screen.duckdb", baseline_run[1])


def test_concurrent_runs_are_serialized(baseline_run, tmp_path):
    command = [*COMMAND, "run", tmp_path / "screen.duckdb", *baseline_run[0], "--wait", "600"]
    runs = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [run.wait() for run in runs] == [1, 1]
    assert_same_results(tmp_path / "screen.duckdb", baseline_run[1])


def test_lock_error_names_the_process_that_holds_the_file(small, cli):
    code = "import duckdb, sys; c = duckdb.connect(sys.argv[1], True); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, small.path], **pipes) as reader:
        reader.stdout.readline()
        result = cli("run", small.path, "--wait", "0.3")
        reader.communicate(b"\n")
    assert result.status == 3 and f"PID {reader.pid}" in result.err


def test_verdicts_are_printed_even_if_the_report_cannot_be_written(small, cli):
    small.path.with_name("screen-report.html").mkdir()
    result = cli("run", small.path)
    assert result.status == 3 and "P0005" in result.out and "report was not written" in result.err


def test_a_published_copy_is_never_refreshed(small, cli, tmp_path):
    small.publish(published_path := tmp_path / "copy.duckdb")
    result = cli("refresh", published_path)
    assert result.status == 2 and "published copy" in result.err
    with hetdb.connect(published_path) as con:
        assert con.execute("select count(*) from plate_status").fetchall() == [(6,)]
