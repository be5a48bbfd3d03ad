"""The steps that most jobs share: changing settings, refreshing and validating."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from hetdb.errors import InputError, format_count, format_list
from hetdb.jobs.configuration import apply_settings, check_reference_plates, is_layout_current
from hetdb.jobs.database import Database
from hetdb.jobs.plugin_stages import build_plugin_stages
from hetdb.jobs.readout_parsing import infer_default_readout
from hetdb.jobs.screen_notes import log_new_notes
from hetdb.jobs.stages import ANALYSIS_STAGES, QC_STAGES
from hetdb.jobs.stale_results import withdraw_stale_results
from hetdb.jobs.suites import check_added_suites, list_suite_stages
from hetdb.jobs.unchanged_runs import is_validation_current, record_validation_state
from hetdb.pipeline.runner import run_stages
from hetdb.pipeline.stage_code import record_validation_code
from hetdb.preloading import VALIDATION_MODULES, start_preloading, wait_for_shared_modules
from hetdb.progress import log
from hetdb.qc.reference_pins import revise_reference
from hetdb.qc.stages import ANALYSIS_PLATES_STAGE
from hetdb.settings import SettingChanges, Settings
from hetdb.store.cell_views.views import rebuild_cell_views
from hetdb.store.input_files import hash_files, record_input_files
from hetdb.store.links import require_current_links
from hetdb.store.plugins import get_attached_plugins, list_missing_plugins, require_plugins
from hetdb.store.readouts import check_reserved_readout
from hetdb.store.settings import read_settings
from hetdb.store.statements import Connection, fetch_column, fetch_scalar, open_transaction

_NEWEST_MAPS_QUERY = """
    select path from map_files where batch = (select max(batch) from map_files) order by position
"""
_UNVALIDATED_COUNT_QUERY = """
    select count(distinct plate) from plate_status where validated_at is null
