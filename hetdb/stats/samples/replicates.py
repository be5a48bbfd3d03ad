"""Pairs sample wells with their replicates, and finds the actives that these confirm."""

from typing import NamedTuple

import numpy as np

from hetdb.stats.group_statistics import compute_group_means, factorize_keys, number_within_groups
from hetdb.stats.groups import BoolArray, Floats, Integers
from hetdb.stats.samples.wells import Controls, Plates, Wells, count_treatments

# A plate is paired with this many earlier replicates, which keeps the work linear in the plates.
MAX_EARLIER_REPLICATES = 3
# Replicates confirm a pattern of actives above this concordance, and this many standard errors.
MIN_CONCORDANCE, MIN_CONCORDANCE_Z = 0.4, 2.5
# A step between two actives counts if it exceeds this fraction of the control window.
MIN_STEP = 0.03
# Up to this many active treatments need no pattern, if each has replicates on the plate.
MAX_TREATMENTS_WITHOUT_PATTERN = 5


class Replicates(NamedTuple):
    """Sample wells grouped into units, and pairs of units that are replicates.

    A unit is the wells of one condition and dose on one plate. Each pair is listed in both orders,
    sorted by the two plates and then by the first unit's position.
    """

    well_indices: Integers
    units: Integers  # The unit of each of `well_indices`.
    first_wells: Integers  # Each unit's first well.
    own_units: Integers
    other_units: Integers
    plate_pairs: Integers  # The row of `plates_by_pair` of each pair of units.
    plates_by_pair: Integers  # Two columns: the plate and its replicate.

    def average_units(self, values: Floats | BoolArray) -> Floats:
        """Return the mean of the wells' `values` in each unit."""
        values = values[self.well_indices].astype(np.float64)
        return compute_group_means(values, self.units, len(self.first_wells))

    def select_wells(self, pair_mask: BoolArray, well_count: int) -> BoolArray:
        """Return whether each well is in the first unit of a pair in `pair_mask`."""
        mask = np.zeros(well_count, np.bool_)
        counts = np.bincount(self.own_units[pair_mask], minlength=len(self.first_wells))
        mask[self.well_indices] = counts[self.units] > 0
        return mask

    def select_plate_pairs(self, pair_mask: BoolArray) -> Integers:
        """Return the rows of `plates_by_pair` that have a pair of units in `pair_mask`."""
        return self.plates_by_pair[np.unique(self.plate_pairs[pair_mask])]


def pair_replicates(wells: Wells, plates: Plates) -> Replicates:
    """Return the replicates among the plates of each readout. A duplicate plate has none."""
    indices = np.flatnonzero(
        wells.is_sample & (wells.condition >= 0) & ~plates.is_duplicate[wells.plate]
    )
    plate, dose = wells.plate[indices], np.nan_to_num(wells.dose[indices], nan=-1)
    conditions, _ = factorize_keys(plates.readout[plate], wells.condition[indices])
    plate_conditions, _ = factorize_keys(conditions, plate)
    units, _ = factorize_keys(plate_conditions, dose)
    first = np.unique(units, return_index=True)[1]
    # A condition with one dose on a plate is compared across doses, as in a titration by plates.
    has_one_dose = np.bincount(plate_conditions[first])[plate_conditions[first]] == 1
    keys, _ = factorize_keys(conditions[first], np.where(has_one_dose, -1, dose[first]))
    order = np.argsort(keys, kind="stable")
    lagged_pairs = [
        np.stack([order[lag:], order[:-lag]])[:, keys[order[lag:]] == keys[order[:-lag]]]
        for lag in range(1, MAX_EARLIER_REPLICATES + 1)
    ]
    own, other = np.hstack([*lagged_pairs, *(pairs[::-1] for pairs in lagged_pairs)])
    first_wells, plate_count = indices[first], len(plates.readout)
    pair_keys, plate_pairs = np.unique(
        plate[first][own] * plate_count + plate[first][other], return_inverse=True
    )
    order = np.argsort(plate_pairs * len(wells.plate) + first_wells[own])
    plates_by_pair = np.column_stack(np.divmod(pair_keys, plate_count))
    return Replicates(
        indices, units, first_wells, own[order], other[order], plate_pairs[order], plates_by_pair
    )


