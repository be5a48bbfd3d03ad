"""Reduces each well's cells to a profile: one value for each feature and statistic."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice

import numpy as np
import pyarrow as pa

from hetdb.errors import InputError, format_count, format_list
from hetdb.pipeline.tasks import Task, run_tasks
from hetdb.progress import log, track_progress
from hetdb.publishing.profile_files import Profiles
from hetdb.qc.feature_cells import FeatureBlock, sample_plates_evenly, split_features_into_blocks
from hetdb.qc.feature_names import match_numeric_columns, select_features
from hetdb.settings import Settings
from hetdb.stats.groups import Floats
from hetdb.stats.ranges import ValueTails
from hetdb.stats.well_profiles import PlateControls, WellStatistics
from hetdb.store.cell_views.cell_sql import CellSql
from hetdb.store.statements import Connection

# Each thread holds one block of one plate twice: as Arrow columns and as a sorted matrix.
MAX_VALUES_PER_BLOCK = 8_000_000


@dataclass(frozen=True)
class PlateWells:
    """The wells of `plate` that get a profile, in the order of their rows."""

    plate: str
    wells: list[str]
    controls: PlateControls
    cell_count: int


def aggregate_wells(
    con: Connection,
    settings: Settings,
    wells: pa.Table,
    patterns: Sequence[str],
    statistics: Sequence[str],
) -> Profiles:
    """Return the profiles of `wells`, as `select_profile_wells` gives them, computed lazily."""
    cell_sql = CellSql(con, settings)
    features = _select_and_log_features(cell_sql, patterns)
    columns = [
        (feature if name == "median" else f"{feature}_{name}", feature, name)
        for name in statistics
        for feature in features
    ]
    name_counts = Counter(column.casefold() for column, _, _ in columns)
    for column, feature, name in columns:
        if name != "median" and name_counts[column.casefold()] > 1:
            raise InputError(
                f'the {name} of "{feature}" would have the same name as another column, '
                f'"{column}". Leave one of the features out with --features.'
            )
    plates = _group_wells_by_plate(wells)
    if {"signed_ks", "emd"} & set(statistics):
        _check_negative_controls(plates)
    blocks = split_features_into_blocks(con, cell_sql, features, MAX_VALUES_PER_BLOCK)
    metadata = wells.select([name for name in wells.column_names if name.startswith("Metadata_")])
    return Profiles(metadata, columns, _compute_plates(con, settings, plates, blocks, statistics))


def _select_and_log_features(cell_sql: CellSql, patterns: Sequence[str]) -> list[str]:
    features = select_features(cell_sql.exported, patterns)
    selected = set(features)
    others = [
        name for name in match_numeric_columns(cell_sql.exported, patterns) if name not in selected
    ]
    if not features:
        raise InputError(
            f"only identifiers and positions match: {format_list(others)}. "
            "To aggregate one of them, give its whole name to --features."
        )
    if others:
        count = format_count(len(others), "column")
        log.info(f"not features: {count} of identifiers and positions ({format_list(others, 4)})")
    return features


def _group_wells_by_plate(wells: pa.Table) -> list[PlateWells]:
    names = ["Metadata_Plate", "Metadata_Well", "assay_index", "is_negative", "n_cells"]
    rows = zip(*(wells[name].to_pylist() for name in names), strict=True)
    plates = []
    for plate, plate_rows in groupby(rows, lambda row: row[0]):
        _, well_names, assay_indices, is_negative, cell_counts = zip(*plate_rows, strict=True)
        controls = PlateControls(np.array(assay_indices), np.array(is_negative))
        plates.append(PlateWells(plate, list(well_names), controls, sum(cell_counts)))
    return plates


def _check_negative_controls(plates: Sequence[PlateWells]) -> None:
    if not any(plate.controls.is_negative.any() for plate in plates):
        raise InputError(
            "signed_ks and emd compare each well with its plate's negative controls, and there "
            "are none. Name them with `hetdb config DB --negative LABEL`."
        )


def _compute_plates(
    con: Connection,
    settings: Settings,
    plates: Sequence[PlateWells],
    blocks: Sequence[FeatureBlock],
    statistics: Sequence[str],
) -> Iterator[Floats]:
    """Yield a matrix of columns by wells for each plate, with NaN for undefined values."""
    qe_ranges = [np.full((len(block.features), 2), np.nan) for block in blocks]
    if "qe" in statistics:
        qe_ranges = _find_qe_ranges(con, settings, plates, blocks)
    tasks = (
        Task(
            [plate.plate],
            partial(
                _aggregate_block,
                block=block,
                plate=plate,
                statistics=statistics,
                qe_ranges=block_ranges,
                qe_bins=settings.qe_bins,
            ),
            block.cells_sql,
        )
        for plate in plates
        for block, block_ranges in zip(blocks, qe_ranges, strict=True)
    )
    results = run_tasks(con, tasks)
    has_nulls = np.zeros(len(statistics) * sum(len(block.features) for block in blocks), bool)
    with track_progress("aggregating", len(plates)) as advance:
        for plate in plates:
            values = np.concatenate(list(islice(results, len(blocks))), axis=1)
            values = values.reshape(-1, len(plate.wells))
            values[np.isinf(values)] = np.nan
            has_nulls |= np.isnan(values).any(axis=1)
            advance(1)
            yield values
    if has_nulls.any():
        log.warning(
            f"empty values in {format_count(int(has_nulls.sum()), 'column')}: a well has too few "
            "values, they are all equal, or its plate has no negative control. pycytominer's "
            "drop_na_columns removes such columns."
        )


def _aggregate_block(
    con: Connection,
    block: FeatureBlock,
    plate: PlateWells,
    statistics: Sequence[str],
    qe_ranges: Floats,
    qe_bins: int,
) -> Floats:
    """Return an array of statistics by features by wells."""
    features = block.read_matrix(con, plate.plate, plate.wells).sort_wells().split_features()
    values = np.empty((len(statistics), len(features), len(plate.wells)))
    with np.errstate(over="ignore", invalid="ignore"):
        for index, (wells, qe_range) in enumerate(zip(features, qe_ranges.tolist(), strict=True)):
            well_statistics = WellStatistics(wells, plate.controls, qe_range, qe_bins)
            values[:, index] = [well_statistics.compute_statistic(name) for name in statistics]
    return values


def _find_qe_ranges(
    con: Connection,
    settings: Settings,
    plates: Sequence[PlateWells],
    blocks: Sequence[FeatureBlock],
) -> list[Floats]:
    """Return each block's ranges, from the named reference plates or else a sample of plates."""
    names = [plate.plate for plate in plates]
    names = [name for name in names if name in settings.reference] or sample_plates_evenly(names)
    sample = [plate for plate in plates if plate.plate in names]
    tasks = (
        Task(names, partial(_compute_block_ranges, block=block, plates=sample), block.cells_sql)
        for block in blocks
    )
    return list(run_tasks(con, tasks))


def _compute_block_ranges(
    con: Connection, block: FeatureBlock, plates: Sequence[PlateWells]
) -> Floats:
    tails = [ValueTails(sum(plate.cell_count for plate in plates)) for _ in block.features]
    for plate in plates:
        matrix = block.read_matrix(con, plate.plate, plate.wells)
        for feature_tails, values in zip(tails, matrix.values, strict=True):
            feature_tails.add_values(values[np.isfinite(values)])
    return np.array([feature_tails.compute_ranges()[:2] for feature_tails in tails])
