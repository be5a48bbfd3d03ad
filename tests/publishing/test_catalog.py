"""Checks the schema `main` as a BI tool sees it, through DuckDB 1.4 in a subprocess."""

import duckdb
import pytest

from hetdb.udfs.registry import list_udfs

FILE_KINDS = ["working", "plain", "parquet"]
IN_MAIN_SQL = "database_name = current_database() and schema_name = 'main' and not internal"
RELATIONS_SQL = f"""
    select table_name, comment from duckdb_tables() where {IN_MAIN_SQL}
    union all select view_name, comment from duckdb_views() where {IN_MAIN_SQL}
"""
COLUMNS_SQL = f"""
    select table_name, column_name, data_type, comment from duckdb_columns() where {IN_MAIN_SQL}
"""
MACROS_SQL = f"""
    select function_name, comment, macro_definition from duckdb_functions() where {IN_MAIN_SQL}
"""
QUALIFIED_NAMES_SQL = """
    select table_schema || '.' || table_name from information_schema.tables
    where table_schema in ('main', 'internal') and table_name != 'publication'
"""
FLAT_TYPES = {"VARCHAR", "BOOLEAN", "DOUBLE", "INTEGER", "BIGINT", "TIMESTAMP", "DATE"}


@pytest.mark.parametrize("kind", FILE_KINDS)
def test_every_relation_and_column_has_a_comment_and_a_flat_type(
    published_files, start_client, kind
):
    relations, columns, macros = start_client(published_files[kind]).run_queries(
        [RELATIONS_SQL, COLUMNS_SQL, MACROS_SQL]
    )
    assert {"plate_status", "well_metrics", "well_histograms"} <= {name for name, _ in relations}
    assert [name for name, comment, *_ in relations + macros if not comment] == []
    assert [column[:2] for column in columns if not column[3]] == []
    assert [column[:3] for column in columns if column[2] not in FLAT_TYPES] == []


@pytest.mark.parametrize("kind", FILE_KINDS)
def test_duckdb_1_4_reads_the_same_rows_from_every_relation(published_files, start_client, kind):
    old_client = start_client(published_files[kind])
    names = [name for (name,) in old_client.run_query(QUALIFIED_NAMES_SQL)]
    # Counting each column's values makes DuckDB compute all of them.
    queries = [f"select count(*), count(columns(*)) from {name}" for name in names]
    with duckdb.connect(published_files["working"], read_only=True) as con:
        expected = [list(map(list, con.execute(query).fetchall())) for query in queries]
    assert dict(zip(names, old_client.run_queries(queries), strict=True)) == dict(
        zip(names, expected, strict=True)
    )


@pytest.mark.parametrize("version", ["1.4", "current"])
def test_every_view_binds_in_an_attached_file(published_files, start_client, version):
    """The host database is empty, so a name that resolves outside the file is an error."""
    client = start_client(":memory:", version, "write")
    client.run_query(f"attach '{published_files['working']}' as screen (read_only)")
    names = [name for (name,) in client.run_query(QUALIFIED_NAMES_SQL)]
    assert {"internal.verdict_inputs", "main.well_results"} <= set(names)
    results = client.run_queries(f"from screen.{name} limit 0" for name in names)
    assert {name: error for name, error in zip(names, results, strict=True) if error} == {}


def test_screen_with_qc_alone_publishes_no_relation_of_an_analysis(small, tmp_path, cli):
    with small.session(write=True) as con:
        con.execute("create view my_rules as from shape_rules")
    [path] = small.publish(tmp_path / "out.duckdb")
    with duckdb.connect(path, read_only=True) as con:
        names = {name for (name,) in con.sql(QUALIFIED_NAMES_SQL).fetchall()}
        assert con.sql("select count(qe), count(robust_z) from well_results").fetchall() == [
            (6 * 384, 0)
        ]
        assert con.sql("from my_rules").fetchall() == []
    bare_names = {name.partition(".")[2] for name in names}
    assert not bare_names & {"hits", "well_scores", "all_well_scores", "well_fits", "filter_qc"}
    assert {"main.reviews", "main.verdict_changes", "internal.stage_runs"} <= names
    own_names = {"main.publication", *names} - {"main.my_rules", "main.shape_rules"}
    assert sum(name.startswith("main.") for name in own_names) <= 40
    assert cli("report", path).status == 0


def test_the_verdicts_are_the_same_in_duckdb_1_4(published_files, start_client):
    for path in published_files.values():
        counts = start_client(path).run_query(
            "select status, count(*) from plate_status group by 1 order by 1"
        )
        assert counts == [["failed", 1], ["passed", 5]]


def test_stored_macro_that_calls_python_mentions_it_in_its_comment(published_files, start_client):
    for name, comment, definition in start_client(published_files["working"]).run_query(MACROS_SQL):
        calls_python = any(
            f"{udf.name}(" in definition.replace("_" + udf.name, "") for udf in list_udfs()
        )
        assert not calls_python or "Python" in comment, name


@pytest.mark.parametrize("kind", FILE_KINDS)
def test_table_macros_run_in_duckdb_1_4(published_files, start_client, kind):
    results = start_client(published_files[kind]).run_queries(
        f"select count(*) > 0 from {call}"
        for call in (
            "similar_wells('signal', 'P0001', 'C05')",
            "distribution_matrix('signal', 'qe', 'nnrm', 4, 4)",
        )
    )
    assert results == [[[True]], [[True]]]
