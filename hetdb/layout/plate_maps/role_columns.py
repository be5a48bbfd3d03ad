"""Parses role labels from a whole column of words, numeric codes or booleans."""

import re
from collections import Counter
from collections.abc import Sequence

from hetdb.errors import InputError
from hetdb.layout.control_labels import RoleLabel, is_missing_value, parse_role_label
from hetdb.layout.doses import detect_decimal_separator, parse_decimal
from hetdb.layout.plate_maps.headers import normalize_header

type LabelsByValue = dict[str, RoleLabel]

# Matches "control" or an abbreviation of it, in Python and in SQL.
CONTROL_WORD_PATTERN = "(?i)con|ctr|ctl|cntrl"
_TRUE_VALUES = {"1", "1.0", "true", "yes", "y", "x"}
_FALSE_VALUES = {"0", "0.0", "false", "no", "n"}
_CODE_SETS = ({0, 1}, {0, 0.5, 1}, {-1, 1}, {-1, 0, 1})
_EXPLICIT_ROLE_LABELS = {
    RoleLabel.NEGATIVE,
    RoleLabel.POSITIVE,
    RoleLabel.SAMPLE,
    RoleLabel.EMPTY,
    RoleLabel.CONTROL,
}
# If a well has several labels, the earliest in this list is used.
_PRECEDENCE = [
    RoleLabel.NEGATIVE,
    RoleLabel.POSITIVE,
    RoleLabel.EMPTY,
    RoleLabel.SAMPLE,
    RoleLabel.EXTREME,
    RoleLabel.VEHICLE,
    RoleLabel.CONTROL,
]


def classify_column_values(
    header: str, counts: Counter[str], is_role_column: bool
) -> LabelsByValue:
    """Return the role label of each value in `counts` that has one.

    Unless `is_role_column`, the result is empty if no value is an explicit role label.
    """
    texts = [text for text in counts if not is_missing_value(text)]
    if is_role_column and (
        decoded_labels := _parse_numeric_codes(header, texts)
        or _parse_boolean_column(header, texts)
    ):
        return decoded_labels
    allow_abbreviations = is_role_column or {"nc", "pc"} <= set(map(str.casefold, texts))
    labels_by_value = {
        text: label for text in texts if (label := parse_role_label(text, allow_abbreviations))
    }
    if not is_role_column:
        if _EXPLICIT_ROLE_LABELS.isdisjoint(labels_by_value.values()):
            return {}
        labels_by_value = {
            text: label for text, label in labels_by_value.items() if not _is_dose_level(text)
        }
    # If the majority of wells are labelled as samples, any unrecognised label is a control.
    sample_count = sum(
        counts[text] for text, label in labels_by_value.items() if label is RoleLabel.SAMPLE
    )
    if is_role_column and labels_by_value:
        sample_count += counts.total() - sum(counts[text] for text in texts)
    if 2 * sample_count > counts.total():
        return {text: labels_by_value.get(text, RoleLabel.CONTROL) for text in texts}
    return labels_by_value


def parse_spelled_out_control(text: str) -> RoleLabel | None:
    """Return the role of a label like "Negative Control". "negative" alone may be a test result."""
    label = parse_role_label(text) if re.search(CONTROL_WORD_PATTERN, text) else None
    return label if label in (RoleLabel.NEGATIVE, RoleLabel.POSITIVE) else None


def _is_dose_level(text: str) -> bool:
    """Return whether `text` is like "high" or "low", which among treatments are usually doses."""
    return text.casefold() in ("high", "low", "hi", "lo")


def _parse_numeric_codes(header: str, texts: list[str]) -> LabelsByValue:
    """Parse CellProfiler's "PosNegCtrls": the lowest code is negative and the highest positive."""
    decimal_separator = detect_decimal_separator(texts)
    numbers = {text: parse_decimal(text, decimal_separator) for text in texts}
    codes = set(numbers.values())
    if not re.search("pos.*neg|neg.*pos", normalize_header(header)) or codes not in _CODE_SETS:
        return {}
    control_labels_by_code = {-1 if -1 in codes else 0: RoleLabel.NEGATIVE, 1: RoleLabel.POSITIVE}
    return {
        text: next(
            (label for code, label in control_labels_by_code.items() if code == number),
            RoleLabel.SAMPLE,
        )
        for text, number in numbers.items()
    }


def _parse_boolean_column(header: str, texts: list[str]) -> LabelsByValue:
    """Parse a boolean column such as "is_control"; return {} for any other column."""
    label = parse_role_label(normalize_header(header).removeprefix("is"))
    if label is None or not set(map(str.casefold, texts)) <= _TRUE_VALUES | _FALSE_VALUES:
        return {}
    return {text: label for text in texts if text.casefold() in _TRUE_VALUES}


def resolve_well_label(
    parsed_labels: Sequence[tuple[RoleLabel | None, str]], treatment: str | None, location: str
) -> tuple[RoleLabel | None, str]:
    """Return a well's label and its source text, from its `parsed_labels` and its `treatment`."""
    text_by_label = {label: text for label, text in reversed(parsed_labels) if label}
    if RoleLabel.NEGATIVE in text_by_label and RoleLabel.POSITIVE in text_by_label:
        raise InputError(
            f'{location} is labelled both "{text_by_label[RoleLabel.NEGATIVE]}" and '
            f'"{text_by_label[RoleLabel.POSITIVE]}". Correct it, or choose one column with '
            "--role-column."
        )
    treatment_label = parse_role_label(treatment or "")
    if (
        treatment
        and treatment_label in (RoleLabel.VEHICLE, RoleLabel.EXTREME)
        and not _is_dose_level(treatment)
    ):
        text_by_label.setdefault(treatment_label, treatment)
    selected_label = next((label for label in _PRECEDENCE if label in text_by_label), None)
    if selected_label is RoleLabel.CONTROL and treatment:
        return selected_label, treatment
    return selected_label, text_by_label[selected_label] if selected_label else ""
