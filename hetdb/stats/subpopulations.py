"""Selects each well's mixture model, and derives its populations, cut-offs and finding."""

from typing import Literal, NamedTuple

import numpy as np

from hetdb.stats.groups import BoolArray, Floats, Groups, Integers
from hetdb.stats.mixtures import MIN_CELLS_PER_COMPONENT, MixtureFits, fit_mixtures
from hetdb.stats.single_population import detect_piles, detect_single_populations

SelectionRule = Literal["bic", "aic", "aic_margin"]

AIC_MARGIN = 20
MIN_ASHMAN_D = 2
# A dip of under a third can be an artefact of fitting normal components to a slope or a plateau.
_MAX_VALLEY_RATIO = 2 / 3
FINDING_LABELS = (
    "distinct",
    "shoulder",
    "too few cells",
    "too few values",
    "pile at a bound",
    "skewed",
    "overlapping",
    "outliers",
    "one population",
)

# The pairs of components that are compared: the two adjacent pairs, then the outer two.
_LOWER, _UPPER = [0, 1, 0], [1, 2, 2]


class Subpopulations(NamedTuple):
    """Each group's selected model. If no model could be fitted, `k` is 0 and the floats are NaN.

    Two-dimensional arrays have a column for each component; `ashman_d` and `cutoffs` compare a
    component with the next. `cutoff` separates the two largest distinct populations, and
    `has_valley` distinguishes separate peaks from a peak with a shoulder. `is_skewed` marks
    components that lie far enough apart for a cut-off, but only describe one population's shape.
    """

    normal: MixtureFits
    log_normal: MixtureFits | None
    k: Integers
    k_aic: Integers
    is_log_normal: BoolArray
    weight: Floats
    location: Floats
    scale: Floats
    mean: Floats
    sd: Floats
    ashman_d: Floats
    cutoffs: Floats
    cutoff: Floats
    has_valley: BoolArray
    is_skewed: BoolArray
    has_pile: BoolArray
    n_populations: Integers
    wh_index: Floats

    def classify_groups(self, min_cells: float | Floats) -> Integers:
        """Return each group's index in `FINDING_LABELS`; under `min_cells` is "too few cells"."""
        cell_counts = self.normal.n_cells
        large_component_count = _has_enough_cells(self.weight, cell_counts).sum(axis=1)
        conditions = [
            self.has_valley,
            self.n_populations > 1,
            cell_counts < min_cells,
            np.isnan(self.normal.log_likelihood[:, 1]),
            self.has_pile,
            self.is_skewed,
            large_component_count > 1,
            self.k > 1,
        ]
        return np.select(conditions, range(len(conditions)), len(conditions))


