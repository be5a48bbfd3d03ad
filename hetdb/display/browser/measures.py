"""The labels of the measures, and number formatting for the page."""

import math
from functools import lru_cache

from hetdb.display.well_measures import SCORE_LABELS, WELL_MEASURES

# The measures on which a range can be selected.
INDEX_DESCRIPTIONS = {
    "pct_active": "Cells above the background control’s mean + 3 SD.",
    "qe": "Quadratic entropy: how widely the cells differ.",
    "nnrm": "Non-normality: high for two peaks or a skew.",
    "pct_outliers": "Outliers: cells over 1.5 IQR beyond the quartiles.",
}
# The keys of the URL whose value is a range.
RANGE_KEYS = (*INDEX_DESCRIPTIONS, "dose")
PLATE_MEASURES = {
    "qc_ks": "QC-KS",
    "z_prime": "Z′",
    "signal_to_background": "S/B",
    "scale": "Scale",
}
LABELS = WELL_MEASURES | SCORE_LABELS | PLATE_MEASURES | {"dose": "Dose"}


def format_compact(number: float | None) -> str:
    """Format `number` to 3 significant digits, as an integer from 1,000, or as a dash if None."""
    if number is None or math.isnan(number):
        return "–"
    return f"{number:,.0f}" if 999.5 <= abs(number) < 1e9 else f"{number:.3g}"


def format_exact(number: float) -> str:
    """Format `number` without loss of precision, for a URL or SQL."""
    return repr(float(number)).removesuffix(".0")


@lru_cache(1024)
def format_dose_label(dose: float | None, unit: str | None) -> str:
    """Return a label such as "0.62 µM"; empty if `dose` is None or NaN."""
    if dose is None or math.isnan(dose):
        return ""
    return f"{format_compact(dose)} {unit or ''}".strip()


def compute_round_ceiling(number: float) -> float:
    """Return the smallest round number that is greater than `number`, which must be positive."""
    magnitude = 10.0 ** math.floor(math.log10(number))
    multipliers = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 12)
    return next(
        remove_float_error(multiplier * magnitude)
        for multiplier in multipliers
        if multiplier * magnitude > number * (1 + 1e-9)
    )


def remove_float_error(number: float) -> float:
    """Round `number` to 12 significant digits: 0.3, not 0.30000000000000004."""
    return float(f"{number:.12g}")
