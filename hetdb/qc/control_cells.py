"""Reads control wells into memory, for selecting and building the reference."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from hetdb.pipeline.batches import build_batch_condition, map_batches, split_plates_into_batches
from hetdb.pipeline.tasks import fetch_arrow_table
from hetdb.stats.groups import Floats, Groups
from hetdb.stats.reference import Controls
from hetdb.store.definitions import create_live_views
from hetdb.store.statements import Connection, quote_literal
from hetdb.udfs.adapter import to_groups

MAX_CACHED_VALUES = 10_000_000

# Each well's cells, by readout, plate and role.
type _WellCells = dict[tuple[str, str, str], list[Floats]]
# Each plate's summary, by readout and plate.
type _Summaries = dict[str, dict[str, dict[str, Any]]]

_CONTROL_CELL_COUNTS_SQL = """
    select readout, plate, sum(n_cells) from wells inner join well_roles using (plate, well)
    where role in ('negative', 'positive') group by all
"""
_SUMMARY_COLUMNS_SQL = """
    readout,
    plate,
    list(mean order by mean) filter (role = 'negative') as negative,
    list(mean order by mean) filter (role = 'positive') as positive,
    z_prime(negative, positive) as z_prime
"""


def build_readout_condition(readouts: Collection[str]) -> str:
    """Return SQL that is true for the rows of `readouts`."""
    return f"readout in ({', '.join(map(quote_literal, readouts))})"


class ControlReader:
    """Reads the usable control wells of the plates in `plates_by_readout`, in its order.

    Cell filters apply only if `filtered`. Planning a query takes longer than reading a small assay,
    so consecutive readouts are read together, up to `MAX_CACHED_VALUES` values. A larger readout is
    not cached, and each call reads only what it returns.
    """

    def __init__(
        self, con: Connection, plates_by_readout: Mapping[str, Collection[str]], *, filtered: bool
    ) -> None:
        self._con, self._plates_by_readout = con, plates_by_readout
        create_live_views(con, ["list_control_cells"])
        source = "readout_values" if filtered else "unfiltered_values"
        self._relation = f"live.main.list_control_cells({quote_literal(source)})"
        self._sizes = dict.fromkeys(plates_by_readout, 0)
        for readout, plate, cell_count in con.execute(_CONTROL_CELL_COUNTS_SQL).fetchall():
            if plate in plates_by_readout.get(readout, ()):
                self._sizes[readout] += cell_count
        self._cached_readouts: list[str] = []
        self._cells: _WellCells = {}
        self._means: list[pa.Table] = []
        self._summaries: _Summaries | None = None

    def read_controls(
        self, readout: str, plates: Collection[str], roles: Mapping[str, str | None]
    ) -> dict[str, Controls]:
        """Return each plate's wells. `roles` maps "signal" and "background" to roles."""
        role_by_control = {control: role for control, role in roles.items() if role}
        controls = {plate: Controls() for plate in plates}
        if not role_by_control:
            return controls
        if self._load_cache(readout):
            parts: Iterable[_WellCells] = [self._cells]
        else:
            condition = f"role in ({', '.join(map(quote_literal, role_by_control.values()))})"
            parts = map(_split_cells, self._read_rows("cells", [readout], plates, condition))
        for cells in parts:
            for plate in plates:
                for control, role in role_by_control.items():
                    if wells := cells.get((readout, plate, role)):
                        setattr(controls[plate], control, Groups.from_lists(wells))
        return controls

    def read_summaries(self, readout: str) -> dict[str, dict[str, Any]]:
        """Return each plate's `z_prime`, and its `negative` and `positive` raw well means."""
        plates = self._plates_by_readout[readout]
        if self._load_cache(readout):
            if self._summaries is None:
                self._summaries = self._summarize_means(self._means)
            summaries = self._summaries
        else:
            tables = self._read_rows("list_avg(cells) as mean", [readout], plates)
            summaries = self._summarize_means(list(tables))
        return {plate: row for plate, row in summaries[readout].items() if plate in plates}

    def _load_cache(self, readout: str) -> bool:
        """Cache `readout` and as many following ones as fit; return whether it is cached."""
        if readout in self._cached_readouts:
            return True
        names, total_size = list(self._sizes), 0
        self._cached_readouts, self._cells = [], {}
        for name in names[names.index(readout) :]:
            if (total_size := total_size + self._sizes[name]) > MAX_CACHED_VALUES:
                break
            self._cached_readouts.append(name)
        if not self._cached_readouts:
            return False
        plates = {
            plate for name in self._cached_readouts for plate in self._plates_by_readout[name]
        }
        self._means, self._summaries = [], None
        for rows in self._read_rows(
            "cells, list_avg(cells) as mean", self._cached_readouts, plates
        ):
            self._cells |= _split_cells(rows)
            self._means.append(rows.drop_columns("cells"))
        return True

    def _summarize_means(self, tables: list[pa.Table]) -> _Summaries:
        summaries: _Summaries = defaultdict(dict)
        if tables:
            rows = self._con.from_arrow(pa.concat_tables(tables))
            aggregated = rows.aggregate(_SUMMARY_COLUMNS_SQL, "readout, plate")
            for row in aggregated.to_arrow_table().to_pylist():
                summaries[row["readout"]][row["plate"]] = row
        return summaries

    def _read_rows(
        self, columns: str, readouts: Collection[str], plates: Collection[str], where: str = "true"
    ) -> Iterator[pa.Table]:
        """Yield the key and `columns` of the wells of `readouts`, a batch of plates at a time."""
        query = (
            f"select readout, plate, role, {columns} from {self._relation}"
            f" where {build_readout_condition(readouts)} and {where}"
        )

        def fetch_batch(cursor: Connection, batch: list[str]) -> pa.Table:
            return fetch_arrow_table(cursor, f"{query} and {build_batch_condition(batch)}")

        plate_batches = split_plates_into_batches(self._con, plates, readout_count=1)
        return (rows for _, rows in map_batches(self._con, plate_batches, fetch_batch))


def _split_cells(rows: pa.Table) -> _WellCells:
    values, offsets = to_groups(rows["cells"])
    cells_by_key = defaultdict(list)
    keys = zip(*(rows[name].to_pylist() for name in ("readout", "plate", "role")), strict=True)
    for key, cells in zip(keys, np.split(values, offsets[1:-1]), strict=False):
        cells_by_key[key].append(cells)
    return cells_by_key
