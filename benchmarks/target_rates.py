"""False discoveries and missed genes, on simulated RNAi screens with off-target reagents.

Run `python -m benchmarks.target_rates` for the table in docs/findings.md. A screen has 640 genes,
and each reagent has duplicate wells with 6% noise. 4% of the genes are true hits, and 80% of their
reagents lower the mean by 30% to 70%. An off-target reagent changes it by 20% to 50%, up or down.
"""

from dataclasses import dataclass

import numpy as np

from hetdb.analyses.findings.hit_calling import select_baseline_and_call_hits
from hetdb.stats.baselines import ReadoutWells
from hetdb.stats.hits import HitCriteria
from hetdb.stats.targets import call_target_hits
from hetdb.stats.well_measures import WellMeasures

GENE_COUNT, SAMPLES_PER_PLATE, WELLS_PER_PLATE = 640, 320, 336


@dataclass(frozen=True)
class LibraryDesign:
    reagents_per_gene: int = 4
    off_target_fraction: float = 0.05
    true_fraction: float = 0.04


DESIGNS = {
    "4 reagents a gene, none off-target": LibraryDesign(off_target_fraction=0),
    "4 reagents, 5% off-target": LibraryDesign(),
    "4 reagents, 20% off-target": LibraryDesign(off_target_fraction=0.2),
    "3 reagents, 5% off-target": LibraryDesign(reagents_per_gene=3),
    "2 reagents, 5% off-target": LibraryDesign(reagents_per_gene=2),
    "4 reagents, 10% off-target, no true gene": LibraryDesign(4, 0.1, 0),
}


def measure_screen(design: LibraryDesign, seed: int) -> dict[str, float]:
    """Return one simulated screen's fractions of false and of detected genes."""
    rng = np.random.default_rng(seed)
    gene = rng.permutation(np.repeat(np.arange(GENE_COUNT), design.reagents_per_gene))
    is_true = rng.uniform(size=GENE_COUNT) < design.true_fraction
    is_effective = is_true[gene] & (rng.uniform(size=len(gene)) < 0.8)
    is_off_target = rng.uniform(size=len(gene)) < design.off_target_fraction
    gain = 1 - is_effective * rng.uniform(0.3, 0.7, len(gene))
    gain *= 1 + is_off_target * rng.uniform(0.2, 0.5, len(gene)) * rng.choice([-1, 1], len(gene))

    well_count = 2 * len(gene) // SAMPLES_PER_PLATE * WELLS_PER_PLATE
    plate, well_index = np.divmod(np.arange(well_count), WELLS_PER_PLATE)
    group = np.where(
        well_index < SAMPLES_PER_PLATE, plate // 2 * SAMPLES_PER_PLATE + well_index, -1
    )
    column, row = np.divmod(well_index, 16)
    mean = np.where(group >= 0, gain[group], 1) * rng.lognormal(0, 0.06, well_count)
    wells = ReadoutWells(plate, row, column, group, group < 0, np.full(well_count, 400.0))
    measures = WellMeasures(mean, 0.3 * mean, *np.full((4, well_count), np.nan))
    calls = select_baseline_and_call_hits(
        wells, measures, np.ones(len(gene), dtype=bool), "auto", HitCriteria()
    ).calls
    assert calls is not None
    is_hit = call_target_hits(gene, calls.tests[0], calls.pct_shift, HitCriteria()).is_hit
    has_reagent_hit = np.bincount(gene, calls.is_mean_hit) > 0
    is_detectable = np.bincount(gene, is_effective) >= 2
    return {
        "false, if one reagent made a hit": (has_reagent_hit & ~is_true).sum()
        / max(has_reagent_hit.sum(), 1),
        "false target hits": (is_hit & ~is_true).sum() / max(is_hit.sum(), 1),
        "genes with two working reagents found": is_hit[is_detectable].sum()
        / max(is_detectable.sum(), 1),
    }


def measure_target_rates(design: LibraryDesign, seeds: range) -> dict[str, float]:
    """Return each rate in percent, averaged over one simulated screen for each of `seeds`."""
    screens = [measure_screen(design, seed) for seed in seeds]
    return {name: 100 * np.mean([screen[name] for screen in screens]) for name in screens[0]}


def main() -> None:
    for index, (name, design) in enumerate(DESIGNS.items()):
        rates = measure_target_rates(design, range(100))
        if index == 0:
            print("| library | " + " | ".join(rates) + " |\n" + "|---" * 4 + "|")
        print(f"| {name} | " + " | ".join(f"{value:.1f}%" for value in rates.values()) + " |")


if __name__ == "__main__":
    main()
