import numpy as np
import pandas as pd
import pytest

import hetdb
from hetdb.analyses.simulated_screen import BRIGHT_WELLS, SimulatedScreen
from tests.screens import (
    get_statuses,
    load_plates,
    load_simulated,
    read_failed_rules,
    simulate_plate,
)

KINDS = {3: "clipped", 4: "clipped_roughly", 5: "truncated", 6: "clipped_hits"}


def find_clipped_plates(screen):
    """Return each plate and readout that breaks a clipping rule, by the stored measures."""
    rows = screen.sql(
        "select plate, readout from plate_checks"
        " where (clipping_applies and pct_clipped > max_pct_clipped)"
        " or (clipped_wells_applies and n_clipped_wells > max_clipped_wells)"
        " or (missing_tail_applies and pct_tail_missing > max_pct_tail_missing)"
    )
    return set(zip(rows["plate"], rows["readout"], strict=True))


@pytest.mark.parametrize(
    ("assay", "signal"), [("inhibition", "negative"), ("activation", "positive")]
)
def test_each_kind_of_ceiling_fails_its_plate_with_one_reason(tmp_path, assay, signal):
    simulated = SimulatedScreen(7, 100, 1, assay, kinds=KINDS)
    screen = load_simulated(tmp_path, simulated, reference=["P0001", "P0002"])
    reasons = screen.validate().set_index("plate")["reasons"]
    assert read_failed_rules(screen) == {"P0003": {"clipping"}} | {
        name: {"clipped_wells"} for name in ("P0004", "P0005", "P0006")
    }
    cells = simulated.simulate_cells(3).to_pandas().merge(simulated.build_layout().to_pandas())
    clipped_fraction = (cells["signal"][cells["role"] == signal] == 25_000).mean()
    assert reasons["P0003"] == f"clipped: {clipped_fraction:.0%} of control cells sit at 25,000"
    assert reasons["P0006"] == f"clipped: {len(BRIGHT_WELLS)} wells are cut off at about 50,000"


@pytest.mark.parametrize("kind", ["clipped", "clipped_roughly", "truncated"])
def test_a_clipped_plate_fails_even_as_a_reference(tmp_path, kind):
    screen = load_simulated(tmp_path, SimulatedScreen(2, 100, kinds={1: kind}))
    screen.refresh()
    automatic = screen.sql("select plate from reference_plates").squeeze()
    assert automatic == "P0001" or kind == "truncated"
    assert find_clipped_plates(screen) == {("P0001", "signal")}
    screen.refresh(reference=["P0001", "P0002"])
    assert find_clipped_plates(screen) == {("P0001", "signal")}


def test_a_single_clipped_reference_fails_unless_the_readout_is_declared_bounded(tmp_path):
    screen = load_simulated(tmp_path, SimulatedScreen(2, 100, kinds={1: "clipped"}))
    screen.refresh(reference="P0001")
    assert find_clipped_plates(screen) == {("P0001", "signal")}
    screen.refresh(config={"checks": {"bounded_readouts": ["signal"]}})
    assert find_clipped_plates(screen) == set()


def test_a_ceiling_shared_with_the_reference_warns_and_a_larger_clipped_fraction_fails(tmp_path):
    def simulate_saturated_plate(name, mean):
        return simulate_plate(
            name, negative=lambda rng, n: np.minimum(rng.normal(mean, 500, n), 4095)
        )

    plates = (
        simulate_saturated_plate("A", 3450),
        simulate_saturated_plate("B", 3450),
        simulate_saturated_plate("C", 4000),
    )
    screen = load_plates(tmp_path, *plates, reference=["A", "B"])
    assert get_statuses(screen.validate()) == {"A": "passed", "B": "passed", "C": "failed"}
    assert "clipping" in read_failed_rules(screen)["C"]
    assert "shared_ceiling" in read_failed_rules(screen, "warning")["A"]


def simulate_wide_plate(name, seed, generators):
    """Return a plate of 96 wells with a column for each readout, drawn at each well's level."""
    rng = np.random.default_rng(seed)
    wells = np.array([f"{row}{column:02}" for column in range(1, 13) for row in "ABCDEFGH"])
    levels = np.concatenate([np.ones(16), np.full(16, 0.2), rng.uniform(0.2, 1.05, 64)])
    levels = np.repeat(levels * rng.lognormal(0, 0.02, 96), 80)
    columns = {
        readout: draw_values(rng, levels) * 1.0 for readout, draw_values in generators.items()
    }
    return pd.DataFrame({"plate": name, "well": np.repeat(wells, 80)} | columns)


def load_wide_plates(directory, plates, **options):
    screen = hetdb.Screen(directory / "screen.duckdb")
    readouts = list(plates[0].columns[2:])
    screen.load(plates, readout=readouts, negative="A01:H02", positive="A03:H04", **options)
    screen.refresh()
    return screen


