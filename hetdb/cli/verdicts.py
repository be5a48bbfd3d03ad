"""Prints verdicts, and derives the exit status from them."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import click

from hetdb.cli.printing import print_line
from hetdb.errors import InputError, PartialResultError, format_count, format_list

MAX_PRINTED_WARNINGS = 10
_STATUSES_BY_SEVERITY = ("passed", "unchecked", "failed")


def report_verdicts(
    job: Callable[[], Any], as_json: bool = False, *, require_verdict: bool = False
) -> int:
    """Run `job` and print its verdicts, partial ones too; return 1 if any needs review, else 0.

    With `require_verdict`, raise `InputError` if every plate is unchecked.
    """
    print_verdicts = _print_json if as_json else _print_text
    try:
        verdicts = job().to_pylist()
    except PartialResultError as error:
        print_verdicts(error.result.to_pylist())
        raise
    print_verdicts(verdicts)
    if require_verdict and all(row["status"] == "unchecked" for row in verdicts):
        raise InputError(
            "no plate could be checked. Give a plate map with --layout, name the column of control "
            "labels with --role-column, or select the controls with --negative and --positive."
        )
    return int(any(row["needs_review"] for row in verdicts))


def _count_plates_by_status(verdicts: list[dict[str, Any]]) -> Counter[str]:
    """Count plates by their worst readout."""
    ordered = sorted(verdicts, key=lambda row: _STATUSES_BY_SEVERITY.index(row["status"]))
    return Counter({row["plate"]: row["status"] for row in ordered}.values())


def _print_json(verdicts: list[dict[str, Any]]) -> None:
    status_counts = _count_plates_by_status(verdicts)
    summary = {"plates": status_counts.total()} | {
        status: status_counts[status] for status in _STATUSES_BY_SEVERITY
    }
    summary["need_review"] = len({row["plate"] for row in verdicts if row["needs_review"]})
    click.echo(json.dumps(summary | {"verdicts": verdicts}, default=str, indent=2))


def _print_text(verdicts: list[dict[str, Any]]) -> None:
    status_counts = _count_plates_by_status(verdicts)
    unchecked = f", {status_counts['unchecked']:,} unchecked" if status_counts["unchecked"] else ""
    plates = format_count(status_counts.total(), "plate")
    passed_count, failed_count = status_counts["passed"], status_counts["failed"]
    print_line(f"{plates}: {passed_count:,} passed, {failed_count:,} failed{unchecked}")
    unreviewed = [row for row in verdicts if row["needs_review"]]
    _print_failures([row for row in unreviewed if row["is_new"]], "{reasons}")
    if earlier_failures := [row for row in unreviewed if not row["is_new"]]:
        print_line("Failed before, and not yet reviewed (hetdb review):")
        _print_failures(earlier_failures, "{reasons} (since {since:%Y-%m-%d})")
    reviews_by_plate = {
        row["plate"] + (f" [{row['assay']}]" if row["assay"] else ""): row["review"]
        for row in verdicts
        if row["review"]
    }
    for decision in ("accepted", "rejected"):
        reviewed_plates = [
            plate for plate, review in reviews_by_plate.items() if review == decision
        ]
        if reviewed_plates:
            print_line(f"Reviewed and {decision}: {format_list(reviewed_plates)}")
    for reason in sorted({row["reasons"] for row in verdicts if row["status"] == "unchecked"}):
        print_line(f"  unchecked: {reason}")
    if warning_rows := [row for row in verdicts if row["warnings"] and row["status"] != "failed"]:
        print_line("Warnings, which do not fail a plate:")
        _print_warnings(warning_rows)


def _print_warnings(rows: list[dict[str, Any]]) -> None:
    """Print each distinct warning once, with its plates, up to `MAX_PRINTED_WARNINGS`."""
    rows_by_warning: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for row in rows:
        for warning in row["warnings"].split("; "):
            rows_by_warning[warning].append(row)
    for warning, warning_rows in list(rows_by_warning.items())[:MAX_PRINTED_WARNINGS]:
        plates = format_list(dict.fromkeys(row["plate"] for row in warning_rows), 3)
        readouts = format_list(dict.fromkeys(row["readout"] for row in warning_rows), 3)
        print_line(f"  {plates}  {readouts}  {warning}")
    if len(rows_by_warning) > MAX_PRINTED_WARNINGS:
        print_line(f"  and {len(rows_by_warning) - MAX_PRINTED_WARNINGS:,} more in plate_status")


def _print_failures(rows: list[dict[str, Any]], template: str) -> None:
    width = max((len(row["plate"]) for row in rows), default=0)
    for row in rows:
        print_line(f"  {row['plate']:{width}}  {row['readout']}  {template.format_map(row)}")
