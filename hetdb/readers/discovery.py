"""Lists the files under an input path."""

import os
import re
from pathlib import Path

from hetdb.errors import InputError, format_suggestions

_HIDDEN_NAME_PATTERN = re.compile(r"\.|~\$|__MACOSX$|_SUCCESS$|.*\.\w+-(?:wal|shm)$")


def find_files(path: Path) -> list[Path]:
    """Return `[path]` for a file, or the non-hidden files in a directory and its subdirectories.

    Symbolic links are followed, and each directory is listed once.
    """
    if path.is_file():
        return [path]
    if not path.is_dir():
        siblings = [sibling.name for sibling in path.parent.glob("*")]
        suggestions = format_suggestions(path.name, siblings) if siblings else ""
        raise InputError(f"{path} does not exist. {suggestions}")
    files: list[Path] = []
    visited_directories = set()
    for directory, subdirectories, names in os.walk(path, onerror=_raise_error, followlinks=True):
        real_path = os.path.realpath(directory)
        if real_path in visited_directories:
            subdirectories.clear()
            continue
        visited_directories.add(real_path)
        subdirectories[:] = _sort_visible_names(subdirectories)
        files += [Path(directory, name) for name in _sort_visible_names(names)]
    return files


def list_write_ahead_logs(file: Path) -> list[Path]:
    """Return the log beside `file`, if it has content: SQLite keeps the newest rows there."""
    log_path = file.with_name(f"{file.name}-wal")
    try:
        return [log_path] if log_path.stat().st_size else []
    except OSError:
        return []


def _sort_visible_names(names: list[str]) -> list[str]:
    return sorted(name for name in names if not _HIDDEN_NAME_PATTERN.match(name))


def _raise_error(error: OSError) -> None:
    raise InputError(f"cannot read the directory {error.filename}: {error.strerror}.")
