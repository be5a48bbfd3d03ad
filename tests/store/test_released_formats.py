"""A database that a release stored opens with all of its content in every later release."""

import json
import lzma
import shutil
import tempfile
import urllib.request
from pathlib import Path

import duckdb
import pytest

import hetdb
from hetdb.resources import get_resource_directory
from hetdb.store import migrations, older_format
from tests.fixtures.write_released import PLUGIN_DIRECTORY, summarize_relation

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format_12"
CONTENTS = json.loads((FIXTURES / "contents.json").read_text())
# What users loaded, chose or decided. Every other relation can be computed from these.
PRIMARY_RELATIONS = [
    *("cells", "plates", "wells", "sources", "layout", "readouts", "named_references"),
    *("reviews", "excluded_wells", "validations", "verdicts", "qc_results", "reference_history"),
    *("plugins", "well_ranges"),
]
RESULT_RELATIONS = [
    *("well_metrics", "plate_qc", "well_scores", "treatments", "hits", "dose_response"),
    *("well_shapes", "well_subpopulations", "treatment_subpopulations", "cell_metrics"),
    *("filter_qc", "stratum_qc", "classifier_qc", "cell_calls", "feature_ranking"),
]
REVIEWS = [("SIM001", "accepted"), ("SIM002", "accepted"), ("SIM003", "rejected")]
STATUSES = [("SIM001", "passed"), ("SIM002", "passed"), ("SIM003", "failed")]


@pytest.fixture(autouse=True)
def later_format(monkeypatch, tmp_path):
    """Add a migration, so that the latest released format is also read as an older one."""
    schema = shutil.copytree(get_resource_directory("schema"), tmp_path / "schema")
    (schema / "9999_later.sql").write_text("alter table plates add column later_column integer;")
    monkeypatch.setattr(migrations, "get_resource_directory", lambda _: schema)


def extract_fixture(name, directory):
    path = directory / f"{name}.duckdb"
    path.write_bytes(lzma.decompress((FIXTURES / f"{path.name}.xz").read_bytes()))
    return path


def find_differences(con, file_name, relations):
    expected = CONTENTS[file_name]
    return [
        name
        for name in relations
        if summarize_relation(con, name, expected[name]["columns"]) != expected[name]
    ]


def read_status_column(con, column):
    return con.sql(f"select distinct plate, {column} from plate_status order by all").fetchall()


def test_the_fixture_contains_every_kind_of_content_and_no_absolute_path(tmp_path):
    relations = [*PRIMARY_RELATIONS, *RESULT_RELATIONS]
    assert [name for name in relations if not CONTENTS["screen"][name]["row_count"]] == []
    with duckdb.connect(extract_fixture("screen", tmp_path), read_only=True) as con:
        assert con.sql("select min(path) from sources").fetchall() == [("exports/SIM001.csv",)]


def test_migration_keeps_all_that_was_stored(tmp_path):
    path = extract_fixture("screen", tmp_path)
    with hetdb.connect(path, plugins=PLUGIN_DIRECTORY) as con:
        assert con.sql("select max(version) from schema_version").fetchall() == [(9999,)]
        assert find_differences(con, "screen", PRIMARY_RELATIONS) == []
    screen = hetdb.Screen(path, plugins=PLUGIN_DIRECTORY)
    assert {"min_cells = 20", "min_z_prime = -0.5"} <= set(screen.config().splitlines())
    assert {"failed", "rejected", "excluded A05, B01"} <= set(screen.history().event)

    screen.validate()
    screen.profile()
    with hetdb.connect(path, read_only=True) as con:
        assert read_status_column(con, "status") == STATUSES
        assert read_status_column(con, "review") == REVIEWS
        assert find_differences(con, "screen", ["well_metrics", "plate_qc", "well_ranges"]) == []
        counts = {name: con.table(name).count("*").fetchall()[0][0] for name in RESULT_RELATIONS}
        assert [name for name, row_count in counts.items() if not row_count] == []


@pytest.mark.parametrize("name", ["screen", "published"])
def test_readers_see_the_stored_results_and_leave_the_file_unchanged(name, tmp_path, cli):
    path = extract_fixture(name, tmp_path)
    original_bytes = path.read_bytes()
    with hetdb.connect(path, read_only=True) as con, hetdb.connect(path, read_only=True):
        relations = CONTENTS[name].keys() & {*PRIMARY_RELATIONS, *RESULT_RELATIONS, "plate_status"}
        assert find_differences(con, name, relations) == []
        assert con.sql("select distinct later_column from plates").fetchall() == [(None,)]
        with pytest.raises(duckdb.Error, match="read-only"):
            con.execute("create table notes as select 1")

    result = cli("sql", path, "select count(*) as n from plate_status where status = 'failed'")
    assert (result.status, "2" in result.out) == (0, True)
    assert cli("report", path).status == 0
    assert "no knockdown" in path.with_name(f"{name}-report.html").read_text(encoding="utf-8")
    with (
        hetdb.Screen(path).browse(port=0) as browser,
        urllib.request.urlopen(f"{browser.url}views") as response,
    ):
        assert b"SIM002" in response.read()
    assert path.read_bytes() == original_bytes


def test_a_reader_has_the_live_views_and_the_users_own_definitions(tmp_path):
    path = extract_fixture("screen", tmp_path)
    with duckdb.connect(path) as con:
        con.execute("""
            create macro doubled(x) as 2 * x;
            create macro plate_wells(name) as table from wells where plate = name;
            create view notes as select 'mine' as note
        """)
    with hetdb.connect(path, read_only=True) as con:
        query = "select doubled(count(*)), any_value(note) from plate_wells('SIM001'), notes"
        assert con.sql(query).fetchall() == [(80, "mine")]
        query = "select well, qe from {} where plate = 'SIM001' and readout = 'caveolin'"
        stored, live = (
            dict(con.sql(query.format(view)).fetchall())
            for view in ("well_metrics", "live.well_metrics")
        )
        assert live == pytest.approx(stored)


def test_a_copy_published_without_cells_does_not_show_zero_cells(tmp_path):
    with (
        hetdb.connect(extract_fixture("published", tmp_path)) as con,
        pytest.raises(duckdb.CatalogException),
    ):
        con.sql("from cells")


def test_a_failed_overlay_deletes_its_temporary_directory(tmp_path, monkeypatch):
    def raise_error(path):
        path.touch()
        raise OSError("disk full")

    (temporary_root := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_root))
    with pytest.raises(OSError, match="disk full") as error_info:
        older_format.open_overlay(tmp_path / "screen.duckdb", raise_error)
    # The traceback still refers to the directory object, so garbage collection has not run.
    assert error_info.tb is not None
    assert list(temporary_root.iterdir()) == []
