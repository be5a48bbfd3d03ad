"""Turns expectations' outcomes into one row for each rule, plate and readout."""

import re
import string
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from hetdb.errors import InputError, UnavailableError
from hetdb.validation.checkpoint import ExpectationOutcome
from hetdb.validation.custom_tables import VERDICT_READOUTS_KEY
from hetdb.validation.suites import get_suite_file_name

# The key includes the severity, so a warning never overwrites a failure with the same rule name.
_RULE_KEY_COLUMNS = ("plate", "readout", "rule", "severity")


def build_rule_results(outcomes: Iterable[ExpectationOutcome]) -> list[dict[str, Any]]:
    """Return rows of `qc_results`. A rule passes if all of its expectations pass."""
    results: dict[tuple[str, ...], dict[str, Any]] = {}
    for outcome in outcomes:
        for row in _iterate_result_rows(outcome):
            merged = results.setdefault(tuple(row[column] for column in _RULE_KEY_COLUMNS), row)
            limit = row["limit_value"] if row["limit_value"] is not None else merged["limit_value"]
            if merged["passed"] and (not row["passed"] or merged["limit_value"] is None):
                merged.update(row)
            if merged["limit_value"] is None:
                merged["limit_value"] = limit
    return list(results.values())


def _iterate_result_rows(outcome: ExpectationOutcome) -> Iterator[dict[str, Any]]:
    config: Any = outcome.result.expectation_config
    meta, options = config.meta or {}, config.kwargs
    columns = [options[key] for key in ("column", "column_A", "column_B") if key in options]
    observed_column: Any = meta.get("observed", columns[0] if columns else None)
    limit_column = next((column for column in columns if column != observed_column), None)
    is_custom_suite = get_suite_file_name(outcome.suite) is not None
    rule = meta.get("rule", f"{outcome.suite.name}.{observed_column or config.type}")
    # Great Expectations passes a NULL. The built-in suites test for it; a custom one may not.
    required_columns: list[str] = []
    if is_custom_suite and outcome.is_row_wise and "null" not in config.type:
        required_columns = columns or ([] if "unique" in config.type else options["column_list"])
    failing_keys = _collect_failing_keys(outcome)
    for row in outcome.rows:
        is_defined = all(row.get(column, 0) is not None for column in required_columns)
        passed = is_defined and _get_row_key(outcome, row) not in failing_keys
        value = _to_optional_float(row.get(observed_column))
        limit = row[limit_column] if limit_column else _find_nearest_bound(options, value)
        for readout in row[VERDICT_READOUTS_KEY] if is_custom_suite else [row["readout"]]:
            reason = None
            if not passed:
                fields = {"readout": readout} | row
                reason = _format_failure_reason(meta, rule, observed_column, limit_column, fields)
                if fields["readout"] not in (readout, None) and "message" not in meta:
                    reason += f" ({fields['readout']})"
            yield {
                "plate": str(row["plate"]),
                "readout": readout,
                "rule": rule,
                "severity": config.severity.value,
                "observed": value,
                "limit_value": _to_optional_float(limit),
                "passed": passed,
                "reason": reason,
            }


def _collect_failing_keys(outcome: ExpectationOutcome) -> set[tuple[Any, ...]]:
    """Return the keys of the failing rows: all rows, if a table-level expectation failed."""
    if outcome.result.success:
        return set()
    if not outcome.is_row_wise:
        return {_get_row_key(outcome, row) for row in outcome.rows}
    config: Any = outcome.result.expectation_config
    detail = outcome.result.result
    unexpected_rows = detail.get("unexpected_index_list") or []
    if config.type == "expect_compound_columns_to_be_unique":  # It is counted, but lists no rows.
        unexpected_rows = _find_duplicate_rows(outcome.rows, config.kwargs)
    if len(unexpected_rows) != detail["unexpected_count"]:
        raise UnavailableError("Great Expectations did not list every plate that failed.")
    return {_get_row_key(outcome, row) for row in unexpected_rows}


def _get_row_key(outcome: ExpectationOutcome, row: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(row.get(key) for key in outcome.key_columns)


def _find_duplicate_rows(
    rows: Iterable[dict[str, Any]], options: dict[str, Any]
) -> list[dict[str, Any]]:
    """Return the rows that share their values of `column_list`, subject to `ignore_row_if`."""
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[column] for column in options["column_list"])].append(row)
    is_ignored = {"all_values_are_missing": all, "any_value_is_missing": any}.get(
        options.get("ignore_row_if", "all_values_are_missing")
    )
    return [
        row
        for values, group in groups.items()
        if len(group) > 1 and not (is_ignored and is_ignored(value is None for value in values))
        for row in group
    ]


def _find_nearest_bound(options: dict[str, Any], value: float | None) -> float | None:
    bounds = [_to_optional_float(options.get(key)) for key in ("min_value", "max_value")]
    numbers = [bound for bound in bounds if bound is not None]
    if value is None or not numbers:
        return next(iter(numbers), None)
    return numbers[0] if value < (numbers[0] + numbers[-1]) / 2 else numbers[-1]


def _to_optional_float(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) else None


class _MessageFormatter(string.Formatter):
    """Formats a message, adding digits until the `compared` numbers print differently."""

    def __init__(self, *compared: object) -> None:
        self._compared = {number for number in compared if isinstance(number, float)}

    def format_field(self, value: Any, format_spec: str) -> str:
        if value is None:
            return "undefined"
        precision_match = re.fullmatch(r"\.(\d+)([fg])", format_spec)
        if precision_match and isinstance(value, float) and value in self._compared:
            for digits in range(int(precision_match[1]), 18):
                format_spec = f".{digits}{precision_match[2]}"
                formatted = {format(number, format_spec) for number in self._compared}
                if len(formatted) == len(self._compared):
                    break
        return super().format_field(value, format_spec)


def _format_failure_reason(
    meta: dict[str, Any],
    rule: str,
    observed_column: str | None,
    limit_column: str | None,
    row: dict[str, Any],
) -> str:
    if "message" in meta and row.keys() != {"plate", "readout", VERDICT_READOUTS_KEY}:
        try:
            formatter = _MessageFormatter(
                row.get(observed_column or ""), row.get(limit_column or "")
            )
            return formatter.vformat(meta["message"], (), row)
        except (KeyError, IndexError, ValueError, AttributeError) as error:
            raise InputError(
                f"the message of the rule {rule} cannot be filled in: {error}"
            ) from None
    if observed_column not in row:
        return f"{rule} does not hold"
    value = row[observed_column]
    formatted = _MessageFormatter().format_field(value, ".4g" if isinstance(value, float) else "")
    return f"{rule} is {formatted}" + (f" in {row['well']}" if row.get("well") else "")
