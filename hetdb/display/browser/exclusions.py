"""The excluded wells: who excluded them and why, and their cells, which no stored result has."""

from contextlib import suppress
from typing import Any

import duckdb
import numpy as np

from hetdb.store.cell_views.cell_sql import CellSql
from hetdb.store.settings import read_settings
from hetdb.store.statements import Connection, fetch_records

type Exclusions = dict[tuple[str, str], dict[str, Any]]

_EXCLUSIONS_SQL = """
    select plate, well, reviewer, coalesce(last.reason, failed_transfers.reason) as reason
    from excluded_wells
    semi join (from well_metrics where readout = ?) using (plate, well)
    left join (
        from reviews where well is not null
        qualify row_number() over (partition by plate, well order by review_id desc) = 1
    ) as last using (plate, well)
    left join failed_transfers using (plate, well)
"""
_CELLS_SQL = """
    select plate, well, list(value * scale + shift) as normalized_values
    from ({values}) as cell_values
    semi join excluded_wells using (plate, well)
    inner join (select plate, scale, shift from plate_constants where readout = ?) using (plate)
    where isfinite(value * scale + shift)
    group by plate, well
"""


def read_exclusions(con: Connection, constants: dict[str, Any], bin_count: int) -> Exclusions:
    """Return the `reviewer` and `reason` of each excluded well of a readout, by plate and well.

    If the file has the well's cells, its record also has their `counts` in `bin_count` bins, and
    `measures`. `constants` is the readout's row of `readouts` and `reference_constants`.
    """
    rows = fetch_records(con, _EXCLUSIONS_SQL, constants["readout"])
    exclusions = {(row["plate"], row["well"]): row for row in rows}
    low, high = constants["histogram_low"], constants["histogram_high"]
    if not exclusions or low is None or high is None:
        return exclusions
    edges = np.linspace(low, high, bin_count - 1)
    # A published copy may have no cells, and a linked file may be unreachable.
    with suppress(duckdb.CatalogException, duckdb.IOException):
        for plate, well, values in _read_normalized_cells(con, constants):
            if exclusion := exclusions.get((plate, well)):
                bins = np.searchsorted(edges, values, side="right")
                exclusion["counts"] = np.bincount(bins, minlength=bin_count)
                exclusion["measures"] = {
                    "n_cells": len(values),
                    "mean": float(np.mean(values)),
                    "median": float(np.median(values)),
                    "sd": float(np.std(values, ddof=1)) if len(values) > 1 else None,
                }
    return exclusions


def _read_normalized_cells(con: Connection, constants: dict[str, Any]) -> list[Any]:
    cell_sql, measurement = CellSql(con, read_settings(con)), constants["measurement"]
    if measurement not in cell_sql.values:
        return []
    values = cell_sql.build_query(
        {"value": cell_sql.values[measurement]},
        cell_sql.build_readout_condition(measurement, filtered=True),
    )
    return con.execute(_CELLS_SQL.format(values=values), [constants["readout"]]).fetchall()
