"""Power analysis by simulation: the number of cells needed to detect given subpopulations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hetdb.errors import InputError
from hetdb.stats.groups import Floats, Groups
from hetdb.stats.mixtures import fit_mixtures
from hetdb.stats.subpopulations import SelectionRule, find_subpopulations

MIN_CELLS = 30  # By default, a smaller well is not analysed.
MAX_CELLS = 100_000
MAX_REPEATS = 10_000
_MAX_VALUES_PER_BATCH = 2_000_000
_CANDIDATE_CELL_COUNTS = np.unique(
    np.outer([10, 100, 1000, 10_000], [2, 2.5, 3, 4, 5, 6, 7.5, 10, 12.5, 15])
)


@dataclass(frozen=True)
class Populations:
    """Normal populations, in order of mean."""

    means: Floats
    sds: Floats
    proportions: Floats

    @classmethod
    def from_parameters(
        cls, means: Sequence[float], sds: Sequence[float], proportions: Sequence[float] = ()
    ) -> Populations:
        """Validate a user's parameters. One SD applies to all; the last proportion is optional."""
        count = len(means)
        if count not in (2, 3):
            raise InputError(f"give --mean for each of 2 or 3 populations, not {count}.")
        if len(sds) not in (1, count):
            raise InputError(f"give --sd once, or once for each of the {count} means.")
        if not (np.isfinite([*means, *sds]).all() and min(sds) > 0):
            raise InputError("every --mean must be a finite number, and every --sd above 0.")
        fractions = list(proportions) or [1 / count] * count
        if len(fractions) == count - 1:
            fractions.append(1 - sum(fractions))
        if len(fractions) != count or not (min(fractions) > 0 and abs(sum(fractions) - 1) <= 0.011):
            raise InputError(
                "give --proportion for each mean, as fractions above 0 that sum to 1 "
                f"(0.3, not 30); the last may be left out. Given: {list(proportions)}."
            )
        parameters = np.array(
            [means, np.broadcast_to(sds, count), np.divide(fractions, sum(fractions))]
        )
        return cls(*parameters[:, np.argsort(means, kind="stable")])

    def __str__(self) -> str:
        pairs = zip(self.means, self.sds, strict=True)
        return " and ".join(f"{mean:g} ± {sd:g}" for mean, sd in pairs)

    def simulate_wells(self, cell_count: int, well_count: int, rng: np.random.Generator) -> Groups:
        """Return sorted simulated wells. Each cell's population is drawn at random."""
        components = rng.choice(len(self.means), (well_count, cell_count), p=self.proportions)
        values = np.sort(rng.normal(self.means[components], self.sds[components]), axis=1)
        return Groups(values.ravel(), np.arange(well_count + 1) * cell_count)

    def compute_fit_errors(self, weight: Floats, mean: Floats, sd: Floats) -> dict[str, Floats]:
        """Return the fits' errors in percent, with a column for each population.

        The error of a proportion is in percentage points, and that of a mean of 0 in percent of its
        SD.
        """
        count = len(self.means)
        mean_scale = np.where(self.means == 0, self.sds, np.abs(self.means))
        return {
            "mean_error": 100 * np.abs(mean[:, :count] - self.means) / mean_scale,
            "variance_error": 100 * np.abs((sd[:, :count] / self.sds) ** 2 - 1),
            "proportion_error": 100 * np.abs(weight[:, :count] - self.proportions),
        }


def compute_power_curve(
    populations: Populations,
    power: float = 0.8,
    rule: SelectionRule = "bic",
    repeats: int = 400,
    max_cells: int = 10_000,
    seed: int = 0,
) -> pd.DataFrame:
    """Return a row for each cell count simulated; `is_enough` marks the one that reaches `power`.

    The column `power` is the fraction of wells in which `rule` selected at least as many components
    as there are populations, and `parted` the fraction that also got a cut-off between them all.
    `false_splits` is the fraction of wells that were split although simulated from the largest
    population alone. The errors are medians of the worst population's error, in fits with the true
    number of components.
    """
    if not 0.5 <= power < 1:
        raise InputError(f"--power must be a fraction from 0.5 up to 1, such as 0.8, not {power}.")
    if not (MIN_CELLS <= max_cells <= MAX_CELLS and 20 <= repeats <= MAX_REPEATS and seed >= 0):
        raise InputError(
            f"--max-cells must be from {MIN_CELLS} to {MAX_CELLS:,}, --repeats from 20 to "
            f"{MAX_REPEATS:,}, and --seed at least 0."
        )
    sizes = [
        *(int(size) for size in _CANDIDATE_CELL_COUNTS if MIN_CELLS <= size < max_cells),
        max_cells,
    ]
    rows: dict[int, dict[str, float]] = {}

    def has_sufficient_power(index: int) -> bool:
        if index not in rows:
            rows[index] = _estimate_power(populations, sizes[index], rule, repeats, seed)
        return rows[index]["power"] >= power

    # Large wells are slow to fit, so try every third size first, then step back one at a time.
    coarse_indices = [*range(0, len(sizes) - 1, 3), len(sizes) - 1]
    sufficient_index = next(filter(has_sufficient_power, coarse_indices), None)
    while sufficient_index and has_sufficient_power(sufficient_index - 1):
        sufficient_index -= 1
    return pd.DataFrame(
        [{**rows[index], "is_enough": index == sufficient_index} for index in sorted(rows)]
    )


def _estimate_power(
    populations: Populations, cell_count: int, rule: SelectionRule, repeats: int, seed: int
) -> dict[str, float]:
    rng, population_count = np.random.default_rng([seed, cell_count]), len(populations.means)
    largest = [populations.proportions.argmax()]
    null_model = Populations(populations.means[largest], populations.sds[largest], np.ones(1))
    parts = []
    for wells in np.array_split(
        np.arange(repeats), 1 + cell_count * repeats // _MAX_VALUES_PER_BATCH
    ):
        result = find_subpopulations(populations.simulate_wells(cell_count, len(wells), rng), rule)
        fit = (part[:, population_count - 1] for part in result.normal[2:])
        null_wells = null_model.simulate_wells(cell_count, len(wells), rng)
        errors = populations.compute_fit_errors(*fit)
        outcomes = {
            "power": result.k >= population_count,
            "parted": result.n_populations >= population_count,
            "false_splits": find_subpopulations(null_wells, rule).k > 1,
            **{name: np.fmax.reduce(error, axis=1) for name, error in errors.items()},
        }
        parts.append(pd.DataFrame(outcomes))
    all_outcomes = pd.concat(parts)
    rates = all_outcomes.iloc[:, :3].mean().to_dict()
    return {"n_cells": cell_count, **rates, **all_outcomes.iloc[:, 3:].median().to_dict()}


def compare_one_and_two_components(
    populations: Populations, cell_count: int, repeats: int, rng: np.random.Generator
) -> dict[str, float]:
    """Compare normal fits of two components and one, as the paper does; results are medians."""
    fits = fit_mixtures(populations.simulate_wells(cell_count, repeats, rng), max_components=2)
    aic_gain = fits.aic[:, 0] - fits.aic[:, 1]
    errors = populations.compute_fit_errors(*(part[:, 1] for part in fits[2:]))
    low, high = np.median(errors["mean_error"], axis=0)
    return {
        "aic_1": float(np.median(fits.aic[:, 0])),
        "aic_gain": float(np.median(aic_gain)),
        "share_split": float(np.mean(aic_gain > 0)),
        "low_mean_error": low,
        "high_mean_error": high,
        **{name: float(np.median(error.mean(axis=1))) for name, error in errors.items()},
    }
