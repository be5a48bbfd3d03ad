"""Executes the part of a load plan for some whole plates, in one transaction."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from hetdb.errors import InputError, format_count, format_list
from hetdb.loading import source_records, well_counts
from hetdb.loading.cell_columns import CellColumns
from hetdb.loading.cell_writer import MAX_NARROW_COLUMNS, CellWriter
from hetdb.loading.link_writer import LinkRows, LinkWriter, read_cells_for_linking
from hetdb.loading.merged_files import count_file_rows, group_adjacent_files, read_merged_files
from hetdb.loading.plan import LoadPlan, SourceChange
from hetdb.loading.plate_events import PlateEvent, record_plate_events
from hetdb.loading.replacements import ReplacementTracker, format_file_names
from hetdb.readers.export import prefetch_items
from hetdb.readers.key_resolver import CellBlock, LoadProblem, PlatePart
from hetdb.readers.programs import DATASET_PARTITION_PATTERN
from hetdb.readers.source import Source
from hetdb.settings import Settings
from hetdb.store.cell_views.views import rebuild_cell_views
from hetdb.store.settings import read_settings
from hetdb.store.statements import Connection, fetch_scalar, get_utc_now

_NARROW_PREFETCH_BLOCKS = 8  # They are read while DuckDB runs an insert.


@dataclass(frozen=True)
class LoadMode:
    """The options of one load: the serialized read options, and how to treat overlapping cells."""

    options_json: str
    replace: bool = False
    append: bool = False


class LoadBatch:
    """One attempt to apply `changes`.

    If `problems` is not empty afterwards, the caller must roll back and retry without the affected
    plates.
    """

    def __init__(
        self, con: Connection, plan: LoadPlan, changes: list[SourceChange], mode: LoadMode
    ) -> None:
        self._con, self._plan, self._changes, self._mode = con, plan, changes, mode
        self.problems: list[tuple[Source, LoadProblem]] = []
        self.notes: list[str] = []
        self.events: list[PlateEvent] = []
        self.cell_counts: Counter[int] = Counter()
        self.plates = {plate for change in changes for plate in change.new_source_ids}
        self.plates |= {stored.plate for change in changes for stored in change.outdated_sources}
        self._new_sources = {
            source_id: source_change.source
            for source_change in changes
            for source_id in source_change.new_source_ids.values()
        }
        self._plate_ids: dict[str, int] = {}

    def apply_changes(self, advance_progress: Callable[[int], None]) -> None:
        for change in self._changes:
            for stored in change.moved_sources:
                self._con.execute(
                    "update sources set path = ?, name_in_path = ? where source_id = ?",
                    [change.source.location, change.source.name_in_path, stored.source_id],
                )
        restored_sources = self._find_restored_sources()
        sources = [change.source for change in self._changes]
        self._plan.removals.update_records(sources, restored_sources)
        if not self.plates:
            return
        tracker = ReplacementTracker(self._con, self._changes, self.plates, self._mode.replace)
        self._delete_outdated_sources()
        self._upsert_plates()
        columns = CellColumns(self._con)
        self._write_cells(columns, advance_progress)
        if not self.problems:
            self._insert_sources()
            self._resolve_overlaps(tracker)
        if not self.problems:
            well_counts.update_well_counts(self._con, self.plates)
            source_records.update_plates(self._con, self.plates)
            self.notes += columns.notes
            had_linked_sources = any(
                stored.is_linked
                for source_change in self._changes
                for stored in source_change.outdated_sources
            )
            if columns.has_changed or had_linked_sources or self._plan.linked_paths:
                rebuild_views_with_fallback(self._con)
            self._reject_unrelated_plates(tracker)
        if not self.problems:
            self.events = [
                PlateEvent(plate, "restored", f"loaded again from {format_file_names(sources)}")
                for plate, sources in restored_sources.items()
            ]
            self.events += [*tracker.list_replacements(), *tracker.update_reviews()]
            record_plate_events(self._con, self.events)

    def _find_restored_sources(self) -> dict[str, list[Source]]:
        """Return the sources that bring back a removed plate, by the name that it had."""
        sources_by_plate: dict[str, list[Source]] = defaultdict(list)
        for change in self._changes:
            for part in change.source.parts.keys() & self._plan.removals.restored_plates.keys():
                if self._plan.plate_by_part[part] in change.new_source_ids:
                    sources_by_plate[self._plan.removals.restored_plates[part]] += [change.source]
        return sources_by_plate

    def _reject_unrelated_plates(self, tracker: ReplacementTracker) -> None:
        for plate, source in tracker.find_unrelated_plates():
            message = (
                f'{source.name} does not have the values that were loaded as "{plate}", and only '
                "its name gives the plate, so it may be another plate. Use --replace to take its "
                "cells instead, or --plate to name another plate."
            )
            self.problems.append((source, LoadProblem(self._plan.barcodes[plate], message)))

    def _delete_outdated_sources(self) -> None:
        source_ids_by_plate: dict[str, set[int]] = defaultdict(set)
        for stored in (stored for change in self._changes for stored in change.outdated_sources):
            source_ids_by_plate[stored.plate].add(stored.source_id)
        for plate, source_ids in source_ids_by_plate.items():
            source_records.delete_cells(self._con, plate, source_ids)
            source_records.delete_matching_rows(self._con, "sources", "source_id", source_ids)

    def _upsert_plates(self) -> None:
        self._plate_ids = dict(self._con.execute("select plate, plate_id from plates").fetchall())
        max_plate_id = max(self._plate_ids.values(), default=0)
        ordered_plates = dict.fromkeys(
            plate for change in self._changes for plate in change.new_source_ids
        )
        rows: list[dict[str, object]] = []
        for plate in ordered_plates:
            repeats = json.dumps(self._plan.repeats[plate], ensure_ascii=False)
            if plate in self._plate_ids:
                self._con.execute("update plates set repeats = ? where plate = ?", [repeats, plate])
                continue
            self._plate_ids[plate] = max_plate_id + len(rows) + 1
            rows.append(
                {
                    "plate": plate,
                    "plate_id": self._plate_ids[plate],
                    "loaded_at": get_utc_now(),
                    "fingerprint": "",
                    "barcode": self._plan.barcodes[plate],
                    "repeats": repeats,
                    "variant": self._plan.variants[plate],
                }
            )
        source_records.append_rows(self._con, "plates", rows)

    def _write_cells(self, columns: CellColumns, advance_progress: Callable[[int], None]) -> None:
        writer, link_rows = CellWriter(self._con, columns, self._plate_ids), LinkRows()
        column_count = max(change.source.column_count for change in self._changes)
        depth = _NARROW_PREFETCH_BLOCKS if column_count <= MAX_NARROW_COLUMNS else 1
        for _, blocks in groupby(
            prefetch_items(self._read_blocks(advance_progress), depth),
            key=lambda block: id(block[0]),
        ):
            link_writer, first_row = None, 0
            for changes, cells in blocks:
                if len(changes) > 1:
                    self._write_merged_files(writer, changes, cells)
                    continue
                (change,) = changes
                ids_by_part = self._check_block(change, cells)
                if change.source.location in self._plan.linked_paths:
                    link_writer = link_writer or LinkWriter(self._con, change.source)
                if not self.problems:
                    (link_writer or writer).add_block(cells, ids_by_part, first_row)
                first_row += len(cells.part_codes)
            if link_writer and not self.problems:
                link_writer.append_link_rows(columns, link_rows)
        if not self.problems:
            writer.flush_buffer()
            link_rows.insert_rows(self._con)

    def _write_merged_files(
        self, writer: CellWriter, changes: list[SourceChange], cells: CellBlock
    ) -> None:
        """Write `cells`, the rows of `changes`, which `group_adjacent_files` has grouped."""
        ids = [item for change in changes for item in change.new_source_ids.items()]
        plate_ids = np.array([self._plate_ids[plate] for plate, _ in ids], np.int32)
        source_ids = [source_id for _, source_id in ids]
        counts = count_file_rows(changes)
        self.cell_counts.update(dict(zip(source_ids, counts, strict=True)))
        first_rows = np.repeat(np.cumsum(counts) - counts, counts)
        if not self.problems:
            source_rows = np.arange(len(first_rows)) - first_rows + 1
            writer.add_rows(
                cells, plate_ids.repeat(counts), np.repeat(source_ids, counts), source_rows
            )

    def _check_block(
        self, change: SourceChange, cells: CellBlock
    ) -> dict[PlatePart, tuple[str, int]]:
        """Count `cells` and record their problems; return each part's plate and source ID."""
        source, problems, ids_by_part = change.source, list(cells.problems), {}
        counts = np.bincount(cells.part_codes, minlength=len(cells.parts))
        for part, count in zip(cells.parts, counts.tolist(), strict=True):
            if part and (plate := self._plan.plate_by_part.get(part, "")) in change.new_source_ids:
                ids_by_part[part] = plate, change.new_source_ids[plate]
                self.cell_counts[change.new_source_ids[plate]] += count
            elif part and count and part not in source.parts:
                problems.append(
                    LoadProblem(None, f"{source.name} changed while it was being read.")
                )
        self.problems += [
            (source, problem) for problem in problems if problem not in source.problems
        ]
        return ids_by_part

    def _read_blocks(
        self, advance_progress: Callable[[int], None]
    ) -> Iterator[tuple[list[SourceChange], CellBlock]]:
        """Yield each block with its changes. It has several if it merges whole, small files."""
        for changes in group_adjacent_files(self._changes):
            change = changes[0]
            read_cells = (
                read_cells_for_linking
                if change.source.location in self._plan.linked_paths
                else Source.read_cells
            )
            try:
                if len(changes) > 1:
                    yield changes, read_merged_files(changes)
                elif change.new_source_ids:
                    for cells in read_cells(change.source):
                        yield changes, change.source.rename_block(cells)
            except (InputError, OSError) as error:
                self.problems.append((change.source, LoadProblem(None, str(error))))
            advance_progress(len(changes))

    def _insert_sources(self) -> None:
        rows = [
            source_records.StoredSource(
                source_id,
                plate,
                change.source.location,
                change.source.program,
                self.cell_counts[source_id],
                0,
                change.source.acquired_at,
                change.source.content_hash,
                self._mode.options_json,
                change.source.location in self._plan.linked_paths,
                change.source.name_in_path,
            )
            for change in self._changes
            for plate, source_id in change.new_source_ids.items()
        ]
        source_records.append_rows(self._con, "sources", [vars(row) for row in rows])

    def _resolve_overlaps(self, tracker: ReplacementTracker) -> None:
        """Report wells and fields that two sources share; with `replace`, delete the old cells."""
        if self._new_sources and not self._mode.append:
            for plate, new_id, old_id, wells in well_counts.find_overlaps(self._con, self.plates):
                if new_source := self._new_sources.get(new_id):
                    self._resolve_overlap(tracker, plate, new_source, old_id, wells)

    def _resolve_overlap(
        self,
        tracker: ReplacementTracker,
        plate: str,
        new_source: Source,
        old_id: int,
        wells: Sequence[str],
    ) -> None:
        old_source = self._new_sources.get(old_id)
        old_name = (
            old_source.name
            if old_source
            else fetch_scalar(self._con, "select path from sources where source_id = ?", old_id)
        )
        if _is_same_dataset(new_source.location, old_name) or (
            old_source and old_source.name > new_source.name
        ):
            return
        location = (
            f'{format_count(len(wells), "well")} of plate "{plate}" ({format_list(wells, 4)})'
        )
        if self._mode.replace and not old_source:
            source_records.delete_cells(self._con, plate, [old_id], wells)
            well_counts.recount_source(self._con, plate, old_id)
            tracker.add_replacement(plate, new_source)
            self.notes.append(f"{new_source.name} replaces {old_name} in {location}")
            return
        remedy = (
            "Load only one of them" if old_source else "Use --replace to take the new cells instead"
        )
        message = (
            f"{new_source.name} has cells in {location} that {old_name} also has. {remedy}, "
            "--plate to name another plate, or --append if they are different cells."
        )
        self.problems.append((new_source, LoadProblem(self._plan.barcodes[plate], message)))


def rebuild_views_with_fallback(con: Connection) -> None:
    """Rebuild the cell views, with default settings if the stored ones do not fit the columns.

    The mismatch is reported later, when the settings are applied.
    """
    try:
        rebuild_cell_views(con, read_settings(con))
    except InputError:
        rebuild_cell_views(con, Settings.model_validate({}))


def _is_same_dataset(path: str, other_path: str) -> bool:
    """Return whether two files are partitions of one table from Spark, Dask or DuckDB."""
    paths = [Path(path), Path(other_path)]
    return paths[0].parent == paths[1].parent and all(
        DATASET_PARTITION_PATTERN.match(file.name) for file in paths
    )
