import pytest
from hypothesis import given
from hypothesis import strategies as st

from hetdb.display.formatting import truncate_label
from hetdb.display.plots.qc.axes_layout import format_plate_label
from hetdb.display.plots.qc.readout_data import read_plate_rows
from tests.screens import load_plates, simulate_plate

LONG_NAME = "2026-03-14_kinase_library_{}_pSTAT3_20x_confocal_Measurement_1"


@pytest.mark.parametrize("max_length", [9, 12, 20, 26])
def test_labels_keep_the_part_in_which_long_names_differ(max_length):
    names = frozenset(LONG_NAME.format(f"P{number:03}") for number in range(120))
    for number in range(120):
        label = truncate_label(LONG_NAME.format(f"P{number:03}"), max_length, names)
        assert f"P{number:03}" in label


def test_labels_keep_two_distant_differences():
    names = [f"screen_day{day}_kinase_library_P{n}_pSTAT3_confocal" for day in "12" for n in "34"]
    labels = [truncate_label(name, 12, frozenset(names)) for name in names]
    assert ["".join(filter(str.isdigit, label))[:2] for label in labels] == ["13", "14", "23", "24"]


@given(st.frozensets(st.text("ab1_ …", max_size=30), max_size=12), st.integers(6, 26))
def test_labels_of_any_names_are_distinct_and_short(middles, max_length):
    names = frozenset(LONG_NAME.format(middle) for middle in middles)
    labels = {truncate_label(name, max_length, names) for name in names}
    assert len(labels) == len(names)
    assert all(len(label) <= max_length for label in labels)


def test_the_reports_plate_labels_are_distinct(tmp_path):
    screen = load_plates(
        tmp_path, *(simulate_plate(LONG_NAME.format(name)) for name in ("P01", "P02"))
    )
    with screen.session() as con:
        first, second = (format_plate_label(row)[0] for row in read_plate_rows(con))
    assert "P01" in first
    assert "P02" in second
