"""Mixture fits

Simulated wells of 100 to 1,000 cells: a quarter each normal, log-normal, bimodal and of three
random components. hetdb fits one, two and three normal components to 2,000 of them through SQL on
one thread, sort included. scikit-learn's `GaussianMixture` runs at its defaults, on 200 of the
wells, and is scaled. Likelihoods are compared on those wells' fits of two and three components.
"""

from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import hetdb
from benchmarks.harness import BenchmarkResult, measure_min_time
from hetdb.stats.groups import Floats, Groups
from hetdb.stats.mixtures import fit_mixtures

WELL_COUNT, PEER_SAMPLE_SIZE = 2000, 200


def simulate_well(seed: int) -> Floats:
    rng = np.random.default_rng(seed)
    cell_count = rng.integers(100, 1001)
    if seed % 4 == 0:
        return rng.normal(100, 10, cell_count)
    if seed % 4 == 1:
        return rng.lognormal(5, 0.5, cell_count)
    if seed % 4 == 2:
        return rng.lognormal(np.where(rng.random(cell_count) < rng.random(), 7, 9), 0.4)
    components = rng.choice(3, cell_count, p=rng.dirichlet([1, 1, 1]))
    return rng.normal(rng.normal(30, 4, 3)[components], rng.uniform(0.4, 1.5, 3)[components])


def run_benchmark(temp_directory: Path) -> Iterator[BenchmarkResult]:
    wells = [simulate_well(seed) for seed in range(WELL_COUNT)]
    con = duckdb.connect(config={"threads": 1})
    con.execute("set enable_progress_bar = false")
    hetdb.register(con)
    con.register("wells", pa.table({"cells": wells}))
    sample = [well[:, None] for well in wells[:PEER_SAMPLE_SIZE]]
    models: list[list[GaussianMixture]] = []

    def fit_with_sklearn() -> None:
        models[:] = [[GaussianMixture(k, random_state=0).fit(x) for k in (1, 2, 3)] for x in sample]

    with threadpool_limits(1):  # More threads slow scikit-learn on wells this small.
        peer_seconds = measure_min_time(fit_with_sklearn, 2) * WELL_COUNT / PEER_SAMPLE_SIZE
    peer_log_likelihoods = [
        [m.score(x) * len(x) for m in fits] for fits, x in zip(models, sample, strict=True)
    ]
    log_likelihoods = fit_mixtures(
        Groups.from_lists(wells[:PEER_SAMPLE_SIZE]).to_sorted()
    ).log_likelihood
    matching_fraction = np.mean((log_likelihoods > np.array(peer_log_likelihoods) - 0.1)[:, 1:])
    query = "select sum(subpopulations_by(cells, 'aic', 100).k) from wells"
    yield BenchmarkResult(
        f"three fits of {WELL_COUNT:,} wells; as likely as the peer's in {matching_fraction:.1%}",
        measure_min_time(lambda: con.sql(query).fetchall()),
        "scikit-learn",
        peer_seconds,
        "20×, and 97%",
    )
    query = "select sum(subpopulations(cells).k) from wells"
    yield BenchmarkResult(
        "the same, with the three log-normal fits",
        measure_min_time(lambda: con.sql(query).fetchall()),
    )
