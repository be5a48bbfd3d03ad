"""Counts the stored cells by source, well and field, with one query for any number of plates."""

from collections.abc import Collection

from hetdb.loading.source_records import delete_matching_rows
from hetdb.store.statements import Connection, fetch_column

# The range of IDs lets DuckDB skip the row groups of other plates.
_FIELD_COUNTS_CTE = """
    with selected_plates as (
        select plate, plate_id from plates where plate in (select unnest($plates::varchar[]))
    ),
    field_counts as (
        select plate, source_id, well, field, n_cells, null::integer as n_fields
        from (
            select plate_id, source_id, well, field, count(*) as n_cells from cell_data
            where plate_id between $min_id and $max_id
                and plate_id in (select plate_id from selected_plates)
            group by all
        ) inner join selected_plates using (plate_id)
        union all
        select plate, source_id, well, field, n_cells, n_fields
        from linked_wells inner join selected_plates using (plate)
    )
"""
# A null field overlaps every field. Equality joins keep this linear in the files of one well.
_OVERLAPS_SQL = """,
    pairs as (
        select plate, well, [a.source_id, b.source_id] as ids
        from field_counts as a inner join field_counts as b using (plate, well, field)
        where a.source_id != b.source_id
        union all
        select plate, well, unnest([[a.source_id, b.source_id], [b.source_id, a.source_id]])
        from (from field_counts where field is null) as a
        inner join field_counts as b using (plate, well)
        where a.source_id != b.source_id
    )
    select plate, ids[1], ids[2], list(distinct well order by well)
    from pairs group by all order by all
"""
# A linked well with several fields has one row, whose field is null.
_INSERT_WELL_COUNTS_SQL = """
    insert into wells (plate, well, n_cells, n_fields)
    select
        plate, well, sum(n_cells),
        nullif(count(distinct field) + coalesce(max(n_fields) filter (field is null), 0), 0)
    from field_counts group by all order by all
"""
_RECOUNT_SOURCE_SQL = """
    update sources
    set n_cells = remaining_count, n_replaced = n_replaced + n_cells - remaining_count
    from (
        select coalesce(sum(n_cells), 0) as remaining_count
        from field_counts where source_id = $source_id
    )
    where source_id = $source_id
"""


def find_overlaps(
    con: Connection, plates: Collection[str]
) -> list[tuple[str, int, int, list[str]]]:
    """Return the plate, IDs and wells of each ordered pair of sources that share a field."""
    multi_source_sql = "select plate from sources group by plate having count(*) > 1"
    shared_plates = set(plates).intersection(fetch_column(con, multi_source_sql))
    return _execute_on_counts(con, _OVERLAPS_SQL, shared_plates) if shared_plates else []


def update_well_counts(con: Connection, plates: Collection[str]) -> None:
    """Replace the rows of `plates` in the table `wells`."""
    delete_matching_rows(con, "wells", "plate", plates)
    _execute_on_counts(con, _INSERT_WELL_COUNTS_SQL, plates)


def recount_source(con: Connection, plate: str, source_id: int) -> None:
    """Update the cell counts of `source_id`, after some of its cells on `plate` were deleted."""
    _execute_on_counts(con, _RECOUNT_SOURCE_SQL, [plate], source_id=source_id)


def _execute_on_counts(
    con: Connection, statement: str, plates: Collection[str], **parameters: object
) -> list:
    """Run `statement`, which reads the `field_counts` of `plates`, and return its rows."""
    id_query = "select plate_id from plates where plate in (select unnest(?::varchar[]))"
    plate_ids = fetch_column(con, id_query, list(plates)) or [0]
    parameters |= {"plates": list(plates), "min_id": min(plate_ids), "max_id": max(plate_ids)}
    return con.execute(_FIELD_COUNTS_CTE + statement, parameters).fetchall()
