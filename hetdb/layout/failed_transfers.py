"""Stores the wells whose transfer failed, and leaves them out of the controls and analyses."""

from collections.abc import Sequence

from hetdb.errors import format_count, format_list
from hetdb.layout.control_labels import is_missing_value
from hetdb.layout.map_storage import PlateDesign
from hetdb.layout.notes import LayoutNote
from hetdb.layout.plate_maps.transfers import FAILURE_COLUMN
from hetdb.layout.well_annotations import DesignWell
from hetdb.store.statements import Connection, insert_records

# A reviewer's decision on a well takes precedence over the liquid handler's report.
_UNREVIEWED_FAILURES_SQL = """
    select plate, well from failed_transfers anti join reviews using (plate, well)
"""


def write_failed_transfers(
    con: Connection, designs: Sequence[PlateDesign], wells: Sequence[DesignWell]
) -> list[LayoutNote]:
    """Replace `failed_transfers` and its rows in `excluded_wells`; return a warning for any."""
    rows = [
        {"plate": plate, "well": well.name, "reason": reason}
        for well in wells
        if not is_missing_value(reason := well.values.get(FAILURE_COLUMN, ""))
        for plate in designs[well.design_index].plates
    ]
    con.execute(f"delete from excluded_wells where (plate, well) in ({_UNREVIEWED_FAILURES_SQL})")
    con.execute("delete from failed_transfers")
    if not rows:
        return []
    insert_records(con, "failed_transfers", rows)
    con.execute(f"insert into excluded_wells {_UNREVIEWED_FAILURES_SQL} except from excluded_wells")
    well_list = format_list(sorted(f"{row['plate']} {row['well']}" for row in rows), 5)
    text = (
        f"{format_count(len(rows), 'well')} with a failed transfer, left out unless a review "
        f"includes them: {well_list}. The table `failed_transfers` has the reasons."
    )
    return [LayoutNote(text, is_warning=True)]
