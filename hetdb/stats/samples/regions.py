"""Finds the region of each plate whose sample wells differ most from its other sample wells.

The regions are those that a dispenser, a washer or evaporation affects. Significance comes from a
rank-sum test, which a large fault cannot weaken by inflating an SD.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from hetdb.stats.group_statistics import factorize_keys
from hetdb.stats.groups import Floats, Integers
from hetdb.stats.limits import MAD_TO_SD
from hetdb.stats.position_effects import is_outermost
from hetdb.stats.samples.deviations import MEDIAN_SE_FACTOR
from hetdb.stats.samples.wells import Controls, Plates, Wells

# A plate has about 70 regions. One column of a 96-well plate can reach 4.6.
MIN_RANK_Z = 4.2
# The means need only reach this z if the cells' SDs reach the first.
MIN_SUPPORTED_RANK_Z = 1.5
MAX_DISAGREEMENT_Z = 2.5
MIN_WELLS = 16
# If a stripe's step from its neighbour is below this fraction of its effect, the step is reported.
MIN_STEP_FRACTION = 0.6


class Partition(NamedTuple):
    """A division of the wells into regions, numbered from 1. Region 0 is not tested."""

    regions: Integers
    format_name: Callable[[int], str]
    # If two regions are each other's rest, only the one further from the baseline is reported.
    is_two_sided: bool = False
    # If true, a region must also differ from an adjacent one, which a smooth gradient does not.
    is_striped: bool = False


class RegionEffects(NamedTuple):
    """Each plate's significant region with the largest effect."""

    name: list[str | None]
    difference: Floats  # In percent; 0 if no region is significant, NaN with too few wells.


def find_region_effects(
    wells: Wells, plates: Plates, controls: Controls, min_effect: float
) -> RegionEffects:
    """Return by how much a region's median of the well means differs from the other samples'.

    A fault in gain changes the cells' SD as much as their mean, and near the background the SD is
    the more precise. So the two differences are averaged where they agree.
    Of the regions whose effect exceeds `min_effect` percent, the most significant is reported.
    """
    plate_count = len(plates.readout)
    indices = np.flatnonzero(wells.is_sample & (wells.row > 0) & ~np.isnan(wells.mean))
    plate, values, sds = wells.plate[indices], wells.mean[indices], wells.sd[indices]
    # A well without a treatment counts as a treatment of its own.
    treatments = np.where(wells.treatment[indices] < 0, -1 - indices, wells.treatment[indices])
    totals = np.bincount(plate, minlength=plate_count)
    offsets = np.append(0, np.cumsum(totals))
    middle_ranks = (offsets[:-1] + totals / 2)[plate]
    mean_ranks, sd_ranks = (_compute_ranks(plate, by) - middle_ranks for by in (values, sds))
    effects = RegionEffects([None] * plate_count, np.where(totals >= MIN_WELLS, 0, np.nan))
    best_scores = [(False, 0.0)] * plate_count
    for partition in _iterate_partitions(wells, plates):
        regions = partition.regions[indices]
        mean_z, sd_z = (
            _compute_rank_z(ranks, plate, regions, totals) for ranks in (mean_ranks, sd_ranks)
        )
        z_scores = np.where(mean_z > MIN_SUPPORTED_RANK_Z, np.fmax(mean_z, sd_z), mean_z)
        for index, region in np.argwhere(z_scores > MIN_RANK_Z).tolist():
            span = slice(offsets[index], offsets[index + 1])
            # A region of one treatment cannot be told from that treatment's effect.
            if np.ptp(treatments[span][regions[span] == region]) == 0:
                continue
            plate_partition = partition._replace(regions=regions[span])
            difference, error = _compute_difference(
                plate_partition,
                region,
                values[span],
                controls.baseline[index],
                controls.min_level[index],
            )
            if difference and sd_z[index, region] > MIN_RANK_Z:
                sd_difference, sd_error = _compute_difference(
                    plate_partition, region, sds[span], controls.cell_sd[index], 0
                )
                total_error = np.hypot(error, sd_error)
                if abs(sd_difference - difference) < MAX_DISAGREEMENT_Z * total_error:
                    difference += (sd_difference - difference) * (error / total_error) ** 2
            is_large = abs(difference) > min_effect
            score = is_large, z_scores[index, region] if is_large else abs(difference)
            if score > best_scores[index]:
                best_scores[index] = score
                effects.name[index] = partition.format_name(region)
                effects.difference[index] = difference
    return effects


