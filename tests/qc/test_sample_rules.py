import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import hetdb
from benchmarks.simulated_library import SimulatedLibrary
from tests.screens import get_statuses, read_failed_rules, simulate_plate

RULE_BY_FAULT = {
    "unstained": "sample_wells",
    "dim": "sample_wells",
    "half_unstained": "region",
    "half_defocused": "region",
    "dead_tip": "region",
    "stripes": "region",
    "edge": "region",
    "duplicate": "duplicate",
    "half_empty": "missing_wells",
    "truncated": "truncated_export",
}
# Plates are replicates in pairs. The first of each pair is sound.
FAULTS = dict(
    zip(range(3, 99, 2), [*RULE_BY_FAULT, "noisy", "half_fields", "rotated"], strict=False)
)
PLATE_BY_FAULT = {fault: f"P{index + 1:03}" for index, fault in FAULTS.items()}
HIT_SHARES = {26: 0.15, 27: 0.15, 28: 0.7, 29: 0.7, 30: 0.7}
LIBRARY = SimulatedLibrary(
    31, 96, replicate_count=2, cells_per_well=80, faults=FAULTS, hit_shares=HIT_SHARES
)


@pytest.fixture(scope="module")
def faulty_file(build_database_once):
    def build(directory):
        screen = LIBRARY.load_screen(directory, reference=["P001", "P002"])
        screen.validate()
        return screen.path

    return build_database_once("sample-faults", build)


@pytest.fixture
def faulty(faulty_file, copy_screen):
    return copy_screen(faulty_file)


def get_reasons(screen):
    return screen.status().set_index("plate")["reasons"]


def test_each_fault_fails_its_rule_and_sound_plates_pass(faulty):
    failures = read_failed_rules(faulty)
    for fault, rule in RULE_BY_FAULT.items():
        assert rule in failures.pop(PLATE_BY_FAULT[fault]), fault
    assert failures.pop(PLATE_BY_FAULT["noisy"]) & {"sample_wells", "sample_spread"}
    # P029 and P030 confirm each other's actives, whereas P031 has no replicate.
    assert "sample_wells" in failures.pop("P031")
    assert failures == {"P027": {"rotation"}, "P028": {"rotation"}}
    warnings = read_failed_rules(faulty, "warning")
    warned = {name for name, rules in warnings.items() if "missing_fields" in rules}
    assert warned == {PLATE_BY_FAULT["half_fields"]}


def test_reasons_name_the_region_the_other_plate_and_the_remedy(faulty):
    reasons = get_reasons(faulty)
    assert (
        "the samples in row C differ from the others by -96%" in reasons[PLATE_BY_FAULT["dead_tip"]]
    )
    assert "the left half" in reasons[PLATE_BY_FAULT["half_unstained"]]
    assert "every second row from A" in reasons[PLATE_BY_FAULT["stripes"]]
    assert "100% of its wells have the same values as P017" in reasons["P018"]
    assert "its last 11 sample and negative-control wells" in reasons[PLATE_BY_FAULT["truncated"]]
    assert "its replicate P028 when turned by 180°" in reasons["P027"]
    assert "hetdb review DB P031 --accept" in reasons["P031"]
    checks = faulty.sql("from sample_checks").set_index("plate")
    differences = checks.loc[
        [PLATE_BY_FAULT["stripes"], PLATE_BY_FAULT["edge"]], "region_difference"
    ]
    assert differences.tolist() == pytest.approx([-50, 50], abs=7)


def test_a_new_copy_fails_even_if_its_name_sorts_first_and_changes_no_earlier_verdict(faulty):
    before = get_statuses(faulty.status())
    cells = (
        LIBRARY.simulate_cells(4).to_pandas().assign(plate="A000").sample(frac=1, random_state=0)
    )
    plate_map = LIBRARY.build_layout().to_pandas().query("plate == 'P005'").assign(plate="A000")
    plate_map.to_csv(faulty.path.parent / "copy.csv", index=False)
    faulty.load(cells, layout=faulty.path.parent / "copy.csv")
    faulty.refresh()
    assert get_statuses(faulty.status()) == before | {"A000": "unchecked"}
    assert get_statuses(faulty.validate()) == before | {"A000": "failed"}
    assert "the same values as P005" in get_reasons(faulty)["A000"]


def test_a_verdict_lapses_when_a_plate_that_it_depends_on_changes(faulty):
    before = get_statuses(faulty.status())
    faulty.sql(
        "insert into excluded_wells values ('P017', 'B02'), ('P028', 'B02'), ('P030', 'B02')",
        write=True,
    )
    lapsed = ["P017", "P018", "P027", "P028", "P029", "P030"]
    # This plate has fewer than 8 wells of a control, and borrows the variance of P017.
    lapsed.append(PLATE_BY_FAULT["truncated"])
    assert get_statuses(faulty.status()) == before | dict.fromkeys(lapsed, "unchecked")
    assert get_statuses(faulty.validate()) == before


def test_limits_follow_their_settings(faulty):
    limits = {
        "max_pct_deviant_wells": 100,
        "max_sample_spread": 1000,
        "max_region_effect": 10_000,
        "missing_wells_limit": 101,
        "max_trailing_wells": 11,
        "max_pct_duplicate_wells": 100,
    }
    faulty.validate(config={"checks": limits})
    assert read_failed_rules(faulty) == {"P027": {"rotation"}, "P028": {"rotation"}}