"""


@contextmanager
def open_refreshed(
    database: Database, changes: SettingChanges | None = None
) -> Iterator[Connection]:
    """Open the database for writing, store `changes`, and recompute the stale results."""
    with database.open_file() as con:
        refresh_results(con, read_settings(con).merge_changes(changes or {}))
        yield con


@contextmanager
def apply_settings_with_rollback(
    con: Connection, settings: Settings, plate_maps: Sequence[Path] = ()
) -> Iterator[None]:
    """Store `plate_maps`, edited maps and `settings`; restore the settings on an `InputError`."""
    previous_settings = read_settings(con)
    previous_values = previous_settings.model_dump(exclude_unset=True)
    check_reserved_readout(settings)
    has_changed = settings.model_dump(exclude_unset=True) != previous_values
    has_new_maps = bool(plate_maps) and not _are_newest_maps(con, plate_maps)
    if has_changed or has_new_maps or not is_layout_current(con):
        from hetdb.layout.map_storage import reload_edited_maps, store_plate_maps

        with open_transaction(con):
            if plate_maps:
                store_plate_maps(con, plate_maps, settings)
            reload_edited_maps(con, settings)
            apply_settings(con, settings)
    try:
        check_added_suites(con, settings, previous_settings)
        yield
    except InputError:
        if has_changed:
            with suppress(InputError), open_transaction(con):
                apply_settings(con, previous_settings)
        raise


def _are_newest_maps(con: Connection, paths: Sequence[Path]) -> bool:
    """Return whether `paths` are exactly the files of the latest `--layout`, and still exist."""
    resolved_paths = [str(path.resolve()) for path in paths]
    return all(map(Path.is_file, paths)) and resolved_paths == fetch_column(con, _NEWEST_MAPS_QUERY)


def require_cells(con: Connection, settings: Settings) -> None:
    """Raise unless there are cells, the reference plates are loaded, and linked files exist."""
    if not fetch_scalar(con, "select count(*) from plates"):
        raise InputError("there are no cells yet. Give `hetdb run` or `hetdb load` an export.")
    check_reference_plates(con, settings)
    if require_current_links(con):
        with open_transaction(con):
            rebuild_cell_views(con, read_settings(con))


def prepare_settings(con: Connection, settings: Settings) -> Settings:
    """Check the cells, and return `settings` with a default readout if they have none."""
    require_cells(con, settings)
    if settings.readouts:
        return settings
    return settings.merge_changes({"readouts": infer_default_readout(con, settings)})


def refresh_results(con: Connection, settings: Settings, *, force: bool = False) -> dict[str, int]:
    """Run the stale stages, or all with `force`; return the plate count of each that ran.

    The analyses take only validated plates, so if one is enabled, plates are validated first.
    """
    settings = prepare_settings(con, settings)
    plate_counts: dict[str, int] = {}
    with apply_settings_with_rollback(con, settings):
        analysis_stages = [stage for stage in ANALYSIS_STAGES if stage != ANALYSIS_PLATES_STAGE]
        has_analyses = any(stage.is_enabled(settings) for stage in analysis_stages)
        if has_analyses and count_unvalidated_plates(con):
            plate_counts = run_validation(con, settings, notify=False)
        pre_validation, post_validation = build_plugin_stages(con)
        stages = [*QC_STAGES, *pre_validation, *ANALYSIS_STAGES, *post_validation]
        plate_counts |= run_stages(con, settings, stages, force=force)
    if plate_counts and (missing_plugins := list_missing_plugins(con)):
        names = format_list(missing_plugins)
        log.warning(f"the tables of the plugin {names} were not refreshed (--plugins)")
    return plate_counts


def run_validation(
    con: Connection, settings: Settings, *, data_docs: Path | None = None, notify: bool = True
) -> dict[str, int]:
    """Run the QC stages and the suites, send notifications, then run the analysis stages.

    Return the plate count of each stage that ran.
    """
    require_plugins(con)
    start_preloading(VALIDATION_MODULES)
    settings = prepare_settings(con, settings)
    with apply_settings_with_rollback(con, settings):
        pre_validation, post_validation = build_plugin_stages(con)
        upstream_stages = [*QC_STAGES, *pre_validation, *list_suite_stages(con, settings)]
        plate_counts = run_stages(con, settings, upstream_stages)
    # Importing `verdicts` waits for its background import. That of the report then continues.
    wait_for_shared_modules()
    from hetdb.loading.load_errors import delete_errors_of_missing_files
    from hetdb.validation import verdicts

    downstream_stages = [
        stage for stage in (*ANALYSIS_STAGES, *post_validation) if stage not in upstream_stages
    ]
    downstream_tables = {table for stage in downstream_stages for table in stage.output_tables}
    suite_hashes = hash_files(_list_custom_suite_files(con, settings))
    record_validation_code(con, settings, upstream_stages, verdicts.__name__)
    refresh_stages = partial(run_stages, con, settings, upstream_stages)
    reviser = partial(revise_reference, con, settings, refresh_stages)
    verdicts.validate_screen(con, settings, data_docs, downstream_tables, reviser)
    with open_transaction(con):
        record_input_files(con, "suite", suite_hashes)
        delete_errors_of_missing_files(con)
        withdraw_stale_results(con, current_stages=upstream_stages)
    log_new_notes(con)
    if notify:
        _send_notifications(con, settings)
    stages = [*upstream_stages, *downstream_stages]
    plate_counts |= run_stages(con, settings, stages, current_stages=upstream_stages)
    record_validation_state(con, suite_hashes)
    return plate_counts


def reuse_validation(con: Connection, settings: Settings) -> bool:
    """Return whether nothing has changed since the latest validation; if so, send notifications."""
    from hetdb.loading.load_errors import delete_errors_of_missing_files

    require_plugins(con)
    require_cells(con, settings)
    with open_transaction(con):
        delete_errors_of_missing_files(con)
    if not is_validation_current(con, hash_files(_list_custom_suite_files(con, settings))):
        return False
    log.info("nothing has changed since the last validation, whose verdicts follow")
    _send_notifications(con, settings)
    return True


def _send_notifications(con: Connection, settings: Settings) -> None:
    if settings.validation.notify:  # The channels' libraries are slow to import.
        from hetdb.validation.notifications import send_notifications

        send_notifications(con, settings.validation.notify)


def _list_custom_suite_files(con: Connection, settings: Settings) -> list[Path]:
    plugin_paths = [path for plugin in get_attached_plugins(con) for path in plugin.suites]
    return [
        file.resolve()
        for path in [*settings.validation.suites, *plugin_paths]
        for file in (path.glob("*.json") if path.is_dir() else [path])
    ]


def count_unvalidated_plates(con: Connection) -> int:
    """Return the number of plates that have no current verdict."""
    return fetch_scalar(con, _UNVALIDATED_COUNT_QUERY)


def warn_about_unvalidated_plates(con: Connection) -> None:
    """Log how many plates have no current verdict, if any."""
    if count := count_unvalidated_plates(con):
        plates = format_count(count, "plate")
        log.warning(f"{plates} will show as unchecked until `hetdb validate` has run")
