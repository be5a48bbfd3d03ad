"""The jobs that score, filter, stratify and classify single cells.

Each takes the changes to its table of settings, in which None means "unchanged".
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hetdb.analyses.cell_metrics.pre_qc_stages import MEMBERSHIP_STAGE
from hetdb.errors import InputError, format_suggestions
from hetdb.jobs.database import Database, DataFrame
from hetdb.jobs.findings import report_plate_selection
from hetdb.jobs.options import (
    Options,
    apply_request,
    drop_none_values,
    open_with_options,
    to_list,
)
from hetdb.jobs.refresh import apply_settings_with_rollback, prepare_settings, refresh_results
from hetdb.keywords import PathLike
from hetdb.pipeline.runner import run_stages
from hetdb.progress import log
from hetdb.settings import Settings
from hetdb.store.cell_views.cell_sql import CALL_COLUMN, CellSql, Stratum
from hetdb.store.statements import Connection, fetch_column, fetch_scalar

type Definitions = Mapping[str, str | None]

_LIST_SETTINGS = ("metrics", "features", "plates", "imaging")
_METRICS_QUERY = "from metric_definitions order by not is_available, kind, metric"
_STRATUM_HITS_QUERY = """
    select readout, treatment, dose, arg_max(wells, n_wells) as wells, {scores},
        string_agg(stratum, ', ' order by stratum) filter (is_hit) as hit_in
    from stratum_hits where metric = ?
    group by readout, replicate_group, treatment, dose
    having bool_or(is_hit) order by readout, max(abs(robust_z)) desc, replicate_group
"""
_CLASSIFIER_QUERY = """
    from classifier_qc
    order by assay, model != 'global', model != 'voting', min_votes, roc_area desc
"""
_CHECKED_COUNT_QUERY = "select count(*) from plate_status where status != 'unchecked'"
_WARNINGS_QUERY = """
    select readout || ': ' || note from cell_metric_notes where is_warning and topic = ?
