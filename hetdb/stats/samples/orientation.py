"""Finds plates that match their replicates better when they are turned by 180°."""

from typing import NamedTuple

import numpy as np

from hetdb.stats.group_statistics import compute_group_means
from hetdb.stats.groups import BoolArray, Floats, Integers
from hetdb.stats.samples.replicates import Replicates
from hetdb.stats.samples.wells import Controls, Plates, Wells

MIN_SHARED_UNITS = 16
# Fisher's z that the better orientation must reach against zero, and against the other one.
MIN_CORRELATION_Z, MIN_ORIENTATION_Z = 5.0, 3.0
# Plates that share only a map may hold different samples, so about five wells must correlate.
MIN_SUPPORT_WITHOUT_TREATMENTS = 2.2


class Orientation(NamedTuple):
    """Each plate's evidence for having been turned by 180°."""

    opposed_count: Floats  # Replicates that it matches only when turned; NaN if it is not tested.
    aligned_count: Floats  # Replicates that it matches only as loaded.
    opposed_plate: Integers  # The first opposed replicate, or −1.
    turned_correlation: Floats  # With that replicate.
    loaded_correlation: Floats
    dependencies: Integers  # The pairs of plates that decide a plate with an opposed replicate.


def compare_orientations(
    wells: Wells, plates: Plates, controls: Controls, replicates: Replicates
) -> Orientation:
    """Correlate each plate with its replicates, as loaded and turned by 180°.

    Row and column means are removed first, since two opposite gradients also match when turned. A
    plate is not tested if its own controls show that it is the right way round.
    """
    plate_count = len(plates.readout)
    opposite = _find_opposite_wells(wells, plates)
    turned_means = np.append(wells.mean, np.nan)[opposite]
    is_paired = wells.is_sample & np.append(wells.is_sample, False)[opposite]
    residuals = np.where(is_paired & ~np.isnan(turned_means), wells.mean, np.nan)
    for line in (wells.row, wells.column):
        lines = wells.plate * (line.max(initial=0) + 1) + line
        residuals -= compute_group_means(residuals, lines, lines.max(initial=0) + 1)[lines]
    loaded = replicates.average_units(residuals)
    turned = replicates.average_units(np.append(residuals, np.nan)[opposite])
    (loaded_r, loaded_support, count), (turned_r, turned_support, _) = (
        _correlate_pairs(replicates, own_values, loaded) for own_values in (loaded, turned)
    )
    plate, other_plate = replicates.plates_by_pair.T
    has_treatments = np.bincount(wells.plate, wells.is_sample & (wells.treatment >= 0)) > 0
    min_support = np.where(has_treatments[plate], 0, MIN_SUPPORT_WITHOUT_TREATMENTS)
    is_opposed = _is_clearly_higher(turned_r, loaded_r, count) & (turned_support > min_support)
    is_aligned = _is_clearly_higher(loaded_r, turned_r, count) & (loaded_support > min_support)

    turned_negative, turned_positive = (
        compute_group_means(turned_means[mask], wells.plate[mask], plate_count)
        for mask in (wells.is_negative, wells.is_positive)
    )
    window = plates.direction * controls.window
    turned_window = plates.direction * (turned_positive - turned_negative)
    is_tested = np.bincount(plate, count >= MIN_SHARED_UNITS, plate_count) > 0
    is_tested &= ~((window > 0) & (turned_window < window / 2))
    is_opposed &= is_tested[plate]
    opposed_count = np.bincount(plate, is_opposed, plate_count)
    opposed_plates, first = np.unique(plate[is_opposed], return_index=True)
    first_pairs = np.full(plate_count, -1)
    first_pairs[opposed_plates] = np.flatnonzero(is_opposed)[first]
    return Orientation(
        np.where(is_tested, opposed_count, np.nan),
        np.where(is_tested, np.bincount(plate, is_aligned, plate_count), np.nan),
        np.append(other_plate, -1)[first_pairs],
        np.append(turned_r, np.nan)[first_pairs],
        np.append(loaded_r, np.nan)[first_pairs],
        replicates.plates_by_pair[(is_opposed | is_aligned) & (opposed_count[plate] > 0)],
    )


def _find_opposite_wells(wells: Wells, plates: Plates) -> Integers:
    """Return the index of the well at each well's position turned by 180°, or −1."""
    row_count, column_count = plates.row_count[wells.plate], plates.column_count[wells.plate]
    sizes = plates.row_count * plates.column_count
    starts = (np.cumsum(sizes) - sizes)[wells.plate]
    positions = (wells.row - 1) * column_count + wells.column - 1
    has_position = wells.row > 0
    index_by_position = np.full(sizes.sum(), -1)
    index_by_position[(starts + positions)[has_position]] = np.flatnonzero(has_position)
    opposite = np.full(len(positions), -1)
    opposite[has_position] = index_by_position[
        (starts + row_count * column_count - 1 - positions)[has_position]
    ]
    return opposite


def _correlate_pairs(
    replicates: Replicates, own_values: Floats, other_values: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return each plate pair's correlation of residuals, its support, and its number of units.

    The support Σxy / √Σ(xy)² is about the root of the number of wells that cause the correlation.
    """
    x, y = own_values[replicates.own_units], other_values[replicates.other_units]
    is_defined = ~np.isnan(x + y)
    x, y, pairs = x[is_defined], y[is_defined], replicates.plate_pairs[is_defined]
    xy, xx, yy, xy_squared, count = (
        np.bincount(pairs, terms, len(replicates.plates_by_pair))
        for terms in (x * y, x * x, y * y, (x * y) ** 2, np.ones(len(x)))
    )
    return xy / np.sqrt(xx * yy), xy / np.sqrt(xy_squared), count


def _is_clearly_higher(higher: Floats, lower: Floats, count: Floats) -> BoolArray:
    """Return whether the correlation `higher` is significant, and significantly above `lower`."""
    higher_z, lower_z = np.arctanh(np.clip([higher, lower], -0.999, 0.999)) * np.sqrt(count - 3)
    return (
        (count >= MIN_SHARED_UNITS)
        & (higher_z > MIN_CORRELATION_Z)
        & (higher_z - lower_z > MIN_ORIENTATION_Z * np.sqrt(2))
    )
