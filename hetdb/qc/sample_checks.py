"""The stage `sample_checks`: the rules that judge the whole plate, from stored well summaries."""

from collections.abc import Sequence
from math import floor
from typing import Any

import numpy as np

from hetdb.pipeline.stage import RowsByTable
from hetdb.readers.wells import PLATE_FORMATS
from hetdb.settings import Settings
from hetdb.settings.checks import Checks
from hetdb.stats.samples.measures import SampleLimits, measure_samples
from hetdb.stats.samples.wells import Plates, Wells
from hetdb.store.definitions import create_live_views
from hetdb.store.statements import Connection, build_arrow_table
from hetdb.udfs.adapter import to_floats

# The fields of `Wells`, in order, as doubles.
_WELLS_SQL = """
    select columns(*)::double from (
        select
            plate_index, row_number, column_number,
            role = 'sample' as is_sample,
            role = 'negative' as is_negative,
            role = 'positive' as is_positive,
            raw_mean * scale as mean,
            sd,
            if(is_count, null, n_cells) as cell_count,
            is_usable, is_absent,
            coalesce(treatment_key::bigint, -1) as treatment,
            coalesce(condition_key::bigint, -1) as condition,
            dose
        from live.sample_wells inner join indexed_plates using (plate, readout)
        order by plate_index, row_number, column_number, well
    )
"""
_WELL_DTYPES = (*[np.int64] * 3, *[bool] * 3, *[float] * 3, bool, bool, np.int64, np.int64, float)
_STORED_INPUTS = (
    "plate",
    "readout",
    "min_z_prime",
    "duplicate_of",
    "pct_duplicate_wells",
    "fields_per_well",
    "usual_fields_per_well",
)


def compute_sample_checks(con: Connection, settings: Settings, _: Sequence[str]) -> RowsByTable:
    """Return the rows of `sample_checks` and `verdict_dependencies`."""
    checks = settings.checks
    create_live_views(con, ["sample_plates", "sample_wells"])
    plate_table = con.sql("from live.sample_plates order by plate_index").to_arrow_table()
    records = plate_table.to_pylist()
    if not records:
        return {}
    con.register("indexed_plates", plate_table)
    try:
        columns = con.sql(_WELLS_SQL).to_arrow_table().columns
    finally:
        con.unregister("indexed_plates")
    wells = Wells._make(
        to_floats(column).astype(dtype) for column, dtype in zip(columns, _WELL_DTYPES, strict=True)
    )
    limits = SampleLimits._make(getattr(checks, name) for name in SampleLimits._fields)
    measures = measure_samples(wells, _build_plates(records, wells, checks), limits)
    rows = [
        _build_row(record, dict(zip(measures.columns, values, strict=True)), records, checks)
        for record, *values in zip(records, *measures.columns.values(), strict=True)
    ]
    dependencies = {
        (records[index]["plate"], records[index]["readout"], records[other_index]["plate"])
        for index, other_index in measures.dependencies.tolist()
    } | {(row["plate"], row["readout"], row["duplicate_of"]) for row in rows if row["duplicate_of"]}
    dependency_rows = (
        {"plate": plate, "readout": readout, "other_plate": other_plate}
        for plate, readout, other_plate in sorted(dependencies)
    )
    return {
        "sample_checks": build_arrow_table(con, "sample_checks", rows),
        "verdict_dependencies": build_arrow_table(con, "verdict_dependencies", dependency_rows),
    }


def _build_plates(records: list[dict[str, Any]], wells: Wells, checks: Checks) -> Plates:
    """Return `records` as arrays. A plate's format is the smallest that holds its wells."""
    shapes = np.array(sorted(PLATE_FORMATS.values()))
    format_indices = np.zeros(len(records), np.int64)
    for sizes, lines in zip(shapes.T, (wells.row, wells.column), strict=True):
        np.maximum.at(format_indices, wells.plate, np.searchsorted(sizes, lines))
    # A name such as A99 looks like a well, but fits no format.
    shapes = np.vstack([shapes, [100, 100]])

    def collect_flags(name: str) -> Any:
        return np.array([bool(record[name]) for record in records])

    return Plates(
        readout=np.array([record["readout_index"] for record in records]),
        is_comparison=collect_flags("is_comparison"),
        is_named=collect_flags("is_named"),
        is_duplicate=np.array(
            [record["pct_duplicate_wells"] > checks.max_pct_duplicate_wells for record in records]
        ),
        is_shifted=collect_flags("is_shifted"),
        direction=np.array([1 if row["signal_role"] == "positive" else -1 for row in records]),
        row_count=shapes[format_indices, 0],
        column_count=shapes[format_indices, 1],
    )


def _build_row(
    record: dict[str, Any], measures: dict[str, Any], records: list[dict[str, Any]], checks: Checks
) -> dict[str, Any]:
    """Return one plate's row: its `measures`, their limits, and which rules apply."""
    opposed_index = measures["opposed_plate"]
    fields, usual_fields = record["fields_per_well"], record["usual_fields_per_well"]
    row = {name: record[name] for name in _STORED_INPUTS} | measures
    row |= {
        "opposed_plate": records[opposed_index]["plate"] if opposed_index >= 0 else None,
        "region_effect": abs(measures["region_difference"]),
        "pct_missing_fields": max(0.0, 100 * (1 - fields / usual_fields)) if fields else np.nan,
        "max_sample_spread": checks.max_sample_spread,
        "max_region_effect": checks.max_region_effect,
        "max_zigzag_series": floor(checks.max_pct_zigzag_series * row["n_series"] / 100),
        "missing_wells_limit": checks.missing_wells_limit,
        "max_trailing_wells": checks.max_trailing_wells,
        "max_pct_duplicate_wells": checks.max_pct_duplicate_wells,
        "max_pct_missing_fields": checks.max_pct_missing_fields,
    }
    # A screen without controls stays unchecked, and reversed controls make every level meaningless.
    can_fail = record["signal_role"] is not None
    has_levels = can_fail and not record["is_reversed"]
    z_prime = record["z_prime"]
    measure_and_condition_by_rule = {
        "sample_wells": ("pct_deviant_wells", has_levels),
        "sample_spread": (
            "sample_spread",
            has_levels and row["pct_deviant_wells"] <= row["max_pct_deviant_wells"],
        ),
        "region": ("region_effect", has_levels),
        "zigzag": ("n_zigzag_series", has_levels and row["n_series"] > 0),
        "missing_wells": ("pct_missing_wells", can_fail),
        "truncated_export": ("n_trailing_wells", can_fail),
        "duplicate": ("pct_duplicate_wells", can_fail),
        "rotation": ("n_opposed_replicates", has_levels),
        "pooled_z_prime": (
            "pooled_z_prime",
            has_levels and z_prime is not None and z_prime >= record["min_z_prime"],
        ),
        "missing_fields": ("pct_missing_fields", True),
    }
    return row | {
        f"{rule}_applies": bool(condition and np.isfinite(row[measure]))
        for rule, (measure, condition) in measure_and_condition_by_rule.items()
    }
