"""How often each rule triggers on simulated plates, with and without an injected fault.

`python -m benchmarks.check_rates` prints the tables of docs/checks.md. Each screen is loaded and
validated through the public API. It measures rates and not times, so `make bench` does not run it.
"""

import itertools
import logging
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow.csv

import hetdb
from hetdb.analyses.simulated_screen import DARK_WELLS, Kind, SimulatedScreen

CLIPPING_RULES = ("clipping", "clipped_wells", "missing_tail")
# The rules that should detect each simulated fault.
RULES_BY_FAULT: dict[Kind, tuple[str, ...]] = {
    "clipped": CLIPPING_RULES,
    "clipped_roughly": CLIPPING_RULES,
    "truncated": CLIPPING_RULES,
    "clipped_hits": CLIPPING_RULES,
    "weak": ("qc_ks", "qc_ks_mad"),
    "swapped": ("direction",),
    "noisy": ("z_prime", "robust_z_prime", "ssmd", "control_cv"),
    "leaky": ("signal_to_background", "background_qc_ks"),
    "thin": ("cell_count",),
    "washed_off": ("sparse_wells",),
    "missing": ("missing_values",),
    "edge": ("edge_effect",),
    "row": ("line_effect",),
    "column": ("line_effect",),
    "dark_wells": (),
}
ASSAYS = ("inhibition", "activation")
CELL_COUNTS = (50, 150, 500)
NOISE_LEVELS = (0.01, 0.04, 0.1)
# The plate counts of the screens without faults; the largest has named reference plates.
PLATE_COUNTS = (2, 5, 24)
REFERENCE_PLATE_COUNT = 4


@dataclass
class TriggerCounter:
    """Counts the outcomes of each rule, by level of well noise and whether the rule triggered."""

    counts: dict[Any, Counter[tuple[float, bool]]] = field(
        default_factory=lambda: defaultdict(Counter)
    )

    def record_outcome(self, key: Any, noise: float, is_triggered: bool, count: int = 1) -> None:
        self.counts[key][noise, bool(is_triggered)] += count

    def format_table(self, *headings: str) -> Iterator[str]:
        yield format_row([*headings, *(f"{noise:.0%} well noise" for noise in NOISE_LEVELS)])
        yield format_row(["---"] * (len(headings) + len(NOISE_LEVELS)))
        for key, counts in self.counts.items():
            pairs = [(counts[noise, True], counts[noise, False]) for noise in NOISE_LEVELS]
            cells = [f"{triggered:,} of {triggered + passed:,}" for triggered, passed in pairs]
            yield format_row([*key, *cells])


def format_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def validate_simulated_screen(simulated: SimulatedScreen, reference_count: int) -> tuple[Any, Any]:
    """Return `qc_results` and `well_flags`; the reference is `reference_count` plates."""
    with tempfile.TemporaryDirectory() as directory:
        plate_map = Path(directory, "platemap.csv")
        pyarrow.csv.write_csv(simulated.build_layout(), plate_map)
        screen = hetdb.Screen(Path(directory, "screen.duckdb"))
        screen.load(
            [simulated.simulate_cells(plate_index + 1) for plate_index in range(simulated.plates)],
            layout=plate_map,
            readout="signal",
            reference=simulated.plate_names[:reference_count],
        )
        screen.validate()
        return screen.sql("from qc_results order by severity, rule"), screen.sql("from well_flags")


def generate_conditions() -> Iterator[SimulatedScreen]:
    for seed, (assay, cell_count, noise) in enumerate(
        itertools.product(ASSAYS, CELL_COUNTS, NOISE_LEVELS)
    ):
        yield SimulatedScreen(0, cell_count, 100 * seed, assay, noise, plates_per_day=2)  # type: ignore[arg-type]


def count_false_positives() -> TriggerCounter:
    counter = TriggerCounter()
    for condition, plate_count in itertools.product(generate_conditions(), PLATE_COUNTS):
        simulated = replace(condition, plates=plate_count, seed=condition.seed + plate_count)
        results, flags = validate_simulated_screen(
            simulated, REFERENCE_PLATE_COUNT if plate_count == max(PLATE_COUNTS) else 0
        )
        noise = simulated.well_noise
        for _, passed in results[results.severity == "critical"].groupby("plate").passed:
            counter.record_outcome(("any critical rule",), noise, not passed.all())
        for flag, well_count in (
            ("qc_ks", 64 * plate_count),
            ("replicate_outlier", 384 * plate_count),
        ):
            flagged_count = int((flags.flag == flag).sum())
            counter.record_outcome((f"wells flagged `{flag}`",), noise, True, flagged_count)
            counter.record_outcome(
                (f"wells flagged `{flag}`",), noise, False, well_count - flagged_count
            )
        for row in results.itertuples():
            counter.record_outcome((f"`{row.rule}`",), noise, not row.passed)
    return counter


def count_detections() -> TriggerCounter:
    counter = TriggerCounter()
    faults_by_plate = dict(enumerate([*RULES_BY_FAULT, *RULES_BY_FAULT], REFERENCE_PLATE_COUNT + 1))
    for condition in generate_conditions():
        simulated = replace(condition, plates=max(faults_by_plate), kinds=faults_by_plate)
        results, flags = validate_simulated_screen(simulated, REFERENCE_PLATE_COUNT)
        failed_rules_by_plate = results[~results.passed].groupby("plate").rule.agg(set)
        outliers = flags[flags.flag == "replicate_outlier"].groupby("plate").well.agg(set)
        for plate_number, fault in faults_by_plate.items():
            plate, noise = simulated.plate_names[plate_number - 1], simulated.well_noise
            failed_rules = failed_rules_by_plate.get(plate, set())
            if RULES_BY_FAULT[fault] == CLIPPING_RULES:
                counter.record_outcome(
                    (f"`{fault}`", "any clipping rule"), noise, failed_rules & set(CLIPPING_RULES)
                )
                continue
            for rule in RULES_BY_FAULT[fault]:
                counter.record_outcome((f"`{fault}`", f"`{rule}`"), noise, rule in failed_rules)
            for well in DARK_WELLS if fault == "dark_wells" else ():
                is_flagged = well in outliers.get(plate, ())
                counter.record_outcome(
                    (f"`{fault}`", "`replicate_outlier`, by well"), noise, is_flagged
                )
        if condition.cells_per_well == CELL_COUNTS[1]:
            _record_screen_wide_faults(counter, condition)
    return counter


def _record_screen_wide_faults(counter: TriggerCounter, condition: SimulatedScreen) -> None:
    noise = condition.well_noise
    results, _ = validate_simulated_screen(
        replace(condition, plates=24, daily_gain=0.93), REFERENCE_PLATE_COUNT
    )
    last_day = results[(results.rule == "drift") & (results.plate == "P0024")]
    counter.record_outcome(
        ("7% darker each day", "`drift`, by day 12"), noise, not last_day.passed.all()
    )
    results, _ = validate_simulated_screen(replace(condition, plates=2, kinds={1: "clipped"}), 2)
    clipping = results[results.rule.isin(CLIPPING_RULES) & (results.plate == "P0001")]
    counter.record_outcome(
        ("`clipped`, one of two references", "any clipping rule"), noise, not all(clipping.passed)
    )


def main() -> None:
    logging.getLogger("hetdb").setLevel(logging.ERROR)
    print(*count_false_positives().format_table("fires on clean plates"), "", sep="\n", flush=True)
    print(*count_detections().format_table("planted fault", "caught by"), sep="\n")


if __name__ == "__main__":
    main()
