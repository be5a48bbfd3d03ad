"""Finds each well's target and reagent in the plate maps, and calls hits among the targets."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from hetdb.analyses.findings.hit_calling import BaselineSelection, select_first_condition
from hetdb.analyses.findings.hit_inputs import ReadoutInput
from hetdb.errors import InputError, format_list
from hetdb.layout.plate_maps import headers
from hetdb.settings.findings import NO_COLUMN, Findings
from hetdb.stats.baselines import ReadoutWells
from hetdb.stats.groups import Floats
from hetdb.stats.hits import HitCriteria, compute_pct_shift, measure_cell_loss
from hetdb.stats.replicate_tests import run_welch_test
from hetdb.stats.targets import call_target_hits
from hetdb.store.statements import Connection, fetch_scalar, quote_identifier, read_column_types
from hetdb.udfs.adapter import to_double_array

# In order of preference.
_TARGET_PATTERNS = [
    re.compile(r"(?:target)?gene(?:symbol|name)?|(?:target|hgnc)?symbol"),
    re.compile(r"target(?:name)?"),
    re.compile(r"(?:target|ncbi|entrez)?geneid|entrez(?:id)?|targetid"),
]
_REAGENT_PATTERNS = [
    re.compile(
        r"(?:s[ih]rna|s?grna|crrna|guide|oligo|reagent|construct|hairpin|duplex)"
        r"(?:id|name|number|no|sequence)?"
    ),
    re.compile(r"(?:duplex)?cat(?:alog|alogue)?(?:number|no|id)|catalog(?:ue)?|sequence"),
]
# Where the map names no reagent, plates with the same targets in the same wells are replicates.
_WELL_REAGENTS_SQL = r"""
    with labelled as (
        select
            plate, well, dose, treatment, replicate_group,
            nullif(regexp_replace({target}::varchar, '^(\d+)\.0$', '\1'), '') as target,
            regexp_replace({reagent}::varchar, '^(\d+)\.0$', '\1') as named_reagent
        from layout where role = 'sample'
    ),
    first_plates as (
        select plate, min(plate) over (partition by bit_xor(hash(well, target))) as first_plate
        from labelled where target is not null group by plate
    ),
    named as (
        select
            plate, well, dose, target, replicate_context(treatment, replicate_group) as context,
            coalesce(named_reagent, nullif(treatment, target)) is null as is_positional,
            coalesce(named_reagent, nullif(treatment, target), first_plate || ' ' || well)
                as reagent
        from labelled inner join first_plates using (plate) where target is not null
    )
    select
        * exclude (dose),
        dose is not distinct from max(dose) over (partition by target, context, reagent)
            as is_top_dose,
        dense_rank() over (order by target, reagent) - 1 as reagent_id,
        dense_rank() over (order by target, context) - 1 as target_index,
        dense_rank() over (order by target, context, reagent) - 1 as reagent_index
    from named order by reagent_index, plate, well
