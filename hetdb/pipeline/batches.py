"""Splits plates into batches of bounded size, and processes the batches in parallel."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence

from hetdb.pipeline.tasks import Task, run_tasks
from hetdb.store.statements import Connection, quote_literal

# Large enough to amortize query planning. The limit keeps memory independent of the screen's size.
MAX_VALUES_PER_BATCH = 3_000_000
# DuckDB pushes a join's keys into the scan, skipping other plates' rows, only up to this many keys.
MAX_PLATES_PER_BATCH = 50
# Planning a query takes time for each readout, so beyond this many the batches stop shrinking.
MAX_COUNTED_READOUTS = 60

_PLATE_SIZES_SQL = f"""
    with measurements as (
        select least(count(distinct measurement), {MAX_COUNTED_READOUTS}) as n from readouts
    )
    select plate, sum(n_cells) * greatest(coalesce(?, (select n from measurements)), 1)
    from wells group by plate order by plate
"""


def split_plates_into_batches(
    con: Connection,
    plates: Collection[str],
    *,
    bounded: bool = True,
    readout_count: int | None = None,
) -> list[list[str]]:
    """Return `plates` in batches that are contiguous in name order, so that a range selects each.

    If `bounded`, batches are limited in size, assuming `readout_count` values per cell (default:
    one for each measurement).
    """
    requested_plates = set(plates)
    plate_batches: list[list[str]] = []
    capacity = -math.inf
    for plate, value_count in con.execute(_PLATE_SIZES_SQL, [readout_count]).fetchall():
        if plate not in requested_plates:
            capacity = -math.inf
            continue
        if value_count > capacity or (bounded and len(plate_batches[-1]) == MAX_PLATES_PER_BATCH):
            plate_batches.append([])
            capacity = MAX_VALUES_PER_BATCH if bounded else math.inf
        plate_batches[-1].append(plate)
        capacity -= value_count
    return plate_batches


def build_batch_condition(batch: Sequence[str]) -> str:
    """Return SQL that selects `batch`. Unlike `in`, it is pushed down through lists and joins."""
    return f"plate between {quote_literal(batch[0])} and {quote_literal(batch[-1])}"


def map_batches[Result](
    con: Connection,
    plate_batches: Sequence[list[str]],
    function: Callable[[Connection, list[str]], Result],
) -> Iterator[tuple[list[str], Result]]:
    """Yield `(batch, function(cursor, batch))` for each batch in order, using local threads."""

    def build_task(batch: list[str]) -> Task[Result]:
        return Task(batch, lambda cursor: function(cursor, batch))

    return zip(plate_batches, run_tasks(con, map(build_task, plate_batches)), strict=True)
