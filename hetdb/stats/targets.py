"""Combines the reagents of each target, such as a gene's siRNAs, by robust rank aggregation.

The method is Kolde and others' (2012), which MAGeCK applies to CRISPR screens. Two changes guard
against off-target effects: a target's best reagent is never evidence alone, and reagents are ranked
against those whose siblings are inactive, which show how common off-target effects are.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from hetdb.stats.groups import BoolArray, Floats, Integers
from hetdb.stats.hits import DIRECTION_SIGNS, HitCriteria, compute_one_sided_p
from hetdb.stats.replicate_tests import MeasureTest, adjust_p_values

MAX_ACTIVE_P_VALUE = 0.01  # One-sided.
# With fewer reagents to rank against, each reagent's own p-value is its rank.
_MIN_NULL_REAGENTS = 20


class TargetCalls(NamedTuple):
    """Each target's result in its more significant direction, and each reagent's activity."""

    sign: Integers
    score: Floats  # The z of the second strongest reagent, or of the only one.
    q: Floats
    active_count: Integers
    is_hit: BoolArray
    is_reagent_active: BoolArray  # In the direction of the reagent's target.


def call_target_hits(
    target: Integers, test: MeasureTest, pct_shift: Floats, criteria: HitCriteria
) -> TargetCalls:
    """Test each target. `target` (indices from 0), `test` and `pct_shift` describe the reagents.

    An untested reagent has a z of NaN, and still counts towards the requirement of two reagents.
    """
    signs = [sign for name, sign in DIRECTION_SIGNS.items() if criteria.direction in (name, "both")]
    is_single = np.bincount(target) == 1
    is_eligible = (test.agreement != 0) & ~(np.abs(pct_shift) < criteria.min_effect)
    results = []
    for sign in signs:
        p_values = compute_one_sided_p(test, sign)
        is_active = is_eligible & (p_values <= MAX_ACTIVE_P_VALUE)
        results.append((*_aggregate_ranks(target, sign * test.z, p_values, is_active), is_active))
    p_values, scores, is_active = map(np.array, zip(*results, strict=True))
    active_counts = np.array([np.bincount(target, flags) for flags in is_active], dtype=int)
    has_enough = active_counts >= np.where(is_single, 1, 2)

    # A direction with enough active reagents takes precedence, then the one with more of them.
    best = np.where(has_enough, p_values - 2, -active_counts / 1e3 + p_values / 1e4).argmin(axis=0)
    best_indices = best, np.arange(len(best))
    p_values = np.where(has_enough, np.minimum(1, len(signs) * p_values), 1)[best_indices]
    p_values[np.bincount(target, np.isfinite(test.z)) == 0] = np.nan
    q_values = np.empty(len(p_values))
    # A single reagent cannot exclude an off-target effect, so it must not loosen the others' limit.
    for family in (is_single, ~is_single):
        q_values[family] = adjust_p_values(p_values[family])
    best_signs = np.array(signs)[best]
    return TargetCalls(
        best_signs,
        best_signs * scores[best_indices],
        q_values,
        active_counts[best_indices],
        q_values <= criteria.fdr,
        is_active[best[target], np.arange(len(target))],
    )


def _aggregate_ranks(
    target: Integers, z: Floats, p_values: Floats, is_active: BoolArray
) -> tuple[Floats, Floats]:
    """Return each target's p-value for high `z`, and its second highest `z` (or its only one).

    Among n uniform ranks, the k-th smallest has a beta distribution. The p-value is the smallest
    of these probabilities for k from 2 to n, with Bonferroni's correction.
    """
    reagent_counts = np.bincount(target)
    is_tested = np.isfinite(z)
    has_active_sibling = np.bincount(target, is_active)[target] > is_active
    null_z = np.sort(z[is_tested & ~has_active_sibling & (reagent_counts[target] > 1)])
    ranks = p_values
    if len(null_z) >= _MIN_NULL_REAGENTS:
        higher_counts = len(null_z) - np.searchsorted(null_z, z, side="right")
        # The fraction, from 0.5 to 1, orders the reagents between two values of `null_z`.
        fractions = 0.5 + 0.5 / (1 + np.fmax(z, 0))
        ranks = np.fmax(p_values, (higher_counts + fractions) / (len(null_z) + 1))

    order = np.lexsort((-z, target))
    order = order[is_tested[order]]
    sorted_target = target[order]
    n = np.bincount(sorted_target)[sorted_target]
    k = 1 + np.arange(len(order)) - np.searchsorted(sorted_target, sorted_target)
    is_single = reagent_counts[sorted_target] == 1
    rank_p_values = np.where(k > 1, (n - 1) * special.betainc(k, n - k + 1, ranks[order]), 1)
    target_p_values, scores = np.ones(len(reagent_counts)), np.full(len(reagent_counts), np.nan)
    np.minimum.at(
        target_p_values, sorted_target, np.where(is_single, p_values[order], rank_p_values)
    )
    is_scored = k == np.minimum(n, 2)
    scores[sorted_target[is_scored]] = z[order[is_scored]]
    return target_p_values, scores