UNCLIPPED_GENERATORS = {
    "calls": lambda rng, level: rng.random(len(level)) < 0.9 * level,
    "rare_calls": lambda rng, level: rng.random(len(level)) < 0.02 * level,
    "rare_spots": lambda rng, level: rng.poisson(0.05 * level),
    "spots": lambda rng, level: rng.poisson(3 * level),
    "many_spots": lambda rng, level: rng.poisson(60 * level),
    "grade": lambda rng, level: rng.binomial(4, 0.85 * level),
    "gray_levels": lambda rng, level: rng.normal(120 * level, 15).round(),
    "roundness": lambda rng, level: rng.beta(8 * level, 1.2),
    "fraction": lambda rng, level: np.clip(rng.normal(0.85 * level, 0.15), 0, 1),
    "percent": lambda rng, level: np.clip(rng.normal(75 * level, 10), 0, 100),
    "angle": lambda rng, level: 180 * rng.random(len(level)) ** (1 / level),
    "mostly_zero": lambda rng, level: (
        (rng.random(len(level)) < level - 0.25) * rng.lognormal(7, 0.5, len(level))
    ),
    "specks": lambda rng, level: np.where(
        rng.random(len(level)) < 0.002, 65_535, rng.lognormal(8, 0.4, len(level)) * level
    ),
}


def test_counts_calls_bounded_readouts_and_saturated_specks_are_not_clipped(tmp_path):
    screen = load_wide_plates(
        tmp_path, [simulate_wide_plate(f"P{seed}", seed, UNCLIPPED_GENERATORS) for seed in range(8)]
    )
    assert len(screen.sql("from plate_checks where missing_tail_applies")) > 7 * len(
        UNCLIPPED_GENERATORS
    )
    assert find_clipped_plates(screen) == set()
    screen.refresh(reference="P0")
    assert find_clipped_plates(screen) == set()


def test_ceilings_are_found_in_counts_fractions_and_wells_with_their_own_background(tmp_path):
    generators = {
        "spots": UNCLIPPED_GENERATORS["spots"],
        "scaled": lambda rng, level: rng.normal(0.6 * level, 0.1 * level),
        "corrected": lambda rng, level: rng.lognormal(8, 0.4, len(level)) * level,
        "compressed": lambda rng, level: rng.lognormal(8, 0.4, len(level)) * level,
    }
    plates = [simulate_wide_plate(name, seed, generators) for seed, name in enumerate("ABC")]
    clipped = plates[2]
    clipped["spots"] = np.minimum(clipped["spots"], 5)
    clipped["scaled"] = np.minimum(clipped["scaled"] * 1.45, 1)
    clipped["corrected"] = np.minimum(clipped["corrected"], 5000) - np.repeat(
        np.linspace(0, 200, 96), 80
    )
    clipped["compressed"] /= (1 + (clipped["compressed"] / 4500) ** 6) ** (1 / 6)
    screen = load_wide_plates(tmp_path, plates, reference=["A", "B"])
    assert find_clipped_plates(screen) == {("C", readout) for readout in generators}


def test_one_bright_reference_well_does_not_flag_other_wells_as_clipped(tmp_path):
    reference = simulate_plate("A")
    reference.loc[reference["well"] == "A01", "signal"] *= 2
    screen = load_plates(tmp_path, reference, simulate_plate("B"), reference="A")
    screen.refresh()
    assert find_clipped_plates(screen) == set()


def test_no_readout_of_the_lamin_screen_is_clipped(lamin):
    columns = lamin.sql("select name from cell_columns where name like 'Nuclei Selected%'")["name"]
    readouts = {f"r{number}": {"expression": name} for number, name in enumerate(columns)}
    for reference in (["HTIF00177"], ["HTIF00183"]):
        lamin.refresh(config={"readouts": readouts, "reference": reference})
        assert len(lamin.sql("from plate_checks where clipping_applies")) >= 14
        assert find_clipped_plates(lamin) == set()


def test_with_named_references_new_plates_change_no_earlier_plates_clipping(tmp_path):
    simulated = SimulatedScreen(6, 60, kinds=dict.fromkeys((3, 4, 5, 6), "clipped"))
    screen = hetdb.Screen(tmp_path / "screen.duckdb")
    options = {"readout": "signal", "negative": "A01:H02", "positive": "I01:P02"}
    query = "from live.plate_clipping where plate <= 'P0003' order by plate"
    screen.load(
        [simulated.simulate_cells(n) for n in (1, 2, 3)], reference=["P0001", "P0002"], **options
    )
    screen.refresh()
    before = screen.sql(query)
    screen.load([simulated.simulate_cells(n) for n in (4, 5, 6)])
    screen.refresh()
    pd.testing.assert_frame_equal(screen.sql(query), before)
    assert len(find_clipped_plates(screen)) == 4


def test_a_bright_plate_that_reaches_the_readouts_bound_has_no_missing_tail(tmp_path):
    def simulate_fraction_plate(name, mean, bound=1.0):
        def draw_values(rng, n):
            return np.minimum(rng.normal(mean, 0.12, n), bound)

        return simulate_plate(
            name, cells=200, negative=draw_values, positive=draw_background, sample=None
        )

    def draw_background(rng, n):
        return rng.normal(0.2, 0.03, n)

    plates = (
        simulate_fraction_plate("A", 0.82),
        simulate_fraction_plate("B", 0.82),
        simulate_fraction_plate("bright", 0.87),
    )
    screen = load_plates(
        tmp_path, *plates, simulate_fraction_plate("cut", 0.82, 0.9), reference=["A", "B"]
    )
    screen.refresh()
    assert find_clipped_plates(screen) == {("cut", "signal")}
