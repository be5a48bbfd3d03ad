"""Detects clipping (a ceiling on a plate's values) from the stored summaries of its wells."""

from typing import NamedTuple

import numpy as np

from hetdb.stats.groups import Floats

# Fewer ties than this can be chance, or one object counted several times.
MIN_TIED_CELLS = 5
# A well with a smaller fraction at its ceiling has a saturated speck, and is otherwise valid.
MIN_CLIPPED_FRACTION = 0.05
# Values spaced more widely than this many SDs are counts or calls, which tie without clipping.
MAX_RESOLUTION_SDS = 0.1
# The mean excess, in SDs, of a normal sample's k highest values over the next highest. Most other
# distributions have a larger one.
NORMAL_TOP_SPREAD = 0.25
CLUSTER_P_THRESHOLD = 1e-5
# A ceiling more SDs than this above the mean affects too few cells to matter.
MAX_CEILING_SDS = 2.0
TOP_WELL_COUNT = 16


class WellSummaries(NamedTuple):
    """The raw-scale summaries of a plate's usable wells. `is_signal` is 1 or 0."""

    max: Floats
    n_at_max: Floats
    n_cells: Floats
    mean: Floats
    median: Floats
    sd: Floats
    is_signal: Floats


class CeilingEvidence(NamedTuple):
    """The measures of clipping on a plate. Spreads are in SDs of a well's cells.

    `n_piled_wells` counts the wells whose cells tie at their maximum. `n_crowded_wells` counts
    those whose maxima cluster at nearly one value, and `crowd_spread` is that cluster's spread.
    """

    ceiling: float = np.nan
    pct_clipped: float = np.nan
    n_piled_wells: float = np.nan
    n_crowded_wells: float = np.nan
    crowd_spread: float = np.nan
    top_spread: float = np.nan


def find_ceiling(wells: WellSummaries) -> CeilingEvidence:
    """Measure the cells that tie at a ceiling, and the wells whose maxima cluster at one.

    If no well is clipped, `ceiling` is the plate's highest value. For discrete readouts (counts and
    calls), all other fields are NaN.
    """
    if len(wells.max) == 0:
        return CeilingEvidence()
    is_signal = wells.is_signal > 0
    is_selected = is_signal if is_signal.any() else ~is_signal
    plate_max, resolution = float(wells.max.max()), _estimate_resolution(wells)
    # Saturation shrinks the SD of the signal wells, but not of the unsaturated wells.
    sd = max(_compute_upper_median(wells.sd[is_selected]), _compute_upper_median(wells.sd))
    if not resolution <= MAX_RESOLUTION_SDS * max(sd, wells.sd.max() / 4):
        return CeilingEvidence(plate_max)
    tie_counts = _count_ties_at_max(wells, _compute_upper_median(wells.median[is_selected]))
    is_clipped = (tie_counts >= MIN_TIED_CELLS) & (
        tie_counts >= MIN_CLIPPED_FRACTION * wells.n_cells
    )
    pct_clipped = 100 * tie_counts[is_selected].sum() / wells.n_cells[is_selected].sum()
    cluster_size, cluster_spread, top_spread = _find_maxima_cluster(
        wells, sd, resolution, int(is_selected.sum())
    )
    ceiling = _compute_upper_median(wells.max[is_clipped]) if is_clipped.any() else plate_max
    return CeilingEvidence(
        ceiling, pct_clipped, int(is_clipped.sum()), cluster_size, cluster_spread, top_spread
    )


def _compute_upper_median(values: Floats) -> float:
    return float(np.sort(values)[len(values) // 2])


def _estimate_resolution(wells: WellSummaries) -> float:
    """Return the smallest gap among maxima and medians: the readout's resolution, or half of it."""
    gaps = np.diff(np.sort(np.concatenate([wells.max, wells.median])))
    return float(gaps[gaps > 0].min(initial=np.inf))


def _count_ties_at_max(wells: WellSummaries, signal_median: float) -> Floats:
    """Return the number of cells at each well's maximum, or 0 if they do not indicate clipping.

    A dark well's cells can tie at a lower bound instead. After background subtraction, each well
    can have a different ceiling.
    """
    is_plate_max = wells.max == wells.max.max()
    has_plate_ties = is_plate_max & (wells.n_at_max[is_plate_max].sum() >= MIN_TIED_CELLS)
    is_bright = (wells.max >= signal_median) & (wells.max > wells.median.min())
    has_well_ties = is_bright & (wells.n_at_max >= MIN_TIED_CELLS)
    return np.where(has_plate_ties | has_well_ties, wells.n_at_max, 0.0)


def _find_maxima_cluster(
    wells: WellSummaries, sd: float, resolution: float, selected_count: int
) -> tuple[int, float, float]:
    """Return the size and spread of a cluster of well maxima, and the highest maxima's spread.

    In an exponential tail of scale β, the k highest values exceed the next by a sum s that is gamma
    distributed with shape k and scale β, so the probability of so small a sum is at most (s / β)ᵏ /
    k!. The cluster is given by the k with the lowest probability. If that is not significant, the
    size is 0.
    """
    if len(wells.max) < 4 or not sd > 0:
        return 0, np.nan, np.nan
    order = np.lexsort((wells.mean, -wells.max))
    maxima = wells.max[order] - wells.max.max()
    k = np.arange(1, len(maxima))
    sds = np.maximum(sd, np.cumsum(wells.sd[order])[1:] / (k + 1))
    spreads = (np.cumsum(maxima)[:-1] / k - maxima[1:] + resolution) / sds
    log_p_values = k * np.log(k * spreads / NORMAL_TOP_SPREAD) - np.cumsum(np.log(k))
    best_index = 1 + int(log_p_values[1:].argmin())
    cluster = order[: best_index + 2]
    is_cluster = (
        log_p_values[best_index] < np.log(CLUSTER_P_THRESHOLD)
        and _compute_upper_median(wells.max[cluster] - wells.mean[cluster])
        < MAX_CEILING_SDS * sds[best_index]
        # Exact ties are already counted by `_count_ties_at_max`.
        and np.count_nonzero(maxima == 0) < len(cluster) / 2
    )
    top_spread = float(spreads[min(TOP_WELL_COUNT, max(selected_count - 1, 3)) - 1])
    if is_cluster:
        return len(cluster), float(spreads[best_index]), top_spread
    return 0, np.nan, top_spread
