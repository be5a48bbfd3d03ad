"""Groups the CellProfiler tables of a directory or a database into runs, by name prefix."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from hetdb.errors import format_list
from hetdb.readers.cellprofiler import CellProfilerExport
from hetdb.readers.cellprofiler_tables import is_combined_table, is_image_table, is_object_table
from hetdb.readers.export import Export
from hetdb.readers.programs import get_file_stem, is_class_table

_RELATION_PATTERN = re.compile(r"Parent_(.+)|Children_(.+)_Count")


def is_run_table(export: Export) -> bool:
    """Return whether `export` is an image or object table that CellProfiler wrote, unjoined."""
    if export.run_scope is None or is_class_table(export):
        return False
    return is_object_table(export) or is_image_table(export)


@dataclass(frozen=True)
class RunTable:
    """The properties of a CellProfiler table that grouping needs, without its header."""

    path: Path
    name: str
    is_image_table: bool
    is_combined: bool
    related_types: frozenset[str]  # The object types in its parent and children columns.
    opener: Callable[[], Export]

    @classmethod
    def from_export(cls, export: Export) -> RunTable:
        matches = filter(None, map(_RELATION_PATTERN.fullmatch, export.columns))
        return cls(
            export.path,
            export.table_name or get_file_stem(export.path),
            is_image_table(export),
            is_combined_table(export),
            frozenset(match[1] or match[2] for match in matches),
            export.get_opener(),
        )


@dataclass
class CellProfilerRun:
    """The tables of one CellProfiler run, whose names start with `prefix`."""

    prefix: str
    image_table: RunTable | None
    object_tables: list[RunTable]

    @property
    def selected_tables(self) -> list[RunTable]:
        """The object tables to read: a combined table only if there are no separate ones."""
        separate_tables = [table for table in self.object_tables if not table.is_combined]
        return separate_tables or self.object_tables

    @property
    def paths(self) -> list[Path]:
        """The file of the image table, if any, and of each selected object table."""
        return [table.path for table in (self.image_table, *self.selected_tables) if table]

    def open_export(self, requested_type: str | None) -> Export:
        """Return the joined tables, with one row for each object of `requested_type`."""
        first_table = self.selected_tables[0]
        objects = {table.name[len(self.prefix) :]: table.opener() for table in self.selected_tables}
        if len(objects) == 1 and not self.image_table and not first_table.is_combined:
            return next(iter(objects.values()))
        is_single_file = len(set(self.paths)) == 1
        path = first_table.path if is_single_file else first_table.path.parent
        images = self.image_table.opener() if self.image_table else None
        export = CellProfilerExport(path, images, objects, requested_type)
        export.prefix = "" if is_single_file else self.prefix
        return export


def join_run_tables(tables: Sequence[Export], object_type: str | None) -> Sequence[Export]:
    """Return one export for each run among the `tables` of a file; without a run, `tables`."""
    run_tables = [RunTable.from_export(table) for table in tables if is_run_table(table)]
    runs = [run for run in group_runs(run_tables) if run.object_tables]
    omitted = [table.table_name for table in tables if is_class_table(table)]
    if any(run.image_table for run in runs):
        # CellProfiler writes an image table for every run, so another program added these tables.
        omitted += [
            table.name for run in runs if not run.image_table for table in run.object_tables
        ]
        runs = [run for run in runs if run.image_table]
    exports = [run.open_export(object_type) for run in runs]
    for run, export in zip(runs, exports, strict=True):
        # A run of one table is read unjoined, and needs its name to be queried.
        if len(runs) > 1 and isinstance(export, CellProfilerExport):
            export.table_name = re.sub(r"(?i)_Per_$", "", run.prefix)
        if omitted:
            export.notes.append(
                f"not loaded, as CellProfiler did not write: {format_list(omitted)}"
            )
    return exports or tables


def group_runs(tables: Sequence[RunTable]) -> list[CellProfilerRun]:
    """Group the `tables` of one directory or database into runs.

    An object table belongs to the image table with the longest matching prefix. Object tables
    without an image table are grouped by the part of their name before the object type.
    """
    runs = [
        CellProfilerRun(re.sub(r"(?i)image$", "", table.name), table, [])
        for table in sorted(tables, key=lambda table: -len(table.name))
        if table.is_image_table
    ]
    object_tables = [table for table in tables if not table.is_image_table]
    if len(runs) == 1 and not any(table.name.startswith(runs[0].prefix) for table in object_tables):
        runs[0].prefix = ""  # The user gave each file its own name, with no common prefix.
    object_types = {name for table in object_tables for name in table.related_types}
    for table in object_tables:
        image_runs = (run for run in runs if run.image_table and table.name.startswith(run.prefix))
        run = next(image_runs, None)
        if run is None:
            prefix = _infer_run_prefix(table.name, object_types)
            run = next((run for run in runs if run.prefix == prefix), None)
            if run is None:
                runs.append(run := CellProfilerRun(prefix, None, []))
        run.object_tables.append(table)
    return runs


def _infer_run_prefix(table_name: str, object_types: Collection[str]) -> str:
    """Return `table_name` without its object type, or else a prefix that no other table has."""
    lengths = [
        len(name) for name in object_types if table_name.casefold().endswith(name.casefold())
    ]
    return table_name[: -max(lengths)] if lengths else table_name + "\0"
