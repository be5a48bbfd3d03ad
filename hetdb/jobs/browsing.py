"""The job of `hetdb browse`: serve snapshots of the current results."""

from collections.abc import Iterable
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING

from hetdb.errors import InputError, UnavailableError
from hetdb.jobs.configuration import is_layout_current
from hetdb.jobs.database import Database
from hetdb.jobs.options import to_list
from hetdb.jobs.stages import ANALYSIS_STAGES, QC_STAGES
from hetdb.pipeline.fingerprints import find_stale_stages
from hetdb.progress import log
from hetdb.store.connection import has_frozen_results
from hetdb.store.input_files import find_added_files
from hetdb.store.settings import read_settings
from hetdb.store.statements import Connection, fetch_scalar

if TYPE_CHECKING:
    from hetdb.display.browser.server import Browser
    from hetdb.display.browser.snapshot import Snapshot

_HAS_WITHDRAWN_ROWS_SQL = """
    select count(*) > 0 from duckdb_tables()
    where database_name = current_database() and schema_name = 'stale'
"""


class SnapshotSource:
    """Copies results for a browser's thread, never waiting for another thread or process."""

    def __init__(self, database: Database) -> None:
        self._database = replace(database, lock_timeout=0)
        self._thread_lock = database.register_thread_lock()

    def read_snapshot(self, readout: str) -> Snapshot:
        """Return the results of `readout`, or of the first readout if it does not exist."""
        from hetdb.display.browser.snapshot import Snapshot, list_readouts

        path = self._database.path
        if not self._thread_lock.acquire(blocking=False):
            raise UnavailableError(f"{path} is being updated.")
        try:
            with self._database.open_file(read_only=True) as con:
                readouts = list_readouts(con)
                is_checked = readouts or fetch_scalar(con, _HAS_WITHDRAWN_ROWS_SQL)
                is_checked = is_checked and not has_frozen_results(con)
                stale_tables = self._find_stale_tables(con) if is_checked else set()
                if not readouts:
                    raise InputError(f"{path} has no results yet. Run `hetdb run {path}`.")
                return Snapshot(con, readout if readout in readouts else readouts[0], stale_tables)
        finally:
            self._thread_lock.release()

    def _find_stale_tables(self, con: Connection) -> set[str]:
        """Return the stale tables of the analyses; raise if the QC results are stale."""
        path = self._database.path
        stale = set(find_stale_stages(con, read_settings(con), [*QC_STAGES, *ANALYSIS_STAGES]))
        if (
            not is_layout_current(con)
            or find_added_files(con)
            or any(stage.name in stale for stage in QC_STAGES)
        ):
            raise InputError(
                f"the results in {path} are out of date: its cells, maps, suites or settings, or"
                f" hetdb itself, have changed since. Run `hetdb validate {path}`."
            )
        is_all_stale = "analysis_plates" in stale  # Every analysis reads this table.
        stages = [stage for stage in ANALYSIS_STAGES if is_all_stale or stage.name in stale]
        tables = {table for stage in stages for table in stage.output_tables}
        return tables | (stale & {"analysis_plates"})


def start_browser(
    database: Database, port: int | None, host: str, allowed_hosts: str | Iterable[str]
) -> Browser:
    """Start the server in a background thread, and return its handle."""
    if find_spec("bokeh") is None:
        raise UnavailableError(
            "the browser needs Bokeh, which is not installed.\n"
            "In the hetdb directory, add its browser extra: pip install '.[browser]'"
        )
    from hetdb.display.browser.server import Browser
    from hetdb.display.browser.watcher import SnapshotWatcher

    # An invalid path raises here. The page reports the problems that a later run can fix.
    with database.open_file(read_only=True):
        pass
    watcher = SnapshotWatcher(database.path, SnapshotSource(database).read_snapshot)
    if error_message := watcher.get_result("").error_message:
        log.warning(error_message)
    return Browser(watcher, host, port, to_list(allowed_hosts))
