"""Reads one plate's metrics and readouts into arrays, and builds Arrow tables of the results."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hetdb.errors import InputError
from hetdb.pipeline.stage import ComputeFunction, RowsByTable
from hetdb.pipeline.tasks import fetch_arrow_table
from hetdb.settings import Settings
from hetdb.stats.groups import Floats
from hetdb.stats.strata import Strata, StratumSummary, WellIndices, summarize_strata
from hetdb.store.cell_views.cell_sql import CellSql
from hetdb.store.cell_views.metric_sql import select_metrics
from hetdb.store.readouts import list_assay_scopes
from hetdb.store.statements import Connection, fetch_column, quote_identifier, quote_literal
from hetdb.udfs.adapter import to_double_array, to_floats

type NamedTable = tuple[str, pa.Table]

# An integer key is faster to fetch and to look up than the well's name.
_WELL_KEY_SQL = "hash(well)"
_WELLS_SQL = f"""
    select well, {_WELL_KEY_SQL} as key, readout, role, is_excluded, scale, shift
    from well_roles left join plate_constants using (plate, readout)
    where plate = {{plate}} and assay is not distinct from {{assay}} order by well
"""


def select_stratifying_metrics(cell_sql: CellSql, names: Sequence[str]) -> dict[str, str]:
    """Return the SQL of the named metrics, or of all biology metrics; raise if there are none."""
    if metrics := select_metrics(cell_sql.metrics, names):
        return metrics
    raise InputError(
        "no column gives a metric of the cells' shape or surroundings.\n"
        "Name one with `hetdb metrics DB --map area=COLUMN`; any name will do in place of area."
    )


def build_plate_condition(con: Connection, plate: str) -> str:
    """Return the condition that selects a plate's cells, without those of excluded wells."""
    return _format_plate_condition(
        plate, fetch_column(con, "select well from excluded_wells where plate = ?", plate)
    )


def _format_plate_condition(plate: str, excluded_wells: Collection[str]) -> str:
    exclusion = (
        f" and well not in ({', '.join(map(quote_literal, excluded_wells))})"
        if excluded_wells
        else ""
    )
    return f"plate = {quote_literal(plate)}{exclusion}"


def compute_per_plate(
    compute_plate: Callable[[Connection, CellSql, str], Iterable[NamedTable]],
) -> ComputeFunction:
    """Make a stage's `compute_rows` from a function that yields one plate's (table name, rows).

    It is called for each assay of the plate, with a `CellSql` that is restricted to that assay.
    """

    def compute_rows(con: Connection, settings: Settings, plates: Sequence[str]) -> RowsByTable:
        cell_sql = CellSql(con, settings)
        parts_by_table: dict[str, list[pa.Table]] = {}
        for scope in list_assay_scopes(con, settings):
            assay_sql = cell_sql.restrict_to_assay(scope)
            for plate in sorted(set(scope.plates).intersection(plates)):
                for table, rows in compute_plate(con, assay_sql, plate):
                    if scope.assay is not None:
                        rows = rows.append_column("assay", pa.repeat(scope.assay, len(rows)))
                    parts_by_table.setdefault(table, []).append(rows)
        return {table: pa.concat_tables(parts) for table, parts in parts_by_table.items()}

    return compute_rows


def build_labelled_table(columns: Mapping[str, Any], **labels: str) -> pa.Table:
    """Return `columns` as a table with NULL for NaN, plus a constant column for each label."""
    table = pa.table(
        {
            name: to_double_array(values)
            if getattr(values, "dtype", None) == np.float64
            else values
            for name, values in columns.items()
        }
    )
    for name, label in labels.items():
        table = table.append_column(name, pa.repeat(label, len(table)))
    return table


class PlateCells:
    """A plate's cells that satisfy `where`, without those of excluded wells.

    `columns` maps names to SQL expressions, whose values are the arrays in the attribute `columns`.
    `readouts` are read too, for `summarize_readouts`.
    """

    def __init__(
        self,
        con: Connection,
        cell_sql: CellSql,
        plate: str,
        columns: Mapping[str, str],
        where: str = "true",
        readouts: Collection[str] = (),
    ) -> None:
        self._settings = cell_sql.settings
        # An adopted stratum is a subset of another readout, and is not split again.
        self._readouts = [name for name in readouts if name not in cell_sql.strata]
        assay = "null" if cell_sql.assay is None else quote_literal(cell_sql.assay)
        wells_query = _WELLS_SQL.format(plate=quote_literal(plate), assay=assay)
        self._wells = fetch_arrow_table(con, wells_query)
        excluded = set(self._wells["well"].filter(self._wells["is_excluded"]).to_pylist())
        expressions = [
            *columns.values(),
            *(f"finite({cell_sql.values[readout]})" for readout in self._readouts),
        ]
        aliased = {f"value {index}": sql for index, sql in enumerate(expressions)}
        query = cell_sql.build_query(
            aliased, f"{_format_plate_condition(plate, excluded)} and {where}"
        )
        select_list = ", ".join([*map(quote_identifier, aliased), _WELL_KEY_SQL])
        *arrays, self._well_keys = fetch_arrow_table(
            con, f"select {select_list} from ({query})"
        ).columns
        self.columns: dict[str, Floats] = dict(zip(columns, map(to_floats, arrays), strict=False))
        self._readout_values = arrays[len(columns) :]

    def summarize_readouts(
        self, splits: Strata, stratum_count: int
    ) -> Iterator[tuple[str, pa.Table, StratumSummary]]:
        """Yield each readout, its wells (`well`, `role`, `scale`, `shift`) and its summary."""
        well_indices = None
        for name, values in zip(self._readouts, self._readout_values, strict=True):
            wells = self._wells.filter(pc.equal(self._wells["readout"], name))
            if well_indices is None:
                well_indices = _find_well_indices(
                    self._well_keys.to_numpy(), wells["key"].to_numpy()
                )
            controls = [
                pc.equal(wells["role"], role).to_numpy() for role in ("negative", "positive")
            ]
            min_cells = self._settings.resolve_readout(name).min_cells
            summary = summarize_strata(
                to_floats(values), well_indices, splits, stratum_count, controls, min_cells
            )
            yield name, wells, summary


def _find_well_indices(keys: np.ndarray, well_keys: np.ndarray) -> WellIndices:
    """Return the index of each of `keys` in `well_keys`, with one search per run of equal keys."""
    starts = np.append(0, np.flatnonzero(keys[1:] != keys[:-1]) + 1)[: len(keys)]
    if not np.isin(keys[starts], well_keys).all():  # The kernels do not check their indices.
        raise ValueError("keys has a well that is not in well_keys")
    order = np.argsort(well_keys).astype(np.int32)
    run_indices = order[np.searchsorted(well_keys, keys[starts], sorter=order)]
    return np.repeat(run_indices, np.diff(starts, append=len(keys)))
