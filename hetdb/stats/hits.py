"""Calls hits among replicate groups, by a shift of the mean or by a change of shape.

The statistical unit is the well, never the cell: each measure of a well is compared with that
measure's variation between baseline wells. Replicates are then averaged, and the p-values are
adjusted to false discovery rates by Benjamini and Hochberg's method.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hetdb.stats.baselines import Deviations, ReadoutWells
from hetdb.stats.groups import BoolArray, Floats, Integers
from hetdb.stats.median_polish import compute_robust_sd
from hetdb.stats.replicate_tests import MeasureTest, adjust_p_values, run_welch_test
from hetdb.stats.well_measures import ReadoutMeasures

# The labels for a decrease and an increase of the mean, then of each measure of shape.
CHANGE_LABELS = (
    ("lower mean", "higher mean"),
    ("narrower", "wider"),
    ("more low cells", "more high cells"),
    ("flatter or two-peaked", "heavier tails"),
)
DIRECTION_SIGNS = {"down": -1, "up": 1}


class HitCriteria(NamedTuple):
    """What a hit must meet. `min_effect` is in percent of the baseline's mean."""

    fdr: float = 0.05
    direction: str = "both"
    min_effect: float = 0.0

    @property
    def allows_shape_hits(self) -> bool:
        """Whether no change of the mean is required."""
        return self.direction == "both" and not self.min_effect


@dataclass(frozen=True)
class HitCalls:
    """The test results and hit calls, with an array element for each replicate group."""

    tests: list[MeasureTest]  # In the order of `CHANGE_LABELS`; only the first without shape tests.
    mean_deviations: Deviations  # An array element for each well.
    pct_shift: Floats
    mean_q: Floats
    shape_q: Floats
    is_mean_hit: BoolArray
    is_shape_hit: BoolArray  # False for every mean hit.
    is_discordant: BoolArray  # Significant, but not a hit, because its replicates disagree.
    is_shifted: BoolArray  # The mean differs significantly, whatever the other criteria.
    strongest_shape: Integers  # An index of `tests`.

    def select_test_values(
        self, get_values: Callable[[MeasureTest], Floats], test_indices: Integers
    ) -> Floats:
        """Return, for each group, its element of `get_values(tests[test_indices[group]])`."""
        return np.choose(test_indices, [get_values(test) for test in self.tests])


def call_hits(readout: ReadoutMeasures, baseline: str, criteria: HitCriteria) -> HitCalls:
    """Test every replicate group against `baseline`, which is "negative" or "samples".

    A test on which the replicates disagree, or that fails `criteria`, gets a p-value of 1.
    """
    wells, deviations = readout.wells, readout.compute_deviations(baseline)
    tests = [run_welch_test(wells, column, baseline == "samples") for column in deviations]
    mean_test, pct_shift = tests[0], compute_pct_shift(wells, deviations[0])
    mean_p = mean_test.p
    if criteria.direction != "both":
        mean_p = compute_one_sided_p(mean_test, DIRECTION_SIGNS[criteria.direction])
    is_rejected = (mean_test.agreement == 0) | (np.abs(pct_shift) < criteria.min_effect)
    mean_q = adjust_p_values(np.where(is_rejected & np.isfinite(mean_p), 1, mean_p))
    is_mean_hit = mean_q <= criteria.fdr
    is_shifted = is_mean_hit | (adjust_p_values(mean_test.p) <= criteria.fdr)

    shape_q, unchecked_shape_q = np.full((2, len(mean_q)), np.nan)
    strongest_shape = np.zeros(len(mean_q), dtype=int)
    if shape_tests := tests[1:]:
        p_values = np.array([test.p for test in shape_tests])
        is_concordant = np.array([test.agreement != 0 for test in shape_tests])
        shape_q = _adjust_shape_p_values(np.where(is_concordant, p_values, 1), is_shifted)
        unchecked_shape_q = _adjust_shape_p_values(p_values, is_shifted)
        is_eligible = is_concordant | (shape_q > criteria.fdr)
        abs_z = np.nan_to_num(np.abs([test.z for test in shape_tests]))
        strongest_shape = 1 + (abs_z * is_eligible).argmax(axis=0)
    is_shape_hit = ~is_shifted & (shape_q <= criteria.fdr) & criteria.allows_shape_hits
    is_discordant = np.where(
        is_shifted,
        mean_test.agreement == 0,
        (unchecked_shape_q <= criteria.fdr)
        & (np.choose(strongest_shape, [test.agreement for test in tests]) == 0),
    )
    return HitCalls(
        *(tests, deviations[0], pct_shift, mean_q, shape_q),
        *(is_mean_hit, is_shape_hit, is_discordant, is_shifted, strongest_shape),
    )


def compute_one_sided_p(test: MeasureTest, sign: int) -> Floats:
    """Return the p-values of `test` for a change in the direction `sign`, which is 1 or −1."""
    return np.where(test.z * sign > 0, test.p / 2, 1 - test.p / 2)


@np.errstate(divide="ignore", invalid="ignore")
def compute_pct_shift(wells: ReadoutWells, deviations: Deviations) -> Floats:
    """Return each group's mean residual, in percent of the magnitude of the baseline's level."""
    indices = wells.sort_by_group(np.isfinite(deviations.z))
    residual, level = (
        np.bincount(wells.group[indices], values[indices], wells.group_count)
        for values in (deviations.residual, deviations.level)
    )
    return 100 * residual / np.abs(level)


@np.errstate(divide="ignore", invalid="ignore")
def measure_cell_loss(
    wells: ReadoutWells, cell_counts: Floats, is_baseline: BoolArray
) -> tuple[Floats, BoolArray]:
    """Return each group's cell count in percent of the baseline wells', and whether it lost cells.

    A loss is at least half of the cells, or a quarter if that is three standard errors or more.
    """
    ratios = cell_counts / wells.compute_medians(cell_counts, is_baseline)
    indices = wells.sort_by_group(np.isfinite(ratios))
    group = wells.group[indices]
    well_counts = np.bincount(group, minlength=wells.group_count)
    mean_ratios = np.bincount(group, ratios[indices], wells.group_count) / well_counts
    log_sd = compute_robust_sd(np.log(ratios[is_baseline & (ratios > 0)]))
    is_significant = np.log(mean_ratios) * np.sqrt(well_counts) <= -3 * log_sd
    return 100 * mean_ratios, (mean_ratios <= 0.5) | ((mean_ratios <= 0.75) & is_significant)


def _adjust_shape_p_values(p_values: Floats, is_shifted: BoolArray) -> Floats:
    """Combine the rows of `p_values` by Bonferroni's correction, and adjust the results.

    Groups with a shifted mean are adjusted separately: nearly all of them also change shape, which
    would loosen the threshold of the shape-only hits.
    """
    combined = np.minimum(1, np.fmin.reduce(p_values) * np.isfinite(p_values).sum(axis=0))
    q_values = np.empty(len(combined))
    for family in (is_shifted, ~is_shifted):
        q_values[family] = adjust_p_values(combined[family])
    return q_values
