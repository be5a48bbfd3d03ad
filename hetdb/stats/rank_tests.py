"""Rank tests: SciPy's two Wilcoxon tests for many groups, and DeLong's test of two ROC areas."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr

from hetdb.stats.groups import Floats, Groups


def compute_rank_sum_p(a: Groups, b: Groups) -> Floats:
    """Return the two-sided p-value of Wilcoxon's rank-sum test for each pair of finite groups.

    It is the normal approximation with corrections for ties and continuity. It is 1 if all values
    tie, and NaN if either group is empty.
    """
    from scipy.stats import mannwhitneyu

    p_values = _apply_test_by_size(
        lambda x, y: mannwhitneyu(x, y, axis=1, method="asymptotic").pvalue, a, b
    )
    return np.where(np.isnan(p_values) & (a.sizes > 0) & (b.sizes > 0), 1.0, p_values)


def compute_signed_rank_p(differences: Groups) -> Floats:
    """Return the two-sided p-value of Wilcoxon's signed-rank test for each finite group.

    It is the normal approximation with a correction for ties, and zeros are dropped. It is 1 if
    all differences are zero, and NaN if the group is empty.
    """
    from scipy.stats import wilcoxon

    values, offsets = differences
    nonzero = Groups(np.where(values == 0, np.nan, values), offsets).drop_nonfinite()
    p_values = _apply_test_by_size(
        lambda x: wilcoxon(x, axis=1, method="asymptotic").pvalue, nonzero
    )
    return np.where((nonzero.sizes == 0) & (differences.sizes > 0), 1.0, p_values)


def _apply_test_by_size(test: Callable[..., Floats], *samples: Groups) -> Floats:
    """Call `test` once for each combination of group sizes, on matrices with a row per group.

    SciPy vectorizes only over samples of equal size: with NaN padding, it loops over the rows.
    The result is NaN where any sample's group is empty.
    """
    sizes = np.column_stack([sample.sizes for sample in samples])
    p_values = np.full(len(sizes), np.nan)
    for group_sizes in np.unique(sizes[sizes.all(axis=1)], axis=0):
        mask = (sizes == group_sizes).all(axis=1)
        matrices = (sample.select_groups(mask).values.reshape(mask.sum(), -1) for sample in samples)
        p_values[mask] = test(*matrices)
    return p_values


def compute_placements(values: Floats, others: Floats) -> Floats:
    """Return for each value the fraction of `others` below it, with ties counting half."""
    sorted_others = np.sort(others)
    below = np.searchsorted(sorted_others, values, "left")
    below_or_equal = np.searchsorted(sorted_others, values, "right")
    return (below + below_or_equal) / (2 * len(others))


class RocComparison(NamedTuple):
    """Two areas under ROC curves, the standard error of their difference, and its p-value."""

    first_area: float
    second_area: float
    standard_error: float
    p_value: float


def run_delong_test(
    is_positive: ArrayLike,
    first_scores: ArrayLike,
    second_scores: ArrayLike,
    clusters: ArrayLike | None = None,
) -> RocComparison:
    """Compare the ROC areas of two scores of the same cases, by DeLong's two-sided test.

    An area is the mean placement of the positive cases among the negative ones, and its variance
    comes from the spread of the cases' placements. Cells of one well are not independent, so with
    `clusters` the placements are summed by cluster first (Obuchowski's extension), and the
    statistic is referred to Student's t. The p-value is NaN with under two clusters of a class.
    """
    positive = np.asarray(is_positive, dtype=bool)
    placement_rows = np.empty((2, len(positive)))
    for row, raw_scores in zip(placement_rows, (first_scores, second_scores), strict=True):
        score = np.asarray(raw_scores, dtype=np.float64)
        row[positive] = compute_placements(score[positive], score[~positive])
        row[~positive] = 1 - compute_placements(score[~positive], score[positive])
    areas = placement_rows[:, positive].mean(axis=1)
    difference = areas[0] - areas[1]
    deviations = placement_rows[0] - placement_rows[1] - difference

    cluster_labels = np.arange(len(positive)) if clusters is None else np.asarray(clusters)
    unique_labels, cluster = np.unique(cluster_labels, return_inverse=True)
    cluster_count, variance, sums = len(unique_labels), 0.0, []
    for class_mask in (positive, ~positive):
        class_cluster_count = np.unique(cluster[class_mask]).size
        if class_cluster_count < 2:
            return RocComparison(areas[0], areas[1], math.nan, math.nan)
        sums.append(
            np.bincount(cluster[class_mask], deviations[class_mask], cluster_count)
            / class_mask.sum()
        )
        variance += class_cluster_count / (class_cluster_count - 1) * (sums[-1] @ sums[-1])
    variance += 2 * cluster_count / (cluster_count - 1) * (sums[0] @ sums[1])
    standard_error = math.sqrt(max(variance, 0))
    if standard_error == 0:
        return RocComparison(areas[0], areas[1], 0.0, float(difference == 0))
    dof = math.inf if clusters is None else max(cluster_count - 2, 1)
    return RocComparison(
        areas[0], areas[1], standard_error, 2 * stdtr(dof, -abs(difference) / standard_error)
    )
