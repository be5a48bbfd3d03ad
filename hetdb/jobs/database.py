"""Opens a screen's database for one job, and converts the job's result tables."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal
from weakref import WeakValueDictionary

import duckdb

from hetdb.errors import UnavailableError
from hetdb.pipeline.cluster import use_cluster
from hetdb.store.connection import open_store
from hetdb.store.input_files import record_added_files
from hetdb.store.plugins import PluginDirectories
from hetdb.store.resource_limits import apply_resource_limits, release_memory
from hetdb.store.settings import read_settings
from hetdb.store.statements import Connection

if TYPE_CHECKING:
    from pandas import DataFrame
else:  # Importing pandas takes longer than many commands do.
    type DataFrame = Any

type TableFormat = Literal["pandas", "arrow"]


@dataclass(frozen=True)
class Database:
    """A database's path and connection options. The file is locked only inside `open_file`."""

    path: Path
    lock_timeout: float
    plugins: PluginDirectories
    scheduler: str | None
    table_format: TableFormat

    # The file lock excludes only other processes. Within this one, as in a notebook, a browser's
    # thread and the jobs share a thread lock. An entry lasts as long as a browser refers to it.
    _thread_locks: ClassVar[WeakValueDictionary[Path, threading.RLock]] = WeakValueDictionary()

    def register_thread_lock(self) -> threading.RLock:
        """Return a lock that `open_file` acquires for as long as the caller keeps a reference."""
        return self._thread_locks.setdefault(self.path.resolve(), threading.RLock())

    @contextmanager
    def open_file(
        self, *, read_only: bool = False, create: bool = False, as_published: bool = False
    ) -> Iterator[Connection]:
        """Yield a connection, and report I/O and memory errors as `UnavailableError`."""
        try:
            with (
                self._thread_locks.get(self.path.resolve(), nullcontext()),
                use_cluster(None if read_only else self.scheduler, self.lock_timeout),
                open_store(
                    self.path,
                    read_only=read_only,
                    create=create,
                    lock_timeout=self.lock_timeout,
                    plugins=self.plugins,
                    as_published=as_published,
                ) as con,
                apply_resource_limits(con, read_settings(con).resources),
            ):
                if not read_only:
                    record_added_files(con)
                yield con
                if not read_only:  # A checkpoint needs free memory.
                    release_memory(con)
                    self._write_checkpoint(con)
        except (duckdb.IOException, duckdb.OutOfMemoryException, duckdb.FatalException) as error:
            raise UnavailableError(f"{self.path}: {error}") from error
        except duckdb.TransactionException as error:
            if "Failed to commit" not in str(error):
                raise
            raise UnavailableError(
                f"{self.path} could not be written; is the disk full? Completed steps are kept, "
                f"and running the command again resumes after them.\n{error}"
            ) from error

    def _write_checkpoint(self, con: Connection) -> None:
        """Move the write-ahead log into the file. Closing does so too, but ignores a failure."""
        try:
            # While a transaction is open in this process, its connection checkpoints on closing.
            with suppress(duckdb.TransactionException):
                con.execute("checkpoint")
        except (duckdb.IOException, duckdb.FatalException) as error:
            raise UnavailableError(
                f"{self.path} could not be written; is the disk full? The latest changes are only "
                f"in {self.path.name}.wal: keep it beside the database, free some space, and run "
                f"`hetdb refresh {self.path}`.\n{error}"
            ) from error

    def fetch_table(self, con: Connection, query: str, *parameters: object) -> DataFrame:
        """Return the rows of `query` in `table_format`."""
        return self.convert_rows(con.sql(query, params=parameters or None))

    def convert_rows(self, rows: duckdb.DuckDBPyRelation) -> DataFrame:
        """Return the rows of a relation in `table_format`."""
        return rows.df() if self.table_format == "pandas" else rows.to_arrow_table()
