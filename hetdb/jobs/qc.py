"""The main jobs: from exports to a verdict on every plate."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hetdb.errors import InputError, OutputError, PartialLoadError
from hetdb.jobs import refresh
from hetdb.jobs.database import Database, DataFrame
from hetdb.jobs.edited_inputs import open_without_stale_rows
from hetdb.jobs.options import Options, apply_request, open_with_options, to_list
from hetdb.jobs.outputs import write_outputs
from hetdb.jobs.unchanged_runs import record_run
from hetdb.keywords import PathLike
from hetdb.preloading import KERNEL_MODULES, start_preloading
from hetdb.progress import log
from hetdb.store.plugins import unregister_plugins
from hetdb.store.statements import Connection

VERDICTS_QUERY = """
    select plate_status.*, z_prime, signal_to_background, qc_ks
    from plate_status left join plate_qc using (plate, readout)
    order by plate, readout
"""
_STAGE_COUNTS_QUERY = "select unnest(?::varchar[]) as stage, unnest(?::integer[]) as n_plates"


def run_screen(database: Database, sources: Sequence[Any], options: Options) -> DataFrame:
    """Load `sources`, validate, publish and write the report; return the verdicts.

    If nothing has changed since the latest validation, its verdicts and report are kept.
    """
    return _validate_and_write(database, sources, {"settle": True, **options}, is_run=True)


def _validate_and_write(
    database: Database, sources: Sequence[Any], options: Options, *, is_run: bool
) -> DataFrame:
    """Return the verdicts after `write_outputs`. Only with `is_run` is a new report created."""
    with _load_and_validate(database, sources, options, is_run) as (con, load_errors, is_unchanged):
        verdicts = database.fetch_table(con, VERDICTS_QUERY)
        report = options.get("report", options.get("publishing.report"))
        is_named = isinstance(report, str | os.PathLike)
        output_errors = write_outputs(
            con,
            database.path,
            only_existing=not is_run,
            is_report_named=is_named,
            is_unchanged=is_unchanged,
        )
    if output_errors:
        hint = "The verdicts are stored: see the view plate_status."
        raise OutputError([*load_errors, *output_errors, hint], verdicts)
    if load_errors:
        raise PartialLoadError(load_errors, verdicts)
    return verdicts


def refresh_screen(database: Database, options: Options, *, force: bool) -> DataFrame:
    """Run the stale stages, or all with `force`; return the plate count of each that ran."""
    if force:
        start_preloading(KERNEL_MODULES, imports_pandas=False)
    with (
        open_with_options(database, options) as (con, request),
        apply_request(con, request) as settings,
    ):
        counts = refresh.refresh_results(con, settings, force=force)
        return database.fetch_table(con, _STAGE_COUNTS_QUERY, list(counts), list(counts.values()))


def validate_plates(database: Database, options: Options) -> DataFrame:
    """Refresh the results, run the suites and update the existing outputs; return the verdicts."""
    return _validate_and_write(database, (), options, is_run=False)


def read_verdicts(database: Database) -> DataFrame:
    """Return the stored verdicts, without validating."""
    with open_without_stale_rows(database) as con:
        return database.fetch_table(con, VERDICTS_QUERY)


@contextmanager
def _load_and_validate(
    database: Database, sources: Sequence[Any], options: Options, is_run: bool
) -> Iterator[tuple[Connection, list[str], bool]]:
    """Yield the connection, all unresolved load errors, and whether validating was skipped."""
    from hetdb.loading.load_errors import format_stored_errors

    options = dict(options)
    junit = _resolve_output_path(options.pop("junit", None))
    data_docs = _resolve_output_path(options.pop("data_docs", None))
    removed_plugins = to_list(options.pop("forget_plugin", None))
    if junit and (junit.is_dir() or junit.resolve() == database.path.resolve()):
        raise InputError(f"{junit} cannot be written (--junit). Name a separate file.")
    if data_docs and data_docs.is_file():
        raise InputError(f"{data_docs} is a file (--data-docs). Name a directory.")
    with open_with_options(database, options, create=bool(sources), preload=is_run) as (
        con,
        request,
    ):
        if removed_plugins:
            unregister_plugins(con, removed_plugins)
        with apply_request(con, request, sources) as settings:
            is_unchanged = is_run and not data_docs and refresh.reuse_validation(con, settings)
            if not is_unchanged:
                start_preloading(request.preloaded_modules)
                refresh.run_validation(con, settings, data_docs=data_docs)
        if is_run:
            record_run(con, is_unchanged=is_unchanged)
        request.load_errors += format_stored_errors(con, request.load_errors)
        if data_docs:
            log.info(f"Data Docs: {data_docs / 'index.html'}")
        if junit:
            from hetdb.validation.junit import write_junit_report

            write_junit_report(con, junit, request.load_errors)
        yield con, request.load_errors, is_unchanged


def _resolve_output_path(path: PathLike | None) -> Path | None:
    if path is not None and not Path(path).parent.is_dir():
        raise InputError(f"{path} cannot be written: there is no directory {Path(path).parent}.")
    return None if path is None else Path(path)
