"""Compares loaded plates before and after a batch changes their cells."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from hetdb.errors import format_count, format_list
from hetdb.loading import review_validity, value_hashes
from hetdb.loading.plan import SourceChange
from hetdb.loading.plate_events import PlateEvent
from hetdb.readers.source import Source
from hetdb.store.statements import Connection

_CELL_COUNTS_SQL = "select plate, sum(n_cells) from wells group by plate"


class ReplacementTracker:
    """The state of `plates` before `changes`. Create it in their transaction, before they apply.

    If `allow_new_content`, no plate is checked for being replaced by a different plate.
    """

    def __init__(
        self,
        con: Connection,
        changes: Sequence[SourceChange],
        plates: Collection[str],
        allow_new_content: bool,
    ) -> None:
        self._con, self._plates = con, plates
        self._cell_counts = dict(con.execute(_CELL_COUNTS_SQL).fetchall())
        self._replacing_sources: dict[str, list[Source]] = defaultdict(list)
        overwritten: dict[str, Source] = {}
        for change in changes:
            for stored in change.outdated_sources:
                self.add_replacement(stored.plate, change.source)
                is_rewritten = stored.content_hash != change.source.content_hash
                if is_rewritten and stored.plate in change.new_source_ids:
                    overwritten.setdefault(stored.plate, change.source)
        self._unverified = {
            plate: source
            for plate, source in overwritten.items()
            if not allow_new_content and source.is_named_by_path
        }
        self._columns = value_hashes.list_sampled_columns(con) if self._unverified else []
        self._old_values: dict[str, pa.Table] = {
            plate: value_hashes.read_plate_values(con, plate, self._columns)
            for plate in self._unverified
            if value_hashes.has_readable_cells(con, plate)
        }
        review_validity.record_judged_values(con, plates)
        self._decisions = review_validity.describe_active_decisions(con)

    def add_replacement(self, plate: str, source: Source) -> None:
        """Record that `source` replaces cells of `plate`."""
        self._replacing_sources[plate].append(source)

    def find_unrelated_plates(self) -> Iterator[tuple[str, Source]]:
        """Yield each plate that only a path names, and whose new values are unlike its old ones."""
        for plate, source in self._unverified.items():
            if plate not in self._old_values or not value_hashes.has_shared_values(
                self._con,
                self._old_values[plate],
                value_hashes.read_plate_values(self._con, plate, self._columns),
            ):
                yield plate, source

    def update_reviews(self) -> list[PlateEvent]:
        """Carry the reviews over to the new cells; return the events of those that lapsed."""
        review_validity.carry_over_reviews(self._con, self._plates)
        remaining = review_validity.describe_active_decisions(self._con) if self._decisions else {}
        return [
            PlateEvent(plate, "review lapsed", f"it was {text}, but its values have changed")
            for review_id, (plate, text) in self._decisions.items()
            if review_id not in remaining
        ]

    def list_replacements(self) -> list[PlateEvent]:
        """Return an event for each plate whose cells were replaced."""
        cell_counts = dict(self._con.execute(_CELL_COUNTS_SQL).fetchall())
        events = []
        for plate, sources in sorted(self._replacing_sources.items()):
            previous = format_count(self._cell_counts.get(plate, 0), "cell")
            files = format_file_names(sources)
            details = (
                f"it had {previous}, and has {cell_counts[plate]:,} after loading {files}"
                if plate in cell_counts
                else f"it had {previous}; {files} is now loaded under other plate names"
            )
            events.append(PlateEvent(plate, "replaced", details))
        return events


def format_file_names(sources: Iterable[Source]) -> str:
    """Return the first few distinct file names of `sources`, without directories."""
    return format_list(dict.fromkeys(Path(source.location).name for source in sources), 3)
