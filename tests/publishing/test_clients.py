"""Published files, read by real clients in other processes."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from hetdb.publishing import versions

FAILED_PLATES_SQL = "select plate from plate_status where status = 'failed'"
# The tables disagree if one is partial, or if they come from different publications.
TOTALS_SQL = """
    select
        (select count(*) from plates), count(distinct plate), count(*) / 384,
        (select count(*) from plate_status), (select count(*) / 384 from layout)
    from well_metrics where qe > 0
"""
PANDAS_SCRIPT = """
import sys, pandas, sqlalchemy
engine = sqlalchemy.create_engine(f"hetdb:///{sys.argv[1]}?read_only=true")
status = pandas.read_sql_table("plate_status", engine)
comment = sqlalchemy.inspect(engine).get_table_comment("plate_qc")["text"]
print(*status.query("status == 'failed'")["plate"], comment[:17])
"""
parametrize_file_kind = pytest.mark.parametrize("kind", ["working", "plain", "parquet"])


def run_command(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@parametrize_file_kind
def test_duckdb_cli_reads_the_file(published_files, kind):
    program = Path(sys.executable).with_name("duckdb")
    rows = json.loads(
        run_command(program, "-readonly", "-json", published_files[kind], FAILED_PLATES_SQL)
    )
    assert rows == [{"plate": "P0005"}]


@pytest.mark.parametrize("kind", ["plain", "parquet"])
def test_sqlalchemy_and_pandas_read_the_file(published_files, kind):
    printed = run_command(sys.executable, "-c", PANDAS_SCRIPT, published_files[kind])
    assert printed == "P0005 One row per plate\n"


@pytest.mark.parametrize(("parquet", "version"), [(False, "1.4"), (True, "1.4"), (True, "current")])
def test_concurrent_reader_sees_no_error_and_no_partial_publication(
    small, tmp_path, start_client, monkeypatch, parquet, version
):
    output_path, stop_file = tmp_path / "out.duckdb", tmp_path / "done"
    small.publish(output_path, parquet=parquet)
    reader = start_client(output_path, version)
    reader.send_request({"query": TOTALS_SQL, "until": str(stop_file), "reconnect": not parquet})
    assert reader.read_response() == "started"
    for name in ("P0006", "P0004"):
        small.remove(name)
        small.publish()
    stop_file.touch()
    results = [json.loads(result) for result in reader.read_response()]
    assert results[0] == [[6] * 5] and results[-1] == [[4] * 5]
    assert all(result in ([[6] * 5], [[5] * 5], [[4] * 5]) for result in results), results


@pytest.mark.parametrize("version", ["1.4", "current"])
def test_an_open_connection_sees_new_parquet_rows_once_its_transaction_ends(
    small, tmp_path, start_client, version
):
    [output_path] = small.publish(tmp_path / "out.duckdb", parquet=True)
    reader = start_client(output_path, version)
    count = "select count(*) from plates"
    assert reader.run_queries([f"prepare kept as {count}", "begin", count])[-1] == [[6]]
    small.remove("P0006")
    small.publish()
    during, _, after, prepared = reader.run_queries([count, "commit", count, "execute kept"])
    assert (during, after, prepared) == ([[6]], [[5]], [[5]])


@pytest.mark.parametrize("version", ["1.4", "current"])
def test_query_opens_no_superseded_version(small, tmp_path, start_client, version):
    [output_path] = small.publish(tmp_path / "out.duckdb", parquet=True)
    older = list(versions.ParquetVersions(output_path).directory.glob("*/*.parquet"))
    small.publish()
    for path in older:
        path.write_bytes(b"being deleted")
    assert start_client(output_path, version).run_queries([TOTALS_SQL, FAILED_PLATES_SQL]) == [
        [[6] * 5],
        [["P0005"]],
    ]


def test_client_with_a_write_lock_does_not_block_publishing(small, tmp_path, start_client):
    [output_path] = small.publish(tmp_path / "out.duckdb")
    start_client(output_path, mode="write").run_query("delete from plates where plate = 'P0001'")
    small.remove("P0006")
    small.publish()
    assert start_client(output_path).run_query("select min(plate), max(plate) from plates") == [
        ["P0001", "P0005"]
    ]
