"""Builds SQL that evaluates each cell's readouts, metrics, filters and strata in one scan."""

import copy
import re
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from hetdb.errors import InputError
from hetdb.settings import Settings
from hetdb.settings.filters import Gate
from hetdb.store.cell_views.cell_values import (
    KEY_COLUMNS,
    build_value_sql,
    infer_result_type,
    read_exported_columns,
)
from hetdb.store.cell_views.expressions import (
    build_row_wise_sql,
    find_column,
    find_identifiers,
    normalize_identifier,
)
from hetdb.store.cell_views.metric_sql import define_metrics, get_range_columns, select_metrics
from hetdb.store.readouts import AssayScope, has_assays
from hetdb.store.statements import Connection, quote_identifier, quote_literal

CALL_COLUMN = "cell_call"
IMAGING_FILTERS = ("focus", "signal_to_background", "staining")
_RESERVED_FILTER_NAMES = (*KEY_COLUMNS, "none", "all", "is_flagged")
ASSAY_COLUMN = '"assay of the well"'
ASSAY_JOIN_SQL = f"""
left join (select plate, well, assay as {ASSAY_COLUMN} from internal.assay_wells) as well_assays
    using (plate, well)"""
_CALLS_JOIN_SQL = f"""
left join (select plate, source_id, source_row, {CALL_COLUMN} from cell_calls) as calls
    using (plate, source_id, source_row)"""


class Stratum(NamedTuple):
    """Quantile range `number` (from 1) of the `stratum_count` ranges of `metric`."""

    metric: str
    number: int
    stratum_count: int

    @classmethod
    def from_string(cls, text: str) -> Stratum:
        match = re.fullmatch(r"\s*(\w+)\s*:\s*[qQ]?(\d{1,2})\s*(?:/\s*(\d{1,2})\s*)?", text)
        if not match or not 1 <= int(match[2]) <= int(match[3] or 4):
            raise InputError(
                f'"{text}" is not a stratum. Write "spreading:3" for the third quartile of '
                'spreading, or "spreading:1/3" for its first tercile.'
            )
        return cls(match[1].lower(), int(match[2]), int(match[3] or 4))

    def __str__(self) -> str:
        return f"{self.metric}:{self.number}/{self.stratum_count}"


