"""Loads files, directories and in-memory tables into a screen. Each plate loads atomically."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from hetdb.errors import InputError, format_count, format_list
from hetdb.loading import load_errors, source_records
from hetdb.loading.batch import LoadBatch, LoadMode, rebuild_views_with_fallback
from hetdb.loading.file_selection import FileSelection, is_path
from hetdb.loading.file_stability import INCOMPLETE_PLATE_SETTLE_SECONDS, is_recently_modified
from hetdb.loading.load_errors import LoadError
from hetdb.loading.memory_limit import estimate_load_memory_mb
from hetdb.loading.plan import LoadPlan, SourceChange
from hetdb.loading.plate_events import PlateEvent, record_plate_events
from hetdb.loading.removals import Removals, delete_plate
from hetdb.loading.renames import restore_plate_names
from hetdb.loading.report import LoadReport
from hetdb.loading.review_validity import record_judged_values
from hetdb.progress import track_progress
from hetdb.readers.arrow import MemoryTable
from hetdb.readers.block_spool import BlockSpool
from hetdb.readers.key_resolver import LoadProblem
from hetdb.readers.options import ReadOptions
from hetdb.readers.source import Source
from hetdb.readers.source_scanner import SourceScanner
from hetdb.settings import Settings
from hetdb.settings.resources import Resources
from hetdb.store.database_state import get_database_state
from hetdb.store.resource_limits import apply_resource_limits, run_with_memory_limit
from hetdb.store.settings import read_settings
from hetdb.store.statements import (
    Connection,
    fetch_column,
    fetch_scalar,
    open_transaction,
)

# Each commit costs a checkpoint, so small plates share one.
_BYTES_PER_TRANSACTION = 200_000_000


class _RetryBatchError(Exception):
    """Rolls back a batch's transaction, so that it can be retried without the invalid plates."""


@dataclass(frozen=True)
class LoadHooks:
    """The caller's steps, which run in each transaction that changes cells."""

    # Returns those of the given plates that lack mapped wells.
    find_incomplete_plates: Callable[[Connection, Collection[str]], set[str]] = lambda *_: set()
    on_change: Callable[[Connection], None] = lambda _: None  # Before the commit.
    on_write_start: Callable[[], None] = lambda: None


_NO_HOOKS = LoadHooks()


def load_sources(
    con: Connection,
    sources: Sequence[Any],
    settings: Settings,
    *,
    plate: str | None = None,
    replace: bool = False,
    append: bool = False,
    link: bool = False,
    wait_for_stable_files: bool = False,
    hooks: LoadHooks = _NO_HOOKS,
) -> LoadReport:
    """Load `sources`: paths, URLs, pandas or Arrow tables, or `MemoryTable`s.

    `plate` names the plate. If a well already has cells from another file, `replace` deletes them
    and `append` keeps both. With `link`, Parquet files are referenced instead of copied. With
    `wait_for_stable_files`, a plate is deferred if one of its files in a directory was modified in
    the last `settle_seconds`, or in the last minutes while it lacks mapped wells.

    The report lists any errors, and `load_errors` stores them. Raise `InputError` if nothing can be
    loaded, unless `wait_for_stable_files` and earlier plates can still be checked.
    """
    if replace and append:
        raise InputError("--replace and --append contradict each other. Give one of them.")
    option_values: dict[str, Any] = settings.loading.model_dump(exclude={"settle_seconds"})
    option_values |= {
        key: tuple(value) for key, value in option_values.items() if isinstance(value, list)
    }
    options = ReadOptions(plate=None if plate is None else str(plate), **option_values)
    mode = LoadMode(source_records.serialize_read_options(options), replace, append)
    settle_seconds = settings.loading.settle_seconds if wait_for_stable_files else 0
    loader = _Loader(con, options, mode, link, hooks, defer_incomplete=bool(settle_seconds))
    spool = BlockSpool(Path(get_database_state(con).path).parent)
    with apply_resource_limits(con, settings.resources), closing(spool):
        loader.files.discover_files(sources, settle_seconds)
        loader.scan_sources(sources, spool)
        loader.write_sources(settings.resources)
    report = loader.report
    is_empty = not (
        report.plates
        or report.unchanged_file_count
        or report.deferred_plates
        or report.incomplete_plates
    )
    # Options with which nothing loads are not stored, and their errors say nothing of the files.
    has_invalid_options = (
        is_empty and report.errors and settings.loading != read_settings(con).loading
    )
    if not has_invalid_options:
        loader.store_errors()
    if is_empty:
        reasons = [
            f"{format_list(names, 5)}: {reason}."
            for reason, names in report.group_skipped_by_reason().items()
        ]
        if has_invalid_options or not (
            wait_for_stable_files and fetch_scalar(con, "select count(*) from plates")
        ):
            raise InputError("\n".join(report.errors or ["no cells were found.", *reasons]))
    report.log_summary(loader.plates_by_source_id)
    return report


