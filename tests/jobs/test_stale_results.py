"""No client reads a stale row, verdict or export as current."""

import json
import os
import subprocess
import sys
import urllib.request

import pytest

from hetdb.errors import InputError, PartialLoadError
from tests.lab_directory import backdate_file, query_without_hetdb, simulate_cells
from tests.publishing.conftest import OLD_DUCKDB_DIRECTORY

ALL_PASSED = {"R": "passed", "P1": "passed", "P2": "passed"}
MEASURED_PLATES_QUERY = "select distinct plate from well_metrics order by 1"
OLD_CLIENT_SCRIPT = """
import duckdb, sys
con = duckdb.connect(sys.argv[1], read_only=True)
print(duckdb.__version__[:3], *con.sql("select distinct status from plate_status").fetchall())
"""


def write_suite(path, max_cells):
    kwargs = {"column": "n_cells", "max_value": max_cells}
    expectation = {"type": "expect_column_values_to_be_between", "kwargs": kwargs}
    path.write_text(json.dumps({"meta": {"table": "well_metrics"}, "expectations": [expectation]}))


def test_a_reload_or_a_removal_withdraws_the_rows_that_depend_on_the_plate(lab):
    lab.screen.load(lab.write_export("P1.csv", simulate_cells("P1", seed=1)))
    assert lab.query(MEASURED_PLATES_QUERY) == [("P2",), ("R",)]
    assert lab.query("from treatments") == []
    assert dict(lab.screen.refresh().to_numpy().tolist())["well_metrics"] == 1
    drug_wells_query = "select n_wells from treatments where treatment = 'drug'"
    assert lab.query(drug_wells_query) == [(24,)]
    lab.screen.remove("P2")
    assert lab.query(MEASURED_PLATES_QUERY) == [("P1",), ("R",)]
    assert lab.query(drug_wells_query) == []
    lab.screen.refresh()
    assert lab.query(drug_wells_query) == [(16,)]
    assert lab.query("from duckdb_tables() where schema_name = 'stale'") == []


def test_withdrawn_rows_return_when_the_change_is_undone(lab):
    queries = [f"from {table} order by all" for table in ("well_metrics", "treatments")]
    before = [lab.query(query) for query in queries]
    lab.screen.config(min_cells=59)
    assert [lab.query(query) for query in queries] == [[], []]
    lab.screen.config(min_cells=None)
    assert [lab.query(query) for query in queries] == before
    assert lab.screen.refresh().empty


def test_an_edited_map_unchecks_the_plates_until_a_run_reads_it(lab, cli):
    lab.write_map(treatment="gurd")  # The file's size is unchanged.
    assert set(lab.read_status_column("reasons").values()) == {
        "not validated since the plate map map.csv was edited"
    }
    result = cli("sql", lab.screen.path, "from treatments")
    assert "are withdrawn" in result.err and "drug" not in result.out
    lab.screen.run(lab.exports)
    assert lab.read_status_column() == ALL_PASSED
    assert lab.query("select treatment from treatments where role = 'sample'") == [("gurd",)]
    lab.map_path.write_text("")
    with pytest.raises(InputError, match=r"map\.csv was edited.*empty"):
        lab.screen.validate()
    assert set(lab.read_status_column().values()) == {"unchecked"}
    lab.map_path.unlink()
    assert lab.read_status_column() == ALL_PASSED


def test_a_duckdb_1_4_client_sees_an_edited_map(lab):
    def read_statuses():
        environment = os.environ | {"PYTHONPATH": str(OLD_DUCKDB_DIRECTORY)}
        command = [sys.executable, "-c", OLD_CLIENT_SCRIPT, lab.screen.path]
        return subprocess.check_output(command, env=environment, text=True).strip()

    if not OLD_DUCKDB_DIRECTORY.is_dir():
        pytest.skip(f"DuckDB 1.4 is not in {OLD_DUCKDB_DIRECTORY}")
    lab.write_map(treatment="gurd")
    assert read_statuses() == "1.4 ('unchecked',)"
    lab.map_path.unlink()
    assert read_statuses() == "1.4 ('passed',)"


