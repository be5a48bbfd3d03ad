import os
import subprocess
import sys

import duckdb
import pandas as pd
import pytest
import sqlalchemy as sa

import hetdb
from hetdb.errors import InputError

QUERY = "select nnrm(list(signal)) as nnrm from cells where plate = 'P0001' and well = 'A01'"


@pytest.mark.parametrize("name", ["live.duckdb", "main.duckdb", 'it\'s 100% "a".v2.db'])
def test_any_file_name_works(small, name):
    path = small.path.rename(small.path.with_name(name))
    for read_only in (False, True):
        with hetdb.connect(path, read_only) as con, hetdb.connect(path, read_only) as second:
            for connection in (con, second, con.cursor()):
                assert connection.sql("select count(*) from live.plate_qc").fetchall() == [(6,)]
                assert connection.sql("select qc_ks([0], 'signal')").fetchall() == [(1,)]


def test_every_live_view_binds_on_a_plain_cursor(small):
    with hetdb.connect(small.path, read_only=True) as con, con.cursor() as cursor:
        query = "select view_name from duckdb_views() where database_name = 'live'"
        names = [name for (name,) in cursor.sql(query).fetchall()]
        assert "plate_qc" in names
        assert all(cursor.sql(f"from live.{name}").columns for name in names)


def test_a_file_from_a_newer_hetdb_is_rejected(small):
    small.sql("insert into schema_version values (9999, '7.0', now())", write=True)
    with pytest.raises(InputError, match=r"format 9999, written by hetdb 7\.0.*Upgrade"):
        hetdb.connect(small.path)


def test_a_pending_migration_is_applied_atomically(small, tmp_path, monkeypatch):
    from hetdb.store import migrations

    directory = tmp_path / "schema"
    directory.mkdir()
    monkeypatch.setattr(migrations, "get_resource_directory", lambda _: directory)
    migration_sql = (
        "-- One row per thing.\ncreate table things (\n    size double  -- Its size.\n);\n"
    )
    (directory / "9000_things.sql").write_text(migration_sql + "select error('broken');")
    with pytest.raises(duckdb.Error, match="broken"):
        hetdb.connect(small.path)
    with duckdb.connect(small.path, read_only=True) as con:
        assert con.sql("from schema_version where version = 9000").fetchall() == []
        assert con.sql("from duckdb_tables() where table_name = 'things'").fetchall() == []
    (directory / "9000_things.sql").write_text(migration_sql)
    with hetdb.connect(small.path) as con:
        comment = "select comment from duckdb_columns() where table_name = 'things'"
        assert con.sql(comment).fetchall() == [("Its size.",)]
        assert con.sql("select count(*) from plate_qc").fetchall() == [(6,)]


def test_other_files_are_rejected_and_not_modified(tmp_path):
    csv_path, foreign_path = tmp_path / "cells.csv", tmp_path / "mine.duckdb"
    csv_path.write_text("a,b\n" + "1,2\n" * 5000)
    with duckdb.connect(foreign_path) as con:
        con.execute("create table mine as select 1")
    for path, cause in [(csv_path, "not a hetdb database"), (foreign_path, "hetdb did not make")]:
        before = path.read_bytes()
        with pytest.raises(InputError, match=cause):
            hetdb.connect(path)
        assert path.read_bytes() == before


def test_functions_outlive_the_connection_that_registered_them(small):
    first, second = hetdb.connect(small.path), hetdb.connect(small.path)
    first.close()
    del first
    with second:
        assert second.sql(QUERY).fetchall()[0][0] > 0


def test_every_interface_gives_the_same_number(small, cli):
    expected = small.sql("select nnrm from well_metrics where plate = 'P0001' and well = 'A01'")
    engine = sa.create_engine(f"hetdb:///{small.path}?read_only=true")
    frames = [small.sql(QUERY), pd.read_sql(QUERY, engine)]
    engine.dispose()
    with hetdb.register(duckdb.connect(small.path, read_only=True)) as con:
        frames.append(con.sql(QUERY).df())
    for frame in frames:
        pd.testing.assert_frame_equal(frame, expected)
    printed_value = cli("sql", small.path, QUERY, "--format", "csv").out.split()[1]
    assert float(printed_value) == pytest.approx(expected.squeeze(), rel=1e-12)


def test_sqlalchemy_supports_reflection_queries_and_transactions(small):
    engine = sa.create_engine(f"hetdb:///{small.path}")
    inspector = sa.inspect(engine)
    assert "well_metrics" in inspector.get_table_names()
    assert "plate_status" in inspector.get_view_names()
    assert "well_metrics" in inspector.get_view_names("live")
    wells = sa.Table("well_metrics", sa.MetaData(), autoload_with=engine)
    assert isinstance(wells.c.qe.type, sa.DOUBLE)
    assert wells.c.qe.comment.startswith("Quadratic entropy")
    query = sa.select(wells.c.well).where(wells.c.plate.in_(["P0001"])).order_by("well").offset(382)
    with engine.connect() as connection:
        assert connection.scalars(query).all() == ["P23", "P24"]
        assert connection.execute(sa.delete(wells)).rowcount == 6 * 384
        connection.rollback()
    pd.DataFrame({"order": [0.1], "note": ["100%"]}).to_sql("notes", engine, index=False)
    assert pd.read_sql_table("notes", engine).to_numpy().tolist() == [[0.1, "100%"]]
    assert len(pd.read_sql_table("plate_qc", engine, schema="live")) == 6
    engine.dispose()


def test_the_file_works_without_python_in_a_format_that_old_clients_read(small):
    script = (
        "import duckdb, sys; con = duckdb.connect(sys.argv[1], read_only=True);"
        "print(con.sql('select count(*), ssmd([9, 8], [0, 0]) > 0 from plate_status').fetchall(),"
        "con.sql('select tags from duckdb_databases() where path is not null').fetchall())"
    )
    output = subprocess.check_output([sys.executable, "-c", script, small.path], text=True)
    assert "[(6, True)]" in output
    assert "v1.4.0" in output


@pytest.mark.parametrize("name", ["new.duckdb", "new.db"])
@pytest.mark.usefixtures("no_database_template")
def test_a_second_connection_keeps_the_lock_against_other_processes(tmp_path, name):
    with hetdb.connect(tmp_path / name):
        hetdb.connect(tmp_path / name).close()
        command = [sys.executable, "-m", "hetdb", "refresh", tmp_path / name, "--wait", "0"]
        process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 3
    assert f"(PID {os.getpid()})" in process.stderr
