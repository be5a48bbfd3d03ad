"""Defines the datasets and charts of the Superset dashboard."""

from dataclasses import dataclass
from typing import Any

# Each dataset's query, by name. None selects the whole relation of that name.
DATASETS = {
    "publication": None,
    "plate_status": None,
    "hits": None,
    "control_chart": """
select plate, readout, qc_ks, max_qc_ks, z_prime, min_z_prime,
    dense_rank() over (order by acquired_at, plate) as acquisition_order
from plate_qc inner join plates using (plate)""",
    "plate_map": """
select plate, well, readout, mean, qe, plate_column,
    lpad(regexp_extract(well, '^[A-Z]+'), 2, ' ') as row_letter
from well_results""",
    "well_distributions": """
select plate, well, readout, bins.role, round(bin_middle, 6) as bin_middle, bins.n_cells, qe,
    concat_ws(' ', well, treatment) as well_label
from well_histograms as bins inner join well_results using (plate, well, readout)""",
}


@dataclass(frozen=True)
class Chart:
    """A chart of `dataset`. `filters` are the columns whose dashboard filters apply to it."""

    title: str
    dataset: str
    params: dict[str, Any]
    filters: tuple[str, ...] = ("readout",)


def _build_metric(label: str, sql: str) -> dict[str, Any]:
    return {"expressionType": "SQL", "sqlExpression": sql, "label": label, "hasCustomLabel": True}


def _build_table(columns: str, *sort_columns: str) -> dict[str, Any]:
    return {
        "viz_type": "table",
        "query_mode": "raw",
        "all_columns": columns.split(),
        "order_by_cols": [f'["{column}", true]' for column in sort_columns],
        "row_limit": 10_000,
        "include_search": bool(sort_columns),
        "show_cell_bars": False,
        # Names from a plate map must stay text.
        "allow_render_html": False,
        "table_timestamp_format": "%Y-%m-%d %H:%M",
    }


def _build_line_chart(x_axis: str, metrics: dict[str, str], **params: object) -> dict[str, Any]:
    return {
        "viz_type": "echarts_timeseries_line",
        "x_axis": x_axis,
        "metrics": [_build_metric(label, sql) for label, sql in metrics.items()],
        "row_limit": 50_000,
        "show_legend": True,
        "rich_tooltip": True,
        "y_axis_format": ".3~f",
        **params,
    }


def _build_control_chart(label: str, column: str, limit_column: str) -> dict[str, Any]:
    return _build_line_chart(
        "plate",
        {label: f"max({column})", f"{label} limit": f"max({limit_column})"},
        timeseries_limit_metric=_build_metric("order", "min(acquisition_order)"),
        x_axis_sort="order",
        x_axis_sort_asc=True,
        xAxisLabelRotation=45,
        markerEnabled=True,
    )


def _build_plate_map(label: str, column: str) -> dict[str, Any]:
    return {
        "viz_type": "heatmap_v2",
        "x_axis": "plate_column",
        "groupby": "row_letter",
        "metric": _build_metric(label, f"avg({column})"),
        "sort_x_axis": "alpha_asc",
        "sort_y_axis": "alpha_desc",
        "normalize_across": "heatmap",
        "linear_color_scheme": "schemeBlues",
        "legend_type": "continuous",
        "show_legend": True,
        "show_percentage": False,
        "bottom_margin": 10,
        "y_axis_format": ",.3~r",
        "row_limit": 10_000,
    }


def _build_distributions(series: str, **params: object) -> dict[str, Any]:
    return _build_line_chart(
        "bin_middle",
        {"cells": "sum(n_cells)"},
        groupby=[series],
        contributionMode="column",
        x_axis_title="normalized value",
        x_axis_title_margin=30,
        truncateXAxis=False,
        y_axis_format=".0%",
        **params,
    )


SERIES_COLORS = {
    **dict.fromkeys(["QC-KS", "Z′"], "#0072b2"),
    **dict.fromkeys(["QC-KS limit", "Z′ limit"], "#d55e00"),
}
_PLATE_FILTERS = ("readout", "plate")
_HIT_COLUMNS = "treatment dose hit change mean_z mean_q shape_z shape_q n_wells replicate_group"
# The dashboard's rows: each has a height, in Superset's units of 8 pixels, and its charts.
ROWS = [
    (16, [Chart("Published (UTC)", "publication", _build_table("published_at validated_at"), ())]),
    (
        50,
        [
            # It ignores the readout filter, so that no failure is hidden.
            Chart(
                "Verdicts",
                "plate_status",
                _build_table("plate readout status review reasons", "status", "plate", "readout"),
                (),
            )
        ],
    ),
    (
        45,
        [
            Chart(f"Control chart: {label}", "control_chart", _build_control_chart(label, *columns))
            for label, *columns in [
                ("QC-KS", "qc_ks", "max_qc_ks"),
                ("Z′", "z_prime", "min_z_prime"),
            ]
        ],
    ),
    (
        55,
        [
            Chart(f"Plate map: {name}", "plate_map", _build_plate_map(name, column), _PLATE_FILTERS)
            for name, column in [("mean", "mean"), ("QE", "qe")]
        ],
    ),
    (
        45,
        [
            Chart(
                "Distributions by role",
                "well_distributions",
                _build_distributions("role"),
                _PLATE_FILTERS,
            ),
            Chart(
                "Well distributions: the six with the highest QE",
                "well_distributions",
                _build_distributions(
                    "well_label",
                    limit=6,
                    order_desc=True,
                    timeseries_limit_metric=_build_metric("QE", "coalesce(max(qe), 0)"),
                ),
                (*_PLATE_FILTERS, "well"),
            ),
        ],
    ),
    (60, [Chart("Hits", "hits", _build_table(_HIT_COLUMNS, "strength_rank", "hit"))]),
]
