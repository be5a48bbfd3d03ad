"""Withdraws the results that a change to the cells, layout, settings or reviews has made stale."""

from collections.abc import Collection

from hetdb.jobs.plugin_stages import build_plugin_stages
from hetdb.jobs.stages import ALL_STAGES, ANALYSIS_STAGES, QC_STAGES
from hetdb.pipeline.stage import Stage
from hetdb.pipeline.stale_rows import withdraw_all_rows, withdraw_stale_rows
from hetdb.store.plugins import get_attached_plugins, list_plugin_tables
from hetdb.store.settings import read_settings
from hetdb.store.statements import Connection, fetch_scalar


def withdraw_stale_results(con: Connection, current_stages: Collection[Stage] = ()) -> None:
    """Take the stale rows out of every result table. Call it in the transaction of the change.

    `current_stages` are known to be unaffected by the change, so their inputs are not read.
    """
    stages = ALL_STAGES
    unknown_stages = [Stage(table, per_plate=True) for table in list_plugin_tables(con)]
    # Until an edited map has been read, any plate may be affected.
    if fetch_scalar(con, "select exists (from changed_inputs where kind = 'plate map')"):
        withdraw_all_rows(con, read_settings(con), [*stages, *unknown_stages])
        return
    if unknown_stages and _has_stored_plugins_attached(con):
        pre_validation, post_validation = build_plugin_stages(con)
        stages = [*QC_STAGES, *pre_validation, *ANALYSIS_STAGES, *post_validation]
        unknown_stages = []
    withdraw_stale_rows(con, read_settings(con), stages, unknown_stages, current_stages)


def _has_stored_plugins_attached(con: Connection) -> bool:
    """Return whether `con` has exactly the plugins, and versions, that computed the stored rows."""
    stored = dict(con.execute("select plugin, fingerprint from plugins").fetchall())
    return stored == {
        plugin.name: plugin.fingerprint
        for plugin in get_attached_plugins(con)
        if plugin.views or plugin.suites or plugin.name in stored
    }
