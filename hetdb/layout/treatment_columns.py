"""Finds the column of a plate map that names the treatments, which may differ between plates."""

from collections import Counter
from collections.abc import Iterable, Sequence

from hetdb.layout.control_labels import RoleLabel, is_missing_value, parse_role_label
from hetdb.layout.dose_columns import ColumnCounts
from hetdb.layout.doses import is_dose
from hetdb.layout.plate_maps import headers
from hetdb.layout.plate_maps.tables import MapRecord


def detect_treatment_column(counts: ColumnCounts) -> str | None:
    """Return the likeliest treatment column: by its header, or else by its control labels."""
    nonempty_columns = [
        name for name, values in counts.items() if not all(map(is_missing_value, values))
    ]
    candidates = [
        name
        for name in nonempty_columns
        if not headers.match_headers(headers.SOLVENT, [name])
        and not headers.match_headers(headers.ROLE, [name])
    ]
    indicator_labels = {
        RoleLabel.VEHICLE,
        *((RoleLabel.NEGATIVE, RoleLabel.POSITIVE) if len(nonempty_columns) == 1 else ()),
    }
    content_matches = [
        name
        for name in candidates
        if any(parse_role_label(text) in indicator_labels for text in counts[name])
        and not any(map(is_dose, counts[name]))
        and len(counts[name]) > 1
    ]
    # "Drug A" names the first of two agents, unless it holds the doses of a drug called A.
    header_matches = headers.find_treatment_columns(nonempty_columns) or [
        name
        for name in headers.match_headers(headers.AGENT_NAME, nonempty_columns)
        if headers.strip_header_unit(name).endswith("a")
        and not all(is_dose(text) or is_missing_value(text) for text in counts[name])
    ]
    return next(iter(header_matches or content_matches), None)


def find_fallback_column(
    records: Sequence[MapRecord], column: str, candidates: Iterable[str]
) -> str | None:
    """Return the first of `candidates` that names more of a plate's `records` than `column` does.

    Only the records in which `column` is blank count for a candidate.
    """
    named_count = _count_names(records, column).total()
    blank_records = [record for record in records if is_missing_value(record.get(column, ""))]
    return next(
        (name for name in candidates if _count_names(blank_records, name).total() > named_count),
        None,
    )


def list_naming_columns(records: Sequence[MapRecord]) -> list[str]:
    """Return the text columns that could name the samples in `records`, the likeliest first."""
    columns = list(dict.fromkeys(name for record in records for name in record))
    preferred_columns = headers.find_treatment_columns(columns)
    return [
        name
        for name in dict.fromkeys([*preferred_columns, *columns])
        if 2 * (names := _count_names(records, name)).total() > len(records)
        and len(names) > 1
        and (
            name in preferred_columns
            or (4 * len(names) > len(records) and not any(map(is_dose, names)))
        )
    ]


def _count_names(records: Iterable[MapRecord], column: str) -> Counter[str]:
    """Count the values of `column` that are neither blank nor a role label."""
    counts = Counter(record.get(column, "") for record in records)
    return Counter(
        {
            text: count
            for text, count in counts.items()
            if not is_missing_value(text) and parse_role_label(text) is None
        }
    )
