"""Each stock expectation fails exactly the rows that Great Expectations itself counts."""

import html
import json
import shutil

import great_expectations as gx
import pandas as pd
import pytest
from great_expectations.expectations import registry

import hetdb
from hetdb.errors import InputError
from hetdb.validation.checkpoint import run_checkpoint
from hetdb.validation.rules import build_rule_results
from hetdb.validation.suites import QUERY_TYPES, UNSUPPORTED_TYPES, read_all_suites

# One row per plate, so that a failed plate is a failed row. 300 of the 600 rows have a duplicate.
ROWS = pd.DataFrame({"plate": [f"<b>P{i}" for i in range(600)], "number": range(600)}).assign(
    x=lambda rows: rows["number"] % 450 * 1.0,
    y=lambda rows: rows["number"] % 450,
    text=lambda rows: "<i>" + rows["y"].astype(str),
)
X, TEXT, PAIR = {"column": "x"}, {"column": "text"}, {"column_A": "number", "column_B": "y"}
FIRST_ROWS = {"type": "comparison", "column": {"name": "number"}, "operator": "<", "parameter": 500}
# Great Expectations' own pandas engine gives the expected result of these.
CASES = [
    *(
        (f"column_{name}_to_be_between", X | {"min_value": 0, "max_value": limit})
        for name in ("values", "max", "min", "mean", "median", "stdev", "sum", "unique_value_count")
        for limit in (140, 10**6)
    ),
    ("column_proportion_of_unique_values_to_be_between", X | {"min_value": 0.8}),
    ("column_proportion_of_non_null_values_to_be_between", X | {"min_value": 0.8}),
    *(
        (f"column_{name}_set", {"column": "y", "value_set": [1, 2, 300]})
        for name in (
            *("values_to_be_in", "values_to_not_be_in", "most_common_value_to_be_in"),
            *("distinct_values_to_be_in", "distinct_values_to_contain", "distinct_values_to_equal"),
        )
    ),
    (
        "column_quantile_values_to_be_between",
        X | {"quantile_ranges": {"quantiles": [0.5], "value_ranges": [[140, 160]]}},
    ),
    (
        "column_kl_divergence_to_be_less_than",
        X | {"partition_object": {"bins": [0, 150, 450], "weights": [0.9, 0.1]}, "threshold": 0.1},
    ),
    ("column_to_exist", X),
    ("column_values_to_be_null", X),
    ("column_values_to_not_be_null", X),
    ("column_values_to_be_unique", X),
    ("column_values_to_be_unique", X | {"row_condition": FIRST_ROWS}),
    ("column_values_to_be_between", X | {"max_value": 400, "mostly": 0.5}),
    ("column_value_z_scores_to_be_less_than", X | {"threshold": 1, "double_sided": True}),
    ("column_value_lengths_to_be_between", TEXT | {"max_value": 5}),
    ("column_value_lengths_to_equal", TEXT | {"value": 4}),
    ("column_values_to_match_regex", TEXT | {"regex": r"1\d$"}),
    ("column_values_to_not_match_regex", TEXT | {"regex": "1"}),
    ("column_values_to_match_regex_list", TEXT | {"regex_list": ["1", "2"], "match_on": "all"}),
    ("column_values_to_not_match_regex_list", TEXT | {"regex_list": ["1", "2"]}),
    ("column_pair_values_a_to_be_greater_than_b", PAIR),
    ("column_pair_values_to_be_equal", PAIR),
    ("column_pair_values_to_be_in_set", PAIR | {"value_pairs_set": [[1, 1], [451, 1]]}),
    ("compound_columns_to_be_unique", {"column_list": ["x", "text"]}),
    ("compound_columns_to_be_unique", {"column_list": ["x", "y"], "row_condition": FIRST_ROWS}),
    ("multicolumn_sum_to_equal", {"column_list": ["number", "y"], "sum_total": 452}),
    ("multicolumn_values_to_be_equal", {"column_list": ["number", "y"]}),
    ("select_column_values_to_be_unique_within_record", {"column_list": ["number", "y"]}),
    ("table_column_count_to_be_between", {"max_value": 5}),
    ("table_column_count_to_equal", {"value": 6}),
    ("table_columns_to_match_ordered_list", {"column_list": list(ROWS)}),
    ("table_columns_to_match_set", {"column_set": list(ROWS)}),
    ("table_row_count_to_be_between", {"max_value": 599}),
    ("table_row_count_to_equal", {"value": 600}),
]
# The pandas engine has no LIKE and no SQL types, so these state their number of failing rows.
SQL_CASES = [
    ("column_values_to_match_like_pattern", TEXT | {"like_pattern": "%1"}, 540),
    ("column_values_to_not_match_like_pattern", TEXT | {"like_pattern": "%1"}, 60),
    ("column_values_to_match_like_pattern_list", TEXT | {"like_pattern_list": ["%1", "%2"]}, 480),
    ("column_values_to_not_match_like_pattern_list", TEXT | {"like_pattern_list": ["%1"]}, 60),
    ("column_values_to_be_of_type", X | {"type_": "DOUBLE"}, 0),
    ("column_values_to_be_of_type", X | {"type_": "VARCHAR"}, 600),
    ("column_values_to_be_in_type_list", {"column": "y", "type_list": ["BIGINT", "DOUBLE"]}, 0),
    ("column_type_to_be", TEXT | {"type_": "VARCHAR"}, 0),
]


