"""The stages that judge a plate by its negative controls across all features."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from hetdb.pipeline.stage import RowsByTable
from hetdb.pipeline.tasks import Task, run_tasks
from hetdb.qc.feature_cells import FeatureBlock, sample_plates_evenly, split_features_into_blocks
from hetdb.qc.feature_names import group_features, list_features
from hetdb.settings import Readout, Settings
from hetdb.settings.checks import Checks
from hetdb.stats.groups import BoolArray, Groups
from hetdb.store.cell_views.cell_sql import CellSql
from hetdb.store.statements import Connection, build_arrow_table, fetch_column, fetch_records

if TYPE_CHECKING:
    from hetdb.stats.feature_checks import FeatureBaseline

# It counts all cells of a plate, although only those of the negative controls are kept.
MAX_VALUES_PER_BLOCK = 10_000_000

_NEGATIVE_WELLS_SQL = """
    select plate, list(well order by well) from well_roles
    where readout = ? and role = 'negative' and not is_excluded group by plate
"""
_BASIS_SQL = """
    select batch_order, list(plate order by plate) from reference_basis
    where readout = ? and list_contains(?::varchar[], plate)
    group by batch_order, is_ruled_out
    qualify is_ruled_out = min(is_ruled_out) over (partition by batch_order)
"""
_PLATE_BATCHES_SQL = """
    select plate, batch_order from plate_readouts
    where readout = $1 and list_contains($2::varchar[], plate)
        and exists (from control_kinds where readout = $1 and role = 'negative')
"""
_BASELINES_SQL = "from packed.feature_baselines where readout = ? and batch_order = ? order by all"


def has_feature_checks(settings: Settings) -> bool:
    """Return whether `check_features` is set for the screen, or for any readout or assay."""
    return any(scope.check_features for scope in settings.list_qc_scopes())


def compute_feature_baselines(con: Connection, settings: Settings, _: Sequence[str]) -> RowsByTable:
    """Return the rows of `packed.feature_baselines`."""
    cell_sql = CellSql(con, settings)
    features = list_features(cell_sql.exported)
    blocks = split_features_into_blocks(con, cell_sql, features, MAX_VALUES_PER_BLOCK)
    tasks = []
    for name, readout, wells_by_plate in _iterate_checked_readouts(con, settings):
        for batch_order, basis in con.execute(_BASIS_SQL, [name, list(wells_by_plate)]).fetchall():
            named_plates = [plate for plate in basis if plate in readout.reference]
            plates = sample_plates_evenly(named_plates or basis)
            build_rows = partial(
                _build_baseline_rows,
                readout=readout,
                wells_by_plate={plate: wells_by_plate[plate] for plate in plates},
                key={"readout": name, "batch_order": batch_order},
            )
            tasks += [
                Task(plates, partial(build_rows, block=block), block.cells_sql) for block in blocks
            ]
    table = "packed.feature_baselines"
    return {table: build_arrow_table(con, table, chain.from_iterable(run_tasks(con, tasks)))}


def compute_feature_checks(
    con: Connection, settings: Settings, plates: Sequence[str]
) -> RowsByTable:
    """Return the rows of `feature_qc` and `feature_checks` for `plates`."""
    cell_sql = CellSql(con, settings)
    feature_rows, plate_rows = [], []
    for name, readout, wells_by_plate in _iterate_checked_readouts(con, settings):
        plates_by_batch = defaultdict(list)
        for plate, batch_order in con.execute(_PLATE_BATCHES_SQL, [name, plates]).fetchall():
            plates_by_batch[batch_order].append(plate)
        for batch_order, batch_plates in plates_by_batch.items():
            baselines = _read_baselines(con, name, batch_order)
            blocks = split_features_into_blocks(
                con, cell_sql, list(baselines), MAX_VALUES_PER_BLOCK
            )
            groups = group_features(list(baselines))
            for plate in batch_plates:
                key = {"plate": plate, "readout": name}
                wells = wells_by_plate.get(plate, [])
                rows = [
                    key | _measure_feature(feature, baselines[feature], controls)
                    for block in blocks
                    for feature, controls in zip(
                        block.features,
                        _read_controls(con, block, plate, wells, readout.min_cells),
                        strict=True,
                    )
                ]
                feature_rows += rows
                plate_rows.append(key | _summarize_plate(rows, groups, readout, settings.checks))
    return {
        "feature_qc": build_arrow_table(con, "feature_qc", feature_rows),
        "feature_checks": build_arrow_table(con, "feature_checks", plate_rows),
    }


def _iterate_checked_readouts(
    con: Connection, settings: Settings
) -> Iterator[tuple[str, Readout, dict[str, list[str]]]]:
    """Yield each readout that has `check_features`, with each plate's negative-control wells."""
    for name in fetch_column(con, "select readout from readouts where check_features order by all"):
        wells_by_plate = dict(con.execute(_NEGATIVE_WELLS_SQL, [name]).fetchall())
        yield name, settings.resolve_readout(name), wells_by_plate


