"""The jobs of scores, treatments, hits, dose-response and shapes.

Each turns its analysis on in the settings, so that later runs keep it current.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hetdb.errors import InputError, format_count, format_list
from hetdb.jobs.database import Database, DataFrame
from hetdb.jobs.options import drop_none_values
from hetdb.jobs.refresh import open_refreshed
from hetdb.progress import log
from hetdb.store.statements import Connection, fetch_column, fetch_records

_ALL_FINDINGS = dict.fromkeys(("scores", "treatments", "hits", "dose_response", "shapes"), True)
_OMITTED_KINDS = {"failed": "failed QC", "rejected": "was rejected", "unloaded": "has a load error"}

_PLATE_SELECTION_QUERY = """
    with verdicts_with_selection as (
        select plate_status.*, analysis_plates.plate is not null as is_analysed
        from plate_status left join analysis_plates using (plate, readout)
    )
    select
        readout,
        bool_or(is_analysed) as has_plates,
        list(plate order by plate) filter (not is_analysed and needs_review) as failed_plates,
        list(plate order by plate) filter (review = 'rejected') as rejected_plates,
        list(plate order by plate) filter (load_error is not null) as unloaded_plates,
        list(plate order by plate) filter (is_analysed and needs_review) as included_failed_plates,
        count(*) filter (is_analysed and status = 'unchecked') as n_unchecked
    from verdicts_with_selection group by readout order by readout
"""
_SCORES_QUERY = "from well_scores order by measurement = 'cell_count', readout, plate, well"
_TREATMENTS_QUERY = "from treatments order by readout, treatment, dose, replicate_group"
_HITS_QUERY = """
    from hits order by measurement = 'cell_count', readout, hit, strength_rank
"""
_HIT_TESTS_QUERY = """
    from hit_tests
    order by
        measurement = 'cell_count', readout, hit is null, replicates_agree is false, hit,
        if(hit = 'shape', shape_z, abs(mean_z)) desc, replicate_group
"""
_CURVES_QUERY = "from dose_response order by readout, rss is null, measure, treatment, context"
_SHAPES_QUERY = """
    select well_shapes.*, role, treatment, dose, qe, nnrm, pct_outliers
    from well_shapes inner join analysis_wells using (plate, well, readout)
    order by readout, plate, well
"""
_ROW_COUNTS_QUERY = """
    select
        unnest(['well_scores', 'treatments', 'hits', 'dose_response', 'well_shapes']) as relation,
        unnest([
            (select count(*) from well_scores), (select count(*) from treatments),
            (select count(*) from hits), (select count(*) from dose_response),
            (select count(*) from well_shapes)
        ]) as n_rows
"""


def score_wells(database: Database, baseline: str | None, include_failed: bool | None) -> DataFrame:
    """Return `well_scores`."""
    with _run_analyses(database, include_failed, scores=True, score_baseline=baseline) as con:
        return database.fetch_table(con, _SCORES_QUERY)


def pool_treatments(database: Database, include_failed: bool | None) -> DataFrame:
    """Return `treatments`."""
    with _run_analyses(database, include_failed, treatments=True) as con:
        return database.fetch_table(con, _TREATMENTS_QUERY)


def find_hits(
    database: Database, include_non_hits: bool, include_failed: bool | None, **findings: Any
) -> DataFrame:
    """Log the hit summary; return `hits`, or `hit_tests` with `include_non_hits`.

    `findings` are settings of the `[findings]` table.
    """
    with _run_analyses(database, include_failed, hits=True, **findings) as con:
        for note in fetch_column(con, "select note from hit_summary order by place"):
            log.info(note)
        return database.fetch_table(con, _HIT_TESTS_QUERY if include_non_hits else _HITS_QUERY)


def fit_dose_response(database: Database, include_failed: bool | None) -> DataFrame:
    """Return `dose_response`."""
    with _run_analyses(database, include_failed, dose_response=True) as con:
        return database.fetch_table(con, _CURVES_QUERY)


def classify_shapes(
    database: Database, class_count: int | None, include_failed: bool | None
) -> DataFrame:
    """Return `well_shapes`, with each well's treatment and indices."""
    with _run_analyses(database, include_failed, shapes=True, shape_classes=class_count) as con:
        return database.fetch_table(con, _SHAPES_QUERY)


def run_all_findings(database: Database, include_failed: bool | None) -> DataFrame:
    """Return the name and row count of each analysis's relation."""
    with _run_analyses(database, include_failed, **_ALL_FINDINGS) as con:
        return database.fetch_table(con, _ROW_COUNTS_QUERY)


def report_plate_selection(con: Connection) -> None:
    """Log which plates the analyses omit or use without a pass; raise if they have no plate."""
    rows = fetch_records(con, _PLATE_SELECTION_QUERY)
    if not any(row["has_plates"] for row in rows):
        raise InputError(_describe_empty_selection(rows, "there is nothing to analyse"))
    for row in rows:
        readout = row["readout"]
        if not row["has_plates"]:
            log.warning(f"{readout}: {_describe_empty_selection([row], 'it is left out')}")
            continue
        for kind in _OMITTED_KINDS:
            if names := row[f"{kind}_plates"]:
                hint = "; --include-failed keeps them" * (kind == "failed")
                log.info(f"{readout}: leaving out {_format_plates(names, kind)}{hint}")
        if row["included_failed_plates"]:
            plates = _format_plates(row["included_failed_plates"], "failed")
            log.warning(f"{readout}: including {plates}; --no-include-failed ends that")
        if row["n_unchecked"]:
            plates = format_count(row["n_unchecked"], "plate")
            log.warning(f"{readout}: using {plates} with no QC verdict")


@contextmanager
def _run_analyses(
    database: Database, include_failed: bool | None, **findings: Any
) -> Iterator[Connection]:
    """Yield a connection after storing the `findings` settings that are not None and refreshing."""
    changes = drop_none_values(findings=drop_none_values(**findings), include_failed=include_failed)
    with open_refreshed(database, changes) as con:
        report_plate_selection(con)
        yield con


def _describe_empty_selection(rows: list[dict[str, Any]], consequence: str) -> str:
    kinds = [kind for kind in _OMITTED_KINDS if any(row[f"{kind}_plates"] for row in rows)]
    hint = ", or analyse the failed plates anyway with --include-failed" * ("failed" in kinds)
    cause = " or ".join(_OMITTED_KINDS[kind] for kind in kinds) or "is unchecked"
    return f"every plate {cause}, so {consequence}. See why in plate_status{hint}."


def _format_plates(plates: list[str], kind: str) -> str:
    return f"{format_count(len(plates), f'{kind} plate')} ({format_list(plates)})"
