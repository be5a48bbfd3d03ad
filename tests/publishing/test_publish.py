import resource
import shutil

import duckdb
import pytest

import hetdb
from hetdb.errors import InputError, UnavailableError
from hetdb.publishing import versions
from tests.screens import load_plates, simulate_plate

STATUSES_SQL = "select plate, status from plate_status order by plate"
parametrize_parquet = pytest.mark.parametrize("parquet", [False, True])


@pytest.fixture(autouse=True)
def short_activation_delay(monkeypatch):
    monkeypatch.setattr(versions, "ACTIVATION_DELAY_SECONDS", 0.01)


@pytest.fixture
def output_path(tmp_path):
    return tmp_path / "out.duckdb"


def run_query(path, query):
    with duckdb.connect(path, read_only=True) as con:
        return con.execute(query).fetchall()


def list_relation_names(path):
    return {name for (name,) in run_query(path, "select table_name from information_schema.tables")}


def test_cells_and_dependent_views_are_omitted_by_default(published_files):
    working, plain, with_cells = (
        list_relation_names(published_files[k]) for k in ("working", "plain", "parquet")
    )
    omitted = working - with_cells
    assert omitted >= {"input_files", "removed_sources", "filter_qc", "assay_comparison"}
    with hetdb.connect(published_files["working"], read_only=True) as con:
        nonempty = {
            name
            for name in omitted
            if name != "feature_baselines" and con.table(name).limit(1).fetchall()
        }
    assert nonempty == {
        *("cell_data", "map_files", "input_files", "metric_definitions", "cell_strata"),
    }
    assert "cell_results" in with_cells - plain
    assert {"cells", "normalized_cells", "readout_values", "cell_calls"} <= working - plain
    per_cell = "select distinct table_name from duckdb_columns() where column_name = 'source_row'"
    assert run_query(published_files["plain"], per_cell) == []
    for (name,) in run_query(published_files["working"], "select table_name from duckdb_tables()"):
        is_private = name.startswith("cell_") or name in {
            *(working - with_cells),
            "reference_cells",
        }
        assert name in plain or is_private


def test_published_rows_equal_the_working_files(published_files):
    for table in ("well_metrics", "plate_status", "layout", "qc_results"):
        query = f"from {table} order by all"
        rows = [run_query(path, query) for path in published_files.values()]
        assert rows[0] == rows[1] == rows[2] != []


def test_a_changed_setting_is_published_recomputed_and_unchecked(small, output_path, caplog):
    small.config(min_cells=100)
    small.publish(output_path)
    assert {status for _, status in run_query(output_path, STATUSES_SQL)} == {"unchecked"}
    assert run_query(output_path, "select min(n_cells) from well_metrics where is_usable") == [
        (100,)
    ]
    assert "6 plates will show as unchecked" in caplog.text


def test_publishing_does_not_change_the_verdicts(small, output_path):
    before = run_query(small.path, STATUSES_SQL)
    small.publish(output_path)
    assert run_query(small.path, STATUSES_SQL) == run_query(output_path, STATUSES_SQL) == before


def test_run_publishes_to_every_stored_target_until_stopped(tmp_path, cli):
    screen = load_plates(tmp_path, simulate_plate("P1"), simulate_plate("P2"), report=False)
    first, second, once = (tmp_path / f"{name}.duckdb" for name in ("first", "second", "once"))
    assert cli("publish", screen.path, first, "--cells").status == 0
    assert cli("publish", screen.path, second, "--parquet").status == 0
    assert cli("publish", screen.path, once, "--once").status == 0
    assert cli("run", screen.path).status == 0
    passed = [("P1", "passed"), ("P2", "passed")]
    assert (
        run_query(first, STATUSES_SQL)
        == run_query(second, STATUSES_SQL)
        == passed
        != run_query(once, STATUSES_SQL)
    )
    assert "cells" in list_relation_names(first) - list_relation_names(second)

    assert cli("publish", screen.path, first, "--stop").status == 0
    screen.remove("P2")
    assert cli("publish", screen.path).status == 0
    assert (len(run_query(first, STATUSES_SQL)), len(run_query(second, STATUSES_SQL))) == (2, 1)
    assert cli("publish", screen.path, first, "--stop").status == 2


def test_unpublished_cells_are_deleted_immediately(small, output_path, tmp_path):
    small.publish(output_path, parquet=True, cells=True)
    assert list(tmp_path.rglob("cells.parquet"))
    small.publish(output_path, cells=False)
    assert list(tmp_path.rglob("plates.parquet")) and not list(tmp_path.rglob("cells.parquet"))
    small.publish(output_path, parquet=False)
    assert {path.name for path in tmp_path.iterdir()} == {small.path.name, output_path.name}


