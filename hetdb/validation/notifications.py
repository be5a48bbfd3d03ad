"""Notifies each channel of new QC failures once, and records the deliveries."""

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from queue import Empty, SimpleQueue

from hetdb.errors import format_count
from hetdb.progress import log
from hetdb.store.statements import (
    Connection,
    fetch_records,
    fetch_scalar,
    get_utc_now,
    insert_records,
    open_transaction,
)
from hetdb.validation.channels import DeliveryError, Notification, send_to_channel

DELIVERY_TIMEOUT_SECONDS = 30.0

_FAILURES_SQL = """
    select plate, readout, rule, qc_results.reason, plates.fingerprint as cells_fingerprint
    from qc_results
    inner join plates using (plate)
    semi join (from plate_status where needs_review) using (plate, readout)
    where not passed and severity = 'critical'
        and validation_id = (select max(validation_id) from validations)
    union all
    select plate, '', 'load_error', load_error, md5(load_error) from plate_load_errors
"""
_FAILURE_JOIN_SQL = "using (plate, readout, rule, cells_fingerprint)"
_UNSENT_FAILURES_SQL = f"""
    from failures anti join (from notifications where channel = ?) {_FAILURE_JOIN_SQL}
    order by plate, readout, rule
"""


def send_notifications(con: Connection, channels: Sequence[str]) -> None:
    """Send each of `channels` the unreviewed failures and load errors that it has not been sent.

    A failed delivery logs a warning and is not recorded, so the next call retries it.
    """
    if not channels:
        return
    con.execute(f"""
        create or replace temporary table failures as {_FAILURES_SQL};
        delete from notifications
        where rowid in (select rowid from notifications anti join failures {_FAILURE_JOIN_SQL})
    """)
    screen_name = " ".join(fetch_scalar(con, "select current_database()").split())
    for channel in dict.fromkeys(channels):
        failures = fetch_records(con, _UNSENT_FAILURES_SQL, channel)
        if not failures:
            continue
        plate_count = format_count(len({row["plate"] for row in failures}), "plate")
        notification = _build_notification(screen_name, failures)
        if cause := _send_with_timeout(channel, notification):
            log.warning(f"{channel} was not notified: {cause}. The next run will try again.")
            continue
        with open_transaction(con):
            delivery_fields = {"channel": channel, "sent_at": get_utc_now()}
            rows = ({key: row[key] for key in row.keys() - {"reason"}} for row in failures)
            insert_records(con, "notifications", (row | delivery_fields for row in rows))
        log.info(f"{channel} was notified of {plate_count}")


def _build_notification(screen_name: str, failures: Sequence[Mapping[str, str]]) -> Notification:
    """Return the message for `failures`, in which a load error has no readout."""
    reasons_by_plate, plates_by_outcome = defaultdict(list), defaultdict(set)
    for row in failures:
        reasons_by_plate[row["plate"]].append(f"{row['readout'] or 'not loaded'}: {row['reason']}")
        outcome = "newly failed QC" if row["readout"] else "could not be loaded"
        plates_by_outcome[outcome].add(row["plate"])
    summary = ", ".join(
        f"{format_count(len(plates), 'plate')} {outcome}"
        for outcome, plates in plates_by_outcome.items()
    )
    lines = [f"{plate}  {'; '.join(reasons)}" for plate, reasons in reasons_by_plate.items()]
    return Notification(f"hetdb, {screen_name}: {summary}", lines)


def _send_with_timeout(channel: str, notification: Notification) -> str | None:
    """Send within `DELIVERY_TIMEOUT_SECONDS`. Return the cause of a failure, or None on success.

    A socket timeout bounds neither name resolution nor a slow sequence of replies, and the database
    is locked meanwhile, so a daemon thread sends.
    """
    outcomes: SimpleQueue[str | None] = SimpleQueue()
    timeout = DELIVERY_TIMEOUT_SECONDS

    def send_notification() -> None:
        try:
            # The socket timeout only ends a thread that has been abandoned.
            send_to_channel(channel, notification, socket_timeout=timeout + 5)
        except DeliveryError as error:
            outcomes.put(str(error))
        else:
            outcomes.put(None)

    threading.Thread(target=send_notification, daemon=True).start()
    try:
        return outcomes.get(timeout=timeout)
    except Empty:
        return f"no answer in {timeout:g} s"
