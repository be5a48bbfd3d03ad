"""Reads many features of a plate's cells, in blocks of bounded size."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hetdb.stats.groups import Floats, Groups, Integers
from hetdb.stats.reference import MAX_REFERENCE_PLATES
from hetdb.store.cell_views.cell_sql import CellSql
from hetdb.store.statements import Connection, fetch_scalar, quote_identifier, quote_literal
from hetdb.udfs.adapter import to_floats

MAX_FEATURES_PER_BLOCK = 200
# DuckDB allocates a whole batch for each column, so a batch should be no larger than a plate.
MAX_ROWS_PER_BATCH = 1_000_000

_MAX_PLATE_CELLS_SQL = "select max(n) from (select sum(n_cells) as n from wells group by plate)"


class FeatureMatrix(NamedTuple):
    """A row of `values` for each feature. Well `i` is the columns `offsets[i]:offsets[i + 1]`."""

    values: Floats
    offsets: Integers

    def sort_wells(self) -> FeatureMatrix:
        """Sort each well of each feature in place, and return the matrix."""
        for start, stop in pairwise(self.offsets.tolist()):
            self.values[:, start:stop].sort()
        return self

    def split_features(self) -> list[Groups]:
        """Return each feature's wells without NaN and infinity. The wells must be sorted."""
        return [Groups(row, self.offsets).trim_nonfinite() for row in self.values]


@dataclass(frozen=True)
class FeatureBlock:
    """Features that are read together. `cells_sql` selects them as columns f0, f1, and so on."""

    features: Sequence[str]
    cells_sql: str
    max_plate_cells: int

    def read_matrix(self, con: Connection, plate: str, wells: Sequence[str]) -> FeatureMatrix:
        """Return the cells of `wells`, which are unsorted within each well."""
        well_list = f"[{', '.join(map(quote_literal, wells))}]::varchar[]"
        rows = con.sql(
            f"select well_index::double, columns('^f[0-9]+$') from ({self.cells_sql}) inner join"
            f" (select unnest({well_list}) as well, unnest(range({len(wells)})) as well_index)"
            f" using (well) where plate = {quote_literal(plate)}"
        ).to_arrow_table(min(self.max_plate_cells, MAX_ROWS_PER_BATCH))
        well_indices = to_floats(rows[0])
        order = np.argsort(well_indices, kind="stable")
        values = np.empty((len(self.features), len(order)))
        is_ordered = bool((np.diff(well_indices) >= 0).all())
        for row, column in zip(values, rows.columns[1:], strict=True):
            if is_ordered and len(order):
                np.concatenate([to_floats(chunk) for chunk in column.chunks], out=row)
            else:  # The default mode writes to a buffer first, in order to check the indices.
                to_floats(column).take(order, out=row, mode="clip")
        return FeatureMatrix(
            values, np.searchsorted(well_indices[order], np.arange(len(wells) + 1))
        )


def split_features_into_blocks(
    con: Connection, cell_sql: CellSql, features: Sequence[str], max_values: int
) -> list[FeatureBlock]:
    """Return blocks that have at most `max_values` values on any plate, without filtered cells."""
    max_plate_cells = fetch_scalar(con, _MAX_PLATE_CELLS_SQL) or 1
    block_size = min(max(max_values // max_plate_cells, 1), MAX_FEATURES_PER_BLOCK)
    blocks = []
    for start in range(0, len(features), block_size):
        names = features[start : start + block_size]
        columns = {f"f{index}": quote_identifier(name) for index, name in enumerate(names)}
        cells_sql = cell_sql.build_query(columns, cell_sql.included_condition)
        blocks.append(FeatureBlock(names, cells_sql, max_plate_cells))
    return blocks


def sample_plates_evenly(plates: Sequence[str]) -> list[str]:
    """Return evenly spaced plates; selecting typical ones per feature would dominate the time."""
    count = min(MAX_REFERENCE_PLATES, len(plates))
    return [plates[index * len(plates) // count] for index in range(count)]
