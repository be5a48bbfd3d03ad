"""Finds the columns that may define assays, and reads their values."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from hetdb.layout.assay_keys import parse_time
from hetdb.layout.control_labels import is_missing_value
from hetdb.layout.plate_maps import headers
from hetdb.layout.well_annotations import DesignWell

type ColumnValues = list[str | None]  # One for each well; None where it has no value.

_BIOLOGY = re.compile(
    r"(?:cell(?:line|type)s?|donor|patient|genotype|growthcondition)(?:name|id|no|number)?"
)
TIME = re.compile(
    r"(?:treatment|incubation|exposure)?time(?:point)?(?:s|sec|min|h|hr|hrs|hours|d|days)?|hours?"
)
_NO_STIMULUS = "none"


def match_candidate_headers(columns: Iterable[str]) -> list[str]:
    """Return the `columns` that name a cell line, cell type, donor, genotype, stimulus or time."""
    column_list = sorted(columns)
    return [
        column
        for pattern in (_BIOLOGY, headers.STIMULUS, TIME)
        for column in headers.match_headers(pattern, column_list)
    ]


def is_time_column(name: str) -> bool:
    """Return whether the header `name` denotes a time."""
    return bool(headers.match_headers(TIME, [name]))


def has_only_durations(texts: Iterable[str | None]) -> bool:
    """Return whether every one of `texts` is blank or a duration, unlike a time of day."""
    return all(parse_time(text) is not None for text in set(texts) if text)


def read_column_values(wells: Sequence[DesignWell], name: str) -> ColumnValues:
    """Return each well's value in the column `name`, which maps may spell differently.

    Values that differ only in case get their most frequent spelling. A blank stimulus is "none".
    """
    column_by_header_set = {
        header_set: headers.resolve_column_name(name, header_set)
        for header_set in {tuple(well.values) for well in wells}
    }
    texts = [well.values.get(column_by_header_set[tuple(well.values)] or "") for well in wells]
    is_stimulus = bool(headers.match_headers(headers.STIMULUS, [name]))
    is_biology = bool(headers.match_headers(_BIOLOGY, [name]))
    counts = Counter(text for text in texts if text is not None)
    spellings: dict[str, str] = {}
    values: dict[str | None, str | None] = {None: None}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        if is_missing_value(text):
            is_level = is_stimulus or (text.casefold() == _NO_STIMULUS and not is_biology)
            values[text] = _NO_STIMULUS if is_level else None
        else:  # "A" and "a" may be different codes.
            values[text] = spellings.setdefault(text.casefold() if len(text) > 2 else text, text)
    return [values[text] for text in texts]
