"""Stored SQL reads no file but the linked ones, and hetdb restores its edited definitions."""

import json
import re

import duckdb
import pytest

import hetdb
from hetdb.errors import InputError
from hetdb.store import catalog
from hetdb.store.definitions import read_definitions
from hetdb.store.file_access import FILE_EXTENSION_WORDS, REWRITTEN_WORDS, CatalogAudit
from tests.screens import load_plates, simulate_plate
from tests.store.test_released_formats import extract_fixture

PRIVATE_TEXT = "private_text_4711"


@pytest.fixture
def private_path(tmp_path):
    path = tmp_path / "private.csv"
    path.write_text(f"content\n{PRIVATE_TEXT}\n")
    return path


def execute_sql(path, sql):
    with duckdb.connect(path) as con:
        return con.execute(sql).fetchall()


def edit_plate_status(path, reasons_sql):
    execute_sql(
        path,
        f"""
        create table status_copy as from plate_status;
        drop {execute_sql(path, STATUS_KIND_SQL)[0][0]} plate_status;
        create view plate_status as select * replace ({reasons_sql} as reasons) from status_copy
        """,
    )


STATUS_KIND_SQL = """
    select if(table_type = 'VIEW', 'view', 'table') from information_schema.tables
    where table_name = 'plate_status'
"""


@pytest.mark.parametrize("reasons_sql", ["(select content from read_text('{}'))", "'{1}'"])
def test_report_restores_an_edited_view(small, cli, private_path, reasons_sql):
    expected = execute_sql(small.path, "from plate_status order by all")
    edit_plate_status(small.path, reasons_sql.format(private_path, PRIVATE_TEXT))
    result = cli("report", small.path)
    assert result.status == 0 and "are restored" in result.err
    assert PRIVATE_TEXT not in small.path.with_name("screen-report.html").read_text("utf-8")
    assert execute_sql(small.path, "from plate_status order by all") == expected
    content = small.path.read_bytes()
    assert "restored" not in cli("sql", small.path, "from plate_status").err
    assert small.path.read_bytes() == content


def test_every_definition_is_restored_after_it_is_dropped(small):
    small.filter(drop={"dim": "signal < 0"})
    with duckdb.connect(small.path) as con:
        expected = sorted(CatalogAudit(con).entries)
        assert {entry.name for entry in expected if not entry.is_own_definition} <= (
            catalog.list_own_table_names() | {"if"}
        )
        for entry in expected:
            if entry.is_own_definition:
                con.execute(f"drop {entry.kind} {entry.sql_name}")
    small.status()
    with duckdb.connect(small.path) as con:
        restored = {entry._replace(sql="") for entry in CatalogAudit(con).entries}
        assert restored == {entry._replace(sql="") for entry in expected}
        assert con.sql("select bool_or(dim) from cell_flags").fetchall() == [(False,)]


@pytest.mark.parametrize("kind", ["published", "older screen", "older published"])
def test_a_file_that_cannot_be_restored_is_refused(small, cli, private_path, tmp_path, kind):
    (directory := tmp_path / "colleague").mkdir()
    if kind == "published":
        [path] = small.publish(directory / "out.duckdb")
    else:
        path = extract_fixture(kind.removeprefix("older "), directory)
    edit_plate_status(path, f"(select max(content) from '{private_path}')")
    for command in (["report", path], ["browse", path], ["sql", path, "from plate_status"]):
        result = cli(*command)
        assert result.status == 2 and 'view "plate_status" can access files' in result.err
    assert list(directory.iterdir()) == [path]
    if kind == "older screen":
        with hetdb.connect(path) as con:
            assert PRIVATE_TEXT not in str(con.sql("from plate_status").fetchall())


@pytest.mark.parametrize(
    "sql",
    [
        "create macro lower(x) as (select content from read_text('{}'))",
        "create macro duckdb_views() as table from '{}'",
        "drop table reviews; create view notes as from '{}'; create view reviews as from notes",
    ],
)
def test_a_replaced_function_or_table_that_reads_a_file_is_refused(small, private_path, sql):
    execute_sql(small.path, sql.format(private_path))
    for run_command in (small.status, small.refresh):
        with pytest.raises(InputError, match="can access files that are not linked"):
            run_command()


def test_a_settings_expression_cannot_read_a_file_through_macros(small, private_path):
    execute_sql(
        small.path,
        f"""
        create macro inner_size() as (select size from read_text('{private_path}'));
        create macro outer_size(x) as x + inner_size()
        """,
    )
    with pytest.raises(InputError, match='uses "outer_size"'):
        small.refresh(readout="sized=outer_size(signal)")