"""


def score_cells(
    database: Database,
    measures: Definitions | None,
    stain: str | None,
    scored_cells_path: PathLike | None,
    options: Options,
) -> DataFrame:
    """Score the cells, fitting to `scored_cells_path` if given; return `metric_definitions`."""
    with _open_with_cells(database, options) as (con, settings):
        measures = _merge_definitions(settings.cell_metrics.measures, measures)
        changes = drop_none_values(stain=stain, measures=measures)
        settings = settings.merge_changes(
            {"cell_metrics": changes, "strata": {"score_cells": True}}
        )
        refresh_memberships(con, settings)
        if scored_cells_path:
            from hetdb.analyses.cell_metrics.membership_fit import fit_memberships

            fuzzy = fit_memberships(con, CellSql(con, settings), Path(scored_cells_path))
            refresh_memberships(con, settings.merge_changes({"cell_metrics": {"fuzzy": fuzzy}}))
        return database.fetch_table(con, _METRICS_QUERY)


def compare_filters(
    database: Database, changes: Mapping[str, Any], drop: Definitions | None, options: Options
) -> DataFrame:
    """Change `[filters]`, merging `drop` and the `gates` of `changes`; return `filter_qc`."""
    changes = _normalize_changes(changes)
    if isinstance(changes.get("imaging"), list):
        changes["imaging"] = [name for name in changes["imaging"] if name != "none"]
    with _open_with_cells(database, options) as (con, settings):
        conditions = _merge_definitions(settings.filters.conditions, drop)
        stored_gates = settings.filters.model_dump(mode="json")["gates"]
        deleted_gates = {name: None for name, sql in (drop or {}).items() if not sql}
        gates = _merge_definitions(stored_gates, deleted_gates | dict(changes.pop("gates", {})))
        changes |= drop_none_values(conditions=conditions, gates=gates)
        settings = settings.merge_changes(
            {"filters": changes, "strata": {"compare_filters": False}}
        )
        if changes.get("apply") is not False or CellSql(con, settings).flags:
            settings = settings.merge_changes({"strata": {"compare_filters": True}})
        _refresh_and_warn(con, settings, "filters")
        return database.fetch_table(con, "from filter_qc order by plate, readout, filter_name")


def compare_strata(
    database: Database,
    changes: Mapping[str, Any],
    adopted_stratum: str | None,
    readout: str | None,
    options: Options,
) -> DataFrame:
    """Change `[strata]`, and add `adopted_stratum` of `readout` or of all; return `stratum_qc`."""
    changes = _normalize_changes({"enabled": True, **changes})
    with _open_with_cells(database, options) as (con, settings):
        settings = prepare_settings(con, settings).merge_changes({"strata": changes})
        if adopted_stratum:
            settings = _add_stratum_readouts(settings, adopted_stratum, readout)
        _refresh_and_warn(con, settings, "strata")
        return database.fetch_table(con, "from stratum_qc order by plate, readout, metric, stratum")


def find_stratum_hits(database: Database, metric: str, options: Options) -> DataFrame:
    """Return the treatments that are hits in a stratum of `metric`, with a z for each stratum."""
    with _open_with_cells(database, options) as (con, settings):
        refresh_results(con, settings.merge_changes({"strata": {"enabled": True}}))
        metrics = fetch_column(con, "select distinct metric from metric_strata")
        if metric not in metrics:
            raise InputError(
                f'the cells are not split by "{metric}". {format_suggestions(metric, metrics)}'
            )
        report_plate_selection(con)
        strata = range(1, settings.strata.n_strata + 1)
        scores = ", ".join(f"max(robust_z) filter (stratum = {n}) as z_{n}" for n in strata)
        return database.fetch_table(con, _STRATUM_HITS_QUERY.format(scores=scores), metric)


def train_classifier(
    database: Database, changes: Mapping[str, Any] | None, options: Options
) -> DataFrame:
    """Change `[classifier]` and add its readout, or remove both for None; return its QC table."""
    with _open_with_cells(database, options) as (con, settings):
        readouts = settings.dump_readouts()
        call_readouts = [name for name in readouts if readouts[name]["expression"] == CALL_COLUMN]
        if changes is None:
            readouts = {name: readouts[name] for name in readouts if name not in call_readouts}
        else:
            changes = _normalize_changes({"enabled": True, **changes})
            if not call_readouts:
                name = CALL_COLUMN if "call" in readouts else "call"
                readouts[name] = {"expression": CALL_COLUMN}
        settings = settings.merge_changes({"classifier": changes, "readouts": readouts})
        _refresh_and_warn(con, settings, "classifier")
        return database.fetch_table(con, _CLASSIFIER_QUERY)


def refresh_memberships(con: Connection, settings: Settings) -> None:
    """Compute the membership functions, which need no readout; with readouts, refresh all."""
    if settings.readouts:
        refresh_results(con, settings)
    else:
        with apply_settings_with_rollback(con, settings):
            run_stages(con, settings, [MEMBERSHIP_STAGE])


@contextmanager
def _open_with_cells(database: Database, options: Options) -> Iterator[tuple[Connection, Settings]]:
    """Require cells and apply `options`; afterwards, log if the verdicts have become stale."""
    with open_with_options(database, options) as (con, request):
        if not fetch_scalar(con, "select count(*) from plates"):
            raise InputError("there are no cells yet. Use `hetdb load` or `hetdb measure`.")
        had_verdicts = fetch_scalar(con, _CHECKED_COUNT_QUERY)
        with apply_request(con, request) as settings:
            yield con, settings
        if had_verdicts and not fetch_scalar(con, _CHECKED_COUNT_QUERY):
            log.info(
                f"the verdicts are now out of date; renew them: hetdb validate {database.path}"
            )


def _refresh_and_warn(con: Connection, settings: Settings, topic: str) -> None:
    refresh_results(con, settings)
    has_only_strata = {bool(readout.stratum) for readout in settings.readouts.values()} == {True}
    if topic != "classifier" and has_only_strata:
        log.warning("only whole readouts are compared, and these are strata; add one (--readout)")
    for warning in sorted(fetch_column(con, _WARNINGS_QUERY, topic)):
        log.warning(warning)


def _normalize_changes(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the None values, and wrap a single name in a list where the setting is a list."""
    return {
        key: to_list(value) if key in _LIST_SETTINGS and value != "auto" else value
        for key, value in drop_none_values(**changes).items()
    }


def _merge_definitions[Value](
    stored: Mapping[str, Value], changes: Mapping[str, Value | None] | None
) -> dict[str, Value] | None:
    """Return `stored` updated by `changes`, in which an empty value deletes; None if unchanged."""
    if not changes:
        return None
    return {name: value for name, value in {**stored, **changes}.items() if value}


def _add_stratum_readouts(settings: Settings, specification: str, readout: str | None) -> Settings:
    """Add a stratum such as "spreading:3" of `readout`, or of every whole readout, as readouts."""
    if "/" not in specification:
        specification += f"/{settings.strata.n_strata}"
    stratum = Stratum.from_string(specification)
    readouts = settings.dump_readouts()
    whole_readouts = [name for name, values in readouts.items() if not values.get("stratum")]
    if readout is not None and readout not in whole_readouts:
        raise InputError(
            f'there is no whole readout "{readout}" (--of). '
            + format_suggestions(readout, whole_readouts)
        )
    for name in [readout] if readout else whole_readouts:
        new_name = f"{name}_{stratum.metric}_{stratum.number}of{stratum.stratum_count}"
        readouts.setdefault(new_name, readouts[name] | {"stratum": str(stratum)})
        log.info(f"{new_name} is now a readout")
    return settings.merge_changes({"readouts": readouts})
