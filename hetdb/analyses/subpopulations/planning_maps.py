"""The simulated maps of "Optical metabolic imaging quantifies heterogeneous cell populations".

Each function returns a row for each point of its map. They use the paper's rules, not BIC.
"""

from itertools import product

import numpy as np
import pandas as pd

from hetdb.analyses.subpopulations.power_analysis import Populations, compare_one_and_two_components
from hetdb.stats.subpopulations import AIC_MARGIN

CELL_COUNTS = (25, 50, 75, 100, 150, 200, 300, 500, 750, 1000)
PROPORTIONS = tuple(np.linspace(0, 1, 11).round(2))
DISTANCES = tuple(np.linspace(0, 2, 21).round(2))
SDS = tuple(np.linspace(0.05, 1, 20).round(2))
SAMPLE_SIZES = (25, 50, 100, 200, 300, 500, 1000, 2000, 5000, 10_000)
EXTENDED_PROPORTIONS = (0, 0.02, 0.05, *PROPORTIONS[1:-1], 0.95, 0.98, 1)

# The means and SDs that the paper measured in MDA-MB-231 and SKBr3 cells; lifetimes are in ns.
PAPER_ENDPOINTS = {
    "redox_ratio": Populations.from_parameters([1.06, 1.92], [0.22, 0.39]),
    "nadh_tm": Populations.from_parameters([0.85, 1.31], [0.11, 0.13]),
    "fad_tm": Populations.from_parameters([1.12, 1.09], [0.13, 0.10]),
}


def simulate_proportion_map(pair: Populations, repeats: int = 25, seed: int = 0) -> pd.DataFrame:
    """Figures 1 to 3: two given populations, by cells and by the higher one's proportion."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {"n_cells": cell_count, "proportion": proportion}
        | compare_one_and_two_components(
            Populations(pair.means, pair.sds, np.array([1 - proportion, proportion])),
            cell_count,
            repeats,
            rng,
        )
        for cell_count, proportion in product(CELL_COUNTS, PROPORTIONS)
    )


def simulate_separation_map(repeats: int = 25, seed: int = 0) -> pd.DataFrame:
    """Figure 10: 300 cells in equal populations around 1, by their distance and SD."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {"distance": distance, "sd": sd}
        | compare_one_and_two_components(
            _build_population_pair(distance, sd, 0.5), 300, repeats, rng
        )
        for distance, sd in product(DISTANCES, SDS)
    )


def simulate_sample_size_map(repeats: int = 5, seed: int = 0) -> pd.DataFrame:
    """Figure 11: the fewest cells with AIC₂ < AIC₁ - 20 in most wells; NaN beyond 10,000."""
    rng = np.random.default_rng(seed)

    def find_min_cell_count(sd: float, distance: float, proportion: float) -> float:
        pair = _build_population_pair(distance, sd, proportion)
        for cell_count in SAMPLE_SIZES:
            comparison = compare_one_and_two_components(pair, cell_count, repeats, rng)
            if comparison["aic_gain"] > AIC_MARGIN:
                return cell_count
        return np.nan

    points = product((0.05, 0.1, 0.25, 0.5), DISTANCES, EXTENDED_PROPORTIONS)
    return pd.DataFrame(
        [(*point, find_min_cell_count(*point)) for point in points],
        columns=["sd", "distance", "proportion", "n_cells"],
    )


def _build_population_pair(distance: float, sd: float, proportion: float) -> Populations:
    means = 1 + distance * np.array([-0.5, 0.5])
    return Populations(means, np.full(2, sd), np.array([1 - proportion, proportion]))
