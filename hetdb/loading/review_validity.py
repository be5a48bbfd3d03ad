"""Keeps a review in force when its plate is loaded again with the values that it judged.

A review applies while its `cells_fingerprint` is its plate's fingerprint, which changes with the
bytes of the plate's files and the read options. `value_hashes` records what was judged.
"""

import json
from collections.abc import Collection

from hetdb.loading.value_hashes import (
    has_readable_cells,
    hash_plate_values,
    list_readout_columns,
    list_sampled_columns,
)
from hetdb.store.statements import Connection, fetch_records

_DECISIONS_SQL = """
    select review_id, plate, value_hashes, fingerprint, string_split(judged_wells, chr(10)) as wells
    from reviews inner join plates using (plate)
    where well is null and list_contains(?::varchar[], plate) and {condition}
"""
_ACTIVE_DECISIONS_SQL = """
    select review_id, plate, assay, decision, reviewer
    from reviews inner join plates using (plate)
    where well is null and decision != 'cleared' and cells_fingerprint = fingerprint
        and not exists (
            from reviews as later
            where later.plate = reviews.plate and later.review_id > reviews.review_id
                and later.well is null and (later.assay is null or later.assay = reviews.assay)
        )
"""


def record_judged_values(con: Connection, plates: Collection[str]) -> None:
    """Store `value_hashes` for the decisions on the present cells of `plates` that lack them."""
    condition = "value_hashes is null and cells_fingerprint = fingerprint"
    for review in fetch_records(con, _DECISIONS_SQL.format(condition=condition), list(plates)):
        if has_readable_cells(con, review["plate"]):
            columns = list_readout_columns(con) or list_sampled_columns(con)
            hashes = hash_plate_values(con, review["plate"], columns, review["wells"])
            con.execute(
                "update reviews set value_hashes = ? where review_id = ?",
                [json.dumps(hashes), review["review_id"]],
            )


def carry_over_reviews(con: Connection, plates: Collection[str]) -> None:
    """Apply each decision on `plates` to the present cells, if they have the judged values.

    A column that is not loaded at present, as with other `--features`, counts as unchanged.
    """
    condition = "value_hashes is not null and cells_fingerprint != fingerprint"
    for review in fetch_records(con, _DECISIONS_SQL.format(condition=condition), list(plates)):
        judged = json.loads(review["value_hashes"])
        present = hash_plate_values(con, review["plate"], list(judged), review["wells"])
        if present and all(judged.get(name) == digest for name, digest in present.items()):
            con.execute(
                "update reviews set cells_fingerprint = ? where review_id = ?",
                [review["fingerprint"], review["review_id"]],
            )


def describe_active_decisions(con: Connection) -> dict[int, tuple[str, str]]:
    """Return the plate and a description of each acceptance and rejection in force, by its ID."""
    return {
        review["review_id"]: (
            review["plate"],
            " ".join(filter(None, [review["assay"], review["decision"], "by", review["reviewer"]])),
        )
        for review in fetch_records(con, _ACTIVE_DECISIONS_SQL)
    }
