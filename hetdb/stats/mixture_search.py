"""Searches for a well's best Gaussian mixtures: multi-start on binned cells, then on all cells.

The cells are standardized and the initial parameters are defined by rank, so a fit is deterministic
and does not depend on the unit of measurement.
"""

import numpy as np

from hetdb.stats.groups import Floats, Integers
from hetdb.stats.jit import compile_simd_kernel
from hetdb.stats.mixture_likelihood import (
    BLOCK_SIZE,
    COUNT,
    MAX_PARAMETERS,
    MEAN,
    VARIANCE,
    WORK_ROWS,
    maximize_likelihood,
)
from hetdb.stats.newton import LOWER, MAX_STEP, POINT, UPPER, VECTOR_COUNT

BIN_COUNT = 64

# An initialization reuses a smaller fit (of 0, 1 or 2 components) and adds a component for each
# quantile range. Its row is: k, the number of components reused, then the bounds of up to 3 ranges.
INITIALIZATIONS = np.array(
    [
        [2, 0, 0.0, 0.5, 0.5, 1.0, 0, 0],
        [2, 0, 0.0, 0.1, 0.1, 1.0, 0, 0],
        [2, 0, 0.0, 0.9, 0.9, 1.0, 0, 0],
        [2, 1, 0.25, 0.75, 0, 0, 0, 0],
        [3, 0, 0.0, 0.33, 0.33, 0.67, 0.67, 1.0],
        [3, 0, 0.0, 0.15, 0.15, 0.6, 0.6, 1.0],
        [3, 0, 0.0, 0.4, 0.4, 0.85, 0.85, 1.0],
        [3, 2, 0.0, 0.02, 0, 0, 0, 0],
        [3, 2, 0.98, 1.0, 0, 0, 0, 0],
        [3, 2, 0.0, 1.0, 0, 0, 0, 0],
    ]
)


@compile_simd_kernel
def _bin_cells(points: Floats, cell_count: int, bins: Floats) -> None:
    """Cut the sorted cells into bins, none with over 1/40 of the cells or 1/22 of the range."""
    bins.fill(0.0)
    max_count = cell_count // 40 + 1
    max_width = (points[MEAN, cell_count - 1] - points[MEAN, 0]) / 22
    start = 0
    for bin_index in range(BIN_COUNT):
        if start == cell_count:
            break
        stop, total, sum_squares = start, 0.0, 0.0
        while stop < min(cell_count, start + max_count):
            offset = points[MEAN, stop] - points[MEAN, start]
            # The tolerance puts equally spaced values in the same bins, whatever their unit.
            if offset > max_width * (1 + 1e-9):
                break
            stop, total, sum_squares = stop + 1, total + offset, sum_squares + offset * offset
        count = stop - start
        bins[MEAN, bin_index] = points[MEAN, start] + total / count
        bins[COUNT, bin_index] = count
        bins[VARIANCE, bin_index] = max(0.0, sum_squares / count - (total / count) ** 2)
        start = stop


@compile_simd_kernel
def _copy_components(source: Floats, target: Floats, k: int) -> None:
    """Copy `k` components in a loop, because Numba takes seconds to compile a slice assignment."""
    for parameter in range(3 * k):
        target[parameter] = source[parameter]


@compile_simd_kernel
def _initialize_parameters(
    initialization: Floats, bins: Floats, cell_count: int, best_fits: Floats, vectors: Floats
) -> None:
    """Write to `vectors[POINT]` the parameters that one row of `INITIALIZATIONS` describes."""
    k, reused_count = int(initialization[0]), int(initialization[1])
    _copy_components(best_fits[reused_count - 1], vectors[POINT], reused_count)
    for component in range(reused_count, k):
        column = 2 + 2 * (component - reused_count)
        low, high = initialization[column] * cell_count, initialization[column + 1] * cell_count
        rank = total = sum_squares = 0.0
        for bin_index in range(BIN_COUNT):
            overlap = max(0.0, min(rank + bins[COUNT, bin_index], high) - max(rank, low))
            total += overlap * bins[MEAN, bin_index]
            sum_squares += overlap * (bins[MEAN, bin_index] ** 2 + bins[VARIANCE, bin_index])
            rank += bins[COUNT, bin_index]
        mean, j = total / (high - low), 3 * component
        variance = max(sum_squares / (high - low) - mean * mean, 1e-300)
        vectors[POINT, j] = np.log((high - low) / cell_count / (1 + reused_count))
        vectors[POINT, j + 1] = mean
        vectors[POINT, j + 2] = max(np.log(variance) / 2 + 0.3, vectors[LOWER, j + 2])


@compile_simd_kernel
def search_mixtures(
    values: Floats,
    offsets: Integers,
    min_sds: Floats,
    max_components: Integers,
    initializations: Floats,
    log_likelihoods: Floats,
    fits: Floats,
) -> None:
    """Fit 2 to `max_components[group]` components to each group of sorted, standardized values.

    No SD is below `min_sds[group]`. The log-likelihood of k components is written to
    `log_likelihoods[group, k - 1]`, and their parameters to `fits[group, k - 1]`.
    """
    max_group_size = 0
    for group in range(len(max_components)):
        max_group_size = max(max_group_size, offsets[group + 1] - offsets[group])
    points, bins = np.empty((3, max_group_size)), np.empty((3, BIN_COUNT))
    vectors, work = np.empty((VECTOR_COUNT, MAX_PARAMETERS)), np.empty((WORK_ROWS, BLOCK_SIZE + 8))
    matrices = np.empty((3, MAX_PARAMETERS + 2, MAX_PARAMETERS))
    for group in range(len(max_components)):
        if max_components[group] < 2:
            continue
        cell_count, best_fits = offsets[group + 1] - offsets[group], fits[group]
        for i in range(cell_count):
            points[MEAN, i] = values[offsets[group] + i]
            points[COUNT, i], points[VARIANCE, i] = 1.0, 0.0
        _bin_cells(points, cell_count, bins)
        for j in range(MAX_PARAMETERS):
            vectors[LOWER, j], vectors[UPPER, j], vectors[MAX_STEP, j] = -np.inf, np.inf, 1.0
        for j in range(0, MAX_PARAMETERS, 3):
            vectors[LOWER, j + 2] = np.log(min_sds[group])
        for k in range(2, max_components[group] + 1):
            best_likelihood = -np.inf
            for row in range(len(initializations)):
                if initializations[row, 0] != k:
                    continue
                _initialize_parameters(initializations[row], bins, cell_count, best_fits, vectors)
                likelihood = maximize_likelihood(
                    bins,
                    np.int64(BIN_COUNT),
                    cell_count,
                    k,
                    3e-3,
                    np.int64(30),
                    0.3,
                    vectors,
                    work,
                    matrices,
                )
                # The tolerance keeps rounding error from deciding between equally good fits.
                if likelihood > best_likelihood + 1e-6:
                    best_likelihood = likelihood
                    _copy_components(vectors[POINT], best_fits[k - 1], k)
            _copy_components(best_fits[k - 1], vectors[POINT], k)
            log_likelihoods[group, k - 1] = maximize_likelihood(
                points,
                cell_count,
                cell_count,
                k,
                1e-12 * cell_count,
                np.int64(300),
                1e-3,
                vectors,
                work,
                matrices,
            )
            _copy_components(vectors[POINT], best_fits[k - 1], k)