def find_subpopulations(groups: Groups, rule: SelectionRule = "bic") -> Subpopulations:
    """Fit and select a mixture for each group, as returned by `Groups.to_sorted`.

    With `rule` "bic", the lowest BIC is selected among normal and log-normal mixtures, which get
    a cut-off only if no single skewed population has a lower BIC. The paper's rules use only normal
    mixtures: "aic" selects the lowest AIC, and with "aic_margin" a larger mixture must lower the
    AIC by more than 20.
    """
    normal = fit_mixtures(groups)
    log_normal = fit_mixtures(groups, log_normal=True) if rule == "bic" else None
    k, is_log = select_mixture_model(normal, log_normal, rule)

    rows, log_fits = np.arange(len(k)), log_normal or normal
    weight, location, scale = (
        np.where(is_log[:, None], log_parameter[rows, k - 1], normal_parameter[rows, k - 1])
        for normal_parameter, log_parameter in zip(normal[2:], log_fits[2:], strict=True)
    )
    mean, sd = compute_component_moments(location, scale, is_log[:, None])
    separation, pair_cutoffs, is_distinct, has_valley = _compare_component_pairs(
        weight, location, scale, normal.n_cells
    )
    is_candidate = is_distinct.any(axis=1) & (rule == "bic")
    is_skewed = detect_single_populations(
        groups,
        is_candidate,
        (has_valley & is_distinct).any(axis=1),
        is_log,
        weight,
        location,
        scale,
    )
    is_distinct[is_skewed], pair_cutoffs[is_skewed] = False, np.nan
    cutoff_density = _evaluate_density(pair_cutoffs[..., None], weight, location, scale)[..., 0]
    main_pair = _select_main_pair(
        weight, normal.n_cells, is_distinct, has_valley & np.isfinite(pair_cutoffs), cutoff_density
    )
    pair_cutoffs[is_log] = np.exp(pair_cutoffs[is_log])
    nan_column = np.full((len(k), 1), np.nan)
    return Subpopulations(
        normal,
        log_normal,
        k,
        select_mixture_model(normal, None, "aic")[0],
        is_log,
        weight,
        location,
        scale,
        mean,
        sd,
        ashman_d=np.hstack([separation[:, :2], nan_column]),
        cutoffs=np.hstack([pair_cutoffs[:, :2], nan_column]),
        cutoff=np.where(is_distinct.any(axis=1), pair_cutoffs[rows, main_pair], np.nan),
        has_valley=(has_valley & is_distinct).sum(axis=1) > 0,
        is_skewed=is_skewed,
        has_pile=detect_piles(groups),
        n_populations=(k > 0).astype(np.int64)
        + is_distinct.any(axis=1)
        + is_distinct[:, :2].all(axis=1),
        wh_index=np.where(
            k > 0, compute_wh_index(weight, mean, sd, _compute_group_medians(groups)), np.nan
        ),
    )


def select_mixture_model(
    normal: MixtureFits, log_normal: MixtureFits | None, rule: SelectionRule
) -> tuple[Integers, BoolArray]:
    """Return each group's number of components (0 if none fits), and whether it is log-normal."""
    if rule == "bic":
        scores = np.stack([normal.bic, (log_normal or normal).bic], axis=2)
    else:
        scores = normal.aic[:, :, None]
    margin = AIC_MARGIN if rule == "aic_margin" else 0
    k, is_log = np.zeros(len(scores), np.int64), np.zeros(len(scores), np.bool_)
    best_scores = np.full(len(scores), np.inf)
    for k_index, family in np.ndindex(scores.shape[1:]):
        is_better = scores[:, k_index, family] < best_scores - margin
        best_scores[is_better] = scores[is_better, k_index, family]
        k[is_better], is_log[is_better] = k_index + 1, family == 1
    return k, is_log


def compute_component_moments(
    location: Floats, scale: Floats, is_log: BoolArray
) -> tuple[Floats, Floats]:
    """Return components' means and SDs on the scale of the values."""
    with np.errstate(over="ignore", invalid="ignore"):
        mean = np.exp(location + scale**2 / 2)
        sd = mean * np.sqrt(np.expm1(scale**2))
    return np.where(is_log, mean, location), np.where(is_log, sd, scale)


def compute_ashman_d(mean_a: Floats, sd_a: Floats, mean_b: Floats, sd_b: Floats) -> Floats:
    """Return √2 |μa - μb| / √(σa² + σb²); above 2, two normal populations are well separated."""
    return np.sqrt(2) * np.abs(mean_a - mean_b) / np.hypot(sd_a, sd_b)


def compute_cutoff(mean_a: Floats, sd_a: Floats, mean_b: Floats, sd_b: Floats) -> Floats:
    """Return the value that lies equally many SDs from both means."""
    return mean_a + (mean_b - mean_a) * (sd_a / (sd_a + sd_b))


def compute_wh_index(weight: Floats, mean: Floats, sd: Floats, median: Floats) -> Floats:
    """Return the weighted heterogeneity index, Σ (1 - p ln(p + 1)) (σ + |μ - median|)."""
    terms = (1 - weight * np.log1p(weight)) * (sd + np.abs(mean - median[:, None]))
    return np.nansum(terms, axis=1)


