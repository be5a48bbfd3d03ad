import contextlib
import math
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hetdb.errors import InputError
from hetdb.layout.doses import (
    detect_decimal_separator,
    extract_header_unit,
    parse_dose,
    split_treatment_and_dose,
)


@pytest.mark.parametrize(
    ("text", "dose"),
    [
        ("10 µM", (10, "µM")),
        ("10 μM", (10, "µM")),
        ("10 UM", (10, "µM")),
        ("50nM", (0.05, "µM")),
        ("1e-6 M", (1, "µM")),
        ("2,5 mmol/L", (2500, "µM")),
        ("1 000 pM", (0.001, "µM")),
        ("50 ng/ml", (0.05, "µg/mL")),
        ("3 mg/L", (3, "µg/mL")),
        (".5%", (0.5, "%")),
        ("5 MOI", (5, "MOI")),
        ("1.234,5", (1234.5, None)),
        ("0,125", (0.125, None)),
        ("1.125", (1.125, None)),
        ("n/a", None),
        ("DMSO", None),
    ],
)
def test_doses_are_converted_to_the_stored_unit(text, dose):
    assert parse_dose(text) == dose


@given(st.integers(1, 10**6), st.integers(-6, 2))
def test_the_same_dose_is_the_same_float_in_any_unit(digits, exponent):
    micromolar = Decimal(digits).scaleb(exponent)
    for unit, shift in (("M", -6), ("mM", -3), ("uM", 0), ("nM", 3), ("pM", 6)):
        text = f"{micromolar.scaleb(shift):f}"
        assert parse_dose(f"{text} {unit}").amount == float(micromolar)
        assert parse_dose(text.replace(".", ","), unit, ",").amount == float(micromolar)


def test_a_comma_before_three_digits_is_resolved_by_the_column_or_rejected():
    def parse_in_column(other_text):
        return parse_dose("1,250", "", detect_decimal_separator(["1,250", other_text]))

    assert parse_in_column("0,5").amount == 1.25
    assert parse_in_column("0.5").amount == 1250
    with pytest.raises(InputError, match="decimal comma or a thousands"):
        parse_in_column("10")


@pytest.mark.parametrize("text", ["1-10", "1:100", "1.2.3", "1e999", "10 µ", "ten", "1 2"])
def test_malformed_doses_are_rejected(text):
    with pytest.raises(InputError):
        parse_dose(text)


@given(st.text("0123456789.,eE-+ 'µnM/%", max_size=12) | st.text())
def test_any_text_parses_to_a_finite_dose_or_raises_input_error(text):
    with contextlib.suppress(InputError):
        dose = parse_dose(text)
        assert dose is None or math.isfinite(dose.amount)


@pytest.mark.parametrize(
    ("header", "amount"),
    [("Dose (nM)", 0.001), ("conc_ng_ml", 0.001), ("mmoles_per_liter", 1000), ("Dose", 1)],
)
def test_a_header_gives_the_unit_of_bare_numbers(header, amount):
    assert parse_dose("1", extract_header_unit(header)).amount == amount


@pytest.mark.parametrize("header", ["Dose (?M)", "Conc (_g/mL)", "Dose \ufffdM", "Dose (10^-6 M)"])
def test_a_lost_micro_sign_or_a_factor_is_not_read_as_molar(header):
    with pytest.raises(InputError, match="is not clear"):
        extract_header_unit(header)


def test_a_column_of_units_with_a_lost_micro_sign_scales_nothing():
    assert parse_dose("10", "_M") == (10, "_M")


def test_the_last_digits_of_a_spaced_number_are_not_a_dose_of_zero():
    assert split_treatment_and_dose("stattic 1 000 nM") == ("stattic 1 000 nM", "")


@pytest.mark.parametrize(
    ("label", "parts"),
    [
        ("stattic (10 µM)", ("stattic", "10 µM")),
        ("5nM MG-132", ("MG-132", "5nM")),
        ("a 1 uM + b 2 uM", ("a 1 uM + b 2 uM", "")),
        ("SB 203580", ("SB 203580", "")),
    ],
)
def test_one_dose_is_split_from_a_label(label, parts):
    assert split_treatment_and_dose(label) == parts
