"""Reads the built-in suites in `expectations/`, and users' custom suites."""

import json
from collections.abc import Iterable
from pathlib import Path

from great_expectations import ExpectationSuite
from great_expectations.exceptions import GreatExpectationsError
from great_expectations.expectations import expectation as base_classes

from hetdb.errors import InputError
from hetdb.resources import get_resource_directory

DEFAULT_TABLE = "plate_qc"
# Great Expectations implements these only for data frames, or only for other databases.
UNSUPPORTED_TYPES = {
    f"expect_column_values_to_{name}"
    for name in (
        *("be_increasing", "be_decreasing", "be_dateutil_parseable", "be_json_parseable"),
        *("match_json_schema", "match_strftime_format", "not_be_outliers"),
    )
}
# These read rows other than those of the suite's table, so they name no failing plate.
QUERY_TYPES = {
    "unexpected_rows_expectation",
    "expect_query_results_to_match_comparison",
    "expect_table_row_count_to_equal_other_table",
}
# These subclass a row-wise expectation, but in SQL they check the column's declared type.
_COLUMN_TYPE_CHECKS = {
    "expect_column_values_to_be_of_type",
    "expect_column_values_to_be_in_type_list",
}


def own_suites() -> list[ExpectationSuite]:
    """Return the built-in suites, which use only stock expectations and run in any project."""
    return [
        read_suite(path) for path in sorted(get_resource_directory("expectations").glob("*.json"))
    ]


def read_all_suites(custom_paths: Iterable[Path]) -> list[ExpectationSuite]:
    """Return the built-in suites, then those in `custom_paths` (JSON files or directories)."""
    suites = own_suites()
    for custom_path in dict.fromkeys(custom_paths):
        paths = sorted(custom_path.glob("*.json")) if custom_path.is_dir() else [custom_path]
        if not paths:
            raise InputError(
                f"the directory {custom_path} has no suite (*.json). Add one, or give --no-suites."
            )
        for path in paths:
            suite = read_suite(path)
            if suite.name in (existing.name for existing in suites):
                raise InputError(f'{path}: there is already a suite "{suite.name}". Rename it.')
            suite.meta = {**suite.meta, "file": path.name}
            suites.append(suite)
    return suites


def read_suite(path: Path) -> ExpectationSuite:
    """Return the suite in a JSON file, without the ids that another project gave it."""
    try:
        document = json.loads(path.read_bytes())
        expectations = [{**expectation, "id": None} for expectation in document["expectations"]]
        suite = ExpectationSuite(
            **{"name": path.stem, **document, "id": None, "expectations": expectations}
        )
    except OSError as error:
        raise InputError(
            f"the suite {path} cannot be read ({error.strerror}). Restore it, or give the suites "
            "again with --suite, or --no-suites."
        ) from None
    except (ValueError, TypeError, KeyError, GreatExpectationsError) as error:
        raise InputError(f"{path} is not a Great Expectations suite: {error}") from None
    if not expectations or len(suite.expectations) != len(expectations):
        raise InputError(f"{path} has no expectations, or ones that cannot be read.")
    types = {expectation.expectation_type for expectation in suite.expectations}
    if unsupported_types := sorted(types & UNSUPPORTED_TYPES):
        raise InputError(
            f"{path}: Great Expectations cannot run {unsupported_types[0]} on this database. "
            "Compute the condition in a plugin's view, and judge that column."
        )
    if types & QUERY_TYPES:
        raise InputError(
            f"{path} contains a query. Make it a plugin's view, and judge its columns."
        )
    return suite


def table_of_suite(suite: ExpectationSuite) -> str:
    """Return the name of the table or view that `suite` validates; its rows are plates or wells."""
    return str((suite.meta or {}).get("table", DEFAULT_TABLE))


def is_row_wise(expectation: base_classes.Expectation) -> bool:
    """Return whether `expectation` checks each row, as opposed to a whole column or table."""
    row_wise_classes = (
        base_classes.ColumnMapExpectation,
        base_classes.ColumnPairMapExpectation,
        base_classes.MulticolumnMapExpectation,
    )
    return (
        isinstance(expectation, row_wise_classes)
        and expectation.expectation_type not in _COLUMN_TYPE_CHECKS
    )


def get_suite_file_name(suite: ExpectationSuite) -> str | None:
    """Return the file name of a custom suite, or None for a built-in one."""
    return (suite.meta or {}).get("file")


def list_reference_free_rules(suites: Iterable[ExpectationSuite]) -> set[str]:
    """Return the rules whose `meta` has `"needs_reference": false`."""
    metas = (expectation.meta or {} for suite in suites for expectation in suite.expectations)
    return {
        meta["rule"] for meta in metas if meta.get("needs_reference") is False and "rule" in meta
    }
