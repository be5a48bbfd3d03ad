"""Splits each plate's cells into strata by each metric, and summarizes the readouts in them."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from hetdb.analyses.cell_metrics.plate_cells import (
    NamedTable,
    PlateCells,
    build_labelled_table,
    compute_per_plate,
    select_stratifying_metrics,
)
from hetdb.stats.strata import assign_strata, compute_stratum_edges
from hetdb.store.cell_views.cell_sql import CellSql
from hetdb.store.statements import Connection
from hetdb.udfs.adapter import to_floats


@compute_per_plate
def summarize_strata(con: Connection, cell_sql: CellSql, plate: str) -> Iterator[NamedTable]:
    """Yield a plate's `metric_strata`, `well_strata` and `stratum_distances`."""
    stratum_count = cell_sql.settings.strata.n_strata
    metrics = select_stratifying_metrics(cell_sql, cell_sql.settings.strata.metrics)
    plate_cells = PlateCells(
        con, cell_sql, plate, metrics, cell_sql.included_condition, cell_sql.values
    )
    edges = np.array(
        [compute_stratum_edges(values, stratum_count) for values in plate_cells.columns.values()]
    )
    strata = [
        assign_strata(*pair) for pair in zip(plate_cells.columns.values(), edges, strict=True)
    ]
    keys = {
        "metric": pa.array([name for name in metrics for _ in range(stratum_count)]),
        "stratum": pa.array([*range(1, stratum_count + 1)] * len(metrics)),
    }
    has_cells = np.array(
        [(assignments == n).any() for assignments in strata for n in range(1, stratum_count + 1)]
    )
    ranges = keys | {"low": edges[:, :-1].ravel(), "high": edges[:, 1:].ravel()}
    yield "metric_strata", build_labelled_table(ranges, plate=plate).filter(has_cells)

    row_count = len(has_cells)
    # The last split has all cells in stratum 1, and gives the baseline distance.
    splits = np.array([*strata, np.ones_like(strata[0])])
    for name, wells, summary in plate_cells.summarize_readouts(splits, stratum_count):
        distances = keys | {
            "ks_distance": summary.ks_distance[:row_count],
            "baseline_ks_distance": summary.ks_distance[row_count].repeat(row_count),
        }
        distance_rows = build_labelled_table(distances, plate=plate, readout=name)
        yield "stratum_distances", distance_rows.filter(has_cells)
        scale, shift = (to_floats(wells[column])[0] for column in ("scale", "shift"))
        well, stratum = np.nonzero(summary.n_cells[:, :row_count])
        n_cells, mean, sd = (values[well, stratum] for values in summary[:3])
        rows = {
            **{column: wells[column].take(well) for column in ("well", "role")},
            **{column: values.take(stratum) for column, values in keys.items()},
            "n_cells": n_cells.astype(np.int64),
            "is_usable": n_cells >= cell_sql.settings.resolve_readout(name).min_cells,
            "raw_mean": mean,
            "mean": mean * scale + shift,
            "sd": sd * abs(scale),
        }
        yield "well_strata", build_labelled_table(rows, plate=plate, readout=name)
