"""The jobs of review and history. A decision is never deleted; a later one overrides it."""

import getpass
from collections.abc import Iterable, Mapping, Sequence

from hetdb.errors import InputError, OutputError, format_count, format_list, format_suggestions
from hetdb.jobs import refresh
from hetdb.jobs.database import Database, DataFrame
from hetdb.jobs.options import list_preloaded_modules, to_list
from hetdb.jobs.outputs import write_outputs
from hetdb.jobs.qc import VERDICTS_QUERY
from hetdb.jobs.stale_results import withdraw_stale_results
from hetdb.keywords import Names
from hetdb.preloading import start_preloading
from hetdb.progress import log
from hetdb.readers.wells import parse_wells
from hetdb.store.settings import read_settings
from hetdb.store.statements import (
    Connection,
    fetch_column,
    fetch_scalar,
    get_utc_now,
    insert_records,
    open_transaction,
)

_STORED_DECISIONS = {"accept": "accepted", "reject": "rejected", "clear": "cleared"}
_HISTORY_QUERY = """
    select * from (
        select validated_at as time, plate, readout, status as event, null as reviewer, reasons
        from verdict_changes
        union all
        select
            reviewed_at, plate, null,
            concat_ws(' ', decision, assay, string_agg(well, ', ' order by well)), reviewer, reason
        from reviews group by review_id, reviewed_at, plate, assay, decision, reviewer, reason
        union all
        select happened_at, plate, null, event, null, details from plate_events
    )
    where len($1::varchar[]) = 0 or list_contains($1::varchar[], plate)
    order by plate, time, readout
"""
_STALE_PLATES_SQL = "select distinct plate from plate_status where validated_at is null"
_REJECTED_REFERENCE_PLATES_SQL = """
    select plate from reference_plates semi join rejected_plates using (plate, readout)
    where not is_left_out
"""
_KNOWN_FAILURES_SQL = """
    select string_agg(failures, chr(10) order by readout) from verdicts
    where plate = ? and validation_id = (select max(validation_id) from validations)
"""
_PLATE_ASSAYS_SQL = """
    select assay, part from assay_parts
    where assay in (select assay from assay_wells where plate = ?) order by all
"""
_ASSAY_WELLS_SQL = """
    select string_agg(well, chr(10) order by well) from assay_wells where plate = ? and assay = ?
"""
_REBUILD_EXCLUSIONS_SQL = """
    delete from excluded_wells;
    insert into excluded_wells
    select plate, well from reviews
    where well is not null
    group by plate, well
    having arg_max(decision, review_id) = 'excluded'
    union
    select plate, well from failed_transfers anti join reviews using (plate, well)
"""


def review_plates(
    database: Database,
    plates: Sequence[str],
    decision: str | None,
    exclude: Names,
    include: Names,
    reason: str,
    reviewer: str | None,
    assays: Names = (),
) -> DataFrame:
    """Record the well selections, then the `decision`, for each plate; return the verdicts.

    The decision covers only `assays`, if there are any. The report and the published files are
    written again.
    """
    selectors_by_action = {
        action: to_list(selectors)
        for action, selectors in (("excluded", exclude), ("included", include))
        if selectors
    }
    if not plates or not (decision or selectors_by_action):
        raise InputError("name a plate, and --accept, --reject, --clear, --exclude or --include.")
    if not (reason := reason.strip()):
        raise InputError('a decision is stored with its reason. Add --reason "...".')
    reviewer = reviewer or getpass.getuser()
    with database.open_file() as con:
        check_plates_loaded(con, plates)
        if assays and not decision:
            raise InputError("--assay goes with --accept, --reject or --clear.")
        assays_by_plate = {plate: _select_assays(con, plate, to_list(assays)) for plate in plates}
        if selectors_by_action:
            _review_wells(con, plates, selectors_by_action, reviewer, reason)
        if decision:
            _record_decision(con, assays_by_plate, _STORED_DECISIONS[decision], reviewer, reason)
        verdicts = database.fetch_table(con, VERDICTS_QUERY)
        has_results = decision or fetch_scalar(con, "select count(*) from validations")
        output_errors = write_outputs(con, database.path, only_existing=True) if has_results else []
    if output_errors:
        raise OutputError([*output_errors, "The review is stored."], verdicts)
    return verdicts


def read_history(database: Database, plates: Sequence[str]) -> DataFrame:
    """Return the verdict changes, decisions and replacements of `plates`; of all if empty."""
    with database.open_file(read_only=True) as con:
        query = "select plate from verdicts union select plate from plate_events"
        known_plates = fetch_column(con, query)
        check_plates_loaded(con, [plate for plate in plates if plate not in known_plates])
        return database.fetch_table(con, _HISTORY_QUERY, list(plates))


def check_plates_loaded(con: Connection, plates: Iterable[str]) -> None:
    """Raise `InputError` for the first of `plates` that is not loaded."""
    loaded = fetch_column(con, "select plate from plates")
    for plate in plates:
        if plate not in loaded:
            raise InputError(f'there is no plate "{plate}". {format_suggestions(plate, loaded)}')


