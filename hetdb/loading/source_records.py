"""Maintains `sources`, which records the plates loaded from each file, and dependent tables."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path

import pyarrow as pa

from hetdb.readers.discovery import list_write_ahead_logs
from hetdb.readers.key_resolver import PlatePart
from hetdb.readers.options import ReadOptions
from hetdb.readers.remote import is_url
from hetdb.store.statements import (
    Connection,
    fetch_column,
    fetch_records,
    get_utc_now,
    insert_arrow_table,
)

_ID_BITS = 52  # Exact in a double, and so in JavaScript and in spreadsheets.

_UPDATE_PLATES_SQL = """
    update plates
    set
        fingerprint = summary.fingerprint,
        acquired_at = coalesce(summary.acquired_at, plates.acquired_at),
        loaded_at = $2
    from (
        select
            plate,
            min(acquired_at) as acquired_at,
            md5(string_agg(concat_ws(' ', source_id, n_cells, read_options), '' order by source_id))
                as fingerprint
        from sources
        where plate in (select unnest($1::varchar[]))
        group by plate
    ) as summary
    where plates.plate = summary.plate
"""


@dataclass(frozen=True)
class StoredSource:
    """A row of `sources`."""

    source_id: int
    plate: str
    path: str
    program: str
    n_cells: int
    n_replaced: int
    acquired_at: datetime | None
    content_hash: str
    read_options: str
    is_linked: bool
    name_in_path: str | None


def compute_source_id(*parts: str) -> int:
    """Return a hash of `parts`, so that an ID depends on content and not on load order."""
    return int(hashlib.sha256(json.dumps(parts).encode()).hexdigest()[: _ID_BITS // 4], 16)


def serialize_read_options(options: ReadOptions) -> str:
    """Return as JSON the `options` that are set, except `plate`, which is not a setting."""
    set_options = {key: value for key, value in asdict(options).items() if value and key != "plate"}
    return json.dumps(set_options, ensure_ascii=False)


def read_file_signature(path: Path) -> str:
    """Return the size and timestamps of `path` and its log, or "" if it cannot be accessed."""
    try:
        stats = [file.stat() for file in (path, *list_write_ahead_logs(path))]
    except OSError:
        return ""
    # SQLite's readers change the log's ctime.
    return " ".join(f"{stat.st_size} {stat.st_mtime_ns}" for stat in stats) + (
        f" {stats[0].st_ctime_ns}"
    )


def extend_hash_with_logs(content_hash: str, files: Iterable[Path]) -> str:
    """Return `content_hash`, combined with the write-ahead logs of `files` if there are any."""
    for file in files:
        for log_path in list_write_ahead_logs(file):
            with suppress(FileNotFoundError), log_path.open("rb") as log_file:
                digest = hashlib.sha256(content_hash.encode())
                content_hash = hashlib.file_digest(log_file, digest.copy).hexdigest()
    return content_hash


def is_path_missing(path: str) -> bool:
    """Return whether a local `sources.path` no longer exists."""
    return not is_url(path) and not (Path(path).parent if path[-1] == "*" else Path(path)).exists()


def has_same_repeats(part: PlatePart, repeats: Mapping[str, str]) -> bool:
    """Return whether `part` differs from a plate's `repeats` in no timepoint, plane or the like."""
    return all(repeats.get(dimension, value) == value for dimension, value in part.repeats if value)


def read_stored_sources(con: Connection) -> list[StoredSource]:
    return [StoredSource(**row) for row in fetch_records(con, "select * from sources")]


def append_rows(con: Connection, table: str, rows: Sequence[dict[str, object]]) -> None:
    """Insert `rows` into `table` through Arrow, which is fast for thousands of rows."""
    if rows:
        insert_arrow_table(con, table, pa.Table.from_pylist(list(rows)))


def delete_matching_rows(
    con: Connection, table: str, column: str, values: Iterable[object]
) -> None:
    if value_list := list(values):
        con.execute(f"delete from {table} where {column} in (select unnest(?))", [value_list])


def delete_cells(
    con: Connection, plate: str, source_ids: Collection[int], wells: Sequence[str] | None = None
) -> None:
    """Delete the cells of `source_ids` from `plate`, or only from its `wells` if given."""
    (plate_id,) = fetch_column(con, "select plate_id from plates where plate = ?", plate)
    condition = "source_id in (select unnest(?))"
    condition += " and well in (select unnest(?))" if wells else ""
    parameters = [list(source_ids), *([wells] if wells else [])]
    con.execute(
        f"delete from cell_data where plate_id = ? and {condition}", [plate_id, *parameters]
    )
    con.execute(f"delete from linked_wells where {condition}", parameters)
    con.execute(
        "delete from linked_files where source_id not in (select source_id from linked_wells)"
    )
    con.execute("delete from link_shapes where shape_id not in (select shape_id from linked_files)")


def update_plates(con: Connection, plates: Collection[str]) -> None:
    """Recompute the fingerprints of `plates` from `sources`, and delete plates with no cells."""
    con.execute(_UPDATE_PLATES_SQL, [list(plates), get_utc_now()])
    con.execute(
        "delete from plates where plate not in (select plate from sources where n_cells > 0)"
    )
    for table in ("sources", "wells"):
        con.execute(f"delete from {table} where plate not in (select plate from plates)")
