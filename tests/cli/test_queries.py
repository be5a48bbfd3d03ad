import json

import openpyxl
import pandas as pd
from prompt_toolkit.application import create_app_session
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output import DummyOutput

from hetdb.cli.sql_prompt import run_sql_prompt

FORMULA_LIKE_QUERY = (
    "select '=1+1' as \"@name\", -1.5 as number, '-2' as digits, null as gap, [1] as list"
)


def test_every_output_format_keeps_text_as_text(cli, small, tmp_path):
    for suffix in ("csv", "json", "parquet", "xlsx"):
        assert (
            cli("sql", small.path, FORMULA_LIKE_QUERY, "-o", tmp_path / f"rows.{suffix}").status
            == 0
        )
    expected = {"@name": "=1+1", "number": -1.5, "digits": "-2", "gap": None, "list": [1]}
    assert json.loads((tmp_path / "rows.json").read_text()) == [expected]
    assert pd.read_parquet(tmp_path / "rows.parquet")["@name"][0] == "=1+1"
    as_csv = pd.read_csv(tmp_path / "rows.csv", dtype=str, keep_default_na=False)
    assert as_csv.iloc[0].tolist() == ["'=1+1", "-1.5", "-2", "", "[1]"]
    assert as_csv.columns[0] == "'@name"
    sheet = openpyxl.load_workbook(tmp_path / "rows.xlsx").active
    assert [(c.value, c.data_type) for c in sheet[2][:2]] == [("=1+1", "s"), (-1.5, "n")]
    assert "=1+1" in cli("sql", small.path, FORMULA_LIKE_QUERY).out


def test_a_query_may_end_with_a_semicolon_and_a_comment(cli, small, tmp_path):
    query = "select 'µ;' as unit; -- as in a saved file\n"
    assert "µ;" in cli("sql", small.path, query).out
    assert "µ;" in small.export(query, tmp_path / "rows.csv").read_text()
    assert small.sql(query)["unit"].tolist() == ["µ;"]
    result = cli("sql", small.path, query.encode("latin-1").decode(errors="surrogateescape"))
    assert (result.status, "not UTF-8" in result.err) == (2, True)


def test_a_failed_query_exits_2_and_keeps_the_earlier_output(cli, small, tmp_path):
    (tmp_path / "rows.csv").write_text("earlier")
    for query in ("selct 1", "from nope", "select plate::int from plates", "delete from plates"):
        assert cli("sql", small.path, query, "-o", tmp_path / "rows.csv").status == 2
    assert (tmp_path / "rows.csv").read_text() == "earlier"
    assert len(small.sql("from plates")) == 6


def test_the_prompt_ends_a_statement_only_at_a_semicolon_token(small, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr("click.get_app_dir", lambda _: tmp_path / "app")
    keystrokes = (
        "select 'µ', 6 * 7; -- why\nselect length('a;\nb') * 111 -- so;\n;\nexit\nselect 9999;\n"
    )
    with create_pipe_input() as pipe_input, create_app_session(pipe_input, DummyOutput()):
        pipe_input.send_text(keystrokes + ".quit\n")
        with small.session() as con:
            run_sql_prompt(con)
    out, err = capfd.readouterr()
    assert ("42" in out, "444" in out, "9999" in out, err) == (True, True, False, "")


def test_the_prompt_lists_functions_survives_errors_and_keeps_history(
    small, tmp_path, monkeypatch, capfd
):
    monkeypatch.setattr("click.get_app_dir", lambda _: tmp_path / "app")
    with create_pipe_input() as pipe_input, create_app_session(pipe_input, DummyOutput()):
        pipe_input.send_text(".functions\ndelete from plates;\nselect 6 * 7\nas answer;\n.quit\n")
        with small.session() as con:
            run_sql_prompt(con)
    out, err = capfd.readouterr()
    assert "nnrm(values)  Non-normality" in out
    assert "z_prime(a, b)  Z′" in out
    assert "42" in out
    assert "Allow changes with --write" in err
    assert "select 6 * 7" in (tmp_path / "app" / "sql-history").read_text()