def _select_assays(con: Connection, plate: str, names: Sequence[str]) -> list[str | None]:
    """Return the assays of `plate` that have one of `names` as their name or a part of it.

    Without `names`, return None, which stands for the whole plate.
    """
    rows = con.execute(_PLATE_ASSAYS_SQL, [plate]).fetchall()
    for name in names:
        if not any(name in row for row in rows):
            held = format_list(f'"{assay}"' for assay in dict(rows)) or "none"
            raise InputError(f'{plate} has no assay "{name}" (--assay). Its assays are: {held}.')
    return [*dict.fromkeys(row[0] for row in rows if set(row) & set(names))] or [None]


def _review_wells(
    con: Connection,
    plates: Sequence[str],
    selectors_by_action: dict[str, list[str]],
    reviewer: str,
    reason: str,
) -> None:
    """Exclude or include wells and, as that can change the controls, validate again."""
    has_validations = fetch_scalar(con, "select count(*) from validations")
    if has_validations:
        start_preloading(list_preloaded_modules(read_settings(con)))
    last_review_id = fetch_scalar(con, "select coalesce(max(review_id), 0) from reviews")
    with open_transaction(con):
        for plate in plates:
            for action, selectors in selectors_by_action.items():
                wells = _resolve_well_selectors(con, plate, selectors)
                _record_review(con, plate, wells, action, reviewer, reason)
                well_count = format_count(len(wells), "well")
                log.info(f"{plate}: {action} {well_count}: {format_list(wells)}")
        withdraw_stale_results(con)
    if has_validations:
        try:
            refresh.run_validation(con, read_settings(con), notify=False)
        except InputError as error:
            with open_transaction(con):
                con.execute("delete from reviews where review_id > ?", [last_review_id])
                con.execute(_REBUILD_EXCLUSIONS_SQL)
                withdraw_stale_results(con)
            raise InputError(f"the wells are left as they were, because {error}") from None


def _record_decision(
    con: Connection,
    plates: Mapping[str, Sequence[str | None]],
    decision: str,
    reviewer: str,
    reason: str,
) -> None:
    """Record a decision on the current verdicts: the reviewer cannot have seen newer ones.

    `plates` has the assays that it covers on each plate.
    """
    from hetdb.loading.review_validity import record_judged_values

    stale = fetch_column(con, _STALE_PLATES_SQL)
    if decision == "accepted" and (unchecked := [plate for plate in plates if plate in stale]):
        raise InputError(
            f"{format_list(unchecked)} has no present verdict to accept. "
            "Run `hetdb validate` first."
        )
    with open_transaction(con):
        for plate, assays in plates.items():
            for assay in assays:
                _record_review(con, plate, [None], decision, reviewer, reason, assay)
        record_judged_values(con, plates)
        withdraw_stale_results(con)
    if set(fetch_column(con, _STALE_PLATES_SQL)) - set(stale):  # The reference changed.
        refresh.run_validation(con, read_settings(con), notify=False)
    else:
        refresh.refresh_results(con, read_settings(con))
    references = fetch_column(con, _REJECTED_REFERENCE_PLATES_SQL)
    if used := [plate for plate in plates if plate in references]:
        log.warning(
            f"{format_list(used)} is still in the reference, which has no other plate. "
            "Name others with --reference."
        )


def _resolve_well_selectors(con: Connection, plate: str, selectors: Iterable[str]) -> list[str]:
    """Return the wells of `plate` that match selectors such as "A01", "A01,B02" or "A01:H02"."""
    plate_wells = fetch_column(con, "select well from layout where plate = ? order by well", plate)
    wells: list[str] = []
    for selector in selectors:
        parts = [selector] if selector in plate_wells else map(str.strip, selector.split(","))
        for part in parts:
            requested = [part] if part in plate_wells else parse_wells(part) or []
            if not (matched := [well for well in requested if well in plate_wells]):
                raise InputError(
                    f'{plate} has no well "{part}". Its wells are {format_list(plate_wells)}.'
                )
            wells += matched
    return list(dict.fromkeys(wells))


def _record_review(
    con: Connection,
    plate: str,
    wells: Sequence[str | None],
    decision: str,
    reviewer: str,
    reason: str,
    assay: str | None = None,
) -> None:
    """Insert one review of `wells`, where None is the whole plate, in the caller's transaction."""
    common_fields = {
        "review_id": fetch_scalar(con, "select coalesce(max(review_id), 0) + 1 from reviews"),
        "reviewed_at": get_utc_now(),
        "plate": plate,
        "assay": assay,
        "judged_wells": fetch_scalar(con, _ASSAY_WELLS_SQL, plate, assay),
        "decision": decision,
        "reviewer": reviewer,
        "reason": reason,
        "cells_fingerprint": fetch_scalar(
            con, "select fingerprint from plates where plate = ?", plate
        ),
        "known_failures": fetch_scalar(con, _KNOWN_FAILURES_SQL, plate),
    }
    insert_records(con, "reviews", (common_fields | {"well": well} for well in wells))
    con.execute(_REBUILD_EXCLUSIONS_SQL)
