"""Builds the SQL of the page's wells and replicate sets, with the results of the analyses.

The snapshot and "Copy SQL" use the same queries. They join only the analyses that have rows, and
name only the columns that the file has, so they also run on a published or older file.
"""

import textwrap
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from hetdb.store.statements import Connection, fetch_column, fetch_records

_WELL_COLUMNS = """\
plate, well, readout, role, treatment, dose, dose_unit, replicate_group, status, is_excluded,
n_cells, raw_mean, mean, sd, median, pct_active, qe, nnrm, pct_outliers, qc_ks,
heterogeneity, has_outliers, reason, flags, review, needs_review,
analysed.is_listed is not null as is_analysed"""
_WELL_SOURCES = """well_metrics
inner join (select plate, well, treatment, dose, dose_unit, replicate_group from layout) as layout
    using (plate, well)
inner join plate_status using (plate, readout)
left join (select plate, well, readout, true as is_listed from analysis_wells) as analysed
    using (plate, well, readout)
left join (
    select plate, well, readout, string_agg(flag, ', ' order by flag) as flags
    from well_flags group by all
) as flagged using (plate, well, readout)"""
_SERIES_JOIN = """left join (
    select
        group_name, group_unit, context,
        if(dose > 0, dense_rank() over (partition by treatment, context order by dose desc), null)
            as position
    from (
        select
            replicate_group as group_name, min(treatment) as treatment, min(dose) as dose,
            min(dose_unit) as group_unit,
            min({schema}replicate_context(layout.treatment, layout.replicate_group)) as context
        from layout group by replicate_group
    ) as map_groups
) as series on replicate_group = series.group_name"""
_IS_TREATED = "role not in ('negative', 'empty')"
# A well that was not tested, as on a failed plate, takes the target of its replicates.
_SET_TARGET_JOIN = """left join (
    select
        readout as set_readout, replicate_group as set_name,
        min(target) as set_target, min(target_context) as set_context
    from internal.tested_wells
    group by all having count(distinct (target, target_context)) = 1
) as set_targets on readout = set_readout and replicate_group = set_targets.set_name"""
_WELL_TARGET_JOIN = """left join (
    select plate, well, readout, target as well_target, target_context as well_context
    from internal.tested_wells
) as well_targets using (plate, well, readout)"""

# The SQL of each column by its name in the page and in downloads.
_HIT_COLUMNS = {
    name: name for name in ("hit", "change", "mean_shift", "mean_z", "mean_q", "shape_z", "shape_q")
}
_FIT_COLUMNS = {
    "fit_status": "status",
    "ec50": "ec50",
    "ec50_unit": "dose_unit",
    "effect": "effect",
}
_MIXTURE_COLUMNS = {name: name for name in ("finding", "n_populations", "cutoff")}
_TARGET_COLUMNS = {
    "target": "target",
    "is_target_hit": "is_hit",
    "target_score": "score",
    "target_q": "q",
}
# Older files lack these columns.
_OPTIONAL_COLUMNS = {
    "hit_tests": ("pct_change", "has_cell_loss"),
    "dose_response": ("max_effect", "auc"),
    "well_subpopulations": (),
    "treatment_subpopulations": (),
    "target_hits": (),
}
# An older file has the macro in `main`. Other clients lack hetdb's search path.
_MACRO_IN_MAIN_SQL = """
    select database_name from duckdb_functions()
    where function_name = 'replicate_context' and schema_name = 'main' and database_name != 'temp'
"""
_COLUMNS_SQL = """
    select column_name from duckdb_columns()
    where database_name = current_database() and table_name = ?
"""


