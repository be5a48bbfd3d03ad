"""Detects files that an instrument may still be writing, by their modification times."""

import time
from collections.abc import Iterable
from pathlib import Path

from hetdb.readers.discovery import list_write_ahead_logs

# A plate that lacks mapped wells is deferred until its newest file is this old.
INCOMPLETE_PLATE_SETTLE_SECONDS = 15 * 60
_MAX_SLEEP_SECONDS = 10


def wait_for_file_stability(files: Iterable[Path], min_age_seconds: float) -> bool:
    """Sleep until the newest of `files` is `min_age_seconds` old, and return whether it slept.

    It does not sleep if that would take longer than `_MAX_SLEEP_SECONDS`.
    """
    newest_age_seconds = min(map(_get_age_seconds, files), default=min_age_seconds)
    remaining_seconds = min_age_seconds - max(0, newest_age_seconds)
    if not 0 < remaining_seconds <= _MAX_SLEEP_SECONDS:
        return False
    time.sleep(remaining_seconds + 0.05)
    return True


def is_recently_modified(file: Path, min_age_seconds: float) -> bool:
    """Return whether `file` changed in the last `min_age_seconds`; False for a future time."""
    return 0 <= _get_age_seconds(file) < min_age_seconds


def _get_age_seconds(file: Path) -> float:
    try:
        modified_time = max(path.stat().st_mtime for path in (file, *list_write_ahead_logs(file)))
    except OSError:
        return float("inf")
    return time.time() - modified_time
