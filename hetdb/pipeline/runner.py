"""Runs stages: computes stale rows, and stores them with their fingerprints atomically."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter

import pyarrow as pa

from hetdb.pipeline.batches import build_batch_condition, split_plates_into_batches
from hetdb.pipeline.fingerprints import Fingerprints
from hetdb.pipeline.stage import RowsByTable, Stage
from hetdb.pipeline.stale_rows import delete_stage_rows, resolve_withdrawn_rows
from hetdb.pipeline.tasks import Task, fetch_arrow_table, run_tasks
from hetdb.preloading import wait_for_shared_modules
from hetdb.progress import track_progress
from hetdb.settings import Settings
from hetdb.store.definitions import create_live_views
from hetdb.store.readouts import append_readout_identity, expand_readouts
from hetdb.store.references import cache_reference_distributions
from hetdb.store.resource_limits import apply_resource_limits, run_with_memory_limit
from hetdb.store.statements import (
    Connection,
    fetch_column,
    insert_arrow_table,
    insert_records,
    open_transaction,
    quote_identifier,
    read_column_types,
)

MAX_BUFFERED_BYTES = 50_000_000


def run_stages(
    con: Connection,
    settings: Settings,
    stages: Sequence[Stage],
    *,
    force: bool = False,
    current_stages: Collection[Stage] = (),
) -> dict[str, int]:
    """Recompute the stale `stages`, or all if `force`; return the plate count of each that ran.

    `stages` must begin with the pipeline's first stage, because a stage's fingerprint includes the
    code of the earlier stages that it reads. `current_stages` have just run, so they are skipped
    unless their rows have been withdrawn since.
    """
    fingerprints = Fingerprints(con, settings, stages)
    expanded_settings = expand_readouts(con, settings)
    plate_counts: dict[str, int] = {}
    with apply_resource_limits(con, settings.resources):
        for group in _group_concurrent_stages(stages):
            stale_stages = [
                (stage, stale)
                for stage in group
                if stage not in current_stages or fingerprints.get_withdrawn(stage)
                if (stale := _prepare_stage(con, fingerprints, stage, force))
            ]
            if stale_stages:
                run_group = partial(_run_stale_stages, con, expanded_settings, stale_stages)
                plate_counts |= run_with_memory_limit(con, settings.resources, run_group)
    return plate_counts


def _group_concurrent_stages(stages: Sequence[Stage]) -> Iterator[list[Stage]]:
    """Yield each run of concurrent stages as one group, and every other stage alone."""
    for is_concurrent, group in groupby(stages, attrgetter("is_concurrent")):
        members = list(group)
        yield from [members] if is_concurrent else ([stage] for stage in members)


def _prepare_stage(
    con: Connection, fingerprints: Fingerprints, stage: Stage, force: bool
) -> dict[str, str]:
    """Restore current rows and delete obsolete ones; return the fingerprints left to compute."""
    expected, stored = fingerprints.compute_expected(stage), fingerprints.get_stored(stage)
    if withdrawn := fingerprints.get_withdrawn(stage):
        with open_transaction(con):
            stored = stored | resolve_withdrawn_rows(con, stage, withdrawn, expected)
    if obsolete_keys := stored.keys() - expected.keys():
        with open_transaction(con):
            delete_stage_rows(con, stage, sorted(obsolete_keys))
    return {key: digest for key, digest in expected.items() if force or stored.get(key) != digest}


def _run_stale_stages(
    con: Connection, settings: Settings, stale_stages: Sequence[tuple[Stage, Mapping[str, str]]]
) -> dict[str, int]:
    """Compute and store one group's stages, each with its stale fingerprints; count the plates."""
    wait_for_shared_modules()
    if view_names := [stage.name for stage, _ in stale_stages if not stage.compute_rows]:
        create_live_views(con, view_names)
    cache_reference_distributions(con)
    first_stage, first_stale = stale_stages[0]
    if first_stage.per_plate:
        _run_per_plate_stage(con, settings, first_stage, first_stale)
        return {first_stage.name: len(first_stale)}
    plates = fetch_column(con, "select plate from plates order by plate")
    # Without their `dependency_sql`, the tasks run in this process.
    tasks = [
        Task(plates, build_stage_task(stage, settings, plates).function)
        for stage, _ in stale_stages
    ]
    results = run_tasks(con, tasks) if tasks[1:] else [tasks[0].function(con)]
    for (stage, stale), rows in zip(stale_stages, results, strict=True):
        store_stage_rows(con, stage, stale, [rows])
    return {stage.name: len(plates) for stage, _ in stale_stages}


