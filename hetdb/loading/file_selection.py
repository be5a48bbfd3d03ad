"""Finds the files of a load, and selects those that must be read."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hetdb.loading import source_records
from hetdb.loading.batch import LoadMode
from hetdb.loading.file_stability import is_recently_modified, wait_for_file_stability
from hetdb.loading.removals import is_named, read_removed_sources
from hetdb.readers.discovery import find_files
from hetdb.readers.remote import find_remote_files, is_url
from hetdb.store.database_state import get_database_state
from hetdb.store.statements import Connection, fetch_column, fetch_records


class FileSelection:
    """The files under a load's inputs. `plate` and `link` are the load's options of those names."""

    def __init__(self, con: Connection, mode: LoadMode, plate: str | None, link: bool) -> None:
        self._con, self._mode, self._plate, self._should_link = con, mode, plate, link
        self.linked_paths = set(fetch_column(con, "select file from linked_files"))
        self.signatures: dict[Path, str] = {}
        self.explicit_paths: set[Path] = set()
        self.unstable_files: set[Path] = set()
        self.urls: dict[Path, str] = {}
        self.reload_paths: set[str] = set()

    def discover_files(self, inputs: Sequence[Any], settle_seconds: float) -> None:
        """Record each file's signature before reading, so that a concurrent change is detected."""
        locations = [
            os.fspath(location).removeprefix("file://") for location in inputs if is_path(location)
        ]
        paths = [
            Path(location).expanduser().resolve() for location in locations if not is_url(location)
        ]
        self.explicit_paths = {*paths, *map(Path, locations)}
        database_stat = Path(get_database_state(self._con).path).stat()

        def read_signatures() -> dict[Path, str]:
            return {
                file: source_records.read_file_signature(file)
                for path in paths
                for file in find_files(path)
                # Closing any descriptor of the database would release this process's lock on it.
                if not _is_same_file(file, database_stat)
            }

        self.signatures = initial_signatures = read_signatures()
        if settle_seconds:
            if wait_for_file_stability(
                set(self.find_changed_files()) - self.explicit_paths, settle_seconds
            ):
                self.signatures = read_signatures()
            self.unstable_files = {
                file
                for file, signature in self.signatures.items()
                if file not in self.explicit_paths
                and (
                    signature != initial_signatures.get(file)
                    or is_recently_modified(file, settle_seconds)
                )
            }
        for location in filter(is_url, locations):
            for url, signature in find_remote_files(location).items():
                self.urls[Path(url)], self.signatures[Path(url)] = url, signature

    def find_changed_files(self) -> list[Path]:
        """Return the files that must be read."""
        loaded_files = {
            row["file"]: row for row in fetch_records(self._con, "select * from loaded_files")
        }
        path_by_file = {
            file: loaded_files[str(file)]["path"]
            for file in self.signatures
            if str(file) in loaded_files
        }
        if self._mode.replace:  # Reload a file if another file has replaced some of its cells.
            requested_paths = set(path_by_file.values())
            stored_sources = source_records.read_stored_sources(self._con)
            shared_plates = {
                source.plate for source in stored_sources if source.path not in requested_paths
            }
            self.reload_paths = {
                stored.path
                for stored in stored_sources
                if stored.n_replaced and stored.plate in shared_plates
            } & requested_paths

        def is_unchanged(file: Path) -> bool:
            row = loaded_files.get(str(file))
            return (
                row is not None
                and (row["stamp"], row["read_options"])
                == (self.signatures[file], self._mode.options_json)
                and self._plate in (None, row["plate_option"])
                and row["path"] not in self.reload_paths
                and not (
                    self._should_link
                    and file.suffix == ".parquet"
                    and row["path"] not in self.linked_paths
                )
            )

        changed_files = {file for file in self.signatures if not is_unchanged(file)}
        restorable_paths = self._find_restorable_paths(path_by_file, changed_files)
        return [
            file
            for file in self.signatures
            if file in changed_files or path_by_file[file] in restorable_paths
        ]

    def _find_restorable_paths(
        self, path_by_file: dict[Path, str], changed_files: set[Path]
    ) -> set[str]:
        """Return all paths of each removed plate that has a changed or explicitly named file."""
        removed_sources = read_removed_sources(self._con)
        files_by_path: dict[str, list[Path]] = {removed.path: [] for removed in removed_sources}
        for file, path in path_by_file.items():
            files_by_path.get(path, []).append(file)
        plates = {
            removed.plate
            for removed in removed_sources
            for files in [files_by_path[removed.path]]
            if changed_files.intersection(files or [Path(removed.path)])
            or is_named(files, removed.name_in_path or removed.barcode, self.explicit_paths)
        }
        return {removed.path for removed in removed_sources if removed.plate in plates}


def is_path(source: object) -> bool:
    """Return whether an input of a load is a path or URL, and not a table."""
    return isinstance(source, str | os.PathLike)


def _is_same_file(file: Path, other_stat: os.stat_result) -> bool:
    with suppress(OSError):
        return os.path.samestat(file.stat(), other_stat)
    return False
