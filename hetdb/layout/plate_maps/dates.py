"""Parses the date column of a plate map."""

from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta

_DATE_FORMATS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_DATETIME_FORMATS = [
    date_format + time_format
    for date_format in _DATE_FORMATS
    for time_format in ("", " %H:%M", " %H:%M:%S")
]
_SEPARATORS = str.maketrans("-/.,", "    ")
_EXCEL_EPOCH = datetime(1899, 12, 30)


def parse_dates(texts: Collection[str]) -> dict[str, datetime] | None:
    """Return the date of each of `texts`, or None if no format fits all or the result is ambiguous.

    01/03/2024 is ambiguous alone, but not together with 14/03/2024.
    """
    if all(text.isdecimal() and len(text) == 5 for text in texts):
        return {text: _EXCEL_EPOCH + timedelta(days=int(text)) for text in texts}
    with suppress(ValueError):
        return {text: datetime.fromisoformat(text).replace(tzinfo=None) for text in texts}
    candidates = []
    for datetime_format in _DATETIME_FORMATS:
        with suppress(ValueError):
            candidates.append(
                {
                    date_text: datetime.strptime(date_text.translate(_SEPARATORS), datetime_format)
                    for date_text in texts
                }
            )
    return (
        candidates[0]
        if candidates and all(candidate == candidates[0] for candidate in candidates)
        else None
    )
