import pytest

from hetdb.store.cell_views.cell_sql import CellSql
from hetdb.store.cell_views.expressions import find_identifiers
from hetdb.store.settings import read_settings, write_settings


def test_identifiers_exclude_strings_and_comments():
    sql = """µm + "A ""b"" c" + cells.Area -- note\n + 'text' + value"""
    expected = {"µm".casefold(), 'a "b" c', "cells", "area", "value"}
    assert find_identifiers(sql) == expected


def test_a_table_is_joined_only_if_one_of_its_columns_is_referenced(small):
    with small.session() as con:
        cell_sql = CellSql(con, read_settings(con))
        for sql, is_joined in [("cell_call", True), ("'cell_call'", False), ("cell_call_2", False)]:
            assert ("from cell_calls" in cell_sql.build_query({"x": sql})) == is_joined


@pytest.mark.parametrize(
    ("readouts", "has_stratum"),
    [
        ({"a": {"expression": "signal", "stratum": "area:1"}}, True),
        ({"a": {"expression": "signal", "stratum": None}}, False),
        ({"stratum": {"expression": "signal"}}, False),
    ],
)
def test_metrics_affect_qc_only_if_a_readout_has_a_stratum(small, readouts, has_stratum):
    with small.session(write=True, query="") as con:
        write_settings(con, read_settings(con).merge_changes({"readouts": readouts}))
        assert bool(con.sql("from cell_metric_inputs").fetchall()) == has_stratum
