"""Stores the errors of loads in `load_errors`, until the export loads or no longer exists."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from hetdb.loading.source_records import append_rows, delete_matching_rows, is_path_missing
from hetdb.store.statements import Connection, fetch_column, get_utc_now


class LoadError(NamedTuple):
    """Why the export at `path` is not loaded. `barcode` is None if its plate is unknown."""

    path: str
    barcode: str | None
    message: str


def replace_load_errors(
    con: Connection, read_paths: Collection[str], errors: Iterable[LoadError]
) -> None:
    """Replace the stored errors of `read_paths` by the first of `errors` per path and plate."""
    query = "select path, barcode, first_seen_at from load_errors"
    first_seen = {(path, barcode): time for path, barcode, time in con.execute(query).fetchall()}
    messages: dict[tuple[str, str | None], str] = {}
    for path, barcode, message in errors:
        messages.setdefault((path, barcode), message)
    stored_paths = {path for path, _ in first_seen}
    delete_matching_rows(con, "load_errors", "path", stored_paths.intersection(read_paths))
    directories = {
        os.path.dirname(path) + os.sep  # noqa: PTH120  (`Path` would alter a URL)
        for path in [*fetch_column(con, "select path from sources"), *(key[0] for key in messages)]
        if messages and os.path.dirname(path).strip(os.sep)  # noqa: PTH120
    }
    rows: list[dict[str, object]] = [
        {
            "path": path,
            "file_name": Path(path).name,
            "barcode": barcode,
            "message": _strip_directories(message, directories),
            "first_seen_at": first_seen.get((path, barcode), get_utc_now()),
        }
        for (path, barcode), message in messages.items()
    ]
    append_rows(con, "load_errors", rows)


def delete_errors_of_missing_files(con: Connection) -> None:
    """Delete the errors of exports that were deleted or moved away."""
    paths = fetch_column(con, "select distinct path from load_errors")
    missing_paths = [path for path in paths if is_path_missing(path)]
    delete_matching_rows(con, "load_errors", "path", missing_paths)


def format_stored_errors(con: Connection, reported: Collection[str] = ()) -> list[str]:
    """Return a message for each stored error whose export is in none of the `reported` messages."""
    rows = con.execute("select distinct path, message from load_errors order by all").fetchall()
    messages = [
        f"{path} is still not loaded: {message}"
        for path, message in rows
        if not any(path in text or message in text for text in reported)
    ]
    hint = "Repair and load it, move it away, or dismiss the error with `hetdb remove DB FILE`."
    return [*messages, hint] if messages else []


def _strip_directories(message: str, directories: Collection[str]) -> str:
    """Return `message` without `directories`, because it is published and sent in notifications."""
    for directory in sorted(directories, key=len, reverse=True):
        message = message.replace(directory, "")
    return message
