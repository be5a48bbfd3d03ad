"""Statistics of values that are labelled with a group index. NaN values are ignored."""

import numpy as np

from hetdb.stats.groups import Floats, Integers
from hetdb.stats.limits import MAD_TO_SD


def compute_group_medians(values: Floats, group_indices: Integers, group_count: int) -> Floats:
    """Return the median of the `values` with each group index; NaN for an empty group."""
    is_defined = ~np.isnan(values)
    values, group_indices = values[is_defined], group_indices[is_defined]
    sorted_values = np.append(values[argsort_within_groups(values, group_indices)], np.nan)
    sizes = np.bincount(group_indices, minlength=group_count)
    starts = np.cumsum(sizes) - sizes
    medians = (sorted_values[starts + (sizes - 1) // 2] + sorted_values[starts + sizes // 2]) / 2
    return np.where(sizes > 0, medians, np.nan)


def compute_group_robust_sds(values: Floats, group_indices: Integers, group_count: int) -> Floats:
    """Return 1.4826 × the median absolute deviation of each group; NaN for an empty group."""
    medians = compute_group_medians(values, group_indices, group_count)
    deviations = np.abs(values - medians[group_indices])
    return MAD_TO_SD * compute_group_medians(deviations, group_indices, group_count)


def select_group_low_medians(values: Floats, group_indices: Integers, group_count: int) -> Floats:
    """Return each group's value of median magnitude; of two, the one nearer to zero."""
    is_defined = ~np.isnan(values)
    values, group_indices = values[is_defined], group_indices[is_defined]
    sorted_values = np.append(values[argsort_within_groups(np.abs(values), group_indices)], np.nan)
    sizes = np.bincount(group_indices, minlength=group_count)
    return np.where(sizes > 0, sorted_values[np.cumsum(sizes) - sizes + (sizes - 1) // 2], np.nan)


def select_group_quantiles(
    values: Floats, group_indices: Integers, group_count: int, quantile: float
) -> Floats:
    """Return each group's value that is nearest to its `quantile`; NaN for an empty group."""
    is_defined = ~np.isnan(values)
    values, group_indices = values[is_defined], group_indices[is_defined]
    sorted_values = np.append(values[argsort_within_groups(values, group_indices)], np.nan)
    sizes = np.bincount(group_indices, minlength=group_count)
    ranks = np.rint(quantile * (sizes - 1)).astype(np.int64)
    return np.where(sizes > 0, sorted_values[np.cumsum(sizes) - sizes + ranks], np.nan)


def compute_group_means(values: Floats, group_indices: Integers, group_count: int) -> Floats:
    """Return the mean of the `values` with each group index; NaN for an empty group."""
    is_defined = ~np.isnan(values)
    sums = np.bincount(group_indices[is_defined], values[is_defined], group_count)
    sizes = np.bincount(group_indices[is_defined], minlength=group_count)
    return sums / np.where(sizes > 0, sizes, np.nan)


def argsort_within_groups(values: Floats, group_indices: Integers) -> Integers:
    """Return the indices that sort by group, then by value. This is faster than `np.lexsort`."""
    value_order = np.argsort(values)
    sort_keys = group_indices[value_order] * len(values) + np.arange(len(values))
    return value_order[np.sort(sort_keys) % max(len(values), 1)]


def factorize_keys(*keys: np.ndarray) -> tuple[Integers, int]:
    """Return each row's index among the sorted distinct combinations of `keys`, and their count."""
    indices, count = np.zeros(len(keys[0]), np.int64), 0
    for key in keys:
        distinct_keys, key_indices = np.unique(key, return_inverse=True)
        if count:
            combined = indices * len(distinct_keys) + key_indices
            distinct_keys, key_indices = np.unique(combined, return_inverse=True)
        indices, count = key_indices, len(distinct_keys)
    return indices, count


def number_within_groups(group_indices: Integers) -> Integers:
    """Return, for each element, the number of earlier elements with the same group index."""
    order = np.argsort(group_indices, kind="stable")
    numbers = np.empty(len(order), np.int64)
    numbers[order] = np.arange(len(order)) - np.searchsorted(
        group_indices[order], group_indices[order]
    )
    return numbers
