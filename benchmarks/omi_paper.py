"""Reruns the simulations of "Optical metabolic imaging quantifies heterogeneous cell populations".

`python -m benchmarks.omi_paper` prints each claim and the result of the paper's AIC rules.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats

from hetdb.analyses.subpopulations import planning_maps as maps
from hetdb.stats.subpopulations import compute_cutoff, find_subpopulations

REPEATS = 100
type Claim = tuple[str, str, str]


def check_cell_line_claims() -> Iterator[Claim]:
    redox, nadh, fad = (
        maps.simulate_proportion_map(pair, REPEATS).query("0 < proportion < 1")
        for pair in maps.PAPER_ENDPOINTS.values()
    )
    large_samples = nadh.query("n_cells > 75")
    yield (
        "NAD(P)H τm, over 75 cells: two populations found",
        "in all data sets",
        f"in {large_samples.share_split.mean():.1%}; "
        f"{large_samples.share_split.min():.0%} at the worst point",
    )
    balanced_samples = nadh.query("n_cells > 100 and 0.2 <= proportion <= 0.8")
    yield (
        "NAD(P)H τm, over 100 cells, 20 to 80%: error of the means",
        "within 1%",
        f"median {balanced_samples.mean_error.median():.1f}%; "
        f"{balanced_samples.mean_error.max():.1f}% at worst",
    )
    yield (
        "FAD τm: two populations found",
        "not in most data sets",
        f"in {fad.share_split.mean():.0%}",
    )
    large_samples = redox.query("n_cells >= 300")
    below_80_percent, above_80_percent = (
        large_samples.query(f"proportion {operator} 0.8").share_split for operator in ("<", ">")
    )
    yield (
        "Redox ratio, 300 cells or more: two populations found",
        "when SKBr3 is under 80%",
        f"in {below_80_percent.mean():.0%} under 80%, and in {above_80_percent.mean():.0%} at 90%",
    )


def check_boundary_claims() -> Iterator[Claim]:
    grid = maps.simulate_separation_map(REPEATS)
    rules = (
        ("AIC₂ < AIC₁", grid.aic_gain > 0, "0.46 · distance + 0.0821"),
        ("AIC lower by 5%", grid.aic_gain > 0.05 * grid.aic_1.abs(), "0.2563 · distance + 0.0832"),
    )
    for name, is_resolved, published in rules:
        slope, intercept = _fit_boundary(grid, is_resolved)
        sign = "+" if intercept >= 0 else "−"
        yield (
            f"300 cells, {name} in most wells: SD below",
            published,
            f"{slope:.2f} · distance {sign} {abs(intercept):.3f}",
        )
    sizes = maps.simulate_sample_size_map().dropna()
    yield (
        "Least distance resolved in 10,000 cells, at SD 0.05, 0.1, 0.25 and 0.5",
        "0.3, 0.4, 0.6, 0.8",
        ", ".join(f"{distance:g}" for distance in sizes.groupby("sd").distance.min()),
    )


def _fit_boundary(grid: pd.DataFrame, is_resolved: pd.Series) -> np.ndarray:
    """Fit a line to the maximum resolved SD at each distance, where that SD is inside `grid`."""
    resolved_counts = is_resolved.groupby(grid.distance).sum()
    interior_counts = resolved_counts[(resolved_counts > 0) & (resolved_counts < len(maps.SDS))]
    return np.polyfit(interior_counts.index, (interior_counts + 0.5) * maps.SDS[0], 1)


def check_threshold_claims() -> Iterator[Claim]:
    pair = maps.PAPER_ENDPOINTS["nadh_tm"]
    exact_cutoff = compute_cutoff(pair.means[0], pair.sds[0], pair.means[1], pair.sds[1])
    distance = (exact_cutoff - pair.means[0]) / pair.sds[0]
    fitted_cutoffs = find_subpopulations(
        pair.simulate_wells(200, 400, np.random.default_rng(0)), "aic_margin"
    ).cutoff
    yield (
        "NAD(P)H τm cut-off",
        "1.06 ns, 1.9 SD from each mean",
        f"{exact_cutoff:.3f} ns, {distance:.2f} SD; fitted to 200 cells, "
        f"{np.nanmean(fitted_cutoffs):.3f} ± {np.nanstd(fitted_cutoffs):.3f} ns",
    )
    yield (
        "Cells that it classifies correctly",
        "95.2% of real cells",
        f"{stats.norm.cdf(distance):.1%} of normal ones",
    )


if __name__ == "__main__":
    print("| claim | published | rerun |\n|---|---|---|")
    for claim in (*check_cell_line_claims(), *check_boundary_claims(), *check_threshold_claims()):
        print("| " + " | ".join(claim) + " |")
