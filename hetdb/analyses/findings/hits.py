"""Calls each readout's hits from the stored well results."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from hetdb.analyses.findings.hit_calling import (
    BaselineSelection,
    describe_corrections,
    select_baseline_and_call_hits,
    select_first_condition,
)
from hetdb.analyses.findings.hit_inputs import ReadoutInput, read_readout_inputs
from hetdb.analyses.findings.targets import build_target_rows, read_well_reagents
from hetdb.settings.findings import Findings
from hetdb.stats.hits import CHANGE_LABELS, HitCalls, HitCriteria, measure_cell_loss
from hetdb.store.statements import Connection
from hetdb.udfs.adapter import to_double_array


def find_hits(con: Connection, settings: Findings) -> dict[str, pa.Table]:
    """Return the rows of the hit tables, by name. The cell count is tested like a readout."""
    criteria = HitCriteria(settings.fdr, settings.direction, settings.min_effect)
    well_reagents = read_well_reagents(con, settings)
    parts: dict[str, list[pa.Table]] = defaultdict(list)
    for readout_input in read_readout_inputs(con, well_reagents):
        selection = BaselineSelection(None, "there are no sample wells")
        if readout_input.group_rows.num_rows:
            selection = select_baseline_and_call_hits(
                readout_input.build_wells(),
                readout_input.build_measures(),
                readout_input.group_rows["is_lowest"].to_numpy(),
                settings.hit_baseline,
                criteria,
            )
        rows = {"hit_baselines": _build_baseline_row(readout_input.readout, selection, criteria)}
        if selection.calls:
            rows["hit_tests"] = _build_test_rows(readout_input, selection)
            rows["tested_wells"] = _build_well_rows(readout_input, selection.calls)
            rows |= build_target_rows(well_reagents, readout_input, selection, criteria)
        for table, table_rows in rows.items():
            parts[table].append(table_rows)
    return {
        table: pa.concat_tables(tables, promote_options="default")
        for table, tables in parts.items()
    }


def _build_baseline_row(
    readout: str, selection: BaselineSelection, criteria: HitCriteria
) -> pa.Table:
    correlation = selection.calls.tests[0].correlation if selection.calls else np.nan
    row = {
        "readout": readout,
        "baseline": selection.baseline,
        "explanation": selection.explanation,
        "false_discovery_rate": criteria.fdr,
        "replicate_correlation": float(correlation) if np.isfinite(correlation) else None,
        "corrections": describe_corrections(selection.readout) if selection.readout else None,
        "direction": criteria.direction,
        "min_effect": criteria.min_effect,
    }
    return pa.Table.from_pylist([row])


def _build_well_rows(readout_input: ReadoutInput, calls: HitCalls) -> pa.Table:
    return (
        readout_input.well_rows.select(
            [
                "plate",
                "well",
                "readout",
                "replicate_group",
                "is_flagged",
                "target",
                "target_context",
            ]
        )
        .append_column("well_z", to_double_array(calls.mean_deviations.z))
        .filter(readout_input.get_array("group_index") >= 0)
    )


def _build_test_rows(readout_input: ReadoutInput, selection: BaselineSelection) -> pa.Table:
    """Return one readout's rows of `hit_tests`."""
    groups, calls, readout = readout_input.group_rows, selection.calls, selection.readout
    assert calls and readout and selection.baseline
    mean_test = calls.tests[0]
    is_shape_reported = calls.is_shape_hit | (calls.is_discordant & ~calls.is_shifted)
    reported_test = np.where(is_shape_reported, calls.strongest_shape, 0)
    is_hit = calls.is_mean_hit | calls.is_shape_hit
    is_increase = calls.select_test_values(lambda test: test.z, reported_test) > 0
    change_labels = np.array(CHANGE_LABELS, dtype=object)[reported_test, is_increase.astype(int)]
    agreement = calls.select_test_values(lambda test: test.agreement, reported_test)
    shape_z = calls.select_test_values(lambda test: test.z, calls.strongest_shape)
    pct_cell_count, has_cell_loss = measure_cell_loss(
        readout.wells,
        readout_input.get_array("cell_count"),
        readout.wells.select_baseline(selection.baseline),
    )
    has_no_wells = groups["n_wells"].to_numpy() == 0
    has_flagged_well = groups["n_flagged_wells"].to_numpy() > 0
    shape_reason = readout.untestable_shape_reason or "it has no distribution to compare"
    reasons = {
        "all its usable wells are flagged": has_no_wells & has_flagged_well,
        "no well has enough cells": has_no_wells,
        "its plates have no baseline": np.isnan(mean_test.z),
        "its replicates disagree": calls.is_discordant,
        "its flagged wells were left out": has_flagged_well,
        "its shift does not meet direction or min_effect": calls.is_shifted & ~is_hit,
        shape_reason: np.isnan(calls.shape_q),
        "with one well, replicates cannot be compared": np.isnan(agreement),
    }
    columns = {
        "baseline": pa.repeat(selection.baseline, len(groups)),
        "hit": select_first_condition({"mean": calls.is_mean_hit, "shape": calls.is_shape_hit}),
        "change": pa.array(change_labels, pa.string(), mask=~is_hit),
        "replicates_agree": pa.array(agreement == 1, mask=np.isnan(agreement)),
        "is_discordant": pa.array(calls.is_discordant),
        "mean_shift": to_double_array(mean_test.shift),
        "pct_shift": to_double_array(calls.pct_shift),
        "mean_z": to_double_array(mean_test.z),
        "mean_q": to_double_array(calls.mean_q),
        "shape_z": to_double_array(np.where(np.isnan(calls.shape_q), np.nan, np.abs(shape_z))),
        "shape_q": to_double_array(calls.shape_q),
        "pct_cell_count": to_double_array(pct_cell_count),
        "has_cell_loss": pa.array(has_cell_loss, mask=np.isnan(pct_cell_count)),
        "reason": select_first_condition(reasons),
    }
    return pa.table(dict(zip(groups.column_names, groups.columns, strict=True)) | columns)
