"""Mixtures of one to three normal or log-normal components, by maximum likelihood.

The model is that of "Optical metabolic imaging quantifies heterogeneous cell populations":
f(y) = Σ πᵢ φ(y; μᵢ, σᵢ), with unequal variances, so k components have 3k - 1 parameters.
"""

from typing import NamedTuple

import numpy as np

from hetdb.stats.groups import Floats, Groups, Integers
from hetdb.stats.jit import compile_kernel
from hetdb.stats.mixture_likelihood import MAX_COMPONENTS, MAX_PARAMETERS
from hetdb.stats.mixture_search import INITIALIZATIONS, search_mixtures

MIN_CELLS_PER_COMPONENT = 5
PARAMETER_COUNTS = 3 * np.arange(1, MAX_COMPONENTS + 1) - 1

# Values with a smaller relative difference count as tied.
_RELATIVE_TOLERANCE = 1e-12


class MixtureFits(NamedTuple):
    """One family's fits: axis 0 is the group, axis 1 is k - 1, and axis 2 the component.

    `location` and `scale` are a component's mean and SD; for a log-normal one, those of its
    logarithm. Components are in order of mean. Models that were not fitted are NaN.
    """

    n_cells: Integers
    log_likelihood: Floats
    weight: Floats
    location: Floats
    scale: Floats

    @property
    def aic(self) -> Floats:
        return 2 * PARAMETER_COUNTS - 2 * self.log_likelihood

    @property
    def bic(self) -> Floats:
        penalty = np.log(np.maximum(self.n_cells, 1))[:, None] * PARAMETER_COUNTS
        return penalty - 2 * self.log_likelihood


def fit_mixtures(
    groups: Groups, max_components: int = MAX_COMPONENTS, log_normal: bool = False
) -> MixtureFits:
    """Fit 1 to `max_components` components to each group, as returned by `Groups.to_sorted`.

    One component needs two distinct values; more need five cells and three distinct values each.
    `log_normal` components need positive values. Their likelihood is that of the values, not of the
    logarithms, so it can be compared with a normal fit's.
    """
    raw_values, offsets = groups
    cell_counts = groups.sizes
    with np.errstate(all="ignore"):
        values = np.log(raw_values) if log_normal else raw_values.copy()
    means, sds, min_sds, distinct_counts = _standardize_groups(
        raw_values, values, offsets, log_normal
    )
    feasible_k = np.maximum(
        np.minimum(cell_counts // MIN_CELLS_PER_COMPONENT, distinct_counts // 3),
        distinct_counts > 1,
    )

    log_likelihoods = np.full((len(cell_counts), MAX_COMPONENTS), np.nan)
    parameters = np.full((len(cell_counts), MAX_COMPONENTS, MAX_PARAMETERS), np.nan)
    log_likelihoods[feasible_k > 0, 0] = -cell_counts[feasible_k > 0] * np.log(2 * np.pi * np.e) / 2
    parameters[feasible_k > 0, 0, :3] = 0
    search_mixtures(
        values,
        offsets,
        min_sds,
        np.minimum(feasible_k, max_components),
        INITIALIZATIONS,
        log_likelihoods,
        parameters,
    )

    # Subtract the log Jacobians of the standardization and of the log transform.
    log_likelihoods -= (cell_counts * (np.log(sds) + (means if log_normal else 0)))[:, None]
    weight = np.exp(parameters[..., 0::3])
    weight /= np.nansum(weight, axis=2, keepdims=True)
    location = means[:, None, None] + sds[:, None, None] * parameters[..., 1::3]
    scale = sds[:, None, None] * np.exp(parameters[..., 2::3])
    order = np.argsort(location + scale**2 / 2 if log_normal else location, kind="stable")
    sorted_parameters = (
        np.take_along_axis(parameter, order, axis=2) for parameter in (weight, location, scale)
    )
    return MixtureFits(cell_counts, log_likelihoods, *sorted_parameters)


@compile_kernel
def _standardize_groups(
    raw_values: Floats, values: Floats, offsets: Integers, log_normal: bool
) -> tuple[Floats, Floats, Floats, Integers]:
    """Standardize `values` in place; return the means, SDs, minimum SDs and distinct counts.

    The minimum SD keeps a component from collapsing onto a few cells. It is the larger of half the
    step between tied values, and 2/√n (clipped to 0.04 to 0.4) of the shortest span that contains a
    quarter of the distinct values: for 200 normal cells, about a twelfth of their SD. Unlike a
    fraction of the overall SD, it does not grow with an outlier or with the populations' distance.
    """
    group_count = len(offsets) - 1
    means, sds, min_sds = np.empty(group_count), np.empty(group_count), np.empty(group_count)
    distinct_counts, levels = np.empty(group_count, np.int64), np.empty(len(values))
    for group in range(group_count):
        start, stop = offsets[group], offsets[group + 1]
        means[group], sds[group], min_sds[group], distinct_counts[group] = np.nan, np.nan, np.nan, 0
        if stop - start < 2 or not 0 < values[stop - 1] - values[start] < np.inf:
            continue
        origin, width = values[start], values[stop - 1] - values[start]
        levels[0], level_count, step, tied_value = origin, 1, np.inf, np.nan
        total = sum_squares = 0.0
        for i in range(start + 1, stop):
            total += (values[i] - origin) / width
            gap = raw_values[i] - raw_values[i - 1]
            if gap > _RELATIVE_TOLERANCE * abs(raw_values[i]):
                levels[level_count], level_count, step = values[i], level_count + 1, min(step, gap)
            elif np.isnan(tied_value):
                tied_value = raw_values[i]
        mean = origin + width * total / (stop - start)
        for i in range(start, stop):
            sum_squares += ((values[i] - mean) / width) ** 2
        sd = width * np.sqrt(sum_squares / (stop - start))
        for i in range(start, stop):
            values[i] = (values[i] - mean) / sd
        span, min_span_width = max(level_count // 4, min(8, level_count // 2), 1), width
        for i in range(level_count - span):
            min_span_width = min(min_span_width, levels[i + span] - levels[i])
        if np.isnan(tied_value):
            step = 0.0
        elif log_normal:
            step = np.log1p(step / tied_value)
        means[group], sds[group], distinct_counts[group] = mean, sd, level_count
        fraction = min(max(2 / np.sqrt(stop - start), 0.04), 0.4)
        min_sds[group] = min(max(fraction * min_span_width, step / 2) / sd, 1.0)
    return means, sds, min_sds, distinct_counts
