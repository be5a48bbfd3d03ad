"""Records in `plate_events` what happened to a plate's cells."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from hetdb.loading.source_records import append_rows
from hetdb.store.statements import Connection, get_utc_now


class PlateEvent(NamedTuple):
    """A row of `plate_events`, without its time."""

    plate: str
    event: Literal["replaced", "removed", "restored", "review lapsed"]
    details: str

    def __str__(self) -> str:
        return f"{self.plate}: {self.event}: {self.details}"


def record_plate_events(con: Connection, events: Iterable[PlateEvent]) -> None:
    """Insert `events` with the current time, in the caller's transaction."""
    time = {"happened_at": get_utc_now()}
    append_rows(con, "plate_events", [event._asdict() | time for event in events])