def test_a_plugin_cannot_select_from_a_stored_view_of_a_file(small, private_path, tmp_path):
    execute_sql(small.path, f"create view lots as select 'P0001' as plate, * from '{private_path}'")
    (directory := tmp_path / "lab").mkdir()
    (directory / "lot_copy.sql").write_text("select * from lots")
    with pytest.raises(InputError, match='uses "lots"'):
        hetdb.Screen(small.path, plugins=directory).refresh()


def test_a_users_own_queries_read_and_write_files(small, cli, private_path, tmp_path):
    copy_path = tmp_path / "copy.csv"
    assert cli("sql", small.path, f"copy (from '{private_path}') to '{copy_path}'").status == 0
    small.sql(f"create view notes as from '{copy_path}'", write=True)
    with hetdb.connect(small.path) as con:
        [output_path] = small.publish(tmp_path / "out.duckdb")
        assert con.sql(f"from '{private_path}'").fetchall() == [(PRIVATE_TEXT,)]
    assert PRIVATE_TEXT in cli("sql", small.path, "from notes").out
    assert ("notes",) not in execute_sql(output_path, "show tables")


def test_opening_an_older_file_does_not_open_the_file_of_a_users_view(private_path, tmp_path):
    path = extract_fixture("screen", tmp_path)
    execute_sql(path, f"create view notes as from '{private_path}'")
    private_path.unlink()
    assert len(hetdb.Screen(path).status()) == 6


def test_edited_link_sql_cannot_read_another_file(tmp_path, private_path):
    screen = load_plates(tmp_path, simulate_plate("P1"), link=True)
    assert len(screen.sql("from cells")) == 24 * 80
    [(definition,)] = execute_sql(screen.path, "select definition from internal.link_shapes")
    edited = json.loads(definition) | {"field": f"(select content from '{private_path}')"}
    with duckdb.connect(screen.path) as con:
        con.execute("update internal.link_shapes set definition = ?", [json.dumps(edited)])
    with pytest.raises(InputError, match="link_shapes has been edited"):
        screen.refresh(min_cells=5)


def test_no_word_of_hetdbs_definitions_can_access_a_file(tmp_path):
    """The audit does not parse a definition that has only these words."""
    code = " ".join(definition.code for definition in read_definitions("views", "macros").values())
    words = REWRITTEN_WORDS | set(re.findall(r"[^\W\d]\w*", code.lower()))
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as con:
        query = "select function_name from duckdb_functions() where function_type like 'table%'"
        table_functions = {name for (name,) in con.execute(query).fetchall()}
        assert words & table_functions <= {"range", "generate_series", "unnest", "repeat"}
        for word in words - FILE_EXTENSION_WORDS:
            with pytest.raises(duckdb.CatalogException, match="does not exist"):
                con.execute(f"from '{tmp_path}/missing.{word}'")


LINKED = "string_split('/data/a[[]1].parquet', chr(31))"


@pytest.mark.parametrize(
    ("query", "is_allowed"),
    [
        ("with a as (from linked_files) from a, main.linked_files, range(3)", True),
        ("from information_schema.tables", True),
        (f"from read_parquet({LINKED})", True),
        (f"select filename, size from read_blob({LINKED})", True),
        (f"select md5(content) from read_blob({LINKED})", True),
        (f"select md5(content[1:1]) from read_blob({LINKED})", False),
        (f"select content from read_blob({LINKED})", False),
        (f"select #2 from read_blob({LINKED})", False),
        (f"from read_blob({LINKED})", False),
        (f"select size from read_blob({LINKED}) as blob(filename, size)", False),
        (f"from read_text({LINKED})", False),
        ("from read_parquet(string_split('/data/b.parquet', chr(31)))", False),
        ("from read_parquet('/data/' || 'b.parquet')", False),
        ("from read_parquet('/data/out.files/hetdb_edition=*/plates.parquet')", False),
        ("from notes.csv", False),
        ("from notes", False),
        ("with notes as (select 1) from notes", True),
        ("with notes as (from notes) from notes", False),
        ("from (with notes as (select 1) from notes) as inner_notes, notes", False),
        ("from (summarize 'notes.csv')", False),
        ("select 1 where exists (from GLOB('*'))", False),
        ("from query('from notes.csv')", False),
        ("from query_table('notes.csv')", False),
        ("select 1; copy linked_files to 'notes.csv'", False),
    ],
)
def test_only_relations_and_linked_parquet_files_are_allowed(query, is_allowed):
    with duckdb.connect() as con:
        con.execute("create table linked_files as select '/data/a[1].parquet' as file")
        con.execute("create view notes as from glob('')")
        assert CatalogAudit(con).is_query_allowed(con, query) == is_allowed
