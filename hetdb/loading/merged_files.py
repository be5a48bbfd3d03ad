"""Merges small files that were parsed together, because each written block has a fixed cost."""

from collections.abc import Iterator, Sequence

from hetdb.loading.plan import SourceChange
from hetdb.readers.key_resolver import CellBlock
from hetdb.readers.source import BatchRows


def group_adjacent_files(changes: Sequence[SourceChange]) -> Iterator[list[SourceChange]]:
    """Yield `changes` in order, grouping those whose rows are adjacent in one cached block."""
    group: list[SourceChange] = []
    previous = None
    for change in changes:
        rows = _get_mergeable_rows(change)
        is_adjacent = (
            rows
            and previous
            and rows.read_batch is previous.read_batch
            and rows.start == previous.end
        )
        if group and not is_adjacent:
            yield group
            group = []
        group.append(change)
        previous = rows
    if group:
        yield group


def count_file_rows(group: Sequence[SourceChange]) -> list[int]:
    """Return the row count of each file in a `group` of several changes."""
    return [rows.end - rows.start for rows in _list_rows(group)]


def read_merged_files(group: Sequence[SourceChange]) -> CellBlock:
    """Return the cells of a `group` of several changes."""
    rows = _list_rows(group)
    return rows[0].read_batch().slice_rows(rows[0].start, rows[-1].end)


def _list_rows(group: Sequence[SourceChange]) -> list[BatchRows]:
    return [rows for change in group if (rows := change.source.cached_rows)]


def _get_mergeable_rows(change: SourceChange) -> BatchRows | None:
    """Return the cached rows of `change`, if all of them are written, to one plate."""
    is_single_plate = len(change.source.parts) == len(change.new_source_ids) == 1
    return change.source.cached_rows if is_single_plate else None