def _compare_component_pairs(
    weight: Floats, location: Floats, scale: Floats, cell_counts: Integers
) -> tuple[Floats, Floats, BoolArray, BoolArray]:
    """Return each pair's Ashman's D, cut-off, whether it is distinct, and whether it has a valley.

    A component of under five cells is debris, not a population. The outer two of three components
    are distinct only with a valley between them, because a long tail is also fitted by three with
    the outer two far apart. If there are separate peaks, a shoulder on one of them is not distinct.
    """
    pair = location[:, _LOWER], scale[:, _LOWER], location[:, _UPPER], scale[:, _UPPER]
    separation = compute_ashman_d(*pair)
    pair_cutoffs = np.where(separation >= MIN_ASHMAN_D, compute_cutoff(*pair), np.nan)
    is_large = _has_enough_cells(weight, cell_counts)
    is_distinct = (separation >= MIN_ASHMAN_D) & is_large[:, _LOWER] & is_large[:, _UPPER]
    has_valley = _detect_valleys(weight, location, scale)
    has_adjacent_peaks = (is_distinct & has_valley)[:, :2].any(axis=1)
    is_distinct[:, 2] &= (has_valley[:, 2] | ~is_large[:, 1]) & ~has_adjacent_peaks
    is_distinct &= has_valley | ~(is_distinct & has_valley).any(axis=1, keepdims=True)
    return separation, pair_cutoffs, is_distinct, has_valley


def _select_main_pair(
    weight: Floats,
    cell_counts: Integers,
    is_distinct: BoolArray,
    has_valley: BoolArray,
    cutoff_density: Floats,
) -> Integers:
    """Return the index of each group's distinct pair with the largest product of weights.

    If three components form two peaks, the middle one can be a broad base under both, with a
    cut-off inside a peak. The outer pair is then selected, if its `cutoff_density` is lower.
    """
    pair = np.where(is_distinct, weight[:, _LOWER] * weight[:, _UPPER], 0).argmax(axis=1)
    rows = np.arange(len(pair))
    has_two_peaks = (is_distinct.sum(axis=1) == 1) & has_valley[rows, pair] & has_valley[:, 2]
    has_outer_pair = _has_enough_cells(weight, cell_counts)[:, ::2].all(axis=1)
    return np.where(
        has_two_peaks & has_outer_pair & (cutoff_density[:, 2] < cutoff_density[rows, pair]),
        2,
        pair,
    )


def _has_enough_cells(weight: Floats, cell_counts: Integers) -> BoolArray:
    return np.round(weight * cell_counts[:, None]) >= MIN_CELLS_PER_COMPONENT


def _detect_valleys(weight: Floats, location: Floats, scale: Floats) -> BoolArray:
    """Return whether the mixture's density dips, and rises again, between each pair's means."""
    low, high = location[:, _LOWER, None], location[:, _UPPER, None]
    density = _evaluate_density(low + (high - low) * np.linspace(0, 1, 17), weight, location, scale)
    left_max = np.maximum.accumulate(density, axis=2)
    right_max = np.maximum.accumulate(density[..., ::-1], axis=2)[..., ::-1]
    return (
        np.count_nonzero(density < _MAX_VALLEY_RATIO * np.minimum(left_max, right_max), axis=2) > 0
    )


def _evaluate_density(points: Floats, weight: Floats, location: Floats, scale: Floats) -> Floats:
    """Return each group's mixture density, up to a constant factor, at each pair's `points`."""
    density = np.zeros_like(points)
    for component in range(weight.shape[1]):
        proportion, mean, sd = (
            parameter[:, component, None, None] for parameter in (weight, location, scale)
        )
        density += np.nan_to_num(proportion / sd * np.exp(-(((points - mean) / sd) ** 2) / 2))
    return density


def _compute_group_medians(groups: Groups) -> Floats:
    starts, sizes = groups.offsets[:-1][groups.sizes > 0], groups.sizes[groups.sizes > 0]
    medians = np.full(len(groups.sizes), np.nan)
    middle_values = groups.values[starts + (sizes - 1) // 2], groups.values[starts + sizes // 2]
    medians[groups.sizes > 0] = middle_values[0] / 2 + middle_values[1] / 2
    return medians
