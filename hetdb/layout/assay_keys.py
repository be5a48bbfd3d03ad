"""What identifies an assay, and the timepoints of plates."""

import json
import re
from typing import NamedTuple

from hetdb.store.statements import Connection

# The kinds of repeat in `plates.repeats` that are timepoints.
_TIME_REPEATS = ("t", "time ", "day ", "frame ")
_NO_TIMEPOINT = "no timepoint"
_HOURS_BY_UNIT = {"s": 1 / 3600, "m": 1 / 60, "h": 1.0, "d": 24.0, "w": 168.0}
_DURATION_PATTERN = re.compile(
    r"(?i)(?:t|time|day|frame)? ?(-?\d+(?:\.\d+)?) ?"
    r"(s|sec(?:ond)?s?|min(?:ute)?s?|h|hrs?|hours?|d|days?|w|weeks?)?"
)


class AssayKey(NamedTuple):
    """The values of an assay's defining columns, and the timepoint of its plates or ""."""

    values: tuple[str, ...]
    timepoint: str = ""

    @property
    def parts(self) -> tuple[str, ...]:
        return (*self.values, self.timepoint) if self.timepoint else self.values

    @property
    def name(self) -> str:
        return ", ".join(self.parts)


def read_plate_timepoints(con: Connection) -> dict[str, str]:
    """Return each plate's timepoint, as in its name ("t2"); nothing if the screen has only one."""
    rows = con.execute("select plate, coalesce(repeats, '{}') from plates").fetchall()
    repeats = {plate: json.loads(text) for plate, text in rows}
    kinds = [
        kind
        for kind in _TIME_REPEATS
        if len({values[kind] for values in repeats.values() if kind in values}) > 1
    ]
    return {
        plate: " ".join(kind + values[kind] for kind in kinds if kind in values) or _NO_TIMEPOINT
        for plate, values in repeats.items()
        if kinds
    }


def parse_time(text: str) -> float | None:
    """Return the number in a timepoint such as "t2" or "30 min", in hours if it has a unit.

    >>> parse_time("t2"), parse_time("time 30 min"), parse_time("10:32")
    (2.0, 0.5, None)
    """
    if not (match := _DURATION_PATTERN.fullmatch(text)):
        return None
    return float(match[1]) * _HOURS_BY_UNIT[(match[2] or "h")[0].lower()]
