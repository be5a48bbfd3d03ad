"""Profiles every feature of a wide screen, a block of features and a plate at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from hetdb.errors import format_list
from hetdb.pipeline.tasks import Task, run_tasks
from hetdb.progress import log, track_progress
from hetdb.qc.feature_cells import FeatureBlock, sample_plates_evenly, split_features_into_blocks
from hetdb.qc.feature_names import match_numeric_columns
from hetdb.settings import Settings
from hetdb.stats.groups import Floats, Integers
from hetdb.stats.limits import compute_plate_limit
from hetdb.stats.positive_controls import compare_positive_controls, summarize_positive_controls
from hetdb.stats.profile import (
    FeatureReference,
    FeatureWells,
    build_feature_reference,
    compute_feature_qc,
)
from hetdb.stats.reference import MAX_REFERENCE_PLATES
from hetdb.store.cell_views.cell_sql import CellSql
from hetdb.store.readouts import AssayScope, list_assay_scopes
from hetdb.store.statements import Connection, insert_records, open_transaction

# Per plate. One block of each reference plate, and of a few other plates, is in memory at a time.
MAX_VALUES_PER_BLOCK = 2_500_000

# A positive control is a treatment at one dose.
_WELLS_SQL = """
    with assay_wells_with_controls as (
        select
            plate, well, role,
            if(role = 'positive', coalesce(treatment, 'positive'), null) as control_treatment,
            if(
                role = 'positive'
                and count(distinct dose) over (partition by control_treatment) > 1,
                concat_ws(' ', control_treatment, format('{{:g}}', dose), dose_unit),
                control_treatment
            ) as positive_control
        from layout anti join excluded_wells using (plate, well) where {assay}
    )
    select plate, list((well, role, positive_control) order by well)
    from assay_wells_with_controls group by plate
"""
_INSERT_FEATURE_PLATES_SQL = """
    insert into feature_plates by name
    select
        * exclude (signal, background, signal_qc_ks, control_z_prime, follows_control),
        coalesce(control_z_prime, z_prime(signal, background)) as z_prime,
        coalesce(follows_control, finite_mean(signal) > finite_mean(background))
            as is_right_way_round,
        finite_mean(signal_qc_ks) as qc_ks
    from evaluated_plates
"""


@dataclass(frozen=True)
class PlateReader:
    """Reads and evaluates one plate's wells in one assay."""

    plate: str
    wells: list[str]
    roles: list[str]
    # Each well's index among the positive controls that are judged separately, or -1.
    control_indices: Integers
    control_count: int
    min_cells: int
    bin_count: int

    def read_wells(self, con: Connection, block: FeatureBlock) -> list[FeatureWells]:
        """Return the wells for each feature. Separately judged controls have no control role."""
        roles = np.where(self.control_indices >= 0, "control", np.array(self.roles, dtype=str))
        features = block.read_matrix(con, self.plate, self.wells).sort_wells().split_features()
        return [FeatureWells(cells, roles, cells.sizes >= self.min_cells) for cells in features]

    def evaluate_block(
        self, con: Connection, block: FeatureBlock, references: Sequence[FeatureReference]
    ) -> list[dict[str, Any]]:
        """Return the plate's measures of each feature."""
        return [
            {"plate": self.plate, "feature": feature, "controls": self._compare_controls(wells)}
            | compute_feature_qc(wells, feature_reference, self.bin_count)
            for feature, wells, feature_reference in zip(
                block.features, self.read_wells(con, block), references, strict=True
            )
        ]

    def _compare_controls(self, wells: FeatureWells) -> Floats | None:
        if not self.control_count:
            return None
        is_positive = wells.is_usable & (self.control_indices >= 0)
        return compare_positive_controls(
            wells.select_by_role("negative"),
            wells.cells.select_groups(is_positive),
            self.control_indices[is_positive],
            self.control_count,
        )


@dataclass(frozen=True)
class AssayProfile:
    """An assay's plates. `positive_controls` is empty unless there are several to judge."""

    scope: AssayScope
    readers: dict[str, PlateReader]
    reference_plates: list[str]
    positive_controls: list[str]


def profile_features(con: Connection, settings: Settings, patterns: Sequence[str] = ()) -> None:
    """Replace the stored profile with that of the columns matching the glob `patterns`, or all."""
    cell_sql = CellSql(con, settings)
    features = match_numeric_columns(cell_sql.exported, patterns)
    steps = []
    for scope in list_assay_scopes(con, settings):
        assay_sql = cell_sql.restrict_to_assay(scope)
        assay = _plan_assay(con, scope, assay_sql.assay_condition)
        plate_count = max(len(assay.reference_plates), MAX_REFERENCE_PLATES)
        max_values = MAX_VALUES_PER_BLOCK * MAX_REFERENCE_PLATES // plate_count
        blocks = split_features_into_blocks(con, assay_sql, features, max_values)
        steps += [(assay, block) for block in blocks]
    all_references = sorted({plate for assay, _ in steps for plate in assay.reference_plates})
    log.info(f"profiling against {format_list(all_references)}")
    step_count = sum(len(assay.readers) for assay, _ in steps)
    with track_progress("profiling", step_count) as advance, open_transaction(con):
        for table in ("feature_plates", "feature_constants", "feature_controls"):
            con.execute(f"delete from {table}")
        for step in steps:
            _profile_block(con, *step, advance)
        con.execute("delete from stage_runs where stage = 'profile'")
        con.execute("insert into stage_runs select 'profile', '', fingerprint from profile_inputs")


