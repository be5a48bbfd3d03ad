"""Dose-response fits

Simulated curves of 10 threefold doses in triplicate and 6 wells at dose zero, with noise of 2 to
10% of the response range: 70% with an EC50 within the dose range, 15% outside it and 15% flat.
hetdb fits 10,000 of them through SQL, with an interval for each EC50. `scipy.optimize.curve_fit`
gets the analytic Jacobian, ln EC50 as its parameter and one starting point estimated from the data;
it is timed on 500 curves and scaled. Its best optimum is the lowest residual sum of squares (RSS)
from that starting point and 9 others. hetdb reaches that optimum if its RSS is at most 0.01%
higher.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from scipy.optimize import curve_fit
from scipy.special import expit

import hetdb
from benchmarks.harness import BenchmarkResult, measure_min_time
from hetdb.stats.groups import Floats

DOSES = np.concatenate([np.zeros(6), np.repeat(30 / 3.0 ** np.arange(10)[::-1], 3)])
# ln 0 is replaced by a value low enough to be on the plateau at any slope.
LOG_DOSES = np.log(DOSES, out=np.full(len(DOSES), -1e4), where=DOSES > 0)
CURVE_COUNT, PEER_SAMPLE_SIZE = 10_000, 500


def simulate_curves(curve_count: int, seed: int = 0) -> Floats:
    """Return one row of responses at `DOSES` for each curve."""
    rng = np.random.default_rng(seed)
    curve_type = rng.choice(4, (curve_count, 1), p=[0.7, 0.075, 0.075, 0.15])
    min_log_dose, max_log_dose = LOG_DOSES[6], LOG_DOSES[-1]
    position = rng.uniform(size=(curve_count, 1))
    centres = [
        min_log_dose + position * (max_log_dose - min_log_dose),
        min_log_dose - 2 * position,
        max_log_dose + 2 * position,
        position,
    ]
    span = (
        rng.choice([-1, 1], (curve_count, 1))
        * rng.uniform(40, 100, (curve_count, 1))
        * (curve_type < 3)
    )
    hill = np.exp(rng.uniform(np.log(0.5), np.log(4), (curve_count, 1)))
    noise = rng.uniform(2, 10, (curve_count, 1)) * rng.normal(size=(curve_count, len(DOSES)))
    return _evaluate_curve(LOG_DOSES, 100, span, np.choose(curve_type, centres), hill) + noise


def _evaluate_curve(log_dose, start, span, centre, hill):
    return start + span * expit(hill * (log_dose - centre))


def _compute_jacobian(log_dose, start, span, centre, hill):
    curve = expit(hill * (log_dose - centre))
    slope = span * curve * (1 - curve)
    return np.column_stack([np.ones_like(curve), curve, -hill * slope, (log_dose - centre) * slope])


def compute_scipy_rss(responses: Floats, centre: float | None = None, hill: float = 1.0) -> float:
    """Fit one curve with SciPy; a fit that does not converge has an infinite RSS."""
    start, end = responses[:6].mean(), responses[-3:].mean()
    if centre is None:
        centre = LOG_DOSES[6 + np.abs(responses[6:] - (start + end) / 2).argmin()]
    initial_parameters = (start, end - start, centre, hill)
    with warnings.catch_warnings(action="ignore"):
        try:
            parameters, _ = curve_fit(
                _evaluate_curve, LOG_DOSES, responses, initial_parameters, jac=_compute_jacobian
            )
        except RuntimeError:
            return np.inf
    return float(((_evaluate_curve(LOG_DOSES, *parameters) - responses) ** 2).sum())


def compute_min_scipy_rss(responses: Floats) -> float:
    starts = [(centre, hill) for centre in LOG_DOSES[[9, 21, 30]] for hill in (0.5, 1.5, 5)]
    return min(
        compute_scipy_rss(responses), *(compute_scipy_rss(responses, *start) for start in starts)
    )


def run_benchmark(temp_directory: Path) -> Iterator[BenchmarkResult]:
    curves = simulate_curves(CURVE_COUNT)
    wells = {
        "compound": np.repeat(np.arange(CURVE_COUNT), len(DOSES)),
        "dose": np.tile(DOSES, CURVE_COUNT),
        "response": curves.ravel(),
    }
    con = duckdb.connect()
    hetdb.register(con)
    con.from_arrow(pa.table(wells)).create("wells")
    query = """
        select fit_dose_response(list(dose), list(response)).rss as rss
        from wells group by compound order by compound
    """
    rss = con.sql(query).fetchnumpy()["rss"]
    min_peer_rss = np.array(
        [compute_min_scipy_rss(responses) for responses in curves[:PEER_SAMPLE_SIZE]]
    )
    optimal_fraction = np.mean(rss[:PEER_SAMPLE_SIZE] <= min_peer_rss * 1.0001)
    yield BenchmarkResult(
        f"{CURVE_COUNT:,} curve fits, reaching SciPy's best optimum on {optimal_fraction:.1%}",
        measure_min_time(lambda: con.sql(query).fetchnumpy()),
        "scipy.optimize.curve_fit",
        measure_min_time(
            lambda: [compute_scipy_rss(responses) for responses in curves[:PEER_SAMPLE_SIZE]]
        )
        * CURVE_COUNT
        / PEER_SAMPLE_SIZE,
        "20×, and 99%",
    )
