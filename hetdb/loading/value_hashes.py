"""Hashes and compares a plate's values, regardless of their file's format and row order."""

from collections.abc import Sequence

import pyarrow as pa

from hetdb.loading.cell_columns import NUMBER_TYPE
from hetdb.store.cell_views.cell_values import read_exported_columns
from hetdb.store.cell_views.expressions import find_column, find_identifiers
from hetdb.store.statements import (
    Connection,
    fetch_column,
    fetch_scalar,
    quote_identifier,
    quote_literal,
)

# The key of the hash of the wells' cell counts. No column has this name.
CELL_COUNTS_KEY = ""
_MAX_SAMPLED_COLUMNS = 8

# Object numbers, positions and small counts recur on every plate, so they are not evidence. A well
# matches if one version has most of the other's values, as when its export was incomplete.
_SHARED_VALUES_SQL = """
    with counted as (
        select name, well, value, count(*) filter (is_old) as n_old,
            count(*) filter (not is_old) as n_new
        from (
            unpivot (
                select *, true as is_old from old_values
                union all by name select *, false as is_old from new_values
            ) on columns(* exclude (well, is_old)) into name name value value
        )
        where isfinite(value)
        group by all
    ),
    well_overlaps as (
        select
            name,
            count(*) filter (n_old > 0) as n_old_values,
            count(*) filter (n_new > 0) as n_new_values,
            count(*) filter (n_old > 0 and n_new > 0) as n_shared,
            n_shared >= 0.8 * least(n_old_values, n_new_values)
            and 2 * n_old_values > sum(n_old)
            and (bool_or(value != round(value)) or 4 * count(*) < max(value) - min(value))
                as is_match,
            bool_and(n_old = n_new) as is_identical
        from counted group by name, well
    ),
    column_overlaps as (
        select
            sum(n_shared) filter (is_match) >= 0.1 * least(sum(n_old_values), sum(n_new_values))
            and sum(n_shared) > 0 as is_match,
            bool_and(is_identical) as is_identical,
            least(sum(n_old_values), sum(n_new_values)) > 0 as is_in_both
        from well_overlaps group by name
    )
    select bool_or(is_match) or bool_and(is_identical) from column_overlaps where is_in_both
"""


def list_readout_columns(con: Connection) -> list[str]:
    """Return the exported columns that the readouts are computed from."""
    exported = read_exported_columns(con)
    columns: set[str] = set()
    for expression in fetch_column(con, "select distinct expression from readouts"):
        if column := find_column(expression, exported):
            columns.add(column)
        else:
            identifiers = find_identifiers(expression)
            columns |= {name for name in exported if name.casefold() in identifiers}
    return sorted(columns)


def list_sampled_columns(con: Connection) -> list[str]:
    """Return the readouts' numeric columns, and a few others from across the table."""
    numeric = [name for name, kind in read_exported_columns(con).items() if kind == NUMBER_TYPE]
    readout_columns = [name for name in list_readout_columns(con) if name in numeric]
    step = len(numeric) // _MAX_SAMPLED_COLUMNS + 1
    return list(dict.fromkeys([*readout_columns[:_MAX_SAMPLED_COLUMNS], *numeric[::-step]]))


def hash_plate_values(
    con: Connection, plate: str, columns: Sequence[str], wells: Sequence[str] | None = None
) -> dict[str, str]:
    """Return a hash for each of `columns` that has values in `wells` (default: all) of `plate`.

    Numbers are rounded to single precision, because a program that saves a file again may change
    their last digits. MD5 is used because DuckDB's `hash` can change between releases.
    """
    types = read_exported_columns(con)
    values_sql = {CELL_COUNTS_KEY: "''"} | {
        name: f"try_cast({quote_identifier(name)} as float)"
        if types[name] == NUMBER_TYPE
        else quote_identifier(name)
        for name in columns
        if name in types
    }
    hashes_sql = ", ".join(
        f"sum(md5_number_lower(well || '|' || nullif({value}::varchar, 'nan')))::varchar"
        for value in values_sql.values()
    )
    (hashes,) = con.execute(
        f"select {hashes_sql} from {_build_plate_cells_sql(con, plate)} "
        "and ($1::varchar[] is null or list_contains($1::varchar[], well))",
        [wells],
    ).fetchall()
    return {name: digest for name, digest in zip(values_sql, hashes, strict=True) if digest}


def read_plate_values(con: Connection, plate: str, columns: Sequence[str]) -> pa.Table:
    """Return the well of each cell of `plate`, and its `columns` in single precision."""
    values_sql = "".join(
        f", try_cast({quote_identifier(name)} as float) as column_{index}"
        for index, name in enumerate(columns)
    )
    query = f"select well{values_sql} from {_build_plate_cells_sql(con, plate)}"
    return con.sql(query).to_arrow_table()


def has_shared_values(con: Connection, old_values: pa.Table, new_values: pa.Table) -> bool:
    """Return whether two results of `read_plate_values` agree in more values than chance gives."""
    if old_values.num_columns == 1:
        return False
    con.register("old_values", old_values).register("new_values", new_values)
    is_shared = fetch_scalar(con, _SHARED_VALUES_SQL)
    con.unregister("old_values").unregister("new_values")
    return bool(is_shared)


def has_readable_cells(con: Connection, plate: str) -> bool:
    """Return False if `plate` is linked while a linked file is stale, so that `cells` is wrong."""
    return not (_is_linked(con, plate) and fetch_scalar(con, "select count(*) from stale_links"))


def _is_linked(con: Connection, plate: str) -> bool:
    return bool(fetch_scalar(con, "select count(*) from linked_wells where plate = ?", plate))


def _build_plate_cells_sql(con: Connection, plate: str) -> str:
    """Return `RELATION where CONDITION`. It avoids `cells`, which fails if a link is missing."""
    if _is_linked(con, plate):
        return f"cells where plate = {quote_literal(plate)}"
    plate_id = fetch_scalar(con, "select plate_id from plates where plate = ?", plate)
    return f"cell_data where plate_id = {plate_id or 0}"
