"""Prints how often simulated wells of one population, and of two, get a cut-off.

python -m benchmarks.cutoff_rates
"""

from collections.abc import Callable

import numpy as np

from hetdb.stats.groups import Groups
from hetdb.stats.subpopulations import Subpopulations, find_subpopulations

type Sampler = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]

SINGLE_POPULATIONS: dict[str, Sampler] = {
    "roundness": lambda rng, size: rng.beta(14, 1.8, size),
    "intensity with an offset": lambda rng, size: 300 + rng.lognormal(4, 0.7, size),
    "background subtracted": lambda rng, size: rng.gamma(1.5, 80, size) + rng.normal(0, 25, size),
    "Weibull": lambda rng, size: rng.weibull(1.3, size),
    "Poisson counts": lambda rng, size: rng.poisson(5, size),
    "overdispersed counts": lambda rng, size: rng.negative_binomial(1.5, 0.3, size),
    "floor at zero": lambda rng, size: rng.normal(8, 10, size).clip(0),
    "saturated": lambda rng, size: rng.lognormal(7.8, 0.5, size).clip(max=4095),
    "heavy tails": lambda rng, size: rng.laplace(50, 4, size),
}
TWO_POPULATIONS: dict[str, Sampler] = {
    "50% at 3.5 SD": lambda rng, size: rng.normal(20 + 3.5 * (rng.random(size) < 0.5)),
    "20% at 4 SD": lambda rng, size: rng.normal(20 + 4 * (rng.random(size) < 0.2)),
    "5% ten times as bright": lambda rng, size: rng.lognormal(2.3 * (rng.random(size) < 0.05), 0.3),
    "counts of 2 and 20": lambda rng, size: rng.poisson(2 + 18 * (rng.random(size) < 0.4)),
}


def fit_shape(sampler: Sampler, well_count: int, cell_count: int) -> Subpopulations:
    wells = sampler(np.random.default_rng(0), (well_count, cell_count)).astype(np.float64)
    return find_subpopulations(Groups.from_lists(list(wells)).to_sorted())


def print_rates() -> None:
    print("| shape | 100 cells | 300 cells | 3,000 cells |")
    for name, sampler in (SINGLE_POPULATIONS | TWO_POPULATIONS).items():
        rates = (
            np.isfinite(fit_shape(sampler, well_count, cell_count).cutoff).mean()
            for well_count, cell_count in ((500, 100), (500, 300), (100, 3000))
        )
        print(f"| {name} | {' | '.join(f'{rate:.1%}' for rate in rates)} |")


if __name__ == "__main__":
    print_rates()
