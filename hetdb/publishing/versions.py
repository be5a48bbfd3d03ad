"""Stores published Parquet files in versions, and builds the views that select the current one.

A file cannot be replaced while it is being read: DuckDB opens it once for its footer and again for
its rows. So each publication is a new directory, named after its activation time, which is shortly
after the directory is complete. A view reads the newest version that was active when the reader's
transaction began. That version was complete before the query listed any file, and is the same for
every table.
"""

import glob
import os
import re
import shutil
import time
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from hetdb.store.statements import quote_identifier, quote_literal

# A directory's name is this minus its activation time, so the newest sorts first. DuckDB opens the
# first file to read the schema, which therefore must never be in a version that is being deleted.
COUNTDOWN_START_MICROSECONDS = 9 * 10**15
ACTIVATION_DELAY_SECONDS = 0.5
RETENTION_SECONDS = 600

_PARTITION_KEY = "hetdb_edition"
_CURRENT_VERSION_SQL = """
select {columns}
from read_parquet({files}, hive_partitioning = true)
where {key} = (
    select coalesce(min(version) filter (version >= {countdown} - epoch_us(now())), max(version))
    from (
        select regexp_extract(file, '{key}=([0-9]+)', 1)::bigint as version
        from glob({marker_files})
    )
)
"""


class ParquetVersions:
    """The directory of Parquet files beside a published file."""

    def __init__(self, published_path: Path) -> None:
        self.directory = published_path.with_name(f"{published_path.name}.files")
        self._staging_directory = self.directory / ".hetdb_staging"
        self._ownership_marker = self.directory / ".created_by_hetdb"
        self._activation_time = 0.0

    def create_staging_directory(self) -> Path:
        """Create and return an empty directory for the next version's files."""
        self.remove_staging_directory()
        if not self.directory.exists():
            self.directory.mkdir()
            self._ownership_marker.touch()
        self._staging_directory.mkdir()
        return self._staging_directory

    def remove_staging_directory(self) -> None:
        shutil.rmtree(self._staging_directory, ignore_errors=True)

    def commit_version(self) -> None:
        """Flush the staging directory's files to disk, and rename it to be the next version."""
        for path in self._staging_directory.iterdir():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        self._activation_time = time.time() + ACTIVATION_DELAY_SECONDS
        countdown = COUNTDOWN_START_MICROSECONDS - int(self._activation_time * 1e6)
        self._staging_directory.rename(self.directory / f"{_PARTITION_KEY}={countdown}")

    def wait_until_active(self) -> None:
        """Sleep until the committed version's activation time."""
        time.sleep(max(0, self._activation_time - time.time()))

    def build_view_sql(self, file_name: str, columns: Iterable[str]) -> str:
        """Return a query of `columns` from `file_name` in whichever version is active."""
        version_glob = Path(glob.escape(str(self.directory))) / f"{_PARTITION_KEY}=*"
        return _CURRENT_VERSION_SQL.format(
            columns=", ".join(map(quote_identifier, columns)),
            files=quote_literal(str(version_glob / file_name)),
            marker_files=quote_literal(str(version_glob / "publication.parquet")),
            key=_PARTITION_KEY,
            countdown=COUNTDOWN_START_MICROSECONDS,
        )

    def prune_versions(self) -> None:
        """Delete versions superseded over `RETENTION_SECONDS` ago, and withdrawn tables' files."""
        versions = self._list_versions()
        activated = [
            version
            for version in versions
            if _parse_activation_time(version) <= self._activation_time + 1e-3
        ]
        # A version with a future activation time was written while the clock was wrong.
        expired = set(versions) - set(activated)
        current_file_names = {path.name for path in activated[0].iterdir()}
        for successor, version in pairwise(activated):
            if _parse_activation_time(successor) < time.time() - RETENTION_SECONDS:
                expired.add(version)
            for path in version.iterdir():
                if path.name not in current_file_names:
                    path.unlink()
        for version in expired:
            shutil.rmtree(version)

    def remove_all_versions(self) -> None:
        """Delete every version, and the directory if hetdb created it and it has no other files."""
        for version in self._list_versions():
            shutil.rmtree(version)
        if self.directory.is_dir() and list(self.directory.iterdir()) == [self._ownership_marker]:
            self._ownership_marker.unlink()
            self.directory.rmdir()

    def _list_versions(self) -> list[Path]:
        """Return the version directories, newest first. Any other entry is a user's."""
        return sorted(
            path
            for path in self.directory.glob(f"{_PARTITION_KEY}=*")
            if re.fullmatch(rf"{_PARTITION_KEY}=[0-9]{{16}}", path.name) and path.is_dir()
        )


def _parse_activation_time(version: Path) -> float:
    return (COUNTDOWN_START_MICROSECONDS - int(version.name.partition("=")[2])) / 1e6