def _compute_ranks(plate: Integers, values: Floats) -> Floats:
    """Return the rank, less ½, of each of `values` by plate and then value. Ties share a rank."""
    ties, _ = factorize_keys(plate, values)
    tie_counts = np.bincount(ties)
    return (np.cumsum(tie_counts) - tie_counts / 2)[ties]


def _compute_rank_z(
    centred_ranks: Floats, plate: Integers, regions: Integers, totals: Integers
) -> Floats:
    """Return the size of the rank-sum z, by plate and region; NaN if it is not tested."""
    width = int(regions.max(initial=0)) + 1
    sums, counts = (
        np.bincount(plate * width + regions, weights, len(totals) * width).reshape(-1, width)
        for weights in (centred_ranks, None)
    )
    variances = counts * (totals[:, None] - counts) * (totals[:, None] + 1) / 12
    variances[:, 0] = 0
    return np.abs(sums) / np.sqrt(np.where(variances > 0, variances, np.nan))


def _compute_difference(
    partition: Partition, region: int, values: Floats, baseline: float, min_level: float
) -> tuple[float, float]:
    """Return the percent by which a plate's `region` differs from the rest, and its error."""
    inside = np.sort(values[partition.regions == region])
    low, high = inside[(len(inside) - 1) // 2], inside[len(inside) // 2]

    def compare_with(others: Floats) -> tuple[float, float]:
        """Return the median of `others`, and the region's percent difference from it."""
        others = np.sort(others)
        median = (others[(len(others) - 1) // 2] + others[len(others) // 2]) / 2
        # Of two middle values, take the nearer, so that most of the region has the effect.
        difference = min(max(median, low), high) - median
        return median, 100 * difference / np.fmax(abs(median), min_level) if difference else 0

    outside = values[partition.regions != region]
    median, difference = compare_with(outside)
    deviations = np.sort(np.abs(outside - median))
    error = MEDIAN_SE_FACTOR * MAD_TO_SD * deviations[len(outside) // 2]
    error *= 100 * np.sqrt(1 / len(inside) + 1 / len(outside)) / np.fmax(abs(median), min_level)
    if partition.is_two_sided and abs((low + high) / 2 - baseline) < abs(median - baseline):
        return 0, error
    if partition.is_striped:
        sides = (values[partition.regions == region + step] for step in (-1, 1))
        steps = [np.sign(difference) * compare_with(side)[1] for side in sides if len(side)]
        if steps and max(steps) < MIN_STEP_FRACTION * abs(difference):
            return np.sign(difference) * max(*steps, 0), error
    return difference, error


def _iterate_partitions(wells: Wells, plates: Plates) -> Iterator[Partition]:
    is_edge = np.zeros(len(wells.plate), np.bool_)
    for lines, line_counts, noun, format_line, halves in (
        (wells.row, plates.row_count, "row", _format_row, ("top", "bottom")),
        (wells.column, plates.column_count, "column", str, ("left", "right")),
    ):
        yield from _partition_lines(lines, line_counts[wells.plate], noun, format_line, halves)
        is_edge |= is_outermost(lines, wells.plate, len(line_counts))
    yield Partition(is_edge.astype(np.int64), lambda _: "the edge")


def _partition_lines(
    lines: Integers,
    line_counts: Integers,
    noun: str,
    format_line: Callable[[int], str],
    halves: tuple[str, str],
) -> Iterator[Partition]:
    yield Partition(lines, lambda line: f"{noun} {format_line(line)}", is_striped=True)
    # One tip of an 8-channel dispenser fills two rows of a 384-well plate.
    yield Partition(
        (lines + 1) // 2,
        lambda pair: f"{noun}s {format_line(2 * pair - 1)} and {format_line(2 * pair)}",
        is_striped=True,
    )
    yield Partition(
        2 - lines % 2,
        lambda first: f"every second {noun} from {format_line(first)}",
        is_two_sided=True,
    )
    yield Partition(
        1 + (2 * lines > line_counts),
        lambda half: f"the {halves[half - 1]} half",
        is_two_sided=True,
    )


def _format_row(row: int) -> str:
    return chr(64 + row) if row <= 26 else "A" + chr(38 + row)