def remove_plate(con: Connection, plate: str, hooks: LoadHooks = _NO_HOOKS) -> None:
    """Delete the cells of `plate`. It stays out until a file of it changes or is named again."""
    with open_transaction(con):
        has_links = fetch_scalar(con, "select count(*) from linked_files")
        cell_count = fetch_scalar(con, "select sum(n_cells) from wells where plate = ?", plate)
        record_judged_values(con, [plate])
        delete_plate(con, plate)
        details = f"it had {format_count(cell_count, 'cell')}"
        record_plate_events(con, [PlateEvent(plate, "removed", details)])
        if has_links:
            rebuild_views_with_fallback(con)
        hooks.on_change(con)


class _Loader:
    def __init__(
        self,
        con: Connection,
        options: ReadOptions,
        mode: LoadMode,
        link: bool,
        hooks: LoadHooks,
        defer_incomplete: bool,
    ) -> None:
        self._con, self._options, self._mode, self._should_link = con, options, mode, link
        self._hooks, self._defer_incomplete = hooks, defer_incomplete
        self.files = FileSelection(con, mode, options.plate, link)
        self.report = LoadReport()
        self.plates_by_source_id: dict[int, list[str]] = {}
        self._sources: list[Source] = []
        self._read_paths: set[str] = set()  # Their earlier errors are superseded.
        self._errors: list[LoadError] = []

    def scan_sources(self, inputs: Sequence[Any], spool: BlockSpool) -> None:
        files, urls = self.files.find_changed_files(), self.files.urls
        self.report.unchanged_file_count = len(self.files.signatures) - len(files)
        scanner = SourceScanner(
            self._options, self.files.explicit_paths, cache_cells=not self._should_link, spool=spool
        )
        with track_progress("reading files", len(files)) as advance_progress:
            thread_count = fetch_scalar(self._con, "select current_setting('threads')")
            scanner.add_files(
                [file for file in files if file not in urls], advance_progress, thread_count
            )
            for file in filter(urls.__contains__, files):
                scanner.add_remote_file(urls[file])
                advance_progress(1)
        for table in (item for item in inputs if not is_path(item)):
            scanner.add_table(table if isinstance(table, MemoryTable) else MemoryTable(table))
        self._sources, self.report.skipped_files = scanner.sources, scanner.skipped
        stored_paths = set(fetch_column(self._con, "select path from sources"))
        for path in stored_paths.intersection(scanner.skipped):
            message = f"{path} held cells, but now reads as: {scanner.skipped.pop(path)}."
            self._sources.append(Source(path, [Path(path)], path, [LoadProblem(None, message)]))
        empty_paths = stored_paths - {source.location for source in self._sources if source.parts}
        for source in self._sources:
            source.content_hash = source_records.extend_hash_with_logs(
                source.content_hash, source.files
            )
            if source.location in empty_paths and not source.problems:
                message = f"{source.name} held cells, but now has no rows."
                source.problems.append(LoadProblem(None, message))
        self._read_paths = {*map(str, files), *(source.location for source in self._sources)}
        # The error of a CellProfiler run that could not be joined is stored under its directory.
        self._read_paths |= {
            str(source.files[0].parent) for source in self._sources if len(source.files) > 1
        }
        self.report.notes += restore_plate_names(self._con, self._sources)

    def store_errors(self) -> None:
        """Replace the stored errors of the files that were read by this load's errors."""
        with open_transaction(self._con):
            previous_errors = fetch_scalar(self._con, "select count(*) from load_errors")
            if previous_errors or self._errors:
                load_errors.replace_load_errors(self._con, self._read_paths, self._errors)
                load_errors.delete_errors_of_missing_files(self._con)
                self._hooks.on_change(self._con)

    def write_sources(self, resources: Resources) -> None:
        removals = Removals(self._con, self._sources, self.files.explicit_paths)
        self.report.removed_plates = removals.omitted_plates
        plan = LoadPlan(self._con, self._sources, self._mode.options_json, removals)
        plan.reload_paths = self.files.reload_paths
        for source in self._sources:
            if source.is_linkable and (
                self._should_link or source.location in self.files.linked_paths
            ):
                plan.linked_paths.add(source.location)
            elif self._should_link:
                source.notes.append("copied, as only Parquet files can be linked")
        for source in self._sources:
            if self.files.unstable_files.intersection(source.files):
                plan.excluded_barcodes |= (barcodes := plan.infer_barcodes(source))
                self.report.deferred_plates += sorted(barcodes) or [source.name]
                source.problems = [LoadProblem(None, "")]
                self._read_paths.discard(source.location)
            else:
                for problem in source.problems:
                    self._exclude_plates(plan, source, problem)
        self.report.deferred_plates = sorted(set(self.report.deferred_plates))
        with track_progress("loading", len(self._sources)) as advance_progress:
            for sources in _split_into_batches(plan):
                write_batch = partial(self._write_batch, plan, sources, advance_progress)
                limit_mb = estimate_load_memory_mb(self._con, sources)
                run_with_memory_limit(self._con, resources, write_batch, limit_mb)

    def _exclude_plates(self, plan: LoadPlan, source: Source, problem: LoadProblem) -> None:
        plan.excluded_barcodes |= (barcodes := plan.find_affected_barcodes(source, problem))
        messages = self.report.errors_by_barcodes.setdefault(tuple(sorted(barcodes)), {})
        messages[problem.message] = None
        if source.files:  # A table in memory cannot be repaired and loaded again.
            error_barcodes: Sequence[str | None] = sorted(barcodes)
            self._errors += [
                LoadError(source.location, barcode, problem.message)
                for barcode in error_barcodes or [None]
            ]

    def _write_batch(
        self, plan: LoadPlan, sources: list[Source], advance_progress: Callable[[int], None]
    ) -> None:
        for attempt in itertools.count():
            changes = plan.compute_changes(sources)
            batch = LoadBatch(self._con, plan, changes, self._mode)
            incomplete_plates: set[str] = set()
            if batch.plates:
                self._hooks.on_write_start()
            try:
                with open_transaction(self._con):
                    batch.apply_changes(advance_progress if attempt == 0 else lambda steps: None)
                    if batch.problems:
                        raise _RetryBatchError
                    if incomplete_plates := self._find_unfinished_plates(changes):
                        raise _RetryBatchError
                    self._record_loaded_files(changes)
                    if batch.plates:
                        self._hooks.on_change(self._con)
                break
            except _RetryBatchError:
                self.report.incomplete_plates += sorted(incomplete_plates)
                plan.excluded_barcodes |= {plan.barcodes[plate] for plate in incomplete_plates}
                for source, problem in batch.problems:
                    source.problems.append(problem)
                    self._exclude_plates(plan, source, problem)
        self._update_report(batch, changes, plan.excluded_barcodes)

    def _find_unfinished_plates(self, changes: list[SourceChange]) -> set[str]:
        """Return the plates that lack mapped wells, and have a recent file from a directory."""
        recent_plates = {
            plate
            for change in (changes if self._defer_incomplete else ())
            if any(
                is_recently_modified(file, INCOMPLETE_PLATE_SETTLE_SECONDS)
                for file in set(change.source.files) - self.files.explicit_paths
            )
            for plate in change.new_source_ids
        }
        return recent_plates and self._hooks.find_incomplete_plates(self._con, recent_plates)

    def _record_loaded_files(self, changes: list[SourceChange]) -> None:
        """Record the completely loaded files, which later loads skip while unchanged."""
        incomplete_paths = {change.source.location for change in changes if not change.is_complete}
        path_by_file = {
            file: source_change.source.location
            for source_change in changes
            for file in source_change.source.files
        }
        source_records.delete_matching_rows(
            self._con, "loaded_files", "file", map(str, path_by_file)
        )
        duplicate_paths = {change.source.location for change in changes if change.is_duplicate}
        rows: list[dict[str, object]] = [
            {
                "file": str(file),
                "path": path,
                "stamp": self.files.signatures[file],
                "read_options": self._mode.options_json,
                "plate_option": self._options.plate,
            }
            for file, path in path_by_file.items()
            if path not in incomplete_paths
            and path not in duplicate_paths
            and file in self.files.signatures
        ]
        source_records.append_rows(self._con, "loaded_files", rows)

    def _update_report(
        self, batch: LoadBatch, changes: list[SourceChange], excluded_barcodes: set[str]
    ) -> None:
        report = self.report
        report.plates += sorted(batch.plates)
        report.cell_count += batch.cell_counts.total()
        report.notes += batch.notes
        report.events += batch.events
        for change in changes:
            source = change.source
            source.release_cells()
            if change.new_source_ids:
                report.loaded_sources.append(source)
                self.plates_by_source_id[id(source)] = list(change.new_source_ids)
            elif change.is_complete and not source.parts:
                report.skipped_files[source.name] = "no rows"
            elif source.barcodes - excluded_barcodes:
                report.unchanged_file_count += len(source.files) or 1
            if change.is_duplicate:
                report.skipped_files[source.name] = "a copy of cells that are already loaded"


def _split_into_batches(plan: LoadPlan) -> Iterator[list[Source]]:
    batch: list[Source] = []
    batch_bytes = 0
    for group in plan.group_sources():
        batch += group
        batch_bytes += sum(source.size for source in group)
        if batch_bytes >= _BYTES_PER_TRANSACTION:
            yield batch
            batch, batch_bytes = [], 0
    if batch:
        yield batch
