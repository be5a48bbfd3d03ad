"""The text of reasons and warnings, in cases where the numbers alone would mislead."""

import re

import pytest

from tests.screens import load_plates, simulate_plate


@pytest.fixture(scope="module")
def screen(tmp_path_factory):
    plates = [simulate_plate(name, wells=3) for name in "ABC"]
    plates.append(simulate_plate("no map", wells=3).assign(role="sample"))
    plates.append(simulate_plate("half", wells=3, positive=None))
    plates.append(simulate_plate("thin", wells=3, cells=10))
    return load_plates(tmp_path_factory.mktemp("wording"), *plates, reference="A")


def test_the_cause_of_a_missing_control_is_reported_once(screen):
    reasons = screen.validate().set_index("plate")["reasons"]
    assert reasons["no map"] == "a control is missing: no plate map gives it any control wells"
    assert reasons["half"] == "a control is missing: its plate map has no positive control"
    assert reasons["thin"].count("fewer than 30 measured cells") == 1


def test_a_warning_that_plates_share_is_printed_once(screen, cli):
    lines = [line for line in cli("validate", screen.path).out.splitlines() if "only 3" in line]
    assert lines == ["  A, B, C  signal  a control has only 3 usable wells, fewer than 8"]


def test_a_value_close_to_its_limit_is_shown_with_enough_digits(screen):
    z_prime = screen.validate().set_index("plate")["z_prime"]["B"]
    reason = screen.validate(min_z_prime=z_prime + 1e-6).set_index("plate")["reasons"]["B"]
    screen.config(min_z_prime=None)
    observed, limit = re.search(r"Z′ (\S+) is below (\S+):", reason).groups()
    assert float(observed) < float(limit)