class CellSql:
    """The readouts, metrics and filters in `settings`, compiled to SQL over `cells`.

    The constructor raises `InputError` if the settings do not match the loaded columns.
    """

    def __init__(self, con: Connection, settings: Settings) -> None:
        self.settings = settings
        self.has_assays = has_assays(con)
        # If it is set, queries return only the cells of this assay.
        self.assay: str | None = None
        self.exported = read_exported_columns(con)
        self.metrics = define_metrics(con, settings, self.exported)
        # The SQL of each readout.
        self.values: dict[str, str] = {}
        # The stratum of each readout that is restricted to one.
        self.strata: dict[str, Stratum] = {}
        # The metric SQL of each imaging filter.
        self.imaging: dict[str, str] = {}
        # Each filter's condition, which is true for the cells to exclude.
        self.flags: dict[str, str] = {}
        # The SQL of each metric that a user's condition references by name.
        self._aliases: dict[str, str] = {}
        if self.exported:  # Settings can precede the first load, which then validates them.
            self._compile_readouts(con)
            self._compile_filters(con)

    def restrict_to_assay(self, scope: AssayScope) -> CellSql:
        """Return a copy with only the cells, readouts and settings of `scope`."""
        if scope.assay is None:
            return self
        restricted = copy.copy(self)
        restricted.assay, restricted.settings = scope.assay, scope.settings
        names = scope.settings.readouts
        restricted.values = {name: sql for name, sql in self.values.items() if name in names}
        restricted.strata = {name: item for name, item in self.strata.items() if name in names}
        return restricted

    @property
    def assay_condition(self) -> str:
        """SQL that is true for the rows of a relation with `plate` and `well` in `self.assay`."""
        if self.assay is None:
            return "true"
        assay = quote_literal(self.assay)
        wells = f"select (plate, well) from internal.assay_wells where assay = {assay}"
        return f"(plate, well) in ({wells})"

    def is_classifier_call(self, readout: str) -> bool:
        """Return whether `readout` is the voting classifier's call."""
        expression = self.settings.readouts[readout].expression
        return expression == CALL_COLUMN and not find_column(CALL_COLUMN, self.exported)

    @property
    def flagged_condition(self) -> str:
        """SQL that is true for a cell that any filter flags."""
        return "(" + (" or ".join(self.flags.values()) or "false") + ")"

    @property
    def included_condition(self) -> str:
        """SQL that is true for a cell that QC and the analyses use."""
        return f"not {self.flagged_condition}" if self.settings.filters.apply else "true"

    def build_readout_condition(self, readout: str, *, filtered: bool) -> str:
        """Return SQL that is true for the cells of `readout`; cell filters apply if `filtered`."""
        conditions = [self.included_condition if filtered else "true"]
        if self.is_classifier_call(readout):
            conditions.append(f"{CALL_COLUMN} is not null")
        if filtered and (stratum := self.strata.get(readout)):
            x = self.metrics[stratum.metric].sql
            low, high = _get_limit_columns(str(stratum))
            conditions.append(f"{x} > coalesce({low}, '-inf') and {x} <= coalesce({high}, 'inf')")
        return " and ".join(condition for condition in conditions if condition != "true") or "true"

    def build_query(
        self, columns: Mapping[str, str], where: str = "true", ranges: str = "membership_functions"
    ) -> str:
        """Return a query of the key and `columns` (SQL by name) of the cells that match `where`.

        It joins only the tables whose columns that SQL references. `ranges` is the relation that
        stores the membership functions' ranges.
        """
        if self.assay is not None:
            where = f"{ASSAY_COLUMN} = {quote_literal(self.assay)} and {where}"
        identifiers = find_identifiers("\n".join([*columns.values(), where]))
        aliases = {name: sql for name, sql in self._aliases.items() if name in identifiers}
        identifiers |= find_identifiers("\n".join(aliases.values()))
        # The inner columns are numbered, so that no output name shadows a metric's alias.
        inner_columns = [f"{sql} as {quote_identifier(name)}" for name, sql in aliases.items()]
        inner_columns += [
            f'{sql} as "column {index}"' for index, sql in enumerate(columns.values())
        ]
        outer_columns = [
            f'"column {index}" as {quote_identifier(name)}' for index, name in enumerate(columns)
        ]
        return (
            f"select {', '.join([*KEY_COLUMNS, *outer_columns])}\n"
            f"from (select {', '.join([*KEY_COLUMNS, *inner_columns])}\n"
            f"from {self._build_from_clause(identifiers, ranges)}\nwhere {where}) as cell_values"
        )

    def _build_from_clause(self, identifiers: set[str], ranges: str) -> str:
        """Return `cells`, joined to the limits, calls and ranges that `identifiers` name."""
        limit_columns = {
            f"filter_name = {quote_literal(name)}": _get_limit_columns(name)
            for name in (*self.imaging, *map(str, self.strata.values()))
        }
        range_columns = {
            f"metric = {quote_literal(name)} and part = {quote_literal(part)}": get_range_columns(
                name, part
            )
            for name, metric in self.metrics.items()
            for part in metric.parts
        }
        limits = _build_pivot_columns(limit_columns, identifiers)
        range_bounds = _build_pivot_columns(range_columns, identifiers)
        from_clause = "cells"
        if self.has_assays and (limits or range_bounds or self.assay is not None):
            from_clause += ASSAY_JOIN_SQL
        if limits:
            from_clause += self.build_pivot_join(
                "internal.filter_limits", limits, "limits", ["plate"]
            )
        if CALL_COLUMN in identifiers and not find_column(CALL_COLUMN, self.exported):
            from_clause += _CALLS_JOIN_SQL
        if range_bounds:
            from_clause += self.build_pivot_join(ranges, range_bounds, "ranges", [])
        return from_clause

    def build_pivot_join(self, table: str, aggregates: str, alias: str, keys: list[str]) -> str:
        """Return a join to the `aggregates` of `table`, by `keys` and by `ASSAY_COLUMN`, if any."""
        columns = [*keys, aggregates]
        if self.has_assays:
            keys, columns = [*keys, ASSAY_COLUMN], [f"assay as {ASSAY_COLUMN}", *columns]
        query = f"select {', '.join(columns)} from {table}"
        if not keys:
            return f"\ncross join ({query}) as {alias}"
        return f"\nleft join ({query} group by all) as {alias} using ({', '.join(keys)})"

    def _compile_readouts(self, con: Connection) -> None:
        @cache  # The assays of a measurement share its expression.
        def compile_expression(expression: str) -> str:
            return build_value_sql(
                con, expression, self.exported, "readout", allow_plate_relative=True
            )

        for name, readout in self.settings.readouts.items():
            if self.settings.resolve_readout(name).is_cell_count:
                continue  # It has a value for each well, in `well_counts`, and none for a cell.
            if not self.is_classifier_call(name):
                self.values[name] = compile_expression(readout.expression)
            elif self.settings.classifier.enabled:
                self.values[name] = f"{CALL_COLUMN}::double"
            else:
                raise InputError(
                    f'readout "{name}" needs a classifier. Run `hetdb classify` first.'
                )
            if readout.stratum:
                self.strata[name] = Stratum.from_string(readout.stratum)
                select_metrics(self.metrics, [self.strata[name].metric])

    def _compile_filters(self, con: Connection) -> None:
        filters = self.settings.filters
        available = [name for name in IMAGING_FILTERS if self.metrics[name].sql]
        names = available if filters.imaging == "auto" else list(filters.imaging)
        self.imaging = select_metrics(self.metrics, names) if names else {}
        for name, metric_sql in self.imaging.items():
            low, high = _get_limit_columns(name)
            self.flags[name] = f"coalesce({metric_sql} < {low} or {metric_sql} > {high}, false)"
        gate_conditions = [
            (name, self._build_gate_condition(con, name, gate))
            for name, gate in filters.gates.items()
        ]
        for name, condition in (*filters.conditions.items(), *gate_conditions):
            if name in (*_RESERVED_FILTER_NAMES, *self.flags):
                raise InputError(f'the filter name "{name}" is taken. Choose another.')
            self.flags[name] = self._compile_condition(con, condition)
        if not self.flags and (filters.apply or self.settings.strata.compare_filters):
            raise InputError(
                "there is no filter: no column gives focus, signal_to_background or staining.\n"
                "Name one with `hetdb metrics DB --map focus_mean=COLUMN`, or give a condition "
                "with `hetdb filter DB --drop 'NAME=CONDITION'`."
            )

    def _build_gate_condition(self, con: Connection, name: str, gate: Gate) -> str:
        """Return SQL that is true for a cell outside `gate`, or without a value on an axis."""
        x, y = (
            build_value_sql(con, axis, self.exported, f'the axis of gate "{name}"')
            for axis in (gate.x, gate.y)
        )
        vertices = ", ".join(f"[{first:.17e}, {second:.17e}]" for first, second in gate.vertices)
        return f"in_polygon({x}, {y}, [{vertices}]) is not true"

    def _compile_condition(self, con: Connection, text: str) -> str:
        """Validate `text`, a condition over columns and metrics, and return it as SQL.

        A column shadows a metric of the same name.
        """
        metrics = {
            name: metric.sql
            for name, metric in self.metrics.items()
            if metric.sql and not find_column(name, self.exported)
        }
        columns = self.exported | dict.fromkeys((*KEY_COLUMNS, *metrics), "")
        sql = build_row_wise_sql(con, text, columns, "the filter")
        identifiers = find_identifiers(sql)
        self._aliases |= {name: metrics[name] for name in metrics if name in identifiers}
        placeholder_columns = "".join(
            f"0.0::double as {quote_identifier(name)}, " for name in self._aliases
        )
        sql_type = infer_result_type(
            con, f"select {placeholder_columns}{sql} from cells", f'the filter "{text}"'
        )
        if sql_type != "BOOLEAN":
            raise InputError(
                f'the filter "{text}" gives {sql_type}. It must be true of the cells to leave out, '
                'as "area < 50" is.'
            )
        return f"coalesce(try({sql}), false)"


def _get_limit_columns(name: str) -> tuple[str, str]:
    return quote_identifier(f"low limit of {name}"), quote_identifier(f"high limit of {name}")


def _build_pivot_columns(
    columns_by_condition: Mapping[str, tuple[str, str]], identifiers: set[str]
) -> str:
    """Return aggregates that pivot `low` and `high` into the columns that are in `identifiers`."""
    return ", ".join(
        f"max({bound}) filter ({condition}) as {column}"
        for condition, columns in columns_by_condition.items()
        for bound, column in zip(("low", "high"), columns, strict=True)
        if normalize_identifier(column) in identifiers
    )
