"""Row and column effects on a plate: Tukey's median polish, and the B-score."""

import numpy as np

from hetdb.stats.groups import BoolArray, Floats, Integers
from hetdb.stats.limits import MAD_TO_SD

_SWEEP_COUNT = 10


def compute_robust_sd(values: Floats) -> float:
    """Return 1.4826 × the median absolute deviation, or NaN for no values."""
    return MAD_TO_SD * np.median(np.abs(values - np.median(values))) if len(values) else np.nan


def compute_polish_residuals(
    rows: Integers, columns: Integers, values: Floats, fit_mask: BoolArray
) -> Floats:
    """Return every well's residual from row and column effects fitted to the wells in `fit_mask`.

    There are ten sweeps, rows first, as in R's `medpolish`. A row or column with no well in
    `fit_mask` (one that contains only controls) gets the median effect.
    """
    table = np.full((rows.max() + 1, columns.max() + 1), np.nan)
    table[rows[fit_mask], columns[fit_mask]] = values[fit_mask]
    counts = [np.isfinite(table).sum(axis=1), np.isfinite(table).sum(axis=0)]
    effects = [np.zeros(len(count)) for count in counts]
    for _ in range(_SWEEP_COUNT):
        for lines, count, effect in zip((table, table.T), counts, effects, strict=True):
            # NaN sorts last, so a line's median is found from its count.
            sorted_lines, line_indices = np.sort(lines, axis=1), np.arange(len(lines))
            medians = (
                sorted_lines[line_indices, (count - 1) // 2]
                + sorted_lines[line_indices, count // 2]
            ) / 2
            lines -= medians[:, None]
            effect += medians
    for count, effect in zip(counts, effects, strict=True):
        effect[count == 0] = np.median(effect[count > 0])
    return values - effects[0][rows] - effects[1][columns]


def compute_b_scores(rows: Floats, columns: Floats, values: Floats, is_sample: BoolArray) -> Floats:
    """Return each well's median-polish residual / (1.4826 × MAD of the sample wells' residuals).

    It is NaN for a well with no row or column, and with under three sample wells per fitted effect.
    """
    scores = np.full(len(values), np.nan)
    is_valid = np.isfinite(rows + columns + values)
    row, column = (
        np.unique(coordinates[is_valid], return_inverse=True)[1] for coordinates in (rows, columns)
    )
    fit_mask = is_sample[is_valid]
    if has_enough_wells(row[fit_mask], column[fit_mask]):
        residuals = compute_polish_residuals(row, column, values[is_valid], fit_mask)
        residual_sd = compute_robust_sd(residuals[fit_mask])
        if residual_sd > 1e-12 * np.abs(values[is_valid]).max():
            scores[is_valid] = residuals / residual_sd
    return scores


def has_enough_wells(rows: Integers, columns: Integers) -> bool:
    """Return whether there are at least three wells for each row or column effect to be fitted."""
    return len(rows) >= max(1, 3 * (len(np.unique(rows)) + len(np.unique(columns)) - 1))
