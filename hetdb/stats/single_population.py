"""Tests whether one skewed, discrete or clipped population explains a well as well as a mixture.

The single population is normal after a monotone transform: a power or logarithm of the distance
from a bound on either side (which includes the shifted log-normal), or Johnson's asinh. Both models
are compared by the likelihood of the same histogram. Its edges never separate tied values and its
outer bins are unbounded, so counts and values clipped at a bound need no models of their own.
"""

import numpy as np
from scipy import special

from hetdb.stats.groups import BoolArray, Floats, Groups
from hetdb.stats.mixtures import MIN_CELLS_PER_COMPONENT

# Location, scale, and the two parameters of the transform.
_PARAMETER_COUNT = 4
# The log-likelihood per cell that is allowed for the transforms' being only approximate.
_MISFIT_PER_CELL = 0.001
_EDGE_QUANTILES = special.ndtr(np.linspace(-2.6, 2.6, 21))
_GAP_FRACTIONS = np.linspace(0.15, 0.85, 7)
# The following distances are in units of half the central 68% of the cells.
_BOUND_DISTANCES = np.array([0.003, 0.02, 0.06, 0.15, 0.3, 0.6, 1.2, 2.5, 6.0])
_POWERS = np.array([0.001, 0.2, 0.35, 0.55])
_ASINH_CENTRES = np.array([-2.0, -1.4, -1.0, -0.6, -0.3, 0.0, 0.3, 0.6, 1.0, 1.4, 2.0])
_ASINH_WIDTHS = np.array([0.4, 0.7, 1.2, 2.2])
_SCORED_TRANSFORM_COUNT = 12
_BATCH_GROUP_COUNT = 64

MIN_PILE_FRACTION = 0.02
# A pile has at least this many times the cells of the adjacent value.
MIN_PILE_RATIO = 4


def detect_single_populations(
    groups: Groups,
    is_candidate: BoolArray,
    has_valley: BoolArray,
    is_log: BoolArray,
    weight: Floats,
    location: Floats,
    scale: Floats,
) -> BoolArray:
    """Return which candidates have a lower BIC as one population than as their fitted mixture.

    `groups` is sorted. `weight`, `location` and `scale` have a column for each component. A mixture
    without a valley is charged half a parameter more, because chance makes shoulders more often.
    """
    is_single = np.zeros(len(is_candidate), np.bool_)
    candidates = np.flatnonzero(is_candidate)
    for start in range(0, len(candidates), _BATCH_GROUP_COUNT):
        batch = candidates[start : start + _BATCH_GROUP_COUNT]
        lowest, highest = location[batch, :1], np.nanmax(location[batch], axis=1, keepdims=True)
        gap_edges = lowest + (highest - lowest) * _GAP_FRACTIONS
        gap_edges[is_log[batch]] = np.exp(gap_edges[is_log[batch]])
        histograms = [
            _build_histogram(groups.values[groups.offsets[group] : groups.offsets[group + 1]], row)
            for group, row in zip(batch, gap_edges, strict=True)
        ]
        edges, standard_edges, cdf = (np.array(rows) for rows in zip(*histograms, strict=True))
        edges[is_log[batch]] = np.log(edges[is_log[batch]])
        z_scores = (edges[:, None] - location[batch, :, None]) / scale[batch, :, None]
        mixture_cdf = np.nansum(weight[batch, :, None] * special.ndtr(z_scores), axis=1)
        gain_per_cell = _compute_mean_log_likelihood(cdf, mixture_cdf) - _fit_single_population(
            standard_edges, cdf
        )
        cell_counts = groups.sizes[batch]
        extra_parameters = 3 * np.isfinite(weight[batch]).sum(axis=1) - 1 - _PARAMETER_COUNT
        penalty = (extra_parameters + ~has_valley[batch] / 2) * np.log(cell_counts) / 2
        is_single[batch] = cell_counts * (gain_per_cell - _MISFIT_PER_CELL) < penalty
    return is_single