def _read_controls(
    con: Connection, block: FeatureBlock, plate: str, wells: Sequence[str], min_cells: int
) -> list[Groups]:
    """Return, for each feature, those of `wells` that have `min_cells` values, sorted."""
    features = block.read_matrix(con, plate, wells).sort_wells().split_features()
    return [cells.select_groups(cells.sizes >= min_cells) for cells in features]


def _build_baseline_rows(
    con: Connection,
    block: FeatureBlock,
    readout: Readout,
    wells_by_plate: dict[str, list[str]],
    key: dict[str, Any],
) -> list[dict[str, Any]]:
    from hetdb.stats.feature_checks import build_feature_baseline

    plates = [
        _read_controls(con, block, plate, wells, readout.min_cells)
        for plate, wells in wells_by_plate.items()
    ]
    return [
        key | baseline._asdict() | {"feature": feature, "quantiles": baseline.quantiles.tolist()}
        for feature, *controls in zip(block.features, *plates, strict=True)
        if (baseline := build_feature_baseline(controls, readout.normalization, readout.max_qc_ks))
    ]


def _read_baselines(con: Connection, readout: str, batch_order: int) -> dict[str, FeatureBaseline]:
    from hetdb.stats.feature_checks import FeatureBaseline

    return {
        row["feature"]: FeatureBaseline._make(
            np.array(row[name]) if name == "quantiles" else row[name]
            for name in FeatureBaseline._fields
        )
        for row in fetch_records(con, _BASELINES_SQL, readout, batch_order)
    }


def _measure_feature(feature: str, baseline: FeatureBaseline, controls: Groups) -> dict[str, Any]:
    qc_ks = float(baseline.compute_qc_ks(controls).mean()) if len(controls.values) else np.nan
    return {
        "feature": feature,
        "n_wells": len(controls.sizes),
        "qc_ks": qc_ks,
        "max_qc_ks": baseline.max_qc_ks,
        "is_changed": not qc_ks <= baseline.max_qc_ks,
    }


def _summarize_plate(
    rows: list[dict[str, Any]], groups: dict[str, list[int]], readout: Readout, checks: Checks
) -> dict[str, Any]:
    if any(row["n_wells"] for row in rows):
        is_changed = np.array([row["is_changed"] for row in rows])
        return summarize_changed_features(is_changed, groups, checks)
    return {
        "n_features": len(rows),
        "features_applies": False,
        "feature_group_applies": False,
        "reason": f"no negative-control well has {readout.min_cells} cells with varying values",
    }


def summarize_changed_features(
    is_changed: BoolArray, groups: dict[str, list[int]], checks: Checks
) -> dict[str, Any]:
    """Return a row of `feature_checks`, without its key, from which features have changed."""
    from hetdb.stats.feature_checks import find_changed_group

    group = find_changed_group(is_changed, groups, checks.max_pct_changed_in_group)
    row: dict[str, Any] = {
        "n_features": len(is_changed),
        "n_changed": int(is_changed.sum()),
        "pct_changed": 100 * is_changed.mean(),
        # Among a few features, one is no evidence, unless it is a channel's intensity.
        "max_pct_changed": max(checks.max_pct_changed_features, 100 / max(len(is_changed), 2)),
        "max_pct_changed_in_group": checks.max_pct_changed_in_group,
        "feature_group_applies": False,
    }
    if group:
        pct_changed = 100 * is_changed[groups[group]].mean()
        row |= {
            "feature_group": group,
            "n_group_features": len(groups[group]),
            "pct_changed_in_group": pct_changed,
            "feature_group_applies": True,
        }
    return row | {"features_applies": True}
