"""Finds the plates that are like the reference, and the largest group of those that are not."""

from typing import NamedTuple

import numpy as np

from hetdb.stats.groups import BoolArray, Floats, Integers

# Trying only this many plates as a group's centre keeps the cost linear.
MAX_CENTRE_COUNT = 32
MAX_SIGNAL_TO_BACKGROUND_LIMIT = 5
# Two plates' samples differ if their medians are this many SDs apart, or their SDs by this factor.
MAX_SAMPLE_RATIO = 4
# A shift or SD below this fraction of the control window is harmless.
MIN_WINDOW_FRACTION = 0.25
# What two plates can differ in, in the order of the rows of `_compare_plates`.
DIFFERENCES = (
    "which control is the higher",
    "the shape of their controls",
    "S/B",
    "their sample wells",
)


class PlateFeatures(NamedTuple):
    """What is compared, with an element or row for each plate. NaN never differs from a value.

    `signal_cdf` is the cumulative histogram of the normalized signal control, from 0 to 1.
    """

    is_reference: BoolArray
    is_reversed: BoolArray
    fails_qc_ks: BoolArray
    max_qc_ks: Floats
    signal_cdf: Floats
    signal_to_background: Floats
    sample_median: Floats
    sample_sd: Floats
    control_window: Floats


class PlateGroups(NamedTuple):
    """Each plate's group (1, 2, or 0 for neither), and what separates the two groups."""

    numbers: Integers
    difference: str | None


def find_plate_groups(plates: PlateFeatures) -> PlateGroups:
    """Return group 1, which is centred on a reference plate, and group 2, if it has two plates."""
    numbers = np.zeros(len(plates.is_reference), np.int64)
    if not plates.is_reference.any():
        return PlateGroups(numbers, None)
    first_centre, is_first = _find_largest_group(plates, plates.is_reference, numbers == 0)
    numbers[is_first] = 1
    if np.count_nonzero(~is_first) < 2:
        return PlateGroups(numbers, None)
    second_centre, is_second = _find_largest_group(plates, ~is_first, ~is_first)
    if np.count_nonzero(is_second) < 2:
        return PlateGroups(numbers, None)
    numbers[is_second] = 2
    difference_index = _compare_plates(plates, first_centre)[:, second_centre].argmax()
    return PlateGroups(numbers, DIFFERENCES[difference_index])


def _find_largest_group(
    plates: PlateFeatures, can_be_centre: BoolArray, can_be_member: BoolArray
) -> tuple[int, BoolArray]:
    """Return the centre with which most plates agree, and those plates."""
    centres = np.flatnonzero(can_be_centre).tolist()
    centres = centres[:: -(-len(centres) // MAX_CENTRE_COUNT)]
    groups = [can_be_member & ~_compare_plates(plates, centre).any(axis=0) for centre in centres]
    best_index = int(np.argmax([np.count_nonzero(group) for group in groups]))
    return centres[best_index], groups[best_index]


def _compare_plates(plates: PlateFeatures, centre: int) -> BoolArray:
    """Return whether each plate (column) differs from `centre` in each of `DIFFERENCES` (row)."""
    # The verdict on QC-KS is exact. Histograms are needed only between two plates that fail it.
    distances = np.abs(plates.signal_cdf - plates.signal_cdf[centre]).max(axis=1)
    differs_in_shape = (plates.fails_qc_ks != plates.fails_qc_ks[centre]) | (
        plates.fails_qc_ks & (distances > plates.max_qc_ks)
    )
    ratios = plates.signal_to_background
    lower, higher = np.minimum(ratios, ratios[centre]), np.maximum(ratios, ratios[centre])
    tolerance = MIN_WINDOW_FRACTION * plates.control_window[centre]
    sds = plates.sample_sd
    lower_sd, higher_sd = np.minimum(sds, sds[centre]), np.maximum(sds, sds[centre])
    shifts = np.abs(plates.sample_median - plates.sample_median[centre])
    differs_in_samples = (shifts > np.maximum(MAX_SAMPLE_RATIO * higher_sd, tolerance)) | (
        higher_sd > np.maximum(MAX_SAMPLE_RATIO * lower_sd, tolerance)
    )
    return np.array(
        [
            plates.is_reversed != plates.is_reversed[centre],
            differs_in_shape,
            lower < np.minimum(MAX_SIGNAL_TO_BACKGROUND_LIMIT, (1 + higher) / 2),
            differs_in_samples,
        ]
    )
