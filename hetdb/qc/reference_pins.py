"""Updates the automatic reference from the suites' results: excludes plates, then pins it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np

from hetdb.errors import format_list
from hetdb.progress import log
from hetdb.settings import Settings
from hetdb.stats.reference import MAX_REFERENCE_PLATES
from hetdb.stats.samples.pooled_variance import estimate_assay_z_prime
from hetdb.store.statements import Connection, get_utc_now, insert_records, open_transaction

MIN_PINNED_PLATES = 4
MAX_LOGGED_PINS = 12

type RuleResults = list[dict[str, Any]]

# A plate that the selection has already dropped needs no exclusion, unless it has one now. Those
# of a pinned readout are kept up to date too, or they would be stale if its pin lapsed.
_EXCLUDABLE_PLATES_SQL = """
    select readout, plate from reference_candidates
    where not is_named and not is_pinned
    union select readout, plate from reference_exclusions
"""
# The present reference comes first, so that pinning seldom changes it.
_PINNABLE_PLATES_SQL = """
    select readout, batch_order, plate from reference_candidates
    inner join plate_readouts using (plate, readout)
    inner join plate_groups using (plate, readout)
    inner join plate_qc using (plate, readout)
    left join reference_plates using (plate, readout)
    where not is_named and not is_pinned and group_number = 1
    order by readout, is_left_out is null, round(qc_ks, 9), plate
"""
_Z_PRIMES_SQL = """
    select readout, batch_order, plate, z_prime, fewest_control_wells, min_z_prime from plate_qc
    inner join plate_readouts using (plate, readout)
    where z_prime is not null
"""
_SUSPENDED_PINS_SQL = """
    select readout, plate, plates.fingerprint from reference_pins inner join plates using (plate)
    where cells_fingerprint != plates.fingerprint
        and (plate, readout) in (select (plate, readout) from plate_references where is_pinned)
"""
# The pins of a readout's other batches are kept.
_DELETE_PINS_SQL = """
    delete from reference_pins
    where list_contains($1::varchar[], readout) and (plate, readout) not in (
        select (plate, readout) from plate_readouts anti join (
            from (select unnest($1::varchar[]) as readout, unnest($2::varchar[]) as plate)
            inner join plate_readouts using (plate, readout)
        ) using (readout, batch_order)
    )
"""
_INSERT_PINS_SQL = """
    insert into reference_pins by name
    select
        readout, plate, ? as pinned_at, ? as is_automatic, expression, signal_role, background_role,
        plates.fingerprint as cells_fingerprint
    from (select unnest(?::varchar[]) as readout, unnest(?::varchar[]) as plate)
    inner join readouts using (readout)
    inner join readout_controls using (readout)
    inner join plates using (plate)
"""


def revise_reference(
    con: Connection,
    settings: Settings,
    refresh_stages: Callable[[], object],
    evaluate_suites: Callable[[], RuleResults],
    reference_free_rules: Collection[str],
) -> RuleResults:
    """Return the suites' results, after excluding plates from the reference and pinning it."""
    results = evaluate_suites()
    if _update_exclusions(con, results, reference_free_rules):
        refresh_stages()
        results = evaluate_suites()
    if _update_pins(con, results, settings):
        refresh_stages()
        results = evaluate_suites()
    return results


def _update_exclusions(con: Connection, results: RuleResults, rules: Collection[str]) -> bool:
    """Exclude the plates that fail one of `rules`; return whether the exclusions changed."""
    excludable = set(con.execute(_EXCLUDABLE_PLATES_SQL).fetchall())
    first_rules: dict[tuple[str, str], str] = {}
    for readout, plate, rule in _list_failures(results):
        if rule in rules and (readout, plate) in excludable:
            first_rules.setdefault((readout, plate), rule)
    exclusions = {(*key, rule) for key, rule in first_rules.items()}
    if exclusions == set(con.execute("from reference_exclusions").fetchall()):
        return False
    with open_transaction(con):
        con.execute("delete from reference_exclusions")
        columns = ("readout", "plate", "rule")
        rows = (dict(zip(columns, row, strict=True)) for row in sorted(exclusions))
        insert_records(con, "reference_exclusions", rows)
    return True


