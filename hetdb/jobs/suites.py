"""What users' suites need from the jobs: a trial run when one is added, and current scores."""

from hetdb.jobs.stages import ANALYSIS_STAGES
from hetdb.pipeline.stage import Stage
from hetdb.preloading import wait_for_preloading
from hetdb.settings import Settings
from hetdb.store.plugins import get_attached_plugins, list_plugin_tables
from hetdb.store.statements import Connection, fetch_column, fetch_scalar

# The analysis stages that do not depend on the verdicts, so that a suite may check their tables.
_CHECKABLE_STAGE_NAMES = ("all_well_scores",)


def list_suite_stages(con: Connection, settings: Settings) -> list[Stage]:
    """Return the analysis stages that must run before validation, if there is a custom suite."""
    if settings.validation.suites or any(plugin.suites for plugin in get_attached_plugins(con)):
        return [stage for stage in ANALYSIS_STAGES if stage.name in _CHECKABLE_STAGE_NAMES]
    return []


def check_added_suites(con: Connection, settings: Settings, previous_settings: Settings) -> None:
    """Raise `InputError` if a suite that `previous_settings` lack cannot run."""
    if set(settings.validation.suites) <= set(previous_settings.validation.suites):
        return
    wait_for_preloading()
    from hetdb.validation.checkpoint import run_checkpoint
    from hetdb.validation.custom_tables import reject_verdict_dependency
    from hetdb.validation.suites import get_suite_file_name, read_all_suites, table_of_suite

    downstream_tables = {
        table
        for stage in ANALYSIS_STAGES
        if stage.name not in _CHECKABLE_STAGE_NAMES
        for table in stage.output_tables
    }
    # The same command may yet create or change a plugin's table, and cells add columns to views.
    final_tables = set()
    if fetch_scalar(con, "select count(*) from plates"):
        final_tables = set(fetch_column(con, "show tables")) - set(list_plugin_tables(con))
    trial_suites = []
    for suite in read_all_suites(settings.validation.suites):
        if file_name := get_suite_file_name(suite):
            reject_verdict_dependency(con, table_of_suite(suite), downstream_tables, file_name)
            if table_of_suite(suite) in final_tables:
                trial_suites.append(suite)
    if trial_suites:
        run_checkpoint(con, trial_suites, is_trial=True)
