"""Edge, row and column effects, estimated among wells that are expected to be equal.

A plate map puts compounds in rows and doses in columns, so a well is compared only within its
comparison set: wells of one plate that differ only in position. A "line" is a row, a column or the
edge. All plates are computed in one pass.
"""

from typing import NamedTuple

import numpy as np

from hetdb.stats.group_statistics import compute_group_medians
from hetdb.stats.groups import BoolArray, Floats, Integers
from hetdb.stats.limits import MAD_TO_SD

# The threshold is high because a screen has hundreds of plates, each with about forty lines.
Z_THRESHOLD = 4.5
# Residuals are clipped to this many SDs, so that a few hits do not make their line significant.
CLIP_SDS = 3.0
# The minimum Σ (x − x̄)², which is about the number of a line's wells that have a comparison.
MIN_WEIGHT = 3.0
MIN_SET_SIZE = 3


class PositionedWells(NamedTuple):
    """Wells, sorted by plate. Plates and sets are numbered from 0, rows and columns from 1."""

    plate: Integers
    set_index: Integers
    row: Integers
    column: Integers
    mean: Floats
    sd: Floats


class PositionEffects(NamedTuple):
    """Each plate's most significant line, its percent difference, and the noise limit for that."""

    line: Floats
    effect: Floats
    noise: Floats


def compute_position_effects(
    wells: PositionedWells, is_edge: Integers, plate_count: int
) -> tuple[PositionEffects, PositionEffects]:
    """Return the effect of the edge, and of one row (a positive line) or column (a negative one).

    An effect is the slope Σ (x − x̄)(r − r̄) / Σ (x − x̄)² of the clipped residuals r on the line's
    indicator x, with means taken in each set. Clipping underestimates a large effect, so a
    significant effect is estimated again from medians.
    """
    set_sizes = np.bincount(wells.set_index)
    set_medians = compute_group_medians(wells.mean, wells.set_index, len(set_sizes))
    # Near zero, a percentage of the mean is meaningless, so the cells' SD is the scale there.
    scales = np.maximum(np.abs(set_medians), np.bincount(wells.set_index, wells.sd) / set_sizes)
    scales[scales == 0] = np.inf
    residuals = (wells.mean - set_medians[wells.set_index]) / scales[wells.set_index]
    is_nonzero = residuals != 0  # A set's median well carries no information on the noise.
    mads = compute_group_medians(
        np.abs(residuals[is_nonzero]), wells.plate[is_nonzero], plate_count
    )
    clip_limit = np.nan_to_num(CLIP_SDS * MAD_TO_SD * mads)[wells.plate]
    clipped = np.clip(residuals, -clip_limit, clip_limit)
    clipped -= (np.bincount(wells.set_index, clipped) / set_sizes)[wells.set_index]
    dof = np.bincount(wells.plate, 1 - 1 / set_sizes[wells.set_index], plate_count)
    sds = np.sqrt(np.bincount(wells.plate, clipped**2, plate_count) / np.maximum(dof, 1))
    edge_effects = _find_strongest_effects(wells, (is_edge,), clipped, sds)
    return edge_effects, _find_strongest_effects(wells, (wells.row, -wells.column), clipped, sds)


def assign_comparison_sets(group: Integers, treatment: Integers, pool: Integers) -> Integers:
    """Return the key of each well's comparison set, or −1. Input keys must differ between plates.

    A replicate `group` of three or more wells is a set. Other wells are grouped by `pool`, unless
    their `treatment` has three or more wells, as in a dose series: its potency would be mistaken
    for a row effect.
    """
    is_pooled = (treatment < 0) | (_count_occurrences(treatment) < MIN_SET_SIZE)
    is_replicated = (group >= 0) & (_count_occurrences(group) >= MIN_SET_SIZE)
    keys = np.where(is_replicated, group, np.where(is_pooled, pool, -1))
    return np.where(_count_occurrences(keys) >= MIN_SET_SIZE, keys, -1)


def is_outermost(lines: Integers | Floats, plate: Integers, plate_count: int) -> BoolArray:
    """Return whether each well's row or column, in `lines`, is the first or last on its plate."""
    lines = lines.astype(np.float64)
    minima, maxima = np.full(plate_count, np.inf), np.zeros(plate_count)
    np.minimum.at(minima, plate, lines)
    np.maximum.at(maxima, plate, lines)
    return (lines == minima[plate]) | (lines == maxima[plate])


def _count_occurrences(keys: Integers) -> Integers:
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[inverse]


def _find_strongest_effects(
    wells: PositionedWells, groupings: tuple[Integers, ...], clipped: Floats, sds: Floats
) -> PositionEffects:
    """Return the effect of each plate's most significant line. In `groupings`, 0 means no line."""
    max_line = max(int(np.abs(lines).max(initial=0)) for lines in groupings)
    width, plate_count = 2 * max_line + 1, len(sds)
    set_sizes = np.bincount(wells.set_index)
    plate_by_set = np.zeros(len(set_sizes), np.int64)
    plate_by_set[wells.set_index] = wells.plate
    sums, weights = np.zeros((2, plate_count * width))
    for lines in groupings:
        sums += np.bincount(wells.plate * width + lines + max_line, clipped, len(sums))
        pairs, counts = np.unique(wells.set_index * width + lines + max_line, return_counts=True)
        sets, line_indices = np.divmod(pairs, width)
        sum_squares = counts * (1 - counts / set_sizes[sets])
        weights += np.bincount(plate_by_set[sets] * width + line_indices, sum_squares, len(sums))
    weights[max_line::width] = 0
    weights = np.where(weights >= MIN_WEIGHT, weights, np.nan)
    best_lines = np.nan_to_num(sums**2 / weights, nan=-1).reshape(plate_count, width).argmax(axis=1)
    flat_indices = np.arange(plate_count) * width + best_lines
    effects = sums[flat_indices] / weights[flat_indices]
    noise = Z_THRESHOLD * sds / np.sqrt(weights[flat_indices])
    for plate in np.flatnonzero(np.abs(effects) > noise):
        start, stop = np.searchsorted(wells.plate, [plate, plate + 1])
        is_in_line = np.any(
            [lines[start:stop] == best_lines[plate] - max_line for lines in groupings], axis=0
        )
        plate_wells = PositionedWells._make(column[start:stop] for column in wells)
        effects[plate] = _compute_median_effect(plate_wells, is_in_line)
    return PositionEffects(
        np.where(np.isnan(effects), np.nan, best_lines - max_line), 100 * effects, 100 * noise
    )


def _compute_median_effect(wells: PositionedWells, is_in_line: np.ndarray) -> float:
    """Return the median relative difference of a line's wells from the rest of their sets."""
    unique_sets, sets = np.unique(wells.set_index, return_inverse=True)
    other_medians = compute_group_medians(
        wells.mean[~is_in_line], sets[~is_in_line], len(unique_sets)
    )
    sds = np.bincount(sets, wells.sd) / np.bincount(sets)
    scales = np.maximum(np.abs(other_medians), sds)
    scales[scales == 0] = np.nan
    differences = ((wells.mean - other_medians[sets]) / scales[sets])[is_in_line]
    differences = differences[np.isfinite(differences)]
    return float(np.median(differences)) if len(differences) else np.nan
