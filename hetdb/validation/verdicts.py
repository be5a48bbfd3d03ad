"""Validates a screen and records every rule's result and every plate's verdict."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from hetdb import __version__
from hetdb.errors import format_list
from hetdb.progress import log
from hetdb.settings import Settings
from hetdb.store.definitions import create_live_views
from hetdb.store.plugins import get_attached_plugins
from hetdb.store.statements import (
    Connection,
    fetch_scalar,
    get_utc_now,
    insert_records,
    open_transaction,
)
from hetdb.validation.checkpoint import run_checkpoint
from hetdb.validation.custom_tables import reject_verdict_dependency
from hetdb.validation.rules import build_rule_results
from hetdb.validation.suites import (
    get_suite_file_name,
    list_reference_free_rules,
    read_all_suites,
    table_of_suite,
)

type RuleResults = list[dict[str, Any]]
# Takes a function that runs the suites, and the rules that need no reference; returns the results.
type ReferenceReviser = Callable[[Callable[[], RuleResults], Collection[str]], RuleResults]

_INSERT_REFERENCE_HISTORY_SQL = """
    insert into reference_history by name
    select ? as validation_id, readout, plate, is_named
    from reference_plates inner join plate_references using (plate, readout)
    where not is_left_out
"""
_REFERENCE_CHANGES_SQL = """
    select
        readout,
        bool_or((plate, readout) in (
            select (plate, readout) from plate_references where is_pinned
        )) as is_pinned,
        list(plate order by plate) filter (validation_id = $1 - 1) as earlier,
        list(plate order by plate) filter (validation_id = $1) as later
    from reference_history left join plate_batches using (plate)
    where validation_id >= $1 - 1
    group by readout, batch
    having earlier != later and not arg_max(is_named, validation_id)
    order by readout
"""
_VERDICT_CHANGES_SQL = """
    select readout, earlier.status, later.status, list(plate order by plate)
    from verdicts as later
    inner join verdicts as earlier using (plate, readout)
    where later.validation_id = $1 and earlier.validation_id = $1 - 1
        and later.status != earlier.status
    group by all
    order by all
"""


def validate_screen(
    con: Connection,
    settings: Settings,
    data_docs: Path | None = None,
    downstream_tables: Collection[str] = (),
    revise_reference: ReferenceReviser | None = None,
) -> None:
    """Run the suites on the stored results, which must be current.

    `data_docs` is an optional output directory for Data Docs. `downstream_tables` are computed from
    the verdicts, so a suite on one of them raises InputError. Only the results under the final
    reference are recorded.
    """
    custom_suite_paths = [
        *settings.validation.suites,
        *(path for plugin in get_attached_plugins(con) for path in plugin.suites),
    ]
    suites = read_all_suites(custom_suite_paths)
    for suite in suites:
        if file_name := get_suite_file_name(suite):
            reject_verdict_dependency(con, table_of_suite(suite), downstream_tables, file_name)

    def evaluate_suites() -> RuleResults:
        return build_rule_results(run_checkpoint(con, suites, data_docs))

    results = (
        revise_reference(evaluate_suites, list_reference_free_rules(suites))
        if revise_reference
        else evaluate_suites()
    )
    create_live_views(con, ["verdicts"])
    with open_transaction(con):
        validation_id = fetch_scalar(
            con, "select coalesce(max(validation_id), 0) + 1 from validations"
        )
        common_fields = {"validation_id": validation_id, "validated_at": get_utc_now()}
        record = {"hetdb_version": __version__, "settings": settings.model_dump_json()}
        insert_records(con, "validations", [common_fields | record])
        insert_records(con, "qc_results", (common_fields | row for row in results))
        con.execute("insert into verdicts by name select * from live.verdicts")
        con.execute(_INSERT_REFERENCE_HISTORY_SQL, [validation_id])
    _log_changes(con, validation_id)


def _log_changes(con: Connection, validation_id: int) -> None:
    """Log how the automatic reference and the verdicts differ from the previous validation."""
    reference_changes = con.execute(_REFERENCE_CHANGES_SQL, [validation_id]).fetchall()
    for readout, is_pinned, previous, current in reference_changes:
        added, removed = sorted(set(current) - set(previous)), sorted(set(previous) - set(current))
        parts = [
            f"{verb} {format_list(changed_plates)}"
            for verb, changed_plates in (("gained", added), ("lost", removed))
            if changed_plates
        ]
        hint = "" if is_pinned else " `hetdb pin DB` keeps it as it is now."
        log.warning(f"{readout}: the automatic reference moved: it {' and '.join(parts)}.{hint}")
    verdict_changes = con.execute(_VERDICT_CHANGES_SQL, [validation_id]).fetchall()
    for readout, previous, current, plates in verdict_changes:
        log.warning(
            f"{readout}: verdict changed from {previous} to {current}: {format_list(plates, 20)}"
        )
