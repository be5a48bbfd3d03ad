"""Finds the columns of a plate map that hold doses, and parses them with their units."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from hetdb.errors import InputError
from hetdb.layout.control_labels import is_missing_value
from hetdb.layout.doses import (
    Dose,
    detect_decimal_separator,
    extract_header_unit,
    is_dose,
    parse_dose,
)
from hetdb.layout.plate_maps import headers
from hetdb.layout.plate_maps.tables import MapRecord
from hetdb.layout.plate_maps.unit_columns import find_unit_column

type ColumnCounts = Mapping[str, Counter[str]]  # The count of each value, by column.

_CONCENTRATION_HEADER = re.compile(
    r"(?i:conc(?![a-z])|concentration|dose|dosage|molarity)|(?<![A-Za-z])(?:[mµμunp]M|[mµμunp]?g/m[lL])\b"
)
# Concentrations of something other than an agent in the assay's well.
_OTHER_CONCENTRATION = re.compile(
    r"(?i)stock|source|library|cell|seed|dmso|solvent|vehicle|protein|[ei]c_?50|log|(?<![a-z])[dr]na"
)
_LOGARITHM = re.compile(r"(?i)(?<![a-z])log(?![a-z])")


def detect_dose_column(counts: ColumnCounts, agent_key: str) -> str | None:
    """Return the column whose header denotes the dose of the agent `agent_key`, or None."""
    pattern = headers.DOSE if agent_key == headers.FIRST_AGENT else headers.AGENT_DOSE
    matches = headers.sort_assay_headers_first(headers.match_headers(pattern, counts))
    return next(
        (
            name
            for name in matches
            if headers.get_agent_key(name) == agent_key and any(map(is_dose, counts[name]))
        ),
        None,
    )


def infer_dose_column(
    records: Sequence[MapRecord],
    treatments: Sequence[str | None],
    treatment_column: str,
    counts: ColumnCounts,
) -> str | None:
    """Return the column with a dose's header, or else the only concentration that has levels."""
    agent_key = headers.get_agent_key(treatment_column)
    if column := detect_dose_column(counts, agent_key):
        return column
    own_counts = {
        header: values
        for header, values in counts.items()
        if headers.get_agent_key(header) == agent_key
        and header != treatment_column
        and not headers.STIMULUS.match(headers.normalize_header(header))
    }
    candidates = find_varying_concentrations(records, treatments, own_counts)
    return candidates[0] if len(candidates) == 1 else None


def find_varying_concentrations(
    records: Sequence[MapRecord], conditions: Sequence[object], counts: ColumnCounts
) -> list[str]:
    """Return the columns of concentrations that differ between `records` with equal `conditions`.

    A record whose condition is None is ignored.
    """
    return [
        name
        for name, values in counts.items()
        if _CONCENTRATION_HEADER.search(name)
        and not _OTHER_CONCENTRATION.search(name)
        and _has_only_doses(values)
        and has_variation((record.get(name, "") for record in records), conditions)
    ]


def has_variation(texts: Iterable[str], conditions: Sequence[object]) -> bool:
    """Return whether any two of `texts` differ although their `conditions` are equal, not None."""
    first_texts: dict[object, str] = {}
    return any(
        condition is not None and first_texts.setdefault(condition, text) != text
        for text, condition in zip(texts, conditions, strict=True)
    )


def _has_only_doses(texts: Iterable[str]) -> bool:
    return all(is_missing_value(text) or (is_dose(text) and text[0] not in "-−") for text in texts)


def parse_dose_column(
    texts: Sequence[str],
    records: Sequence[tuple[str, MapRecord]],
    column: str,
    counts: ColumnCounts,
    location: str,
) -> list[Dose | None]:
    """Parse `texts`, the values of `column` in `records`, which are pairs of well and record."""
    is_logarithm = bool(_LOGARITHM.search(column))
    header_unit = extract_header_unit(column)
    decimal_separator = detect_decimal_separator(texts)
    unit_column = find_unit_column(column, counts)
    keys = [
        (text, record.get(unit_column, ""))
        for text, (_, record) in zip(texts, records, strict=True)
    ]
    doses: dict[tuple[str, str], Dose | None] = {}
    for (text, unit), (well, _) in zip(keys, records, strict=True):
        if (text, unit) in doses:
            continue
        well_location = f'{location}, well {well}, "{column}"'
        try:
            dose = parse_dose(
                text, header_unit if is_missing_value(unit) else unit, decimal_separator
            )
        except InputError as error:
            raise InputError(f"{well_location}: {error}") from None
        if dose and (is_logarithm or dose.amount < 0):
            reason = "a logarithm" if is_logarithm else "below zero"
            raise InputError(
                f"{well_location}: the dose {text} is {reason}. Write doses, not their logarithms, "
                'or do without them: --dose-column "".'
            )
        doses[text, unit] = dose
    return [doses[key] for key in keys]
