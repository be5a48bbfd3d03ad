"""QC-KS of a profiling screen's negative controls, for each feature and for groups of features."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hetdb.stats.groups import BoolArray, Floats, Groups
from hetdb.stats.ks import compute_ks_distances
from hetdb.stats.limits import MIN_PLATE_LIMIT, compute_plate_limit
from hetdb.stats.normalization import (
    choose_anchor_percentile,
    choose_normalization_method,
    compute_scale_and_shift,
)

# A reference distribution is stored as this many quantiles, which moves QC-KS by 0.002 at most.
QUANTILE_COUNT = 256
# Normalization corrects no more than this, or it would hide a stain that is only much dimmer.
MAX_SCALE = 2.5
MAX_SHIFT_IN_SDS = 2


class FeatureBaseline(NamedTuple):
    """One feature's normalization, reference distribution and limit of QC-KS."""

    normalization: str
    anchor_percentile: int
    anchor: float
    max_shift: float
    quantiles: Floats
    max_qc_ks: float

    def compute_transform(self, cells: Floats) -> tuple[float, float]:
        """Return the bounded scale and shift of a plate's sorted negative-control `cells`."""
        level = _get_percentile(cells, self.anchor_percentile)
        scale, shift = compute_scale_and_shift(self.normalization, level, np.nan, self.anchor, 0)
        if np.isnan(scale):
            return 1.0, 0.0
        return (
            min(max(scale, 1 / MAX_SCALE), MAX_SCALE),
            min(max(shift, -self.max_shift), self.max_shift),
        )

    def compute_qc_ks(self, wells: Groups) -> Floats:
        """Return the QC-KS of each of a plate's sorted, nonempty negative-control `wells`."""
        scale, shift = self.compute_transform(np.sort(wells.values))
        normalized = Groups(wells.values * scale + shift, wells.offsets)
        return compute_ks_distances(normalized, self.quantiles)


def build_feature_baseline(
    plates: Sequence[Groups], method: str, limit_setting: float | str
) -> FeatureBaseline | None:
    """Return the baseline of the `plates` that agree, or None if they have no varying values.

    Each plate is its sorted, usable negative-control wells. A minority of faulty plates has no
    influence. Of two plates that disagree, the brighter is the reference: failed stains are dim.
    """
    plates = [wells for wells in plates if len(wells.values)]
    if not plates:
        return None
    cells = [np.sort(wells.values) for wells in plates]
    order = np.argsort([_get_percentile(values, 50) for values in cells], kind="stable")
    typical = cells[order[len(order) // 2]]
    if all(values[0] == values[-1] == typical[0] for values in cells):
        return None
    if method in ("auto", "two_point"):  # There is no second control.
        method = choose_normalization_method(typical, _get_percentile(typical, 50))
    percentile = choose_anchor_percentile([typical], method)
    anchor = _get_percentile(typical, percentile)
    max_shift = MAX_SHIFT_IN_SDS * float(typical.std())
    baseline = FeatureBaseline(method, percentile, anchor, max_shift, typical, np.nan)
    samples = [
        _sample_quantiles(values) * scale + shift
        for values in cells
        for scale, shift in [baseline.compute_transform(values)]
    ]
    agreeing = _select_agreeing_plates(samples, order[::-1].tolist())
    pooled = np.sort(np.concatenate([samples[index] for index in agreeing]))
    baseline = baseline._replace(quantiles=_sample_quantiles(pooled))
    distances = [baseline.compute_qc_ks(plates[index]) for index in agreeing]
    return baseline._replace(max_qc_ks=compute_plate_limit(distances, limit_setting))


def _select_agreeing_plates(samples: Sequence[Floats], preference: Sequence[int]) -> list[int]:
    """Return the indices of the `samples` near the central one. `preference` breaks ties."""
    groups = Groups.from_lists(samples)
    distances = np.array([compute_ks_distances(groups, sample) for sample in samples])
    central = min(preference, key=lambda index: round(distances[index].sum(), 9))
    usual_distance = np.sort(distances[central])[(len(samples) - 1) // 2]
    return np.flatnonzero(distances[central] <= max(MIN_PLATE_LIMIT, 3 * usual_distance)).tolist()


def _get_percentile(cells: Floats, percentile: int) -> float:
    return float(cells[len(cells) * percentile // 100])


def _sample_quantiles(cells: Floats) -> Floats:
    """Return evenly spaced order statistics of the sorted `cells`, so that ties stay ties."""
    return cells[(2 * np.arange(QUANTILE_COUNT) + 1) * len(cells) // (2 * QUANTILE_COUNT)]


def find_changed_group(
    is_changed: BoolArray, groups: Mapping[str, Sequence[int]], max_pct_changed: float
) -> str | None:
    """Return the group that best describes the changed features, or None if none has any.

    A group with more than `max_pct_changed` of its features changed precedes all others. Then the
    overlap decides: twice the features that are in both sets, over the sum of the sets' sizes.
    """
    changed_count = int(is_changed.sum())

    def score_group(name: str) -> tuple[bool, float]:
        count, size = int(is_changed[groups[name]].sum()), len(groups[name])
        return 100 * count > max_pct_changed * size, 2 * count / (changed_count + size)

    best_group = max(groups, key=score_group, default=None)
    return best_group if best_group and score_group(best_group)[1] > 0 else None
