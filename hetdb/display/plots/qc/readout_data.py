"""The input of the QC plots: a readout's constants, and its plates with their verdicts."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from hetdb.errors import InputError, format_suggestions
from hetdb.store.statements import Connection, fetch_records

type PlateRow = dict[str, Any]
type PlateNames = Sequence[str] | str | None

STATUSES_BY_SEVERITY = ("passed", "unchecked", "failed")
_REVIEWED_STATUSES_BY_SEVERITY = ("passed", "accepted", "unchecked", "rejected", "failed")
# A subquery of the plate names in parameter $1, each with its zero-based `position`.
SELECTED_PLATES_SQL = (
    "(select unnest($1::varchar[]) as plate, unnest(range(len($1::varchar[]))) as position)"
)

_PLATES_SQL = """
    select
        plate_status.*, acquired_at, scale, shift, z_prime, signal_to_background, qc_ks,
        coalesce(not is_left_out, false) as is_reference, plate_id is not null as has_cells,
        max_qc_ks, min_signal_to_background, median_qc_ks
    from plate_status
    left join plates using (plate)
    left join (select plate, readout, scale, shift from plate_constants) using (plate, readout)
    left join (
        select plate, readout, z_prime, signal_to_background, qc_ks from plate_qc
    ) using (plate, readout)
    left join reference_plates using (plate, readout)
    left join (
        select plate, readout, max_qc_ks, min_signal_to_background, median_qc_ks from plate_limits
    ) using (plate, readout)
"""
_CONSTANTS_SQL = """
    select
        readout, signal_role, background_role, normalization, histogram_low, histogram_high,
        qe_low, qe_high, min_z_prime, assay, measurement, assay_order
    from readouts
    left join assays using (assay)
    left join readout_controls using (readout)
    left join reference_constants using (readout)
"""


@dataclass(frozen=True)
class ReadoutData:
    """One readout of a screen: its constants and limits, and its plates in order of acquisition."""

    con: Connection
    name: str
    constants: dict[str, Any]
    plates: list[PlateRow]

    def get_plate_values(self, measure: str) -> np.ndarray:
        """Return `measure` for every plate, NaN where it is undefined."""
        return np.array([plate[measure] for plate in self.plates], dtype=float)

    def select_plates(self, names: PlateNames, max_count: int) -> list[PlateRow]:
        """Return the plates in `names`; if it is None, up to `max_count` in acquisition order.

        The newest plates have priority, then the latest failures and reviews, then warnings.
        """
        if names is not None:
            plates_by_name = {plate["plate"]: plate for plate in self.plates}
            requested = [str(name) for name in ([names] if isinstance(names, str | int) else names)]
            for name in requested or [""]:
                if name not in plates_by_name:
                    raise InputError(
                        f'there is no plate "{name}". {format_suggestions(name, plates_by_name)}'
                    )
            return [plates_by_name[name] for name in dict.fromkeys(requested)]
        newest = list(reversed(range(len(self.plates))))
        failed = [
            i for i in newest if self.plates[i]["status"] == "failed" or self.plates[i]["review"]
        ]
        warned = [i for i in newest if self.plates[i]["warnings"]]
        # A third is reserved for the newest plates, as a comparison for the failed ones.
        ranked = dict.fromkeys([*newest[: max_count // 3], *failed, *warned, *newest])
        return [self.plates[i] for i in sorted(list(ranked)[:max_count])]


def read_readout_data(
    con: Connection, plate_rows: Sequence[PlateRow] | None = None
) -> dict[str, ReadoutData]:
    """Return every readout's data by name. `plate_rows` saves reading the slow `plate_status`."""
    plates = defaultdict(list)
    for plate in read_plate_rows(con) if plate_rows is None else plate_rows:
        if plate["has_cells"]:
            plates[plate["readout"]].append(plate)
    constants = sorted(
        fetch_records(con, _CONSTANTS_SQL),
        key=lambda row: (get_natural_sort_key(row["measurement"]), row["assay_order"]),
    )
    return {
        row["readout"]: ReadoutData(con, row["readout"], row, plates[row["readout"]])
        for row in constants
    }


def read_plate_rows(con: Connection) -> list[PlateRow]:
    """Return every row of `plate_status` with its main measures, in order of acquisition.

    Each row's `screen_plates` has the names of all plates, from which its label must differ.
    """
    rows = fetch_records(con, _PLATES_SQL)
    shared = {"screen_plates": frozenset(get_plate_names(rows))}
    return sorted((row | shared for row in rows), key=get_acquisition_sort_key)


def merge_assays(assays: Sequence[ReadoutData]) -> ReadoutData:
    """Return the `assays` of one measurement as one, for heat maps of whole plates.

    Each plate has the row of its worst assay. The constants, which differ by assay, are None.
    """
    rows = sorted(
        (row for assay in assays for row in assay.plates),
        key=get_severity_sort_key,
    )
    plates = sorted({row["plate"]: row for row in rows}.values(), key=get_acquisition_sort_key)
    first = assays[0]
    return ReadoutData(
        first.con, first.constants["measurement"], dict.fromkeys(first.constants), plates
    )


def get_reviewed_status(plate: PlateRow) -> str:
    """Return the status of `plate`, or its review if that is a rejection or accepts a failure."""
    review = plate.get("review")
    is_overridden = review == "rejected" or plate["status"] == "failed"
    return (is_overridden and review) or plate["status"]


def get_severity_sort_key(plate: PlateRow) -> tuple[int, int]:
    """Return a key that sorts an unreviewed failure last, and a rejection just before it."""
    reviewed_index = _REVIEWED_STATUSES_BY_SEVERITY.index(get_reviewed_status(plate))
    return reviewed_index, STATUSES_BY_SEVERITY.index(plate["status"])


def get_acquisition_sort_key(plate: PlateRow) -> tuple[datetime, list[str]]:
    """Return a key that sorts by acquisition time (unknown last), then by name."""
    return plate["acquired_at"] or datetime.max, get_natural_sort_key(plate["plate"])


def get_natural_sort_key(name: str) -> list[str]:
    """Return a key that sorts P2 before P10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def get_plate_names(plates: Sequence[PlateRow]) -> list[str]:
    return [plate["plate"] for plate in plates]
