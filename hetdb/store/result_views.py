"""Generates `well_results` and `cell_results`, whose columns follow the plate maps and readouts."""

from collections.abc import Iterable, Mapping

from hetdb.settings import Settings
from hetdb.store.cell_views.cell_sql import CellSql
from hetdb.store.definitions import create_view
from hetdb.store.statements import Connection, quote_identifier, quote_literal, read_column_types

# The columns that the schema defines. Every other column of `layout` comes from a plate map.
_FIXED_LAYOUT_COLUMNS = (
    *("plate", "well", "role", "treatment", "dose", "dose_unit", "replicate_group", "is_mapped"),
)
_MAP_COLUMN_COMMENT = "As in the plate map."

_WELL_RESULTS_SQL = """\
-- One row per well and readout, on failed plates too: its labels, indices, scores and flags, and
-- its plate's verdict. The scores are NULL until `hetdb findings` has run. The plate maps' own
-- columns come last.
-- role: For this readout: negative, positive, control (any other), sample or empty.
-- status: The plate's verdict for this readout: passed, failed or unchecked.
-- review: accepted or rejected, while a reviewer's decision on the plate applies.
-- is_analysed: Whether the analyses use the well: it is in analysis_wells.
-- mean: The mean of its cells, on the normalized scale.
-- flags: Its flags in well_flags, with commas between; NULL if it has none.
-- plate_reasons: Why the plate failed or is unchecked.
-- well_reason: Why some of its indices are NULL.
-- plate_row: The well's row, from 1.
-- plate_column: The well's column, from 1.
with flagged as (
    select plate, well, readout, string_agg(distinct flag, ', ' order by flag) as flags
    from well_flags
    group by plate, well, readout
)

select
    plate, well, readout, well_roles.role, layout.treatment, layout.dose, layout.dose_unit,
    plate_status.status, plate_status.review,
    analysis_plates.plate is not null and well_metrics.well is not null
        and not well_roles.is_excluded as is_analysed,
    well_roles.is_excluded,
    well_metrics.n_cells, well_metrics.raw_mean, well_metrics.mean, well_metrics.sd,
    well_metrics.median, well_metrics.qe, well_metrics.nnrm, well_metrics.pct_outliers,
    well_metrics.heterogeneity, well_metrics.pct_active, well_metrics.qc_ks,
    scores.pct_of_control, scores.pct_effect, scores.z_score, scores.robust_z, scores.b_score,
    scores.ssmd, flagged.flags,
    plate_status.reasons as plate_reasons, well_metrics.reason as well_reason,
    layout.replicate_group, well_roles.assay, well_roles.measurement,
    well_row(well)::integer as plate_row, well_column(well)::integer as plate_column{columns}
from well_roles
inner join layout using (plate, well)
left join (
    select plate, readout, status, review, reasons from plate_status
) as plate_status using (plate, readout)
left join well_metrics using (plate, well, readout)
left join internal.all_well_scores as scores using (plate, well, readout)
left join flagged using (plate, well, readout)
left join internal.analysis_plates using (plate, readout)
"""
_CELL_RESULTS_SQL = """\
-- One row per cell, on failed plates too: its well's labels, then each readout's raw and normalized
-- value, then the plate maps' own columns.
-- status: The worst verdict of its plate among its readouts: failed, unchecked or passed.
-- is_analysed: Whether the analyses use it: its well is in analysis_wells for every readout, and no filter removes it.
-- is_filtered: Whether a cell filter removes it, which makes its values NULL.
with well_facts as (
    select
        plate, well, any_value(well_roles.assay) as assay,
        case
            when bool_or(plate_status.status = 'failed') then 'failed'
            when bool_and(plate_status.status = 'passed') then 'passed'
        end as status,
        bool_and(analysis_plates.plate is not null) as has_analysed_plate{constants}
    from well_roles
    left join plate_status using (plate, readout)
    left join internal.analysis_plates using (plate, readout)
    left join plate_constants using (plate, readout)
    group by plate, well
)

select
    plate, well, measured.field, measured.source_id, measured.source_row,
    layout.role, layout.treatment, layout.dose, layout.dose_unit, layout.replicate_group,
    well_facts.assay, coalesce(well_facts.status, 'unchecked') as status,
    coalesce(well_facts.has_analysed_plate, false) and excluded_wells.well is null
        and not measured.is_filtered as is_analysed,
    excluded_wells.well is not null as is_excluded, measured.is_filtered{columns}
from ({values}) as measured
left join well_facts using (plate, well)
left join internal.excluded_wells using (plate, well)
left join layout using (plate, well)
"""  # noqa: E501


def rebuild_result_views(con: Connection, settings: Settings) -> None:
    """Recreate both views, in the caller's transaction. The views in `sql/` must exist."""
    create_well_results(con)
    create_cell_results(con, settings)


def create_well_results(con: Connection) -> None:
    """Create or replace `well_results`."""
    _create_wide_view(con, "well_results", _WELL_RESULTS_SQL, [])


def create_cell_results(con: Connection, settings: Settings) -> None:
    """Create or replace `cell_results`. The readouts of all assays share a measurement's column."""
    cell_sql = CellSql(con, settings)
    values = {"is_filtered": "false"}
    constants: list[str] = []
    columns = []
    for index, (name, value) in enumerate(cell_sql.values.items()):
        condition = cell_sql.build_readout_condition(name, filtered=True)
        values[f"value_{index}"] = f"case when isfinite({value}) and {condition} then {value} end"
        constants += (
            f", max(plate_constants.{constant})"
            f" filter (well_roles.measurement = {quote_literal(name)}) as {constant}_{index}"
            for constant in ("scale", "shift")
        )
        raw = f"measured.value_{index}"
        normalized = f"{raw} * well_facts.scale_{index} + well_facts.shift_{index}"
        columns += [
            (name, "_readout", raw, "The readout's raw value; NULL if it is missing or not used."),
            (f"{name}_normalized", "_readout", normalized, "That value on the normalized scale."),
        ]
    # A filtered cell must not enter a readout's window function, such as that of `omi_index`.
    query = cell_sql.build_query(values, cell_sql.included_condition)
    if settings.filters.apply:
        filtered_values = dict.fromkeys(values, "null::double") | {"is_filtered": "true"}
        query += f"\nunion all\n{cell_sql.build_query(filtered_values, cell_sql.flagged_condition)}"
    parts = {"values": query, "constants": "".join(constants)}
    _create_wide_view(con, "cell_results", _CELL_RESULTS_SQL, columns, parts)


def _create_wide_view(
    con: Connection,
    view: str,
    template: str,
    columns: Iterable[tuple[str, str, str, str]],
    parts: Mapping[str, str] | None = None,
) -> None:
    """Create `view` from `template` and its `parts`, appending `columns` and the maps' columns.

    Each of `columns` has a name, a suffix for a name that is already used, its SQL and a comment.
    """
    parts = parts or {}
    map_columns = (
        (name, "_in_map", f"layout.{quote_identifier(name)}", _MAP_COLUMN_COMMENT)
        for name in read_column_types(con, "layout")
        if name not in _FIXED_LAYOUT_COLUMNS
    )
    used_names = set(con.sql(template.format(columns="", **parts)).columns)
    select_list, comments = [], {}
    for name, suffix, sql, comment in (*columns, *map_columns):
        while name.casefold() in used_names:
            name += suffix
        used_names.add(name.casefold())
        select_list.append(f",\n    {sql} as {quote_identifier(name)}")
        comments[name] = comment
    create_view(con, view, template.format(columns="".join(select_list), **parts), comments)