@dataclass
class _QueryBuilder:
    """Accumulates a query's columns and joins."""

    # The optional columns that have values, for each analysis's table that has rows.
    available: dict[str, list[str]]
    columns: list[str]
    sources: list[str] = field(default_factory=list)

    def join_results(
        self, table: str, columns: dict[str, str], keys: Sequence[tuple[str, str]], where: str = ""
    ) -> None:
        """Left-join `columns` of `table`, if it has rows, on `keys`: (its SQL, the unit's SQL)."""
        if table not in self.available:
            return
        columns = columns | {name: name for name in self.available[table]}
        keys = [("readout", "readout"), *keys]
        selected = [sql if sql == name else f"{sql} as {name}" for name, sql in columns.items()]
        key_row, unit_row = (", ".join(side) for side in zip(*keys, strict=True))
        self.columns.append(", ".join(f"{table}.{name}" for name in columns))
        self.sources.append(
            f"left join (\n    select ({key_row}) as join_key,\n        {', '.join(selected)}\n"
            f"    from {table}{where}\n"
            f") as {table} on {table}.join_key is not distinct from ({unit_row})"
        )

    def join_series(self, macro_schema: str) -> None:
        """Join the rank of the unit's dose from the highest, and the fit of its dose series."""
        self.columns.append(f"if({_IS_TREATED}, series.position, null) as dose_rank")
        self.sources.append(_SERIES_JOIN.format(schema=macro_schema))
        keys = [
            ("treatment", "treatment"),
            ("context", "series.context"),
            ("true", f"{_IS_TREATED} and dose is not null"),
        ]
        self.join_results("dose_response", _FIT_COLUMNS, keys, " where measure = 'mean'")

    def join_targets(self, joins: Sequence[str], target: str, context: str) -> None:
        if "target_hits" in self.available:
            self.sources += joins
            keys = [("target", target), ("context", context)]
            self.join_results("target_hits", _TARGET_COLUMNS, keys)

    def build_query(self) -> str:
        columns = textwrap.indent(",\n".join(self.columns), "    ")
        return f"select\n{columns}\nfrom " + "\n".join(self.sources)


def build_unit_queries(con: Connection, readout: str, stale: Collection[str]) -> dict[str, str]:
    """Return the queries of the relations `wells` and `replicate_sets`, without `stale` tables."""
    available = _find_available_results(con, readout, stale)
    macro_schema = "" if fetch_column(con, _MACRO_IN_MAIN_SQL) else "internal."
    group_key = [("replicate_group", "replicate_group")]

    wells = _QueryBuilder(available, [_WELL_COLUMNS], [_WELL_SOURCES])
    wells.join_series(macro_schema)
    is_tested = "analysed.is_listed and role = 'sample'"
    set_key = ("replicate_group", "coalesce(replicate_group, plate || ' ' || well)")
    wells.join_results("hit_tests", _HIT_COLUMNS, [set_key, ("true", is_tested)])
    wells.join_targets(
        [_SET_TARGET_JOIN, _WELL_TARGET_JOIN],
        "coalesce(well_target, set_target)",
        "coalesce(well_context, set_context)",
    )
    if "well_subpopulations" in available:
        well_key = [("plate", "plate"), ("well", "well")]
        wells.join_results("well_subpopulations", _MIXTURE_COLUMNS, well_key)
    else:
        wells.join_results("treatment_subpopulations", _MIXTURE_COLUMNS, group_key)

    sets = _QueryBuilder(available, ["treatments.*, group_unit as dose_unit"], ["treatments"])
    sets.join_series(macro_schema)
    sets.join_results("hit_tests", _HIT_COLUMNS, group_key)
    sets.join_targets([_SET_TARGET_JOIN], "set_target", "set_context")
    sets.join_results("treatment_subpopulations", _MIXTURE_COLUMNS, group_key)
    return {"wells": wells.build_query(), "replicate_sets": sets.build_query()}


def _find_available_results(
    con: Connection, readout: str, stale: Collection[str]
) -> dict[str, list[str]]:
    """Return the optional columns that have values, for each table with rows of `readout`."""
    available = {}
    for table in _OPTIONAL_COLUMNS.keys() - set(stale):
        if not (columns := fetch_column(con, _COLUMNS_SQL, table)):
            continue
        optional = [name for name in _OPTIONAL_COLUMNS[table] if name in columns]
        counts = ", ".join(f"count({name}) as {name}" for name in ("readout", *optional))
        [row] = fetch_records(
            con, f"select {counts} from {table} where {table}.readout = ?", readout
        )
        if row["readout"]:
            available[table] = [name for name in optional if row[name]]
    return available