HALF_DIFFERENCES = {"A": 220, "B": 180, "C": 260, "D": 10}


def build_dose_plates():
    faults = {2: "skipped", 3: "skipped", 4: "dim", 5: "dead_tip"}
    library = SimulatedLibrary(7, has_dose_series=True, faults=faults)
    cells = pa.concat_tables(map(library.simulate_cells, range(7))).drop_columns("field")
    return cells.to_pandas().merge(library.build_layout().to_pandas())


def build_plate_with_two_control_wells(name, half_difference):
    """Return a plate whose negative wells have the means 1000 ± `half_difference`."""
    cells = simulate_plate(name, wells=2, sample=None)
    means = {"A01": 1000 - half_difference, "B01": 1000 + half_difference, "A02": 99, "B02": 101}
    cells["signal"] += cells["well"].map(means) - cells.groupby("well")["signal"].transform("mean")
    return cells


def build_drifting_plate(day):
    return simulate_plate(
        f"P{day}",
        negative=lambda rng, n: rng.normal(1, 0.05, n),
        positive=lambda rng, n: rng.normal(1.3 - 0.1 * day / 7, 0.05, n),
        sample=None,
    ).assign(date=f"2025-01-0{day + 1}")


@pytest.fixture(scope="module")
def assays_file(build_database_once):
    """Three unrelated screens, as assays of one database, so that one validation covers them."""

    def build(directory):
        pooled = [build_plate_with_two_control_wells(*item) for item in HALF_DIFFERENCES.items()]
        cells = pd.concat(
            [
                build_dose_plates().assign(cell_line="doses"),
                pd.concat(pooled).assign(cell_line="pooled"),
                pd.concat(map(build_drifting_plate, range(8))).assign(cell_line="drift"),
            ],
            ignore_index=True,
        )
        cells.drop(columns="signal").drop_duplicates().to_csv(directory / "map.csv", index=False)
        screen = hetdb.Screen(directory / "screen.duckdb")
        screen.load(
            cells[["plate", "well", "signal"]],
            layout=directory / "map.csv",
            readout="signal",
            assays={
                "doses": {"reference": ["P001"]},
                "pooled": {"normalization": "none", "max_qc_ks": 1},
                "drift": {"reference": ["P0"]},
            },
        )
        screen.validate()
        return screen.path

    return build_database_once("sample-assays", build)


@pytest.fixture
def assays(assays_file, copy_screen):
    return copy_screen(assays_file)


def test_dose_series_pass_unless_they_zigzag_or_are_displaced(assays):
    failures = read_failed_rules(assays)
    assert {name: rules for name, rules in failures.items() if name.startswith("P00")} == {
        "P003": {"zigzag"},
        "P004": {"zigzag"},
        "P005": {"sample_wells"},
        "P006": {"region"},
    }
    assert "rows E and F" in get_reasons(assays)["P006"]


def test_controls_that_agree_by_chance_fail_on_the_pooled_variance(assays):
    lucky = assays.sql("from sample_checks join plate_qc using (plate) where plate = 'D'").iloc[0]
    pooled_sd = np.sqrt(np.mean(2 * np.square(list(HALF_DIFFERENCES.values()))))
    assert lucky["z_prime"] == pytest.approx(1 - 3 * np.sqrt(2) * (10 + 1) / 900)
    assert lucky["pooled_z_prime"] == pytest.approx(1 - 3 * (pooled_sd + np.sqrt(2)) / 900)
    assert read_failed_rules(assays)["D"] == {"pooled_z_prime"}


def test_a_small_window_that_loses_a_third_gets_the_drift_warning(assays):
    warnings = assays.status().set_index("plate")["warnings"]
    assert "the control window has drifted by -33%" in warnings["P7"]


def test_no_real_plate_fails_a_rule_on_its_samples(lamin, data, tmp_path):
    """The primary screen has only well means, so simulated cells are scaled to each."""
    wells = pd.read_csv(data / "screens" / "lamin-primary" / "wells.csv")
    wells["role"] = wells["content"].replace({"neg": "negative", "pos": "positive"})
    wells.loc[wells["content"].str.startswith("si"), "role"] = "control"
    wells[["plate", "well", "role"]].assign(treatment=wells["sirna"]).to_csv(
        tmp_path / "map.csv", index=False
    )
    cells = wells.loc[wells.index.repeat(wells["cell_count"].fillna(0).clip(upper=32))]
    shape = np.resize(np.linspace(0.6, 1.4, 16), len(cells))
    columns = {name: cells[name] * shape for name in ("lamin_a", "lamin_b")}
    primary = hetdb.Screen(tmp_path / "primary.duckdb")
    primary.load(
        pa.table({"plate": cells["plate"], "well": cells["well"], **columns}),
        layout=tmp_path / "map.csv",
        readout=list(columns),
    )
    primary.validate()
    rules = {*RULE_BY_FAULT.values(), "sample_spread", "zigzag", "rotation", "pooled_z_prime"}
    for screen, plate_count in ((lamin, 2), (primary, 32)):
        results = screen.sql("from qc_results")
        assert (results["rule"] == "sample_wells").sum() == plate_count
        assert results[results["rule"].isin(rules)]["passed"].all()
