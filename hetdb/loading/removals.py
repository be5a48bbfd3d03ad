"""Keeps a removed plate out of later loads, until its file changes or is named again."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from hetdb.loading.source_records import (
    delete_cells,
    delete_matching_rows,
    has_same_repeats,
    is_path_missing,
    read_stored_sources,
    update_plates,
)
from hetdb.readers.key_resolver import PlatePart
from hetdb.readers.source import Source
from hetdb.store.statements import Connection, fetch_records

_RECORD_REMOVAL_SQL = """
    insert into removed_sources by name
    select
        plate, coalesce(barcode, plate) as barcode, coalesce(repeats, '{}') as repeats, path,
        content_hash, name_in_path
    from sources inner join plates using (plate) where plate = ?
"""


@dataclass(frozen=True)
class RemovedSource:
    """A row of `removed_sources`."""

    plate: str
    barcode: str
    repeats: str
    path: str
    content_hash: str
    name_in_path: str | None

    def is_source_of(self, part: PlatePart) -> bool:
        return part.barcode == self.barcode and has_same_repeats(part, json.loads(self.repeats))


def read_removed_sources(con: Connection) -> list[RemovedSource]:
    return [RemovedSource(**row) for row in fetch_records(con, "from removed_sources")]


def delete_plate(con: Connection, plate: str) -> None:
    """Delete the cells of `plate`, and move its rows of `sources` to `removed_sources`."""
    con.execute(_RECORD_REMOVAL_SQL, [plate])
    source_ids = [source.source_id for source in read_stored_sources(con) if source.plate == plate]
    delete_cells(con, plate, source_ids)
    delete_matching_rows(con, "sources", "plate", [plate])
    update_plates(con, [plate])


def is_named(files: Sequence[Path], barcode: str, explicit_paths: Collection[Path]) -> bool:
    """Return whether the user named one of `files`, or a parent directory called `barcode`."""
    return any(
        file in explicit_paths
        or any(parent.name == barcode and parent in explicit_paths for parent in file.parents)
        for file in files
    )


class Removals:
    """Decides which parts of the scanned `sources` stay out, because their plate was removed."""

    def __init__(
        self, con: Connection, sources: Sequence[Source], explicit_paths: Collection[Path]
    ) -> None:
        self._con = con
        by_path: dict[str, list[RemovedSource]] = defaultdict(list)
        by_hash: dict[str, list[RemovedSource]] = defaultdict(list)
        for removed in read_removed_sources(con):
            by_path[removed.path].append(removed)
            by_hash[removed.content_hash].append(removed)
        self._removed_by_part: dict[tuple[int, PlatePart], RemovedSource] = {}
        # The name under which each part was removed, if it returns.
        self.restored_plates: dict[PlatePart, str] = {}
        for source in sources:
            for part in source.parts:
                same_content, same_path = (
                    [removed for removed in candidates if removed.is_source_of(part)]
                    for candidates in (by_hash[source.content_hash], by_path[source.location])
                )
                name = source.name_in_path or part.barcode
                if (
                    same_content
                    and source.files
                    and not is_named(source.files, name, explicit_paths)
                ):
                    self._removed_by_part[id(source), part] = same_content[0]
                elif same_content or same_path:
                    self.restored_plates[part] = (same_content or same_path)[0].plate
        restored = set(self.restored_plates.values())
        self._removed_by_part = {
            key: removed
            for key, removed in self._removed_by_part.items()
            if removed.plate not in restored
        }

    @property
    def omitted_plates(self) -> list[str]:
        return sorted({removed.plate for removed in self._removed_by_part.values()})

    def is_removed(self, source: Source, part: PlatePart) -> bool:
        return (id(source), part) in self._removed_by_part

    def update_records(self, sources: Sequence[Source], restored: Collection[str]) -> None:
        """Follow renamed files among `sources`, and delete the records of the `restored` plates."""
        for source in sources if self._removed_by_part else ():
            for part in source.parts:
                removed = self._removed_by_part.get((id(source), part))
                if removed and removed.path != source.location and is_path_missing(removed.path):
                    self._con.execute(
                        "update removed_sources set path = ?, name_in_path = ? where path = ?",
                        [source.location, source.name_in_path, removed.path],
                    )
        if restored:
            # The plate's files that this load did not read are read by the next one.
            self._con.execute(
                "delete from loaded_files where path in "
                "(select path from removed_sources where list_contains(?, plate))",
                [list(restored)],
            )
            delete_matching_rows(self._con, "removed_sources", "plate", restored)
