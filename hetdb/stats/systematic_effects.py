"""Removes from a library's wells the effects of cell density and of position on the plate.

Most sample wells are assumed to be inactive. An effect is removed only if it is significant,
because fitting an absent effect adds noise.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from hetdb.stats.baselines import ReadoutWells
from hetdb.stats.groups import Floats, Integers
from hetdb.stats.median_polish import compute_robust_sd, has_enough_wells

_MAX_P_VALUE = 1e-4
# A residual of more than this many robust SDs is a possible hit, and is left out of the fit.
_OUTLIER_SDS = 3.5
_CLIP_SDS = 2.5
# The surface is a sum of Gaussian basis functions, centred on a grid of this size.
_SURFACE_GRID = (7, 9)
_CLIPPED_ITERATIONS, _TRIMMED_ITERATIONS = 5, 2
_MIN_WELLS_FOR_DENSITY = 30


class CorrectedValues(NamedTuple):
    """The wells' values after the correction, and what was removed from the sample wells."""

    values: Floats
    density_correlation: float = 0.0  # With ln(cell count); 0 if density was not corrected.
    position_plate_count: int = 0  # The number of plates with a position effect.


def remove_systematic_effects(wells: ReadoutWells, values: Floats) -> CorrectedValues:
    """Return `values` with each sample well corrected for its cell count and its position.

    Effects on a positive measure are multiplicative, so they are fitted to its logarithm.
    """
    plates = wells.split_samples_by_plate(values)
    if not plates:
        return CorrectedValues(values)
    samples = np.concatenate(plates)
    lower_quantile = np.quantile(values[samples], 0.05)
    is_positive = lower_quantile > 0
    levels = np.log(np.maximum(values, lower_quantile / 100)) if is_positive else values
    residuals, log_counts = np.zeros((2, len(values)))
    for indices in plates:
        residuals[indices] = levels[indices] - np.median(levels[indices])
        log_counts[indices] = np.log(wells.n_cells[indices] / np.median(wells.n_cells[indices]))

    effects = np.zeros(len(values))
    slope, correlation = _fit_density_slope(log_counts[samples], residuals[samples])
    if slope:
        effects += slope * log_counts
    position_plate_count = 0
    for indices in plates:
        if _can_fit_position_effects(wells, indices):
            position_effects = _fit_position_effects(
                wells.row[indices], wells.column[indices], (residuals[indices] - effects[indices])
            )
            effects[indices] += position_effects
            position_plate_count += bool(position_effects.any())
    corrected = values * np.exp(-effects) if is_positive else values - effects
    return CorrectedValues(corrected, correlation, position_plate_count)


def _fit_density_slope(log_counts: Floats, residuals: Floats) -> tuple[float, float]:
    """Return the slope of `residuals` on `log_counts` and their correlation; 0 if insignificant.

    Wells with an extreme count are left out, so that toxic hits do not determine the slope.
    """
    is_typical = np.abs(log_counts) < _CLIP_SDS * compute_robust_sd(log_counts)
    x, y = log_counts[is_typical], residuals[is_typical]
    slope = correlation = 0.0
    for _ in range(3):
        errors = y - slope * x
        is_inlier = np.abs(errors) < _OUTLIER_SDS * compute_robust_sd(errors)
        inlier_count = is_inlier.sum()
        if inlier_count < _MIN_WELLS_FOR_DENSITY:
            return 0, 0
        (x_variance, covariance), (_, y_variance) = np.cov(x[is_inlier], y[is_inlier])
        if not x_variance * y_variance > 0:
            return 0, 0
        slope, correlation = covariance / x_variance, covariance / np.sqrt(x_variance * y_variance)
    p_value = 2 * special.ndtr(-abs(correlation) * np.sqrt(inlier_count))
    return (slope, correlation) if p_value < 10 * _MAX_P_VALUE else (0, 0)


def _can_fit_position_effects(wells: ReadoutWells, indices: Integers) -> bool:
    """Return whether the wells fill a grid, and no replicate group dominates a row or column."""
    rows, columns = wells.row[indices], wells.column[indices]
    if rows.min() < 0 or not has_enough_wells(rows, columns):
        return False
    for coordinates in (rows, columns):
        line_count = coordinates.max() + 1
        pair_keys = wells.group[indices] * line_count + coordinates
        pairs, counts = np.unique(pair_keys, return_counts=True)
        if np.any((counts > 1) & (3 * counts > np.bincount(coordinates)[pairs % line_count])):
            return False
    return True