@pytest.fixture(scope="module")
def con(empty_file, tmp_path_factory):
    """A screen with `ROWS` as the table `lots`, and two readouts on each of its plates."""
    with hetdb.connect(shutil.copy(empty_file, tmp_path_factory.mktemp("stock"))) as con:
        con.from_df(ROWS).to_table("lots")
        con.execute("""
            create or replace view internal.plate_readouts as
            select plate, unnest(['a', 'b']) as readout from lots;
            create or replace view internal.readout_names as
            select unnest(['a', 'b']) as readout, null as assay
        """)
        yield con


def write_suite(directory, cases, table="lots"):
    expectations = [
        {"type": f"expect_{name}", "kwargs": options, "meta": {"rule": str(index)}}
        for index, (name, options, *_) in enumerate(cases)
    ]
    path = directory / "own.json"
    path.write_text(json.dumps({"meta": {"table": table}, "expectations": expectations}))
    return path


def find_failed_plates(con, directory, cases, table="lots", data_docs=None):
    """Return the set of plates that each of `cases` fails."""
    suite = read_all_suites([write_suite(directory, cases, table)])[-1]
    results = build_rule_results(run_checkpoint(con, [suite], data_docs))
    return [
        {row["plate"] for row in results if row["rule"] == str(index) and not row["passed"]}
        for index in range(len(cases))
    ]


def test_every_stock_expectation_is_tested_or_refused(tmp_path):
    tested_types = {f"expect_{name}" for name, *_ in [*CASES, *SQL_CASES]}
    stock_types = set(registry.list_registered_expectation_implementations())
    assert stock_types - tested_types == UNSUPPORTED_TYPES | QUERY_TYPES
    with pytest.raises(InputError, match="cannot run expect_column_values_to_be_increasing"):
        read_all_suites([write_suite(tmp_path, [("column_values_to_be_increasing", X)])])


def test_failed_rows_are_those_that_the_library_finds_in_a_data_frame(con, tmp_path, monkeypatch):
    monkeypatch.setenv("GX_ANALYTICS_ENABLED", "false")
    failed_plates = find_failed_plates(con, tmp_path, CASES)
    batch = gx.get_context(mode="ephemeral").data_sources.pandas_default.read_dataframe(ROWS)
    suite = read_all_suites([write_suite(tmp_path, CASES)])[-1]
    results = batch.validate(suite, result_format="COMPLETE").results
    assert len(results) == len(CASES)
    for result in results:
        index = int(result.expectation_config.meta["rule"])
        assert result.result or result.success, CASES[index]
        row_indexes = (
            [] if result.success else result.result.get("unexpected_index_list", ROWS.index)
        )
        assert failed_plates[index] == set(ROWS["plate"][row_indexes]), CASES[index]


def test_like_and_type_expectations_run(con, tmp_path):
    failed_counts = list(map(len, find_failed_plates(con, tmp_path, SQL_CASES)))
    assert failed_counts == [count for *_, count in SQL_CASES]


def test_nan_fails_a_minimum_and_is_left_out_of_a_mean(con, tmp_path):
    con.execute("create view gaps as select plate, if(number = 7, 'nan', x) as x from lots")
    cases = [
        ("column_values_to_be_between", X | {"min_value": 0}),
        ("column_values_to_not_be_null", X),
        ("column_mean_to_be_between", X | {"max_value": 200}),
    ]
    assert find_failed_plates(con, tmp_path, cases, "gaps") == [{"<b>P7"}, {"<b>P7"}, set()]


def test_an_empty_table_fails_every_plate_on_a_minimum_row_count(con, tmp_path):
    con.execute("create view no_lots as from lots limit 0")
    cases = [("table_row_count_to_be_between", {"min_value": 1})]
    assert find_failed_plates(con, tmp_path, cases, "no_lots") == [set(ROWS["plate"])]


def test_data_docs_show_names_and_values_as_text(con, tmp_path):
    con.execute("create view few_lots as from lots where number < 3")
    cases = [
        ("column_values_to_match_regex", TEXT | {"regex": "x"}),
        ("column_distinct_values_to_be_in_set", {"column": "plate", "value_set": ["x"]}),
        ("column_most_common_value_to_be_in_set", TEXT | {"value_set": ["x"]}),
    ]
    find_failed_plates(con, tmp_path, cases, "few_lots", tmp_path / "docs")
    pages = "".join(path.read_text("utf-8") for path in (tmp_path / "docs").rglob("*.html"))
    for text in ("<b>P1", "<i>1"):
        assert text not in pages and html.escape(html.escape(text)) not in pages
        assert html.escape(text) in pages