def detect_piles(groups: Groups) -> BoolArray:
    """Return which sorted groups have a pile of tied cells at their minimum or maximum."""
    has_pile = np.zeros(len(groups.sizes), np.bool_)
    min_counts = np.maximum(MIN_CELLS_PER_COMPONENT, np.ceil(MIN_PILE_FRACTION * groups.sizes))
    large = np.flatnonzero(groups.sizes > min_counts)
    reach = min_counts[large].astype(np.int64) - 1
    first, last = groups.offsets[large], groups.offsets[large + 1] - 1
    has_ties = (groups.values[first] == groups.values[first + reach]) | (
        groups.values[last] == groups.values[last - reach]
    )
    for group in large[has_ties]:
        values = groups.values[groups.offsets[group] : groups.offsets[group + 1]]
        counts = np.unique_counts(values).counts
        has_pile[group] = len(counts) > 1 and any(
            bound >= max(min_counts[group], MIN_PILE_RATIO * adjacent)
            for bound, adjacent in (counts[:2], counts[:-3:-1])
        )
    return has_pile


def _build_histogram(values: Floats, gap_edges: Floats) -> tuple[Floats, Floats, Floats]:
    """Return ascending bin edges, the same standardized, and the fraction of `values` below each.

    The edges lie midway between quantiles and the next value, and at `gap_edges`. All are moved to
    at least half the values' resolution from any value. Edges may repeat.
    """
    gaps = np.diff(values)
    half_step = gaps[gaps > 1e-12 * np.abs(values[1:])].min() / 2
    quantiles = values[(_EDGE_QUANTILES * len(values)).astype(np.int64)]
    next_values = values[np.searchsorted(values, quantiles, "right").clip(max=len(values) - 1)]
    edges = np.sort(np.concatenate([quantiles / 2 + next_values / 2, gap_edges]))
    ranks = np.searchsorted(values, edges + half_step / 2)
    ranks = ranks.clip(
        np.searchsorted(values, values[0], "right"), np.searchsorted(values, values[-1])
    )
    edges = np.sort(edges.clip(values[ranks - 1] + half_step, values[ranks] - half_step))
    low, centre, high = quantiles[[6, 10, 14]]
    unit = (high - low) / 2 if high > low else (values[-1] - values[0]) / 8
    return edges, (edges - centre) / unit, ranks / len(values)


def _fit_single_population(edges: Floats, cdf: Floats) -> Floats:
    """Return each histogram's mean log-likelihood under the best transform.

    The location and scale are a regression of the probits of `cdf` on the transformed `edges`,
    weighted by the probits' inverse variances. Only the best regressions' likelihoods are computed.
    """
    transformed = _transform_edges(edges)
    probits = special.ndtri(cdf)[:, None]
    weights = np.exp(-(probits**2)) / (cdf * (1 - cdf))[:, None]
    weights /= weights.sum(axis=2, keepdims=True)
    transformed -= np.vecdot(weights, transformed)[..., None]
    covariance = np.vecdot(weights * probits, transformed)
    slope = covariance / np.vecdot(weights, transformed**2)
    best = np.argsort(-slope * covariance, kind="stable")[:, :_SCORED_TRANSFORM_COUNT]
    rows = np.arange(len(edges))[:, None]
    slope, transformed = slope[rows, best], transformed[rows, best]
    fitted = np.vecdot(weights, probits)[..., None] + slope[..., None] * transformed
    return _compute_mean_log_likelihood(cdf[:, None], special.ndtr(fitted)).max(axis=1)


def _transform_edges(edges: Floats) -> Floats:
    """Return every increasing transform of `edges`, with axes (group, transform, edge)."""
    edges = edges[:, None, None]
    distances, powers = _BOUND_DISTANCES[:, None], _POWERS[:, None, None]
    families = (
        (edges - edges[..., :1] + distances) ** powers,
        -((edges[..., -1:] - edges + distances) ** powers),
        np.arcsinh((edges - _ASINH_CENTRES[:, None]) / _ASINH_WIDTHS[:, None, None]),
    )
    return np.hstack([family.reshape(len(edges), -1, edges.shape[-1]) for family in families])


def _compute_mean_log_likelihood(observed_cdf: Floats, model_cdf: Floats) -> Floats:
    """Return the multinomial log-likelihood per cell, from the CDFs at the bin edges."""
    observed, expected = (np.diff(cdf, prepend=0, append=1) for cdf in (observed_cdf, model_cdf))
    return np.vecdot(observed, np.log(np.maximum(expected, 1e-15)))
