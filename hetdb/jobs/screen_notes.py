"""Logs the notes on references and limits, each only when it is new."""

from collections import Counter

from hetdb.errors import format_count
from hetdb.progress import log
from hetdb.store.statements import Connection, fetch_records, insert_records, open_transaction

MAX_LOGGED_NOTES = 24

# `stage_runs` has a hash of each note of the previous validation.
_NOTES_SQL = """
    select readout, note, is_warning, md5(concat_ws(chr(10), readout, note)) as note_hash,
        note_hash not in (select plate from stage_runs where stage = 'logged_notes') as is_new
    from screen_notes order by readout, is_warning, note desc
"""


def log_new_notes(con: Connection) -> None:
    """Log up to `MAX_LOGGED_NOTES` new warnings and as many other new notes; count old warnings."""
    notes = fetch_records(con, _NOTES_SQL)
    counts: Counter[bool] = Counter()
    for row in (row for row in notes if row["is_new"]):
        counts[row["is_warning"]] += 1
        if counts[row["is_warning"]] <= MAX_LOGGED_NOTES:
            (log.warning if row["is_warning"] else log.info)(f"{row['readout']}: {row['note']}")
    if omitted_count := sum(max(count - MAX_LOGGED_NOTES, 0) for count in counts.values()):
        log.info(f"and {format_count(omitted_count, 'more note')} in screen_notes")
    if old_count := sum(row["is_warning"] and not row["is_new"] for row in notes):
        warnings = format_count(old_count, "earlier warning")
        log.warning(f"{warnings} about the checks, unchanged: see the report, or screen_notes")
    with open_transaction(con):
        con.execute("delete from stage_runs where stage = 'logged_notes'")
        rows = (
            {"stage": "logged_notes", "plate": note_hash, "fingerprint": ""}
            for note_hash in sorted({row["note_hash"] for row in notes})
        )
        insert_records(con, "stage_runs", rows)
