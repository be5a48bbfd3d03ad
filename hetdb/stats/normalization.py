"""Normalization: the linear transform that maps a plate's controls onto the reference's."""

import re
from collections.abc import Sequence

import numpy as np

from hetdb.stats.groups import Floats, Groups

# Scaling by a median that is one count off adds about this fraction to QC-KS, whose limit is 0.2.
MAX_TIED_FRACTION = 0.1
MAX_NEGATIVE_FRACTION = 0.05
MAX_FRACTION_AT_BOUND = 0.02
# Fractions, percentages, scores and angles end at or below this value.
MAX_NATURAL_BOUND = 360
EIGHT_BIT_CEILING = 255
# No logarithm of a 24-bit detector's value is larger, to any base from 2.
MAX_LOGARITHM = 24
# With fewer cells, the SD of a control is too uncertain to identify a logarithm.
MIN_CELLS_FOR_SPREAD = 100
# `_compute_anchor_errors` gives about 0.12 for the median of a distribution with one peak.
MAX_ANCHOR_ERROR = 0.25

_LOGARITHM_PATTERN = re.compile(
    r"(?<![A-Za-z])(?:(?:[Ll]og|[Ll]n|(?i:a(?:rc?)?sinh|logicle))(?![a-z])|(?:LOG|LN)(?![A-Za-z]))"
)
# These undo a logarithm, or use it as a divisor.
_NONLOGARITHMIC_PATTERN = re.compile(r"(?i)\b(?:exp|pow|power|sinh)\s*\(|\^|\*\*|/\s*l(?:og|n)")


def choose_normalization_method(
    signal_cells: Floats, median: float, *, is_logarithmic: bool = False
) -> str:
    """Return the method that suits the reference's pooled raw signal-control cells."""
    if np.mean(signal_cells == median) >= MAX_TIED_FRACTION:
        return "none"  # Counts and calls: scaling would break their ties across plates.
    if is_logarithmic:
        return "shift"
    if has_ties_at_natural_bound(signal_cells):
        return "none"
    has_negatives = median <= 0 or np.mean(signal_cells < 0) > MAX_NEGATIVE_FRACTION
    return "shift" if has_negatives else "ratio"


def has_ties_at_natural_bound(cells: Floats) -> bool:
    """Return whether `cells` tie at a maximum that is the readout's own, and not a detector's."""
    maximum = cells.max()
    tie_count = np.count_nonzero(cells == maximum)
    is_natural = maximum <= MAX_NATURAL_BOUND and maximum != EIGHT_BIT_CEILING
    return bool(is_natural and tie_count >= max(5, MAX_FRACTION_AT_BOUND * len(cells)))


def is_logarithmic_expression(expression: str) -> bool:
    """Return whether the column name or SQL `expression` denotes a logarithm or an arcsinh.

    >>> [is_logarithmic_expression(text) for text in ("log10(a)", "CD4_asinh", "analog", "LoG_3")]
    [True, True, False, False]
    """
    return bool(
        _LOGARITHM_PATTERN.search(expression) and not _NONLOGARITHMIC_PATTERN.search(expression)
    )


def has_logarithmic_values(signals: Sequence[Floats], backgrounds: Sequence[Floats]) -> bool:
    """Return whether the controls' values are small, with a spread that does not follow the level.

    A gain multiplies a linear readout's SD with its mean, and only adds to a logarithm. `signals`
    and `backgrounds` have each plate's cells of that control.
    """
    plates = [
        controls
        for controls in zip(signals, backgrounds, strict=True)
        if min(map(len, controls)) >= MIN_CELLS_FOR_SPREAD
    ]
    if not plates or any(np.abs(cells).max() > MAX_LOGARITHM for pair in plates for cells in pair):
        return False
    levels, sds = (
        np.array([list(map(statistic, controls)) for controls in plates])
        for statistic in (np.mean, np.std)
    )
    # A background near zero is that of a subtracted intensity or of a count.
    if not (sds.min() > 0 and (levels > 2 * sds).all()):
        return False
    log_levels, log_sds = np.log(levels), np.log(sds)
    level_gap, sd_gap = (np.mean(logs[:, 0] - logs[:, 1]) for logs in (log_levels, log_sds))
    # A margin of 0.002 is the variance that sampling alone gives the SD of about 250 cells.
    follows_level = np.var((log_sds - log_levels)[:, 0]) + 0.002 < np.var(log_sds[:, 0])
    return bool(level_gap > np.log(1.2) and abs(sd_gap) < level_gap / 3 and not follows_level)


def choose_anchor_percentile(signals: Sequence[Floats], method: str) -> int:
    """Return the percentile of the signal control that `method` aligns: 50, or else a quartile.

    A median between two narrow peaks jumps when a few percent of the cells change peak, as in DNA
    content. `signals` has each plate's signal-control cells.
    """
    signals = [cells for cells in signals if len(cells) >= MIN_CELLS_FOR_SPREAD]
    if method not in ("ratio", "shift") or not signals:
        return 50
    percentiles = (25, 50, 75)
    errors = np.mean([_compute_anchor_errors(cells, percentiles, method) for cells in signals], 0)
    is_unstable = errors[1] > MAX_ANCHOR_ERROR and errors.min() < 0.6 * errors[1]
    return percentiles[errors.argmin()] if is_unstable else 50


def _compute_anchor_errors(cells: Floats, percentiles: Sequence[int], method: str) -> Floats:
    """Return the KS distance that `method` would cause if each percentile moved by ten points."""
    quantiles = np.percentile(cells, np.arange(101))
    errors = np.ones(len(percentiles))
    if len(np.unique(quantiles)) < len(quantiles) / 2:  # Any error separates tied values.
        return errors
    for index, percentile in enumerate(percentiles):
        lower, anchor, upper = quantiles[[percentile - 10, percentile, percentile + 10]]
        if method == "shift":
            moved = quantiles + max(upper - anchor, anchor - lower)
        elif lower > 0:
            moved = quantiles * max(upper / anchor, anchor / lower)
        else:
            continue
        errors[index] = np.max(np.searchsorted(quantiles, moved) - np.arange(101)) / 100
    return errors


def compute_scale_and_shift(
    method: str, signal: float, background: float, target_signal: float, target_background: float
) -> tuple[float, float]:
    """Return the scale and shift that map a plate's control medians to the reference's.

    `ratio` is the paper's equation 1. Both are NaN where the method cannot be applied.
    """
    scale, shift = np.nan, np.nan
    if method == "none":
        scale, shift = 1.0, 0.0
    elif method == "shift":
        scale, shift = 1.0, target_signal - signal
    elif method == "ratio" and signal > 0:
        scale, shift = target_signal / signal, 0.0
    elif method == "two_point" and signal > background:
        scale = (target_signal - target_background) / (signal - background)
        shift = target_signal - scale * signal
    return (scale, shift) if 0 < scale < np.inf and np.isfinite(shift) else (np.nan, np.nan)


def normalize_groups(groups: Groups, scales: Floats, shifts: Floats) -> Groups:
    """Return each group × its scale + its shift, rounded as SQL rounds it."""
    values = np.repeat(scales, groups.sizes)
    values *= groups.values
    if shifts.any():
        values += np.repeat(shifts, groups.sizes)
    return Groups(values, groups.offsets)