def test_an_edited_map_does_not_override_a_newer_one(lab):
    text = lab.map_path.read_text().replace("drug", "special").splitlines()
    newer_map = lab.root / "newer.csv"
    newer_map.write_text("\n".join([f"plate,{text[0]}", *(f"P2,{line}" for line in text[1:])]))
    lab.screen.load(layout=newer_map)
    lab.write_map(treatment="edited")
    lab.screen.load()
    treatments = dict(lab.query("select plate, treatment from layout where well = 'A03'"))
    assert treatments == {"R": "edited", "P1": "edited", "P2": "special"}


def test_an_edited_suite_unchecks_the_plates_until_they_are_validated(lab):
    write_suite(suite := lab.root / "crowding.json", max_cells=90)
    lab.screen.validate(suite=suite)
    assert lab.read_status_column() == ALL_PASSED
    write_suite(suite, max_cells=50)
    assert set(lab.read_status_column().values()) == {"unchecked"}
    assert set(lab.screen.validate()["status"]) == {"failed"}


def test_an_analysis_validates_a_new_plate_first(lab):
    cells = simulate_cells("P3")
    cells.loc[cells.well.str.endswith("02"), "signal"] *= 10
    lab.screen.load(lab.write_export("P3.csv", cells))
    treatments = lab.screen.treatments()
    assert lab.read_status_column()["P3"] == "failed"
    assert list(treatments.n_wells[treatments.treatment == "drug"]) == [24]


@pytest.mark.slow
def test_a_load_error_shows_everywhere_until_it_is_resolved(lab, cli):
    (published,) = lab.screen.publish(lab.root / "published.duckdb")
    lab.screen.config(report=True)
    path = lab.exports / "P1.csv"
    valid_text = path.read_text()
    path.write_text(valid_text + "P1,A01,oops,1\n")
    new_path = lab.write_export("P9.csv", simulate_cells("P9")[:50])
    new_path.write_text(new_path.read_text() + "P9,A0")
    assert cli("run", lab.screen.path, path, new_path).status == 2
    result = cli("validate", lab.screen.path)
    assert (result.status, "P1.csv is still not loaded" in result.err) == (2, True)

    expected = ALL_PASSED | {"P1": "unchecked", "P9": "unchecked"}
    assert lab.read_status_column() == expected
    query = "select plate, status from plate_status"
    assert dict(query_without_hetdb(published, query)) == expected
    assert str(lab.root) not in str(query_without_hetdb(published, "from plate_status"))
    assert lab.query("from internal.analysis_plates where plate = 'P1'") == []
    report = (lab.root / "screen-report.html").read_text(encoding="utf-8")
    assert "2 plates could not be loaded" in report
    assert "P1.csv, line 1,442" in report
    assert "P9.csv, line 52" in report
    with (
        lab.screen.browse(port=0) as browser,
        urllib.request.urlopen(f"{browser.url}views") as response,
    ):
        assert b"P9.csv, line 52" in response.read()

    path.write_text(valid_text)
    lab.screen.load(path)
    with pytest.raises(PartialLoadError, match=r"P9\.csv"):
        lab.screen.validate()
    new_path.unlink()
    assert cli("validate", lab.screen.path).status == 0
    assert lab.read_status_column() == ALL_PASSED


def test_a_load_error_can_be_dismissed_and_a_mistyped_option_stores_none(lab):
    with pytest.raises(InputError, match="--features"):
        lab.screen.load(lab.exports, features="typo")
    assert lab.read_status_column() == ALL_PASSED
    path = lab.write_export("again.csv", simulate_cells("P1", seed=1))
    with pytest.raises(InputError, match="--replace"):
        lab.screen.load(path)
    assert lab.read_status_column()["P1"] == "unchecked"
    lab.screen.remove(str(path))
    assert lab.read_status_column() == ALL_PASSED


def test_a_recent_plate_is_deferred_only_while_it_lacks_mapped_wells(lab, cli):
    def write_plate(name, age_seconds, omitted_well):
        cells = simulate_cells(name)
        path = lab.write_export(f"{name}.csv", cells[cells.well != omitted_well])
        backdate_file(path, age_seconds)

    lab.map_path.write_text(lab.map_path.read_text() + "A04,empty,\n")
    write_plate("complete", 60, None)
    write_plate("growing", 300, "H03")
    write_plate("abandoned", 3600, "H03")
    assert "growing: lacks mapped wells" in cli("run", lab.screen.path, lab.exports).err
    assert lab.read_status_column().keys() == {*ALL_PASSED, "complete", "abandoned"}
    write_plate("growing", 10, None)
    assert "growing" in set(lab.screen.run(lab.exports)["plate"])
