"""False discoveries and missed hits, on simulated screens.

Run `python -m benchmarks.hit_rates` for the table in docs/findings.md. Cells are log-normal with a
CV of 30%, about 400 per well. Each well has a random gain (5% CV) and a random width (5% CV). 4% of
treatments shift the mean by 25%, up or down. 2% increase the width by 50%, and 2% leave a resistant
20% of cells at 1.8 times the mean; neither of these changes the mean.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hetdb.analyses.findings.hit_calling import select_baseline_and_call_hits
from hetdb.stats.baselines import ReadoutWells
from hetdb.stats.cell_scores import compute_l_moments, count_distinct_values
from hetdb.stats.groups import Floats, Groups, Integers
from hetdb.stats.hits import HitCriteria
from hetdb.stats.well_measures import WellMeasures

INACTIVE, SHIFTED, WIDER, RESISTANT = range(4)


@dataclass(frozen=True)
class ScreenDesign:
    plate_map_count: int = 2
    replicate_count: int = 2
    controls_per_plate: int = 16
    cells_per_well: int = 400
    well_noise: float = 0.05
    shift: float = 0.25
    control_offset: float = 0.0
    column_effect: float = 0.0
    sparse_fraction: float = 0.0  # The fraction of treatments that leave a tenth of the cells.
    active_fraction: float = 0.08
    # The fraction of cells with a tenth of the signal. It varies by 15% between wells.
    resting_fraction: float = 0.0
    position: Literal["corner", "edge"] | None = None  # A corner 30% dimmer; an edge 20% brighter.
    # The fraction of wells with a fault that changes their gain by a factor of about 1.5.
    faulty_fraction: float = 0.0
    # Cell counts then vary by 30%, and the gain is proportional to the count to this power.
    density_exponent: float = 0.0
    # An active treatment raises the rate of positive calls, spots or responding cells.
    assay: Literal["calls", "spots", "responders"] | None = None


_DUPLICATES = ScreenDesign(plate_map_count=1, shift=0.4)
_SINGLE_WELLS = ScreenDesign(replicate_count=1, shift=0.4)
DESIGNS = {
    "duplicates, 16 controls a plate": ScreenDesign(),
    "single wells": ScreenDesign(plate_map_count=4, replicate_count=1),
    "one plate, 8 controls": ScreenDesign(
        plate_map_count=1, replicate_count=1, controls_per_plate=8
    ),
    "10% well-to-well noise, triplicates": ScreenDesign(replicate_count=3, well_noise=0.1),
    "controls 20% off the library": ScreenDesign(control_offset=0.2),
    "column effects of 10%": ScreenDesign(column_effect=0.1),
    "a tenth of treatments kill 90% of cells": ScreenDesign(sparse_fraction=0.1),
    "two-peaked cells, in varying shares": ScreenDesign(resting_fraction=0.2),
    "30% of treatments active": ScreenDesign(active_fraction=0.3),
    "0/1 calls": ScreenDesign(assay="calls", cells_per_well=100),
    "spot counts": ScreenDesign(assay="spots", cells_per_well=100),
    "activation, 3% spontaneous responders": ScreenDesign(assay="responders", cells_per_well=100),
    "a dim corner, single wells": replace(_SINGLE_WELLS, position="corner"),
    "a dim corner, duplicates": replace(_DUPLICATES, position="corner"),
    "a bright edge, single wells": replace(_SINGLE_WELLS, position="edge"),
    "signal depends on cell density": replace(_DUPLICATES, density_exponent=0.4),
    "heavy tails (1% faulty wells), duplicates": replace(_DUPLICATES, faulty_fraction=0.01),
    "heavy tails (1% faulty wells), single wells": replace(_SINGLE_WELLS, faulty_fraction=0.01),
    "nothing active": ScreenDesign(active_fraction=0),
}


def simulate_wells(design: ScreenDesign, seed: int) -> tuple[ReadoutWells, WellMeasures, Integers]:
    """Return plates of 320 sample wells plus controls, and each treatment's true effect."""
    rng = np.random.default_rng(seed)
    active, wells_per_plate = design.active_fraction, 320 + design.controls_per_plate
    true_effects = rng.choice(
        4, 320 * design.plate_map_count, p=[1 - active, active / 2, active / 4, active / 4]
    )
    plate, well_index = np.divmod(
        np.arange(design.plate_map_count * design.replicate_count * wells_per_plate),
        wells_per_plate,
    )
    group = np.where(well_index < 320, plate // design.replicate_count * 320 + well_index, -1)
    column, row = np.divmod(well_index, 16)
    effect = np.where(group >= 0, true_effects[group], INACTIVE)
    is_sparse = (rng.uniform(size=len(true_effects)) < design.sparse_fraction)[group] & (group >= 0)
    cell_counts = 30 + rng.poisson((design.cells_per_well - 30) * np.where(is_sparse, 0.03, 1))
    if design.density_exponent:
        cell_counts = rng.poisson(cell_counts * rng.lognormal(0, 0.3, len(plate)))

    gain = rng.lognormal(0, design.well_noise, len(plate))
    gain *= cell_counts**design.density_exponent
    if design.position == "corner":
        gain *= 1 - 0.3 * np.exp(-((np.hypot(row - 2, column - 2) / 4) ** 2))
    elif design.position == "edge":
        gain *= np.where((row % 15 == 0) | (column == 0) | (column == column.max()), 1.2, 1)
    if design.faulty_fraction:
        is_faulty = rng.uniform(size=len(plate)) < design.faulty_fraction
        gain *= np.where(is_faulty, rng.lognormal(0, 0.5, len(plate)), 1)
    gain *= rng.lognormal(0, design.column_effect, column.max() + 1)[column]
    gain *= np.where(group < 0, 1 - design.control_offset, 1)
    shifts = rng.choice([-design.shift, design.shift], len(true_effects))
    gain *= np.where(effect == SHIFTED, 1 + shifts[group], 1)
    width = 0.3 * rng.lognormal(0, 0.05, len(plate)) * np.where(effect == WIDER, 1.5, 1)

    well = np.repeat(np.arange(len(plate)), cell_counts)
    cells = 1000 * gain[well] * rng.lognormal(-(width[well] ** 2) / 2, width[well])
    resistant_well_cells = np.flatnonzero(effect[well] == RESISTANT)
    cells[resistant_well_cells] *= np.where(
        rng.uniform(size=len(resistant_well_cells)) < 0.2, 1.8, 0.8
    )
    if design.resting_fraction:
        resting_fractions = design.resting_fraction * rng.lognormal(0, 0.15, len(plate))
        cells[rng.uniform(size=len(cells)) < resting_fractions[well]] *= 0.1
    if design.assay:
        true_effects = np.where(true_effects == SHIFTED, SHIFTED, INACTIVE)
        rates = np.where(effect == SHIFTED, 0.3, 0.03) * rng.lognormal(0, 0.05, len(plate))
        cells = _simulate_rare_events(rng, design.assay, rates[well])
    mean = np.bincount(well, cells) / cell_counts
    sd = np.sqrt(np.bincount(well, (cells - mean[well]) ** 2) / (cell_counts - 1))
    sorted_cells = Groups(cells, np.append(0, cell_counts.cumsum())).to_sorted()
    moments = (*compute_l_moments(sorted_cells), count_distinct_values(sorted_cells))
    wells = ReadoutWells(plate, row, column, group, group < 0, cell_counts.astype(float))
    return wells, WellMeasures(mean, sd, *moments), true_effects


def _simulate_rare_events(rng: np.random.Generator, assay: str, rates: Floats) -> Floats:
    """Return a value for each cell: a call, a spot count, or a responder's high signal."""
    if assay == "spots":
        return rng.poisson(rng.exponential(10 * rates)).astype(float)
    is_responding = rng.uniform(size=len(rates)) < rates
    if assay == "calls":
        return is_responding.astype(float)
    return np.where(is_responding, 1000, 100) * rng.lognormal(0, 0.3, len(rates))


def measure_hit_rates(design: ScreenDesign, seeds: range) -> dict[str, float]:
    """Return each rate in percent, averaged over one simulated screen for each of `seeds`."""
    rates = []
    for seed in seeds:
        wells, measures, true_effects = simulate_wells(design, seed)
        choice = select_baseline_and_call_hits(
            wells, measures, np.ones(len(true_effects), dtype=bool), "auto", HitCriteria()
        )
        assert choice.calls is not None
        by_mean, by_shape = choice.calls.is_mean_hit, choice.calls.is_shape_hit
        has_shape_change = true_effects >= WIDER
        rates.append(
            {
                "took the samples": choice.baseline == "samples",
                "false mean hits": _compute_fraction(true_effects != SHIFTED, by_mean),
                "false shape hits": _compute_fraction(~has_shape_change, by_shape),
                "shifts found": _compute_fraction(by_mean, true_effects == SHIFTED),
                "shape changes found by the mean": _compute_fraction(by_mean, has_shape_change),
                "shape changes found": _compute_fraction(by_mean | by_shape, has_shape_change),
            }
        )
    return {
        name: 100 * np.mean([screen_rates[name] for screen_rates in rates]) for name in rates[0]
    }


def _compute_fraction(flags, mask) -> float:
    return flags[mask].mean() if mask.any() else 0.0


def main() -> None:
    for index, (name, design) in enumerate(DESIGNS.items()):
        # With nothing active a screen's rate is 0 or 1, so its mean needs more screens.
        rates = measure_hit_rates(design, range(100 if design.active_fraction else 300))
        if index == 0:
            print("| screen | " + " | ".join(rates) + " |\n" + "|---" * 7 + "|")
        print(f"| {name} | " + " | ".join(f"{value:.1f}%" for value in rates.values()) + " |")


if __name__ == "__main__":
    main()
