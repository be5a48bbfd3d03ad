import pytest
from hypothesis import given
from hypothesis import strategies as st

from hetdb.errors import InputError
from hetdb.readers.wells import (
    PLATE_FORMATS,
    convert_index_to_well,
    extract_well,
    format_well,
    parse_well,
    parse_well_position,
    parse_wells,
)

rows, columns = st.integers(1, 32), st.integers(1, 48)


@given(rows, columns)
def test_every_spelling_gives_the_same_well(row, column):
    letters = ("A" if row > 26 else "") + chr(ord("A") + (row - 1) % 26)
    well = f"{letters}{column:02}"
    for text in (
        f"{letters}{column}",
        f" {well.lower()}\u00a0",
        f"{letters} - {column}",
        f"r{row:02}c{column:02}",
        f"{column:02}{letters}",
        f"Well {letters}{column:03}",
    ):
        assert parse_well(text) == well
    assert format_well(row, column) == format_well(letters.lower(), f"{column}.0") == well
    assert parse_well_position(well) == (row, column)


@pytest.mark.parametrize("text", ["", "17", "A", "A0", "A100", "CD4", "A1B", "r0c1", "A²", "1E5"])
def test_invalid_well_names_parse_to_none(text):
    assert parse_well(text) is None


@given(st.text("AaPrc0123 -:,.é٣", max_size=12) | st.text())
def test_any_text_parses_to_canonical_wells_or_none(text):
    for well in filter(None, [parse_well(text), extract_well(text), *(parse_wells(text) or ())]):
        assert parse_well(well) == well


@pytest.mark.parametrize("plate_format", PLATE_FORMATS)
def test_well_indexes_are_in_row_major_order(plate_format):
    wells = [convert_index_to_well(index, plate_format) for index in range(1, plate_format + 1)]
    assert wells == parse_wells(f"A1:{format_well(*PLATE_FORMATS[plate_format])}")


@pytest.mark.parametrize(("index", "plate_format"), [(0, 96), (97, 96), ("1.5", 96), (1, 100)])
def test_an_invalid_well_index_is_rejected(index, plate_format):
    with pytest.raises(InputError):
        convert_index_to_well(index, plate_format)


@pytest.mark.parametrize(
    ("name", "well"),
    [
        ("Specimen_001_B1_B01_013.fcs", "B01"),
        ("Val[159522].result.A10[158394].Population - Nuclei[0].txt", "A10"),
        ("AS_09125_050116030001_D03f00d1.tif", "D03"),
        ("r02c03f01p01-ch1.tiff", "B03"),
        ("P1_C07_s2_w1.csv", "C07"),
        ("CD4 well b2.fcs", "B02"),
        ("C - 3(fld 1).tif", "C03"),
        ("A01_vs_B01.csv", None),
        ("Nuclei.csv", None),
    ],
)
def test_a_well_is_extracted_from_a_file_name_only_if_unambiguous(name, well):
    assert extract_well(name) == well


@pytest.mark.parametrize("text", ["A01:B02", "b2:a1", "A1-B2", "A1..B2", "A1:A2; B - 1, B2"])
def test_a_range_is_a_rectangle(text):
    assert parse_wells(text) == ["A01", "A02", "B01", "B02"]