def _update_pins(con: Connection, results: RuleResults, settings: Settings) -> bool:
    """Pin each automatic reference that has enough passing plates; return whether any pin changed.

    A pinned plate whose cells were replaced returns to its reference once it passes.
    """
    failed = {(readout, plate) for readout, plate, _ in _list_failures(results)}
    restored = [row for row in con.execute(_SUSPENDED_PINS_SQL).fetchall() if row[:2] not in failed]
    if restored:
        con.executemany(
            "update reference_pins set cells_fingerprint = $3 where readout = $1 and plate = $2",
            restored,
        )
    passing_plates = defaultdict(list)
    for readout, batch_order, plate in con.execute(_PINNABLE_PLATES_SQL).fetchall():
        if settings.checks.auto_pin and (readout, plate) not in failed:
            passing_plates[readout, batch_order].append(plate)
    pins: dict[str, list[str]] = defaultdict(list)
    chance_batches = _find_batches_passing_by_chance(con, passing_plates)
    for (readout, batch_order), plates in passing_plates.items():
        if len(plates) >= MIN_PINNED_PLATES and (readout, batch_order) not in chance_batches:
            pins[readout] += plates[:MAX_REFERENCE_PLATES]
    if pins:
        store_pins(con, pins, is_automatic=True)
    return bool(pins or restored)


def _find_batches_passing_by_chance(
    con: Connection, passing_plates: Mapping[tuple[str, int], list[str]]
) -> set[tuple[str, int]]:
    """Return the readouts and batches whose `passing_plates` are the best of a failing assay."""
    rows_by_batch = defaultdict(list)
    for readout, batch_order, *row in con.execute(_Z_PRIMES_SQL).fetchall():
        if (readout, batch_order) in passing_plates:
            rows_by_batch[readout, batch_order].append(row)
    batches = set()
    for batch, rows in rows_by_batch.items():
        plates, z_primes, well_counts, limits = map(np.array, zip(*rows, strict=True))
        is_passing = np.isin(plates, passing_plates[batch])
        if (
            is_passing.any()
            and estimate_assay_z_prime(z_primes, well_counts, is_passing) < limits[0]
        ):
            batches.add(batch)
    return batches


def store_pins(
    con: Connection, plates_by_readout: Mapping[str, Iterable[str]], *, is_automatic: bool
) -> None:
    """Replace the pins of the readouts and batches in `plates_by_readout`, and log the new ones."""
    keys = [(readout, plate) for readout, plates in plates_by_readout.items() for plate in plates]
    readouts, plates = map(list, zip(*keys, strict=True))
    with open_transaction(con):
        con.execute(_DELETE_PINS_SQL, [readouts, plates])
        con.execute(_INSERT_PINS_SQL, [get_utc_now(), is_automatic, readouts, plates])
    signal_roles = dict(con.execute("select readout, signal_role from readout_controls").fetchall())
    for readout, pinned_plates in islice(plates_by_readout.items(), MAX_LOGGED_PINS):
        direction = (
            f", with the {role} control as the signal" if (role := signal_roles[readout]) else ""
        )
        log.info(
            f"{readout}: pinned {format_list(sorted(pinned_plates))} as the reference{direction}. "
            "New plates will not change it; `hetdb pin DB --reset` chooses again."
        )
    if (omitted_count := len(plates_by_readout) - MAX_LOGGED_PINS) > 0:
        log.info(f"and pinned {omitted_count:,} more, which pinned_references lists")


def _list_failures(results: RuleResults) -> list[tuple[str, str, str]]:
    """Return the readout, plate and rule of each failed critical rule, sorted."""
    return sorted(
        (row["readout"], row["plate"], row["rule"])
        for row in results
        if row["severity"] == "critical" and not row["passed"]
    )