def test_old_versions_are_deleted_except_the_one_just_superseded(small, output_path, monkeypatch):
    small.publish(output_path, parquet=True)
    [first] = output_path.with_name("out.duckdb.files").glob("hetdb_edition=*")
    countdown = int(first.name.partition("=")[2])
    shifted_versions = [
        first.with_name(f"hetdb_edition={countdown + h * 3600 * 10**6}") for h in (-5, 1, 2)
    ]
    for version in shifted_versions:
        shutil.copytree(first, version)
    small.publish(output_path)
    remaining = sorted(first.parent.glob("hetdb_edition=*"))
    assert remaining[1:] == [first, shifted_versions[1]]


@pytest.mark.parametrize("kind", ["own", "screen", "text", "empty"])
def test_only_a_published_file_is_replaced(small, output_path, kind):
    if kind == "own":
        output_path.hardlink_to(small.path)
    elif kind == "screen":
        shutil.copy(small.path, output_path)
    else:
        output_path.write_text("notes" * (kind == "text"))
    before = output_path.read_bytes()
    with pytest.raises(InputError, match=r"own database|did not publish it"):
        small.publish(output_path)
    assert kind == "own" or output_path.read_bytes() == before
    assert "targets = []" in small.config()


def test_a_copy_of_a_screen_does_not_overwrite_the_originals_publication(
    small, output_path, tmp_path
):
    small.publish(output_path)
    copy = hetdb.Screen(shutil.copy(small.path, tmp_path / "trial.duckdb"))
    before = output_path.read_bytes()
    with pytest.raises(UnavailableError, match="is published from"):
        copy.run()
    assert output_path.read_bytes() == before
    assert (tmp_path / "trial-report.html").exists()
    small.path.unlink()
    assert copy.publish() == [output_path]


@parametrize_parquet
def test_full_disk_keeps_the_last_publication_and_leaves_no_temporary_files(
    small, output_path, cli, parquet
):
    small.publish(output_path, parquet=parquet)
    before = run_query(output_path, "from publication"), set(output_path.parent.rglob("*"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        failed = cli("publish", small.path, output_path, "--once")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert failed.status == 3 and "out.duckdb could not be written" in failed.err
    assert (
        run_query(output_path, "from publication"),
        set(output_path.parent.rglob("*")),
    ) == before


def test_leftover_temporary_files_are_deleted_and_permissions_are_kept(small, output_path):
    small.publish(output_path)
    output_path.chmod(0o640)
    abandoned = output_path.with_name(".out.duckdb.1.partial")
    abandoned.write_bytes(b"half")
    small.publish(output_path)
    assert not abandoned.exists()
    assert output_path.stat().st_mode & 0o777 == 0o640


@parametrize_parquet
def test_users_tables_and_views_are_published_under_any_name(small, tmp_path, parquet):
    with hetdb.connect(small.path) as con:
        con.execute("""
            create table "../it's *.odd" as select 7 as "a ""b", 'x' as filename;
            comment on table "../it's *.odd" is 'mine';
            create view bright as from well_metrics where mean > 1000;
            create view needs_python as select nnrm(list(mean)) from well_metrics;
            create macro counted() as table select count(*) from cells;
        """)
    directory = tmp_path / "it's [new]"
    directory.mkdir()
    [output_path] = small.publish(directory / "out.duckdb", parquet=parquet)
    assert run_query(output_path, 'from "../it\'s *.odd"') == [(7, "x")]
    assert run_query(output_path, "select count(*) from bright") == run_query(
        small.path, "select count(*) from bright"
    )
    assert "needs_python" not in list_relation_names(output_path)
    assert run_query(output_path, "from duckdb_functions() where function_name = 'counted'") == []


def test_linked_cells_are_copied_so_that_the_publication_is_self_contained(tmp_path, output_path):
    screen = load_plates(tmp_path, simulate_plate("P1"), link=True)
    screen.publish(output_path, cells=True)
    (tmp_path / "P1.parquet").unlink()
    assert run_query(output_path, "select count(value) from normalized_cells") == [(24 * 80,)]
    assert run_query(output_path, "from stale_links") == []


@pytest.mark.parametrize("kind", ["plain", "parquet"])
def test_hetdb_reads_a_published_file_but_never_changes_it(published_files, tmp_path, cli, kind):
    path = shutil.copy(published_files[kind], tmp_path)
    before = published_files[kind].read_bytes()
    assert "P0005" in cli("sql", path, "from plate_status where status = 'failed'").out
    assert "5 passed" in hetdb.Screen(path).report().read_text(encoding="utf-8")
    with hetdb.connect(path) as con:
        assert con.sql("select qc_ks([1e9], 'signal')").fetchall() == [(1,)]
    for command in ("refresh", "run", "validate"):
        refused = cli(command, path)
        assert refused.status == 2 and "published" in refused.err
    assert (tmp_path / published_files[kind].name).read_bytes() == before
