"""Validates output paths, and replaces files atomically so that no reader sees a partial file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hetdb.errors import InputError


def check_output_path(target: Path, database: Path) -> None:
    """Raise `InputError` if `target` is a directory or `database`, or its directory is missing."""
    if not target.parent.is_dir():
        raise InputError(f"{target} cannot be written: there is no directory {target.parent}.")
    if target.is_dir():
        raise InputError(f"{target} is a directory. Name a file.")
    if target.exists() and database.exists() and target.samefile(database):
        raise InputError(f"{target} is the screen's own database. Name another file.")


@contextmanager
def replace_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `target` on success, keeping its permissions."""
    target = target.resolve()
    temporary_path = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        yield temporary_path
        if target.exists():
            temporary_path.chmod(target.stat().st_mode)
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