def build_stage_task(stage: Stage, settings: Settings, plates: Sequence[str]) -> Task[RowsByTable]:
    """Return the task that computes the rows of `stage` for `plates`, or for the whole screen."""
    if compute_rows := stage.compute_rows:
        return Task(plates, lambda con: compute_rows(con, settings, plates))
    view = f"live.main.{quote_identifier(stage.name)}"
    condition = build_batch_condition(plates) if stage.per_plate else "true"
    query = f"select * from {view} where {condition}"
    fetch_rows = partial(_fetch_view_rows, query=query, tables=stage.output_tables)
    return Task(plates, fetch_rows, view if stage.reads_cells else None)


def _fetch_view_rows(con: Connection, query: str, tables: Sequence[str]) -> RowsByTable:
    """Fetch `query` through a temporary table, because `con.sql` would bind it twice."""
    con.execute(f"create or replace temporary table hetdb_stage_rows as {query}")
    rows = fetch_arrow_table(con, "from temp.hetdb_stage_rows")
    con.execute("drop table temp.hetdb_stage_rows")
    return dict.fromkeys(tables, rows)


def _run_per_plate_stage(
    con: Connection, settings: Settings, stage: Stage, stale_fingerprints: Mapping[str, str]
) -> None:
    fingerprints: dict[str, str] = {}
    results: list[RowsByTable] = []
    buffered_bytes = 0
    plate_batches = split_plates_into_batches(con, stale_fingerprints, bounded=stage.reads_cells)
    with track_progress(stage.name, len(stale_fingerprints)) as advance:
        tasks = (build_stage_task(stage, settings, batch) for batch in plate_batches)
        for batch, rows in zip(plate_batches, run_tasks(con, tasks), strict=True):
            fingerprints.update({plate: stale_fingerprints[plate] for plate in batch})
            results.append(rows)
            buffered_bytes += max((table.nbytes for table in rows.values()), default=0)
            advance(len(batch))
            if buffered_bytes > MAX_BUFFERED_BYTES:
                store_stage_rows(con, stage, fingerprints, results)
                fingerprints, results, buffered_bytes = {}, [], 0
    if fingerprints:
        store_stage_rows(con, stage, fingerprints, results)


def store_stage_rows(
    con: Connection, stage: Stage, fingerprints: Mapping[str, str], results: list[RowsByTable]
) -> None:
    """Replace the rows of the plates in `fingerprints` by `results`; record the fingerprints."""
    with open_transaction(con):
        delete_stage_rows(con, stage, list(fingerprints))
        for table in stage.output_tables:
            parts = [rows[table] for rows in results if table in rows and rows[table].num_rows]
            if parts:
                rows = pa.concat_tables(parts, promote_options="default")
                table_columns = read_column_types(con, table)
                if "measurement" in table_columns:
                    rows = append_readout_identity(con, rows)
                columns = [name for name in table_columns if name in rows.column_names]
                insert_arrow_table(con, table, rows.select(columns), sort_rows=True)
        stage_runs = (
            {"stage": stage.name, "plate": plate, "fingerprint": fingerprint}
            for plate, fingerprint in fingerprints.items()
        )
        insert_records(con, "stage_runs", stage_runs)
