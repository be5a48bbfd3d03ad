"""Queries that the plots of hits, dose responses and shape classes share."""

from typing import Any

import numpy as np

from hetdb.errors import InputError
from hetdb.store.statements import Connection, fetch_scalar

_POOLED_COUNTS_SQL = """
    select list(total order by bin) as counts
    from (
        select position, bin, sum(cell_count)::double as total
        from (
            select position, unnest(range(len(counts))) as bin, unnest(counts) as cell_count
            from ({wells}) inner join packed.histograms using (plate, well, readout)
        )
        group by position, bin
    )
    group by position order by position
"""


def fetch_plot_columns(
    con: Connection, command: str, query: str, *parameters: object
) -> dict[str, Any]:
    """Return the columns of `query` as arrays, with NaN for a NULL number.

    If there are no rows, raise an InputError that tells the user to run `hetdb {command}`.
    """
    rows = con.sql(query, params=parameters).to_arrow_table()
    if not rows.num_rows:
        raise InputError(f"there is nothing to draw. Run `hetdb {command}`, and see what it says.")
    return {name: rows[name].to_numpy() for name in rows.column_names}


def fetch_pooled_counts(con: Connection, wells_query: str, *parameters: object) -> np.ndarray:
    """Return one pooled histogram for each `position`, in ascending order.

    `wells_query` selects `position, plate, well, readout`.
    """
    rows = con.execute(_POOLED_COUNTS_SQL.format(wells=wells_query), parameters).fetchall()
    return np.array([counts for (counts,) in rows])


def fetch_assay(con: Connection, readout: str) -> str | None:
    """Return the assay of `readout`; None in a screen without assays."""
    return fetch_scalar(con, "select assay from readouts where readout = ?", readout)


def fetch_histogram_range(con: Connection, readout: str) -> tuple[float, float]:
    """Return the lower and upper bound of the stored histograms of `readout`."""
    query = "select histogram_low, histogram_high from reference_constants where readout = ?"
    return con.execute(query, [readout]).fetchall()[0]
