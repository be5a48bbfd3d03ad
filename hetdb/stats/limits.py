"""QC-KS limits, derived from the QC-KS of the reference plates' wells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hetdb.stats.groups import Floats

MAD_TO_SD = 1.4826
MIN_PLATE_LIMIT = 0.2  # The limit used in the QC-KS paper.
MIN_MARGIN = 0.1


class QcKsLimits(NamedTuple):
    median_qc_ks: float
    mad_qc_ks: float
    max_well_qc_ks: float
    max_qc_ks: float


def compute_qc_ks_limits(
    well_qc_ks: Floats, wells_per_plate: float, explicit_limit: float, use_mad: bool
) -> QcKsLimits:
    """Return the limits for a well and for a plate, from the reference wells' QC-KS.

    A well's limit is the paper's median + 3 × 1.4826 × MAD. A plate's QC-KS is a mean over wells,
    so its margin shrinks with `wells_per_plate`; the minimums prevent a very uniform reference from
    failing good plates. With `use_mad`, the plate's limit is the well's limit. Otherwise
    `explicit_limit`, unless NaN, is the plate's limit.
    """
    if len(well_qc_ks) == 0:
        return QcKsLimits(np.nan, np.nan, np.nan, explicit_limit)
    median = float(np.median(well_qc_ks))
    mad = float(np.median(np.abs(well_qc_ks - median)))
    margin = 3 * MAD_TO_SD * mad
    if use_mad:
        plate_limit = median + margin
    elif np.isnan(explicit_limit):
        plate_margin = max(MIN_MARGIN, margin / np.sqrt(wells_per_plate))
        plate_limit = max(MIN_PLATE_LIMIT, median + plate_margin)
    else:
        plate_limit = explicit_limit
    return QcKsLimits(median, mad, median + margin, plate_limit)


def compute_plate_limit(plates: Sequence[Floats], setting: float | str) -> float:
    """Return the plate limit for the `max_qc_ks` `setting`, from each reference plate's QC-KS."""
    well_qc_ks = np.concatenate([np.empty(0), *plates])
    wells_per_plate = float(np.median([len(plate_qc_ks) for plate_qc_ks in plates] or [0]))
    explicit_limit = np.nan if isinstance(setting, str) else setting
    return compute_qc_ks_limits(
        well_qc_ks, wells_per_plate, explicit_limit, setting == "mad"
    ).max_qc_ks