def confirm_across_plates(
    wells: Wells,
    replicates: Replicates,
    responses: Floats,
    is_deviant: BoolArray,
    is_ordinary_plate: BoolArray,
) -> BoolArray:
    """Return whether each pair of units confirms its first unit as a true active.

    `responses` are the wells' distances from the baseline, over the control window. Two plates can
    share a fault, so agreeing is not enough. The replicate must be at another position on a plate
    with few deviant wells, or the two plates' actives must rise and fall together.
    """
    own, other = replicates.own_units, replicates.other_units
    unit_responses = replicates.average_units(responses)
    is_active = (replicates.average_units(is_deviant) >= 0.5)[own]
    is_concordant = _test_concordance(
        unit_responses[own[is_active]],
        unit_responses[other[is_active]],
        replicates.plate_pairs[is_active],
        len(replicates.plates_by_pair),
    )
    own_wells, other_wells = replicates.first_wells[own], replicates.first_wells[other]
    is_independent = is_ordinary_plate[wells.plate[other_wells]] & (
        (wells.row[own_wells] != wells.row[other_wells])
        & (wells.column[own_wells] != wells.column[other_wells])
    )
    return (
        is_active
        & _test_agreement(unit_responses[own], unit_responses[other])
        & (is_concordant[replicates.plate_pairs] | is_independent)
    )


def confirm_within_plates(
    wells: Wells,
    replicates: Replicates,
    responses: Floats,
    is_deviant: BoolArray,
    controls: Controls,
) -> BoolArray:
    """Return whether replicates on its own plate confirm each well as a true active."""
    plate_count = len(controls.baseline)
    is_beyond_controls = controls.is_outside_range(wells.mean, wells.plate)
    is_active = replicates.average_units(is_deviant)[replicates.units] > 0.5
    indices, units = replicates.well_indices[is_active], replicates.units[is_active]
    order = np.argsort(units, kind="stable")
    is_pair = units[order[1:]] == units[order[:-1]]
    own, other = order[:-1][is_pair], order[1:][is_pair]
    # Successive pairs are then of different units.
    order = np.lexsort((own, number_within_groups(units)[own], wells.plate[indices[own]]))
    own, other = indices[own[order]], indices[other[order]]
    plate = wells.plate[own]
    active_counts, treatment_counts = (
        count_treatments(wells, subset, plate_count) for subset in (own, replicates.first_wells)
    )
    has_few_actives = (active_counts <= MAX_TREATMENTS_WITHOUT_PATTERN) & (
        active_counts < treatment_counts
    )
    # A dead tip also gives equal replicates: in one pair of rows, and beyond the controls.
    shares_tip = (wells.row[own] + 1) // 2 == (wells.row[other] + 1) // 2
    is_credible = _test_concordance(responses[own], responses[other], plate, plate_count)[plate] | (
        has_few_actives[plate] & ~(shares_tip & is_beyond_controls[own])
    )
    agrees = is_credible & _test_agreement(responses[own], responses[other])
    is_confirmed = np.zeros(len(responses), np.bool_)
    is_confirmed[own[agrees]] = is_confirmed[other[agrees]] = True
    return is_confirmed


def _test_agreement(own: Floats, other: Floats) -> BoolArray:
    """Return whether two responses have the same sign, and are within a factor of two."""
    return np.abs(own - other) <= np.maximum(np.abs(own), np.abs(other)) / 2


def _test_concordance(own: Floats, other: Floats, groups: Integers, group_count: int) -> BoolArray:
    """Return whether `own` and `other` step in the same direction, in each of the sorted `groups`.

    This is Kendall's τ over successive elements. They are neighbours on the plate, so a gradient or
    a faulty region that both plates share adds almost nothing.
    """
    steps = np.diff(own)
    signs = (np.abs(steps) > MIN_STEP) * np.sign(steps) * np.sign(np.diff(other))
    is_step = (groups[1:] == groups[:-1]) & ~np.isnan(signs)
    sums = np.bincount(groups[1:][is_step], signs[is_step], group_count)
    counts = np.bincount(groups[1:][is_step], minlength=group_count)
    return sums > np.maximum(MIN_CONCORDANCE * counts, MIN_CONCORDANCE_Z * np.sqrt(counts))
