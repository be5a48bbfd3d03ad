"""How often the rules on the whole plate fail simulated plates, with and without a fault.

`python -m benchmarks.sample_rates` prints the tables of that section of docs/checks.md. Each screen
is loaded and validated through the public API.
"""

import itertools
import json
import logging
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from benchmarks.check_rates import format_row
from benchmarks.simulated_library import Assay, Fault, SimulatedLibrary
from hetdb.resources import get_resource_directory

REFERENCE_COUNT = 4
# The plate format, and whether the samples are dose series.
DESIGNS = {
    "96 wells": (96, False),
    "384 wells": (384, False),
    "96 wells, dose series": (96, True),
    "384 wells, dose series": (384, True),
}
ASSAY_VARIANTS = {assay: {"assay": assay} for assay in get_args(Assay.__value__)}
CLEAN_PLATE_COUNT = 40
# Each fault is applied to one plate of this many pairs of replicates, in each assay and design.
FAULT_REPEATS = 2
# The well noise at which the inhibition assay's true Z′ is about −0.08.
MARGINAL_NOISE = 0.24

type Outcomes = dict[str, dict[str, list[bool]]]


def find_broken_rules(
    library: SimulatedLibrary, variants: dict[str, Any], reference_count: int
) -> dict[tuple[int, str], dict[str, str]]:
    """Return the severity of each rule that is broken, for each plate's index and readout."""
    with tempfile.TemporaryDirectory() as directory:
        reference = library.plate_names[:reference_count]
        screen = library.load_screen(Path(directory), variants, reference=reference)
        screen.validate()
        broken = screen.sql("from qc_results where not passed")
    severities: dict[tuple[int, str], dict[str, str]] = {
        key: {} for key in itertools.product(range(library.plate_count), variants)
    }
    for row in broken.itertuples():
        severities[library.plate_names.index(row.plate), row.readout][row.rule] = row.severity
    return severities


def measure_design(library: SimulatedLibrary, new_rules: set[str]) -> Iterator[tuple[str, bool]]:
    """Yield the row of the table that each plate belongs to, and whether the plate fails."""
    clean = replace(library, plate_count=CLEAN_PLATE_COUNT)
    for rules in find_broken_rules(clean, ASSAY_VARIANTS, 0).values():
        yield "clean, any rule", "critical" in rules.values()
        yield "clean, these rules", bool(new_rules & rules.keys())
    kinds: list[Any] = [*get_args(Fault.__value__), "confirmed", "unconfirmed"]
    kinds = [
        kind
        for kind in kinds
        if kind not in (("confirmed", "unconfirmed") if library.has_dose_series else ("skipped",))
    ]
    # The second plate of each pair has the fault.
    kind_by_index = dict(zip(itertools.count(REFERENCE_COUNT + 1, 2), kinds * FAULT_REPEATS))
    faulty = replace(
        library,
        plate_count=max(kind_by_index) + 1,
        faults={index: kind for index, kind in kind_by_index.items() if "confirmed" not in kind},
        hit_shares={
            index - offset: 0.7
            for index, kind in kind_by_index.items()
            for offset in range({"confirmed": 2, "unconfirmed": 1}.get(kind, 0))
        },
        seed=library.seed + 1,
    )
    broken_rules = find_broken_rules(faulty, ASSAY_VARIANTS, REFERENCE_COUNT)
    for (index, kind), readout in itertools.product(kind_by_index.items(), ASSAY_VARIANTS):
        rules = broken_rules[index, readout]
        if kind == "half_fields":
            yield "`half_fields`, warned", "missing_fields" in rules
        else:
            name = f"70% actives, {kind}" if "confirmed" in kind else f"`{kind}`"
            yield name, "critical" in rules.values()


def measure_sample_rules() -> Outcomes:
    suite = json.loads((get_resource_directory("expectations") / "samples.json").read_bytes())
    new_rules = {expectation["meta"]["rule"] for expectation in suite["expectations"]}
    outcomes: Outcomes = defaultdict(lambda: defaultdict(list))
    for seed, (design, (plate_format, has_dose_series)) in enumerate(DESIGNS.items()):
        library = SimulatedLibrary(
            0, plate_format, "inhibition", has_dose_series, 2, 80, seed=10 * seed
        )
        for name, is_failed in measure_design(library, new_rules):
            outcomes[name][design].append(is_failed)
    return outcomes


def measure_few_controls() -> Outcomes:
    outcomes: Outcomes = defaultdict(lambda: defaultdict(list))
    variants = {"noisy": {"well_noise": MARGINAL_NOISE}, "good": {}}
    conditions = itertools.product((2, 4), (0, REFERENCE_COUNT))
    for seed, (control_count, reference_count) in enumerate(conditions):
        library = SimulatedLibrary(80, 96, control_count=control_count, seed=seed)
        column = f"{control_count} wells of each control"
        for (_, name), rules in find_broken_rules(library, variants, reference_count).items():
            outcomes[f"{name} assay, passes `z_prime`"][column].append("z_prime" not in rules)
            outcomes[f"{name} assay, passes `pooled_z_prime` too"][column].append(
                not rules.keys() & {"z_prime", "pooled_z_prime"}
            )
    return outcomes


def format_table(heading: str, outcomes: Outcomes) -> Iterator[str]:
    columns = list(dict.fromkeys(column for row in outcomes.values() for column in row))
    yield format_row([heading, *columns])
    yield format_row(["---"] * (len(columns) + 1))
    for name, row in outcomes.items():
        cells = (f"{sum(row[key])} of {len(row[key])}" if key in row else "" for key in columns)
        yield format_row([name, *cells])


def main() -> None:
    logging.getLogger("hetdb").setLevel(logging.ERROR)
    print(*format_table("plates that fail", measure_sample_rules()), "", sep="\n", flush=True)
    print(*format_table("plates", measure_few_controls()), sep="\n")


if __name__ == "__main__":
    main()
