"""SQL functions for the checks of clipping and position effects."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from hetdb.stats.ceilings import CeilingEvidence, WellSummaries, find_ceiling
from hetdb.stats.groups import Floats, Integers
from hetdb.stats.position_effects import (
    PositionedWells,
    assign_comparison_sets,
    compute_position_effects,
    is_outermost,
)
from hetdb.udfs.adapter import (
    Udf,
    flatten_lists,
    format_struct_type,
    to_double_array,
    to_floats,
    to_struct_array,
)
from hetdb.udfs.reference_cache import get_reference

_POSITION_FIELDS = ("row", "column", "mean", "sd", "group", "treatment", "pool")
_EFFECT_FIELDS = ("edge_difference", "edge_noise", "line_number", "line_difference", "line_noise")


def _flatten_struct_lists(wells: pa.ChunkedArray) -> tuple[list[Floats], Integers]:
    """Return each field of a column of lists of structs as one array, and the lists' offsets."""
    structs, offsets = flatten_lists(wells)
    return [to_floats(field) for field in structs.flatten()], offsets


def _find_ceiling(wells: pa.ChunkedArray) -> pa.Array:
    fields, offsets = _flatten_struct_lists(wells)
    table = np.array(fields)
    with np.errstate(over="ignore", invalid="ignore"):
        results = [
            find_ceiling(WellSummaries(*table[:, start:stop])) for start, stop in pairwise(offsets)
        ]
    return to_struct_array(
        dict(zip(CeilingEvidence._fields, np.array(results, np.float64).T, strict=True))
    )


def _compute_position_effects(wells: pa.ChunkedArray) -> pa.Array:
    (row, column, mean, sd, *keys), offsets = _flatten_struct_lists(wells)
    plate_count = len(offsets) - 1
    plate = np.repeat(np.arange(plate_count), np.diff(offsets))
    group, treatment, pool = (np.nan_to_num(key, nan=-1).astype(np.int64) for key in keys)
    sets = assign_comparison_sets(group, treatment, pool)
    is_in_set = sets >= 0
    if not is_in_set.any():
        return to_struct_array(dict.fromkeys(_EFFECT_FIELDS, np.full(plate_count, np.nan)))
    is_edge = is_outermost(row, plate, plate_count) | is_outermost(column, plate, plate_count)
    positioned_wells = PositionedWells(
        plate[is_in_set],
        np.unique(sets[is_in_set], return_inverse=True)[1],
        row[is_in_set].astype(np.int64),
        column[is_in_set].astype(np.int64),
        mean[is_in_set],
        sd[is_in_set],
    )
    with np.errstate(over="ignore", invalid="ignore"):
        edge, line = compute_position_effects(
            positioned_wells, is_edge[is_in_set].astype(np.int64), plate_count
        )
    return to_struct_array(dict(zip(_EFFECT_FIELDS, (edge.effect, edge.noise, *line), strict=True)))


def _compute_pct_of_reference_above(
    value: pa.ChunkedArray, content_hash: pa.ChunkedArray
) -> pa.Array:
    percents = np.full(len(value), np.nan)
    arguments = zip(to_floats(value), content_hash.to_pylist(), strict=True)
    for row, (bound, row_hash) in enumerate(arguments):
        if row_hash is not None and np.isfinite(bound):
            cells = get_reference(row_hash)
            percents[row] = 100 * (1 - np.searchsorted(cells, bound, "right") / len(cells))
    return to_double_array(percents)


UDFS = [
    Udf(
        "find_ceiling",
        {"wells": format_struct_type(*WellSummaries._fields) + "[]"},
        format_struct_type(*CeilingEvidence._fields),
        "Evidence of clipping in a plate's wells: cells tied at a ceiling, and clustered maxima.",
        _find_ceiling,
    ),
    Udf(
        "position_effects",
        {"wells": format_struct_type(*_POSITION_FIELDS) + "[]"},
        format_struct_type(*_EFFECT_FIELDS),
        "A plate's edge effect and its strongest row or column effect, among comparable wells.",
        _compute_position_effects,
    ),
    Udf(
        "pct_of_reference_above",
        {"value": "DOUBLE", "content_hash": "VARCHAR"},
        "DOUBLE",
        "The percent of the cells of a row of reference_distributions that lie above a value.",
        _compute_pct_of_reference_above,
    ),
]
