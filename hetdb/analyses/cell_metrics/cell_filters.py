"""Computes each plate's filter limits, and each filter's effect on the plate's wells."""

from collections.abc import Iterator

import numpy as np

from hetdb.analyses.cell_metrics.plate_cells import (
    NamedTable,
    PlateCells,
    build_labelled_table,
    compute_per_plate,
)
from hetdb.stats.strata import compute_quantiles, compute_stratum_edges
from hetdb.store.cell_views.cell_sql import CellSql
from hetdb.store.statements import Connection

_CONDITION_AS_DOUBLE_SQL = "({})::double"


@compute_per_plate
def compute_filter_limits(con: Connection, cell_sql: CellSql, plate: str) -> Iterator[NamedTable]:
    """Yield a plate's `filter_limits`: the imaging filters' first, then the adopted strata's."""
    filters = cell_sql.settings.filters
    condition_names = [*filters.conditions, *filters.gates]
    strata = set(cell_sql.strata.values())
    columns = cell_sql.imaging | {
        adopted.metric: str(cell_sql.metrics[adopted.metric].sql) for adopted in strata
    }
    columns |= {
        f"{name} is met": _CONDITION_AS_DOUBLE_SQL.format(cell_sql.flags[name])
        for name in condition_names
    }
    values = PlateCells(con, cell_sql, plate, columns).columns

    limits = {}
    flags = [values[f"{name} is met"] == 1 for name in condition_names]
    for name in cell_sql.imaging:
        low, high = compute_quantiles(
            values[name], [filters.percentile / 100, 1 - filters.percentile / 100]
        )
        limits[name] = low, high if name == "staining" else np.nan
        flags.append((values[name] < low) | (values[name] > limits[name][1]))
    is_included = ~np.any(flags, axis=0) if filters.apply else slice(None)
    for stratum in strata:
        edges = compute_stratum_edges(values[stratum.metric][is_included], stratum.stratum_count)
        edges[[0, -1]] = np.nan
        limits[str(stratum)] = edges[stratum.number - 1], edges[stratum.number]
    if limits:
        low, high = np.array(list(limits.values())).T
        rows = {"filter_name": list(limits), "low": low, "high": high}
        yield "filter_limits", build_labelled_table(rows, plate=plate)


@compute_per_plate
def compare_filters(con: Connection, cell_sql: CellSql, plate: str) -> Iterator[NamedTable]:
    """Yield a plate's `well_filters` and `filter_distances`: no filter, each one, and all."""
    columns = {name: _CONDITION_AS_DOUBLE_SQL.format(flag) for name, flag in cell_sql.flags.items()}
    # A flagged cell may have no call, so calls cannot be compared.
    readouts = [name for name in cell_sql.values if not cell_sql.is_classifier_call(name)]
    plate_cells = PlateCells(con, cell_sql, plate, columns, readouts=readouts)
    passes_filter = {name: flags == 0 for name, flags in plate_cells.columns.items()}
    passes_all = np.all(list(passes_filter.values()), axis=0)
    masks = {"none": np.ones_like(passes_all), **passes_filter, "all": passes_all}
    splits = np.array(list(masks.values()), np.uint8)
    for name, wells, summary in plate_cells.summarize_readouts(splits, stratum_count=1):
        counts = summary.n_cells.astype(np.int64).T
        for index, filter_name in enumerate(masks):
            rows = {
                "well": wells["well"],
                "role": wells["role"],
                "n_cells": counts[index],
                "n_lost": counts[0] - counts[index],
                "is_usable": counts[index] >= cell_sql.settings.resolve_readout(name).min_cells,
                "raw_mean": summary.mean[:, index],
            }
            key = {"plate": plate, "readout": name, "filter_name": filter_name}
            yield "well_filters", build_labelled_table(rows, **key).filter(counts[0] > 0)
            distances = {"ks_distance": summary.ks_distance[[index]]}
            yield "filter_distances", build_labelled_table(distances, **key)
