"""Keeps the report and the published files in step with the database."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from hetdb.errors import HetdbError
from hetdb.jobs.publishing import publish_to_target, resolve_publish_targets
from hetdb.jobs.reports import get_report_path, render_report_file
from hetdb.jobs.unchanged_runs import is_output_current, record_output_state
from hetdb.preloading import wait_for_preloading
from hetdb.settings.publishing import PublishTarget
from hetdb.store.settings import read_settings
from hetdb.store.statements import Connection


def write_outputs(
    con: Connection,
    database_path: Path,
    *,
    only_existing: bool = False,
    is_report_named: bool = False,
    is_unchanged: bool = False,
) -> list[str]:
    """Publish and write the report, continuing after a failure; return the error messages.

    With `only_existing`, the report is written only if there is an earlier one to replace.
    With `is_report_named`, the caller gave its path, so it may replace any file.
    With `is_unchanged`, the results are those of the latest validation: its report is kept, and
    its published files get only the time of this run.
    """
    wait_for_preloading()
    settings = read_settings(con)
    report_path = get_report_path(con, database_path)

    def write_report() -> None:
        if not (is_unchanged and is_output_current(con, database_path, report_path)):
            render_report_file(con, database_path, report_path if is_report_named else None)
            record_output_state(con, database_path, report_path)

    def publish_copy(path: Path, target: PublishTarget) -> None:
        if is_unchanged and not target.parquet and is_output_current(con, database_path, path):
            from hetdb.publishing.run_times import update_run_times

            update_run_times(con, path, cells=target.cells)
        else:
            publish_to_target(con, database_path, path, target)
        record_output_state(con, database_path, path)

    writers: dict[str, Callable[[], object]] = {
        f"{path} was not published": partial(publish_copy, path, target)
        for path, target in resolve_publish_targets(database_path, settings).items()
    }
    if settings.publishing.report and (not only_existing or report_path.exists()):
        writers["the report was not written"] = write_report
    error_messages = []
    for failure_message, write_output in writers.items():
        try:
            write_output()
        except (HetdbError, OSError) as error:
            error_messages.append(f"{failure_message}: {error}")
    return error_messages


def has_outputs(con: Connection, database_path: Path) -> bool:
    """Return whether `write_outputs` with `only_existing` would write a file."""
    publishing = read_settings(con).publishing
    has_report = publishing.report and get_report_path(con, database_path).exists()
    return bool(has_report or publishing.targets)
