"""Finds the column that holds the unit of a dose column."""

import re
from collections.abc import Collection, Mapping

from hetdb.layout.control_labels import is_missing_value
from hetdb.layout.doses import extract_header_unit, parse_unit
from hetdb.layout.plate_maps import headers

_QUANTITY = re.compile(r"concentrations?|conc|dosage|doses?")
_UNSPECIFIC_WORDS = re.compile(rf"{_QUANTITY.pattern}|units?(?:of)?|uom|value")
_OTHER_QUANTITY = re.compile(r"vol|time|stock|source|fluid|seed|densit|cell")


def find_unit_column(dose_column: str, values: Mapping[str, Collection[str]]) -> str:
    """Return the unit column of `dose_column`, or "". `values` has each column's distinct values.

    A column that is named after `dose_column` takes precedence, then a plain "unit" column, then
    any column of concentration units that no other quantity claims. Columns after `dose_column`
    come first, since an earlier one may be the unit of a volume.
    """
    if dose_column not in values:
        return ""
    columns = list(values)
    position = columns.index(dose_column)
    next_columns = columns[position + 1 : position + 2]
    candidates = [*columns[position + 1 :], *columns[:position]]
    unit_columns = headers.match_headers(headers.UNIT, candidates)
    stem, agent_key = _get_stem(dose_column), headers.get_agent_key(dose_column)
    for column in unit_columns:
        is_same_agent = (
            agent_key != headers.FIRST_AGENT and headers.get_agent_key(column) == agent_key
        )
        names_quantity = _QUANTITY.search(column.casefold())
        if is_same_agent or (_get_stem(column) == stem and (stem or names_quantity)):
            return column
    if extract_header_unit(dose_column):
        candidates = unit_columns = headers.match_headers(headers.UNIT, next_columns)
    for column in unit_columns:
        # A repeated header is numbered by its position, as in "Unit_5".
        if not _get_stem(column) or (column in next_columns and _get_stem(column).isdecimal()):
            return column
    for column in (*unit_columns, *next_columns):
        texts = [text for text in values[column] if not is_missing_value(text)]
        if (
            column in candidates
            and texts
            and all(map(parse_unit, texts))
            and headers.get_agent_key(column) in (agent_key, headers.FIRST_AGENT)
            and not _OTHER_QUANTITY.search(_get_stem(column))
        ):
            return column
    return ""


def _get_stem(header: str) -> str:
    """Return what `header` is the dose or unit of: "drug1" for "drug1.conc" and "drug1.units"."""
    return _UNSPECIFIC_WORDS.sub("", headers.strip_header_unit(header))