def _build_position_terms(rows: Integers, columns: Integers) -> list[Floats]:
    """Return centred design matrices for a smooth surface, the edge, the rows and the columns."""
    bases, is_outermost = [], []
    for coordinates, size in zip((rows, columns), _SURFACE_GRID, strict=True):
        offsets = coordinates - coordinates.min()
        is_outermost.append((offsets == 0) | (offsets == offsets.max()))
        # Basis functions are at least 1.5 wells apart, so that one cannot fit a single hit.
        size = min(size, 1 + int(offsets.max() / 1.5))
        distances = (size - 1) * offsets[:, None] / offsets.max() - np.arange(size)
        bases.append(np.exp(-(distances**2) / 1.5))
    terms = [
        (bases[0][:, :, None] * bases[1][:, None, :]).reshape(len(rows), -1),
        # Where controls fill the outer columns, only the outer rows of samples are on the edge.
        np.column_stack([is_outermost[0] | is_outermost[1], is_outermost[0]]),
        rows[:, None] == np.unique(rows),
        columns[:, None] == np.unique(columns),
    ]
    return [term - term.mean(axis=0) for term in terms]


def _compute_term_p_value(term: Floats, residuals: Floats) -> float:
    """Return the score test of a random effect, by Satterthwaite's chi-square approximation."""
    gram = term.T @ term
    scale = (gram**2).sum() / gram.trace()
    statistic = ((residuals @ term) ** 2).sum() / residuals.var()
    return special.chdtrc(gram.trace() / scale, statistic / scale)


def _fit_position_effects(rows: Integers, columns: Integers, values: Floats) -> Floats:
    """Return what to subtract from one plate's `values`; zeros if no term is significant.

    The fit is a ridge regression with a penalty for each term, chosen by MacKay's evidence
    updates. Subtracting the result leaves studentized leave-one-out residuals: ordinary residuals
    would underestimate the noise, and produce false hits.
    """
    values = values - np.median(values)
    noise_sd = compute_robust_sd(values)
    if not noise_sd > 0:
        return np.zeros(len(values))
    terms = _build_position_terms(rows, columns)
    targets = np.clip(values, -_CLIP_SDS * noise_sd, _CLIP_SDS * noise_sd)
    if min(_compute_term_p_value(term, targets) for term in terms) > _MAX_P_VALUE:
        return np.zeros(len(values))

    terms.append(np.ones((len(values), 1)))
    design = np.hstack(terms)
    term_indices = np.repeat(np.arange(len(terms)), [term.shape[1] for term in terms])
    penalties, is_inlier = np.ones(len(terms)), np.ones(len(values), dtype=bool)
    # Clipping lets the fit approach a deep local effect, whose wells look like outliers at first.
    for iteration in range(1, _CLIPPED_ITERATIONS + _TRIMMED_ITERATIONS + 1):
        inlier_design = design[is_inlier]
        inverse = np.linalg.inv(inlier_design.T @ inlier_design + np.diag(penalties[term_indices]))
        weights = inverse @ (targets[is_inlier] @ inlier_design)
        fitted = design @ weights
        leverage = ((design @ inverse) * design).sum(axis=1)
        residuals = (values - fitted) / np.sqrt(np.where(is_inlier, 1 - leverage, 1 + leverage))
        # The floor keeps the equations regular on a plate that the model fits exactly.
        noise_sd = max(compute_robust_sd(residuals), noise_sd / 10)
        term_dof = np.bincount(term_indices, 1 - penalties[term_indices] * inverse.diagonal())
        sum_squares = np.bincount(term_indices, weights**2) / noise_sd**2
        penalties = np.clip(term_dof / np.maximum(sum_squares, 1e-12), 1e-4, 1e4)
        if iteration < _CLIPPED_ITERATIONS:
            limit = _CLIP_SDS * noise_sd
            targets = fitted + np.clip(values - fitted, -limit, limit)
        else:
            targets, is_inlier = values, np.abs(residuals) <= _OUTLIER_SDS * noise_sd
    return values - residuals
