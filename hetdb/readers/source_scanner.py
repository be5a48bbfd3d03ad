"""The first pass of a load: finds which files contain cells, their plates and their problems.

Knowing every file's plates in advance lets each plate load atomically. Files that are small or
slow to scan are parsed completely and cached; of others, only the plate's columns are read.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path

import pyarrow as pa

from hetdb.errors import InputError
from hetdb.readers import column_names, programs
from hetdb.readers.block_cache import BlockCache
from hetdb.readers.block_spool import BlockSpool, SpoolFullError
from hetdb.readers.cellprofiler_runs import CellProfilerRun, RunTable, group_runs, is_run_table
from hetdb.readers.csv_batch import MAX_BATCHED_FILE_BYTES, CsvBatchCache, read_csv_batch
from hetdb.readers.delimited import DelimitedFile
from hetdb.readers.export import Export, NotCellsError
from hetdb.readers.formats import open_file
from hetdb.readers.key_resolver import CellBlock, KeyResolver, LoadProblem, PlatePart
from hetdb.readers.label_encoding import encode_labels
from hetdb.readers.options import ReadOptions
from hetdb.readers.remote import RemoteParquet
from hetdb.readers.source import BatchRows, Source
from hetdb.readers.table_detection import build_key_resolver

MAX_CACHE_BYTES = 100_000_000
_MAX_FILES_PER_TASK = 512
_MAX_BATCH_FAILURES = 2  # In each directory of a task. Its first file may be atypical.


class SourceScanner:
    """Scans files and tables into `sources`; `skipped` maps each other file to the reason.

    `explicit_paths` are the paths that the user named. With `cache_cells`, up to `MAX_CACHE_BYTES`
    of parsed cells stay in the sources, and further ones in `spool`, so that they are not parsed
    twice.
    """

    def __init__(
        self,
        options: ReadOptions,
        explicit_paths: Collection[Path] = (),
        cache_cells: bool = True,
        spool: BlockSpool | None = None,
    ) -> None:
        self.sources: list[Source] = []
        self.skipped: dict[str, str] = {}
        self._options, self._explicit_paths = options, explicit_paths
        self._cache = BlockCache(MAX_CACHE_BYTES * cache_cells, spool)
        self._batch_cache = CsvBatchCache()

    def add_files(
        self, files: Sequence[Path], advance: Callable[[int], object], threads: int
    ) -> None:
        """Scan `files` on `threads` threads, calling `advance` with each count of files done."""
        tables_by_directory: dict[Path, list[RunTable]] = defaultdict(list)
        with ThreadPoolExecutor(threads) as pool:
            try:
                files_per_task = min(_MAX_FILES_PER_TASK, len(files) // (2 * threads) + 1)
                tasks = [
                    files[start : start + files_per_task]
                    for start in range(0, len(files), files_per_task)
                ]
                for task, results in zip(tasks, pool.map(self._scan_files, tasks), strict=True):
                    self.sources += [item for item in results if isinstance(item, Source)]
                    for run_table in (item for item in results if isinstance(item, RunTable)):
                        tables_by_directory[run_table.path.parent].append(run_table)
                    advance(len(task))
                input_paths = set(files)
                runs = [
                    directory_run
                    for directory, run_tables in tables_by_directory.items()
                    for directory_run in _find_runs(directory, run_tables, input_paths)
                ]
                unreadable_by_directory: dict[Path, list[Source]] = defaultdict(list)
                for source in (source for source in self.sources if not source.program):
                    unreadable_by_directory[source.files[0].parent].append(source)
                self.sources += filter(
                    None, pool.map(lambda run: self._scan_run(run, unreadable_by_directory), runs)
                )
            finally:
                pool.shutdown(cancel_futures=True)
        _reject_mixed_object_types(self.sources)

    def add_table(self, export: Export) -> None:
        self.sources += filter(None, [self._scan_export(export)])

    def add_remote_file(self, url: str) -> None:
        try:
            self.add_table(RemoteParquet(url))
        except InputError as error:
            self.sources.append(Source(url, [Path(url)], url, [LoadProblem(None, str(error))]))

    def _scan_files(self, paths: Sequence[Path]) -> list[Source | RunTable]:
        results: dict[Path, Sequence[Source | RunTable]] = {}
        failure_counts: Counter[Path] = Counter()
        for index, path in enumerate(paths):
            if path in results:
                continue
            results[path] = self._scan_file(path)
            match results[path]:
                case [Source() as source] if failure_counts[path.parent] < _MAX_BATCH_FAILURES:
                    remaining_paths = [
                        other
                        for other in takewhile(partial(_is_sibling, path), paths[index:])
                        if other not in results
                    ]
                    sources = self._scan_csv_batch(source, remaining_paths)
                    failure_counts[path.parent] += not sources
                    results |= {other.files[0]: [other] for other in sources}
        return [item for path in paths for item in results[path]]

    def _scan_csv_batch(self, first_source: Source, paths: list[Path]) -> list[Source]:
        """Return a source for each of `paths` that can be parsed in a batch with `first_source`."""
        if first_source.problems or not (
            first_source.create_resolver and paths and first_source.size <= MAX_BATCHED_FILE_BYTES
        ):
            return []
        resolver, sources = first_source.create_resolver(), []
        if not (files := read_csv_batch(resolver, paths)):
            return []
        cells, batch_paths = files[0].cells, tuple(file.path for file in files)
        read_batch = None
        if store_block := self._cache.reserve_space(sum(file.size for file in files), True):
            with suppress(SpoolFullError):
                read_batch = store_block(cells)
        has_dates = bool(resolver.export.find_columns(column_names.DATE))
        for path, content_hash, size, _, start, end in files:
            parts = (cells.parts[code] for code in sorted({*cells.part_codes[start:end].tolist()}))
            source = replace(
                first_source,
                location=str(path),
                files=[path],
                name=str(path),
                problems=[],
                parts={part: set() for part in parts if part},
                content_hash=content_hash,
                size=size,
                notes=[],
                create_resolver=self._make_resolver_factory(partial(DelimitedFile, path), path),
                cached_blocks=None,
            )
            if has_dates:
                first_row = cells.measurements.slice(start, 1)
                source.acquired_at = programs.find_acquisition_time(resolver.export, first_row)
            if read_batch:
                source.cached_rows = BatchRows(read_batch, start, end)
            else:
                source.read_from_batch = partial(
                    self._batch_cache.read_cells, first_source.create_resolver, batch_paths, path
                )
            sources.append(source)
        return sources

    def _make_resolver_factory(
        self, opener: Callable[[], Export], path: Path
    ) -> Callable[[], KeyResolver]:
        # A source outlives the scan, so its closure must not keep the scanner and its caches alive.
        options, was_discovered = self._options, path not in self._explicit_paths
        return lambda: KeyResolver(opener(), options, was_discovered)

    def _scan_file(self, path: Path) -> Sequence[Source | RunTable]:
        try:
            exports = open_file(path, self._options.objects)
        except NotCellsError as reason:
            self.skipped[str(path)] = str(reason)
            return []
        except (InputError, OSError) as error:
            return [Source(str(path), [path], str(path), [LoadProblem(None, _format_error(error))])]
        if len(exports) == 1 and exports[0].run_scope == "directory" and is_run_table(exports[0]):
            return [RunTable.from_export(exports[0])]
        if len(exports) > 1:
            exports = [export for export in exports if self._is_cell_table(export)]
            for export in exports:
                export.has_sibling_sheets = len(exports) > 1
        return list(filter(None, map(self._scan_export, exports)))

    def _scan_run(
        self, run: CellProfilerRun, unreadable_by_directory: Mapping[Path, list[Source]]
    ) -> Source | None:
        files = run.paths
        for run_table in run.object_tables:
            if run_table not in run.selected_tables:
                self.skipped[str(run_table.path)] = "the objects of the files beside it, again"
        failed_sources = [
            source
            for source in unreadable_by_directory.get(files[0].parent, ())
            if source.files[0].suffix == files[0].suffix
            and source.files[0].name.startswith(run.prefix)
        ]
        if not run.object_tables and not failed_sources:
            self.skipped[str(files[0])] = "a list of images"
        try:
            source = (
                self._scan_export(run.open_export(self._options.objects))
                if run.object_tables
                else None
            )
        except (InputError, OSError) as error:
            source = Source(str(files[0].parent), files, str(files[0].parent))
            source.problems.append(LoadProblem(None, _format_error(error)))
        if source and failed_sources:
            # A join that lacks one of the run's tables would give different cells.
            source.problems = [
                LoadProblem(None, failed_source.problems[0].message)
                for failed_source in failed_sources
            ]
            source.files = files + [failed_source.files[0] for failed_source in failed_sources]
            if (
                not run.image_table
                and source.create_resolver
                and source.create_resolver().plate.origin
            ):
                source.parts = {}  # The unreadable table may be the one that names the plate.
        return source

    def _is_cell_table(self, export: Export) -> bool:
        try:
            self._build_resolver(export)
        except NotCellsError as reason:
            self.skipped[export.name] = str(reason)
            return False
        except InputError:
            pass  # `_scan_export` reports it.
        return True

    def _build_resolver(self, export: Export) -> KeyResolver:
        return build_key_resolver(export, self._options, export.path not in self._explicit_paths)

    def _scan_export(self, export: Export) -> Source | None:
        source = Source(export.location, export.files, export.name)
        source.program = programs.detect_program(export).name
        source.object_type = export.object_type
        resolver = None
        try:
            resolver = self._build_resolver(export)
            self._populate_metadata(source, resolver)
            get_content_hash = export.start_content_hash()
            try:
                self._scan_rows(source, resolver)
            finally:
                source.content_hash = get_content_hash()
        except NotCellsError as reason:
            self.skipped[export.name] = str(reason)
            return None
        except (InputError, OSError) as error:
            if resolver and not source.parts and (barcode := resolver.get_first_barcode()):
                source.parts[PlatePart(barcode, ())] = set()
            source.problems.append(LoadProblem(None, _format_error(error)))
        source.notes += export.notes
        return source

    def _populate_metadata(self, source: Source, resolver: KeyResolver) -> None:
        export = resolver.export
        source.create_resolver = self._make_resolver_factory(export.get_opener(), export.path)
        source.size = export.estimate_size()
        source.column_count = len(resolver.columns)
        source.is_linkable = export.is_linkable and not resolver.cell_filter
        source.acquired_at = programs.find_acquisition_time(export)
        constants = (
            key.parse_label() for key in (resolver.well, resolver.field) if not key.columns
        )
        source.position = " ".join(filter(None, constants))
        source.repeat_columns = {
            repeat_kind: key.columns[0]
            for repeat_kind, key in resolver.repeat_keys.items()
            if key.columns
        }
        if resolver.plate.origin:
            source.notes.append(f"the plate is named from the {resolver.plate.origin}")
        if resolver.well.origin:
            source.notes.append(f"the well is taken from the {resolver.well.origin}")

    def _scan_rows(self, source: Source, resolver: KeyResolver) -> None:
        """Find the parts and problems of `source`. Keep its cells if the cache has space."""
        store_block = self._cache.reserve_space(source.size, resolver.export.is_slow_to_scan)
        if store_block is None:
            _scan_keys(source, resolver)
            return
        blocks = []
        try:
            for cells in resolver.read_cells():
                _record_parts(source, resolver, cells)
                blocks.append(store_block(cells))
            source.cached_blocks = blocks
        except (InputError, SpoolFullError) as error:
            # An invalid value excludes every plate of the file, so those after it must be found.
            source.problems = []
            _scan_keys(source, resolver)
            if isinstance(error, InputError):
                raise


def _is_sibling(path: Path, other_path: Path) -> bool:
    return path.parts[:-1] == other_path.parts[:-1]


def _scan_keys(source: Source, resolver: KeyResolver) -> None:
    """Find the parts and problems of `source` from only the columns that identify them."""
    if resolver.has_possible_repeats:
        for cells in resolver.read_cells(resolver.key_columns):
            _record_parts(source, resolver, cells)
        return
    for _, parts, problems in resolver.scan_parts():
        source.parts |= {part: set() for part in parts if part}
        source.problems += problems


def _record_parts(source: Source, resolver: KeyResolver, cells: CellBlock) -> None:
    source.problems += cells.problems
    for part, well in _list_part_wells(cells, resolver.has_possible_repeats):
        source.parts.setdefault(part, set()).add(well)


def _list_part_wells(cells: CellBlock, include_wells: bool) -> Iterable[tuple[PlatePart, str]]:
    if not len(cells.part_codes):
        return []
    if not include_wells:
        return [(part, "") for part in cells.parts if part]
    _, pairs = encode_labels(
        pa.table({"part": cells.part_codes, "well": cells.wells}), ["part", "well"]
    )
    return [(part, well) for code, well in pairs if (part := cells.parts[int(code)])]


def _reject_mixed_object_types(sources: list[Source]) -> None:
    """Add a problem for a plate whose sources have different object types, as cells and nuclei."""
    first_by_barcode: dict[str, Source] = {}
    for source in (source for source in sources if source.object_type and not source.problems):
        for barcode in source.barcodes:
            other = first_by_barcode.setdefault(barcode, source)
            if other.object_type.casefold() != source.object_type.casefold():
                message = (
                    f"a row of {source.name} is one of the {source.object_type}, but a row of "
                    f"{other.name} is one of the {other.object_type}. Restore the missing table, "
                    "remove that directory, or name objects that both have with --objects."
                )
                source.problems.append(LoadProblem(barcode, message))


def _find_runs(
    directory: Path, run_tables: list[RunTable], input_paths: set[Path]
) -> list[CellProfilerRun]:
    """Return the runs of `run_tables`, including their tables that are not in `input_paths`."""
    suffixes = {run_table.path.suffix for run_table in run_tables}
    sibling_tables = []
    for path in sorted(directory.iterdir()):
        if path not in input_paths and path.suffix in suffixes and path.is_file():
            try:
                sibling_tables += [
                    RunTable.from_export(export)
                    for export in open_file(path)
                    if is_run_table(export)
                ]
            except InputError, OSError:
                continue  # Errors are reported only for `input_paths`.
    runs = group_runs(sorted([*run_tables, *sibling_tables], key=lambda run_table: run_table.path))
    return [
        run
        for run in runs
        if any(table in run_tables for table in (run.image_table, *run.object_tables))
    ]


def _format_error(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"cannot read {error.filename}: {error.strerror}."
    return str(error)