def _plan_assay(con: Connection, scope: AssayScope, assay_condition: str) -> AssayProfile:
    wells_by_plate = dict(con.execute(_WELLS_SQL.format(assay=assay_condition)).fetchall())
    all_wells = [well for wells in wells_by_plate.values() for well in wells]
    controls = sorted({control for _, _, control in all_wells if control is not None})
    if len(controls) < 2 or all(role != "negative" for _, role, _ in all_wells):
        controls = []
    indices = {control: index for index, control in enumerate(controls)}
    readers = {
        plate: PlateReader(
            plate,
            [well for well, _, _ in wells],
            [role for _, role, _ in wells],
            np.array([indices.get(control, -1) for _, _, control in wells], np.int64),
            len(controls),
            scope.settings.min_cells,
            scope.settings.qe_bins,
        )
        for plate in scope.plates
        for wells in [wells_by_plate.get(plate, [])]
    }
    reference = sorted(set(scope.settings.reference)) or sample_plates_evenly(scope.plates)
    return AssayProfile(scope, readers, reference, controls)


def _profile_block(
    con: Connection, assay: AssayProfile, block: FeatureBlock, advance: Callable[[int], None]
) -> None:
    references = _build_feature_references(con, assay, block)
    tasks = (
        Task(
            [plate],
            partial(reader.evaluate_block, block=block, references=references),
            block.cells_sql,
        )
        for plate, reader in assay.readers.items()
    )
    rows: list[dict[str, Any]] = []
    for plate_rows in run_tasks(con, tasks):
        rows += (row | {"assay": assay.scope.assay} for row in plate_rows)
        advance(1)
    _store_block_results(con, assay, dict(zip(block.features, references, strict=True)), rows)


def _build_feature_references(
    con: Connection, assay: AssayProfile, block: FeatureBlock
) -> list[FeatureReference]:
    plates, method = assay.reference_plates, assay.scope.settings.normalization
    if assay.positive_controls and method == "two_point":  # It needs a single positive control.
        method = "auto"
    tasks = [
        Task([plate], partial(assay.readers[plate].read_wells, block=block)) for plate in plates
    ]
    return [
        build_feature_reference(dict(zip(plates, wells, strict=True)), method)
        for wells in zip(*run_tasks(con, tasks), strict=True)
    ]


def _store_positive_controls(
    con: Connection, assay: AssayProfile, features: Sequence[str], rows: list[dict[str, Any]]
) -> dict[str, str]:
    """Store each control's measures, and put the best one's in `rows`; return it by feature."""
    best_controls, records = {}, []
    for feature_index, feature in enumerate(features):
        feature_rows = rows[feature_index :: len(features)]
        plates = np.array([row["controls"] for row in feature_rows])
        summary = summarize_positive_controls(plates, assay.scope.settings.min_z_prime)
        records += [
            dict(zip(summary._fields, values, strict=True))
            | {"feature": feature, "assay": assay.scope.assay, "positive_control": control}
            | {"direction": "up" if values[-1] > 0 else "down"}
            for control, *values in zip(assay.positive_controls, *summary, strict=True)
        ]
        best = np.lexsort((-summary.z_prime, -summary.n_plates_passing))[0]
        if summary.n_plates[best]:
            best_controls[feature] = assay.positive_controls[best]
        for row, (z_prime, control_ks, difference) in zip(
            feature_rows, plates[:, :, best], strict=True
        ):
            row |= {"control_z_prime": z_prime, "control_ks": control_ks}
            if np.isfinite(difference):
                row["follows_control"] = bool(difference * summary.direction[best] > 0)
    insert_records(con, "feature_controls", records)
    return best_controls


def _store_block_results(
    con: Connection,
    assay: AssayProfile,
    references: dict[str, FeatureReference],
    rows: list[dict[str, Any]],
) -> None:
    settings, reference_plates = assay.scope.settings, assay.reference_plates
    best_controls = {}
    if assay.positive_controls:
        best_controls = _store_positive_controls(con, assay, list(references), rows)
    distances: dict[str, list[np.ndarray]] = {feature: [] for feature in references}
    for row in rows:
        if row["plate"] in reference_plates and np.isfinite(row["signal_qc_ks"]).any():
            distances[row["feature"]].append(row["signal_qc_ks"])
    constants = (
        {
            "feature": feature,
            "assay": assay.scope.assay,
            "positive_control": best_controls.get(feature),
            "signal_role": feature_reference.signal_role,
            "normalization": feature_reference.normalization.method,
            "qe_low": feature_reference.ranges.qe_low,
            "qe_high": feature_reference.ranges.qe_high,
            "min_z_prime": settings.min_z_prime,
            "max_qc_ks": compute_plate_limit(distances[feature], settings.max_qc_ks),
        }
        for feature, feature_reference in references.items()
    )
    insert_records(con, "feature_constants", constants)
    names = {*rows[0], "control_z_prime", "follows_control"} - {"controls"}
    columns = {name: pa.array([row.get(name) for row in rows], from_pandas=True) for name in names}
    con.register("evaluated_plates", pa.table(columns))
    con.execute(_INSERT_FEATURE_PLATES_SQL)
    con.unregister("evaluated_plates")
