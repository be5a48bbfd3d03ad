"""Finds mapped wells that have no or almost no cells, other than through a toxic treatment."""

from typing import NamedTuple

import numpy as np

from hetdb.stats.groups import BoolArray, Floats, Integers
from hetdb.stats.samples.replicates import Replicates
from hetdb.stats.samples.series import DoseSeries
from hetdb.stats.samples.wells import (
    Controls,
    Wells,
    compute_percent,
    count_treatments,
    count_wells,
)

# A well is nearly empty below this fraction of the negative control's cells, or below the second
# if it is also unusable.
NEARLY_EMPTY_FRACTION, UNUSABLE_FRACTION = 0.2, 0.5
# A row or column in which this many treatments all leave no cells is a fault, not toxicity.
MIN_LINE_TREATMENTS = 6


class Completeness(NamedTuple):
    """Each plate's unexplained gaps."""

    pct_missing_wells: Floats  # Of its sample wells.
    trailing_count: Integers  # Absent wells after the last exported one, by rows or by columns.
    dependencies: Integers  # Pairs of a plate and a replicate that explains its empty wells.


def measure_completeness(
    wells: Wells, controls: Controls, series: DoseSeries, replicates: Replicates
) -> Completeness:
    """Return each plate's share of missing sample wells, and the length of its missing end.

    A treatment explains an empty well if its lowest dose has cells, and a replicate plate does if
    it is empty there too. Neither explains a wholly empty row or column of many treatments.
    """
    plate_count, well_count = len(controls.baseline), len(wells.plate)
    fractions = wells.cell_count / controls.cell_count[wells.plate]
    is_empty = (fractions < NEARLY_EMPTY_FRACTION) | (
        ~wells.is_usable & ~(fractions >= UNUSABLE_FRACTION)
    )
    is_toxic = series.broadcast_to_wells(~is_empty[series.first_wells], well_count)
    is_scattered, is_in_empty_line = is_empty.copy(), np.zeros(well_count, np.bool_)
    for line in (wells.row, wells.column):
        lines = wells.plate * (line.max(initial=0) + 1) + line
        has_cells = np.bincount(lines, wells.is_sample & ~is_empty)[lines] > 0
        is_scattered &= has_cells
        treatment_counts = count_treatments(
            wells._replace(plate=lines),
            np.flatnonzero(wells.is_sample & ~has_cells),
            lines.max(initial=0) + 1,
        )
        is_in_empty_line |= treatment_counts[lines] >= MIN_LINE_TREATMENTS
    is_unit_empty = replicates.average_units(is_scattered & ~is_toxic) > 0.5
    is_confirmed = is_unit_empty[replicates.own_units] & is_unit_empty[replicates.other_units]
    is_explained = (is_toxic & ~is_in_empty_line) | replicates.select_wells(
        is_confirmed, well_count
    )
    is_missing = is_empty & ~is_explained
    pct_missing_wells = compute_percent(
        count_wells(wells, wells.is_sample & is_missing, plate_count),
        count_wells(wells, wells.is_sample, plate_count),
    )
    # Other controls are often cytotoxic.
    is_expected = (wells.is_negative | (wells.is_sample & ~is_toxic)) & (wells.row > 0)
    trailing_counts = [
        _count_trailing_wells(wells, major * 100 + minor, is_expected, plate_count)
        for major, minor in ((wells.row, wells.column), (wells.column, wells.row))
    ]
    return Completeness(
        pct_missing_wells, np.maximum(*trailing_counts), replicates.select_plate_pairs(is_confirmed)
    )


def _count_trailing_wells(
    wells: Wells, positions: Integers, is_expected: BoolArray, plate_count: int
) -> Integers:
    last_positions = np.zeros(plate_count, np.int64)
    np.maximum.at(last_positions, wells.plate, np.where(wells.is_absent, 0, positions))
    return count_wells(wells, is_expected & (positions > last_positions[wells.plate]), plate_count)
