"""What the analyses found for each compound and target, for marking and sorting their lists."""

import math
from typing import Any

from hetdb.store.statements import Connection, fetch_column, fetch_records

# The label of each value of the URL's `hit`, the column that it needs, and its SQL condition.
HIT_FILTERS = {
    "any": ("Hits", "hit", "hit is not null"),
    "mean": ("Hits by mean", "hit", "hit = 'mean'"),
    "shape": ("Hits by shape", "hit", "hit = 'shape'"),
    "target": ("Hit targets", "is_target_hit", "is_target_hit"),
}
# The value of the URL's `finding` that covers every finding with a second population.
SEVERAL_POPULATIONS = "two or more populations"

# A target with several contexts is represented by its strongest.
_TARGETS_SQL = """
    select distinct on (target) * from target_hits where readout = ?
    order by target, is_hit desc, abs(score) desc, context
"""


class Findings:
    """A readout's hits and effects by compound, and its rows of `target_hits` by target."""

    def __init__(self, source_con: Connection, snapshot_con: Connection, readout: str) -> None:
        columns = snapshot_con.table("wells").columns

        def find_largest_values(column: str) -> dict[str, Any]:
            query = f"""
                select treatment, arg_max({column}, (abs({column}), {column})) from wells
                where treatment is not null and {column} is not null group by treatment
            """
            return dict(snapshot_con.execute(query).fetchall()) if column in columns else {}

        # On the normalized scale. A dose series' own measure overrides that of the hit tests.
        self.effects: dict[str, float] = {}
        for column in ("mean_shift", "effect", "max_effect"):
            self.effects |= find_largest_values(column)
        hits_query = "select distinct treatment from wells where hit is not null"
        self.hit_compounds = set(fetch_column(snapshot_con, hits_query) if "hit" in columns else ())
        rows = fetch_records(source_con, _TARGETS_SQL, readout) if "target" in columns else []
        self.targets = {row["target"]: row for row in rows}


def compute_potency_key(fit: dict[str, Any]) -> tuple[bool, str, float]:
    """Return a key that sorts a row of `dose_response` by its EC50, within each dose unit.

    An EC50 below the tested doses counts as the lowest dose. Fits without one are last.
    """
    dose = fit["lowest_dose"] if fit["status"] == "below_range" else fit["ec50"]
    return dose is None, fit["dose_unit"] or "", math.inf if dose is None else dose