"""


def read_well_reagents(con: Connection, settings: Findings) -> pa.Table:
    """Return the target and reagent of each sample well; no rows if the maps name no targets."""
    target = _find_column(con, settings.target_column, _TARGET_PATTERNS, "--target-column")
    reagent = _find_column(con, settings.reagent_column, _REAGENT_PATTERNS, "--reagent-column")
    query = _WELL_REAGENTS_SQL.format(
        target=quote_identifier(target) if target else "null",
        reagent=quote_identifier(reagent) if reagent and reagent != target else "null",
    )
    return con.sql(query).to_arrow_table()


def _find_column(
    con: Connection, name: str | None, patterns: list[re.Pattern[str]], flag: str
) -> str | None:
    """Return the column of `layout` called `name`, or by default one that matches `patterns`."""
    if name == NO_COLUMN:
        return None
    columns = list(read_column_types(con, "layout"))
    if name is None:
        candidates = (
            column for pattern in patterns for column in headers.match_headers(pattern, columns)
        )
        query = "select count({}) from layout where role = 'sample'"
        return next(
            (c for c in candidates if fetch_scalar(con, query.format(quote_identifier(c)))), None
        )
    if column := headers.resolve_column_name(name, columns):
        return column
    raise InputError(
        f'the plate maps have no column "{name}" ({flag}). '
        f"The columns of layout are: {format_list(columns, 30)}."
    )


@np.errstate(divide="ignore", invalid="ignore")
def build_target_rows(
    well_reagents: pa.Table,
    readout_input: ReadoutInput,
    selection: BaselineSelection,
    criteria: HitCriteria,
) -> dict[str, pa.Table]:
    """Return one readout's rows of `target_hits` and `reagent_scores`."""
    assert selection.calls
    assert selection.baseline
    global_indices = readout_input.get_array("reagent_index")
    is_reagent_well = global_indices >= 0
    if not is_reagent_well.any():
        return {}
    # The reagents of this readout's targets, including those whose plates are all left out.
    first_rows = np.unique(well_reagents["reagent_index"].to_numpy(), return_index=True)[1]
    all_targets = well_reagents["target_index"].to_numpy()[first_rows]
    included = np.flatnonzero(np.isin(all_targets, all_targets[global_indices[is_reagent_well]]))
    reagents = well_reagents.take(first_rows[included])
    _, first_reagents, target = np.unique(
        all_targets[included], return_index=True, return_inverse=True
    )
    group = np.where(is_reagent_well, np.searchsorted(included, global_indices), -1)
    all_wells = readout_input.build_wells()
    wells = replace(all_wells, group=group, reagent=None, min_group_count=len(included))

    deviations = selection.calls.mean_deviations
    test = run_welch_test(wells, deviations, selection.baseline == "samples")
    pct_shift = compute_pct_shift(wells, deviations)
    pct_cell_count, has_cell_loss = measure_cell_loss(
        wells, readout_input.get_array("cell_count"), all_wells.select_baseline(selection.baseline)
    )
    calls = call_target_hits(target, test, pct_shift, criteria)

    reagent_counts = np.bincount(target)
    is_untested = np.isnan(calls.q)
    reasons = {
        "no reagent has a usable well": is_untested,
        "with one reagent, an off-target effect cannot be excluded": reagent_counts == 1,
        "the map names no reagents, so each well position counts as one": (
            np.bincount(target, reagents["is_positional"].to_numpy()) > 0
        ),
        "only one reagent is active": calls.active_count == 1,
    }
    target_rows = {
        "readout": pa.repeat(readout_input.readout, len(first_reagents)),
        "target": reagents["target"].take(first_reagents),
        "context": reagents["context"].take(first_reagents),
        "direction": pa.array(np.where(calls.sign > 0, "up", "down"), mask=is_untested),
        "score": to_double_array(calls.score),
        "q": to_double_array(calls.q),
        "n_reagents": reagent_counts,
        "n_active_reagents": calls.active_count,
        "is_hit": calls.is_hit,
        "has_cell_loss": (
            2 * np.bincount(target, has_cell_loss & calls.is_reagent_active) > calls.active_count
        ),
        "reason": select_first_condition(reasons),
    }
    reagent_rows = {
        "readout": pa.repeat(readout_input.readout, len(included)),
        **{name: reagents[name] for name in ("target", "context", "reagent")},
        **_summarize_reagent_wells(readout_input, wells, deviations.z),
        "z": to_double_array(test.z),
        "pct_shift": to_double_array(pct_shift),
        "pct_cell_count": to_double_array(pct_cell_count),
        "is_active": calls.is_reagent_active,
    }
    return {"target_hits": pa.table(target_rows), "reagent_scores": pa.table(reagent_rows)}


def _summarize_reagent_wells(
    readout_input: ReadoutInput, wells: ReadoutWells, well_z: Floats
) -> dict[str, pa.Array]:
    """Return the names, number and range of z of each reagent's tested wells."""
    indices = wells.sort_by_group(np.isfinite(well_z))
    group, z = wells.group[indices], well_z[indices]
    well_counts = np.bincount(group, minlength=wells.group_count)
    min_z, max_z = np.full((2, wells.group_count), np.nan)
    np.fmin.at(min_z, group, z)
    np.fmax.at(max_z, group, z)
    plates, names = (readout_input.get_array(column)[indices] for column in ("plate", "well"))
    well_lists = np.split(plates + " " + names, well_counts.cumsum()[:-1])
    return {
        "wells": pa.array(map(", ".join, well_lists), pa.string()),
        "n_wells": pa.array(well_counts),
        "mean_well_z": to_double_array(np.bincount(group, z, wells.group_count) / well_counts),
        "min_well_z": to_double_array(min_z),
        "max_well_z": to_double_array(max_z),
    }
