"""Builds a reference distribution from plates' controls, and finds the most typical plates."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from hetdb.stats.groups import Floats, Groups
from hetdb.stats.normalization import (
    choose_anchor_percentile,
    choose_normalization_method,
    compute_scale_and_shift,
    has_logarithmic_values,
)

MAX_REFERENCE_PLATES = 8

# A control's well means, by plate.
type MeansByPlate = Mapping[str, Floats | list[float]]


@dataclass
class Controls:
    """The raw cells of a plate's usable signal-control and background-control wells."""

    signal: Groups = field(default_factory=lambda: Groups.from_lists([]))
    background: Groups = field(default_factory=lambda: Groups.from_lists([]))


@dataclass(frozen=True)
class Normalization:
    """A normalization method, and the reference levels to which it maps a plate's controls.

    `signal_anchor` is the signal control's `anchor_percentile`, which is usually its median.
    """

    method: str
    signal_median: float
    background_median: float
    anchor_percentile: int
    signal_anchor: float
    is_logarithmic: bool

    def compute_transform(self, plate: Controls) -> tuple[float, float]:
        """Return the scale and shift of `plate`; both are NaN if the method cannot be applied."""
        plate_levels = (
            _compute_percentile_in_place(plate.signal.values.copy(), self.anchor_percentile),
            _compute_percentile_in_place(plate.background.values.copy()),
        )
        return compute_scale_and_shift(
            self.method, *plate_levels, self.signal_anchor, self.background_median
        )


class Reference:
    """The normalization that the reference `plates` define, and their pooled, normalized cells.

    `is_logarithmic` declares the readout a logarithm; otherwise its values decide.
    """

    def __init__(
        self, plates: Mapping[str, Controls], method: str, *, is_logarithmic: bool = False
    ) -> None:
        self.plates = plates
        signals = [plate.signal.values for plate in plates.values()]
        signal = _concatenate_arrays(signals)
        backgrounds = [plate.background.values for plate in plates.values()]
        median = _compute_percentile_in_place(signal)
        percentile = 50
        if method == "auto" and len(signal):
            is_logarithmic = is_logarithmic or has_logarithmic_values(signals, backgrounds)
            method = choose_normalization_method(signal, median, is_logarithmic=is_logarithmic)
            percentile = choose_anchor_percentile(signals, method)
        self.normalization = Normalization(
            "none" if method == "auto" else method,
            median,
            _compute_percentile_in_place(_concatenate_arrays(backgrounds)),
            percentile,
            median if percentile == 50 else _compute_percentile_in_place(signal, percentile),
            is_logarithmic,
        )
        self.compute_transform = self.normalization.compute_transform

    def normalize_controls(self, plate: Controls, control: str = "signal") -> Groups:
        """Return a plate's wells of one control, normalized; empty if it has no scale."""
        scale, shift = self.compute_transform(plate)
        wells: Groups = getattr(plate, control)
        return Groups(wells.values * scale + shift, wells.offsets).drop_nonfinite()

    def build_distribution(
        self, control: str = "signal", plates: Mapping[str, Controls] | None = None
    ) -> Floats:
        """Return the normalized cells of one control, pooled and sorted.

        They are those of `plates`, by default the reference plates.
        """
        plates = self.plates if plates is None else plates
        # Preallocating avoids a second copy of what may be the control cells of every plate.
        cells = np.empty(
            sum(len(getattr(controls, control).values) for controls in plates.values())
        )
        size = 0
        for plate in plates.values():
            values = self.normalize_controls(plate, control).values
            cells[size : size + len(values)] = values
            size += len(values)
        cells = cells[:size]
        cells.sort()
        return cells

    def compute_qc_ks(self, plates: Mapping[str, Controls]) -> dict[str, Floats]:
        """Return the QC-KS of each plate's signal-control wells."""
        from hetdb.stats.ks import compute_ks_distances

        cells = self.build_distribution()
        return {
            name: compute_ks_distances(self.normalize_controls(plate).to_sorted(), cells)
            for name, plate in plates.items()
        }


def has_higher_means(means: MeansByPlate, other_means: MeansByPlate, *, pool: bool) -> bool:
    """Return whether the wells of `means` are higher than those of `other_means` on most plates.

    The means over all plates' wells decide instead if the plates' votes tie or, with `pool`, if any
    plate has only one of the two controls.
    """
    common_plates = means.keys() & other_means.keys()
    votes = sum(
        np.sign(np.mean(means[plate]) - np.mean(other_means[plate])) for plate in common_plates
    )
    if votes and not (pool and means.keys() != other_means.keys()):
        return bool(votes > 0)
    return bool(
        _concatenate_arrays(means.values()).mean()
        >= _concatenate_arrays(other_means.values()).mean()
    )


def select_typical_plates(plates: Mapping[str, Controls], method: str) -> list[str]:
    """Return the most central plate by KS and its nearest neighbours: half, but at most eight."""
    from hetdb.stats.ks import compute_ks_distances

    pooled_reference = Reference(plates, method)
    names = [
        name
        for name in sorted(plates)
        if np.isfinite(pooled_reference.compute_transform(plates[name])[0])
    ]
    if not names:
        return []

    def get_sorted_cells(name: str) -> Floats:
        return np.sort(pooled_reference.normalize_controls(plates[name]).values)

    def sort_by_distance(target: Floats) -> list[str]:
        # Rounding lets equal distances tie, and the stable sort breaks ties by name.
        return sorted(
            names,
            key=lambda name: compute_ks_distances(
                Groups.from_lists([get_sorted_cells(name)]), target
            ).round(12)[0],
        )

    central_plate = sort_by_distance(pooled_reference.build_distribution())[0]
    neighbours = sort_by_distance(get_sorted_cells(central_plate))
    neighbours.remove(central_plate)
    return sorted(
        [central_plate, *neighbours][: min(MAX_REFERENCE_PLATES, math.ceil(len(names) / 2))]
    )


def _concatenate_arrays(arrays: Iterable[Floats | list[float]]) -> Floats:
    return np.concatenate([np.empty(0), *arrays])


def _compute_percentile_in_place(values: Floats, percentile: int = 50) -> float:
    """Return a percentile of `values`, which is reordered. A median is rounded as in SQL."""
    if len(values) == 0:
        return np.nan
    if percentile != 50:
        return float(np.percentile(values, percentile, overwrite_input=True))
    middle_index = len(values) // 2
    values.partition(middle_index)
    upper = values[middle_index]
    lower = upper if len(values) % 2 else values[:middle_index].max()
    return float(upper - (upper - lower) * 0.5)
