"""Choosing, pinning and resetting the automatic reference."""

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import hetdb
from tests.screens import get_statuses, load_plates, read_failed_rules, simulate_plate

GOOD_PLATES = ["G1", "G2", "G3", "G4"]
WIDE = {"negative": lambda rng, n: rng.normal(1000, 600, n)}
SWAPPED = {
    "negative": lambda rng, n: rng.normal(100, 20, n),
    "positive": lambda rng, n: rng.normal(1000, 150, n),
}


def build_plates(names, **roles):
    return [simulate_plate(name, cells=200, **roles) for name in names]


def list_reference_plates(screen):
    return sorted(screen.sql("select plate from reference_plates where not is_left_out")["plate"])


@pytest.fixture(scope="module")
def pinned_file(build_database_once):
    def build(directory):
        screen = load_plates(directory, *build_plates(GOOD_PLATES))
        screen.validate()
        return screen.path

    return build_database_once("pinned-reference", build)


@pytest.fixture
def pinned(pinned_file, copy_screen):
    return copy_screen(pinned_file)


def test_pinned_reference_outlasts_a_faulty_majority_until_it_is_reset(pinned, tmp_path, cli):
    pins = pinned.sql("select plate, signal_role, is_automatic from reference_pins order by plate")
    assert pins.to_numpy().tolist() == [[name, "negative", True] for name in GOOD_PLATES]
    assert len(pinned.sql("from validations")) == 1
    query = "from well_metrics where plate like 'G%' order by plate, well"
    earlier_wells = pinned.sql(query)

    swapped_plates = [f"S{number}" for number in range(7)]
    load_plates(tmp_path, *build_plates(swapped_plates, **SWAPPED))
    log = cli("validate", pinned.path).err
    assert read_failed_rules(pinned).keys() == set(swapped_plates)
    assert_frame_equal(pinned.sql(query), earlier_wells)
    assert f"{', '.join(swapped_plates)} agree with each other, but differ from the ref" in log

    log = cli("pin", pinned.path, "--reset").err
    assert f"pinned {', '.join(swapped_plates)} as the reference, with the positive control" in log
    assert "--reset` chooses again" in log
    assert read_failed_rules(pinned).keys() == set(GOOD_PLATES)


def test_rejected_or_replaced_plate_leaves_a_pinned_reference(pinned):
    verdicts = pinned.review("G1", decision="reject", reason="expired reagent")
    assert set(verdicts["status"]) == {"passed"}
    assert list_reference_plates(pinned) == ["G2", "G3", "G4"]

    pinned.load(build_plates(["G2"], **WIDE)[0].drop(columns="role"), replace=True)
    pinned.load(simulate_plate("G3", seed=1, cells=200).drop(columns="role"), replace=True)
    assert get_statuses(pinned.validate())["G2"] == "failed"
    assert list_reference_plates(pinned) == ["G3", "G4"]


def test_named_plates_override_the_pin_and_the_setting_turns_it_off(pinned):
    pinned.refresh(reference=["G1"])
    assert list_reference_plates(pinned) == ["G1"]
    with pytest.raises(hetdb.InputError, match="the reference plates are named"):
        pinned.pin(reset=True)
    pinned.refresh(reference=None, **{"checks.auto_pin": False})
    assert len(list_reference_plates(pinned)) == 2


@pytest.mark.parametrize(
    ("roles", "difference"),
    [(WIDE, "the shape of their controls"), (SWAPPED, "which control is the higher")],
)
def test_neither_of_two_equal_groups_passes_until_one_is_rejected(tmp_path, roles, difference):
    plates = [*build_plates(["A1", "A2"], **roles), *build_plates(["G1", "G2"])]
    screen = load_plates(tmp_path, *plates)
    for reasons in screen.validate()["reasons"]:
        assert all(text in reasons for text in (difference, "(A1, A2)", "(G1, G2)"))
    with pytest.raises(hetdb.InputError, match="two groups"):
        screen.pin()

    verdicts = screen.review("A1", "A2", decision="reject", reason="wrong reagent")
    assert get_statuses(verdicts) == {
        "A1": "failed",
        "A2": "failed",
        "G1": "passed",
        "G2": "passed",
    }


def test_unsound_plates_stay_out_of_the_reference_without_a_validation(tmp_path):
    # After normalization, all these plates' negative controls have the same shape.
    swapped = simulate_plate("A1", **SWAPPED | {"negative": lambda rng, n: rng.normal(100, 15, n)})
    unseparated = simulate_plate("A2", positive=lambda rng, n: rng.normal(990, 150, n))
    screen = load_plates(tmp_path, swapped, unseparated, *build_plates(["G1", "G2"]))
    screen.refresh()
    assert sorted(screen.sql("from reference_candidates")["plate"]) == ["G1", "G2"]
    assert screen.sql("from reference_constants")["qe_high"].item() < 2000


def test_the_plates_of_a_failing_assay_that_pass_by_chance_are_not_pinned(tmp_path):
    def build_plate(name, well_sd):
        offsets = iter(well_sd * np.resize([-1, 1], 8))
        return simulate_plate(
            name, negative=lambda rng, n: rng.normal(1000 + next(offsets), 150, n)
        )

    plates = [
        build_plate(f"P{index}", well_sd) for index, well_sd in enumerate([170] * 4 + [290] * 6)
    ]
    screen = load_plates(tmp_path, *plates, max_qc_ks=1, normalization="none")
    assert screen.validate()["status"].tolist() == ["passed"] * 4 + ["failed"] * 6
    assert screen.sql("from pinned_references").empty
