"""Translates a `PageState` into SQL, and finds the wells or replicate sets that it selects."""

import textwrap
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property

import duckdb
import numpy as np

from hetdb.display.browser.findings import HIT_FILTERS, SEVERAL_POPULATIONS
from hetdb.display.browser.measures import format_exact
from hetdb.display.browser.snapshot import Array, Record, Snapshot, Units
from hetdb.display.browser.state import NAME_COLUMNS, PageState, encode_link
from hetdb.store.statements import Connection, fetch_records, fetch_scalar, quote_literal

_NOT_REJECTED = "not is_excluded and review is distinct from 'rejected'"
# The columns that name and label a unit. Reading all columns is slower.
_LABEL_COLUMNS = "id, replicate_group, treatment, role, dose, dose_unit, qe, nnrm, pct_outliers"


class Selection:
    """The units (wells or replicate sets) that a `PageState` shows, selects and opens.

    `in_scope` and `is_selected` are boolean masks over `units`; `ids` lists the selected ones.
    """

    def __init__(self, snapshot: Snapshot, state: PageState) -> None:
        self.snapshot, self.state = snapshot, state
        self.is_pooled = state.is_pooled and len(snapshot.sets) > 0
        self.units = snapshot.sets if self.is_pooled else snapshot.wells
        # Replicates were pooled in advance, so the page cannot toggle their failed plates.
        is_fixed = self.is_pooled or state.include_failed is None
        self.include_failed = snapshot.include_failed if is_fixed else bool(state.include_failed)
        self.in_scope = self.get_cached(
            "scope", lambda: self._compute_mask(self._build_scope_conditions())
        )
        self.is_selected = (
            self._compute_mask(self.build_conditions()) if state.has_selection else self.in_scope
        )
        self.ids = np.flatnonzero(self.is_selected)

    @property
    def con(self) -> Connection:
        """A new cursor on the snapshot, because views are built in parallel threads."""
        return self.snapshot.open_cursor()

    def get_cached[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return `compute()`, cached by `key`. It must not depend on which units are selected."""
        cache, key = self.snapshot.cache, (key, self.is_pooled, self.include_failed)
        if key not in cache:
            cache[key] = compute()
        return cache[key]

    def build_conditions(self, *, by_name: bool = True) -> list[str]:
        """Return the SQL conditions that the selected units meet."""
        state, conditions = self.state, self._build_scope_conditions()
        for index, (low, high) in state.ranges.items():
            bounds = [(">=", low), ("<=", high)]
            conditions.append(
                " and ".join(
                    f"{index} {operator} {format_exact(bound)}"
                    for operator, bound in bounds
                    if bound is not None
                )
            )
        for index, boxes in state.zooms.items():
            for x_low, x_high, y_low, y_high in (map(format_exact, box) for box in boxes[-1:]):
                conditions.append(f"{index} >= {x_low} and {index} < {x_high}")
                conditions.append(f"nnrm >= {y_low} and nnrm < {y_high}")
        conditions += [
            condition if column in self.units.columns else "false"
            for column, condition in self._list_column_conditions(by_name)
        ]
        if state.plates:
            plate_condition = _build_in_condition("plate", state.plates)
            set_condition = (
                f"replicate_group in (select replicate_group from layout where {plate_condition})"
            )
            conditions.append(set_condition if self.is_pooled else plate_condition)
        return conditions

    def build_query(self) -> str:
        """Return a query that reproduces the selection in the screen's database."""
        table = self.units.table
        prefix = f"with {table} as (\n{textwrap.indent(self.snapshot.queries[table], '    ')}\n)\n"
        order = "treatment, dose, replicate_group" if self.is_pooled else "plate, well"
        where = "\n    and ".join(self.build_conditions())
        return f"{prefix}select * from {table}\nwhere {where}\norder by {order};"

    def query_selected_rows(self) -> duckdb.DuckDBPyRelation:
        """Return the rows of `build_query()`, read from the snapshot."""
        rows = self.con.table(self.units.table).filter(" and ".join(self.build_conditions()))
        return rows.order("id").project("* exclude (id)")

    def compute_mask_without_names(self) -> Array:
        """Return the mask of the selection without its conditions on compounds and targets."""
        if not any(self.state.picked_names.values()):
            return self.is_selected
        conditions = self.build_conditions(by_name=False)
        is_scope = conditions == self._build_scope_conditions()
        return self.in_scope if is_scope else self._compute_mask(conditions)

    def list_missing_columns(self) -> list[str]:
        """Return the columns that the selection needs, but whose analysis has no results."""
        columns = (column for column, _ in self._list_column_conditions(by_name=True))
        return [column for column in columns if column not in self.units.columns]

    def find_omitted_names(self, key: str) -> list[str]:
        """Return the compounds or targets (`key`) that only including failed plates would show."""

        def find_names() -> list[str]:
            indices = self.snapshot.wells.name_indices[key]
            query = f"select id from wells where {_NOT_REJECTED} and not is_analysed"
            omitted = indices[self.con.sql(query).fetchnumpy()["id"]]
            omitted = np.setdiff1d(omitted, np.append(indices[self.wells_in_scope], -1))
            return [self.snapshot.names[key][index] for index in omitted.tolist()]

        return self.get_cached(("omitted_names", key), find_names)

    @property
    def plates_in_scope(self) -> set[str]:
        def find_plates() -> set[str]:
            numbers = set(np.unique(self.snapshot.well_plate[self.wells_in_scope]).tolist())
            return {row["plate"] for row in self.snapshot.plates if row["number"] in numbers}

        return self.get_cached("plates_in_scope", find_plates)

    @cached_property
    def wells_in_scope(self) -> Array:
        return self.snapshot.well_set >= 0 if self.is_pooled else self.in_scope

    @cached_property
    def selected_wells(self) -> Array:
        """The mask of wells that are selected, or were pooled into a selected set."""
        if not self.is_pooled:
            return self.is_selected
        return self.wells_in_scope & self.is_selected[self.snapshot.well_set]

    @cached_property
    def opened_unit(self) -> tuple[Units, int] | None:
        """The `Units` and id of the well or set that the user has opened, if any."""
        state, snapshot = self.state, self.snapshot
        if state.well:
            query = "select id from wells where plate = ? and well = ?"
            units, unit_id = snapshot.wells, fetch_scalar(self.con, query, state.plate, state.well)
        elif state.group:
            query = "select id from replicate_sets where replicate_group = ?"
            units, unit_id = snapshot.sets, fetch_scalar(self.con, query, state.group)
        else:
            return None
        return None if unit_id is None else (units, unit_id)

    @cached_property
    def opened_wells(self) -> Array:
        """The id of the opened well, or the ids of the opened set's wells."""
        if self.opened_unit is None:
            return self.ids[:0]
        units, unit_id = self.opened_unit
        if units is self.snapshot.wells:
            return np.array([unit_id])
        return np.flatnonzero(self.snapshot.well_set == unit_id)

    @cached_property
    def highlighted_id(self) -> int | None:
        """The id in `units` of the opened unit, or of the set that contains the opened well."""
        if self.opened_unit is None:
            return None
        units, unit_id = self.opened_unit
        if units is not self.units:
            unit_id = int(self.snapshot.well_set[unit_id]) if self.is_pooled else -1
        return unit_id if unit_id >= 0 else None

    def fetch_unit_records(
        self, units: Units, ids: Iterable[int], *, all_columns: bool = False
    ) -> dict[int, Record]:
        """Return the rows of `ids` by id, each with its `name` and the `link` that opens it."""
        sorted_ids = sorted(map(int, ids))
        if not sorted_ids:
            return {}
        # Without the range condition, DuckDB reads every column of every row.
        where = f"id between {sorted_ids[0]} and {sorted_ids[-1]} and id in {sorted_ids}"
        columns = (
            "*" if all_columns else _LABEL_COLUMNS + ", plate, well" * ("well" in units.columns)
        )
        query = f"select {columns} from {units.table} where {where} order by id"
        rows = fetch_records(self.con, query)
        for row in rows:
            row["dose_unit"] = row["dose_unit"] or self.snapshot.dose_units[row["treatment"]]
            if "well" in row:
                row["name"] = f"{row['plate']} {row['well']}"
                row["link"] = encode_link(plate=row["plate"], well=row["well"])
            else:
                group = row["replicate_group"]
                row["name"] = row["treatment"] or self.snapshot.set_names.get(group, group)
                row["link"] = encode_link(group=group)
        return {row["id"]: row for row in rows}

    def _build_scope_conditions(self) -> list[str]:
        """Return the conditions of the units on show: by default, those of `analysis_wells`."""
        snapshot = self.snapshot
        conditions = [f"readout = {quote_literal(snapshot.readout)}"]
        if self.is_pooled:
            return conditions
        if snapshot.has_analysis_plates and self.include_failed == snapshot.include_failed:
            return [*conditions, "is_analysed"]
        return [*conditions, _NOT_REJECTED, *([] if self.include_failed else ["not needs_review"])]

    def _list_column_conditions(self, by_name: bool) -> list[tuple[str, str]]:
        """Return the conditions on names and findings, each after the column that it needs."""
        state, conditions = self.state, []
        for key, column in NAME_COLUMNS.items():
            if by_name and (names := state.picked_names[key]):
                conditions.append((column, _build_in_condition(column, names)))
        if state.hit:
            conditions.append(HIT_FILTERS[state.hit][1:])
        if state.finding == SEVERAL_POPULATIONS:
            conditions.append(("finding", "n_populations > 1"))
        elif state.finding:
            conditions.append(("finding", f"finding = {quote_literal(state.finding)}"))
        if state.top_doses:
            conditions.append(("dose_rank", f"dose_rank <= {state.top_doses}"))
        return conditions

    def _compute_mask(self, conditions: list[str]) -> Array:
        query = f"select id from {self.units.table} where {' and '.join(conditions)}"
        mask = np.zeros(len(self.units), bool)
        mask[self.con.sql(query).fetchnumpy()["id"]] = True
        return mask


def _build_in_condition(column: str, names: list[str]) -> str:
    return f"{column} in ({', '.join(map(quote_literal, names))})"
