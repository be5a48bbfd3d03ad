"""Records the plate maps and suites that results were computed from, and detects edits to them."""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from hetdb.store.definitions import create_view
from hetdb.store.links import build_path_list_sql
from hetdb.store.settings import read_settings
from hetdb.store.statements import Connection, fetch_column, insert_records, open_transaction

type InputKind = Literal["plate map", "plate map directory", "suite"]

MAP_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".platemap")

# A missing file is not an edit: the database may have been copied to another machine.
_CHANGED_INPUTS_SQL = r"""-- One row per plate map or suite that was edited after hetdb read it.
select kind, regexp_extract(path, '[^/\\]*$') as file_name
from internal.input_files
inner join ({file_hashes}) as file_hashes on input_files.path = file_hashes.file
where input_files.content_hash != file_hashes.content_hash
"""
_FILE_HASHES_SQL = "select filename as file, md5(content) as content_hash from read_blob({paths})"
_NO_FILE_HASHES_SQL = "select '' as file, '' as content_hash where false"


def hash_files(paths: Iterable[Path]) -> dict[str, str]:
    """Return the MD5 hash, as SQL computes it, of each of `paths` that is a readable file."""
    hashes = {}
    for path in paths:
        with suppress(OSError):
            if path.is_file():
                with path.open("rb") as file:
                    hashes[str(path)] = hashlib.file_digest(file, _create_md5).hexdigest()
    return hashes


def read_input_hashes(con: Connection, kind: InputKind) -> dict[str, str]:
    """Return the recorded hash of each file of `kind`, by path."""
    query = "select path, content_hash from input_files where kind = ?"
    return dict(con.execute(query, [kind]).fetchall())


def record_input_files(con: Connection, kind: InputKind, hashes: Mapping[str, str]) -> None:
    """Replace the records of `kind` by `hashes`, in the caller's transaction."""
    if hashes != read_input_hashes(con, kind):
        con.execute("delete from input_files where kind = ?", [kind])
        rows = ({"kind": kind, "path": path, "content_hash": hashes[path]} for path in hashes)
        insert_records(con, "input_files", rows)
        create_changed_inputs_view(con)


def find_edited_maps(con: Connection) -> dict[str, str]:
    """Return the present hash of each stored plate map whose file lacks the recorded hash.

    This includes the files that were added to a directory of maps.
    """
    recorded = read_input_hashes(con, "plate map")
    stored_paths = map(Path, fetch_column(con, "select distinct path from map_files"))
    hashes = hash_files(dict.fromkeys([*stored_paths, *find_directories_by_map(con)]))
    return {path: digest for path, digest in hashes.items() if recorded.get(path) != digest}


def list_map_files(directory: Path) -> list[Path]:
    """Return the files in `directory` and its subdirectories that may be plate maps."""
    paths = [*sorted(directory.glob("*")), *sorted(directory.glob("*/*"))]
    table_paths = [path for path in paths if path.suffix.lower() in MAP_SUFFIXES and path.is_file()]
    return [path for path in table_paths if not path.name.startswith((".", "~$"))]


def find_directories_by_map(con: Connection) -> dict[Path, Path]:
    """Return the present files of the recorded directories of maps, each with its directory."""
    directories = map(Path, read_input_hashes(con, "plate map directory"))
    return {
        path.resolve(): directory for directory in directories for path in list_map_files(directory)
    }


def find_added_files(con: Connection) -> list[tuple[InputKind, str]]:
    """Return the kind and path of each unrecorded file in a directory of maps or suites."""
    maps, suites = read_input_hashes(con, "plate map"), read_input_hashes(con, "suite")
    added: list[tuple[InputKind, str]] = [
        ("plate map", str(path)) for path in find_directories_by_map(con) if str(path) not in maps
    ]
    for directory in read_settings(con).validation.suites if suites else ():
        paths = (str(path.resolve()) for path in sorted(directory.glob("*.json")))
        added += [("suite", path) for path in paths if path not in suites]
    return added


def record_added_files(con: Connection) -> None:
    """Record each of `find_added_files` with an empty hash, so that `changed_inputs` lists it.

    The view cannot find them itself, because stored SQL may not list a directory.
    """
    if added := find_added_files(con):
        with open_transaction(con):
            rows = ({"kind": kind, "path": path, "content_hash": ""} for kind, path in added)
            insert_records(con, "input_files", rows)
            create_changed_inputs_view(con)


def create_changed_inputs_view(con: Connection) -> None:
    """Recreate `changed_inputs`, through which any SQL client sees an edit at once."""
    query = "select distinct path from input_files where kind != 'plate map directory' order by 1"
    paths = fetch_column(con, query)
    hashes_sql = (
        _FILE_HASHES_SQL.format(paths=build_path_list_sql(paths)) if paths else _NO_FILE_HASHES_SQL
    )
    create_view(con, "changed_inputs", _CHANGED_INPUTS_SQL.format(file_hashes=hashes_sql))


def _create_md5() -> hashlib._Hash:
    return hashlib.md5(usedforsecurity=False)
