import pytest

from hetdb.readers import delimited
from tests.exports import list_problems, read_cells, scan_path, write_file


def test_an_ambiguous_comma_is_rejected(tmp_path):
    (problem,) = list_problems(write_file(tmp_path, "well\tx\nA01\t5\nA01\t1,234\n"))
    assert 'line 3: "1,234" in column "x" may be 1234 or 1.234' in problem


def test_values_that_first_appear_in_a_late_block_are_preserved(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1_000)
    text = "well,x,note\n" + "A01,1,\n" * 2_000 + "A01,nan,\nA01,2.5,5 µm\n"
    cells = read_cells(write_file(tmp_path, text.encode("cp1252")))
    assert (cells["x"].sum(), cells["x"].count(), cells["note"].iloc[-1]) == (2002.5, 2001, "5 µm")


def test_numbers_stored_as_text_are_reported(tmp_path):
    (source,) = scan_path(write_file(tmp_path, "well,viable,x\nA1,45%,1\nA1,50%,2\n")).sources
    assert any('"viable" is stored as text' in note for note in source.notes)


def test_the_decimal_separator_is_detected_per_column(tmp_path):
    cells = read_cells(write_file(tmp_path, "well;x;y;z\nA1;1,5;2,5;948.03\nA1;1.234;3;12.345\n"))
    assert (list(cells["x"]), list(cells["z"])) == ([1.5, 1234], [948.03, 12.345])


def test_labels_are_stripped_of_whitespace(tmp_path):
    cells = read_cells(write_file(tmp_path, "Well, Drug, x\nA1, DMSO, 1\nA1, DMSO , 2\n"))
    assert set(cells["Drug"]) == {"DMSO"}


def test_an_ambiguous_point_in_a_semicolon_delimited_file_is_rejected(tmp_path):
    path = write_file(tmp_path, "Well;Area\nA1;950\nA1;1.020\n")
    assert '"1.020" in column "Area" may be 1020 or 1.020' in list_problems(path)[0]


@pytest.mark.parametrize(("ratio", "area"), [("0,5", 1020), ("0.5", 1.02)])
def test_another_column_resolves_an_ambiguous_point(tmp_path, ratio, area):
    path = write_file(tmp_path, f"Well;Area;Ratio\nA1;950;{ratio}\nA1;1.020;1\n")
    assert list(read_cells(path)["Area"]) == [950, area]


@pytest.mark.parametrize("token", ["-nan(ind)", "#WERT!"])
def test_windows_and_localized_missing_value_tokens_are_null(tmp_path, token):
    cells = read_cells(write_file(tmp_path, f"Well,Area\nA1,3\nA1,{token}\n"))
    assert list(cells["Area"].isna()) == [False, True]
