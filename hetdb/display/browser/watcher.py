"""Caches snapshots, and reads them again when another program changes the database file."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hetdb.display.browser.snapshot import Snapshot
from hetdb.errors import DatabaseLockedError, HetdbError, UnavailableError

# A job of several commands unlocks the file between them. Reading then would block the next one.
DEBOUNCE_SECONDS = 1.0
MAX_SNAPSHOTS = 4

# Takes a readout's name, or "" for the first readout. Unlocks the file before it returns.
type SnapshotReader = Callable[[str], Snapshot]


class SnapshotResult(NamedTuple):
    """A snapshot, an error message or both. `version` changes when the page must be redrawn."""

    version: str
    snapshot: Snapshot | None = None
    error_message: str = ""


class SnapshotWatcher:
    def __init__(self, path: Path, read_snapshot: SnapshotReader) -> None:
        self.path, self._read_snapshot = path, read_snapshot
        self._cache: dict[str, SnapshotResult] = {}
        self._lock = threading.Lock()

    def get_result(self, readout: str) -> SnapshotResult:
        """Return a readout's results, reading the file only if it has changed."""
        with self._lock:
            version, age = self._read_file_version()
            cached = self._cache.get(readout)
            if cached and cached.version == version:
                return cached
            if cached and abs(age) < DEBOUNCE_SECONDS:
                return self._build_busy_result(cached)
            try:
                result = SnapshotResult(version, self._read_snapshot(readout))
            except DatabaseLockedError as error:
                return self._build_busy_result(cached, f"{error.path} is held by {error.holder}.")
            except UnavailableError as error:
                return self._build_busy_result(cached, str(error))
            except HetdbError as error:
                result = SnapshotResult(version, None, str(error))
            self._cache_result(readout, result)
            return result

    def _read_file_version(self) -> tuple[str, float]:
        """Return a version string of the file and its write-ahead log, and their age in seconds."""
        stats = []
        for path in (self.path, self.path.with_name(f"{self.path.name}.wal")):
            with suppress(OSError):
                stats.append(path.stat())
        version = "+".join(f"{stat.st_ino}-{stat.st_size}-{stat.st_mtime_ns}" for stat in stats)
        return version, time.time() - max((stat.st_mtime for stat in stats), default=0)

    def _build_busy_result(self, cached: SnapshotResult | None, cause: str = "") -> SnapshotResult:
        if cached is None or cached.snapshot is None:
            cause = cause or f"{self.path.name} is being updated."
            return SnapshotResult("busy", None, f"{cause} This page will fill in when it is free.")
        return SnapshotResult(
            "busy",
            cached.snapshot,
            f"{self.path.name} is being updated. These are its earlier results, and may be out"
            " of date. The page will change to the new ones when they are ready.",
        )

    def _cache_result(self, readout: str, result: SnapshotResult) -> None:
        current = [item for item in self._cache.items() if item[1].version == result.version]
        self._cache = dict(current[-MAX_SNAPSHOTS + 1 :]) | {readout: result}
        if result.snapshot and result.snapshot.readout == result.snapshot.readouts[0]:
            self._cache |= dict.fromkeys(("", result.snapshot.readout), result)
