"""Pools replicate wells' cells in batches of replicate sets, as `list()` does not spill to disk."""

import pyarrow as pa

from hetdb.pipeline.batches import (
    MAX_VALUES_PER_BATCH,
    build_batch_condition,
    split_plates_into_batches,
)
from hetdb.pipeline.tasks import build_query_task, run_tasks
from hetdb.store.definitions import read_definitions
from hetdb.store.query_rewriting import unqualify_names
from hetdb.store.statements import Connection, quote_literal

# Replicate sets, ordered by their first plates, in batches of about the given number of values.
_REPLICATE_BATCHES_SQL = """
    with sets as (
        select
            replicate_set(replicate_group, plate, well) as name,
            list(distinct plate) as plates,
            sum(sum(n_cells)) over (order by min(plate), name) // ? as batch
        from analysis_wells
        group by name
    )
    select list(name), list_distinct(flatten(list(plates)))
    from sets group by batch order by batch
"""
# The CTEs shadow the relations that the view reads, and restrict them to one batch.
_BATCH_QUERY_TEMPLATE = """
    with batch_wells as (select plate, well from layout where {set_condition}),
    normalized_cells as ({cells_sql}),
    normalized_lists as ({lists_sql}),
    analysis_wells as (from main.analysis_wells where {set_condition})
    from ({view_sql})
"""
_BATCH_CELLS_TEMPLATE = """
    from main.normalized_cells semi join batch_wells using (plate, well) where {plate_condition}
"""


def pool_replicates(con: Connection, view_name: str) -> pa.Table | None:
    """Return the rows of `live.<view_name>`, or None if `analysis_wells` is empty.

    The view must read cells only through `normalized_lists` joined to `analysis_wells`, and each
    of its rows must depend on only one replicate set.
    """
    batches = con.execute(_REPLICATE_BATCHES_SQL, [2 * MAX_VALUES_PER_BATCH]).fetchall()
    if not batches:
        return None
    definitions = read_definitions("live")
    lists_sql = unqualify_names(con, definitions["normalized_lists"].sql)
    view_sql = unqualify_names(con, definitions[view_name].sql)
    queries = [
        _BATCH_QUERY_TEMPLATE.format(
            set_condition=_build_set_condition(replicate_sets),
            cells_sql=_build_cells_sql(con, plates),
            lists_sql=lists_sql,
            view_sql=view_sql,
        )
        for replicate_sets, plates in batches
    ]
    tasks = (
        build_query_task(plates, query, dependency_sql=queries[0])
        for (_, plates), query in zip(batches, queries, strict=True)
    )
    return pa.concat_tables(run_tasks(con, tasks))


def _build_set_condition(replicate_sets: list[str]) -> str:
    names = ", ".join(map(quote_literal, replicate_sets))
    return f"replicate_set(replicate_group, plate, well) in ({names})"


def _build_cells_sql(con: Connection, plates: list[str]) -> str:
    return " union all ".join(
        _BATCH_CELLS_TEMPLATE.format(plate_condition=build_batch_condition(batch))
        for batch in split_plates_into_batches(con, plates, bounded=False)
    )
