"""Splits a plate's cells into strata by a metric, and summarizes each well in each stratum."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hetdb.stats.groups import Floats, Groups, Integers
from hetdb.stats.jit import compile_kernel
from hetdb.stats.ks import compute_signed_ks

# Each cell's stratum from 1, or 0 if it is in none.
type Strata = NDArray[np.uint8]
type WellIndices = NDArray[np.int32]


def compute_quantiles(values: Floats, probabilities: ArrayLike) -> Floats:
    """Return NumPy's default quantiles of the values that are not NaN; NaN if there are none."""
    is_missing = np.isnan(values)
    valid_values = values[~is_missing] if is_missing.any() else values.copy()
    positions = np.asarray(probabilities, dtype=np.float64) * (len(valid_values) - 1)
    if not len(valid_values):
        return np.full(len(positions), np.nan)
    lower, upper = np.floor(positions).astype(np.int64), np.ceil(positions).astype(np.int64)
    _partition_at_ranks(valid_values, sorted({*lower.tolist(), *upper.tolist()}))
    return valid_values[lower] + (valid_values[upper] - valid_values[lower]) * (positions - lower)


def _partition_at_ranks(values: Floats, ranks: list[int]) -> None:
    """Partition `values` in place at ascending `ranks`; NumPy uses SIMD only for a single rank."""
    if not ranks:
        return
    interior_ranks = [rank for rank in ranks if 0 < rank < len(values) - 1]
    if interior_ranks:
        rank = interior_ranks[len(interior_ranks) // 2]
        values.partition(rank)
    else:
        rank = ranks[0]
        extreme_index = values.argmax() if rank else values.argmin()
        values[rank], values[extreme_index] = values[extreme_index], values[rank]
    _partition_at_ranks(values[:rank], [other_rank for other_rank in ranks if other_rank < rank])
    _partition_at_ranks(
        values[rank + 1 :], [other_rank - rank - 1 for other_rank in ranks if other_rank > rank]
    )


def compute_stratum_edges(values: Floats, stratum_count: int) -> Floats:
    """Return the minimum, the quantiles between `stratum_count` strata, and the maximum."""
    return compute_quantiles(values, np.arange(stratum_count + 1) / stratum_count)


@compile_kernel
def assign_strata(values: Floats, edges: Floats) -> Strata:
    """Return each cell's stratum. Equal values share one, so ties can leave a stratum empty."""
    strata = np.empty(len(values), np.uint8)
    for cell in range(len(values)):
        strata[cell] = values[cell] == values[cell]
    for edge_index in range(1, len(edges) - 1):
        edge = edges[edge_index]
        for cell in range(len(values)):
            strata[cell] += values[cell] > edge
    return strata


class StratumSummary(NamedTuple):
    """Matrices of wells × strata, and each stratum's KS distance between the pooled controls.

    The strata of the first split come first, then those of the second, and so on.
    """

    n_cells: Floats
    mean: Floats
    sd: Floats
    ks_distance: Floats


def summarize_strata(
    values: Floats,
    well_indices: WellIndices,
    splits: Strata,
    stratum_count: int,
    controls: ArrayLike,
    min_cells: int,
) -> StratumSummary:
    """Summarize `values` in strata 1 to `stratum_count` of each row of `splits`; NaN if undefined.

    `well_indices` gives each cell's well. The two rows of `controls` are masks of the negative and
    the positive wells. A control well with fewer than `min_cells` cells in total is not pooled.
    """
    role_masks = np.asarray(controls, dtype=bool)
    n_wells = role_masks.shape[1]
    sums, origins = np.zeros((n_wells, len(splits), stratum_count + 1, 3)), np.full(n_wells, np.nan)
    _accumulate_moments(values, well_indices, splits, origins, sums)
    n_cells, total, sum_squares = (
        sums[:, :, 1:].reshape(n_wells, len(splits) * stratum_count, 3).transpose(2, 0, 1)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        sd = np.sqrt(np.maximum(sum_squares - total**2 / n_cells, 0) / (n_cells - 1))
        mean = origins[:, None] + total / n_cells
    is_usable = sums[:, 0, :, 0].sum(axis=1) >= min_cells
    negative, positive = (
        _pool_by_stratum(
            values, np.flatnonzero(is_pooled.take(well_indices)), splits, stratum_count
        )
        for is_pooled in role_masks & is_usable
    )
    distances = np.abs(compute_signed_ks(positive, negative, np.arange(n_cells.shape[1])))
    return StratumSummary(n_cells, mean, sd, distances)


def _pool_by_stratum(
    values: Floats, cell_indices: Integers, splits: Strata, stratum_count: int
) -> Groups:
    """Return the sorted values of `cell_indices` in each stratum of each split, using one sort."""
    cell_indices = cell_indices[np.argsort(values[cell_indices])]
    cell_indices = cell_indices[~np.isnan(values[cell_indices])]
    selected_splits = np.ascontiguousarray(splits[:, cell_indices])
    return Groups(*_group_by_stratum(values[cell_indices], selected_splits, stratum_count))


@compile_kernel
def _group_by_stratum(
    values: Floats, splits: Strata, stratum_count: int
) -> tuple[Floats, Integers]:
    grouped_values = np.empty(splits.size + 1)
    offsets = np.zeros(len(splits) * stratum_count + 1, np.int64)
    size = 0
    for group in range(len(offsets) - 1):
        split, stratum = splits[group // stratum_count], group % stratum_count + 1
        for cell in range(len(values)):  # Branchless: always write, but advance only on a match.
            grouped_values[size] = values[cell]
            size += split[cell] == stratum
        offsets[group + 1] = size
    return grouped_values, offsets


@compile_kernel
def _accumulate_moments(
    values: Floats, well_indices: WellIndices, splits: Strata, origins: Floats, sums: Floats
) -> None:
    """Add up counts, deviations from each well's first value, and their squares."""
    for cell in range(len(values)):
        value, well = values[cell], np.uint32(well_indices[cell])
        if np.isnan(value):
            continue
        if np.isnan(origins[well]):
            origins[well] = value
        deviation = value - origins[well]
        for split in range(len(splits)):
            stratum = splits[split, cell]
            sums[well, split, stratum, 0] += 1
            sums[well, split, stratum, 1] += deviation
            sums[well, split, stratum, 2] += deviation * deviation
