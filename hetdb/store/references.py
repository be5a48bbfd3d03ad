"""Loads a screen's reference distributions for the UDFs, which cannot query the database."""

import duckdb
import numpy as np

from hetdb.stats.groups import Floats
from hetdb.store.database_state import get_database_state
from hetdb.store.statements import Connection, fetch_column, quote_literal
from hetdb.udfs.adapter import to_groups
from hetdb.udfs.reference_cache import REFERENCE_CACHE

_REFERENCE_CELLS_SQL = """
    with missing as (
        select content_hash, readout, role, batch from reference_distributions
        where list_contains(string_split({hashes}, ' '), content_hash)
        qualify row_number() over (partition by content_hash) = 1
    )
    select content_hash, list(value) as cells from reference_cells
    inner join missing on reference_cells.readout = missing.readout
        and reference_cells.role = missing.role
        and reference_cells.batch is not distinct from missing.batch
    group by content_hash
"""


def cache_reference_distributions(con: Connection) -> dict[str, Floats]:
    """Load the stored references that are not cached yet, and return all by content hash.

    References that the database no longer stores are released. A copy that was published without
    its cells has none.
    """
    try:
        con.table("reference_cells")  # Much faster than listing the catalog.
    except duckdb.CatalogException:
        return {}
    hashes = fetch_column(con, "select distinct content_hash from reference_distributions")
    references = {key: cached for key in hashes if (cached := REFERENCE_CACHE.get(key)) is not None}
    if missing := [key for key in hashes if key not in references]:
        query = _REFERENCE_CELLS_SQL.format(hashes=quote_literal(" ".join(missing)))
        rows = con.sql(query).to_arrow_table()
        values, offsets = to_groups(rows["cells"])
        keys = rows["content_hash"].to_pylist()
        for key, cells in zip(keys, np.split(values, offsets[1:-1]), strict=False):
            references[key] = REFERENCE_CACHE.setdefault(key, np.sort(cells))
    get_database_state(con).references = references
    return references
