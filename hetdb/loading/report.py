"""Collects and logs the outcome of a load."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hetdb.errors import format_count, format_list
from hetdb.loading.file_stability import INCOMPLETE_PLATE_SETTLE_SECONDS
from hetdb.loading.plate_events import PlateEvent
from hetdb.progress import log
from hetdb.readers.source import Source

_MAX_NOTE_LINES = 20
_MAX_ERRORS_PER_PLATE = 6


@dataclass
class LoadReport:
    """The plates that were loaded, changed or deferred, and the errors that excluded others."""

    plates: list[str] = field(default_factory=list)
    deferred_plates: list[str] = field(default_factory=list)
    incomplete_plates: list[str] = field(default_factory=list)  # Deferred, as they lack wells.
    removed_plates: list[str] = field(default_factory=list)
    events: list[PlateEvent] = field(default_factory=list)
    skipped_files: dict[str, str] = field(default_factory=dict)
    cell_count: int = 0
    unchanged_file_count: int = 0
    loaded_sources: list[Source] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The inner dictionaries are ordered sets of messages.
    errors_by_barcodes: dict[tuple[str, ...], dict[str, None]] = field(default_factory=dict)

    @property
    def errors(self) -> list[str]:
        errors = []
        for barcodes, messages in self.errors_by_barcodes.items():
            lines = _truncate_lines(list(messages), _MAX_ERRORS_PER_PLATE, "such problem")
            if barcodes:
                names = format_list(f'"{barcode}"' for barcode in barcodes)
                lines.append(f"Nothing of {names} was loaded or changed.")
            errors.append("\n".join(lines))
        return errors

    def log_summary(self, plates_by_source_id: Mapping[int, Sequence[str]]) -> None:
        """Log the outcome. `plates_by_source_id` has the plates of each source, by `id(source)`."""
        for reason, names in self.group_skipped_by_reason().items():
            log.info(f"skipped {format_list(names, 5)}: {reason}")
        notes = _merge_notes(self.loaded_sources, plates_by_source_id)
        for line in _truncate_lines([*notes, *dict.fromkeys(self.notes)], _MAX_NOTE_LINES, "note"):
            log.info(line)
        if self.plates:
            program_counts = Counter(source.program for source in self.loaded_sources)
            origin = ", ".join(
                format_count(count, f"{program} export")
                for program, count in program_counts.items()
            )
            log.info(
                f"loaded {format_count(self.cell_count, 'cell')} on "
                f"{format_count(len(self.plates), 'plate')} ({format_list(self.plates, 4)})"
                + (f" from {origin}" if origin else "")
            )
        if self.unchanged_file_count:
            log.info(
                f"{format_count(self.unchanged_file_count, 'file')} already loaded and unchanged"
            )
        for event in self.events:
            log.warning(str(event))
        if self.removed_plates:
            log.info(f"{format_list(self.removed_plates)}: removed earlier, so not loaded")
        minutes = INCOMPLETE_PLATE_SETTLE_SECONDS // 60
        for plates, reason in (
            (self.deferred_plates, "modified so recently that the files may be incomplete"),
            (self.incomplete_plates, f"lacks mapped wells, and is under {minutes} minutes old"),
        ):
            if plates:
                log.warning(
                    f"{format_list(plates)}: {reason}, so left for the next run. To load them "
                    "now, use --settle-seconds 0 or `hetdb load`."
                )

    def group_skipped_by_reason(self) -> dict[str, list[str]]:
        by_reason = defaultdict(list)
        for path, reason in sorted(self.skipped_files.items()):
            by_reason[reason].append(Path(path).name)
        return by_reason


def _merge_notes(
    sources: list[Source], plates_by_source_id: Mapping[int, Sequence[str]]
) -> list[str]:
    """Return each distinct note of `sources` with its plates, summing any leading counts."""
    plates_by_note: dict[str, dict[str, None]] = defaultdict(dict)
    totals: Counter[str] = Counter()
    for source in sources:
        for note in dict.fromkeys(source.notes):
            count, text = (
                re.split(r"(?<=\d) ", note, maxsplit=1) if note[0].isdigit() else ("0", note)
            )
            totals[text] += int(count.replace(",", ""))
            plates_by_note[text] |= dict.fromkeys(plates_by_source_id[id(source)])
    return [
        f"{format_list(sorted(note_plates), 4)}: "
        + (f"{totals[text]:,} " if totals[text] else "")
        + text
        for text, note_plates in plates_by_note.items()
    ]


def _truncate_lines(lines: list[str], max_lines: int, noun: str) -> list[str]:
    return lines[:max_lines] + (
        [f"and {format_count(len(lines) - max_lines, 'more ' + noun)}"] if lines[max_lines:] else []
    )
